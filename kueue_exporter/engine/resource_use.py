"""What the jobs used between two Results, and how long each evicted job had run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import FINISHED, PENDING, Attention, Code, Detail
from kueue_exporter.model.job import Amounts, Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.state.meter import IDLE, INACTIVE, RUNNING, WAITING, Reading, Turn

# In place of a state, for the running time in which a GPU is idle.
NOT_USED = "unused"


class Use(NamedTuple):
    namespace: str
    cluster_queue: str
    resource: str
    state: str
    reason: str


class Run(NamedTuple):
    """Of one admission. Time in which it stood idle is counted as that, and not again as lost."""

    admitted: int | None
    seconds: float
    running: bool


def state_of(verdict: Verdict) -> str | None:
    """None for jobs that are not counted. A variant stands for its parent, which is."""
    if verdict.variant or verdict.has_workload or verdict.phase is FINISHED:
        return None
    if verdict.phase is PENDING:
        return None if verdict.attention is Attention.PAUSED or verdict.code in INACTIVE else WAITING
    pods_run = verdict.cause is None or verdict.detail is Detail.READINESS_MISCOUNTED
    return RUNNING if verdict.code is Code.ADMITTED and pods_run else IDLE


def uses_of(scheduler: SchedulerResult) -> Iterator[Use]:
    for verdict, group in scheduler.groups.items():
        if verdict.phase is not FINISHED:
            yield from (use for use, _ in _uses(verdict, group.requests.items()))


def _uses(verdict: Verdict, requests: Iterable[tuple[str, int]]) -> Iterator[tuple[Use, int]]:
    if state := state_of(verdict):
        reason = "" if state is RUNNING else verdict.detail or verdict.cause or verdict.code
        for resource, amount in requests:
            yield Use(verdict.namespace, verdict.cluster_queue, resource, state, reason), amount


def use_between(
    before: SchedulerResult, after: SchedulerResult, reading: Reading, seconds: float
) -> dict[Use, float]:
    """In thousandths times seconds. A job keeps its verdict until it changes, or until the next Result."""
    used: defaultdict[Use, float] = defaultdict(float)

    def add(verdict: Verdict, requests: Iterable[tuple[str, int]], seconds: float) -> None:
        for use, amount in _uses(verdict, requests):
            used[use] += amount * seconds

    for verdict, group in before.groups.items():
        if verdict.phase is not FINISHED:
            add(verdict, group.requests.items(), seconds)
    corrections: defaultdict[tuple[Verdict, Amounts], float] = defaultdict(float)
    for (namespace, name), (first, last) in reading.changed.items():
        if old := before.get(name, namespace):
            corrections[before.verdict_of(old), old.requests] -= reading.at - first
        if new := after.get(name, namespace):
            corrections[after.verdict_of(new), new.requests] += reading.at - last
    for (verdict, requests), correction in corrections.items():
        add(verdict, requests, correction)
    for spell, lasted in reading.spells.items():
        behind = after.queue_behind(spell.namespace, spell.local_queue) if spell.state is WAITING else ""
        for resource, amount in spell.requests:
            use = Use(spell.namespace, behind or spell.cluster_queue, resource, spell.state, spell.reason)
            used[use] += amount * lasted
    return used


def unused_between(
    before: Result, after: Result, scheduler: SchedulerResult, earliest: float
) -> dict[Use, float]:
    """The idle time that has been proved since. Busy jobs get a 0, so that their series are there."""
    unused: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for job, use in scheduler.uses.items():
        if job.diagnosis.has_workload:
            continue
        seconds = 0.0
        if use.idle_since is not None:
            last, until = (
                before.memory.idle_times.get(job.identity),
                after.memory.idle_times[job.identity].until,
            )
            seconds = max(until - max(use.idle_since, last.until if last else 0, earliest), 0)
        for amounts, lasted in ((use.busy, 0.0), (use.idle, seconds)):
            for resource, amount in amounts:
                unused[job.namespace, job.cluster_queue, resource] += amount * lasted
    return {Use(*whose, NOT_USED, ""): amount for whose, amount in unused.items()}


def evicted_after(runs: Mapping[int, Run], reading: Reading, seconds: float) -> Iterator[tuple[Turn, float]]:
    """Each eviction of a job that had run, with for how long. `runs` are as of the last Result."""
    counted: set[int] = set()
    for eviction in reading.evictions:
        run = None if eviction.identity in counted else runs.get(eviction.identity)
        counted.add(eviction.identity)
        ran = run.seconds + run.running * (seconds - (reading.at - eviction.at)) if run else eviction.seconds
        if ran > 0:
            yield eviction, ran


def advance_runs(
    runs: Mapping[int, Run], after: SchedulerResult, reading: Reading, seconds: float
) -> dict[int, Run]:
    advanced, evicted = {}, {eviction.identity for eviction in reading.evictions}
    for verdict, group in after.groups.items():
        running = state_of(verdict) is RUNNING
        for job in group.jobs if verdict.code is Code.ADMITTED else ():
            identity, admitted = job.identity, job.diagnosis.evidence.since
            run = runs.get(identity)
            if run and run.admitted == admitted and identity not in evicted:
                ran = run.seconds + run.running * seconds
            elif changed := reading.changed.get((job.namespace, job.name)):
                ran = running * (reading.at - changed[1])
            else:
                ran = _ran_unseen(job, after) if running else 0
            advanced[identity] = Run(admitted, ran, running)
    return advanced


def _ran_unseen(job: Job, scheduler: SchedulerResult) -> float:
    """Nobody saw it start, so only the run that its Pods or its conditions show counts."""
    own = job.diagnosis
    admitted = own.evidence.since or own.since or scheduler.now
    ready = job.reservation.ready_since if job.reservation else 0
    return max(scheduler.now - max(admitted, scheduler.running_since(job) or ready), 0)
