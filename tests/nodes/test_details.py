"""Each detail of an admitted job, beside the nearest situation in which it must not appear."""

import json
import time

import pytest

from tests.support.kueue import GPU, T0, admitted, condition, kueue_object, load, owned_by, rows_of, workload
from tests.support.pods import (
    KINDS,
    SECRET,
    admitted_job,
    batch_job,
    config_map,
    crashing,
    deleted,
    ended,
    event,
    gated_pod,
    node,
    pod,
    running,
    taint,
    unschedulable,
    waiting,
)
from tests.support.replay import incidents_of

NOT_READY = condition("PodsReady", False, "WaitForStart")
RUNS = pod("p", running(), "n1")
REFUSED = event(
    "FailedCreate", "Job/train", 'Error creating: pods "p" is forbidden: exceeded quota: gpus, used: 2'
)
NO_CLAIM = '0/1 nodes are available: persistentvolumeclaim "data" not found.'
UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
CLAIM = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
ON_GPUS = {"nodeSelector": {"pool": "gpu"}}


def read(*objects, name="job-train", installed=KINDS, **settings):
    """Later objects replace earlier ones of the same name."""
    exporter, _ = load([admitted_job(), batch_job(), node("n1"), *objects], installed, **settings)
    return rows_of(exporter)["ml", name]


def stuck(gpus=1, **spec):
    return pod("p", unschedulable(), gpus=gpus, **spec)


def occupant(name, on, gpus, **parts):
    return pod(name, running(), on, **{"job": "other", "gpus": gpus, **parts})


def affinity(*expressions):
    terms = [{"matchExpressions": [{"key": k, "operator": op, "values": v}]} for k, op, v in expressions]
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        }
    }


# The objects, the detail with its attention and words of its summary, a change, and the detail after that.
FAULTS = {
    "a lost node": (
        [RUNS, node("n1", ready="Unknown")],
        "node_lost unknown n1",
        [node("n1", unschedulable=True)],
        None,
    ),
    "a Pod deleted from a lost node": (
        [pod("p", running(), "n1", metadata=deleted(300)), node("n1", ready="Unknown")],
        "node_lost unknown n1",
        [node("n2"), pod("next", running(), "n2")],
        None,
    ),
    "a missing Secret": (
        [pod("p", waiting("CreateContainerConfigError", 'secret "wandb" not found'), "n1")],
        "container_config_error action_needed Secret wandb does not exist",
        [RUNS],
        None,
    ),
    "a missing key": (
        [pod("p", waiting("CreateContainerConfigError", "couldn't find key url in ConfigMap ml/db"), "n1")],
        "container_config_error action_needed ConfigMap db has no key url",
        [RUNS],
        None,
    ),
    "a missing ConfigMap volume": (
        [pod("p", waiting(), "n1"), event("FailedMount", "Pod/p", 'SetUp failed: configmap "c" not found')],
        "container_config_error action_needed ConfigMap c",
        [
            event(
                "FailedMount", "Pod/p", "failed to sync configmap cache: timed out waiting for the condition"
            )
        ],
        "pods_starting",
    ),
    "an image": (
        [pod("p", waiting("ErrImagePull", "not found"), "n1")],
        "image_pull_failed action_needed image trainer:1",
        [pod("p", waiting(), "n1")],
        "pods_starting",
    ),
    "a crash loop": (
        [pod("p", crashing("OOMKilled"), "n1")],
        "container_crashing action_needed OOMKilled",
        [pod("p", running(restartCount=5), "n1")],
        None,
    ),
    "Pods that fail one after another": (
        [
            pod("a", ended(1, 20), "n1"),
            pod("b", ended(1, 50), "n1", created=30),
            pod("p", waiting(), "n1", created=70),
        ],
        "container_crashing action_needed 2 of its Pods have failed",
        [pod("p", running(80), "n1", created=70)],
        None,
    ),
    "Pods that failed in an earlier admission": (
        [
            pod("a", ended(1, 20), "n1"),
            pod("b", ended(1, 50), "n1", created=30),
            pod("p", waiting(), "n1", created=70),
        ],
        "container_crashing action_needed",
        [admitted_job(when=60)],
        "pods_starting",
    ),
    "a ResourceQuota": ([REFUSED], "pods_refused action_needed ResourceQuota gpus", [RUNS], None),
    "an Event of an earlier admission": (
        [REFUSED],
        "pods_refused action_needed",
        [admitted_job(when=60)],
        "pods_missing",
    ),
    "some Pods refused": (
        [admitted_job(count=2), RUNS, REFUSED],
        "pods_refused action_needed",
        [pod("p", running(), "n1", created=20)],
        None,
    ),
    "a missing claim": (
        [pod("p", unschedulable(NO_CLAIM))],
        "volume_unavailable action_needed data",
        [RUNS],
        None,
    ),
    "a claim that may bind": (
        [pod("p", unschedulable(UNBOUND), **CLAIM)],
        "volume_unavailable unknown data",
        [RUNS],
        None,
    ),
    "a mount": (
        [pod("p", waiting(), "n1"), event("FailedMount", "Pod/p", "mount.nfs: access denied")],
        "volume_unavailable action_needed access denied",
        [pod("p", waiting(), "n1", created=20)],
        "pods_starting",
    ),
    "a selector": (
        [stuck(nodeSelector={"pool": "tpu"})],
        "no_matching_node action_needed pool=tpu",
        [node("n2", labels={"pool": "tpu"})],
        "unschedulable",
    ),
    "an affinity": (
        [stuck(**affinity(("pool", "NotIn", ["gpu"]), ("memory", "Gt", ["40"])))],
        "no_matching_node action_needed pool NotIn (gpu) or memory Gt (40)",
        [node("n1", labels={"memory": "80"})],
        "unschedulable",
    ),
    "a large Pod": (
        [stuck(8)],
        "pod_too_large action_needed largest matching node has 4",
        [node("n2", 8)],
        "unschedulable",
    ),
    "a dead device plugin": (
        [stuck(), node("n1", 0)],
        "pod_too_large action_needed offers any",
        [node("n1")],
        "unschedulable",
    ),
    "a cordoned pool": (
        [stuck(), node("n1", unschedulable=True), node("n2", ready=False), node("cpu", 0)],
        "nodes_unavailable unknown n1 is cordoned; n2 is not Ready",
        [node("n1")],
        "unschedulable",
    ),
    "a node under pressure": (
        [stuck(), node("n1", taints=[taint("node.kubernetes.io/disk-pressure")])],
        "nodes_unavailable unknown disk-pressure",
        [node("n1", taints=[taint("soft", effect="PreferNoSchedule")])],
        "unschedulable",
    ),
    "a taint": (
        [stuck(tolerations=[{"key": "team", "value": "b"}]), node("n1", taints=[taint("team", "a")])],
        "node_taint action_needed team=a:NoSchedule",
        [stuck(tolerations=[{"key": "team", "operator": "Exists"}])],
        "unschedulable",
    ),
    "fragments": (
        [stuck(4), node("n2"), occupant("a", "n1", 2), occupant("b", "n2", 2)],
        "nodes_fragmented unknown 4 are free, but only 2 on each of n1 and n2",
        [occupant("b", "n2", 3)],
        "nodes_full",
    ),
    "a Pod that bypasses Kueue": (
        [stuck(), occupant("a", "n1", 3), occupant("outsider", "n1", 1, job=None)],
        "nodes_full unknown held by ml/outsider, which no queue admitted",
        [pod("outsider", ended(), "n1", job=None)],
        "unschedulable",
    ),
    "full of cpu": (
        [stuck(), occupant("a", "n1", 0, cpu=32)],
        "nodes_full unknown it needs 1 cpu",
        [occupant("a", "n1", 0, cpu=31)],
        "unschedulable",
    ),
    "another refusal": (
        [pod("p", unschedulable("1 node(s) didn't match pod anti-affinity rules"))],
        "unschedulable unknown anti-affinity",
        [pod("p", {"phase": "Pending"})],
        "pods_starting",
    ),
    "a scheduler that never looks": (
        [pod("p", {"phase": "Pending"}, schedulerName="volcan")],
        "unschedulable unknown volcan",
        [RUNS],
        None,
    ),
    "a gate": (
        [gated_pod("p", "example.com/ok")],
        "pods_gated unknown example.com/ok",
        [pod("a", running(), "n1")],
        None,
    ),
    "no Pod": ([], "pods_missing unknown no Pod", [RUNS], None),
    "no Pod, as its Job has long ended": (
        [],
        "pods_missing unknown",
        [batch_job(status={"conditions": [condition("Failed", True)]})],
        "unexplained",
    ),
    "a probe": ([pod("p", running(ready=False), "n1")], "pods_starting unknown not Ready", [RUNS], None),
    "a slow start beside running Pods": (
        [admitted_job(count=2), RUNS, pod("next", waiting(), "n1", created=60)],
        "pods_starting unknown",
        [pod("done", ended(when=59), "n1")],
        None,
    ),
    "a succeeded Pod": (
        [admitted_job("train", NOT_READY, count=2), RUNS, pod("driver", ended(), "n1")],
        "readiness_miscounted unknown driver",
        [admitted_job(count=2)],
        None,
    ),
    "a Pod that does not stop": (
        [
            admitted_job("train", condition("Evicted", True, "Preempted")),
            pod("p", running(), "n1", metadata=deleted(5)),
        ],
        "pods_terminating waiting Pod p is still Terminating on node n1",
        [pod("p", ended(1), "n1", metadata=deleted(5))],
        None,
    ),
}


@pytest.mark.parametrize(("objects", "expected", "change", "then"), FAULTS.values(), ids=FAULTS)
def test_a_detail_shows_for_its_fault_and_not_for_its_healthy_neighbour(objects, expected, change, then):
    detail, attention, *words = expected.split(" ", 2)
    row = read(*objects)
    assert (row["detail"], row["attention"]) == (detail, attention)
    assert row["cause"] == ("eviction_not_finished" if detail == "pods_terminating" else "pods_not_ready")
    assert "".join(words) in row["summary"]
    assert row["advice"] and row["commands"] and SECRET not in json.dumps(row)

    neighbour = read(*objects, *change)
    assert neighbour["detail"] == then
    assert then or neighbour["cause"] in (None, "eviction_not_finished")


MULTIKUEUE = kueue_object("AdmissionCheck", "far", {"controllerName": "kueue.x-k8s.io/multikueue"})
VARIANT = owned_by("parent", "Workload", "kueue.x-k8s.io/v1beta2")
NOT_FAULTS = {
    "a Job's last Pods": [admitted_job(count=4), RUNS, pod("done", ended(), "n1")],
    "ordered start-up": [admitted_job(count=4), RUNS],
    "a node cordoned under a running Pod": [RUNS, node("n1", unschedulable=True)],
    "old Events": [RUNS, REFUSED, event("FailedMount", "Pod/p", "denied")],
    "a Pod of an earlier admission": [RUNS, pod("old", crashing(), "n1", metadata=deleted(0))],
    "a variant": [admitted_job(metadata=VARIANT)],
    "a bare Workload": [workload("job-train", *admitted())],
    "a MultiKueue manager": [
        admitted_job(status={"clusterName": "w1"}),
        gated_pod("p", "kueue.x-k8s.io/admission"),
    ],
    "an older MultiKueue manager": [
        admitted_job(status={"admissionChecks": [{"name": "far", "state": "Ready"}]}),
        MULTIKUEUE,
    ],
    "a job scaled to nothing": [admitted_job(count=0)],
}


@pytest.mark.parametrize("objects", NOT_FAULTS.values(), ids=NOT_FAULTS)
def test_what_is_no_fault_needs_no_attention(objects):
    row = read(*objects)
    assert (row["cause"], row["detail"], row["attention"]) == (None, None, "none")


def test_where_pods_differ_the_first_detail_wins_and_the_row_lists_five():
    starting = [pod(f"a{number}", waiting(), "n1") for number in range(6)]
    row = read(
        admitted_job(count=9),
        RUNS,
        *starting,
        pod("y", crashing(), "n1"),
        pod("z", waiting("ErrImagePull", "404"), "n1"),
    )
    assert (row["detail"], row["requests"]) == ("image_pull_failed", {GPU: 9})
    assert (row["pods"]["expected"], row["pods"]["running"], len(row["pods"]["not_running"])) == (9, 1, 5)
    assert row["pods"]["not_running"][0] == {
        "name": "z",
        "node": "n1",
        "reason": "ErrImagePull",
        "message": "404",
    }


COMING = event("TriggeredScaleUp", "Pod/p", "pod triggered scale-up: [{gpu 0->1}]")
SCALING = {
    "no sign": ([], "action_needed"),
    "cluster-autoscaler adds a node": ([COMING], "waiting"),
    "Karpenter adds a node": (
        [event("Nominated", "Pod/p", "Pod should schedule on: nodeclaim/x")],
        "waiting",
    ),
    "a ProvisioningRequest": (
        [
            stuck(
                nodeSelector={"pool": "zero"},
                metadata={"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "r"}},
            )
        ],
        "waiting",
    ),
    "its status ConfigMap": ([config_map("cluster-autoscaler-status", "kube-system")], "unknown"),
    "a Karpenter node": ([node("n2", labels={"karpenter.sh/nodepool": "cpu"})], "unknown"),
    "an Event about another Pod": ([event("TriggeredScaleUp", "Pod/other", "")], "unknown"),
    "the pool is at its limit": (
        [event("NotTriggerScaleUp", "Pod/p", "1 max node group size reached")],
        "unknown",
    ),
    "no pool suits it after all": (
        [COMING, event("NotTriggerScaleUp", "Pod/p", "didn't match selector", 20)],
        "action_needed",
    ),
}


@pytest.mark.parametrize(("signs", "attention"), SCALING.values(), ids=SCALING)
def test_a_pool_that_may_scale_from_zero_is_not_called_hopeless(signs, attention, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: T0 + 60)
    row = read(stuck(nodeSelector={"pool": "zero"}), *signs)
    assert (row["detail"], row["attention"]) == ("no_matching_node", attention)
    assert "never" not in row["summary"] + row["advice"]


def child(kind, name, **labels):
    return {"labels": labels, "annotations": {}, **owned_by(name, kind)}


# Before v0.14 a Pod does not name its Workload.
JOINS = {
    "Job": child("Job", "train"),
    "MPIJob": child("Job", "train-launcher", **{"training.kubeflow.org/job-name": "train"}),
    "PyTorchJob": child("PyTorchJob", "train"),
    "JobSet": child("Job", "train-main-0", **{"jobset.sigs.k8s.io/jobset-name": "train"}),
    "TrainJob": child("Job", "train-node-0", **{"jobset.sigs.k8s.io/jobset-name": "train"}),
    "RayCluster": child("RayCluster", "train", **{"ray.io/cluster": "train"}),
    "RayJob": child("RayCluster", "train-raycluster-x7k2p", **{"ray.io/cluster": "train-raycluster-x7k2p"}),
    "RayService": child("RayCluster", "train-x7k2p", **{"ray.io/cluster": "train-x7k2p"}),
    "AppWrapper": child("Job", "inner", **{"workload.codeflare.dev/appwrapper": "train"}),
    "SparkApplication": child("Pod", "driver", **{"sparkoperator.k8s.io/app-name": "train"}),
    "Pod": child("ReplicaSet", "serve", **{"kueue.x-k8s.io/managed": "true"}) | {"name": "train"},
    "StatefulSet": child("StatefulSet", "train", **{"kueue.x-k8s.io/pod-group-name": "job-train"}),
    "LeaderWorkerSet": child(
        "StatefulSet", "train-0", **{"kueue.x-k8s.io/prebuilt-workload-name": "job-train"}
    ),
}


@pytest.mark.parametrize("kind", JOINS)
def test_a_pod_is_joined_to_its_workload_and_to_no_other(kind):
    objects = [
        admitted_job(kind=kind),
        admitted_job("trains", kind=kind),
        pod("p", crashing(), "n1", metadata=JOINS[kind]),
    ]
    assert read(*objects)["detail"] == "container_crashing"
    assert read(*objects, name="job-trains")["pods"]["not_running"] == ()


@pytest.mark.parametrize(
    ("kind", "maker", "stranger"),
    [
        ("JobSet", "Job/train-main-3", "Job/train-2-main-3"),
        ("MPIJob", "Job/train-launcher", "Job/train"),
        ("RayJob", "RayCluster/train-x7k2p", "RayCluster/trains-x7k2p"),
    ],
)
def test_a_refusal_is_found_on_the_child_that_makes_the_pods(kind, maker, stranger):
    assert read(admitted_job(kind=kind), event("FailedCreate", maker, "denied"))["detail"] == "pods_refused"
    assert (
        read(admitted_job(kind=kind), event("FailedCreate", stranger, "denied"))["detail"] == "pods_missing"
    )


@pytest.mark.parametrize(
    "objects",
    [
        [pod("p", waiting("RunContainerError", f'exec: "{SECRET}": executable file not found'), "n1")],
        [
            event(
                "FailedCreate", "Job/train", f'spec.containers[0].env[0].value: Invalid value: "{SECRET}": no'
            )
        ],
    ],
)
def test_a_message_that_quotes_a_command_or_a_variable_loses_the_quotation(objects):
    row = read(*objects)
    assert "Kubernetes says" in row["summary"] and SECRET not in json.dumps(row)


FULL = [stuck(), occupant("a", "n1", 4)]


@pytest.mark.parametrize(
    ("kind", "objects", "seen", "unseen"),
    [
        ("Pod", FULL, "nodes_full", None),
        ("Pod", [], "pods_missing", None),
        ("Node", FULL, "nodes_full", "unschedulable"),
        ("Node", [RUNS, node("n1", ready="Unknown")], "node_lost", None),
        ("Event", [REFUSED], "pods_refused", "pods_missing"),
    ],
)
def test_no_detail_is_drawn_from_a_source_that_is_down_or_absent(kind, objects, seen, unseen):
    objects = [admitted_job(), batch_job(), node("n1"), *objects]
    exporter, cluster = load(objects, KINDS)
    store = next(store for store in exporter.stores.wanted() if store.resource.kind == kind)
    details = [rows_of(exporter)["ml", "job-train"]["detail"]]
    for change in (lambda: store.mark_down("", "refused"), cluster.confirm):
        change()
        details.append(rows_of(exporter)["ml", "job-train"]["detail"])
    assert details == [seen, unseen, seen]

    without, _ = load([item for item in objects if item["kind"] != kind], [k for k in KINDS if k[1] != kind])
    assert rows_of(without)["ml", "job-train"]["detail"] == unseen


def test_free_room_is_not_judged_from_the_pods_of_some_namespaces():
    assert read(*FULL, namespaces=("ml",))["detail"] == "unschedulable"
    assert read(stuck(8), namespaces=("ml",))["detail"] == "pod_too_large"


def test_no_pods_leaves_the_released_reading():
    row = read(*FULL, pods=False)
    assert (row["attention"], row["detail"], row["pods"]) == ("none", None, None)


@pytest.mark.parametrize("message, advice", [("401 Unauthorized", "credentials"), ("not found", "push it")])
def test_an_images_incident_advises_what_its_job_is_advised(message, advice):
    pulling = pod("p", waiting("ErrImagePull", message), "n1")
    exporter, _ = load([admitted_job(), batch_job(), node("n1"), pulling], KINDS)
    (incident,) = incidents_of(exporter).worst
    assert advice in incident.advice
    assert incident.advice == rows_of(exporter)["ml", "job-train"]["advice"]
