"""What a NAME stands for, whether `explain` and `wait` ask a cluster or a running exporter."""

from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.present.queries import Target, find_target
from kueue_exporter.present.rows import Row, UnqueuedRow, unqueued_rows
from kueue_exporter.present.viewer import shown


class Named(NamedTuple):
    jobs: list[Job]
    unqueued: list[UnqueuedRow]


@dataclass(frozen=True)
class WorkloadState:
    """All that `wait` needs to know of a Workload."""

    row: Row
    was_admitted: bool
    deleting: bool
    never_starts: bool


def look_up(result: Result, target: Target, namespace: str | None) -> Named:
    return Named(
        [job for scheduler in result.schedulers for job in find_target(scheduler, target, namespace)],
        [
            row
            for row in unqueued_rows(result, [namespace] if namespace else None)
            if target.names(row.kind, row.name)
        ],
    )


def why_none(result: Result, target: Target, namespace: str | None) -> str:
    """A sentence on why the object has no job. Empty where we cannot tell."""
    return shown(result.kueue.unqueued.why_no_workload(target.owner_kind or "", target.name, namespace) or "")


def nothing_for(target: Target, namespace: str | None, why: str = "", unread: bool = False) -> str:
    within = f" in namespace {namespace}" if namespace else ""
    among = " among those that could be read" if unread else ""
    return f"there is no {target.job_kind or WORKLOAD} for {target}{within}{among}" + (why and f". {why}")


def state_of_workload(result: Result, row: Row, job: Job) -> WorkloadState:
    return WorkloadState(
        row, job.diagnosis.was_admitted, job.diagnosis.deleting, result.kueue.never_starts(job)
    )


def target_to_wait_for(name: str) -> Target:
    target = Target.parse(name)
    # Not KAI's job of that name, which Kueue never admits, but the owner of a Workload.
    return Target("podgroup", target.name) if target.job_kind == POD_GROUP else target


def job_to_wait_for(scheduler: SchedulerResult, target: Target, namespace: str) -> Job | None:
    """An owner with several Workloads is admitted once they all are."""
    jobs = find_target(scheduler, target, namespace)
    return min(jobs, key=lambda job: job.diagnosis.code is Code.ADMITTED, default=None)
