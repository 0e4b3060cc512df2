"""What the daemon costs, and how fast it answers, while the cluster is in trouble."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import requests

from benchmarks.population import NAMESPACES
from benchmarks.scenarios import PEAK, READY, Figures, evaluation_cost
from benchmarks.subjects import Exporter, Feed
from tests.support.programs import eventually

# Each day's title, and the detail that shows that the exporter has diagnosed it.
DAYS = {
    "nodes-lost": ("A third of the Nodes NotReady, and no room for the replacements", "nodes_full"),
    "own-cpu": ("Every job unschedulable, each with its own CPU request", "pod_too_large"),
    "own-selector": ("Every job unschedulable, each with its own selector", "no_matching_node"),
    "topology": ("Half of the jobs fit no topology domain, each with its own request", "topology_busy"),
    "nodes-full": ("Full Nodes, and a tenth more jobs admitted", "nodes_full"),
    "events": ("Ten Warning Events for each job", ""),
}
SIZES = {"small": 2_000, "large": 20_000}
TOTAL = "CPU in all, s"
GROWTH = "CPU in all, times that of the small size"
HEALTHZ = "slowest /healthz, s"
SCRAPE = "slowest scrape, s"
CEILINGS = {PEAK: 384, HEALTHZ: 1, SCRAPE: 2, GROWTH: 12}
_SOURCES = ("pods", "nodes", "events", "jobs.batch")
_ROUNDS = 2
_PATIENCE = 180


def measure(folder: Path, day: str, workloads: int) -> Figures:
    """The exporter starts amid the trouble. Then, in each round, a tenth of the Workloads and Pods change."""
    with (
        Feed(folder, workloads, "benchmarks.bad_day_server", day) as feed,
        Exporter(folder, feed.kubeconfig, until="/healthz") as subject,
        _probing(subject, "/healthz", pause=0.1) as probes,
    ):
        eventually(lambda: subject.is_alive() and subject.get("/readyz").ok, _PATIENCE, 0.1)
        figures = {READY: subject.cpu_seconds()}
        with (
            _probing(subject, "/metrics", pause=2) as scrapes,
            _probing(subject, "/api/v1/incidents", pause=5) as incidents,
        ):
            # Readiness does not wait for Pods.
            eventually(lambda: _has_listed(subject), _PATIENCE, 1)
            for turn in range(1, _ROUNDS + 1):
                feed.order(workloads=workloads // 10, pods=workloads // 4)
                last = turn * workloads // 10 - 1
                path = f"/api/v1/workloads/team-{last % NAMESPACES}/job-train-{last}"
                eventually(lambda path=path: subject.get(path).json().get("priority") == 1, _PATIENCE, 0.25)
            diagnosed = eventually(lambda: _diagnosed(subject, DAYS[day][1]), _PATIENCE, 1)
        scrapes.append(subject.seconds_to_get("/metrics"))
        incidents.append(subject.seconds_to_get("/api/v1/incidents"))
        total = subject.cpu_seconds()
        return figures | {
            "CPU for the work that follows, s": total - figures[READY],
            TOTAL: total,
            **evaluation_cost(subject),
            PEAK: subject.mebibytes("VmHWM"),
            HEALTHZ: max(probes),
            SCRAPE: max(scrapes),
            "slowest /api/v1/incidents, s": max(incidents),
            f"Workloads with {DAYS[day][1] or 'no detail'}": diagnosed,
        }


def _has_listed(subject: Exporter) -> bool:
    up = subject.sums("source_up", "resource")
    return all(up.get(resource) for resource in _SOURCES)


def _diagnosed(subject: Exporter, detail: str) -> float:
    """Figures from an exporter that has not seen the trouble would mean nothing."""
    assert not any(subject.sums("source_objects_skipped_total", "resource").values()), "objects were skipped"
    details = subject.sums("workloads_by_detail", "detail")
    if not detail:
        return sum(subject.sums("workloads", "code").values()) - sum(details.values())
    assert details.get(detail), f"no Workload has {detail}: {details}"
    return details[detail]


@contextmanager
def _probing(subject: Exporter, path: str, pause: float) -> Iterator[list[float]]:
    """How long each answer took while the block ran. A request that times out counts with its timeout."""
    done, seconds = threading.Event(), list[float]()

    def probe() -> None:
        while not done.is_set():
            started = time.perf_counter()
            with suppress(requests.Timeout):
                if not (answer := subject.get(path)).ok:
                    click.echo(f"{path} answered {answer.status_code}: {answer.text[:200]}", err=True)
            seconds.append(time.perf_counter() - started)
            done.wait(pause)

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield seconds
    finally:
        done.set()
        thread.join()
