"""Queues whose line of parents never reaches a root."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

import msgspec

from kueue_exporter.core.queue_status import QuotaStatus
from kueue_exporter.kube.informer.store import Changes, Store
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.resource import Resource
from kueue_exporter.schedulers.kai.quota import Shares, Usage, quota_statuses

QUEUES = Resource("scheduling.run.ai", "queues", "Queue", ("v2",))


class QueueSpec(Wire, frozen=True):
    parent_queue: str = ""
    resources: Shares = Shares()


class Queue(Object, frozen=True):
    spec: QueueSpec = QueueSpec()
    status: Usage = msgspec.field(default_factory=Usage)


@dataclass(frozen=True, slots=True)
class Link:
    name: str
    parent: str
    # Left out of equality: usage changes all the time, and the tree does not depend on it.
    quotas: tuple[QuotaStatus, ...] = field(compare=False)


def _read_queue(queue: Queue) -> Link:
    quotas = tuple(quota_statuses(queue.spec.resources, queue.status))
    return Link(queue.metadata.name, queue.spec.parent_queue, quotas)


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
        self._breaks: dict[str, Break] | None = None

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
        self._breaks = None

    def _find_breaks(self) -> dict[str, Break]:
        parents = {link.name: link.parent for link in self.store.records()}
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
