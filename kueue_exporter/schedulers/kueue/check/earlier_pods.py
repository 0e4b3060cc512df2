"""The room on the Nodes that the earlier jobs of a file, and a job's other pod sets, would take."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import reduce
from math import gcd
from operator import or_
from typing import NamedTuple

from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import Capacity
from kueue_exporter.nodes.fit import Fit, pods_that_fit
from kueue_exporter.nodes.node_sets import NodeSet


class Shortfall(NamedTuple):
    resource: str
    asked: int
    room: int


class EarlierPods:
    """Where the scheduler would put them is not known. They are packed tightly, which leaves most room."""

    def __init__(self) -> None:
        # By the position of the Node.
        self._taken: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._bits = 0
        # Of the job that is being judged, by pod set and then by its flavors.
        self._found: defaultdict[str, dict[tuple[str, ...], tuple[Fit, int]]] = defaultdict(dict)

    def room_for(self, fit: Fit, capacity: Capacity, wanted: int) -> int:
        """For how many such Pods. It stops counting at those that are wanted."""
        return self._room(fit.nodes, fit.pod, capacity, wanted)

    def _room(self, nodes: NodeSet, pod: Amounts, capacity: Capacity, wanted: int) -> int:
        used = NodeSet(nodes.of, nodes.bits & self._bits)
        room = pods_that_fit(nodes - used, pod, capacity)
        if room >= wanted:
            return room
        return room + sum(self._room_on(at, pod, capacity) for at in used.positions())

    def found_room(self, pod_set: str, flavors: tuple[str, ...], fit: Fit, count: int) -> None:
        """`count` includes the job's earlier replicas. KAI knows no flavors, and places the same Pods."""
        if flavors or not any(self._found[pod_set]):
            self._found[pod_set][flavors] = fit, count

    def shortfall(self, capacity: Capacity) -> Shortfall | None:
        """What the job's pod sets lack together, though each has found room by itself."""
        found = self._pod_sets()
        for resource in sorted(
            {name for fit, _ in found for name, _ in fit.pod}, key=lambda r: ("/" not in r, r)
        ):
            asking = [(fit, count, each) for fit, count in found if (each := dict(fit.pod).get(resource))]
            if len(asking) < 2:
                continue
            # No Pod can use what is left of a Node below this.
            unit = gcd(*(each for *_, each in asking))
            asked = sum(count * each for _, count, each in asking)
            nodes = NodeSet(asking[0][0].nodes.of, reduce(or_, (fit.nodes.bits for fit, *_ in asking)))
            if (room := unit * self._room(nodes, ((resource, unit),), capacity, asked // unit)) < asked:
                return Shortfall(resource, asked, room)
        return None

    def _pod_sets(self) -> list[tuple[Fit, int]]:
        return [each for by_flavors in self._found.values() for each in by_flavors.values()]

    def end_job(self, free: Capacity) -> None:
        for fit, count in self._pod_sets():
            self._place(fit, count, free)
        self.forget_job()

    def forget_job(self) -> None:
        self._found.clear()

    def _place(self, fit: Fit, count: int, free: Capacity) -> None:
        for at in self._fullest_first(fit, free):
            if not count:
                return
            if here := min(count, self._room_on(at, fit.pod, free)):
                self._taken[at].update({resource: amount * here for resource, amount in fit.pod})
                self._bits |= 1 << at
                count -= here

    def _fullest_first(self, fit: Fit, free: Capacity) -> Iterator[int]:
        used = NodeSet(fit.nodes.of, fit.nodes.bits & self._bits)
        yield from used.positions()
        for _, alike in reversed(free.pods_per_node(fit.nodes - used, fit.pod)):
            yield from alike.positions()

    def _room_on(self, at: int, pod: Amounts, capacity: Capacity) -> int:
        offered, taken = capacity.on(at), self._taken[at]
        return max(min((offered.get(name, 0) - taken[name]) // each for name, each in pod if each > 0), 0)
