"""When a scheduler is down, and what a shard's settings do to the Queues."""

import pytest

from tests.schedulers.kai.builders import (
    conditions,
    config,
    deployment,
    findings,
    pod_group,
    pod_group_rows,
    queue,
    scheduler,
    shard,
    started_kai,
    watched,
    webhook,
)
from tests.support.replay import load_json, scrape_of

DEAD = scheduler(available=0, condition=False)


def configured(**spec):
    return config() | {"spec": spec}


def start(*objects):
    return started_kai(config(), deployment(), webhook(), *objects)[0]


def down(exporter):
    return [each.subject.name for each in findings(exporter) if each.trouble == "kai_scheduler_down"]


def in_pool(item, pool):
    return item | {"metadata": item["metadata"] | {"labels": {"kai.scheduler/node-pool": pool}}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([shard(), scheduler()], []),
        ([shard(), DEAD], ["kai-scheduler-default"]),
        ([shard()], ["kai-scheduler-default"]),
        ([shard(), scheduler(replicas=0, available=0)], ["kai-scheduler-default"]),
        ([shard(available=False), scheduler(replicas=2, condition=False)], []),
        ([shard(), scheduler(), shard("big", pool="big")], ["kai-scheduler-big"]),
        # With no shard in sight the default one is tried, and its absence proves nothing.
        ([DEAD], ["kai-scheduler-default"]),
        ([pod_group()], []),
        ([configured(scheduler={"service": {"enabled": False}}), shard()], []),
        ([configured(**{"global": {"schedulerName": "gpu"}}), shard(), scheduler()], ["gpu-default"]),
        (
            [config(status=conditions("scheduler is not available", Available=False))],
            ["kai-scheduler-default"],
        ),
        ([config(status=conditions("Deployment [binder] is not available", Available=False))], []),
    ],
)
def test_a_scheduler_is_down_only_when_no_replica_serves(objects, expected):
    assert down(start(*objects)) == expected


@pytest.mark.parametrize(
    ("replicas", "available", "expected"),
    [(1, False, ["kai-scheduler-default"]), (1, True, []), (2, False, [])],
)
def test_the_operator_is_believed_of_a_single_replica_that_we_may_not_read(replicas, available, expected):
    exporter = start(configured(scheduler={"replicas": replicas}), shard(available=available))
    [store] = (each for each in watched(exporter) if each.scope.name == "kai-scheduler-default")
    store.mark_down("kai-scheduler", "403", forbidden=True)
    assert down(exporter) == expected


def test_a_deleted_shard_counts_once_work_waits():
    exporter, cluster = started_kai(config(), shard())
    cluster.apply("DELETED", shard())
    assert down(exporter) == []
    cluster.apply("ADDED", pod_group())
    assert down(exporter) == ["kai-scheduler-default"]


def test_a_dead_scheduler_holds_up_only_its_own_node_pool():
    queues = [queue("team"), in_pool(queue("other"), "big")]
    groups = [pod_group(name="here"), pod_group(name="there", queue="other")]
    rows = pod_group_rows(start(shard(), scheduler(), shard("big", pool="big"), *queues, *groups))
    assert {name: row["detail"] for (_, name), row in rows.items()} == {
        "here": None,
        "there": "controller_down",
    }


@pytest.mark.parametrize(("used", "expected"), [("below", ["a"]), ("team", []), ("orphan", [])])
def test_a_cycle_of_queues_hangs_the_scheduler_once_it_holds_a_pod_group(used, expected):
    queues = [queue("a", "b"), queue("b", "a"), queue("below", "b"), queue("team"), queue("orphan", "gone")]
    assert down(start(shard(), scheduler(), *queues, pod_group(queue=used))) == expected


def test_flat_fairness_spares_only_the_orphans_of_its_own_node_pool():
    flat = shard("big", pool="big", **{"full-hierarchy-fairness": "false"})
    exporter = start(shard(), flat, queue("team", "gone"), in_pool(queue("other", "gone"), "big"))
    assert list(scrape_of(exporter).by("kai_queue_problems", "queue")) == ["team"]


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_rollout_whose_old_replicas_serve_is_no_outage(replicas):
    exporter = start(deployment(replicas=replicas, available=replicas, updated=1))
    assert (findings(exporter), scrape_of(exporter).value("kai_queue_controller_available")) == ([], 1)


def test_gpu_memory_that_no_node_offers_will_not_come_by_waiting():
    objects = load_json("cases/reports/kai-gpu-memory-label.json")["items"]
    [row] = pod_group_rows(started_kai(*objects)[0]).values()
    assert (row["detail"], row["attention"]) == ("pod_too_large", "action_needed")
    assert "2000 MiB of GPU memory" in row["summary"]

    [node] = (item for item in objects if item["kind"] == "Node")
    node["metadata"]["labels"]["nvidia.com/gpu.memory"] = str(16 * 2**30)
    [row] = pod_group_rows(started_kai(*objects)[0]).values()
    assert row["attention"] == "waiting"
