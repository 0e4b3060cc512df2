"""From a job's manifest to the pod sets that Kueue would make of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

import msgspec

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.memory import JsonObject, Kind, kind_of
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.nodes.placement import Affinity, Toleration

PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{PREFIX}queue-name"
MIN_PARALLELISM = f"{PREFIX}job-min-parallelism"
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_MISPLACED = frozenset({"resource", "Resources", "requests", "limits"})
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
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
    resource_claims: tuple[Any, ...] = ()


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
    count: _Count = 1
    min_count: _Count | None = None
    topology_request: JsonObject | None = None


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
    # Why we can say nothing of it.
    unknown: str = ""

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name


class _JobSpec(Wire, frozen=True):
    template: Template
    parallelism: _Count = 1
    completions: _Count | None = None

    @property
    def count(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class _JobTemplate(Wire, frozen=True):
    spec: _JobSpec


class _ReplicatedJob(Wire, frozen=True):
    name: str
    template: _JobTemplate
    replicas: _Count = 1


class _JobSetSpec(Wire, frozen=True):
    replicated_jobs: Annotated[tuple[_ReplicatedJob, ...], msgspec.Meta(min_length=1)]


class _Replicas(Wire, frozen=True):
    template: Template
    replicas: _Count = 1
    group_name: str = ""
    num_of_hosts: _Count = 1


class _SchedulingPolicy(Wire, frozen=True):
    priority_class: str = ""


class _RunPolicy(Wire, frozen=True):
    scheduling_policy: _SchedulingPolicy = _SchedulingPolicy()


class _PyTorchSpec(Wire, frozen=True):
    roles: dict[str, _Replicas] = msgspec.field(name="pytorchReplicaSpecs")
    run_policy: _RunPolicy = _RunPolicy()


class _MpiSpec(Wire, frozen=True):
    roles: dict[str, _Replicas] = msgspec.field(name="mpiReplicaSpecs")
    run_policy: _RunPolicy = _RunPolicy()


class _AutoscalerOptions(Wire, frozen=True):
    resources: Requirements = Requirements({"cpu": "500m", "memory": "512Mi"})


class _RayClusterSpec(Wire, frozen=True):
    head_group_spec: _Replicas
    worker_group_specs: tuple[_Replicas, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _AutoscalerOptions = _AutoscalerOptions()


class _RayJobSpec(Wire, frozen=True):
    ray_cluster_spec: _RayClusterSpec | None = None
    cluster_selector: dict[str, str] = msgspec.field(default_factory=dict)
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: Template | None = None
    shutdown_after_job_finishes: bool = False


class _WorkloadSpec(Wire, frozen=True):
    pod_sets: Annotated[tuple[PodSet, ...], msgspec.Meta(min_length=1)]
    queue_name: str = ""
    priority: int = 0
    active: bool = True


_RAY_SUBMITTER = Container("ray-job-submitter", Requirements({"cpu": "500m", "memory": "200Mi"}))


def _field(item: JsonObject, name: str, form: type[_Spec]) -> _Spec:
    try:
        return msgspec.convert(item.get(name, {}), form)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise BrokenManifest(f"{name}{path.rstrip('`')}: {problem}") from None


def positive_number(text: str) -> int | None:
    """Of a label or an annotation, which Kueue reads as a 64-bit integer."""
    return int(text) or None if re.fullmatch(r"\+?[0-9]{1,18}", text) else None


def _job(job: Manifest, item: JsonObject) -> Manifest:
    spec = _field(item, "spec", _JobSpec)
    fewest = positive_number(job.metadata.annotations.get(MIN_PARALLELISM, ""))
    min_count = fewest and min(fewest, spec.count)
    return replace(job, pod_sets=(PodSet(spec.template, count=spec.count, min_count=min_count),))


def _pod(job: Manifest, item: JsonObject) -> Manifest:
    return replace(job, pod_sets=(PodSet(Template(_field(item, "spec", PodSpec), job.metadata)),))


def _job_set(job: Manifest, item: JsonObject) -> Manifest:
    pod_sets = (
        PodSet(each.template.spec.template, each.name, each.replicas * each.template.spec.count)
        for each in _field(item, "spec", _JobSetSpec).replicated_jobs
    )
    return replace(job, pod_sets=tuple(pod_sets))


def _kubeflow_job(job: Manifest, spec: _PyTorchSpec | _MpiSpec, roles: tuple[str, str]) -> Manifest:
    if not spec.roles or set(spec.roles) - set(roles):
        raise BrokenManifest(f"spec: the replica types of a {job.kind} are {' and '.join(roles)}")
    present = [(role.lower(), spec.roles[role]) for role in roles if role in spec.roles]
    pod_sets = tuple(PodSet(each.template, name, each.replicas) for name, each in present)
    return replace(job, pod_sets=pod_sets, priority_class=spec.run_policy.scheduling_policy.priority_class)


def _pytorch_job(job: Manifest, item: JsonObject) -> Manifest:
    return _kubeflow_job(job, _field(item, "spec", _PyTorchSpec), ("Master", "Worker"))


def _mpi_job(job: Manifest, item: JsonObject) -> Manifest:
    return _kubeflow_job(job, _field(item, "spec", _MpiSpec), ("Launcher", "Worker"))


def _ray_pod_sets(spec: _RayClusterSpec, *sidecars: Container) -> Iterator[PodSet]:
    if spec.enable_in_tree_autoscaling:
        sidecars += (Container("autoscaler", spec.autoscaler_options.resources),)
    head = spec.head_group_spec.template
    pod = msgspec.structs.replace(head.spec, containers=head.spec.containers + sidecars)
    yield PodSet(Template(pod, head.metadata), "head")
    for group in spec.worker_group_specs:
        yield PodSet(group.template, group.group_name, group.replicas * max(group.num_of_hosts, 1))


def _ray_cluster(job: Manifest, item: JsonObject) -> Manifest:
    spec = _field(item, "spec", _RayClusterSpec)
    return replace(job, pod_sets=tuple(_ray_pod_sets(spec)), autoscales=spec.enable_in_tree_autoscaling)


def _ray_job(job: Manifest, item: JsonObject) -> Manifest:
    spec = _field(item, "spec", _RayJobSpec)
    if spec.cluster_selector:
        return replace(
            job, unknown="spec.clusterSelector runs it on an existing RayCluster, outside any queue"
        )
    if spec.ray_cluster_spec is None:
        raise BrokenManifest("spec: it has neither rayClusterSpec nor clusterSelector")
    sidecars = [_RAY_SUBMITTER] if spec.submission_mode == "SidecarMode" else []
    pod_sets = list(_ray_pod_sets(spec.ray_cluster_spec, *sidecars))
    if spec.submission_mode == "K8sJobMode":
        pod_sets.append(
            PodSet(spec.submitter_pod_template or Template(PodSpec((_RAY_SUBMITTER,))), "submitter")
        )
    return replace(
        job,
        pod_sets=tuple(pod_sets),
        keeps_ray_cluster=not spec.shutdown_after_job_finishes,
        autoscales=spec.ray_cluster_spec.enable_in_tree_autoscaling,
    )


def _workload(job: Manifest, item: JsonObject) -> Manifest:
    spec = _field(item, "spec", _WorkloadSpec)
    # Kueue looks up priority classes for a job, and takes a Workload's priority as it is written.
    return Manifest(
        job.kind, job.metadata, spec.pod_sets, spec.queue_name, priority=spec.priority, active=spec.active
    )


_READERS: dict[Kind, Callable[[Manifest, JsonObject], Manifest]] = {
    JOB_KINDS["Job"].group_kind: _job,
    JOB_KINDS["Pod"].group_kind: _pod,
    JOB_KINDS["JobSet"].group_kind: _job_set,
    JOB_KINDS["RayJob"].group_kind: _ray_job,
    JOB_KINDS["RayCluster"].group_kind: _ray_cluster,
    JOB_KINDS["PyTorchJob"].group_kind: _pytorch_job,
    JOB_KINDS["MPIJob"].group_kind: _mpi_job,
    ("kueue.x-k8s.io", "Workload"): _workload,
}
KINDS = tuple(_READERS)


def read_manifest(item: JsonObject) -> Manifest | None:
    """None for an object that runs no Pods, such as the ConfigMap beside a Job."""
    item, kind = without_nulls(item), kind_of(item)
    metadata = _field(item, "metadata", Metadata)
    labels = metadata.labels
    if metadata.namespace and not NAMESPACE_NAME.fullmatch(metadata.namespace):
        raise BrokenManifest("metadata.namespace is not the name of a namespace")
    job = Manifest(
        kind[1], metadata, (), labels.get(QUEUE_LABEL, ""), labels.get(f"{PREFIX}priority-class", "")
    )
    if kind not in _READERS:
        known = ", ".join(name for _, name in KINDS)
        unknown = f"the kind {kind[1]} of {item.get('apiVersion')} is none of {known}"
        return replace(job, unknown=unknown) if job.local_queue or _has_containers(item.get("spec")) else None
    _check_name(metadata)
    _check_containers(item.get("spec"))
    job = _READERS[kind](job, item)
    named = (each.template.spec.priority_class_name for each in job.pod_sets if job.priority is None)
    return replace(job, priority_class=job.priority_class or next(filter(None, named), ""))


def _check_name(metadata: Metadata) -> None:
    if not (metadata.name or metadata.generate_name):
        raise BrokenManifest("metadata has neither a name nor a generateName")
    if not _NAME.fullmatch(metadata.name or f"{metadata.generate_name}x"):
        raise BrokenManifest(
            "Kubernetes would refuse its name: use lowercase letters and digits, with - or . between them"
        )


def _check_containers(value: Any) -> None:
    """With its requests in the wrong place, a job would read as one that asks for nothing."""
    for key, inner in (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    ):
        if key in ("containers", "initContainers") and isinstance(inner, list):
            for field in (
                field for each in inner if isinstance(each, dict) for field in _MISPLACED & each.keys()
            ):
                raise BrokenManifest(
                    f"{key}: unknown field `{field}`; requests and limits go under `resources`"
                )
        _check_containers(inner)


def _has_containers(value: Any) -> bool:
    if isinstance(value, dict):
        return "containers" in value or "container" in value or any(map(_has_containers, value.values()))
    return isinstance(value, list) and any(map(_has_containers, value))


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
