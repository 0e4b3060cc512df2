"""Finding jobs by a name, or a part of one, as a person types it."""

import heapq
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from kueue_exporter.core.codes import ATTENTION_RANK
from kueue_exporter.core.job import Job
from kueue_exporter.core.queries import Target, find_target
from kueue_exporter.core.scheduler import View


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
            each == namespace or each in (kind.lower(), f"{kind.lower()}s") for each in self.qualifiers
        )


class Matches(NamedTuple):
    best: list[tuple[View, Job]]
    total: int


def search_jobs(
    views: Iterable[View], words: Words, namespaces: Collection[str] | None, limit: int
) -> Matches:
    """Those that `explain` would find come first, then the worst and newest."""
    found: list[tuple[tuple[int, int, int], View, Job]] = []
    for view in views:
        exact = {job for job in _named(view, words) if namespaces is None or job.namespace in namespaces}
        found += (((0, 0, 0), view, job) for job in exact)
        for key, group in view.groups():
            if namespaces is None or key.namespace in namespaces:
                rank, jobs = ATTENTION_RANK[key.attention], _containing(words, key.namespace, group.jobs)
                found += (((1, rank, -(job.created or 0)), view, job) for job in jobs if job not in exact)
    best = heapq.nsmallest(limit, found, key=lambda each: each[0])
    return Matches([(view, job) for _, view, job in best], len(found))


def _named(view: View, words: Words) -> list[Job]:
    first, *rest = (*words.qualifiers, words.name)
    found = []
    with suppress(ValueError):
        found += find_target(view, Target.parse("/".join((first, *rest))), None)
    with suppress(ValueError):
        found += find_target(view, Target.parse("/".join(rest)), first)
    return found


def _containing(words: Words, namespace: str, jobs: list[Job]) -> list[Job]:
    part = words.name
    if not words.qualifiers:
        return jobs if part == namespace else [j for j in jobs if part in j.name or part in j.owner_name]
    return [
        job
        for job in jobs
        if words.match(namespace, job.kind, job.name)
        or words.match(namespace, job.owner_kind, job.owner_name)
    ]
