"""What its queues, and the Workloads beside it, add to the judgement of a Workload at one moment."""

import math
from functools import cached_property

from kueue_exporter.model.codes import (
    QUEUE_FAULTS,
    Cause,
    Code,
    Detail,
)
from kueue_exporter.model.troubles import QueueState
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.order import (
    QueueOrder,
)
from kueue_exporter.schedulers.kueue.queues.routes import Queues


class QueueStates:
    def __init__(
        self, verdicts: Verdicts, queues: Queues, order: QueueOrder, controller_down_since: int | None
    ) -> None:
        self._verdicts = verdicts.groups.keys()
        self._scope = verdicts.jobs.scope
        self._queues = queues
        self._order = order
        self._controller_down_since = controller_down_since
        self._states: dict[tuple[object, ...], QueueState] = {}

    def of(self, verdict: Verdict) -> QueueState:
        alike = verdict.namespace, verdict.local_queue, verdict.cluster_queue, verdict.cause, verdict.detail
        if alike not in self._states:
            self._states[alike] = self._state(verdict)
        return self._states[alike]

    def _state(self, verdict: Verdict) -> QueueState:
        local, cluster = (
            self._queues.local.get(verdict.local_queue, verdict.namespace),
            self._queues.cluster.get(verdict.cluster_queue),
        )
        activities = [queue.activity for queue in (local, cluster) if queue]
        changes: list[float] = [activity.since or 0 for activity in activities]
        if verdict.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self._order.heads[verdict.cluster_queue].job
            changes += [
                head.diagnosis.since or 0,
                head.queued_since,
                self._quota_edited(verdict.cluster_queue),
            ]
        elif verdict.detail is Detail.COHORT_CYCLE:
            changes.append(self._cohort_edited)
        elif verdict.cause in QUEUE_FAULTS and cluster:
            changes.append(cluster.edited)
        elif verdict.cause in QUEUE_FAULTS and local and local.activity.active is not False:
            changes.append(math.inf)  # Nothing says when the ClusterQueue was deleted.
        return self._of_the_cluster._replace(
            draining=any(
                queue.stopped or queue.activity.reason == "Stopped" for queue in (local, cluster) if queue
            ),
            backlog=verdict.cluster_queue in self.with_a_backlog
            or self._has_unseen_backlog(verdict.cluster_queue)
            or self.waits_for_ready_pods,
            changed=max(changes, default=0),
        )

    @cached_property
    def _of_the_cluster(self) -> QueueState:
        stores, checks = (self._queues.local, self._queues.cluster), self._queues.checks.records()
        return QueueState(
            known=all(store.up for store in stores),
            stale=any(store.listed and not store.up for store in stores),
            # Where they are refused for good, waiting for them would silence these alerts for good.
            unlisted=any(not (store.listed or store.settled) for store in stores),
            controller_down_since=self._controller_down_since,
            # MultiKueue's can stay Pending while the job runs in another cluster.
            unhurried_checks=frozenset(check.name for check in checks if check.is_multikueue),
        )

    @cached_property
    def with_a_backlog(self) -> set[str]:
        return {
            verdict.cluster_queue
            for verdict in self._verdicts
            if verdict.code is Code.INSUFFICIENT_QUOTA or verdict.detail is Detail.TOPOLOGY_BUSY
        }

    def _has_unseen_backlog(self, name: str) -> bool:
        queue, scope = self._queues.cluster.get(name), self._scope
        if queue is None or not (scope.namespaces or scope.label_selector):
            return False
        return queue.pending is None or queue.pending > self._order.length(name)

    @cached_property
    def codes(self) -> set[Code]:
        return {verdict.code for verdict in self._verdicts}

    @cached_property
    def waits_for_ready_pods(self) -> bool:
        """With blockAdmission, Kueue says so of one Workload, and evaluates no other in any queue."""
        return Code.WAITING_FOR_PODS_READY in self.codes and any(
            verdict.cause is Cause.PODS_NOT_READY for verdict in self._verdicts
        )

    @cached_property
    def _cohort_edited(self) -> int:
        members = [queue.edited for queue in self._queues.cluster.records() if queue.cohort]
        return max([0, *members, *(cohort.edited for cohort in self._queues.cohorts.records())])

    def _quota_edited(self, name: str) -> int:
        """When the most that a ClusterQueue can give may last have changed."""
        queue = self._queues.cluster.get(name)
        return queue.edited if queue and not queue.cohort else self._cohort_edited
