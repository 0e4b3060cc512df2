"""Evidence that stock advice must not overrule, each kind beside its nearest neighbour."""

import json
import re

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.nodes.test_observations import FORGE, NOW, RUNS, result_of, row_in, thing, warning
from tests.support.kueue import GPU, at
from tests.support.pods import (
    admitted_job,
    batch_job,
    ended,
    event,
    node,
    pod,
    running,
    unschedulable,
    waiting,
)
from tests.support.programs import DATA

CASES = DATA / "cases/first-sight"
ELSEWHERE = pod("p", unschedulable(), nodeSelector={"pool": "h100"})
MISMATCH = 'incompatible with nodepool "web", incompatible requirements, key pool'


@pytest.mark.parametrize(
    "case", json.loads((CASES / "index.json").read_text()), ids=lambda case: case["name"]
)
def test_a_public_report_is_explained(case):
    source = ["-f", str(CASES / f"{case['name']}.json"), "--at", case["at"], "-o", "json"]
    answer = CliRunner().invoke(main, ["explain", case["row"], "-n", case["namespace"], *source])
    [row] = json.loads(answer.stdout)["workloads"]
    assert row["attention"] == case["attention"]
    assert re.search(case["says"], f"{row['summary']} {row['advice']}")


@pytest.mark.parametrize(
    ("reason", "source", "message", "has_a_pool"),
    [
        ("NotTriggerScaleUp", "cluster-autoscaler", "1 Insufficient cpu, 2 node(s) didn't match", True),
        ("NotTriggerScaleUp", "cluster-autoscaler", "2 node(s) didn't match", False),
        ("FailedScheduling", "karpenter", f"{MISMATCH}; no instance type has enough resources", True),
        ("FailedScheduling", "karpenter", MISMATCH, False),
    ],
)
def test_labels_are_not_blamed_where_the_autoscaler_has_such_a_pool(reason, source, message, has_a_pool):
    row = row_in(result_of([ELSEWHERE, event(reason, "Pod/p", message, NOW - 30, source=source)]))
    assert ("no node has the label" not in row["summary"]) is has_a_pool


def stopping(grace_ends):
    gone = {"deletionTimestamp": at(grace_ends), "deletionGracePeriodSeconds": 120}
    return pod("old", running(), "n1", job=None, gpus=4, metadata=gone)


JUST_ADMITTED = [admitted_job(when=NOW - 20), pod("p", unschedulable(when=NOW - 20), created=NOW - 20)]


@pytest.mark.parametrize(
    ("stuck", "words", "healthy"),
    [
        ([pod("p", ended(0, 100), "n1")], "has not finished", [pod("p", ended(0, NOW - 60), "n1")]),
        ([*JUST_ADMITTED, stopping(NOW - 60)], "still Terminating", [*JUST_ADMITTED, stopping(NOW + 60)]),
        (
            [FORGE, RUNS, thing("Forge"), thing("Anvil", "a", ("train", "Forge"), {"suspend": True})],
            "Anvil a is suspended",
            [FORGE, RUNS, thing("Forge"), thing("Anvil", "a", ("train", "Forge"))],
        ),
    ],
)
def test_health_is_proved(stuck, words, healthy):
    row = row_in(result_of(stuck))
    assert row["attention"] == "unknown" and words in row["summary"]
    assert row_in(result_of(healthy))["attention"] in ("none", "waiting")


def test_pods_that_a_kubelet_rejects_did_not_crash():
    rejected = {"phase": "Failed", "reason": f"OutOf{GPU}", "message": "Node didn't have enough resource"}
    row = row_in(result_of([pod(f"p{turn}", rejected, "n1", created=turn * 10) for turn in range(3)]))
    assert row["detail"] == "unexplained" and "on node n1 reports OutOf" in row["summary"]


@pytest.mark.parametrize(("last", "incidents"), [("port 7 is down", 1), ("no such partition", 2)])
def test_the_same_warning_on_the_pods_of_several_jobs_is_one_incident(last, incidents):
    objects = [node("n2")]
    for name, on, said in (
        ("train", "n1", "port 1 is down"),
        ("tune", "n2", "port 2 is down"),
        ("eval", "n1", last),
    ):
        objects += [admitted_job(name), batch_job(name), pod(f"{name}-0", waiting(), on, job=name)]
        objects.append(warning("FabricRefused", f"Pod/{name}-0", said))
    found = [each for each in result_of(objects).incidents.found if each.idle]
    assert len(found) == incidents and sum(each.idle for each in found) == 3000
