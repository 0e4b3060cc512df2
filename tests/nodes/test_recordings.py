"""What the real kube-scheduler and Kueue did, and the shapes of public reports."""

import dataclasses
import json

import pytest

from kueue_exporter.base.times import parse_time
from kueue_exporter.present.rows import unqueued_rows
from tests.engine.scene import Scene
from tests.support.kueue import GPU, T0, rows_of
from tests.support.pods import SECRET, assert_true_to_the_ground
from tests.support.replay import GROUND_RECORDINGS, events, incidents_of, load_json, snapshot, truth

LATER = parse_time("2026-12-25T18:20:00Z") - T0


def scene_of(monkeypatch, objects):
    return Scene(monkeypatch, objects, LATER, installed=())


def check(scene, recording):
    unqueued = list(map(dataclasses.asdict, unqueued_rows(scene.exporter.evaluate(), None)))
    assert_true_to_the_ground(rows_of(scene.exporter), unqueued, truth(recording))


@pytest.mark.parametrize("recording", GROUND_RECORDINGS)
def test_the_snapshot_matches_the_truth(monkeypatch, recording):
    scene = scene_of(monkeypatch, snapshot(recording))
    check(scene, recording)
    assert SECRET not in json.dumps(scene.rows()) + scene.scrape().text


@pytest.mark.parametrize("recording", GROUND_RECORDINGS)
def test_the_events_match_the_truth_and_no_healthy_job_ever_asks_for_attention(monkeypatch, recording):
    scene = scene_of(monkeypatch, [])
    for event in events(f"{recording}/events.jsonl.gz"):
        scene.cluster.apply(event["type"], event["object"])
        healthy = [
            key for key in scene.exporter.evaluate().kueue.groups if key.namespace == "healthy" and key.detail
        ]
        assert all(key.attention == "waiting" for key in healthy)
    check(scene, recording)


def test_each_root_is_one_incident_for_whoever_can_fix_it(monkeypatch):
    scene = scene_of(monkeypatch, snapshot("ground-v0.19.2"))
    incidents = {str(each.subject): each for each in incidents_of(scene.exporter).worst}
    expected = {
        "Pod clinging/victim-m9xbg": ("pods_stuck_terminating", "platform", 2),
        "ResourceFlavor oversold": ("quota_exceeds_hardware", "platform", 1),
        "Node lost-1": ("node_lost", "platform", 1),
        "Image broken/registry.example/trainer:2.4.1": ("pods_not_ready", "team", 1),
        "Workload fragmented/job-whole-node-8c4f1": ("pods_not_ready", "team", 0),
        "Job unqueued/bad-priority": ("jobs_without_workload", "team", 0),
    }
    assert {
        name: (incidents[name].trouble, incidents[name].audience, incidents[name].affected)
        for name in expected
    } == expected
    assert not [name for name in incidents if "usurper" in name or "healthy" in name]


def test_the_series_count_details_unqueued_jobs_and_hardware(monkeypatch):
    scrape = scene_of(monkeypatch, snapshot("ground-v0.19.2")).scrape()
    assert scrape.by("workloads_by_detail", "namespace", detail="nodes_full") == dict.fromkeys(
        ("oversold", "squatted", "clinging"), 1
    )
    assert scrape.by("unqueued_jobs", "detail") == {"pod_group_incomplete": 1, "priority_class_missing": 1}
    assert scrape.by("flavor_allocatable", "state", flavor="lost", resource=GPU) == {
        "usable": 4,
        "cordoned": 0,
        "not_ready": 4,
    }
    assert scrape.value("flavor_allocatable", flavor="cordoned", resource=GPU, state="cordoned") == 8


REPORTS = {
    "fragmented-gpus": ("job-whole-node-2b", "nodes_fragmented", "Other jobs wait for quota"),
    "image-pull": ("job-typo-1a", "image_pull_failed", "the image registry.example/train:1"),
    "tas-tainted-node-loop": ("job-pinned-1a", "node_taint", "pinned to node-1"),
    "elastic-ray-gated": ("raycluster-serve-2c", "pods_gated", "kueue.x-k8s.io/elastic-job"),
    "provreq-second-pass": ("job-last-1a", None, "second pass"),
    "no-workload-priority-class": ("sweep", "priority_class_missing", "lowest, which does not exist"),
    "pod-group-too-few": ("ring", "pod_group_incomplete", "1 of 3"),
}


@pytest.mark.parametrize("report", REPORTS)
def test_a_public_report_reads_as_it_should(monkeypatch, report):
    scene = scene_of(monkeypatch, load_json(f"cases/reports/{report}.json")["items"])
    rows = scene.rows() | {
        row.name: dataclasses.asdict(row) for row in unqueued_rows(scene.exporter.evaluate(), None)
    }
    name, detail, words = REPORTS[report]
    assert (rows[name]["detail"], words in rows[name]["summary"]) == (detail, True)
    others = {row["detail"] for other, row in rows.items() if other != name}
    assert others <= {None, "quota_in_use"}
    assert "nodes" not in rows[name]["advice"] or report != "provreq-second-pass"
