"""What the Pods on each node take up, and where a Pod would fit beside them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.fit import PODS, Fit, fit_now, fit_when_empty
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.nodes.pods import Pod

_Demand = tuple[Placement, Amounts]


class Room:
    def __init__(self, nodes: Collection[Node], pods: Collection[Pod]) -> None:
        self._nodes, self._all_pods = nodes, pods
        self._used: dict[str, dict[str, int]] = {}
        self._by_label: dict[str, dict[str | None, list[Node]]] = {}
        self._when_empty: dict[_Demand, Fit] = {}
        self._now: dict[_Demand, Fit] = {}
        self._occupants: dict[Fit, list[Pod]] = {}

    def pods_on(self, node: str) -> Collection[Pod]:
        return self._pods.get(node, ())

    def used_on(self, node: str) -> Mapping[str, int]:
        if node not in self._used:
            used: dict[str, int] = {}
            for pod in self.pods_on(node):
                for name, amount in (*pod.requests, (PODS, MILLI)):
                    used[name] = used.get(name, 0) + amount
            self._used[node] = used
        return self._used[node]

    def limited_by_nodes(self, requests: Amounts) -> Amounts:
        """Without what no Node lists and bound Pods have all the same, as with HAMi's GPU memory."""
        return tuple(
            (name, amount)
            for name, amount in requests
            if any(name in node.allocatable for node in self._nodes)
            or not any(self.used_on(node.name).get(name) for node in self._nodes)
        )

    def when_empty(self, placement: Placement, requests: Amounts) -> Fit:
        if (fit := self._when_empty.get((placement, requests))) is None:
            nodes = self.candidates(placement)
            fit = self._when_empty[placement, requests] = fit_when_empty(nodes, placement, requests)
        return fit

    def fit(self, placement: Placement, requests: Amounts) -> Fit:
        if (fit := self._now.get((placement, requests))) is None:
            empty = self.when_empty(placement, requests)
            fit = self._now[placement, requests] = fit_now(empty, self.used_on)
        return fit

    def occupants(self, fit: Fit) -> list[Pod]:
        """The Pods that hold what it is short of, largest first."""
        if fit not in self._occupants:
            holding = (
                (
                    -dict(pod.requests).get(fit.short[0], MILLI * (fit.short[0] == PODS)),
                    pod.namespace,
                    pod.name,
                    pod,
                )
                for node in fit.nodes
                for pod in self.pods_on(node.name)
            )
            self._occupants[fit] = [pod for amount, _, _, pod in sorted(holding) if amount]
        return self._occupants[fit]

    def stopping_in_the_way(self, fit: Fit) -> list[Pod]:
        """The terminating Pods that hold what it is short of, those that should have gone first."""
        holding = [pod for pod in self.terminating if any(n in fit.short and a for n, a in pod.requests)]
        in_the_way = [pod for pod in holding if pod.node in fit.names]
        return sorted(in_the_way, key=lambda pod: (pod.grace_ends, pod.namespace, pod.name))

    def candidates(self, placement: Placement) -> list[Node]:
        """The nodes that have the rarest label of its selector."""
        with_each = [self.with_label(key, value) for key, value in placement.selector]
        return min(with_each, key=len) if with_each else list(self._nodes)

    def with_label(self, key: str, value: str) -> list[Node]:
        if key not in self._by_label:
            by_value: dict[str | None, list[Node]] = {}
            for node in self._nodes:
                by_value.setdefault(node.labels.get(key), []).append(node)
            self._by_label[key] = by_value
        return self._by_label[key].get(value, [])

    @cached_property
    def terminating(self) -> list[Pod]:
        """Bound Pods that have been told to stop, and have not."""
        return [pod for pod in self._all_pods if pod.deleted and pod.occupies]

    @cached_property
    def _pods(self) -> dict[str, list[Pod]]:
        by_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in self._all_pods:
            if node := pod.occupies:
                by_node[node].append(pod)
        return by_node
