"""Finding jobs by a name, or a part of one, as a person types it."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from kueue_exporter.kube.informer.objects import AnyObjects
from kueue_exporter.model.codes import ATTENTION_RANK
from kueue_exporter.model.failure import FAILED
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.present.queries import means_kind


class Words(NamedTuple):
    """`NAME`, `KIND/NAME`, `NAMESPACE/NAME` or `NAMESPACE/KIND/NAME`, in lower case."""

    qualifiers: tuple[str, ...]
    name: str

    @classmethod
    def parse(cls, text: str) -> "Words":
        *qualifiers, name = (part.strip() for part in text.lower().split("/"))
        # As kubectl prints a kind: job.batch.
        return cls(tuple(each.partition(".")[0] for each in qualifiers if each), name)

    def match(self, namespace: str, kind: str, name: str) -> bool:
        return self.name in name and all(
            each == namespace or means_kind(each, kind) for each in self.qualifiers
        )


class Matches(NamedTuple):
    best: list[tuple[SchedulerResult, Job]]
    total: int


class _Match(NamedTuple):
    scheduler: SchedulerResult
    verdict: Verdict
    exact: bool


def search_jobs(
    schedulers: Sequence[SchedulerResult],
    sources: Iterable[AnyObjects],
    words: Words,
    namespaces: Collection[str] | None,
    limit: int,
) -> Matches:
    """Those of that very name, or with a Pod or owner of that name, come first. Then the worst and newest."""
    groups = [
        (scheduler, verdict, group)
        for scheduler in schedulers
        for verdict, group in scheduler.groups.items()
        if namespaces is None or verdict.namespace in namespaces
    ]
    found = {
        job: _Match(scheduler, verdict, words.name in (job.name, job.owner_name))
        for scheduler, verdict, group in groups
        for job in _containing(words, verdict.namespace, group.jobs)
    }
    # Joining jobs to their Pods costs far more, so it is done only where some other object has such a name.
    # Once the page is full, it must be that very name.
    is_like = str.__eq__ if len(found) >= limit else str.__contains__
    of_jobs = {scheduler.jobs.id for scheduler in schedulers if found}
    others = (source for source in sources if source.id not in of_jobs)
    likely = {where for source in others for where, name in source.names() if is_like(name, words.name)}
    for scheduler, verdict, group in groups:
        for job in filterfalse(found.__contains__, group.jobs) if verdict.namespace in likely else ():
            relatives = chain(job.owners, scheduler.relatives(job))
            if names := [name for kind, name in relatives if words.match(verdict.namespace, kind, name)]:
                found[job] = _Match(scheduler, verdict, words.name in names)

    def rank(job: Job) -> tuple[bool, int, bool, int]:
        _, verdict, exact = found[job]
        failed = job.diagnosis.outcome == FAILED
        return not exact, ATTENTION_RANK[verdict.attention], not failed, -(job.created or 0)

    return Matches(
        [(found[job].scheduler, job) for job in heapq.nsmallest(limit, found, key=rank)], len(found)
    )


def _containing(words: Words, namespace: str, jobs: Sequence[Job]) -> Sequence[Job]:
    part = words.name
    if part == namespace and not words.qualifiers:
        return jobs
    jobs = [job for job in jobs if part in job.name or part in job.owner_name]
    if not (jobs and words.qualifiers):
        return jobs
    kinds = {kind for job in jobs for kind in (job.kind, job.owner_kind)}
    meant = {kind for kind in kinds if words.match(namespace, kind, part)}
    return [
        job
        for job in jobs
        if (job.kind in meant and part in job.name) or (job.owner_kind in meant and part in job.owner_name)
    ]
