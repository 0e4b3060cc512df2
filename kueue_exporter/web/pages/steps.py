"""A job's path from submitted to running, and the step at which it stands."""

from enum import StrEnum, auto

from kueue_exporter.model.codes import HOLDING_QUOTA, QUEUE_FAULTS, Cause, Code, Detail, Phase
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Admission, Job
from kueue_exporter.model.timeline import StepName
from kueue_exporter.present.rows import Row


class Step(StrEnum):
    SUBMITTED = "Submitted"
    QUEUED = "Queued"
    QUOTA = "Quota"
    CHECKS = "Checks"
    ADMITTED = "Admitted"
    SCHEDULING = "Scheduling"
    STARTING = "Starting"
    RUNNING = "Running"
    STOPPING = "Stopping"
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
# These can come before or after a Pod has its node.
_EITHER = (Detail.VOLUME_UNAVAILABLE, Detail.UNEXPLAINED, Detail.PODS_STARTING)
_RUNS = (None, Detail.GPUS_IDLE, Detail.READINESS_MISCOUNTED, Detail.PREEMPTION_LOOP)
_FOR_CHECKS = (Code.CHECKS_PENDING, Code.CHECK_REJECTED)
# KAI has no admission: it binds the Pods itself.
_OF_KUEUE_ALONE = (Step.CHECKS, Step.ADMITTED)
_NO_NODE = (Code.NO_MATCHING_FLAVOR, Code.TOPOLOGY_PLACEMENT_FAILED)


def is_stopping(row: Row) -> bool:
    """It was evicted or deleted, and still holds its quota."""
    return row.phase in HOLDING_QUOTA and row.cause in (Cause.EVICTION_NOT_FINISHED, Cause.DELETION_BLOCKED)


def steps_of(row: Row, job: Job | None) -> list[dict[str, str]]:
    """Without `job`, it has left the cluster."""
    path = _path(row.kind)
    if row.phase == Phase.FINISHED or is_stopping(row):
        done = path.index(_furthest_step(row, job)) + 1
        states = [State.DONE] * done + [State.UNSEEN] * (len(path) - done) + [State.CURRENT]
        return _with_states([*path, Step.STOPPING if is_stopping(row) else Step.FINISHED], states)
    current = _current_step(row, job.admission if job else None)
    unseen = current is Step.ADMITTED and row.phase == Phase.ADMITTED
    return _standing_at(path, current, State.UNSEEN if unseen else State.AHEAD)


def steps_without_a_workload() -> list[dict[str, str]]:
    return _standing_at(_path(WORKLOAD), Step.QUEUED, State.AHEAD)


def _path(kind: str) -> list[Step]:
    left_out = (Step.STOPPING, Step.FINISHED, *(_OF_KUEUE_ALONE if kind == POD_GROUP else ()))
    return [step for step in Step if step not in left_out]


def _standing_at(path: list[Step], current: Step, rest: State) -> list[dict[str, str]]:
    done = path.index(current)
    return _with_states(path, [*[State.DONE] * done, State.CURRENT, *[rest] * (len(path) - done - 1)])


def _with_states(path: list[Step], states: list[State]) -> list[dict[str, str]]:
    return [{"step": step, "state": state} for step, state in zip(path, states, strict=True)]


def _furthest_step(row: Row, job: Job | None) -> Step:
    """As far as anything shows."""
    seen = {step.step for step in row.timeline or ()}
    if row.outcome == "succeeded" or StepName.RUNNING in seen:
        return Step.RUNNING
    if (row.failure and row.failure.node) or (row.pods and any(pod.node for pod in row.pods.not_running)):
        return Step.SCHEDULING
    if StepName.ADMITTED in seen or (job and job.diagnosis.was_admitted):
        return Step.QUOTA if row.kind == POD_GROUP else Step.ADMITTED
    return Step.SUBMITTED


def _current_step(row: Row, admission: Admission | None) -> Step:
    if row.phase == Phase.ADMITTED:
        return _step_after_admission(row, admission)
    if row.code in _FOR_CHECKS:
        return Step.CHECKS
    if row.phase == Phase.QUOTA_RESERVED:
        return Step.ADMITTED
    if row.kind == POD_GROUP and (row.code in _NO_NODE or row.detail in _NOT_SCHEDULED):
        return Step.SCHEDULING
    return Step.QUEUED if (row.cause or row.code) in _NOT_QUEUED else Step.QUOTA


def _step_after_admission(row: Row, admission: Admission | None) -> Step:
    pods = row.pods
    if row.detail in _NOT_SCHEDULED or (
        row.detail in _EITHER and pods and not all(pod.node for pod in pods.not_running)
    ):
        return Step.SCHEDULING
    if row.detail in (Detail.NODE_LOST, Detail.MAIN_CONTAINER_EXITED):
        return Step.RUNNING
    if row.detail not in _RUNS:
        return Step.STARTING
    if row.cause == Cause.PODS_NOT_READY and row.detail != Detail.READINESS_MISCOUNTED:
        # Without its Pods, nothing says whether they have nodes.
        return Step.STARTING if pods or row.kind == POD_GROUP else Step.ADMITTED
    seen = pods is not None or (admission is not None and admission.ready)
    return Step.RUNNING if row.kind == POD_GROUP or (seen and row.code == Code.ADMITTED) else Step.ADMITTED
