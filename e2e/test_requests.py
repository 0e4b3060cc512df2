"""Jobs that ask for what their queue cannot give, now or ever."""

import time

import pytest

from e2e.control_plane import GROUP, MAPPED_DEVICE_CLASS, MAPPED_DEVICES
from e2e.team import URGENT
from kueue_exporter.base.times import parse_time
from tests.support.daemon import Daemon, run
from tests.support.programs import eventually

ELASTIC = {f"{GROUP}/elastic-job": "true"}


def test_too_large_until_the_quota_is_raised(team):
    team.queues()
    team.job("train", cpu=6)
    team.expect("train", "have the quota raised", cause="request_exceeds_capacity")
    team.patch("ClusterQueue", spec=team.quota({"cpu": 8}))
    team.admitted("train")


def test_too_large_until_it_is_shrunk_behind_another(team):
    team.queues(queueingStrategy="StrictFIFO")
    team.running_job("holder")
    team.job("wide", count=100)
    team.expect("wide", "Ask for less", cause="request_exceeds_capacity")
    team.job("ahead", cpu=2, labels=URGENT)
    team.expect("ahead", attention="waiting")
    team.patch("Job", "wide", spec={"parallelism": 2})
    team.expect("wide", attention="waiting", trouble=None)
    team.delete("Job", "holder")
    team.admitted("wide")


def test_a_resource_that_the_queue_does_not_cover(team):
    team.queues()
    team.job("train", resources={"requests": {"cpu": 1, "memory": "1Gi"}})
    team.expect("train", "have it added to the ClusterQueue", code="resource_unavailable")
    team.patch("ClusterQueue", spec=team.quota({"cpu": 4, "memory": "4Gi"}))
    team.admitted("train")


def test_twins_that_match_no_flavor(team):
    team.queues()
    jobs = ("a", "b", "c")
    for job in jobs:
        team.job(job, nodeSelector={"pool": "elsewhere"})
        team.expect(job, "node selector", trouble="stuck")
    kubeconfig = f"--kubeconfig={team.cluster.kubeconfig}"
    assert run("wait", "job/c", "-n", team.name, "--fail-fast", "--timeout=100s", kubeconfig).returncode == 4
    team.submit_again("c", nodeSelector={"pool": team.name})
    team.admitted("c")


def test_a_request_above_the_limit_range(team):
    team.queues()
    team.make("LimitRange", {"limits": [{"type": "Container", "max": {"cpu": 2}}]})
    team.job("train", resources={"limits": {"cpu": 3}, "requests": {"cpu": 3}})
    team.expect("train", "submit it again", code="invalid_workload")
    team.submit_again("train", cpu=2)
    team.admitted("train")


def test_a_large_limit_with_a_small_default_request_fits(team):
    team.queues(queueingStrategy="StrictFIFO")
    team.make("LimitRange", {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]})
    team.running_job("holder")
    team.job("head", labels=URGENT)
    team.job("burstable", resources={"limits": {"cpu": 16}})
    team.expect("burstable", attention="waiting")
    team.delete("Job", "holder")
    team.admitted("burstable")


def test_a_head_in_a_namespace_that_is_not_watched(team, neighbour):
    team.queues(queueingStrategy="StrictFIFO")
    neighbour.make("LocalQueue", {"clusterQueue": team.name}, "main")
    team.running_job("holder")
    neighbour.job("head", labels=URGENT)
    neighbour.expect("head", attention="waiting")
    team.job("mine")
    flags = (f"--kubeconfig={team.cluster.kubeconfig}", f"--namespace={team.name}")
    with Daemon(team.plane.folder, "serve", *flags) as team.exporter:
        team.expect("mine", code="no_decision", trouble=None)
        team.delete("Job", "holder")
        team.admitted("mine")


@pytest.mark.usefixtures("new_kueue")
def test_an_elastic_job_that_outgrows_its_queue_and_shrinks(team):
    def held():
        labels = {"namespace": team.name, "resource": "cpu", "code": "admitted"}
        return team.exporter.scrape().value("workloads_requests", **labels)

    team.queues(cpu=8, queueingStrategy="StrictFIFO")
    team.running_job("elastic", cpu=1, count=6, annotations=ELASTIC)
    team.patch("Job", "elastic", spec={"parallelism": 10})
    team.expect("elastic", "Ask for less", cause="request_exceeds_capacity")
    # Kueue orders by whole seconds, and in a tie the later job may go first.
    grown = parse_time(team.workload("elastic")["metadata"]["creationTimestamp"])
    eventually(lambda: time.time() > grown + 1)
    team.job("next")
    team.expect("next", cause="behind_blocked_head")
    team.patch("Job", "elastic", spec={"parallelism": 2})
    team.admitted("next")
    eventually(lambda: held() == 2 + 1, interval=0.5)


@pytest.mark.usefixtures("new_kueue")
def test_a_device_class_that_kueue_does_not_know(team):
    team.queues(**team.quota({"cpu": 4, MAPPED_DEVICES: 4}))
    for template, device_class in (("unmapped", "other.example.com"), ("mapped", MAPPED_DEVICE_CLASS)):
        team.make("DeviceClass", {}, device_class)
        request = {"name": "device", "exactly": {"deviceClassName": device_class}}
        team.make("ResourceClaimTemplate", {"spec": {"devices": {"requests": [request]}}}, template)
    team.job("train", resourceClaims=[{"name": "device", "resourceClaimTemplateName": "unmapped"}])
    row = team.expect("train", "other.example.com is not mapped", attention="action_needed")
    assert "podSets" not in row["summary"]
    team.submit_again("train", resourceClaims=[{"name": "device", "resourceClaimTemplateName": "mapped"}])
    team.admitted("train")
