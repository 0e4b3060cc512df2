"""A message gets the advice that it proves, and its nearest neighbour does not."""

import re
import tomllib
from importlib.resources import files

import pytest

from kueue_exporter.nodes.meanings import meaning_of
from tests.nodes.test_observations import (
    CLAIM,
    CREATING,
    NOW,
    plugin,
    result_of,
    row_in,
    warning,
    with_a_helper,
)
from tests.support.pods import admitted_job, ended, pod, running, unschedulable


def test_every_pattern_compiles():
    tables = tomllib.loads(files("kueue_exporter.nodes").joinpath("meanings.toml").read_text())
    for table in tables.values():
        assert re.compile(table.pop("when")) and all(map(re.compile, table))


@pytest.mark.parametrize(
    ("reason", "message", "advice"),
    [
        ("FailedMount", "rpc error: code = NotFound desc = no bucket", "does not exist"),
        ("FailedMount", "rpc error: stat /var/lib/kubelet: no such file or directory", "driver's log"),
        ("FailedPrepareDynamicResources", "the server could not find the requested resource", "API version"),
        ("FailedPrepareDynamicResources", "NodePrepareResources failed for claim a/b", "DRA driver"),
        ("OutOfnvidia.com/gpu", "requested: 8, used: 0, capacity: 0", "after a restart"),
        ("OutOfnvidia.com/gpu", "requested: 8, used: 4, capacity: 8", "nodeName"),
        ("FailedCreate", 'failed calling webhook "a.b": x509: certificate has expired', "caBundle"),
        ("FabricRefused", "partition key 7 is not enrolled", "^$"),
    ],
)
def test_what_a_message_means(reason, message, advice):
    assert re.search(advice, meaning_of(reason, message))


@pytest.mark.parametrize(
    ("broken", "named"), [("lustre-csi-controller", True), ("ceph-csi-controller", False)]
)
def test_a_broken_service_counts_where_a_message_names_it(broken, named):
    said = "Waiting for a volume to be created by the external provisioner 'lustre.csi.example.com'"
    objects = [
        pod("p", unschedulable("pod has unbound immediate PersistentVolumeClaims"), **CLAIM),
        warning("ExternalProvisioning", "PersistentVolumeClaim/data", said),
        plugin(broken, kind="ReplicaSet"),
    ]
    assert (
        any(broken in each["object"]["name"] for each in row_in(result_of(objects))["observations"]) is named
    )


@pytest.mark.parametrize(("name", "attention"), [("gke-gcsfuse-sidecar", "unknown"), ("log-shipper", "none")])
def test_a_dead_sidecar_counts_where_the_work_needs_it(name, attention):
    row = row_in(result_of([with_a_helper(running(), ended(1, 100), name)]))
    assert row["attention"] == attention


def test_a_job_that_has_just_begun_sends_nobody_to_an_administrator():
    young = pod("p", CREATING["status"], "n1", created=NOW - 20)
    mount = warning("FailedAttachVolume", "Pod/p", "Multi-Attach error", NOW - 10, NOW - 10, 1)
    row = row_in(result_of([admitted_job(when=NOW - 20), young, mount]))
    assert row["attention"] == "waiting" and row["advice"].startswith("It may still clear by itself")
