"""Each job's timeline, carried from one evaluation to the next.

A job that has only waited has no entry: its status tells the start, and what held it up is kept once for
all the jobs of its LocalQueue.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from kueue_exporter.engine.ended import Endings
from kueue_exporter.model.codes import ADMITTED, FINISHED, Code, Detail
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.timeline import Step, StepName, Timeline, cut_at, extended, from_status, is_admitted
from kueue_exporter.model.verdicts import NO_TIME, Verdict
from kueue_exporter.state.steps import NewSteps

# A kind of job, a namespace, a LocalQueue and a code.
_Line = tuple[str, str, str, str]
# Each cause or detail with the time from which it held. Empty where the code says it all.
_Reasons = tuple[tuple[int, str], ...]
# A job's kind, namespace and name.
_Name = tuple[str, str, str]
_MOST_REASONS = 20
# These add nothing to a job's code, or say nothing of what it waits for.
_NO_REASON = (
    None,
    Detail.QUOTA_IN_USE,
    Detail.PREEMPTION_LOOP,
    Detail.PODS_STARTING,
    Detail.READINESS_MISCOUNTED,
    Detail.GPUS_IDLE,
)


@dataclass(frozen=True)
class Timelines:
    # By `Job.identity`.
    of_jobs: Mapping[int, Timeline] = field(default_factory=dict)
    reasons: Mapping[_Line, _Reasons] = field(default_factory=dict)
    # Admitted, and not yet seen to run.
    starting: frozenset[_Name] = frozenset()
    # Those of the jobs that have just ended stay for one evaluation, in which they are recorded.
    leaving: frozenset[int] = frozenset()

    def of(self, job: Job, until: int = NO_TIME) -> Timeline:
        timeline = self.of_jobs.get(job.identity) or from_status(job)
        return cut_at(self.with_reasons(timeline, job.kind, job.namespace, job.local_queue), until)

    def up_to_now(self, job: Job, scheduler: SchedulerResult) -> Timeline:
        """Of a job that is still there, with what its verdict and its Pods add to what has been seen."""
        timeline, verdict = self.of(job), scheduler.verdict_of(job)
        last, reason = timeline.steps[-1], _reason_of(verdict)
        if verdict.phase is ADMITTED and (since := scheduler.running_since(job)):
            return extended(timeline, Step(since, StepName.RUNNING)) if is_admitted(timeline) else timeline
        if verdict.phase is ADMITTED and verdict.detail not in _NO_REASON:
            return extended(timeline, Step(last.at, StepName.WAITING, verdict.detail or ""))
        if (
            verdict.phase is not ADMITTED
            and reason
            and (last.name, last.reason) == (StepName.WAITING, verdict.code)
        ):
            return replace(timeline, steps=(*timeline.steps[:-1], replace(last, reason=reason)))
        return timeline

    def with_reasons(self, timeline: Timeline, kind: str, namespace: str, local_queue: str) -> Timeline:
        """Its last wait, split by what has held up such jobs since."""
        wait = timeline.steps[-1]
        reasons = self.reasons.get((kind, namespace, local_queue, wait.reason))
        if wait.name is not StepName.WAITING or not reasons:
            return timeline
        first = [reason for at, reason in reasons if at <= wait.at][-1:] or [""]
        spans = [(wait.at, first[0]), *(each for each in reasons if each[0] > wait.at)]
        steps = (replace(wait, at=at, reason=reason or wait.reason) for at, reason in spans)
        return extended(replace(timeline, steps=timeline.steps[:-1]), *steps)


def advance_timelines(
    before: Timelines, new: NewSteps, schedulers: Sequence[SchedulerResult], endings: Endings, now: int
) -> Timelines:
    by_kind = {each.kind: each for each in schedulers}
    timelines, starting = dict(before.of_jobs), set(before.starting)
    for identity in before.leaving:
        timelines.pop(identity, None)
    unsettled = {each.job.identity: each.job for each in endings.reported.held}
    ending = {job.identity: job for job in endings.due} | unsettled

    gone = {job.uid: job for job in ending.values()}
    for identity, noted in new.noted.items():
        job = noted.before
        known = timelines.get(identity) or from_status(job)
        known = before.with_reasons(known, job.kind, job.namespace, job.local_queue)
        steps = [_with_preemptor(step, by_kind[job.kind], gone) for step in noted.steps]
        timelines[identity] = extended(known, *steps)
        if any(step.name is StepName.ADMITTED for step in steps):
            starting.add((job.kind, job.namespace, job.name))
    # The reasons of a line go with its last job.
    for identity in (new.deleted & ending.keys()) - new.noted.keys():
        timelines[identity] = before.of(ending[identity])

    for job, wait in _held_up_after_admission(schedulers, now):
        known = timelines.get(identity := job.identity) or from_status(job)
        if known.steps[-1].reason != wait.reason and is_admitted(known):
            # Of one that has not been watched, as in `up_to_now`: it did not begin when the exporter did.
            unwatched = identity not in timelines and known.steps[-1].name is StepName.WAITING
            timelines[identity] = extended(known, replace(wait, at=known.steps[-1].at) if unwatched else wait)
            starting.add((job.kind, job.namespace, job.name))
    starting = {each for each in starting if _is_still_starting(by_kind[each[0]], *each[1:], timelines)}

    leaving = (new.deleted | ending.keys()) - unsettled.keys()
    reasons = _reasons(before.reasons, schedulers, now)
    return Timelines(timelines, reasons, frozenset(starting), frozenset(leaving))


def _held_up_after_admission(schedulers: Sequence[SchedulerResult], now: int) -> Iterator[tuple[Job, Step]]:
    for scheduler in schedulers:
        for verdict, group in scheduler.groups.items():
            if verdict.phase is ADMITTED and verdict.detail and verdict.detail not in _NO_REASON:
                wait = Step(now, StepName.WAITING, verdict.detail)
                yield from ((job, wait) for job in group.jobs)


def _is_still_starting(
    scheduler: SchedulerResult, namespace: str, name: str, timelines: dict[int, Timeline]
) -> bool:
    """Adds the step once it runs."""
    job = scheduler.get(name, namespace)
    if job is None or job.diagnosis.code is not Code.ADMITTED:
        return False
    if job.diagnosis.from_pods and job.diagnosis.from_pods.detail not in _NO_REASON:
        return True
    if (since := scheduler.running_since(job)) and (known := timelines.get(job.identity)):
        timelines[job.identity] = extended(known, Step(since, StepName.RUNNING))
    return not since and scheduler.pods(job) is not None


def _reason_of(verdict: Verdict) -> str:
    return verdict.cause or ("" if verdict.detail in _NO_REASON else verdict.detail or "")


def _reasons(
    before: Mapping[_Line, _Reasons], schedulers: Sequence[SchedulerResult], now: int
) -> dict[_Line, _Reasons]:
    found: defaultdict[_Line, set[str]] = defaultdict(set)
    for scheduler in schedulers:
        for verdict in scheduler.groups:
            if verdict.phase not in (ADMITTED, FINISHED):
                line: _Line = scheduler.kind, verdict.namespace, verdict.local_queue, verdict.code
                found[line].add(_reason_of(verdict))
    reasons = {}
    for line, each in found.items():
        # Where the jobs of a line differ, only their code is true of them all.
        reason, known = each.pop() if len(each) == 1 else "", before.get(line, ())
        if reason != (known[-1][1] if known else ""):
            known = (*known[1 - _MOST_REASONS :], (now, reason))
        if known:
            reasons[line] = known
    return reasons


def _with_preemptor(step: Step, scheduler: SchedulerResult, gone: Mapping[str, Job]) -> Step:
    """By name, while it is still there."""
    if step.name is not StepName.EVICTED or not step.subject:
        return step
    other = gone.get(step.subject) or scheduler.with_uid(step.subject)
    return replace(step, subject=f"{other.namespace}/{other.name}") if other else step
