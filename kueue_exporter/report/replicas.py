"""Choosing, for each stretch of a period, the replica whose counters to read.

Replicas count the same seconds, so one is read at a time, and only at moments when Prometheus has a sample of
it. A counter goes on while scrapes fail, so the samples on both sides of a gap tell what happened in it.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from kueue_exporter.report.period import Period
from kueue_exporter.report.promql import LOOKBACK_SECONDS

# Less than the time for which the exporter keeps a series that has stopped rising.
_LONGEST_WINDOW_SECONDS = 86400

# The values of REPLICA_LABELS. The first is the cluster.
Replica = tuple[str, ...]


@dataclass
class History:
    """One replica, at the moments that were looked at."""

    # Its largest counter, which falls when it restarts.
    values: dict[int, float] = field(default_factory=dict)
    # The checks at which it had been blind at some time since the check before.
    blind: set[int] = field(default_factory=set)


class Span(NamedTuple):
    """From one sample of a replica to its next."""

    replica: Replica
    start: int
    end: int
    restarted: bool = False
    blind: bool = False
    gap: bool = False
    # There is no sample at the start, which is when the process began to count.
    from_zero: bool = False
    # Until when the replica goes on without a restart, a gap or going blind.
    steady_until: int = 0

    @property
    def cluster(self) -> str:
        return self.replica[0]


class Window(NamedTuple):
    """A stretch of time, and the span from which it takes its share."""

    start: int
    end: int
    span: Span

    @property
    def share(self) -> float:
        return (self.end - self.start) / (self.span.end - self.span.start)


def choose_windows(histories: dict[Replica, History], parts: list[Period], step: int) -> list[Window]:
    """Those of one cluster never overlap. None crosses the end of a part, or a moment that was looked at."""
    clusters: dict[str, dict[Replica, History]] = defaultdict(dict)
    for replica, history in sorted(histories.items()):
        if history.values:
            clusters[replica[0]][replica] = history
    return [window for own in clusters.values() for window in _of_cluster(own, parts, step)]


def joined(windows: Iterable[Window], parts: list[Period]) -> list[Window]:
    """Within a part, one replica's steady windows need only be read where they begin and end."""
    cuts = {part.start for part in parts}
    result: list[Window] = []
    for window in windows:
        if result and window.start not in cuts and _goes_on(result[-1], window):
            start = result.pop().start
            result.append(Window(start, window.end, window.span._replace(start=start)))
        else:
            result.append(window)
    return result


def changeovers(windows: list[Window], period: Period) -> set[int]:
    """The moments next to which a replica came, went or restarted, and no other was there to bridge it."""
    starts = {(w.span.replica, w.start) for w in windows if not w.span.restarted}
    ends = {(w.span.replica, w.end) for w in windows if not w.span.restarted}
    return {at for _, at in starts ^ ends} - {period.start, period.end}


def _goes_on(before: Window, after: Window) -> bool:
    return (
        (before.span.replica, before.end, before.span.blind)
        == (after.span.replica, after.start, after.span.blind)
        and after.end - before.start <= _LONGEST_WINDOW_SECONDS
        and all(window.share == 1 and not window.span.restarted for window in (before, after))
    )


def _of_cluster(histories: dict[Replica, History], parts: list[Period], step: int) -> Iterator[Window]:
    earliest = min(min(history.values) for history in histories.values())
    spans = [span for each in histories.items() for span in _spans(*each, earliest, step)]
    moments = {at for part in parts for at in part} | {at for span in spans for at in (span.start, span.end)}
    cuts = sorted(at for at in moments if parts[0].start <= at <= parts[-1].end)
    covering: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        for at in cuts[bisect_left(cuts, span.start) : bisect_left(cuts, span.end)]:
            covering[at].append(span)
    chosen = None
    for start, end in pairwise(cuts):
        if chosen := _best(covering[start], start, chosen):
            yield Window(start, end, chosen)


def _best(spans: list[Span], at: int, current: Span | None) -> Span | None:
    def drawbacks(span: Span) -> tuple[int, ...]:
        if span.restarted or span.blind:
            return True, span.gap, span.blind, span != current
        # Only a span that is read whole is exact.
        begun = span == current
        return False, not begun, span.start != at, span.gap, -span.steady_until

    return min(spans, key=drawbacks, default=None)


def _spans(replica: Replica, history: History, earliest: int, step: int) -> Iterator[Span]:
    """The last one first."""
    values, blind = history.values, sorted(history.blind)
    times = sorted(values)
    steady_until = times[-1]
    for end, start in pairwise(reversed(times)):
        restarted = values[end] < values[start]
        was_blind = bisect_left(blind, start) < bisect_left(blind, end + step)
        gap = end - start > 2 * step + LOOKBACK_SECONDS
        if restarted or was_blind or gap:
            steady_until = start
        yield Span(replica, start, end, restarted, was_blind, gap, steady_until=steady_until)
    # What an older process had counted when it was first scraped may be from any time.
    age = _age(values, times)
    if 0 < age <= times[0] - earliest:
        start = times[0] - math.ceil(age)
        yield Span(replica, start, times[0], restarted=True, gap=age > LOOKBACK_SECONDS, from_zero=True)


def _age(values: dict[int, float], times: list[int]) -> float:
    """For how long it had counted at its first sample, going by how fast it went on, as increase() does."""
    first = times[0]
    for before, at in pairwise(times):
        if values[at] < values[before]:
            break
        if values[at] >= 2 * values[first] > 0:
            return (at - first) * values[first] / (values[at] - values[first])
    return math.inf
