"""Reading one PodGroup. The messages have the form that KAI's source gives them."""

import msgspec
import pytest

from kueue_exporter.schedulers.kai.api import PodGroup
from kueue_exporter.schedulers.kai.classify import classify
from tests.schedulers.kai.builders import GPU, NO_QUEUE, pod_group, refusal

FULL = "2 node(s) didn't have enough resources: GPUs"
NOT_SELECTED = "3 node(s) didn't match Pod's node affinity/selector"
DELAY = {"reason": "PreemptionDelayNotElapsed", "message": "not yet"}


def diagnosis(*conditions, **fields):
    return classify(msgspec.convert(pod_group(*conditions, **fields), PodGroup))


def reading(*conditions, **fields):
    found = diagnosis(*conditions, **fields)
    return found.code, found.attention, found.since


def pod_error(text, pod="team/train-0"):
    found = f"Resources were not found for pod {pod} due to: no nodes with enough resources were found"
    return {"reason": "PodSchedulingErrors", "message": f"{found}: {text}."}


def over_limit(word="GPUs", queue="team", limit=4, asked=2, **details):
    message = (
        f"{queue} quota has reached the allowable limit of {word}. "
        f"Limit is {limit} units, currently 3 units allocated and workload requested {asked} units"
    )
    return {"reason": "OverLimit", "message": message, "details": {"queueDetails": details}}


def over_quota(quota=4, asked=2, **details):
    message = (
        f"Non-preemptible workload is over quota. Workload requested {asked} GPUs, but team quota is "
        f"{quota} GPUs, while 3 GPUs are already allocated for non-preemptible pods."
    )
    return {"reason": "NonPreemptibleOverQuota", "message": message, "details": {"queueDetails": details}}


def amounts(asked, limits=None, deserved=None):
    return {
        "podGroupRequestedResources": asked,
        "queueResourceLimits": limits or {},
        "queueDeservedResources": deserved or {},
    }


@pytest.mark.parametrize(
    ("reasons", "code"),
    [
        ([], "no_decision"),
        ([NO_QUEUE], "cluster_queue_missing"),
        ([{"reason": "Not enough resources for the workload"}], "topology_placement_failed"),
        ([pod_error("Requested topology racks does not exist")], "topology_placement_failed"),
        ([pod_error("topology a, requirement b couldn't be satisfied for job")], "topology_placement_failed"),
        ([pod_error(FULL)], "insufficient_quota"),
        ([pod_error("4 node(s) pod number exceeded")], "insufficient_quota"),
        ([pod_error(NOT_SELECTED)], "no_matching_flavor"),
        ([pod_error("1 node(s) had untolerated taint {gpu: true}")], "no_matching_flavor"),
        ([pod_error(f"{NOT_SELECTED}. \n{FULL}")], "insufficient_quota"),
        ([pod_error("something new", pod="taint/affinity-selector")], "unrecognized"),
        ([{"reason": "SomethingNew", "message": FULL}], "unrecognized"),
        ([DELAY], "unrecognized"),
        ([DELAY, pod_error(FULL)], "insufficient_quota"),
        ([pod_error(FULL), NO_QUEUE], "cluster_queue_missing"),
        ([over_limit(**amounts({GPU: "4"}, {GPU: "4"}, {GPU: "1"}))], "insufficient_quota"),
        ([over_limit(**amounts({GPU: "5"}, {GPU: "4"}))], "exceeds_quota"),
        ([over_limit(**amounts({GPU: "500m"}, {GPU: 0}))], "exceeds_quota"),
        ([over_limit("CPU cores", **amounts({GPU: 1, "cpu": 2}, {GPU: 0, "cpu": 8}))], "insufficient_quota"),
        ([over_limit("CPU cores", **amounts({"cpu": "2"}, {"cpu": "-1m"}))], "insufficient_quota"),
        ([over_limit("memory", **amounts({"memory": "1Gi"}, {"memory": "1G"}))], "exceeds_quota"),
        (
            [over_limit(queue="memory", **amounts({GPU: 1, "memory": 9}, {GPU: 2, "memory": 1}))],
            "insufficient_quota",
        ),
        ([over_quota(**amounts({GPU: "5"}, {GPU: "8"}, {GPU: "4"}))], "exceeds_quota"),
        ([over_quota(**amounts({GPU: "2"}, {GPU: "0"}, {GPU: "4"}))], "insufficient_quota"),
        ([over_limit(limit=4, asked=4.5)], "exceeds_quota"),
        ([over_quota(quota=4, asked=16)], "exceeds_quota"),
        ([over_quota(quota=4, asked=4)], "insufficient_quota"),
        ([{"reason": "OverLimit"}], "insufficient_quota"),
        ([pod_error(f"Reason: OverLimit, Details: {over_limit()['message']}")], "insufficient_quota"),
        ([pod_error(f"Reason: OverLimit, Details: {over_limit(asked=8)['message']}")], "exceeds_quota"),
    ],
)
def test_reasons_give_codes(reasons, code):
    assert diagnosis(refusal(*reasons)).code == code


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"allocated": {GPU: "1"}}, "admitted"),
        ({"requested": {}, "started": 1500}, "finished"),
    ],
)
def test_a_group_that_runs_or_has_run_is_not_waiting_whatever_its_conditions(fields, code):
    assert reading(refusal(NO_QUEUE), **fields)[:2] == (code, "none")


@pytest.mark.parametrize("amounts", [{}, {"cpu": "0"}])
def test_a_group_that_requests_nothing_waits_once_it_is_refused(amounts):
    resources = {"requested": amounts, "allocated": amounts}
    assert reading(**resources)[:2] == ("no_decision", "none")
    assert reading(refusal(NO_QUEUE), **resources)[:2] == ("cluster_queue_missing", "action_needed")


def test_a_group_that_asks_and_has_no_condition_waits_for_a_decision():
    assert reading() == ("no_decision", "waiting", 1000)


def test_the_newest_node_pool_decides():
    pools = refusal(NO_QUEUE, nodePool="a"), refusal(pod_error(FULL), nodePool="b")
    assert diagnosis(*pools, refusal(NO_QUEUE, type="Other")).code == "insufficient_quota"


def test_a_condition_that_is_false_or_older_than_the_last_start_says_nothing():
    assert diagnosis(refusal(NO_QUEUE, status="False")).code == "no_decision"
    assert reading(refusal(NO_QUEUE, at=2000), started=2001) == ("no_decision", "waiting", 2001)


def test_a_reworded_condition_does_not_restart_the_age():
    assert diagnosis(refusal(pod_error(FULL), at=9000), created=1000).since == 1000


def test_the_time_spent_running_is_not_part_of_the_wait():
    assert diagnosis(refusal(pod_error(FULL), at=9000), started=1500).since == 9000


def test_an_eviction_after_the_last_start_is_a_preemption_unless_something_worse_holds():
    assert reading(refusal(pod_error(FULL)), started=1500, evicted=1800) == ("preempted", "waiting", 1800)
    assert diagnosis(refusal(NO_QUEUE), started=1500, evicted=1800).code == "cluster_queue_missing"
    assert diagnosis(started=1800, evicted=1500).code == "no_decision"
