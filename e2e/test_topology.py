"""Topology-aware scheduling, where Kueue's message is the same for a busy rack and a small one."""

import pytest

from e2e.control_plane import GROUP

RACK = "example.com/rack"
IN_ONE_RACK = {"pod_annotations": {f"{GROUP}/podset-required-topology": RACK}}


@pytest.fixture(autouse=True)
def racks(team):
    team.make("Topology", {"levels": [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]})
    team.flavor(topologyName=team.name)
    team.cluster_queue(cpu=100)
    team.local_queue()


def test_a_backlog_in_a_full_rack(team):
    team.node(cpu=4, labels={RACK: "r0"})
    team.running_job("holder", **IN_ONE_RACK)
    jobs = ("a", "b", "c")
    for job in jobs:
        team.job(job, cpu=4, **IN_ONE_RACK)
        team.expect(job, detail="topology_busy", attention="waiting", trouble=None)
    team.delete("Job", "holder")
    team.first_admitted(jobs)


def test_no_rack_is_large_enough(team):
    for rack in ("r0", "r1"):
        team.node(rack, cpu=4, labels={RACK: rack})
    team.job("train", cpu=4, count=2, **IN_ONE_RACK)
    team.expect("train", "podset-preferred-topology", detail="topology_too_small", attention="action_needed")
    team.submit_again("train", cpu=4, count=2, pod_annotations={f"{GROUP}/podset-preferred-topology": RACK})
    team.admitted("train")


def test_the_nodes_lack_the_rack_label(team):
    node = team.node()
    team.job("train", **IN_ONE_RACK)
    team.expect("train", RACK, detail="topology_labels_missing", attention="action_needed")
    team.patch("Node", node, metadata={"labels": {RACK: "r0"}})
    team.admitted("train")


def test_a_rack_that_is_large_enough_only_with_its_cordoned_node(team):
    team.node(cpu=4, labels={RACK: "r0"})
    node = team.node("cordoned", cpu=4, labels={RACK: "r0"}, unschedulable=True)
    team.job("train", cpu=4, count=2, **IN_ONE_RACK)
    team.expect("train", "once those nodes are back", detail="topology_too_small")
    team.patch("Node", node, spec={"unschedulable": False})
    team.admitted("train")
