"""Following the Workloads of one cohort, which is all that a queue position and an estimate need."""

from collections.abc import Iterator

from kueue_exporter.core.rows import Row, make_row, make_rows
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.parts import in_namespaces, watch_only
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.schedulers.kueue.one_job import namespaces_of, trees_of
from kueue_exporter.schedulers.kueue.queues.usage import has_no_reason
from kueue_exporter.schedulers.kueue.scheduler import Kueue


class CohortWatch:
    def __init__(self, settings: Settings, namespace: str, cluster_queue: str) -> None:
        self._kueue = kueue = Kueue(settings)
        self.workloads = kueue.workloads
        self.across_namespaces: tuple[AnyStore, ...] = kueue.workloads, kueue.queues.local
        self._namespace, self._cluster_queue = namespace, cluster_queue
        self._watched: set[str] | None = None

    def stores(self) -> Iterator[AnyStore]:
        """The queues come first, and say in which namespaces to watch Workloads."""
        kueue = self._kueue
        queues: list[AnyStore] = [kueue.queues.local, kueue.queues.cluster, kueue.queues.cohorts]
        if self._watched is None:
            if not all(store.attempted for store in queues):
                return iter(queues)
            self._watched = self._namespaces()
            watch_only(kueue.workloads, in_namespaces(kueue.workloads, self._watched))
        # A Workload that waits has no Pods, and only a topology makes its place depend on Nodes.
        unneeded = () if kueue.topologies.in_use else (*kueue.cluster.stores(), kueue.priority_classes)
        return (store for store in kueue.stores() if store not in unneeded)

    async def row(self, name: str) -> Row | None:
        view = self._kueue.view()
        if (job := view.store.get(name, self._namespace)) is None:
            return None
        # Kueue may be waiting for the Pods of a Workload in another cohort, so there is no telling when.
        if has_no_reason(view.key_of(job)):
            return make_row(view, job)
        return (await make_rows(view, [job]))[0]

    def covers(self, cluster_queue: str) -> bool:
        same = cluster_queue == self._cluster_queue
        return same and (self._watched is None or self._namespaces() <= self._watched)

    def _namespaces(self) -> set[str]:
        return {self._namespace, *namespaces_of(self._kueue, trees_of(self._kueue, [self._cluster_queue]))}
