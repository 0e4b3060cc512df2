"""The counters of who ran, who held quota idle, who waited, and what evictions cost."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from kueue_exporter.base.metrics import COUNT, OTHER, PAUSE, SUM, Collected, Metric, Sample
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.core.codes import Code, Detail, Trouble
from kueue_exporter.core.job import GroupKey
from kueue_exporter.core.meter import IDLE, PREEMPTED, RUNNING, WAITING, Event, Reading, state_of
from kueue_exporter.core.scheduler import View
from kueue_exporter.core.settings import Settings
from kueue_exporter.core.teams import Teams
from kueue_exporter.kube.quantity import MILLI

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
METRICS = (SECONDS, EVICTED, WAITS)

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


class Accounting:
    """The counters rise at reviews, by exactly what the meters have seen since the last one."""

    def __init__(self, settings: Settings, teams: Teams, views: Iterable[View]) -> None:
        self._settings = settings
        self._teams = teams
        self._accounts: dict[_Account, _Counter] = {}
        self._waits: dict[tuple[str, str], _Counter] = {}
        # By kind. What the view made of each group at the last review, which holds until this one.
        self._keys: dict[str, dict[GroupKey, GroupKey]] = {}
        self._routes: dict[str, set[tuple[str, str, str, str]]] = {}
        self._now = self._shown_from = self._next_sweep = 0.0
        # Only for their stores and meters, which outlast them.
        self._views = {view.kind: view for view in views}
        for view in self._views.values():
            view.index.meter.store = view.store

    def must_start_or_stop(self) -> bool:
        return any(view.index.meter.runs != self._can_count(view) for view in self._views.values())

    def stop(self) -> None:
        """The time since the last review does not count."""
        for view in self._views.values():
            view.index.meter.stop()

    def _can_count(self, view: View) -> bool:
        """Not before the first lists, since the labels would change, nor while the jobs' Pods are lost."""
        of_labels = (*view.sources(Trouble.BROKEN), *self._teams.stores)
        of_states = view.sources(Trouble.PODS_NOT_READY)
        return all(store.attempted for store in of_labels) and all(store.up for store in of_states)

    def review(self, view: View) -> Steps:
        if not self._can_count(view):
            view.index.meter.stop()
            return
        # Taken at one moment, since changes go on between the steps.
        reading = view.index.meter.read()
        copies = yield from view.copy_groups(lambda group: (group.key, group.requests.copy()))
        groups = [(own, key, requests) for key, (own, requests) in copies if requests]
        yield from self._post(view, reading, groups, first=view.kind not in self._keys)

    def collect(self) -> Collected:
        now = time.monotonic()
        values = [(labels, c.total if now >= c.shown_from else 0) for labels, c in self._accounts.items()]
        waits = list(self._wait_samples(now))
        yield PAUSE
        yield SECONDS.of(sample for sample in values if sample[0].state != _LOST)
        yield EVICTED.of(
            ((*labels[:4], labels.reason), value) for labels, value in values if labels.state == _LOST
        )
        yield WAITS.of(waits)

    def _post(
        self,
        view: View,
        reading: Reading,
        groups: list[tuple[GroupKey, GroupKey, dict[str, int]]],
        first: bool,
    ) -> Steps:
        self._now = time.monotonic()
        if self._now >= self._next_sweep:
            self._sweep()
        # What is there from the start has yet to rise.
        self._shown_from = self._now + (0 if first else 1.1 * self._settings.scrape_interval)
        yield from self._open_routes(view)
        current = {own: seen for own, seen, _ in groups}
        keys, self._keys[view.kind] = current | self._keys.get(view.kind, {}), current
        usage = reading.corrections
        for own, _, requests in groups:
            for resource, amount in requests.items():
                usage[own][resource] += amount * reading.seconds
        for done, (own, amounts) in enumerate(usage.items(), 1):
            key = keys.get(own, own)
            if state := state_of(key):
                reason = "" if state is RUNNING else key.detail or key.cause or key.code
                for resource, used in amounts.items():
                    self._add(view, key.namespace, key.cluster_queue, resource, state, reason, used)
            if done % OBJECTS_PER_STEP == 0:
                yield
        yield from self._post_events(view, reading)

    def _post_events(self, view: View, reading: Reading) -> Steps:
        for event in reading.evictions:
            for resource, amount in event.requests:
                reason, lost = event.reason[:MAX_NAME_LENGTH], amount * event.seconds
                self._add(view, event.namespace, event.cluster_queue, resource, _LOST, reason, lost)
        for done, event in enumerate(reading.admissions):
            if done % OBJECTS_PER_STEP == 0:
                yield
            if any(self._is_accounted(view, resource) for resource, _ in event.requests):
                self._observe(event)

    def _is_accounted(self, view: View, resource: str) -> bool:
        named = self._settings.accounting_resources
        return resource in named if named else view.is_accelerator(resource)

    def _add(
        self, view: View, namespace: str, queue: str, resource: str, state: str, reason: str, amount: float
    ) -> None:
        if self._is_accounted(view, resource):
            account = _Account(namespace, self._teams.of(namespace), queue, resource, state, reason)
            counter = self._accounts.get(account) or self._open(view, account)
            counter.total += max(amount, 0) / MILLI
            counter.used = self._now

    def _open(self, view: View, account: _Account) -> _Counter:
        """A series keeps what it has counted, so only new ones fold: first those with invented names."""
        size, limit = len(self._accounts), self._settings.max_groups
        if size < limit / 2:
            self._open_usual(*account[:4])
        else:
            if account.cluster_queue and not view.has_queue(account.cluster_queue):
                account = account._replace(cluster_queue=OTHER)
            if not (self._settings.accounting_resources or view.has_quota_for(account.resource)):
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

    def _open_routes(self, view: View) -> Steps:
        routes = {
            (namespace, self._teams.of(namespace), queue, resource)
            for namespace, queue, resource in view.routes()
            if self._is_accounted(view, resource)
        }
        new, self._routes[view.kind] = routes - self._routes.get(view.kind, set()), routes
        for done, (namespace, team, queue, resource) in enumerate(sorted(new), 1):
            self._open_usual(namespace, team, queue, resource)
            if (team, queue) in self._waits or self._waits_size() < self._settings.max_groups / 2:
                self._histogram(team, queue)
            if done % OBJECTS_PER_STEP == 0:
                yield

    def _observe(self, admission: Event) -> None:
        histogram = self._histogram(self._teams.of(admission.namespace), admission.cluster_queue)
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

    def _wait_samples(self, now: float) -> Iterator[Sample]:
        for labels, histogram in self._waits.items():
            shown = now >= histogram.shown_from
            counts = [count * shown for count in accumulate(histogram.counts or ())]
            yield from (((*labels, bound), count) for bound, count in zip(_BOUNDS, counts, strict=True))
            yield (*labels, COUNT), counts[-1]
            yield (*labels, SUM), histogram.total * shown

    def _sweep(self) -> None:
        oldest = self._now - KEEP_SECONDS
        self._accounts = {labels: c for labels, c in self._accounts.items() if c.used > oldest}
        self._waits = {labels: c for labels, c in self._waits.items() if c.used > oldest}
        self._routes.clear()
        self._next_sweep = self._now + _SWEEP_SECONDS
