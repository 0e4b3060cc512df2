"""The diagnosis of one Workload, from its own spec and status."""

import re

import msgspec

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
from kueue_exporter.schedulers.kueue.workload.finish import add_finish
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
    metadata, status, true = workload.metadata, workload.status, conditions.true
    diagnosis = _decide(workload, conditions)
    diagnosis.variant = _is_variant(workload)
    diagnosis.concurrent_parent = metadata.labels.concurrent_parent in ("true", True)
    diagnosis.deleting = metadata.deletion_timestamp != ""
    if replaces := metadata.annotations.replaces:
        diagnosis.replaces = replaces.rpartition("/")[2][:MAX_NAME_LENGTH]
    diagnosis.was_admitted = requeues.was_admitted(workload, conditions)
    diagnosis.requeue_count = status.requeue_state.count
    diagnosis.workers, diagnosis.worker = status.nominated_cluster_names, status.cluster_name
    if diagnosis.phase is FINISHED:
        diagnosis.outcome = _outcome(diagnosis.evidence)
        add_finish(diagnosis, workload, conditions)
    else:
        _add_retries(diagnosis, workload, conditions)
        if diagnosis.phase is PENDING:
            _add_waiting(diagnosis, workload, conditions)
        else:
            _add_holding(diagnosis, workload, conditions, timeouts)
    if diagnosis.deleting:
        diagnosis.since = parse_time(metadata.deletion_timestamp)
    diagnosis.since = diagnosis.since or parse_time(metadata.creation_timestamp)
    if (diagnosis.concurrent_parent and diagnosis.code is Code.NO_DECISION) or (
        "Evicted" in true and diagnosis.code is Code.DEACTIVATED and not _this_deactivation(conditions)
    ):
        diagnosis.attention = Attention.UNKNOWN
    return diagnosis


def _outcome(finished: Fact) -> str | None:
    """Kueue gives a pod group the reason Succeeded however many of its Pods failed."""
    counts = _POD_GROUP_ENDED.match(finished.message or "")
    return "failed" if counts and counts[1] != counts[2] else _OUTCOMES.get(finished.reason or "")


def _decide(workload: Workload, conditions: Conditions) -> Diagnosis:
    """Its phase and code, with the facts behind them."""
    true = conditions.true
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
    )


def _add_retries(diagnosis: Diagnosis, workload: Workload, conditions: Conditions) -> None:
    status = workload.status
    if status.requeue_state.count or status.scheduling_stats.evictions:
        diagnosis.evictions = requeues.evictions(workload, conditions)
    if status.requeue_state.requeue_at or conditions.checks:
        diagnosis.deadline = requeues.retry_time(workload)
        diagnosis.checks = () if diagnosis.variant else requeues.checks(workload, conditions)
    if not (diagnosis.inactive or diagnosis.variant or diagnosis.deleting):
        diagnosis.awaiting_admission = diagnosis.phase is not ADMITTED and workload.spec.queue_name != ""
        if evicted := conditions.all.get("Evicted"):
            diagnosis.timed_out_since = requeues.timed_out_since(evicted, conditions, diagnosis.evictions)


def _add_waiting(diagnosis: Diagnosis, workload: Workload, conditions: Conditions) -> None:
    if blocker := diagnosis.blocker:
        diagnosis.bypassed = (blocker.message or "").startswith(BYPASSED)
        if has_invalid_claim(diagnosis.evidence):
            diagnosis.attention = Attention.ACTION_NEEDED
    if diagnosis.inactive or diagnosis.variant:
        return
    if conditions.false("Requeued") or "WaitingForReplacementPods" in conditions.true:
        diagnosis.dead_end = dead_end(workload, conditions)
    else:
        gated = diagnosis.code is Code.ADMISSION_GATED or workload.metadata.annotations.gated_by
        # A parent's variants wait in its place. One that is being deleted stays until it is gone.
        diagnosis.in_queue = not (gated or diagnosis.concurrent_parent)


def _add_holding(
    diagnosis: Diagnosis, workload: Workload, conditions: Conditions, timeouts: PodsReadyTimeouts
) -> None:
    diagnosis.released = not workload.spec.active
    if evicted := conditions.true.get("Evicted"):
        diagnosis.evicting, diagnosis.since = True, changed_at(evicted)
    elif diagnosis.code is Code.ADMITTED and (pods := conditions.false("PodsReady")):
        diagnosis.pods_not_ready, diagnosis.recovering = True, pods.reason == "WaitForRecovery"
        diagnosis.unscheduled = pods.reason == "WaitForScheduling"
        if not diagnosis.deleting:
            own = _own_timeouts(workload, timeouts)
            diagnosis.since, diagnosis.deadline = _wait_for_pods(pods, diagnosis.since or 0, own)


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
