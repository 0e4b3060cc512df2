"""One scenario's corner of the cluster: a namespace, and a node pool and queues of the same name."""

import shlex
import time

from e2e.control_plane import GROUP, KUEUE_NAMESPACE, LEASE
from kueue_exporter.base.times import format_time
from tests.support.cluster import path_of
from tests.support.programs import eventually

QUEUE = {f"{GROUP}/queue-name": "main"}
URGENT = {f"{GROUP}/priority-class": "urgent"}
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
GPU = "example.com/gpu"
PATIENCE = 60
_API_VERSIONS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "LimitRange", "ResourceQuota", "ServiceAccount"), "v1"),
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim"), "v1"),
    **dict.fromkeys(
        ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"), "admissionregistration.k8s.io/v1"
    ),
    "PriorityClass": "scheduling.k8s.io/v1",
    **dict.fromkeys(("DeviceClass", "ResourceClaimTemplate"), "resource.k8s.io/v1"),
    "Job": "batch/v1",
    "Deployment": "apps/v1",
    "Lease": "coordination.k8s.io/v1",
}
_NAMESPACED = {
    *("Job", "Pod", "LimitRange", "ResourceQuota", "ServiceAccount", "PersistentVolumeClaim"),
    *("ResourceClaimTemplate", "LocalQueue", "Workload", "Deployment"),
}


def pod_spec(cpu=1, image="trainer", resources=None, **spec):
    container = {"name": "main", "image": image, "resources": resources or {"requests": {"cpu": cpu}}}
    return {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container], **spec}


class Team:
    def __init__(self, plane, exporter, name):
        self.plane, self.cluster, self.exporter, self.name = plane, plane.cluster, exporter, name
        self.cluster.create_namespace(name)
        self.make("ServiceAccount", None, "default")

    # Changing the cluster. An object without a name has the team's.

    def ref(self, kind, name=None, **metadata):
        namespace = {"namespace": self.name} if kind in _NAMESPACED else {}
        return {
            "apiVersion": _API_VERSIONS.get(kind) or self.plane.api_version(kind),
            "kind": kind,
            "metadata": {"name": name or self.name, **namespace, **metadata},
        }

    def make(self, kind, spec, name=None, metadata=None, **rest):
        item = self.ref(kind, name, **metadata or {}) | ({} if spec is None else {"spec": spec}) | rest
        return self.cluster.request("POST", path_of(item).rpartition("/")[0], item)

    def patch(self, kind, name=None, **changes):
        self.cluster.patch(self.ref(kind, name), changes)

    def delete(self, kind, name=None, options="propagationPolicy=Background"):
        self.cluster.request("DELETE", f"{path_of(self.ref(kind, name))}?{options}")

    def node(self, suffix="0", cpu=64, labels=None, gpus=0, **spec):
        name, room = f"{self.name}-{suffix}", {"cpu": cpu, "memory": "1Ti", "pods": 100, GPU: gpus}
        labels = {"kubernetes.io/hostname": name, "pool": self.name, **(labels or {})}
        status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
        self.make("Node", spec, name, {"labels": labels}, status=status)
        return name

    def set_node_status(self, name, **status):
        path = f"{path_of(self.ref('Node', name))}/status"
        self.cluster.request("PATCH", path, {"status": status}, "application/merge-patch+json")

    def flavor(self, **spec):
        self.make("ResourceFlavor", {"nodeLabels": {"pool": self.name}, **spec})

    def quota(self, quotas):
        resources = [{"name": name, "nominalQuota": amount} for name, amount in quotas.items()]
        flavors = [{"name": self.name, "resources": resources}]
        return {"resourceGroups": [{"coveredResources": list(quotas), "flavors": flavors}]}

    def cluster_queue(self, cpu=4, **spec):
        self.make("ClusterQueue", {"namespaceSelector": {}, **self.quota({"cpu": cpu}), **spec})

    def local_queue(self):
        self.make("LocalQueue", {"clusterQueue": self.name}, "main")

    def queues(self, **spec):
        """All that a job needs, with a quota of 4 cpu."""
        self.node()
        self.flavor()
        self.cluster_queue(**spec)
        self.local_queue()

    def queues_with_a_node(self, quotas=None, **node):
        name = self.node(**node)
        self.flavor()
        self.cluster_queue(**self.quota(quotas or {"cpu": 4}))
        self.local_queue()
        return name

    def check(self, active=True):
        """Makes an AdmissionCheck, and returns what a ClusterQueue needs to use it."""
        check = self.make("AdmissionCheck", {"controllerName": "example.com/budget"})
        state = {"type": "Active", "status": str(active), "reason": "Set", "message": "by the scenario"}
        self.cluster.set_status(
            check, {"conditions": [state | {"lastTransitionTime": format_time(time.time())}]}
        )
        return {"admissionChecksStrategy": {"admissionChecks": [{"name": self.name}]}}

    def answer_check(self, job, state):
        self.expect(job, code="checks_pending")
        workload = self.workload(job)
        answered = workload["status"]["admissionChecks"][0] | {"state": state, "message": "budget"}
        body = {"status": {"admissionChecks": [answered]}}
        self.cluster.request("PATCH", f"{path_of(workload)}/status", body, "application/merge-patch+json")

    def manifest(self, name, cpu=1, count=1, labels=None, annotations=None, pod_annotations=None, **pod):
        template = {"metadata": {"annotations": pod_annotations or {}}, "spec": pod_spec(cpu, **pod)}
        spec = {"suspend": True, "parallelism": count, "template": template}
        return self.ref("Job", name, labels=QUEUE | (labels or {}), annotations=annotations or {}) | {
            "spec": spec
        }

    def job(self, name, cpu=1, **options):
        self.cluster.create(self.manifest(name, cpu, **options))

    def running_job(self, name, cpu=4, **options):
        self.job(name, cpu, **options)
        self.runs(name)

    def submit_again(self, name, **options):
        self.delete("Job", name)
        eventually(lambda: not self.row(name) and name not in map(_job_of, self.pods()), PATIENCE, 0.2)
        self.job(name, **options)

    def pod_group(self, name, members, size=2, **pod):
        metadata = {
            "labels": QUEUE | {f"{GROUP}/pod-group-name": name},
            "annotations": {f"{GROUP}/pod-group-total-count": str(size)},
        }
        for member in members:
            self.make("Pod", pod_spec(2, **pod), f"{name}-{member}", metadata)

    def set_active(self, job, active):
        self.patch("Workload", self.row(job)["name"], spec={"active": active})

    def requeue(self, job):
        self.set_active(job, False)
        self.expect(job, code="deactivated", phase="pending")
        self.set_active(job, True)

    def age_the_lease(self, seconds):
        """So that the scenario need not wait as long."""
        renewed = format_time(time.time() - seconds).replace("Z", ".000000Z")
        self.cluster.patch(
            self.ref("Lease", LEASE, namespace=KUEUE_NAMESPACE), {"spec": {"renewTime": renewed}}
        )

    def run(self, answer, verb):
        """Run the command with this verb, of those that the exporter gave."""
        [command] = [words for words in map(shlex.split, answer["commands"]) if verb in words]
        result = self.cluster.kubectl(*command[1:])
        assert result.returncode == 0, result.stderr

    def confirm(self, answer):
        """Every command that only reads must work as it is given."""
        for words in map(shlex.split, answer["commands"]):
            if {"get", "describe"} & set(words):
                result = self.cluster.kubectl(*words[1:])
                assert result.returncode == 0, (words, result.stderr)
        return answer

    # Asking the exporter.

    def pods(self):
        return self.cluster.request("GET", f"/api/v1/namespaces/{self.name}/pods")["items"]

    def row(self, job):
        rows = self.exporter.rows(namespace=self.name)
        mine = [row for row in rows if job in (row["name"], (row["owner"] or {}).get("name"))]
        return min(
            mine, key=lambda row: (row["phase"] == "finished", row["phase"] == "admitted"), default=None
        )

    def workload(self, job):
        return self.cluster.get(self.ref("Workload", self.row(job)["name"]))

    def expect(self, job, advises="", patience=PATIENCE, **fields):
        """Wait for this diagnosis. Its summary or advice must hold the words in `advises`."""

        def diagnosed():
            row = self.row(job)
            assert row, f"{job} has no Workload"
            assert {field: row[field] for field in fields} == fields, (row["code"], row["summary"])
            words = f"{row['summary']} {row['advice']}"
            assert advises in words, words
            return row

        row = eventually(diagnosed, patience, 0.2)
        return self.confirm(row) if advises else row

    def incident(self, trouble):
        def found():
            listed = self.exporter.get("/api/v1/incidents", params={"namespace": self.name}).json()[
                "incidents"
            ]
            return next((each for each in listed if each["trouble"] == trouble), None)

        return self.confirm(eventually(found, PATIENCE, 0.2))

    def unqueued(self, name, detail, advises):
        def found():
            listed = self.exporter.get("/api/v1/unqueued", params={"namespace": self.name}).json()["unqueued"]
            mine = next((each for each in listed if each["name"] == name), None)
            assert mine, listed
            assert (mine["detail"], advises in mine["advice"]) == (detail, True), mine
            return mine

        # It is reported only after a minute.
        return self.confirm(eventually(found, 60 + PATIENCE, 1))

    def admitted(self, job):
        self.expect(job, code="admitted")

    def first_admitted(self, jobs):
        return eventually(
            lambda: next((j for j in jobs if self.row(j)["code"] == "admitted"), None), PATIENCE, 0.2
        )

    def runs(self, job):
        self.admitted(job)

        def pods_run():
            admission = self.workload(job)["status"].get("admission")
            assert admission, self.row(job)
            running = [pod for pod in self.pods() if _job_of(pod) == job and _is_running(pod)]
            return len(running) == sum(each["count"] for each in admission["podSetAssignments"])

        eventually(pods_run, PATIENCE, 0.3)


def _job_of(pod):
    labels = pod["metadata"].get("labels", {})
    return labels.get("job-name") or labels.get(f"{GROUP}/pod-group-name")


def _is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
