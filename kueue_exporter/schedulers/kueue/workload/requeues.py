"""What a Workload's status says of earlier attempts: evictions, retries and admission checks."""

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH, shorten
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition
from kueue_exporter.model.job import Check, Diagnosis, EarlierRuns
from kueue_exporter.model.troubles import PREEMPTIONS_IN_A_LOOP
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions, changed_at

_TIMEOUT = "PodsReadyTimeout"

_LONGEST_MESSAGE = 300


def was_admitted(workload: Workload, conditions: Conditions) -> bool:
    status = workload.status
    return (
        "Admitted" in conditions.true
        or status.accumulated_past_execution_time_seconds is not None
        or status.accumulated_past_exexcution_time_seconds is not None
    )


def sent_to_the_back(conditions: Conditions) -> int | None:
    """Some evictions give it a new place in the queue."""
    evicted = conditions.true.get("Evicted")
    return changed_at(evicted) if evicted and evicted.reason in (_TIMEOUT, "AdmissionCheck") else None


def requeued(conditions: Conditions) -> int | None:
    condition = conditions.true.get("Requeued")
    return changed_at(condition) if condition else None


def evictions(workload: Workload, conditions: Conditions) -> tuple[tuple[str, int], ...]:
    status = workload.status
    if status.scheduling_stats.evictions:
        counts: dict[str, int] = {}
        for eviction in status.scheduling_stats.evictions:
            reason = shared(eviction.reason[:MAX_NAME_LENGTH])
            counts[reason] = counts.get(reason, 0) + eviction.count
        return tuple(counts.items())
    if not status.requeue_state.count:
        return ()
    # The count has no reason of its own. Kueue raises it for a PodsReady timeout, and for a check's retry.
    evicted = conditions.all.get("Evicted")
    by_check = any(check.state == "Retry" for check in conditions.checks) or (
        evicted is not None and evicted.reason == "AdmissionCheck"
    )
    return (("AdmissionCheck" if by_check else _TIMEOUT, status.requeue_state.count),)


def earlier_runs(workload: Workload, conditions: Conditions) -> EarlierRuns | None:
    status, counts = workload.status, evictions(workload, conditions)
    ran = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    return EarlierRuns(ran or 0, counts) if ran or counts else None


def timed_out_since(
    evicted: Condition, conditions: Conditions, evictions: tuple[tuple[str, int], ...]
) -> int | None:
    if evicted.status == "True":
        timed_out = evicted.reason == _TIMEOUT
    else:
        # A new reservation overwrites the reason, and keeps the message.
        timed_out = "PodsReady timeout" in evicted.message or dict(evictions).keys() == {_TIMEOUT}
    pods = conditions.false("PodsReady")
    has_run = evicted.status != "True" and "Admitted" in conditions.true
    if not timed_out or (has_run and (pods is None or pods.reason == "WaitForRecovery")):
        return None
    return changed_at(pods or evicted)


def last_preempted(diagnosis: Diagnosis, conditions: Conditions) -> int:
    """0 unless it could be in a loop. Once it holds quota again, this is the time of that reservation."""
    if diagnosis.inactive or dict(diagnosis.evictions).get("Preempted", 0) < PREEMPTIONS_IN_A_LOOP:
        return 0
    condition = conditions.all.get("Preempted") or conditions.all.get("Evicted")
    return (changed_at(condition) if condition else None) or 0


def retry_time(workload: Workload) -> int | None:
    status = workload.status
    if status.requeue_state.requeue_at:
        return parse_time(status.requeue_state.requeue_at)
    latest = None
    for check in status.admission_checks:
        asked = parse_time(check.last_transition_time)
        if asked and check.state == "Retry" and check.requeue_after_seconds:
            latest = max(latest or 0, asked + check.requeue_after_seconds)
    return latest


def checks(workload: Workload, conditions: Conditions) -> tuple[Check, ...]:
    """Those in play. A check is Pending from the start, but nobody runs it until quota is reserved."""
    if not workload.spec.active:
        return ()
    reservation = conditions.true.get("QuotaReserved")
    holding = reservation or "Admitted" in conditions.true
    found = []
    for check in conditions.checks:
        if holding or check.state in ("Retry", "Rejected"):
            since = parse_time(check.last_transition_time) or parse_time(workload.metadata.creation_timestamp)
            not_before = changed_at(reservation) if reservation and check.state == "Pending" else None
            name, state = shared(check.name[:MAX_NAME_LENGTH]), shared(check.state[:MAX_NAME_LENGTH])
            said = shorten(check.message, _LONGEST_MESSAGE) if check.state == "Retry" else ""
            found.append(Check(name, state, max(since or 0, not_before or 0), said))
    return tuple(found)
