"""The fields of Kubernetes' own objects that we read. No container's environment, command or arguments."""

import msgspec

from kueue_exporter.kube.meta import ConditionsStatus, Meta, Object, OwnerReference, Wire, main_owner
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.kube.resource import Resource
from kueue_exporter.model.job_kinds import JOB_KINDS, PARENT_KINDS
from kueue_exporter.model.job_use import MAY_IDLE_LABEL

PODS = JOB_KINDS["Pod"].resource
NODES = Resource("", "nodes", "Node", ("v1",))
EVENTS = Resource("", "events", "Event", ("v1",))
CONFIG_MAPS = Resource("", "configmaps", "ConfigMap", ("v1",))
JOBS = JOB_KINDS["Job"].resource
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "priorityclasses", "PriorityClass", ("v1",))

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_NULL = msgspec.Raw(b"null")

# The labels that name a Pod's owner further up, by the kind under which its Pods are found.
OWNER_LABELS = {k.found_under or k.name: k.pod_label for k in PARENT_KINDS.values() if k.pod_label}
_OwnerLabels = msgspec.defstruct(
    "_OwnerLabels",
    [(kind, str, msgspec.field(default="", name=label)) for kind, label in OWNER_LABELS.items()],
    bases=(Wire,),
    frozen=True,
)


class Marks(_OwnerLabels, frozen=True):  # type: ignore[valid-type, misc, call-arg]
    """The labels and annotations that say which job an object belongs to. Some may be either."""

    queue: str = msgspec.field(default="", name=QUEUE_LABEL)
    priority_class: str = msgspec.field(default="", name="kueue.x-k8s.io/priority-class")
    managed: str | bool = msgspec.field(default="", name="kueue.x-k8s.io/managed")
    pod_set: str = msgspec.field(default="", name="kueue.x-k8s.io/podset")
    workload: str = msgspec.field(default="", name="kueue.x-k8s.io/workload")
    first_slice: str = msgspec.field(default="", name="kueue.x-k8s.io/workload-slice-name")
    prebuilt: str = msgspec.field(default="", name="kueue.x-k8s.io/prebuilt-workload-name")
    group: str = msgspec.field(default="", name="kueue.x-k8s.io/pod-group-name")
    group_size: str | int = msgspec.field(default="", name="kueue.x-k8s.io/pod-group-total-count")
    kai_group: str = msgspec.field(default="", name="pod-group-name")
    gpu_memory: str | int = msgspec.field(default="", name="gpu-memory")
    may_idle: str | bool = msgspec.field(default="", name=MAY_IDLE_LABEL)
    provisioned: str = msgspec.field(default="", name="autoscaling.x-k8s.io/consume-provisioning-request")


class MarkedMeta(Meta, frozen=True):
    labels: Marks = Marks()
    annotations: Marks = Marks()
    owner_references: tuple[OwnerReference, ...] = ()
    deletion_grace_period_seconds: int = 0
    finalizers: tuple[str, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        owner = main_owner(self.owner_references)
        return owner if owner.controller else None


class Resources(Wire, frozen=True):
    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)
    limits: dict[str, Quantity] = msgspec.field(default_factory=dict)


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    # Left as bytes, by which the many containers that ask for the same find the result of reading them.
    resources: msgspec.Raw = msgspec.Raw(b"{}")
    restart_policy: str = ""


class Named(Wire, frozen=True):
    name: str = ""


class ReadinessGate(Wire, frozen=True):
    condition_type: str = ""


class PodResourceClaim(Wire, frozen=True):
    resource_claim_name: str = ""


class PodSpec(Wire, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] | None = None
    node_name: str = ""
    scheduler_name: str = ""
    host_network: bool = False
    dns_policy: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    scheduling_gates: tuple[Named, ...] = ()
    readiness_gates: tuple[ReadinessGate, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    # Left as bytes: they matter only until the Pod is bound.
    node_selector: msgspec.Raw = _NULL
    affinity: msgspec.Raw = _NULL
    tolerations: msgspec.Raw = _NULL
    volumes: msgspec.Raw = _NULL


class PodTemplate(Wire, frozen=True):
    spec: PodSpec = PodSpec()


class Waiting(Wire, frozen=True):
    reason: str = ""
    message: str = ""


class Terminated(Wire, frozen=True):
    # The container's own output. No record may keep it.
    message: str = ""
    reason: str = ""
    exit_code: int = 0
    started_at: str | None = None
    finished_at: str = ""


class Running(Wire, frozen=True):
    started_at: str | None = None


class ContainerState(Wire, frozen=True):
    running: Running | None = None
    waiting: Waiting | None = None
    terminated: Terminated | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class PodStatus(ConditionsStatus, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()


class Pod(Object, frozen=True):
    metadata: MarkedMeta = MarkedMeta()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class NodeMeta(Meta, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(ConditionsStatus, frozen=True):
    capacity: dict[str, Quantity] = msgspec.field(default_factory=dict)
    allocatable: dict[str, Quantity] = msgspec.field(default_factory=dict)


class Node(Object, frozen=True):
    metadata: NodeMeta = NodeMeta()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Reference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class EventSeries(Wire, frozen=True):
    count: int = 0
    last_observed_time: str | None = None


class EventSource(Wire, frozen=True):
    component: str = ""


class Event(Object, frozen=True):
    involved_object: Reference = Reference()
    type: str = ""
    reason: str = ""
    message: str = ""
    source: EventSource = EventSource()
    # The older recorder writes the first three, and the newer one the others. Each leaves nulls behind.
    count: int = 0
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None
    series: EventSeries | None = None


class _JobPodSpec(Wire, frozen=True):
    priority_class_name: str = ""


class _TemplateMeta(Wire, frozen=True):
    labels: Marks = Marks()


class _JobTemplate(Wire, frozen=True):
    metadata: _TemplateMeta = _TemplateMeta()
    spec: _JobPodSpec = _JobPodSpec()


class JobSpec(Wire, frozen=True):
    suspend: bool = False
    managed_by: str = ""
    template: _JobTemplate = _JobTemplate()


class JobStatus(ConditionsStatus, frozen=True):
    active: int = 0


class Job(Object, frozen=True):
    metadata: MarkedMeta = MarkedMeta()
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()
