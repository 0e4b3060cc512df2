"""Jobs whose fate the API server, an autoscaler or Kueue's webhooks decide, each beside its neighbours."""

import json
from pathlib import Path

import pytest

from tests.support import manifests
from tests.support.kueue import GPU, GROUP

CASES = Path(__file__).parents[3] / "data/cases/outside-check"
INDEX = {case["name"]: case for case in json.loads((CASES / "index.json").read_text())}
POD = "spec/template/spec"
RAY = "spec/rayClusterSpec"
CONFIG = ("ConfigMap", "data", "controller_manager_config.yaml")
STATUS = {"fits_now": 0, "waits": 0, "unjudged": 1, "no_node_fits": 4, "never": 4}


def put(kind, path, *rest):
    """Sets a field in each object of a kind. Keys with a slash follow the path; the value comes last."""
    *keys, last, value = [*(int(key) if key.isdigit() else key for key in path.split("/")), *rest]

    def change(objects):
        chosen = [item for item in objects if item["kind"] == kind]
        assert chosen
        for item in chosen:
            inner = item
            for key in keys:
                inner = inner[key] if isinstance(key, int) else inner.setdefault(key, {})
            inner[last] = value

    return change


def drop(kind):
    def change(objects):
        objects[:] = [item for item in objects if item["kind"] != kind]

    return change


def add(api_version, kind, name, namespace=None, **parts):
    item = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}
    return lambda objects: objects.insert(0, item | parts)


def annotated(kind, name, value, path="metadata"):
    return put(kind, f"{path}/annotations", f"{GROUP}/{name}", value)


def priority_class(**fields):
    return add("scheduling.k8s.io/v1", "PriorityClass", "usual", globalDefault=True, **fields)


def as_a_pod(objects):
    put(*CONFIG, "integrations: {frameworks: [pod]}")(objects)
    job = objects[-1]
    objects[-1] = job | {"apiVersion": "v1", "kind": "Pod", "spec": job["spec"]["template"]["spec"]}


def one_replicated_job_less(objects):
    objects[-1]["spec"]["replicatedJobs"].pop()


def in_v1beta1(objects):
    for item in objects:
        item["apiVersion"] = item["apiVersion"].replace("v1beta2", "v1beta1")


def judge(folder, name, *changes):
    """The outcome, and all that was said."""
    cluster, job = (json.loads((CASES / INDEX[name][part]).read_text()) for part in ("cluster", "job"))
    objects = [*cluster["items"], job]
    for change in changes:
        change(objects)
    status, verdicts, errors = manifests.check(folder, objects[:-1], objects[-1])
    outcome = verdicts[0]["outcome"] if verdicts else "unjudged"
    assert status == STATUS[outcome]
    return outcome, f"{verdicts[0]['summary']} {verdicts[0]['advice']}" if verdicts else errors


ANSWERS = {
    "gke-gpu-taint": ("fits_now", "8 nvidia"),
    "runtime-class-toleration": ("fits_now", "8 nvidia"),
    "pool-scaled-to-zero": ("waits", "autoscaler"),
    "provisioning-request": ("waits", "admission check provision"),
    "placeholder-pods": ("waits", "preempted"),
    "ray-keeps-its-cluster": ("never", "shutdownAfterJobFinishes"),
    "ray-autoscaling": ("never", "enableInTreeAutoscaling"),
    "ray-group-named-head": ("never", "named head"),
    "namespace-not-managed": ("never", "managedJobsNamespaceSelector"),
    "topology-level-missing": ("never", "no level example.com/block"),
    "pod-level-limit": ("never", "96 cpu"),
    "pod-level-request-above-limit": ("never", "pod-level limit of 8 cpu"),
    "too-many-pod-sets": ("never", "at most 18"),
    "config-not-saved": ("unjudged", "ConfigMap"),
}


@pytest.mark.parametrize("name", INDEX)
def test_each_case_gets_its_answer(tmp_path, name):
    outcome, said = judge(tmp_path, name)
    assert (outcome, ANSWERS[name][1] in said) == (ANSWERS[name][0], True), said
    assert STATUS[outcome] in INDEX[name]["exit"]


UNMANAGED = put("Node", "metadata/labels", {"pool": "gpu"})
GPU_TAINT = put("ResourceFlavor", "spec/nodeTaints", [{"key": GPU, "effect": "NoSchedule"}])
AUTOSCALER = add("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system")
ELASTIC = annotated("RayJob", "elastic-job", "true")
NO_GATE = put(*CONFIG, "featureGates: {ElasticJobsViaWorkloadSlices: false}")
RACK = annotated("Job", "podset-preferred-topology", "example.com/rack", "spec/template/metadata")
IN_KUBE_SYSTEM = [put(kind, "metadata/namespace", "kube-system") for kind in ("Job", "LocalQueue")]
NO_EFA = put("Job", f"{POD}/containers/0/resources", {"limits": {GPU: 8}})
CPU_LIMIT = put("Job", f"{POD}/resources", {"limits": {"cpu": 32}})
ONLY_GPUS = [
    {
        "coveredResources": [GPU],
        "flavors": [{"name": "gpu", "resources": [{"name": GPU, "nominalQuota": 16}]}],
    }
]
NEIGHBOURS = {
    "gke-gpu-taint": [
        ("unjudged", UNMANAGED),
        ("fits_now", UNMANAGED, put("Node", "metadata/labels", "eks.amazonaws.com/nodegroup", "gpu")),
        ("no_node_fits", put("Node", "spec/taints", [{"key": GPU, "effect": "NoExecute"}])),
        ("no_node_fits", put("Node", "spec/taints", [{"key": "team", "effect": "NoSchedule"}])),
        # Kueue sees a Job's template without the toleration, and a Pod with it.
        ("never", GPU_TAINT),
        ("fits_now", GPU_TAINT, as_a_pod),
    ],
    "runtime-class-toleration": [
        ("no_node_fits", put("RuntimeClass", "scheduling", {})),
        ("no_node_fits", put("RuntimeClass", "scheduling/nodeSelector", {"sandbox": "yes"})),
        ("unjudged", drop("RuntimeClass")),
    ],
    "pool-scaled-to-zero": [
        ("no_node_fits", put("Node", "metadata/labels", {})),
        ("waits", put("Node", "metadata/labels", {}), AUTOSCALER),
        ("unjudged", put("Job", f"{POD}/nodeSelector", {"zone": "misspelt"})),
        ("unjudged", put("ResourceFlavor", "spec", {})),
        ("no_node_fits", put("ResourceFlavor", "spec/topologyName", "racks")),
        ("never", put("Job", "spec/parallelism", 3), put("Job", "spec/completions", 3)),
    ],
    "provisioning-request": [
        ("no_node_fits", put("AdmissionCheck", "spec/controllerName", "example.com/budget")),
        (
            "no_node_fits",
            put("ClusterQueue", "spec/admissionChecksStrategy/admissionChecks/0/onFlavors", ["spot"]),
        ),
    ],
    "placeholder-pods": [
        ("no_node_fits", put("Pod", "spec/priority", 0)),
        ("waits", put("Pod", "spec/priority", 0), priority_class(value=1)),
        ("no_node_fits", priority_class(value=1, preemptionPolicy="Never")),
        ("no_node_fits", put("Job", f"{POD}/priorityClassName", "placeholder")),
        ("waits", put("Pod", "spec/priority", 0), AUTOSCALER),
    ],
    "ray-keeps-its-cluster": [("fits_now", put("RayJob", "spec/shutdownAfterJobFinishes", True))],
    "ray-autoscaling": [
        ("fits_now", put("RayJob", f"{RAY}/enableInTreeAutoscaling", False)),
        ("fits_now", ELASTIC),
        ("never", ELASTIC, NO_GATE),
    ],
    "ray-group-named-head": [
        ("fits_now", put("RayJob", f"{RAY}/workerGroupSpecs/0/groupName", "heads")),
        ("never", put("RayJob", f"{RAY}/workerGroupSpecs/0/groupName", "submitter")),
    ],
    "namespace-not-managed": [
        ("fits_now", put("Namespace", "metadata/labels", "example.com/queued", "true")),
        ("unjudged", drop("Namespace")),
        ("unjudged", in_v1beta1),
        ("fits_now", put(*CONFIG, "kind: Configuration")),
        ("never", put(*CONFIG, "kind: Configuration"), *IN_KUBE_SYSTEM),
        ("fits_now", put(*CONFIG, "managedJobsNamespaceSelector: {}"), *IN_KUBE_SYSTEM),
    ],
    "topology-level-missing": [
        ("fits_now", RACK),
        ("unjudged", RACK, drop("Topology")),
        ("never", RACK, annotated("Job", "podset-unconstrained-topology", "true", "spec/template/metadata")),
        ("never", RACK, annotated("Job", "podset-slice-size", "1", "spec/template/metadata")),
    ],
    "pod-level-limit": [
        ("fits_now", CPU_LIMIT),
        ("fits_now", put("Job", f"{POD}/resources/requests", {"cpu": 4})),
        ("fits_now", put("Job", f"{POD}/resources/limits", {"cpu": 96}), as_a_pod),
        ("fits_now", CPU_LIMIT, put("Job", "metadata/labels", f"{GROUP}/max-exec-time-seconds", "60")),
        ("never", CPU_LIMIT, put("Job", "metadata/labels", f"{GROUP}/max-exec-time-seconds", "1h")),
        ("fits_now", CPU_LIMIT, annotated("Job", "job-min-parallelism", "1")),
        *(
            ("never", CPU_LIMIT, annotated("Job", "job-min-parallelism", n))
            for n in ("0", "2", "x", "9" * 5000)
        ),
    ],
    "pod-level-request-above-limit": [
        ("fits_now", put("Job", f"{POD}/resources/limits/cpu", 16)),
        ("never", CPU_LIMIT, put("Job", f"{POD}/containers/0/resources/requests/cpu", 33)),
    ],
    "too-many-pod-sets": [
        ("fits_now", one_replicated_job_less),
        ("never", one_replicated_job_less, annotated("JobSet", "elastic-job", "true")),
    ],
    "config-not-saved": [
        ("fits_now", NO_EFA),
        (
            "never",
            add("v1", "ConfigMap", "kueue-manager-config", "kueue-system"),
            put(*CONFIG, "kind: Configuration"),
        ),
        # A Pod that Kueue admitted has cpu, for which no queue has quota.
        ("unjudged", put("ClusterQueue", "spec/resourceGroups", ONLY_GPUS)),
        ("never", put("ClusterQueue", "spec/resourceGroups", ONLY_GPUS), drop("Pod"), drop("Workload")),
    ],
}


@pytest.mark.parametrize(
    ("name", "expected", "changes"),
    [(name, expected, changes) for name, rows in NEIGHBOURS.items() for expected, *changes in rows],
)
def test_a_neighbour_gets_its_own_answer(tmp_path, name, expected, changes):
    outcome, said = judge(tmp_path, name, *changes)
    assert outcome == expected, said
