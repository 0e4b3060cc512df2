"""Faults that are on no list are told from what the cluster says, and noise blames no healthy job."""

import dataclasses
import json
import re

import pytest

from kueue_exporter.model.codes import Trouble
from kueue_exporter.present.rows import make_row, unqueued_rows
from kueue_exporter.present.viewer import Tenant, seen_by
from tests.support.kueue import GPU, T0, at, condition, owned_by, workload
from tests.support.pods import (
    KINDS,
    SECRET,
    admitted_job,
    batch_job,
    core_object,
    crashing,
    ended,
    event,
    node,
    pod,
    running,
    unschedulable,
    waiting,
)
from tests.support.timed import timed

NOW = 1500
RUNS, CREATING = pod("p", running(), "n1"), pod("p", waiting(), "n1")
CLAIM = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
NO_DRIVER = "driver name lustre.example.com not found in the list of registered CSI drivers"


def warning(reason, about, message, first=10, last=NOW - 30, count=20, namespace="ml"):
    made = event(reason, about, message, last, count) | {"type": "Warning", "firstTimestamp": at(first)}
    made["metadata"]["namespace"] = namespace
    return made


def thing(kind, name="train", owner=None, spec=(), namespace="ml", **status):
    metadata = {"namespace": namespace} | (owned_by(*owner, "example.com/v1") if owner else {})
    return core_object(kind, name, "example.com/v1", metadata=metadata, spec=dict(spec), status=status)


def plugin(name, on="n1", namespace="kube-system", kind="DaemonSet"):
    metadata = {"namespace": namespace} | owned_by(name, kind, "apps/v1")
    return pod(f"{name}-x7k2p", crashing(), on, job=None, gpus=0, metadata=metadata)


def with_a_helper(main, helper, name="uploader"):
    made = pod("p", running(ready=False), "n1")
    made["spec"]["containers"].append({"name": name})
    made["status"]["containerStatuses"] = [
        main["containerStatuses"][0],
        helper["containerStatuses"][0] | {"name": name},
    ]
    return made


def restarted(times, started, finished, reason="Error", code=137):
    last = {"reason": reason, "exitCode": code, "startedAt": at(started), "finishedAt": at(finished)}
    return pod("p", running(finished + 10, restartCount=times, lastState={"terminated": last}), "n1")


def gpu_fault(name="n1", when=600):
    made = node(name)
    made["status"]["capacity"] = {GPU: "4"}
    made["status"]["conditions"].append(condition("GpuXidError", True, "Xid79", "fallen off the bus", when))
    return made


def result_of(objects, now=NOW):
    with timed([admitted_job(), batch_job(), node("n1"), *objects], KINDS, T0 + now) as rig:
        return rig.evaluate()


def row_in(result, name="job-train"):
    return dataclasses.asdict(make_row(result, result.kueue.get(name, "ml")))


FORGE = admitted_job(kind="Forge")
# The objects, the detail, the kind of the first observation's object, and what the answer must say.
STUCK = {
    "a Warning that nobody has seen before": (
        [CREATING, warning("FabricRefused", "Pod/p", "partition key 7 is not enrolled")],
        "unexplained Pod partition key 7",
    ),
    "a hostPath": (
        [CREATING, warning("FailedMount", "Pod/p", "hostPath type check failed: /data is not a directory")],
        "volume_unavailable Pod /data is not a directory.*Correct the hostPath",
    ),
    "a CSI plugin that crashes on its node": (
        [
            CREATING,
            warning("FailedMount", "Pod/p", NO_DRIVER),
            plugin("lustre-csi-node"),
            plugin("fluent-bit"),
        ],
        "volume_unavailable Pod kube-system/lustre-csi-node-x7k2p keeps crashing(?!.*fluent).*administrator",
    ),
    "a device plugin that crashes where it could run": (
        [pod("p", unschedulable()), node("n1", gpus=0), plugin("nvidia-device-plugin")],
        "pod_too_large Pod nvidia-device-plugin-x7k2p keeps crashing",
    ),
    "a provisioner that does not answer": (
        [
            pod("p", unschedulable(UNBOUND), **CLAIM),
            thing("PersistentVolumeClaim", "data", phase="Pending"),
            event("ExternalProvisioning", "PersistentVolumeClaim/data", "Waiting for a volume to be created"),
        ],
        "volume_unavailable PersistentVolumeClaim provisioner has not answered",
    ),
    "a condition on what an unknown owner made": (
        [
            FORGE,
            thing("Forge", conditions=[condition("Ready", False, "Reconciling")]),
            thing(
                "Anvil",
                "a",
                ("train", "Forge"),
                conditions=[condition("Hot", False, "FuelMissing", "no coal")],
            ),
        ],
        "unexplained Anvil Anvil a reports FuelMissing.*no coal",
    ),
    "owners in a cycle": (
        [FORGE, thing("Forge", owner=("a", "Anvil")), thing("Anvil", "a", ("train", "Forge"), phase="Error")],
        "unexplained Anvil Anvil a reports Error",
    ),
    "an operator that crashes": (
        [FORGE, plugin("forge-operator", namespace="forge-system", kind="ReplicaSet")],
        "unexplained Pod forge-system/forge-operator-x7k2p keeps crashing",
    ),
    "an owner that has failed while its Pods run": (
        [FORGE, RUNS, thing("Forge", phase="Failed", message=f"step 2 failed\n{SECRET}")],
        "unexplained Forge Forge train has failed",
    ),
    "an owner that never begins, while its Pods run": (
        [
            FORGE,
            RUNS,
            thing("Forge", phase="Initializing"),
            warning("NoDashboard", "Forge/train", "port 8265"),
        ],
        "unexplained Forge port 8265",
    ),
    "a ProvisioningRequest that nobody answers": (
        [
            workload(
                "job-train", condition("QuotaReserved", True), status={"admission": {"clusterQueue": "team"}}
            ),
            thing("ProvisioningRequest", "r", ("job-train", "Workload"), {"provisioningClassName": "queued"}),
        ],
        "unexplained ProvisioningRequest class queued has had no answer",
    ),
    "an owner that was never resumed": (
        [FORGE, thing("Forge", spec={"suspend": True})],
        "unexplained Forge still suspended",
    ),
    "a Pod that is never made": (
        [admitted_job(kind="Forge", count=2), RUNS, warning("LauncherInvalid", "Forge/train", "no ssh key")],
        "unexplained Forge no ssh key",
    ),
    "a readiness gate": (
        [
            pod(
                "p",
                running() | {"conditions": [condition("Ready", False)]},
                "n1",
                readinessGates=[{"conditionType": "example.com/enrolled"}],
            )
        ],
        "unexplained Pod readiness gate example.com/enrolled",
    ),
    "a liveness probe, between two kills": (
        [restarted(6, 1200, 1400), warning("Unhealthy", "Pod/p", f"Liveness probe failed: {SECRET}")],
        "container_crashing Pod 6 restarts.*Liveness probe failed.*kills the container",
    ),
    "a sidecar that outlives a failed container": (
        [with_a_helper(ended(1, 100), running())],
        "main_container_exited Pod main of its Pod p failed.*uploader still runs",
    ),
    "a GPU fault under a Pod that has the whole node": (
        [pod("p", running(), "n1", gpus=4), gpu_fault()],
        "unexplained Node fallen off the bus.*administrator",
    ),
    "one node that is far slower than its peers": (
        [admitted_job(count=3), CREATING, pod("q", running(), "n2"), pod("r", running(), "n3")],
        "unexplained Node Node n1 is the only one",
    ),
    "a NodeClaim that does not launch": (
        [
            pod("p", unschedulable(), nodeSelector={"karpenter.sh/nodepool": "gpu"}),
            thing(
                "NodeClaim",
                "gpu-x",
                namespace="",
                conditions=[condition("Launched", False, "LaunchFailed", "vCPU limit")],
            ),
            thing(
                "NodeClaim",
                "web-x",
                namespace="",
                conditions=[condition("Launched", False, "LaunchFailed", "no subnet")],
            ),
        ],
        "no_matching_node NodeClaim vCPU limit(?!.*subnet)",
    ),
}


@pytest.mark.parametrize(("objects", "expected"), STUCK.values(), ids=STUCK)
def test_the_cause_comes_first_and_is_told(objects, expected):
    detail, kind, words = expected.split(" ", 2)
    row = row_in(result_of(objects))
    assert (row["detail"], row["observations"][0]["object"]["kind"]) == (detail, kind)
    assert row["attention"] in ("action_needed", "unknown") and row["troubles"] and row["commands"]
    assert re.search(words, f"{row['summary']} {row['advice']}")
    assert SECRET not in json.dumps(row)


HEALTHY = {
    "Warnings that recur on a Pod and an owner that run": [
        RUNS,
        warning("FailedMount", "Pod/p", "token refresh failed"),
        warning("FailedSync", "Job/train", "the cache is behind"),
    ],
    "conditions that cannot be read": [
        FORGE,
        RUNS,
        thing("Forge", conditions=[condition("Hot", False), condition("Failed", False, "NoError")]),
    ],
    "a helper that has finished": [with_a_helper(running(), ended(0, 100), "downloader")],
    "a sidecar that has just begun to upload": [with_a_helper(ended(0, NOW - 60), running())],
    "restarts while its peers came up": [restarted(4, 60, 70)],
    "failures that the next try has outlived": [
        pod("a", ended(1, 50), "n1"),
        pod("b", ended(1, 120), "n1", created=60),
        pod("p", running(130), "n1", created=130),
    ],
    "a fault of a GPU that may be another's": [RUNS, gpu_fault()],
    "a plugin that crashes beside it": [RUNS, plugin("nvidia-device-plugin")],
}


@pytest.mark.parametrize("objects", HEALTHY.values(), ids=HEALTHY)
def test_noise_blames_no_healthy_job(objects):
    row = row_in(result_of(objects))
    assert (row["attention"], row["detail"], row["observations"]) == ("none", None, ())


@pytest.mark.parametrize(
    ("objects", "still_waits", "no_longer"),
    [
        ([], 500, 700),
        ([CREATING, warning("FabricRefused", "Pod/p", "not enrolled", last=300)], 500, 700),
        (
            [CREATING, warning("FabricRefused", "Pod/p", "", last=20), event("Pulling", "Pod/p", "", 30)],
            2000,
            3000,
        ),
        (
            [pod("p", running(ready=False), "n1"), warning("Unhealthy", "Pod/p", "Startup probe failed")],
            2000,
            3000,
        ),
    ],
)
def test_waiting_is_a_promise(objects, still_waits, no_longer):
    assert row_in(result_of(objects, still_waits))["attention"] == "waiting"
    assert row_in(result_of(objects, no_longer))["attention"] == "unknown"


def test_pods_that_say_the_same_are_one_observation():
    names = [f"p-{index}" for index in range(30)]
    pods = [pod(name, waiting(), "n1") for name in names]
    events = [warning("FabricRefused", f"Pod/{name}", f"port of {name} is down", count=2) for name in names]
    [seen] = row_in(result_of([admitted_job(count=30), *pods, *events]))["observations"]
    assert (seen["objects"], seen["count"]) == (30, 60)


def test_the_events_of_evicted_pods_still_tell_why():
    evicted = condition("Evicted", True, "PodsReadyTimeout", "Exceeded the PodsReady timeout", 1400)
    requeued = workload("job-train", evicted, metadata=owned_by("train"))
    mine = warning("FailedMount", "Pod/train-x7k2p", NO_DRIVER, last=1300)
    anothers = warning(
        "FailedMount", "Pod/train-b-x7k2p", "mount.nfs: access denied by the server", last=1300
    )
    summary = row_in(result_of([requeued, mine, anothers, batch_job("train-b")]))["summary"]
    assert "lustre.example.com" in summary and "nfs" not in summary


def test_a_job_without_a_workload_has_observations():
    result = result_of([batch_job("other", suspend=True), warning("Vetoed", "Job/other", "no cost centre")])
    [row] = unqueued_rows(result, None)
    assert row.observations[0].reason == "Vetoed" and "no cost centre" in row.summary


def test_jobs_that_wait_for_one_claim_are_one_incident():
    objects = [warning("ProvisioningFailed", "PersistentVolumeClaim/data", "the pool is full")]
    for name in ("train", "tune", "eval"):
        objects += [admitted_job(name), batch_job(name), pod(name, unschedulable(UNBOUND), job=name, **CLAIM)]
    [incident] = [
        each for each in result_of(objects).incidents.found if each.trouble is Trouble.PODS_NOT_READY
    ]
    assert (str(incident.subject), incident.victims["ml"]) == ("PersistentVolumeClaim ml/data", 3)


def test_a_tenant_reads_no_name_of_another_namespace():
    result = result_of([CREATING, warning("FailedMount", "Pod/p", NO_DRIVER), plugin("lustre-csi-node")])
    tenant = Tenant(result, frozenset({"ml"}))
    with seen_by(tenant):
        shown = json.dumps(tenant.narrow(row_in(result)))
    assert "keeps crashing" in shown and "x7k2p" not in shown and "kube-system" not in shown


def test_a_job_that_fails_and_retries_stays_in_trouble_until_it_outlives_its_tries():
    with timed([admitted_job(), batch_job(), node("n1")], KINDS) as rig:
        clocks = []
        for turn in range(5):
            began = turn * 200
            rig.apply(pod(f"p{turn}", running(began), "n1", created=began))
            rig.wait(150)
            clocks.append(dict(rig.evaluate().memory.kueue_clocks.of_jobs))
            if turn < 4:
                rig.apply(pod(f"p{turn}", ended(134, began + 150), "n1", created=began))
                rig.wait(50)
                clocks.append(dict(rig.evaluate().memory.kueue_clocks.of_jobs))
        assert clocks[3] and all(each == clocks[3] for each in clocks[3:])
        assert "4 of its Pods have failed" in row_in(rig.evaluate())["summary"]
        rig.wait(300)
        assert row_in(rig.evaluate())["attention"] == "none"


def test_a_finished_job_whose_pods_keep_gpus_is_named_to_those_that_wait():
    done = admitted_job("old", condition("Finished", True, "Succeeded", when=100), kind="PyTorchJob", gpus=4)
    result = result_of([done, pod("left", running(), "n1", job="old", gpus=4), pod("p", unschedulable())])
    assert re.search("job-old has finished.*4 nvidia.com/gpu", row_in(result)["summary"])
    own = row_in(result, "job-old")
    assert own["attention"] == "none" and "cleanPodPolicy" in own["advice"]
