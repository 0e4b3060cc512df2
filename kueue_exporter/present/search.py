"""Finding jobs by a name, or a part of one, as a person types it."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

from kueue_exporter.kube.informer.objects import AnyObjects
from kueue_exporter.model.codes import ATTENTION_RANK
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult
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


def search_jobs(
    schedulers: Sequence[SchedulerResult],
    sources: Iterable[AnyObjects],
    words: Words,
    namespaces: Collection[str] | None,
    limit: int,
) -> Matches:
    """Those of that very name come first, then the worst and newest."""
    found: list[tuple[SchedulerResult, Job]] = []
    for scheduler in schedulers:
        for verdict, group in scheduler.groups.items():
            if namespaces is None or verdict.namespace in namespaces:
                found += zip(repeat(scheduler), _containing(words, verdict.namespace, group.jobs))
    if not found:
        # Joining jobs to their Pods costs far more, so it is done only where some object has such a name.
        likely = {where for source in sources for where, name in source.names() if words.name in name}
        likely = likely if namespaces is None else likely.intersection(namespaces)
        found = list(
            islice(
                (
                    (scheduler, job)
                    for scheduler in schedulers
                    for job in _by_a_relative(scheduler, words, likely)
                ),
                limit,
            )
        )

    def rank(match: tuple[SchedulerResult, Job]) -> tuple[bool, int, int]:
        job = match[1]
        exact = words.name in (job.name, job.owner_name)
        return not exact, ATTENTION_RANK[job.diagnosis.attention], -(job.created or 0)

    return Matches(heapq.nsmallest(limit, found, key=rank), len(found))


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


def _by_a_relative(scheduler: SchedulerResult, words: Words, namespaces: Collection[str]) -> Iterator[Job]:
    """One of its Pods, or an owner further up."""
    for verdict, group in scheduler.groups.items():
        if verdict.namespace in namespaces:
            for job in group.jobs:
                names = chain(job.owners, scheduler.relatives(job))
                if any(words.match(verdict.namespace, kind, name) for kind, name in names):
                    yield job
