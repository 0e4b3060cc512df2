"""Identical pending Workloads. Kueue evaluates the first, and skips the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from kueue_exporter.core.codes import Attention, Cause, Code, Detail
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.scheduler import Explanation
from kueue_exporter.schedulers.kueue.queues.outdated import NO_FLAVOR_FITS
from kueue_exporter.schedulers.kueue.queues.strict_fifo import STRICT_FIFO

_COULD_FIT = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})
_EVALUATED = NO_FLAVOR_FITS | _COULD_FIT
_OPEN_CAUSES = (None, Cause.QUEUE_RECOVERED)
_SHAPE = attrgetter("shape")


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
    """Kept only for shapes that fit no flavor, so an ordinary backlog costs nothing.

    `own_key` judges a Workload without its twins.
    """

    def __init__(self, own_key: Callable[[Job], GroupKey], edited: Callable[[str], int]) -> None:
        self._own_key = own_key
        self._edited = edited
        # Asks the Nodes, where there are any.
        self.place: Callable[[Job, str], Placing | None] = lambda _job, _cluster_queue: None
        # By ClusterQueue and shape.
        self._precedents: dict[tuple[str, int], Precedent] = {}
        self.unsettled: defaultdict[str, set[int]] = defaultdict(set)

    def judge(self, job: Job, key: GroupKey) -> GroupKey:
        precedent = self._precedents.get((key.cluster_queue, job.shape))
        if precedent is None or key.cause not in _OPEN_CAUSES:
            return key
        follows = self.followed_by(job, key)
        if precedent.placing and self.placing(job, key):
            return key._replace(attention=precedent.placing.attention, detail=precedent.placing.detail)
        if follows:
            return key._replace(attention=precedent.key.attention)
        contradicted = precedent.key.code in _COULD_FIT and (job.diagnosis.since or 0) < precedent.edited
        if contradicted and key.code in NO_FLAVOR_FITS:
            return key._replace(attention=Attention.WAITING, unevaluated=True)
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

    def note(self, job: Job, key: GroupKey) -> None:
        """A Workload with a queue position has come or gone."""
        known = not key.unevaluated and (key.cluster_queue, job.shape) in self._precedents
        if job.shape and (known or key.code in NO_FLAVOR_FITS):
            self.unsettled[key.cluster_queue].add(job.shape)

    def unsettle_all(self) -> None:
        for cluster_queue, shape in self._precedents:
            self.unsettled[cluster_queue].add(shape)

    def settle_a_queue(self, groups: Iterable[Group]) -> list[Job]:
        """Returns the Workloads whose group may have changed."""
        name, shapes = self.unsettled.popitem()
        members: dict[int, list[Job]] = {shape: [] for shape in shapes}
        for group in groups:
            if group.key.cluster_queue == name and group.key.strategy:
                for job in compress(group.jobs, map(shapes.__contains__, map(_SHAPE, group.jobs))):
                    members[job.shape].append(job)
        moved = []
        for shape, jobs in members.items():
            before, after = self._precedents.pop((name, shape), None), self._find_precedent(name, jobs)
            if after:
                self._precedents[name, shape] = after
            if (before and before.verdict()) != (after and after.verdict()):
                moved += jobs
        return moved

    def _find_precedent(self, name: str, jobs: list[Job]) -> Precedent | None:
        keyed = ((job, self._own_key(job)) for job in jobs if job.diagnosis.code in _EVALUATED)
        evaluated = [(job, key) for job, key in keyed if not key.unevaluated]
        if all(key.code in _COULD_FIT for _, key in evaluated):
            return None
        evaluated.sort(key=lambda each: _most_telling_first(*each))
        unplaced = next((job for job, key in evaluated if key.code is Code.TOPOLOGY_PLACEMENT_FAILED), None)
        return Precedent(*evaluated[0], self.place(unplaced, name) if unplaced else None, self._edited(name))


def _most_telling_first(job: Job, key: GroupKey) -> tuple[bool, int, bool, str]:
    return job.diagnosis.bypassed, job.queued_since, key.code not in _COULD_FIT, job.name
