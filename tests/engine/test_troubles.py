"""Which state is which trouble. Each stands beside the nearest state that is not."""

from collections import defaultdict

import pytest

from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.troubles import TROUBLES, has_troubles_of_its_own, troubles_of
from kueue_exporter.schedulers.kueue.api import LEADER_LEASE
from tests.engine.scene import Scene
from tests.support.kueue import (
    FLAVORS,
    GROUP,
    SHORT,
    T0,
    TOO_BIG,
    admitted,
    at,
    cluster_queue,
    condition,
    kueue_object,
    local_queue,
    owned_by,
    pending,
    workload,
)

NOW = 2000
RESERVED = admitted()[:1]
PREEMPTED = condition("Evicted", True, "Preempted")
TIMED_OUT = condition("Evicted", True, "PodsReadyTimeout")
BACKING_OFF = [pending(""), TIMED_OUT, condition("Requeued", False, "PodsReadyTimeout")]
AGAIN = [
    *admitted(),
    condition("Evicted", False, "QuotaReserved", "Previously: Exceeded the PodsReady timeout"),
]
STARTING, READY = condition("PodsReady", False, "WaitForStart"), condition("PodsReady", True)
NO_FLAVOR = pending(FLAVORS + "flavor a100 doesn't match node affinity")
STRICT = cluster_queue(queueingStrategy="StrictFIFO")
MULTIKUEUE = kueue_object("AdmissionCheck", "c", {"controllerName": "kueue.x-k8s.io/multikueue"})


def job(*conditions, **parts):
    return workload("w", *conditions, created=1, **parts)


def timeouts(count, due=NOW + 60):
    return {"requeueState": {"count": count, "requeueAt": at(due)}}


def check(state, **more):
    return {"admissionChecks": [{"name": "c", "state": state, "lastTransitionTime": at(0), **more}]}


def lease(renewed):
    metadata = {"name": LEADER_LEASE, "namespace": "kueue-system"}
    kind = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    return kind | {"metadata": metadata, "spec": {"renewTime": at(renewed)}}


CASES = {
    "behind a head that never fits": ([job(), STRICT, workload("h", pending(TOO_BIG), gpus=8)], "blocked"),
    "behind a head that waits": ([job(), STRICT, workload("h", pending(SHORT))], ""),
    "a flavor is missing": ([job(), cluster_queue(inactive=("FlavorNotFound", ""))], "broken"),
    "the ClusterQueue is gone": ([job(pending(SHORT)), local_queue(cluster_queue="gone")], "broken"),
    "the ClusterQueue is stopped": ([job(), cluster_queue(stopPolicy="Hold")], ""),
    "evicted and holding": ([job(*admitted(), PREEMPTED)], "holding_quota"),
    "deleted and holding": ([job(*admitted(), metadata={"deletionTimestamp": at(0)})], "holding_quota"),
    "deleted and pending": ([job(pending(SHORT), metadata={"deletionTimestamp": at(0)})], "stalled"),
    "evicted in a drain": (
        [job(*admitted(), PREEMPTED), cluster_queue(stopPolicy="HoldAndDrain")],
        "stalled",
    ),
    "evicted in a local drain": (
        [job(*admitted(), PREEMPTED), local_queue(stopPolicy="HoldAndDrain")],
        "stalled",
    ),
    "evicted just before Kueue died": ([job(*admitted(), PREEMPTED), lease(60)], "stalled"),
    "evicted long before Kueue died": ([job(*admitted(), PREEMPTED), lease(900)], "holding_quota"),
    "too large": ([job(pending(TOO_BIG), gpus=8)], "need_action"),
    "a variant that is too large": (
        [job(pending(TOO_BIG), gpus=8, metadata=owned_by("parent", "Workload", f"{GROUP}/v1beta2"))],
        "",
    ),
    "no flavor matches": ([job(NO_FLAVOR)], "stuck"),
    "waits for quota": ([job(pending(SHORT))], ""),
    "starting": ([job(*admitted(), STARTING)], "pods_not_ready"),
    "running": ([job(*admitted(), READY)], ""),
    "backing off after a timeout": ([job(*BACKING_OFF, status=timeouts(2))], "pods_not_ready"),
    "waiting for quota after a timeout": ([job(pending(SHORT), TIMED_OUT)], "pods_not_ready"),
    "waiting in a stopped queue after a timeout": (
        [job(pending(SHORT), TIMED_OUT), cluster_queue(stopPolicy="Hold")],
        "",
    ),
    "a third timeout": ([job(*BACKING_OFF, status=timeouts(3))], "eviction_loop pods_not_ready"),
    "a fourth attempt": ([job(*AGAIN, STARTING, status=timeouts(3))], "eviction_loop pods_not_ready"),
    "a fourth attempt that runs": ([job(*AGAIN, READY, status=timeouts(3))], ""),
    "a restart long after the loop": (
        [job(*AGAIN, condition("PodsReady", False, "WaitForRecovery"), status=timeouts(3))],
        "pods_not_ready",
    ),
    "deactivated in a loop": (
        [job(condition("Evicted", True, "Deactivated"), status=timeouts(3), spec={"active": False})],
        "",
    ),
    "a backoff that is over": ([job(*BACKING_OFF, status=timeouts(1, NOW - 1))], "pods_not_ready stalled"),
    "reserved": ([job(*RESERVED)], "stalled"),
    "undecided alone": ([job()], "stalled"),
    "undecided in a backlog": ([job(), workload("other", pending(SHORT))], ""),
    "a pending check": ([job(*RESERVED, status=check("Pending"))], "admission_check_slow"),
    "MultiKueue's check": ([job(*RESERVED, status=check("Pending")), MULTIKUEUE], ""),
    "a retry": ([job(*RESERVED, status=check("Retry", requeueAfterSeconds=60))], "admission_check_slow"),
    "a retry that is not due": ([job(*RESERVED, status=check("Retry", requeueAfterSeconds=NOW))], ""),
    "deactivated by Kueue": (
        [job(condition("Evicted", True, "DeactivatedDueToX"), spec={"active": False})],
        "deactivated",
    ),
    "deactivated by its owner": ([job(spec={"active": False})], ""),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_a_state_and_its_troubles(monkeypatch, objects, expected):
    row = Scene(monkeypatch, [local_queue(), cluster_queue(), *objects], NOW).rows()["w"]
    assert list(row["troubles"]) == expected.split()
    assert row["trouble"] == next(iter(expected.split()), None)


def test_the_verdict_decides_the_troubles_of_jobs_that_have_none_of_their_own(monkeypatch):
    found = defaultdict(dict)
    for name, (objects, _) in CASES.items():
        kueue = Scene(monkeypatch, [local_queue(), cluster_queue(), *objects], NOW).exporter.result.kueue
        if not has_troubles_of_its_own(each := kueue.get("w", "ml")):
            verdict = kueue.verdict_of(each)
            queue = kueue.queue_state(verdict)
            found[verdict, queue][name] = tuple(troubles_of(each, verdict, queue, T0 + NOW))
    assert any(len(cases) > 1 for cases in found.values())
    assert [cases for cases in found.values() if len(set(cases.values())) > 1] == []


@pytest.mark.parametrize(("age", "trouble"), [(86399, None), (86400, "waiting_long")])
def test_an_ordinary_wait_is_trouble_after_a_day(monkeypatch, age, trouble):
    scene = Scene(monkeypatch, [local_queue(), cluster_queue(), job(pending(SHORT))], age)
    assert scene.rows()["w"]["trouble"] == trouble
    assert scene.scrape().total("trouble_workloads") == bool(trouble)
    assert scene.ages(age + 60) == {"waiting_long": age + 60}


def test_every_trouble_has_a_policy():
    assert set(TROUBLES) == set(Trouble)
