"""A job's path from submitted to running, and the step at which it stands."""

from enum import StrEnum, auto

from kueue_exporter.model.codes import QUEUE_FAULTS, Cause, Code, Detail, Phase
from kueue_exporter.model.job import POD_GROUP, Admission, Job
from kueue_exporter.present.rows import Row


class Step(StrEnum):
    SUBMITTED = "Submitted"
    QUEUED = "Queued"
    QUOTA = "Quota"
    CHECKS = "Checks"
    ADMITTED = "Admitted"
    SCHEDULED = "Pods scheduled"
    RUNNING = "Running"
    FINISHED = "Finished"


class State(StrEnum):
    DONE = auto()
    CURRENT = auto()
    AHEAD = auto()
    # The exporter cannot see whether it got there.
    UNSEEN = auto()


_NOT_QUEUED = {
    *(Code.LOCAL_QUEUE_MISSING, Code.CLUSTER_QUEUE_MISSING, Code.NAMESPACE_NOT_ELIGIBLE),
    *(Code.LOCAL_QUEUE_INACTIVE, Code.CLUSTER_QUEUE_INACTIVE, Code.INVALID_WORKLOAD),
    *(Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING, Code.ON_HOLD),
    *(Code.ADMISSION_GATED, Code.REQUEUE_BACKOFF, Cause.LOCAL_QUEUE_DELETED, Cause.QUEUE_STOPPED),
    *QUEUE_FAULTS,
}
_NOT_SCHEDULED = {
    *(Detail.PODS_MISSING, Detail.PODS_REFUSED, Detail.PODS_GATED, Detail.UNSCHEDULABLE),
    *(Detail.NO_MATCHING_NODE, Detail.POD_TOO_LARGE, Detail.NODES_UNAVAILABLE, Detail.NODE_TAINT),
    *(Detail.NODES_FRAGMENTED, Detail.NODES_FULL),
}
_FOR_CHECKS = (Code.CHECKS_PENDING, Code.CHECK_REJECTED)
# KAI has no admission: it binds the Pods itself.
_OF_KUEUE_ALONE = (Step.CHECKS, Step.ADMITTED)
_NO_NODE = (Code.NO_MATCHING_FLAVOR, Code.TOPOLOGY_PLACEMENT_FAILED)


def steps_of(job: Job, row: Row) -> list[dict[str, str]]:
    path = [step for step in Step if not (row.kind == POD_GROUP and step in _OF_KUEUE_ALONE)]
    if row.phase == Phase.FINISHED:
        # A finished job does not say how far it got, unless it succeeded.
        got_to = Step.ADMITTED if job.diagnosis.was_admitted else Step.SUBMITTED
        reached, rest = Step.RUNNING if row.outcome == "succeeded" else got_to, State.UNSEEN
        states = [State.DONE] * (path.index(reached) + 1)
        states += [rest] * (len(path) - len(states) - 1) + [State.CURRENT]
    else:
        path.remove(Step.FINISHED)
        current = _current_step(row, job.admission)
        unseen = current is Step.ADMITTED and row.phase == Phase.ADMITTED
        states = [State.DONE] * path.index(current) + [State.CURRENT]
        states += [State.UNSEEN if unseen else State.AHEAD] * (len(path) - len(states))
    return [{"step": step, "state": state} for step, state in zip(path, states, strict=True)]


def _current_step(row: Row, admission: Admission | None) -> Step:
    if row.phase == Phase.ADMITTED:
        unbound = (
            row.detail == Detail.VOLUME_UNAVAILABLE
            and row.pods
            and not all(pod.node for pod in row.pods.not_running)
        )
        if unbound or row.detail in _NOT_SCHEDULED:
            return Step.SCHEDULED
        seen = row.pods is not None or row.kind == POD_GROUP or (admission is not None and admission.ready)
        return Step.RUNNING if seen and row.code == Code.ADMITTED else Step.ADMITTED
    if row.code in _FOR_CHECKS:
        return Step.CHECKS
    if row.phase == Phase.QUOTA_RESERVED:
        return Step.ADMITTED
    if row.kind == POD_GROUP and (row.code in _NO_NODE or row.detail in _NOT_SCHEDULED):
        return Step.SCHEDULED
    return Step.QUEUED if (row.cause or row.code) in _NOT_QUEUED else Step.QUOTA
