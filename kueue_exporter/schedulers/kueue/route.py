"""The way from a LocalQueue's name to quota, as far as we really know it, and the causes that follow."""

from dataclasses import dataclass

from kueue_exporter.base.codes import Code
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.schedulers.kueue import wire
from kueue_exporter.schedulers.kueue.capacity import Ceilings, CohortTrees, find_excess
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.queues import ClusterQueue, Cohort, LocalQueue
from kueue_exporter.schedulers.kueue.requests import Amounts

BLAMES_A_QUEUE = frozenset(
    {
        Code.LOCAL_QUEUE_MISSING,
        Code.LOCAL_QUEUE_INACTIVE,
        Code.CLUSTER_QUEUE_MISSING,
        Code.CLUSTER_QUEUE_INACTIVE,
    }
)
# Kueue has found that these can fit, and it knows more than our bounds do.
_KNOWN_TO_FIT = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})
_ALREADY_SAID_BY = {
    Cause.LOCAL_QUEUE_DELETED: Code.LOCAL_QUEUE_MISSING,
    Cause.CLUSTER_QUEUE_DELETED: Code.CLUSTER_QUEUE_MISSING,
}


@dataclass(frozen=True, slots=True)
class Route:
    """Equal routes give every Workload the same place, so a change that keeps it equal costs nothing."""

    cluster_queue: str = ""
    # What is wrong for every Workload on this route.
    obstacle: Cause | None = None
    # The queueing strategy of the line that its Workloads join. Empty where they join none.
    strategy: str = ""
    both_active: bool = False
    ceilings: Ceilings | None = None

    def cause_of(self, code: Code, minimums: tuple[Amounts, ...]) -> Cause | None:
        """For a pending Workload that awaits admission. The StrictFIFO causes come later, by group."""
        if self.obstacle:
            return None if _ALREADY_SAID_BY.get(self.obstacle) is code else self.obstacle
        if self.ceilings and code not in _KNOWN_TO_FIT and find_excess(minimums, self.ceilings):
            return Cause.REQUEST_EXCEEDS_CAPACITY
        return Cause.QUEUE_RECOVERED if self.both_active and code in BLAMES_A_QUEUE else None


_UNKNOWN = Route()
_NO_LOCAL_QUEUE = Route(obstacle=Cause.LOCAL_QUEUE_DELETED)


class Router:
    def __init__(
        self,
        local_queues: Store[wire.LocalQueue, LocalQueue],
        cluster_queues: Store[wire.ClusterQueue, ClusterQueue],
        cohorts: Store[wire.Cohort, Cohort],
    ) -> None:
        self._local_queues = local_queues
        self._cluster_queues = cluster_queues
        self._cohorts = cohorts
        self._trees: CohortTrees | None = None
        self._ceilings: dict[str, Ceilings] = {}

    def forget(self) -> None:
        """To be called when a queue or a cohort has changed."""
        self._trees = None
        self._ceilings.clear()

    def route(self, namespace: str, name: str) -> Route:
        local = self._local_queues.get(name, namespace) if self._local_queues.knows(namespace) else None
        if local is None:
            return _NO_LOCAL_QUEUE if name and self._local_queues.lacks(name, namespace) else _UNKNOWN
        cluster = self._cluster_queues.get(local.cluster_queue) if self._cluster_queues.knows() else None
        stopped = Cause.QUEUE_STOPPED if local.stopped or (cluster and cluster.stopped) else None
        if cluster is None:
            gone = self._cluster_queues.lacks(local.cluster_queue)
            return Route(local.cluster_queue, Cause.CLUSTER_QUEUE_DELETED if gone else stopped)
        local_active = local.activity.active is not False and not local.deleting
        return Route(
            cluster_queue=cluster.name,
            obstacle=cluster.fault or stopped,
            strategy="" if local.stopped else cluster.strategy,
            both_active=local_active and cluster.activity.active is True,
            ceilings=self._ceilings_of(cluster),
        )

    def _ceilings_of(self, queue: ClusterQueue) -> Ceilings:
        if queue.name not in self._ceilings:
            if self._trees is None:
                complete = self._cluster_queues.complete and self._cohorts.complete
                self._trees = CohortTrees(self._cluster_queues.records(), self._cohorts.records(), complete)
            self._ceilings[queue.name] = self._trees.ceilings(queue)
        return self._ceilings[queue.name]
