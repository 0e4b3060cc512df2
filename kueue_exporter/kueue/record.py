"""All that is kept of a Workload. Pure, like the verdict."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from kueue_exporter.base.codes import Code
from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.kueue import requests
from kueue_exporter.kueue.causes import Cause
from kueue_exporter.kueue.requests import Amounts
from kueue_exporter.kueue.verdict import ADMITTED, FINISHED, HOLDING_QUOTA, Conditions, Verdict, classify
from kueue_exporter.kueue.wire import Workload

if TYPE_CHECKING:
    from kueue_exporter.kueue.groups import Group

_OUT_OF_LINE = frozenset({Code.ADMISSION_GATED, Code.NAMESPACE_NOT_ELIGIBLE})
_RESTART_THE_AGE = ("PodsReadyTimeout", "AdmissionCheck")


@dataclass(frozen=True)
class PodsReadyTimeouts:
    """Kueue's `waitForPodsReady` settings in seconds. They are not on the Workload."""

    start: float | None = None
    recovery: float | None = None


class Record(msgspec.Struct, eq=False, gc=False):
    """Once it has been read, only `group` ever changes."""

    namespace: str
    name: str
    uid: str
    owner_kind: str
    owner_name: str
    local_queue: str
    # Where Kueue last reserved quota for it.
    reserved_in: str
    created: int | None
    priority: int | None
    verdict: Verdict
    # A cause that the Workload shows by itself.
    own_cause: Cause | None
    since: int | None
    deadline: float | None
    requeue_count: int
    was_admitted: bool
    amounts: Amounts = ()
    # For each pod set, the least with which it could start. Only while it is pending.
    minimums: tuple[Amounts, ...] = ()
    # Eviction reasons with their counts.
    evictions: tuple[tuple[str, int], ...] = ()
    # Name, state and since of the admission checks that are in play.
    checks: tuple[tuple[str, str, int], ...] = ()
    in_line: bool = False
    # Kueue orders a line by priority, and then by this.
    queued_since: int = 0
    # Kind and name of every owner, where there are several, as in a group of pods.
    owners: tuple[tuple[str, str], ...] = ()
    # Where the ledger has counted it.
    group: "Group | None" = None


def read_workload(timeouts: PodsReadyTimeouts, workload: Workload) -> Record:
    metadata, spec, status = workload.metadata, workload.spec, workload.status
    conditions = Conditions(workload)
    verdict = classify(workload, conditions)
    created = parse_time(metadata.creation_timestamp)
    own_cause, since, deadline = _own_cause(workload, verdict, conditions, timeouts)
    owner_kind = owner_name = ""
    for owner in metadata.owner_references:
        if owner.controller or not owner_name:
            owner_kind, owner_name = owner.kind, owner.name
    was_admitted = (
        "Admitted" in conditions.true
        or status.accumulated_past_execution_time_seconds is not None
        or status.accumulated_past_exexcution_time_seconds is not None
    )
    # By position: Python makes a call with this many keywords through a dict, which is slow.
    record = Record(
        shared(metadata.namespace),
        metadata.name,
        metadata.uid,
        shared(owner_kind[:MAX_NAME_LENGTH]),
        owner_name[:MAX_NAME_LENGTH],
        shared(spec.queue_name[:MAX_NAME_LENGTH]),
        shared(status.admission.cluster_queue[:MAX_NAME_LENGTH]),
        created,
        spec.priority,
        verdict,
        own_cause,
        since or created,
        deadline,
        status.requeue_state.count,
        was_admitted,
    )
    if len(metadata.owner_references) > 1:
        record.owners = tuple((shared(owner.kind), owner.name) for owner in metadata.owner_references)
    if verdict.phase is not FINISHED:
        _read_unfinished(record, workload, conditions)
    return record


def _read_unfinished(record: Record, workload: Workload, conditions: Conditions) -> None:
    status, verdict = workload.status, record.verdict
    if status.admission_checks:
        record.checks = _checks(workload, verdict, conditions)
    if status.scheduling_stats.evictions or record.requeue_count:
        record.evictions = _evictions(workload, conditions)
    if (status.requeue_state.requeue_at or record.checks) and record.own_cause is not Cause.PODS_NOT_READY:
        record.deadline = _retry_time(workload)
    if verdict.phase in HOLDING_QUOTA:
        record.amounts = requests.held(workload) or requests.requested(workload)[0]
        return
    record.amounts, record.minimums = requests.requested(workload)
    if _in_line(workload, verdict, conditions):
        record.in_line = True
        record.queued_since = (verdict.disruption and _requeued_at(conditions)) or record.created or 0


def _own_cause(
    workload: Workload, verdict: Verdict, conditions: Conditions, timeouts: PodsReadyTimeouts
) -> tuple[Cause | None, int | None, float | None]:
    """The cause, since when, and the end of the PodsReady countdown."""
    if workload.metadata.deletion_timestamp:
        return Cause.DELETION_BLOCKED, parse_time(workload.metadata.deletion_timestamp), None
    evicted = conditions.true.get("Evicted")
    if evicted and verdict.phase in HOLDING_QUOTA:
        return Cause.EVICTION_NOT_FINISHED, parse_time(evicted.last_transition_time), None
    since = verdict.evidence.since
    running = verdict.phase is ADMITTED and verdict.code is Code.ADMITTED
    pods = conditions.false("PodsReady") if running else None
    if pods is None:
        return None, since, None
    timeout, not_ready_since = timeouts.start, parse_time(pods.last_transition_time)
    if pods.reason == "WaitForRecovery":
        timeout, since = timeouts.recovery, not_ready_since
    elif pods.reason != "WaitForStart":
        since = max(since or 0, not_ready_since or 0)
    return Cause.PODS_NOT_READY, since, since + timeout if since and timeout else None


def _retry_time(workload: Workload) -> int | None:
    status = workload.status
    if status.requeue_state.requeue_at:
        return parse_time(status.requeue_state.requeue_at)
    latest = None
    for check in status.admission_checks:
        asked = parse_time(check.last_transition_time)
        if asked and check.state == "Retry" and check.requeue_after_seconds:
            latest = max(latest or 0, asked + check.requeue_after_seconds)
    return latest


def _evictions(workload: Workload, conditions: Conditions) -> tuple[tuple[str, int], ...]:
    status = workload.status
    if status.scheduling_stats.evictions:
        counts: dict[str, int] = {}
        for eviction in status.scheduling_stats.evictions:
            reason = eviction.reason[:MAX_NAME_LENGTH]
            counts[reason] = counts.get(reason, 0) + eviction.count
        return shared(tuple(counts.items()))
    # The count has no reason of its own. Kueue raises it for a PodsReady timeout, and for a check's retry.
    evicted = conditions.all.get("Evicted")
    by_check = any(check.state == "Retry" for check in status.admission_checks) or (
        evicted is not None and evicted.reason == "AdmissionCheck"
    )
    return (("AdmissionCheck" if by_check else "PodsReadyTimeout", status.requeue_state.count),)


def _checks(workload: Workload, verdict: Verdict, conditions: Conditions) -> tuple[tuple[str, str, int], ...]:
    if not workload.spec.active or verdict.variant:
        return ()
    # Kueue marks a check Pending from the start, but nobody runs it until quota is reserved.
    reservation = conditions.true.get("QuotaReserved")
    reserved_at = parse_time(reservation.last_transition_time) if reservation else None
    checks = []
    for check in workload.status.admission_checks:
        since = (
            parse_time(check.last_transition_time) or parse_time(workload.metadata.creation_timestamp) or 0
        )
        if check.state == "Pending":
            since = max(since, reserved_at or 0)
        if verdict.phase in HOLDING_QUOTA or check.state in ("Retry", "Rejected"):
            checks.append(
                (shared(check.name[:MAX_NAME_LENGTH]), shared(check.state[:MAX_NAME_LENGTH]), since)
            )
    return tuple(checks)


def _in_line(workload: Workload, verdict: Verdict, conditions: Conditions) -> bool:
    # One that is being deleted stays, since Kueue drops it only once it is gone.
    return not (
        verdict.inactive
        or verdict.variant
        or verdict.code in _OUT_OF_LINE
        or verdict.concurrent_parent  # Its variants stand in line for it.
        or workload.metadata.annotations.gated_by
        or conditions.false("Requeued")
        or "WaitingForReplacementPods" in conditions.true
    )


def _requeued_at(conditions: Conditions) -> int | None:
    evicted = conditions.true.get("Evicted")
    return (
        parse_time(evicted.last_transition_time) if evicted and evicted.reason in _RESTART_THE_AGE else None
    )
