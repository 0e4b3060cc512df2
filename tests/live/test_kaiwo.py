"""The daemon beside a real API server, on which the tests play Kaiwo's operator."""

import time

import pytest

from kueue_exporter.base.times import parse_time
from tests.schedulers.kaiwo.builders import KINDS, children, config, namespace, nonzero, queue
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon, run
from tests.support.programs import eventually

FAILURES = "kaiwo_queue_config_failures_total"
SINCE = "kaiwo_queue_config_status_since_timestamp_seconds"
MISSING = "kaiwo_queue_config_missing_objects"
ONLY_FOR_KAIWO = {
    "namespaces",
    *(f"{plural}.kueue.x-k8s.io" for plural in ["resourceflavors", "topologies", "workloadpriorityclasses"]),
}


@pytest.fixture(scope="module")
def kaiwo(cluster):
    cluster.install("kueue-v0.12.3", "kaiwo")
    cluster.load(children())
    return cluster


@pytest.fixture
def ready(kaiwo):
    kaiwo.create(config())
    yield kaiwo
    kaiwo.delete(config())


def serve(cluster, folder, *flags, kubeconfig=None):
    return Daemon(folder, "serve", f"--kubeconfig={kubeconfig or cluster.kubeconfig}", *flags)


def state(daemon):
    scrape = daemon.scrape()
    tables = [("status", "status"), ("missing_objects", "kind"), ("problems", "problem")]
    return {key: value for table in tables for key, value in nonzero(scrape, *table).items()}


def becomes(daemon, **expected):
    def check():
        assert state(daemon) == expected
        return True

    eventually(check)


def test_three_short_failures_between_two_scrapes_are_all_counted(ready, tmp_path):
    with serve(ready, tmp_path) as daemon:
        first = daemon.scrape()
        assert (first.value(FAILURES), first.by(MISSING, "kind")) == (0, dict.fromkeys(KINDS, 0))
        for _ in range(3):
            ready.set_status(config(), {"status": "FAILED"})
            time.sleep(0.05)  # The length of the blip, not a wait for anything.
            ready.set_status(config(), {"status": "READY"})
        # Events come in order, so once this one has been taken in, all of the flips have.
        ready.create(config(None, name="marker"))
        eventually(lambda: daemon.scrape().value(FAILURES, name="marker") == 0)
        ready.delete(config(name="marker"))
        assert (daemon.scrape().value(FAILURES, name="kaiwo"), state(daemon)) == (3, {"READY": 1})


def test_since_is_the_servers_time_and_outlasts_edits_and_restarts(ready, tmp_path):
    owners = ready.set_status(config(), {"status": "FAILED"})["metadata"]["managedFields"]
    [failed_at] = [parse_time(owner["time"]) for owner in owners if owner.get("subresource") == "status"]
    eventually(lambda: time.time() > failed_at + 1)
    ready.patch(config(), {"spec": {"workloadPriorityClasses": None}})
    with serve(ready, tmp_path) as daemon:
        scrape = daemon.scrape()
        assert (scrape.value(SINCE), scrape.value(FAILURES), state(daemon)) == (failed_at, 0, {"FAILED": 1})


def test_drift_and_problems_come_and_go(ready, tmp_path):
    with serve(ready, tmp_path) as daemon:
        for item in children():
            ready.delete(item)
            becomes(daemon, READY=1, **{item["kind"]: 1})
            ready.create(item)
            becomes(daemon, READY=1)

        ready.patch(config(), {"spec": {"clusterQueues": [queue(namespaces=["ghost"])]}})
        becomes(daemon, READY=1, LocalQueue=1, namespace_missing=1)
        explained = run("explain", "-A", f"--kubeconfig={ready.kubeconfig}")
        assert "A listed namespace does not exist: ghost." in " ".join(explained.stdout.split())
        ready.create_namespace("ghost")
        becomes(daemon, READY=1, LocalQueue=1)
        # With no controller to empty it, it stays Terminating.
        ready.delete(namespace("ghost"))
        becomes(daemon, READY=1, LocalQueue=1, namespace_terminating=1)


def test_what_may_not_be_listed_or_is_out_of_scope_gives_no_drift(ready, tmp_path):
    listed = {"clusterQueues": [queue(namespaces=["team-a", "unseen"]), queue("absent", ["team-a"])]}
    ready.patch(
        config(), {"spec": listed | {"workloadPriorityClasses": [{"metadata": {"name": "a"}, "value": 1}]}}
    )
    kubeconfig = ready.write_kubeconfig("narrow", {"token": ready.create_account("narrow")})
    ready.allow_reading("narrow", ["kaiwoqueueconfigs", "clusterqueues"])
    ready.allow_reading("narrow", ["localqueues"], namespace="team-a")
    with serve(ready, tmp_path, "--namespace=team-a", kubeconfig=kubeconfig) as daemon:
        becomes(daemon, READY=1, ClusterQueue=1, LocalQueue=1)
        scrape = daemon.scrape()
        assert set(scrape.by(MISSING, "kind")) == {"ClusterQueue", "LocalQueue"}
        assert scrape.value("source_up", resource="namespaces") == 0


def test_a_cluster_with_neither_product_has_none_of_their_series_and_logs_no_error(tmp_path):
    with Cluster(tmp_path) as bare:
        bare.install("kueue-v0.19.2")
        with serve(bare, tmp_path, "--no-pods") as daemon:
            scrape = daemon.scrape()
            assert [sample for sample in scrape.samples if "_kai" in sample.name] == []
            watched = scrape.by("source_installed", "resource")
            assert (
                watched["kaiwoqueueconfigs.kaiwo.silogen.ai"] == watched["podgroups.scheduling.run.ai"] == 0
            )
            assert not watched.keys() & {"deployments.apps", *ONLY_FOR_KAIWO}
            assert scrape.total("source_errors_total") == 0
            assert '"error"' not in daemon.log
            assert '"warning"' not in daemon.log

        # Newer Kueue serves Topologies in other versions.
        bare.install("kaiwo")
        bare.create(config())
        with serve(bare, tmp_path, "--no-pods") as daemon:
            scrape = daemon.scrape()
            assert {scrape.value("source_up", resource=resource) for resource in ONLY_FOR_KAIWO} == {1}
            assert scrape.value(MISSING, kind="Topology") == 1
