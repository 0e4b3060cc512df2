"""Where Kaiwo's configs, and the objects that they list, are read from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kueue_exporter.kube.informer.objects import AnyObjects, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.namespaces import NAMESPACES, Namespace, Namespaces
from kueue_exporter.kube.resource import Resource
from kueue_exporter.nodes.sources import exists
from kueue_exporter.schedulers.kaiwo.api import Topology
from kueue_exporter.schedulers.kaiwo.config import Config, Kind
from kueue_exporter.schedulers.kaiwo.status_changes import QUEUE_CONFIGS, ConfigStore, StatusChanges

_KUEUE = "kueue.x-k8s.io"
FLAVORS = Resource(_KUEUE, "resourceflavors", Kind.RESOURCE_FLAVOR.value, ("v1beta2", "v1beta1"))
TOPOLOGIES = Resource(_KUEUE, "topologies", Kind.TOPOLOGY.value, ("v1beta2", "v1beta1", "v1alpha1"))
PRIORITY_CLASSES = Resource(
    _KUEUE, "workloadpriorityclasses", Kind.WORKLOAD_PRIORITY_CLASS.value, ("v1beta2", "v1beta1")
)
RESOURCES = (QUEUE_CONFIGS, FLAVORS, TOPOLOGIES, PRIORITY_CLASSES, NAMESPACES)


@dataclass(frozen=True)
class KaiwoObjects:
    configs: Objects[Config]
    status_changes: StatusChanges
    # What a config can list.
    of_kind: Mapping[Kind, AnyObjects]
    namespaces: Objects[Namespace]
    sources: tuple[SourceHealth, ...]


class KaiwoStores:
    def __init__(self, namespaces: Namespaces) -> None:
        self.configs = ConfigStore()
        self._namespaces = namespaces
        self._of_kind: dict[Kind, AnyStore] = {
            Kind.RESOURCE_FLAVOR: Store(FLAVORS, Object, exists),
            Kind.TOPOLOGY: Store(TOPOLOGIES, Topology, lambda topology: topology.spec),
            Kind.WORKLOAD_PRIORITY_CLASS: Store(PRIORITY_CLASSES, Object, exists),
        }

    def wanted(self) -> Iterator[AnyStore]:
        yield self.configs
        if self.configs.installed:
            yield from (*self._of_kind.values(), self._namespaces)

    def snapshot(self, cluster_queues: AnyObjects, local_queues: AnyObjects) -> KaiwoObjects:
        """The queues are Kueue's, which keeps them current and reports their health."""
        queues = {Kind.CLUSTER_QUEUE: cluster_queues, Kind.LOCAL_QUEUE: local_queues}
        return KaiwoObjects(
            self.configs.objects(),
            self.configs.status_changes(),
            queues | {kind: store.objects() for kind, store in self._of_kind.items()},
            self._namespaces.objects(),
            (*(store.objects() for store in self.wanted()), *queues.values()),
        )
