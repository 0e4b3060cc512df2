"""`wait` on a terminal, `check` and completion, against a real API server."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.daemon import clean_environment, run
from tests.support.kueue import admitted, owned_by
from tests.support.manifests import job
from tests.support.waiting import finished, running, team, waiting

TRAIN = waiting("job-train-1", "a", 4, metadata=owned_by("train"))


@pytest.fixture(scope="module", autouse=True)
def backlog(cluster):
    cluster.install("kueue-v0.19.2")
    for item in (*team("a", 4), *finished("a", 600, count=4), running("x", "a", 4), TRAIN):
        cluster.create(item)


def flags(cluster):
    return "-n", "a", f"--kubeconfig={cluster.kubeconfig}"


def test_check_reads_the_cluster_and_creates_nothing(cluster):
    result = run("check", "-", "-o", "json", *flags(cluster), stdin=json.dumps(job(4)))
    [verdict] = json.loads(result.stdout)["jobs"]
    assert (result.returncode, verdict["outcome"], "2nd in a" in verdict["summary"]) == (0, "waits", True)
    assert cluster.request("GET", "/apis/batch/v1/jobs")["items"] == []


def test_kubectl_is_offered_the_names_of_unfinished_jobs(cluster):
    code = "from kueue_exporter.cli.plugin import complete; complete()"
    command = [sys.executable, "-c", code, *flags(cluster), ""]
    offered = subprocess.run(command, capture_output=True, text=True, env=clean_environment(), check=True)
    assert offered.stdout.split() == ["train", "x", ":4"]


def test_wait_shows_the_reason_and_the_estimate_on_a_terminal_until_admission(cluster):
    reading, writing = pty.openpty()
    command = [sys.executable, "-m", "kueue_exporter", "wait", "train", "--timeout=2m", *flags(cluster)]
    environment = clean_environment(TERM="xterm", COLUMNS="400")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writing, env=environment) as process:
        os.close(writing)
        shown = b""
        while b"Likely to start" not in shown:
            shown += os.read(reading, 4096)
        cluster.set_status(TRAIN, {"conditions": admitted()})
        assert process.stdout.read() == b"Workload a/job-train-1 is admitted.\n"
    os.close(reading)
    assert b"Waits for 4 nvidia.com/gpu, 1st in a." in shown
