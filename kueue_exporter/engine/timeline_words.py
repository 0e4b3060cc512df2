"""A timeline in sentences. They quote nothing from the cluster."""

from typing import NamedTuple

from kueue_exporter.base.text import counted
from kueue_exporter.base.times import format_age
from kueue_exporter.model.codes import Cause, Code, Detail
from kueue_exporter.model.failure import DELETED, FAILED, SUCCEEDED, Failure, FailureReason
from kueue_exporter.model.mentions import job_name
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.timeline import PREEMPTED, UNSEEN, Step, StepName, Timeline, Totals, extended

_WAITS: dict[str, str] = {
    Code.NO_DECISION: "for the scheduler to come to it",
    Code.QUOTA_RESERVED: "for admission, with its quota reserved",
    Code.WAITING_FOR_PREEMPTION: "for the jobs that it preempted to stop",
    Code.CHECKS_PENDING: "for its admission checks",
    Code.WAITING_FOR_PODS_READY: "for the Pods of another Workload to be ready",
    Code.REQUEUE_BACKOFF: "for its backoff to end",
    Code.EXCEEDS_QUOTA: "because it asked for more than its quota allows",
    Code.TOPOLOGY_PLACEMENT_FAILED: "for room in its topology",
    Code.LOCAL_QUEUE_MISSING: "because its LocalQueue did not exist",
    Code.CLUSTER_QUEUE_MISSING: "because its queue did not exist",
    **dict.fromkeys((Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT), "to be admitted again"),
    **dict.fromkeys((Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE), "because it was deactivated"),
    Cause.PODS_NOT_READY: "for its Pods to be ready",
    Cause.QUEUE_STOPPED: "because its queue was stopped",
    Cause.REQUEST_EXCEEDS_CAPACITY: "because it asked for more than its queue can ever give",
    Cause.BEHIND_BLOCKED_HEAD: "behind a job that blocked its StrictFIFO queue",
    Cause.BEHIND_WAITING_HEAD: "behind the head of its StrictFIFO queue",
    Detail.QUOTA_LENT: "for quota that was lent to other queues",
    Detail.CONTROLLER_DOWN: "because Kueue's controller was down",
    Detail.PODS_TERMINATING: "for its Pods to stop",
    Detail.PODS_MISSING: "with Pods missing",
    Detail.IMAGE_PULL_FAILED: "because its image could not be pulled",
    Detail.CONTAINER_CRASHING: "because a container kept crashing",
}
_EVICTIONS = {
    "": "Evicted.",
    "PodsReadyTimeout": "Evicted by Kueue, because its Pods were not ready in time.",
    "AdmissionCheck": "Evicted by an admission check.",
    "ClusterQueueStopped": "Evicted, because its ClusterQueue was stopped.",
    "LocalQueueStopped": "Evicted, because its LocalQueue was stopped.",
    "NodeFailures": "Evicted by Kueue, because a node failed.",
    "DeactivatedDueToRequeuingLimitExceeded": "Evicted and deactivated by Kueue, after too many tries.",
    "DeactivatedDueToMaximumExecutionTimeExceeded": "Evicted and deactivated by Kueue, at its time limit.",
    "DeactivatedDueToAdmissionCheck": "Evicted and deactivated, because an admission check rejected it.",
    "Deactivated": "Evicted, because it was deactivated.",
}
_ENDINGS: dict[str | None, str] = {SUCCEEDED: "Succeeded.", FAILED: "Failed.", DELETED: "Deleted."}


class Told(NamedTuple):
    at: int
    step: str
    summary: str
    reason: str
    # Until the next step. None for what takes no time.
    seconds: int | None


def tell(timeline: Timeline, scheduler: SchedulerResult, until: int, over: bool) -> list[Told]:
    """Unless it is `over`, its last step still lasts."""
    told, steps = [], timeline.steps
    for index, step in enumerate(steps):
        is_last = index == len(steps) - 1
        seconds = max((until if is_last else steps[index + 1].at) - step.at, 0)
        if step.name is StepName.WAITING:
            verb = "Has waited" if is_last and not over else "Waited"
            summary = f"{verb} {format_age(seconds)}{_for_what(step)}."
        elif step.reason == UNSEEN:
            summary = "Its status does not say when it was admitted."
        elif step.name is StepName.OMITTED:
            only_waited = not (timeline.omitted.ran or timeline.omitted.evictions or step.subject)
            if only_waited and not is_last and steps[index + 1].name is StepName.ADMITTED:
                continue
            summary = _omitted(timeline.omitted, _preemptor(step, scheduler))
        else:
            summary = _sentence(step, scheduler)
        lasts = step.name in (StepName.WAITING, StepName.RUNNING)
        if (step.name, step.reason) != (StepName.ADMITTED, StepName.OMITTED):
            told.append(Told(step.at, str(step.name), summary, str(step.reason), seconds if lasts else None))
    return told


def tell_to_the_end(
    timeline: Timeline, scheduler: SchedulerResult, at: int, outcome: str | None, failure: Failure | None
) -> list[Told]:
    steps = extended(timeline, Step(at, StepName.ENDED)).steps
    end = Told(steps[-1].at, StepName.ENDED.value, _ending(outcome, failure), outcome or "", None)
    return [*tell(Timeline(steps[:-1], timeline.omitted), scheduler, end.at, over=True), end]


def _ending(outcome: str | None, failure: Failure | None) -> str:
    if failure is None or failure.reason is FailureReason.UNKNOWN:
        return _ENDINGS.get(outcome, "Finished.")
    code = f" {failure.exit_code}" if failure.reason is FailureReason.EXIT_CODE and failure.exit_code else ""
    return f"Failed: {failure.reason.replace('_', ' ')}{code}."


def _for_what(step: Step) -> str:
    if step.reason == Code.INSUFFICIENT_QUOTA:
        return f" for {step.subject} quota" if step.subject else " for quota"
    return f" {_WAITS[step.reason]}" if step.reason in _WAITS else f": {step.reason.replace('_', ' ')}"


def _sentence(step: Step, scheduler: SchedulerResult) -> str:
    if step.name is StepName.QUEUED:
        return f"Submitted to queue {step.subject}." if step.subject else "Submitted."
    if step.name is StepName.ADMITTED:
        return f"Admitted by {step.subject}." if step.subject else "Admitted."
    if step.name is StepName.RUNNING:
        return "Its Pods were running."
    if step.reason == PREEMPTED:
        return f"Preempted by {_preemptor(step, scheduler)}." if step.subject else "Preempted."
    return _EVICTIONS.get(step.reason, f"Evicted: {step.reason}.")


def _preemptor(step: Step, scheduler: SchedulerResult) -> str:
    namespace, _, name = step.subject.partition("/")
    if name:
        return job_name(namespace, name)
    other = scheduler.with_uid(step.subject) if step.subject else None
    return job_name(other.namespace, other.name) if other else step.subject and "a job that is gone"


def _omitted(omitted: Totals, preemptor: str) -> str:
    reasons = ", ".join(f"{reason or 'unknown'}: {count}" for reason, count in omitted.evictions)
    evictions = counted(sum(count for _, count in omitted.evictions), "time")
    waited, ran = format_age(omitted.waited), format_age(omitted.ran)
    return (
        f"In steps that are not listed, it waited {waited} and ran {ran}."
        + (reasons and f" It was evicted {evictions} ({reasons}).")
        + (preemptor and f" It was last preempted by {preemptor}.")
    )
