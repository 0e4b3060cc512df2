import pytest

from tests.support.kueue import GPU, admitted, condition, load, pod_set, workload
from tests.support.replay import scrape_of


def requests_of(item):
    return scrape_of(load([item])[0]).by("workloads_requests", "resource")


def container(requests=None, limits=None, **extra):
    return {"resources": {"requests": requests, "limits": limits}, **extra}


def cpu(amount, **extra):
    return container({"cpu": amount}, **extra)


SIDECAR = {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ({"containers": [cpu("500m"), cpu(1.5), {}]}, {"cpu": 2}),
        ({"containers": [container({"cpu": 1}, {"cpu": 4, GPU: 2})]}, {"cpu": 1, GPU: 2}),
        ({"containers": [cpu(2)], "initContainers": [cpu(1), cpu(5)]}, {"cpu": 5}),
        ({"containers": [cpu(2)], "initContainers": [cpu(1, **SIDECAR)]}, {"cpu": 3}),
        ({"containers": [cpu(2)], "initContainers": [cpu(1, **SIDECAR), cpu(5)]}, {"cpu": 6}),
        ({"containers": [cpu(2)], "initContainers": [cpu(5), cpu(1, **SIDECAR)]}, {"cpu": 5}),
        ({"containers": [cpu(2)], "overhead": {"cpu": "250m"}}, {"cpu": 2.25}),
        ({"containers": [container({"cpu": 1, GPU: 1})], **cpu(4)}, {"cpu": 4, GPU: 1}),
        (
            {"containers": [cpu(1)], **container(limits={"cpu": 4, "memory": "1Ki"})},
            {"cpu": 1, "memory": 1024},
        ),
        ({"containers": [container({"cpu": "lots", GPU: 1})]}, {GPU: 1}),
    ],
)
def test_a_pod_is_counted_as_kubernetes_counts_it(pod, expected):
    item = workload("w", spec={"podSets": [{"name": "main", "count": 3, "template": {"spec": pod}}]})
    assert requests_of(item) == {resource: 3 * amount for resource, amount in expected.items()}


def test_written_requests_of_the_wrong_form_are_reported_rather_than_replaced_by_the_template():
    exporter, _ = load([workload("w", status={"resourceRequests": [{"resources": ["cpu"]}]})])
    assert (
        "status.resourceRequests: Expected `object`" in exporter.stores.kueue.workloads.unreadable["ml", "w"]
    )


def test_what_kueue_wrote_goes_before_the_template():
    spec = {"podSets": [pod_set({GPU: 1}, 8), pod_set({"cpu": 1}, 4, "driver")]}
    reclaimed = {"reclaimablePods": [{"name": "driver", "count": 1}]}
    written = {"resourceRequests": [{"name": "main", "resources": {"example.com/credits": "80"}}]}
    assert requests_of(workload("w", spec=spec, status=reclaimed)) == {GPU: 8, "cpu": 3}
    assert requests_of(workload("w", spec=spec, status=written)) == {"example.com/credits": 80, "cpu": 4}
    assert requests_of(workload("w", *admitted(), gpus=5, spec=spec)) == {GPU: 5}
    assert requests_of(workload("w", *admitted(), condition("Finished", True), spec=spec)) == {}


@pytest.mark.parametrize(
    ("wanted", "reclaimed", "held"), [(10, 9, 8), (10, 0, 80), (20, 5, 80), (20, 15, 40)]
)
def test_reclaimed_pods_hold_nothing(wanted, reclaimed, held):
    status = {"reclaimablePods": [{"name": "main", "count": reclaimed}]}
    item = workload("w", *admitted(), gpus=80, spec={"podSets": [pod_set({GPU: 8}, wanted)]}, status=status)
    item["status"]["admission"]["podSetAssignments"][0]["count"] = 10
    assert requests_of(item) == {GPU: held}
