"""What each ResourceFlavor's nodes offer, against what is reserved of it."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.base.text import shell_command, some_of
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Detail, Trouble
from kueue_exporter.model.findings import Explanation, Root, Subject
from kueue_exporter.model.job import Job
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.fit import GivenFlavor
from kueue_exporter.nodes.fit_advice import amount_of, lost_devices
from kueue_exporter.nodes.match_advice import absent_labels
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.nodes.requests import COMMON_RESOURCES
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues

# A flavor's name and a resource.
Pool = tuple[str, str]
_FOR_WANT_OF_NODES = frozenset(
    {Detail.NO_MATCHING_NODE, Detail.NODES_UNAVAILABLE, Detail.NODES_FRAGMENTED, Detail.NODES_FULL}
)


class Excess(NamedTuple):
    flavor: str
    resource: str
    reserved: int
    usable: int

    def __str__(self) -> str:
        return (
            f"{amount_of(self.resource, self.reserved)} of flavor {self.flavor} are reserved, "
            f"and its usable nodes offer {amount_of(self.resource, self.usable).partition(' ')[0]}"
        )


class Hardware:
    """`derived` are the resources that Kueue's configuration makes out of others, or of device classes."""

    def __init__(
        self, cluster: Cluster, flavors: Objects[Flavor], queues: Queues, derived: frozenset[str]
    ) -> None:
        self.flavors, self.derived = flavors, derived
        self._cluster = cluster
        self._queues = queues.cluster
        self._offered: dict[Flavor, Counter[tuple[str, NodeState]]] = {}

    @property
    def known(self) -> bool:
        return self._cluster.sees_every_node and self.flavors.up and self._queues.up

    @cached_property
    def offered(self) -> dict[tuple[str, str, NodeState], int]:
        """For each flavor and resource that some ClusterQueue has quota for, and that nodes can offer."""
        pools = {(quota.flavor, quota.resource) for queue in self._queues.records() for quota in queue.quotas}
        return {
            (name, resource, state): self._offered_by(flavor)[resource, state]
            for name, resource in pools
            if self.known and (flavor := self.flavors.get(name)) and not self._is_only_quota(flavor, resource)
            for state in NodeState
        }

    @cached_property
    def exceeded(self) -> dict[Pool, Excess]:
        exceeded = {}
        reserved: Counter[Pool] = Counter()
        for queue in self._queues.records() if self.known else ():
            for held in queue.reservations:
                reserved[held.flavor, held.resource] += held.total
        for (name, resource), total in reserved.items():
            if total and (flavor := self.flavors.get(name)) and not self._is_only_quota(flavor, resource):
                usable = self._offered_by(flavor)[resource, NodeState.USABLE]
                if usable < total:
                    exceeded[name, resource] = Excess(name, resource, total, usable)
        return exceeded

    def with_flavors(self, job: Job, fault: Fault) -> Fault:
        """Where a label or a toleration may be its flavor's."""
        if not (fault.fit and fault.fit.detail in (Detail.NO_MATCHING_NODE, Detail.NODE_TAINT)):
            return fault
        names = sorted({where.flavor for where, _ in job.reservation.usage} if job.reservation else ())
        seen = [flavor for name in names if (flavor := self.flavors.get(name))]
        flavors = tuple(GivenFlavor(each.name, each.placement, each.edited) for each in seen)
        return replace(fault, fit=replace(fault.fit, flavors=flavors if len(seen) == len(names) else None))

    def excess_behind(self, job: Job, fault: Fault) -> Excess | None:
        """The flavor that has too few nodes for this job, if more of them would cure its fault."""
        if fault.detail not in _FOR_WANT_OF_NODES or fault.node_due:
            return None
        usage = job.reservation.usage if job.reservation else ()
        exceeded = [excess for pool, _ in usage if (excess := self.exceeded.get(pool))]
        if fault.detail is Detail.NO_MATCHING_NODE:
            exceeded = [each for each in exceeded if not self._nodes_of(each.flavor)]
        return min(exceeded, key=lambda each: not is_accelerator(each.resource), default=None)

    def root(self, excess: Excess) -> Root:
        subject = Subject("ResourceFlavor", None, excess.flavor)
        return Root(Trouble.QUOTA_EXCEEDS_HARDWARE, subject, lambda: self._explain(excess))

    def _explain(self, excess: Excess) -> Explanation:
        room, flavor = self._cluster.room, self.flavors.get(excess.flavor)
        placement, nodes = flavor.placement if flavor else Placement(), self._nodes_of(excess.flavor)
        selector = placement.label_selector
        describe = shell_command("kubectl describe resourceflavor {name}", name=excess.flavor)
        if selector and not nodes:
            absent = absent_labels(room.labels, placement.selector) or f"all of {selector}"
            scaling = (
                " If its pool scales from zero, read the autoscaler's Events." * self._cluster.may_scale_up
            )
            return Explanation(
                f"No node matches its nodeLabels: none has {absent}. Its jobs cannot be scheduled.",
                "Correct its nodeLabels, or add such nodes. A correction does not reach the jobs that are "
                f"already admitted: deactivate and reactivate their Workloads.{scaling}",
                (*describe, "kubectl get nodes --show-labels"),
            )
        summary = f"Its quota promises more than the nodes have: {excess}. Admitted jobs cannot be scheduled."
        advice = "Add nodes"
        if out := nodes.of_kinds(lambda node: node.state is not NodeState.USABLE):
            summary += f" Cordoned or not Ready: {some_of(node.name for node in out)}."
            advice = "Bring those nodes back"
        if degraded := nodes & room.degraded:
            summary += f" Its {lost_devices(degraded)}."
            advice = f"{advice} and repair the devices" if out else "Repair the devices"
        if excess.usable:
            advice += (
                f", or lower its nominalQuota to {amount_of(excess.resource, excess.usable)} in all. "
                "That evicts nobody: deactivate and reactivate the Workloads that cannot run"
            )
        elif not (out or degraded):
            advice = f"Check the device plugin that should offer {excess.resource} on its nodes"
        get = shell_command("kubectl get nodes" + " -l {selector}" * bool(selector), selector=selector)
        return Explanation(summary, f"{advice}.", get + describe)

    def _nodes_of(self, name: str) -> NodeSet:
        flavor = self.flavors.get(name)
        return self._cluster.room.labels.matching(flavor.placement if flavor else Placement())

    def _is_only_quota(self, flavor: Flavor, resource: str) -> bool:
        """As credits are. A device whose plugin has failed stays listed, with an amount of 0."""
        if resource in self.derived:
            return True
        if resource in COMMON_RESOURCES or not (offered := self._offered_by(flavor)):
            return False
        return not any((resource, state) in offered for state in NodeState)

    def _offered_by(self, flavor: Flavor) -> Counter[tuple[str, NodeState]]:
        room = self._cluster.room
        if flavor not in self._offered:
            sums: Counter[tuple[str, NodeState]] = Counter()
            for node in room.labels.matching(flavor.placement):
                for resource, amount in node.allocatable.items():
                    sums[resource, node.state] += amount
            self._offered[flavor] = sums
        return self._offered[flavor]
