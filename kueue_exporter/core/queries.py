"""Finding jobs: by name or owner, or a page of them, worst and oldest first."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from kueue_exporter.base.text import check_target
from kueue_exporter.core.codes import ATTENTION_RANK, FINISHED, Attention
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import POD_GROUP, WORKLOAD, GroupKey, Job
from kueue_exporter.core.scheduler import View

FILTERS = ("namespace", "cluster_queue", "code", "cause", "attention")
NEEDS_A_LOOK = tuple(attention for attention in Attention if attention is not Attention.NONE)
_JOB_KINDS = {
    **dict.fromkeys(("", "workload", "workloads", "wl", "kwl"), WORKLOAD),
    **dict.fromkeys(("podgroup", "podgroups", "pg"), POD_GROUP),
}


class Cursor(NamedTuple):
    """A page goes on after one, so that changes cause no gaps or repeats."""

    rank: int = -1
    since: int = 0
    name: str = ""
    namespace: str = ""


class Found(NamedTuple):
    jobs: list[Job]
    total: int
    next_page: Cursor | None


def find_page(
    view: View, filters: Mapping[str, Collection[str]], limit: int | None = None, after: Cursor | None = None
) -> Found:
    """`filters` has, for any of FILTERS, the values to allow. The empty string stands for absent."""
    return first_jobs(matching_groups([view], filters), limit, after)


def matching_groups(
    views: Iterable[View], filters: Mapping[str, Collection[str]]
) -> list[tuple[GroupKey, Group]]:
    matching = [pair for view in views for pair in view.present_groups]
    for label, allowed in filters.items():
        matching = [(key, group) for key, group in matching if (getattr(key, label) or "") in allowed]
    return matching


def first_jobs(
    matching: list[tuple[GroupKey, Group]], limit: int | None, after: Cursor | None = None
) -> Found:
    merged = heapq.merge(
        *(_jobs_after(key, group, after or Cursor()) for key, group in matching), key=itemgetter(0)
    )
    page = list(islice(merged, limit))
    last = page[-1][0] if next(merged, None) else None
    return Found([job for _, job in page], sum(len(group.jobs) for _, group in matching), last)


def _jobs_after(key: GroupKey, group: Group, after: Cursor) -> Iterator[tuple[Cursor, Job]]:
    rank = ATTENTION_RANK[key.attention]
    if rank < after.rank:
        return
    start = after if rank == after.rank else Cursor()
    for since, job in group.starting_at(start.since, start.name):
        cursor = Cursor(rank, since, job.name, key.namespace)
        if cursor > after:
            yield cursor, job


class Target(NamedTuple):
    """A job's name, or its owner's kind and name."""

    owner_kind: str | None
    name: str
    # The only kind of job that it can mean. None for an owner, which may have either.
    job_kind: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Takes what kubectl prints and accepts: `train`, `job/train`, `jobs.batch/train`, `podgroup/x`."""
        kind, _, name = check_target(text).rpartition("/")
        kind = kind.partition(".")[0].lower()
        return cls(None, name, _JOB_KINDS[kind]) if kind in _JOB_KINDS else cls(kind, name)

    def __str__(self) -> str:
        kind = "podgroup" if self.job_kind == POD_GROUP else self.owner_kind
        return f"{kind}/{self.name}" if kind else self.name

    def names(self, kind: str, name: str) -> bool:
        """Whether it can mean this object, which has no job."""
        return name == self.name and self.owner_kind in (None, kind.lower(), f"{kind.lower()}s")

    def matches(self, job: Job) -> bool:
        if self.owner_kind is None:
            return (job.kind, job.name) == (self.job_kind, self.name)
        owners = job.owners or ((job.owner_kind, job.owner_name),)
        return any(
            name == self.name and self.owner_kind in (kind.lower(), f"{kind.lower()}s")
            for kind, name in owners
        )


def find_target(view: View, target: Target, namespace: str | None) -> list[Job]:
    """In each namespace that has one: the job of that name, or the owner's newest, unfinished if any."""
    if target.owner_kind is None and namespace:
        job = view.store.get(target.name, namespace)
        return [job] if job and target.matches(job) else []
    jobs = (job for job in view.store.records() if namespace in (None, job.namespace) and target.matches(job))
    return list({job.namespace: job for job in sorted(jobs, key=_recency)}.values())


def _recency(job: Job) -> tuple[bool, int, str]:
    return job.diagnosis.phase is not FINISHED, job.created or 0, job.name
