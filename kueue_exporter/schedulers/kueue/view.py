"""The Workloads at one moment, among their queues."""

import math
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from typing import Any

from kueue_exporter.core.codes import ADMITTED, QUEUE_FAULTS, Attention, Cause, Code, Trouble, attention_with
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import WORKLOAD, GroupKey, Job
from kueue_exporter.core.limits import Labelled, T, fold_groups
from kueue_exporter.core.scheduler import Explanation, Finding, View
from kueue_exporter.core.troubles import NEED_THE_QUEUES, QueueState
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.schedulers.kueue import health, summary
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.queues.causes import cause_of
from kueue_exporter.schedulers.kueue.queues.strict_fifo import Head, Order, queue_order

_BEHIND_A_HEAD = (Cause.BEHIND_BLOCKED_HEAD, Cause.BEHIND_WAITING_HEAD)
# Its check can stay Pending while the job runs in another cluster.
_MULTIKUEUE = "kueue.x-k8s.io/multikueue"


class WorkloadView(View):
    kind = WORKLOAD

    def __init__(self, store: Store[Any, Job], backlog: Backlog, controller: health.Controller) -> None:
        super().__init__(store, backlog)
        self.queues = backlog.queues
        self._backlog = backlog
        self._controller = controller
        self._orders: dict[str, list[Order]] = {}
        self.heads = {
            name: Head(jobs[0], backlog.group_of(jobs[0]).key, self._order_is_known(name))
            for name, jobs in backlog.strict_queues.items()
        }

    def group_key(self, group: Group) -> GroupKey:
        """The head changes with every admission, so its cause is given to whole groups, and only here."""
        key = group.key
        head = self.heads.get(key.cluster_queue) if key.unevaluated else None
        if head is None:
            return key
        cause = cause_of(group.jobs[0], self.queues.route(key.namespace, key.local_queue), head.cause_behind)
        return key._replace(cause=cause, attention=attention_with(cause, key.attention))

    def head(self, key: GroupKey) -> Job | None:
        return self.heads[key.cluster_queue].job if key.cause in _BEHIND_A_HEAD else None

    def position(self, job: Job) -> int | None:
        key = self.index.group_of(job).key
        name = key.cluster_queue
        if not key.strategy or not self._order_is_known(name):
            return None
        if name in self._backlog.strict_queues:
            return self._backlog.strict_queues[name].bisect_left(job) + 1
        if name not in self._orders:
            self._orders[name] = sorted(
                queue_order(each) for group in self._queued[name] for each in group.jobs
            )
        return bisect_left(self._orders[name], queue_order(job)) + 1

    def explain(self, job: Job, key: GroupKey, quoting: bool = True) -> Explanation:
        return summary.explain(self.queues, job, key, self.head(key), quoting)

    def root(self, key: GroupKey) -> Finding | None:
        if key.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self.heads[key.cluster_queue]
            return health.blocked_queue(head, self.explain(head.job, head.key))
        if key.cause in QUEUE_FAULTS or (key.code is Code.CLUSTER_QUEUE_MISSING and not key.cause):
            return health.broken_queue(self.queues, key.cluster_queue)
        if key.cause is Cause.QUEUE_STOPPED:
            return health.stopped_queue(self.queues, key)
        waits_for_kueue = key.phase is not ADMITTED or key.cause is not Cause.PODS_NOT_READY
        down = self._controller_down if key.attention is Attention.WAITING and waits_for_kueue else None
        return None if down is None or down.premature else down

    def queue_state(self, key: GroupKey) -> QueueState:
        local, cluster = (
            self.queues.local.get(key.local_queue, key.namespace),
            self.queues.cluster.get(key.cluster_queue),
        )
        activities = [queue.activity for queue in (local, cluster) if queue]
        changes: list[float] = [activity.since or 0 for activity in activities]
        if key.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self.heads[key.cluster_queue].job
            changes += [head.diagnosis.since or 0, head.queued_since, self._quota_edited(key.cluster_queue)]
        elif key.cause in QUEUE_FAULTS and cluster:
            changes.append(cluster.edited)
        elif key.cause in QUEUE_FAULTS and local and local.activity.active is not False:
            changes.append(math.inf)  # Nothing says when the ClusterQueue was deleted.
        return self._of_the_cluster._replace(
            draining=any(
                queue.stopped or queue.activity.reason == "Stopped" for queue in (local, cluster) if queue
            ),
            backlog=key.cluster_queue in self._with_a_backlog,
            changed=max(changes, default=0),
        )

    def sources(self, trouble: Trouble) -> tuple[AnyStore, ...]:
        if trouble in NEED_THE_QUEUES:
            return self.store, self.queues.local, self.queues.cluster
        return (self.store, self.queues.checks) if trouble is Trouble.ADMISSION_CHECK_SLOW else (self.store,)

    def fold(self, labelled: Labelled[T], limit: int) -> tuple[Labelled[T], int]:
        return fold_groups(labelled, limit, self.queues.local.get, self.queues.cluster.get)

    @cached_property
    def _of_the_cluster(self) -> QueueState:
        stores, checks = (self.queues.local, self.queues.cluster), self.queues.checks.records()
        return QueueState(
            known=all(store.up for store in stores),
            stale=any(store.listed and not store.up for store in stores),
            controller_down_since=self._controller.down_since(),
            unhurried_checks=frozenset(check.name for check in checks if check.controller == _MULTIKUEUE),
        )

    @cached_property
    def _controller_down(self) -> Finding | None:
        return self._controller.finding()

    @cached_property
    def _with_a_backlog(self) -> set[str]:
        return {key.cluster_queue for key in self.index.groups if key.code is Code.INSUFFICIENT_QUOTA}

    @cached_property
    def _queued(self) -> dict[str, list[Group]]:
        groups = defaultdict(list)
        for key, group in self.index.groups.items():
            if key.strategy:
                groups[key.cluster_queue].append(group)
        return groups

    @cached_property
    def _cohort_edited(self) -> int:
        members = (queue for queue in self.queues.cluster.records() if queue.cohort)
        return max((each.edited for each in (*members, *self.queues.cohorts.records())), default=0)

    def _quota_edited(self, name: str) -> int:
        """When the most that a ClusterQueue can give may last have changed."""
        queue = self.queues.cluster.get(name)
        return queue.edited if queue and not queue.cohort else self._cohort_edited

    def _order_is_known(self, name: str) -> bool:
        queue, scope = self.queues.cluster.get(name), self.store.scope
        return not (scope.namespaces or scope.label_selector) and queue is not None and not queue.usage_based
