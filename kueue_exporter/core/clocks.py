"""How long each trouble has lasted, and the series that the alerts compare."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from kueue_exporter.base.metrics import Metric, Sample
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.base.text import printable, shorten
from kueue_exporter.core.codes import Attention, Code, Trouble
from kueue_exporter.core.job import POD_GROUP, GroupKey, Job
from kueue_exporter.core.job_clocks import TROUBLE_RANK, Gap, Start, counts_after, set_clocks
from kueue_exporter.core.limits import Labelled, Labels, label_groups, take_turns
from kueue_exporter.core.scheduler import Finding, Scheduler, Series, View
from kueue_exporter.core.settings import Settings
from kueue_exporter.core.troubles import (
    NEED_THE_QUEUES,
    OF_PODS,
    OF_THE_QUEUE,
    ORDINARY,
    TROUBLES,
    QueueState,
    slow_checks,
)
from kueue_exporter.kube.informer.store import AnyStore, Need

SECONDS = Metric(
    "trouble_seconds",
    Series._fields,
    "How long the oldest has been in this trouble. 0 for 5 minutes after it clears. "
    "Absent while a source that it needs is down.",
    combine=max,
)
WORKLOADS = Metric("trouble_workloads", Series._fields, "Workloads or PodGroups in this trouble, likewise.")
OLDEST = Metric(
    "trouble_oldest_info",
    (*Series._fields, "workload", "owner_kind", "owner_name", "reason", "summary"),
    "1 for the oldest of them. For descriptions only: --max-named-workloads limits it.",
    combine=None,
)
STALLED = Metric(
    "trouble_stalled_seconds",
    Labels._fields,
    "`trouble_seconds` of `stalled`, for each group of `workloads`. Absent as soon as it clears.",
    combine=max,
)
METRICS = (SECONDS, WORKLOADS, OLDEST, STALLED)

# last_over_time ignores stale markers, so an alert resolves at once only on a 0.
_ZERO_SECONDS = 300
# Time for passing states to clear, before an age that nobody watched grow may fire an alert.
_GRACE_AFTER_FIRST_LIST = 60
# Longer, since an outage may have kept the scheduler out too.
_GRACE_AFTER_OUTAGE = 120
_LONGEST_SUMMARY = 300
_HELD_WITHOUT_QUEUES = NEED_THE_QUEUES | {Trouble.NEED_ACTION}


def _is_current(store: AnyStore) -> bool:
    return store.up or store.installed is False


def _age(since: float, now: float) -> int:
    """Never 0, which means that the trouble has cleared."""
    return max(int(now - since), 1)


@dataclass(slots=True)
class _Clock:
    """One series."""

    since: float
    sources: tuple[AnyStore, ...]
    # None for a trouble that is not of jobs.
    count: int | None = None
    oldest: Job | None = None
    # The labels that name the oldest.
    info: tuple[str, ...] = ()
    cleared: float | None = None

    def is_younger_than(self, since: float, job: Job) -> bool:
        """In a tie the name decides, so that replicas agree."""
        return (since, job.name) < (self.since, self.oldest.name if self.oldest else "")


class Clocks:
    """The troubles of one scheduler, as of its last review."""

    def __init__(self, scheduler: Scheduler, settings: Settings) -> None:
        self._scheduler = scheduler
        self._settings = settings
        self._clocks: dict[Series, _Clock] = {}
        self._stalled_groups: dict[Series, dict[Labels, float]] = {}
        # The sources that were current at the last review, and those among them that had not been before.
        self._current: set[AnyStore] = set()
        self._returned: set[AnyStore] = set()
        self._last_seen: dict[AnyStore, float] = {}
        self._gaps: dict[AnyStore, Gap] = {}

    def samples(self, now: float, team_of: Callable[[str], str]) -> Iterator[tuple[Metric, Sample]]:
        current = {store for store in self._current if _is_current(store)}
        for own, clock in self._clocks.items():
            if not current.issuperset(clock.sources):
                continue
            # Only here, so that a namespace keeps its clocks when its team changes.
            series = own._replace(team=team) if (team := team_of(own.namespace)) else own
            if clock.cleared:
                yield SECONDS, (series, 0)
            elif not self._is_unproven(series.trouble, clock, now):
                yield SECONDS, (series, _age(clock.since, now))
                for labels, since in self._stalled_groups.get(own, {}).items():
                    yield STALLED, (labels, _age(since, now))
            if clock.count is not None and (clock.count or series.trouble not in ORDINARY):
                yield WORKLOADS, (series, clock.count)
            if clock.info:
                yield OLDEST, ((*series, *clock.info), 1)

    def review(self) -> Steps:
        now, stores = time.time(), [*self._scheduler.stores(), *self._scheduler.borrowed_stores()]
        essential = (store for store in stores if store.need is Need.ESSENTIAL)
        if not self._last_seen and not all(_is_current(store) or store.problem for store in essential):
            return  # A job's trouble is not known before its queues have been listed.
        self._note_sources(stores, now)
        found = self._of_findings(now)
        view = self._scheduler.view()
        if view and view.store.up:
            yield from self._review_jobs(view, found, now)
            yield from self._name_the_oldest(found)
        self._clocks = self._no_longer_found(found, stores, now) | found

    def _note_sources(self, stores: list[AnyStore], now: float) -> None:
        current = set(filter(_is_current, stores))
        self._current, self._returned = current, current - self._current
        self._gaps |= {store: Gap(now, self._last_seen.get(store, 0)) for store in self._returned}
        self._last_seen |= dict.fromkeys(current, now)
        for store in self._gaps.keys() - set(stores):
            del self._gaps[store], self._last_seen[store]

    def _gap_just_ended(self, sources: tuple[AnyStore, ...]) -> Gap | None:
        return min((self._gaps[store] for store in sources if store in self._returned), default=None)

    def _is_unproven(self, trouble: Trouble, clock: _Clock, now: float) -> bool:
        gap = max((self._gaps[store] for store in clock.sources), default=Gap(0, 0))
        if not gap.start:
            return clock.since < gap.end and now < gap.end + _GRACE_AFTER_FIRST_LIST
        came_due_unseen = gap.start - clock.since < TROUBLES[trouble].duration <= now - clock.since
        return came_due_unseen and now < gap.end + _GRACE_AFTER_OUTAGE

    def _running_since(self, series: Series) -> float | None:
        clock = self._clocks.get(series)
        return clock.since if clock and not clock.cleared else None

    def _of_findings(self, now: float) -> dict[Series, _Clock]:
        found: dict[Series, _Clock] = {}
        for finding in self._scheduler.findings():
            gap, stamped = self._gap_just_ended(finding.sources), min(finding.since or 0, now)
            for series in finding.series:
                first_list = gap and not gap.start and stamped
                since = stamped if first_list else max(self._running_since(series) or now, stamped)
                clock = _Clock(since, finding.sources, finding.jobs or None, info=_info_of(finding))
                if other := found.get(series) if finding.jobs else None:
                    clock = other if other.since <= since else clock
                    clock.count = (other.count or 0) + finding.jobs
                found[series] = clock
        return found

    def _review_jobs(self, view: View, found: dict[Series, _Clock], now: float) -> Steps:
        sources = {trouble: view.sources(trouble) for trouble in Trouble}
        gaps = {trouble: gap for trouble in Trouble if (gap := self._gap_just_ended(sources[trouble]))}
        unseen = {trouble for trouble in OF_PODS if not self._current.issuperset(sources[trouble])}
        copies = yield from view.copy_groups(lambda group: group.jobs.copy())
        groups = (
            (key, (key, jobs))
            for key, jobs in copies
            if key.attention is not Attention.NONE or key.detail or any(job.clocks for job in jobs)
        )
        labelled, _ = view.fold(label_groups(groups), self._settings.max_groups)
        stalled: defaultdict[Series, dict[Labels, float]] = defaultdict(dict)
        done = 0
        for labels, key, jobs in _in_steps(labelled):
            queue = view.queue_state(key)
            held = _HELD_WITHOUT_QUEUES | unseen if queue.stale else unseen
            for trouble, starts in set_clocks(view, jobs, key, queue, now, gaps, held).items():
                for series, each in _by_series(trouble, starts, key, labels, queue, now).items():
                    since, _, job = min(each)
                    clock = found.get(series)
                    if clock is None or clock.is_younger_than(since, job):
                        count = clock.count if clock else 0
                        clock = found[series] = _Clock(since, sources[trouble], count, job)
                    latest = now - counts_after(trouble)
                    clock.count = (clock.count or 0) + sum([start <= latest for start, _, _ in each])
                    if trouble is Trouble.STALLED:
                        stalled[series][labels] = min(since, stalled[series].get(labels, since))
            if (done := done + len(jobs)) >= OBJECTS_PER_STEP:
                done = 0
                yield
        view.index.reviewed = True
        self._stalled_groups = stalled
        self._share_queue_clocks(found, gaps)

    def _share_queue_clocks(self, found: dict[Series, _Clock], gaps: Mapping[Trouble, Gap]) -> None:
        earlier = [(s, c) for s, c in self._clocks.items() if not c.cleared and s.trouble not in gaps]
        starts: dict[tuple[Trouble, str], float] = {}
        for series, clock in [*earlier, *found.items()]:
            if series.trouble in OF_THE_QUEUE:
                fault = series.trouble, series.cluster_queue
                starts[fault] = min(starts.get(fault, clock.since), clock.since)
        for series, clock in found.items():
            clock.since = starts.get((series.trouble, series.cluster_queue), clock.since)

    def _name_the_oldest(self, found: dict[Series, _Clock]) -> Steps:
        wishes = (
            (s.namespace, (TROUBLE_RANK[s.trouble], c.since, s), c)
            for s, c in found.items()
            if c.count and c.oldest
        )
        chosen = take_turns(wishes, self._settings.max_named_workloads)
        for start in range(0, len(chosen), OBJECTS_PER_STEP):
            yield
            view = self._scheduler.view()
            for clock in chosen[start : start + OBJECTS_PER_STEP]:
                if (
                    view
                    and clock.oldest
                    and (job := view.store.get(clock.oldest.name, clock.oldest.namespace))
                ):
                    key = view.key_of(job)
                    summary = shorten(printable(view.explain(job, key, False).summary), _LONGEST_SUMMARY)
                    # That it lacks quota says less than that it waits for a preemption.
                    detail = None if key.code is Code.WAITING_FOR_PREEMPTION else key.detail
                    reason = detail or key.cause or key.code
                    clock.info = (job.name, job.owner_kind, job.owner_name, reason, summary)

    def _no_longer_found(
        self, found: dict[Series, _Clock], stores: list[AnyStore], now: float
    ) -> dict[Series, _Clock]:
        """Zeros for the troubles that have cleared, and the clocks of those that cannot be seen."""
        view = self._scheduler.view()
        # A cause that lay in a queue goes away by itself while the queues cannot be seen.
        queues_lost = view and any(each.listed and not each.up for each in view.sources(Trouble.BROKEN))
        left = {}
        for series, clock in self._clocks.items():
            if series in found or now - (clock.cleared or now) >= _ZERO_SECONDS:
                continue
            sources = tuple(store for store in clock.sources if store in stores)
            if view and queues_lost and series.trouble in _HELD_WITHOUT_QUEUES:
                sources = view.sources(Trouble.BROKEN)
            if clock.cleared or not self._current.issuperset(sources):
                left[series] = _Clock(clock.since, sources, clock.count, cleared=clock.cleared)
            else:
                left[series] = _Clock(now, sources, None if clock.count is None else 0, cleared=now)
        # Those that cleared last are at the end.
        return dict(list(left.items())[-self._settings.max_groups :])


def _info_of(finding: Finding) -> tuple[str, ...]:
    if not finding.detail:
        return ()
    summary = shorten(printable(finding.explanation.summary), _LONGEST_SUMMARY)
    return "", finding.subject.kind, finding.subject.name, finding.detail, summary


def _in_steps(labelled: Labelled[tuple[GroupKey, list[Job]]]) -> Iterator[tuple[Labels, GroupKey, list[Job]]]:
    for labels, members in labelled.items():
        for key, jobs in members:
            for start in range(0, len(jobs), OBJECTS_PER_STEP):
                yield labels, key, jobs[start : start + OBJECTS_PER_STEP]


def _by_series(
    trouble: Trouble, starts: list[Start], key: GroupKey, labels: Labels, queue: QueueState, now: float
) -> dict[Series, list[Start]]:
    if starts[0][2].kind == POD_GROUP:
        return {Series(trouble, key.namespace, queue=labels.cluster_queue): starts}
    series = Series(trouble, key.namespace, labels.cluster_queue)
    if trouble is not Trouble.ADMISSION_CHECK_SLOW:
        return {series: starts}
    by_check: defaultdict[Series, list[Start]] = defaultdict(list)
    for since, name, job in starts:
        # The same check can be listed twice in a file.
        for check, began_at in {each.name: each.since for each in slow_checks(job, key, queue, now)}.items():
            by_check[series._replace(admission_check=check)].append((max(since, began_at), name, job))
    return by_check
