"""Kueue's own configuration."""

import pytest

from kueue_exporter.model.settings import PodsReadyTimeouts
from tests.support.kueue import (
    SHORT,
    admitted,
    at,
    cluster_queue,
    condition,
    load,
    local_queue,
    pending,
    rows_of,
    workload,
)
from tests.support.pods import config_map

STARTING = workload("starting", *admitted(), condition("PodsReady", False, "WaitForStart"))
RECOVERING = workload("recovering", *admitted(), condition("PodsReady", False, "WaitForRecovery", when=1000))


def config(text, version="v1beta2"):
    file = f"apiVersion: config.kueue.x-k8s.io/{version}\n{text}"
    return config_map("kueue-manager-config", "kueue-system", **{"controller_manager_config.yaml": file})


def deadlines(exporter):
    return [rows_of(exporter)["ml", name]["deadline"] for name in ("starting", "recovering")]


@pytest.mark.parametrize(
    ("version", "text", "expected"),
    [
        ("v1beta2", "", [at(1800), at(2800)]),
        ("v1beta2", "waitForPodsReady: {timeout: 10m0s}", [at(600), at(1600)]),
        ("v1beta2", "waitForPodsReady: {timeout: 10m, recoveryTimeout: 0s}", [at(600), None]),
        ("v1beta1", "waitForPodsReady: {enable: true}", [at(300), None]),
        ("v1beta1", "waitForPodsReady: {enable: true, recoveryTimeout: 1m}", [at(300), at(1060)]),
        ("v1beta1", "waitForPodsReady: {timeout: 10m}", [None, None]),
        ("v1beta2", "waitForPodsReady: [", [None, None]),
        ("v1beta2", "waitForPodsReady: {timeout: soon}", [None, None]),
    ],
)
def test_the_timeouts_give_deadlines_whenever_the_configmap_arrives(version, text, expected):
    exporter, cluster = load([STARTING, RECOVERING])
    cluster.apply("ADDED", config(text, version))
    assert deadlines(exporter) == expected
    cluster.apply("DELETED", config(text, version))
    assert deadlines(exporter) == [None, None]


def test_a_flag_wins():
    exporter, _ = load([STARTING, RECOVERING, config("")], timeouts=PodsReadyTimeouts(start=60))
    assert deadlines(exporter) == [at(60), at(2800)]


@pytest.mark.parametrize(("timestamp", "position"), [("Eviction", 2), ("Creation", 1)])
def test_the_requeuing_timestamp_decides_the_order(timestamp, position):
    timed_out = workload("old", pending(SHORT), condition("Evicted", True, "PodsReadyTimeout", when=500))
    exporter, cluster = load(
        [timed_out, workload("new", created=100), local_queue(), cluster_queue(queueingStrategy="StrictFIFO")]
    )
    cluster.apply("ADDED", config(f"waitForPodsReady: {{requeuingStrategy: {{timestamp: {timestamp}}}}}"))
    assert rows_of(exporter)["ml", "old"]["position"] == position


def test_the_lease_is_the_one_that_the_configuration_names():
    metadata = {"name": "leader", "namespace": "elsewhere"}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata,
        "spec": {"renewTime": at(5)},
    }
    exporter, cluster = load([STARTING, lease])
    assert exporter.evaluate().kueue.controller.renewed is None
    cluster.apply("ADDED", config("leaderElection: {resourceName: leader, resourceNamespace: elsewhere}"))
    assert exporter.evaluate().kueue.controller.renewed
