"""How much of each resource each Node has for Pods: which Nodes take a Pod, and how many such Pods."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from operator import or_

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.node_sets import NodeSet, bits_by
from kueue_exporter.nodes.nodes import Node

PODS = "pods"
# What a Pod takes up besides its requests.
ONE_POD = (PODS, MILLI)
# How many Pods of some size each of these Nodes takes, the most first. Those that take none are left out.
PodsPerNode = tuple[tuple[int, NodeSet], ...]


class AmountByNode:
    """`amounts` are in the order of `every_node`. Less than nothing counts as nothing."""

    def __init__(self, every_node: NodeSet, amounts: Iterable[int]) -> None:
        self._all = every_node
        by_amount = bits_by((position, amount) for position, amount in enumerate(amounts) if amount > 0)
        self._amounts = sorted(by_amount)
        # For each of those amounts, and then for any larger one.
        self._at_least = [*accumulate(map(by_amount.__getitem__, self._amounts[::-1]), or_, initial=0)][::-1]

    def at_least(self, amount: int) -> NodeSet:
        if amount <= 0:
            return self._all
        return NodeSet(self._all.of, self._at_least[bisect_left(self._amounts, amount)])

    def most(self, nodes: NodeSet) -> int:
        too_much = bisect_left(self._at_least, True, key=lambda bits: not bits & nodes.bits)
        return self._amounts[too_much - 1] if too_much else 0

    def total(self, nodes: NodeSet) -> int:
        return sum((bits & nodes.bits).bit_count() * amount for amount, bits in self._summands)

    @cached_property
    def _summands(self) -> list[tuple[int, int]]:
        """Each amount with its Nodes. Where Nodes differ much, each power of two with those that need it."""
        exact = [(each, self._at_least[i] ^ self._at_least[i + 1]) for i, each in enumerate(self._amounts)]
        powers = [1 << digit for digit in range(max(self._amounts, default=0).bit_length())]
        if len(exact) <= len(powers):
            return exact
        return [(power, sum(bits for amount, bits in exact if amount & power)) for power in powers]


class Capacity:
    def __init__(self, every_node: NodeSet, amounts_on: Callable[[Node], Mapping[str, int]]) -> None:
        self._all = every_node
        self._amounts = [amounts_on(node) for node in every_node.of.nodes]
        self.resources = frozenset[str]().union(*self._amounts)
        self._by_resource: dict[str, AmountByNode] = {}
        self._nothing = AmountByNode(every_node, ())

    def of(self, resource: str) -> AmountByNode:
        if resource not in self.resources:
            return self._nothing
        if resource not in self._by_resource:
            amounts = (each.get(resource, 0) for each in self._amounts)
            self._by_resource[resource] = AmountByNode(self._all, amounts)
        return self._by_resource[resource]

    def on(self, position: int) -> Mapping[str, int]:
        return self._amounts[position]

    def taking(self, nodes: NodeSet, pod: Amounts, count: int = 1) -> NodeSet:
        """Those of the Nodes that each take so many such Pods."""
        for resource, amount in pod:
            nodes &= self.of(resource).at_least(amount * count)
        return nodes

    def pods_per_node(self, nodes: NodeSet, pod: Amounts) -> PodsPerNode:
        """`pod` has `ONE_POD` among its amounts."""
        return tuple(sorted(self._by_count(nodes, pod), key=lambda each: -each[0]))

    def _by_count(self, nodes: NodeSet, pod: Amounts) -> Iterator[tuple[int, NodeSet]]:
        left = self.taking(nodes, pod)
        while left:
            offered = self._amounts[next(left.positions())]
            count = min(offered[resource] // amount for resource, amount in pod if amount > 0)
            alike = self.taking(left, pod, count) - self.taking(left, pod, count + 1)
            yield count, alike
            left -= alike


def pods_on(nodes: NodeSet, per_node: Sequence[tuple[int, NodeSet]]) -> int:
    return sum(count * len(alike & nodes) for count, alike in per_node)
