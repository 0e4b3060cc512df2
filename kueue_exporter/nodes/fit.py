"""Whether a Pod, or a pod template, fits on any node, and what stops it if not.

The scheduler's message is the same for a cordoned pool, a tainted one and a missing one, so ask the Nodes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.placement import Placement

PODS = "pods"
# What the Pods on a node ask for in all, `pods` included.
UsedOn = Callable[[str], Mapping[str, int]]


@dataclass(frozen=True, eq=False)
class Fit:
    # None if nothing that we look at keeps it off every node.
    detail: Detail | None
    placement: Placement
    requests: Amounts
    # The last nodes that were still in question: those that it could use, or else those that it cannot.
    nodes: Sequence[Node]
    # Nodes that would do, but are cordoned or not Ready.
    unavailable: Sequence[Node] = ()
    # The resources that are too small or too full.
    short: tuple[str, ...] = ()

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(node.name for node in self.nodes)


def fit_when_empty(nodes: Iterable[Node], placement: Placement, requests: Amounts) -> Fit:
    """What no other Pod's end would change. Each step narrows the nodes, in the order of the details."""
    requests = tuple(item for item in requests if item[1])
    matching = [node for node in nodes if placement.matches(node.name, node.labels)]
    if not matching:
        return Fit(Detail.NO_MATCHING_NODE, placement, requests, ())
    large = matching
    for name, amount in requests:
        large = [node for node in large if node.allocatable.get(name, 0) >= amount]
    if not large:
        short = _short(requests, [node.allocatable for node in matching])
        return Fit(Detail.POD_TOO_LARGE, placement, requests, matching, short=short)
    available: list[Node] = []
    unavailable: list[Node] = []
    for node in large:
        (unavailable if node.state_taints and placement.untolerated(node.state_taints) else available).append(
            node
        )
    if not available:
        return Fit(Detail.NODES_UNAVAILABLE, placement, requests, large, unavailable)
    tolerated = {taints: not placement.untolerated(taints) for taints in {node.taints for node in available}}
    usable = [node for node in available if tolerated[node.taints]]
    return Fit(None if usable else Detail.NODE_TAINT, placement, requests, usable or available, unavailable)


def fit_now(when_empty: Fit, used_on: UsedOn) -> Fit:
    """The same beside the Pods that are there."""
    if when_empty.detail:
        return when_empty
    requests = (*when_empty.requests, (PODS, MILLI))
    rooms = []
    for node in when_empty.nodes:
        room = free_on(node, requests, used_on)
        if all(room[name] >= amount for name, amount in requests):
            return when_empty
        rooms.append(room)
    lacking = tuple(name for name, amount in requests if sum(room[name] for room in rooms) < amount)
    if lacking:
        return replace(when_empty, detail=Detail.NODES_FULL, short=_accelerators_first(lacking))
    return replace(when_empty, detail=Detail.NODES_FRAGMENTED, short=_short(requests, rooms))


def fit_where_full(when_empty: Fit, used_on: UsedOn) -> Fit | None:
    """The same for a Pod that something else keeps off the nodes that have room. None if all have room."""
    full = [node for node in when_empty.nodes if fit_now(replace(when_empty, nodes=[node]), used_on).detail]
    return fit_now(replace(when_empty, nodes=full), used_on) if full else None


def free_on(node: Node, requests: Amounts, used_on: UsedOn) -> dict[str, int]:
    """A resource that the node does not list has no limit there, which only `pods` can be by now."""
    used, offered = used_on(node.name), node.allocatable
    return {
        name: max(offered[name] - used.get(name, 0), 0) if name in offered else amount
        for name, amount in requests
    }


def _short(requests: Amounts, rooms: Sequence[Mapping[str, int]]) -> tuple[str, ...]:
    """What no node has enough of. If each is there somewhere, though never together: what some node lacks."""
    lacking = {name: [room.get(name, 0) < amount for room in rooms] for name, amount in requests}
    everywhere = [name for name, on_each in lacking.items() if all(on_each)]
    return _accelerators_first(everywhere or [name for name, on_each in lacking.items() if any(on_each)])


def _accelerators_first(resources: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(resources, key=lambda name: (not is_accelerator(name), "/" not in name, name)))
