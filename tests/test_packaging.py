"""The package as a user gets it: installed by pip into an empty environment, away from the checkout."""

import json
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
import requests

from kueue_exporter import __version__
from tests.support.daemon import clean_environment
from tests.support.programs import DATA, ROOT, Process, eventually, free_port, program
from tests.support.scrape import Scrape

SNAPSHOT = DATA / "recordings" / "kueue-v0.19.2" / "snapshot.json"


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not, without what git ignores."""
    folder = tmp_path_factory.mktemp("clone")
    git = [program("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    output_of(*git, "init")
    output_of(*git, f"--work-tree={ROOT}", "add", "--all")
    output_of(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
    output_of(*git, "restore", ".")
    return folder


@pytest.fixture(scope="module")
def dist(clone, tmp_path_factory):
    """`build` makes the sdist, and the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--no-isolation", f"--outdir={folder}", clone)
    return folder


@pytest.fixture(scope="module")
def command(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = next(dist.glob("*.whl"))
    # Constraints install nothing, so a dependency that the package does not declare is missed.
    pins = re.findall(r"^\S+==\S+", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    (folder / "pins.txt").write_text("\n".join(pins))
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", f"--python={folder / 'bin' / 'python'}"]
    output_of(*pip, "install", "--no-compile", "--constraint=pins.txt", source, cwd=folder)
    return folder / "bin" / "kueue-exporter"


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


class Installed(Process):
    def __init__(self, command, folder, *arguments):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        super().__init__(
            [command, *arguments, f"--web.listen-address={address}"], folder / "log", clean_environment()
        )
        self.wait_until(lambda: self.get("/readyz"))

    def get(self, path):
        response = requests.get(requests.compat.urljoin(self.url, path), timeout=30)
        assert response.ok, f"{path}: {response.status_code}"
        return response.text


def test_the_wheel_holds_the_whole_package_and_nothing_else(clone, dist):
    names = set(zipfile.ZipFile(dist / f"kueue_exporter-{__version__}-py3-none-any.whl").namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    files = (path for path in (clone / "kueue_exporter").rglob("*") if path.is_file())
    runbooks = {f"kueue_exporter/web/runbook_texts/{path.name}" for path in clone.glob("docs/runbooks/*")}
    assert names - metadata == {path.relative_to(clone).as_posix() for path in files} | runbooks
    assert any(name.endswith("/LICENSE") for name in metadata)


def test_the_sdist_holds_the_rules_and_dashboards(dist):
    with tarfile.open(dist / f"kueue_exporter-{__version__}.tar.gz") as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    for pattern in ["alerts/*.rules.yaml", "grafana/*.json"]:
        expected = {path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern)}
        assert expected
        assert expected <= names


@pytest.mark.parametrize(("flag", "answer"), [("--version", __version__), ("--help", "explain")])
def test_version_and_help_load_nothing_heavy(command, flag, answer):
    assert answer in output_of(command, flag)
    traced = [command.with_name("python"), "-X", "importtime", "-m", "kueue_exporter", flag]
    result = subprocess.run(traced, capture_output=True, text=True, check=True)
    assert answer in result.stdout
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "kueue_exporter" in imported
    assert not imported & {"aiohttp", "kubernetes", "cryptography", "jinja2", "rich"}


def test_the_demo_serves_metrics_and_the_page_with_its_files(command, tmp_path):
    with Installed(command, tmp_path, "demo") as demo:
        assert Scrape(demo.get("/metrics")).total("workloads", attention="action_needed") > 0
        page = demo.get("/")
        assert (
            json.loads(demo.get("/api/v1/workloads?attention=action_needed"))["workloads"][0]["name"] in page
        )
        files = re.findall(r'<(?:link|script)\b[^>]*\b(?:href|src)="(?!data:)([^"]+)"', page)
        assert files
        for file in files:
            assert demo.get(file)
        assert "Deactivate the head" in demo.get("/runbooks/KueueQueueBlocked.md")


def test_explain_reads_a_file(command):
    explain = [command, "explain", "--all", "-f", SNAPSHOT]
    rows = json.loads(output_of(*explain, "-o", "json"))["workloads"]
    assert {"none", "waiting", "action_needed"} <= {row["attention"] for row in rows}
    assert rows[0]["name"] in output_of(*explain, env=clean_environment())


def test_serve_watches_a_cluster_and_stops_cleanly(command, cluster, tmp_path):
    cluster.install("kueue-v0.19.2", small=True)
    metadata = {"name": "train", "namespace": command.parents[1].name}
    cluster.create(
        {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata, "spec": {}}
    )
    with Installed(command, tmp_path, "serve", f"--kubeconfig={cluster.kubeconfig}") as daemon:
        in_namespace = {"namespace": metadata["namespace"]}
        eventually(lambda: Scrape(daemon.get("/metrics")).total("workloads", **in_namespace) == 1)
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
