"""From a job's manifest to the pod sets that Kueue would make of it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.memory import JsonObject, Kind, kind_of
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.model.job_kinds import JOB_KINDS, Layout
from kueue_exporter.schedulers.kueue.check.manifests import (
    MIN_PARALLELISM,
    PRIORITY_LABEL,
    QUEUE_LABEL,
    Beside,
    BrokenManifest,
    ClaimTemplateSpec,
    Container,
    Count,
    JobSetSpec,
    JobSpec,
    KaiwoSpec,
    Manifest,
    Metadata,
    PodSet,
    PodSpec,
    Requirements,
    Template,
    job_set_pod_sets,
    named,
    positive_number,
    read_field,
    value_at,
)
from kueue_exporter.schedulers.kueue.check.plain_pods import read_plain_pods
from kueue_exporter.schedulers.kueue.check.spark import read_spark_application
from kueue_exporter.schedulers.kueue.check.train_jobs import read_train_job

_MISPLACED = frozenset({"resource", "Resources", "requests", "limits"})
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_KAI_UNKNOWN = {"gpu-fraction", "gpu-memory", "kai.scheduler/topology-required-placement"}
# What Kaiwo starts from where a manifest has no template.
_KAIWO_PODS = {"template": {"spec": {"containers": [{"name": "workload"}]}}}
_KAIWO_RAY = {
    "headGroupSpec": _KAIWO_PODS,
    "workerGroupSpecs": [_KAIWO_PODS | {"groupName": "default-worker-group"}],
}


class _Replicas(Wire, frozen=True):
    template: Template
    replicas: Count = 1
    group_name: str = ""
    num_of_hosts: Count = 1


class _Counted(Wire, frozen=True):
    replicas: Count = 1


class _LeaderAndWorkers(Wire, frozen=True):
    worker_template: Template
    leader_template: Template | None = None
    size: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 1


class _DeclaredPodSet(Wire, frozen=True):
    path: str
    replicas: Count = 1


class _Component(Wire, frozen=True):
    template: JsonObject
    pod_sets: tuple[_DeclaredPodSet, ...] = ()


class _AutoscalerOptions(Wire, frozen=True):
    resources: Requirements = Requirements({"cpu": "500m", "memory": "512Mi"})


class _RayClusterSpec(Wire, frozen=True):
    head_group_spec: _Replicas
    worker_group_specs: tuple[_Replicas, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _AutoscalerOptions = _AutoscalerOptions()
    gcs_fault_tolerance_options: JsonObject | None = None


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


# The Job that cleans up after a fault-tolerant cluster runs on the quota of its head.
_REDIS_CLEANUP: dict[str, Quantity] = {"cpu": "200m", "memory": "256Mi"}
_RAY_SUBMITTER = Container("ray-job-submitter", Requirements({"cpu": "500m", "memory": "200Mi"}))


def _job(job: Manifest, item: JsonObject, _: Beside, at: str = "spec") -> Manifest:
    spec = read_field(item, at, JobSpec)
    fewest = positive_number(job.metadata.annotations.get(MIN_PARALLELISM, ""))
    min_count = fewest and min(fewest, spec.count)
    return replace(job, pod_sets=(PodSet(spec.template, count=spec.count, min_count=min_count),))


def _cron_job(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    """Only the labels of its jobTemplate reach a Job."""
    own = read_field(item, "spec.jobTemplate.metadata", Metadata)
    metadata = msgspec.structs.replace(job.metadata, labels=own.labels, annotations=own.annotations)
    return _job(replace(_labelled(job.kind, metadata), makes="Job"), item, beside, "spec.jobTemplate.spec")


def _deployment(job: Manifest, item: JsonObject, _: Beside, at: str = "spec") -> Manifest:
    spec = read_field(item, at, _Replicas)
    of_pods = _labelled(job.kind, spec.template.metadata)
    return replace(
        job,
        pod_sets=(PodSet(spec.template),),
        replicas=spec.replicas,
        makes="Pod" if of_pods.local_queue and not job.local_queue else "",
        local_queue=job.local_queue or of_pods.local_queue,
        workload_priority_class=job.workload_priority_class or of_pods.workload_priority_class,
    )


def _stateful_set(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    """Its Pods are one Workload, unless only they name a queue."""
    singly = _deployment(job, item, beside)
    together = PodSet(singly.pod_sets[0].template, count=singly.replicas)
    return singly if singly.makes else replace(job, pod_sets=(together,))


def _leader_worker_set(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    group = read_field(item, "spec.leaderWorkerTemplate", _LeaderAndWorkers)
    pod_sets = [PodSet(group.worker_template, count=group.size)]
    if leader := group.leader_template:
        pod_sets = [PodSet(leader, "leader"), PodSet(group.worker_template, "worker", group.size - 1)]
    return replace(job, pod_sets=tuple(pod_sets), replicas=read_field(item, "spec", _Counted).replicas)


def _job_set(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    return replace(job, pod_sets=job_set_pod_sets(read_field(item, "spec", JobSetSpec)))


def _kubeflow_job(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    kind = JOB_KINDS[job.kind]
    roles = read_field(item, f"spec.{kind.replica_specs}", dict[str, _Replicas])
    if not roles or set(roles) - set(kind.replica_types):
        known = " and ".join(kind.replica_types)
        raise BrokenManifest(f"spec.{kind.replica_specs}: the replica types of a {job.kind} are {known}")
    present = [(role.lower(), roles[role]) for role in kind.replica_types if role in roles]
    pod_sets = tuple(PodSet(each.template, name, each.replicas) for name, each in present)
    priority_class = read_field(item, "spec.runPolicy.schedulingPolicy.priorityClass", str, "")
    return replace(job, pod_sets=pod_sets, priority_class=priority_class)


def _app_wrapper(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    found: list[tuple[Template, int]] = []
    for index, component in enumerate(read_field(item, "spec.components", list[_Component], [])):
        at, inner = f"spec.components[{index}]", component.template
        kind = inner.get("kind")
        if declared := component.pod_sets or _wrapped_ray_pod_sets(inner):
            found += ((read_field(item, f"{at}.{each.path}", Template), each.replicas) for each in declared)
        elif kind in ("Pod", "Job", "JobSet", "PyTorchJob", "Deployment", "StatefulSet"):
            wrapped = _labelled(kind, read_field(inner, "metadata", Metadata))
            wrapped = _READERS[JOB_KINDS[kind].layout](wrapped, inner, beside)
            found += ((each.template, each.count * wrapped.replicas) for each in wrapped.pod_sets)
    if not found:
        raise BrokenManifest("spec.components: none has podSets, or is of a kind whose Pods AppWrapper finds")
    pod_sets = (PodSet(template, f"{job.name}-{n}", count) for n, (template, count) in enumerate(found))
    return replace(job, pod_sets=tuple(pod_sets))


def _wrapped_ray_pod_sets(item: JsonObject) -> tuple[_DeclaredPodSet, ...]:
    """Unlike Kueue, AppWrapper counts no submitter, no autoscaler and no numOfHosts."""
    at = {"RayCluster": "spec", "RayJob": "spec.rayClusterSpec"}.get(str(item.get("kind")))
    if at is None:
        return ()
    groups = enumerate(read_field(item, at, _RayClusterSpec).worker_group_specs)
    workers = (
        _DeclaredPodSet(f"template.{at}.workerGroupSpecs[{n}].template", g.replicas) for n, g in groups
    )
    return _DeclaredPodSet(f"template.{at}.headGroupSpec.template"), *workers


def _pod(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    return replace(job, pod_sets=(PodSet(Template(read_field(item, "spec", PodSpec), job.metadata)),))


def _ray_pod_sets(job: Manifest, spec: _RayClusterSpec, *sidecars: Container) -> Iterator[PodSet]:
    if spec.enable_in_tree_autoscaling:
        sidecars += (Container("autoscaler", spec.autoscaler_options.resources),)
    head = spec.head_group_spec.template
    ray, *others = head.spec.containers
    tolerant = job.metadata.annotations.get("ray.io/ft-enabled", "").lower() == "true"
    if tolerant or spec.gcs_fault_tolerance_options is not None:
        asked = ray.resources.requests
        least = {
            name: max(each, asked.get(name, 0), key=parse_quantity) for name, each in _REDIS_CLEANUP.items()
        }
        ray = Container(ray.name, Requirements(asked | least, ray.resources.limits))
    pod = msgspec.structs.replace(head.spec, containers=(ray, *others, *sidecars))
    yield PodSet(Template(pod, head.metadata), "head")
    for group in spec.worker_group_specs:
        yield PodSet(group.template, group.group_name, group.replicas * max(group.num_of_hosts, 1))


def _ray_cluster(job: Manifest, item: JsonObject, _: Beside, at: str = "spec") -> Manifest:
    spec = read_field(item, at, _RayClusterSpec)
    return replace(job, pod_sets=tuple(_ray_pod_sets(job, spec)), autoscales=spec.enable_in_tree_autoscaling)


def _ray_job(job: Manifest, item: JsonObject, _: Beside, at: str = "spec") -> Manifest:
    spec = read_field(item, at, _RayJobSpec)
    if spec.cluster_selector:
        return replace(
            job, unknown="spec.clusterSelector runs it on an existing RayCluster, outside any queue"
        )
    if spec.ray_cluster_spec is None:
        raise BrokenManifest("spec: it has neither rayClusterSpec nor clusterSelector")
    sidecars = [_RAY_SUBMITTER] if spec.submission_mode == "SidecarMode" else []
    pod_sets = list(_ray_pod_sets(job, spec.ray_cluster_spec, *sidecars))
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


def _workload(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    spec = read_field(item, "spec", _WorkloadSpec)
    # Kueue looks up priority classes for a job, and takes a Workload's priority as it is written.
    return Manifest(
        job.kind, job.metadata, spec.pod_sets, spec.queue_name, priority=spec.priority, active=spec.active
    )


def _kaiwo_job(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    """As its manifest has it, before Kaiwo fills it in."""
    job = replace(job, kaiwo=(spec := read_field(item, "spec", KaiwoSpec)))
    if value_at(item, "spec.rayJob"):
        return _ray_job(replace(job, makes="RayJob"), item, beside, "spec.rayJob.spec")
    if spec.ray:
        default = {"rayClusterSpec": _KAIWO_RAY, "shutdownAfterJobFinishes": True}
        return _ray_job(replace(job, makes="RayJob"), {"spec": default}, beside)
    own = item if value_at(item, "spec.job") else {"spec": {"job": {"spec": _KAIWO_PODS}}}
    return _job(replace(job, makes="Job"), own, beside, "spec.job.spec")


def _kaiwo_service(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    job = replace(job, kaiwo=(spec := read_field(item, "spec", KaiwoSpec)))
    given = value_at(item, "spec.rayService")
    if given or spec.ray:
        at = "spec.rayService.spec.rayClusterConfig"
        ray = read_field(item, at, _RayClusterSpec, None if given else _KAIWO_RAY)
        # Kaiwo wraps the RayService, and declares only its first group of workers.
        workers = (PodSet(each.template, "workers") for each in ray.worker_group_specs[:1])
        pod_sets = PodSet(ray.head_group_spec.template, "head"), *workers
        return replace(job, makes="AppWrapper", pod_sets=pod_sets)
    own = item if value_at(item, "spec.deployment") else {"spec": {"deployment": {"spec": _KAIWO_PODS}}}
    return replace(_deployment(job, own, beside, "spec.deployment.spec"), makes="Deployment")


_Reader = Callable[[Manifest, JsonObject, Beside], Manifest]
_READERS: dict[Layout, _Reader] = {
    Layout.JOB: _job,
    Layout.CRON_JOB: _cron_job,
    Layout.POD: _pod,
    Layout.DEPLOYMENT: _deployment,
    Layout.STATEFUL_SET: _stateful_set,
    Layout.LEADER_WORKER_SET: _leader_worker_set,
    Layout.APP_WRAPPER: _app_wrapper,
    Layout.JOB_SET: _job_set,
    Layout.TRAIN_JOB: read_train_job,
    Layout.KUBEFLOW: _kubeflow_job,
    Layout.SPARK: read_spark_application,
    Layout.RAY_CLUSTER: _ray_cluster,
    Layout.RAY_JOB: _ray_job,
    Layout.RAY_SERVICE: partial(_ray_cluster, at="spec.rayClusterConfig"),
    Layout.KAIWO_JOB: _kaiwo_job,
    Layout.KAIWO_SERVICE: _kaiwo_service,
}
_BY_KIND: dict[Kind, _Reader] = {kind.group_kind: _READERS[kind.layout] for kind in JOB_KINDS.values()}
_BY_KIND["kueue.x-k8s.io", "Workload"] = _workload
KINDS = tuple(_BY_KIND)
# They run nothing themselves, and jobs name them.
NAMED_BY_JOBS = frozenset(
    {
        "TrainingRuntime",
        "ClusterTrainingRuntime",
        "ResourceClaimTemplate",
        "WorkflowTemplate",
        "Pipeline",
        "Task",
    }
)


def read_manifest(item: JsonObject, beside: Beside) -> Manifest | None:
    """None for an object that runs no Pods, such as the ConfigMap beside a Job."""
    item, kind = without_nulls(item), kind_of(item)
    if kind[1] in NAMED_BY_JOBS:
        return None
    metadata = read_field(item, "metadata", Metadata)
    if metadata.namespace and not NAMESPACE_NAME.fullmatch(metadata.namespace):
        raise BrokenManifest("metadata.namespace is not the name of a namespace")
    job = _labelled(kind[1], metadata)
    if kind not in _BY_KIND:
        job = read_plain_pods(job, item, beside)
        pods = tuple(_with_what_pods_name(each, beside) for each in job.plain_pods)
        is_job = pods or job.local_queue or _has_containers(item.get("spec"))
        return replace(job, plain_pods=pods) if is_job else None
    _check_name(metadata)
    _check_containers(item.get("spec"))
    return _with_what_pods_name(_BY_KIND[kind](job, item, beside), beside)


def _labelled(kind: str, metadata: Metadata) -> Manifest:
    labels = metadata.labels
    return Manifest(kind, metadata, (), labels.get(QUEUE_LABEL, ""), labels.get(PRIORITY_LABEL, ""))


def _with_what_pods_name(job: Manifest, beside: Beside) -> Manifest:
    templates = [each.template for each in job.pod_sets]
    if job.training and job.training.runtime:
        templates += (each.template for each in job_set_pod_sets(job.training.runtime.template.spec))
    claimed = {
        claim.resource_claim_template_name for each in templates for claim in each.spec.resource_claims
    }
    found = {name: item for name in claimed if (item := named(beside, "ResourceClaimTemplate", name, job))}
    annotated = chain(job.metadata.annotations, *(each.metadata.annotations for each in templates))
    classes = (each.template.spec.priority_class_name for each in job.pod_sets if job.priority is None)
    return replace(
        job,
        priority_class=job.priority_class or next(filter(None, classes), ""),
        claim_templates={name: read_field(item, "spec", ClaimTemplateSpec) for name, item in found.items()},
        kai_unknown=min(_KAI_UNKNOWN & set(annotated), default=""),
    )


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
