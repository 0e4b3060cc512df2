"""Jobs that are admitted and do not run, or never get a Workload. Here the fix must make the Pods run."""

import pytest

from e2e.control_plane import GROUP
from e2e.team import pod_spec

TAINT = {"key": "example.com/reserved", "effect": "NoSchedule"}


def queues_with_a_node(team, **node):
    name = team.node(**node)
    team.flavor()
    team.cluster_queue()
    team.local_queue()
    return name


def test_an_image_that_cannot_be_pulled(team):
    team.queues()
    team.job("train", image="missing")
    team.expect("train", "submit the job again", detail="image_pull_failed")
    team.submit_again("train")
    team.runs("train")


def test_a_flavor_whose_labels_no_node_has(team):
    queues_with_a_node(team, labels={"pool": "other"})
    team.job("train")
    team.expect("train", "add such nodes", detail="no_matching_node")
    team.node("added")
    team.runs("train")


def test_a_pod_that_is_larger_than_any_node(team):
    queues_with_a_node(team, cpu=2)
    team.node("second", cpu=2)
    team.job("train", cpu=4)
    team.expect("train", "Ask for less in each Pod", detail="pod_too_large")
    team.submit_again("train", cpu=2, count=2)
    team.runs("train")


def test_a_cordoned_pool(team):
    node = queues_with_a_node(team, unschedulable=True)
    team.job("train")
    team.expect("train", "uncordons", detail="nodes_unavailable")
    team.patch("Node", node, spec={"unschedulable": False})
    team.runs("train")


def test_a_taint(team):
    queues_with_a_node(team, taints=[TAINT])
    team.job("train")
    team.expect("train", TAINT["key"], detail="node_taint")
    team.submit_again("train", tolerations=[TAINT | {"operator": "Exists"}])
    team.runs("train")


def test_a_pod_that_bypasses_the_queues_fills_the_node(team):
    node = queues_with_a_node(team, cpu=4)
    team.make("Pod", pod_spec(cpu=4, nodeName=node), "squatter")
    team.job("train")
    team.expect("train", "Stop the Pods that bypass the queues", detail="nodes_full")
    team.delete("Pod", "squatter")
    team.runs("train")


@pytest.mark.parametrize("fault", ["priority_class_missing", "pod_group_incomplete"])
def test_no_workload(team, fault):
    team.queues()
    if fault == "priority_class_missing":
        team.job("train", labels={f"{GROUP}/priority-class": team.name})
        team.unqueued(fault, "Have the WorkloadPriorityClass created")
        team.make("WorkloadPriorityClass", None, value=1)
    else:
        team.pod_group("train", "a")
        team.unqueued(fault, "Create the rest of its Pods")
        team.pod_group("train", "b")
    team.runs("train")
