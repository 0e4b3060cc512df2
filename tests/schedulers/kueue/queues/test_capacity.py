"""request_exceeds_capacity must be a proof: when in doubt, no cause."""

import pytest

from tests.support.kueue import (
    GPU,
    KINDS,
    SHORT,
    cluster_queue,
    cohort,
    load,
    local_queue,
    pending,
    pod_set,
    resource_group,
    row_of,
    rows_of,
    workload,
)

CAUSE = "request_exceeds_capacity"


def proved(item, *queues):
    return row_of(item, local_queue(), *queues, installed=KINDS)["cause"] == CAUSE


def asking(*pod_sets, **status):
    return workload("w", spec={"podSets": list(pod_sets)}, status=status)


def in_cohort(name, gpus, cohort_name="all"):
    return cluster_queue(name, gpus, cohortName=cohort_name)


@pytest.mark.parametrize(
    ("most", "queues"),
    [
        (4, [cluster_queue(), cluster_queue("stranger", 100)]),
        (10, [in_cohort("team", 4), in_cohort("lender", 6), in_cohort("stranger", 100, "other")]),
        (10, [cluster_queue(cohort="all"), cluster_queue("v1beta1", 6, cohort="all")]),
        (6, [in_cohort("team", (4, 2)), in_cohort("lender", 100)]),
        (4, [in_cohort("team", (4, 0)), in_cohort("lender", 100)]),
        (9, [in_cohort("team", 4), cohort("all", 5)]),
        (
            4 + 1 + 2 + 8,
            [
                *(in_cohort("team", 4), cohort("all", 1, parentName="root"), cohort("root", 2)),
                *(cohort("sibling", parent="root"), in_cohort("cousin", 8, "sibling")),
            ],
        ),
        (8, [cluster_queue(resourceGroups=[resource_group(small={GPU: 4}, large={GPU: 8})])]),
        (
            4,
            [
                in_cohort("team", 4),
                cluster_queue("lender", cohortName="all", resourceGroups=[resource_group(other={GPU: 100})]),
            ],
        ),
    ],
)
def test_the_line_lies_exactly_at_the_most_that_the_tree_could_give(most, queues):
    assert not proved(workload("w", gpus=most), *queues)
    row = row_of(workload("w", gpus=most + 1), local_queue(), *queues, installed=KINDS)
    assert row["summary"] == f"Asks for {most + 1} {GPU}; ClusterQueue team can never give more than {most}."
    assert (row["cause"], row["attention"]) == (CAUSE, "action_needed")


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (asking(pod_set({GPU: 1}, 5)), True),
        (asking(pod_set({GPU: 1}, 5, minCount=4)), False),
        (asking(pod_set({GPU: 1}, 9, minCount=5)), True),
        (asking(pod_set({GPU: 1}, 5), reclaimablePods=[{"name": "main", "count": 1}]), False),
        (asking(pod_set({GPU: 3}, name="a"), pod_set({GPU: 3}, name="b")), False),
        (asking(pod_set({GPU: 9}, 0)), False),
        (asking(pod_set({"cpu": 1000})), False),
        (asking(pod_set({GPU: 9}), resourceRequests=[{"name": "main", "resources": {GPU: "2"}}]), False),
        (asking(pod_set({}), resourceRequests=[{"name": "main", "resources": {GPU: "5"}}]), True),
        (
            asking(pod_set({}, 8, minCount=4), resourceRequests=[{"name": "main", "resources": {GPU: "8"}}]),
            False,
        ),
        (workload("w", pending(SHORT), gpus=9), False),
        (workload("w", pending(f"{SHORT}. Pending the preemption of 1 workload(s)"), gpus=9), False),
        (workload("w", gpus=9, spec={"active": False}), False),
    ],
)
def test_the_request_is_a_lower_bound(item, expected):
    assert proved(item, cluster_queue()) is expected


def test_pods_can_be_the_resource():
    queue = cluster_queue(resourceGroups=[resource_group(any={"pods": 3})])
    assert proved(asking(pod_set({}, 4)), queue)
    assert not proved(asking(pod_set({}, 3)), queue)


def test_one_flavor_must_fit_all_resources_of_its_group():
    request = asking(pod_set({GPU: 8, "cpu": 8}))
    one_group = [resource_group(a={GPU: 8, "cpu": 1}, b={GPU: 1, "cpu": 8})]
    two_groups = [resource_group(a={GPU: 8}), resource_group(b={"cpu": 8})]
    assert proved(request, cluster_queue(resourceGroups=one_group))
    assert not proved(request, cluster_queue(resourceGroups=two_groups))


def test_a_tree_that_cannot_be_seen_whole_proves_nothing():
    giant, team = workload("w", gpus=99), in_cohort("team", 4)
    assert not proved(giant, team, cohort("all", parentName="loop"), cohort("loop", parentName="all"))
    assert not proved(giant, team, in_cohort("unreadable", "many"))
    assert not proved(giant, team, cohort("all", "many"))


@pytest.mark.parametrize(("quota", "cause"), [(4, None), ((4, 2), CAUSE)])
def test_without_the_list_of_cohorts_only_a_borrowing_limit_proves(quota, cause):
    exporter, _ = load([workload("w", gpus=99), local_queue(), in_cohort("team", quota)])
    exporter.stores.kueue.cohorts.health[""].listed = False
    exporter.stores.kueue.cohorts.mark_down("", "no permission")
    assert rows_of(exporter)["ml", "w"]["cause"] == cause


def test_the_cause_follows_a_change_anywhere_in_the_tree():
    exporter, cluster = load([workload("w", gpus=9), local_queue(), in_cohort("team", 4)])
    for event, item, cause in [
        ("ADDED", in_cohort("lender", 4), CAUSE),
        ("ADDED", cohort("all", 1), None),
        ("MODIFIED", in_cohort("lender", 4, "elsewhere"), CAUSE),
        ("MODIFIED", local_queue(cluster_queue="lender"), CAUSE),
        ("MODIFIED", in_cohort("lender", 9, "elsewhere"), None),
    ]:
        cluster.apply(event, item)
        assert rows_of(exporter)["ml", "w"]["cause"] == cause
