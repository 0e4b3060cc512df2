"""Waits that do not end by themselves, each beside the nearest that does."""

import pytest

from tests.engine.scene import Scene
from tests.support import pods
from tests.support.kueue import KINDS, SHORT, condition, owned_by, pending
from tests.support.waiting import HOUR, answers_of, finished, running, team, waiting

OLD, NEW = ("ReplicaSet", "llm-f4df69d46"), ("ReplicaSet", "llm-76bcdcd98c")
WAITS = ("quota_in_use", "waiting")


@pytest.fixture
def scene(monkeypatch):
    def load(*objects, gpus=8, now=0, **spec):
        installed = [*KINDS, ("", "Pod")]
        return Scene(monkeypatch, [*team("ml", gpus, **spec), *objects], now=now, installed=installed)

    return load


def part(name, owner, gpus, runs, *conditions, since=-HOUR, status=None, **metadata):
    """A Pod, with the Workload that Kueue makes for it."""
    metadata |= {"labels": {"kueue.x-k8s.io/managed": "true"}}
    metadata |= owned_by(owner[1], owner[0], "v1") if owner else {}
    parts, own = (
        {"job": None, "gpus": gpus, "created": since, "metadata": metadata},
        owned_by(name, "Pod", "v1"),
    )
    if not runs:
        job = waiting(name, "ml", gpus, since, pending(SHORT, when=since), metadata=own)
        return [pods.pod(name, {"phase": "Pending"}, **parts), job]
    job = running(name, "ml", gpus, since, *conditions, metadata=own)
    return [pods.pod(name, status or pods.running(since), "n1", **parts), job]


def reading(cluster, name):
    row = answers_of(cluster.exporter)[name]
    return row["detail"], row["attention"]


def rollout(since=-HOUR, **second):
    return [
        *part("a", OLD, 4, True),
        *part("b", OLD, 4, True, **second),
        *part("c", NEW, 4, False, since=since),
    ]


def test_a_rolling_update_that_waits_for_its_own_old_pods(scene):
    cluster = scene(*rollout())
    row = answers_of(cluster.exporter)["c"]
    assert (row["detail"], row["attention"], row["start"]) == ("quota_held_by_owner", "action_needed", None)
    assert "The old Pods of its own Deployment llm hold 8 nvidia.com/gpu" in row["summary"]
    assert "maxUnavailable" in row["advice"]
    assert cluster.ages(120)["need_action"] >= 300


@pytest.mark.parametrize(
    ("objects", "gpus"),
    [
        pytest.param(rollout(since=-10), 8, id="just begun"),
        pytest.param(rollout(**pods.deleted(-5)), 8, id="an old Pod is stopping"),
        pytest.param([*rollout(), running("other", "ml", 4)], 12, id="a job will end"),
        pytest.param(
            [*rollout(), *part("d", NEW, 4, True, status=pods.running(-HOUR, ready=False))],
            12,
            id="a new Pod is getting ready",
        ),
        pytest.param(
            [*rollout(), *part("d", NEW, 4, True, since=-120)], 12, id="a new Pod has just got ready"
        ),
    ],
)
def test_a_rolling_update_that_goes_on(scene, objects, gpus):
    assert reading(scene(*objects, gpus=gpus), "c") == WAITS


def test_a_rolling_update_can_borrow_once_the_lenders_job_ends(scene):
    lender = [*team("lender", 4, cohortName="all"), running("other", "lender", 4)]
    assert reading(scene(*rollout(), *lender, cohortName="all"), "c") == WAITS


def test_what_scaling_down_would_end_is_not_certain(scene):
    beside_a_service = scene(*rollout(), *part("web", ("ReplicaSet", "web-5d8f7c9b6"), 4, True), gpus=12)
    assert reading(beside_a_service, "c") == ("quota_held_by_owner", "unknown")
    assert "Deployment web" in beside_a_service.rows()["c"]["summary"]
    too_many = scene(*part("a", OLD, 8, True), *part("c", OLD, 8, False))
    assert reading(too_many, "c") == ("quota_held_by_owner", "unknown")
    assert "Lower the replicas of Deployment llm" in too_many.rows()["c"]["advice"]


def application(name, gpus=1):
    return [*part(name, None, 1, True), *part(f"{name}-exec", ("Pod", name), gpus, False)]


def test_drivers_that_hold_the_quota_between_them(scene):
    cluster = scene(*application("x"), *application("y"), gpus=2)
    assert (
        reading(cluster, "x-exec") == reading(cluster, "y-exec") == ("quota_held_by_owner", "action_needed")
    )
    assert "such as Pod y" in cluster.rows()["x-exec"]["summary"]


def test_a_driver_that_can_finish_frees_the_others(scene):
    has_an_executor = scene(*application("x"), *application("y"), *part("y-0", ("Pod", "y"), 1, True), gpus=3)
    assert reading(has_an_executor, "x-exec") == reading(has_an_executor, "y-exec") == WAITS
    one_then_the_other = scene(*application("x", 2), *application("y"), running("other", "ml", 1), gpus=3)
    assert reading(one_then_the_other, "x-exec") == WAITS


def test_an_executor_behind_a_head_that_waits_for_its_drivers_quota(scene):
    objects = [*application("x"), waiting("gang", "ml", 8, -2 * HOUR, pending(SHORT))]
    assert reading(scene(*objects, queueingStrategy="StrictFIFO"), "x-exec")[0] == "quota_held_by_owner"
    assert reading(scene(*objects), "x-exec")[1] == "waiting"


def test_the_pods_of_a_job_end_without_each_other(scene):
    assert reading(scene(*part("a", ("Job", "j"), 8, True), *part("c", ("Job", "j"), 8, False)), "c") == WAITS


def gang(name="gang", since=-6 * HOUR):
    return waiting(name, "ml", 8, since, pending(SHORT, when=since))


def small(since=-600, **parts):
    return [running(f"small-{index}", "ml", 2, since - index, **parts) for index in range(3)]


def test_a_gang_that_is_overtaken_alerts_and_gets_no_start(scene):
    cluster = scene(*finished("ml", 900), gang(), gang("next", -60), *small())
    rows = answers_of(cluster.exporter)
    assert reading(cluster, "gang") == ("overtaken", "unknown")
    assert "StrictFIFO" in rows["gang"]["advice"]
    assert cluster.ages(120)["stuck"] >= 1800
    assert (rows["gang"]["start"], rows["next"]["start"], rows["next"]["attention"]) == (
        None,
        None,
        "waiting",
    )


@pytest.mark.parametrize(
    ("objects", "strategy"),
    [
        pytest.param([gang(since=-1800), *small(-60)], "BestEffortFIFO", id="not for long"),
        pytest.param([gang(), *small(), running("old", "ml", 2, -7 * HOUR)], "BestEffortFIFO", id="backfill"),
        pytest.param([gang(), *small(-5 * HOUR)], "BestEffortFIFO", id="passed once"),
        pytest.param([gang(), *small(spec={"priority": 9})], "BestEffortFIFO", id="higher priority"),
        pytest.param([gang(), *small()], "StrictFIFO", id="no more can pass"),
        pytest.param(
            [gang(), *small(), running("old", "ml", 2, -7 * HOUR, condition("Finished", True, when=-300))],
            "BestEffortFIFO",
            id="its turn has just come",
        ),
    ],
)
def test_a_gang_that_only_waits(scene, objects, strategy):
    cluster = scene(*finished("ml", 900), *objects, queueingStrategy=strategy)
    assert reading(cluster, "gang") == WAITS
    assert answers_of(cluster.exporter)["gang"]["start"]


@pytest.mark.parametrize(
    ("times", "replaced", "loop"), [(5, True, True), (4, True, False), (8, False, False)]
)
def test_preemptions_are_counted_by_owner(scene, times, replaced, loop):
    cluster = scene(*part("steady", OLD, 1, True))
    for turn in range(1, times + 1):
        now = turn * 300
        evicted = [condition("Evicted", True, "Preempted", when=now), condition("Preempted", True, when=now)]
        objects = part(f"p{turn}", OLD, 1, True, *evicted, since=now - 290 if replaced else 0)
        cluster.put(now, *objects)
        cluster.put(now + 1, *objects)
        cluster.put(now + 2, *objects, event="DELETED")
    cluster.put(now + 10, *part("last", OLD, 1, True, since=now + 5))
    rows = cluster.rows()
    assert (rows["last"]["detail"] == "preemption_loop", rows["steady"]["detail"]) == (loop, None)
    assert ("Deployment llm has been preempted 5 times" in rows["last"]["summary"]) == loop
    assert bool(cluster.ages(now + 60).get("preemption_loop")) == loop
    assert not cluster.ages(now + HOUR).get("preemption_loop")


@pytest.mark.parametrize(("replicas", "loop"), [(1, True), (5, False)])
def test_events_tell_of_the_preemptions_that_were_not_watched(scene, replicas, loop):
    gone = [f"Workload/pod-{OLD[1]}-xx4b{turn}-fba19" for turn in range(5)]
    events = [
        pods.event("Preempted", each, "Preempted to accommodate a workload", -300 * turn - 70)
        | {"type": "Normal"}
        for turn, each in enumerate(gone)
    ]
    now = [each for index in range(replicas) for each in part(f"p{index}", OLD, 1, True, since=-60)]
    assert (scene(*events, *now).rows()["p0"]["detail"] == "preemption_loop") == loop
