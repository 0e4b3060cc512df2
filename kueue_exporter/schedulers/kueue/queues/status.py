"""ClusterQueues and cohorts for the status page."""

from collections.abc import Iterator, Mapping

from kueue_exporter.model.codes import Attention
from kueue_exporter.model.job import FlavorResource
from kueue_exporter.model.queue_status import COHORT, QueueStatus, QuotaStatus
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.schedulers.kueue.api import CLUSTER_QUEUES
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues


def queue_statuses(queues: Queues) -> Iterator[QueueStatus]:
    parents = {cohort.name: cohort.parent for cohort in queues.cohorts.records()}
    named = {*parents.values(), *(queue.cohort for queue in queues.cluster.records())}
    # A cohort need not have a Cohort object.
    for name in filter(None, named | parents.keys()):
        cohort = queues.cohorts.get(name)
        own = (
            QuotaStatus(each.flavor, each.resource, each.nominal, 0)
            for each in (cohort.quotas if cohort else ())
        )
        yield QueueStatus(COHORT, name, _cohort(parents.get(name, "")), own_quotas=tuple(own))
    for queue in queues.cluster.records():
        yield QueueStatus(
            CLUSTER_QUEUES.kind, queue.name, _cohort(queue.cohort), queue.strategy, *_fault(queue)
        )


def quota_statuses(
    queue: ClusterQueue, node: QuotaNode | None, offered: Mapping[tuple[str, str, NodeState], int]
) -> Iterator[QuotaStatus]:
    """There is no `node` where its cohort cannot be seen whole."""
    reserved = {(each.flavor, each.resource): each.total for each in queue.reservations}
    for quota in queue.quotas:
        where = FlavorResource(quota.flavor, quota.resource)
        by_state = {state.value: offered[*where, state] for state in NodeState if (*where, state) in offered}
        used = node.usage[where] if node else reserved.get(where, 0)
        above = max(used - quota.nominal, 0)
        yield QuotaStatus(
            quota.flavor,
            quota.resource,
            quota.nominal,
            used,
            lent=node.lent(where) if node else None if queue.cohort else 0,
            offered=by_state or None,
            over=min(above, max(-node.available(where), 0)) if node else 0 if queue.cohort else above,
            limit=None if quota.borrowing_limit is None else quota.nominal + quota.borrowing_limit,
        )


def _cohort(name: str) -> tuple[str, str] | None:
    return (COHORT, name) if name else None


def _fault(queue: ClusterQueue) -> tuple[str, Attention]:
    if queue.fault:
        return "Inactive", Attention.ACTION_NEEDED
    if queue.stopped:
        return "Stopped", Attention.PAUSED
    return ("", Attention.NONE) if queue.activity.active else ("Not active yet", Attention.UNKNOWN)
