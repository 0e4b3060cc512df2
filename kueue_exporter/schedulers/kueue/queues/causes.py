"""The causes, in their order of precedence."""

from dataclasses import dataclass, field

from kueue_exporter.model.codes import PENDING, Cause, Code
from kueue_exporter.model.job import Job
from kueue_exporter.schedulers.kueue.queues.capacity import Ceilings, find_excess

BLAMES_A_QUEUE = frozenset(
    {
        Code.LOCAL_QUEUE_MISSING,
        Code.LOCAL_QUEUE_INACTIVE,
        Code.CLUSTER_QUEUE_MISSING,
        Code.CLUSTER_QUEUE_INACTIVE,
    }
)
# Kueue has found that these can fit, and it knows more than our ceilings do.
_KNOWN_TO_FIT = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})


@dataclass(frozen=True, slots=True)
class Route:
    """The way from a LocalQueue's name to quota, as far as we really know it."""

    cluster_queue: str = ""
    local_queue_gone: bool = False
    cluster_queue_gone: bool = False
    # Why the ClusterQueue is inactive, other than being stopped.
    fault: Cause | None = None
    stopped: bool = False
    # The ClusterQueue's queueing strategy. Empty where Workloads do not reach it.
    strategy: str = ""
    both_active: bool = False
    ceilings: Ceilings | None = None
    # By flavor and resource, what it could surely give if nothing ran.
    most: dict[tuple[str, str], int] = field(default_factory=dict)
    # The ClusterQueue lies under a cycle of Cohorts.
    cycle: bool = False
    terminating: bool = False
    # The namespace is known to match the ClusterQueue's selector.
    namespace_matches: bool = False


def cause_of(job: Job, route: Route) -> Cause | None:
    diagnosis = job.diagnosis
    if diagnosis.deleting:
        return Cause.DELETION_BLOCKED
    if diagnosis.evicting:
        return Cause.EVICTION_NOT_FINISHED
    if diagnosis.pods_not_ready:
        return Cause.PODS_NOT_READY
    if diagnosis.phase is not PENDING or not diagnosis.awaiting_admission:
        return None
    code = diagnosis.code
    if route.local_queue_gone:
        return None if code is Code.LOCAL_QUEUE_MISSING else Cause.LOCAL_QUEUE_DELETED
    if route.cluster_queue_gone:
        return None if code is Code.CLUSTER_QUEUE_MISSING else Cause.CLUSTER_QUEUE_DELETED
    if route.fault:
        return route.fault
    if route.stopped:
        return Cause.QUEUE_STOPPED
    # Of a job that grows, Kueue weighs only the increase.
    unsettled = code not in _KNOWN_TO_FIT or diagnosis.replaces or diagnosis.stale
    if route.ceilings and unsettled and find_excess(job.ask.minimums, route.ceilings):
        return Cause.REQUEST_EXCEEDS_CAPACITY
    return Cause.QUEUE_RECOVERED if route.both_active and code in BLAMES_A_QUEUE else None
