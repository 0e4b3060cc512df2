"""The demo's failed jobs, each with the Pod that failed first."""

from collections.abc import Iterator
from typing import NamedTuple

from kueue_exporter.base.times import format_time, parse_time
from kueue_exporter.demo.builders import Job, condition
from kueue_exporter.kube.informer.memory import JsonObject

BAD_NODE = "a100-10"
BACKOFF_LIMIT = "Job has reached the specified backoff limit"


class _How(NamedTuple):
    node: str
    # Of its container. Without that, the kubelet rejected the Pod.
    terminated: JsonObject | None = None
    disruption: str = ""


_KILLED = {"reason": "Error", "exitCode": 137}
_NO_GPU_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
_REJECTED = "Pod was rejected: Allocate failed due to unable to get device link information: GPU is lost"
# By the first word of the Job's name.
_HOW = {
    "augment": _How("a100-2", {"reason": "OOMKilled", "exitCode": 137}),
    "lora": _How("a100-4", {"reason": "Error", "exitCode": 1, "message": _NO_GPU_MEMORY}),
    "distill": _How("h100-50", _KILLED, "DeletionByTaintManager"),
    "rerank": _How("a100-11", _KILLED, "EvictionByEvictionAPI"),
    "probe": _How(BAD_NODE),
    "embed": _How("mi300x-2", {"reason": "Error", "exitCode": 1}),
}


def jobs(now: int) -> Iterator[Job]:
    for queue, name, gpus, ran, ago in (
        ("vision", "augment", 2, 60, 120),
        ("research", "lora", 4, 12, 310),
        ("pretraining", "distill", 64, 540, 620),
        ("inference", "rerank", 4, 95, 200),
        ("research", "probe-1", 1, 0, 34),
        ("vision", "probe-2", 1, 0, 27),
        ("research", "probe-3", 1, 0, 9),
    ):
        ended, flavor = now - 60 * ago, "h100" if queue == "pretraining" else "a100"
        admitted = ended - 60 * ran - 5
        # Larger jobs wait longer.
        job = Job(queue, name, admitted - 100 * gpus, gpus, flavor=flavor).admitted(admitted)
        yield job.having("Finished", True, "Failed", BACKOFF_LIMIT, ended)


def failed_pod(job: str, finished: str) -> tuple[str, JsonObject]:
    """Its node and its status."""
    node, terminated, disruption = _HOW[job.partition("-")[0]]
    at = (parse_time(finished) or 0) - 1
    if terminated is None:
        scheduled = condition("PodScheduled", True, "", "", at)
        rejected = {"reason": "UnexpectedAdmissionError", "message": _REJECTED}
        return node, {"phase": "Failed", "conditions": [scheduled], **rejected}
    container = {"name": "main", "state": {"terminated": terminated | {"finishedAt": format_time(at)}}}
    conditions = [condition("DisruptionTarget", True, disruption, "", at)] if disruption else []
    return node, {"phase": "Failed", "conditions": conditions, "containerStatuses": [container]}
