from kueue_exporter.history.recording import record_of
from kueue_exporter.model.timeline import MOST_STEPS
from kueue_exporter.present.history import ended_row
from kueue_exporter.present.rows import full_row
from tests.history.records import finished, job, preempted
from tests.support import pods
from tests.support.kueue import SHORT, T0, admitted, cluster_queue, condition, local_queue, pending, workload
from tests.support.replay import look_at
from tests.support.timed import timed

QUEUES = [cluster_queue(), local_queue()]
URGENT = workload("urgent", pending(SHORT), namespace="other")


def steps(result, name="job-train-1"):
    row = full_row(result, result.kueue.get(name, "ml"), with_holders=True)
    return [(step.step, step.summary) for step in row.timeline]


def ended(rig):
    """An ending may be held for a moment."""
    results = [rig.evaluate()]
    rig.now += 5
    results.append(rig.evaluate())
    [row] = [ended_row(record_of(result, each)) for result in results for each in result.ended]
    return row


def test_each_step_is_kept_though_no_evaluation_saw_it():
    with timed([*QUEUES, URGENT, job(pending(SHORT))]) as rig:
        for when, conditions in [(120, admitted(120)), (420, preempted(420)), (600, admitted(600))]:
            rig.now = T0 + when
            rig.apply(job(*conditions))
        rig.now = T0 + 2100
        rig.apply(job(*finished(600, 2100, "Succeeded")))
        rig.apply(job(*finished(600, 2100, "Succeeded")), event="DELETED")
        row = ended(rig)
        assert [step.summary for step in row.timeline] == [
            "Submitted to queue main.",
            "Waited 2m for nvidia.com/gpu quota.",
            "Admitted by team.",
            "Preempted by other/urgent.",
            "Waited 3m for nvidia.com/gpu quota.",
            "Admitted by team.",
            "Succeeded.",
        ]
        assert (row.waited_seconds, row.ran_seconds, row.gpu_hours) == (300, 1800, 1)
        assert (row.evictions, rig.evaluate().timelines.of_jobs) == ({"Preempted": 1}, {})


def test_a_wait_is_split_by_what_held_up_its_queue_and_costs_no_entry():
    with timed([*QUEUES, job(pending(SHORT))]) as rig:
        rig.wait(60)
        rig.apply(
            cluster_queue(stopPolicy="Hold", inactive=("Stopped", "Can't admit new workloads: is stopped."))
        )
        rig.wait(600)
        rig.apply(cluster_queue())
        rig.wait(120)
        expected = ["Waited 1m for nvidia.com/gpu quota.", "Waited 10m because its queue was stopped."]
        assert [summary for _, summary in steps(rig.evaluate())[1:]] == [
            *expected,
            "Has waited 2m for nvidia.com/gpu quota.",
        ]
        assert not rig.evaluate().timelines.of_jobs
        rig.apply(job(pending(SHORT)), event="DELETED")
        row = ended(rig)
        assert [step.summary for step in row.timeline[1:3]] == expected
        assert (row.outcome, row.waited_seconds, row.ran_seconds) == ("deleted", 780, 0)


def test_a_long_timeline_is_bounded_and_keeps_its_totals():
    with timed([*QUEUES, job(pending(SHORT))]) as rig:
        for turn in range(100):
            rig.now = T0 + turn * 100 + 30
            rig.apply(job(*admitted(turn * 100 + 30)))
            rig.wait(70)
            rig.apply(job(*preempted(turn * 100 + 100)))
        rig.apply(job(*preempted(10_000)), event="DELETED")
        row = ended(rig)
    assert len(row.timeline) <= MOST_STEPS + 1
    assert (row.waited_seconds, row.ran_seconds, row.evictions) == (3000, 7000, {"Preempted": 100})


def test_a_relist_shows_an_eviction_by_the_new_admission():
    stats = {"schedulingStats": {"evictions": [{"reason": "PodsReadyTimeout", "count": 1}]}}
    with timed([*QUEUES, job(*admitted(0))]) as rig:
        rig.now += 500
        rig.apply(job(*admitted(400), condition("Requeued", True, when=300), status=stats))
        assert [step for step, _ in steps(rig.evaluate())] == ["queued", "admitted", "evicted", "admitted"]


def test_a_command_tells_what_the_status_keeps():
    stats = {
        "schedulingStats": {"evictions": [{"reason": "Preempted", "count": 3}]},
        "accumulatedPastExecutionTimeSeconds": 240,
    }
    with timed([*QUEUES, URGENT, job(*preempted(600), status=stats)], start=T0 + 660) as rig:
        assert [summary for _, summary in steps(look_at(rig.exporter))[1:]] == [
            "In steps that are not listed, it waited 6m and ran 4m. It was evicted 2 times (Preempted: 2).",
            "Preempted by other/urgent.",
            "Has waited 1m for nvidia.com/gpu quota.",
        ]


def test_it_runs_once_its_pods_do():
    item = pods.admitted_job("train")
    name, pulling = item["metadata"]["name"], pods.waiting("ImagePullBackOff", "Back-off pulling image")
    with timed(
        [*QUEUES, pods.node("n1"), item, pods.pod("train-0", pulling, "n1", "train")], start=T0 + 300
    ) as rig:
        rig.wait(60)
        assert [step for step, _ in steps(rig.evaluate(), name)][-1] == "waiting"
        rig.apply(pods.pod("train-0", pods.running(360), "n1", "train"))
        rig.evaluate()
        rig.apply(pods.pod("train-0", pods.running(), "n1", "train"), event="DELETED")
        told = steps(rig.evaluate(), name)
    assert [step for step, _ in told[:4]] == ["queued", "admitted", "waiting", "running"]
    assert told[2][1] == "Waited 6m because its image could not be pulled."


def test_pods_that_go_just_before_their_job_are_no_wait():
    item, pod = pods.admitted_job("train"), pods.pod("train-0", pods.running(), "n1", "train")
    waiting = workload(item["metadata"]["name"], pending(SHORT))
    with timed([*QUEUES, pods.node("n1"), waiting]) as rig:
        rig.apply(item, pod)
        rig.wait(3600)
        rig.apply(pod, event="DELETED")
        rig.wait(2)
        rig.apply(item, event="DELETED")
        assert [step.step for step in ended(rig).timeline][-2:] == ["running", "ended"]


def test_a_job_that_ran_unseen_is_not_said_to_have_only_waited():
    ran, never_ran = (condition("Finished", True, reason, when=600) for reason in ("Succeeded", "Failed"))
    with timed([*QUEUES, job(ran), job(never_ran, name="job-other-1")], start=T0 + 900) as rig:
        result = rig.exporter.result
        records = {each.job.name: record_of(result, each) for each in result.ended}
    times = {name: (each.waited_seconds, each.ran_seconds) for name, each in records.items()}
    assert times == {"job-train-1": (None, None), "job-other-1": (600, 0)}
