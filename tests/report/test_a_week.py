"""The report and its dashboard, against a real Prometheus that holds a week of series."""

import csv
import io
import json
import re
from collections import Counter
from functools import cache

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.browser import chromium
from tests.support.dashboards import PANELS, QUERIES, interpolate
from tests.support.manual import EXAMPLES
from tests.support.week import DAY, DEPLOYMENTS, END, GPU, HOUR, START, WEEK, Cluster, Flow, Replica, load

WHOLE = ["one", "", "restarts", "rolling", "two-rolling", "one-blind"]
ODD_CLUSTER = 'a"b\\c} or {d=~".*é😀'
ODD_NAMES = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "a;=1", "<script>alert(1)</script>", "a\x1b[2Jb\nc"]
CLUSTERS = {name: Cluster(name) for name in DEPLOYMENTS}
ENFORCED = Cluster(
    "enforced", [Flow(name, "", "q", "running", "", 200, DAY) for name in ("llm", "monitoring")]
)
STATES = ("running", "idle", "waiting", "evicted", "failed")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    odd = [Flow("ns", name, "q", state, name, 50, DAY) for name in ODD_NAMES for state in ("running", "idle")]
    lines = [line for name, cluster in CLUSTERS.items() for line in cluster.lines(DEPLOYMENTS[name], 120)]
    lines += Cluster(ODD_CLUSTER, odd).lines([Replica("a", END - DAY)], 120)
    sharing = [Flow(name, "", "q", "running", "", 50, DAY) for name in ("ns", "other")]
    lines += Cluster("no-teams", sharing).lines([Replica("a", END - DAY)], 120)
    lines += ENFORCED.lines([Replica("a", END - DAY)], 120, namespace="monitoring")
    with load(tmp_path_factory.mktemp("week"), lines) as started:
        yield started


@pytest.fixture(scope="module")
def report(prometheus):
    @cache
    def run(*arguments):
        return CliRunner().invoke(
            main, ["report", "--prometheus", prometheus.url, "--until=2026-03-02", *arguments]
        )

    return run


def usage_of(report, cluster, by="team", *more):
    [usage] = json.loads(report("-ojson", f"--by={by}", f"--cluster={cluster}", *more).stdout)["usage"]
    return usage


def hours_in(rows, key=None):
    hours = {}
    for row in rows:
        figures = row[key] if key else row
        hours[row["name"], "running", ""] = figures["running_hours"]
        for state in STATES[1:]:
            reasons = figures[f"{state}_by_reason"]
            assert figures[f"{state}_hours"] == pytest.approx(sum(reasons.values()))
            hours |= {(row["name"], state, reason): value for reason, value in reasons.items()}
    return hours


@pytest.mark.parametrize("cluster", WHOLE)
def test_the_totals_are_the_jobs_own_however_the_exporter_ran(report, cluster):
    usage, jobs = usage_of(report, cluster), CLUSTERS[cluster]
    assert hours_in(usage["rows"]) == pytest.approx(+jobs.hours("team"), rel=0.01)
    assert usage["unused_quota_hours"] == pytest.approx(jobs.unused_quota_hours(), rel=0.01)
    assert usage["coverage"] == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("by", ["namespace", "cluster_queue"])
def test_the_other_groupings_have_the_same_hours(report, by):
    usage = usage_of(report, "", by)
    assert hours_in(usage["rows"]) == pytest.approx(+CLUSTERS[""].hours(by), rel=0.01)
    for figure, value in usage_of(report, "")["total"].items():
        assert usage["total"][figure] == pytest.approx(value)


@pytest.mark.parametrize(("cluster", "by"), [("one", "team"), ("", "cluster_queue"), ("rolling", "team")])
def test_the_waits_are_the_histograms_quantiles(report, cluster, by):
    for row in usage_of(report, cluster, by)["rows"]:
        right = [CLUSTERS[cluster].wait_quantile(share, by, row["name"]) for share in (0.5, 0.95)]
        assert [row["wait_median_seconds"], row["wait_p95_seconds"]] == pytest.approx(right, rel=0.01)


def test_a_namespace_has_waits_only_where_they_are_its_own(report):
    [llm] = [row for row in usage_of(report, "", "namespace")["rows"] if row["name"] == "llm"]
    right = CLUSTERS[""].wait_quantile(0.5, "team", "pretraining")
    assert llm["wait_median_seconds"] == pytest.approx(right, rel=0.01)
    shared = usage_of(report, "no-teams", "namespace", f"--resource={GPU}")
    waits = {row["name"]: (row["wait_median_seconds"], row["wait_p95_seconds"]) for row in shared["rows"]}
    assert waits == {"ns": (None, None), "other": (None, None)}
    assert shared["total"]["wait_median_seconds"] > 0


def test_namespaces_are_the_jobs_own_where_the_scrape_enforces_its_own(prometheus, report):
    right = +ENFORCED.hours("namespace", END - DAY)
    assert hours_in(usage_of(report, "enforced", "namespace")["rows"]) == pytest.approx(right, rel=0.01)
    running = {(name,): hours for (name, _, _), hours in right.items()}
    table = "Hours by namespace/A", "enforced", "namespace"
    assert shown(prometheus, *table) == pytest.approx(running, rel=0.01)
    for name in "llm", "monitoring":
        assert shown(prometheus, *table, namespace=name) == pytest.approx({(name,): running[name,]}, rel=0.01)


def test_clusters_are_reported_one_by_one(report):
    every = {usage["cluster"]: usage for usage in json.loads(report("-ojson").stdout)["usage"]}
    assert set(every) == {*CLUSTERS, ODD_CLUSTER, "no-teams", "enforced"}
    for cluster in "one", "":
        assert every[cluster] == usage_of(report, cluster)


def test_lent_quota_is_a_part_of_the_waiting_and_a_namespace_without_a_team_shows(report):
    rows = {row["name"]: row for row in usage_of(report, "one")["rows"]}
    lent = CLUSTERS["one"].hours("team")["perception", "waiting", "quota_lent"]
    assert rows["perception"]["waiting_for_lent_quota_hours"] == pytest.approx(lent, rel=0.01)
    assert rows["pretraining"]["waiting_for_lent_quota_hours"] == 0 < rows["pretraining"]["waiting_hours"]
    assert rows[""]["namespaces"] == ["scratch"]
    assert re.search(r"^\(no team\) +[1-9]", report("--cluster=one").stdout, re.MULTILINE)


def test_failed_hours_are_given_by_reason_and_by_blame(report):
    right = pytest.approx(CLUSTERS["one"].hours("team")["", "failed", "out_of_memory"], rel=0.01)
    total = usage_of(report, "one")["total"]
    assert (total["failed_by_reason"], total["failed_by_blame"]) == ({"out_of_memory": right}, {"job": right})
    assert re.search(r"Failed, by reason\n +\(no team\) +out_of_memory \d", report("--cluster=one").stdout)


def test_without_teams_it_is_by_namespace(report):
    assert json.loads(report("-ojson", "--cluster=no-teams").stdout)["by"] == "namespace"


def test_the_five_largest_wastes_come_first_with_advice(report):
    usage, jobs = usage_of(report, "one"), CLUSTERS["one"]
    right = Counter(
        {reason: h for (_, state, reason), h in jobs.hours("team").items() if state in ("idle", "evicted")}
    )
    right["unused_quota"] = jobs.unused_quota_hours()
    assert [waste["reason"] for waste in usage["wastes"]] == [reason for reason, _ in right.most_common(5)]
    [images] = [waste for waste in usage["wastes"] if waste["reason"] == "image_pull_failed"]
    assert (images["largest"], "pull secrets" in images["advice"]) == ("perception", True)


def test_it_compares_with_the_period_before_only_if_that_has_data(report):
    before = CLUSTERS["one"].hours("team", START - WEEK, START)
    assert hours_in(usage_of(report, "one")["rows"], "previous") == pytest.approx(+before, rel=0.01)
    assert usage_of(report, "rolling")["total"]["previous"] is None
    assert "so they are not compared" in report("--cluster=rolling").stdout


@pytest.mark.parametrize(("since", "seconds"), [("6h", 6 * HOUR), ("36h", 36 * HOUR), ("14d", 2 * WEEK)])
def test_other_periods(report, since, seconds):
    right = sum(h for key, h in CLUSTERS["one"].hours("team", END - seconds).items() if key[1] == "running")
    usage = usage_of(report, "one", "team", f"--since={since}")
    assert usage["total"]["running_hours"] == pytest.approx(right, rel=0.01)
    means = [moment["running"] for moment in usage["timeline"]]
    assert sum(means) / len(means) * seconds / HOUR == pytest.approx(right, rel=0.01)


def test_time_out_of_sight_is_left_out_and_said(report):
    usage = usage_of(report, "outage")
    assert usage["coverage"] == pytest.approx(0.75, abs=0.002)
    seen = CLUSTERS["outage"].hours("team", START, END - 1.75 * DAY)
    assert hours_in(usage["rows"]) == pytest.approx(+seen, rel=0.01)
    assert [moment["running"] is None for moment in usage["timeline"]] == [False] * 21 + [True] * 7


def test_a_prometheus_that_keeps_less_than_the_period_gets_one_line(report):
    result = report("--cluster=young")
    [line] = result.stderr.splitlines()
    assert re.search(r"only since 2026-02-28T00:\S+, which is (2d|1d23h) of the 7d asked for", line)
    assert (result.exit_code, "28.5% of the period has data" in result.stdout) == (0, True)
    assert report("--cluster=one").stderr == ""


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        (
            "--cluster=elsewhere",
            'has no series kueue_exporter_resource_seconds_total with cluster="elsewhere"',
        ),
        ("--until=2025-01-01", "has no series kueue_exporter_resource_seconds_total from 2024-12-25"),
        ("--resource=amd.com/gpu", 'no job with resource="amd.com/gpu" held or waited'),
    ],
)
def test_nothing_to_report_gets_one_line(report, flag, words):
    result = report(flag)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout, words in line) == (1, "", True)


def test_the_table_says_how_to_read_it(report):
    text, total = report("--cluster=one").stdout, usage_of(report, "one")["total"]
    change = round(100 * total["running_hours"] / total["previous"]["running_hours"] - 100)
    assert re.search(rf"^\(all\) +{total['running_hours']:,.0f} +\+?{change}%", text, re.MULTILINE)
    for words in "100% of the period has data", "not that the GPUs are busy", "an upper bound":
        assert words in text


def test_the_guides_command_gives_a_report(report):
    [(_, flag, _, *others)] = [each.words for each in EXAMPLES if each.words[0] == "report"]
    assert flag == "--prometheus"
    result = report(*others)
    assert result.exit_code == 0, result.output
    assert "<html" in result.stdout
    assert "pretraining" in result.stdout


def test_csv_has_the_figures_of_json(report):
    lines = list(csv.DictReader(io.StringIO(report("--cluster=one", "-ocsv").stdout)))
    for line, row in zip(lines, usage_of(report, "one")["rows"], strict=True):
        assert (line["team"], line["resource"]) == (row["name"], GPU)
        assert float(line["idle_hours"]) == row["idle_hours"]
        assert float(line["previous_running_hours"]) == row["previous"]["running_hours"]
        assert float(line["waiting_hours:quota_lent"]) == row["waiting_for_lent_quota_hours"]


def test_names_stay_text_in_a_query_a_spreadsheet_and_a_terminal(report):
    assert {row["name"] for row in usage_of(report, ODD_CLUSTER)["rows"]} == set(ODD_NAMES)
    cells = list(csv.reader(io.StringIO(report(f"--cluster={ODD_CLUSTER}", "-ocsv").stdout)))
    assert [cell for line in cells for cell in line if cell.strip().startswith(tuple("=+-@"))] == []
    assert {"'=1+1", "'@SUM(A1)", "a;=1"} < {line[0] for line in cells}
    text = report(f"--cluster={ODD_CLUSTER}").stdout
    assert r"a\x1b[2Jb\nc" in text
    assert "\x1b" not in text


def test_the_page_is_one_file_with_charts_in_which_names_stay_text(report, tmp_path):
    odd, path = tmp_path / "odd.html", tmp_path / "report.html"
    odd.write_bytes(report("-ohtml", f"--cluster={ODD_CLUSTER}").stdout_bytes)
    path.write_bytes(report("-ohtml", "--cluster=one").stdout_bytes)
    running = usage_of(report, "one")["total"]["running_hours"]
    with chromium() as browser:
        page, loaded = browser.new_page(), []
        page.on("request", lambda request: loaded.append(request.url))
        page.goto(odd.as_uri())
        assert (loaded, page.locator("script").count()) == ([odd.as_uri()], 0)
        assert page.get_by_text("<script>alert(1)</script>").count() > 0
        page.goto(path.as_uri())
        assert page.locator(".tile.running b").inner_text() == f"{running:,.0f}"
        bars = page.locator("figure.running rect")
        assert (bars.count(), bars.first.bounding_box()["height"] > 10) == (28, True)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def shown(prometheus, query, cluster, *labels, **chosen):
    """A second before the end, where Grafana ends a range of whole days."""
    expression = interpolate(
        QUERIES[f"usage/{query}"].expression, cluster=cluster, __range=f"{WEEK}s", **chosen
    )
    found = prometheus.query(expression, time=END + 1)
    return {tuple(series.get(label, "") for label in labels): value for series, value in found if value}


@pytest.mark.parametrize("cluster", ["one", "", "restarts", "rolling", "one-blind"])
def test_each_dashboard_query_gives_the_reports_figures(prometheus, report, cluster):
    checked = set()

    def same(query, labels, right):
        checked.add(f"usage/{query}")
        right = {key: value for key, value in right.items() if value}
        assert shown(prometheus, query, cluster, *labels) == pytest.approx(right, rel=0.01), query

    usage = usage_of(report, cluster)
    tiles = dict(zip(("Running", "Held and idle", "Waiting", "Lost to evictions"), STATES, strict=False))
    for title, state in tiles.items():
        same(f"{title}/A", ["resource"], {(GPU,): usage["total"][f"{state}_hours"]})
        if before := usage["total"]["previous"]:
            same(f"{title}, period before/A", [], {(): before[f"{state}_hours"]})
    same("Unused quota/A", [], {(): usage["unused_quota_hours"]})
    same("Time with data/A", [], {(): usage["coverage"]})
    if before:
        same("Unused quota, period before/A", [], {(): usage["previous_unused_quota_hours"]})
        same("Time with data, period before/A", [], {(): usage["previous_coverage"]})
    wastes = {(waste["account"], waste["reason"]): waste["hours"] for waste in usage["wastes"]}
    same("Largest wastes/A", ["account", "advice"], wastes)

    columns = ("running", "idle", "waiting", "waiting_for_lent_quota", "evicted")
    for noun, by in ("team", "team"), ("queue", "cluster_queue"), ("namespace", "namespace"):
        rows = usage_of(report, cluster, by)["rows"]
        for letter, column in zip("ABCDE", columns, strict=True):
            same(f"Hours by {noun}/{letter}", [by], {(row["name"],): row[f"{column}_hours"] for row in rows})
        for letter, column in (("A", "median"), ("B", "p95")) if by != "namespace" else ():
            same(f"Waits by {noun}/{letter}", [by], {(r["name"],): r[f"wait_{column}_seconds"] for r in rows})
    teams = usage_of(report, cluster)["rows"]
    for letter, column in ("A", "unused_hours"), ("B", "running_hours"):
        same(f"Running and unused, by team/{letter}", ["team"], {(r["name"],): r[column] for r in teams})
    for title, state in [*list(tiles.items())[1:], ("Lost to failures", "failed")]:
        right = {(name, reason): hours for (name, s, reason), hours in hours_in(rows).items() if s == state}
        same(f"{title}, by reason/A", ["namespace", "reason"], right)
    for title, state in list(tiles.items())[:3]:
        checked.add(name := f"usage/{title} over time/A")
        expression = interpolate(QUERIES[name].expression, cluster=cluster)
        graph = prometheus.api("query_range", query=expression, start=START + 1200, end=END, step=1200)
        area = sum(float(value) for series in graph["result"] for _, value in series["values"]) / 3
        assert area == pytest.approx(usage["total"][f"{state}_hours"], rel=0.01)
    unchecked = {name for name in QUERIES if name.startswith("usage/")} - checked
    assert [name for name in unchecked if before or "period before" not in name] == []


def test_the_dashboard_narrows_to_a_namespace_and_advises_on_each_waste(prometheus):
    right = CLUSTERS["one"].hours("namespace")["llm", "running", ""]
    assert shown(prometheus, "Running/A", "one", namespace="llm") == pytest.approx({(): right}, rel=0.01)
    overrides = PANELS["usage/Largest wastes"]["fieldConfig"]["overrides"]
    [advice] = [
        each["properties"][0]["value"][0] for each in overrides if each["matcher"]["options"] == "Advice"
    ]
    assert {key for (key,) in shown(prometheus, "Largest wastes/A", "one", "advice")} < set(advice["options"])
