"""The gauges of how many of a queue's accelerators run, and how many of those do any work."""

from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.engine.result import Result
from kueue_exporter.present.queue_use import queue_uses

_LABELS = ("cluster_queue", "resource")
RUNNING = Metric(
    "running_accelerators",
    _LABELS,
    "Held by running jobs. Only with --prometheus, and while GPU use is known.",
)
BUSY = Metric(
    "busy_accelerators",
    _LABELS,
    "Those of them that did any work within --gpus-idle-after. Absent where none is measured.",
)
IDLE = Metric("idle_accelerators", _LABELS, "Those of them that are proved idle, likewise.")
METRICS = (RUNNING, BUSY, IDLE)


def collect_queue_use(result: Result) -> Iterator[Family]:
    uses = [
        (labels, use)
        for scheduler in (result.schedulers if result.knows_gpu_use else ())
        for labels, use in queue_uses(scheduler).items()
        if scheduler.has_queue(labels[0]) and scheduler.has_quota_for(labels[1])
    ]
    for metric, field in ((RUNNING, "running"), (BUSY, "busy"), (IDLE, "idle")):
        # A ClusterQueue and a KAI Queue can have the same name.
        totals: dict[tuple[str, str], float] = {}
        for labels, use in uses:
            if (amount := getattr(use, field)) is not None:
                totals[labels] = totals.get(labels, 0) + amount
        yield metric.of(totals.items())
