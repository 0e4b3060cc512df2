"""What is concluded of a job among the other objects. Jobs with the same verdict form a group."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import msgspec

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import Attention, Cause, Code, Detail, Phase
from kueue_exporter.model.job import Job

# A job with no timestamp at all sorts last, and gives no age.
NO_TIME = 2**62
OVERDUE = "That has taken too long to pass by itself."


class Verdict(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    namespace: str
    local_queue: str
    cluster_queue: str
    phase: Phase
    code: Code
    cause: Cause | None
    attention: Attention
    detail: Detail | None = None
    # The queueing strategy under which it waits. Empty where it has no queue position.
    strategy: str = ""
    # It has a queue position, and the scheduler has not looked at it as it is now.
    unevaluated: bool = False
    variant: bool = False
    # It is a PodGroup whose Pods also belong to a Workload, which is the one that is counted.
    has_workload: bool = False
    # It waits for a step that should have ended long ago.
    overdue: bool = False
    # Since then its GPUs have been idle while another job waited for them.
    awaited_since: int = 0


@dataclass(frozen=True)
class Verdicts:
    """One scheduler's jobs by verdict. Each stage of an evaluation makes new ones from the last."""

    jobs: Objects[Job]
    groups: Mapping[Verdict, Sequence[Job]]
    bugs: Bugs

    @classmethod
    def of(cls, jobs: Objects[Job], judge: Callable[[Job], Verdict], bugs: Bugs) -> "Verdicts":
        groups: defaultdict[Verdict, list[Job]] = defaultdict(list)
        for job in jobs.records():
            try:
                groups[_unrecognized(job) if bugs and bugs.has(jobs, job) else judge(job)].append(job)
            except Exception as error:
                bugs.add(jobs, job, error)
                groups[_unrecognized(job)].append(job)
        # A list that is still arriving would show a part as the whole.
        return cls(
            jobs,
            {verdict: group for verdict, group in groups.items() if jobs.knows(verdict.namespace)},
            bugs,
        )

    def revised(
        self, applies: Callable[[Verdict], object], judge: Callable[[Job, Verdict], Verdict]
    ) -> "Verdicts":
        groups: defaultdict[Verdict, list[Job]] = defaultdict(list)
        for verdict, jobs in self.groups.items():
            if not applies(verdict):
                groups[verdict] += jobs
                continue
            for job in jobs:
                try:
                    groups[judge(job, verdict)].append(job)
                except Exception as error:
                    self.bugs.add(self.jobs, job, error)
                    groups[_unrecognized(job)].append(job)
        return Verdicts(self.jobs, dict(groups), self.bugs)


def _unrecognized(job: Job) -> Verdict:
    where = job.namespace, job.local_queue, job.cluster_queue
    return Verdict(*where, job.diagnosis.phase, Code.UNRECOGNIZED, None, Attention.UNKNOWN)


def age_order(job: Job) -> tuple[int, str]:
    """Oldest first, and then by name, so that replicas agree."""
    return job.diagnosis.since or NO_TIME, job.name


class Group:
    """The jobs that ended with the same verdict. Totals are added up when they are first asked for."""

    def __init__(self, verdict: Verdict, jobs: Sequence[Job]) -> None:
        self.verdict = verdict
        self.jobs = jobs

    @cached_property
    def by_age(self) -> list[Job]:
        return sorted(self.jobs, key=age_order)

    @cached_property
    def requests(self) -> dict[str, int]:
        return total_requests(self.jobs)

    def starting_at(self, since: int, name: str) -> Iterator[Job]:
        jobs = self.by_age
        return map(jobs.__getitem__, range(bisect_left(jobs, (since, name), key=age_order), len(jobs)))


def total_requests(jobs: Iterable[Job]) -> dict[str, int]:
    totals: dict[str, int] = {}
    # Most jobs ask for the same as many others.
    for requests, count in Counter(map(attrgetter("requests"), jobs)).items():
        for resource, amount in requests:
            totals[resource] = totals.get(resource, 0) + amount * count
    return {resource: total for resource, total in totals.items() if total}
