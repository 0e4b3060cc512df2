"""The tree of Queues: which are cut off from a root, and which can hold no work."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

import msgspec

from kueue_exporter.core.queue_status import QuotaStatus
from kueue_exporter.kube.informer.store import Changes, Store
from kueue_exporter.kube.meta import Meta, Object, Wire
from kueue_exporter.kube.resource import Resource
from kueue_exporter.schedulers.kai.config import DEFAULT_POOL_LABEL
from kueue_exporter.schedulers.kai.quota import Shares, Usage, quota_statuses

QUEUES = Resource("scheduling.run.ai", "queues", "Queue", ("v2",))


class QueueSpec(Wire, frozen=True):
    parent_queue: str = ""
    resources: Shares = Shares()


class QueueMeta(Meta, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class Queue(Object, frozen=True):
    metadata: QueueMeta = msgspec.field(default_factory=QueueMeta)
    spec: QueueSpec = QueueSpec()
    status: Usage = msgspec.field(default_factory=Usage)


@dataclass(frozen=True, slots=True)
class Link:
    name: str
    parent: str
    labels: dict[str, str]
    # Left out of equality: usage changes all the time, and the tree does not depend on it.
    quotas: tuple[QuotaStatus, ...] = field(compare=False)


def _read_queue(queue: Queue) -> Link:
    quotas = tuple(quota_statuses(queue.spec.resources, queue.status))
    return Link(queue.metadata.name, queue.spec.parent_queue, queue.metadata.labels, quotas)


class QueueProblem(StrEnum):
    PARENT_MISSING = auto()
    PARENT_CYCLE = auto()


class Break(NamedTuple):
    problem: QueueProblem
    # The Queue that does not exist, or the first by name of those in the cycle.
    at: str


class QueueTree:
    def __init__(self) -> None:
        self.store = Store(
            QUEUES,
            Queue,
            _read_queue,
            on_changes=self._note,
            on_health=self._forget,
        )
        self._pool_label = DEFAULT_POOL_LABEL
        self._flat_pools: frozenset[str] = frozenset()
        self._breaks: dict[str, Break] | None = None
        self._children: dict[str, list[str]] | None = None

    def configure(self, pool_label: str, flat_pools: frozenset[str]) -> None:
        if (pool_label, flat_pools) != (self._pool_label, self._flat_pools):
            self._pool_label, self._flat_pools = pool_label, flat_pools
            self._forget()

    def pool_of(self, name: str) -> str:
        queue = self.store.get(name)
        return queue.labels.get(self._pool_label, "") if queue else ""

    def children(self, name: str) -> list[str]:
        """KAI schedules nothing in a Queue that has any, and does not say so."""
        if self._children is None:
            self._children = {}
            for child, parent in sorted(self._parents().items()):
                if parent and self.pool_of(child) == self.pool_of(parent):
                    self._children.setdefault(parent, []).append(child)
        return self._children.get(name, []) if self.store.up and self.store.get(name) else []

    def is_ignored(self, name: str) -> bool:
        """With full-hierarchy-fairness=false, KAI says that a Queue without a parent does not exist."""
        queue = self.store.get(name)
        return queue is not None and not queue.parent and self.pool_of(name) in self._flat_pools

    def breaks(self) -> dict[str, Break]:
        """By the name of each Queue at or below a break."""
        if self._breaks is None:
            self._breaks = self._find_breaks() if self.store.listed else {}
        return self._breaks

    def _note(self, changes: Changes[Link], _first_list: bool) -> None:
        # Most changes are to a Queue's usage.
        if any(old != new for old, new in changes):
            self._forget()

    def _forget(self) -> None:
        self._breaks = self._children = None

    def _parents(self) -> dict[str, str]:
        """As the schedulers see them."""
        flat = self._flat_pools
        return {q.name: "" if self.pool_of(q.name) in flat else q.parent for q in self.store.records()}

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
            elif self.store.lacks(name) or not self.store.unreadable:
                fate = Break(QueueProblem.PARENT_MISSING, name)
            else:
                fate = None
            fates.update(dict.fromkeys(path, fate))
        return {name: fate for name, fate in fates.items() if fate}
