"""The status, since when, and the count of failures."""

import time

import pytest

from kueue_exporter.base.steps import run_at_once
from kueue_exporter.base.times import format_time
from tests.schedulers.kaiwo.builders import Rig, config, status_owner


def relisted(before, after):
    """The change happens while nothing watches."""
    rig = Rig(before)
    configs = rig.kaiwo.configs
    Rig(after).cluster.relist(configs)
    return rig


@pytest.mark.parametrize(("written", "status"), [("FAILED",) * 2, (None, "UNKNOWN"), ("BUSY", "UNKNOWN")])
def test_one_status_is_1_and_the_others_0(written, status):
    values = Rig([config(written)]).scrape().by("kaiwo_queue_config_status", "status")
    assert values == {"READY": 0, "FAILED": 0, "UNKNOWN": 0} | {status: 1}


@pytest.mark.parametrize(
    ("before", "after", "failures"),
    [
        ([config("READY", 100)], config("FAILED", 200), 1),
        ([config("FAILED", 100)], config("FAILED", 200), 1),
        ([config("FAILED", 100)], config("FAILED", 100), 0),
        ([config("FAILED")], config("FAILED"), 0),
        ([config("FAILED", 100)], config("FAILED", 100, metadata={"uid": "another"}), 1),
        ([config("READY", 100)], config("READY", 200), 0),
        ([], config("FAILED", 200), 1),
    ],
)
def test_a_relist_counts_only_a_new_failure(before, after, failures):
    assert relisted(before, [after]).failures() == failures


def test_a_watched_write_that_stays_failed_is_no_entry():
    rig = Rig([config("FAILED", 100)])
    rig.put(config("FAILED", 200))
    assert rig.failures() == 0


def test_the_count_outlives_the_config():
    rig = Rig([config()])
    rig.put(config("FAILED"))
    rig.delete(config("FAILED"))
    assert rig.series() == []
    rig.put(config())
    assert rig.failures() == 1


def test_since_comes_from_the_first_owner_of_the_status_field():
    owners = [
        status_owner(100, subresource=""),
        status_owner(200, fieldsV1={"f:status": {"f:conditions": {}}}),
        status_owner(400),
        status_owner(300),
    ]
    assert Rig([config(metadata={"managedFields": owners})]).since() == 300


def test_a_config_without_a_status_has_been_unknown_since_it_was_made():
    assert Rig([config(None, metadata={"creationTimestamp": format_time(500)})]).since() == 500


def test_without_managed_fields_since_is_when_the_status_was_first_seen(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    rig = Rig([config("FAILED")])
    monkeypatch.setattr(time, "time", lambda: 2000)
    rig.put(config("FAILED", clusterQueues=[]))
    assert rig.since() == 1000
    assert rig.findings()[0].since is None, "a guess is not shown to people as an age"
    rig.put(config("READY"))
    assert rig.since() == 2000


def test_the_other_kinds_are_watched_only_while_kaiwo_is_installed():
    rig = Rig(installed=[])
    assert (rig.watched(), rig.series()) == ((rig.kaiwo.configs,), [])
    rig.put(config())
    first = rig.watched()
    plurals = ["kaiwoqueueconfigs", "resourceflavors", "topologies", "workloadpriorityclasses", "namespaces"]
    assert [store.resource.plural for store in first] == plurals
    assert rig.watched() == first

    run_at_once(rig.kaiwo.configs.mark_not_installed(""))
    assert (rig.watched(), rig.series()) == ((rig.kaiwo.configs,), [])
    rig.put(config())
    assert rig.watched() == first
