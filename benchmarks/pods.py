"""What Pods, Nodes and Jobs add to the cost of the Workloads."""

import statistics
from pathlib import Path

from benchmarks.scenarios import PEAK, SCRAPE, Figures
from benchmarks.subjects import Exporter, Feed

POD_EVENT = "CPU for a Pod's event, µs"
HEARTBEAT = "CPU for a Node's heartbeat, µs"
WORKLOAD_EVENT = "CPU for a Workload's event, µs"
# The word that orders such events, and their source. Workloads come last, since they then lose their Pods.
_STORMS = {
    POD_EVENT: ("pods", "pods"),
    HEARTBEAT: ("nodes", "nodes"),
    WORKLOAD_EVENT: ("events", "workloads.kueue.x-k8s.io"),
}
_TURNS = 5
_FAULTS = {"nodes_fragmented", "image_pull_failed"}


def measure(folder: Path, workloads: int) -> Figures:
    with (
        Feed(folder, workloads, "benchmarks.pod_server") as feed,
        Exporter(folder, feed.kubeconfig) as subject,
    ):
        # Readiness does not wait for Pods.
        _cpu_at_rest(subject, "source_up", dict.fromkeys(("pods", "nodes", "jobs.batch"), 1))
        figures = {
            "CPU until all is listed, s": subject.cpu_seconds(),
            "memory then, MiB": subject.mebibytes(),
        }
        _check(subject, workloads)
        figures[SCRAPE] = statistics.median(subject.seconds_to_get("/metrics") for _ in range(7))
        events = max(workloads // 5, 2000)
        for name, (word, resource) in _STORMS.items():
            costs = []
            for turn in range(1, _TURNS + 1):
                before = subject.cpu_seconds()
                feed.order(**{word: events})
                after = _cpu_at_rest(subject, "source_events_total", {resource: turn * events})
                costs.append((after - before) / events * 1e6)
            figures[name] = statistics.median(costs)
        return figures | {PEAK: subject.mebibytes("VmHWM")}


def ceilings(figures: Figures) -> Figures:
    return {PEAK: 512, SCRAPE: 1, POD_EVENT: round(figures[WORKLOAD_EVENT], 1)}


def _cpu_at_rest(subject: Exporter, metric: str, by_resource: dict[str, int]) -> float:
    """Its CPU time when it has come to rest with these values in its scrape."""
    return subject.cpu_at_rest(lambda: by_resource.items() <= subject.sums(metric, "resource").items())


def _check(subject: Exporter, workloads: int) -> None:
    """Figures from an exporter that has not joined the Pods would mean nothing."""
    scrape = subject.scrape()
    details = scrape.by("workloads_by_detail", "detail")
    if scrape.total("workloads") != workloads or scrape.total("source_objects_skipped_total"):
        raise RuntimeError("the exporter has not read every object")
    if _FAULTS - details.keys() or "pods_missing" in details:
        raise RuntimeError(f"the exporter has not joined the Pods to their Workloads: {details}")
