"""Unused GPUs, unused quota and the advice on them, against a real Prometheus."""

import asyncio
import csv
import io
import json

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from kueue_exporter.history.archive import Archive
from kueue_exporter.history.database import Limits, Query
from kueue_exporter.history.recorder import History
from kueue_exporter.web.app import make_app
from tests.history.records import record
from tests.support import kueue
from tests.support.browser import chromium
from tests.support.dashboards import QUERIES, interpolate
from tests.support.week import DAY, END, GPU, HOUR, START, WEEK, Cluster, Replica, receive

LONG_NAME = "a-team-with-a-name-that-goes-on-and-on-" + "x" * 24


class Steady(Cluster):
    """Nothing changes in it. Each series is (name, labels, its value or its rise in a second)."""

    def __init__(self, name, *parts):
        self.name, self.parts = name, [series for part in parts for series in part]

    def counters(self):
        for name, labels, rate in self.parts:
            if name.endswith("_total"):
                yield name, labels, lambda at, rate=rate: rate * at

    def gauges(self):
        return [part for part in self.parts if not part[0].endswith("_total")]


def queue(name, nominal, reserved, cohort="", flavor="a100", active=1, **limits):
    quota = {"cluster_queue": name, "flavor": flavor, "resource": GPU}
    amounts = {"nominal_quota": nominal, "reserved": reserved} | limits
    return [
        *((f"cluster_queue_{key}", quota, amount) for key, amount in amounts.items()),
        ("cluster_queue_info", {"cluster_queue": name, "cohort": cohort}, 1),
        ("cluster_queue_active", {"cluster_queue": name}, active),
    ]


def owner(team, name="a"):
    return {"namespace": team, "team": team, "cluster_queue": name, "resource": GPU}


def jobs(gpus, state, reason="", team="ml", name="a"):
    return [("resource_seconds_total", owner(team, name) | {"state": state, "reason": reason}, gpus)]


def waiting(gpus, reason="quota_in_use", name="a", count=0):
    group = {"cluster_queue": name, "phase": "pending", "attention": "waiting"}
    sizes = [("workloads", group, count), ("workloads_requests", group | {"resource": GPU}, gpus)]
    return jobs(gpus, "waiting", reason, name=name) + (sizes if count else [])


def unused(gpus, team):
    return [("unused_resource_seconds_total", owner(team), gpus)]


def parent(cohort, above):
    return [("cohort_info", {"cohort": cohort, "parent": above}, 1)]


FULL, SPARE = queue("a", 8, 8), queue("b", 30, 0)
JOIN = "Put ClusterQueue a in one cohort with ClusterQueue b, which had the free quota."
BORROW = "Raise the borrowingLimit of ClusterQueue a for flavor a100."
LEND = "Raise the lendingLimit of ClusterQueue b for flavor a100, so that ClusterQueue a can borrow it."
OTHER = "This quota was within reach of ClusterQueue a"
# The GPUs that could have been used, how the advice begins, and the cluster.
CASES = {
    "no cohort": (4, JOIN, FULL, SPARE, waiting(4)),
    "more waits than is free": (30, JOIN, FULL, SPARE, waiting(64, count=8)),
    "one job larger than all that is free": (0, "", FULL, SPARE, waiting(64, count=1)),
    "a job that quota would not start": (0, "", FULL, SPARE, waiting(4, "admission_gated")),
    "another flavor": (0, "", FULL, queue("b", 30, 0, flavor="t4"), waiting(4)),
    "a stopped lender": (0, "", queue("a", 8, 8, "c"), queue("b", 30, 0, "c", active=0), waiting(4)),
    "all borrowed": (0, "", queue("a", 8, 38, "c"), queue("b", 30, 0, "c"), waiting(4)),
    "a KAI queue": (0, "", SPARE, waiting(4, "insufficient_quota"), [("kai_pod_groups", {"queue": "a"}, 1)]),
    "borrowing": (4, BORROW, queue("a", 8, 8, "c", borrowing_limit=0), queue("b", 30, 0, "c"), waiting(4)),
    "lending": (4, LEND, queue("a", 8, 8, "c"), queue("b", 30, 0, "c", lending_limit=0), waiting(4)),
    "both limits": (
        *(4, f"{BORROW} {LEND}", waiting(4)),
        *(queue("a", 8, 8, "c", borrowing_limit=2), queue("b", 30, 0, "c", lending_limit=2)),
    ),
    "limits that do not bind": (
        *(4, OTHER, waiting(4)),
        *(queue("a", 8, 8, "c", borrowing_limit=4), queue("b", 30, 0, "c", lending_limit=4)),
    ),
    "two cohorts": (
        *(4, "Give cohort c the same parent as cohort d,", waiting(4)),
        *(queue("a", 8, 8, "c"), queue("b", 30, 0, "d")),
    ),
    "one tree": (
        *(4, OTHER, waiting(4), parent("c", "top"), parent("d", "top")),
        *(queue("a", 8, 8, "c"), queue("b", 30, 0, "d")),
    ),
    "its own is free": (4, OTHER, queue("a", 8, 0), SPARE, waiting(4)),
    "its own is too little": (8, JOIN, queue("a", 8, 5), SPARE, waiting(8, count=1)),
    "a head": (
        3,
        "Set the queueingStrategy of ClusterQueue a",
        queue("a", 8, 5),
        waiting(6, "behind_waiting_head"),
    ),
    "a head of a full queue": (4, JOIN, FULL, SPARE, waiting(4, "behind_waiting_head")),
    "a head that never fits": (0, "", FULL, SPARE, waiting(4, "behind_blocked_head")),
    "inactive": (
        *(8, "Repair ClusterQueue a", queue("a", 8, 0, active=0), SPARE),
        waiting(20, "queue_flavor_missing"),
    ),
}
WEEK_PARTS = (
    *(queue("a", 70, 70), SPARE, waiting(1)),
    *(jobs(gpus, "running", team=team) for team, gpus in (("ml", 8), ("busy", 60), (LONG_NAME, 2))),
    *(unused(7, "ml"), unused(0, "busy"), jobs(0.5, "idle", "container_config_error", LONG_NAME)),
)
NOON = START + 3.5 * DAY
DEPLOYMENTS = {
    "week": [Replica("a")],
    "two": [Replica("a", failing=((NOON, NOON + 9 * HOUR),)), Replica("b", end=END - DAY)],
    "restart": [Replica("a", end=NOON - 30), Replica("a", NOON, failing=((END - DAY - 240, END - DAY),))],
    "blind": [Replica("a"), Replica("b", blind=NOON)],
}
PODS = [("source_up", {"resource": "pods"}, 1)]
NOT_READY = jobs(1, "idle", "pods_not_ready")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    briefly = [Steady(name, *case[2:]) for name, case in CASES.items()]
    briefly += [Steady("pods", NOT_READY, PODS), Steady("no pods", NOT_READY)]
    briefly.append(Steady("rivals", FULL, SPARE, queue("c", 1, 1), waiting(20), waiting(20, name="c")))
    series = [each for one in briefly for each in one.series([Replica("a", END - 2 * HOUR)], 120)]
    for name, replicas in DEPLOYMENTS.items():
        series += Steady(name, *WEEK_PARTS).series(replicas, 240)
    with receive(tmp_path_factory.mktemp("waste"), series) as started:
        yield started


def run(prometheus, *flags):
    result = CliRunner().invoke(
        main, ["report", f"--prometheus={prometheus.url}", "--until=2026-03-02", *flags]
    )
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def last_hour(prometheus):
    return {each["cluster"]: each for each in json.loads(run(prometheus, "--since=1h", "-ojson"))["usage"]}


@pytest.mark.parametrize("name", CASES)
def test_unused_quota_is_what_jobs_could_have_used_and_the_advice_is_what_kept_them(last_hour, name):
    (gpus, advice, *_), usage = CASES[name], last_hour[name]
    assert usage["unused_quota_hours"] == pytest.approx(gpus, rel=0.04)
    said = [(each["name"], each["advice"]) for each in usage["unused_quota_by_queue"]]
    whole = advice.endswith(".")
    assert [(queue, text if whole else text[: len(advice)]) for queue, text in said] == [
        ("a", advice)
    ] * bool(gpus)


def test_quota_that_two_queues_wait_for_counts_once(last_hour):
    assert last_hour["rivals"]["unused_quota_hours"] == pytest.approx(30, rel=0.04)


def test_pods_are_advised_only_where_they_are_not_read(last_hour):
    assert ["--pods" in last_hour[name]["wastes"][0]["advice"] for name in ("no pods", "pods")] == [
        True,
        False,
    ]


@pytest.mark.parametrize("cluster", DEPLOYMENTS)
def test_a_week_in_which_one_gpu_waited_beside_thirty_free_ones(prometheus, cluster):
    [usage] = json.loads(run(prometheus, f"--cluster={cluster}", "-ojson"))["usage"]
    gpus, quota, _ = usage["wastes"]
    assert (quota["hours"], quota["largest"], quota["advice"]) == (pytest.approx(168, rel=0.01), "a", JOIN)
    assert (gpus["hours"], gpus["largest"]) == (pytest.approx(7 * 168, rel=0.01), "ml")
    by_team = {row["name"]: row["unused_hours"] for row in usage["rows"]}
    assert by_team == {"ml": gpus["hours"], "busy": 0, LONG_NAME: None}

    def shown(query):
        expression = interpolate(QUERIES[f"usage/{query}"].expression, cluster=cluster, __range=f"{WEEK}s")
        return {labels.get("team"): value for labels, value in prometheus.query(expression, time=END + 1)}

    assert shown("Unused quota/A") == pytest.approx({None: 168}, rel=0.01)
    assert shown("Running and unused, by team/A") == pytest.approx({"ml": 7 * 168, "busy": 0}, rel=0.01)
    assert shown("Running and unused, by team/B")[LONG_NAME] == pytest.approx(2 * 168, rel=0.01)


def test_what_was_not_measured_is_unknown_in_each_format(prometheus, last_hour):
    flags = "--cluster=week", "--since=1h"
    lines = {line["team"]: line for line in csv.DictReader(io.StringIO(run(prometheus, *flags, "-ocsv")))}
    assert [lines[team]["unused_hours"] for team in ("busy", LONG_NAME)] == ["0.0", ""]
    text = run(prometheus, *flags)
    assert [line.split()[0] for line in text.splitlines() if "unknown" in line] == [LONG_NAME]
    assert last_hour["pods"]["total"]["unused_hours"] is None
    assert "unused is unknown" in run(prometheus, "--cluster=pods", "--since=1h")


async def test_the_jobs_that_wasted_most_are_those_of_the_period(prometheus, aiohttp_server, tmp_path):
    def ended(name, idle, at=END - 60, resource=GPU):
        return record(
            name, ended=at, gpu_hours=100, idle_gpu_hours=idle, requests={resource: 1000}, nodes=("n",)
        )

    records = [
        *(ended("little", 1), ended("most", 90), ended("busy", 0), ended("unmeasured", None)),
        *(ended("later", 99, END + 1), ended("earlier", 99, END - DAY), ended("other", 95, resource="x/gpu")),
    ]
    path, limits = tmp_path / "history.db", Limits(retention=10**10)
    Archive(path, limits).write(records, END, watched=True)
    history = History(path, limits)
    history.flush()
    server = await aiohttp_server(make_app(kueue.load([], pods=False)[0], history=history))
    flags = "--cluster=week", "--since=1h", f"--server={server.make_url('')}"
    report = json.loads(await asyncio.to_thread(run, prometheus, *flags, "-ojson"))
    assert [(job["name"], job["unused_hours"]) for job in report["jobs"]] == [("most", 90), ("little", 1)]
    assert "complete only since" in report["warnings"][0]
    for output in "table", "html":
        assert "ml/most" in await asyncio.to_thread(run, prometheus, *flags, f"-o{output}")
    on_node = history.find(Query(node="n", sort="idle_gpu_hours", before=(END, 0), since=END - HOUR))
    assert [each.name for each in on_node.records] == ["other", "most", "little"]


def test_a_server_without_a_history_costs_only_the_jobs(prometheus):
    report = json.loads(
        run(prometheus, "--cluster=week", "--since=1h", f"--server={prometheus.url}", "-ojson")
    )
    assert (report["jobs"], len(report["usage"])) == (None, 1)
    assert report["warnings"][0].startswith("The jobs that wasted most are unknown")


def test_the_page_can_be_read_on_a_phone(prometheus, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(run(prometheus, "--cluster=week", "-ohtml"))
    overflowing = (
        "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.className)"
    )
    with chromium() as browser:
        page = browser.new_page()
        page.goto(path.as_uri())
        for width, scrolls in (320, True), (390, True), (800, True), (1280, False):
            page.set_viewport_size({"width": width, "height": 800})
            assert (
                page.eval_on_selector_all("html, .card, .tile, .scrolls", overflowing)
                == ["scrolls"] * scrolls
            )
            assert page.locator(".hint").is_visible() == scrolls
            advice = page.locator(".wastes td:last-child").all()
            assert min(cell.bounding_box()["width"] for cell in advice) > 0.6 * width
