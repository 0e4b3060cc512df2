"""What Kaiwo makes of a KaiwoJob or a KaiwoService before Kueue sees it."""

import dataclasses
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from kueue_exporter.base.text import counted, some_of
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.quantity import MILLI, Quantity, parse_quantity
from kueue_exporter.nodes.placement import Affinity, Toleration
from kueue_exporter.schedulers.kueue.check.answers import CannotJudge, never, suggestion
from kueue_exporter.schedulers.kueue.check.manifests import (
    PREFIX,
    KaiwoSpec,
    Manifest,
    PodSet,
    Requirements,
    Template,
)
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue, KaiwoSettings
from kueue_exporter.schedulers.kueue.queues.records import Activity, LocalQueue

# Of the one KaiwoConfig and the one KaiwoQueueConfig that Kaiwo reads.
_NAME = "kaiwo"
_GPUS = {"amd": "amd.com/gpu", "nvidia": "nvidia.com/gpu"}


def filled_in(
    kueue: CheckingKueue, job: Manifest, spec: KaiwoSpec, namespace: str, notes: list[str]
) -> Manifest:
    config = kueue.kaiwo_configs.get(_NAME)
    if config is None:
        notes.append("Kaiwo's defaults are assumed, since its KaiwoConfig cannot be seen.")
    settings = config.spec if config else KaiwoSettings()
    queue = spec.cluster_queue or settings.default_cluster_queue_name
    _check_queue(kueue, queue, namespace)
    gpu = _GPUS.get(spec.gpu_vendor.lower(), settings.nodes.default_gpu_resource_key)
    replicas, gpus = _split(kueue, spec, gpu, notes)
    usual = _with_defaults(spec.resources, gpu, gpus)
    is_ray = job.makes in ("RayJob", "AppWrapper")
    pod_sets = []
    for index, each in enumerate(job.pod_sets):
        if is_ray and index == 0:
            pod_sets.append(_pod_set(job, spec, settings, each, _of_head(spec, usual, settings), gpus))
        elif is_ray and each.name == "submitter":
            pod_sets.append(each)
        else:
            counted_anew = replace(each, count=replicas if is_ray else each.count, min_count=None)
            pod_sets.append(_pod_set(job, spec, settings, counted_anew, usual, gpus))
    if job.makes == "Job" and gpus and replicas > pod_sets[0].count:
        notes.append(f"Without ray, Kaiwo gives it only {counted(gpus * pod_sets[0].count, 'GPU')}.")
    return dataclasses.replace(
        job,
        # They go to its Pods, and not to the job that Kueue sees.
        metadata=replace(job.metadata, annotations={}),
        pod_sets=tuple(pod_sets),
        replicas=replicas if job.makes == "Deployment" else 1,
        local_queue=queue,
        workload_priority_class=spec.priority_class or job.workload_priority_class,
    )


def local_queues_to_make(kueue: CheckingKueue, jobs: Iterable[tuple[str, Manifest]]) -> dict[Key, LocalQueue]:
    """Kaiwo makes one when a job first uses a ClusterQueue that lists no namespaces."""
    config = kueue.kaiwo_queues.get(_NAME)
    open_to_all = {each.name for each in config.spec.cluster_queues if not each.namespaces} if config else ()
    return {
        (namespace, name): LocalQueue(namespace, name, name, False, False, Activity(True))
        for namespace, job in jobs
        if job.kaiwo
        and (name := job.local_queue) in open_to_all
        and not kueue.queues.local.get(name, namespace)
    }


def _check_queue(kueue: CheckingKueue, name: str, namespace: str) -> None:
    config = kueue.kaiwo_queues.get(_NAME)
    if config is None:
        if kueue.queues.cluster.get(name) and not kueue.queues.local.get(name, namespace):
            raise CannotJudge(
                f"the KaiwoQueueConfig, which says who may use ClusterQueue {name}, cannot be seen"
            )
        return
    queues = {each.name: each.namespaces for each in config.spec.cluster_queues}
    if name not in queues:
        raise never(
            f"ClusterQueue {name} is not in the KaiwoQueueConfig, so Kaiwo would not start it.",
            f"Set spec.clusterQueue. {suggestion(name, queues, 'Ask an administrator for a queue.')}",
        )
    if queues[name] and namespace not in queues[name]:
        usable = some_of(each for each, allowed in queues.items() if namespace in allowed or not allowed)
        raise never(
            f"The KaiwoQueueConfig does not let namespace {namespace} use ClusterQueue {name}.",
            f"Set spec.clusterQueue to {usable}." if usable else "Ask an administrator to add the namespace.",
        )


def _split(kueue: CheckingKueue, spec: KaiwoSpec, gpu: str, notes: list[str]) -> tuple[int, int]:
    """How many replicas, and how many GPUs each has."""
    total = max(spec.replicas * spec.gpus_per_replica, spec.gpus)
    nodes = kueue.cluster.nodes
    sizes = [size for node in nodes.records() if (size := node.allocatable.get(gpu, 0) // MILLI)]
    if kueue.cluster.sees_every_node and nodes.records() and total > sum(sizes):
        raise never(
            f"Asks for {total:,} {gpu}, and the nodes have {sum(sizes):,}, so Kaiwo would not start it.",
            "Ask for fewer GPUs, or check spec.gpuVendor.",
        )
    if not total or (spec.replicas and spec.gpus_per_replica):
        return spec.replicas, spec.gpus_per_replica if total else 0
    if not sizes and total > 1:
        if nodes.installed is not False:
            raise CannotJudge("Kaiwo splits spec.gpus by the size of the Nodes, which cannot be seen")
        notes.append("Its GPUs are taken to fit one node. Kaiwo would otherwise split them.")
    replicas = -(-total // min(sizes, default=total))
    return replicas, total // replicas


def _with_defaults(written: Requirements, gpu: str, gpus: int) -> Requirements:
    usual: dict[str, Quantity] = {"cpu": 4 * gpus or 2, "memory": f"{32 * gpus or 16}Gi"}
    own = {gpu: gpus} if gpus else {}
    return Requirements(usual | written.requests | own, usual | written.limits | own)


def _of_head(spec: KaiwoSpec, of_workers: Requirements, settings: KaiwoSettings) -> Requirements:
    """Kaiwo fills in spec.resources for the workers, in place, and then gives the head the same."""
    plain, memory = _with_defaults(Requirements(), "", 0), settings.ray.head_pod_memory
    own = {"memory": memory} if parse_quantity(memory) > 0 else {}
    requests = (of_workers if spec.resources.requests else plain).requests
    return Requirements(requests | own, (of_workers if spec.resources.limits else plain).limits | own)


def _pod_set(
    job: Manifest, spec: KaiwoSpec, settings: KaiwoSettings, pod_set: PodSet, usual: Requirements, gpus: int
) -> PodSet:
    pod, metadata = pod_set.template.spec, pod_set.template.metadata
    containers = tuple(
        replace(
            each,
            resources=Requirements(
                usual.requests | each.resources.requests, usual.limits | each.resources.limits
            ),
        )
        # KubeRay adds these later.
        if each.name not in ("autoscaler", "ray-job-submitter")
        else each
        for each in pod.containers
    )
    pod = replace(pod, containers=containers)
    if spec.gpu_models and gpus:
        term = {"matchExpressions": [{"key": "kaiwo/gpu-model", "operator": "In", "values": spec.gpu_models}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        pod = replace(pod, affinity=msgspec.convert({"nodeAffinity": required}, Affinity))
    has_gpus = any(name in each.resources.requests for each in containers for name in _GPUS.values())
    if has_gpus and settings.nodes.add_taints_to_gpu_nodes:
        toleration = Toleration(settings.nodes.default_gpu_taint_key, "Exists", effect="NoSchedule")
        pod = replace(pod, tolerations=(*pod.tolerations, toleration))
    annotations = metadata.annotations | job.metadata.annotations
    if spec.required_topology_label:
        annotations[f"{PREFIX}podset-required-topology"] = spec.required_topology_label
    elif spec.preferred_topology_label:
        annotations[f"{PREFIX}podset-preferred-topology"] = spec.preferred_topology_label
    return replace(pod_set, template=Template(pod, replace(metadata, annotations=annotations)))
