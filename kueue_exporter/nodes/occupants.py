"""The first few of some Pods on a set of Nodes, and how many there are, without a look at the others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kueue_exporter.nodes.capacity import AmountByNode
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.pods import Pod


class SomePods(NamedTuple):
    first: list[Pod]
    total: int


class Occupants:
    """`pods` are in the order in which to name them."""

    def __init__(self, every_node: NodeSet, pods: Sequence[Pod]) -> None:
        self._pods = pods
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, pod in enumerate(pods):
            self._places[pod.node].append(place)
        on_each = [self._places.get(node.name, ()) for node in every_node.of.nodes]
        self._counts = AmountByNode(every_node, map(len, on_each))
        # The Node of the first Pod has the highest rank.
        self._ranks = AmountByNode(every_node, (len(pods) - places[0] if places else 0 for places in on_each))

    def on(self, nodes: NodeSet, limit: int) -> SomePods:
        places: list[int] = []
        left = nodes
        for _ in range(limit):
            if rank := self._ranks.most(left):
                places += self._places[self._pods[-rank].node][:limit]
                left -= self._ranks.at_least(rank)
        return SomePods([self._pods[place] for place in sorted(places)[:limit]], self._counts.total(nodes))
