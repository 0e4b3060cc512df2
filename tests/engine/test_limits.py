import pytest

from tests.support.kueue import (
    GPU,
    GROUP,
    SHORT,
    T0,
    cluster_queue,
    load,
    local_queue,
    owned_by,
    pending,
    pod_set,
    workload,
)
from tests.support.replay import scrape_of

VICTIM = [
    *(local_queue(namespace="victim"), cluster_queue()),
    workload("typo", pending("LocalQueue mian doesn't exist"), namespace="victim", queue="mian", created=999),
    workload("patient", pending(SHORT), namespace="victim", created=999),
]


def mistyped(count):
    return [
        workload(
            f"w{n}", pending(f"LocalQueue q{n} doesn't exist", when=-n), namespace="flood", queue=f"q{n}"
        )
        for n in range(count)
    ]


def test_a_flood_of_queue_names_folds_with_exact_sums_and_hides_nobody():
    honest = [local_queue(namespace="flood"), workload("honest", pending(SHORT), namespace="flood")]
    found = scrape_of(load([*mistyped(50_000), *honest, *VICTIM])[0])
    assert found.by("workloads", "namespace", "local_queue") == {
        ("flood", "__other__"): 50_000,
        ("flood", "main"): 1,
        ("victim", "mian"): 1,
        ("victim", "main"): 1,
    }
    assert (
        found.total("workloads_requests", resource=GPU)
        == found.total("workloads_awaiting_admission")
        == 50_003
    )
    assert found.value("workloads_oldest_since_timestamp_seconds", local_queue="__other__") == T0 - 49_999
    named = set(found.by("workload_since_timestamp_seconds", "workload"))
    assert named == {"w49999", "w49998", "w49997", "honest", "typo", "patient"}
    assert found.value("series_dropped", limit="max_groups") == 50_000


@pytest.mark.parametrize(("limit", "groups"), [(12, 12), (11, 3)])
def test_nothing_folds_until_the_limit_is_passed(limit, groups):
    assert len(scrape_of(load([*mistyped(10), *VICTIM], max_groups=limit)[0]).series("workloads")) == groups


def test_a_flood_of_real_local_queues_to_invented_cluster_queues_folds_too():
    queues = [local_queue(f"q{n}", "flood", f"invented-{n}") for n in range(50)]
    found = scrape_of(load([*mistyped(50), *queues, *VICTIM], max_groups=10)[0])
    assert found.by("workloads", "local_queue", "cluster_queue", namespace="flood") == {
        ("__other__", "__other__"): 50
    }
    assert len(found.series("workloads", namespace="victim")) == 2


@pytest.mark.parametrize(("limit", "victims_named"), [(2, {"typo"}), (4, {"typo", "patient"})])
def test_namespaces_take_turns_at_names_with_action_needed_first(limit, victims_named):
    found = scrape_of(load([*mistyped(100), *VICTIM], max_named_workloads=limit)[0])
    assert len(found.series("workload_since_timestamp_seconds")) == limit
    assert set(found.by("workload_since_timestamp_seconds", "workload", namespace="victim")) == victims_named
    assert found.value("series_dropped", limit="max_named_workloads") == 102 - limit
    assert len(found.series("workloads_oldest_since_timestamp_seconds")) == 102


def test_invented_resource_names_are_dropped_only_where_they_flood():
    def asking(namespace, count):
        requests = {f"example.com/r{n}": 1 for n in range(count)} | {GPU: 2}
        return workload("greedy", namespace=namespace, spec={"podSets": [pod_set(requests)]})

    found = scrape_of(load([asking("flood", 5000), asking("modest", 15), cluster_queue()])[0])
    assert found.by("workloads_requests", "resource", namespace="flood") == {GPU: 2}
    assert len(found.series("workloads_requests", namespace="modest")) == 16
    assert found.value("series_dropped", limit="resource_names") == 256, "the rest were never kept"


def test_variants_name_no_invented_cluster_queue():
    parent = owned_by("parent", "Workload", f"{GROUP}/v1beta2")
    queues = [local_queue(f"q{n}", cluster_queue=f"invented-{n}") for n in range(9)]
    variants = [workload(f"v{n}", queue=f"q{n}", metadata=parent) for n in range(9)]
    assert scrape_of(load(queues + variants)[0]).by("workload_variants", "cluster_queue") == {"__other__": 9}
