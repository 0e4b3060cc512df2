"""What its queues, and the Workloads beside it, add to the judgement of a Workload at one moment."""

import math
from collections import defaultdict
from functools import cached_property

from kueue_exporter.core.codes import (
    QUEUE_FAULTS,
    Cause,
    Code,
    Detail,
)
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import GroupKey
from kueue_exporter.core.troubles import QueueState
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.queues.strict_fifo import (
    Head,
)


class QueueStates:
    def __init__(
        self, backlog: Backlog, heads: dict[str, Head], scope: Scope, controller_down_since: int | None
    ) -> None:
        self._backlog = backlog
        self._queues = backlog.queues
        self._heads = heads
        self._scope = scope
        self._controller_down_since = controller_down_since
        self._states: dict[tuple[object, ...], QueueState] = {}

    def of(self, key: GroupKey) -> QueueState:
        alike = key.namespace, key.local_queue, key.cluster_queue, key.cause, key.detail
        if alike not in self._states:
            self._states[alike] = self._state(key)
        return self._states[alike]

    def _state(self, key: GroupKey) -> QueueState:
        local, cluster = (
            self._queues.local.get(key.local_queue, key.namespace),
            self._queues.cluster.get(key.cluster_queue),
        )
        activities = [queue.activity for queue in (local, cluster) if queue]
        changes: list[float] = [activity.since or 0 for activity in activities]
        if key.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self._heads[key.cluster_queue].job
            changes += [head.diagnosis.since or 0, head.queued_since, self._quota_edited(key.cluster_queue)]
        elif key.detail is Detail.COHORT_CYCLE:
            changes.append(self._cohort_edited)
        elif key.cause in QUEUE_FAULTS and cluster:
            changes.append(cluster.edited)
        elif key.cause in QUEUE_FAULTS and local and local.activity.active is not False:
            changes.append(math.inf)  # Nothing says when the ClusterQueue was deleted.
        return self._of_the_cluster._replace(
            draining=any(
                queue.stopped or queue.activity.reason == "Stopped" for queue in (local, cluster) if queue
            ),
            backlog=key.cluster_queue in self.with_a_backlog
            or self._has_unseen_backlog(key.cluster_queue)
            or self.waits_for_ready_pods,
            changed=max(changes, default=0),
        )

    @cached_property
    def _of_the_cluster(self) -> QueueState:
        stores, checks = (self._queues.local, self._queues.cluster), self._queues.checks.records()
        return QueueState(
            known=all(store.up for store in stores),
            stale=any(store.listed and not store.up for store in stores),
            controller_down_since=self._controller_down_since,
            # MultiKueue's can stay Pending while the job runs in another cluster.
            unhurried_checks=frozenset(check.name for check in checks if check.is_multikueue),
        )

    @cached_property
    def with_a_backlog(self) -> set[str]:
        return {
            key.cluster_queue
            for key in self._backlog.groups
            if key.code is Code.INSUFFICIENT_QUOTA or key.detail is Detail.TOPOLOGY_BUSY
        }

    def _has_unseen_backlog(self, name: str) -> bool:
        queue, scope = self._queues.cluster.get(name), self._scope
        if queue is None or not (scope.namespaces or scope.label_selector):
            return False
        return queue.pending is None or queue.pending > sum(len(g.jobs) for g in self.queued.get(name, ()))

    @cached_property
    def codes(self) -> set[Code]:
        return {key.code for key in self._backlog.groups}

    @cached_property
    def waits_for_ready_pods(self) -> bool:
        """With blockAdmission, Kueue says so of one Workload, and evaluates no other in any queue."""
        return Code.WAITING_FOR_PODS_READY in self.codes and any(
            key.cause is Cause.PODS_NOT_READY for key in self._backlog.groups
        )

    @cached_property
    def queued(self) -> dict[str, list[Group]]:
        groups = defaultdict(list)
        for key, group in self._backlog.groups.items():
            if key.strategy:
                groups[key.cluster_queue].append(group)
        return groups

    @cached_property
    def _cohort_edited(self) -> int:
        members = (queue for queue in self._queues.cluster.records() if queue.cohort)
        return max((each.edited for each in (*members, *self._queues.cohorts.records())), default=0)

    def _quota_edited(self, name: str) -> int:
        """When the most that a ClusterQueue can give may last have changed."""
        queue = self._queues.cluster.get(name)
        return queue.edited if queue and not queue.cohort else self._cohort_edited
