"""A manifest of each kind, with the Workloads that it gets: how many, and each pod set's count and cpu."""

from tests.support.kueue import GPU
from tests.support.manifests import QUEUE, manifest

TRAINER = "trainer.kubeflow.org/v1alpha1"
APP = {"app": "serve"}


def pods(cpu, labels=APP, name="node", **spec):
    container = {"name": name, "image": "trainer", "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"labels": labels}, "spec": {"containers": [container], **spec}}


def batch(cpu, **counts):
    return {"template": pods(cpu, restartPolicy="Never"), **counts}


def replicated(name, cpu, step="", replicas=1, **counts):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}
    template = {"metadata": {"labels": labels}, "spec": batch(cpu, **counts)}
    return {"name": name, "replicas": replicas, "template": template}


def runtime(name, policy, *jobs, kind="ClusterTrainingRuntime"):
    metadata = {"name": name} | ({"namespace": "a"} if kind == "TrainingRuntime" else {})
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    return {"apiVersion": TRAINER, "kind": kind, "metadata": metadata, "spec": spec}


def train_job(runtime, spec=None, **trainer):
    ref = {"apiGroup": "trainer.kubeflow.org", "kind": runtime["kind"], "name": runtime["metadata"]["name"]}
    return manifest(TRAINER, "TrainJob", {"runtimeRef": ref, "trainer": trainer, **(spec or {})})


def kubeflow(kind, prefix, version="v1", **counts):
    roles = {
        role: {"replicas": count, "template": pods(cpu)}
        for cpu, (role, count) in enumerate(counts.items(), 1)
    }
    job = manifest(f"kubeflow.org/{version}", kind, {f"{prefix}ReplicaSpecs": roles})
    return job, 1, {role.lower(): (count, cpu) for cpu, (role, count) in enumerate(counts.items(), 1)}


def apps(kind, replicas, labels=QUEUE, of_pods=APP):
    spec = {"replicas": replicas, "selector": {"matchLabels": APP}, "template": pods(2, of_pods)}
    return manifest("apps/v1", kind, spec, labels=labels)


def leader_worker_set(**group):
    spec = {"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": pods(2), **group}}
    return manifest(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec | {"startupPolicy": "LeaderCreated"}
    )


def claiming(name):
    claims = [{"name": "gpu", "resourceClaimTemplateName": name}]
    spec = {"parallelism": 3, "template": pods(1, restartPolicy="Never", resourceClaims=claims)}
    return manifest("batch/v1", "Job", spec)


def claim_template(name, device_class, **exactly):
    request = {"name": "gpu", "exactly": {"deviceClassName": device_class, **exactly}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return manifest("resource.k8s.io/v1", "ResourceClaimTemplate", spec, name, labels={})


RAY = {
    "headGroupSpec": {"template": pods(1)},
    "workerGroupSpecs": [{"groupName": "gpus", "replicas": 2, "numOfHosts": 2, "template": pods(2)}],
}
RAY_SETS = {"head": (1, 1), "gpus": (4, 2)}
TORCH = runtime(
    "torch", {"numNodes": 2, "torch": {}}, replicated("data", 1), replicated("node", 2, "trainer")
)
MPI = runtime(
    "mpi",
    {
        "numNodes": 1,
        "mpi": {
            "runLauncherAsNode": True,
            "numProcPerNode": 1,
            "mpiImplementation": "OpenMPI",
            "sshAuthMountPath": "/ssh",
        },
    },
    replicated("launcher", 1, "trainer"),
    replicated("node", 2),
    kind="TrainingRuntime",
)
RUNTIMES = [TORCH, MPI]
_LARGER = {"requests": {"cpu": 3}, "limits": {GPU: 1}}
_ON_POOL = {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"pool": "gpu"}}}}}}
_PATCH = {
    "manager": "example.com/me",
    "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [_ON_POOL]}}},
}
_COMPONENTS = [
    {"template": manifest("batch/v1", "Job", batch(1, parallelism=3, completions=2), labels={})},
    {"template": manifest("ray.io/v1", "RayCluster", RAY, labels={})},
    {"template": apps("Deployment", 3, {})},
    {
        "template": manifest("example.com/v1", "Other", {"groups": [pods(3)]}, labels={}),
        "podSets": [{"path": "template.spec.groups[0]", "replicas": 5}],
    },
]
_SPARK = {
    "mode": "cluster",
    "driver": {"coreRequest": "1", "cores": 4, "memory": "512m", "nodeSelector": {"pool": "cpu"}},
    "executor": {"instances": 3, "coreLimit": "2", "memory": "2g", "gpu": {"name": GPU, "quantity": 1}},
}
_CRON = {
    "schedule": "0 0 1 1 *",
    "jobTemplate": {"metadata": {"labels": QUEUE}, "spec": batch(2, parallelism=3)},
}
_FRAIL_RAY = RAY | {
    "headGroupSpec": {"template": pods("100m")},
    "gcsFaultToleranceOptions": {"redisAddress": "redis"},
}
JOBS = {
    "job": (manifest("batch/v1", "Job", batch(2, parallelism=3)), 1, {"main": (3, 2)}),
    "pod": (manifest("v1", "Pod", pods(2)["spec"]), 1, {"main": (1, 2)}),
    "cronjob": (manifest("batch/v1", "CronJob", _CRON, labels={}), 1, {"main": (3, 2)}),
    "deployment": (apps("Deployment", 3), 3, {"main": (1, 2)}),
    "deployment-of-labelled-pods": (apps("Deployment", 2, {}, APP | QUEUE), 2, {"main": (1, 2)}),
    "statefulset": (apps("StatefulSet", 3), 1, {"main": (3, 2)}),
    "lws": (leader_worker_set(), 2, {"main": (3, 2)}),
    "lws-with-leader": (leader_worker_set(leaderTemplate=pods(1)), 2, {"leader": (1, 1), "worker": (2, 2)}),
    "jobset": (
        manifest(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            {"replicatedJobs": [replicated("w", 2, "", 2, parallelism=3)]},
        ),
        1,
        {"w": (6, 2)},
    ),
    "trainjob": (train_job(TORCH), 1, {"data": (1, 1), "node": (2, 2)}),
    "trainjob-changed": (
        train_job(TORCH, {"runtimePatches": [_PATCH]}, numNodes=4, resourcesPerNode=_LARGER),
        1,
        {"data": (1, 1), "node": (4, 3)},
    ),
    "trainjob-mpi": (
        train_job(MPI, numNodes=4, resourcesPerNode=_LARGER),
        1,
        {"launcher": (1, 3), "node": (3, 3)},
    ),
    "mpijob": kubeflow("MPIJob", "mpi", "v2beta1", Launcher=1, Worker=3),
    "pytorchjob": kubeflow("PyTorchJob", "pytorch", Master=1, Worker=3),
    "tfjob": kubeflow("TFJob", "tf", Chief=1, PS=2, Worker=3, Evaluator=1),
    "xgboostjob": kubeflow("XGBoostJob", "xgb", Master=1, Worker=3),
    "paddlejob": kubeflow("PaddleJob", "paddle", Worker=3),
    "jaxjob": kubeflow("JAXJob", "jax", Worker=3),
    "raycluster": (manifest("ray.io/v1", "RayCluster", RAY), 1, RAY_SETS),
    "raycluster-with-redis": (
        manifest("ray.io/v1", "RayCluster", _FRAIL_RAY),
        1,
        RAY_SETS | {"head": (1, 0.2)},
    ),
    "rayjob": (
        manifest(
            "ray.io/v1",
            "RayJob",
            {"rayClusterSpec": RAY, "shutdownAfterJobFinishes": True, "submissionMode": "K8sJobMode"},
        ),
        1,
        RAY_SETS | {"submitter": (1, 0.5)},
    ),
    "rayservice": (manifest("ray.io/v1", "RayService", {"rayClusterConfig": RAY}), 1, RAY_SETS),
    "spark": (
        manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", _SPARK),
        1,
        {"driver": (1, 1), "executor": (3, 2)},
    ),
    "appwrapper": (
        manifest("workload.codeflare.dev/v1beta2", "AppWrapper", {"components": _COMPONENTS}),
        1,
        {f"train-{n}": each for n, each in enumerate([(2, 1), (1, 1), (2, 2), (3, 2), (5, 3)])},
    ),
}
