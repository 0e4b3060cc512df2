"""Kueue's own words are absent, out of date or misleading. Each fault stands beside its healthy neighbour."""

import copy
import json

import pytest

from kueue_exporter.model.settings import PodsReadyTimeouts
from tests.engine.scene import Scene
from tests.engine.test_troubles import NO_FLAVOR, STRICT, lease
from tests.support.kueue import (
    FLAVORS,
    GPU,
    SHORT,
    T0,
    TOO_BIG,
    admitted,
    at,
    cluster_queue,
    cohort,
    condition,
    local_queue,
    owned_by,
    pending,
    pick,
    pod_set,
    resource_group,
    workload,
)
from tests.support.replay import incidents_of, load_json

HOUR = 3600
BY_KUEUE = "DeactivatedDueToRequeuingLimitExceeded"
DELETE = "kubectl -n ml delete workloads.kueue.x-k8s.io job-train-1a"


@pytest.fixture
def scene(monkeypatch):
    return lambda *objects, now=HOUR, **settings: Scene(
        monkeypatch, [local_queue(), cluster_queue(), *objects], now=now, **settings
    )


@pytest.fixture
def case(monkeypatch):
    def load(name, change=lambda _items: None, **settings):
        items = load_json(f"cases/{name}.json")["items"]
        change({item["metadata"]["name"]: item for item in items})
        # An hour after its timestamps, which are of 1970 where they were made from source.
        return Scene(monkeypatch, items, now=HOUR - T0 * name.startswith("source/"), **settings)

    return load


def reading(row):
    return row["cause"], row["detail"], row["attention"], row["trouble"]


def is_only_waiting(row):
    return (row["attention"], row["trouble"]) == ("waiting", None)


def deactivated(reason, active, name="job-train-1a", owner="Job"):
    conditions = [condition("Evicted", True, reason), condition("Requeued", False, reason)]
    return workload(
        name, *conditions, spec={"active": active}, metadata=owned_by("train", owner) if owner else {}
    )


def test_reactivating_what_kueue_deactivated_parks_it_for_good(scene):
    row = scene(deactivated(BY_KUEUE, active=True)).rows()["job-train-1a"]
    assert reading(row) == (None, "not_requeued", "action_needed", "need_action")
    assert DELETE in row["commands"]
    assert scene(deactivated("Deactivated", active=True)).rows()["job-train-1a"]["attention"] == "waiting"


@pytest.mark.parametrize(
    ("name", "owner", "deletes", "advice"),
    [
        ("job-train-1a", "Job", True, "Kueue makes a new one for its Job"),
        ("group", "Pod", True, "create the Pods again"),
        ("prebuilt", "Job", False, "nothing would replace this one"),
        ("bare", None, False, "nothing would replace this one"),
    ],
)
def test_deleting_a_deactivated_workload_is_advised_only_where_it_is_replaced(
    scene, name, owner, deletes, advice
):
    row = scene(deactivated(BY_KUEUE, False, name, owner)).rows()[name]
    assert advice in row["advice"]
    assert any(" delete " in command for command in row["commands"]) == deletes
    assert not any("patch" in text for text in (row["advice"], *row["commands"]))


def test_a_deactivated_workload_holds_no_quota_whatever_its_status_says(scene):
    conditions = [*admitted(), condition("Evicted", True, "Deactivated")]
    off = scene(workload("w", *conditions, spec={"active": False}))
    assert (off.rows()["w"]["attention"], off.ages(2 * HOUR)) == ("paused", {})
    assert "Kueue has released its quota" in off.rows()["w"]["summary"]
    assert not off.scrape().series("workloads_requests")
    assert scene(workload("w", *conditions)).rows()["w"]["trouble"] == "holding_quota"


def test_a_cycle_of_cohorts_is_one_incident_until_it_is_broken(scene):
    waits = workload("w", pending("ClusterQueue team is inactive"))
    tree = [
        cohort("leaf", parentName="east"),
        cohort("east", parentName="west"),
        cohort("west", parentName="east"),
    ]
    cluster = scene(waits, cluster_queue(cohortName="leaf"), cluster_queue("other", cohortName="west"), *tree)
    row = cluster.rows()["w"]
    assert reading(row) == ("queue_misconfigured", "cohort_cycle", "action_needed", "broken")
    assert "east, west" in row["summary"]
    assert [(str(i.subject), i.affected) for i in incidents_of(cluster.exporter).worst] == [
        ("Cohort east", 1)
    ]
    cluster.put(HOUR, cohort("west"))
    assert reading(cluster.rows()["w"]) == ("queue_recovered", None, "waiting", None)


def test_a_missing_cluster_queue_keeps_its_advice_beside_an_inactive_local_queue(scene):
    local = local_queue(cluster_queue="gone")
    local["status"]["conditions"] = [condition("Active", False, "ClusterQueueDoesNotExist")]
    row = scene(local, workload("w", pending("ClusterQueue gone doesn't exist"))).rows()["w"]
    assert "create ClusterQueue gone" in row["advice"]


def test_a_cycle_that_kueue_reports_itself(scene):
    queue = cluster_queue(inactive=("CohortCycleDetected", "Can't admit new workloads: cohort has a cycle"))
    assert scene(workload("w"), queue).rows()["w"]["detail"] == "cohort_cycle"


def test_a_head_that_is_overtaken_by_one_that_never_fits_is_behind_it(scene):
    cluster = scene(STRICT, workload("was-head", pending(SHORT)))
    assert is_only_waiting(cluster.rows()["was-head"])
    cluster.put(HOUR, workload("giant", pending(TOO_BIG), gpus=8, spec={"priority": 9}))
    row = cluster.rows()["was-head"]
    assert (row["cause"], row["trouble"], row["head"]["name"]) == ("behind_blocked_head", "blocked", "giant")


def test_a_preemptor_that_is_overtaken_waits_its_turn(case):
    row = case("source/displaced-preemptor").rows()["earlier"]
    assert (row["cause"], row["trouble"]) == ("behind_waiting_head", None)
    first = case("source/displaced-preemptor", lambda items: items["urgent"]["spec"].update(priority=0))
    assert first.rows()["earlier"]["trouble"] == "stalled"


@pytest.mark.parametrize(
    ("generation", "gpus", "cause", "attention"),
    [
        (2, 2, None, "waiting"),
        (2, 6, "request_exceeds_capacity", "action_needed"),
        (1, 8, "request_exceeds_capacity", "action_needed"),
    ],
)
def test_a_job_that_was_shrunk_is_judged_by_its_present_size(scene, generation, gpus, cause, attention):
    refused = condition("QuotaReserved", False, "Pending", TOO_BIG, observedGeneration=1)
    written = {"resourceRequests": [{"name": "main", "resources": {GPU: "8"}}]}
    row = scene(
        workload("w", refused, gpus=gpus, status=written, metadata={"generation": generation})
    ).rows()["w"]
    assert (row["cause"], row["attention"]) == (cause, attention)
    assert ("out of date: its spec has changed" in row["summary"]) == (cause is None)


@pytest.mark.parametrize(
    ("message", "quotas"),
    [(TOO_BIG, {GPU: 8}), (FLAVORS + "resource cpu unavailable in ClusterQueue", {GPU: 8, "cpu": 8})],
)
def test_a_refusal_ends_when_the_quota_is_raised(scene, message, quotas):
    cluster = scene(STRICT, workload("w", pending(message), gpus=8), workload("next", created=5))
    assert cluster.rows()["next"]["cause"] == "behind_blocked_head"
    cluster.put(
        HOUR, cluster_queue(queueingStrategy="StrictFIFO", resourceGroups=[resource_group(a100=quotas)])
    )
    assert is_only_waiting(cluster.rows()["w"])
    assert cluster.rows()["next"]["cause"] is None


@pytest.mark.parametrize(("owner", "detail"), [("Pod", "needs_replacement_pods"), ("StatefulSet", None)])
def test_a_preempted_pod_group_needs_new_pods_unless_its_owner_makes_them(scene, owner, detail):
    conditions = [condition("Evicted", True, "Preempted"), condition("WaitingForReplacementPods", True)]
    row = scene(workload("w", *conditions, metadata=owned_by("p", owner))).rows()["w"]
    assert (row["detail"], row["attention"]) == (detail, "action_needed" if detail else "waiting")


def selecting(name, pool, *conditions, **options):
    item = workload(name, *conditions, **options)
    pod = item["spec"]["podSets"][0]["template"]["spec"]
    pod["nodeSelector"], pod["containers"][0]["args"] = {"pool": pool}, [name]
    return item


def test_a_skipped_workload_takes_the_diagnosis_of_an_identical_one(scene):
    first = selecting("first", "h100", NO_FLAVOR, namespace="other")
    others = [selecting("identical", "h100", created=5), selecting("unlike", "a100", created=5)]
    cluster = scene(first, local_queue(namespace="other"), *others)
    rows, kueue = cluster.rows(), cluster.exporter.result.kueue
    assert pick(rows["identical"], {"code": 0, "attention": 0, "trouble": 0}) == {
        "code": "no_decision",
        "attention": "unknown",
        "trouble": "stuck",
    }
    assert "doesn't match node affinity" in rows["identical"]["summary"]
    assert "other" not in json.dumps(rows["identical"])
    assert rows["unlike"]["attention"] == "waiting"
    hopeless = {job.name for job in kueue.in_namespace(None) if kueue.never_starts(job)}
    assert hopeless == {"first", "identical"}
    cluster.put(HOUR, first, event="DELETED")
    assert cluster.rows()["identical"]["attention"] == "waiting"


def test_an_old_refusal_ends_once_an_identical_one_ahead_only_waits_for_quota(scene):
    cluster = scene(*(selecting(name, "h100", NO_FLAVOR, created=i) for i, name in enumerate("abc")))
    edited = cluster_queue()
    edited["metadata"]["managedFields"] = [{"time": at(HOUR)}]
    cluster.put(HOUR, edited)
    assert cluster.rows()["c"]["trouble"] == "stuck"
    cluster.put(HOUR, selecting("a", "h100", pending(SHORT)))
    assert is_only_waiting(cluster.rows()["c"])


def preempted(times, *conditions):
    stats = {"schedulingStats": {"evictions": [{"reason": "Preempted", "count": times}]}}
    return workload("w", *conditions, status=stats)


@pytest.mark.parametrize(("times", "loop"), [(4, False), (5, True)])
def test_a_preemption_loop_lasts_through_running_and_ends_an_hour_after_the_last(scene, times, loop):
    evicted = [condition("Evicted", True, "Preempted"), condition("Preempted", True), pending(SHORT)]
    cluster = scene(preempted(times, *evicted), now=100)
    running = preempted(times, *admitted(900), condition("Preempted", False, "QuotaReserved", when=900))
    for now, item, attention in ((200, preempted(times, *evicted), "waiting"), (900, running, "none")):
        cluster.put(now, item)
        row = cluster.rows()["w"]
        assert (row["detail"] == "preemption_loop", row["attention"]) == (loop, attention)
        assert bool(cluster.ages().get("preemption_loop")) == loop
    assert len(incidents_of(cluster.exporter).worst) == loop
    assert not cluster.ages(HOUR).get("preemption_loop")
    assert cluster.rows()["w"]["detail"] is None


def test_a_waiting_job_says_that_kueue_is_down(scene):
    cluster = scene(workload("w"), workload("runs", *admitted()), lease(HOUR - 10))
    assert cluster.rows()["w"]["detail"] != "controller_down"
    cluster.go_to(HOUR + 120)
    rows = cluster.rows()
    assert (rows["w"]["detail"], rows["w"]["attention"], rows["runs"]["detail"]) == (
        "controller_down",
        "waiting",
        None,
    )
    assert "stopped renewing" in rows["w"]["summary"]


def test_multikueue_names_the_workers_that_have_not_taken_it(case):
    name = "reports/multikueue-fits-no-worker"
    summary = case(name).rows()["job-wide-1a"]["summary"]
    assert summary == "No MultiKueue worker cluster has admitted it. It was offered to east, west."
    taken = case(name, lambda items: items["job-wide-1a"]["status"].update(clusterName="east"))
    assert "No MultiKueue" not in taken.rows()["job-wide-1a"]["summary"]


def test_multikueue_names_the_workers_that_it_has_lost(case):
    def lose_west(items):
        items["dispatch"]["status"]["conditions"][0].update(
            reason="SomeActiveClusters", message="Inactive clusters: [west]"
        )

    cluster = case("reports/multikueue-fits-no-worker", lose_west)
    [incident] = incidents_of(cluster.exporter).worst
    assert "[west]" in incident.summary
    assert "[west]" in cluster.rows()["job-wide-1a"]["summary"]
    assert not incidents_of(case("reports/multikueue-fits-no-worker").exporter).worst


@pytest.mark.parametrize(
    ("error", "attention"),
    [
        (
            'spec.podSets[0].template.spec.resourceClaims[0].resourceClaimTemplateName: Not found: "x"',
            "action_needed",
        ),
        ("spec.podSets[0].template.spec.containers[0].resources: Invalid value: 1: too few", "action_needed"),
        (
            "[devices.requests[0].exactly: Unsupported value: x, devices.requests[1]: Invalid value: y]",
            "action_needed",
        ),
        ("spec.podSets[0].template.spec.resourceClaims[0]: Internal error: deadline exceeded", "unknown"),
    ],
)
def test_a_dra_error_needs_action_unless_kueue_will_try_again(scene, error, attention):
    row = scene(workload("w", pending(error, "Inadmissible"))).rows()["w"]
    assert (row["code"], row["attention"]) == ("dra_resources_unresolved", attention)
    assert "podSets" not in row["summary"]
    assert "devices.requests" not in row["summary"]


@pytest.mark.parametrize(
    ("name", "job", "words"),
    [
        ("dra-unmapped", "job-linked-1a", ': "DeviceClass channel.example.com is not mapped'),
        ("xpk-uncovered-cpu", "jobset-pretrain-1a", "has no quota at all. Nor has it any for memory."),
        ("flavor-misnamed", "job-first-1a", "missing ResourceFlavor(s): spot"),
    ],
)
def test_reported_faults(case, name, job, words):
    row = case(f"reports/{name}").rows()[job]
    assert row["attention"] == "action_needed"
    assert words in row["summary"]


@pytest.mark.parametrize(("count", "cause"), [(10, "behind_blocked_head"), (8, "behind_waiting_head")])
def test_an_elastic_job_that_outgrows_its_queue_blocks_it(case, count, cause):
    def grow(items):
        items["new-slice"]["spec"]["podSets"][0]["count"] = count
        items["new-slice"]["status"]["resourceRequests"][0]["resources"]["cpu"] = count

    assert case("source/elastic-head", grow).rows()["next"]["cause"] == cause


@pytest.mark.parametrize(("count", "held"), [(2, 2), (8, 8), (12, 8)])
def test_an_elastic_job_holds_no_more_than_its_present_size(case, count, held):
    cluster = case(
        "source/elastic-scaled-down", lambda items: items["shrunk"]["spec"]["podSets"][0].update(count=count)
    )
    assert cluster.scrape().value("workloads_requests", resource="cpu") == held


@pytest.mark.parametrize(("pending_workloads", "trouble"), [(None, None), (2, None), (1, "stalled")])
def test_a_head_in_an_unwatched_namespace_is_no_stall(case, pending_workloads, trouble):
    def count(items):
        items["q"]["status"]["pendingWorkloads"] = pending_workloads

    assert case("source/hidden-head", count, namespaces=("team",)).rows()["mine"]["trouble"] == trouble


@pytest.mark.parametrize(
    ("field", "cause"), [("limits", "behind_waiting_head"), ("requests", "request_exceeds_capacity")]
)
def test_a_limit_alone_proves_nothing(case, field, cause):
    def ask(items):
        items["burstable"]["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"] = {
            field: {"cpu": 16}
        }

    assert case("source/limitrange-limit-only", ask).rows()["burstable"]["cause"] == cause


def test_a_planned_stop_of_a_multikueue_manager_is_paused(case):
    assert reading(case("source/stopped-multikueue-tas").rows()["w"]) == (
        "queue_stopped",
        None,
        "paused",
        None,
    )


@pytest.mark.parametrize(
    ("version", "trouble"), [("v1beta2", "kaiwo_misconfigured"), ("v1alpha1", "kaiwo_drift")]
)
def test_topologies_that_kaiwo_cannot_write_are_no_drift(case, version, trouble):
    cluster = case(
        "source/kaiwo-new-kueue",
        lambda items: items["unrelated"].update(apiVersion=f"kueue.x-k8s.io/{version}"),
    )
    assert [incident.trouble for incident in incidents_of(cluster.exporter).worst] == [trouble]
    assert ("kaiwo_drift" in cluster.ages(cluster.now + 100)) == (trouble == "kaiwo_drift")


# Kueue v0.20.


@pytest.mark.parametrize(
    ("count", "total", "attention"), [(2, 8, "waiting"), (8, 8, "action_needed"), (2, 8.5, "action_needed")]
)
def test_a_shrunk_job_whose_old_message_has_the_new_generation(scene, count, total, attention):
    refused = condition("QuotaReserved", False, "ExceedsMaxQuota", TOO_BIG, observedGeneration=2)
    parts = {
        "spec": {"podSets": [pod_set({GPU: "1"}, count)]},
        "status": {"resourceRequests": [{"name": "main", "resources": {GPU: str(total)}}]},
        "metadata": {"generation": 2},
    }
    assert scene(workload("w", refused, **parts)).rows()["w"]["attention"] == attention


def test_a_bypassed_workload_takes_the_words_of_an_identical_one(scene):
    bypassed = pending(
        "Bypassed scheduling evaluation because an equivalent workload recently failed", "WaitingForQuota"
    )
    no_room = pending(FLAVORS + 'topology "t" allows to fit only 1 out of 2 pod(s)', "WaitingForQuota")
    cluster = scene(workload("skipped", bypassed))
    assert cluster.rows()["skipped"]["attention"] == "waiting"
    cluster.put(HOUR, workload("evaluated", no_room))
    assert "allows to fit only 1" in cluster.rows()["skipped"]["summary"]


@pytest.mark.parametrize(
    "plain", [cluster_queue(cohortName="c"), cohort("c")], ids=["ClusterQueue", "Cohort"]
)
def test_effective_quotas_replace_the_nominal_ones(scene, plain):
    cluster = scene(workload("w", gpus=8), cluster_queue(cohortName="c"), cohort("c"))
    assert cluster.rows()["w"]["cause"] == "request_exceeds_capacity"
    raised = copy.deepcopy(plain)
    raised["status"]["effectiveQuotas"] = {"resourceGroups": [resource_group(a100={GPU: 8})]}
    cluster.put(HOUR, raised)
    assert cluster.rows()["w"]["cause"] is None


@pytest.mark.parametrize(
    ("reason", "annotation", "deadline"),
    [
        ("WaitForStart", '{"timeoutSeconds": 7200}', 7200),
        ("WaitForRecovery", '{"timeoutSeconds": 7200}', 50 + 60),
        ("WaitForRecovery", '{"recoveryTimeoutSeconds": 600}', 50 + 600),
        ("WaitForStart", "soon", 300),
        ("WaitForScheduling", "", 300),
    ],
)
def test_a_workload_may_have_its_own_pods_ready_timeouts(scene, reason, annotation, deadline):
    metadata = {"annotations": {"kueue.x-k8s.io/wait-for-pods-ready": annotation}}
    item = workload("w", *admitted(), condition("PodsReady", False, reason, when=50), metadata=metadata)
    assert scene(item, timeouts=PodsReadyTimeouts(300, 60)).rows()["w"]["deadline"] == at(deadline)


@pytest.mark.parametrize(("least", "cause"), [(0, None), (1, "request_exceeds_capacity")])
def test_a_pod_set_that_may_be_empty_always_fits(scene, least, cause):
    item = workload("w", spec={"podSets": [pod_set({GPU: "8"}, count=2, minCount=least)]})
    assert scene(item).rows()["w"]["cause"] == cause


@pytest.mark.parametrize(("owner", "deletes"), [({}, True), ({"metadata": owned_by("train")}, False)])
def test_an_evicted_workload_is_to_be_deleted_only_if_it_has_no_owner(scene, owner, deletes):
    evicted = workload("w", *admitted(), condition("Evicted", True, "Preempted"), **owner)
    row = scene(evicted).rows()["w"]
    assert row["cause"] == "eviction_not_finished"
    assert ("has no owner" in row["advice"], " delete " in row["commands"][-1]) == (deletes, deletes)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("The prebuilt workload is out of sync with its user job", "Submit both again"),
        ("The workload slice is out of sync with its parent job", "Nothing to do"),
    ],
)
def test_a_prebuilt_workload_that_does_not_match_its_job_has_not_simply_finished(scene, message, advice):
    finished = workload("w", condition("Finished", True, "OutOfSync", message))
    assert scene(finished).rows()["w"]["advice"].startswith(advice)
