"""Every kind of object that people submit and Kueue queues. A new kind is one row."""

from dataclasses import dataclass
from enum import Enum, auto

from kueue_exporter.kube.resource import Resource


class Queueing(Enum):
    """What gets a Workload."""

    # The object itself. A job that it controls then has none of its own.
    WHOLE = auto()
    # Its Pods, singly or in groups, which wait behind a scheduling gate.
    PODS = auto()
    # The jobs that it makes. Kueue does not know the kind itself.
    CHILDREN = auto()


class Layout(Enum):
    """Where its manifest has its Pods."""

    JOB = auto()
    CRON_JOB = auto()
    POD = auto()
    DEPLOYMENT = auto()
    STATEFUL_SET = auto()
    LEADER_WORKER_SET = auto()
    APP_WRAPPER = auto()
    JOB_SET = auto()
    TRAIN_JOB = auto()
    KUBEFLOW = auto()
    SPARK = auto()
    RAY_CLUSTER = auto()
    RAY_JOB = auto()
    RAY_SERVICE = auto()
    KAIWO_JOB = auto()
    KAIWO_SERVICE = auto()


@dataclass(frozen=True)
class JobKind:
    resource: Resource
    queueing: Queueing
    layout: Layout
    # Its name in Kueue's `integrations.frameworks`.
    framework: str = ""
    short_names: tuple[str, ...] = ()
    # The label that has its name on each of its Pods.
    pod_label: str = ""
    # The kind under which its Pods are found, where they do not tell it from another.
    found_under: str = ""
    # It makes batch Jobs named <its name>-<pod set>-<index>.
    replicates_jobs: bool = False
    # It owns a Workload for each replica. Any other owner's newest replaces the rest.
    workload_per_replica: bool = False
    # It may have the annotation kueue.x-k8s.io/elastic-job.
    elastic: bool = False
    # The field of its spec that has a template for each replica type, and those in Kueue's order.
    replica_specs: str = ""
    replica_types: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.resource.kind

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.resource.group, self.resource.kind


_JOB_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"


def _kubeflow(kind: str, prefix: str, replica_types: str, version: str = "v1") -> JobKind:
    return JobKind(
        Resource("kubeflow.org", f"{kind.lower()}s", kind, (version,)),
        Queueing.WHOLE,
        Layout.KUBEFLOW,
        f"kubeflow.org/{kind.lower()}",
        pod_label="training.kubeflow.org/job-name",
        found_under="KubeflowJob",
        replica_specs=f"{prefix}ReplicaSpecs",
        replica_types=tuple(replica_types.split()),
    )


_ROWS = (
    JobKind(
        Resource("batch", "jobs", "Job", ("v1",)),
        Queueing.WHOLE,
        Layout.JOB,
        "batch/job",
        pod_label="job-name",
        elastic=True,
    ),
    JobKind(
        Resource("batch", "cronjobs", "CronJob", ("v1",)),
        Queueing.CHILDREN,
        Layout.CRON_JOB,
        short_names=("cj",),
    ),
    JobKind(Resource("", "pods", "Pod", ("v1",)), Queueing.PODS, Layout.POD, "pod", ("po",)),
    JobKind(
        Resource("apps", "deployments", "Deployment", ("v1",)),
        Queueing.PODS,
        Layout.DEPLOYMENT,
        "deployment",
        ("deploy",),
    ),
    JobKind(
        Resource("apps", "statefulsets", "StatefulSet", ("v1",)),
        Queueing.PODS,
        Layout.STATEFUL_SET,
        "statefulset",
        ("sts",),
    ),
    JobKind(
        Resource("leaderworkerset.x-k8s.io", "leaderworkersets", "LeaderWorkerSet", ("v1",)),
        Queueing.PODS,
        Layout.LEADER_WORKER_SET,
        "leaderworkerset.x-k8s.io/leaderworkerset",
        ("lws",),
        pod_label="leaderworkerset.sigs.k8s.io/name",
        workload_per_replica=True,
    ),
    JobKind(
        Resource("workload.codeflare.dev", "appwrappers", "AppWrapper", ("v1beta2",)),
        Queueing.WHOLE,
        Layout.APP_WRAPPER,
        "workload.codeflare.dev/appwrapper",
        ("aw",),
        pod_label="workload.codeflare.dev/appwrapper",
    ),
    JobKind(
        Resource("jobset.x-k8s.io", "jobsets", "JobSet", ("v1alpha2",)),
        Queueing.WHOLE,
        Layout.JOB_SET,
        "jobset.x-k8s.io/jobset",
        pod_label=_JOB_SET_LABEL,
        replicates_jobs=True,
    ),
    JobKind(
        Resource("trainer.kubeflow.org", "trainjobs", "TrainJob", ("v1alpha1",)),
        Queueing.WHOLE,
        Layout.TRAIN_JOB,
        "trainer.kubeflow.org/trainjob",
        pod_label=_JOB_SET_LABEL,
        found_under="JobSet",
        replicates_jobs=True,
    ),
    _kubeflow("MPIJob", "mpi", "Launcher Worker", "v2beta1"),
    _kubeflow("PyTorchJob", "pytorch", "Master Worker"),
    _kubeflow("TFJob", "tf", "Chief Master PS Worker Evaluator"),
    _kubeflow("XGBoostJob", "xgb", "Master Worker"),
    _kubeflow("PaddleJob", "paddle", "Master Worker"),
    _kubeflow("JAXJob", "jax", "Worker"),
    # Only older releases of Kueue queue it.
    _kubeflow("MXJob", "mx", "Scheduler Server Worker TunerTracker TunerServer Tuner"),
    JobKind(
        Resource("sparkoperator.k8s.io", "sparkapplications", "SparkApplication", ("v1beta2",)),
        Queueing.WHOLE,
        Layout.SPARK,
        "sparkoperator.k8s.io/sparkapplication",
        ("sparkapp",),
        pod_label="sparkoperator.k8s.io/app-name",
    ),
    JobKind(
        Resource("ray.io", "rayclusters", "RayCluster", ("v1",)),
        Queueing.WHOLE,
        Layout.RAY_CLUSTER,
        "ray.io/raycluster",
        pod_label="ray.io/cluster",
        elastic=True,
    ),
    # The Pods of these two name only their RayCluster.
    JobKind(
        Resource("ray.io", "rayjobs", "RayJob", ("v1",)),
        Queueing.WHOLE,
        Layout.RAY_JOB,
        "ray.io/rayjob",
        elastic=True,
    ),
    JobKind(
        Resource("ray.io", "rayservices", "RayService", ("v1",)),
        Queueing.WHOLE,
        Layout.RAY_SERVICE,
        "ray.io/rayservice",
        found_under="RayJob",
        elastic=True,
    ),
    JobKind(
        Resource("kaiwo.silogen.ai", "kaiwojobs", "KaiwoJob", ("v1alpha1",)),
        Queueing.CHILDREN,
        Layout.KAIWO_JOB,
    ),
    JobKind(
        Resource("kaiwo.silogen.ai", "kaiwoservices", "KaiwoService", ("v1alpha1",)),
        Queueing.CHILDREN,
        Layout.KAIWO_SERVICE,
    ),
)

# By the kind's name, as an owner reference has it.
JOB_KINDS = {kind.name: kind for kind in _ROWS}
# Those that are queued in place of the Jobs and Pods that they make.
PARENT_KINDS = {kind.name: kind for kind in _ROWS if kind.queueing is Queueing.WHOLE and kind.name != "Job"}
