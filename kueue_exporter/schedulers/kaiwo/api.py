"""The parts of a KaiwoQueueConfig, and of the objects that it lists, that we read."""

import msgspec

from kueue_exporter.kube.meta import FieldsManager, Meta, Object, Wire
from kueue_exporter.kube.quantity import Quantity


class OwnedStatusFields(Wire, frozen=True):
    status: Wire | None = msgspec.field(default=None, name="f:status")


class OwnedFields(Wire, frozen=True):
    status: OwnedStatusFields = msgspec.field(default=OwnedStatusFields(), name="f:status")


class ManagedFields(FieldsManager, frozen=True):
    fields_v1: OwnedFields = OwnedFields()


class ConfigMeta(Meta, frozen=True):
    managed_fields: tuple[ManagedFields, ...] = ()


class Quota(Wire, frozen=True):
    name: str = ""
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Wire, frozen=True):
    name: str = ""
    resources: tuple[Quota, ...] = ()


class ResourceGroup(Wire, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class QueueSpec(Wire, frozen=True):
    cohort: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()


class QueueEntry(Wire, frozen=True):
    name: str = ""
    namespaces: tuple[str, ...] = ()
    spec: QueueSpec = QueueSpec()


class FlavorEntry(Wire, frozen=True):
    name: str = ""
    topology_name: str = ""
    node_labels: dict[str, str] = msgspec.field(default_factory=dict)


class Level(Wire, frozen=True):
    node_label: str = ""


class TopologySpec(Wire, frozen=True):
    levels: tuple[Level, ...] = ()


class Topology(Object, frozen=True):
    """Kueue's object and Kaiwo's entry for it have the same shape."""

    spec: TopologySpec = TopologySpec()


class ConfigSpec(Wire, frozen=True):
    cluster_queues: tuple[QueueEntry, ...] = ()
    resource_flavors: tuple[FlavorEntry, ...] = ()
    topologies: tuple[Topology, ...] = ()
    workload_priority_classes: tuple[Object, ...] = ()


class ConfigStatus(Wire, frozen=True):
    status: str = ""


class QueueConfig(Object, frozen=True):
    metadata: ConfigMeta = ConfigMeta()
    spec: ConfigSpec = ConfigSpec()
    status: ConfigStatus = ConfigStatus()
