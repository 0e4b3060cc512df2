"""The fields of a PodGroup that we read."""

import msgspec

from kueue_exporter.kube.meta import Meta, Object, OwnerReference, Wire
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.kube.resource import Resource
from kueue_exporter.nodes.api import QUEUE_LABEL

POD_GROUPS = Resource("scheduling.run.ai", "podgroups", "PodGroup", ("v2alpha2",))


class Annotations(Wire, frozen=True):
    last_start: str = msgspec.field(default="", name="kai.scheduler/last-start-timestamp")
    last_eviction: str = msgspec.field(default="", name="kai.scheduler/last-eviction-timestamp")


class Labels(Wire, frozen=True):
    """KAI copies them from the job."""

    local_queue: str = msgspec.field(default="", name=QUEUE_LABEL)


class PodGroupMeta(Meta, frozen=True):
    labels: Labels = Labels()
    annotations: Annotations = Annotations()
    owner_references: tuple[OwnerReference, ...] = ()


class QueueDetails(Wire, frozen=True):
    name: str = ""
    pod_group_requested_resources: dict[str, Quantity] = msgspec.field(default_factory=dict)
    queue_resource_limits: dict[str, Quantity] = msgspec.field(default_factory=dict)
    queue_deserved_resources: dict[str, Quantity] = msgspec.field(default_factory=dict)


class Details(Wire, frozen=True):
    queue_details: QueueDetails = msgspec.field(default_factory=QueueDetails)


class Reason(Wire, frozen=True):
    reason: str = ""
    message: str = ""
    details: Details = msgspec.field(default_factory=Details)


class SchedulingCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    last_transition_time: str = ""
    reasons: tuple[Reason, ...] = ()


class ResourcesStatus(Wire, frozen=True):
    allocated: dict[str, Quantity] = msgspec.field(default_factory=dict)
    allocated_non_preemptible: dict[str, Quantity] = msgspec.field(default_factory=dict)
    requested: dict[str, Quantity] = msgspec.field(default_factory=dict)


class PodGroupStatus(Wire, frozen=True):
    resources_status: ResourcesStatus = msgspec.field(default_factory=ResourcesStatus)
    scheduling_conditions: tuple[SchedulingCondition, ...] = ()


class TopologyConstraint(Wire, frozen=True):
    required_topology_level: str = ""


class PodGroupSpec(Wire, frozen=True):
    queue: str = ""
    min_member: int = 1
    priority_class_name: str = ""
    topology_constraint: TopologyConstraint = TopologyConstraint()


class PodGroup(Object, frozen=True):
    metadata: PodGroupMeta = PodGroupMeta()
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = msgspec.field(default_factory=PodGroupStatus)
