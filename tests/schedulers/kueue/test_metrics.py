from tests.support.kueue import (
    GPU,
    GROUP,
    SHORT,
    T0,
    admitted,
    at,
    cluster_queue,
    condition,
    kueue_object,
    load,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.replay import scheduler_series, scrape_of

QUEUES = [local_queue(), cluster_queue()]


def scrape(*objects):
    return scrape_of(load([*QUEUES, *objects])[0])


def test_never_listed_means_no_series_and_empty_means_zeros():
    assert scheduler_series(load([], installed=())[0]) == []
    assert list(scrape().by("workloads_by_attention", "attention").values()) == [0] * 5


def test_the_three_oldest_of_a_troubled_group_are_named():
    waiting = [workload(f"w{age}", created=-age, metadata=owned_by(f"job{age}")) for age in range(5)]
    found = scrape(*waiting, workload("running", *admitted(-99)))
    assert found.by("workloads_oldest_since_timestamp_seconds", "code") == {"no_decision": T0 - 4}
    assert found.by("workload_since_timestamp_seconds", "workload", "owner_name") == {
        (f"w{age}", f"job{age}"): T0 - age for age in (2, 3, 4)
    }
    assert found.value("workloads_awaiting_admission", local_queue="main", cluster_queue="team") == 5


def test_a_holder_stays_with_the_cluster_queue_that_admitted_it():
    found = scrape(local_queue(cluster_queue="moved"), workload("old", *admitted()), workload("new"))
    assert found.by("workloads", "phase", "cluster_queue") == {
        ("admitted", "team"): 1,
        ("pending", "moved"): 1,
    }


def test_stale_evidence_is_counted():
    old = condition("QuotaReserved", False, "Pending", SHORT, observedGeneration=1)
    found = scrape(
        workload("a", old, metadata={"generation": 2}), workload("b", old, metadata={"generation": 1})
    )
    assert found.value("workloads_stale") == 1


def test_a_variant_is_counted_only_as_a_variant():
    found = scrape(workload("v", *admitted(), metadata=owned_by("parent", "Workload", f"{GROUP}/v1beta2")))
    assert found.by("workload_variants", "cluster_queue", "code") == {("team", "admitted"): 1}
    assert (
        found.total("workloads") == found.total("workloads_by_code") == found.total("workloads_requests") == 0
    )


def test_max_evictions_is_that_of_one_unfinished_workload():
    def stats(*counts):
        evictions = [{"reason": "PodsReadyTimeout", "underlyingCause": str(n), "count": n} for n in counts]
        return {"schedulingStats": {"evictions": evictions}, "requeueState": {"count": 99}}

    done = workload("done", condition("Finished", True), status=stats(50))
    found = scrape(workload("a", status=stats(1, 2)), workload("b", status=stats(2)), done)
    assert found.by("workloads_max_evictions", "reason") == {"PodsReadyTimeout": 3}
    assert (
        scrape(workload("old", status={"requeueState": {"count": 4}})).value("workloads_max_evictions") == 4
    )


def test_transitions_and_disruptions_between_scrapes_are_counted_once():
    exporter, cluster = load([*QUEUES, workload("w", *admitted())])
    assert scrape_of(exporter).by("workload_disruptions_total", "disruption") == dict.fromkeys(
        ["preempted", "pods_ready_timeout", "evicted"], 0
    )
    for when in (10, 20):
        evicted = condition("Evicted", True, "Preempted", "Preempted", when)
        for conditions in (
            [*admitted(), evicted],
            [pending("Preempted"), evicted],
            [pending(SHORT), evicted],
            admitted(),
        ):
            cluster.apply("MODIFIED", workload("w", *conditions))
    cluster.relist(exporter.stores.kueue.workloads)
    found = scrape_of(exporter)
    assert found.by("workload_transitions_total", "code") == {
        "preempted": 2,
        "insufficient_quota": 2,
        "admitted": 2,
    }
    assert (
        found.total("workload_disruptions_total")
        == found.value("workload_disruptions_total", disruption="preempted")
        == 2
    )
    cluster.apply("ADDED", workload("w", *admitted(), metadata={"uid": "reborn"}))
    assert scrape_of(exporter).value("workload_transitions_total", code="admitted") == 3


def test_a_check_is_pending_only_from_the_reservation():
    check = kueue_object(
        "AdmissionCheck",
        "c",
        {"controllerName": "example.com/c"},
        {"conditions": [condition("Active", True)]},
    )
    states = {"admissionChecks": [{"name": "c", "state": "Pending", "lastTransitionTime": at(0)}]}
    found = scrape(
        check,
        workload("queued", pending(SHORT), status=states),
        workload("held", admitted(900)[0], status=states),
    )
    assert found.by("admission_check_workloads", "controller", "state") == {("example.com/c", "Pending"): 1}
    assert found.value("admission_check_oldest_since_timestamp_seconds") == T0 + 900
    assert found.value("admission_check_active", admission_check="c") == 1


def test_queues_and_the_lease():
    queue = cluster_queue(gpus="8", inactive=("Stopped", ""), cohortName="all", stopPolicy="Hold")
    queue["status"]["flavorsReservation"] = [
        {"name": "a100", "resources": [{"name": GPU, "total": "9", "borrowed": "1"}]}
    ]
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "kueue-system", "name": "c1f6bfd2.kueue.x-k8s.io"},
        "spec": {"renewTime": at(7).replace("Z", ".123456Z")},
    }
    found = scrape(queue, lease)
    assert found.value("cluster_queue_info", cohort="all", strategy="BestEffortFIFO", stop_policy="Hold") == 1
    assert found.value("cluster_queue_active", reason="Stopped") == 0
    assert found.value("local_queue_active", namespace="ml", local_queue="main", reason="Ready") == 1
    amounts = [
        found.value(f"cluster_queue_{name}", resource=GPU)
        for name in ("nominal_quota", "reserved", "borrowed")
    ]
    assert amounts == [8, 9, 1]
    assert found.value("controller_lease_renew_timestamp_seconds") == T0 + 7
    assert scrape().series("controller_lease_renew_timestamp_seconds") == []


def test_odd_names_stay_inside_their_labels():
    name = 'a"} 1\nkueue_exporter_up{x="\\'
    assert scrape(workload("w", queue=name)).by("workloads", "local_queue") == {name: 1}


def test_limits_are_served_only_where_they_are_set_and_cohorts_with_their_parents():
    limited = cluster_queue("limited", (4, 0), cohortName="c")
    limited["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["lendingLimit"] = 3
    served = scrape(limited, kueue_object("Cohort", "c", {"parentName": "top"}))
    assert served.by("cluster_queue_borrowing_limit", "cluster_queue") == {"limited": 0}
    assert served.by("cluster_queue_lending_limit", "cluster_queue") == {"limited": 3}
    assert served.by("cohort_info", "cohort", "parent") == {("c", "top"): 1}
