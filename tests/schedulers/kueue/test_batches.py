"""How events are grouped into reads, and what is cached, never shows."""

import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_exporter.schedulers.kueue.transitions import TransitionLog
from tests.support.histories import START, WORKLOADS
from tests.support.kueue import (
    KINDS,
    SHORT,
    admitted,
    cluster_queue,
    condition,
    load,
    local_queue,
    owned_by,
    pending,
    rows_of,
    workload,
)
from tests.support.replay import (
    KUEUE_RECORDINGS,
    apply_together,
    events,
    scheduler_series,
    scrape_of,
    snapshot,
)

EVENTS = st.fixed_dictionaries({"type": st.sampled_from(["MODIFIED"] * 3 + ["DELETED"]), "object": WORKLOADS})


def outcome(objects, reads):
    exporter, _ = load(objects, KINDS)
    for batch in reads:
        apply_together(exporter.stores.kueue.workloads, batch)
    return rows_of(exporter), scheduler_series(exporter), exporter.stores.kueue.workloads.unreadable


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_a_recording_in_one_read_is_the_same_as_event_by_event(recording):
    queues = [item for item in snapshot(recording) if item["kind"] != "Workload"]
    changes = [each for each in events(f"{recording}/events.jsonl") if each["object"]["kind"] == "Workload"]
    assert outcome(queues, [changes]) == outcome(queues, [[change] for change in changes])


@settings(max_examples=60)
@given(st.lists(EVENTS, min_size=5, max_size=25))
def test_any_events_in_one_read_are_the_same_as_event_by_event(changes):
    assert outcome(START, [changes]) == outcome(START, [[change] for change in changes])


def test_a_bug_that_one_workload_meets_does_not_cost_the_rest_of_its_batch(monkeypatch):
    exporter, _ = load([*START, *(workload(name, namespace="a") for name in "abc")])
    newer = {"namespace": "a", "metadata": {"resourceVersion": "2"}}
    changed = [workload(name, *admitted(), **newer) for name in "abc"]
    sound = TransitionLog.note
    monkeypatch.setattr(
        TransitionLog,
        "note",
        lambda log, old, new, first: 1 / 0 if new.name == "b" else sound(log, old, new, first),
    )
    apply_together(
        exporter.stores.kueue.workloads, [{"type": "MODIFIED", "object": item} for item in changed]
    )
    assert scrape_of(exporter).by("workloads", "code") == {"admitted": 3}
    assert sum(exporter.result.snapshot.kueue.transitions.entries.values()) == 2


def test_a_workload_can_follow_itself_in_a_strict_fifo_queue():
    item = workload("w", pending(SHORT), namespace="a")
    exporter, _ = load([*START, item])
    apply_together(exporter.stores.kueue.workloads, [{"type": "MODIFIED", "object": item}] * 3)
    assert rows_of(exporter)["a", "w"]["position"] == 1


@pytest.mark.parametrize(("evicted_at", "attention"), [(1, "unknown"), (3, "paused")])
def test_without_generations_the_order_of_the_conditions_times_decides(evicted_at, attention):
    evicted = condition("Evicted", True, "Deactivated", when=evicted_at)
    item = workload("w", evicted, condition("Requeued", True, "Reactivated", when=2), spec={"active": False})
    assert rows_of(load([item])[0])["ml", "w"]["attention"] == attention


def asking(resources):
    container = {"name": "main", "resources": resources}
    return {"spec": {"podSets": [{"name": "main", "template": {"spec": {"containers": [container]}}}]}}


WITH_TEXT = {
    "message": lambda text: {"status": {"conditions": [pending(text)]}},
    "check": lambda text: {"status": {"admissionChecks": [{"name": "c", "state": "Ready", "message": text}]}},
    "owner": lambda text: {"metadata": owned_by("train", kind=text)},
    "claim": lambda text: asking({"claims": [{"name": text}]}),
    "requests": lambda text: asking(
        {"requests": {text[at : at + 200]: 1 for at in range(0, len(text), 200)}}
    ),
    "written": lambda text: {"status": {"resourceRequests": [{"name": text}]}},
}


@pytest.mark.parametrize("parts", WITH_TEXT.values(), ids=WITH_TEXT)
def test_large_values_that_are_gone_are_not_kept_by_a_cache(parts):
    exporter, _ = load([workload("stays"), local_queue(), cluster_queue()])
    noise = random.Random(1)
    tracemalloc.start()
    try:
        for _ in range(100):
            item = workload("w", **parts(noise.randbytes(15_000).hex()))
            apply_together(exporter.stores.kueue.workloads, [{"type": "MODIFIED", "object": item}])
        assert not exporter.stores.kueue.workloads.unreadable
        # Accounting holds each size that it had until then.
        exporter.evaluate()
        assert tracemalloc.get_traced_memory()[0] < 1_500_000
    finally:
        tracemalloc.stop()
