"""Whether a Pod, or a pod template, fits on any node, and what stops it if not.

The scheduler's message is the same for a cordoned pool, a tainted one and a missing one, so ask the Nodes.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import ONE_POD, Capacity, pods_on
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.placement import Placement


class GivenFlavor(NamedTuple):
    """A ResourceFlavor that the job was given, as it is now."""

    name: str
    placement: Placement
    edited: bool


class Fit(msgspec.Struct, frozen=True, eq=False, gc=False):
    # None if nothing that we look at keeps it off every node.
    detail: Detail | None
    placement: Placement
    requests: Amounts
    # The last nodes that were still in question: those that it could use, or else those that it cannot.
    nodes: NodeSet
    # Nodes that would do, but are cordoned or not Ready.
    unavailable: NodeSet
    # The resources that are too small or too full.
    short: tuple[str, ...] = ()
    # For a Pod that is too large, the most that any of `nodes` has of the first of those.
    largest: int = 0
    # Nodes that would take it, if they offered all the accelerators that they have.
    degraded: NodeSet | None = None
    # None if its job has flavors that cannot be seen.
    flavors: tuple[GivenFlavor, ...] | None = ()
    # Its Pods have already been given their flavors' labels.
    admitted: bool = True

    @property
    def pod(self) -> Amounts:
        return (*self.requests, ONE_POD)


def fit_when_empty(matching: NodeSet, allocatable: Capacity, placement: Placement, requests: Amounts) -> Fit:
    """What no other Pod's end would change. Each step narrows the nodes, in the order of the details."""
    if not all(amount for _, amount in requests):
        requests = tuple(item for item in requests if item[1])
    if not matching:
        return Fit(Detail.NO_MATCHING_NODE, placement, requests, matching, matching)
    large = allocatable.taking(matching, requests)
    if not large:
        short = _short(requests, matching, allocatable)
        largest = allocatable.of(short[0]).most(matching)
        return Fit(Detail.POD_TOO_LARGE, placement, requests, matching, large, short, largest)
    unavailable = large.of_kinds(lambda node: placement.untolerated(node.state_taints))
    available = large - unavailable
    if not available:
        return Fit(Detail.NODES_UNAVAILABLE, placement, requests, unavailable, unavailable)
    usable = tolerated(available, placement)
    return Fit(None if usable else Detail.NODE_TAINT, placement, requests, usable or available, unavailable)


def tolerated(nodes: NodeSet, placement: Placement) -> NodeSet:
    """Whatever their state."""
    return nodes.of_kinds(lambda node: not placement.untolerated(node.taints))


def fit_now(when_empty: Fit, free: Capacity) -> Fit:
    """The same beside the Pods that are there."""
    nodes, pod = when_empty.nodes, when_empty.pod
    if when_empty.detail or free.taking(nodes, pod):
        return when_empty
    nowhere = (item for item in pod if not free.taking(nodes, (item,)))
    if lacking := [name for name, amount in nowhere if free.of(name).total(nodes) < amount]:
        return replace(when_empty, detail=Detail.NODES_FULL, short=_accelerators_first(lacking))
    return replace(when_empty, detail=Detail.NODES_FRAGMENTED, short=_short(pod, nodes, free))


def fit_where_full(when_empty: Fit, free: Capacity) -> Fit | None:
    """The same for a Pod that something else keeps off the nodes that have room. None if all have room."""
    full = when_empty.nodes - free.taking(when_empty.nodes, when_empty.pod)
    return fit_now(replace(when_empty, nodes=full), free) if full else None


def pods_that_fit(nodes: NodeSet, pod: Amounts, capacity: Capacity) -> int:

    return pods_on(nodes, capacity.pods_per_node(nodes, pod))


def _short(requests: Amounts, nodes: NodeSet, capacity: Capacity) -> tuple[str, ...]:
    """What no node has enough of. If each is there somewhere, though never together: what some node lacks."""
    enough = {name: nodes & capacity.of(name).at_least(amount) for name, amount in requests}
    nowhere = [name for name, having in enough.items() if not having]
    return _accelerators_first(nowhere or [name for name, having in enough.items() if having != nodes])


def _accelerators_first(resources: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(resources, key=lambda name: (not is_accelerator(name), "/" not in name, name)))
