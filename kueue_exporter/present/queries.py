"""Finding jobs: by name or owner, or a page of them, worst and oldest first."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import check_target, some_of
from kueue_exporter.model.codes import ATTENTION_RANK, FINISHED, Attention
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.verdicts import Group, Verdict, age_order

FILTERS = ("namespace", "cluster_queue", "code", "cause", "attention")
NEEDS_A_LOOK = tuple(attention for attention in Attention if attention is not Attention.NONE)
_KIND_OF_WORD = {
    **dict.fromkeys(("workload", "workloads", "wl", "kwl"), WORKLOAD),
    **dict.fromkeys(("podgroup", "podgroups", "pg"), POD_GROUP),
}
_SHORT_NAMES = {"rs": "replicaset"} | {
    short: kind.name.lower() for kind in JOB_KINDS.values() for short in kind.short_names
}
_OWN_SEVERAL = {kind.name for kind in JOB_KINDS.values() if kind.workload_per_replica}


class AmbiguousName(ExporterError):
    """Its message lists what the name can mean."""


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
    scheduler: SchedulerResult,
    filters: Mapping[str, Collection[str]],
    limit: int | None = None,
    after: Cursor | None = None,
) -> Found:
    """`filters` has, for any of FILTERS, the values to allow. The empty string stands for absent."""
    return first_jobs(matching_groups([scheduler], filters), limit, after)


def matching_groups(
    schedulers: Iterable[SchedulerResult], filters: Mapping[str, Collection[str]]
) -> list[tuple[Verdict, Group]]:
    matching = [pair for scheduler in schedulers for pair in scheduler.groups.items()]
    for label, allowed in filters.items():
        matching = [(key, group) for key, group in matching if (getattr(key, label) or "") in allowed]
    return matching


def first_jobs(
    matching: list[tuple[Verdict, Group]], limit: int | None, after: Cursor | None = None
) -> Found:
    leading = matching
    if limit and after is None:
        # The first page can come only from the groups whose first jobs come first.
        leading = heapq.nsmallest(limit + 1, matching, key=_first_cursor)
    each = (_jobs_after(key, group, after or Cursor()) for key, group in leading)
    merged = heapq.merge(*each, key=itemgetter(0))
    page = list(islice(merged, limit))
    last = page[-1][0] if next(merged, None) else None
    return Found([job for _, job in page], sum(len(group.jobs) for _, group in matching), last)


def _first_cursor(pair: tuple[Verdict, Group]) -> tuple[int, int, str, str]:
    verdict, job = pair[0], pair[1].by_age[0]
    return ATTENTION_RANK[verdict.attention], *age_order(job), verdict.namespace


def _jobs_after(verdict: Verdict, group: Group, after: Cursor) -> Iterator[tuple[Cursor, Job]]:
    rank = ATTENTION_RANK[verdict.attention]
    if rank < after.rank:
        return
    start = after if rank == after.rank else Cursor()
    for job in group.starting_at(start.since, start.name):
        cursor = Cursor(rank, *age_order(job), verdict.namespace)
        if cursor > after:
            yield cursor, job


def means_kind(word: str, kind: str) -> bool:
    """As kubectl takes it: singular, plural or short."""
    return _KIND_OF_WORD.get(word) == kind or _SHORT_NAMES.get(word, word) in (
        kind.lower(),
        f"{kind.lower()}s",
    )


class Target(NamedTuple):
    """A job's name, its owner's kind and name, or a bare name, which may be either."""

    owner_kind: str | None
    name: str
    # The only kind of job that it can mean. None for an owner or a bare name.
    job_kind: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Takes what kubectl prints and accepts: `train`, `job/train`, `jobs.batch/train`, `podgroup/x`."""
        kind, _, name = check_target(text).rpartition("/")
        kind = kind.partition(".")[0].lower()
        if kind in _KIND_OF_WORD:
            return cls(None, name, _KIND_OF_WORD[kind])
        return cls(_SHORT_NAMES.get(kind, kind) or None, name)

    def __str__(self) -> str:
        kind = "podgroup" if self.job_kind == POD_GROUP else self.owner_kind
        return f"{kind}/{self.name}" if kind else self.name

    def names(self, kind: str, name: str) -> bool:
        """Whether it can mean this object, which is not itself a job."""
        kinds = None, kind.lower(), f"{kind.lower()}s"
        return name == self.name and not self.job_kind and self.owner_kind in kinds

    def is_name_of(self, job: Job) -> bool:
        return job.name == self.name and self.owner_kind is None and self.job_kind in (None, job.kind)

    def matches(self, job: Job) -> bool:
        return self.is_name_of(job) or any(self.names(*each) for each in _owners(job))


def find_target(scheduler: SchedulerResult, target: Target, namespace: str | None) -> list[Job]:
    """In each namespace: the job of that name, else its owner's newest, else those of a relative."""
    if namespace and (job := scheduler.get(target.name, namespace)) and target.is_name_of(job):
        return [job]
    if namespace and target.job_kind:
        return []
    jobs = list(scheduler.in_namespace(namespace))
    found = {job.namespace: [job] for job in jobs if target.is_name_of(job)}
    if not target.job_kind:
        for each, owned in _named_by(target, jobs, _owners).items():
            several = any(
                kind in _OWN_SEVERAL and target.names(kind, name) for kind, name in _owners(owned[-1])
            )
            found.setdefault(each, _unfinished(owned) if several else owned[-1:])
    if not (found or target.job_kind):
        # A Deployment or a CronJob has several at a time.
        for each, related in _named_by(target, jobs, scheduler.relatives).items():
            found[each] = _unfinished(related)
    return [job for each in sorted(found) for job in found[each]]


def _unfinished(jobs: list[Job]) -> list[Job]:
    """Or else the last."""
    return [job for job in jobs if job.diagnosis.phase is not FINISHED] or jobs[-1:]


def _owners(job: Job) -> Iterable[tuple[str, str]]:
    return job.owners or ((job.owner_kind, job.owner_name),)


def _named_by(
    target: Target, jobs: list[Job], names_of: Callable[[Job], Iterable[tuple[str, str]]]
) -> dict[str, list[Job]]:
    """By namespace, with the newest unfinished last."""
    found: defaultdict[str, defaultdict[str, dict[Job, None]]] = defaultdict(lambda: defaultdict(dict))
    for job in jobs:
        for kind, name in names_of(job):
            if target.names(kind, name):
                found[job.namespace][kind][job] = None
    for namespace, by_kind in found.items():
        if len({frozenset(named) for named in by_kind.values()}) > 1:
            meanings = some_of(f"{kind.lower()}/{target.name}" for kind in by_kind)
            raise AmbiguousName(f"{target} is ambiguous in namespace {namespace}; name one of {meanings}")
    return {each: sorted(next(iter(by_kind.values())), key=_recency) for each, by_kind in found.items()}


def _recency(job: Job) -> tuple[bool, int, str]:
    return job.diagnosis.phase is not FINISHED, job.created or 0, job.name
