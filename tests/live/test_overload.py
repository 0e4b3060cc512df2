"""The daemon among huge objects, with a blocked log, and after it has been paused."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
import requests

from kueue_exporter.kube.informer.timing import Timing
from tests.support.daemon import COMMAND, Daemon, clean_environment
from tests.support.faults import WORKLOADS, Scene, Watcher
from tests.support.kueue import pod_set, workload
from tests.support.programs import eventually, free_port
from tests.support.scrape import Scrape


@pytest.fixture
def scene(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    return Scene(cluster)


def peak_mebibytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def test_a_log_that_nobody_reads_stops_neither_scrapes_nor_sigterm(cluster, scene):
    address = f"127.0.0.1:{free_port()}"
    command = [COMMAND, f"--kubeconfig={cluster.kubeconfig}", f"--web.listen-address={address}"]

    def workloads():
        return Scrape(requests.get(f"http://{address}/metrics", timeout=10).text).total("workloads")

    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen(command, stderr=full, env=clean_environment()) as process:
        try:
            eventually(lambda: workloads() == 3, 90)
            process.send_signal(signal.SIGTERM)
            assert process.wait(15) == 0
        finally:
            process.kill()
            os.close(unread)
            os.close(full)


def test_after_a_pause_it_lists_again_since_etcd_may_have_been_restored(cluster, scene, tmp_path):
    with Daemon(tmp_path, f"--kubeconfig={cluster.kubeconfig}") as daemon:
        eventually(lambda: '"watching"' in daemon.log)
        daemon.process.send_signal(signal.SIGSTOP)
        paused = time.monotonic()
        cluster.apiserver.kill()
        cluster.apiserver.start()
        cluster.wait_until_ready()
        eventually(lambda: time.monotonic() - paused > Timing().pause + 1)
        daemon.process.send_signal(signal.SIGCONT)
        eventually(lambda: daemon.scrape().value("source_lists_total", resource=WORKLOADS) >= 2, 90)


def test_a_pause_in_the_middle_of_other_work_is_noticed_too(cluster, scene):
    async def pause():
        if pauses:
            time.sleep(pauses.pop())  # noqa: ASYNC251 (the whole process stands still)

    watcher, pauses = Watcher(cluster.kubeconfig, pause=2), []
    watcher.exporter.keep_up = pause
    with watcher:
        lists = eventually(lambda: watcher.lines("watching") and watcher.source("lists_total"), 90)
        pauses.append(3)
        eventually(lambda: watcher.source("lists_total") > lists)


def test_a_quiet_resource_is_listed_again_from_time_to_time(cluster, scene):
    with Watcher(cluster.kubeconfig, relist=1) as watcher:
        eventually(lambda: (watcher.source("lists_total") or 0) >= 3, 90)
        assert watcher.outages == []


def test_explain_says_in_one_line_that_memory_ran_out(tmp_path):
    path = tmp_path / "many.json"
    path.write_text(json.dumps([workload("w"), "FILL"]).replace('"FILL"', "[" + "[]," * 4_000_000 + "[]]"))
    result = subprocess.run(
        [COMMAND, "explain", "-f", path],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 * 2**20,) * 2),
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "ran out of memory" in result.stderr


# Last, since the next scene would take long to delete them.
def test_huge_workloads_are_counted_in_little_memory(cluster, scene, tmp_path):
    def start():
        return Daemon(tmp_path, f"--kubeconfig={cluster.kubeconfig}")

    with start() as daemon:
        empty = peak_mebibytes(daemon)
    for number in range(60):
        names = (f"example.com/{'r' * 200}-{number}-{each}" for each in range(4500))
        scene.add(f"huge-{number}", spec={"podSets": [pod_set(dict.fromkeys(names, "1"))]})
    with start() as daemon:
        assert daemon.scrape().total("workloads") == 63
        assert peak_mebibytes(daemon) - empty < 60, "the list alone is 60 MB"
