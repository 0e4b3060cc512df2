"""What the Pods on each node take up, and where a Pod would fit beside them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.capacity import ONE_POD, PODS, AmountByNode, Capacity, PodsPerNode, pods_on
from kueue_exporter.nodes.fit import Fit, fit_now, fit_when_empty, tolerated
from kueue_exporter.nodes.node_sets import NodeLabels, NodeList, NodeSet
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.occupants import Occupants, SomePods
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.nodes.pods import Pod

# A node that lists no `pods` has no limit on them.
_ANY_NUMBER_OF_PODS = {PODS: 2**31 * MILLI}
_Demand = tuple[Placement, Amounts]
# The labels that tell a topology's domains apart, from the widest.
Levels = tuple[str, ...]


class Room:
    def __init__(self, nodes: Collection[Node], pods: Collection[Pod]) -> None:
        self._nodes, self._all_pods = nodes, pods
        self._when_empty: dict[_Demand, Fit] = {}
        self._now: dict[_Demand, Fit] = {}
        self._sets: dict[NodeSet, NodeSet] = {}
        self._moves: dict[NodeList, list[tuple[int, int]]] = {}
        self._occupants: dict[Hashable, Occupants] = {}
        self._by_node: dict[Callable[[Node], int], AmountByNode] = {}
        self._largest: dict[Hashable, int] = {}

    @cached_property
    def nodes(self) -> NodeSet:
        return NodeSet(NodeList(self._nodes), (1 << len(self._nodes)) - 1)

    @cached_property
    def labels(self) -> NodeLabels:
        return NodeLabels(self.nodes)

    @cached_property
    def allocatable(self) -> Capacity:
        return Capacity(self.nodes, _allocatable)

    @cached_property
    def free(self) -> Capacity:
        return self.free_beside(lambda _: True)

    @cached_property
    def for_jobs(self) -> Capacity:
        """What is left beside the Pods that never end."""
        return self.free_beside(is_daemon)

    @cached_property
    def degraded(self) -> NodeSet:
        """Those in service that offer fewer accelerators than they have."""
        found = (at for at, node in enumerate(self.nodes.of.nodes) if node.lost_devices and not node.lost)
        return NodeSet(self.nodes.of, sum(1 << at for at in found))

    @cached_property
    def for_jobs_if_repaired(self) -> Capacity:
        return Capacity(self.nodes, lambda node: self.left_on(node, _if_repaired(node), is_daemon))

    @cached_property
    def _free_if_repaired(self) -> Capacity:
        return Capacity(self.nodes, lambda node: self.left_on(node, _if_repaired(node), lambda _: True))

    def free_beside(self, stays: Callable[[Pod], bool]) -> Capacity:
        return Capacity(self.nodes, lambda node: self.left_on(node, _allocatable(node), stays))

    def left_on(self, node: Node, offered: Mapping[str, int], stays: Callable[[Pod], bool]) -> dict[str, int]:
        left = dict(offered)
        for pod in filter(stays, self._pods.get(node.name, ())):
            for name, amount in (*pod.requests, ONE_POD):
                left[name] = left.get(name, 0) - amount
        return left

    def by_node(self, amount_on: Callable[[Node], int]) -> AmountByNode:
        if amount_on not in self._by_node:
            self._by_node[amount_on] = AmountByNode(self.nodes, map(amount_on, self.nodes))
        return self._by_node[amount_on]

    def limited_by_nodes(self, requests: Amounts) -> Amounts:
        """Without what no Node lists and bound Pods have all the same, as with HAMi's GPU memory."""
        listed = self.allocatable.resources
        if all(name in listed for name, _ in requests):
            return requests
        return tuple(item for item in requests if item[0] in listed or item[0] not in self._in_use)

    def when_empty(self, placement: Placement, requests: Amounts) -> Fit:
        if (fit := self._when_empty.get((placement, requests))) is None:
            fit = self._when_empty[placement, requests] = self._fit_when_empty(placement, requests)
        return fit

    def fit(self, placement: Placement, requests: Amounts) -> Fit:
        if (fit := self._now.get((placement, requests))) is None:
            empty = self._fit_when_empty(placement, requests)
            fit = self._now[placement, requests] = empty if empty.detail else self._fit_now(empty)
        return fit

    def current(self, nodes: NodeSet) -> NodeSet:
        """A job's last fault may be from an earlier evaluation, whose Nodes were others."""
        if nodes.of is self.nodes.of:
            return nodes
        if nodes.of not in self._moves:
            self._moves[nodes.of] = self.nodes.of.moves_since(nodes.of)
        parts = ((nodes.bits & bits, by) for by, bits in self._moves[nodes.of])
        return NodeSet(self.nodes.of, sum(bits << by if by > 0 else bits >> -by for bits, by in parts))

    def largest_domain(
        self, per_node: PodsPerNode, levels: Levels, slices: Levels = (), slice_size: int = 1
    ) -> int:
        """How many Pods it takes. With no levels, all Nodes are one domain.

        Only whole slices count, each within one domain of `slices`. The Nodes must have all these labels.
        """
        key = per_node, levels, slices, slice_size
        if (largest := self._largest.get(key)) is None:
            largest = self._largest[key] = self._largest_domain(*key)
        return largest

    def occupants(self, fit: Fit, limit: int, wanted: Callable[[Pod], bool] | None = None) -> SomePods:
        """The Pods that hold what it is short of, largest first. `wanted` must be the same at each call."""
        resource = fit.short[0]

        def find() -> list[Pod]:
            bound = filter(wanted, (pod for pods in self._pods.values() for pod in pods))
            held = ((-dict((*p.requests, ONE_POD)).get(resource, 0), p.namespace, p.name, p) for p in bound)
            return [pod for *_, pod in sorted(each for each in held if each[0])]

        return self._some((resource, wanted is None), find, fit.nodes, limit)

    def stopping_in_the_way(self, nodes: NodeSet, resources: Iterable[str], limit: int) -> SomePods:
        """The terminating Pods that hold any of these resources, those that should have gone first."""
        wanted = frozenset(resources)

        def find() -> list[Pod]:
            holding = (pod for pod in self.terminating if any(n in wanted and a for n, a in pod.requests))
            return sorted(holding, key=lambda pod: (pod.grace_ends, pod.namespace, pod.name))

        return self._some(wanted, find, nodes, limit) if wanted and self.terminating else SomePods([], 0)

    @cached_property
    def terminating(self) -> list[Pod]:
        """Bound Pods that have been told to stop, and have not."""
        return [pod for pod in self._all_pods if pod.deleted and pod.occupies]

    def _fit_when_empty(self, placement: Placement, requests: Amounts) -> Fit:
        fit = fit_when_empty(self.labels.matching(placement), self.for_jobs, placement, requests)
        # Jobs differ far more than the sets of Nodes that they can use.
        nodes, unavailable = (self._sets.setdefault(each, each) for each in (fit.nodes, fit.unavailable))
        fit = replace(fit, nodes=nodes, unavailable=unavailable)
        if fit.detail is Detail.POD_TOO_LARGE and self.degraded:
            return self._with_degraded(fit, self.for_jobs_if_repaired)
        return fit

    def _fit_now(self, empty: Fit) -> Fit:
        fit = fit_now(empty, self.free)
        return self._with_degraded(fit, self._free_if_repaired) if fit.detail and self.degraded else fit

    def _with_degraded(self, fit: Fit, repaired: Capacity) -> Fit:
        allowed = tolerated(self.labels.matching(fit.placement) & self.degraded, fit.placement)
        return replace(fit, degraded=repaired.taking(allowed, fit.pod) or None)

    def _largest_domain(self, per_node: PodsPerNode, levels: Levels, slices: Levels, slice_size: int) -> int:
        largest, unseen = 0, NodeSet(self.nodes.of, sum(nodes.bits for _, nodes in per_node))
        most_nodes = self.labels.most_in_a_domain(levels)
        for count, nodes in per_node:
            # No domain that is still unseen has a Node that takes more than `count`.
            while (left := nodes & unseen) and largest < count * most_nodes // slice_size * slice_size:
                domain = unseen & self.labels.domain_of(left.first, levels)
                parts = (pods_on(part, per_node) for part in self.labels.domains(domain, slices))
                largest = max(largest, sum(pods - pods % slice_size for pods in parts))
                unseen -= domain
        return largest

    def _some(self, key: Hashable, find: Callable[[], list[Pod]], nodes: NodeSet, limit: int) -> SomePods:
        if key not in self._occupants:
            self._occupants[key] = Occupants(self.nodes, find())
        return self._occupants[key].on(self.current(nodes), limit)

    @cached_property
    def _in_use(self) -> set[str]:
        on_nodes = (pod for node in self._nodes for pod in self._pods.get(node.name, ()))
        return {name for pod in on_nodes for name, amount in pod.requests if amount}

    @cached_property
    def _pods(self) -> dict[str, list[Pod]]:
        by_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in self._all_pods:
            if node := pod.occupies:
                by_node[node].append(pod)
        return by_node


def is_daemon(pod: Pod) -> bool:
    """A DaemonSet's, or a static Pod."""
    return pod.owner_kind in ("DaemonSet", "Node") and not pod.deleted


def _if_repaired(node: Node) -> Mapping[str, int]:
    return {**_allocatable(node), **dict(node.capacity)}


def _allocatable(node: Node) -> Mapping[str, int]:
    return node.allocatable if PODS in node.allocatable else node.allocatable | _ANY_NUMBER_OF_PODS
