"""The index of Workloads, which follows each change of a Workload or a queue."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace
from sortedcontainers import SortedKeyList

from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.base.times import Clock
from kueue_exporter.core.codes import HOLDING_QUOTA, Attention, Cause, Code, Detail, attention_with
from kueue_exporter.core.index import Group, JobIndex
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.troubles import is_in_a_preemption_loop
from kueue_exporter.schedulers.kueue.queues.causes import BLAMES_A_QUEUE, Route, cause_of
from kueue_exporter.schedulers.kueue.queues.history import History
from kueue_exporter.schedulers.kueue.queues.outdated import REFUSALS, what_changed
from kueue_exporter.schedulers.kueue.queues.quota_changes import QuotaChanges
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.strict_fifo import STRICT_FIFO, Order, queue_order
from kueue_exporter.schedulers.kueue.queues.twins import Twins

_UNEVALUATED = frozenset({Code.NO_DECISION, Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT})
# Each costs every scrape a little. Past this, Workloads that ask for different amounts share a group.
_MOST_GROUPS_BY_ASK = 4000
_PREEMPTORS_REMEMBERED = 4096


class CheckKey(NamedTuple):
    admission_check: str
    state: str
    namespace: str


class Backlog(JobIndex):
    def __init__(
        self,
        namespaces: tuple[str, ...],
        refine: Callable[[Job], None],
        judging: Callable[[Job], AbstractContextManager[None]],
    ) -> None:
        """`refine` brings a Workload up to date with other objects, just before it is placed.

        `judging` leaves it out if the block raises.
        """
        super().__init__()
        self._refine = refine
        self._judging = judging
        self.queues = Queues(namespaces, self._note_queues_changed)
        self.twins = Twins(self._own_key, self.queues.edited)
        # By ClusterQueue. Only these are kept in order, since only their heads matter to a scrape.
        self.strict_queues: dict[str, SortedKeyList[Job, Order]] = {}
        # When each Workload's check entered that state, in order.
        self.checks: defaultdict[CheckKey, list[int]] = defaultdict(list)
        # By ClusterQueue and code.
        self.transitions: Counter[tuple[str, Code]] = Counter()
        self.disruptions: Counter[tuple[str, Code]] = Counter()
        self.history = History()
        # Name and namespace by UID, since finding one takes a look at every Workload. None once it has gone.
        self.preemptors: LRUCache[str, tuple[str, str] | None] = LRUCache(_PREEMPTORS_REMEMBERED)
        self._quota_changes = QuotaChanges(self.queues.quota_changed, self._judge_by_new_quota)
        self._groups_by_ask = 0
        # The route by which a group's Workloads were placed. None where it was not the same for all.
        self._placed_by: dict[GroupKey, Route | None] = {}
        self._queues_changed = False
        self._groups_to_check: set[GroupKey] = set()
        self._misplaced: set[Job] = set()
        self._twins_to_check: list[Job] = []

    def group_key(self, job: Job) -> GroupKey:
        key = self._own_key(job)
        if key.strategy:
            key = self.twins.judge(job, key)
        if job.last_preempted and not key.detail and is_in_a_preemption_loop(job, Clock.now()):
            key = replace(key, detail=Detail.PREEMPTION_LOOP)
        crowded = self._groups_by_ask >= _MOST_GROUPS_BY_ASK and key not in self.groups
        return replace(key, ask=None) if crowded else key

    def _own_key(self, job: Job) -> GroupKey:
        diagnosis, route = job.diagnosis, self.queues.route(job.namespace, job.local_queue)
        phase, code, cause = diagnosis.phase, diagnosis.code, cause_of(job, route)
        if phase in HOLDING_QUOTA:
            cluster_queue = job.cluster_queue or route.cluster_queue
        else:
            cluster_queue = route.cluster_queue or job.cluster_queue
        strategy = route.strategy if diagnosis.in_queue else ""
        unevaluated = code in _UNEVALUATED or (route.both_active and code in BLAMES_A_QUEUE)
        attention, detail = diagnosis.attention, None
        if strategy and code in REFUSALS:
            if what_changed(diagnosis, route):
                attention, unevaluated = Attention.WAITING, True
            elif code is Code.NAMESPACE_NOT_ELIGIBLE:
                strategy = ""
        if not (diagnosis.released and cause is Cause.EVICTION_NOT_FINISHED):
            attention = attention_with(cause, attention)
        if diagnosis.dead_end and cause in (None, Cause.QUEUE_RECOVERED):
            cause, attention, detail = None, Attention.ACTION_NEEDED, diagnosis.dead_end
        elif route.cycle and cause is Cause.QUEUE_MISCONFIGURED:
            detail = Detail.COHORT_CYCLE
        elif pods := diagnosis.from_pods:
            attention, detail = pods.attention or attention, pods.detail
        return GroupKey(
            job.namespace,
            job.local_queue,
            cluster_queue,
            phase,
            code,
            cause,
            attention,
            detail,
            strategy,
            unevaluated and strategy != "",
            diagnosis.variant,
            job.ask if strategy else None,
        )

    def add(self, job: Job) -> Group:
        self._refine(job)
        group = super().add(job)
        key = group.key
        self._groups_by_ask += len(group.jobs) == 1 and key.ask is not None
        if len(group.jobs) == 1 or self._queues_changed or self._groups_to_check:
            route = self.queues.route(job.namespace, job.local_queue)
            self._placed_by[key] = route if self._placed_by.get(key, route) == route else None
        if key.strategy:
            self.twins.add(job, key)
        if key.strategy == STRICT_FIFO:
            if key.cluster_queue not in self.strict_queues:
                self.strict_queues[key.cluster_queue] = SortedKeyList(key=queue_order)
            self.strict_queues[key.cluster_queue].add(job)
        for check in job.diagnosis.checks:
            insort(self.checks[CheckKey(check.name, check.state, job.namespace)], check.since)
        return group

    def remove(self, job: Job) -> Group:
        if job.key and job.key.strategy:
            self.twins.remove(job, job.key)
        if job.key and job.key.strategy == STRICT_FIFO:
            self.strict_queues[job.key.cluster_queue].remove(job)
            if not self.strict_queues[job.key.cluster_queue]:
                del self.strict_queues[job.key.cluster_queue]
        for check in job.diagnosis.checks:
            times = self.checks[key := CheckKey(check.name, check.state, job.namespace)]
            del times[bisect_left(times, check.since)]
            if not times:
                del self.checks[key]
        self._misplaced.discard(job)
        group = super().remove(job)
        if not group.jobs:
            del self._placed_by[group.key]
            self._groups_by_ask -= group.key.ask is not None
        return group

    def take(self, before: Job | None, job: Job, first_list: bool) -> None:
        if before is None:
            self.preemptors.pop(job.uid, None)
        elif job.last_preempted:
            _keep_time_of_preemption(before, job)
        key = self.add(job).key
        if job.reservation:
            self.history.note(job)
        if first_list or key.variant:
            return
        if before is None or before.diagnosis.code is not key.code:
            self.transitions[key.cluster_queue, key.code] += 1
        if disruption := job.diagnosis.disruption:
            # Another time means that it ran in between, which a relist does not show.
            earlier = before.diagnosis.disruption if before else None
            if not (earlier and earlier.since == disruption.since):
                self.disruptions[key.cluster_queue, disruption.code] += 1

    def catch_up(self) -> Steps:
        # A change meanwhile waits for the next call, so that this ends in a storm of them.
        if self._queues_changed:
            self.twins.unsettle_all()
            self._queues_changed, self._groups_to_check = False, set(self.groups)
        yield from self._settle()
        # Only the daemon reviews. A command has one look, which must be whole.
        yield from self._quota_changes.catch_up(self.groups.values(), all_at_once=not self.reviewed)
        yield from self._settle()

    def _judge_by_new_quota(self, job: Job) -> None:
        with self._judging(job):
            key = self.group_key(job)
            if key != job.key or (key.unevaluated and key.code in REFUSALS):
                self.place_again(job)

    def _settle(self) -> Steps:
        """Place again the Workloads whose route has changed. Events may arrive between the steps."""
        done = 0
        while True:
            if self._groups_to_check:
                self._check(self._groups_to_check.pop())
            elif self._misplaced:
                with self._judging(job := self._misplaced.pop()):
                    self.place_again(job)
            elif self._twins_to_check:
                with self._judging(job := self._twins_to_check.pop()):
                    if job.key and job.key != self.group_key(job):
                        self.place_again(job)
            elif self.twins.unsettled:
                self._twins_to_check = self.twins.settle_a_queue(self.groups.values())
                yield
            else:
                return
            if (done := done + 1) % OBJECTS_PER_STEP == 0:
                yield

    def end_preemption_loops(self, now: float) -> None:
        """The only change of group that no event announces."""
        for key, group in self.groups.items():
            if key.detail is Detail.PREEMPTION_LOOP:
                self._misplaced.update(job for job in group.jobs if not is_in_a_preemption_loop(job, now))

    def place_again(self, job: Job) -> None:
        self.remove(job)
        self.add(job)

    def note_misplaced(self, jobs: Iterable[Job]) -> None:
        self._misplaced.update(job for job in jobs if job.key)

    def _check(self, key: GroupKey) -> None:
        route = self.queues.route(key.namespace, key.local_queue)
        if self._placed_by.get(key, route) != route:
            self._placed_by[key] = route
            self._misplaced.update(self.groups[key].jobs)

    def _note_queues_changed(self) -> None:
        """Costs nothing now. `catch_up` does the work, once for any number of changes."""
        self._queues_changed = True


def _keep_time_of_preemption(old: Job, new: Job) -> None:
    """A new reservation overwrites it in the conditions."""
    if (
        old.last_preempted
        and dict(old.diagnosis.evictions)["Preempted"] == dict(new.diagnosis.evictions)["Preempted"]
    ):
        new.last_preempted = min(old.last_preempted, new.last_preempted)
