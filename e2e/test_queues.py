"""Faults of queues. Each is made, diagnosed and fixed as advised, and then the job is admitted."""

import pytest

from e2e.team import PATIENCE, QUEUE, URGENT
from tests.support.programs import eventually


def test_a_missing_local_queue(team):
    team.flavor()
    team.cluster_queue()
    team.job("train")
    team.expect("train", "create LocalQueue main", attention="action_needed", trouble="need_action")
    team.local_queue()
    team.admitted("train")


def test_a_missing_cluster_queue(team):
    team.flavor()
    team.local_queue()
    team.job("train")
    team.expect("train", "create ClusterQueue", trouble="broken")
    team.cluster_queue()
    team.admitted("train")


def test_a_cluster_queue_that_is_being_deleted(team):
    team.queues()
    team.running_job("long", cpu=1)
    team.delete("ClusterQueue")
    team.job("train")
    team.expect("train", "create it again", detail="cluster_queue_terminating", trouble="broken")
    team.delete("Job", "long")
    team.expect("train", "create ClusterQueue")
    team.cluster_queue()
    team.admitted("train")


def test_a_missing_flavor(team):
    team.cluster_queue()
    team.local_queue()
    team.job("train")
    team.expect("train", "create the ResourceFlavor", cause="queue_flavor_missing")
    team.flavor()
    team.admitted("train")


def test_an_inactive_admission_check(team):
    team.queues(**team.check(active=False))
    team.job("train")
    team.expect("train", "take it out of ClusterQueue", cause="queue_check_unavailable")
    team.patch("ClusterQueue", spec={"admissionChecksStrategy": None})
    team.admitted("train")


def test_a_missing_topology_is_a_fault_unless_the_queue_is_stopped(team):
    team.node()
    team.flavor(topologyName=team.name)
    team.cluster_queue(stopPolicy="Hold")
    team.local_queue()
    team.job("train")
    team.expect("train", cause="queue_stopped", code="cluster_queue_inactive")
    team.patch("ClusterQueue", spec={"stopPolicy": "None"})
    team.expect("train", "there is no Topology", cause="queue_misconfigured")
    team.make("Topology", {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})
    team.admitted("train")


@pytest.mark.parametrize("queue", [("ClusterQueue",), ("LocalQueue", "main")], ids=lambda queue: queue[0])
def test_a_drained_queue(team, queue):
    team.queues()
    team.running_job("train")
    team.patch(*queue, spec={"stopPolicy": "HoldAndDrain"})
    team.expect("train", "stopPolicy is set back to None", cause="queue_stopped", attention="paused")
    team.patch(*queue, spec={"stopPolicy": "None"})
    team.admitted("train")


def test_a_cycle_of_cohorts(team):
    east, west = f"{team.name}-east", f"{team.name}-west"
    older = team.plane.api_version("Cohort").endswith("v1alpha1")
    parent = "parent" if older else "parentName"
    team.make("Cohort", {parent: west}, east)
    team.queues(**{"cohort" if team.plane.is_v1beta1 else "cohortName": east})
    team.running_job("before", cpu=1)
    # Kueue v0.19 loops for ever if an admitted Workload changes under a cycle.
    team.delete("Job", "before")
    eventually(lambda: not team.row("before"), PATIENCE, 0.2)
    team.make("Cohort", {parent: east}, west)
    team.incident("broken")
    team.job("train")
    team.expect("train", "remove or correct the parent", detail="cohort_cycle")
    team.patch("Cohort", west, spec={parent: None})
    team.admitted("train")


def test_a_namespace_that_is_let_in(team):
    team.queues(namespaceSelector={"matchLabels": {"tier": team.name}}, queueingStrategy="StrictFIFO")
    jobs = ("a", "b", "c")
    for job in jobs:
        team.job(job, cpu=4)
        team.expect(
            job, "have the namespace labelled", code="namespace_not_eligible", attention="action_needed"
        )
    team.patch("Namespace", metadata={"labels": {"tier": team.name}})
    first = team.first_admitted(jobs)
    for job in set(jobs) - {first}:
        team.expect(job, attention="waiting", trouble=None)


def test_a_head_that_never_fits_overtakes_one_that_waits(team):
    team.queues(queueingStrategy="StrictFIFO")
    team.running_job("holder")
    team.job("was-head")
    team.expect("was-head", attention="waiting", trouble=None)
    team.job("giant", cpu=100, labels=URGENT)
    team.expect("was-head", cause="behind_blocked_head", trouble="blocked")
    team.delete("Job", "holder")
    team.run(team.incident("blocked"), "patch")
    team.admitted("was-head")
    team.patch("ClusterQueue", spec=team.quota({"cpu": 101}))
    team.set_active("giant", True)
    team.admitted("giant")


def test_kueue_is_down(team, plane):
    team.queues()
    team.running_job("holder")
    team.job("train")
    team.expect("train", attention="waiting")
    plane.kueue.kill()
    try:
        team.age_the_lease(seconds=600)
        team.expect("train", "Look at its Pods", detail="controller_down")
        team.incident("controller_down")
    finally:
        plane.restart_kueue()
    team.delete("Job", "holder")
    team.admitted("train")


def test_a_misspelt_queue_label(team):
    team.queues()
    team.job("train", labels=dict.fromkeys(QUEUE, "mian"))
    team.expect("train", "Submit the job to a queue that exists", attention="action_needed")
    team.patch("Job", "train", metadata={"labels": QUEUE})
    team.admitted("train")


def test_a_local_queue_that_names_the_wrong_cluster_queue(team):
    team.flavor()
    team.cluster_queue()
    team.make("LocalQueue", {"clusterQueue": f"{team.name}-typo"}, "main")
    team.job("train")
    team.expect("train", trouble="broken")
    team.delete("LocalQueue", "main")
    team.local_queue()
    team.admitted("train")


def test_a_missing_flavor_that_is_taken_out(team):
    spec = team.quota({"cpu": 4})
    flavors = spec["resourceGroups"][0]["flavors"]
    flavors.append(flavors[0] | {"name": "retired"})
    team.queues(**spec)
    team.job("train")
    team.expect("train", "take it out of ClusterQueue", cause="queue_flavor_missing")
    team.patch("ClusterQueue", spec=team.quota({"cpu": 4}))
    team.admitted("train")


def test_a_blocked_queue_that_gives_up_its_strict_order(team):
    team.queues(queueingStrategy="StrictFIFO")
    team.job("giant", cpu=100, labels=URGENT)
    team.expect("giant", cause="request_exceeds_capacity")
    team.job("train")
    team.expect("train", "Fix, deactivate or delete", cause="behind_blocked_head")
    team.patch("ClusterQueue", spec={"queueingStrategy": "BestEffortFIFO"})
    team.admitted("train")
