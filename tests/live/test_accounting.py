"""From a real API server through the daemon and a real Prometheus to the report."""

import json
import time

import pytest

from tests.support.daemon import Daemon, run
from tests.support.kueue import SHORT, T0, admitted, cluster_queue, condition, local_queue, pending, workload
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus, scrape_job
from tests.support.scrape import PREFIX

SECONDS = "resource_seconds_total"


def test_the_report_gives_what_the_daemon_counted_under_the_namespaces_team(cluster, tmp_path):
    cluster.install("kueue-v0.19.2", small=True)
    cluster.load([cluster_queue(), local_queue()])
    cluster.kubectl("label", "namespace", "ml", "example.com/team=vision")
    flags = [
        f"--kubeconfig={cluster.kubeconfig}",
        "--team-label=example.com/team",
        "--scrape-interval=2s",
    ]
    with (
        Daemon(tmp_path, "serve", *flags) as daemon,
        Prometheus(tmp_path, scrape_job(daemon.address)) as prometheus,
    ):
        eventually(lambda: prometheus.query(f"count_over_time({PREFIX}{SECONDS}[1m]) > 1"), timeout=60)

        def stay(state):
            eventually(lambda: daemon.scrape().total(SECONDS, state=state, team="vision") > 4, interval=0.2)

        def change(*conditions):
            cluster.set_status(job, workload("job", *conditions, gpus=2)["status"])

        cluster.create(job := workload("job", pending(SHORT), gpus=2))
        stay("waiting")
        change(*(admission := admitted(int(time.time()) - T0)))
        stay("running")
        change(*admission, condition("Evicted", True, "Preempted"))
        stay("idle")
        cluster.delete(job)
        eventually(lambda: not daemon.rows())
        counted, ended = daemon.scrape(), time.time()
        eventually(lambda: prometheus.query(f"timestamp({PREFIX}build_info) > {ended + 2}"))
        answer = run("report", "--prometheus", prometheus.url, "--since=10m", "-ojson")

    [row] = json.loads(answer.stdout)["usage"][0]["rows"]
    right = counted.by(SECONDS, "state") | {"evicted": counted.total("evicted_resource_seconds_total")}
    # Hours have three decimals.
    assert {state: row[f"{state}_hours"] for state in right} == {
        s: round(v / 3600, 3) for s, v in right.items()
    }
    assert right["evicted"] == pytest.approx(right["running"], abs=0.1)
    assert (row["name"], row["wait_median_seconds"] is None) == ("vision", False)
    assert "only since" in answer.stderr
