"""Building Pods, Nodes, Events and Jobs as Kubernetes writes them."""

from tests.support.kueue import GPU, admitted, at, condition, owned_by, pod_set, workload
from tests.support.kueue import KINDS as KUEUE_KINDS

QUEUE = "kueue.x-k8s.io/queue-name"
KINDS = [
    *KUEUE_KINDS,
    *(("", kind) for kind in ("Pod", "Node", "Event", "ConfigMap")),
    ("batch", "Job"),
    ("scheduling.k8s.io", "PriorityClass"),
    *(("kueue.x-k8s.io", kind) for kind in ("ResourceFlavor", "WorkloadPriorityClass")),
]
SECRET = "not-a-real-secret-7f3a"
REFUSAL = f"0/3 nodes are available: 3 Insufficient {GPU}. preemption: 0/3 nodes are available: 3 No victims."


def core_object(kind, name, api_version="v1", created=0, metadata=(), **parts):
    metadata = {"name": name, "uid": f"uid-{name}", "creationTimestamp": at(created), **dict(metadata)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **parts}


def node(name, gpus=4, ready=True, labels=(), cpu=32, when=0, **spec):
    room = {"cpu": str(cpu), "pods": "110"} | ({GPU: str(gpus)} if gpus else {})
    said = "" if ready is True else "Kubelet stopped posting node status."
    status = {"allocatable": room, "conditions": [condition("Ready", ready, message=said, when=when)]}
    labels = {"kubernetes.io/hostname": name, "pool": "gpu", **dict(labels)}
    return core_object("Node", name, metadata={"labels": labels}, spec=spec, status=status)


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def admitted_job(name="train", *conditions, count=1, gpus=1, kind="Job", when=0, pod_sets=("main",), **parts):
    """The Workload `job-NAME`, of `count` Pods with `gpus` each."""
    assignment = {"count": count, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: str(gpus * count)}}
    admission = {"clusterQueue": "team", "podSetAssignments": [{"name": n, **assignment} for n in pod_sets]}
    return workload(
        f"job-{name}",
        *admitted(when),
        *conditions,
        namespace=parts.get("namespace", "ml"),
        metadata=owned_by(name, kind) | parts.get("metadata", {}),
        spec={"podSets": [pod_set({GPU: str(gpus)}, count, each) for each in pod_sets]},
        status={"admission": admission} | parts.get("status", {}),
    )


def batch_job(name="train", suspend=False, labels=None, created=0, metadata=(), status=(), **pod_spec):
    labels = {QUEUE: "main"} if labels is None else labels
    metadata = {"namespace": "ml", "labels": labels, **dict(metadata)}
    spec = {"suspend": suspend, "template": {"spec": pod_spec}}
    return core_object("Job", name, "batch/v1", created, metadata, spec=spec, status=dict(status))


def pod(name, status, on="", job="train", gpus=1, created=0, metadata=(), cpu=1, **spec):
    """`job` None makes a Pod that no queue has admitted."""
    container = {
        "name": "main",
        "image": "trainer:1",
        "command": ["train", f"--token={SECRET}"],
        "env": [{"name": "TOKEN", "value": SECRET}],
        "resources": {"requests": {"cpu": str(cpu), GPU: str(gpus)}},
    }
    marks = {
        "labels": {"kueue.x-k8s.io/podset": "main"},
        "annotations": {"kueue.x-k8s.io/workload": f"job-{job}"},
        **owned_by(job),
    }
    metadata = {"namespace": "ml", **(marks if job else {}), **dict(metadata)}
    spec = {"containers": [container], **({"nodeName": on} if on else {}), **spec}
    return core_object("Pod", name, "v1", created, metadata, spec=spec, status=status)


def deleted(when, grace=30):
    return {"deletionTimestamp": at(when + grace), "deletionGracePeriodSeconds": grace}


def _bound(phase, state, ready=False, when=0, **more):
    container = {"name": "main", "image": "trainer:1", "ready": ready, "state": state, **more}
    conditions = [condition("PodScheduled", True), condition("Ready", ready, when=when)]
    return {"phase": phase, "conditions": conditions, "containerStatuses": [container]}


def running(when=0, ready=True, **more):
    return _bound("Running", {"running": {"startedAt": at(when)}}, ready, when, **more)


def waiting(reason="ContainerCreating", message="", when=0):
    return _bound("Pending", {"waiting": {"reason": reason, "message": message}}, when=when)


def crashing(reason="Error", restarts=5, when=0):
    last = {"terminated": {"reason": reason, "exitCode": 137, "message": SECRET}}
    state = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 2m40s"}}
    return _bound("Running", state, when=when, restartCount=restarts, lastState=last)


def ended(exit_code=0, when=0):
    state = {"reason": "Error" if exit_code else "Completed", "exitCode": exit_code, "finishedAt": at(when)}
    return _bound("Failed" if exit_code else "Succeeded", {"terminated": state}, when=when)


def unschedulable(message=REFUSAL, when=0):
    return {
        "phase": "Pending",
        "conditions": [condition("PodScheduled", False, "Unschedulable", message, when)],
    }


def gated_pod(name, *gates, **parts):
    status = {"phase": "Pending", "conditions": [condition("PodScheduled", False, "SchedulingGated")]}
    return pod(name, status, schedulingGates=[{"name": gate} for gate in gates], **parts)


def event(reason, about, message, when=10, count=1, source="kubelet"):
    kind, name = about.split("/")
    return core_object(
        "Event",
        f"{name}.{reason.lower()}.{when}",
        metadata={"namespace": "ml"},
        involvedObject={"kind": kind, "name": name},
        reason=reason,
        message=message,
        source={"component": source},
        count=count,
        lastTimestamp=at(when),
        eventTime=None,
    )


def failed_call(webhook="mpod.kb.io", url="kueue-webhook-service.kueue-system.svc:443/mutate--v1-pod"):
    return (
        f'Error creating: Internal error occurred: failed calling webhook "{webhook}": '
        f'failed to call webhook: Post "https://{url}?timeout=10s": x509: certificate has expired'
    )


def config_map(name, namespace, **data):
    return core_object("ConfigMap", name, metadata={"namespace": namespace}, data=data)


def flavor(name="a100", **labels):
    return core_object("ResourceFlavor", name, "kueue.x-k8s.io/v1beta2", spec={"nodeLabels": labels})


def assert_true_to_the_ground(rows, unqueued, truth):
    """`rows` by namespace and name, and `unqueued` as the JSON has them."""
    for expected in (each for each in truth if "kind" not in each):
        row = rows[expected["namespace"], expected["name"]]
        fields = {key: expected[key] for key in ("code", "cause", "detail", "attention") if key in expected}
        assert {key: row[key] for key in fields} == fields, expected["setup"]
        assert expected.get("mentions", "") in row["summary"], expected["setup"]
    reported = {
        (each["namespace"], each["job"]): each["detail"]
        for each in truth
        if "kind" in each and each["detail"]
    }
    assert {(row["namespace"], row["name"]): row["detail"] for row in unqueued} == reported
    # Those of the Deployment and the StatefulSet, which the truth leaves out.
    assert not [
        name for (_, name), row in rows.items() if row["detail"] and ("serve" in name or "index" in name)
    ]
