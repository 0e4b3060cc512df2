"""What one Workload alone says of itself. Pure: it reads no clock and no other object."""

from enum import StrEnum, auto

import msgspec

from kueue_exporter.base.codes import ATTENTION_OF_CODE, Attention, Code
from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition
from kueue_exporter.kueue.wire import GROUP, CheckState, Workload
from kueue_exporter.kueue.wordings import read_condition


class Phase(StrEnum):
    PENDING = auto()
    QUOTA_RESERVED = auto()
    ADMITTED = auto()
    FINISHED = auto()


# For code that runs on every event. Python 3.11 takes ten times as long to find a member in its enum.
PENDING, QUOTA_RESERVED, ADMITTED, FINISHED = Phase
HOLDING_QUOTA = frozenset({QUOTA_RESERVED, ADMITTED})
DISRUPTIONS = (Code.PREEMPTED, Code.PODS_READY_TIMEOUT, Code.EVICTED)


class Fact(msgspec.Struct, frozen=True, gc=False):
    """A code with Kueue's own evidence for it."""

    code: Code
    source: str | None = None
    name: str | None = None
    reason: str | None = None
    message: str | None = None
    since: int | None = None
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


class Conditions:
    """A Workload's conditions by type, so that their order cannot matter."""

    __slots__ = ("all", "generation", "true")

    def __init__(self, workload: Workload) -> None:
        self.generation = workload.metadata.generation
        self.all: dict[str, Condition] = {}
        self.true: dict[str, Condition] = {}
        for condition in workload.status.conditions:
            self.all[condition.type] = condition
            if condition.status == "True":
                self.true[condition.type] = condition

    def false(self, condition_type: str) -> Condition | None:
        condition = self.all.get(condition_type)
        return condition if condition and condition.status == "False" else None

    def fact(self, code: Code, condition: Condition) -> Fact:
        return Fact(
            code,
            "condition",
            shared(condition.type),
            shared(condition.reason) or None,
            shared(condition.message) or None,
            parse_time(condition.last_transition_time),
            0 < condition.observed_generation < self.generation,
        )


def classify(workload: Workload, conditions: Conditions) -> Verdict:
    metadata, true = workload.metadata, conditions.true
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
            blocker = _reserved_blocker(workload, conditions) if phase is QUOTA_RESERVED else None
            standing_eviction = disruption if "Evicted" in true else None
            evidence = standing_eviction or blocker or _holding(phase, conditions)

    code = evidence.code
    parent = metadata.labels.concurrent_parent in ("true", True)
    variant = False
    for owner in metadata.owner_references:
        variant = variant or (owner.kind == "Workload" and owner.api_version.startswith(f"{GROUP}/"))
    ambiguous = (parent and code is Code.NO_DECISION) or (
        "Evicted" in true and code is Code.DEACTIVATED and not _this_deactivation(conditions)
    )
    left_out = inactive or variant or metadata.deletion_timestamp or not workload.spec.queue_name
    return Verdict(
        phase=phase,
        code=code,
        attention=Attention.UNKNOWN if ambiguous else ATTENTION_OF_CODE[code],
        evidence=evidence,
        inactive=inactive,
        blocker=blocker,
        disruption=disruption,
        # spec.active is the present truth, however old the condition that tells who set it.
        stale=evidence.stale and (inactive is None or workload.spec.active),
        resource=resource,
        awaiting_admission=not left_out and (phase is PENDING or phase is QUOTA_RESERVED),
        concurrent_parent=parent,
        variant=variant,
    )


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
            return _SWITCHED_OFF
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
        newer = evicted.observed_generation > requeued.observed_generation
    else:
        evicted_at, reactivated_at = (parse_time(c.last_transition_time) or 0 for c in (evicted, requeued))
        newer = evicted_at > reactivated_at
    return evicted if newer else None


def _check(workload: Workload, conditions: Conditions, state: str, code: Code) -> Fact | None:
    checks = [check for check in workload.status.admission_checks if check.state == state]
    if not checks:
        return None
    check: CheckState = min(checks, key=lambda check: (check.last_transition_time, check.name))
    # A check has no generation of its own. It is as old as the reservation that it was asked about.
    reservation = conditions.all.get("QuotaReserved")
    stale = reservation is not None and conditions.fact(code, reservation).stale
    since = parse_time(check.last_transition_time)
    return Fact(code, "admission_check", shared(check.name), state, check.message or None, since, stale)


def _reserved_blocker(workload: Workload, conditions: Conditions) -> Fact | None:
    check = (
        _check(workload, conditions, "Rejected", Code.CHECK_REJECTED)
        or _check(workload, conditions, "Retry", Code.CHECKS_PENDING)
        or _check(workload, conditions, "Pending", Code.CHECKS_PENDING)
    )
    admitted = conditions.false("Admitted")
    # NoReservation is left over from before the quota was reserved.
    if check or admitted is None or admitted.reason.startswith("NoReservation"):
        return check
    return conditions.fact(_NOT_ADMITTED.get(admitted.reason, Code.UNRECOGNIZED), admitted)


def _pending_blocker(workload: Workload, conditions: Conditions) -> tuple[Fact, str | None]:
    """What holds it back, and the resource that is to blame."""
    if workload.status.admission_checks and (
        rejected := _check(workload, conditions, "Rejected", Code.CHECK_REJECTED)
    ):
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
