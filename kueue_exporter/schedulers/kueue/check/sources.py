"""What only a check needs to read: whatever changes a job between its manifest and its Workload."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from kueue_exporter.kube.informer.objects import Need, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.namespaces import NAMESPACES, NamespaceObject
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.kube.resource import EVERYTHING, Resource, Scope
from kueue_exporter.nodes.api import PRIORITY_CLASSES
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.placement import Toleration
from kueue_exporter.nodes.sources import ClusterStores
from kueue_exporter.schedulers.kueue.api import RESOURCE_FLAVORS, WORKLOAD_PRIORITY_CLASSES
from kueue_exporter.schedulers.kueue.config import Config
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, ResourceFlavor, read_flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.schedulers.kueue.sources import KueueStores

T = TypeVar("T", bound=Object)
LIMIT_RANGES = Resource("", "limitranges", "LimitRange", ("v1",))
RUNTIME_CLASSES = Resource("node.k8s.io", "runtimeclasses", "RuntimeClass", ("v1",))
RESOURCES = (LIMIT_RANGES, RUNTIME_CLASSES)


class Limit(Wire, frozen=True):
    type: str = ""
    default: dict[str, Quantity] = msgspec.field(default_factory=dict)
    default_request: dict[str, Quantity] = msgspec.field(default_factory=dict)
    max: dict[str, Quantity] = msgspec.field(default_factory=dict)
    min: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _LimitRangeSpec(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object, frozen=True):
    spec: _LimitRangeSpec = _LimitRangeSpec()


class _Overhead(Wire, frozen=True):
    pod_fixed: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _Scheduling(Wire, frozen=True):
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    scheduling: _Scheduling = msgspec.field(default_factory=_Scheduling)
    overhead: _Overhead = msgspec.field(default_factory=_Overhead)


class PriorityClass(Object, frozen=True):
    """Or a WorkloadPriorityClass."""

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


def _whole(resource: Resource, wire: type[T], scope: Scope = EVERYTHING) -> Store[T, T]:
    return Store(resource, wire, lambda item: item, scope, need=Need.IF_PERMITTED)


@dataclass(frozen=True)
class CheckingKueue:
    """An evaluation, with the objects that only a check reads."""

    result: KueueResult
    queues: Queues
    cluster: Cluster
    config: Config
    config_maps: SourceHealth
    topologies: Objects[tuple[str, ...]]
    flavors: Objects[Flavor]
    namespaces: Objects[NamespaceObject]
    limit_ranges: Objects[LimitRange]
    runtime_classes: Objects[RuntimeClass]
    workload_priorities: Objects[PriorityClass]
    pod_priorities: Objects[PriorityClass]


class CheckStores:
    def __init__(self, namespaces: tuple[str, ...], kueue: KueueStores, cluster: ClusterStores) -> None:
        self._kueue, self._cluster = kueue, cluster
        # Without Pods nothing else reads them.
        own_flavors = Store(RESOURCE_FLAVORS, ResourceFlavor, read_flavor, need=Need.IF_PERMITTED)
        self._flavors = kueue.flavors if cluster.is_read else own_flavors
        self._namespaces = _whole(NAMESPACES, NamespaceObject)
        self._limit_ranges = _whole(LIMIT_RANGES, LimitRange, Scope(namespaces))
        self._runtime_classes = _whole(RUNTIME_CLASSES, RuntimeClass)
        self._workload_priorities = _whole(WORKLOAD_PRIORITY_CLASSES, PriorityClass)
        self._pod_priorities = _whole(PRIORITY_CLASSES, PriorityClass)

    def own(self) -> Iterator[AnyStore]:
        yield from (
            self._limit_ranges,
            self._runtime_classes,
            self._workload_priorities,
            self._pod_priorities,
        )
        if not self._cluster.is_read:
            yield self._flavors
        if (config := self._kueue.config_maps.config) and config.managed_namespaces:
            yield self._namespaces

    def wanted(self, usual: Iterable[AnyStore]) -> list[AnyStore]:
        """Files may hold queues and no Workload, and a check needs the rest all the same."""
        kueue, cluster = self._kueue, self._cluster
        wanted = [*usual, *kueue.config_maps.wanted(), *cluster.wanted(), self._flavors, *self.own()]
        wanted += [kueue.topologies] * kueue.uses_topologies
        unneeded = (cluster.jobs, cluster.priority_classes, kueue.priority_classes)
        return [store for store in wanted if store not in unneeded]

    def beside(self, kueue: KueueResult) -> CheckingKueue:
        objects = kueue.objects
        return CheckingKueue(
            kueue,
            kueue.queues,
            kueue.cluster,
            objects.config,
            objects.config_maps,
            objects.topologies,
            self._flavors.objects(),
            self._namespaces.objects(),
            self._limit_ranges.objects(),
            self._runtime_classes.objects(),
            self._workload_priorities.objects(),
            self._pod_priorities.objects(),
        )
