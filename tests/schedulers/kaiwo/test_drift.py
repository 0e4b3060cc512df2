"""Objects that the spec lists and the cluster lacks, and never false ones."""

import pytest

from tests.schedulers.kaiwo.builders import (
    INSTALLED,
    KAIWO,
    KINDS,
    Rig,
    child,
    children,
    config,
    healthy,
    queue,
)

MISSING = "kaiwo_queue_config_missing_objects"
TEAM_A_QUEUE = child("LocalQueue", "fizz", "team-a")
WITH_TEAM_C = config(clusterQueues=[queue(namespaces=["team-a", "team-b", "team-c"])])


def test_a_sound_cluster_has_zeros():
    rig = Rig(healthy())
    assert rig.scrape().by(MISSING, "kind") == dict.fromkeys(KINDS, 0)
    assert rig.findings() == []


@pytest.mark.parametrize("item", children(), ids=lambda item: item["kind"])
def test_each_kind_is_missed_and_found_again(item):
    rig = Rig(healthy())
    rig.delete(item)
    assert rig.missing() == {item["kind"]: 1}
    [finding] = rig.findings()
    name = "/".join(reversed(item["metadata"].values()))
    assert finding.explanation.summary == f"It says READY, yet the cluster lacks {item['kind']} {name}."
    assert finding.attention == "action_needed"
    rig.put(item)
    assert rig.missing() == {}


def test_an_object_listed_twice_is_missed_once():
    rig = Rig([config(clusterQueues=[queue(namespaces=["a", "a"]), queue(namespaces=["a"])])])
    assert (rig.missing()["ClusterQueue"], rig.missing()["LocalQueue"]) == (1, 1)


def test_a_queue_without_namespaces_expects_no_local_queue():
    assert "LocalQueue" not in Rig([config(clusterQueues=[queue(namespaces=[])])]).missing()


def test_a_kind_that_was_never_listed_has_no_series():
    scrape = Rig([config(), TEAM_A_QUEUE], installed=[KAIWO]).scrape()
    assert scrape.by(MISSING, "kind") == {"LocalQueue": 1}
    assert scrape.series("kaiwo_queue_config_problems", problem="namespace_missing") == []


def test_a_namespace_outside_the_scope_is_not_missed():
    assert Rig([config()], INSTALLED, namespaces=("team-a", "elsewhere")).missing()["LocalQueue"] == 1


def test_an_unreadable_object_is_not_missing():
    rig = Rig(healthy())
    rig.put(child("Topology", "racks", spec={"levels": 3}))
    assert (rig.missing(), rig.problems()) == ({}, {})


def test_an_outage_keeps_the_last_answer_and_invents_none():
    rig = Rig(healthy())
    rig.delete(TEAM_A_QUEUE)
    assert rig.missing() == {"LocalQueue": 1}
    rig.local_queues.mark_down("", "refused")
    rig.put(WITH_TEAM_C)
    assert rig.missing() == {"LocalQueue": 1}, "team-c's may have been made since the cache went stale"
    rig.local_queues.mark_current("")
    assert rig.missing() == {"LocalQueue": 2}


def test_a_stale_spec_is_not_held_against_the_cluster():
    rig = Rig(healthy())
    assert rig.missing() == {}
    rig.kaiwo.configs.mark_down("", "refused")
    rig.delete(TEAM_A_QUEUE)
    assert rig.scrape().value(MISSING, kind="LocalQueue") == 0


def test_one_namespace_out_of_sight_does_not_hide_another():
    rig = Rig([config()], namespaces=("team-a", "team-b"))
    rig.local_queues.mark_down("team-b", "forbidden")
    assert rig.missing()["LocalQueue"] == 1
