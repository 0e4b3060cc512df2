"""Workloads that were evicted, deactivated, gated or deleted."""

import pytest

from e2e.control_plane import GROUP
from e2e.team import PATIENCE, PREEMPTING, URGENT, pod_spec
from tests.support.programs import eventually


def test_deactivated_by_a_person(team):
    team.queues()
    team.running_job("train")
    team.set_active("train", False)
    team.run(team.expect("train", code="deactivated", phase="pending", attention="paused"), "patch")
    team.admitted("train")


def test_rejected_by_an_admission_check(team):
    team.queues(**team.check())
    team.job("train")
    team.answer_check("train", "Rejected")
    team.run(team.expect("train", code="deactivated_by_kueue", phase="pending"), "delete")
    team.answer_check("train", "Ready")
    team.admitted("train")


def test_a_pod_group_that_is_rejected_by_an_admission_check(team):
    team.queues(**team.check())
    team.pod_group("pair", "ab")
    team.answer_check("pair", "Rejected")
    team.run(
        team.expect("pair", "create the Pods again", code="deactivated_by_kueue", phase="pending"), "delete"
    )
    team.pod_group("pair", "cd")
    team.answer_check("pair", "Ready")
    team.admitted("pair")


def test_a_deactivated_workload_with_no_owner_holds_no_quota(team):
    team.queues()
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod_spec(cpu=4)}}]
    team.make("Workload", {"queueName": "main", "podSets": pod_sets}, "bare")
    team.admitted("bare")
    team.set_active("bare", False)
    team.expect("bare", "Kueue has released its quota", phase="admitted", attention="paused", trouble=None)
    team.running_job("successor")


def test_a_preempted_pod_group(team):
    team.queues(**PREEMPTING)
    team.pod_group("pair", "ab")
    team.runs("pair")
    team.running_job("urgent", labels=URGENT)
    team.delete("Job", "urgent")
    team.expect("pair", "Create the Pods again", detail="needs_replacement_pods", attention="action_needed")
    team.pod_group("pair", "cd")
    team.admitted("pair")


def test_a_victim_whose_pods_do_not_stop_and_a_preemptor_that_is_overtaken(team):
    highest = {f"{GROUP}/priority-class": team.name}
    team.queues(cpu=8, queueingStrategy="StrictFIFO", **PREEMPTING)
    team.make("WorkloadPriorityClass", None, value=2000)
    team.running_job("holder", labels=highest)
    team.pod_group("pair", "ab", terminationGracePeriodSeconds=3600)
    team.runs("pair")
    team.job("urgent", labels=URGENT)
    team.expect("pair", cause="eviction_not_finished", trouble="holding_quota")
    team.expect("urgent", code="waiting_for_preemption")
    team.job("more-urgent", cpu=6, labels=highest)
    team.expect("urgent", cause="behind_waiting_head", trouble=None)
    team.delete("Job", "more-urgent")
    for pod in ("pair-a", "pair-b"):
        team.delete("Pod", pod, "gracePeriodSeconds=0")
    team.admitted("urgent")


def test_a_preemption_loop(team):
    team.queues(**PREEMPTING)
    team.job("train", cpu=4)
    for turn in range(5):
        team.admitted("train")
        assert team.row("train")["detail"] != "preemption_loop"
        team.job(f"urgent-{turn}", cpu=4, labels=URGENT)
        team.admitted(f"urgent-{turn}")
        team.delete("Job", f"urgent-{turn}")
    team.expect("train", "A higher priority", code="admitted", detail="preemption_loop", attention="none")
    team.submit_again("train", cpu=4, labels=URGENT)
    team.admitted("train")
    team.job("urgent", cpu=4, labels=URGENT)
    team.expect("urgent", detail="quota_in_use")
    team.expect("train", code="admitted", trouble=None)


def test_a_finalizer_that_keeps_quota(team):
    team.queues()
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod_spec(cpu=4)}}]
    team.make(
        "Workload", {"queueName": "main", "podSets": pod_sets}, "kept", {"finalizers": ["example.com/keep"]}
    )
    team.admitted("kept")
    team.delete("Workload", "kept")
    team.job("train")
    team.expect("kept", "Remove the finalizer", cause="deletion_blocked", trouble="holding_quota")
    team.expect("train", attention="waiting")
    team.patch("Workload", "kept", metadata={"finalizers": None})
    eventually(lambda: not team.row("kept"))
    team.admitted("train")


@pytest.mark.usefixtures("new_kueue")
def test_an_admission_gate(team):
    gate = f"{GROUP}/admission-gated-by"
    team.queues()
    team.job("train", annotations={gate: "example.com/budget"})
    team.expect("train", gate, code="admission_gated")
    team.patch("Job", "train", metadata={"annotations": {gate: None}})
    team.admitted("train")


def test_past_its_maximum_execution_time(team):
    team.queues()
    team.job("train", labels={f"{GROUP}/max-exec-time-seconds": "3"})
    # Kueue v0.12 evicts it over and over, and so can take minutes to clear its admission.
    row = team.expect(
        "train", "does not requeue it", 4 * PATIENCE, code="deactivated_by_kueue", phase="pending"
    )
    team.set_active("train", True)
    team.running_job("later", cpu=1)
    team.expect("train", "delete the Workload", phase="pending", attention="action_needed")
    team.patch("Job", "train", metadata={"labels": {f"{GROUP}/max-exec-time-seconds": "3600"}})
    team.run(row, "delete")
    team.runs("train")


def test_deactivation_frees_the_quota_that_waits_for_a_slow_check(team):
    team.queues(**team.check())
    team.job("slow", cpu=4)
    team.expect("slow", "look at its controller", code="checks_pending")
    team.job("train")
    team.set_active("slow", False)
    team.answer_check("train", "Ready")
    team.admitted("train")


def test_a_preempted_workload_with_no_owner(team):
    team.queues(**PREEMPTING)
    pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod_spec(cpu=4)}}]
    team.make("Workload", {"queueName": "main", "podSets": pod_sets}, "bare")
    team.admitted("bare")
    team.job("urgent", labels=URGENT)
    row = team.expect("bare", "delete the Workload", cause="eviction_not_finished", trouble="holding_quota")
    team.expect("urgent", "eviction_not_finished", code="waiting_for_preemption")
    team.run(row, "delete")
    team.admitted("urgent")
