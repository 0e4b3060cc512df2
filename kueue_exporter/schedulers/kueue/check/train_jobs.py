"""A TrainJob's pod sets are those of its runtime's JobSet, with the TrainJob's changes."""

import dataclasses

from msgspec.structs import replace

from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.kube.meta import Wire
from kueue_exporter.schedulers.kueue.check.answers import CannotJudge, never, suggestion
from kueue_exporter.schedulers.kueue.check.manifests import (
    Beside,
    BrokenManifest,
    Count,
    Manifest,
    PodPatch,
    PodSet,
    ReplicatedJob,
    Requirements,
    RuntimeSpec,
    Template,
    Training,
    named,
    read_field,
)
from kueue_exporter.schedulers.kueue.check.sources import CLUSTER_RUNTIMES, RUNTIMES, CheckingKueue

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
# The name of the container that trains, and with MPI also of the workers' replicated job.
_NODE = "node"


class _RuntimeRef(Wire, frozen=True):
    name: str
    kind: str = CLUSTER_RUNTIMES.kind


class _Trainer(Wire, frozen=True):
    num_nodes: Count | None = None
    resources_per_node: Requirements | None = None


def read_train_job(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    ref, trainer = (
        read_field(item, "spec.runtimeRef", _RuntimeRef),
        read_field(item, "spec.trainer", _Trainer),
    )
    if ref.kind not in (RUNTIMES.kind, CLUSTER_RUNTIMES.kind):
        raise BrokenManifest(f"spec.runtimeRef.kind is neither {RUNTIMES.kind} nor {CLUSTER_RUNTIMES.kind}")
    found = named(beside, ref.kind, ref.name, job)
    try:
        runtime = read_field(found, "spec", RuntimeSpec) if found else None
    except BrokenManifest as error:
        raise BrokenManifest(f"its {ref.kind} {ref.name}: {error}") from None
    patches = [
        _patch(each, "template.spec.template.", each)
        for patch in _list(item, "spec.runtimePatches")
        for each in _list(patch, "trainingRuntimeSpec.template.spec.replicatedJobs")
    ]
    # Trainer had these before it had runtimePatches.
    patches += (
        _patch(each, "", target)
        for each in _list(item, "spec.podTemplateOverrides")
        for target in _list(each, "targetJobs")
    )
    own = trainer.num_nodes, trainer.resources_per_node, tuple(patches)
    return dataclasses.replace(job, training=Training(ref.kind, ref.name, runtime, *own))


def _list(item: JsonObject, path: str) -> list[JsonObject]:
    return read_field(item, path, list[JsonObject], [])


def _patch(item: JsonObject, at: str, target: JsonObject) -> PodPatch:
    return replace(
        read_field(item, f"{at}spec", PodPatch),
        target=read_field(target, "name", str),
        annotations=read_field(item, f"{at}metadata.annotations", dict[str, str]),
    )


def with_runtime(kueue: CheckingKueue, job: Manifest, training: Training, namespace: str) -> Manifest:
    runtime = training.runtime or _from_cluster(kueue, training, namespace)
    pod_sets = tuple(_pod_set(each, runtime, training) for each in runtime.template.spec.replicated_jobs)
    priority_class = next(filter(None, (each.template.spec.priority_class_name for each in pod_sets)), "")
    return dataclasses.replace(job, pod_sets=pod_sets, priority_class=priority_class)


def _from_cluster(kueue: CheckingKueue, training: Training, namespace: str) -> RuntimeSpec:
    kind, name = training.runtime_kind, training.runtime_name
    store, namespace = (kueue.runtimes, namespace) if kind == RUNTIMES.kind else (kueue.cluster_runtimes, "")
    if (found := store.get(name, namespace)) and found.spec:
        return found.spec
    if store.lacks(name, namespace):
        names = (each for where, each in store.names() if where == namespace)
        raise never(f"Its {kind} {name} does not exist.", suggestion(name, names, "Create it first."))
    raise CannotJudge(f"its {kind} {name} cannot be seen. Give it to check beside the TrainJob")


def _pod_set(job: ReplicatedJob, runtime: RuntimeSpec, training: Training) -> PodSet:
    template, policy = job.template.spec.template, runtime.ml_policy
    mpi = policy.mpi if policy else None
    trains = job.template.metadata.labels.get(_STEP_LABEL) == "trainer"
    count = policy.num_nodes if trains and policy else job.template.spec.parallelism
    launcher_trains = bool(mpi and mpi.run_launcher_as_node)
    if training.nodes is not None and (job.name == _NODE if mpi else trains):
        count = max(training.nodes - 1, 1) if launcher_trains else training.nodes
    spec, metadata, resources = template.spec, template.metadata, training.resources
    if (
        resources
        and (resources.requests or resources.limits)
        and (trains or (launcher_trains and job.name == _NODE))
    ):
        containers = (
            replace(each, resources=resources) if each.name == _NODE else each for each in spec.containers
        )
        spec = replace(spec, containers=tuple(containers))
    for patch in (each for each in training.patches if each.target == job.name):
        metadata = replace(metadata, annotations=metadata.annotations | patch.annotations)
        spec = replace(
            spec,
            node_selector=(spec.node_selector or {}) | patch.node_selector,
            affinity=patch.affinity or spec.affinity,
            tolerations=spec.tolerations if patch.tolerations is None else patch.tolerations,
        )
    return PodSet(Template(spec, metadata), job.name, count if trains else count * job.replicas)
