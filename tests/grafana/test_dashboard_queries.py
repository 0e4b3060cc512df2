"""Every query against a real Prometheus, on the demo's series."""

import re
import subprocess
import time
from collections import Counter

import pytest

from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Cause
from tests.support import dashboards
from tests.support.daemon import Daemon
from tests.support.dashboards import PANELS, VARIABLES, interpolate, options_of
from tests.support.programs import eventually, program
from tests.support.prometheus import Prometheus, scrape_job
from tests.support.replay import events
from tests.support.scrape import PREFIX

# Usage needs a week of series, and is tested beside the report.
QUERIES = {name: query for name, query in dashboards.QUERIES.items() if not name.startswith("usage/")}
# Their purpose is to show a stale replica.
ABOUT_THE_EXPORTER = {
    *(f"{dashboard}/Data" for dashboard in ("overview", "queue", "configuration")),
    *(f"configuration/{title}" for title in ("Sources", "Last contact", "Unreadable objects")),
    *(f"configuration/{title}" for title in ("Watch events", "Failed requests", "Memory")),
}
# The replicas of each cluster in the history. "" has no cluster label.
CLUSTERS = {
    "one": ["current"],
    "two": ["current", "current"],
    "": ["current", "current"],
    "mixed": ["current", "stale"],
    "split": ["current", "lagging"],
    "blind": ["stale"],
    "gone": ["gone"],
    "enforced": ["enforced", "enforced"],
}
SELECTOR = re.compile(r"(\w+)\{([^}]*)\}")
MATCHER = re.compile(r'(\w+)(=~|!=|=)"([^"]*)"')


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo"), "demo") as started:
        yield started


@pytest.fixture(scope="module")
def live(demo, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("live"), scrape_job(demo.address)) as started:
        eventually(lambda: started.query(f"rate({PREFIX}workload_transitions_total[1m]) > 0"), timeout=90)
        yield started


class History(Prometheus):
    """Two scrapes of the demo as the past of several clusters.

    Live replicas are scraped at different moments of a demo that changes, so could not be compared exactly.
    """

    def __init__(self, folder, earlier, latest):
        self.latest, self.now = latest, int(time.time())
        lines = [
            line
            for ago, scrape in ((30, earlier), (0, latest))
            for cluster, replicas in CLUSTERS.items()
            for number, replica in enumerate(replicas)
            for line in self._lines(scrape, ago, replica, cluster=cluster, instance=f"pod-{number}")
        ]
        (folder / "history.txt").write_text("".join(lines) + "# EOF\n")
        super().__init__(folder)
        self.kill()
        backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", folder / "history.txt"]
        subprocess.run([*backfill, next(folder.glob("*.data"))], check=True, capture_output=True)
        self.start()
        self.wait_until(lambda: self.query(f"{PREFIX}build_info", time=self.now), timeout=60)

    def _lines(self, scrape, ago, replica, **target):
        # A backfill has no stale markers, so a series that has gone would linger.
        alive = {(name, *labels.items()) for name, labels, *_ in self.latest.samples}
        for name, labels, value, *_ in scrape.samples:
            if (name, *labels.items()) not in alive:
                continue
            lags = replica == "lagging" and name == f"{PREFIX}workloads"
            state = {"code": f"before_{labels['code']}"} if lags else {}
            # As under the Prometheus Operator's enforcedNamespaceLabel.
            enforced = {"namespace": "monitoring", "exported_namespace": labels.get("namespace")}
            pairs = (
                labels
                | state
                | target
                | {"job": "kueue-exporter"}
                | (enforced if replica == "enforced" else {})
            ).items()
            series = name + "{" + ",".join(f'{label}="{text}"' for label, text in pairs if text) + "}"
            shown = value if replica != "stale" else 0 if name.endswith("source_up") else value * 7 + 1
            yield f"{series} {shown} {self.now - ago - (600 if replica == 'gone' else 0)}\n"

    def shown(self, query, cluster="one", **chosen):
        """Values by their labels other than `cluster`."""
        expression = interpolate(QUERIES[query].expression, cluster=cluster, **chosen)
        found = [
            (frozenset((labels | {"cluster": ""}).items()), value)
            for labels, value in self.query(expression, time=self.now)
        ]
        assert len(dict(found)) == len(found)
        return dict(found)

    def totals(self, query, label=None, **chosen):
        sums = Counter()
        for labels, value in self.shown(query, **chosen).items():
            sums[dict(labels).get(label)] += value
        return sums if label else sums[None]


@pytest.fixture(scope="module")
def history(demo, live, tmp_path_factory):
    earlier = demo.scrape()

    def once_changed():
        latest = demo.scrape()
        before, after = (
            s.by("workload_transitions_total", "cluster_queue", "code") for s in (earlier, latest)
        )
        return any(after.get(labels, 0) > count for labels, count in before.items()) and latest

    with History(tmp_path_factory.mktemp("history"), earlier, eventually(once_changed, 90, 0.5)) as started:
        yield started


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_returns_data_with_the_labels_that_its_panel_shows(live, name):
    panel, expression = PANELS[QUERIES[name].panel], interpolate(QUERIES[name].expression)
    window = {"start": time.time() - 60, "end": time.time() + 60, "step": 1}
    over_time = panel["targets"][0]["range"]
    result = eventually(
        lambda: live.api("query_range" if over_time else "query", query=expression, **window)["result"],
        timeout=10,
    )
    labels = {label for series in result for label in series["metric"]}
    shown = set(re.findall(r"\{\{(\w+)\}\}", panel["targets"][0].get("legendFormat", "")))
    if panel["type"] == "table":
        columns = panel["transformations"][-1]["options"]["renameByName"]
        shown = {column for column in columns if not column.startswith("Value")}
    # These are empty, and so absent, where there is nothing to say.
    assert shown - {"cluster", "cause", "cohort", "stop_policy"} <= labels <= shown


def test_the_variables_offer_what_there_is(live, history):
    assert options_of(live, "cluster") == []
    assert options_of(history, "cluster") == sorted(filter(None, CLUSTERS))
    for variable, label in ("namespace", "namespace"), ("queue", "cluster_queue"):
        in_use = set(history.latest.by("workloads", label)) - {""}
        assert in_use <= set(options_of(history, variable, cluster="one"))
        assert options_of(history, variable, cluster="enforced") == options_of(
            history, variable, cluster="one"
        )
        assert options_of(live, variable)
        assert options_of(history, variable, cluster="elsewhere") == []
    assert [name for name in VARIABLES if VARIABLES[name]["type"] == "query"] == [
        "cluster",
        "namespace",
        "queue",
    ]


def test_every_metric_label_and_value_that_is_asked_for_exists(history):
    samples = history.latest.samples
    absent = set()
    # The demo does not put every series into every state.
    possible = {label: set(history.latest.by("workloads", label)) for label in ("phase", "attention")}
    possible["cause"] = {"", *Cause}
    possible["state"] = {
        check["state"]
        for event in events("kueue-v0.19.2/events.jsonl")
        if event["object"]["kind"] == "Workload"
        for check in event["object"].get("status", {}).get("admissionChecks", ())
    }
    for query in QUERIES.values():
        for metric, matchers in SELECTOR.findall(query.expression):
            series = [sample.labels for sample in samples if sample.name == metric]
            assert series, metric
            for label, operator, value in MATCHER.findall(matchers):
                if label in ("cluster", "exported_namespace"):
                    continue
                values = {labels[label] for labels in series}
                if value.startswith(".*/gpu|"):
                    assert {"nvidia.com/gpu", "amd.com/gpu"} == set(
                        filter(re.compile(value).fullmatch, values)
                    )
                elif not value.startswith("$"):
                    asked = set(value.split("|") if operator == "=~" else [value])
                    values |= possible.get(label, set())
                    absent |= {(metric, label, value) for value in asked - values}
    assert absent == set()


@pytest.mark.parametrize("name", QUERIES)
def test_replicas_count_once_and_a_stale_one_not_at_all(history, name):
    alone = history.shown(name)
    assert alone
    assert history.shown(name, "two") == pytest.approx(alone, rel=1e-12)
    assert history.shown(name, "") == pytest.approx(alone, rel=1e-12)
    if QUERIES[name].panel not in ABOUT_THE_EXPORTER:
        assert history.shown(name, "mixed") == pytest.approx(alone, rel=1e-12)
        assert history.shown(name, "blind|gone") == {}


@pytest.mark.parametrize("name", QUERIES)
def test_a_panel_is_the_same_where_the_scrape_enforces_its_own_namespace(history, name):
    busiest = Counter(history.latest.by("workloads", "namespace")).most_common(1)[0][0]
    for namespace in ".*", busiest, "monitoring":
        honored = history.shown(name, namespace=namespace)
        assert history.shown(name, "enforced", namespace=namespace) == pytest.approx(honored, rel=1e-12)


@pytest.mark.parametrize(
    ("clusters", "value"), [("two", 1), ("", 1), ("one|mixed", 0.5), ("one|blind", 0), ("one|gone", 0)]
)
def test_the_data_tile_tells_of_the_worst_cluster(history, clusters, value):
    assert list(history.shown("overview/Data/A", clusters).values()) == [value]


def test_clusters_with_the_same_names_add_up(history):
    for name in "overview/Action needed/A", "overview/Config faults/A", "overview/Workloads by code/A":
        assert history.totals(name, cluster=".*") == 6 * history.totals(name) > 0


@pytest.mark.parametrize(
    "resource",
    [
        *("nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/mig-1g.5gb", "amd.com/cpx_nps4", "cpu"),
        *("vpc.amazonaws.com/efa", "huawei.com/Ascend910", "huawei.com/Ascend910-2c"),
    ],
)
def test_accelerators_are_those_of_the_exporter(resource):
    expression = QUERIES["overview/Accelerators held by stuck Workloads/A"].expression
    wanted, unwanted = re.search(r'resource=~"([^"]*/gpu[^"]*)", resource!~"([^"]*)"', expression).groups()
    shown = re.fullmatch(wanted, resource) and not re.fullmatch(unwanted, resource)
    assert bool(shown) == is_accelerator(resource)


def test_counts_are_the_exporters_own(history):
    scrape = history.latest
    for title in "Action needed", "Unknown", "Waiting", "Paused":
        attention = title.lower().replace(" ", "_")
        assert history.totals(f"overview/{title}/A") == scrape.value(
            "workloads_by_attention", attention=attention
        )
    running = scrape.total("workloads", code="admitted", attention="none")
    assert history.totals("overview/Running/A") == running
    assert history.totals("overview/Workloads by attention/A", "attention") == scrape.by(
        "workloads", "attention"
    ) | {"none": running}
    assert history.totals("queue/Awaiting admission/A") == scrape.total("workloads_awaiting_admission")


def test_details_unqueued_jobs_and_flavors_are_the_exporters_own(history):
    scrape, flavors = history.latest, "configuration/Flavors and their nodes"
    details = scrape.by("workloads_by_detail", "detail")
    assert history.totals("overview/Workloads by detail/A", "detail") == details
    assert history.totals("overview/Jobs without a Workload/A") == scrape.total("unqueued_jobs") > 0
    for query, state in zip("BCD", ("usable", "cordoned", "not_ready"), strict=True):
        assert history.totals(f"{flavors}/{query}") == scrape.total("flavor_allocatable", state=state)
    assert history.shown(f"{flavors}/A", queue="idle") == history.shown(f"{flavors}/A") != {}


def test_a_choice_of_namespace_or_queue_narrows_the_counts(history):
    for variable, label in ("namespace", "namespace"), ("queue", "cluster_queue"):
        for value, count in history.latest.by("workloads", label, attention="action_needed").items():
            assert history.totals("queue/Action needed/A", **{variable: value}) == count
    assert list(history.shown("queue/Action needed/A", namespace="idle").values()) == [0]
    heads = "queue/Heads of StrictFIFO queues/A"
    assert history.shown(heads, namespace="idle") == history.shown(heads)
    assert history.totals(heads) > 0


def test_stuck_means_troubled_or_slow_past_the_queue(history):
    scrape = history.latest

    def stuck(labels, since):
        slow = labels["attention"] == "waiting" and labels["phase"] != "pending" and history.now - since > 900
        return slow or labels["attention"] in ("action_needed", "unknown")

    def stuck_series(name):
        return [labels for _, labels, since, *_ in scrape.series(name) if stuck(labels, since)]

    named = {labels["workload"] for labels in stuck_series("workload_since_timestamp_seconds")}
    assert set(history.totals("overview/Stuck Workloads/A", "workload")) == named
    groups = stuck_series("workloads_oldest_since_timestamp_seconds")
    counted = sum(scrape.total("workloads", **group) for group in groups)
    assert history.totals("overview/Stuck Workloads by queue and cause/A") == counted
    held = {
        resource: sum(
            scrape.total("workloads_requests", resource=resource, **group)
            for group in groups
            if group["phase"] != "pending"
        )
        for resource in ("nvidia.com/gpu", "amd.com/gpu")
    }
    assert history.totals("overview/Accelerators held by stuck Workloads/A", "resource") == held
    assert sum(held.values()) > 0


def test_a_workload_counts_once_while_replicas_disagree_about_it(history):
    for name in "overview/Action needed/A", "overview/Workloads by code/A":
        assert history.totals(name, cluster="split") == history.totals(name) > 0
