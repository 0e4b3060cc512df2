"""A row in the table of job kinds is all that a kind needs."""

import pytest

from kueue_exporter.model.job_kinds import JOB_KINDS, PARENT_KINDS
from kueue_exporter.present.queries import Target, find_target
from tests.support.kueue import at, load, local_queue, owned_by, rows_of
from tests.support.pods import KINDS, admitted_job, batch_job, crashing, node, pod, running


@pytest.mark.parametrize("kind", [kind.name for kind in PARENT_KINDS.values() if kind.pod_label])
def test_a_pod_is_found_by_the_label_of_its_kind(kind):
    marks = {"labels": {JOB_KINDS[kind].pod_label: "train"}, "annotations": {}, **owned_by("inner")}
    jobs = [admitted_job(name, kind=kind) for name in ("train", "other")]
    rows = rows_of(load([*jobs, node("n1"), pod("p", crashing(), "n1", metadata=marks)], KINDS)[0])
    crashed = [name for (_, name), row in rows.items() if row["detail"] == "container_crashing"]
    assert crashed == ["job-train"]


@pytest.mark.parametrize(
    ("owner", "reported"),
    [
        *((kind, False) for kind in ("JobSet", "TrainJob", "MPIJob", "RayJob", "AppWrapper")),
        *((kind, True) for kind in ("CronJob", "KaiwoJob", "SomethingNew")),
    ],
)
def test_a_job_needs_a_workload_unless_its_owner_is_queued_as_a_whole(owner, reported):
    exporter, _ = load([local_queue(), batch_job(suspend=True, metadata=owned_by("outer", owner))], KINDS)
    assert bool(exporter.evaluate().kueue.unqueued.overdue) == reported


@pytest.mark.parametrize("kind", JOB_KINDS.values(), ids=JOB_KINDS)
def test_an_owner_goes_by_every_name_that_kubectl_takes(kind):
    kueue = load([admitted_job(kind=kind.name)], KINDS)[0].evaluate().kueue
    for word in (kind.name, kind.resource.plural, kind.resource.name, *kind.short_names):
        assert [job.name for job in find_target(kueue, Target.parse(f"{word}/train"), "ml")] == ["job-train"]
    assert find_target(kueue, Target.parse("daemonset/train"), "ml") == []


@pytest.mark.parametrize(
    ("kind", "pods_owner", "changes", "missing"),
    [
        ("SomethingNew", "StatefulSet", {}, False),
        ("RayJob", "RayCluster", {}, False),
        ("RayService", "RayCluster", {}, False),
        ("RayJob", "StatefulSet", {}, True),
        ("JobSet", "StatefulSet", {}, True),
        ("SomethingNew", "DaemonSet", {}, True),
        ("SomethingNew", "StatefulSet", {"creationTimestamp": at(-60)}, True),
        ("SomethingNew", "StatefulSet", {"namespace": "other"}, True),
        ("SomethingNew", "StatefulSet", {"annotations": {"kueue.x-k8s.io/workload": "other"}}, True),
    ],
)
def test_pods_are_not_missing_while_some_that_name_no_workload_may_be_its_own(
    kind, pods_owner, changes, missing
):
    unnamed = pod("p", running(), "n1", job=None, metadata=owned_by("ain-x7k2p", pods_owner) | changes)
    [row] = rows_of(load([admitted_job(kind=kind), node("n1"), unnamed], KINDS)[0]).values()
    assert (row["cause"], row["pods"] is not None) == ("pods_not_ready" if missing else None, missing)
