"""How events are grouped into reads, and what a Workload shares with its look-alikes, never shows."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_exporter.base import sharing
from tests.support.histories import START, WORKLOADS
from tests.support.kueue import (
    KINDS,
    SHORT,
    admitted,
    at,
    cluster_queue,
    condition,
    load,
    local_queue,
    pending,
    rows_of,
    workload,
)
from tests.support.replay import KUEUE_RECORDINGS, apply_together, events, feed, scrape_of, snapshot

EVENTS = st.fixed_dictionaries({"type": st.sampled_from(["MODIFIED"] * 3 + ["DELETED"]), "object": WORKLOADS})


def outcome(objects, reads):
    kueue, _ = load(objects, KINDS)
    for read in reads:
        apply_together(kueue.workloads, read)
    return rows_of(kueue), sorted(scrape_of(kueue).text.splitlines()), kueue.workloads.unreadable


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_a_recording_in_one_read_is_the_same_as_event_by_event(recording):
    queues = [item for item in snapshot(recording) if item["kind"] != "Workload"]
    changes = [each for each in events(f"{recording}/events.jsonl") if each["object"]["kind"] == "Workload"]
    assert outcome(queues, [changes]) == outcome(queues, [[change] for change in changes])


@settings(max_examples=60)
@given(st.lists(EVENTS, min_size=5, max_size=25))
def test_any_events_in_one_read_are_the_same_as_event_by_event(changes):
    assert outcome(START, [changes]) == outcome(START, [[change] for change in changes])


def test_a_bug_in_mid_batch_is_mended_by_the_next_list(monkeypatch):
    def fail_on_b(record):
        return add(record) if record.name != "b" else 1 / 0

    kueue, _ = load([*START, *(workload(name, namespace="a") for name in "abc")])
    changed = [
        workload(name, *admitted(), namespace="a", metadata={"resourceVersion": "2"}) for name in "abc"
    ]
    add = kueue.ledger.add
    monkeypatch.setattr(kueue.ledger, "add", fail_on_b)
    with pytest.raises(ZeroDivisionError):
        apply_together(kueue.workloads, [{"type": "MODIFIED", "object": item} for item in changed])
    monkeypatch.undo()
    feed(kueue, [*START, *changed], KINDS).relist(kueue.workloads)
    assert scrape_of(kueue).by("workloads", "code") == {"admitted": 3}


def test_look_alikes_share_a_situation_and_keep_their_own_times():
    def evicted(name, start):
        conditions = (pending(SHORT, when=start + 2), condition("Evicted", True, "Preempted", when=start + 1))
        return workload(name, *conditions, created=start)

    kueue, _ = load([evicted("early", 0), evicted("late", 100)])
    early, late = kueue.workloads.records()
    assert early.situation is late.situation
    times = [(row["since"], row["disruption"]["since"]) for row in rows_of(kueue).values()]
    assert times == [(at(2), at(1)), (at(102), at(101))]


@pytest.mark.parametrize(("evicted_at", "attention"), [(1, "unknown"), (3, "paused")])
def test_look_alikes_differ_where_the_order_of_their_times_decides(evicted_at, attention):
    evicted = condition("Evicted", True, "Deactivated", when=evicted_at)
    item = workload("w", evicted, condition("Requeued", True, "Reactivated", when=2), spec={"active": False})
    assert rows_of(load([item])[0])["ml", "w"]["attention"] == attention


def test_ever_new_messages_leave_no_more_behind_than_the_caches_hold(monkeypatch):
    monkeypatch.setattr(sharing, "_MOST_REMEMBERED", 10)
    kueue, _ = load([workload("stays", pending(SHORT)), local_queue(), cluster_queue()])

    def memory_after(numbers):
        for number in numbers:
            item = workload("w", pending(SHORT), condition("PodsReady", False, message=f"{number:01000}"))
            apply_together(kueue.workloads, [{"type": "MODIFIED", "object": item}])
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = memory_after(range(200))
        assert memory_after(range(200, 2200)) - before < 100_000
    finally:
        tracemalloc.stop()
