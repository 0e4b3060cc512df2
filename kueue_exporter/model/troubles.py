"""Which states are trouble, and whom each one concerns. The alerts only compare how long one has lasted."""

from enum import StrEnum, auto
from typing import NamedTuple

from kueue_exporter.model.codes import (
    HOLDING_QUOTA,
    NOT_RELEASED,
    PENDING,
    QUEUE_FAULTS,
    Attention,
    Cause,
    Code,
    Detail,
    Trouble,
)
from kueue_exporter.model.job import POD_GROUP, Check, FromPods, Job
from kueue_exporter.model.verdicts import Verdict


class Severity(StrEnum):
    CRITICAL = auto()
    WARNING = auto()
    INFO = auto()


class Audience(StrEnum):
    PLATFORM = auto()
    TEAM = auto()


class Policy(NamedTuple):
    # None where it is only ever an incident.
    alert: str | None
    severity: Severity
    audience: Audience
    # The seconds after which the shipped rule fires.
    duration: int = 0
    # Healthy jobs pass through it, so it is an incident only once it has lasted.
    transient: bool = False
    stops_the_cluster: bool = False


_CRITICAL, _WARNING, _INFO = Severity
_PLATFORM, _TEAM = Audience
TROUBLES = {
    Trouble.BLOCKED: Policy("KueueQueueBlocked", _CRITICAL, _PLATFORM, 600),
    Trouble.BROKEN: Policy("KueueClusterQueueBroken", _CRITICAL, _PLATFORM, 300),
    Trouble.HOLDING_QUOTA: Policy("KueueQuotaHeldByStuckWorkload", _CRITICAL, _PLATFORM, 900, transient=True),
    Trouble.PODS_STUCK_TERMINATING: Policy("KueuePodsStuckTerminating", _CRITICAL, _PLATFORM, 900),
    Trouble.QUOTA_EXCEEDS_HARDWARE: Policy("KueueQuotaExceedsHardware", _WARNING, _PLATFORM, 900),
    Trouble.NEED_ACTION: Policy("KueueWorkloadsNeedAction", _WARNING, _TEAM, 300),
    Trouble.STUCK: Policy("KueueWorkloadsStuck", _WARNING, _TEAM, 1800),
    Trouble.EVICTION_LOOP: Policy("KueueWorkloadsEvictionLoop", _WARNING, _TEAM),
    Trouble.PREEMPTION_LOOP: Policy("KueueWorkloadsPreemptionLoop", _WARNING, _TEAM),
    Trouble.PODS_NOT_READY: Policy("KueuePodsNotReady", _WARNING, _TEAM, 900, transient=True),
    Trouble.STALLED: Policy("KueueWorkloadsStalled", _WARNING, _TEAM, 900, transient=True),
    Trouble.ADMISSION_CHECK_SLOW: Policy("KueueAdmissionCheckSlow", _WARNING, _TEAM, 3600, transient=True),
    Trouble.GPUS_IDLE: Policy("KueueGpusIdle", _WARNING, _TEAM, 600, transient=True),
    Trouble.DEACTIVATED: Policy("KueueWorkloadsDeactivated", _INFO, _TEAM),
    Trouble.WAITING_LONG: Policy("KueueWorkloadsWaitingLong", _INFO, _TEAM, 86400, transient=True),
    Trouble.KAI_POD_GROUPS_STUCK: Policy("KaiPodGroupsStuck", _WARNING, _TEAM, 1800),
    Trouble.KAI_POD_GROUPS_WAITING_LONG: Policy(
        "KaiPodGroupsWaitingLong", _INFO, _TEAM, 86400, transient=True
    ),
    Trouble.CONTROLLER_DOWN: Policy("KueueControllerDown", _CRITICAL, _PLATFORM, 300, stops_the_cluster=True),
    Trouble.WEBHOOK_BROKEN: Policy("KueueWebhookBroken", _CRITICAL, _PLATFORM, 300, stops_the_cluster=True),
    Trouble.KUBE_SCHEDULER_DOWN: Policy(
        "KueuePodsNotScheduled", _CRITICAL, _PLATFORM, 300, stops_the_cluster=True
    ),
    Trouble.NODE_LOST: Policy(None, _WARNING, _PLATFORM),
    Trouble.NODE_FAILING_JOBS: Policy("KueueNodeFailingJobs", _WARNING, _PLATFORM),
    Trouble.NODE_ACCELERATORS_UNHEALTHY: Policy("KueueNodeAcceleratorsUnhealthy", _WARNING, _PLATFORM, 900),
    Trouble.INFRASTRUCTURE_FAILING_JOBS: Policy("KueueInfrastructureFailingJobs", _CRITICAL, _PLATFORM),
    Trouble.WORKLOADS_FAILING: Policy("KueueWorkloadsFailing", _WARNING, _TEAM),
    Trouble.JOBS_WITHOUT_WORKLOAD: Policy("KueueJobsWithoutWorkload", _WARNING, _TEAM, 600),
    Trouble.LEASE_NOT_FOUND: Policy("KueueLeaseNotFound", _WARNING, _PLATFORM, 900),
    Trouble.OTHER_WEBHOOK_BROKEN: Policy(None, _WARNING, _PLATFORM),
    Trouble.QUEUE_STOPPED: Policy(None, _INFO, _PLATFORM),
    Trouble.ADMISSION_CHECK_INACTIVE: Policy(None, _WARNING, _PLATFORM),
    Trouble.KAIWO_FAILED: Policy("KaiwoQueueConfigFailed", _CRITICAL, _PLATFORM, 120),
    Trouble.KAIWO_FLAPPING: Policy("KaiwoQueueConfigFlapping", _WARNING, _PLATFORM),
    Trouble.KAIWO_DRIFT: Policy("KaiwoQueueConfigDrift", _WARNING, _PLATFORM, 300),
    Trouble.KAIWO_MISCONFIGURED: Policy(None, _WARNING, _PLATFORM),
    Trouble.KAI_SCHEDULER_DOWN: Policy("KaiSchedulerDown", _CRITICAL, _PLATFORM, 300, stops_the_cluster=True),
    Trouble.KAI_QUEUE_CONTROLLER_DOWN: Policy("KaiQueueControllerDown", _CRITICAL, _PLATFORM, 300),
    Trouble.KAI_WEBHOOK_BROKEN: Policy("KaiWebhookBroken", _CRITICAL, _PLATFORM, 300),
    # Its duration is the notice that it gives.
    Trouble.KAI_CERTIFICATE_EXPIRING: Policy("KaiWebhookCertificateExpiring", _WARNING, _PLATFORM, 1209600),
    Trouble.KAI_QUEUE_ORPHANED: Policy("KaiQueueOrphaned", _WARNING, _PLATFORM, 300),
    Trouble.KAI_MISCONFIGURED: Policy(None, _WARNING, _PLATFORM),
}
# Every job waits, so these count as a job's trouble only once they have lasted. Their clock runs all along.
ORDINARY = frozenset({Trouble.WAITING_LONG, Trouble.KAI_POD_GROUPS_WAITING_LONG})
# These are faults of a ClusterQueue, and last while its jobs come and go.
OF_THE_QUEUE = frozenset({Trouble.BLOCKED, Trouble.BROKEN})
NEED_THE_QUEUES = OF_THE_QUEUE | {Trouble.HOLDING_QUOTA}
# These are drawn from Pods, wherever Pods can be seen.
OUTAGES = frozenset({Trouble.WEBHOOK_BROKEN, Trouble.KUBE_SCHEDULER_DOWN})
OF_PODS = OUTAGES | {
    Trouble.PODS_NOT_READY,
    Trouble.PODS_STUCK_TERMINATING,
    Trouble.QUOTA_EXCEEDS_HARDWARE,
    Trouble.NODE_ACCELERATORS_UNHEALTHY,
}
# A trouble's clock goes on through a spell of this other one, until that alerts by itself.
GOES_ON_THROUGH = {
    Trouble.STUCK: Trouble.NEED_ACTION,
    Trouble.WAITING_LONG: Trouble.STALLED,
    Trouble.KAI_POD_GROUPS_WAITING_LONG: Trouble.KAI_POD_GROUPS_STUCK,
}

TROUBLE_RANK = {trouble: rank for rank, trouble in enumerate(Trouble)}
# Healthy jobs wait this long for the scheduler, or for the Pods of the last job to leave.
SECONDS_OF_A_BRIEF_WAIT = 120
TIMEOUTS_IN_A_LOOP = 3
PREEMPTIONS_IN_A_LOOP = 5
PREEMPTION_LOOP_SECONDS = 3600
# How long Kueue gets to act on a retry that has fallen due.
_RETRY_GRACE_SECONDS = 120
_OWN_CAUSES = NOT_RELEASED | {None, Cause.PODS_NOT_READY}
_BRIEF = frozenset({Code.QUOTA_RESERVED, Code.WAITING_FOR_PREEMPTION})
_UNDECIDED = frozenset({Code.NO_DECISION, Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT})
_IN_A_STOPPED_QUEUE = _UNDECIDED | {Code.LOCAL_QUEUE_INACTIVE, Code.CLUSTER_QUEUE_INACTIVE}


class QueueState(NamedTuple):
    """What a job's queues and its scheduler add to the judgement."""

    # The queues can be seen now.
    known: bool = True
    # They could be seen before, so a cause that lies in them may be out of date.
    stale: bool = False
    # They have never been listed, so nothing shows which are stopped.
    unlisted: bool = False
    draining: bool = False
    # Another job in the ClusterQueue waits for quota or for nodes, or may do so out of our sight.
    # Also while the scheduler waits for another job's Pods, and evaluates nothing.
    backlog: bool = False
    controller_down_since: int | None = None
    # Admission checks that stay Pending while all is well.
    unhurried_checks: frozenset[str] = frozenset()
    # By the queues' timestamps, a fault that lies in them cannot be older than this.
    changed: float = 0
    # Those that are certain.
    outages: frozenset[Trouble] = frozenset()


_KNOWN_ONLY_OF_POD_GROUPS = frozenset(
    {
        Detail.QUEUE_NOT_LEAF,
        Detail.QUEUE_WITHOUT_PARENT,
        Detail.POD_GROUP_INCOMPLETE,
        Detail.POD_GROUP_TOO_LARGE,
        Detail.TOPOLOGY_TOO_SMALL,
    }
)


def troubles_of(job: Job, verdict: Verdict, queue: QueueState, now: float) -> list[Trouble]:
    """The job's troubles, however briefly it has had them."""
    if verdict.variant or (queue.stale and verdict.cause not in _OWN_CAUSES):
        return []
    if (
        queue.unlisted
        and verdict.phase is PENDING
        and verdict.code in _IN_A_STOPPED_QUEUE
        and not verdict.cause
    ):
        return []
    if verdict.detail is Detail.GPUS_IDLE:
        return [Trouble.GPUS_IDLE] if verdict.awaited_since and not verdict.has_workload else []
    if job.kind == POD_GROUP:
        if verdict.has_workload and verdict.detail and verdict.detail not in _KNOWN_ONLY_OF_POD_GROUPS:
            return []  # Its Workload has the same trouble.
        if verdict.attention in (Attention.ACTION_NEEDED, Attention.UNKNOWN):
            return [Trouble.KAI_POD_GROUPS_STUCK]
        return [Trouble.KAI_POD_GROUPS_WAITING_LONG] if verdict.attention is Attention.WAITING else []
    diagnosis = job.diagnosis
    found = [trouble] if (trouble := _trouble_with_admission(job, verdict, queue, now)) else []
    if diagnosis.from_pods and (outage := diagnosis.from_pods.outage) and outage in queue.outages:
        found.append(outage)
    elif of_the_platform := _trouble_with_nodes(diagnosis.from_pods, now):
        found.append(of_the_platform)
    elif diagnosis.timed_out_since and verdict.attention is not Attention.PAUSED:
        found.append(Trouble.PODS_NOT_READY)
        if dict(diagnosis.evictions).get("PodsReadyTimeout", 0) >= TIMEOUTS_IN_A_LOOP:
            found.append(Trouble.EVICTION_LOOP)
    elif verdict.cause is Cause.PODS_NOT_READY:
        found.append(Trouble.PODS_NOT_READY)
    if job.last_preempted and is_in_a_preemption_loop(job, now):
        found.append(Trouble.PREEMPTION_LOOP)
    if verdict.code is Code.DEACTIVATED_BY_KUEUE:
        found.append(Trouble.DEACTIVATED)
    if diagnosis.checks and slow_checks(job, verdict, queue, now):
        found.append(Trouble.ADMISSION_CHECK_SLOW)
    return found or ([Trouble.WAITING_LONG] if verdict.attention is Attention.WAITING else [])


def has_troubles_of_its_own(job: Job) -> bool:
    """Else `troubles_of` needs only its verdict. That holds for most jobs, and there may be 100,000."""
    diagnosis = job.diagnosis
    return bool(
        diagnosis.from_pods
        or diagnosis.timed_out_since
        or diagnosis.checks
        or diagnosis.deadline
        or diagnosis.released
        or diagnosis.evicting
        or diagnosis.deleting
        or job.last_preempted
    )


def is_in_a_preemption_loop(job: Job, now: float) -> bool:
    return now - job.last_preempted < PREEMPTION_LOOP_SECONDS


def _trouble_with_nodes(pods: FromPods | None, now: float) -> Trouble | None:
    """Why Pods are not ready, where the team can do nothing about it."""
    if pods and pods.room_due and pods.room_due <= now:
        return Trouble.PODS_STUCK_TERMINATING
    if pods and pods.needs_repair:
        return Trouble.NODE_ACCELERATORS_UNHEALTHY
    return Trouble.QUOTA_EXCEEDS_HARDWARE if pods and pods.beyond_hardware else None


def _trouble_with_admission(job: Job, verdict: Verdict, queue: QueueState, now: float) -> Trouble | None:
    code, cause = verdict.code, verdict.cause
    if cause is Cause.BEHIND_BLOCKED_HEAD:
        return Trouble.BLOCKED
    if cause in QUEUE_FAULTS or (code is Code.CLUSTER_QUEUE_MISSING and not cause and queue.known):
        return Trouble.BROKEN
    if cause is Cause.EVICTION_NOT_FINISHED and job.diagnosis.released:
        return None
    if cause in NOT_RELEASED:
        return Trouble.HOLDING_QUOTA if _should_have_released(job, verdict, queue) else Trouble.STALLED
    if cause is Cause.PODS_NOT_READY:
        return None  # Whatever attention its detail gives it, one fault sends one notification.
    if verdict.attention is Attention.ACTION_NEEDED:
        return None if code is Code.DEACTIVATED_BY_KUEUE else Trouble.NEED_ACTION
    if verdict.attention is Attention.UNKNOWN:
        return Trouble.STUCK
    if cause or verdict.attention is not Attention.WAITING or verdict.detail is Detail.TOPOLOGY_BUSY:
        return None
    overdue = code is Code.REQUEUE_BACKOFF and (job.diagnosis.deadline or now) < now
    # In a backlog Kueue skips identical pending Workloads without updating their status.
    skipped = code in _UNDECIDED and verdict.phase is PENDING and not queue.backlog
    return Trouble.STALLED if code in _BRIEF or overdue or skipped else None


def _should_have_released(job: Job, verdict: Verdict, queue: QueueState) -> bool:
    if verdict.phase not in HOLDING_QUOTA or job.diagnosis.released or queue.draining or not queue.known:
        return False
    # Only Kueue can release it, and its being down pages by itself.
    down_since, duration = queue.controller_down_since, TROUBLES[Trouble.HOLDING_QUOTA].duration
    return down_since is None or (job.diagnosis.since or 0) <= down_since - duration


def slow_checks(job: Job, verdict: Verdict, queue: QueueState, now: float) -> list[Check]:
    """The admission checks that it waits for, unless it waits out a retry delay that one announced."""
    for_checks = verdict.code in (Code.CHECKS_PENDING, Code.REQUEUE_BACKOFF)
    if for_checks and now < (job.diagnosis.deadline or 0) + _RETRY_GRACE_SECONDS:
        return []
    states = ("Pending", "Retry") if for_checks and not verdict.cause else ("Pending",)
    checks = (check for check in job.diagnosis.checks if check.name not in queue.unhurried_checks)
    return [check for check in checks if check.state in states]


def began(trouble: Trouble, job: Job, verdict: Verdict, queue: QueueState) -> float | None:
    """When the trouble began, by the objects' own timestamps. For one that pages, never too early."""
    diagnosis = job.diagnosis
    if trouble in OUTAGES:
        return None  # Its finding knows.
    if trouble is Trouble.GPUS_IDLE:
        return verdict.awaited_since
    if trouble in NEED_THE_QUEUES:
        return max(diagnosis.since, queue.changed) if diagnosis.since else None
    if trouble is Trouble.STALLED and verdict.code is Code.REQUEUE_BACKOFF and not verdict.cause:
        return diagnosis.deadline
    if trouble is Trouble.PREEMPTION_LOOP:
        return job.last_preempted
    if trouble is Trouble.PODS_STUCK_TERMINATING and diagnosis.from_pods:
        return diagnosis.from_pods.room_due
    if trouble in OF_PODS or trouble is Trouble.EVICTION_LOOP:
        return diagnosis.timed_out_since or diagnosis.since
    return diagnosis.since


def keeps_its_own_time(trouble: Trouble, verdict: Verdict) -> bool:
    """It began when `began` says, though it is not seen at every moment since.

    A Pod is overdue whether or not a job waits for it, and a container is ready between two crashes.
    """
    crash_loop = trouble is Trouble.PODS_NOT_READY and verdict.detail is Detail.CONTAINER_CRASHING
    return crash_loop or trouble is Trouble.PODS_STUCK_TERMINATING
