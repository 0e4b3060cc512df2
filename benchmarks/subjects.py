"""The processes under measurement, and the server that feeds them."""

import json
import re
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import requests

from tests.support.daemon import Daemon
from tests.support.programs import Process, eventually, free_port
from tests.support.scrape import PREFIX, Scrape

PATIENCE = 1800
_REST_SECONDS = 0.5


class Feed(Process):
    def __init__(self, folder: Path, count: int, server: str = "benchmarks.server", *arguments: str) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.kubeconfig = folder / f"feed-{port}.kubeconfig"
        config = {
            "current-context": "feed",
            "clusters": [{"name": "feed", "cluster": {"server": self.url}}],
            "users": [{"name": "feed", "user": {}}],
            "contexts": [{"name": "feed", "context": {"cluster": "feed", "user": "feed"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        super().__init__([sys.executable, "-m", server, port, count, *arguments], folder / "feed.log")
        self.wait_until(lambda: requests.get(f"{self.url}/apis/any", timeout=10).ok)

    def order(self, **order: object) -> Any:
        """Returns the Workload of the last event."""
        return requests.post(f"{self.url}/control", json=order, timeout=PATIENCE).json()["object"]


class Measured(Process):
    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def mebibytes(self, field: str = "VmRSS") -> float:
        """VmHWM is the peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


class Informer(Measured):
    def __init__(self, folder: Path, kubeconfig: Path, count: int) -> None:
        super().__init__(
            [sys.executable, "-m", "benchmarks.informer", kubeconfig], folder / f"{free_port()}.log"
        )
        self._changes = 0
        self.wait_for_changes(count)

    def take(self, feed: Feed, events: int, **order: object) -> None:
        feed.order(events=events, **order)
        self.wait_for_changes(events)

    def cpu_for_each(self, feed: Feed, events: int, **order: object) -> float:
        before = self.cpu_seconds()
        self.take(feed, events, **order)
        return (self.cpu_seconds() - before) / events

    def wait_for_changes(self, more: int) -> None:
        self._changes += more
        self.wait_until(lambda: f"\n{self._changes}\n" in self.log[-200:], PATIENCE)


class Exporter(Measured, Daemon):
    def __init__(
        self, folder: Path, kubeconfig: Path, *flags: str, cap_mebibytes: int = 0, until: str = "/readyz"
    ) -> None:
        self._cap = cap_mebibytes * 2**20
        timeouts = ("--pods-ready-timeout=30m", "--pods-ready-recovery-timeout=5m")
        super().__init__(folder, f"--kubeconfig={kubeconfig}", *timeouts, *flags, wait=False)
        eventually(lambda: self.is_alive() and self.get(until).ok, PATIENCE, interval=0.25)

    def start(self) -> None:
        super().start()
        if self._cap:
            # Stricter than a container's limit, since it also counts memory that is never touched.
            resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (self._cap, self._cap))

    def is_alive(self) -> bool:
        """Or raises."""
        if self.process.poll() is not None or "MemoryError" in self.log:
            self.kill()
            raise RuntimeError(f"the exporter has ended, or run out of memory:\n{self.log[-3000:]}")
        return True

    def take(self, feed: Feed, **order: object) -> None:
        last = feed.order(**order)
        eventually(lambda: self.shows(last), PATIENCE, 0.25)

    def cpu_for_each(self, feed: Feed, events: int, **order: object) -> float:
        """From the end of one evaluation to the end of the next, while that order is repeated."""

        def until_an_evaluation_ends() -> int:
            first, sent = feed.order(events=events, **order), events
            while not self.shows(first):
                feed.order(events=events, **order)
                sent += events
            return sent

        until_an_evaluation_ends()
        before = self.cpu_seconds()
        sent = until_an_evaluation_ends()
        # With the work that is left for later, such as the history's.
        return (self.cpu_at_rest(lambda: True) - before) / sent

    def cpu_at_rest(self, has_finished: Callable[[], bool]) -> float:
        """`has_finished` is asked only at rest."""

        def at_rest() -> float:
            before = self.cpu_seconds()
            time.sleep(_REST_SECONDS)
            after = self.cpu_seconds()
            assert after - before < 0.025, "the exporter does not come to rest"
            # On a busy machine little CPU time may only mean that it waits for a core.
            assert psutil.Process(self.process.pid).status() == psutil.STATUS_SLEEPING
            assert has_finished()
            return after

        return float(eventually(at_rest, PATIENCE))

    def shows(self, workload: Any) -> bool:
        """Or a later version of it."""
        metadata = workload["metadata"]
        row = self.get(f"/api/v1/workloads/{metadata['namespace']}/{metadata['name']}").json()
        return bool((row.get("since") or "") >= metadata["creationTimestamp"])

    def sums(self, metric: str, label: str) -> dict[str, float]:
        """Parsing the whole scrape would take seconds."""
        lines = re.findall(rf"^{PREFIX}{metric}{{.*\n", self.get("/metrics").text, re.MULTILINE)
        return dict(Scrape("".join(lines)).by(metric, label))

    def relist(self, feed: Feed) -> None:
        def lists() -> float:
            return self.sums("source_lists_total", "resource")["workloads.kueue.x-k8s.io"]

        before = lists()
        feed.order(compact=1)
        eventually(lambda: self.is_alive() and lists() > before, PATIENCE, interval=1)

    def seconds_to_get(self, path: str) -> float:
        started = time.perf_counter()
        self.get(path).raise_for_status()
        return time.perf_counter() - started

    @contextmanager
    def asked_for(self, path: str, clients: int = 1, pause: float = 0) -> Iterator[list[float]]:
        """Keeps requesting while the block runs, and gathers how long each answer took."""
        done = threading.Event()
        seconds: list[float] = []

        def ask() -> None:
            while not done.wait(pause):
                seconds.append(self.seconds_to_get(path))

        threads = [threading.Thread(target=ask) for _ in range(clients)]
        for thread in threads:
            thread.start()
        try:
            yield seconds
        finally:
            done.set()
            for thread in threads:
                thread.join()
