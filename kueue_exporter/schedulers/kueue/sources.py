"""Where Kueue's objects are read from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from kueue_exporter.kube.informer.objects import Need, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.namespaces import NAMESPACES, NamespaceObject
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.job import Job, with_shared_names
from kueue_exporter.model.scheduler_result import OnJob
from kueue_exporter.model.settings import KUEUE_NAMESPACE, Settings
from kueue_exporter.nodes import sources as of_nodes
from kueue_exporter.nodes.sources import ClusterStores, exists
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.config import Config
from kueue_exporter.schedulers.kueue.config_maps import ConfigMaps
from kueue_exporter.schedulers.kueue.controller import LeaseObjects, LeaseStores
from kueue_exporter.schedulers.kueue.endless.owner_loops import OwnerPreemptions, PreemptionTimes
from kueue_exporter.schedulers.kueue.queues import records
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, ResourceFlavor, read_flavor
from kueue_exporter.schedulers.kueue.queues.routes import EVERY_NAMESPACE
from kueue_exporter.schedulers.kueue.transitions import TransitionLog, Transitions
from kueue_exporter.schedulers.kueue.workload.read import read_workload

RESOURCES = (
    api.WORKLOADS,
    api.LOCAL_QUEUES,
    api.CLUSTER_QUEUES,
    api.COHORTS,
    api.ADMISSION_CHECKS,
    api.LEASES,
    api.RESOURCE_FLAVORS,
    api.WORKLOAD_PRIORITY_CLASSES,
    api.TOPOLOGIES,
    NAMESPACES,
    *of_nodes.RESOURCES,
)


@dataclass(frozen=True)
class KueueObjects:
    workloads: Objects[Job]
    local_queues: Objects[records.LocalQueue]
    cluster_queues: Objects[records.ClusterQueue]
    cohorts: Objects[records.Cohort]
    checks: Objects[records.AdmissionCheck]
    flavors: Objects[Flavor]
    # The levels of each, from the widest.
    topologies: Objects[tuple[str, ...]]
    priority_classes: Objects[bool]
    namespace_labels: Objects[dict[str, str]]
    leases: LeaseObjects
    config: Config
    # Where the configuration is looked for, and a sentence on why it is not there.
    config_maps: SourceHealth
    config_problem: str | None
    transitions: Transitions
    owner_preemptions: PreemptionTimes
    sources: tuple[SourceHealth, ...]


class KueueStores:
    def __init__(self, settings: Settings, cluster: ClusterStores, on_job: OnJob | None) -> None:
        self._settings, self._cluster, self._on_job = settings, cluster, on_job
        optional, namespaces = Need.IF_PERMITTED, settings.namespaces
        self.workloads = Store(
            api.WORKLOADS,
            api.Workload,
            partial(read_workload, settings.timeouts),
            Scope(namespaces, label_selector=settings.selector),
            self._workload_changed,
            share=with_shared_names,
        )
        self.local_queues = Store(
            api.LOCAL_QUEUES, api.LocalQueue, records.read_local_queue, Scope(namespaces)
        )
        self.cluster_queues = Store(api.CLUSTER_QUEUES, api.ClusterQueue, records.read_cluster_queue)
        self.cohorts = Store(api.COHORTS, api.Cohort, records.read_cohort)
        self.checks = Store(api.ADMISSION_CHECKS, api.AdmissionCheck, records.read_admission_check)
        self.flavors = Store(api.RESOURCE_FLAVORS, ResourceFlavor, read_flavor, need=optional)
        self.topologies = Store(api.TOPOLOGIES, api.Topology, _levels, need=optional)
        self.priority_classes = Store(api.WORKLOAD_PRIORITY_CLASSES, Object, exists, need=optional)
        self.namespace_labels = Store(NAMESPACES, NamespaceObject, _labels, need=optional)
        self.leases = LeaseStores(settings.kueue_namespace, api.LEADER_LEASE)
        self.config_maps = ConfigMaps(settings.kueue_namespace)
        self._transitions = TransitionLog(self.local_queues)
        self._owner_preemptions = OwnerPreemptions(cluster.pods.get)

    def wanted(self) -> Iterator[AnyStore]:
        self._find_the_controller()
        yield from (self.workloads, self.local_queues, self.cluster_queues, self.cohorts, self.checks)
        if self.workloads.installed:
            yield from (*self.leases.wanted(), *self.config_maps.wanted())
        elif self.workloads.installed is False and self.local_queues.installed:
            yield from self.config_maps.wanted()
        if self.selects_namespaces:
            yield self.namespace_labels
        # Files may hold a Job and its queue, and no Workload at all.
        installed = self.workloads.installed or self.local_queues.installed
        if self._cluster.is_read and (installed or self._settings.every_job):
            yield from (*self._cluster.wanted(), self.flavors, self.priority_classes)
            if self.uses_topologies:
                yield self.topologies

    @property
    def selects_namespaces(self) -> bool:
        """Only then are the Namespaces worth reading."""
        selectors = (queue.namespace_selector for queue in self.cluster_queues.records())
        return any(selector not in (None, EVERY_NAMESPACE) for selector in selectors)

    @property
    def uses_topologies(self) -> bool:
        return any(flavor.topology for flavor in self.flavors.records())

    def snapshot(self) -> KueueObjects:
        sources = tuple(store.objects() for store in self.wanted())
        cluster_queues = self.cluster_queues.objects()
        return KueueObjects(
            self.workloads.objects(),
            self.local_queues.objects(),
            cluster_queues,
            self.cohorts.objects(),
            self.checks.objects(),
            self.flavors.objects(),
            self.topologies.objects(),
            self.priority_classes.objects(),
            self.namespace_labels.objects(),
            self.leases.snapshot(),
            self.config_maps.config or Config(),
            self.config_maps.holder.objects(),
            self.config_maps.why_not_found(),
            self._transitions.snapshot(cluster_queues),
            self._owner_preemptions.snapshot(),
            sources,
        )

    def _find_the_controller(self) -> None:
        """Its Lease leads to its ConfigMap, and its ConfigMap may name another Lease."""
        config, flag = self.config_maps.config, self._settings.kueue_namespace
        if config:
            namespace = flag if flag != KUEUE_NAMESPACE else config.lease_namespace or flag
            expected = namespace, config.lease_name or api.LEADER_LEASE
            if expected != (self.leases.namespace, self.leases.name):
                self.leases = LeaseStores(*expected)
        elif (elsewhere := self.leases.found_elsewhere) and elsewhere != self.config_maps.namespace:
            self.config_maps = ConfigMaps(elsewhere)

    def _workload_changed(self, old: Job | None, new: Job | None, first_list: bool) -> None:
        self._transitions.note(old, new, first_list)
        if new and new.diagnosis.disruption:
            self._owner_preemptions.note(new)
        if self._on_job and not first_list:
            self._on_job(self.workloads, old, new)


def _levels(topology: api.Topology) -> tuple[str, ...]:
    return tuple(level.node_label for level in topology.spec.levels)


def _labels(namespace: NamespaceObject) -> dict[str, str]:
    return namespace.metadata.labels
