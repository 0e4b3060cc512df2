"""The stage that finds each job's troubles, and when each trouble series began."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from kueue_exporter.kube.informer.objects import Need, SourceHealth
from kueue_exporter.model.cardinality import Labels, label_groups
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.findings import Finding, Series
from kueue_exporter.model.job import POD_GROUP, Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.troubles import (
    GOES_ON_THROUGH,
    NEED_THE_QUEUES,
    OF_PODS,
    OF_THE_QUEUE,
    ORDINARY,
    TROUBLES,
    QueueState,
    began,
    has_troubles_of_its_own,
    keeps_its_own_time,
    slow_checks,
    troubles_of,
)
from kueue_exporter.model.verdicts import Group, Verdict
from kueue_exporter.state.memory import Clocks, Gap, SeriesClock, SourceHistory

# last_over_time ignores stale markers, so an alert resolves at once only on a 0.
_ZERO_SECONDS = 300
_HELD_WITHOUT_QUEUES = NEED_THE_QUEUES | {Trouble.NEED_ACTION}
_BEFORE_THE_FIRST_LIST = Gap(0, 0)
_UNKNOWN_QUEUE = QueueState(known=False, stale=True)
_NO_CLOCKS: Mapping[Trouble, float] = {}

# When a job's trouble began, with its name, by which replicas agree in a tie.
_Start = tuple[float, str, Job]


def advance_clocks(
    before: Clocks,
    sources: Collection[SourceHealth],
    findings: Iterable[Finding],
    scheduler: SchedulerResult | None,
    max_groups: int,
    now: float,
) -> Clocks:
    """`sources` are all that this scheduler's troubles can rest on."""
    essential = (source for source in sources if source.need is Need.ESSENTIAL)
    # A job's trouble is not known for sure before its queues have been listed.
    started = before.sources or all(source.up_or_absent or source.problem for source in essential)
    history = _note_sources(before.sources, sources, now)
    stage = _Stage(before if before.sources else Clocks(), history, now)
    stage.time_findings(findings)
    if scheduler:
        stage.time_jobs(scheduler, max_groups)
    if not started:
        return Clocks(stage.of_jobs)
    return Clocks(stage.of_jobs, stage.no_longer_found(scheduler, max_groups) | stage.found, history)


def counts_after(trouble: Trouble) -> float:
    return TROUBLES[trouble].duration if trouble in ORDINARY else -math.inf


def _note_sources(
    before: Mapping[int, SourceHistory], sources: Collection[SourceHealth], now: float
) -> dict[int, SourceHistory]:
    history = {}
    for source in sources:
        last = before.get(source.id)
        if source.up_or_absent:
            gap = last.last_gap if last and last.current else Gap(now, last.seen if last else 0)
            history[source.id] = SourceHistory(now, True, gap)
        else:
            history[source.id] = (last or SourceHistory(0, False, Gap(0, 0)))._replace(current=False)
    return history


class _Stage:
    def __init__(self, before: Clocks, history: Mapping[int, SourceHistory], now: float) -> None:
        self.found: dict[Series, SeriesClock] = {}
        self.of_jobs: dict[int, Mapping[Trouble, float]] = {}
        # The troubles of many jobs begin at the same evaluation.
        self._shared: dict[object, Mapping[Trouble, float]] = {}
        self._before = before
        self._history = history
        self._now = now

    def time_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            sources = _ids(finding.sources)
            gap, stamped = self._gap_just_ended(sources), min(finding.since or 0, self._now)
            for series in finding.series:
                first_list = gap and not gap.start and stamped
                since = stamped if first_list else max(self._running_since(series) or self._now, stamped)
                clock = SeriesClock(since, sources, finding.jobs or None, _nameable(finding))
                if other := self.found.get(series) if finding.jobs else None:
                    clock = other if other.since <= since else clock
                    clock = clock._replace(jobs=(other.jobs or 0) + finding.jobs)
                self.found[series] = clock

    def time_jobs(self, scheduler: SchedulerResult, max_groups: int) -> None:
        sources = {trouble: _ids(scheduler.sources(trouble)) for trouble in Trouble}
        if self._before.sources:
            gaps = {trouble: gap for trouble in Trouble if (gap := self._gap_just_ended(sources[trouble]))}
        else:
            gaps = dict.fromkeys(Trouble, _BEFORE_THE_FIRST_LIST)
        unseen = {trouble for trouble in OF_PODS if not self._are_current(sources[trouble])}
        labelled, _ = scheduler.fold(label_groups(scheduler.groups.values()), max_groups)
        for labels, group in ((labels, group) for labels, groups in labelled.items() for group in groups):
            queue = _UNKNOWN_QUEUE
            with scheduler.bugs.of(scheduler.jobs, group.jobs[0]):
                queue = scheduler.queue_state(group.verdict)
            held = _HELD_WITHOUT_QUEUES | unseen if queue.stale else unseen
            starts = self._time_group(scheduler, group, queue, gaps, held if scheduler.jobs.up else None)
            for trouble, each in starts.items():
                for series, within in _by_series(trouble, each, group, labels, queue, self._now).items():
                    self._add_jobs(series, within, sources[trouble])
        self._share_queue_clocks(gaps)

    def _time_group(
        self,
        scheduler: SchedulerResult,
        group: Group,
        queue: QueueState,
        gaps: Mapping[Trouble, Gap],
        held: Collection[Trouble] | None,
    ) -> dict[Trouble, list[_Start]]:
        """`held` are the troubles that cannot be seen now, and may well go on. None stands for all."""
        starts: defaultdict[Trouble, list[_Start]] = defaultdict(list)
        verdict, now, usual = group.verdict, self._now, None
        for job in group.jobs:
            identity = job.identity
            clocks = kept = self._before.of_jobs.get(identity, _NO_CLOCKS)
            try:
                if has_troubles_of_its_own(job):
                    troubles = troubles_of(job, verdict, queue, now)
                    clocks = _clocks(job, troubles, kept, verdict, queue, now, gaps)
                else:
                    usual = dict.fromkeys(troubles_of(job, verdict, queue, now)) if usual is None else usual
                    if kept.keys() != usual.keys() or (gaps and usual):
                        clocks = _clocks(job, usual, kept, verdict, queue, now, gaps)
            except Exception as error:
                scheduler.bugs.add(scheduler.jobs, job, error)
            if held is not None:
                for trouble, since in clocks.items():
                    starts[trouble].append((since, job.name, job))
            if clocks is not kept and not (held is None and kept):
                both = {t: since for t, since in kept.items() if t in (held or ())} | dict(clocks)
                kept = self._shared.setdefault(tuple(both.items()), both)
            if kept:
                self.of_jobs[identity] = kept
        return starts

    def _add_jobs(self, series: Series, starts: list[_Start], sources: tuple[int, ...]) -> None:
        since, name, oldest = min(starts)
        latest, other = self._now - counts_after(series.trouble), self.found.get(series)
        count = sum([start <= latest for start, _, _ in starts]) + (other.jobs or 0 if other else 0)
        if other and isinstance(other.oldest, Job) and (other.since, other.oldest.name) < (since, name):
            since, oldest = other.since, other.oldest
        self.found[series] = SeriesClock(since, sources, count, oldest)

    def _share_queue_clocks(self, gaps: Mapping[Trouble, Gap]) -> None:
        """A fault of a ClusterQueue lasts while its jobs come and go."""
        earlier = [(s, c) for s, c in self._before.of_series.items() if not (c.cleared or s.trouble in gaps)]
        starts: dict[tuple[Trouble, str], float] = {}
        for series, clock in [*earlier, *self.found.items()]:
            if series.trouble in OF_THE_QUEUE:
                fault = series.trouble, series.cluster_queue
                starts[fault] = min(starts.get(fault, clock.since), clock.since)
        for series, clock in self.found.items():
            if since := starts.get((series.trouble, series.cluster_queue)):
                self.found[series] = clock._replace(since=since)

    def no_longer_found(self, scheduler: SchedulerResult | None, limit: int) -> dict[Series, SeriesClock]:
        """Zeros for the troubles that have cleared, and the clocks of those that cannot be seen."""
        of_queues = scheduler.sources(Trouble.BROKEN) if scheduler else ()
        # A cause that lay in a queue goes away by itself while the queues cannot be seen.
        queues_lost = any(source.listed and not source.up for source in of_queues)
        left, now = {}, self._now
        for series, clock in self._before.of_series.items():
            if series in self.found or now - (clock.cleared or now) >= _ZERO_SECONDS:
                continue
            sources = tuple(source for source in clock.sources if source in self._history)
            if queues_lost and series.trouble in _HELD_WITHOUT_QUEUES:
                sources = _ids(of_queues)
            if clock.cleared or not self._are_current(sources):
                left[series] = SeriesClock(clock.since, sources, clock.jobs, cleared=clock.cleared)
            else:
                left[series] = SeriesClock(now, sources, None if clock.jobs is None else 0, cleared=now)
        # Those that cleared last are at the end.
        return dict(list(left.items())[-limit:])

    def _are_current(self, sources: Iterable[int]) -> bool:
        return all(source in self._history and self._history[source].current for source in sources)

    def _gap_just_ended(self, sources: Iterable[int]) -> Gap | None:
        before = self._before.sources
        returned = (s for s in sources if self._are_current([s]) and not (s in before and before[s].current))
        return min((self._history[source].last_gap for source in returned), default=None)

    def _running_since(self, series: Series) -> float | None:
        clock = self._before.of_series.get(series)
        return clock.since if clock and not clock.cleared else None


def _clocks(
    job: Job,
    troubles: Iterable[Trouble],
    kept: Mapping[Trouble, float],
    verdict: Verdict,
    queue: QueueState,
    now: float,
    gaps: Mapping[Trouble, Gap],
) -> dict[Trouble, float]:
    """When each of its troubles began. `gaps` are those that have just ended, for the troubles they hid."""
    clocks = {}
    for trouble in troubles:
        since = kept.get(trouble, now)
        if gap := gaps.get(trouble):
            stamped = min(began(trouble, job, verdict, queue) or now, now)
            if stamped > gap.start:
                since = now if gap.start else stamped
        if verdict.awaited_since or (job.diagnosis.from_pods and keeps_its_own_time(trouble, verdict)):
            since = min(since, began(trouble, job, verdict, queue) or since)
        clocks[trouble] = since
    for trouble, other in GOES_ON_THROUGH.items():
        if trouble in kept and other in clocks and now - clocks[other] < TROUBLES[other].duration:
            clocks[trouble] = kept[trouble]
    return clocks


def _by_series(
    trouble: Trouble, starts: list[_Start], group: Group, labels: Labels, queue: QueueState, now: float
) -> dict[Series, list[_Start]]:
    if group.jobs[0].kind == POD_GROUP:
        return {Series(trouble, labels.namespace, queue=labels.cluster_queue): starts}
    series = Series(trouble, labels.namespace, labels.cluster_queue)
    if trouble is not Trouble.ADMISSION_CHECK_SLOW:
        return {series: starts}
    by_check: defaultdict[Series, list[_Start]] = defaultdict(list)
    for since, name, job in starts:
        # The same check can be listed twice in a file.
        checks = {each.name: each.since for each in slow_checks(job, group.verdict, queue, now)}
        for check, began_at in checks.items():
            by_check[series._replace(admission_check=check)].append((max(since, began_at), name, job))
    return by_check


def _ids(sources: Iterable[SourceHealth]) -> tuple[int, ...]:
    return tuple(source.id for source in sources)


def _nameable(finding: Finding) -> Finding | None:
    """Without its sources, which would keep a whole snapshot in memory."""
    return dataclasses.replace(finding, sources=()) if finding.detail else None
