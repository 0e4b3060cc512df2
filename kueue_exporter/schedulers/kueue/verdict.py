"""What one Workload alone says of itself. Pure: it reads no clock and no other object."""

from enum import StrEnum, auto

import msgspec

from kueue_exporter.base.codes import ATTENTION_OF_CODE, Attention, Code
from kueue_exporter.base.sharing import shared
from kueue_exporter.schedulers.kueue.conditions import Condition, Conditions
from kueue_exporter.schedulers.kueue.shape import NEVER, Clock, Shape
from kueue_exporter.schedulers.kueue.wordings import read_condition


class Phase(StrEnum):
    PENDING = auto()
    QUOTA_RESERVED = auto()
    ADMITTED = auto()
    FINISHED = auto()


# For code that runs on every event. Python 3.11 takes ten times as long to find a member in its enum.
PENDING, QUOTA_RESERVED = Phase.PENDING, Phase.QUOTA_RESERVED
ADMITTED, FINISHED = Phase.ADMITTED, Phase.FINISHED
HOLDING_QUOTA = frozenset({QUOTA_RESERVED, ADMITTED})
DISRUPTIONS = (Code.PREEMPTED, Code.PODS_READY_TIMEOUT, Code.EVICTED)


class Fact(msgspec.Struct, frozen=True, gc=False):
    """A code with Kueue's own evidence for it."""

    code: Code
    source: str | None = None
    name: str | None = None
    reason: str | None = None
    message: str | None = None
    clock: Clock = NEVER
    stale: bool = False


class Verdict(msgspec.Struct, frozen=True, gc=False):
    phase: Phase
    code: Code
    attention: Attention
    # The fact that decided the code.
    evidence: Fact
    inactive: Fact | None
    blocker: Fact | None
    disruption: Fact | None
    stale: bool
    resource: str | None
    awaiting_admission: bool
    concurrent_parent: bool
    variant: bool

    @property
    def primary_condition(self) -> str | None:
        return self.evidence.name if self.evidence.source == "condition" else None

    @property
    def outcome(self) -> str | None:
        return _OUTCOMES.get(self.evidence.reason or "") if self.phase is FINISHED else None

    @property
    def decision(self) -> str:
        return _DECISIONS.get(self.code, "unsatisfied")


_OUTCOMES = {
    "Succeeded": "succeeded",
    "Failed": "failed",
    "FailedToStart": "failed",
    "AdmissionChecksRejected": "failed",
}
_DECISIONS = {
    Code.ADMITTED: "satisfied",
    Code.FINISHED: "satisfied",
    Code.DEACTIVATED: "held",
    Code.DEACTIVATED_BY_KUEUE: "held",
    Code.ON_HOLD: "held",
    Code.ADMISSION_GATED: "held",
    Code.PREEMPTION_GATED: "held",
    Code.DEACTIVATION_PENDING: "unknown",
    Code.NO_DECISION: "unknown",
    Code.QUOTA_RESERVED: "unknown",
}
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
_SWITCHED_OFF = Fact(Code.DEACTIVATED, "spec", "active")


def _fact(code: Code, condition: Condition) -> Fact:
    reason, message = shared(condition.reason) or None, shared(condition.message) or None
    return Fact(code, "condition", shared(condition.type), reason, message, condition.clock, condition.stale)


def classify(shape: Shape, conditions: Conditions) -> Verdict:
    true = conditions.true
    disruption = _disruption(conditions) if "Evicted" in true or "Preempted" in true else None
    inactive = blocker = resource = None
    if "Finished" in true:
        phase, evidence = FINISHED, _fact(Code.FINISHED, true["Finished"])
    else:
        phase = ADMITTED if "Admitted" in true else QUOTA_RESERVED if "QuotaReserved" in true else PENDING
        inactive = _inactive(shape, conditions)
        if inactive:
            evidence = inactive
        elif phase is PENDING:
            blocker, resource = _pending_blocker(shape, conditions)
            evidence = disruption if disruption and _adds_nothing(blocker, conditions) else blocker
        else:
            blocker = _reserved_blocker(conditions) if phase is QUOTA_RESERVED else None
            standing_eviction = disruption if "Evicted" in true else None
            evidence = standing_eviction or blocker or _holding(phase, conditions)

    code = evidence.code
    ambiguous = (shape.concurrent_parent and code is Code.NO_DECISION) or (
        "Evicted" in true and code is Code.DEACTIVATED and not _this_deactivation(shape, conditions)
    )
    left_out = inactive or shape.variant or shape.deleting or not shape.local_queue
    return Verdict(
        phase=phase,
        code=code,
        attention=Attention.UNKNOWN if ambiguous else ATTENTION_OF_CODE[code],
        evidence=evidence,
        inactive=inactive,
        blocker=blocker,
        disruption=disruption,
        # spec.active is the present truth, however old the condition that tells who set it.
        stale=evidence.stale and (inactive is None or shape.active),
        resource=resource,
        awaiting_admission=not left_out and (phase is PENDING or phase is QUOTA_RESERVED),
        concurrent_parent=shape.concurrent_parent,
        variant=shape.variant,
    )


def _holding(phase: Phase, conditions: Conditions) -> Fact:
    if phase is ADMITTED:
        return _fact(Code.ADMITTED, conditions.true["Admitted"])
    return _fact(Code.QUOTA_RESERVED, conditions.true["QuotaReserved"])


def _disruption(conditions: Conditions) -> Fact:
    if preempted := conditions.true.get("Preempted"):
        return _fact(Code.PREEMPTED, preempted)
    evicted = conditions.true["Evicted"]
    return _fact(_EVICTIONS.get(evicted.reason, Code.EVICTED), evicted)


def _inactive(shape: Shape, conditions: Conditions) -> Fact | None:
    target = conditions.true.get("DeactivationTarget")
    if not shape.active:
        if target:
            return _fact(Code.DEACTIVATED_BY_KUEUE, target)
        evicted = _this_deactivation(shape, conditions)
        if evicted is None:
            return _SWITCHED_OFF
        names_a_cause = evicted.reason not in _PLAIN_DEACTIVATIONS or "deactivated due to" in evicted.message
        return _fact(Code.DEACTIVATED_BY_KUEUE if names_a_cause else Code.DEACTIVATED, evicted)
    if target:
        return _fact(Code.DEACTIVATION_PENDING, target)
    reservation = conditions.all.get("QuotaReserved")
    if reservation and reservation.reason == "OnHold" and reservation.status != "True":
        return _fact(Code.ON_HOLD, reservation)
    return None


def _this_deactivation(shape: Shape, conditions: Conditions) -> Condition | None:
    """The standing eviction, if it is a deactivation and no reactivation came after it."""
    evicted, requeued = conditions.true.get("Evicted"), conditions.true.get("Requeued")
    if evicted is None or not evicted.reason.startswith(_PLAIN_DEACTIVATIONS):
        return None
    if requeued is None or requeued.reason != "Reactivated":
        return evicted
    if evicted.observed_generation and requeued.observed_generation:
        return evicted if evicted.observed_generation > requeued.observed_generation else None
    return evicted if shape.evicted_last else None


def _check(conditions: Conditions, state: str, code: Code) -> Fact | None:
    """The oldest check in that state."""
    check = next((check for check in conditions.checks if check.state == state), None)
    if check is None:
        return None
    # A check has no generation of its own. It is as old as the reservation that it was asked about.
    reservation = conditions.all.get("QuotaReserved")
    stale = reservation is not None and reservation.stale
    return Fact(code, "admission_check", shared(check.name), state, check.message or None, check.clock, stale)


def _reserved_blocker(conditions: Conditions) -> Fact | None:
    check = (
        _check(conditions, "Rejected", Code.CHECK_REJECTED)
        or _check(conditions, "Retry", Code.CHECKS_PENDING)
        or _check(conditions, "Pending", Code.CHECKS_PENDING)
    )
    admitted = conditions.false("Admitted")
    # NoReservation is left over from before the quota was reserved.
    if check or admitted is None or admitted.reason.startswith("NoReservation"):
        return check
    return _fact(_NOT_ADMITTED.get(admitted.reason, Code.UNRECOGNIZED), admitted)


def _pending_blocker(shape: Shape, conditions: Conditions) -> tuple[Fact, str | None]:
    """What holds it back, and the resource that is to blame."""
    if shape.checks and (rejected := _check(conditions, "Rejected", Code.CHECK_REJECTED)):
        return rejected, None
    requeued = conditions.false("Requeued")
    if requeued and requeued.reason in _NOT_REQUEUED:
        return _fact(_NOT_REQUEUED[requeued.reason], requeued), None
    reservation = conditions.all.get("QuotaReserved")
    if reservation is None:
        return _UNEVALUATED, None
    gated = reservation.reason == "AdmissionGated"
    if gated and shape.gated:
        return _fact(Code.ADMISSION_GATED, reservation), None
    # The gate's condition outlives the attempt that met it. The messages agree only during that attempt.
    gate = conditions.true.get("BlockedOnPreemptionGates")
    if gate and (gated or gate.message == reservation.message):
        return _fact(Code.PREEMPTION_GATED, gate), None
    reading = read_condition(reservation.reason, reservation.message)
    return _fact(reading.code, reservation), reading.resource


def _adds_nothing(blocker: Fact, conditions: Conditions) -> bool:
    """Kueue has not looked at the Workload since it was evicted."""
    if blocker.code is Code.NO_DECISION:
        return True
    eviction = conditions.true.get("Evicted") or conditions.true["Preempted"]
    return blocker.code is Code.UNRECOGNIZED and (blocker.message or "") == eviction.message
