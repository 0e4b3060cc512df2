"""The Pods that can be seen in a kind that Kueue does not know, such as an Argo Workflow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec

from kueue_exporter.base.text import counted
from kueue_exporter.kube.informer.memory import JsonObject, kind_of
from kueue_exporter.schedulers.kueue.check.manifests import (
    KAI_QUEUE_LABEL,
    PRIORITY_LABEL,
    QUEUE_LABEL,
    Beside,
    BrokenManifest,
    Manifest,
    PodSet,
    Template,
    named,
    read_field,
    value_at,
)

MOST_PLAIN_PODS = 100
# Each Pod's name and template.
_Found = Iterator[tuple[str, JsonObject]]
_PLACING = ("nodeSelector", "affinity", "tolerations", "priorityClassName", "schedulerName")


def read_plain_pods(job: Manifest, item: JsonObject, beside: Beside) -> Manifest:
    what = f"the kind {job.kind} of {item.get('apiVersion')}"
    find = _FINDERS.get(kind_of(item), _of_any_kind)
    try:
        found = islice(find(job, item, beside), MOST_PLAIN_PODS + 1)
        pods = tuple(_pod(job, name, template) for name, template in found)
    except BrokenManifest as error:
        # It may be a parameter that its controller fills in.
        return replace(job, unknown=f"the Pods of {what} cannot be read: {error}")
    if len(pods) > MOST_PLAIN_PODS:
        return replace(job, unknown=f"it has over {MOST_PLAIN_PODS} kinds of Pod")
    unseen = f"Kueue does not know {what}, and the files show no Pod of it that names a queue"
    return replace(job, plain_pods=pods, unknown="" if pods else unseen)


def caveat(job: Manifest, worst: int) -> str:
    pods = job.plain_pods
    return (
        f"That is for Pod {pods[worst].pod_sets[0].name}. Kueue queues the Pods of a {job.kind} one by one: "
        f"judged {counted(len(pods), 'Pod')} that can be seen, each alone, without what its controller adds."
    )


def _pod(job: Manifest, name: str, written: JsonObject) -> Manifest:
    template = read_field({"template": written}, "template", Template)
    labels = template.metadata.labels
    metadata = msgspec.structs.replace(job.metadata, labels=labels, annotations=template.metadata.annotations)
    queue, priority = labels.get(QUEUE_LABEL, ""), labels.get(PRIORITY_LABEL, "")
    return Manifest(job.kind, metadata, (PodSet(template, name),), queue, priority, makes="Pod")


def _objects(item: JsonObject, path: str) -> list[JsonObject]:
    return read_field(item, path, list[JsonObject], [])


def _object(item: JsonObject, path: str) -> JsonObject:
    return read_field(item, path, dict[str, Any])


def _referred(job: Manifest, item: JsonObject, field: str, kind: str, beside: Beside) -> JsonObject:
    """The spec of the object that the field names."""
    name = read_field(item, f"{field}.name", str, "")
    if name and (found := named(beside, kind, name, job)):
        return _object(found, "spec")
    raise BrokenManifest(f"its {kind} {name or field} is not in the files")


def _of_any_kind(job: Manifest, item: JsonObject, _: Beside) -> _Found:
    def within(name: str, value: Any) -> _Found:
        if isinstance(value, dict) and value_at(value, "spec.containers"):
            if _object(value, "metadata.labels").keys() & {QUEUE_LABEL, KAI_QUEUE_LABEL}:
                yield name, value
        elif isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else ((name, each) for each in value):
                yield from within(str(key), inner)

    return within("spec", item.get("spec"))


def _of_workflow(job: Manifest, item: JsonObject, beside: Beside) -> _Found:
    spec = _object(item, "spec.workflowSpec" if job.kind == "CronWorkflow" else "spec")
    if "workflowTemplateRef" in spec:
        spec = _referred(job, spec, "workflowTemplateRef", "WorkflowTemplate", beside) | spec
    for step in _objects(spec, "templates"):
        main = [step[key] for key in ("container", "script") if key in step]
        if not (main := main + _objects(step, "containerSet.containers")):
            continue
        if "podSpecPatch" in spec | step:
            raise BrokenManifest("a podSpecPatch changes them as the Workflow runs")
        shared = spec | {"priorityClassName": spec.get("podPriorityClassName", "")} | step
        pod = {key: shared[key] for key in _PLACING if key in shared}
        pod |= {
            "containers": main + _objects(step, "sidecars"),
            "initContainers": _objects(step, "initContainers"),
        }
        metadata = {
            key: _object(spec, f"podMetadata.{key}") | _object(step, f"metadata.{key}")
            for key in ("labels", "annotations")
        }
        yield str(step.get("name")), {"metadata": metadata, "spec": pod}


def _of_tekton_run(job: Manifest, item: JsonObject, beside: Beside) -> _Found:
    """Tekton gives a run's labels to its Pods."""
    spec = _object(item, "spec")
    tasks: list[JsonObject] = [spec | {"name": job.name}]
    if job.kind == "PipelineRun":
        pipeline = _object(spec, "pipelineSpec") or _referred(job, spec, "pipelineRef", "Pipeline", beside)
        tasks = _objects(pipeline, "tasks") + _objects(pipeline, "finally")
    shared = _object(spec, "podTemplate") or _object(spec, "taskRunTemplate.podTemplate")
    for task in tasks:
        own = _object(task, "taskSpec") or _referred(job, task, "taskRef", "Task", beside)
        usual = _object(own, "stepTemplate.computeResources")
        steps = [_object(each, "computeResources") or usual for each in _objects(own, "steps")]
        steps = [_object(task, "computeResources")] if "computeResources" in task else steps
        sidecars = [_object(each, "computeResources") for each in _objects(own, "sidecars")]
        pod = {key: shared[key] for key in _PLACING if key in shared}
        pod["containers"] = [{"name": "step", "resources": each} for each in steps + sidecars]
        yield str(task.get("name")), {"metadata": {"labels": job.metadata.labels}, "spec": pod}


_FINDERS = {
    ("argoproj.io", "Workflow"): _of_workflow,
    ("argoproj.io", "CronWorkflow"): _of_workflow,
    ("tekton.dev", "PipelineRun"): _of_tekton_run,
    ("tekton.dev", "TaskRun"): _of_tekton_run,
}
