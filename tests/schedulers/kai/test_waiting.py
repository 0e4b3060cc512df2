"""A waiting PodGroup's holders, its queue position, and the Queue that stops it."""

import pytest

from kueue_exporter.model.job import POD_GROUP
from kueue_exporter.present.queries import Target, find_target
from kueue_exporter.present.rows import full_row
from tests.schedulers.kai.builders import (
    GPU,
    NO_QUEUE,
    department,
    member,
    pod_group,
    refusal,
    runs,
    started_kai,
    stopped_by,
)
from tests.support.pods import core_object, node, running, unschedulable

FULL = refusal({"reason": "PodSchedulingErrors", "message": "1 node(s) didn't have enough resources: GPUs"})


def rows(*objects, **options):
    result = started_kai(*objects, **options)[0].evaluate()
    assert not result.bugs
    return {job.name: full_row(result, job, True) for job in result.of_kind(POD_GROUP).in_namespace(None)}


def priority_class(name, value, **more):
    return core_object("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **more)


def waits(name, created, priority="", **parts):
    group = pod_group(stopped_by("team"), name=name, created=created, **parts)
    group["spec"]["priorityClassName"] = priority
    return group


@pytest.mark.parametrize(
    ("stop", "holders", "words"),
    [
        (stopped_by("team"), ["own", "own-build"], "because Queue team is at its limit"),
        (stopped_by("dept"), ["next-door", "own", "own-build"], "Queue dept, which is above its Queue team,"),
        (stopped_by("dept", "NonPreemptibleOverQuota"), ["own-build"], "the quota of Queue dept"),
        (stopped_by("dept", details=False), ["next-door", "own", "own-build"], "Queue dept, which"),
        (stopped_by("A display name", details=False), None, "Queue team, or one above it,"),
        (stopped_by("team", asked=9), None, "is more than Queue team allows"),
        (refusal(NO_QUEUE), None, "does not exist"),
    ],
)
def test_the_holders_are_those_that_count_against_what_stops_it(stop, holders, words):
    others = [runs("own", "team", 2), runs("own-build", "team", 1, preemptible=False)]
    others += [runs("next-door", "sibling", 4), runs("far-off", "elsewhere", 8), runs("no-gpus", "team", 0)]
    row = rows(*department(), *others, pod_group(stop))["pg"]
    assert (row.holders and [each.name for each in row.holders]) == holders
    assert words in row.summary


def test_only_preemptible_jobs_beyond_the_quota_borrow():
    others = [runs("old", "team", 2, created=1), runs("new", "team", 2, created=2)]
    others.append(runs("build", "team", 2, created=3, preemptible=False))
    holders = rows(*department(), *others, pod_group(stopped_by("team")))["pg"].holders
    assert {each.name: each.borrowed for each in holders} == {"old": False, "new": True, "build": False}


@pytest.mark.parametrize(("used", "too_low"), [(7, False), (8, True)])
def test_the_advice_names_a_limit_further_up_that_would_stop_it_next(used, too_low):
    advice = rows(*department(used), pod_group(stopped_by("team")))["pg"].advice
    assert ("too low further up as well, in dept" in advice) is too_low


def test_on_full_nodes_the_holders_are_on_the_nodes_that_it_can_use():
    objects = [node("n1"), node("n2", labels={"pool": "other"}), *department()]
    for name, on in (("here", "n1"), ("there", "n2")):
        objects += [runs(name, "elsewhere", 4), member(name, running(), on, gpus=4)]
    objects += [pod_group(FULL, namespace="ml"), member("pg", unschedulable(), nodeSelector={"pool": "gpu"})]
    assert [(each.name, each.resource, each.amount) for each in rows(*objects)["pg"].holders] == [
        ("here", GPU, 4)
    ]


@pytest.mark.parametrize(
    ("default", "order"),
    [
        ([], ["high", "unknown", "a", "b", "late"]),
        ([priority_class("usual", 1, globalDefault=True)], ["high", "a", "b", "late", "unknown"]),
    ],
)
def test_the_order_is_by_priority_then_age_then_name(default, order):
    groups = [
        waits("late", 30, "low"),
        waits("b", 20, "low"),
        waits("a", 20, "low"),
        waits("high", 90, "high"),
    ]
    groups += [waits("unknown", 99, "typo"), waits("apart", 1, queue="sibling"), runs("runs", "team", 1)]
    groups.append(pod_group(stopped_by("team", asked=9), name="giant", created=1))
    found = rows(*groups, priority_class("low", 10), priority_class("high", 70), *default, *department())
    expected = {name: place for place, name in enumerate(order, 1)} | {
        "apart": 1,
        "runs": None,
        "giant": None,
    }
    assert {name: row.position for name, row in found.items()} == expected
    assert found["high"].priority == 70


@pytest.mark.parametrize(
    ("second", "options", "position"),
    [("low", {"pods": False}, 2), ("high", {"pods": False}, None), ("low", {"namespaces": ("team",)}, None)],
)
def test_there_is_no_position_where_priorities_or_other_namespaces_are_unseen(second, options, position):
    assert (
        rows(waits("a", 1, "low"), waits("b", 2, second), *department(), **options)["b"].position == position
    )


def test_a_pod_leads_to_its_own_pod_group():
    objects = [each for name in "ab" for each in (runs(name, "team", 1), member(name, running(), "n1"))]
    scheduler = started_kai(*objects)[0].evaluate().kai
    assert [job.name for job in find_target(scheduler, Target.parse("pod/worker-of-b"), "ml")] == ["b"]
