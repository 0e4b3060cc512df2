"""Jobs in groups with running totals, so that a scrape costs its series and not the jobs."""

from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from operator import attrgetter

import msgspec

from kueue_exporter.core.codes import Detail
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.meter import Meter
from kueue_exporter.kube.informer.store import Changes

# A job with no timestamp at all sorts last, and gives no age.
NO_TIME = 2**62
NAMES_PER_GROUP = 3
_NAME = attrgetter("name")


class Tally(msgspec.Struct, gc=False):
    """What a scrape needs of a group, as it was at one moment."""

    count: int
    awaiting: int
    stale: int
    oldest: list[Job]
    deadline: float | None
    requests: dict[str, int]
    evictions: tuple[tuple[str, int], ...]
    detail: Detail | None = None


class Group:
    """`jobs` is ordered by `since` and then by name, so that replicas agree."""

    __slots__ = ("_times", "awaiting", "deadlines", "evictions", "jobs", "key", "requests", "stale")

    def __init__(self, key: GroupKey) -> None:
        self.key = key
        self.jobs: list[Job] = []
        # Searching the jobs themselves would miss the processor's cache at every step.
        self._times = array("q")
        self.deadlines: list[float] = []
        self.awaiting = 0
        self.stale = 0
        self.requests: dict[str, int] = {}
        # How many of the jobs have had that many evictions for that reason.
        self.evictions: dict[tuple[str, int], int] = {}

    def tally(self) -> Tally:
        return Tally(
            count=len(self.jobs),
            awaiting=self.awaiting,
            stale=self.stale,
            oldest=self.jobs[:NAMES_PER_GROUP],
            deadline=self.deadlines[0] if self.deadlines else None,
            requests=self.requests.copy(),
            evictions=tuple(self.evictions),
        )

    def add(self, job: Job) -> None:
        diagnosis = job.diagnosis
        times, since = self._times, diagnosis.since or NO_TIME
        index = bisect_right(times, since)
        if index and times[index - 1] == since:
            index = self._index(since, job.name)
        times.insert(index, since)
        self.jobs.insert(index, job)
        if diagnosis.deadline:
            insort(self.deadlines, diagnosis.deadline)
        self._count(job, 1)

    def remove(self, job: Job) -> None:
        diagnosis = job.diagnosis
        since = diagnosis.since or NO_TIME
        index = bisect_left(self._times, since)
        if self.jobs[index] is not job:
            # Its next version may have the same time and name.
            index = self.jobs.index(job, self._index(since, job.name))
        del self._times[index], self.jobs[index]
        if diagnosis.deadline:
            del self.deadlines[bisect_left(self.deadlines, diagnosis.deadline)]
        self._count(job, -1)

    def starting_at(self, since: int, name: str) -> Iterator[tuple[int, Job]]:
        for index in range(self._index(since, name), len(self.jobs)):
            yield self._times[index], self.jobs[index]

    def _index(self, since: int, name: str) -> int:
        first = bisect_left(self._times, since)
        return bisect_left(self.jobs, name, first, bisect_right(self._times, since, first), key=_NAME)

    def _count(self, job: Job, sign: int) -> None:
        diagnosis, requests = job.diagnosis, self.requests
        self.awaiting += sign * diagnosis.awaiting_admission
        self.stale += sign * diagnosis.stale
        for resource, amount in job.requests:
            if total := requests.get(resource, 0) + sign * amount:
                requests[resource] = total
            else:
                del requests[resource]
        for eviction in diagnosis.evictions:
            if total := self.evictions.pop(eviction, 0) + sign:
                self.evictions[eviction] = total


class JobIndex(ABC):
    def __init__(self) -> None:
        self.groups: dict[GroupKey, Group] = {}
        # The jobs' clocks have been set.
        self.reviewed = False
        self.meter = Meter()

    @abstractmethod
    def group_key(self, job: Job) -> GroupKey:
        """The scheduler's judgement of a job among the other objects."""

    def add(self, job: Job) -> Group:
        key = self.group_key(job)
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(key)
        group.add(job)
        job.key = group.key
        self.meter.count(job, group.key, 1)
        return group

    def remove(self, job: Job) -> Group:
        group = self.group_of(job)
        job.key = None
        group.remove(job)
        self.meter.count(job, group.key, -1)
        if not group.jobs:
            del self.groups[group.key]
        return group

    def group_of(self, job: Job) -> Group:
        assert job.key is not None
        return self.groups[job.key]

    def follow(self, changes: Changes[Job], first_list: bool) -> None:
        """A store's `on_changes`."""
        for old, new in changes:
            self.replace(old, new, first_list)

    def take(self, before: Job | None, job: Job, first_list: bool) -> None:
        """Add a job that has just been read. `before` is the same object's last version."""
        self.add(job)

    def replace(self, old: Job | None, new: Job | None, first_list: bool) -> None:
        try:
            if new:
                before = old if old and old.uid == new.uid else None
                new.clocks = before.clocks if before else None
                self.meter.follow(before, new)
                self.take(before, new, first_list)
        finally:
            # It has no key if adding it failed, and the store is leaving it out.
            if old and old.key:
                self.remove(old)
