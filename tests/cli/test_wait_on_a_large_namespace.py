"""Where an evaluation costs much, `wait` rests between two, and must still end rightly."""

import pytest

from kueue_exporter import waiting
from kueue_exporter.engine import once
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.one_job import wait_progress
from kueue_exporter.present.queries import Target
from tests.support.kueue import KINDS, admitted, cluster_queue, local_queue, owned_by, workload


@pytest.fixture(autouse=True)
def long_rests(monkeypatch):
    monkeypatch.setattr(once, "REST_FACTOR", 10**9)


def wait_for(name, objects):
    waiter = waiting._Waiter(wait_progress.WaitProgress(Target.parse(name), "ml", 600, True), None, None)
    return waiter, MemoryCluster(waiter.stores, objects, KINDS)


@pytest.mark.parametrize("created", [True, False])
async def test_fail_fast_does_not_miss_a_queue_that_was_created_meanwhile(monkeypatch, created):
    waiter, cluster = wait_for("w", [cluster_queue(), workload("w")])
    await waiter.look_again()
    assert not waiter.ended.done()
    if created:
        cluster.apply("ADDED", local_queue())
    monkeypatch.setattr(wait_progress, "_ACTION_NEEDED_SECONDS", 1e-9)
    await waiter.look_again()
    assert waiter.ended.done() is not created


async def test_an_owner_is_admitted_as_soon_as_the_last_of_its_workloads_is():
    def replica(number, *conditions):
        return workload(f"w{number}", *conditions, metadata=owned_by("train"))

    waiter, cluster = wait_for("job/train", [cluster_queue(), local_queue(), *map(replica, range(3))])
    for number in range(3):
        assert not waiter.ended.done()
        cluster.apply("MODIFIED", replica(number, *admitted()))
    assert waiter.ended.result().admitted
