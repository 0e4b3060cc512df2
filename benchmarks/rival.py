"""The exporter beside kube-state-metrics. Each has its own server, with the same objects and events."""

import json
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import requests

from benchmarks.pod_server import sizes
from benchmarks.scenarios import PEAK, READY, SCRAPE, STORM, Figures
from benchmarks.shaped_server import Shape
from benchmarks.subjects import PATIENCE, Exporter, Feed, Measured
from kueue_exporter.base.times import parse_time
from tests.support.programs import eventually, free_port

MEMORY = "memory when ready, MiB"
SETTLED = "memory once settled, MiB"
_CONFIG = Path(__file__).with_name("kube-state-metrics.yaml")
# Only what says why a Pod does not run. By default it serves several times as much.
_ALLOWED = (
    "kueue_workload_.*",
    *("kube_pod_info", "kube_pod_owner", "kube_pod_status_phase", "kube_pod_status_unschedulable"),
    *("kube_pod_container_status_waiting_reason", "kube_pod_container_resource_requests"),
    *("kube_node_status_condition", "kube_node_status_allocatable", "kube_node_spec_unschedulable"),
    "kube_job_info",
)
_EVENTS = 10_000
# An idle Go program collects its garbage every 2 minutes, and then returns it bit by bit.
_SECONDS_FOR_GO_TO_RETURN_MEMORY = 200


class KubeStateMetrics(Measured):
    def __init__(self, binary: Path, folder: Path, kubeconfig: Path, with_pods: bool) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        flags = [
            f"--kubeconfig={kubeconfig}",
            *("--host=127.0.0.1", f"--port={port}"),
            *("--telemetry-host=127.0.0.1", f"--telemetry-port={free_port()}"),
            f"--custom-resource-state-config-file={_CONFIG}",
            "--resources=pods,nodes,jobs" if with_pods else "--custom-resource-state-only",
            f"--metric-allowlist={','.join(_ALLOWED)}",
        ]
        super().__init__([binary, *flags], folder / f"{port}.log")


def compare(folder: Path, binary: Path, workloads: int, with_pods: bool) -> tuple[Figures, Figures]:
    pods, nodes = sizes(workloads) if with_pods else (0, 0)
    server = (folder, workloads, "benchmarks.streaming_server", json.dumps(Shape(pods, nodes)))
    with (
        Feed(*server) as feed,
        Exporter(folder, feed.kubeconfig, "--pods" if with_pods else "--no-pods") as exporter,
    ):

        def exporter_is_ready(text: str) -> bool:
            counts = re.findall(r"_workloads_by_code\{.*\} (.*)", text)
            return sum(map(float, counts)) == workloads and not re.search(r"_source_up\{.*\} 0", text)

        ours = _until(exporter, feed, exporter_is_ready) | {SETTLED: exporter.mebibytes()}
        before = exporter.cpu_seconds()
        exporter.take(feed, events=_EVENTS)
        ours[STORM] = (exporter.cpu_seconds() - before) / _EVENTS * 1e6
        exporter.relist(feed)
        ours[PEAK] = exporter.mebibytes("VmHWM")

    with Feed(*server) as feed, KubeStateMetrics(binary, folder, feed.kubeconfig, with_pods) as rival:

        def rival_is_ready(text: str) -> bool:
            counts = [text.count(f"\n{name}{{") for name in ("kueue_workload_created", "kube_pod_info")]
            return counts == [workloads, pods]

        theirs = _until(rival, feed, rival_is_ready)
        time.sleep(_SECONDS_FOR_GO_TO_RETURN_MEMORY)
        theirs[SETTLED] = rival.mebibytes()
        before = rival.cpu_seconds()
        last = feed.order(events=_EVENTS)["metadata"]
        created = parse_time(last["creationTimestamp"])
        after, text = _at_rest(rival, feed, lambda text: _created(text, last["name"]) == created)
        theirs[STORM] = (after - before) / _EVENTS * 1e6
        name = "job-experiment-1"
        earlier = _created(text, name)
        feed.order(compact=1, events=1000)
        _at_rest(rival, feed, lambda text: _created(text, name) != earlier)
        theirs[PEAK] = rival.mebibytes("VmHWM")
    return ours, theirs


def _created(text: str, workload: str) -> float:
    return float(re.findall(rf'\nkueue_workload_created{{.*workload="{workload}".*}} (.*)', text)[0])


def _until(subject: Exporter | KubeStateMetrics, feed: Feed, is_ready: Callable[[str], bool]) -> Figures:
    cpu, text = _at_rest(subject, feed, is_ready)
    figures = {READY: cpu, MEMORY: subject.mebibytes()}
    figures["series"] = sum(not line.startswith("#") for line in text.splitlines())
    figures["a scrape's size, MiB"] = len(text) / 2**20
    before = subject.cpu_seconds()
    figures[SCRAPE] = statistics.median(_seconds_to_scrape(subject.url) for _ in range(7))
    return figures | {"CPU for a scrape, s": (subject.cpu_seconds() - before) / 7}


def _seconds_to_scrape(url: str) -> float:
    """Uncompressed, which is the default of kube-state-metrics."""
    began = time.perf_counter()
    with requests.get(
        f"{url}/metrics", headers={"Accept-Encoding": "identity"}, stream=True, timeout=PATIENCE
    ) as answer:
        while answer.raw.read(2**20):
            pass
    return time.perf_counter() - began


def _at_rest(
    subject: Exporter | KubeStateMetrics, feed: Feed, shows: Callable[[str], bool]
) -> tuple[float, str]:
    """Its CPU time once it and its server have nothing left to do, and then a scrape that `shows`."""
    processes = [psutil.Process(each.process.pid) for each in (subject, feed)]

    def spent() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    def rested() -> tuple[float, str]:
        if subject.process.poll() is not None:
            raise RuntimeError(f"{subject.command[0]} exited:\n{subject.log[-3000:]}")
        before = spent()
        time.sleep(4)
        assert spent() - before < 0.3
        cpu, text = subject.cpu_seconds(), requests.get(f"{subject.url}/metrics", timeout=PATIENCE).text
        assert shows(text)
        return cpu, text

    return eventually(rested, PATIENCE)
