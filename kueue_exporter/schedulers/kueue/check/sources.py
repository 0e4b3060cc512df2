"""What only a check needs to read: whatever changes a job between its manifest and its Workload."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from kueue_exporter.kube.informer.objects import Need, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.namespaces import NAMESPACES, NamespaceObject
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.kube.resource import EVERYTHING, Resource, Scope
from kueue_exporter.nodes.api import PRIORITY_CLASSES
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.placement import Toleration
from kueue_exporter.nodes.sources import ClusterStores, PriorityClass
from kueue_exporter.schedulers.kueue.api import RESOURCE_FLAVORS, WORKLOAD_PRIORITY_CLASSES
from kueue_exporter.schedulers.kueue.check.earlier_pods import EarlierPods
from kueue_exporter.schedulers.kueue.check.manifests import ClaimTemplateSpec, RuntimeSpec
from kueue_exporter.schedulers.kueue.config import Config
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, ResourceFlavor, read_flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.schedulers.kueue.sources import KueueStores

T = TypeVar("T", bound=Object)
LIMIT_RANGES = Resource("", "limitranges", "LimitRange", ("v1",))
RUNTIME_CLASSES = Resource("node.k8s.io", "runtimeclasses", "RuntimeClass", ("v1",))
RESOURCE_QUOTAS = Resource("", "resourcequotas", "ResourceQuota", ("v1",))
_TRAINER, _ALPHA, _DRA = "trainer.kubeflow.org", ("v1alpha1",), ("v1", "v1beta2", "v1beta1")
RUNTIMES = Resource(_TRAINER, "trainingruntimes", "TrainingRuntime", _ALPHA)
CLUSTER_RUNTIMES = Resource(_TRAINER, "clustertrainingruntimes", "ClusterTrainingRuntime", _ALPHA)
CLAIM_TEMPLATES = Resource("resource.k8s.io", "resourceclaimtemplates", "ResourceClaimTemplate", _DRA)
DEVICE_CLASSES = Resource("resource.k8s.io", "deviceclasses", "DeviceClass", _DRA)
KAIWO_CONFIGS = Resource("config.kaiwo.silogen.ai", "kaiwoconfigs", "KaiwoConfig", _ALPHA)
KAIWO_QUEUES = Resource("kaiwo.silogen.ai", "kaiwoqueueconfigs", "KaiwoQueueConfig", _ALPHA)
RESOURCES = (
    *(LIMIT_RANGES, RUNTIME_CLASSES, RESOURCE_QUOTAS, RUNTIMES, CLUSTER_RUNTIMES),
    *(CLAIM_TEMPLATES, DEVICE_CLASSES, KAIWO_CONFIGS, KAIWO_QUEUES),
)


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


class Scoping(Wire, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class _ScopeSelector(Wire, frozen=True):
    match_expressions: tuple[Scoping, ...] = ()


class _QuotaSpec(Wire, frozen=True):
    hard: dict[str, Quantity] = msgspec.field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _QuotaStatus(Wire, frozen=True):
    used: dict[str, Quantity] = msgspec.field(default_factory=dict)


class ResourceQuota(Object, frozen=True):
    spec: _QuotaSpec = _QuotaSpec()
    status: _QuotaStatus = _QuotaStatus()

    def __post_init__(self) -> None:
        for quantity in (*self.spec.hard.values(), *self.status.used.values()):
            parse_quantity(quantity)


class Runtime(Object, frozen=True):
    spec: RuntimeSpec | None = None


class ClaimTemplate(Object, frozen=True):
    spec: ClaimTemplateSpec = ClaimTemplateSpec()


class _DeviceClassSpec(Wire, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: _DeviceClassSpec = _DeviceClassSpec()


class _KaiwoRay(Wire, frozen=True):
    head_pod_memory: str = "16Gi"

    def __post_init__(self) -> None:
        parse_quantity(self.head_pod_memory)


class _KaiwoNodes(Wire, frozen=True):
    default_gpu_resource_key: str = "amd.com/gpu"
    default_gpu_taint_key: str = "kaiwo.silogen.ai/gpu"
    add_taints_to_gpu_nodes: bool = False


class KaiwoSettings(Wire, frozen=True):
    default_cluster_queue_name: str = "kaiwo"
    ray: _KaiwoRay = _KaiwoRay()
    nodes: _KaiwoNodes = _KaiwoNodes()


class KaiwoConfig(Object, frozen=True):
    spec: KaiwoSettings = KaiwoSettings()


class _KaiwoQueue(Wire, frozen=True):
    name: str = ""
    namespaces: tuple[str, ...] = ()


class _KaiwoQueuesSpec(Wire, frozen=True):
    cluster_queues: tuple[_KaiwoQueue, ...] = ()


class KaiwoQueues(Object, frozen=True):
    spec: _KaiwoQueuesSpec = _KaiwoQueuesSpec()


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
    resource_quotas: Objects[ResourceQuota]
    runtimes: Objects[Runtime]
    cluster_runtimes: Objects[Runtime]
    claim_templates: Objects[ClaimTemplate]
    device_classes: Objects[DeviceClass]
    kaiwo_configs: Objects[KaiwoConfig]
    kaiwo_queues: Objects[KaiwoQueues]
    earlier_pods: EarlierPods = field(default_factory=EarlierPods)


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
        self._resource_quotas = _whole(RESOURCE_QUOTAS, ResourceQuota, Scope(namespaces))
        self._runtimes = _whole(RUNTIMES, Runtime, Scope(namespaces))
        self._cluster_runtimes = _whole(CLUSTER_RUNTIMES, Runtime)
        self._claim_templates = _whole(CLAIM_TEMPLATES, ClaimTemplate, Scope(namespaces))
        self._device_classes = _whole(DEVICE_CLASSES, DeviceClass)
        self._kaiwo_configs = _whole(KAIWO_CONFIGS, KaiwoConfig)
        self._kaiwo_queues = _whole(KAIWO_QUEUES, KaiwoQueues)

    def own(self) -> Iterator[AnyStore]:
        yield from (
            self._limit_ranges,
            self._runtime_classes,
            self._workload_priorities,
            self._pod_priorities,
            self._namespaces,
            self._resource_quotas,
            self._runtimes,
            self._cluster_runtimes,
            self._kaiwo_configs,
            self._kaiwo_queues,
        )
        if not self._cluster.is_read:
            yield self._flavors
        if (config := self._kueue.config_maps.config) and config.device_classes:
            yield from (self._claim_templates, self._device_classes)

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
            self._resource_quotas.objects(),
            self._runtimes.objects(),
            self._cluster_runtimes.objects(),
            self._claim_templates.objects(),
            self._device_classes.objects(),
            self._kaiwo_configs.objects(),
            self._kaiwo_queues.objects(),
        )
