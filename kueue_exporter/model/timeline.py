"""What has happened to a job, step by step, and what its own status says of that."""

from enum import StrEnum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.codes import ADMITTED, FINISHED, Cause, Code, Detail
from kueue_exporter.model.failure import SUCCEEDED
from kueue_exporter.model.job import POD_GROUP, Job


class StepName(StrEnum):
    QUEUED = auto()
    WAITING = auto()
    ADMITTED = auto()
    RUNNING = auto()
    EVICTED = auto()
    ENDED = auto()
    # Stands for steps that were not seen, or were left out of a long timeline.
    OMITTED = auto()


class Step(msgspec.Struct, frozen=True, gc=False):
    at: int
    name: StepName
    # A wait's code, cause or detail, or the scheduler's reason for an eviction.
    reason: str = ""
    # The resource that was short, the queue that admitted it, or its preemptor as `Job.preemptor` has it.
    subject: str = ""
    # In thousandths, of an admission.
    devices: int = 0


class Totals(msgspec.Struct, frozen=True, gc=False):
    """Of some steps in a row."""

    waited: int = 0
    ran: int = 0
    # In thousandths.
    device_seconds: int = 0
    evictions: tuple[tuple[str, int], ...] = ()


_NOTHING = Totals()


class Timeline(msgspec.Struct, frozen=True, gc=False):
    steps: tuple[Step, ...]
    # Of those for which the one OMITTED step stands.
    omitted: Totals = _NOTHING


MOST_STEPS, _FIRST_STEPS_KEPT = 50, 10
# Every job waits a moment for the scheduler to look at it.
_BRIEF_SECONDS = 10
_BRIEF_WAITS = (
    Code.NO_DECISION,
    Code.QUOTA_RESERVED,
    Code.PREEMPTED,
    Code.EVICTED,
    Cause.PODS_NOT_READY,
    Detail.PODS_MISSING,
)
PREEMPTED = "Preempted"
# The reason of an OMITTED step for which not even the totals are known.
UNSEEN = "unseen"
# Each begins or ends a run.
_TURNS = (StepName.ADMITTED, StepName.EVICTED, StepName.OMITTED)
_LASTING = (StepName.WAITING, StepName.RUNNING)


def from_status(job: Job) -> Timeline:
    """All that can be told of a job that has not been watched."""
    own, earlier, created = job.diagnosis, job.earlier, job.created or job.diagnosis.since or 0
    queued = shared(Step(created, StepName.QUEUED, subject=job.local_queue or job.cluster_queue))
    steps, omitted = [queued], _NOTHING
    admission = admission_of(job)
    eviction = None if admission and not own.evicting else eviction_of(job)
    has_run = own.was_admitted or own.outcome == SUCCEEDED or job.kind == POD_GROUP
    if own.phase is FINISHED and has_run and not admission:
        return Timeline((*steps, Step(created, StepName.OMITTED, UNSEEN)))
    if earlier:
        # The status keeps only the last eviction, and the sum of the runs.
        until = admission.at if admission else eviction.at if eviction else own.since or created
        ran = min(earlier.seconds, max(until - created, 0))
        counts = dict(earlier.evictions)
        if eviction and eviction.reason in counts:
            counts[eviction.reason] -= 1
        evictions = tuple(each for each in counts.items() if each[1] > 0)
        omitted = Totals(max(until - created - ran, 0), ran, ran * _devices(job), evictions)
        steps.append(Step(created, StepName.OMITTED, subject=job.preemptor if admission else ""))
    now = wait_of(job, (own.blocker and own.blocker.since) or own.since or created)
    return extended(Timeline(tuple(steps), omitted), *filter(None, (admission, eviction, now)))


def admission_of(job: Job) -> Step | None:
    own = job.diagnosis
    if own.phase is ADMITTED and own.code is Code.ADMITTED:
        at = own.evidence.since or own.since or job.created
    elif own.phase is ADMITTED or (own.phase is FINISHED and own.was_admitted):
        at = job.reservation.since if job.reservation else None
    else:
        return None
    return Step(at, StepName.ADMITTED, "", job.cluster_queue, _devices(job)) if at else None


def eviction_of(job: Job) -> Step | None:
    """One that still stands."""
    own = job.diagnosis
    fact = own.disruption
    if not (own.code is Code.PREEMPTED or fact):
        return None
    at = (fact.since if fact else None) or own.since or 0
    if fact is None or fact.code is Code.PREEMPTED:
        return Step(at, StepName.EVICTED, PREEMPTED, job.preemptor)
    return Step(at, StepName.EVICTED, fact.reason or "")


def wait_of(job: Job, at: int) -> Step | None:
    own = job.diagnosis
    if own.phase is ADMITTED:
        return Step(at, StepName.WAITING, Cause.PODS_NOT_READY) if own.pods_not_ready else None
    return None if own.phase is FINISHED else Step(at, StepName.WAITING, own.code, own.resource or "")


def extended(timeline: Timeline, *more: Step) -> Timeline:
    """Times never go back, a step is not repeated, and the length is bounded."""
    steps = list(timeline.steps)
    for step in more:
        if step.name in _TURNS:
            steps = _up_to(steps, step.at)
        if _repeats(step, steps[-1]):
            continue
        at = max(step.at, steps[-1].at)
        if _was_brief(steps, at):
            steps.pop()
            if _repeats(step, steps[-1]):
                continue
        steps.append(step if step.at == at else shared(msgspec.structs.replace(step, at=at)))
    longer = Timeline(tuple(steps), timeline.omitted)
    return longer if len(steps) <= MOST_STEPS else _shortened(longer)


def _repeats(step: Step, last: Step) -> bool:
    same = step.reason == last.reason and step.name is last.name and step.subject == last.subject
    return same and step.name in _LASTING


def _was_brief(steps: list[Step], until: int) -> bool:
    """Its last step is a wait that tells nothing, as when Pods stop a moment before their job does."""
    last = steps[-1]
    if last.name is not StepName.WAITING:
        return False
    usual = last.reason in _BRIEF_WAITS or steps[-2].name is StepName.RUNNING
    return until - last.at < (_BRIEF_SECONDS if usual else 1)


def cut_at(timeline: Timeline, moment: int) -> Timeline:
    return Timeline(tuple(_up_to(list(timeline.steps), moment)), timeline.omitted)


def _up_to(steps: list[Step], moment: int) -> list[Step]:
    """Waits and runs are timed when they are seen, which can be after the cluster's time for a later step."""
    ran = False
    while steps[-1].at > moment and steps[-1].name in _LASTING:
        ran |= steps.pop().name is StepName.RUNNING
    return [*steps, Step(max(moment, steps[-1].at), StepName.RUNNING)] if ran else steps


def totals(timeline: Timeline, until: int) -> Totals:
    """A job runs from each admission to the next eviction, and waits the rest of the time."""
    steps, omitted = timeline.steps, timeline.omitted
    waited, ran, device_seconds = omitted.waited, omitted.ran, omitted.device_seconds
    evictions, admission = dict(omitted.evictions), None
    for step, end in zip(steps, (*(each.at for each in steps[1:]), until), strict=True):
        seconds = max(end - step.at, 0)
        if step.name is StepName.EVICTED:
            evictions[step.reason] = evictions.get(step.reason, 0) + 1
        if step.name in _TURNS:
            admission = step if step.name is StepName.ADMITTED else None
        if admission:
            ran, device_seconds = ran + seconds, device_seconds + seconds * admission.devices
        elif step.name is not StepName.OMITTED:
            waited += seconds
    return Totals(waited, ran, device_seconds, tuple(evictions.items()))


def is_admitted(timeline: Timeline) -> bool:
    turns = (step.name for step in reversed(timeline.steps) if step.name in _TURNS)
    return next(turns, None) is StepName.ADMITTED


def _shortened(timeline: Timeline) -> Timeline:
    """The first steps and the last stay. What is left out between them still counts in the totals."""
    steps = timeline.steps
    start = next((i for i, step in enumerate(steps) if step.name is StepName.OMITTED), _FIRST_STEPS_KEPT)
    end = len(steps) - (MOST_STEPS - _FIRST_STEPS_KEPT) // 2
    rest, before = steps[end:], Timeline(steps[:end], timeline.omitted)
    if is_admitted(before) and rest[0].name is not StepName.EVICTED:
        # Or the rest of that run would count as waiting.
        admission = next(step for step in reversed(before.steps) if step.name is StepName.ADMITTED)
        rest = (msgspec.structs.replace(admission, at=rest[0].at, reason=StepName.OMITTED), *rest)
    whole, kept = totals(before, rest[0].at), totals(Timeline(steps[:start]), steps[start].at)
    evictions = ((reason, count - dict(kept.evictions).get(reason, 0)) for reason, count in whole.evictions)
    omitted = Totals(
        whole.waited - kept.waited,
        whole.ran - kept.ran,
        whole.device_seconds - kept.device_seconds,
        tuple(each for each in evictions if each[1]),
    )
    return Timeline((*steps[:start], Step(steps[start].at, StepName.OMITTED), *rest), omitted)


def _devices(job: Job) -> int:
    held = job.reservation.usage if job.reservation else ()
    return whole_devices(job.requests or ((where.resource, amount) for where, amount in held))
