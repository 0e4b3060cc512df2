"""Following the Workloads of one cohort, which is all that a queue position and an estimate need."""

from collections.abc import Iterator

from kueue_exporter.engine.once import Evaluator
from kueue_exporter.kube.informer.parts import in_namespaces, watch_only
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.model.settings import Settings
from kueue_exporter.one_job.workloads import namespaces_of, trees_of
from kueue_exporter.present.rows import Row, full_row, make_row
from kueue_exporter.schedulers.kueue.queues.usage import has_no_reason
from kueue_exporter.state.stores import Stores


class CohortWatch:
    def __init__(self, settings: Settings, namespace: str, cluster_queue: str) -> None:
        self._evaluator = Evaluator(Stores(settings, kaiwo=False, kai=False))
        self._kueue = kueue = self._evaluator.stores.kueue
        self.workloads = kueue.workloads
        self.across_namespaces: tuple[AnyStore, ...] = kueue.workloads, kueue.local_queues
        self._namespace, self._cluster_queue = namespace, cluster_queue
        self._watched: set[str] | None = None

    def stores(self) -> Iterator[AnyStore]:
        """The queues come first, and say in which namespaces to watch Workloads."""
        kueue = self._kueue
        queues: list[AnyStore] = [kueue.local_queues, kueue.cluster_queues, kueue.cohorts]
        if self._watched is None:
            if not all(store.attempted for store in queues):
                return iter(queues)
            self._watched = self._namespaces()
            watch_only(kueue.workloads, in_namespaces(kueue.workloads, self._watched))
        # A Workload that waits has no Pods, and only a topology makes its place depend on Nodes.
        cluster = self._evaluator.stores.cluster
        unneeded = () if kueue.uses_topologies else (*cluster.wanted(), kueue.priority_classes)
        return (store for store in kueue.wanted() if store not in unneeded)

    def row(self, name: str) -> Row | None:
        result = self._evaluator.recent_result()
        if (job := result.kueue.get(name, self._namespace)) is None:
            return None
        # Kueue may be waiting for the Pods of a Workload in another cohort, so there is no telling when.
        return make_row(result, job) if has_no_reason(result.kueue.verdict_of(job)) else full_row(result, job)

    def covers(self, cluster_queue: str) -> bool:
        same = cluster_queue == self._cluster_queue
        return same and (self._watched is None or self._namespaces() <= self._watched)

    def _namespaces(self) -> set[str]:
        queues = self._evaluator.recent_result().kueue.queues
        return {self._namespace, *namespaces_of(queues, trees_of(queues, [self._cluster_queue]))}
