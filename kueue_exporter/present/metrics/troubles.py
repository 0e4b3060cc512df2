"""The series that the alerts compare: how long each trouble has lasted."""

from collections.abc import Container, Iterator, Mapping

from kueue_exporter.base.metrics import Family, Metric, Sample
from kueue_exporter.base.text import printable, shorten
from kueue_exporter.engine.result import Result
from kueue_exporter.model.cardinality import take_turns
from kueue_exporter.model.codes import Code, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import ORDINARY, TROUBLE_RANK, TROUBLES
from kueue_exporter.present.rows import explanation_of
from kueue_exporter.present.viewer import shown
from kueue_exporter.state.memory import Clocks, Gap, SeriesClock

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
METRICS = (SECONDS, WORKLOADS, OLDEST)

# Time for passing states to clear, before an age that nobody watched grow may fire an alert.
_GRACE_AFTER_FIRST_LIST = 60
# Longer, since an outage may have kept the scheduler out too.
_GRACE_AFTER_OUTAGE = 120
_LONGEST_SUMMARY = 300


def collect_troubles(result: Result, down: Container[int], now: float) -> Iterator[Family]:
    """`down` has the ids of the sources that are not current now, whatever they were for the Result."""
    memory = result.memory
    seconds: list[Sample] = []
    counts: list[Sample] = []
    oldest: list[Sample] = []
    for clocks in (memory.kueue_clocks, memory.kaiwo_clocks, memory.kai_clocks, memory.failure_clocks):
        current = {
            source for source, history in clocks.sources.items() if history.current and source not in down
        }
        served = {own: clock for own, clock in clocks.of_series.items() if current.issuperset(clock.sources)}
        if not result.knows_gpu_use:
            # A 0 would resolve the alert at each failed query.
            served = {own: clock for own, clock in served.items() if own.trouble is not Trouble.GPUS_IDLE}
        named = _named(served, result.snapshot.settings.max_named_workloads)
        for own, clock in served.items():
            # Only here, so that a namespace keeps its clocks when its team changes.
            series = own._replace(team=result.snapshot.team_of(own.namespace))
            if clock.cleared:
                seconds.append((series, 0))
            elif not _is_unproven(own.trouble, clock, clocks, now):
                # Never 0, which means that the trouble has cleared.
                seconds.append((series, max(int(now - clock.since), 1)))
            if clock.jobs is not None and (clock.jobs or own.trouble not in ORDINARY):
                counts.append((series, clock.jobs))
            if clock.oldest and (own in named or isinstance(clock.oldest, Finding)):
                oldest.append(((*series, *_labels_of(result, clock.oldest)), 1))
    yield from (Family(SECONDS, seconds), Family(WORKLOADS, counts), Family(OLDEST, oldest))


def _named(served: Mapping[Series, SeriesClock], limit: int) -> set[Series]:
    wishes = (
        (series.namespace, (TROUBLE_RANK[series.trouble], clock.since, series), series)
        for series, clock in served.items()
        if clock.jobs and isinstance(clock.oldest, Job)
    )
    return set(take_turns(wishes, limit))


def _is_unproven(trouble: Trouble, clock: SeriesClock, clocks: Clocks, now: float) -> bool:
    gap = max((clocks.sources[source].last_gap for source in clock.sources), default=Gap(0, 0))
    if not gap.start:
        return clock.since < gap.end and now < gap.end + _GRACE_AFTER_FIRST_LIST
    came_due_unseen = gap.start - clock.since < TROUBLES[trouble].duration <= now - clock.since
    return came_due_unseen and now < gap.end + _GRACE_AFTER_OUTAGE


def _labels_of(result: Result, oldest: Job | Finding) -> tuple[str, ...]:
    if isinstance(oldest, Finding):
        names = "", oldest.subject.kind, oldest.subject.name, oldest.detail or ""
        return *names, _summary(oldest.explanation)
    scheduler = result.of_kind(oldest.kind)
    verdict = scheduler.verdict_of(oldest)
    # That it lacks quota says less than that it waits for a preemption.
    detail = None if verdict.code is Code.WAITING_FOR_PREEMPTION else verdict.detail
    summary = _summary(explanation_of(scheduler, oldest, verdict, quoting=False))
    return oldest.name, oldest.owner_kind, oldest.owner_name, detail or verdict.cause or verdict.code, summary


def _summary(explanation: Explanation) -> str:
    return shorten(printable(shown(explanation.summary)), _LONGEST_SUMMARY)
