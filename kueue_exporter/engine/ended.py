"""The jobs that have finished or gone since the last evaluation."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from kueue_exporter.kube.resource import ALL_NAMESPACES
from kueue_exporter.model.codes import FINISHED
from kueue_exporter.model.failure import EndedJob
from kueue_exporter.model.job import POD_GROUP, Job
from kueue_exporter.nodes.postmortems import Postmortems
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.state.endings import Noted, ReportedEndings

Scheduler = KueueResult | KaiResult
# The watch of Pods may lag behind that of their job.
_SECONDS_FOR_THE_PODS = 3


class _Due(NamedTuple):
    postmortems: Postmortems
    job: Job
    noted: Noted
    gone: bool


class Endings:
    """`reported` is for the next evaluation. The jobs are examined only if someone asks for them."""

    def __init__(
        self, kueue: KueueResult, kai: KaiResult | None, log: Sequence[Noted], before: ReportedEndings
    ) -> None:
        schedulers: dict[str, Scheduler] = {each.kind: each for each in (kueue, kai) if each}
        self._due: list[_Due] = []
        news = list(takewhile(lambda each: each.number > before.number, reversed(log)))[::-1]
        lists = {
            (kind, namespace)
            for kind, scheduler in schedulers.items()
            for namespace, health in scheduler.jobs.health.items()
            if health.listed
        }
        found = _finished_in(lists - before.lists, schedulers, {each.job.identity for each in news})
        held, pods = [], kueue.cluster.pods
        awaits_the_list = kueue.cluster.is_read and not pods.attempted
        # A PodGroup can look finished more than once. Its last time counts.
        for noted in {each.job.identity: each for each in (*before.held, *found, *news)}.values():
            scheduler = schedulers[noted.job.kind]
            current = scheduler.jobs.get(noted.job.name, noted.job.namespace)
            gone = current is None or current.uid != noted.job.uid
            job = noted.job if current is None or gone else current
            if not _counts(job) or not (gone or job.diagnosis.phase is FINISHED):
                continue
            if awaits_the_list or _may_still_change(scheduler, job, noted, gone):
                held.append(noted)
            else:
                self._due.append(_Due(scheduler.postmortems, job, noted, gone))
        # More ended between two evaluations than the log holds.
        self.missed = news[0].number - before.number - 1 if news else 0
        number = news[-1].number if news else before.number
        self.reported = ReportedEndings(number, before.lists | lists, tuple(held))
        self._problems = kueue.jobs.problems

    @property
    def due(self) -> list[Job]:
        """The same jobs, unexamined."""
        return [each.job for each in self._due]

    @property
    def unrecorded(self) -> list[Job]:
        """Those, and the ones that are held for a later evaluation."""
        return [*self.due, *(each.job for each in self.reported.held)]

    @cached_property
    def jobs(self) -> Sequence[EndedJob]:
        ended = []
        for postmortems, job, noted, gone in self._due:
            with self._problems.describing(job.name, job.namespace):
                ended.append(postmortems.ended(job, int(noted.at), noted.number > 0, gone))
        return ended


def _finished_in(
    lists: set[tuple[str, str]], schedulers: Mapping[str, Scheduler], seen_to_end: set[int]
) -> Iterator[Noted]:
    for kind in sorted({kind for kind, _ in lists}):
        scheduler = schedulers[kind]
        for verdict, group in scheduler.groups.items():
            if verdict.phase is FINISHED and {(kind, ALL_NAMESPACES), (kind, verdict.namespace)} & lists:
                yield from (Noted(0, job, 0) for job in group.jobs if job.identity not in seen_to_end)


def _counts(job: Job) -> bool:
    """Each of the others is only a part of a job that another record stands for."""
    own = job.diagnosis
    return not (own.variant or own.has_workload or own.evidence.reason == "WorkloadSliceReplaced")


def _may_still_change(scheduler: Scheduler, job: Job, noted: Noted, gone: bool) -> bool:
    if job.kind == POD_GROUP:
        return not (gone or job.diagnosis.outcome) and scheduler.postmortems.may_be_retried(job)
    return scheduler.now - noted.at < _SECONDS_FOR_THE_PODS and scheduler.postmortems.awaits_its_pods(job)
