"""What a NAME stands for, whether `explain` and `wait` ask a cluster or a running exporter."""

import re
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import Code
from kueue_exporter.model.failure import FAILED, SUCCEEDED
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.timeline import StepName
from kueue_exporter.present.queries import Target, find_target
from kueue_exporter.present.rows import (
    FailureRow,
    Row,
    UnqueuedRow,
    failure_row,
    shown_explanation,
    unqueued_rows,
)
from kueue_exporter.present.viewer import shown

_JOB_FAILED = re.compile(
    r"BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy|(Max)?Failed(Indexes(Exceeded)?|Jobs)|\w+JobFailed"
)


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
    running: bool = False
    # It has failed, and the watch of its Pods has not yet told why.
    awaits_its_pods: bool = False


@dataclass(frozen=True)
class GoneJob:
    """A Workload that succeeded or failed, and was deleted, in the last few minutes."""

    name: str
    uid: str
    outcome: str
    summary: str
    advice: str
    failure: FailureRow | None
    seconds_ago: float
    awaits_its_pods: bool
    was_admitted: bool = False


@dataclass(frozen=True)
class LastAdmission:
    """It may have been undone since."""

    at: int
    seconds_ago: float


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
    why = result.kueue.unqueued.why_no_workload(target.owner_kind or "", target.name, namespace)
    return shown(why or _failed_and_gone(result, target, namespace))


def _failed_and_gone(result: Result, target: Target, namespace: str | None) -> str:
    """Events outlive a job by an hour."""
    events = (
        each
        for each in result.kueue.cluster.events.records()
        if _JOB_FAILED.fullmatch(each.reason)
        and namespace in (None, each.namespace)
        and target.names(each.kind, each.name)
    )
    last = max(events, key=attrgetter("last_seen"), default=None)
    if last is None or last.kind == "Pod":
        return ""
    said = quoted(f"{last.reason}: {last.message}".rstrip(".: "))
    return f"An Event says that {last.kind} {last.name} failed at {format_time(last.last_seen)} ({said})."


def nothing_for(target: Target, namespace: str | None, why: str = "", unread: bool = False) -> str:
    within = f" in namespace {namespace}" if namespace else ""
    among = " among those that could be read" if unread else ""
    return f"there is no {target.job_kind or WORKLOAD} for {target}{within}{among}" + (why and f". {why}")


def state_of_workload(result: Result, row: Row, job: Job) -> WorkloadState:
    kueue, own = result.kueue, job.diagnosis
    progress = kueue.never_starts(job), _is_running(kueue, job), _awaits_its_pods(result, job)
    return WorkloadState(row, own.was_admitted, own.deleting, *progress)


def last_admission(result: Result, target: Target, namespace: str, now: float) -> LastAdmission | None:
    """None for an owner with several Workloads, which must all be admitted at once."""
    jobs = find_target(result.kueue, target, namespace)
    steps = result.timelines.of(jobs[0]).steps if len(jobs) == 1 else ()
    times = [step.at for step in steps if step.name is StepName.ADMITTED and not step.reason]
    return LastAdmission(times[-1], now - times[-1]) if times else None


def gone_job(result: Result, target: Target, namespace: str | None, uid: str = "") -> GoneJob | None:
    """The last that the name meant, or else the one with this uid."""
    for _, job, at in reversed(result.snapshot.endings):
        if job.kind != WORKLOAD or namespace not in (None, job.namespace):
            continue
        if job.uid == uid if uid else target.matches(job):
            ended = result.kueue.postmortems.ended(job, int(at), seen=True, gone=True)
            if ended.outcome not in (SUCCEEDED, FAILED):
                return None
            words = shown_explanation(ended.explain())
            failure = failure_row(ended.failure) if ended.failure else None
            ago, awaits = max(result.now - at, 0), _awaits_its_pods(result, job)
            ran = job.diagnosis.was_admitted or job.diagnosis.code is Code.ADMITTED
            return GoneJob(
                job.name, job.uid, ended.outcome, words.summary, words.advice, failure, ago, awaits, ran
            )
    return None


def _is_running(scheduler: SchedulerResult, job: Job) -> bool:
    own = job.diagnosis
    if own.code is not Code.ADMITTED or job.admission is None:
        return False
    if job.admission.ready and not own.pods_not_ready:
        return True
    pods = scheduler.pods(job)
    return pods is not None and pods.running >= max(pods.expected, 1)


def _awaits_its_pods(result: Result, job: Job) -> bool:
    cluster = result.kueue.cluster
    unread = cluster.is_read and not (cluster.pods.attempted and cluster.events.attempted)
    return job.diagnosis.outcome == FAILED and (unread or result.kueue.postmortems.awaits_its_pods(job))


def target_to_wait_for(name: str) -> Target:
    target = Target.parse(name)
    # Not KAI's job of that name, which Kueue never admits, but the owner of a Workload.
    return Target("podgroup", target.name) if target.job_kind == POD_GROUP else target


def job_to_wait_for(scheduler: SchedulerResult, target: Target, namespace: str) -> Job | None:
    """An owner with several Workloads is admitted, or running, once they all are."""
    jobs = find_target(scheduler, target, namespace)
    waiting = next((job for job in jobs if job.diagnosis.code is not Code.ADMITTED), None)
    return waiting or min(jobs, key=partial(_is_running, scheduler), default=None)
