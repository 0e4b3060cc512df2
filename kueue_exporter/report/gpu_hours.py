"""Adding up the series of one resource in one cluster over one period."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kueue_exporter.base.prometheus import Series
from kueue_exporter.base.times import format_time
from kueue_exporter.report.model import Figures, Grouping, Moment, WaitingQueue
from kueue_exporter.report.promql import LOOKBACK_SECONDS
from kueue_exporter.report.quota_advice import advise_queue
from kueue_exporter.report.recorded import Recorded
from kueue_exporter.report.unused_quota import UnusedQuota

_HOUR = 3600


class Entry(NamedTuple):
    namespace: str
    team: str
    cluster_queue: str
    # A state, "evicted", "failed" or "unused".
    account: str
    reason: str
    hours: float
    blame: str


class GpuHours:
    def __init__(self, recorded: Recorded, cluster: str, resource: str, by: Grouping) -> None:
        def own(answer: list[Series]) -> list[Series]:
            return [s for s in answer if (s.label("cluster"), s.label("resource")) == (cluster, resource)]

        self._parts, self._by = recorded.parts, by
        self._seconds = [(window, own(answer)) for window, answer in recorded.seconds]
        windows = (window for window, _ in recorded.seconds if window.span.cluster == cluster)
        self._counted = [window for window in windows if not window.span.blind]
        self.coverage = recorded.coverage(cluster)

        self.entries: dict[str, list[Entry]] = defaultdict(list)
        for _, answer in recorded.seconds + recorded.evicted_seconds + recorded.failed_seconds:
            for series in (each for each in own(answer) if each.value > 0):
                team, queue = series.label("team"), series.label("cluster_queue")
                blame, hours = series.label("blame"), series.value / _HOUR
                account = series.label("state") or ("failed" if blame else "evicted")
                entry = Entry(_namespace(series), team, queue, account, series.label("reason"), hours, blame)
                self.entries[getattr(entry, by)].append(entry)

        # A series that did not rise still says that use was measured.
        for _, answer in recorded.unused_seconds:
            for series in own(answer):
                owner = _namespace(series), series.label("team"), series.label("cluster_queue")
                entry = Entry(*owner, "unused", "", series.value / _HOUR, "")
                if entry.hours or getattr(entry, by) in self.entries:
                    self.entries[getattr(entry, by)].append(entry)

        unused = recorded.unused_quota.get((cluster, resource))
        self.waiting_queues = self._waiting_queues(unused or {})
        self.unused_quota_hours = (
            None if unused is None else round(sum(queue.hours for queue in self.waiting_queues), 3)
        )

        # By team and ClusterQueue, which are all that the histogram knows: not even the resource.
        self._namespaces: dict[tuple[str, str], set[str]] = defaultdict(set)
        for _, answer in recorded.seconds:
            for series in (each for each in answer if each.value > 0 and each.label("cluster") == cluster):
                self._namespaces[series.label("team"), series.label("cluster_queue")].add(_namespace(series))
        self._buckets: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for _, answer in recorded.admissions:
            for series in answer:
                if series.label("cluster") == cluster and series.label("le"):
                    bucket = float(series.label("le")), series.value
                    self._buckets[series.label("team"), series.label("cluster_queue")].append(bucket)

    def total(self) -> Figures:
        return self._figures([entry for entries in self.entries.values() for entry in entries], self._buckets)

    def of(self, name: str) -> Figures:
        entries = self.entries.get(name, [])
        if self._by == "namespace":
            pairs = {(entry.team, entry.cluster_queue) for entry in entries}
            alone = all(self._namespaces[pair] <= {name} for pair in pairs)
            return self._figures(entries, pairs if alone else ())
        position = 0 if self._by == "team" else 1
        return self._figures(entries, [pair for pair in self._buckets if pair[position] == name])

    def timeline(self) -> list[Moment]:
        moments = []
        for start, end in self._parts:
            seconds = dict.fromkeys(("running", "idle", "waiting"), 0.0)
            for series in (
                s for window, answer in self._seconds if start < window.end <= end for s in answer
            ):
                if series.label("state") in seconds:
                    seconds[series.label("state")] += series.value
            counted = sum(window.end - window.start for window in self._counted if start < window.end <= end)
            # An outage shows only at the next scrape.
            seen = counted > min(LOOKBACK_SECONDS, (end - start) / 2)
            means = {
                state: round(total / (end - start), 3) if seen else None for state, total in seconds.items()
            }
            moments.append(Moment(end=format_time(end), **means))
        return moments

    def _waiting_queues(self, unused: UnusedQuota) -> list[WaitingQueue]:
        waited: dict[str, float] = defaultdict(float)
        for entry in (e for entries in self.entries.values() for e in entries if e.account == "waiting"):
            waited[entry.cluster_queue] += entry.hours
        queues = []
        for name, by_obstacles in unused.items():
            # A sample can make a short wait look long, and the counter cannot.
            hours = round(min(sum(by_obstacles.values()), waited[name]), 3)
            obstacles, most = max(by_obstacles.items(), key=lambda each: each[1])
            advice, helped = advise_queue(name, obstacles), min(round(most, 3), hours)
            queues.append(WaitingQueue(name=name, hours=hours, advice=advice, advice_hours=helped))
        return sorted((queue for queue in queues if queue.hours), key=lambda q: (-q.hours, q.name))

    def _figures(self, entries: list[Entry], teams_and_queues: Iterable[tuple[str, str]]) -> Figures:
        running, idle, waiting, evicted, failed = (
            _by_reason(entry for entry in entries if entry.account == account)
            for account in ("running", "idle", "waiting", "evicted", "failed")
        )
        buckets: dict[float, float] = defaultdict(float)
        for pair in teams_and_queues:
            for bound, count in self._buckets.get(pair, ()):
                buckets[bound] += count
        unused = [entry.hours for entry in entries if entry.account == "unused"]
        return Figures(
            running_hours=round(sum(running.values()), 3),
            unused_hours=round(sum(unused), 3) if unused else None,
            idle_hours=round(sum(idle.values()), 3),
            waiting_hours=round(sum(waiting.values()), 3),
            waiting_for_lent_quota_hours=waiting.get("quota_lent", 0),
            evicted_hours=round(sum(evicted.values()), 3),
            failed_hours=round(sum(failed.values()), 3),
            wait_median_seconds=_quantile(0.5, buckets),
            wait_p95_seconds=_quantile(0.95, buckets),
            idle_by_reason=idle,
            waiting_by_reason=waiting,
            evicted_by_reason=evicted,
            failed_by_reason=failed,
            failed_by_blame=_by_reason(each._replace(reason=each.blame) for each in entries if each.blame),
        )


def _namespace(series: Series) -> str:
    return series.label("exported_namespace") or series.label("namespace")


def _by_reason(entries: Iterable[Entry]) -> dict[str, float]:
    hours: dict[str, float] = defaultdict(float)
    for entry in entries:
        hours[entry.reason] += entry.hours
    return {reason: round(hours[reason], 3) for reason in sorted(hours, key=lambda r: (-hours[r], r))}


def _quantile(share: float, buckets: Mapping[float, float]) -> float | None:
    """As histogram_quantile: linear within a bucket, and the highest bound for anything above it."""
    rank = share * buckets.get(math.inf, 0)
    if not rank > 0:
        return None
    lower = below = 0.0
    for bound, count in sorted(buckets.items()):
        if count >= rank and bound < math.inf:
            return round(lower + (bound - lower) * (rank - below) / (count - below), 1)
        if bound < math.inf:
            lower, below = bound, max(count, below)
    return lower
