"""The default constants keep the promises that the docs make."""

import random

from kueue_exporter.kube.auth import plugin, provider
from kueue_exporter.kube.informer import watch
from kueue_exporter.kube.informer.timing import Timing

TIMING = Timing()


def test_whatever_goes_wrong_shows_within_two_minutes():
    assert TIMING.unproven + watch._REVIEW_SECONDS < 120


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
