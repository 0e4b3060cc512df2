"""The demo's Nodes, the Pods of its admitted Workloads, and a Job that never gets one."""

from collections import Counter
from collections.abc import Iterator

from kueue_exporter.base.times import format_time
from kueue_exporter.demo import failures
from kueue_exporter.demo.builders import AMD, NVIDIA, condition
from kueue_exporter.kube.informer.memory import JsonObject

_GPUS_PER_NODE = 8
# By flavor: the accelerator, and how many nodes have it.
_POOLS = {"a100": (NVIDIA, 12), "h100": (NVIDIA, 64), "mi300x": (AMD, 4)}
_IMAGE = "registry.example/train:2.4"
# By Job, the status of its containers where they do not run.
_FAULTS: dict[str, JsonObject] = {
    "llm-13b": {
        "state": {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{_IMAGE}"'}}
    },
    "tracking": {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        "restartCount": 3,
    },
}


def objects(started: int, workloads: list[JsonObject]) -> list[JsonObject]:
    labels = {"kueue.x-k8s.io/queue-name": "research", "kueue.x-k8s.io/priority-class": "urgent"}
    metadata = {"namespace": "research", "labels": labels, "creationTimestamp": format_time(started - 1560)}
    unqueued = _object("Job", "rebuttal", metadata, spec={"suspend": True}) | {"apiVersion": "batch/v1"}
    taken: Counter[str] = Counter()
    return [unqueued, *_nodes(started), *(pod for workload in workloads for pod in _pods(workload, taken))]


def _object(kind: str, name: str, metadata: JsonObject, **parts: JsonObject) -> JsonObject:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}, **parts}


def _nodes(started: int) -> Iterator[JsonObject]:
    ready = condition("Ready", True, "KubeletReady", "", started - 30 * 86400)
    for flavor, (accelerator, count) in _POOLS.items():
        capacity = {accelerator: _GPUS_PER_NODE, "cpu": 96}
        for number in range(count):
            offered = {accelerator: _GPUS_PER_NODE - (f"{flavor}-{number}" == failures.BAD_NODE)}
            status = {"capacity": capacity, "allocatable": capacity | offered, "conditions": [ready]}
            labels, spec = {"kaiwo/nodepool": flavor}, {"unschedulable": number == count - 1}
            yield _object("Node", f"{flavor}-{number}", {"labels": labels}, spec=spec, status=status)


def _pods(workload: JsonObject, taken: Counter[str]) -> Iterator[JsonObject]:
    """`taken` counts each flavor's accelerators that earlier Pods have."""
    metadata, [owner] = workload["metadata"], workload["metadata"]["ownerReferences"]
    since = {
        c["type"]: c["lastTransitionTime"] for c in workload["status"]["conditions"] if c["status"] == "True"
    }
    failed = any(each["reason"] == "Failed" for each in workload["status"]["conditions"])
    if "Admitted" not in since or ("Finished" in since and not failed) or owner["kind"] != "Job":
        return
    [pod_set], [assignment] = (
        workload["spec"]["podSets"],
        workload["status"]["admission"]["podSetAssignments"],
    )
    flavor, fault = assignment["flavors"]["cpu"], _FAULTS.get(owner["name"])
    own = {
        "namespace": metadata["namespace"],
        "creationTimestamp": since["Admitted"],
        "annotations": {"kueue.x-k8s.io/workload": metadata["name"]},
        "ownerReferences": [owner],
    }
    if "Evicted" in since:
        own["deletionTimestamp"] = since["Evicted"]
    status = {
        "phase": "Running" if fault is None or "lastState" in fault else "Pending",
        "conditions": [{"type": "Ready", "status": str(not fault), "lastTransitionTime": since["Admitted"]}],
        "containerStatuses": [{"name": "main", "ready": not fault, **(fault or {})}],
    }
    containers = [each | {"image": _IMAGE} for each in pod_set["template"]["spec"]["containers"]]
    if failed:
        node, ended = failures.failed_pod(owner["name"], since["Finished"])
        yield _object(
            "Pod", f"{owner['name']}-0", own, spec={"containers": containers, "nodeName": node}, status=ended
        )
        return
    for number in range(pod_set["count"]):
        spec = {"containers": containers, "nodeName": f"{flavor}-{taken[flavor] // _GPUS_PER_NODE}"}
        taken[flavor] += 1
        yield _object("Pod", f"{owner['name']}-{number}", own, spec=spec, status=status)
