"""Why a job failed, and which jobs an evaluation reports as ended."""

import pytest
import requests

from kueue_exporter.base.times import parse_time
from kueue_exporter.model.job import POD_GROUP
from kueue_exporter.model.signatures import signature_of
from kueue_exporter.present.lookup import why_none
from kueue_exporter.present.queries import Target
from kueue_exporter.present.rows import make_row
from kueue_exporter.present.viewer import shown
from tests.schedulers.kai.builders import INSTALLED, pod_group
from tests.support import pods
from tests.support.kueue import T0, condition, owned_by
from tests.support.pods import KINDS, SECRET, admitted_job, deleted, event, node, pod
from tests.support.replay import events
from tests.support.serving import Site
from tests.support.timed import timed

BACKOFF, DEADLINE = (
    "Job has reached the specified backoff limit",
    "Job was active longer than specified deadline",
)
END = 1000


def failed_job(message=BACKOFF, *conditions, when=END, **parts):
    return admitted_job("train", condition("Finished", True, "Failed", message, when), *conditions, **parts)


def exited(code=1, when=900, reason="Error", message="", **status):
    ended = pods.ended(code, when)
    ended["containerStatuses"][0]["state"]["terminated"] |= {"reason": reason, "message": message}
    return ended | status


def disrupted(reason, message="", when=900, code=143):
    ended = exited(code, when + 5)
    ended["conditions"].append(condition("DisruptionTarget", True, reason, message, when))
    return ended


def refused(reason, message):
    return {"phase": "Failed", "reason": reason, "message": message}


def row_in(result, kind="Workload"):
    [job] = result.of_kind(kind).jobs.records()
    return make_row(result, job)


def row_of(*objects):
    with timed(objects, KINDS, start=T0 + END + 10) as rig:
        return row_in(rig.evaluate())


LOW = (
    "The node was low on resource: memory. Threshold quantity: 1Gi, available: 9Mi. Container main was using "
)


@pytest.mark.parametrize(
    ("status", "reason", "blame", "words"),
    [
        (exited(137, reason="OOMKilled"), "out_of_memory", "job", "ran out of memory"),
        (exited(137), "exit_code", "unknown", "137 (SIGKILL)"),
        (exited(1), "exit_code", "unknown", "exited with code 1"),
        (exited(127), "exit_code", "job", "command was not found"),
        (exited(1, message=f"{SECRET} CUDA out of memory"), "exit_code", "job", "smaller batch"),
        (exited(1, message="uncorrectable ECC error"), "device_unhealthy", "infrastructure", "cordon"),
        (disrupted("EvictionByEvictionAPI"), "drained", "infrastructure", "drained"),
        (disrupted("PreemptionByScheduler"), "preempted", "scheduler", "was preempted"),
        (
            disrupted("TerminationByKubelet", "imminent node shutdown"),
            "node_shutdown",
            "infrastructure",
            "shut",
        ),
        (refused("Evicted", f"{LOW}90Gi, request is 8Gi, has"), "node_pressure", "job", "Raise its request"),
        (refused("Evicted", f"{LOW}1Mi, request is 0, has"), "node_pressure", "infrastructure", "what fills"),
        (refused("OutOfcpu", "Pod was rejected"), "node_rejected", "infrastructure", "OutOfcpu"),
        (refused("UnexpectedAdmissionError", "GPU is lost"), "device_unhealthy", "infrastructure", "cordon"),
        (refused("NewReason", "Something new"), "unknown", "unknown", "Something new"),
    ],
)
def test_how_one_pod_failed(status, reason, blame, words):
    row = row_of(failed_job(), pod("train-0", status, on="n1"))
    assert (row.failure.reason, row.failure.blame) == (reason, blame)
    assert (row.failure.pod, row.failure.node, row.attention) == ("train-0", "n1", "none")
    assert words in row.summary + row.advice
    assert SECRET not in repr(row)


def test_a_job_that_succeeded_after_a_failed_pod_has_no_failure():
    job = admitted_job("train", condition("Finished", True, "Succeeded", when=END))
    assert row_of(job, pod("train-0", exited(), on="n1")).failure is None


@pytest.mark.parametrize(
    ("second", "created", "first", "words"),
    [
        (exited(1, 890), 0, "b", "1 other Pod failed after it"),
        (exited(1, 900), 0, "a", "b failed in the same second"),
        (exited(137, 900, "OOMKilled"), 0, "b", "a failed in the same second"),
        (disrupted("DeletionByTaintManager", when=990), 0, "b", "was lost"),
        (disrupted("EvictionByEvictionAPI", when=990), 0, "a", "exited with code 1"),
        (exited(3, 990), 910, "b", "In an earlier attempt, container main of Pod a"),
    ],
)
def test_which_of_two_pods_failed_first(second, created, first, words):
    row = row_of(failed_job(), pod("a", exited(1, 900), on="n1"), pod("b", second, on="n2", created=created))
    assert row.failure.pod == first
    assert words in row.summary


@pytest.mark.parametrize(("ready", "reason"), [("Unknown", "node_lost"), (True, "exit_code")])
def test_a_pod_on_a_lost_node_still_reads_as_running_when_its_peer_exits(ready, reason):
    ranks = pod("a", exited(), on="n1"), pod("b", pods.running(), on="n2")
    assert row_of(failed_job(), *ranks, node("n2", ready=ready, when=930)).failure.reason == reason


@pytest.mark.parametrize(
    ("status", "on", "reason", "words"),
    [
        (pods.running(), "n1", "deadline_exceeded", "Raise activeDeadlineSeconds"),
        (pods.unschedulable(), "", "unschedulable", "Insufficient nvidia.com/gpu"),
        (pods.waiting("ImagePullBackOff", "cannot pull trainer:1"), "n1", "start_error", "imagePullSecrets"),
    ],
)
def test_at_its_deadline_a_job_failed_for_what_kept_it_from_starting(status, on, reason, words):
    with timed([admitted_job(), pod("a", status, on=on)], KINDS, start=T0 + END) as rig:
        stopped = pod("a", exited(137, END) if on else {"phase": "Failed"}, on=on, metadata=deleted(END - 1))
        rig.apply(stopped)
        rig.apply(stopped, event="DELETED")
        rig.apply(failed_job(DEADLINE))
        row = row_in(rig.evaluate())
    assert row.failure.reason == reason
    assert words in row.summary + row.advice


@pytest.mark.parametrize(
    ("about", "when", "reason"),
    [
        ("train-x7k2p", 800, "unschedulable"),
        ("train-x7k2p", 5, "deadline_exceeded"),
        ("train-b-x7k2p", 800, "deadline_exceeded"),
    ],
)
def test_only_a_lasting_event_of_its_own_pod_shows_that_it_never_started(about, when, reason):
    said = event("FailedScheduling", f"Pod/{about}", "1 node(s) had untolerated taint(s)", when)
    assert row_of(failed_job(DEADLINE), said).failure.reason == reason


@pytest.mark.parametrize(("probe", "blame"), [("Liveness", "job"), ("Readiness", "unknown")])
def test_only_an_event_tells_that_a_probe_killed_it(probe, blame):
    said = event("Unhealthy", "Pod/a", f"{probe} probe failed: {SECRET}", 870) | {"type": "Warning"}
    row = row_of(failed_job(), pod("a", exited(137), on="n1"), said)
    assert (row.failure.blame, f"{probe} probe failed" in row.summary) == (blame, blame == "job")
    assert SECRET not in repr(row)


def test_a_launcher_that_tries_again_fails_for_want_of_its_worker():
    worker = exited(137, 800, "OOMKilled")
    worker["containerStatuses"][0]["name"] = "worker"
    launchers = [pod(f"l{n}", exited(1, 810 + 50 * n), on="n1", created=n and 780 + 50 * n) for n in range(3)]
    assert row_of(failed_job(kind="MPIJob"), pod("w", worker, on="n2"), *launchers).failure.pod == "w"


def test_a_request_that_timed_out_is_not_the_jobs_deadline():
    assert row_of(failed_job("webhook: context deadline exceeded")).failure.reason == "unknown"


def test_the_page_shows_the_failure():
    with Site([failed_job(), pod("a", exited(1, message=f"{SECRET} NCCL timeout"), on="n1")]) as site:
        page = requests.get(f"{site.url}/workloads/ml/job-train", timeout=30).text
    assert "<dt>Hint</dt><dd>nccl_timeout</dd>" in page
    assert SECRET not in page


def test_where_no_rule_fits_it_leads_with_what_the_cluster_says():
    said = event("LicenceDenied", "Solver/train", "no seat is free", 990) | {"type": "Warning"}
    row = row_of(failed_job("", kind="Solver"), said)
    assert row.summary == "Finished: failed. Solver train (LicenceDenied) says: no seat is free."
    assert (row.failure.reason, row.failure.blame) == ("unknown", "unknown")


def test_a_job_that_only_an_event_remembers():
    said = event("BackoffLimitExceeded", "Job/train", BACKOFF) | {"type": "Warning"}
    with timed([said], KINDS) as rig:
        assert BACKOFF in why_none(rig.evaluate(), Target.parse("job/train"), "ml")
        assert not why_none(rig.evaluate(), Target.parse("job/other"), "ml")


@pytest.mark.parametrize("kind", ["RayJob", "SparkApplication", "Solver"])
@pytest.mark.parametrize(
    "opening", ["Job entrypoint command failed with exit code 1, last available logs:\n", ""]
)
def test_output_in_the_finished_condition_is_not_kept(kind, opening):
    with timed([failed_job(f"{opening}{SECRET} CUDA out of memory", kind=kind)], KINDS) as rig:
        result = rig.evaluate()
    row = row_in(result)
    assert (row.failure.hint, row.failure.blame) == ("cuda_out_of_memory", "job")
    assert SECRET not in repr([row, *result.kueue.jobs.records()])


@pytest.mark.parametrize(
    ("text", "signature"),
    [
        ("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)", "nccl_timeout"),
        ("Traceback (most recent call last):\nOSError: [Errno 28] No space left on device", "disk_full"),
        ("NCCL error: Cuda failure 'out of memory'", "cuda_out_of_memory"),
        ("NCCL version 2.21.5\nepoch 3, loss 0.2", None),
    ],
)
def test_signatures(text, signature):
    assert signature_of(text) == signature


def test_a_recording_of_a_real_kubelet_with_no_evaluation_until_its_end(caplog):
    with timed((), KINDS) as rig:
        for each in events("kubelet-v0.19.2/failures.jsonl.gz"):
            rig.now = parse_time("2026-12-31T03:45:00Z")
            rig.apply(each["object"], event=each["type"])
        result = rig.evaluate()
        assert not rig.evaluate().ended
    ended = {each.job.owner_name: each for each in result.ended}
    assert {
        name: each.failure and (each.failure.reason, each.failure.exit_code) for name, each in ended.items()
    } == {
        "resnet": ("out_of_memory", 137),
        "sync": ("exit_code", 1),
        "detect": ("start_error", 128),
        "tokenize": ("storage_evicted", None),
        "embed": ("exit_code", 3),
        "evaluate": ("exit_code", 1),
        "long-run": ("node_lost", None),
        "export": None,
    }
    assert all(each.nodes == ("gpu-1",) and each.seen for each in result.ended)
    assert ended["evaluate"].ran_seconds == 20
    words = {name: shown(each.explain().summary) for name, each in ended.items()}
    assert "its limit of 64Mi" in words["resnet"]
    assert "torchrun was not found" in words["detect"]
    cluster = result.snapshot.cluster
    kept = [ended, words, list(cluster.pods.records()), cluster.departed, result.snapshot.endings]
    assert "PermissionError" not in repr(kept)
    assert SECRET not in repr(kept) + caplog.text


def test_each_job_ends_once_and_those_of_the_first_list_were_not_seen_to():
    with timed([failed_job(), admitted_job("other")], KINDS, start=T0 + END) as rig:
        assert [(each.outcome, each.seen) for each in rig.exporter.result.ended] == [("failed", False)]
        rig.cluster.relist(rig.exporter.stores.kueue.workloads)
        rig.apply(failed_job(), admitted_job("other"), event="DELETED")
        assert [(each.job.name, each.outcome) for each in rig.evaluate().ended] == [("job-other", "deleted")]


@pytest.mark.parametrize(("status", "outcome"), [(exited(3, END), "failed"), (pods.running(), "deleted")])
def test_a_workload_that_goes_before_kueue_has_finished_it(status, outcome):
    with timed([admitted_job(), pod("a", status, on="n1")], KINDS, start=T0 + END) as rig:
        rig.apply(pod("a", status, on="n1"), admitted_job(), event="DELETED")
        assert [each.outcome for each in rig.evaluate().ended] == [outcome]


@pytest.mark.parametrize("code", [0, 1, 143])
def test_a_job_that_its_owner_deletes_neither_fails_nor_succeeds_by_how_its_pod_stops(code):
    with timed([admitted_job(), pod("a", pods.running(), on="n1")], KINDS, start=T0 + END) as rig:
        rig.apply(admitted_job(), event="DELETED")
        rig.apply(pod("a", pods.running(), on="n1", metadata=deleted(END)))
        for event_type in ("MODIFIED", "DELETED"):
            rig.apply(
                pod("a", pods.ended(code, END + 1), on="n1", metadata=deleted(END + 3, 0)), event=event_type
            )
        assert [each.outcome for each in rig.evaluate().ended] == ["deleted"]


def test_an_ending_waits_for_the_watch_of_pods():
    with timed([admitted_job(), pod("a", pods.running(), on="n1")], KINDS, start=T0 + END) as rig:
        rig.apply(failed_job())
        assert not rig.evaluate().ended
        rig.apply(pod("a", exited(3), on="n1"))
        assert [each.failure.exit_code for each in rig.evaluate().ended] == [3]


def test_few_of_a_large_jobs_deleted_pods_are_kept_and_the_first_to_fail_is_one():
    with timed([failed_job()], KINDS, start=T0 + END) as rig:
        for rank in range(200):
            item = pod(f"rank-{rank}", exited(1, 800 if rank == 77 else 900), on=f"n{rank}")
            rig.apply(item)
            rig.apply(item, event="DELETED")
        result = rig.evaluate()
    assert row_in(result).failure.pod == "rank-77"
    assert sum(len(each.failed + each.others) for each in result.snapshot.cluster.departed.values()) == 8


@pytest.mark.parametrize(("retried", "outcome"), [(False, "failed"), (True, "succeeded")])
def test_a_pod_group_has_failed_once_its_job_would_have_made_another_pod(retried, outcome):
    def group(**resources):
        item = pod_group(namespace="ml", created=T0, started=T0, **resources)
        return item | {"metadata": item["metadata"] | owned_by("train")}

    def member(name, status, created=0):
        return pod(
            name, status, "n1", None, created=created, metadata={"annotations": {"pod-group-name": "pg"}}
        )

    with timed([group(allocated={"cpu": "1"})], [*KINDS, *INSTALLED], start=T0 + END) as rig:
        rig.apply(member("a", exited(137, END, "OOMKilled")), group(requested={}))
        assert not rig.evaluate().ended
        if retried:
            rig.apply(member("b", pods.ended(0, END + 20), END + 10))
        rig.now += 30
        result = rig.evaluate()
    row = row_in(result, POD_GROUP)
    assert [each.outcome for each in result.ended] == [row.outcome] == [outcome]
    assert (row.failure and row.failure.reason) == (None if retried else "out_of_memory")
    assert dict(result.ended[0].held)[pods.GPU] == 1000, "that of one attempt"
