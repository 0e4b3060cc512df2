"""What is kept of a job's manifest. `check --server` sends it, so it has no image, command or environment."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import msgspec

from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.memory import JsonObject, key_of
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.nodes.placement import Affinity, Toleration

PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{PREFIX}queue-name"
PRIORITY_LABEL = f"{PREFIX}priority-class"
KAI_QUEUE_LABEL = "kai.scheduler/queue"
MIN_PARALLELISM = f"{PREFIX}job-min-parallelism"
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
# The objects in the files, by kind and name.
Beside = Mapping[tuple[str, str], Sequence[JsonObject]]
_Spec = TypeVar("_Spec")


class BrokenManifest(ValueError):
    """Its message names the field."""


class Requirements(Wire, frozen=True, forbid_unknown_fields=True):
    """A misspelt `limits` would otherwise read as a job that asks for nothing."""

    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)
    limits: dict[str, Quantity] = msgspec.field(default_factory=dict)
    claims: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for name, quantity in (*self.requests.items(), *self.limits.items()):
            try:
                if parse_quantity(quantity) < 0:
                    raise ValueError("below zero")
            except ValueError as error:
                raise ValueError(f"{name}: {str(quantity)[:40]!r} is {error}") from None


class Container(Wire, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    restart_policy: str = ""


class PodClaim(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Wire, frozen=True, omit_defaults=True):
    """No environment, command or arguments."""

    containers: Annotated[tuple[Container, ...], msgspec.Meta(min_length=1)]
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: dict[str, Quantity] | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    priority_class_name: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""
    active_deadline_seconds: int | None = None
    resource_claims: tuple[PodClaim, ...] = ()


class Metadata(Wire, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class Template(Wire, frozen=True):
    spec: PodSpec
    metadata: Metadata = Metadata()


class PodSet(Wire, frozen=True):
    template: Template
    name: str = "main"
    count: Count = 1
    min_count: Count | None = None
    topology_request: JsonObject | None = None


class JobSpec(Wire, frozen=True):
    template: Template
    parallelism: Count = 1
    completions: Count | None = None

    @property
    def count(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class JobTemplate(Wire, frozen=True):
    spec: JobSpec
    metadata: Metadata = Metadata()


class ReplicatedJob(Wire, frozen=True):
    name: str
    template: JobTemplate
    replicas: Count = 1


class JobSetSpec(Wire, frozen=True):
    replicated_jobs: Annotated[tuple[ReplicatedJob, ...], msgspec.Meta(min_length=1)]


class _MpiPolicy(Wire, frozen=True):
    run_launcher_as_node: bool = False


class _MlPolicy(Wire, frozen=True):
    num_nodes: Count = 1
    mpi: _MpiPolicy | None = None


class _JobSetTemplate(Wire, frozen=True):
    spec: JobSetSpec


class RuntimeSpec(Wire, frozen=True):
    """Of a TrainingRuntime or a ClusterTrainingRuntime."""

    template: _JobSetTemplate
    ml_policy: _MlPolicy | None = None


class PodPatch(Wire, frozen=True):
    """What a TrainJob changes in one replicated job of its runtime."""

    target: str = ""
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None


class Training(Wire, frozen=True):
    runtime_kind: str
    runtime_name: str
    # If the files have it.
    runtime: RuntimeSpec | None = None
    nodes: Count | None = None
    resources: Requirements | None = None
    patches: tuple[PodPatch, ...] = ()


class KaiwoSpec(Wire, frozen=True):
    gpus: Count = 0
    gpu_vendor: str = "amd"
    gpu_models: tuple[str, ...] = ()
    replicas: Count = 1
    gpus_per_replica: Count = 0
    resources: Requirements = Requirements()
    required_topology_label: str = ""
    preferred_topology_label: str = ""
    cluster_queue: str = ""
    priority_class: str = ""
    ray: bool = False


class Devices(Wire, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: Count = 1
    admin_access: bool = False


class DeviceRequest(Devices, frozen=True):
    """Before resource.k8s.io/v1beta2 it had the fields of `exactly` itself."""

    exactly: Devices | None = None


class _DeviceClaim(Wire, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()


class _ClaimSpec(Wire, frozen=True):
    devices: _DeviceClaim = _DeviceClaim()


class ClaimTemplateSpec(Wire, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


@dataclass(frozen=True)
class Manifest:
    kind: str
    metadata: Metadata
    pod_sets: tuple[PodSet, ...] = ()
    local_queue: str = ""
    workload_priority_class: str = ""
    priority_class: str = ""
    priority: int | None = None
    active: bool = True
    keeps_ray_cluster: bool = False
    autoscales: bool = False
    spark_mode: str = "cluster"
    # The kind that Kueue sees, where that is another: a CronJob's is Job.
    makes: str = ""
    # How many Workloads it gets, each with these pod sets.
    replicas: Count = 1
    # Of a kind that Kueue does not know: the Pods that can be seen, each of which is queued by itself.
    plain_pods: tuple["Manifest", ...] = ()
    # With one of these, its pod sets depend on the cluster.
    training: Training | None = None
    kaiwo: KaiwoSpec | None = None
    # Those that it names and the files have.
    claim_templates: dict[str, ClaimTemplateSpec] = field(default_factory=dict)
    # A field for KAI that is not judged.
    kai_unknown: str = ""
    # Why we can say nothing of it.
    unknown: str = ""

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name

    @property
    def queued_kind(self) -> str:
        return self.makes or self.kind

    @property
    def is_queued_as_pods(self) -> bool:
        """Kueue then sees Pods as the API server left them, and not a template."""
        return self.queued_kind in ("Pod", "Deployment")


def value_at(item: Any, path: str) -> Any:
    """A path is like spec.groups[0].template. None if nothing is there."""
    for key in re.findall(r"[^.\[\]]+", path):
        if isinstance(item, list):
            item = item[int(key)] if re.fullmatch("[0-9]{1,9}", key) and int(key) < len(item) else None
        else:
            item = item.get(key) if isinstance(item, dict) else None
    return item


def read_field(item: JsonObject, name: str, form: type[_Spec], default: Any = None) -> _Spec:
    value = value_at(item, name)
    try:
        return msgspec.convert(({} if default is None else default) if value is None else value, form)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise BrokenManifest(f"{name}{path.rstrip('`')}: {problem}") from None


def named(beside: Beside, kind: str, name: str, job: Manifest) -> JsonObject | None:
    """The last in the files that may lie in the job's namespace."""
    own = job.metadata.namespace
    near = (each for each in beside.get((kind, name), ())[::-1] if not own or key_of(each)[0] in ("", own))
    return next(map(without_nulls, near), None)


def job_set_pod_sets(spec: JobSetSpec) -> tuple[PodSet, ...]:
    return tuple(
        PodSet(each.template.spec.template, each.name, each.replicas * each.template.spec.count)
        for each in spec.replicated_jobs
    )


def positive_number(text: str) -> int | None:
    """Of a label or an annotation, which Kueue reads as a 64-bit integer."""
    return int(text) or None if re.fullmatch(r"\+?[0-9]{1,18}", text) else None


def join_pod_groups(manifests: Iterable[Manifest]) -> list[Manifest]:
    """Kueue admits the Pods of a group as one Workload, under the group's name."""
    jobs: dict[object, Manifest] = {}
    for index, job in enumerate(manifests):
        group = _pod_group(job)
        key = (job.metadata.namespace, group) if group else index
        first = jobs.get(key)
        jobs[key] = replace(first, pod_sets=first.pod_sets + job.pod_sets) if first else job
    return [_whole_group(job) if _pod_group(job) else job for job in jobs.values()]


def _pod_group(job: Manifest) -> str:
    marks = job.metadata.labels | job.metadata.annotations
    return marks.get(f"{PREFIX}pod-group-name", "") if job.kind == "Pod" else ""


def _whole_group(job: Manifest) -> Manifest:
    annotation = f"{PREFIX}pod-group-total-count"
    total = job.metadata.annotations.get(annotation, "not set")
    job = replace(job, metadata=msgspec.structs.replace(job.metadata, name=_pod_group(job)))
    if total != str(len(job.pod_sets)):
        return replace(
            job, unknown=f"{annotation} is {total}, and the file has {len(job.pod_sets)} of its Pods"
        )
    # Alike Pods are one pod set, which takes one flavor.
    alike: dict[bytes, list[PodSet]] = {}
    for pod_set in job.pod_sets:
        alike.setdefault(msgspec.json.encode(pod_set.template.spec, order="sorted"), []).append(pod_set)
    pod_sets = (
        PodSet(pods[0].template, pods[0].template.metadata.name, len(pods)) for pods in alike.values()
    )
    return replace(job, pod_sets=tuple(pod_sets))
