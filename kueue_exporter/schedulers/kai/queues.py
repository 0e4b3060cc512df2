"""Queues whose line of parents never reaches a root."""

from enum import StrEnum, auto
from typing import NamedTuple

from kueue_exporter.kube.informer.store import Changes, Store
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.resource import Resource

QUEUES = Resource("scheduling.run.ai", "queues", "Queue", ("v2",))


class QueueSpec(Wire, frozen=True):
    parent_queue: str = ""


class Queue(Object, frozen=True):
    spec: QueueSpec = QueueSpec()


class Link(NamedTuple):
    name: str
    parent: str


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
            lambda queue: Link(queue.metadata.name, queue.spec.parent_queue),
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
        parents = dict(self.store.records())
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
