"""What a running KAI wrote, against how each job was set up."""

import time

import pytest

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.rows import make_row
from tests.schedulers.kai.builders import INSTALLED
from tests.support.replay import events, feed, incidents_of, load_json, scrape_of

TRUTH = load_json("recordings/kai/truth.json")
EVENTS = events("kai/events.jsonl.gz")
OF_KUBERNETES = [("", "Pod"), ("", "Node"), ("", "Event")]


def played(monkeypatch, moment, without=()):
    end = TRUTH["moments"][moment]["t"]
    monkeypatch.setattr(time, "time", lambda: TRUTH["started_at"] + end)
    exporter = Exporter(Settings())
    cluster = feed(exporter, installed=INSTALLED + [kind for kind in OF_KUBERNETES if kind[1] not in without])
    for event in EVENTS:
        if event["t"] <= end and event["object"]["kind"] not in without:
            cluster.apply(event["type"], event["object"])
    result = exporter.evaluate()
    return exporter, {job.owner_name: make_row(result, job) for job in result.kai.in_namespace(None)}


@pytest.mark.parametrize("moment", TRUTH["moments"])
def test_each_job_and_the_platform_read_as_they_were_set_up(monkeypatch, moment):
    (exporter, rows), truth = played(monkeypatch, moment), TRUTH["moments"][moment]

    def reading(row, expected):
        words = f"{row.summary} {row.advice}"
        found = {key: getattr(row, key, None) for key in expected}
        if "mentions" in expected:
            found["mentions"] = expected["mentions"] if expected["mentions"] in words else words
        return found

    assert {name: reading(rows[name], each) for name, each in truth["jobs"].items()} == truth["jobs"]
    # A trouble's age is withheld for a minute after a first list.
    monkeypatch.setattr(time, "time", lambda: TRUTH["started_at"] + truth["t"] + 61)
    ages = scrape_of(exporter).by("trouble_seconds", "trouble")
    assert [name for name in ages if "pod_groups" not in name] == truth["platform_troubles"]
    assert not [row.advice for row in rows.values() if "flavor" in row.advice]
    assert "not-a-real-secret" not in repr(rows)


def test_without_pods_and_nodes_no_job_that_only_waits_looks_stuck_and_no_fault_is_dropped(monkeypatch):
    _, rows = played(monkeypatch, "faults", without=("Pod", "Node"))
    jobs = TRUTH["moments"]["faults"]["jobs"]
    waiting = {name for name, each in jobs.items() if each["attention"] == "waiting"}
    # Only the Nodes tell a fragmented topology from one that is too small.
    assert {name for name in waiting if rows[name].attention != "waiting"} == {"zones-fragmented"}
    faults = {name for name, each in jobs.items() if each["attention"] in ("action_needed", "unknown")}
    assert {name for name in faults if rows[name].attention == "none"} == {"bad-image"}
    assert "labels and taints" in rows["wrong-selector"].advice


def test_a_dead_scheduler_is_the_first_incident_and_holds_up_those_that_wait(monkeypatch):
    exporter, rows = played(monkeypatch, "scheduler-down")
    first = incidents_of(exporter).worst[0]
    assert (first.trouble, first.subject.name) == ("kai_scheduler_down", "kai-scheduler-default")
    assert first.affected == sum(row.detail == "controller_down" for row in rows.values()) > 0
