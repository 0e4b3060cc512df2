"""PodGroups get the details that Workloads get."""

import pytest

from tests.schedulers.kai.builders import (
    GPU,
    NO_QUEUE,
    pod_group,
    pod_group_rows,
    refusal,
    started_kai,
)
from tests.support.pods import node, pod, running, unschedulable, waiting

NO_ROOM = refusal(
    {"reason": "PodSchedulingErrors", "message": "1 node(s) didn't have enough resources: GPUs"}
)
PLACED = pod_group(namespace="ml", allocated={GPU: "1"})
WAITS = pod_group(NO_ROOM, namespace="ml")


def member(status, on="", **spec):
    return pod("p", status, on, None, metadata={"annotations": {"pod-group-name": "pg"}}, **spec)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([PLACED, member(running(), "n1")], (None, None, "none")),
        (
            [PLACED, member(waiting("ErrImagePull"), "n1")],
            ("pods_not_ready", "image_pull_failed", "action_needed"),
        ),
        (
            [WAITS, member(unschedulable(), nodeSelector={"pool": "typo"})],
            (None, "no_matching_node", "action_needed"),
        ),
        (
            [WAITS, member(unschedulable()), pod("a", running(), "n1", gpus=4)],
            (None, "nodes_full", "waiting"),
        ),
        (
            [pod_group(refusal(NO_QUEUE), namespace="ml"), member(unschedulable(), gpus=8)],
            (None, None, "action_needed"),
        ),
    ],
)
def test_pods_and_nodes_add_a_detail_whenever_they_arrive(objects, expected):
    exporter, cluster = started_kai(objects[0])
    for item in (*objects[1:], node("n1")):
        cluster.apply("ADDED", item)
        row = pod_group_rows(exporter)["ml", "pg"]
    assert (row["cause"], row["detail"], row["attention"]) == expected
    assert row["pods"]["expected"] == 1
