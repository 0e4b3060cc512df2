"""The exporter's answers about PodGroups, held against what a real KAI Scheduler then does.

`KAI` names a folder with KAI's scheduler, podgrouper, binder, queuecontroller and, if there is one,
podgroupcontroller. Its CRDs are read from the checkout that the folder is in.
"""

import itertools
import json
import os
from pathlib import Path

import pytest

from e2e.kai_plane import KaiPlane
from tests.support.cluster import path_of
from tests.support.daemon import Daemon, run

pytestmark = pytest.mark.skipif(not os.environ.get("KAI"), reason="KAI names no folder of KAI's programs")
GPU = "nvidia.com/gpu"
_NUMBERS = itertools.count(1)


@pytest.fixture(scope="module")
def kai(tmp_path_factory):
    binaries = Path(os.environ["KAI"]).absolute()
    definitions = binaries.parent / "deployments/kai-scheduler/crds"
    assert definitions.is_dir(), f"KAI must name a folder at the top of KAI's checkout: no {definitions}"
    with (
        KaiPlane(tmp_path_factory.mktemp("kai"), binaries, definitions).running() as plane,
        Daemon(plane.folder, "serve", f"--kubeconfig={plane.cluster.kubeconfig}") as daemon,
    ):
        yield plane, daemon


class Department:
    """A namespace, a node of 8 GPUs, and a Queue with `a` and `b` below it."""

    def __init__(self, plane, daemon):
        self.plane, self.cluster, self.daemon = plane, plane.cluster, daemon
        self.name = f"dept-{next(_NUMBERS)}"
        self.a, self.b = f"{self.name}-a", f"{self.name}-b"
        self.cluster.create_namespace(self.name)
        self.add_node(self.name)
        for name in (self.name, self.a, self.b):
            self.add_queue(name)

    def add_node(self, name):
        room = {"cpu": "32", "memory": "64Gi", "pods": "110", GPU: "8"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        metadata = {"name": name, "labels": {"dept": self.name, "kubernetes.io/hostname": name}}
        self.cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})

    def add_queue(self, name):
        unlimited = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        spec = {"resources": dict.fromkeys(("gpu", "cpu", "memory"), unlimited)}
        self.cluster.create(
            _queue(name) | {"spec": spec | ({} if name == self.name else {"parentQueue": self.name})}
        )

    def allow(self, queue, **gpus):
        self.cluster.patch(_queue(queue), {"spec": {"resources": {"gpu": gpus}}})

    def manifest(self, name, queue, gpus, priority="train", gang=1):
        labels = {"kai.scheduler/queue": queue, "priorityClassName": priority}
        pod = {
            "schedulerName": "kai-scheduler",
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"dept": self.name},
            "containers": [{"name": "main", "image": "trainer", "resources": {"limits": {GPU: str(gpus)}}}],
        }
        annotations = {"kai.scheduler/batch-min-member": str(gang)} if gang > 1 else {}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": self.name, "labels": labels, "annotations": annotations},
            "spec": {"parallelism": gang, "completions": gang, "template": {"spec": pod}},
        }

    def submit(self, name, *arguments, checked=None, **options):
        """`checked` is what `check` must say of it beforehand."""
        manifest = self.manifest(name, *arguments, **options)
        if checked:
            flags = f"--kubeconfig={self.cluster.kubeconfig}", "-o", "json"
            [job] = json.loads(run("check", "-", *flags, stdin=json.dumps(manifest)).stdout)["jobs"]
            assert job["outcome"] == checked, job
        self.cluster.create(manifest)

    def start(self, name, *arguments, **options):
        self.submit(name, *arguments, **options)
        self.row(name, code="admitted")

    def delete(self, name):
        self.cluster.request("DELETE", f"{path_of(self.manifest(name, '', 0))}?propagationPolicy=Background")

    def bound(self):
        """The Jobs to which KAI has given a node."""
        pods = self.cluster.request("GET", f"/api/v1/namespaces/{self.name}/pods")["items"]
        return {pod["metadata"]["labels"]["job-name"] for pod in pods if pod["spec"].get("nodeName")}

    def row(self, name, **expected):
        def found():
            answer = self.daemon.get(
                "/api/v1/explain", params={"namespace": self.name, "name": f"job/{name}"}
            )
            rows = answer.json().get("rows", ())
            assert [{key: row[key] for key in expected} for row in rows] == [expected], answer.text
            return rows[0]

        return self.plane.until(found)

    def starts(self, name):
        self.plane.until(lambda: name in self.bound())
        self.row(name, code="admitted")

    def holders(self, row):
        # KAI calls a Job's PodGroup pg-NAME-UID.
        return [(each["name"].split("-")[1], each["amount"]) for each in row["holders"]]


def _queue(name):
    return {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}}


@pytest.fixture
def dept(kai):
    return Department(*kai)


def test_a_parents_limit_is_held_by_a_sibling_and_raising_it_starts_the_job(dept):
    dept.allow(dept.name, limit=4)
    dept.start("own", dept.a, 1, checked="fits_now")
    dept.start("sibling", dept.b, 3)
    dept.submit("next", dept.a, 2, checked="waits")
    row = dept.row("next", code="insufficient_quota", position=1, resource=GPU)
    assert f"Queue {dept.name}, which is above its Queue {dept.a}, is at its limit" in row["summary"]
    assert dept.holders(row) == [("sibling", 3), ("own", 1)]
    [pod] = dept.cluster.request("GET", f"/api/v1/namespaces/{dept.name}/pods?labelSelector=job-name=next")[
        "items"
    ]
    flags = f"--kubeconfig={dept.cluster.kubeconfig}", f"--namespace={dept.name}", "-o", "json"
    [once] = json.loads(run("explain", f"pod/{pod['metadata']['name']}", *flags).stdout)["pod_groups"]
    assert (once["position"], once["holders"]) == (1, row["holders"])
    assert "the limit is raised" in row["advice"]
    dept.allow(dept.name, limit=6)
    dept.starts("next")


def test_jobs_start_in_the_order_of_their_positions(dept):
    dept.allow(dept.a, limit=1)
    # It cannot be preempted, or the one of a higher priority would not wait.
    dept.start("holder", dept.a, 1, "build")
    waiting = {"zebra": "train", "urgent": "build-preemptible", "apple": "train", "mango": "train"}
    for name, priority in waiting.items():
        dept.submit(name, dept.a, 1, priority)
        dept.row(name, code="insufficient_quota")
    foretold = sorted(waiting, key=lambda name: dept.row(name)["position"])
    started = ["holder"]
    for _ in waiting:
        dept.delete(started[-1])
        started += dept.plane.until(lambda earlier=tuple(started): dept.bound().difference(earlier))
    assert started[1:] == foretold
    assert foretold[0] == "urgent"


@pytest.mark.parametrize("advice", ["other jobs there end", "the quota is raised", "A preemptible job may"])
def test_only_jobs_that_cannot_be_preempted_hold_the_quota(dept, advice):
    dept.allow(dept.a, quota=2)
    dept.start("guaranteed", dept.a, 2, "build")
    dept.start("borrower", dept.a, 3)
    dept.submit("next", dept.a, 1, "build", checked="waits")
    row = dept.row("next", code="insufficient_quota", priority=100)
    assert f"not preemptible, and the quota of Queue {dept.a} is in use" in row["summary"]
    assert (dept.holders(row), advice in row["advice"]) == ([("guaranteed", 2)], True)
    if "end" in advice:
        dept.delete("guaranteed")
    elif "raised" in advice:
        dept.allow(dept.a, quota=3)
    else:
        dept.submit("again", dept.a, 1, checked="fits_now")
    dept.starts("again" if "preemptible" in advice else "next")


def test_a_job_over_two_limits_starts_when_both_are_raised(dept):
    dept.allow(dept.a, limit=2)
    dept.allow(dept.name, limit=3)
    dept.submit("giant", dept.a, 4, checked="never")
    row = dept.row("giant", code="exceeds_quota", position=None)
    assert f"raise the limit. The limit is too low further up as well, in {dept.name}." in row["advice"]
    dept.allow(dept.a, limit=4)
    dept.plane.until(lambda: f"more than Queue {dept.name}, which is above" in dept.row("giant")["summary"])
    dept.allow(dept.name, limit=4)
    dept.starts("giant")


def test_a_job_starts_once_its_missing_queue_is_created(dept):
    dept.submit("lost", f"{dept.name}-c", 1, checked="never")
    assert "have the Queue created" in dept.row("lost", code="cluster_queue_missing", position=None)["advice"]
    dept.add_queue(f"{dept.name}-c")
    dept.starts("lost")


def test_a_gang_that_is_too_large_for_the_nodes_starts_once_one_is_added(dept):
    dept.submit("gang", dept.a, 4, gang=3, checked="no_node_fits")
    row = dept.row("gang", detail="pod_group_too_large", attention="action_needed", position=None)
    assert ("needs 3 Pods at once" in row["summary"], "add nodes" in row["advice"]) == (True, True)
    dept.add_node(f"{dept.name}-more")
    dept.starts("gang")


def test_on_a_full_node_the_job_starts_when_its_holder_ends(dept):
    dept.start("holder", dept.b, 8, "build")
    dept.submit("next", dept.a, 2, checked="waits")
    assert dept.holders(dept.row("next", detail="nodes_full", position=1)) == [("holder", 8)]
    dept.delete("holder")
    dept.starts("next")
