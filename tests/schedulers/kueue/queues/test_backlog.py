"""Whatever has happened, the running totals equal a count made from scratch."""

import itertools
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
from tests.support.replay import feed, scrape_of

ACTIONS = st.sampled_from(["put", "put", "put", "delete", "put unseen", "delete unseen"])
AFTERWARDS = st.sampled_from(["nothing", "part of the catching up", "compare"])


def gauges(kueue):
    return sorted(line for line in scrape_of(kueue).text.splitlines() if "_total" not in line)


def assert_equal_to_a_fresh_count(kueue, objects):
    fresh, _ = load(objects)
    rows = rows_of(kueue)
    assert rows == rows_of(fresh)
    assert gauges(kueue) == gauges(fresh)
    labels = ("namespace", "local_queue", "cluster_queue", "code", "cause", "attention")
    counted = Counter(tuple(row[label] or "" for label in labels) for row in rows.values())
    assert scrape_of(kueue).by("workloads", *labels) == counted


@settings(max_examples=40)
@given(st.lists(st.tuples(ACTIONS, WORKLOADS | WORKLOADS | QUEUES, AFTERWARDS), min_size=10, max_size=40))
def check_any_history(steps):
    kueue, cluster = load(START)
    world = {(item["kind"], key_of(item)): item for item in START}
    catching_up = iter(())
    for version, (action, item, afterwards) in enumerate(steps):
        item["metadata"]["resourceVersion"] = str(version)
        if action.startswith("put"):
            world[item["kind"], key_of(item)] = item
        else:
            world.pop((item["kind"], key_of(item)), None)
        if action.endswith("unseen"):
            cluster = feed(kueue, world.values(), KINDS)
            cluster.relist(next(store for store in kueue.stores() if store.resource.kind == item["kind"]))
        else:
            cluster.apply("MODIFIED" if action == "put" else "DELETED", item)
        if afterwards == "compare":
            assert_equal_to_a_fresh_count(kueue, world.values())
        elif afterwards != "nothing":
            catching_up = itertools.chain(catching_up, kueue.catch_up())
            list(itertools.islice(catching_up, 2))
    assert_equal_to_a_fresh_count(kueue, world.values())
    for item in world.values():
        cluster.apply("DELETED", item)
    assert not (kueue.backlog.groups or kueue.backlog.strict_queues or kueue.backlog.checks)


def test_any_history_of_changes_queue_edits_and_relists(monkeypatch):
    # So that events land in the middle of the work that a queue edit leaves.
    monkeypatch.setattr(backlog, "OBJECTS_PER_STEP", 1)
    check_any_history()
