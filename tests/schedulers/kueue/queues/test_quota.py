"""What a pending Workload lacks, and who has it."""

import pytest

from tests.engine.scene import Scene
from tests.support.kueue import GPU, SHORT, cohort, condition, load, local_queue, pending, resource_group
from tests.support.waiting import answers, answers_of, running, team, waiting

RESEARCH = {"cohortName": "research"}


def limited(gpus, **limits):
    quota = {"name": GPU, "nominalQuota": gpus, **limits}
    return {
        "resourceGroups": [{"coveredResources": [GPU], "flavors": [{"name": "a100", "resources": [quota]}]}]
    }


def test_a_workload_that_kueue_skipped_gets_the_resource_the_shortage_and_its_position():
    ahead = [waiting("a", "vision", 8, -30), waiting("b", "vision", 8, -20)]
    row = answers(*team("vision", 32), running("x", "vision", 29), *ahead, waiting("train", "vision", 8))[
        "train"
    ]
    assert (row["code"], row["detail"], row["position"]) == ("no_decision", "quota_in_use", 3)
    assert row["summary"].startswith(
        f"Waits for 8 {GPU}, 3rd in vision. 29 of vision's 32 are in use, so it needs 5 more of flavor a100."
    )


def test_lent_quota_names_the_borrower_and_the_holders_that_borrow():
    held = [
        running("mine", "vision", 20),
        running("within", "speech", 16, -500),
        running("over", "speech", 8, -200),
        running("further", "speech", 4, -100),
    ]
    queues = team("vision", 32, **RESEARCH) + team("speech", 16, **RESEARCH)
    rows = answers(*queues, *held, waiting("train", "vision", 8), waiting("large", "vision", 16))
    assert (rows["train"]["detail"], rows["large"]["detail"]) == ("quota_lent", "quota_in_use")
    assert "12 of vision's 32 are lent to speech" in rows["train"]["summary"]
    assert "reclaimWithinCohort" in rows["train"]["advice"]
    holders = [(each["name"], each["amount"], each["borrowed"]) for each in rows["train"]["holders"]]
    assert holders == [("mine", 20, False), ("over", 8, True), ("further", 4, True)]


def test_a_queue_outside_a_cohort_does_not_borrow_when_its_quota_is_lowered():
    row = answers(*team("a", 2), running("x", "a", 4), waiting("job", "a", 1))["job"]
    assert "a uses 4, more than its quota of 2" in row["summary"]
    assert [each["borrowed"] for each in row["holders"]] == [False]


def test_a_queue_that_can_only_borrow_is_shown_the_jobs_of_its_lenders():
    queues = team("guest", 0, **RESEARCH) + team("speech", 16, **RESEARCH)
    row = answers(*queues, running("own", "speech", 16), waiting("job", "guest", 4))["job"]
    assert [(each["name"], each["borrowed"]) for each in row["holders"]] == [("own", False)]


@pytest.mark.parametrize(
    ("own", "other", "cohorts", "fits"),
    [
        (limited(4), limited(8), [], 12),
        (limited(4, borrowingLimit=3), limited(8), [], 7),
        (limited(4), limited(8, lendingLimit=2), [], 6),
        (limited(4, lendingLimit=0), limited(8), [], 12),
        (limited(4), limited(8), [cohort("research", 5)], 17),
        (limited(4), limited(8), [cohort("research", parentName="all"), cohort("all", 6)], 18),
        (
            limited(4),
            limited(8),
            [cohort("research", parentName="all", **limited(0, borrowingLimit=1)), cohort("all", 6)],
            13,
        ),
    ],
)
def test_limits_and_cohorts_decide_how_much_is_free(own, other, cohorts, fits):
    queues = team("a", 0, **RESEARCH, **own) + team("b", 0, **RESEARCH, **other) + cohorts
    assert answers(*queues, running("x", "a", 1), waiting("job", "a", fits - 1))["job"]["detail"] is None
    assert (
        "needs 1 more" in answers(*queues, running("x", "a", 1), waiting("job", "a", fits))["job"]["summary"]
    )


def test_the_flavor_nearest_to_fitting_is_named_with_its_own_holders():
    queues = team("a", 0, resourceGroups=[resource_group(a100={GPU: 8}, h100={GPU: 8}, t4={GPU: 2})])
    held = [running("old", "a", 8), running("new", "a", 6, flavor="h100")]
    row = answers(*queues, *held, waiting("job", "a", 4))["job"]
    assert "needs 2 more of flavor h100" in row["summary"]
    assert [each["name"] for each in row["holders"]] == ["new"]


def test_a_small_job_behind_a_strict_head_is_told_what_the_head_lacks():
    queues = team("a", 8, queueingStrategy="StrictFIFO")
    head = waiting("head", "a", 8, -30, pending(SHORT))
    row = answers(*queues, running("x", "a", 2), head, waiting("job", "a", 1))["job"]
    assert (row["cause"], row["detail"]) == ("behind_waiting_head", "quota_in_use")
    assert f"It is 2nd, and the head waits for 8 {GPU}" in row["summary"]


def test_a_change_of_usage_changes_the_detail():
    queues = team("a", 8, **RESEARCH) + team("b", 0, **RESEARCH)
    exporter, cluster = load([*queues, running("x", "a", 8), waiting("job", "a", 4)])
    assert answers_of(exporter)["job"]["detail"] == "quota_in_use"
    cluster.apply("DELETED", running("x", "a", 8))
    cluster.apply("ADDED", running("y", "b", 8))
    assert answers_of(exporter)["job"]["detail"] == "quota_lent"


def test_at_most_twenty_holders_are_listed_largest_first():
    held = [running(f"x{gpus}", "a", gpus) for gpus in range(1, 26)]
    holders = answers(*team("a", 325), *held, waiting("job", "a", 1))["job"]["holders"]
    assert [each["amount"] for each in holders] == list(range(25, 5, -1))


@pytest.mark.parametrize("preemptor_is_there", [True, False])
def test_a_preempted_job_names_its_preemptor_and_the_count_and_never_a_uid(preemptor_is_there):
    message = "Preempted to accommodate a workload (UID: uid-urgent, JobUID: uid-9) due to prioritization"
    evicted = [condition(kind, True, "Preempted", message) for kind in ("Evicted", "Preempted")]
    counts = {"schedulingStats": {"evictions": [{"reason": "Preempted", "count": 3}]}}
    holder = running("urgent" if preemptor_is_there else "other", "a", 8)
    row = answers(*team("a", 8), holder, waiting("job", "a", 8, -30, *evicted, status=counts))["job"]
    by = {"namespace": "a", "name": "urgent", "cluster_queue": "a"} if preemptor_is_there else None
    assert row["preempted_by"] == by
    assert f"3 times, last to make room for {'a/urgent' if by else 'another Workload'}." in row["summary"]
    assert "uid-" not in row["summary"] + row["advice"]


def test_a_preemptor_is_found_once_it_has_come_and_no_longer_once_it_has_gone(monkeypatch):
    message = "Preempted to accommodate a workload (UID: uid-urgent, JobUID: uid-9) due to prioritization"
    evicted = [condition(kind, True, "Preempted", message) for kind in ("Evicted", "Preempted")]
    seen = Scene(monkeypatch, [*team("a", 8), waiting("job", "a", 8, -30, *evicted)])
    urgent = running("urgent", "a", 8)
    assert seen.rows()["job"]["preempted_by"] is None
    seen.put(1, urgent)
    assert seen.rows()["job"]["preempted_by"]["name"] == "urgent"
    seen.put(2, urgent, event="DELETED")
    assert seen.rows()["job"]["preempted_by"] is None


@pytest.mark.parametrize(("replaces", "asks", "lacks"), [("a/small", 2, 1), ("a/gone", 6, 5), ("", 6, 5)])
def test_a_job_that_grows_lacks_only_the_increase(replaces, asks, lacks):
    annotations = {"kueue.x-k8s.io/workload-slice-replacement-for": replaces}
    larger = waiting("larger", "a", 6, metadata={"annotations": annotations})
    row = answers(*team("a", 8), running("small", "a", 4), running("other", "a", 3), larger)["larger"]
    assert row["summary"].startswith(f"Waits for {asks} {GPU}")
    assert f"it needs {lacks} more" in row["summary"]


def test_without_cluster_queues_the_local_queues_own_condition_is_told():
    queue = local_queue(namespace="a")
    message = "Can't submit new workloads to clusterQueue"
    queue["status"]["conditions"] = [condition("Active", False, "ClusterQueueIsInactive", message)]
    row = answers(queue, waiting("job", "a", 1), installed=(), namespaces=("a",))["job"]
    assert f"LocalQueue main says Active=False (ClusterQueueIsInactive): {message}." in row["summary"]
    assert "ClusterQueue team" in row["advice"]
    assert row["detail"] is None
