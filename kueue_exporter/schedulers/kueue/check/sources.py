"""What only a check needs to read: whatever changes a job between its manifest and its Workload."""

from collections.abc import Iterator
from typing import Self, TypeVar

import msgspec

from kueue_exporter.cluster.api import PRIORITY_CLASSES
from kueue_exporter.cluster.placement import Toleration
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore, Need, Store
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.namespaces import NAMESPACES, NamespaceObject
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.kube.resource import EVERYTHING, Resource, Scope
from kueue_exporter.schedulers.kueue.api import RESOURCE_FLAVORS, WORKLOAD_PRIORITY_CLASSES
from kueue_exporter.schedulers.kueue.queues.flavors import ResourceFlavor, read_flavor
from kueue_exporter.schedulers.kueue.scheduler import Kueue

T = TypeVar("T", bound=Object)
LIMIT_RANGES = Resource("", "limitranges", "LimitRange", ("v1",))
RUNTIME_CLASSES = Resource("node.k8s.io", "runtimeclasses", "RuntimeClass", ("v1",))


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


class CheckingKueue(Kueue):
    resources = (*Kueue.resources, LIMIT_RANGES, RUNTIME_CLASSES)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._add_stores(settings.checking)

    @classmethod
    def beside(cls, kueue: Kueue, namespaces: tuple[str, ...]) -> Self:
        """One that shares all the state of another, and whose `own_stores` have yet to be listed."""
        checking = cls.__new__(cls)
        vars(checking).update(vars(kueue))
        checking._add_stores(namespaces)
        return checking

    def _add_stores(self, namespaces: tuple[str, ...]) -> None:
        self.flavors = self.pods.hardware.flavors
        if not self.cluster.is_read:
            self.flavors = Store(RESOURCE_FLAVORS, ResourceFlavor, read_flavor, need=Need.IF_PERMITTED)
        self.namespaces = _whole(NAMESPACES, NamespaceObject)
        self.limit_ranges = _whole(LIMIT_RANGES, LimitRange, Scope(namespaces))
        self.runtime_classes = _whole(RUNTIME_CLASSES, RuntimeClass)
        self.workload_priorities = _whole(WORKLOAD_PRIORITY_CLASSES, PriorityClass)
        self.pod_priorities = _whole(PRIORITY_CLASSES, PriorityClass)

    @property
    def own_stores(self) -> tuple[AnyStore, ...]:
        own: list[AnyStore] = [self.limit_ranges, self.runtime_classes]
        own += [self.workload_priorities, self.pod_priorities]
        if not self.cluster.is_read:
            own.append(self.flavors)
        if self.config.managed_namespaces:
            own.append(self.namespaces)
        return tuple(own)

    def stores(self) -> Iterator[AnyStore]:
        """Files may hold queues and no Workload, and a check needs the rest all the same."""
        cluster = self.cluster
        unneeded = (cluster.jobs, cluster.priority_classes, self.priority_classes)
        wanted = [*super().stores(), self.config_maps, *cluster.stores(), self.flavors, *self.own_stores]
        if self.topologies.in_use:
            wanted.append(self.topologies.store)
        return (store for store in dict.fromkeys(wanted) if store not in unneeded)
