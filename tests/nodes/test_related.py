"""The objects beside a job: what is kept of them, and which are wanted."""

import json

import pytest

from kueue_exporter.cli.from_files import at_files
from kueue_exporter.engine.wants import MOST_WANTS, wants_of
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.rows import unqueued_rows
from tests.engine.scene import Scene
from tests.support.kueue import cluster_queue, condition, local_queue, owned_by, workload
from tests.support.pods import (
    KINDS,
    QUEUE,
    SECRET,
    admitted_job,
    batch_job,
    config_map,
    core_object,
    deleted,
    event,
    node,
    pod,
    running,
    unschedulable,
    waiting,
)

BASE = [local_queue(), cluster_queue(), node("n1")]
VERSIONS = {"JobSet": "jobset.x-k8s.io/v1alpha2", "RayJob": "ray.io/v1", "RayCluster": "ray.io/v1"}
VERSIONS |= {"RayService": "ray.io/v1", "PyTorchJob": "kubeflow.org/v1"}
UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."


def thing(kind, name="train", metadata=(), **parts):
    metadata = {"namespace": "ml", **dict(metadata)}
    return core_object(kind, name, VERSIONS.get(kind, "example.com/v1"), metadata=metadata, **parts)


def queued(kind, name="train", metadata=(), spec=None, **parts):
    metadata = {"labels": {QUEUE: "main"}, **dict(metadata)}
    return thing(kind, name, metadata, spec={"suspend": True} if spec is None else spec, **parts)


def warning(reason, about, message, uid="", **parts):
    item = event(reason, about, message, **parts) | {"type": "Warning"}
    item["involvedObject"]["uid"] = uid
    return item


@pytest.fixture
def result_of(monkeypatch):
    return lambda *objects, now=3600: Scene(monkeypatch, [*BASE, *objects], now, KINDS).exporter.result


def test_files_give_objects_of_any_kind_and_never_a_secret(tmp_path):
    odd = {"conditions": [7, {"type": "Ready", "status": False, "message": "x" * 10**6}], "phase": {"a": 1}}
    objects = [
        admitted_job(kind="Flow"),
        thing("Flow", metadata=owned_by("step", "Step"), status=odd),
        thing("Step", "step", owned_by("train", "Flow"), status={"state": "Stalled"}),
        thing("Broken", status="fine"),
        core_object("Secret", "token", metadata={"namespace": "ml"}, data={"token": SECRET}),
    ]
    (path := tmp_path / "saved.json").write_text(json.dumps(objects))
    cluster = at_files([str(path)], Settings()).result.kueue.cluster
    [ready] = cluster.related("ml", "Flow", "train").conditions
    assert (ready.type, ready.status) == ("Ready", "False")
    assert len(ready.message) <= 600
    assert [each.state for each in cluster.children_of("ml", "Flow", "train")] == ["Stalled"]
    assert cluster.related("ml", "Broken", "train") is None
    assert not cluster.related_of_kind("Secret")


def test_warnings_of_any_reason_are_matched_by_uid(result_of):
    cluster = result_of(
        warning("NeverHeardOf", "Pod/p", "p of an earlier life", uid="old", when=5),
        warning("NeverHeardOf", "Pod/p", "p is unwell", uid="new", count=3),
        event("Chatter", "Pod/p", "all is well"),
    ).kueue.cluster
    found = cluster.events_about("ml", "Pod", "p", "new")
    assert [(each.reason, each.message, each.count) for each in found] == [("NeverHeardOf", "p is unwell", 3)]


@pytest.mark.parametrize(
    ("kind", "reason", "message", "kept"),
    [
        ("Pod", "Unhealthy", f"Liveness probe failed: {SECRET}", "Liveness probe failed"),
        ("Pod", "Unhealthy", f"Startup probe failed: HTTP probe failed with statuscode: 503 {SECRET}", "503"),
        ("Pod", "FailedPostStartHook", f"Exec lifecycle hook ([sh {SECRET}]) failed", "PostStartHook failed"),
        ("Pod", "Failed", f'Error: failed to create containerd task: exec: "{SECRET}": not found', "exec"),
        ("Pod", "Failed", 'Error: secret "hub" not found', '"hub"'),
        (
            "TFJob",
            "Error",
            f"Error pod p container c exitCode: 1 terminated message: {SECRET}",
            "exitCode: 1",
        ),
        ("Workflow", "WorkflowFailed", f"main: Error (exit code 2): {SECRET}", "exit code 2"),
    ],
)
def test_an_event_keeps_nothing_that_a_program_wrote(result_of, kind, reason, message, kept):
    [found] = result_of(warning(reason, f"{kind}/p", message)).kueue.cluster.events_about("ml", kind, "p")
    assert kept in found.message
    assert SECRET not in repr(found)


@pytest.mark.parametrize(
    ("kind", "message", "kept"),
    [
        ("RayJob", f"{SECRET} torch.OutOfMemoryError: CUDA out of memory", "cuda_out_of_memory"),
        ("Flow", f"step 3 failed\n{SECRET}", "step 3 failed"),
        ("Flow", f"step 3 failed, logs: {SECRET}", "step 3 failed"),
    ],
)
def test_a_status_keeps_nothing_that_a_program_wrote(result_of, kind, message, kept):
    status = {"message": message, "conditions": [condition("Failed", True, message=message)]}
    found = result_of(thing(kind, status=status)).kueue.cluster.related("ml", kind, "train")
    assert kept in found.message
    assert SECRET not in repr(found)


def test_nothing_is_wanted_for_jobs_that_run_wait_or_have_just_begun(result_of):
    starting = [admitted_job("new", when=3590), pod("new-0", waiting(when=3590), "n1", "new", created=3590)]
    assert (
        wants_of(result_of(admitted_job(), pod("train-0", running(), "n1"), workload("w"), *starting)) == []
    )


def test_a_stuck_job_wants_its_claim_and_its_owners_once_despite_a_cycle(result_of):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    result = result_of(
        admitted_job(),
        pod("train-0", unschedulable(UNBOUND), volumes=volumes),
        batch_job(metadata=owned_by("flow", "Flow", "example.com/v1")),
        thing("Flow", "flow", owned_by("train")),
    )
    wanted = [(want.kind, want.name) for want in wants_of(result)]
    assert wanted == [
        ("PersistentVolumeClaim", "data"),
        ("Job", "train"),
        ("Flow", "flow"),
        ("Namespace", "ml"),
    ]


@pytest.mark.parametrize(("since", "wanted"), [(3000, ["Namespace"]), (3590, [])])
def test_a_pod_that_will_not_go_makes_its_namespace_wanted(result_of, since, wanted):
    result = result_of(workload("job-train"), pod("train-0", running(), "n1", metadata=deleted(since)))
    assert [want.kind for want in wants_of(result)] == wanted


def test_wants_are_bounded(result_of):
    jobs = [admitted_job(f"j{n}") for n in range(300)]
    pods = [pod(f"j{n}-0", waiting("InvalidImageName"), "n1", f"j{n}") for n in range(300)]
    assert len(wants_of(result_of(*jobs, *pods))) == MOST_WANTS


def configured(text):
    file = f"apiVersion: config.kueue.x-k8s.io/v1beta2\n{text}"
    return config_map("kueue-manager-config", "kueue-system", **{"controller_manager_config.yaml": file})


SELECTS = configured("managedJobsNamespaceSelector: {matchLabels: {queued: 'yes'}}")
ENDED = {"conditions": [condition("Completed", True)]}


def namespace(**metadata):
    return core_object("Namespace", "ml", metadata=metadata)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([queued("JobSet")], "Names the queue main"),
        ([queued("PyTorchJob", spec={"runPolicy": {"suspend": False}})], "outside any quota"),
        ([queued("JobSet"), configured("integrations: {frameworks: [batch/job]}")], "jobset is not among"),
        (
            [queued("JobSet"), SELECTS, namespace()],
            "leaves out the namespace ml, which does not meet queued=yes",
        ),
        ([queued("JobSet"), SELECTS, namespace(labels={"queued": "yes"})], "Names the queue main"),
        ([queued("JobSet"), SELECTS], "Names the queue main"),
        ([queued("JobSet"), namespace(deletionTimestamp="2026-01-01T00:00:00Z")], "is being deleted"),
        ([queued("JobSet"), workload("w", metadata=owned_by("train", "JobSet"))], None),
        ([queued("JobSet", status=ENDED)], None),
        ([queued("RayJob", status={"jobDeploymentStatus": "Complete"})], None),
        ([thing("JobSet")], None),
        ([queued("RayCluster", metadata=owned_by("job", "RayJob"))], None),
        ([batch_job(metadata=owned_by("f", "Flow")), workload("w", metadata=owned_by("f", "Flow"))], None),
        (
            [
                queued("RayService", "serve", spec={}),
                queued("RayCluster", metadata=owned_by("serve", "RayService")),
                workload("w", metadata=owned_by("train", "RayCluster")),
            ],
            None,
        ),
    ],
)
def test_a_job_of_any_queued_kind_without_a_workload(result_of, objects, words):
    rows = unqueued_rows(result_of(*objects), None)
    assert [(row.kind, row.name) for row in rows] == ([(objects[0]["kind"], "train")] if words else [])
    assert all(words in row.summary for row in rows)
