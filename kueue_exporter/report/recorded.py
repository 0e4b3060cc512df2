"""What Prometheus has recorded of one period."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.report.period import Period, Window, windows
from kueue_exporter.report.prometheus import Prometheus, Series
from kueue_exporter.report.promql import REPLICA_LABELS, Counter, Queries

# Every 20 minutes in a week.
_QUOTA_SAMPLES = 504
_Replica = tuple[str, ...]
# A counter at one moment: by replica, and then by its own labels.
_Reading = dict[_Replica, dict[tuple[str, ...], float]]


class Rise(NamedTuple):
    """By how much each series of a counter rose in a window."""

    window: Window
    series: list[Series]


@dataclass(frozen=True)
class Recorded:
    period: Period
    # No window of `seconds` crosses the end of one.
    parts: list[Period]
    replicas: list[Series]
    seconds: list[Rise]
    evicted_seconds: list[Rise]
    admissions: list[Rise]
    unused_quota: list[Series]

    def times_with_data(self, cluster: str) -> set[float]:
        own = (replica for replica in self.replicas if replica.label("cluster") == cluster)
        return {at for replica in own for at, _ in replica.points if at > self.period.start}

    def coverage(self, cluster: str) -> float:
        return len(self.times_with_data(cluster)) / (len(self.period.checks()) - 1)

    def unused_quota_seconds(self, series: Series) -> float:
        samples = len(self.period.every(_QUOTA_SAMPLES))
        return sum(amount for _, amount in series.points) * self.period.length / samples


async def fetch(prometheus: Prometheus, queries: Queries, period: Period, part_count: int) -> Recorded:
    checks, parts = period.checks(), period.parts(part_count)
    replicas = await prometheus.query_range(queries.counting_replicas(), checks)

    async def read(counter: Counter, at: int) -> _Reading:
        return _reading(counter, await prometheus.query(queries.reading(counter), at))

    async def rises(counter: Counter, within: list[Period]) -> list[Rise]:
        spans = list(windows(within, checks, replicas))
        # One window ends where the next begins, so each moment is read once.
        moments = sorted({at for window in spans if window.steady for at in (window.start, window.end)})
        answers = await asyncio.gather(*(read(counter, at) for at in moments))
        readings = dict(zip(moments, answers, strict=True))

        async def rise(window: Window) -> Rise:
            start, end, steady = window
            if not steady:
                return Rise(window, await prometheus.query(queries.rise(counter, f"{end - start}s"), end))
            check = start - (start - checks.start) % checks.step
            counting = {_replica(each) for each in replicas if any(at == check for at, _ in each.points)}
            return Rise(window, _steady_rise(counter, readings[start], readings[end], counting))

        return await asyncio.gather(*map(rise, spans))

    unused_quota, seconds, evicted_seconds, admissions = await asyncio.gather(
        prometheus.query_range(queries.unused_quota(), period.every(_QUOTA_SAMPLES)),
        rises(queries.seconds(), parts),
        rises(queries.evicted_seconds(), [period]),
        rises(queries.admissions(), [period]),
    )
    return Recorded(period, parts, replicas, seconds, evicted_seconds, admissions, unused_quota)


def _steady_rise(
    counter: Counter, before: _Reading, after: _Reading, replicas: set[_Replica]
) -> list[Series]:
    """The mean of the replicas, none of which came, went, restarted or went blind in between."""
    rises = defaultdict(list)
    for replica in sorted(replicas):
        began = before.get(replica, {})
        for labels, value in after.get(replica, {}).items():
            # A series that is new, or was dropped and came back, began at zero.
            rise = value - began.get(labels, 0)
            rises[labels].append(rise if rise >= 0 else value)
    return [
        Series(dict(zip(counter.labels, labels, strict=True)), point=(0, sum(each) / len(each)))
        for labels, each in rises.items()
    ]


def _reading(counter: Counter, answer: list[Series]) -> _Reading:
    reading: _Reading = defaultdict(dict)
    for series in answer:
        reading[_replica(series)][series.values_of(counter.labels)] = series.value
    return reading


def _replica(series: Series) -> _Replica:
    return series.values_of(REPLICA_LABELS)
