"""Identical pending Workloads. Kueue evaluates the first, and skips the rest."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.core.codes import Attention, Cause, Code, Detail
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.scheduler import Explanation
from kueue_exporter.schedulers.kueue.queues.outdated import NO_FLAVOR_FITS
from kueue_exporter.schedulers.kueue.queues.strict_fifo import STRICT_FIFO

_COULD_FIT = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})
_EVALUATED = NO_FLAVOR_FITS | _COULD_FIT
_OPEN_CAUSES = (None, Cause.QUEUE_RECOVERED)
# Sorts the most telling first. The last number tells two versions of one Workload apart.
_Evaluated = tuple[bool, int, bool, str, int, Job]


class Placing(NamedTuple):
    """What the Nodes say of a Workload that did not fit its topology."""

    detail: Detail
    attention: Attention
    explanation: Explanation


class Precedent(NamedTuple):
    # The first in the queue that Kueue has evaluated, so the one that it evaluated last.
    first: Job
    key: GroupKey
    placing: Placing | None
    # When the ClusterQueue or its flavors were last edited.
    edited: int

    def verdict(self) -> tuple[object, ...]:
        """All that decides a twin's group."""
        placing = self.placing and self.placing[:2]
        return self.key.code, self.key.attention, placing, self.edited, self.first.diagnosis.bypassed


class Twins:
    """Only a shape that fits no flavor has a precedent.

    `own_key` judges a Workload without its twins.
    """

    def __init__(self, own_key: Callable[[Job], GroupKey], edited: Callable[[str], int]) -> None:
        self._own_key = own_key
        self._edited = edited
        # Asks the Nodes, where there are any.
        self.place: Callable[[Job, str], Placing | None] = lambda _job, _cluster_queue: None
        # By ClusterQueue and shape.
        self._precedents: dict[tuple[str, int], Precedent] = {}
        # By ClusterQueue, shape and code, in order.
        self._evaluated: dict[tuple[str, int, Code], list[_Evaluated]] = {}
        self.unsettled: defaultdict[str, set[int]] = defaultdict(set)

    def judge(self, job: Job, key: GroupKey) -> GroupKey:
        precedent = self._precedents.get((key.cluster_queue, job.shape))
        if precedent is None or key.cause not in _OPEN_CAUSES:
            return key
        follows = self.followed_by(job, key)
        if precedent.placing and self.placing(job, key):
            return replace(key, attention=precedent.placing.attention, detail=precedent.placing.detail)
        if follows:
            return replace(key, attention=precedent.key.attention)
        contradicted = precedent.key.code in _COULD_FIT and (job.diagnosis.since or 0) < precedent.edited
        if contradicted and key.code in NO_FLAVOR_FITS:
            return replace(key, attention=Attention.WAITING, unevaluated=True)
        return key

    def followed_by(self, job: Job, key: GroupKey) -> Precedent | None:
        """The precedent whose diagnosis this Workload takes, because Kueue skipped it."""
        if key.strategy == STRICT_FIFO or key.cause not in _OPEN_CAUSES:
            return None
        precedent = self._precedents.get((key.cluster_queue, job.shape))
        if precedent is None or precedent.key.code not in NO_FLAVOR_FITS:
            return None
        says_less = job.diagnosis.bypassed and not precedent.first.diagnosis.bypassed
        return precedent if key.unevaluated or says_less else None

    def placing(self, job: Job, key: GroupKey) -> Placing | None:
        precedent = self._precedents.get((key.cluster_queue, job.shape))
        said = followed.key if (followed := self.followed_by(job, key)) else key
        refused = said.code is Code.TOPOLOGY_PLACEMENT_FAILED and not (said.unevaluated or said.cause)
        return precedent.placing if precedent and refused else None

    def add(self, job: Job, key: GroupKey) -> None:
        """Of a Workload with a queue position. `judge` may have called it unevaluated."""
        if job.shape and key.code in _EVALUATED and not (key.unevaluated and self._own_key(job).unevaluated):
            alike = self._evaluated.setdefault((key.cluster_queue, job.shape, key.code), [])
            insort(alike, entry := _entry(job))
            if alike[0] is entry:
                self.unsettled[key.cluster_queue].add(job.shape)

    def remove(self, job: Job, key: GroupKey) -> None:
        if alike := self._evaluated.get(where := (key.cluster_queue, job.shape, key.code)):
            index = bisect_left(alike, _entry(job)[:-1])
            if index < len(alike) and alike[index][-1] is job:
                del alike[index]
                if index == 0:
                    self.unsettled[key.cluster_queue].add(job.shape)
                if not alike:
                    del self._evaluated[where]

    def unsettle_all(self) -> None:
        for cluster_queue, shape in self._precedents:
            self.unsettled[cluster_queue].add(shape)

    def settle_a_queue(self, groups: Iterable[Group]) -> list[Job]:
        """Returns the Workloads whose group may have changed."""
        name, shapes = self.unsettled.popitem()
        changed = set()
        for shape in shapes:
            before, after = self._precedents.pop((name, shape), None), self._find_precedent(name, shape)
            if after:
                self._precedents[name, shape] = after
            if (before and before.verdict()) != (after and after.verdict()):
                changed.add(shape)
        if not changed:
            return []
        queued = (group.jobs for group in groups if group.key.cluster_queue == name and group.key.strategy)
        return [job for jobs in queued for job in jobs if job.shape in changed]

    def _find_precedent(self, name: str, shape: int) -> Precedent | None:
        first = {code: alike[0] for code in _EVALUATED if (alike := self._evaluated.get((name, shape, code)))}
        if first.keys() <= _COULD_FIT:
            return None
        job, unplaced = min(first.values())[-1], first.get(Code.TOPOLOGY_PLACEMENT_FAILED)
        placing = self.place(unplaced[-1], name) if unplaced else None
        return Precedent(job, self._own_key(job), placing, self._edited(name))


def _entry(job: Job) -> _Evaluated:
    diagnosis = job.diagnosis
    return diagnosis.bypassed, job.queued_since, diagnosis.code not in _COULD_FIT, job.name, id(job), job
