"""Whom a fault of Pods or Nodes concerns, for how long, and which jobs it holds up."""

import pytest

from tests.engine.scene import Scene
from tests.support.failures import node_with
from tests.support.kueue import GPU, SHORT, cluster_queue, condition, local_queue, owned_by, pending, workload
from tests.support.pods import (
    KINDS,
    admitted_job,
    batch_job,
    crashing,
    deleted,
    event,
    flavor,
    node,
    pod,
    running,
    unschedulable,
    waiting,
)
from tests.support.replay import incidents_of

BAD_IMAGE = waiting("ImagePullBackOff", "Back-off")
NOT_READY = condition("PodsReady", False, "WaitForStart")


def queue(reserved):
    usage = [{"name": "a100", "resources": [{"name": GPU, "total": str(reserved)}]}]
    made = cluster_queue(gpus=16)
    return made | {"status": made["status"] | {"flavorsReservation": usage}}


def timed_out(when):
    conditions = pending("", when=when), condition("Evicted", True, "PodsReadyTimeout", when=when), NOT_READY
    stats = {"schedulingStats": {"evictions": [{"reason": "PodsReadyTimeout", "count": 1}]}}
    return workload("job-train", *conditions, metadata=owned_by("train"), status=stats)


@pytest.fixture
def scene(monkeypatch):
    return Scene(
        monkeypatch, [local_queue(), queue(0), flavor(pool="gpu"), node("n1"), batch_job()], installed=KINDS
    )


def lasting(scene, now):
    return {trouble: age for trouble, age in scene.ages(now).items() if age and trouble != "waiting_long"}


def incidents(scene, namespace=None):
    return [(str(each.subject), each.affected) for each in incidents_of(scene.exporter, namespace).worst]


def test_a_detail_that_asks_for_action_is_one_trouble_and_says_why(scene):
    scene.put(100, admitted_job(when=100), pod("p", BAD_IMAGE, "n1"))
    assert lasting(scene, 1100) == {"pods_not_ready": 1000}
    [info] = scene.scrape().series("trouble_oldest_info")
    assert (info.labels["reason"], "trainer:1" in info.labels["summary"]) == ("image_pull_failed", True)


@pytest.mark.parametrize(("reserved", "trouble"), [(5, "quota_exceeds_hardware"), (4, "pods_not_ready")])
def test_quota_beyond_the_hardware_is_the_platforms_also_through_an_eviction(scene, reserved, trouble):
    waits = pod("p", unschedulable(when=100))
    scene.put(
        100,
        admitted_job("train", NOT_READY, when=100),
        waits,
        pod("a", running(), "n1", "other", 4),
        queue(reserved),
    )
    assert lasting(scene, 300) == {trouble: 200}
    scene.put(400, waits, event="DELETED")
    scene.put(400, timed_out(400), queue(4))
    assert (lasting(scene, 450)[trouble], "pods_not_ready" in lasting(scene, 450)) == (350, reserved == 4)


def test_one_lost_gpu_is_one_trouble(scene):
    waits = admitted_job(when=100), pod("p", unschedulable(when=100))
    scene.put(100, node_with("n1", 3), *waits, pod("a", running(), "n1", "other", 3), queue(4))
    assert set(lasting(scene, 1100)) == {"node_accelerators_unhealthy"}
    assert incidents(scene) == [("Node n1", 1)]


def test_a_node_that_is_coming_does_not_blame_the_quota(scene):
    scene.put(90, flavor(pool="zero"))
    scene.put(100, admitted_job(), pod("p", unschedulable(), nodeSelector={"pool": "zero"}), queue(5))
    assert scene.rows()["job-train"]["trouble"] == "quota_exceeds_hardware"
    scene.put(110, event("TriggeredScaleUp", "Pod/p", "0->1", 110))
    assert (scene.rows()["job-train"]["trouble"], incidents(scene)) == ("pods_not_ready", [])


def test_a_terminating_pod_is_trouble_from_the_end_of_its_grace_and_only_while_a_job_needs_its_gpus(scene):
    clinging = pod("old", running(), "n1", "other", 4, metadata=deleted(100, grace=60))
    scene.put(100, clinging)
    assert lasting(scene, 110) == {}
    scene.put(120, admitted_job(when=120), pod("p", unschedulable(when=120)))
    assert lasting(scene, 150) == {"pods_not_ready": 30}
    assert lasting(scene, 1160) == {"pods_stuck_terminating": 1000}
    assert incidents(scene) == [("Pod ml/old", 1)]
    scene.put(1200, clinging, event="DELETED")
    assert "pods_stuck_terminating" not in lasting(scene, 1210)


def test_a_terminating_pod_that_holds_no_accelerator_does_not_page(scene):
    scene.put(100, pod("old", running(), "n1", "other", 0, cpu=32, metadata=deleted(100)))
    scene.put(120, admitted_job(when=120), pod("p", unschedulable(when=120)))
    assert lasting(scene, 2120) == {"pods_not_ready": 2000}


def test_the_last_detail_outlives_the_pods_until_the_job_runs(scene):
    broken = pod("p", BAD_IMAGE, "n1")
    scene.put(100, admitted_job("train", NOT_READY, when=100), broken)
    scene.put(400, timed_out(400))
    scene.put(401, broken, event="DELETED")
    row = scene.rows()["job-train"]
    assert (row["code"], row["detail"], row["evictions"]) == (
        "pods_ready_timeout",
        "image_pull_failed",
        {"PodsReadyTimeout": 1},
    )
    assert "Before it was evicted, its Pod p cannot pull the image trainer:1" in row["summary"]
    scene.put(500, admitted_job(when=500), pod("q", running(500), "n1"))
    scene.put(600, timed_out(600))
    assert scene.rows()["job-train"]["detail"] is None


def test_a_preempted_job_does_not_keep_the_detail_of_its_pods(scene):
    scene.put(100, admitted_job(), pod("p", BAD_IMAGE, "n1"))
    scene.put(200, workload("job-train", pending(SHORT), condition("Evicted", True, "Preempted")))
    assert scene.rows()["job-train"]["detail"] == "quota_in_use"


@pytest.mark.parametrize(("next_crash", "age"), [(420, 400), (4020, 80)])
def test_a_crash_loop_keeps_its_clock_through_the_moments_in_which_the_container_runs(scene, next_crash, age):
    scene.put(100, admitted_job(), pod("p", crashing(when=100), "n1"))
    scene.put(400, pod("p", running(400), "n1"))
    scene.put(next_crash, pod("p", crashing(when=next_crash), "n1"))
    assert lasting(scene, next_crash + 80) == {"pods_not_ready": age}


def test_a_fault_after_days_of_running_counts_from_the_fault(scene):
    scene.put(100, admitted_job(), pod("p", running(), "n1"))
    scene.put(90_000, node("n1", ready="Unknown", when=90_000))
    assert (
        scene.rows()["job-train"]["since"]
        == node("n1", when=90_000)["status"]["conditions"][0]["lastTransitionTime"]
    )


def test_while_pods_cannot_be_seen_the_series_is_withheld_and_the_clock_goes_on(scene):
    scene.put(100, admitted_job(when=100), pod("p", BAD_IMAGE, "n1"))
    scene.lose(200, "Pod")
    assert scene.ages(250) == {}
    scene.reconnect(300)
    assert lasting(scene, 400) == {"pods_not_ready": 300}


@pytest.mark.parametrize(
    ("status", "nodes", "subject"),
    [(BAD_IMAGE, [], "Image ml/trainer:1"), (running(), [node("n1", ready="Unknown")], "Node n1")],
)
def test_one_root_is_one_incident_with_the_jobs_that_wait_for_its_quota(scene, status, nodes, subject):
    held_up = [item for name in "ab" for item in (admitted_job(name), pod(name, status, "n1", name))]
    elsewhere = [
        local_queue("other", cluster_queue="other"),
        cluster_queue("other"),
        workload("far", pending(SHORT), queue="other"),
    ]
    scene.put(
        100,
        *held_up,
        *nodes,
        *elsewhere,
        local_queue(namespace="cv"),
        workload("next", pending(SHORT), namespace="cv"),
    )
    assert incidents(scene) == incidents(scene, "cv") == [(subject, 3)]
    assert incidents_of(scene.exporter).worst[0].idle_accelerators == 2


def test_a_slow_start_is_an_incident_only_once_it_has_lasted(scene):
    scene.put(100, admitted_job(when=100), pod("p", waiting(), "n1"), workload("next", pending(SHORT)))
    assert incidents(scene) == []
    scene.go_to(1100)
    assert incidents(scene) == [("Workload ml/job-train", 1)]
