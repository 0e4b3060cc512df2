"""The demo's Workloads: lasting trouble of many kinds, beside a stream of jobs that come and go."""

from collections.abc import Iterator

from kueue_exporter.base.times import format_time
from kueue_exporter.demo import failures
from kueue_exporter.demo.builders import AMD, API_VERSION, TICK_SECONDS, Job
from kueue_exporter.kube.informer.memory import JsonObject

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_PREEMPTED = "Preempted to accommodate a workload due to prioritization in the ClusterQueue"
# The ticks of its life at which a job of the stream is admitted, finishes, and is deleted.
_ADMITTED_AT, _FINISHED_AT, _DELETED_AT = 4, 8, 11


def objects(started: int, tick: int) -> list[JsonObject]:
    jobs = [*_healthy(started), *_waiting(started), *_troubled(started), *_changing(started, tick)]
    # One is deleted as the demo starts, so that only the history knows it.
    failed = (job for job in failures.jobs(started) if not (tick and job.name == "rerank"))
    return [job.workload() for job in (*jobs, *failed)]


def _healthy(now: int) -> Iterator[Job]:
    yield Job("pretraining", "llm-70b", now - 6 * _DAY, 256, flavor="h100").admitted(
        now - 5 * _DAY - 9 * _HOUR
    )
    yield Job("research", "rl-finetune", now - 11 * _HOUR, 16).admitted(now - 9 * _HOUR)
    labels = {"kueue.x-k8s.io/concurrent-admission-parent": "true"}
    yield (
        segmentation := Job(
            "vision", "segmentation", now - 6 * _HOUR, 20, metadata={"labels": labels}
        ).admitted(now - 5 * _HOUR)
    )
    yield Job("inference", "chat-serving", now - 12 * _DAY, 8).admitted()
    name = segmentation.workload()["metadata"]["name"]
    parent = {"apiVersion": API_VERSION, "kind": "Workload", "name": name, "controller": True}
    yield Job(
        "vision", "segmentation-spot", now - 6 * _HOUR, 20, metadata={"ownerReferences": [parent]}
    ).admitted(now - 5 * _HOUR)


def _waiting(now: int) -> Iterator[Job]:
    yield Job("research", "ablation", now - 26 * _HOUR, 24).short_of(24)
    yield Job("vision", "depth", now - 35 * _MINUTE, 16, metadata={"generation": 2}).short_of(8)
    pending = {"name": "provisioning", "state": "Pending", "message": "Waiting for 4 nodes"}
    yield Job("inference", "canary", now - 80 * _MINUTE, 4, status={"admissionChecks": [pending]}).reserved()
    yield Job("speech", "asr-nightly", now - 45 * _MINUTE, 4).pending("ClusterQueue speech is inactive")
    yield Job("research", "notebook", now - 2 * _DAY, 1, spec={"active": False})


def _troubled(now: int) -> Iterator[Job]:
    yield Job("pretraining", "llm-400b", now - 3 * _HOUR - 720, 1024, flavor="h100").larger_than(512)
    for name, minutes in (("llm-8b", 170), ("tokenizer", 95), ("eval-suite", 40)):
        yield Job("pretraining", name, now - minutes * _MINUTE, 32)
    typo = Job("research", "sweep", now - 52 * _MINUTE, 4, spec={"queueName": "reserach"})
    yield typo.pending("LocalQueue reserach doesn't exist", "Inadmissible")
    yield Job("simulation", "grasping", now - 48 * _MINUTE, 8).pending("ClusterQueue simulation is inactive")
    yield Job("vision", "rocm-port", now - 7 * _HOUR, 2, AMD).no_flavor(
        f"resource {AMD} unavailable in ClusterQueue"
    )
    yield Job("vision", "diffusion", now - 2 * _HOUR, 8).no_flavor("flavor a100 doesn't match node affinity")
    too_wide = Job("inference", "moe-serving", now - 41 * _MINUTE, 12)
    yield too_wide.no_flavor('topology "racks" allows to fit only 8 out of 12 pod(s)')
    yield (
        Job("research", "old-sweep", now - _DAY - 3 * _HOUR, 16)
        .admitted(now - _DAY)
        .evicted("Preempted", _PREEMPTED, now - 38 * _MINUTE)
    )
    urgent = Job("research", "paper-deadline", now - 38 * _MINUTE, 16, spec={"priority": 1000})
    yield urgent.short_of(16, ". Pending the preemption of 1 workload(s)")
    pulling = Job("pretraining", "llm-13b", now - 65 * _MINUTE, 128, flavor="h100")
    pulling.admitted(now - 22 * _MINUTE)
    yield pulling.having(
        "PodsReady", False, "WaitForStart", "Not all pods are ready or succeeded", now - 22 * _MINUTE
    )
    gave_up = "The workload is deactivated due to exceeding the maximum number of re-queuing retries"
    dead = Job("batch", "ocr", now - 11 * _HOUR, 2, AMD, spec={"active": False})
    yield dead.evicted("DeactivatedDueToRequeuingLimitExceeded", gave_up, now - 4 * _HOUR)
    deleted = {"deletionTimestamp": format_time(now - 25 * _MINUTE)}
    yield Job("inference", "old-router", now - 3 * _DAY, 2, metadata=deleted).admitted()


def _changing(started: int, tick: int) -> Iterator[Job]:
    for born in range(tick - _DELETED_AT + 1, tick + 1):
        age, created = tick - born, started + born * TICK_SECONDS
        job = Job("batch", f"embed-{born + _DELETED_AT}", created, 4, AMD, "mi300x")
        if age >= _ADMITTED_AT:
            job.admitted(created + _ADMITTED_AT * TICK_SECONDS)
        elif age:
            job.short_of(4)
        if age >= _FINISHED_AT:
            how = ("Succeeded", "") if born % 3 else ("Failed", failures.BACKOFF_LIMIT)
            job.having("Finished", True, *how, created + _FINISHED_AT * TICK_SECONDS)
        yield job

    # Every half minute one job is preempted and another times out, and both start again.
    phase = (tick + 2) % 6
    began = started + (tick - phase) * TICK_SECONDS
    evicted = began + 3 * TICK_SECONDS
    spot = Job("inference", "spot-scoring", started - 2 * _HOUR, 2)
    yield (
        spot.admitted(began)
        if phase < 3
        else spot.short_of(2, at=evicted).evicted("Preempted", _PREEMPTED, evicted)
    )
    flaky = Job("vision", "tracking", started - 6 * _HOUR, 4)
    timed_out = "Exceeded the PodsReady timeout vision/tracking"
    if phase < 3:
        flaky.admitted(began).evicted("PodsReadyTimeout", timed_out, began, times=4)
        yield flaky.having("Evicted", False, "QuotaReserved", f"Previously: {timed_out}", began)
    else:
        flaky.status["requeueState"] = {"count": 4, "requeueAt": format_time(evicted + 3 * TICK_SECONDS)}
        flaky.pending(timed_out, at=evicted).evicted("PodsReadyTimeout", timed_out, evicted, times=4)
        yield flaky.having("Requeued", False, "PodsReadyTimeout", timed_out, evicted)
