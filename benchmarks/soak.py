"""An hour of churn, readers, relists and restarts of a real API server. It raises if anything has drifted."""

import itertools
import signal
import statistics
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests

from benchmarks.scenarios import PEAK, Figures
from benchmarks.subjects import Exporter
from tests.support import kueue, pods
from tests.support.cluster import Cluster, path_of
from tests.support.programs import eventually

_WORKLOADS, _NAMESPACES, _NODES = 2000, 20, 20
_SECONDS_BETWEEN_JOBS = 0.5
_SECONDS_BETWEEN_READS = 2
# Each round ends with a relist, and every third one with a restart of the API server.
_SECONDS_IN_A_ROUND, _FEWEST_ROUNDS = 200, 3
_LONGER_THAN_THE_EXPORTER_MAY_PAUSE = 6
_MOST_GROWTH = 0.03
_CAP_MEBIBYTES = 256
_RESOURCE = "workloads.kueue.x-k8s.io"
_PATHS = (
    *("/metrics", "/", "/queues", "/clusterqueues/team", "/search?q=job-{n}", "/api/v1/incidents"),
    *("/api/v1/workloads?limit=100&namespace=team-{team}", "/workloads/team-{team}/job-{n}"),
    "/api/v1/explain?name=job/{n}&namespace=team-{team}",
)


class _Churn:
    """Jobs under ever new names. One in four is admitted and has a Pod. One in ten names no real queue."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._alive: deque[list[Any]] = deque()
        self.made = 0

    def fill(self) -> None:
        self._cluster.create(kueue.cluster_queue(gpus=_WORKLOADS // 4))
        self._cluster.load(kueue.local_queue(namespace=f"team-{n}") for n in range(_NAMESPACES))
        self._cluster.load(pods.node(f"node-{n}", gpus=32) for n in range(_NODES))
        with ThreadPoolExecutor(2) as pool:
            self._alive += pool.map(self._make, range(_WORKLOADS))
        self.made = _WORKLOADS

    def step(self) -> None:
        for item in self._alive.popleft():
            self._cluster.request(
                "DELETE", f"{path_of(item)}?gracePeriodSeconds=0&propagationPolicy=Background"
            )
        self._alive.append(self._make(self.made))
        self.made += 1

    def _make(self, number: int) -> list[Any]:
        namespace, name = f"team-{number % _NAMESPACES}", str(number)
        if number % 4:
            queue = f"typo-{number}" if number % 10 == 1 else "main"
            why = kueue.pending(kueue.SHORT.replace("1 more", f"{number} more"))
            items = [kueue.workload(f"job-{name}", why, namespace=namespace, queue=queue)]
        else:
            state = pods.running() if number % 40 else pods.waiting("ImagePullBackOff", f"no image {number}")
            pod = pods.pod(
                f"pod-{name}", state, f"node-{number % _NODES}", name, metadata={"namespace": namespace}
            )
            pod["spec"]["containers"][0]["resources"]["limits"] = {kueue.GPU: "1"}
            items = [pods.admitted_job(name, namespace=namespace), pod]
        for item in items:
            self._cluster.request("POST", path_of(item).rpartition("/")[0], item)
            self._cluster.set_status(item, item["status"])
        return items


def run(folder: Path, minutes: float, say: Callable[[str], None]) -> Figures:
    with Cluster(folder, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition") as cluster:
        cluster.install("kueue-v0.19.2", small=True)
        churn = _Churn(cluster)
        churn.fill()
        with Exporter(folder, cluster.kubeconfig, cap_mebibytes=_CAP_MEBIBYTES) as subject:
            rounds, memory = max(round(minutes * 60 / _SECONDS_IN_A_ROUND), _FEWEST_ROUNDS), []
            began = time.monotonic()
            with _readers(subject, churn) as statuses:
                for number in range(1, rounds + 1):
                    memory.append(_churn_until(began + minutes * 60 * number / rounds, churn, subject))
                    _disturb(cluster, subject, churn, restart=number % 3 == 2)
                    say(f"  round {number} of {rounds}: {memory[-1]:.1f} MiB, {churn.made:,} Workloads made")
            # Changes that only the watch can bring.
            _churn_until(time.monotonic() + 10, churn, subject)
            _compare_with_a_fresh_list(folder, cluster, subject)
            # In the first third, caches fill and the first Workloads give way.
            middle, last = (
                statistics.median(memory[n * rounds // 3 : (n + 1) * rounds // 3]) for n in (1, 2)
            )
            if last > middle * (1 + _MOST_GROWTH):
                raise RuntimeError(f"memory grew from {middle:.1f} to {last:.1f} MiB")
            if statuses.keys() - {200, 404, 429} or "Traceback" in subject.log:
                raise RuntimeError(f"readers got {dict(statuses)}, and the log says:\n{subject.log[-3000:]}")
            return {
                "Workloads replaced": churn.made - _WORKLOADS,
                "answers to readers": statuses.total(),
                "lists of Workloads": _lists(subject),
                "memory in the middle third, MiB": middle,
                "memory in the last third, MiB": last,
                PEAK: subject.mebibytes("VmHWM"),
                "CPU, s": subject.cpu_seconds(),
            }


def _churn_until(end: float, churn: _Churn, subject: Exporter) -> float:
    """Returns the exporter's usual memory meanwhile."""
    samples: list[float] = []
    while not samples or time.monotonic() < end:
        next_job = time.monotonic() + _SECONDS_BETWEEN_JOBS
        churn.step()
        subject.is_alive()
        samples.append(subject.mebibytes())
        time.sleep(max(next_job - time.monotonic(), 0))
    return statistics.median(samples)


def _disturb(cluster: Cluster, subject: Exporter, churn: _Churn, restart: bool) -> None:
    """Jobs go on changing while the exporter cannot see them, until it has listed again."""
    lists = _lists(subject)
    if restart:
        cluster.apiserver.kill()
        cluster.apiserver.start()
        cluster.wait_until_ready()
    else:
        subject.process.send_signal(signal.SIGSTOP)
        _churn_until(time.monotonic() + _LONGER_THAN_THE_EXPORTER_MAY_PAUSE, churn, subject)
        subject.process.send_signal(signal.SIGCONT)
    patience = time.monotonic() + 120
    while _lists(subject) == lists:
        if time.monotonic() > patience:
            raise RuntimeError("the exporter has not listed again")
        _churn_until(time.monotonic() + 5, churn, subject)


def _lists(subject: Exporter) -> float:
    return subject.scrape().total("source_lists_total", resource=_RESOURCE)


@contextmanager
def _readers(subject: Exporter, churn: _Churn) -> Iterator[Counter[int]]:
    """Counts the answers by status, with 0 for none."""
    statuses, done = Counter[int](), threading.Event()

    def read() -> None:
        for path in itertools.cycle(_PATHS):
            status, number = 0, churn.made - 1
            with suppress(requests.RequestException):
                status = subject.get(path.format(n=number, team=number % _NAMESPACES)).status_code
            statuses[status] += 1
            if done.wait(_SECONDS_BETWEEN_READS):
                return

    with ThreadPoolExecutor(2) as pool:
        reading = [pool.submit(read) for _ in range(2)]
        try:
            yield statuses
        finally:
            done.set()
        for each in reading:
            each.result()


def _compare_with_a_fresh_list(folder: Path, cluster: Cluster, subject: Exporter) -> None:
    listed = cluster.request("GET", "/apis/kueue.x-k8s.io/v1beta2/workloads")["items"]
    counts = Counter(item["metadata"]["namespace"] for item in listed)

    def seen_by(exporter: Exporter) -> dict[str, object]:
        scrape = exporter.scrape()
        assert set(scrape.by("source_up", "resource").values()) == {1}
        assert scrape.by("workloads", "namespace") == counts
        rows = [row for name in counts for row in exporter.rows(namespace=name, limit=1000)]
        assert {row["uid"] for row in rows} == {item["metadata"]["uid"] for item in listed}
        assert any(row["pods"] for row in rows)
        return {
            "groups": scrape.by("workloads", "namespace", "local_queue", "cluster_queue", "code", "cause"),
            "rows": {row["uid"]: (row["code"], row["cause"], row["detail"], row["pods"]) for row in rows},
        }

    with Exporter(folder, cluster.kubeconfig) as fresh:
        eventually(lambda: seen_by(subject) == seen_by(fresh), 120, interval=2)
