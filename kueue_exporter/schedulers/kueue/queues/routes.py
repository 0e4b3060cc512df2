"""The stores of queues and cohorts, joined into a route for each LocalQueue."""

from collections.abc import Callable
from typing import Any

from kueue_exporter.core.codes import Cause
from kueue_exporter.kube.informer.store import Changes, Key, Need, Store
from kueue_exporter.kube.namespaces import NAMESPACES, NamespaceObject
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.queues import model
from kueue_exporter.schedulers.kueue.queues.capacity import ceilings_of
from kueue_exporter.schedulers.kueue.queues.causes import Route
from kueue_exporter.schedulers.kueue.queues.cohorts import CohortTrees
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode, quota_nodes

_UNKNOWN, _NO_LOCAL_QUEUE = Route(), Route(local_queue_gone=True)
_EVERY_NAMESPACE = api.LabelSelector()


class Queues:
    """`on_change` follows each change that may give some LocalQueue another route."""

    def __init__(self, namespaces: tuple[str, ...], on_change: Callable[[], None]) -> None:
        follow = (self._note, self._forget)
        self.local = Store(
            api.LOCAL_QUEUES, api.LocalQueue, model.read_local_queue, Scope(namespaces), *follow
        )
        self.cluster = Store(api.CLUSTER_QUEUES, api.ClusterQueue, model.read_cluster_queue, Scope(), *follow)
        self.cohorts = Store(api.COHORTS, api.Cohort, model.read_cohort, Scope(), *follow)
        self.checks = Store(api.ADMISSION_CHECKS, api.AdmissionCheck, model.read_admission_check)
        self.namespace_labels: Store[NamespaceObject, dict[str, str]] = Store(
            NAMESPACES,
            NamespaceObject,
            lambda item: item.metadata.labels,
            Scope(),
            *follow,
            need=Need.IF_PERMITTED,
        )
        self._on_change = on_change
        # The ClusterQueues whose routes have been given other amounts of quota, and the last amounts of each.
        self.quota_changed: set[str] = set()
        self._last_quota: dict[str, object] = {}
        # Caches, emptied at each change.
        self._routes: dict[Key, Route] = {}
        self._idle_nodes: dict[str, QuotaNode] = {}
        self._trees: CohortTrees | None = None

    @property
    def select_namespaces(self) -> bool:
        """Only then are the Namespaces worth reading."""
        return any(
            queue.namespace_selector not in (None, _EVERY_NAMESPACE) for queue in self.cluster.records()
        )

    def route(self, namespace: str, name: str) -> Route:
        if route := self._routes.get((namespace, name)):
            return route
        local = self.local.get(name, namespace) if self.local.knows(namespace) else None
        if local is None:
            return _NO_LOCAL_QUEUE if name and self.local.lacks(name, namespace) else _UNKNOWN
        return self._routes.setdefault((namespace, name), self._route_from(local))

    def _route_from(self, local: model.LocalQueue) -> Route:
        cluster = self.cluster.get(local.cluster_queue) if self.cluster.knows() else None
        if cluster is None:
            gone = self.cluster.lacks(local.cluster_queue)
            return Route(local.cluster_queue, cluster_queue_gone=gone, stopped=local.stopped)
        local_active = local.activity.active is not False and not local.deleting
        cycle = bool(self.cycle_above(cluster))
        node = self._idle_node(cluster.name)
        most: dict[tuple[str, str], int] = (
            {where: node.most(where) for where in node.quotas}
            if node
            else {(each.flavor, each.resource): each.nominal for each in cluster.quotas}
        )
        quota = ceilings_of(cluster, node), most
        if self._last_quota.get(cluster.name, quota) != quota:
            self.quota_changed.add(cluster.name)
        self._last_quota[cluster.name] = quota
        return Route(
            cluster_queue=cluster.name,
            fault=cluster.fault or (Cause.QUEUE_MISCONFIGURED if cycle else None),
            stopped=local.stopped or cluster.stopped,
            strategy="" if local.stopped else cluster.strategy,
            both_active=local_active and cluster.activity.active is True,
            ceilings=quota[0],
            most=quota[1],
            cycle=cycle or cluster.activity.reason == "CohortCycleDetected",
            namespace_matches=self._is_selected(local.namespace, cluster.namespace_selector),
        )

    def _is_selected(self, namespace: str, selector: api.LabelSelector | None) -> bool:
        labels = self.namespace_labels.get(namespace) if self.namespace_labels.knows() else None
        return selector == _EVERY_NAMESPACE or bool(
            selector and labels is not None and selector.matches(labels)
        )

    def tree(self, name: str) -> list[model.ClusterQueue]:
        """The ClusterQueues that share quota with this one, itself included. Empty if that is not known."""
        queue = self.cluster.get(name) if self.cluster.knows() else None
        return list(filter(None, map(self.cluster.get, self._cohort_trees().members(queue)))) if queue else []

    def quota_nodes(self, name: str) -> dict[str, QuotaNode]:
        """New ones for the ClusterQueues of its `tree`, with nothing in use."""
        tree = self.tree(name)
        return quota_nodes(tree, self._cohort_trees().cohorts(tree[0])) if tree else {}

    def cycle_above(self, queue: model.ClusterQueue) -> tuple[str, ...]:
        """Kueue admits nothing under a cycle of Cohorts, and before v0.20 leaves the ClusterQueue Active."""
        return self._cohort_trees().cycle_above(queue.cohort) if queue.cohort and self.cohorts.knows() else ()

    def edited(self, name: str) -> int:
        queue = self.cluster.get(name)
        return queue.edited if queue else 0

    def _idle_node(self, name: str) -> QuotaNode | None:
        if name not in self._idle_nodes:
            self._idle_nodes |= self.quota_nodes(name)
        return self._idle_nodes.get(name)

    def _cohort_trees(self) -> CohortTrees:
        if self._trees is None:
            complete = self.cluster.complete and self.cohorts.complete
            self._trees = CohortTrees(self.cluster.records(), self.cohorts.records(), complete)
        return self._trees

    def _note(self, changes: Changes[Any], _first_list: bool) -> None:
        for old, new in changes:
            # It may come back with other amounts before its Workloads have been placed again.
            if new is None and isinstance(old, model.ClusterQueue) and self._last_quota.pop(old.name, None):
                self.quota_changed.add(old.name)
        if any(old != new for old, new in changes):
            self._forget()

    def _forget(self) -> None:
        self._routes, self._idle_nodes, self._trees = {}, {}, None
        self._on_change()
