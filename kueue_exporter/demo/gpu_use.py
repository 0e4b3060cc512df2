"""What Prometheus would say of the demo's GPUs: one job has hung, and the others work."""

from collections.abc import Iterable

from kueue_exporter.gpu_use.readings import PodUse, Readings
from kueue_exporter.kube.informer.memory import JsonObject

_IDLE_JOB, _IDLE_FOR = "segmentation", 3 * 3600


def readings(objects: Iterable[JsonObject], started: int, now: float) -> Readings:
    idle, busy = PodUse(1, 1, started - _IDLE_FOR), PodUse(1, utilization=0.87)
    pods = (item["metadata"] for item in objects if item["kind"] == "Pod")
    return Readings(
        now,
        {
            (pod["namespace"], pod["name"]): idle if pod["name"].startswith(_IDLE_JOB) else busy
            for pod in pods
        },
    )
