"""What Prometheus has recorded of one period."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.prometheus import Prometheus, Series
from kueue_exporter.report.period import Period, multiples
from kueue_exporter.report.promql import REPLICA_LABELS, Counter, Queries
from kueue_exporter.report.replicas import History, Replica, Window, changeovers, choose_windows, joined
from kueue_exporter.report.unused_quota import UnusedQuota, fetch_unused_quota

# How often to look at how the cluster is set up.
_SETUP_SAMPLES = 28
# How far outside the period, and how often, to look for the other side of a gap.
_MARGIN_SECONDS, _MARGIN_STEP = 86400, 1201
# Around a changeover, the checks are this much closer together.
_CLOSER = 30
# A counter at one moment: by replica, and then by its own labels.
_Reading = dict[Replica, dict[tuple[str, ...], float]]


class Rise(NamedTuple):
    """By how much each series of a counter rose in a window."""

    window: Window
    series: list[Series]


@dataclass(frozen=True)
class Recorded:
    period: Period
    # No window of `seconds` crosses the end of one.
    parts: list[Period]
    # By cluster: the stretches in which a replica was scraped and could see.
    seen: dict[str, list[Window]]
    seconds: list[Rise]
    evicted_seconds: list[Rise]
    failed_seconds: list[Rise]
    admissions: list[Rise]
    unused_seconds: list[Rise]
    # By cluster and resource.
    unused_quota: dict[tuple[str, str], UnusedQuota]
    # The clusters of which it was true at some time.
    reads_pods: set[str]
    has_cohorts: set[str]

    def times_with_data(self, cluster: str) -> set[int]:
        return {window.end for window in self.seen.get(cluster, ())}

    def coverage(self, cluster: str) -> float:
        return sum(window.end - window.start for window in self.seen.get(cluster, ())) / self.period.length


async def fetch(prometheus: Prometheus, queries: Queries, period: Period, part_count: int) -> Recorded:
    parts = period.parts(part_count)
    windows = await _find_windows(prometheus, queries, period, parts)

    async def rises(counter: Counter, within: list[Period]) -> list[Rise]:
        longest = joined(windows, within)
        # One window ends where the next begins, so each moment is read once.
        moments = sorted({at for window in longest for at in (window.span.start, window.span.end)})
        answers = await asyncio.gather(*(prometheus.query(counter.selector, at) for at in moments))
        readings = {at: _reading(counter, answer) for at, answer in zip(moments, answers, strict=True)}
        # A replica was found by its seconds, but need not have the other counters.
        if not counter.jumps and not all(_has_both_ends(window, readings) for window in longest):
            raise ExporterError(f"{prometheus.name} no longer has samples that it had just now; try again")
        return [Rise(window, _rise(counter, window, readings)) for window in longest]

    async def clusters(query: str) -> set[str]:
        answer = await prometheus.query_range(query, period.every(_SETUP_SAMPLES))
        return {series.label("cluster") for series in answer}

    counters = asyncio.gather(
        rises(queries.seconds(), parts),
        rises(queries.evicted_seconds(), [period]),
        rises(queries.failed_seconds(), [period]),
        rises(queries.admissions(), [period]),
        rises(queries.unused_seconds(), [period]),
    )
    risen, unused_quota, reads_pods, has_cohorts = await asyncio.gather(
        counters,
        fetch_unused_quota(prometheus, queries, period),
        clusters(queries.reads_pods()),
        clusters(queries.has_cohorts()),
    )
    seen = defaultdict(list)
    for window in windows:
        if not (window.span.blind or window.span.gap):
            seen[window.span.cluster].append(window)
    return Recorded(period, parts, dict(seen), *risen, unused_quota, reads_pods, has_cohorts)


async def _find_windows(
    prometheus: Prometheus, queries: Queries, period: Period, parts: list[Period]
) -> list[Window]:
    histories: dict[Replica, History] = defaultdict(History)
    checks = period.checks()

    async def look_at(at: int) -> None:
        for series in await prometheus.query(queries.largest_counter(), at):
            histories[_replica(series)].values[at] = series.value

    async def look_along(moments: range) -> None:
        for series in await prometheus.query_range(queries.largest_counter(), moments):
            histories[_replica(series)].values.update((int(at), value) for at, value in series.points)

    async def find_blind() -> None:
        for series in await prometheus.query_range(queries.blind_within(f"{checks.step}s"), checks):
            histories[_replica(series)].blind.update(int(at) for at, _ in series.points)

    await asyncio.gather(
        look_along(checks),
        look_along(multiples(_MARGIN_STEP, checks[0] - _MARGIN_SECONDS, checks[0])),
        look_along(multiples(_MARGIN_STEP, checks[-1], checks[-1] + _MARGIN_SECONDS)),
        find_blind(),
        *map(look_at, {at for part in parts for at in part}),
    )
    # Else each restart would cost what was counted since the check before it.
    closer = checks.step // _CLOSER + 1
    moments = changeovers(choose_windows(histories, parts, checks.step), period)
    await asyncio.gather(
        *(look_along(multiples(closer, at - checks.step, at + checks.step)) for at in moments)
    )
    return choose_windows(histories, parts, checks.step)


def _has_both_ends(window: Window, readings: dict[int, _Reading]) -> bool:
    span = window.span
    return span.replica in readings[span.end] and (span.from_zero or span.replica in readings[span.start])


def _rise(counter: Counter, window: Window, readings: dict[int, _Reading]) -> list[Series]:
    span, rises = window.span, []
    before = readings[span.start].get(span.replica, {})
    for labels, value in readings[span.end].get(span.replica, {}).items():
        # A series that is new, or has fallen, began at zero.
        began = before.get(labels, 0)
        rise = value - began if value >= began else value
        rises.append(Series(dict(zip(counter.labels, labels, strict=True)), point=(0, rise * window.share)))
    return rises


def _reading(counter: Counter, answer: list[Series]) -> _Reading:
    reading: _Reading = defaultdict(dict)
    for series in answer:
        reading[_replica(series)][series.values_of(counter.labels)] = series.value
    return reading


def _replica(series: Series) -> Replica:
    return series.values_of(REPLICA_LABELS)
