"""Jobs and Pods that never got a Workload."""

import pytest

from kueue_exporter.present.rows import unqueued_rows
from tests.engine.scene import Scene
from tests.support.kueue import condition, kueue_object, local_queue, owned_by, workload
from tests.support.pods import KINDS, QUEUE, batch_job, core_object, event, gated_pod
from tests.support.replay import incidents_of

WAITS = batch_job(suspend=True)
ITS_WORKLOAD = workload("job-train", metadata=owned_by("train"))
URGENT = batch_job(suspend=True, labels={QUEUE: "main", "kueue.x-k8s.io/priority-class": "urgent"})


def member(name, size=2, queue="main", created=0):
    labels = {QUEUE: queue, "kueue.x-k8s.io/managed": "true", "kueue.x-k8s.io/pod-group-name": "ring"}
    metadata = {"labels": labels, "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(size)}}
    return gated_pod(name, "kueue.x-k8s.io/admission", job=None, metadata=metadata, created=created)


def found(scene):
    return [(row.kind, row.name, row.detail) for row in unqueued_rows(scene.exporter.evaluate(), None)]


LONE_POD = gated_pod("solo", "kueue.x-k8s.io/admission", job=None, metadata={"labels": {QUEUE: "main"}})
# The objects, what is reported with words of its summary, a change, and the detail after that.
CASES = {
    "a Job": ([WAITS], "Job train workload_missing queue main", [ITS_WORKLOAD], None),
    "a Job that runs": (
        [batch_job()],
        "Job train workload_missing outside any quota",
        [batch_job(labels={})],
        None,
    ),
    "a child": (
        [WAITS],
        "Job train workload_missing",
        [batch_job(suspend=True, metadata=owned_by("set", "JobSet"))],
        None,
    ),
    "a finished Job": (
        [WAITS],
        "Job train workload_missing",
        [batch_job(status={"conditions": [condition("Complete", True)]})],
        None,
    ),
    "an Event": (
        [WAITS, event("JobNestingTooDeep", "Job/train", "too deep")],
        "Job train workload_missing too deep",
        [ITS_WORKLOAD],
        None,
    ),
    "a Pod": (
        [LONE_POD],
        "Pod solo workload_missing",
        [workload("pod-solo", metadata=owned_by("solo", "Pod"))],
        None,
    ),
    "too few Pods": (
        [member("a")],
        "Pod ring pod_group_incomplete 1 of 2",
        [member("b")],
        "workload_missing",
    ),
    "a group that has its Workload": (
        [member("a")],
        "Pod ring pod_group_incomplete",
        [workload("ring")],
        None,
    ),
    "a group that still grows": (
        [member("a", 3)],
        "Pod ring pod_group_incomplete",
        [member("b", 3, created=90)],
        None,
    ),
    "Pods that disagree": (
        [member("a"), member("b", 3)],
        "Pod ring pod_group_incomplete (2, 3)",
        [member("b")],
        "workload_missing",
    ),
    "a WorkloadPriorityClass": (
        [URGENT],
        "Job train priority_class_missing urgent, which does not exist",
        [kueue_object("WorkloadPriorityClass", "urgent", {})],
        "workload_missing",
    ),
    "a PriorityClass": (
        [batch_job(suspend=True, priorityClassName="high")],
        "Job train priority_class_missing PriorityClass high",
        [core_object("PriorityClass", "high", "scheduling.k8s.io/v1")],
        "workload_missing",
    ),
}


@pytest.mark.parametrize(("objects", "expected", "change", "then"), CASES.values(), ids=CASES)
def test_a_job_without_a_workload_is_reported_and_its_healthy_neighbour_is_not(
    monkeypatch, objects, expected, change, then
):
    kind, name, detail, *words = expected.split(" ", 3)
    scene = Scene(monkeypatch, objects, 59, KINDS)
    assert found(scene) == []
    scene.go_to(100)
    assert found(scene) == [(kind, name, detail)]
    assert "".join(words) in unqueued_rows(scene.exporter.evaluate(), None)[0].summary
    scene.put(100, *change)
    assert found(scene) == ([(kind, name, then)] if then else [])


def test_a_job_whose_workload_is_deleted_gets_its_minute_again(monkeypatch):
    scene = Scene(monkeypatch, [WAITS, ITS_WORKLOAD], 1000, KINDS)
    scene.put(1000, ITS_WORKLOAD, event="DELETED")
    assert found(scene) == []
    scene.go_to(1060)
    assert found(scene) == [("Job", "train", "workload_missing")]


@pytest.mark.parametrize(
    ("kind", "left"), [("Workload", []), ("Job", []), ("WorkloadPriorityClass", ["workload_missing"])]
)
def test_nothing_is_drawn_from_a_source_that_is_down(monkeypatch, kind, left):
    scene = Scene(monkeypatch, [URGENT], 100, KINDS)
    scene.lose(100, kind)
    assert [detail for _, _, detail in found(scene)] == left


def test_a_selector_on_workloads_hides_too_much_to_tell(monkeypatch):
    assert found(Scene(monkeypatch, [WAITS], 100, KINDS, selector="team=a")) == []


def test_files_without_the_kind_only_suspect_a_class_that_works_for_no_other_job(monkeypatch):
    scene = Scene(monkeypatch, [URGENT, local_queue()], 100, ())
    assert "probably does not exist" in unqueued_rows(scene.exporter.evaluate(), None)[0].summary
    scene.put(
        100,
        batch_job("other", labels=URGENT["metadata"]["labels"]),
        workload("w", metadata=owned_by("other")),
    )
    assert found(scene) == [("Job", "train", "workload_missing")]


def test_a_job_whose_class_is_missing_gets_a_command_that_makes_kueue_look_again(monkeypatch):
    scene = Scene(monkeypatch, [], 0, KINDS)
    scene.put(0, URGENT)
    scene.go_to(60)
    [incident] = incidents_of(scene.exporter).worst
    assert incident.commands[-1] == "kubectl -n ml annotate job train retried=true"


def test_one_typo_is_one_incident_and_a_namespace_has_one_series(monkeypatch):
    scene = Scene(monkeypatch, [], 0, KINDS)
    typos = [batch_job(name, True, URGENT["metadata"]["labels"]) for name in "abc"]
    scene.put(0, *typos, member("x"), batch_job("runs"))
    scene.go_to(60)
    assert scene.ages(660) == {"jobs_without_workload": 600}
    scrape = scene.scrape()
    assert scrape.value("trouble_workloads", trouble="jobs_without_workload") == 4
    assert (
        scrape.value("trouble_oldest_info", owner_kind="Job", owner_name="a", reason="priority_class_missing")
        == 1
    )
    assert [(each.subject.name, each.affected) for each in incidents_of(scene.exporter).worst] == [
        ("a", 2),
        ("ring", 0),
    ]
