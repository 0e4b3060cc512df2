"""Jobs that only wait for quota, and what makes them start sooner."""

import pytest

from e2e.team import PATIENCE, QUEUE, URGENT, pod_spec
from tests.support.programs import eventually


def test_quota_in_use(team):
    team.queues()
    team.running_job("holder", cpu=3)
    team.job("train", cpu=2)
    team.expect("train", "ask for less", detail="quota_in_use", attention="waiting", trouble=None)
    team.submit_again("train", cpu=1)
    team.admitted("train")


def test_a_higher_priority_goes_first_when_quota_is_released(team):
    team.queues()
    team.running_job("holder")
    team.job("earlier", cpu=4)
    team.job("train", cpu=4)
    team.expect("train", "raise its priority", detail="quota_in_use")
    team.submit_again("train", cpu=4, labels=URGENT)
    team.expect("train", "1st in", detail="quota_in_use")
    team.delete("Job", "holder")
    team.admitted("train")


def share(team, neighbour, reclaims):
    """The neighbour has no quota of its own, and borrows all of the team's."""
    cohort = {"cohort" if team.plane.is_v1beta1 else "cohortName": team.name}
    team.queues(preemption={"reclaimWithinCohort": reclaims}, **cohort)
    neighbour.cluster_queue(**team.quota({"cpu": 0}), **cohort)
    neighbour.local_queue()
    neighbour.running_job("borrower")


@pytest.mark.parametrize("advice", ["when the borrowers finish", "reclaimWithinCohort to Any"])
def test_quota_that_is_lent(team, neighbour, advice):
    share(team, neighbour, "Never")
    team.job("train")
    row = team.expect("train", advice, detail="quota_lent", attention="waiting", trouble=None)
    assert f"lent to {neighbour.name}" in row["summary"]
    if "finish" in advice:
        neighbour.delete("Job", "borrower")
    else:
        team.patch("ClusterQueue", spec={"preemption": {"reclaimWithinCohort": "Any"}})
    team.runs("train")


def test_quota_that_is_taken_back_only_for_a_higher_priority(team, neighbour):
    share(team, neighbour, "LowerPriority")
    team.job("train")
    team.expect("train", "Raise this job's priority", detail="quota_lent")
    team.submit_again("train", labels=URGENT)
    team.runs("train")
    neighbour.expect("borrower", f"to make room for {team.name}/job-train", phase="pending")
    team.delete("Job", "train")
    neighbour.runs("borrower")


def test_a_full_queue_that_joins_a_cohort(team, neighbour):
    cohort = {"cohort" if team.plane.is_v1beta1 else "cohortName": team.name}
    team.queues()
    neighbour.cluster_queue(**team.quota({"cpu": 4}), **cohort)
    team.running_job("holder")
    team.job("train")
    team.expect("train", detail="quota_in_use")
    team.patch("ClusterQueue", spec=cohort)
    team.admitted("train")


def test_a_rolling_update_that_waits_for_its_own_quota(team):
    team.queues()
    labels = {"app": "llm"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(cpu=2, restartPolicy="Always")}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    team.make("Deployment", spec, "llm", {"labels": QUEUE})

    def running(image):
        pods = [pod for pod in team.pods() if pod["status"]["phase"] == "Running"]
        return [pod["spec"]["containers"][0]["image"] for pod in pods] == [image] * 2

    eventually(lambda: running("trainer"), PATIENCE, 0.3)
    team.patch("Deployment", "llm", spec={"template": {"spec": pod_spec(2, "next", restartPolicy="Always")}})
    [new] = eventually(
        lambda: [pod for pod in team.pods() if pod["spec"].get("schedulingGates")], PATIENCE, 0.3
    )
    # It is reported only after a minute.
    stuck = {"detail": "quota_held_by_owner", "attention": "action_needed"}
    team.run(team.expect(new["metadata"]["name"], "maxUnavailable", 60 + PATIENCE, **stuck), "patch")
    eventually(lambda: running("next"), PATIENCE, 0.3)
