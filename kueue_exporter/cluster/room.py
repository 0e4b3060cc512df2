"""What the Pods on each node take up, and where a Pod would fit beside them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping

from kueue_exporter.cluster.fit import PODS, Fit, fit_now, fit_when_empty
from kueue_exporter.cluster.nodes import Node
from kueue_exporter.cluster.placement import Placement
from kueue_exporter.cluster.pods import Pod
from kueue_exporter.core.job import Amounts
from kueue_exporter.kube.quantity import MILLI

_Demand = tuple[Placement, Amounts]
# Room changes all the time. In a large cluster fits are worked out again only this fast: some 2% of a core.
_NODES_PER_SECOND = 10_000
_NODES_AT_ANY_TIME = 2000
_LONGEST_PAUSE = 60
_MOST_FITS = 5000


class Room:
    def __init__(self, nodes: Callable[[], Iterable[Node]]) -> None:
        self._nodes = nodes
        self._pods: dict[str, set[Pod]] = {}
        self._used: dict[str, dict[str, int]] = {}
        # Bound Pods that have been told to stop, and have not.
        self.terminating: set[Pod] = set()
        # It grows with each change of a Node that matters.
        self.generation = 0
        self._by_label: dict[str, dict[str | None, list[Node]]] = {}
        self._when_empty: dict[_Demand, Fit] = {}
        self._now: dict[_Demand, Fit] = {}
        self._occupants: dict[Fit, list[Pod]] = {}
        # The nodes whose room the fits rest on.
        self._in_question: set[str] = set()
        self._nodes_changed = self._room_changed = False
        self._looked_at = 0
        self._renewed = 0.0

    def pods_on(self, node: str) -> Collection[Pod]:
        return self._pods.get(node, ())

    def used_on(self, node: str) -> Mapping[str, int]:
        return self._used.get(node) or {}

    def limited_by_nodes(self, requests: Amounts) -> Amounts:
        """Without what no Node lists and bound Pods have all the same, as with HAMi's GPU memory."""
        return tuple(
            (name, amount)
            for name, amount in requests
            if any(name in node.allocatable for node in self._nodes())
            or not any(self.used_on(node.name).get(name) for node in self._nodes())
        )

    def when_empty(self, placement: Placement, requests: Amounts) -> Fit:
        if (fit := self._when_empty.get((placement, requests))) is None:
            nodes = self.candidates(placement)
            fit = self._when_empty[placement, requests] = fit_when_empty(nodes, placement, requests)
            self._looked_at += len(nodes)
        return fit

    def fit(self, placement: Placement, requests: Amounts) -> Fit:
        """As of the last `renew`, or later."""
        if (fit := self._now.get((placement, requests))) is None:
            empty = self.when_empty(placement, requests)
            fit = self._now[placement, requests] = fit_now(empty, self.used_on)
            if empty.detail is None:
                self._in_question.update(node.name for node in empty.nodes)
                self._looked_at += len(empty.nodes)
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
            self._looked_at += len(self._occupants[fit])
        return self._occupants[fit]

    def stopping_in_the_way(self, fit: Fit) -> list[Pod]:
        """The terminating Pods that hold what it is short of, those that should have gone first."""
        holding = [pod for pod in self.terminating if any(n in fit.short and a for n, a in pod.requests)]
        in_the_way = [pod for pod in holding if pod.node in fit.names]
        return sorted(in_the_way, key=lambda pod: (pod.grace_ends, pod.namespace, pod.name))

    def candidates(self, placement: Placement) -> list[Node]:
        """The nodes that have the rarest label of its selector."""
        with_each = [self.with_label(key, value) for key, value in placement.selector]
        return min(with_each, key=len) if with_each else list(self._nodes())

    def with_label(self, key: str, value: str) -> list[Node]:
        if key not in self._by_label:
            self._by_label[key] = {}
            for node in self._nodes():
                self._by_label[key].setdefault(node.labels.get(key), []).append(node)
        return self._by_label[key].get(value, [])

    def renew(self) -> bool:
        """Forget the fits that may be out of date. True if any that was given may have been."""
        if not (self._nodes_changed or self._room_changed or len(self._when_empty) > _MOST_FITS):
            return False
        pause = min(max(self._looked_at - _NODES_AT_ANY_TIME, 0) / _NODES_PER_SECOND, _LONGEST_PAUSE)
        if time.monotonic() < self._renewed + pause:
            return False
        in_use = () if self._nodes_changed else self._now
        self._when_empty = {demand: self._when_empty[demand] for demand in in_use}
        self._now, self._occupants, self._in_question = {}, {}, set()
        self._nodes_changed = self._room_changed = False
        self._looked_at, self._renewed = 0, time.monotonic()
        return True

    def note_nodes_changed(self) -> None:
        self.generation += 1
        self._nodes_changed = True
        self._by_label.clear()

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        before, after = old.occupies if old else "", new.occupies if new else ""
        if new and after:
            self._pods.setdefault(after, set()).add(new)
            if new.deleted:
                self.terminating.add(new)
        if not (old and new and before == after and old.requests == new.requests):
            if new and after:
                self._count(new, 1)
            if old and before:
                self._count(old, -1)
        if old and before:
            self.terminating.discard(old)
            self._pods[before].remove(old)
            if not self._pods[before]:
                del self._pods[before], self._used[before]
        # Whoever waits for this node now waits for a Pod that is stopping.
        if new and new.deleted and after in self._in_question:
            self._room_changed = True

    def _count(self, pod: Pod, sign: int) -> None:
        used = self._used.setdefault(pod.node, {})
        for name, amount in (*pod.requests, (PODS, MILLI)):
            used[name] = used.get(name, 0) + sign * amount
        if pod.node in self._in_question:
            self._room_changed = True
