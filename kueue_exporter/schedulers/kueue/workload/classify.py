"""The diagnosis of one Workload, from its own spec and status."""

import re

import msgspec
from msgspec.structs import replace

from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition
from kueue_exporter.model.codes import (
    ADMITTED,
    ATTENTION_OF_CODE,
    FINISHED,
    PENDING,
    QUOTA_RESERVED,
    Attention,
    Code,
    Phase,
)
from kueue_exporter.model.job import Diagnosis, Fact
from kueue_exporter.model.settings import PodsReadyTimeouts
from kueue_exporter.schedulers.kueue.api import GROUP, OwnTimeouts, Workload
from kueue_exporter.schedulers.kueue.workload import requeues
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions, changed_at
from kueue_exporter.schedulers.kueue.workload.dead_ends import dead_end, has_invalid_claim
from kueue_exporter.schedulers.kueue.workload.messages import BYPASSED, read_condition

_OUTCOMES = {
    "Succeeded": "succeeded",
    "Failed": "failed",
    "FailedToStart": "failed",
    "AdmissionChecksRejected": "failed",
}
_POD_GROUP_ENDED = re.compile(r"Pods succeeded: (\d+)/(\d+)\b")
_EVICTIONS = {"Preempted": Code.PREEMPTED, "PodsReadyTimeout": Code.PODS_READY_TIMEOUT}
# Requeued is False for other reasons too, such as a deactivation, and those hold nothing back.
_NOT_REQUEUED = {
    "PodsReadyTimeout": Code.REQUEUE_BACKOFF,
    "AdmissionCheck": Code.REQUEUE_BACKOFF,
    "ClusterQueueStopped": Code.CLUSTER_QUEUE_INACTIVE,
    "LocalQueueStopped": Code.LOCAL_QUEUE_INACTIVE,
}
_NOT_ADMITTED = {
    "UnsatisfiedChecks": Code.CHECKS_PENDING,
    "UnsatisfiedAdmissionChecks": Code.CHECKS_PENDING,
    "PendingDelayedTopologyRequests": Code.TOPOLOGY_ASSIGNMENT_PENDING,
}
_PLAIN_DEACTIVATIONS = ("Deactivated", "InactiveWorkload")
_UNEVALUATED = Fact(Code.NO_DECISION)
_DEACTIVATED = Fact(Code.DEACTIVATED, "spec", "active")


def classify(workload: Workload, conditions: Conditions, timeouts: PodsReadyTimeouts) -> Diagnosis:
    diagnosis = _decide(workload, conditions)
    if diagnosis.phase is not FINISHED:
        diagnosis = _with_retries(diagnosis, workload, conditions)
        if diagnosis.phase is PENDING:
            diagnosis = _while_waiting(diagnosis, workload, conditions)
        else:
            diagnosis = _while_holding(diagnosis, workload, conditions, timeouts)
    if diagnosis.deleting or not diagnosis.since:
        metadata = workload.metadata
        since = parse_time(metadata.deletion_timestamp) or parse_time(metadata.creation_timestamp)
        diagnosis = replace(diagnosis, since=since)
    if (diagnosis.concurrent_parent and diagnosis.code is Code.NO_DECISION) or (
        "Evicted" in conditions.true
        and diagnosis.code is Code.DEACTIVATED
        and not _this_deactivation(conditions)
    ):
        return replace(diagnosis, attention=Attention.UNKNOWN)
    return diagnosis


def _outcome(finished: Fact) -> str | None:
    """Kueue gives a pod group the reason Succeeded however many of its Pods failed."""
    counts = _POD_GROUP_ENDED.match(finished.message or "")
    return "failed" if counts and counts[1] != counts[2] else _OUTCOMES.get(finished.reason or "")


def _decide(workload: Workload, conditions: Conditions) -> Diagnosis:
    """Its phase and code, with the facts behind them, and what is read the same way in every phase."""
    metadata, status, true = workload.metadata, workload.status, conditions.true
    disruption = _disruption(conditions) if "Evicted" in true or "Preempted" in true else None
    inactive = blocker = resource = None
    if "Finished" in true:
        phase, evidence = FINISHED, conditions.fact(Code.FINISHED, true["Finished"])
    else:
        phase = ADMITTED if "Admitted" in true else QUOTA_RESERVED if "QuotaReserved" in true else PENDING
        inactive = _inactive(workload, conditions)
        if inactive:
            evidence = inactive
        elif phase is PENDING:
            blocker, resource = _pending_blocker(workload, conditions)
            evidence = disruption if disruption and _adds_nothing(blocker, conditions) else blocker
        else:
            blocker = _reserved_blocker(conditions) if phase is QUOTA_RESERVED else None
            standing_eviction = disruption if "Evicted" in true else None
            evidence = standing_eviction or blocker or _holding(phase, conditions)
    variant, deleting = _is_variant(workload), metadata.deletion_timestamp != ""
    replaces = metadata.annotations.replaces
    unadmitted = phase is PENDING or phase is QUOTA_RESERVED
    return Diagnosis(
        phase,
        evidence.code,
        ATTENTION_OF_CODE[evidence.code],
        evidence,
        evidence.since,
        inactive=inactive,
        blocker=blocker,
        disruption=disruption,
        # spec.active is the present truth, however old the condition that tells who set it.
        stale=evidence.stale and (inactive is None or workload.spec.active),
        resource=resource,
        outcome=_outcome(evidence) if phase is FINISHED else None,
        awaiting_admission=unadmitted
        and workload.spec.queue_name != ""
        and not (inactive or variant or deleting),
        concurrent_parent=metadata.labels.concurrent_parent in ("true", True),
        variant=variant,
        deleting=deleting,
        was_admitted=requeues.was_admitted(workload, conditions),
        requeue_count=status.requeue_state.count,
        replaces=replaces and replaces.rpartition("/")[2][:MAX_NAME_LENGTH],
        workers=status.nominated_cluster_names,
        worker=status.cluster_name,
    )


def _with_retries(diagnosis: Diagnosis, workload: Workload, conditions: Conditions) -> Diagnosis:
    status = workload.status
    if status.requeue_state.count or status.scheduling_stats.evictions:
        diagnosis = replace(diagnosis, evictions=requeues.evictions(workload, conditions))
    if status.requeue_state.requeue_at or conditions.checks:
        checks = () if diagnosis.variant else requeues.checks(workload, conditions)
        diagnosis = replace(diagnosis, deadline=requeues.retry_time(workload), checks=checks)
    evicted = conditions.all.get("Evicted")
    if evicted and not (diagnosis.inactive or diagnosis.variant or diagnosis.deleting):
        since = requeues.timed_out_since(evicted, conditions, diagnosis.evictions)
        return replace(diagnosis, timed_out_since=since)
    return diagnosis


def _while_waiting(diagnosis: Diagnosis, workload: Workload, conditions: Conditions) -> Diagnosis:
    if blocker := diagnosis.blocker:
        if (blocker.message or "").startswith(BYPASSED):
            diagnosis = replace(diagnosis, bypassed=True)
        if has_invalid_claim(diagnosis.evidence):
            diagnosis = replace(diagnosis, attention=Attention.ACTION_NEEDED)
    if diagnosis.inactive or diagnosis.variant:
        return diagnosis
    if conditions.false("Requeued") or "WaitingForReplacementPods" in conditions.true:
        return replace(diagnosis, dead_end=dead_end(workload, conditions))
    gated = diagnosis.code is Code.ADMISSION_GATED or workload.metadata.annotations.gated_by
    # A parent's variants wait in its place. One that is being deleted stays until it is gone.
    return replace(diagnosis, in_queue=not (gated or diagnosis.concurrent_parent))


def _while_holding(
    diagnosis: Diagnosis, workload: Workload, conditions: Conditions, timeouts: PodsReadyTimeouts
) -> Diagnosis:
    if not workload.spec.active:
        diagnosis = replace(diagnosis, released=True)
    if evicted := conditions.true.get("Evicted"):
        return replace(diagnosis, evicting=True, since=changed_at(evicted))
    if diagnosis.code is not Code.ADMITTED or not (pods := conditions.false("PodsReady")):
        return diagnosis
    since, deadline = diagnosis.since, diagnosis.deadline
    if not diagnosis.deleting:
        since, deadline = _wait_for_pods(pods, since or 0, _own_timeouts(workload, timeouts))
    return replace(
        diagnosis,
        since=since,
        deadline=deadline,
        pods_not_ready=True,
        recovering=pods.reason == "WaitForRecovery",
        unscheduled=pods.reason == "WaitForScheduling",
    )


def _is_variant(workload: Workload) -> bool:
    for owner in workload.metadata.owner_references:
        if owner.kind == "Workload" and owner.api_version.startswith(f"{GROUP}/"):
            return True
    return False


def _own_timeouts(workload: Workload, configured: PodsReadyTimeouts) -> PodsReadyTimeouts:
    if not (written := workload.metadata.annotations.pods_ready_timeouts):
        return configured
    try:
        own = msgspec.json.decode(written, type=OwnTimeouts)
    except msgspec.DecodeError:
        return configured  # As Kueue does.
    start, recovery = (
        each if 0 < each < 2**31 else None for each in (own.timeout_seconds, own.recovery_timeout_seconds)
    )
    return PodsReadyTimeouts(start or configured.start, recovery or configured.recovery)


def _wait_for_pods(pods: Condition, admitted: int, timeouts: PodsReadyTimeouts) -> tuple[int, float | None]:
    """When Kueue began to wait for the Pods to be ready, and when it will give up."""
    if pods.reason in ("WaitForStart", "WaitForScheduling"):
        since, timeout = admitted, timeouts.start
    elif pods.reason == "WaitForRecovery":
        since, timeout = changed_at(pods) or 0, timeouts.recovery
    else:
        since, timeout = max(admitted, changed_at(pods) or 0), timeouts.start
    return since, since + timeout if since and timeout else None


def _holding(phase: Phase, conditions: Conditions) -> Fact:
    if phase is ADMITTED:
        return conditions.fact(Code.ADMITTED, conditions.true["Admitted"])
    return conditions.fact(Code.QUOTA_RESERVED, conditions.true["QuotaReserved"])


def _disruption(conditions: Conditions) -> Fact:
    if preempted := conditions.true.get("Preempted"):
        return conditions.fact(Code.PREEMPTED, preempted)
    evicted = conditions.true["Evicted"]
    return conditions.fact(_EVICTIONS.get(evicted.reason, Code.EVICTED), evicted)


def _inactive(workload: Workload, conditions: Conditions) -> Fact | None:
    target = conditions.true.get("DeactivationTarget")
    if not workload.spec.active:
        if target:
            return conditions.fact(Code.DEACTIVATED_BY_KUEUE, target)
        evicted = _this_deactivation(conditions)
        if evicted is None:
            return _DEACTIVATED
        names_a_cause = evicted.reason not in _PLAIN_DEACTIVATIONS or "deactivated due to" in evicted.message
        return conditions.fact(Code.DEACTIVATED_BY_KUEUE if names_a_cause else Code.DEACTIVATED, evicted)
    if target:
        return conditions.fact(Code.DEACTIVATION_PENDING, target)
    reservation = conditions.all.get("QuotaReserved")
    if reservation and reservation.reason == "OnHold" and reservation.status != "True":
        return conditions.fact(Code.ON_HOLD, reservation)
    return None


def _this_deactivation(conditions: Conditions) -> Condition | None:
    """The standing eviction, if it is a deactivation and no reactivation came after it."""
    evicted, requeued = conditions.true.get("Evicted"), conditions.true.get("Requeued")
    if evicted is None or not evicted.reason.startswith(_PLAIN_DEACTIVATIONS):
        return None
    if requeued is None or requeued.reason != "Reactivated":
        return evicted
    if evicted.observed_generation and requeued.observed_generation:
        return evicted if evicted.observed_generation > requeued.observed_generation else None
    return evicted if (changed_at(evicted) or 0) > (changed_at(requeued) or 0) else None


def _reserved_blocker(conditions: Conditions) -> Fact | None:
    check = (
        conditions.check_fact(Code.CHECK_REJECTED, "Rejected")
        or conditions.check_fact(Code.CHECKS_PENDING, "Retry")
        or conditions.check_fact(Code.CHECKS_PENDING, "Pending")
    )
    admitted = conditions.false("Admitted")
    # NoReservation is left over from before the quota was reserved.
    if check or admitted is None or admitted.reason.startswith("NoReservation"):
        return check
    return conditions.fact(_NOT_ADMITTED.get(admitted.reason, Code.UNRECOGNIZED), admitted)


def _pending_blocker(workload: Workload, conditions: Conditions) -> tuple[Fact, str | None]:
    """What holds it back, and the resource that is to blame."""
    if conditions.checks and (rejected := conditions.check_fact(Code.CHECK_REJECTED, "Rejected")):
        return rejected, None
    requeued = conditions.false("Requeued")
    if requeued and requeued.reason in _NOT_REQUEUED:
        return conditions.fact(_NOT_REQUEUED[requeued.reason], requeued), None
    reservation = conditions.all.get("QuotaReserved")
    if reservation is None:
        return _UNEVALUATED, None
    gated = reservation.reason == "AdmissionGated"
    if gated and workload.metadata.annotations.gated_by:
        return conditions.fact(Code.ADMISSION_GATED, reservation), None
    # The gate's condition outlives the attempt that met it. The messages agree only during that attempt.
    gate = conditions.true.get("BlockedOnPreemptionGates")
    if gate and (gated or gate.message == reservation.message):
        return conditions.fact(Code.PREEMPTION_GATED, gate), None
    reading = read_condition(reservation.reason, reservation.message)
    return conditions.fact(reading.code, reservation), reading.resource


def _adds_nothing(blocker: Fact, conditions: Conditions) -> bool:
    """Kueue has not looked at the Workload since it was evicted."""
    if blocker.code is Code.NO_DECISION:
        return True
    eviction = conditions.true.get("Evicted") or conditions.true["Preempted"]
    return blocker.code is Code.UNRECOGNIZED and (blocker.message or "") == eviction.message
