"""What one evaluation of the shipped rules costs Prometheus."""

import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import psutil

from kueue_exporter.base.exposition import render
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.scrape import Scraper
from tests.alerts.rule_files import RULE_FILES
from tests.support.kueue import KINDS, T0, TOO_BIG, cluster_queue, local_queue, pending, workload
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus, scrape_job

_QUEUES = 100
_INTERVAL = 15
# The rules read the last 3 minutes, so they cost less before then.
_WARM_UP = 180
_EVALUATIONS = 5


def _scrape(groups: int, firing: int) -> bytes:
    """Each group is one troubled Workload, in a pair of namespace and ClusterQueue of its own."""
    objects = [cluster_queue(f"queue-{n}") for n in range(_QUEUES)]
    for n in range(groups):
        namespace, queue = f"team-{n // _QUEUES}", f"queue-{n % _QUEUES}"
        reason = pending(TOO_BIG, when=-3600 if n < firing else 0)
        objects += [
            local_queue(queue, namespace, queue),
            workload(f"job-{n}", reason, namespace=namespace, queue=queue, gpus=8),
        ]
    exporter = Exporter(Settings())
    MemoryCluster(exporter.stores.wanted, objects, KINDS)
    for now in (T0, T0 + 90):
        with patch("time.time", return_value=now):
            exporter.evaluate()
            families = list(Scraper(exporter).prepare()())
    return b"".join(render(families))


def _cpu_seconds(prometheus: Prometheus, expression: str) -> float:
    """The least of three. Unlike evaluationTime, it says something on a busy machine."""
    process, spent = psutil.Process(prometheus.process.pid), []
    for _ in range(3):
        before = sum(process.cpu_times()[:2])
        prometheus.query(f"count({expression})")
        spent.append(sum(process.cpu_times()[:2]) - before)
    return min(spent)


def evaluation(folder: Path, groups: int, firing: int) -> dict[str, float]:
    """Two replicas serve the same scrape."""
    body = _scrape(groups, firing)

    class Replica(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    replicas = [ThreadingHTTPServer(("127.0.0.1", 0), Replica) for _ in range(2)]
    for replica in replicas:
        threading.Thread(target=replica.serve_forever, daemon=True).start()
    job = scrape_job(*(f"127.0.0.1:{replica.server_port}" for replica in replicas), honor_labels=True)
    every = {"scrape_interval": f"{_INTERVAL}s", "evaluation_interval": f"{_INTERVAL}s"}
    with Prometheus(folder, job, rule_files=list(map(str, RULE_FILES)), **{"global": every}) as prometheus:
        eventually(lambda: len(prometheus.query("up == 1")) == len(replicas), 60)
        time.sleep(_WARM_UP)
        rounds = []
        for _ in range(_EVALUATIONS):
            time.sleep(_INTERVAL)
            rounds.append([rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]])
        cpu = sum(_cpu_seconds(prometheus, rule["query"]) for rule in rounds[-1])
        troubled = prometheus.query("count(kueue_exporter_trouble_seconds > 0)")[0][1] / len(replicas)
    for replica in replicas:
        replica.shutdown()
        replica.server_close()

    assert all(rule["health"] == "ok" for rule in rounds[-1])
    return {
        "troubled groups": troubled,
        "alerts firing": sum(a["state"] == "firing" for rule in rounds[-1] for a in rule.get("alerts", ())),
        "one evaluation, s": statistics.median(
            sum(rule["evaluationTime"] for rule in each) for each in rounds
        ),
        "CPU for their queries, s": cpu,
    }
