"""How long a trouble has lasted, and when its series are withheld."""

import pytest

from kueue_exporter.kube.informer.objects import Health
from tests.engine.scene import Scene
from tests.engine.test_troubles import (
    AGAIN,
    BACKING_OFF,
    NO_FLAVOR,
    READY,
    RESERVED,
    STARTING,
    STRICT,
    lease,
    timeouts,
)
from tests.support.kueue import (
    FLAVORS,
    SHORT,
    TOO_BIG,
    admitted,
    at,
    cluster_queue,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.replay import incidents_of

DAY = 86400
BROKEN = cluster_queue(inactive=("FlavorNotFound", "references missing ResourceFlavor(s): private-words"))
UNCOVERED = pending(FLAVORS + "resource x unavailable in ClusterQueue")


@pytest.fixture
def start(monkeypatch):
    return lambda *objects, **options: Scene(
        monkeypatch, [local_queue(), cluster_queue(), *objects], **options
    )


def evicted(when):
    return workload("w", *admitted(), condition("Evicted", True, "Preempted", when=when))


def test_a_clock_starts_when_the_trouble_is_seen_however_old_the_object_is(start):
    scene = start(workload("w", *admitted()), now=DAY)
    scene.put(DAY + 100, workload("w", *RESERVED))
    assert scene.ages(DAY + 130) == {"stalled": 30}


def test_an_age_from_the_first_list_is_the_objects_own_and_is_withheld_for_a_minute(start):
    scene = start(workload("w", *RESERVED), now=DAY)
    assert scene.ages(DAY + 59) == {}
    assert scene.ages(DAY + 60) == {"stalled": DAY + 60}


def test_a_cleared_trouble_reads_zero_for_five_minutes(start):
    scene = start(workload("w", *RESERVED))
    scene.put(100, workload("w", *admitted()))
    assert (scene.ages(399), scene.scrape().value("trouble_workloads")) == ({"stalled": 0}, 0)
    assert not scene.scrape().series("trouble_oldest_info")
    assert scene.ages(400) == {}
    scene.put(500, workload("w", *RESERVED))
    assert scene.ages(510) == {"stalled": 10}


def test_a_stream_of_healthy_jobs_never_grows_old(start):
    scene = start()
    for step in range(20):
        scene.put(100 * step, workload(f"w{step}", *RESERVED), workload(f"w{step - 1}", *admitted()))
    assert scene.ages(1950) == {"stalled": 50}


def test_a_clock_goes_on_through_a_change_of_code_but_not_to_a_new_object(start):
    scene = start(workload("w", pending(TOO_BIG), gpus=8))
    scene.put(200, workload("w", pending(UNCOVERED["message"], when=200)))
    assert scene.ages(300) == {"need_action": 300}
    scene.put(400, workload("w", UNCOVERED, metadata={"uid": "another"}))
    assert scene.ages(410) == {"need_action": 10}


@pytest.mark.parametrize(("spell", "age"), [(299, 1000), (300, 100)])
def test_stuck_goes_on_through_a_short_spell_of_needing_action(start, spell, age):
    scene = start(workload("w", NO_FLAVOR))
    scene.put(900 - spell, workload("w", UNCOVERED))
    scene.go_to(900)
    scene.put(900, workload("w", NO_FLAVOR))
    assert scene.ages(1000)["stuck"] == age


def test_pods_not_ready_goes_on_through_its_eviction_until_the_pods_are_ready(start):
    scene = start(workload("w", *admitted(), STARTING))
    states = [
        workload("w", *admitted(), STARTING, condition("Evicted", True, "PodsReadyTimeout", when=1000)),
        workload("w", *BACKING_OFF, STARTING, status=timeouts(1)),
        workload("w", *RESERVED, AGAIN[-1], STARTING, status=timeouts(1)),
        workload("w", *admitted(1030), AGAIN[-1], STARTING, status=timeouts(1)),
    ]
    for now, state in zip(range(1000, 1040, 10), states, strict=True):
        scene.put(now, state)
        assert scene.ages()["pods_not_ready"] == now
    scene.put(1100, workload("w", *AGAIN, READY))
    assert scene.ages()["pods_not_ready"] == 0


def test_a_broken_queue_has_one_clock_while_its_jobs_come_and_go(start):
    scene = start(workload("first", pending(SHORT)), local_queue(namespace="other"))
    scene.put(100, BROKEN)
    scene.put(200, workload("second", namespace="other", created=200))
    scene.put(250, workload("first"), event="DELETED")
    scene.go_to(400)
    assert scene.scrape().by("trouble_seconds", "namespace", trouble="broken") == {"ml": 0, "other": 300}


def test_an_outage_withholds_the_series_and_the_clock_goes_on(start):
    scene = start(evicted(0))
    scene.lose(1000)
    assert (scene.ages(1200), scene.scrape().series("trouble_workloads")) == ({}, [])
    assert scene.rows()["w"]["trouble"] == "holding_quota"
    scene.reconnect(1300)
    assert scene.ages() == {}, "it was last seen at 0 s, and came due unseen"
    assert scene.ages(1420) == {"holding_quota": 1420}


def test_a_trouble_that_was_due_before_an_outage_is_back_at_once(start):
    scene = start(evicted(0))
    scene.go_to(1000)
    scene.lose(1001)
    scene.reconnect(1300)
    assert scene.ages() == {"holding_quota": 1300}


def test_two_faults_on_either_side_of_an_outage_are_not_one(start):
    scene = start(evicted(0))
    scene.go_to(100)
    scene.lose(101)
    scene.reconnect(3000, evicted(2990))
    assert scene.ages(3200) == {"holding_quota": 200}


def test_without_the_queues_only_what_a_workload_shows_by_itself_is_reported(start):
    scene = start(workload("lost", pending(SHORT), queue="gone"), workload("w", *admitted(), STARTING))
    scene.go_to(400)
    scene.lose(401, "LocalQueue")
    ages = scene.ages(500)
    assert ("need_action" in ages, ages["pods_not_ready"]) == (False, 500)
    scene.reconnect(600)
    assert scene.ages()["need_action"] == 600


def test_a_page_counts_from_the_edit_of_the_quota_and_not_from_the_old_head(start):
    shrunk = cluster_queue(gpus=1, queueingStrategy="StrictFIFO")
    shrunk["metadata"]["managedFields"] = [{"time": at(DAY - 30)}, {"subresource": "status", "time": at(DAY)}]
    jobs = workload("head", pending(TOO_BIG), gpus=8), workload("behind", created=1)
    assert start(shrunk, *jobs, now=DAY).ages(DAY + 60)["blocked"] == 90
    assert start(STRICT, *jobs, now=DAY).ages(DAY + 60)["blocked"] == DAY + 59


def test_a_page_does_not_count_from_before_a_deletion_that_has_no_time(start):
    scene = start(local_queue(cluster_queue="gone"), workload("w", pending(SHORT)), now=DAY)
    assert scene.ages(DAY + 60) == {"broken": 60}


def test_kueue_is_not_blamed_for_an_outage_that_kept_it_out_too(start):
    scene = start(lease(0))
    assert scene.ages(15) == {}
    scene.go_to(60)
    scene.lose(61)
    scene.reconnect(3000)
    assert scene.ages(3119) == {}
    assert scene.ages(3120) == {"controller_down": 3060}


def test_the_oldest_is_named_with_a_summary_that_quotes_no_message(start):
    scene = start(BROKEN, workload("old", metadata=owned_by("train")))
    scene.put(50, workload("new"))
    [info] = scene.scrape().series("trouble_oldest_info")
    expected = {
        "workload": "old",
        "owner_kind": "Job",
        "owner_name": "train",
        "reason": "queue_flavor_missing",
    }
    assert info.labels.items() >= (expected | {"summary": "ClusterQueue team is broken."}).items()


def test_the_trouble_series_keep_to_the_cardinality_limits(start):
    flood = [
        item
        for name in map(str, range(30))
        for item in (local_queue(name, "noisy", f"cq-{name}"), workload(name, namespace="noisy", queue=name))
    ]
    scrape = start(*flood, workload("w", NO_FLAVOR), max_groups=5, max_named_workloads=2).scrape()
    assert scrape.by("trouble_workloads", "namespace", "cluster_queue") == {
        ("noisy", "__other__"): 30,
        ("ml", "team"): 1,
    }
    assert set(scrape.by("trouble_oldest_info", "namespace")) == {"noisy", "ml"}


def test_stalled_groups_past_the_limit_are_folded_and_keep_the_oldest_age(start):
    scene = start(max_groups=2)
    for n in range(5):
        scene.cluster.apply("ADDED", local_queue(f"q{n}", "ml", "team"))
        scene.cluster.apply("ADDED", workload(f"w{n}", queue=f"q{n}"))
        scene.ages(100 + 10 * n)
    assert scene.ages(200) == {"stalled": 100}
    assert scene.scrape().total("trouble_workloads", trouble="stalled") == 5


def test_reading_changes_nothing(start):
    def play(read):
        scene = start(workload("w", pending(SHORT)))
        scene.put(0, workload("w", *RESERVED))
        scene.now = 50
        read(scene)
        ages, lines = scene.ages(100), scene.scrape().text.splitlines()
        # Those count real seconds.
        return ages, [line for line in lines if "seconds_total" not in line and "cpu_seconds" not in line]

    assert play(lambda scene: (scene.scrape(), scene.rows(), incidents_of(scene.exporter))) == play(
        lambda _: None
    )


@pytest.mark.parametrize("unlisted", ["LocalQueue", "ClusterQueue"])
@pytest.mark.parametrize(
    ("conditions", "troubles"),
    [
        ([pending("ClusterQueue team is inactive", "Inadmissible")], set()),
        ([pending("LocalQueue main is inactive", "Inadmissible")], set()),
        ([], set()),
        ([UNCOVERED], {"need_action"}),
    ],
)
def test_queues_that_were_never_listed_may_be_stopped(start, unlisted, conditions, troubles):
    scene = start(workload("w", *conditions))
    for store in scene.exporter.stores.wanted():
        if store.resource.kind == unlisted:
            store.health = {namespace: Health() for namespace in store.health}
            store.mark_down("", "the server is away")
    assert {trouble for trouble, age in scene.ages(3600).items() if age} == troubles


def test_queues_that_may_never_be_listed_do_not_silence_a_stuck_job(start):
    scene = start(workload("w", pending("ClusterQueue team is inactive", "Inadmissible")))
    for store in scene.exporter.stores.wanted():
        if store.resource.kind == "ClusterQueue":
            store.health = {namespace: Health() for namespace in store.health}
            store.mark_down("", "no permission")
            store.health[""].refused = True
    assert any(scene.ages(3600).values())
