"""What NAME can be, and the kubectl plugin that takes it."""

import json
import subprocess
import sys

import pytest

from tests.support.daemon import clean_environment, run
from tests.support.kueue import admitted, owned_by, workload
from tests.support.manifests import QUEUE, invoke


def child(kind, name, owner_kind, owner, api_version="v1", labels=QUEUE):
    metadata = {"name": name, "namespace": "ml", "labels": labels, **owned_by(owner, owner_kind)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def server(name):
    labels = QUEUE | {"kueue.x-k8s.io/managed": "true"}
    pod = child("Pod", f"serve-5d9f7-{name}", "ReplicaSet", "serve-5d9f7", labels=labels)
    return [pod, workload(f"pod-serve-{name}", metadata=owned_by(pod["metadata"]["name"], "Pod"))]


STATE = [
    workload("job-train-1", *admitted(), metadata=owned_by("train")),
    child("Pod", "train-x7k2p", "Job", "train"),
    workload("job-nightly-1", metadata=owned_by("nightly-2934")),
    child("Job", "nightly-2934", "CronJob", "nightly", "batch/v1"),
    *server("a"),
    *server("b"),
    workload("job-twice-1", metadata=owned_by("twice")),
    workload("jobset-twice-1", metadata=owned_by("twice", "JobSet")),
    child("Job", "unlabelled", "CronJob", "other", "batch/v1", {}),
]


@pytest.mark.parametrize(
    ("name", "workloads"),
    [
        *((name, ["job-train-1"]) for name in ("train", "job-train-1", "train-x7k2p", "pod/train-x7k2p")),
        ("cronjob/nightly", ["job-nightly-1"]),
        *((name, ["pod-serve-a", "pod-serve-b"]) for name in ("deployment/serve", "deploy/serve", "serve")),
        ("jobset/twice", ["jobset-twice-1"]),
    ],
)
def test_a_job_is_found_by_its_name_a_pod_or_any_owner(tmp_path, name, workloads):
    result = invoke(tmp_path, STATE, "explain", name, "-n", "ml", "-o", "json")
    assert [row["name"] for row in json.loads(result.stdout)["workloads"]] == workloads


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("twice", "name one of job/twice, jobset/twice"),
        ("unlabelled", "queue-name"),
        ("workload/train", "there is no Workload"),
    ],
)
def test_a_name_that_leads_to_no_one_job_says_why(tmp_path, name, words):
    result = invoke(tmp_path, STATE, "explain", name, "-n", "ml")
    assert (result.exit_code, words in result.stderr) == (1, True), result.stderr


def plugin(function, *arguments, stdin=None):
    command = [
        sys.executable,
        "-c",
        f"from kueue_exporter.cli.plugin import {function}; {function}()",
        *arguments,
    ]
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, env=clean_environment(), check=False
    )


def test_the_plugin_is_explain():
    assert "ml/job-train-1" in plugin("main", "train", "-f", "-", stdin=json.dumps(STATE)).stdout
    missing = plugin("main", "nothing", "-f", "-", stdin=json.dumps(STATE))
    assert (missing.returncode, missing.stderr) == (1, "Error: there is no Workload for nothing\n")
    assert plugin("complete", "--all-n").stdout == "--all-namespaces\n:4\n"


def test_a_shell_completes_commands():
    assert "_KUEUE_EXPORTER_COMPLETE=bash_complete" in run("completion", "bash").stdout
    code = "from kueue_exporter.cli.main import main; main(prog_name='kueue-exporter')"
    asked = clean_environment(
        _KUEUE_EXPORTER_COMPLETE="bash_complete", COMP_WORDS="kueue-exporter c", COMP_CWORD="1"
    )
    offered = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=asked, check=True
    )
    assert offered.stdout.split() == ["plain,check", "plain,completion"]
