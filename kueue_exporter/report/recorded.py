"""What Prometheus has recorded of one period."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.report.period import Period, Window, windows
from kueue_exporter.report.prometheus import Prometheus, Series
from kueue_exporter.report.promql import Counter, Queries

# Every 20 minutes in a week.
_QUOTA_SAMPLES = 504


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

    async def rise(counter: Counter, window: Window) -> Rise:
        query = queries.steady_rise if window.steady else queries.rise
        expression = query(counter, f"{window.end - window.start}s")
        return Rise(window, await prometheus.query(expression, window.end))

    async def rises(counter: Counter, within: list[Period]) -> list[Rise]:
        return await asyncio.gather(*(rise(counter, window) for window in windows(within, checks, replicas)))

    unused_quota, seconds, evicted_seconds, admissions = await asyncio.gather(
        prometheus.query_range(queries.unused_quota(), period.every(_QUOTA_SAMPLES)),
        rises(queries.seconds(), parts),
        rises(queries.evicted_seconds(), [period]),
        rises(queries.admissions(), [period]),
    )
    return Recorded(period, parts, replicas, seconds, evicted_seconds, admissions, unused_quota)
