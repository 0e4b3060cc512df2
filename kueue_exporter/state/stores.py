"""Every store that the watches fill, which of them are needed now, and a Snapshot of them."""

import time
from collections.abc import Iterator

from kueue_exporter.base.times import Clock, wall_clock
from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.informer.objects import Need
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.namespaces import namespace_store
from kueue_exporter.kube.resource import Resource
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import OnJob
from kueue_exporter.model.settings import Settings
from kueue_exporter.nodes.sources import ClusterStores
from kueue_exporter.schedulers.kai import sources as kai_sources
from kueue_exporter.schedulers.kai.sources import KaiStores
from kueue_exporter.schedulers.kaiwo import sources as kaiwo_sources
from kueue_exporter.schedulers.kaiwo.sources import KaiwoStores
from kueue_exporter.schedulers.kueue import sources as kueue_sources
from kueue_exporter.schedulers.kueue.check import sources as check_sources
from kueue_exporter.schedulers.kueue.check.sources import CheckStores
from kueue_exporter.schedulers.kueue.sources import KueueStores
from kueue_exporter.state.endings import EndingLog
from kueue_exporter.state.snapshot import Snapshot, namespaces_in

# Sources that only add detail hold up readiness for no longer than this.
_WAIT_FOR_DETAILS_SECONDS = 10


class Stores:
    """`on_job` gets each change of a Workload or a PodGroup, after its store shows it."""

    def __init__(
        self,
        settings: Settings,
        kaiwo: bool = True,
        kai: bool = True,
        on_job: OnJob | None = None,
        clock: Clock = wall_clock,
    ) -> None:
        self.settings = settings
        self._endings, self._on_job = EndingLog(clock), on_job
        self.namespaces = namespace_store()
        self.cluster = ClusterStores(settings)
        self.kueue = KueueStores(settings, self.cluster, self._job_changed)
        self.kaiwo = KaiwoStores(self.namespaces) if kaiwo else None
        self.kai = KaiStores(settings, self.cluster, self._job_changed) if kai else None
        self.check = CheckStores(settings.checking, self.kueue, self.cluster) if settings.checking else None
        self.limit_ranges = Store(
            check_sources.LIMIT_RANGES, check_sources.LimitRange, lambda each: each, need=Need.IF_PERMITTED
        )
        # Whoever reads Prometheus replaces it whole.
        self.gpu_use: Readings | None = None
        self._was_ready = False
        self._essentials_settled = 0.0

    def wanted(self) -> Iterator[AnyStore]:
        """Each once, though schedulers share those of Pods, Nodes and Namespaces."""
        stores = list(self.kueue.wanted())
        stores += self.kaiwo.wanted() if self.kaiwo else ()
        stores += self.kai.wanted() if self.kai else ()
        stores = self.check.wanted(stores) if self.check else stores
        if self.settings.planning:
            kueue = self.kueue
            stores += kueue.flavors, kueue.topologies, kueue.namespace_labels, self.namespaces
            stores += *kueue.config_maps.wanted(), self.cluster.nodes, self.limit_ranges
        if self.cluster.jobs in stores and (
            self.kueue.workloads.installed or self.kueue.local_queues.installed
        ):
            stores += self.cluster.other_jobs.values()
        return iter(dict.fromkeys(stores + [self.namespaces] * bool(self.settings.team_label)))

    @property
    def resources(self) -> set[Resource]:
        """Every one that `wanted` can come to name."""
        of_others: tuple[Resource, ...] = (*kaiwo_sources.RESOURCES, *kai_sources.RESOURCES)
        of_others += (check_sources.LIMIT_RANGES,) * self.settings.planning
        return {*kueue_sources.RESOURCES, *of_others, *(check_sources.RESOURCES if self.check else ())}

    def snapshot(self) -> Snapshot:
        kueue = self.kueue.snapshot()
        return Snapshot(
            self.settings,
            self.cluster.snapshot(),
            kueue,
            self.kai.snapshot() if self.kai else None,
            self.kaiwo.snapshot(kueue.cluster_queues, kueue.local_queues) if self.kaiwo else None,
            self.namespaces.objects(),
            tuple(store.objects() for store in self.wanted()),
            endings=self._endings.snapshot(),
            gpu_use=self.gpu_use,
        )

    def _job_changed(self, store: AnyStore, old: Job | None, new: Job | None) -> None:
        self._endings.note(old, new)
        if self._on_job:
            self._on_job(store, old, new)

    def version(self) -> object:
        """Equal for as long as a new Snapshot would tell nothing new."""
        stores = [(store.id, store.version) for store in self.wanted()]
        return stores, self.cluster.unwatched.version, self.gpu_use

    def namespace_names(self) -> set[str]:
        return namespaces_in(list(self.wanted()))

    @property
    def ready(self) -> bool:
        """Once true it stays true, so that an outage does not stop the scrapes that report it."""
        stores = [] if self._was_ready else list(self.wanted())
        if stores and all(store.settled for store in stores if store.need is Need.ESSENTIAL):
            self._essentials_settled = self._essentials_settled or time.monotonic()
            waited = time.monotonic() - self._essentials_settled
            self._was_ready = waited >= _WAIT_FOR_DETAILS_SECONDS or all(store.attempted for store in stores)
        return self._was_ready
