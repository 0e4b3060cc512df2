"""The three steps of a diagnosis (code, cause, detail), and how much attention each deserves."""

from enum import StrEnum, auto


class Attention(StrEnum):
    """Declared worst first, which is the order in which people read them."""

    ACTION_NEEDED = auto()
    UNKNOWN = auto()
    WAITING = auto()
    PAUSED = auto()
    NONE = auto()


ATTENTION_RANK = {attention: rank for rank, attention in enumerate(Attention)}


class Phase(StrEnum):
    PENDING = auto()
    QUOTA_RESERVED = auto()
    ADMITTED = auto()
    FINISHED = auto()


# For code that runs on every event. Python 3.11 takes ten times as long to find a member in its enum.
PENDING, QUOTA_RESERVED = Phase.PENDING, Phase.QUOTA_RESERVED
ADMITTED, FINISHED = Phase.ADMITTED, Phase.FINISHED
HOLDING_QUOTA = frozenset({QUOTA_RESERVED, ADMITTED})


class Code(StrEnum):
    """What the object says of itself."""

    ADMITTED = auto()
    FINISHED = auto()
    QUOTA_RESERVED = auto()
    NO_DECISION = auto()
    INSUFFICIENT_QUOTA = auto()
    WAITING_FOR_PREEMPTION = auto()
    PREEMPTION_GATED = auto()
    ADMISSION_GATED = auto()
    CHECKS_PENDING = auto()
    TOPOLOGY_ASSIGNMENT_PENDING = auto()
    WAITING_FOR_PODS_READY = auto()
    REQUEUE_BACKOFF = auto()
    PREEMPTED = auto()
    PODS_READY_TIMEOUT = auto()
    EVICTED = auto()
    DEACTIVATED = auto()
    ON_HOLD = auto()
    DEACTIVATED_BY_KUEUE = auto()
    DEACTIVATION_PENDING = auto()
    RESOURCE_UNAVAILABLE = auto()
    NAMESPACE_NOT_ELIGIBLE = auto()
    LOCAL_QUEUE_MISSING = auto()
    CLUSTER_QUEUE_MISSING = auto()
    CHECK_REJECTED = auto()
    INVALID_WORKLOAD = auto()
    UNRECOGNIZED = auto()
    EXCEEDS_QUOTA = auto()
    NO_MATCHING_FLAVOR = auto()
    TOPOLOGY_PLACEMENT_FAILED = auto()
    LOCAL_QUEUE_INACTIVE = auto()
    CLUSTER_QUEUE_INACTIVE = auto()
    DRA_RESOURCES_UNRESOLVED = auto()


_CODES_BY_ATTENTION = {
    Attention.NONE: (Code.ADMITTED, Code.FINISHED),
    Attention.WAITING: (
        Code.QUOTA_RESERVED,
        Code.NO_DECISION,
        Code.INSUFFICIENT_QUOTA,
        Code.WAITING_FOR_PREEMPTION,
        Code.PREEMPTION_GATED,
        Code.ADMISSION_GATED,
        Code.CHECKS_PENDING,
        Code.TOPOLOGY_ASSIGNMENT_PENDING,
        Code.WAITING_FOR_PODS_READY,
        Code.REQUEUE_BACKOFF,
        Code.PREEMPTED,
        Code.PODS_READY_TIMEOUT,
        Code.EVICTED,
    ),
    Attention.PAUSED: (Code.DEACTIVATED, Code.ON_HOLD),
    Attention.ACTION_NEEDED: (
        Code.DEACTIVATED_BY_KUEUE,
        Code.DEACTIVATION_PENDING,
        Code.RESOURCE_UNAVAILABLE,
        Code.NAMESPACE_NOT_ELIGIBLE,
        Code.LOCAL_QUEUE_MISSING,
        Code.CLUSTER_QUEUE_MISSING,
        Code.CHECK_REJECTED,
        Code.INVALID_WORKLOAD,
    ),
    Attention.UNKNOWN: (
        Code.UNRECOGNIZED,
        Code.EXCEEDS_QUOTA,
        Code.NO_MATCHING_FLAVOR,
        Code.TOPOLOGY_PLACEMENT_FAILED,
        Code.LOCAL_QUEUE_INACTIVE,
        Code.CLUSTER_QUEUE_INACTIVE,
        Code.DRA_RESOURCES_UNRESOLVED,
    ),
}

ATTENTION_OF_CODE = {code: attention for attention, codes in _CODES_BY_ATTENTION.items() for code in codes}


class Cause(StrEnum):
    """What the code alone does not tell. In order of precedence."""

    DELETION_BLOCKED = auto()
    EVICTION_NOT_FINISHED = auto()
    PODS_NOT_READY = auto()
    LOCAL_QUEUE_DELETED = auto()
    CLUSTER_QUEUE_DELETED = auto()
    QUEUE_FLAVOR_MISSING = auto()
    QUEUE_CHECK_UNAVAILABLE = auto()
    QUEUE_MISCONFIGURED = auto()
    QUEUE_STOPPED = auto()
    REQUEST_EXCEEDS_CAPACITY = auto()
    BEHIND_BLOCKED_HEAD = auto()
    BEHIND_WAITING_HEAD = auto()
    QUEUE_RECOVERED = auto()


ATTENTION_OF_CAUSE = {
    Cause.DELETION_BLOCKED: Attention.WAITING,
    Cause.EVICTION_NOT_FINISHED: Attention.WAITING,
    Cause.PODS_NOT_READY: Attention.WAITING,
    Cause.LOCAL_QUEUE_DELETED: Attention.ACTION_NEEDED,
    Cause.CLUSTER_QUEUE_DELETED: Attention.ACTION_NEEDED,
    Cause.QUEUE_FLAVOR_MISSING: Attention.ACTION_NEEDED,
    Cause.QUEUE_CHECK_UNAVAILABLE: Attention.ACTION_NEEDED,
    Cause.QUEUE_MISCONFIGURED: Attention.ACTION_NEEDED,
    Cause.QUEUE_STOPPED: Attention.PAUSED,
    Cause.REQUEST_EXCEEDS_CAPACITY: Attention.ACTION_NEEDED,
    Cause.BEHIND_BLOCKED_HEAD: Attention.ACTION_NEEDED,
    Cause.BEHIND_WAITING_HEAD: Attention.WAITING,
    Cause.QUEUE_RECOVERED: Attention.WAITING,
}
# These normally clear in seconds, so they must not hide a code that asks for action.
NOT_RELEASED = frozenset({Cause.DELETION_BLOCKED, Cause.EVICTION_NOT_FINISHED})
QUEUE_FAULTS = frozenset(
    {
        Cause.CLUSTER_QUEUE_DELETED,
        Cause.QUEUE_FLAVOR_MISSING,
        Cause.QUEUE_CHECK_UNAVAILABLE,
        Cause.QUEUE_MISCONFIGURED,
    }
)


def attention_with(cause: Cause | None, of_code: Attention) -> Attention:
    if cause is None or (cause in NOT_RELEASED and of_code is Attention.ACTION_NEEDED):
        return of_code
    return ATTENTION_OF_CAUSE[cause]


class Detail(StrEnum):
    """What other objects add: Pods, Nodes, other jobs. It may correct the attention."""

    QUOTA_IN_USE = auto()
    QUOTA_LENT = auto()
    QUOTA_HELD_BY_OWNER = auto()
    OVERTAKEN = auto()
    # Pending, where Kueue's own words are absent or misleading.
    TOPOLOGY_BUSY = auto()
    TOPOLOGY_TOO_SMALL = auto()
    TOPOLOGY_LABELS_MISSING = auto()
    COHORT_CYCLE = auto()
    CLUSTER_QUEUE_TERMINATING = auto()
    NOT_REQUEUED = auto()
    NEEDS_REPLACEMENT_PODS = auto()
    CONTROLLER_DOWN = auto()
    PREEMPTION_LOOP = auto()
    # Admitted, and not running.
    NODE_LOST = auto()
    CONTAINER_CONFIG_ERROR = auto()
    IMAGE_PULL_FAILED = auto()
    CONTAINER_CRASHING = auto()
    MAIN_CONTAINER_EXITED = auto()
    PODS_REFUSED = auto()
    VOLUME_UNAVAILABLE = auto()
    NO_MATCHING_NODE = auto()
    POD_TOO_LARGE = auto()
    NODES_UNAVAILABLE = auto()
    NODE_TAINT = auto()
    NODES_FRAGMENTED = auto()
    NODES_FULL = auto()
    UNSCHEDULABLE = auto()
    PODS_GATED = auto()
    PODS_MISSING = auto()
    PODS_STARTING = auto()
    READINESS_MISCOUNTED = auto()
    PODS_TERMINATING = auto()
    # Running.
    GPUS_IDLE = auto()
    # Something is observed, and no other detail names it.
    UNEXPLAINED = auto()

    # A pending PodGroup.
    POD_GROUP_TOO_LARGE = auto()
    QUEUE_NOT_LEAF = auto()
    QUEUE_WITHOUT_PARENT = auto()

    # No Workload.
    POD_GROUP_INCOMPLETE = auto()
    PRIORITY_CLASS_MISSING = auto()
    WORKLOAD_MISSING = auto()


class Trouble(StrEnum):
    """A state that deserves attention if it lasts. Among a job's troubles the first listed is the worst."""

    WEBHOOK_BROKEN = auto()
    KUBE_SCHEDULER_DOWN = auto()
    BLOCKED = auto()
    BROKEN = auto()
    HOLDING_QUOTA = auto()
    PODS_STUCK_TERMINATING = auto()
    QUOTA_EXCEEDS_HARDWARE = auto()
    NEED_ACTION = auto()
    STUCK = auto()
    EVICTION_LOOP = auto()
    PREEMPTION_LOOP = auto()
    PODS_NOT_READY = auto()
    STALLED = auto()
    ADMISSION_CHECK_SLOW = auto()
    GPUS_IDLE = auto()
    DEACTIVATED = auto()
    WAITING_LONG = auto()
    KAI_POD_GROUPS_STUCK = auto()
    KAI_POD_GROUPS_WAITING_LONG = auto()

    CONTROLLER_DOWN = auto()
    NODE_LOST = auto()
    NODE_FAILING_JOBS = auto()
    NODE_ACCELERATORS_UNHEALTHY = auto()
    INFRASTRUCTURE_FAILING_JOBS = auto()
    WORKLOADS_FAILING = auto()
    JOBS_WITHOUT_WORKLOAD = auto()
    OTHER_WEBHOOK_BROKEN = auto()
    LEASE_NOT_FOUND = auto()
    QUEUE_STOPPED = auto()
    ADMISSION_CHECK_INACTIVE = auto()
    KAIWO_FAILED = auto()
    KAIWO_FLAPPING = auto()
    KAIWO_DRIFT = auto()
    KAIWO_MISCONFIGURED = auto()
    KAI_SCHEDULER_DOWN = auto()
    KAI_QUEUE_CONTROLLER_DOWN = auto()
    KAI_WEBHOOK_BROKEN = auto()
    KAI_CERTIFICATE_EXPIRING = auto()
    KAI_QUEUE_ORPHANED = auto()
    KAI_MISCONFIGURED = auto()
