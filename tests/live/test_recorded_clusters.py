"""The installed command against a real API server that holds a recorded cluster."""

import json
import re
import signal
import subprocess
from collections import Counter

import pytest

from tests.support.cluster import Cluster
from tests.support.daemon import Daemon, run
from tests.support.kueue import assert_true_to, pick
from tests.support.programs import SECRET, eventually, program
from tests.support.prometheus import Prometheus, scrape_job
from tests.support.replay import load_json, snapshot, truth

CRDS = {"kueue-v0.12.3": "kueue-v0.12.3", "kueue-v0.19.2": "kueue-v0.19.2"}
# These depend on how long a replica has been watching.
OF_ONE_REPLICA = re.compile(
    r"kueue_exporter_(evaluation_cpu_seconds|source_|trouble_seconds|troubles_last|\w*resource_seconds)"
)


@pytest.fixture(scope="module", params=CRDS)
def recording(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(recording, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.install(CRDS[recording])
        cluster.load(snapshot(recording))
        yield cluster


@pytest.fixture(scope="module")
def exporter(cluster):
    with Daemon(cluster.folder, f"--kubeconfig={cluster.kubeconfig}", "--log.level=debug") as exporter:
        yield exporter


def by_name(rows):
    return {(row["namespace"], row["name"]): row for row in rows}


def test_the_gauges_and_rows_are_the_truth(exporter, recording):
    expected = Counter(
        (w["namespace"], w["code"], w["cause"] or "", w["attention"]) for w in truth(recording)
    )
    scrape = exporter.scrape()
    assert scrape.by("workloads", "namespace", "code", "cause", "attention") == expected
    assert len(scrape.series("workloads_by_code")) == 32
    assert +Counter(scrape.by("workloads_by_code", "code")) == Counter(w["code"] for w in truth(recording))
    assert set(scrape.by("source_up", "resource").values()) == {1}
    assert scrape.total("workload_transitions_total") == 0
    assert_true_to(by_name(exporter.rows()), truth(recording))


def test_explain_agrees_with_the_daemon(cluster, exporter):
    result = run("explain", "-A", "--all", "-o", "json", KUBECONFIG=str(cluster.kubeconfig))
    assert (result.returncode, result.stderr) == (0, "")
    for printed, served in zip(json.loads(result.stdout)["workloads"], exporter.rows(), strict=True):
        assert {key: (value, served[key]) for key, value in printed.items() if served[key] != value} == {}


def test_promtool_has_nothing_to_say(exporter):
    command = [program("promtool"), "check", "metrics"]
    result = subprocess.run(
        command, input=exporter.scrape().text, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_a_second_replica_agrees_and_prometheus_scrapes_both(cluster, exporter, recording):
    def gauges(daemon):
        return sorted(
            line
            for line in daemon.scrape().text.splitlines()
            if line.startswith("kueue_exporter_") and not OF_ONE_REPLICA.match(line)
        )

    with (
        Daemon(cluster.folder, "serve", KUEUE_EXPORTER_KUBECONFIG=str(cluster.kubeconfig)) as second,
        Prometheus(cluster.folder, scrape_job(exporter.address, second.address)) as prometheus,
    ):
        assert set(gauges(second)) ^ set(gauges(exporter)) == set()
        totals = "sum by (instance) (kueue_exporter_workloads)"
        eventually(lambda: [value for _, value in prometheus.query(totals)] == [len(truth(recording))] * 2)
        second.process.send_signal(signal.SIGTERM)
        assert second.process.wait(30) == 0


def test_no_secret_comes_out_and_nothing_is_logged_as_trouble(exporter):
    pages = [
        exporter.get(path).text for path in ("/", "/metrics", "/api/v1/workloads", "/workloads/research/mpi")
    ]
    assert all(SECRET not in text and "admin-token" not in text for text in [*pages, exporter.log])
    assert {json.loads(line)["level"] for line in exporter.log.splitlines()} == {"info"}


def test_updates_and_deletions_show(cluster, exporter, recording):
    original = next(item for item in snapshot(recording) if item["metadata"]["name"].startswith("job-lost"))
    cluster.patch(original, {"spec": {"active": False}})
    eventually(lambda: exporter.scrape().by("workloads", "code", namespace="orphans") == {"deactivated": 1})
    assert exporter.scrape().total("workload_transitions_total", code="deactivated") == 1
    cluster.delete(original)
    eventually(lambda: not exporter.scrape().series("workloads", namespace="orphans"))


def test_a_cause_follows_its_queue_with_no_event_on_the_workload(cluster, exporter, recording):
    queue = next(
        i for i in snapshot(recording) if (i["kind"], i["metadata"]["name"]) == ("ClusterQueue", "strict")
    )
    assert exporter.scrape().total("workloads", cause="behind_blocked_head") == 2
    cluster.delete(queue)
    eventually(
        lambda: exporter.scrape().by("workloads", "cause", namespace="strict") == {"cluster_queue_deleted": 3}
    )


def test_incidents(cluster, exporter, recording):
    version = next(item["apiVersion"] for item in snapshot(recording) if item["kind"] == "Workload")
    queues = [
        i
        for i in snapshot(recording)
        if i["metadata"].get("namespace") == "research" and "Queue" in i["kind"]
    ]
    cluster.create(queues[0] | {"metadata": {"namespace": "ml", "name": "gpu"}})
    lender = queues[0]["spec"]["clusterQueue"]
    quota = [{"op": "replace", "path": "/spec/resourceGroups", "value": []}]
    cluster.request("PATCH", f"/apis/{version}/clusterqueues/{lender}", quota, "application/json-patch+json")
    for case in load_json("cases/incidents.json"):
        cluster.create(case["workload"] | {"apiVersion": version})
        # The server sets the times of creation and deletion itself.
        expected = {key: value for key, value in case["expect"].items() if key != "since"}
        path = f"/api/v1/workloads/ml/{case['id']}"
        eventually(
            lambda path=path, expected=expected: (
                (answer := exporter.get(path)).ok and pick(answer.json(), expected) == expected
            )
        )


def test_the_last_of_many_quick_changes_is_not_left_waiting(cluster, exporter, recording):
    item = next(item for item in snapshot(recording) if item["metadata"]["name"] == "mpi")
    for priority in range(1, 31):
        cluster.patch(item, {"spec": {"priority": priority}})
    # Well before the watch's next renewal, which would bring it anyway.
    eventually(lambda: exporter.get("/api/v1/workloads/research/mpi").json()["priority"] == 30, timeout=10)
