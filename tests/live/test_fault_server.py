"""The real API server and its etcd are killed, stopped and restored under the exporter."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.support.fault_proxy import EVERYTHING, FaultProxy, answer
from tests.support.faults import LONG_WATCH, Scene, Watcher
from tests.support.kueue import GROUP
from tests.support.programs import eventually, program


@pytest.fixture
def scene(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    return Scene(cluster)


def etcdctl(cluster, *arguments):
    command = [program("etcdctl"), f"--endpoints={cluster.etcd_url}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def start_server(cluster):
    cluster.apiserver.start()
    cluster.wait_until_ready()


def test_a_killed_server_comes_back_with_other_objects(cluster, scene):
    before, keys = scene.truth(), f"/registry/{GROUP}/workloads/ml"
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(before)
        cluster.apiserver.kill()
        watcher.wait_until_down(before, "connection", errors=5)
        last_contact = watcher.source("last_contact_timestamp_seconds")
        stored = json.loads(etcdctl(cluster, "get", "--print-value-only", f"{keys}/changed"))
        stored["spec"]["active"] = False
        etcdctl(cluster, "put", f"{keys}/changed", json.dumps(stored))
        etcdctl(cluster, "del", f"{keys}/gone")
        watcher.wait_until_down(before, "connection", errors=7)
        assert watcher.source("last_contact_timestamp_seconds") == last_contact
        assert len(watcher.problems()) == 1

        start_server(cluster)
        watcher.wait_until_current({("ml", "kept", True): 1, ("ml", "changed", False): 1}, transitions=1)
        eventually(lambda: len(watcher.lines("watching")) >= 2)
        assert not watcher.lines("not installed")


@pytest.mark.parametrize("program_name", ["apiserver", "etcd"])
def test_a_server_that_hangs(cluster, scene, program_name):
    before, process = scene.truth(), getattr(cluster, program_name).process
    with Watcher(cluster.kubeconfig, grace=0.5, request=1.5, page=1.5) as watcher:
        watcher.wait_until_watching(before)
        process.send_signal(signal.SIGSTOP)
        try:
            watcher.wait_until_down(before, "timeout", errors=watcher.errors("timeout") + 1)
        finally:
            process.send_signal(signal.SIGCONT)
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)


def test_a_dead_etcd_shows_although_watches_go_on(cluster, scene):
    before = scene.truth()
    with Watcher(cluster.kubeconfig, request=1.5, page=1.5) as watcher:
        watcher.wait_until_watching(before)
        cluster.etcd.kill()
        try:
            watcher.wait_until_down(before, "timeout", errors=watcher.errors("timeout") + 1)
            position = scene.gone["metadata"]["resourceVersion"]
            watch = f"/apis/{GROUP}/v1beta2/workloads?watch=true&timeoutSeconds=1&resourceVersion={position}"
            accepted = cluster.session.get(cluster.url + watch, timeout=30)
            assert (accepted.status_code, accepted.text) == (200, "")
            assert watcher.source("up") == 0
        finally:
            cluster.etcd.start()
        eventually(scene.truth, 120)
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)


@pytest.mark.parametrize("overtaken", [False, True], ids=["revisions went back", "revisions caught up"])
def test_etcd_restored_from_a_backup(cluster, scene, tmp_path, overtaken):
    """The server accepts a watch from a revision that belongs to the lost history, and says nothing."""

    def write_until(revision):
        while True:
            counter = {"metadata": {"labels": {"at": cluster.get(scene.kept)["metadata"]["resourceVersion"]}}}
            if int(cluster.patch(scene.kept, counter)["metadata"]["resourceVersion"]) >= revision:
                return

    backed_up, data = scene.truth(), cluster.folder / "etcd"
    shutil.copytree(data, tmp_path / "backup", ignore=shutil.ignore_patterns("*.tmp"))
    lost_revision = int(scene.gone["metadata"]["resourceVersion"]) + 60
    write_until(lost_revision)
    cluster.delete(scene.gone)
    scene.add("lost")
    before = scene.truth()
    with FaultProxy(cluster) as proxy, Watcher(proxy.kubeconfig, request=200, **LONG_WATCH) as watcher:
        watcher.wait_until_watching(before)
        # Held requests hide the outage, so that only the revision tells of it.
        proxy.on(EVERYTHING, answer(503) if overtaken else proxy.hold)
        cluster.apiserver.kill()
        cluster.etcd.kill()
        shutil.rmtree(data)
        shutil.move(tmp_path / "backup", data)
        cluster.etcd.start()
        start_server(cluster)
        assert eventually(scene.truth) == backed_up
        if overtaken:
            watcher.wait_until_down(before, "server_error", errors=2)
            write_until(lost_revision + 30)
        proxy.heal()
        # The Workload that has come back enters its code again.
        watcher.wait_until_current(backed_up, transitions=1)
