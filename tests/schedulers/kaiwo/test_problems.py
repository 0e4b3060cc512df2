"""Faults that can be proved, and how they are put to people."""

import pytest

from kueue_exporter.schedulers.kaiwo.problems import Problem
from tests.schedulers.kaiwo.builders import Rig, config, healthy, levels, namespace, queue

BORROWING = {"borrowingLimit": "0"}
FLAVOR = {"name": "mi300x"}
CASES = [
    ("empty_topology_name", "topologies[0]", {"topologies": [{"metadata": {}, "spec": levels()}]}),
    ("invalid_name", "resourceFlavors[1]", {"resourceFlavors": [FLAVOR, {"name": "Not_Valid"}]}),
    ("invalid_name", "clusterQueues[0]", {"clusterQueues": [queue("a" * 254)]}),
    ("invalid_name", "workloadPriorityClasses[0]", {"workloadPriorityClasses": [{"value": 1}]}),
    ("namespace_missing", "ghost", {"clusterQueues": [queue(namespaces=["ghost"]), queue("b", ["ghost"])]}),
    ("namespace_terminating", "leaving", {"clusterQueues": [queue(namespaces=["leaving"])]}),
    ("borrowing_limit_without_cohort", "fizz", {"clusterQueues": [queue(quota=BORROWING)]}),
    ("lending_limit_without_cohort", "fizz", {"clusterQueues": [queue(quota={"lendingLimit": 1})]}),
    ("covered_resource_without_quota", "fizz", {"clusterQueues": [queue(quota={"name": "cpus"})]}),
    (
        "topology_levels_changed",
        "racks",
        {"topologies": [{"metadata": {"name": "racks"}, "spec": levels("block", "rack")}]},
    ),
    (
        "topology_flavor_without_labels",
        "bare",
        {"resourceFlavors": [FLAVOR, {"name": "bare", "topologyName": "racks"}]},
    ),
    ("flavor_undefined", "typo", {"clusterQueues": [queue(flavor="typo")]}),
]


def rig_with(changed):
    return Rig([*healthy(), namespace("leaving", deletionTimestamp="2026-01-01T00:00:00Z"), changed])


def test_a_sound_config_has_a_zero_for_every_problem():
    assert Rig(healthy()).scrape().by("kaiwo_queue_config_problems", "problem") == dict.fromkeys(Problem, 0)


@pytest.mark.parametrize(("problem", "culprit", "spec"), CASES, ids=[case[0] for case in CASES])
def test_a_problem_is_counted_and_its_culprit_named(problem, culprit, spec):
    rig = rig_with(config(**spec))
    assert rig.problems() == {problem: 1}
    assert rig.findings()[0].explanation.summary.endswith(f": {culprit}.")
    rig.put(config())
    assert rig.problems() == {}


def reordered_quotas():
    entry = queue()
    [group] = entry["spec"]["resourceGroups"]
    group["coveredResources"].insert(0, "memory")
    group["flavors"][0]["resources"].append({"name": "memory", "nominalQuota": "1Gi"})
    return entry


@pytest.mark.parametrize(
    "spec",
    [
        {"clusterQueues": [queue(cohort="all", quota=BORROWING)]},
        {"clusterQueues": [reordered_quotas()]},
        {"resourceFlavors": [FLAVOR | {"topologyName": "racks"}]},
        {"clusterQueues": None, "topologies": None},
    ],
)
def test_what_kaiwo_copes_with_is_no_problem(spec):
    rig = rig_with(config(**spec))
    assert (rig.status(), rig.problems()) == ("READY", {})


def test_failed_is_explained_by_its_problems():
    failed, drift = rig_with(config("FAILED", 100, clusterQueues=[queue(namespaces=["ghost"])])).findings()
    assert failed.explanation.summary == "It is FAILED. A listed namespace does not exist: ghost."
    assert (failed.attention, failed.since) == ("action_needed", 100)
    assert "Create the namespace" in failed.explanation.advice
    assert (drift.explanation.summary, drift.attention) == (
        "The cluster lacks LocalQueue ghost/fizz.",
        "waiting",
    )


def test_failed_is_not_blamed_on_a_problem_that_kaiwo_does_not_notice():
    failed, flavor = rig_with(config("FAILED", clusterQueues=[queue(flavor="typo")])).findings()
    assert failed.explanation.summary == "It is FAILED. Nothing that the exporter can see explains it."
    assert "typo" in flavor.explanation.summary


def test_names_from_the_spec_are_made_short_and_printable():
    hostile = [f"\x1b[2J{number}" + "x" * 5000 for number in range(50)]
    for finding in rig_with(config(clusterQueues=[queue(namespaces=hostile)])).findings():
        assert finding.explanation.summary.isprintable()
        assert len(finding.explanation.summary) < 1500
        assert "and 45 more" in finding.explanation.summary
