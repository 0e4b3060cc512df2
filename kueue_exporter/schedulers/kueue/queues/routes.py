"""Queues and cohorts at one moment, joined into a route for each LocalQueue."""

from functools import cached_property

from kueue_exporter.kube.informer.objects import Key, Objects
from kueue_exporter.model.codes import Cause
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.queues import records
from kueue_exporter.schedulers.kueue.queues.capacity import ceilings_of
from kueue_exporter.schedulers.kueue.queues.causes import Route
from kueue_exporter.schedulers.kueue.queues.cohorts import CohortTrees
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode, quota_nodes

EVERY_NAMESPACE = api.LabelSelector()
_UNKNOWN, _NO_LOCAL_QUEUE = Route(), Route(local_queue_gone=True)


class Queues:
    def __init__(
        self,
        local: Objects[records.LocalQueue],
        cluster: Objects[records.ClusterQueue],
        cohorts: Objects[records.Cohort],
        checks: Objects[records.AdmissionCheck],
        namespace_labels: Objects[dict[str, str]],
    ) -> None:
        self.local, self.cluster, self.cohorts, self.checks = local, cluster, cohorts, checks
        self.namespace_labels = namespace_labels
        self._trees = CohortTrees(cluster.records(), cohorts.records(), cluster.complete and cohorts.complete)
        self._routes: dict[Key, Route] = {}
        self._idle_nodes: dict[str, QuotaNode] = {}

    def route(self, namespace: str, name: str) -> Route:
        if route := self._routes.get((namespace, name)):
            return route
        local = self.local.get(name, namespace) if self.local.knows(namespace) else None
        if local is None:
            return _NO_LOCAL_QUEUE if name and self.local.lacks(name, namespace) else _UNKNOWN
        return self._routes.setdefault((namespace, name), self._route_from(local))

    def tree(self, name: str) -> list[records.ClusterQueue]:
        """The ClusterQueues that share quota with this one, itself included. Empty if that is not known."""
        queue = self.cluster.get(name) if self.cluster.knows() else None
        return list(filter(None, map(self.cluster.get, self._trees.members(queue)))) if queue else []

    def cohorts_in_tree(self, queue: records.ClusterQueue) -> list[records.Cohort]:
        return self._trees.cohorts(queue)

    def quota_nodes(self, name: str) -> dict[str, QuotaNode]:
        """New ones for the ClusterQueues of its `tree`, with nothing in use."""
        tree = self.tree(name)
        return quota_nodes(tree, self._trees.cohorts(tree[0])) if tree else {}

    def cycle_above(self, queue: records.ClusterQueue) -> tuple[str, ...]:
        """Kueue admits nothing under a cycle of Cohorts, and before v0.20 leaves the ClusterQueue Active."""
        return self._trees.cycle_above(queue.cohort) if queue.cohort and self.cohorts.knows() else ()

    def selects(self, selector: api.LabelSelector | None, namespace: str) -> bool | None:
        """None where that depends on a Namespace that cannot be seen."""
        labels = self.namespace_labels.get(namespace) if self.namespace_labels.knows() else None
        return selector is not None and selector.matches_namespace(namespace, labels)

    def edited(self, name: str) -> int:
        queue = self.cluster.get(name)
        return queue.edited if queue else 0

    @cached_property
    def covered_resources(self) -> set[str]:
        return {quota.resource for queue in self.cluster.records() for quota in queue.quotas}

    def _route_from(self, local: records.LocalQueue) -> Route:
        cluster = self.cluster.get(local.cluster_queue) if self.cluster.knows() else None
        if cluster is None:
            gone = self.cluster.lacks(local.cluster_queue)
            return Route(local.cluster_queue, cluster_queue_gone=gone, stopped=local.stopped)
        local_active = local.activity.active is not False and not local.deleting
        cycle, node = bool(self.cycle_above(cluster)), self._idle_node(cluster.name)
        most: dict[tuple[str, str], int] = (
            {where: node.most(where) for where in node.quotas}
            if node
            else {(each.flavor, each.resource): each.nominal for each in cluster.quotas}
        )
        return Route(
            cluster_queue=cluster.name,
            fault=cluster.fault or (Cause.QUEUE_MISCONFIGURED if cycle else None),
            stopped=local.stopped or cluster.stopped,
            strategy="" if local.stopped else cluster.strategy,
            both_active=local_active and cluster.activity.active is True,
            ceilings=ceilings_of(cluster, node),
            most=most,
            cycle=cycle or cluster.activity.reason == "CohortCycleDetected",
            terminating=cluster.terminating,
            namespace_matches=bool(self.selects(cluster.namespace_selector, local.namespace)),
        )

    def _idle_node(self, name: str) -> QuotaNode | None:
        if name not in self._idle_nodes:
            self._idle_nodes |= self.quota_nodes(name)
        return self._idle_nodes.get(name)
