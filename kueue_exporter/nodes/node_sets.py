"""Sets of Nodes, and the Nodes that a selector, an affinity or tolerations allow.

A set has one bit for each Node. So no Pod is compared with each Node: a test is made once for each value of a
label, or kind of taint, and the sets that pass are intersected.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.placement import NAME_FIELD, Placement, Requirement, Term

K = TypeVar("K", bound=Hashable)
_NAME = attrgetter("name")
_KIND = attrgetter("state", "state_taints", "taints")


class NodeList:
    """The Nodes of one moment, by name. A set keeps it alive, so it holds nothing that is large."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=_NAME)
        self.of_kind = bits_by(enumerate(map(_KIND, self.nodes)))

    def moves_since(self, earlier: "NodeList") -> list[tuple[int, int]]:
        """Each distance, with the bits of an earlier list that have moved so far. Some Nodes have gone."""
        positions = {node.name: position for position, node in enumerate(self.nodes)}
        still_there = ((at, node.name) for at, node in enumerate(earlier.nodes) if node.name in positions)
        return list(bits_by((at, positions[name] - at) for at, name in still_there).items())


class NodeSet:
    """It gives its Nodes in the order of their names."""

    __slots__ = ("bits", "of")

    def __init__(self, of: NodeList, bits: int) -> None:
        self.of, self.bits = of, bits

    def __and__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self.of, self.bits & other.bits)

    def __or__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self.of, self.bits | other.bits)

    def __sub__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self.of, self.bits ^ (self.bits & other.bits))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeSet) and self.of is other.of and self.bits == other.bits

    def __hash__(self) -> int:
        # An int's own hash is the same for bits that are 61 places apart.
        return hash(self.bits.to_bytes(len(self.of.nodes) // 8 + 1))

    def __bool__(self) -> bool:
        return bool(self.bits)

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __iter__(self) -> Iterator[Node]:
        return (self.of.nodes[position] for position in self.positions())

    def positions(self) -> Iterator[int]:
        left = self.bits
        while left:
            lowest = left & -left
            yield lowest.bit_length() - 1
            left ^= lowest

    @property
    def first(self) -> Node:
        return self.of.nodes[next(self.positions())]

    def has(self, name: str) -> bool:
        position = bisect_left(self.of.nodes, name, key=_NAME)
        return bool(self.bits >> position & 1) and self.of.nodes[position].name == name

    def kinds(self) -> Iterator[tuple[Node, "NodeSet"]]:
        """Those that are alike in state and taints, each with the first of them."""
        left = self
        while left:
            node = left.first
            alike = NodeSet(self.of, left.bits & self.of.of_kind[_KIND(node)])
            yield node, alike
            left -= alike

    def of_kinds(self, wanted: Callable[[Node], object]) -> "NodeSet":
        """`wanted` may look only at a Node's state and taints."""
        return NodeSet(self.of, sum(alike.bits for node, alike in self.kinds() if wanted(node)))


def bits_by(values: Iterable[tuple[int, K]]) -> dict[K, int]:
    """From the value at each position to the set that has each value."""
    found: dict[K, int] = {}
    for position, value in values:
        found[value] = found.get(value, 0) | 1 << position
    return found


class NodeLabels:
    def __init__(self, nodes: NodeSet) -> None:
        self._all, self._nodes = nodes, nodes.of.nodes
        self._by_value: dict[str, dict[str, int]] = {}
        self._meeting: dict[Requirement, int] = {}
        self._largest: dict[tuple[str, ...], int] = {}

    def matching(self, placement: Placement) -> NodeSet:
        """Its selector and its affinity."""
        bits = self._all.bits
        for key, value in placement.selector:
            bits &= self._values(key).get(value, 0)
        if placement.terms:
            by_any = 0
            for term in placement.terms:
                by_any |= self._of_term(term)
            bits &= by_any
        return NodeSet(self._all.of, bits)

    def with_label(self, key: str, value: str) -> NodeSet:
        return NodeSet(self._all.of, self._values(key).get(value, 0))

    def values_of(self, key: str) -> Collection[str]:
        return self._values(key).keys()

    def with_keys(self, keys: Iterable[str]) -> NodeSet:
        bits = self._all.bits
        for key in keys:
            bits &= self._of_expression(Requirement(key, "Exists"))
        return NodeSet(self._all.of, bits)

    def domain_of(self, node: Node, levels: Sequence[str]) -> NodeSet:
        """The Nodes that have the same values for these labels."""
        bits = self._all.bits
        for level in levels:
            bits &= self._values(level)[node.labels[level]]
        return NodeSet(self._all.of, bits)

    def domains(self, nodes: NodeSet, levels: Sequence[str]) -> Iterator[NodeSet]:
        while nodes:
            domain = nodes & self.domain_of(nodes.first, levels)
            yield domain
            nodes -= domain

    def most_in_a_domain(self, levels: tuple[str, ...]) -> int:
        if levels not in self._largest:
            sizes = Counter(tuple(map(node.labels.get, levels)) for node in self.with_keys(levels))
            self._largest[levels] = max(sizes.values(), default=0)
        return self._largest[levels]

    def _of_term(self, term: Term) -> int:
        """An empty term matches no node."""
        bits = self._all.bits if term.match_expressions or term.match_fields else 0
        for each in term.match_expressions:
            bits &= self._of_expression(each)
        for each in term.match_fields:
            bits &= self._meet(each, self._by_name if each.key == NAME_FIELD else {})
        return bits

    def _of_expression(self, requirement: Requirement) -> int:
        if requirement.operator in ("In", "NotIn"):
            return self._meet(requirement, self._values(requirement.key))
        if requirement not in self._meeting:
            self._meeting[requirement] = self._meet(requirement, self._values(requirement.key))
        return self._meeting[requirement]

    def _meet(self, requirement: Requirement, by_value: dict[str, int]) -> int:
        """Start from the answer for a Node without the label, and correct it for the values that differ."""
        without = requirement.holds({})
        values = set(requirement.values) if requirement.operator in ("In", "NotIn") else by_value
        differing = (value for value in values if requirement.holds({requirement.key: value}) != without)
        return (self._all.bits if without else 0) ^ sum(by_value.get(value, 0) for value in differing)

    def _values(self, key: str) -> dict[str, int]:
        if key not in self._positions:
            return {}
        if key not in self._by_value:
            self._by_value[key] = bits_by((at, self._nodes[at].labels[key]) for at in self._positions[key])
        return self._by_value[key]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        by_key: defaultdict[str, list[int]] = defaultdict(list)
        for position, node in enumerate(self._nodes):
            for key in node.labels:
                by_key[key].append(position)
        return by_key

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return bits_by(enumerate(map(_NAME, self._nodes)))
