"""Advice names what the facts single out, and each fault stands beside its nearest healthy neighbour."""

import pytest

from tests.engine.scene import Scene
from tests.schedulers.kueue.test_pod_troubles import queue
from tests.support.kueue import GPU, SHORT, cluster_queue, local_queue, owned_by, pending, workload
from tests.support.pods import KINDS, admitted_job, flavor, node, pod, running, taint, unschedulable
from tests.support.replay import incidents_of

TAINT = taint("reserved", "pretraining")


@pytest.fixture
def scene(monkeypatch):
    return Scene(
        monkeypatch, [local_queue(), queue(1), flavor(pool="gpu"), node("n1")], 1000, installed=KINDS
    )


def said(scene, *items, name="job-train"):
    scene.put(2000, *items)
    row = scene.rows()[name]
    return f"{row['summary']} {row['advice']}"


def stuck(gpus=1, **spec):
    return admitted_job(gpus=gpus), pod("p", unschedulable(), gpus=gpus, **spec)


def with_spec(item, **spec):
    return item | {"spec": item["spec"] | spec}


def test_a_typo_in_a_flavor_is_not_blamed_on_the_job_or_the_quota(scene):
    words = said(scene, flavor(pool="gpus"), *stuck(nodeSelector={"pool": "gpus"}))
    assert "(the nearest is pool=gpu). That comes from the nodeLabels of ResourceFlavor a100" in words
    [incident] = incidents_of(scene.exporter).worst
    assert (incident.subject.kind, incident.audience) == ("ResourceFlavor", "platform")
    assert "quota" not in f"{incident.summary} {incident.advice}".lower()
    assert "has changed since the job was admitted" in said(scene, flavor(pool="gpu"))


def test_a_typo_in_the_job_is_its_own_even_where_the_flavor_is_overbooked(scene):
    words = said(scene, queue(5), *stuck(nodeSelector={"pool": "gpu", "disk": "sdd"}))
    assert ("Correct the job's node selector" in words, "administrator" in words) == (True, False)
    assert scene.rows()["job-train"]["trouble"] == "pods_not_ready"


def test_a_toleration_that_the_flavor_has_gained_needs_only_a_requeue(scene):
    assert "add a toleration" in said(scene, node("n1", taints=[TAINT]), *stuck())
    assert "deactivate and reactivate" in said(scene, with_spec(flavor(pool="gpu"), tolerations=[TAINT]))


def test_a_flavors_taint_is_named_with_the_toleration_to_add(scene):
    message = (
        "couldn't assign flavors to pod set main: untolerated taint {reserved pretraining} in flavor a100"
    )
    refused = workload("job-train", pending(message))
    assert "toleration for" not in said(scene, refused)
    words = said(scene, with_spec(flavor(pool="gpu"), nodeTaints=[TAINT]))
    assert "give it a toleration for reserved=pretraining:NoSchedule" in words


@pytest.mark.parametrize(("has", "audience"), [(4, "platform"), (3, "team")])
def test_a_lost_gpu_is_the_platforms_and_a_small_node_the_teams(scene, has, audience):
    small = node("n1", gpus=3)
    small["status"]["capacity"] = {GPU: str(has)}
    words = said(scene, small, *stuck(gpus=4))
    assert ("node n1 offers 3 of its 4" in words, "Ask for less" in words) == (has == 4, has == 3)
    assert [each.audience for each in incidents_of(scene.exporter).worst] == [audience]


@pytest.mark.parametrize(("kind", "detail"), [("DaemonSet", "pod_too_large"), ("ReplicaSet", "nodes_full")])
def test_only_what_daemon_sets_take_never_comes_free(scene, kind, detail):
    agent = pod("agent", running(), "n1", None, 0, cpu=2, metadata=owned_by("agent", kind))
    words = said(scene, agent, *stuck(cpu=31))
    assert scene.rows()["job-train"]["detail"] == detail
    assert ("has 30 left after DaemonSets, which take 2 of its 32" in words) == (kind == "DaemonSet")


def test_two_resources_that_no_node_has_together_are_named_with_the_node_to_look_at(scene):
    other = node("n2", gpus=0)
    other["status"]["allocatable"]["rdma/ib"] = "1"
    job, waiting = stuck()
    waiting["spec"]["containers"][0]["resources"]["requests"]["rdma/ib"] = "1"
    assert f"n1 has the {GPU}, but no rdma/ib" in said(scene, other, job, waiting)


@pytest.mark.parametrize("second", ["a100", "h100"])
def test_pod_sets_that_are_split_over_flavors(scene, second):
    job = admitted_job(pod_sets=("master", "worker"))
    job["status"]["admission"]["podSetAssignments"][1]["flavors"] = {GPU: second}
    worker = pod("p", unschedulable("0/1 nodes are available: 1 node(s) didn't match pod affinity rules."))
    assert ("over the flavors a100 and h100" in said(scene, job, worker)) == (second == "h100")


@pytest.mark.parametrize(
    ("policy", "name", "helps"),
    [("Never", "first", False), ("Never", "second", True), ("LowerPriority", "first", True)],
)
def test_priority_is_suggested_only_where_it_can_help(scene, policy, name, helps):
    full = with_spec(queue(16), preemption={"withinClusterQueue": policy})
    waiting = workload("first", pending(SHORT)), workload("second", pending(SHORT), created=5)
    assert ("raise its priority" in said(scene, full, *waiting, name=name)) == helps


def test_what_must_be_freed_counts_the_use_above_the_quota(scene):
    words = said(scene, queue(28), workload("job-train", pending(SHORT), gpus=2))
    assert "uses 28, more than its quota of 16, so 14 of flavor a100 must be freed" in words


def test_a_cluster_queue_that_is_being_deleted_cannot_be_fixed(scene):
    leaving = cluster_queue(inactive=("Terminating", "clusterQueue is terminating"))
    words = said(scene, leaving, workload("job-train"))
    [incident] = incidents_of(scene.exporter).worst
    assert "is being deleted, which cannot be undone" in words and "create it again" in incident.advice
