"""Kueue's objects in the shape that its controller gives them."""

import uuid
import zlib
from dataclasses import dataclass, field
from typing import Self

from kueue_exporter.base.times import format_time
from kueue_exporter.kube.informer.memory import JsonObject

TICK_SECONDS = 5
API_VERSION = "kueue.x-k8s.io/v1beta2"
NVIDIA, AMD = "nvidia.com/gpu", "amd.com/gpu"


def condition(kind: str, status: bool, reason: str, message: str, at: int) -> JsonObject:
    return {
        "type": kind,
        "status": str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": format_time(at),
        "observedGeneration": 1,
    }


@dataclass
class Job:
    """The Workload of a batch Job, in the namespace and queue of the same name."""

    queue: str
    name: str
    created: int
    gpus: int
    accelerator: str = NVIDIA
    flavor: str = "a100"
    metadata: JsonObject = field(default_factory=dict)
    spec: JsonObject = field(default_factory=dict)
    status: JsonObject = field(default_factory=dict)
    _conditions: dict[str, JsonObject] = field(default_factory=dict)

    def having(self, kind: str, status: bool, reason: str, message: str, at: int) -> Self:
        self._conditions[kind] = condition(kind, status, reason, message, at)
        return self

    def pending(self, message: str, reason: str = "Pending", at: int | None = None) -> Self:
        return self.having("QuotaReserved", False, reason, message, at or self.created)

    def no_flavor(self, clause: str, at: int | None = None) -> Self:
        return self.pending(f"couldn't assign flavors to pod set main: {clause}", at=at)

    def short_of(self, gpus: int, suffix: str = "", at: int | None = None) -> Self:
        what = f"{self.accelerator} in flavor {self.flavor}"
        return self.no_flavor(f"insufficient unused quota for {what}, {gpus} more needed{suffix}", at)

    def larger_than(self, most: int) -> Self:
        return self.no_flavor(
            f"insufficient quota for {self.accelerator} in flavor {self.flavor}, previously considered "
            f"podsets requests (0) + current podset request ({self.gpus}) > maximum capacity ({most})"
        )

    def reserved(self, at: int | None = None) -> Self:
        usage = {self.accelerator: str(self.gpus), "cpu": str(8 * self.gpus)}
        assignment = {"name": "main", "flavors": dict.fromkeys(usage, self.flavor), "resourceUsage": usage}
        self.status["admission"] = {"clusterQueue": self.queue, "podSetAssignments": [assignment]}
        message = f"Quota reserved in ClusterQueue {self.queue}"
        return self.having("QuotaReserved", True, "QuotaReserved", message, at or self.created)

    def admitted(self, at: int | None = None) -> Self:
        at = at or self.created
        return self.reserved(at).having("Admitted", True, "Admitted", "The workload is admitted", at)

    def evicted(self, reason: str, message: str, at: int, times: int = 1) -> Self:
        self.status["schedulingStats"] = {"evictions": [{"reason": reason, "count": times}]}
        return self.having("Evicted", True, reason, message, at)

    def workload(self) -> JsonObject:
        container = {
            "name": "main",
            "resources": {"limits": {self.accelerator: "1"}, "requests": {"cpu": "8"}},
        }
        pod_set = {"name": "main", "count": self.gpus, "template": {"spec": {"containers": [container]}}}
        identity = f"{self.queue}/{self.name}"
        return {
            "apiVersion": API_VERSION,
            "kind": "Workload",
            "metadata": {
                "namespace": self.queue,
                "name": f"job-{self.name}-{zlib.crc32(identity.encode()) % 16**5:05x}",
                "uid": str(uuid.uuid5(uuid.NAMESPACE_URL, identity)),
                "generation": 1,
                "creationTimestamp": format_time(self.created),
                "ownerReferences": [
                    {"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "controller": True}
                ],
                **self.metadata,
            },
            "spec": {"queueName": self.queue, "priority": 0, "podSets": [pod_set], **self.spec},
            "status": {"conditions": list(self._conditions.values()), **self.status},
        }
