"""The tree of Queues: which are cut off from a root, and which can hold no work."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import msgspec

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.kube.meta import Meta, Object, Wire
from kueue_exporter.kube.resource import Resource
from kueue_exporter.model.queue_status import QuotaStatus
from kueue_exporter.schedulers.kai.quota import Shares, Usage, not_preemptible, quota_statuses

QUEUES = Resource("scheduling.run.ai", "queues", "Queue", ("v2",))


class QueueSpec(Wire, frozen=True):
    parent_queue: str = ""
    resources: Shares = Shares()
    priority: int | None = None
    preempt_min_runtime: str = ""
    reclaim_min_runtime: str = ""


class QueueMeta(Meta, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class Queue(Object, frozen=True):
    metadata: QueueMeta = msgspec.field(default_factory=QueueMeta)
    spec: QueueSpec = QueueSpec()
    status: Usage = msgspec.field(default_factory=Usage)


@dataclass(frozen=True, slots=True)
class KaiQueue:
    name: str
    parent: str
    labels: dict[str, str]
    quotas: tuple[QuotaStatus, ...]
    # What jobs hold that cannot be preempted, by resource.
    not_preemptible: dict[str, int]
    # For `plan`, which tells what changes in it.
    spec: QueueSpec


def read_queue(queue: Queue) -> KaiQueue:
    quotas = tuple(quota_statuses(queue.spec.resources, queue.status))
    return KaiQueue(
        queue.metadata.name,
        queue.spec.parent_queue,
        queue.metadata.labels,
        quotas,
        not_preemptible(queue.status),
        queue.spec,
    )


class QueueProblem(StrEnum):
    PARENT_MISSING = auto()
    PARENT_CYCLE = auto()


class Break(NamedTuple):
    problem: QueueProblem
    # The Queue that does not exist, or the first by name of those in the cycle.
    at: str


class QueueTree:
    def __init__(self, queues: Objects[KaiQueue], pool_label: str, flat_pools: frozenset[str]) -> None:
        self.queues = queues
        self._pool_label, self._flat_pools = pool_label, flat_pools
        # By the name of each Queue at or below a break.
        self.breaks = self._find_breaks() if queues.listed else {}
        self._children: dict[str, list[str]] = {}
        for child, parent in sorted(self._parents().items()):
            if parent and self.pool_of(child) == self.pool_of(parent):
                self._children.setdefault(parent, []).append(child)

    def pool_of(self, name: str) -> str:
        queue = self.queues.get(name)
        return queue.labels.get(self._pool_label, "") if queue else ""

    def children(self, name: str) -> list[str]:
        """KAI schedules nothing in a Queue that has any, and does not say so."""
        return self._children.get(name, []) if self.queues.up and self.queues.get(name) else []

    def with_descendants(self, name: str) -> list[str]:
        found, seen = [name], {name}
        for each in found:
            below = [child for child in self._children.get(each, ()) if child not in seen]
            found += below
            seen.update(below)
        return found

    def with_ancestors(self, name: str) -> list[str]:
        """Upwards. The limits of all of them apply."""
        found: dict[str, None] = {}
        while name and name not in found:
            found[name] = None
            name = self.parent_of(queue) if (queue := self.queues.get(name)) else ""
        return list(found)

    def is_ignored(self, name: str) -> bool:
        """With full-hierarchy-fairness=false, KAI says that a Queue without a parent does not exist."""
        queue = self.queues.get(name)
        return queue is not None and not queue.parent and self.pool_of(name) in self._flat_pools

    def parent_of(self, queue: KaiQueue) -> str:
        """As the schedulers see it."""
        return "" if self.pool_of(queue.name) in self._flat_pools else queue.parent

    def _parents(self) -> dict[str, str]:
        return {queue.name: self.parent_of(queue) for queue in self.queues.records()}

    def _find_breaks(self) -> dict[str, Break]:
        parents = self._parents()
        fates: dict[str, Break | None] = {"": None}
        for start in parents:
            # Each Queue is climbed through once, and not by recursion: a line can be of any length.
            path: dict[str, int] = {}
            name = start
            while name in parents and name not in fates and name not in path:
                path[name] = len(path)
                name = parents[name]
            if name in fates:
                fate = fates[name]
            elif name in path:
                fate = Break(QueueProblem.PARENT_CYCLE, min(list(path)[path[name] :]))
            elif self.queues.lacks(name) or not self.queues.unreadable:
                fate = Break(QueueProblem.PARENT_MISSING, name)
            else:
                fate = None
            fates.update(dict.fromkeys(path, fate))
        return {name: fate for name, fate in fates.items() if fate}
