"""Running counts of PodGroups, so that a scrape costs its series."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from sortedcontainers import SortedList

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.base.metrics import OTHER
from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH, shorten
from kueue_exporter.kube.informer.store import Changes, Store
from kueue_exporter.kube.resource import Resource, Scope
from kueue_exporter.schedulers.kai.verdict import PodGroup, classify

POD_GROUPS = Resource("scheduling.run.ai", "podgroups", "PodGroup", ("v2alpha2",))
STUCK = (Attention.ACTION_NEEDED, Attention.UNKNOWN)
_MAX_MESSAGE_LENGTH = 400

K = TypeVar("K")


class Record(NamedTuple):
    """Sorts oldest first."""

    # Infinite where there is no time.
    since: float
    name: str
    namespace: str
    queue: str
    code: Code
    attention: Attention
    # Kept only where it is stuck.
    message: str


def read_pod_group(group: PodGroup) -> Record:
    code, attention, since, message = classify(group)
    return Record(
        since or math.inf,
        group.metadata.name,
        shared(group.metadata.namespace),
        shorten(group.spec.queue, MAX_NAME_LENGTH),
        code,
        attention,
        " ".join(shorten(message, _MAX_MESSAGE_LENGTH).split()) if attention in STUCK else "",
    )


@dataclass(slots=True)
class Tally:
    count: int = 0
    # Empty where the attention is none.
    troubled: "SortedList[Record]" = field(default_factory=SortedList)

    @property
    def oldest_since(self) -> int | None:
        since = self.troubled[0].since if self.troubled else math.inf
        return None if since == math.inf else int(since)


@dataclass(slots=True)
class _Namespace:
    by_queue: dict[tuple[str, Code, Attention], Tally] = field(default_factory=dict)
    # The same PodGroups again, ready for when the queues must be folded together.
    folded: dict[tuple[Code, Attention], Tally] = field(default_factory=dict)


class PodGroups:
    def __init__(self, namespaces: tuple[str, ...]) -> None:
        self.store = Store(POD_GROUPS, PodGroup, read_pod_group, Scope(namespaces), self._move)
        self._namespaces: dict[str, _Namespace] = {}

    def groups(self, limit: int) -> tuple[list[tuple[tuple[str, str, Code, Attention], Tally]], int]:
        """Tallies by namespace, queue, code and attention, and how many were folded to fit the limit."""
        crowded_first = sorted(self._listed(), key=lambda item: (-len(item[1].by_queue), item[0]))
        excess = sum(len(tallies.by_queue) for _, tallies in crowded_first) - limit
        groups: list[tuple[tuple[str, str, Code, Attention], Tally]] = []
        folded = 0
        for namespace, tallies in crowded_first:
            saving = len(tallies.by_queue) - len(tallies.folded)
            if excess > 0 and saving:
                excess -= saving
                folded += len(tallies.by_queue)
                groups += (((namespace, OTHER, *key), tally) for key, tally in tallies.folded.items())
            else:
                groups += (((namespace, *key), tally) for key, tally in tallies.by_queue.items())
        return groups, folded

    def stuck(self) -> Iterator[Tally]:
        """One for each namespace and code that will not, or may not, clear by itself."""
        for _, tallies in self._listed():
            yield from (tally for (_, attention), tally in tallies.folded.items() if attention in STUCK)

    def _listed(self) -> Iterator[tuple[str, _Namespace]]:
        # A first list goes in by steps, and half of it must not show.
        return (item for item in self._namespaces.items() if self.store.knows(item[0]))

    def _move(self, changes: Changes[Record], _first_list: bool) -> None:
        moves = [move for old, new in changes if old != new for move in ((old, -1), (new, 1))]
        for record, step in moves:
            if record is not None:
                if record.namespace not in self._namespaces:
                    self._namespaces[record.namespace] = _Namespace()
                tallies = self._namespaces[record.namespace]
                _count(tallies.by_queue, (record.queue, record.code, record.attention), record, step)
                _count(tallies.folded, (record.code, record.attention), record, step)
                if not tallies.folded:
                    del self._namespaces[record.namespace]


def _count(tallies: dict[K, Tally], key: K, record: Record, step: int) -> None:
    tally = tallies.get(key) or tallies.setdefault(key, Tally())
    tally.count += step
    if not tally.count:
        del tallies[key]
    elif record.attention is not Attention.NONE:
        (tally.troubled.add if step > 0 else tally.troubled.remove)(record)
