"""What each ResourceFlavor's nodes offer, against what is reserved of it."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from kueue_exporter.base.text import shell_command
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.findings import Explanation, Root, Subject
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.requests import COMMON_RESOURCES
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues

# A flavor's name and a resource.
Pool = tuple[str, str]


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

    def root(self, excess: Excess) -> Root:
        def explain() -> Explanation:
            flavor = self.flavors.get(excess.flavor)
            selector = flavor.placement.label_selector if flavor else ""
            return Explanation(
                f"Its quota promises more than the nodes have: {excess}. Admitted jobs cannot be scheduled.",
                "Bring back or add nodes, or lower the flavor's nominalQuota to what the usable nodes offer. "
                "That evicts nobody: deactivate and reactivate the Workloads that cannot run.",
                shell_command("kubectl get nodes" + " -l {selector}" * bool(selector), selector=selector)
                + shell_command("kubectl describe resourceflavor {name}", name=excess.flavor),
            )

        return Root(Trouble.QUOTA_EXCEEDS_HARDWARE, Subject("ResourceFlavor", None, excess.flavor), explain)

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
