"""--server, against an exporter on loopback. Real tokens are in tests/live/test_tenants.py."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from click.testing import CliRunner

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import check_server, from_server
from kueue_exporter.cli.main import main
from kueue_exporter.cli.options import ServerFlags
from kueue_exporter.cli.remote import Remote
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.schedulers.kueue.check.files import read_manifests
from kueue_exporter.web.app import make_app
from tests.support import pods
from tests.support.daemon import clean_environment
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.kueue import (
    GPU,
    SHORT,
    T0,
    admitted,
    cluster_queue,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.programs import eventually
from tests.support.serving import Site

OBJECTS = [
    *(local_queue(), cluster_queue()),
    workload("giant", gpus=9, metadata=owned_by("big")),
    workload("running", *admitted(), gpus=4),
    workload("next", pending(SHORT)),
    workload("rejected", condition("Finished", True, "Failed")),
    *(workload(f"w{n}", pending(SHORT), namespace="many", created=n) for n in range(501)),
]


@pytest.fixture(scope="module")
def site():
    with Site(OBJECTS) as site:
        yield site


def run(*arguments, stdin=None):
    environment = {"KUBECONFIG": None, "HOME": clean_environment()["HOME"]}
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, environment, catch_exceptions=False)


def job_asking_for(gpus):
    container = {"name": "main", "image": pods.SECRET, "env": [{"name": "A", "value": pods.SECRET}]}
    container["resources"] = {"limits": {GPU: gpus}}
    return pods.batch_job(metadata={"annotations": {"applied": pods.SECRET}}, containers=[container])


@pytest.mark.parametrize(
    "question", [["job/big", "-n", "ml"], ["next", "-n", "ml"], ["-A", "--all"], ["-n", "ml"]]
)
def test_explain_gives_the_answer_that_the_same_objects_give_from_a_file(site, question):
    def essence(result):
        answer = json.loads(result.stdout)
        rows = [(row["name"], row["code"], row["cause"], row["holders"]) for row in answer["workloads"]]
        return (
            answer.keys(),
            rows,
            [each["subject"] for each in answer["incidents"] if each["subject"]["name"] == "giant"],
        )

    saved = json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS})
    remote = essence(run("explain", *question, "-o", "json", "--server", site.url))
    assert remote == essence(run("explain", *question, "-o", "json", "-f", "-", stdin=saved))
    assert remote[1]


def test_explain_says_when_there_is_no_such_job_or_no_such_server(site):
    for server, words in [
        (site.url, "there is no Workload for absent in namespace ml"),
        (f"{site.url}/elsewhere", "it may be no exporter"),
        ("exporter:8080", "must be an http:// or https:// address"),
    ]:
        result = run("explain", "absent", "-n", "ml", "--server", server)
        assert (result.exit_code, words in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("name", "status", "outcome"),
    [("running", 0, "admitted"), ("next", 3, "timed_out"), ("rejected", 4, "finished")],
)
def test_wait_ends_as_it_does_on_the_cluster(site, name, status, outcome):
    result = run("wait", name, "-n", "ml", "--timeout=0", "-o", "json", "--server", site.url)
    assert (result.exit_code, json.loads(result.stdout)["outcome"]) == (status, outcome)


def test_wait_goes_on_until_a_job_that_does_not_exist_yet_is_admitted(monkeypatch):
    with Site(OBJECTS[:2]) as site, ThreadPoolExecutor() as pool:
        looks, latest = [], site.exporter.latest
        monkeypatch.setattr(site.exporter, "latest", lambda: looks.append(1) or latest())
        waiting = pool.submit(run, "wait", "job/late", "-n", "ml", "--timeout=60", "--server", site.url)
        eventually(lambda: len(looks) > 1)
        site.change(site.cluster.apply, "ADDED", workload("w", *admitted(), metadata=owned_by("late")))
        assert waiting.result().stdout == "Workload ml/w is admitted.\n"


@pytest.mark.parametrize(("code", "status", "words"), [(3, 4, "exited with code 3"), (0, 0, "has succeeded")])
def test_wait_learns_the_end_of_a_job_that_is_deleted_between_two_looks(monkeypatch, code, status, words):
    job, finished = (
        pods.admitted_job(),
        condition("Finished", True, "Failed" if code else "Succeeded", when=60),
    )
    with (
        Site([*OBJECTS[:2], job, pods.pod("a", pods.running(), on="n1")]) as site,
        ThreadPoolExecutor() as pool,
    ):
        asking = "wait", "job/train", "-n", "ml", "--server", site.url
        assert run(*asking, "--for=running", "--timeout=0").stdout == "Workload ml/job-train is running.\n"
        assert run(*asking, "--for=succeeded", "--timeout=0").exit_code == 3
        looks, latest = [], site.exporter.latest
        monkeypatch.setattr(site.exporter, "latest", lambda: looks.append(1) or latest())
        waiting = pool.submit(run, *asking, "--for=succeeded", "--timeout=60")
        eventually(lambda: looks)

        def end():
            for event in ("MODIFIED", "DELETED"):
                site.cluster.apply(event, pods.pod("a", pods.ended(code, 50), on="n1"))
                site.cluster.apply(event, pods.admitted_job("train", finished))

        site.change(end)
        assert (waiting.result().exit_code, words in waiting.result().output) == (status, True)
        # A new job of that name may be on its way.
        assert run(*asking, "--for=succeeded", "--timeout=0").exit_code == 3


def test_a_check_sends_no_image_environment_or_foreign_annotation(tmp_path):
    (path := tmp_path / "job.json").write_text(json.dumps(job_asking_for(2)))
    sent = json.dumps(check_server.question(read_manifests([str(path)]), "ml"))
    assert (GPU in sent, pods.SECRET in sent) == (True, False)


async def test_a_check_is_judged_by_the_exporters_state(aiohttp_server, tmp_path):
    async def list_stores(stores):
        MemoryCluster(stores)

    async def check(*jobs, namespaces=("ml",)):
        (path := tmp_path / "jobs.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs})
        )
        body = check_server.question(read_manifests([str(path)]), "ml")
        answer = await from_server.check(
            Remote(ServerFlags(url, False, None, None), None, None), body, namespaces
        )
        return [job.outcome for job in answer.jobs]

    exporter = Exporter(Settings())
    MemoryCluster(exporter.stores.wanted, OBJECTS[:4])
    app = make_app(exporter, checker=check_server.Checks(exporter, list_stores).judge)
    url = str((await aiohttp_server(app)).make_url(""))
    assert [await check(job_asking_for(gpus)) for gpus in (2, 5)] == [["waits"], ["never"]]
    with pytest.raises(ExporterError, match="a namespace that the request does not name"):
        await check(job_asking_for(2), namespaces=["many"])
    with pytest.raises(ExporterError, match="at most 20"):
        await check(*(pods.batch_job(f"job-{n}", containers=[{"name": "main"}]) for n in range(21)))


async def test_a_credential_goes_only_when_told_and_follows_no_redirect(
    aiohttp_server, tmp_path, monkeypatch
):
    async def note(request):
        seen.append(request.headers.get("Authorization"))
        raise web.HTTPFound("/api/v1/elsewhere")

    app, seen = web.Application(), []
    app.router.add_get("/api/v1/{route}", note)
    url = str((await aiohttp_server(app)).make_url(""))
    kubeconfig = str(write_kubeconfig(tmp_path / "config", {"server": url}, {"token": "of-the-kubeconfig"}))
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfof-the-file\r\n")
    (tmp_path / "netrc").write_text("default login someone password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for send, token_file in [(False, None), (True, None), (False, str(tmp_path / "token"))]:
        async with Remote(ServerFlags(url, send, token_file, None), kubeconfig, None) as remote:
            with pytest.raises(ExporterError, match="HTTP 302"):
                await remote.ask("explain", {}, dict)
    assert seen == [None, "Bearer of-the-kubeconfig", "Bearer of-the-file"]


@pytest.mark.parametrize("host", ["exporter.example", "localhost.example", "192.0.2.1"])
def test_a_credential_is_refused_without_tls_or_loopback(host):
    """Making a Remote connects to nothing."""
    for flags in (
        ServerFlags(f"http://{host}", False, "token", None),
        ServerFlags(f"http://me:secret@{host}", False, None, None),
        ServerFlags(f"http://:secret@{host}", False, None, None),
    ):
        with pytest.raises(ExporterError, match=f"will not send a credential to http://{host}:"):
            Remote(flags, None, None)
    Remote(ServerFlags(f"https://{host}", False, "token", None), None, None)


@pytest.mark.parametrize("then", ["evicted", "deleted"])
def test_wait_sees_an_admission_that_ends_between_two_looks(monkeypatch, then):
    with Site([*OBJECTS[:2], workload("w", pending(SHORT))]) as site, ThreadPoolExecutor() as pool:
        asking = "wait", "w", "-n", "ml", "--server", site.url
        looks, latest = [], site.exporter.latest
        monkeypatch.setattr(site.exporter, "latest", lambda: looks.append(1) or latest())
        waiting = pool.submit(run, *asking, "--timeout=20")
        eventually(lambda: len(looks) > 1)

        def come_and_go():
            now = int(time.time()) - T0
            site.cluster.apply("MODIFIED", workload("w", *admitted(now)))
            if then == "evicted":
                evicted = condition("Evicted", True, "Preempted", when=now)
                site.cluster.apply("MODIFIED", workload("w", pending(SHORT), evicted))
            else:
                finished = workload("w", *admitted(now), condition("Finished", True, "Succeeded", when=now))
                site.cluster.apply("MODIFIED", finished)
                site.cluster.apply("DELETED", finished)

        site.change(come_and_go)
        assert (waiting.result().exit_code, "was admitted" in waiting.result().stdout) == (0, True)
        # That admission is over before this wait begins.
        assert run(*asking, "--timeout=1").exit_code == 3
