"""Whether the nodes have room for the Workloads that would be admitted, one after another."""

from collections import Counter

from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.job import Ask, FlavorResource, Job
from kueue_exporter.nodes.fit import pods_that_fit
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.schedulers.kueue.admission.step import Decision
from kueue_exporter.schedulers.kueue.result import KueueResult


class RoomLeft:
    def __init__(self, result: KueueResult) -> None:
        self._result = result
        self._sees_nodes = result.hardware.known and bool(result.cluster.nodes.records())
        self._taken: Counter[FlavorResource] = Counter()
        for queue in result.queues.cluster.records():
            if node := result.usage.node(queue.name):
                self._taken.update(node.usage)
        self._misfits: dict[tuple[Ask, frozenset[str], bool], str] = {}

    def take(self, job: Job, decision: Decision) -> str:
        """What it would lack, in words. Empty if nothing, or if the Nodes cannot be seen."""
        if not (self._sees_nodes and decision.assignment):
            return ""
        for victim in decision.victims:
            self._taken.subtract(dict(victim.reservation.usage if victim.reservation else ()))
        usage = decision.assignment.usage
        for where, amount in sorted(usage, key=lambda each: "/" not in each[0].resource):
            offered = self._result.hardware.offered.get((*where, NodeState.USABLE))
            if offered is not None and amount > (left := max(offered - self._taken[where], 0)):
                return f"those of flavor {where.flavor} would have {amount_of(where.resource, left)} free"
        key = job.ask, frozenset(where.flavor for where, _ in usage), bool(decision.victims)
        if key not in self._misfits:
            self._misfits[key] = self._misfit(*key)
        if not self._misfits[key]:
            self._taken.update(dict(usage))
        return self._misfits[key]

    def _misfit(self, ask: Ask, flavors: frozenset[str], preempts: bool) -> str:
        """Of a single pod set, whose flavors are all its own."""
        if len(ask.minimums) != 1:
            return ""
        room, total = self._result.cluster.room, dict(ask.minimums[0])
        count = total.pop("pods", MILLI) // MILLI
        pod = tuple(
            (name, amount // count)
            for name, amount in total.items()
            if amount and name not in self._result.hardware.derived
        )
        placement = ask.placements[0] if ask.placements else Placement()
        for flavor in filter(None, map(self._result.objects.flavors.get, sorted(flavors))):
            placement = placement.narrowed(flavor.placement.selector, flavor.placement.tolerations)
        fit = room.when_empty(placement, pod)
        if fit.detail:
            return "no node would take one of its Pods"
        holds = pods_that_fit(fit.nodes, fit.pod, room.for_jobs if preempts else room.free)
        return f"they would hold {holds:,} of its {count:,} Pods" if holds < count else ""
