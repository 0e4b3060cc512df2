"""Whether a Workload's pod sets fit the empty nodes all at once. That is bin packing, so it may stay open."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import Capacity, pods_on
from kueue_exporter.nodes.node_sets import NodeLabels, NodeSet
from kueue_exporter.nodes.room import Levels

# By a node's position and a resource.
_Taken = Counter[tuple[int, str]]


class Demand(NamedTuple):
    """A pod set in one flavor."""

    size: int
    pod: Amounts
    nodes: NodeSet
    capacity: Capacity
    # The pod sets of a group share one domain.
    group: str
    required: Levels
    slices: Levels
    slice_size: int


def fit_together(labels: NodeLabels, choices: Sequence[Sequence[Demand]]) -> bool:
    """True if a placement is found. `choices` has each pod set in each of its flavors."""
    taken = _Taken()
    for group in sorted(_groups(choices), key=lambda group: _hardest_first(group[0][0])):
        attempts = (
            _place(labels, demands, domain, taken)
            for demands in zip(*group, strict=False)
            for domain in _domains(labels, demands)
        )
        if (placed := next((each for each in attempts if each is not None), None)) is None:
            return False
        taken = placed
    return True


def cannot_fit_together(labels: NodeLabels, demands: Sequence[Demand]) -> bool:
    """True if that is proved. They are all in one flavor."""
    groups = ([each for [each] in group] for group in _groups([[each] for each in demands]))
    return _exceed(demands, _nodes_of(demands)) or any(
        all(_exceed(group, domain) for domain in _domains(labels, group))
        for group in groups
        if len(group) > 1
    )


def _groups(choices: Sequence[Sequence[Demand]]) -> Iterable[list[Sequence[Demand]]]:
    groups: dict[str | int, list[Sequence[Demand]]] = {}
    for index, each in enumerate(sorted(choices, key=lambda each: _hardest_first(each[0]))):
        groups.setdefault(each[0].group or index, []).append(each)
    return groups.values()


def _hardest_first(demand: Demand) -> tuple[int, int]:
    """By how many levels bind it, and then by the share of its nodes that it takes."""
    room = pods_on(demand.nodes, demand.capacity.pods_per_node(demand.nodes, demand.pod))
    return -len(demand.required), -(1000 * demand.size // max(room, 1))


def _nodes_of(demands: Iterable[Demand]) -> NodeSet:
    return reduce(or_, (each.nodes for each in demands))


def _domains(labels: NodeLabels, group: Sequence[Demand]) -> Iterable[NodeSet]:
    levels = group[0].required
    return labels.domains(_nodes_of(group) & labels.with_keys(levels), levels)


def _place(labels: NodeLabels, demands: Iterable[Demand], domain: NodeSet, before: _Taken) -> _Taken | None:
    taken = before.copy()
    for demand in demands:
        left = demand.size
        for part in labels.domains(demand.capacity.taking(domain & demand.nodes, demand.pod), demand.slices):
            room = _room_for(demand, part, taken, left)
            count = min(room.total(), left)
            count -= count % demand.slice_size if count < left else 0
            left -= count
            for position, most in room.items():
                here = min(most, count)
                count -= here
                taken.update({(position, resource): amount * here for resource, amount in demand.pod})
            if not left:
                break
        if left:
            return None
    return taken


def _room_for(demand: Demand, nodes: NodeSet, taken: _Taken, wanted: int) -> Counter[int]:
    """How many more of its Pods each node takes. It stops at the node that makes it enough."""
    room: Counter[int] = Counter()
    for position in nodes.positions():
        offered = demand.capacity.on(position)
        most = min((offered[name] - taken[position, name]) // amount for name, amount in demand.pod)
        room[position] = max(most, 0)
        if (wanted := wanted - room[position]) <= 0:
            break
    return room


def _exceed(demands: Sequence[Demand], nodes: NodeSet) -> bool:
    """They ask for more than there is, or more of their Pods have some size than the nodes take."""
    capacity, pods = demands[0].capacity, [(dict(each.pod), each.size) for each in demands]
    for demand in demands:
        as_large = sum(size for pod, size in pods if all(pod.get(r, 0) >= n for r, n in demand.pod))
        if as_large > pods_on(nodes, capacity.pods_per_node(nodes, demand.pod)):
            return True
    return any(
        sum(pod.get(resource, 0) * size for pod, size in pods) > capacity.of(resource).total(nodes)
        for resource in {resource for pod, _ in pods for resource in pod}
    )
