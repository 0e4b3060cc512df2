"""Jobs that never get a Workload. That is reported after a minute, so all are made at once."""

import pytest

from e2e.control_plane import GROUP
from e2e.team import Team, pod_spec

SIZE = f"{GROUP}/pod-group-total-count"


@pytest.fixture(scope="module")
def team(plane, exporter):
    team = Team(plane, exporter, "unqueued")
    team.queues(cpu=64)
    team.job("no-class", labels={f"{GROUP}/priority-class": "no-class"})
    team.job("misspelt-class", labels={f"{GROUP}/priority-class": "urgnet"})
    team.job("no-pod-class", priorityClassName="no-pod-class")
    team.job("prebuilt", labels={f"{GROUP}/prebuilt-workload-name": "built"})
    team.pod_group("too-few", "a")
    team.pod_group("miscounted", "ab", size=3)
    team.pod_group("at-odds", "a", size=2)
    team.pod_group("at-odds", "b", size=3)
    return team


@pytest.mark.parametrize(
    ("job", "kind"), [("no-class", "WorkloadPriorityClass"), ("no-pod-class", "PriorityClass")]
)
def test_a_missing_priority_class(team, job, kind):
    answer = team.unqueued(job, "priority_class_missing", f"Have the {kind} created")
    team.make(kind, None, job, value=1)
    team.run(answer, "annotate")
    team.runs(job)


def test_a_misspelt_priority_class(team):
    team.unqueued("misspelt-class", "priority_class_missing", "correct the name and submit the job again")
    team.submit_again("misspelt-class", labels={f"{GROUP}/priority-class": "urgent"})
    team.runs("misspelt-class")


def template_of(team, job):
    return {"spec": team.cluster.get(team.ref("Job", job))["spec"]["template"]["spec"]}


def prebuild(team, name, template):
    pod_sets = [{"name": "main", "count": 1, "template": template}]
    team.make("Workload", {"queueName": "main", "podSets": pod_sets}, name)


def test_a_missing_prebuilt_workload(team):
    answer = team.unqueued("prebuilt", "workload_missing", "Create that Workload with an exact copy")
    prebuild(team, "built", template_of(team, "prebuilt"))
    team.run(answer, "annotate")
    team.runs("prebuilt")


def test_a_prebuilt_workload_that_lacks_the_defaults_of_its_job(team):
    prebuild(team, "bare", {"spec": pod_spec()})
    team.job("differs", labels={f"{GROUP}/prebuilt-workload-name": "bare"})
    team.expect("differs", "Submit both again", phase="finished")
    prebuild(team, "copied", template_of(team, "differs"))
    team.job("matches", labels={f"{GROUP}/prebuilt-workload-name": "copied"})
    team.runs("matches")


def test_a_pod_group_with_too_few_pods(team):
    team.unqueued("too-few", "pod_group_incomplete", "Create the rest of its Pods")
    team.pod_group("too-few", "b")
    team.runs("too-few")


def test_a_pod_group_whose_count_is_too_high(team):
    team.unqueued("miscounted", "pod_group_incomplete", f"correct {SIZE}")
    for member in "ab":
        team.patch("Pod", f"miscounted-{member}", metadata={"annotations": {SIZE: "2"}})
    team.runs("miscounted")


def test_a_pod_group_whose_pods_disagree(team):
    team.unqueued("at-odds", "pod_group_incomplete", "Create the Pods again")
    for member in "ab":
        team.delete("Pod", f"at-odds-{member}")
    team.pod_group("at-odds", "cd")
    team.runs("at-odds")
