"""The commands of the README and the guides, run as they are written."""

import re
import shlex

import pytest
import yaml
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.daemon import Daemon
from tests.support.manual import EXAMPLES
from tests.support.programs import ROOT

DAEMONS = ("serve", "demo")
# For each command whose output is not shown: its exit status, and words of its answer.
ANSWERS = {
    "explain job/train": (0, "has the taint reserved=research:NoSchedule"),
    "explain job/finetune": (0, "ran out of memory"),
    "explain -A": (0, "which it does not tolerate"),
    "wait job/train": (0, "admitted"),
    "history -n": (0, "job-finetune"),
    "plan examples/plan/queues.yaml": (4, "would never fit"),
    "plan queues.yaml": (0, "1 to create, 1 to update"),
    "plan --delete": (4, "1 to delete"),
}


def examples(keep):
    kept = {shlex.join(each.words): each for each in EXAMPLES if keep(each)}
    return pytest.mark.parametrize("example", kept.values(), ids=list(kept))


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    cluster.install("kueue-v0.19.2")
    cluster.create_account("default", "ml")
    node, *others = yaml.safe_load_all((ROOT / "examples/cluster.yaml").read_text())
    cluster.load([node, *others])
    # The API server taints a new node as not ready.
    cluster.patch(node, {"spec": node["spec"]})
    return str(cluster.kubeconfig)


@pytest.fixture(scope="module")
def exporter(kubeconfig, tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("exporter"), "serve", KUBECONFIG=kubeconfig) as daemon:
        yield daemon


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "queues.yaml").symlink_to(ROOT / "examples/plan/queues.yaml")
    monkeypatch.chdir(tmp_path)


def test_every_command_is_in_the_manual():
    assert {example.words[0] for example in EXAMPLES} == set(main.commands) - {"completion"}


@examples(lambda each: each.output)
def test_the_output_shown_is_real(example):
    """It may be wrapped, leave out lines, and have `...` for part of one."""
    printed = " ".join(CliRunner().invoke(main, example.words).stdout.split())
    for shown in re.split(r"\n|\.\.\.", example.output):
        piece = " ".join(shown.split())
        assert piece in printed
        printed = printed[printed.index(piece) + len(piece) :]


# tests/report runs `report`, since it has a Prometheus with a week of data.
@examples(lambda each: not each.output and each.words[0] not in (*DAEMONS, "report"))
def test_it_answers_on_a_cluster(example, kubeconfig, exporter):
    words = [exporter.url if word.startswith("https://") else word for word in example.words]
    result = CliRunner().invoke(main, words, env={"KUBECONFIG": kubeconfig})
    status, answer = ANSWERS[" ".join(words[:2])]
    assert (result.exit_code, answer in result.stdout) == (status, True), result.output


@examples(lambda each: each.words[0] in DAEMONS)
def test_it_serves_the_page_and_the_metrics(example, kubeconfig, tmp_path):
    with Daemon(tmp_path, *example.words, KUBECONFIG=kubeconfig) as daemon:
        assert daemon.get("/").ok
        assert "kueue_exporter_workloads{" in daemon.get("/metrics").text
