"""All that follows from a Workload's shape. Pure, and shared by every Workload of that shape."""

from typing import Any, NamedTuple

import msgspec

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.base.sharing import remembered, shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.conditions import Conditions
from kueue_exporter.schedulers.kueue.shape import NEVER, Clock, Shape
from kueue_exporter.schedulers.kueue.verdict import FINISHED, HOLDING_QUOTA, PENDING, Phase, Verdict, classify

_OUT_OF_LINE = frozenset({Code.ADMISSION_GATED, Code.NAMESPACE_NOT_ELIGIBLE})
_RESTART_THE_AGE = ("PodsReadyTimeout", "AdmissionCheck")


class Countdown(NamedTuple):
    """Kueue's wait for the pods to be ready. It began with the later of two clocks."""

    recovery: bool
    clocks: tuple[Clock, Clock]


class CheckInPlay(NamedTuple):
    name: str
    state: str
    clock: Clock
    # Kueue marks a check Pending from the start, but nobody runs it until quota is reserved.
    not_before: Clock


class Stance(msgspec.Struct, frozen=True, eq=False, gc=False):
    """What decides its group. It has no free text, so that even Workloads of different shapes share one."""

    phase: Phase
    code: Code
    attention: Attention
    awaiting_admission: bool
    variant: bool
    # A cause that the Workload shows by itself.
    own_cause: Cause | None
    in_line: bool
    local_queue: str
    # Where Kueue last reserved quota for it.
    reserved_in: str


@remembered
def _stance_of(fields: tuple[Any, ...]) -> Stance:
    return Stance(*fields)


class Situation(msgspec.Struct, frozen=True, gc=False):
    verdict: Verdict
    stance: Stance
    # When the verdict or the cause began, unless that is a deletion or a countdown.
    since: Clock
    countdown: Countdown | None
    owner_kind: str
    requeue_count: int
    was_admitted: bool
    # Eviction reasons with their counts.
    evictions: tuple[tuple[str, int], ...]
    checks: tuple[CheckInPlay, ...]
    # Some evictions send it to the back of the line.
    requeued: Clock
    # Of the verdict's `inactive` or `blocker`, since it never has both, and of its `disruption`.
    hindered: Clock
    disrupted: Clock


@remembered
def situation_of(shape: Shape) -> Situation:
    conditions = Conditions(shape)
    verdict = classify(shape, conditions)
    own_cause, since, countdown = _own_cause(shape, verdict, conditions)
    unfinished = verdict.phase is not FINISHED
    evicted, hindrance = conditions.true.get("Evicted"), verdict.inactive or verdict.blocker
    return Situation(
        verdict=verdict,
        stance=_stance(shape, verdict, own_cause, conditions),
        since=since,
        countdown=countdown,
        owner_kind=shared(shape.owner_kind[:MAX_NAME_LENGTH]),
        requeue_count=shape.requeue_count,
        was_admitted=shape.ran_before or "Admitted" in conditions.true,
        evictions=_evictions(shape, conditions) if unfinished else (),
        checks=_checks(shape, verdict, conditions) if unfinished and shape.checks else (),
        requeued=evicted.clock if evicted and evicted.reason in _RESTART_THE_AGE else NEVER,
        hindered=hindrance.clock if hindrance else NEVER,
        disrupted=verdict.disruption.clock if verdict.disruption else NEVER,
    )


def _stance(shape: Shape, verdict: Verdict, own_cause: Cause | None, conditions: Conditions) -> Stance:
    of_verdict = (verdict.phase, verdict.code, verdict.attention, verdict.awaiting_admission, verdict.variant)
    in_line = verdict.phase is PENDING and _in_line(shape, verdict, conditions)
    queues = (shape.local_queue[:MAX_NAME_LENGTH], shape.reserved_in[:MAX_NAME_LENGTH])
    return _stance_of((*of_verdict, own_cause, in_line, *queues))


def _own_cause(
    shape: Shape, verdict: Verdict, conditions: Conditions
) -> tuple[Cause | None, Clock, Countdown | None]:
    since = verdict.evidence.clock
    if shape.deleting:
        return Cause.DELETION_BLOCKED, since, None
    evicted = conditions.true.get("Evicted")
    if evicted and verdict.phase in HOLDING_QUOTA:
        return Cause.EVICTION_NOT_FINISHED, evicted.clock, None
    pods = conditions.false("PodsReady") if verdict.code is Code.ADMITTED else None
    if pods is None:
        return None, since, None
    if pods.reason == "WaitForStart":
        countdown = Countdown(recovery=False, clocks=(since, NEVER))
    elif pods.reason == "WaitForRecovery":
        countdown = Countdown(recovery=True, clocks=(pods.clock, NEVER))
    else:
        countdown = Countdown(recovery=False, clocks=(since, pods.clock))
    return Cause.PODS_NOT_READY, since, countdown


def _evictions(shape: Shape, conditions: Conditions) -> tuple[tuple[str, int], ...]:
    if shape.evictions:
        counts: dict[str, int] = {}
        for eviction in shape.evictions:
            reason = eviction.reason[:MAX_NAME_LENGTH]
            counts[reason] = counts.get(reason, 0) + eviction.count
        return shared(tuple(counts.items()))
    if not shape.requeue_count:
        return ()
    # The count has no reason of its own. Kueue raises it for a PodsReady timeout, and for a check's retry.
    evicted = conditions.all.get("Evicted")
    by_check = any(check.state == "Retry" for check in conditions.checks) or (
        evicted is not None and evicted.reason == "AdmissionCheck"
    )
    return (("AdmissionCheck" if by_check else "PodsReadyTimeout", shape.requeue_count),)


def _checks(shape: Shape, verdict: Verdict, conditions: Conditions) -> tuple[CheckInPlay, ...]:
    if not shape.active or verdict.variant:
        return ()
    reservation = conditions.true.get("QuotaReserved")
    checks = [
        CheckInPlay(
            shared(check.name[:MAX_NAME_LENGTH]),
            shared(check.state[:MAX_NAME_LENGTH]),
            check.clock,
            reservation.clock if reservation and check.state == "Pending" else NEVER,
        )
        for check in conditions.checks
        if verdict.phase in HOLDING_QUOTA or check.state in ("Retry", "Rejected")
    ]
    return shared(tuple(checks))


def _in_line(shape: Shape, verdict: Verdict, conditions: Conditions) -> bool:
    # One that is being deleted stays, since Kueue drops it only once it is gone.
    return not (
        verdict.inactive
        or verdict.variant
        or verdict.code in _OUT_OF_LINE
        or verdict.concurrent_parent  # Its variants stand in line for it.
        or shape.gated
        or conditions.false("Requeued")
        or "WaitingForReplacementPods" in conditions.true
    )
