"""The default constants keep the promises that the docs make."""

import asyncio
import random
import time
from types import SimpleNamespace

import pytest

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.auth import plugin, provider
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import keep_current
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.resource import Resource

TIMING = Timing()


async def test_a_cache_without_proof_is_down_within_two_minutes_though_no_request_fails(monkeypatch):
    async def never_answer(*_):
        await asyncio.Future()

    store = Store(Resource("example.org", "things", "Thing", ("v1",)), Object, lambda item: item)
    store.mark_current("")
    proved, up_after = store.last_contact, {}
    # The longest silence of a healthy watch, and the time that the docs promise.
    ages = iter([TIMING.watch + TIMING.grace, 119])

    async def let_time_pass():
        up_after[round(time.time() - proved)] = store.up
        if (age := next(ages, None)) is None:
            raise ExporterError("the test is over")
        monkeypatch.setattr(time, "time", lambda: proved + age)

    with pytest.raises(ExporterError, match="the test is over"):
        await keep_current(SimpleNamespace(get=never_answer), lambda: [store], meanwhile=let_time_pass)
    assert up_after == {0: True, 60: True, 119: False}
    assert store.problem.startswith("nothing has proved the cache current")


def test_a_request_fails_first_so_that_the_outage_has_a_reason():
    """The longest way there: a watch is cut just before it is overdue, then the next request hangs."""
    until_the_next_request = TIMING.watch + TIMING.grace + TIMING.first_backoff
    for hang in (TIMING.request, plugin._TIMEOUT_SECONDS, provider._TIMEOUT_SECONDS):
        assert until_the_next_request + hang < TIMING.unproven


def test_backoff_doubles_up_to_a_limit_with_jitter():
    random.seed(1)
    for failures, longest in {1: 0.5, 2: 1, 4: 4, 7: 20, 10**6: 20}.items():
        pauses = {TIMING.backoff(failures, 0) for _ in range(100)}
        assert len(pauses) == 100
        assert longest / 2 <= min(pauses) < max(pauses) <= longest


def test_retry_after_is_added_but_cannot_stop_us_for_long():
    assert 7 < TIMING.backoff(1, 7) <= 7.5
    assert 120 < TIMING.backoff(1, 86400) <= 120.5


def test_watches_are_renewed_at_different_times():
    random.seed(1)
    assert {TIMING.watch_seconds() for _ in range(1000)} == set(range(38, 51))
