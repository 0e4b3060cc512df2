"""The room on the Nodes that the earlier jobs of a file would take."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import Capacity
from kueue_exporter.nodes.fit import Fit, pods_that_fit
from kueue_exporter.nodes.node_sets import NodeSet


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
        used = NodeSet(fit.nodes.of, fit.nodes.bits & self._bits)
        room = pods_that_fit(fit.nodes - used, fit.pod, capacity)
        if room >= wanted:
            return room
        return room + sum(self._room_on(at, fit.pod, capacity) for at in used.positions())

    def found_room(self, pod_set: str, flavors: tuple[str, ...], fit: Fit, count: int) -> None:
        """`count` includes the job's earlier replicas. KAI knows no flavors, and places the same Pods."""
        if flavors or not any(self._found[pod_set]):
            self._found[pod_set][flavors] = fit, count

    def end_job(self, free: Capacity) -> None:
        for fit, count in chain.from_iterable(each.values() for each in self._found.values()):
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
