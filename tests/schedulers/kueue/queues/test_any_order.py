"""Whatever has happened, the answers equal those of an exporter that has just started."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_exporter.kube.informer.memory import key_of
from tests.support.histories import QUEUES, START, WORKLOADS
from tests.support.kueue import (
    KINDS,
    load,
    rows_of,
)
from tests.support.replay import feed, look_at, scheduler_series, scrape_of

ACTIONS = st.sampled_from(["put", "put", "put", "delete", "put unseen", "delete unseen"])
AFTERWARDS = st.sampled_from(["nothing", "evaluate", "compare"])


def gauges(exporter):
    return sorted(line for line in scheduler_series(exporter) if "_total" not in line)


def untimed(rows):
    """A watcher times a trouble from when it saw it begin, and a fresh exporter from the timestamps."""
    return {key: row | {"trouble": None, "troubles": ()} for key, row in rows.items()}


def troubles(exporter):
    result = look_at(exporter)
    return {job.identity: list(result.troubles_of(job)) for job in result.kueue.in_namespace(None)}


def assert_equal_to_a_fresh_count(exporter, objects):
    fresh, _ = load(objects)
    rows = rows_of(exporter)
    assert untimed(rows) == untimed(rows_of(fresh))
    assert troubles(exporter) == troubles(fresh)
    assert gauges(exporter) == gauges(fresh)
    labels = ("namespace", "local_queue", "cluster_queue", "code", "cause", "attention")
    counted = Counter(tuple(row[label] or "" for label in labels) for row in rows.values())
    assert scrape_of(exporter).by("workloads", *labels) == counted


@settings(max_examples=20)
@given(st.lists(st.tuples(ACTIONS, WORKLOADS | WORKLOADS | QUEUES, AFTERWARDS), min_size=10, max_size=40))
def test_any_history_of_changes_queue_edits_and_relists(steps):
    exporter, cluster = load(START)
    world = {(item["kind"], key_of(item)): item for item in START}
    for version, (action, item, afterwards) in enumerate(steps):
        item["metadata"]["resourceVersion"] = str(version)
        if action.startswith("put"):
            world[item["kind"], key_of(item)] = item
        else:
            world.pop((item["kind"], key_of(item)), None)
        if action.endswith("unseen"):
            cluster = feed(exporter, world.values(), KINDS)
            cluster.relist(
                next(store for store in exporter.stores.wanted() if store.resource.kind == item["kind"])
            )
        else:
            cluster.apply("MODIFIED" if action == "put" else "DELETED", item)
        if afterwards == "compare":
            assert_equal_to_a_fresh_count(exporter, world.values())
        elif afterwards == "evaluate":
            exporter.evaluate()
    assert_equal_to_a_fresh_count(exporter, world.values())
    for item in world.values():
        cluster.apply("DELETED", item)
    assert scrape_of(exporter).total("workloads") == 0
