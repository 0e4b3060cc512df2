"""The counters of who ran, who held quota idle, who waited, and what evictions cost."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from kueue_exporter.base.metrics import COUNT, OTHER, SUM, Family, Metric, Sample
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.engine.resource_use import (
    NOT_USED,
    Run,
    Use,
    advance_runs,
    evicted_after,
    unused_between,
    use_between,
    uses_of,
)
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Code, Detail, Trouble
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.settings import Settings
from kueue_exporter.state.meter import IDLE, PREEMPTED, RUNNING, WAITING, Reading, Turn
from kueue_exporter.state.snapshot import Snapshot

_OWNER = ("namespace", "team", "cluster_queue", "resource")
SECONDS = Metric(
    "resource_seconds_total",
    (*_OWNER, "state", "reason"),
    "Amount times seconds, in the state running, idle (holds quota and does not run) or waiting. "
    "The reason is the detail, else the cause, else the code, and empty for running.",
    "counter",
)
EVICTED = Metric(
    "evicted_resource_seconds_total",
    (*_OWNER, "reason"),
    "Amount times the seconds that jobs had run when they were evicted: an upper bound on lost work.",
    "counter",
)
WAITS = Metric(
    "admission_wait_seconds",
    ("team", "cluster_queue"),
    "Histogram of the time from queued to admitted, for jobs that ask for an accounted resource.",
    "histogram",
)
UNUSED = Metric(
    "unused_resource_seconds_total",
    _OWNER,
    "The part of the running time in which the GPU is proved idle. It needs --prometheus, and rises by "
    "all of --gpus-idle-after once that has passed.",
    "counter",
)
METRICS = (SECONDS, EVICTED, UNUSED, WAITS)

BUCKETS = (5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 28800, 86400, 259200)
_BOUNDS = (*(str(float(bound)) for bound in BUCKETS), "+Inf")
# A series that has not risen for this long is dropped. `report` counts on its being more than a day.
KEEP_SECONDS = 2 * 86400
# How often to drop series, and to keep those of the LocalQueues from being dropped.
_SWEEP_SECONDS = 3600
# In place of a state.
_LOST = "evicted"
# What nearly every job goes through. These series are there at 0 before the first one comes.
_USUAL = (
    (RUNNING, ""),
    (WAITING, Code.NO_DECISION),
    (WAITING, Detail.QUOTA_IN_USE),
    (IDLE, Detail.PODS_STARTING),
    (_LOST, PREEMPTED),
)


class _Account(NamedTuple):
    namespace: str
    team: str
    cluster_queue: str
    resource: str
    state: str
    reason: str


@dataclass(slots=True)
class _Counter:
    # It reads 0 until then. Prometheus counts no rise up to a series' first sample.
    shown_from: float
    used: float
    total: float = 0
    # Of the histogram: how many fell into each bucket.
    counts: list[int] | None = None


@dataclass(frozen=True)
class Counters:
    """As they stood after one evaluation."""

    accounts: Sequence[tuple[_Account, float, float]]
    waits: Sequence[tuple[tuple[str, str], _Counter]]

    def collect(self) -> Iterator[Family]:
        now = time.monotonic()
        values = [(labels, total if now >= shown_from else 0) for labels, total, shown_from in self.accounts]
        yield SECONDS.of(sample for sample in values if sample[0].state not in (_LOST, NOT_USED))
        yield UNUSED.of((labels[:4], value) for labels, value in values if labels.state == NOT_USED)
        yield EVICTED.of(
            ((*labels[:4], labels.reason), value) for labels, value in values if labels.state == _LOST
        )
        yield WAITS.of(self._wait_samples(now))

    def _wait_samples(self, now: float) -> Iterator[Sample]:
        for labels, histogram in self.waits:
            shown = now >= histogram.shown_from
            counts = [count * shown for count in accumulate(histogram.counts or ())]
            yield from (((*labels, bound), count) for bound, count in zip(_BOUNDS, counts, strict=True))
            yield (*labels, COUNT), counts[-1]
            yield (*labels, SUM), histogram.total * shown


class Accounting:
    """The counters rise with each evaluation, by what the jobs have used since the last one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._accounts: dict[_Account, _Counter] = {}
        self._waits: dict[tuple[str, str], _Counter] = {}
        self._team_of: Callable[[str], str] = lambda _: ""
        # These are by kind of job.
        self._routes: dict[str, set[tuple[str, str, str, str]]] = {}
        self._runs: dict[str, dict[int, Run]] = {}
        self._read_at: dict[str, float] = {}
        self._counting: set[str] = set()
        # On the wall clock. What was idle earlier may have been counted by the last process.
        self._counting_since: dict[str, float] = {}
        self._started: set[str] = set()
        self._now = self._shown_from = self._next_sweep = 0.0

    def stop(self) -> None:
        """There is no telling how much could be seen since the last evaluation, so none of it counts."""
        self._counting = set()

    def counters(self) -> Counters:
        accounts = [(labels, each.total, each.shown_from) for labels, each in self._accounts.items()]
        waits = [
            (labels, replace(each, counts=list(each.counts or ()))) for labels, each in self._waits.items()
        ]
        return Counters(accounts, waits)

    def advance(self, before: Result, after: Result, readings: Mapping[str, Reading]) -> None:
        self._team_of = after.snapshot.team_of
        # They tell better since when each job has run.
        first_pods = after.kueue.cluster.pods.listed and not before.kueue.cluster.pods.listed
        for scheduler in after.schedulers:
            kind, reading = scheduler.kind, readings[scheduler.kind]
            seconds, self._read_at[kind] = reading.at - self._read_at.get(kind, reading.at), reading.at
            runs = self._runs.get(kind, {})
            self._runs[kind] = advance_runs({} if first_pods else runs, scheduler, reading, seconds)
            if not _can_count(after.snapshot, scheduler):
                self._counting.discard(kind)
                continue
            self._begin(scheduler, reading.at)
            if kind in self._counting:
                used = use_between(before.of_kind(kind), scheduler, reading, seconds)
                for use, amount in used.items():
                    self._add(scheduler, use, amount)
            else:
                self._counting_since[kind] = after.now
            for use, amount in unused_between(before, after, scheduler, self._counting_since[kind]).items():
                self._add(scheduler, use, amount)
            self._counting.add(kind)
            # What is there now has its series before it first rises.
            for use in uses_of(scheduler):
                self._add(scheduler, use, 0)
            self._post_evictions(scheduler, evicted_after(runs, reading, seconds))
            for admission in filter(partial(_is_counted, scheduler), reading.admissions):
                if any(self._is_accounted(scheduler, resource) for resource, _ in admission.requests):
                    self._observe(admission)

    def _begin(self, scheduler: SchedulerResult, now: float) -> None:
        self._now = now
        if now >= self._next_sweep:
            self._sweep()
        # What is there from the start has yet to rise.
        self._shown_from = now + (
            1.1 * self._settings.scrape_interval if scheduler.kind in self._started else 0
        )
        self._started.add(scheduler.kind)
        self._open_routes(scheduler)

    def _post_evictions(self, scheduler: SchedulerResult, evictions: Iterable[tuple[Turn, float]]) -> None:
        for eviction, ran in evictions:
            for resource, amount in eviction.requests if _is_counted(scheduler, eviction) else ():
                where, reason = (
                    (eviction.namespace, eviction.cluster_queue),
                    eviction.reason[:MAX_NAME_LENGTH],
                )
                self._add(scheduler, Use(*where, resource, _LOST, reason), amount * ran)

    def _is_accounted(self, scheduler: SchedulerResult, resource: str) -> bool:
        named = self._settings.accounting_resources
        return resource in named if named else scheduler.accounts_for(resource)

    def _add(self, scheduler: SchedulerResult, use: Use, amount: float) -> None:
        if self._is_accounted(scheduler, use.resource):
            account = _Account(use.namespace, self._team_of(use.namespace), *use[1:])
            counter = self._accounts.get(account) or self._open(scheduler, account)
            counter.total += max(amount, 0) / MILLI
            counter.used = self._now

    def _open(self, scheduler: SchedulerResult, account: _Account) -> _Counter:
        """A series keeps what it has counted, so only new ones fold: first those with invented names."""
        size, limit = len(self._accounts), self._settings.max_groups
        if size < limit / 2:
            self._open_usual(*account[:4])
        else:
            if account.cluster_queue and not scheduler.has_queue(account.cluster_queue):
                account = account._replace(cluster_queue=OTHER)
            if not (self._settings.accounting_resources or scheduler.has_quota_for(account.resource)):
                account = account._replace(resource=OTHER)
            if size >= limit and account not in self._accounts:
                reason = OTHER if account.state == _LOST else account.reason
                account = account._replace(namespace=OTHER, team=OTHER, cluster_queue=OTHER, reason=reason)
        return self._accounts.setdefault(account, _Counter(self._shown_from, self._now))

    def _open_usual(self, *owner: str) -> None:
        for usual in _USUAL:
            account = _Account._make((*owner, *usual))
            if account in self._accounts or len(self._accounts) < self._settings.max_groups / 2:
                self._accounts.setdefault(account, _Counter(self._shown_from, self._now)).used = self._now

    def _open_routes(self, scheduler: SchedulerResult) -> None:
        routes = {
            (namespace, self._team_of(namespace), queue, resource)
            for namespace, queue, resource in scheduler.routes()
            if self._is_accounted(scheduler, resource)
        }
        new, self._routes[scheduler.kind] = routes - self._routes.get(scheduler.kind, set()), routes
        for namespace, team, queue, resource in sorted(new):
            self._open_usual(namespace, team, queue, resource)
            if (team, queue) in self._waits or self._waits_size() < self._settings.max_groups / 2:
                self._histogram(team, queue)

    def _observe(self, admission: Turn) -> None:
        histogram = self._histogram(self._team_of(admission.namespace), admission.cluster_queue)
        assert histogram.counts is not None
        histogram.counts[bisect_left(BUCKETS, admission.seconds)] += 1
        histogram.total += admission.seconds

    def _histogram(self, team: str, queue: str) -> _Counter:
        full = (team, queue) not in self._waits and self._waits_size() >= self._settings.max_groups
        empty = _Counter(self._shown_from, self._now, counts=[0] * len(_BOUNDS))
        histogram = self._waits.setdefault((OTHER, OTHER) if full else (team, queue), empty)
        histogram.used = self._now
        return histogram

    def _waits_size(self) -> int:
        return len(self._waits) * (len(_BOUNDS) + 2)

    def _sweep(self) -> None:
        oldest = self._now - KEEP_SECONDS
        self._accounts = {labels: c for labels, c in self._accounts.items() if c.used > oldest}
        self._waits = {labels: c for labels, c in self._waits.items() if c.used > oldest}
        self._routes.clear()
        self._next_sweep = self._now + _SWEEP_SECONDS


def _can_count(snapshot: Snapshot, scheduler: SchedulerResult) -> bool:
    """Not before the first lists, since the labels would change, nor while the jobs' Pods are lost."""
    of_labels = [
        *scheduler.sources(Trouble.BROKEN),
        *[snapshot.namespaces] * bool(snapshot.settings.team_label),
    ]
    of_states = scheduler.sources(Trouble.PODS_NOT_READY)
    return all(source.attempted for source in of_labels) and all(source.up for source in of_states)


def _is_counted(scheduler: SchedulerResult, turn: Turn) -> bool:
    """A PodGroup's Pods may show that it has a Workload, which is counted in its place."""
    job = scheduler.get(turn.name, turn.namespace)
    return not (job.diagnosis.has_workload if job else turn.has_workload)
