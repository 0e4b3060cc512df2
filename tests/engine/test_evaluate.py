"""`evaluate` is a pure function, and its Result is frozen."""

import gc
import time
import weakref
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.demo.cluster import SETTINGS, DemoCluster
from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import key_of, kind_of
from kueue_exporter.present.incidents import every_incident
from kueue_exporter.present.rows import full_row, unqueued_rows
from kueue_exporter.state.memory import Memory
from tests.support import histories
from tests.support.kueue import KINDS, T0, load
from tests.support.replay import last_scrape_of


def answers(result):
    jobs = (job for scheduler in result.schedulers for job in scheduler.in_namespace(None))
    rows = {(job.kind, job.namespace, job.name): full_row(result, job, with_holders=True) for job in jobs}
    return rows, list(every_incident(result.incidents.found)), unqueued_rows(result, None)


@pytest.fixture
def demo():
    """It has every scheduler, and most faults."""
    exporter = Exporter(SETTINGS)
    cluster = DemoCluster(exporter.stores)
    exporter.evaluate()
    cluster.advance_to(5)
    return exporter, cluster


def inputs_of(exporter):
    return exporter.stores.snapshot(), exporter.result.memory, time.time()


def contents(snapshot, memory):
    return repr([[(list(each.items()), each.health, each.unreadable) for each in snapshot.sources], memory])


def test_it_reads_no_clock_changes_no_input_and_gives_the_same_answers_again(demo):
    snapshot, memory, now = inputs_of(demo[0])
    before = contents(snapshot, memory)
    with ExitStack() as stack:
        for clock in ("time", "monotonic", "perf_counter"):
            stack.enter_context(patch.object(time, clock, side_effect=AssertionError(clock)))
        first, second = evaluate(snapshot, memory, now), evaluate(snapshot, memory, now)
        assert answers(first) == answers(second)
    assert not first.bugs and not any(source.problems.count for source in snapshot.sources)
    assert (contents(snapshot, memory), repr(first.memory)) == (before, repr(second.memory))


def test_a_result_answers_the_same_after_the_stores_have_changed(demo):
    exporter, cluster = demo
    inputs = inputs_of(exporter)
    unread, expected = evaluate(*inputs), answers(evaluate(*inputs))
    cluster.advance_to(60)
    for store in list(exporter.stores.wanted()):
        store.mark_down(next(iter(store.health)), "the server is away")
    assert answers(exporter.evaluate()) != expected
    assert answers(unread) == answers(evaluate(*inputs)) == expected


def test_an_old_result_is_freed_without_the_garbage_collector(demo):
    exporter, cluster = demo
    gc.collect()
    with collector_paused():
        old = exporter.evaluate()
        answers(old), last_scrape_of(exporter)
        parts = [old, old.snapshot, *old.schedulers, *old.snapshot.sources, *vars(old.kueue).values()]
        watched = [weakref.ref(part) for part in parts if hasattr(part, "__weakref__")]
        del old, parts
        cluster.advance_to(10)
        exporter.evaluate()
        assert [type(each()) for each in watched if each() is not None] == []


EVENTS = st.tuples(st.sampled_from(["MODIFIED"] * 3 + ["DELETED"]), histories.WORKLOADS | histories.QUEUES)


@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(EVENTS, min_size=10, max_size=25))
def test_a_stream_of_events_ends_in_the_answers_of_a_fresh_list(events):
    objects = {(kind_of(item), key_of(item)): item for item in histories.START}
    watching, cluster = load(histories.START)
    for event, item in events:
        cluster.apply(event, item)
        watching.evaluate()
        objects[kind_of(item), key_of(item)] = item if event == "MODIFIED" else None
    fresh, _ = load(filter(None, reversed(objects.values())), KINDS)
    streamed, listed = (evaluate(each.stores.snapshot(), Memory(), T0 + 1000) for each in (watching, fresh))
    assert answers(streamed) == answers(listed)
