import json

from tests.support.daemon import run
from tests.support.programs import DATA

GROUND = DATA / "recordings/ground-v0.19.2/snapshot.json"


def explain(*arguments):
    return run("explain", "-f", GROUND, *arguments)


def test_at_is_the_moment_from_which_ages_count():
    answers = [
        json.loads(explain("-o", "json", "--at", f"2026-12-25T18:{at}Z").stdout) for at in ("15:00", "16:00")
    ]
    assert [[row["name"] for row in answer["unqueued"]] for answer in answers] == [
        [],
        ["bad-priority", "short"],
    ]
    troubles = [
        next(row["trouble"] for row in answer["workloads"] if "usurper" in row["name"]) for answer in answers
    ]
    assert troubles == ["pods_not_ready", "pods_stuck_terminating"]


def test_at_needs_files():
    result = run("explain", "--at", "2026-12-25T18:15:00Z")
    assert (result.returncode, "needs -f" in result.stderr) == (2, True)


def test_a_job_without_a_workload_is_explained_by_name():
    unqueued = explain("job/bad-priority", "--at", "2026-12-25T19:00:00Z")
    assert (unqueued.returncode, "priority_class_missing" in unqueued.stdout) == (0, True)
    ignored = explain("job/parked")
    assert "Kueue ignores it: it has no label kueue.x-k8s.io/queue-name" in ignored.stdout + ignored.stderr


def test_a_job_without_a_workload_does_not_answer_for_a_workload_of_its_name():
    result = explain("workload/bad-priority", "--at", "2026-12-25T19:00:00Z")
    assert "priority_class_missing" not in result.stdout
    assert "there is no Workload for bad-priority" in result.stderr


def test_a_list_that_leaves_out_failed_jobs_says_so():
    example = DATA.parent.parent / "examples/cluster.yaml"
    brief, whole = (run("explain", "-A", "-f", example, *more) for more in ((), ("--all",)))
    assert brief.stdout.startswith("Incidents, worst first")
    assert ("finetune" in brief.stdout, "1 job failed" in brief.stderr) == (False, True)
    assert ("finetune" in whole.stdout, "1 job failed" in whole.stderr) == (True, False)
