"""What the real controller did, played through the cache."""

import pytest

from kueue_exporter.base.times import parse_time
from tests.schedulers.kaiwo.builders import Rig, namespace
from tests.support.programs import DATA
from tests.support.replay import events

FAILURES = {
    "healthy": 0,
    "cq-delete-cycles-unfixed": 3,
    "cq-delete-cycles-fixed": 0,
    "cq-delete-untriggered-fixed": 0,
    "empty-topology-unfixed": 1,
    "empty-topology-upgrade": 1,
    "missing-namespace-fixed": 1,
    "invalid-clusterqueue-fixed": 1,
    "drift-fixed": 2,
}
END = 1000


def played(recording, until=END):
    # The recordings hold no Namespaces. These two existed.
    rig = Rig([namespace("team-a"), namespace("team-b")])
    for event in events(f"kaiwo/{recording}.jsonl"):
        if event["t"] <= until:
            rig.cluster.apply(event["type"], event["object"])
    return rig


def test_every_recording_is_played():
    assert {path.stem for path in (DATA / "recordings/kaiwo").iterdir()} == set(FAILURES)


@pytest.mark.parametrize(("recording", "failures"), FAILURES.items())
def test_each_entry_into_failed_is_counted_with_no_scrape_between(recording, failures):
    assert played(recording).failures() == failures


NOTHING_MADE = {
    "ClusterQueue": 2,
    "LocalQueue": 2,
    "ResourceFlavor": 1,
    "Topology": 1,
    "WorkloadPriorityClass": 1,
}
BROKEN_QUEUE = {"ClusterQueue": 1, "LocalQueue": 1}


@pytest.mark.parametrize(
    ("recording", "second", "status", "missing", "problems"),
    [
        ("healthy", 0.5, "UNKNOWN", NOTHING_MADE, {}),
        ("healthy", END, "READY", {}, {}),
        ("cq-delete-cycles-unfixed", 9, "READY", {"ClusterQueue": 1, "LocalQueue": 2}, {}),
        ("cq-delete-cycles-unfixed", 10.94, "FAILED", {"LocalQueue": 2}, {}),
        ("cq-delete-cycles-unfixed", END, "READY", {}, {}),
        ("cq-delete-cycles-fixed", 9, "READY", {"LocalQueue": 2}, {}),
        ("cq-delete-cycles-fixed", END, "READY", {}, {}),
        ("cq-delete-untriggered-fixed", 7, "READY", {}, {}),
        ("cq-delete-untriggered-fixed", 8, "READY", {"LocalQueue": 2}, {}),
        ("cq-delete-untriggered-fixed", 104, "READY", {"LocalQueue": 2}, {}),
        ("cq-delete-untriggered-fixed", END, "READY", {}, {}),
        ("empty-topology-unfixed", END, "FAILED", {}, {"empty_topology_name": 1}),
        ("empty-topology-upgrade", 9, "FAILED", {}, {"empty_topology_name": 1}),
        ("empty-topology-upgrade", END, "READY", {}, {}),
        ("missing-namespace-fixed", 8, "READY", {}, {}),
        ("missing-namespace-fixed", 70, "FAILED", {"LocalQueue": 1}, {"namespace_missing": 1}),
        ("invalid-clusterqueue-fixed", 70, "FAILED", BROKEN_QUEUE, {"borrowing_limit_without_cohort": 1}),
        ("invalid-clusterqueue-fixed", END, "READY", {}, {}),
        ("drift-fixed", 40, "READY", {"LocalQueue": 1}, {}),
        ("drift-fixed", 51, "READY", {}, {}),
        ("drift-fixed", 54, "READY", {}, {"flavor_undefined": 1}),
        ("drift-fixed", 57, "FAILED", {}, {"flavor_undefined": 1, "topology_levels_changed": 1}),
        ("drift-fixed", END, "READY", {}, {}),
    ],
)
def test_turning_points(recording, second, status, missing, problems):
    rig = played(recording, second)
    assert (rig.status(), rig.missing(), rig.problems()) == (status, missing, problems)


def test_creating_the_namespace_ends_the_problem():
    rig = played("missing-namespace-fixed")
    rig.put(namespace("ghost"))
    assert (rig.status(), rig.missing(), rig.problems(), rig.findings()) == ("READY", {}, {}, [])


def test_a_config_of_another_name_is_ignored_and_has_no_drift():
    rig = played("drift-fixed")
    assert (rig.status("other"), rig.problems("other")) == ("UNKNOWN", {"ignored_name": 1})
    assert rig.scrape().series("kaiwo_queue_config_missing_objects", name="other") == []
    assert [str(finding.subject) for finding in rig.findings()] == ["KaiwoQueueConfig other"]


def test_a_restart_reports_the_same_since_and_no_new_failure():
    recorded = [event["object"] for event in events("kaiwo/empty-topology-unfixed.jsonl")]
    watching, restarted = played("empty-topology-unfixed"), Rig(recorded)
    assert watching.since() == restarted.since() == parse_time("2026-12-25T10:22:06Z")
    assert (restarted.status(), restarted.failures()) == ("FAILED", 0)
