import asyncio
import csv
import gzip
import io
import json
import logging
import time

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from kueue_exporter.history.database import Limits, Query
from kueue_exporter.history.record import stored
from kueue_exporter.history.recorder import History
from kueue_exporter.model.mentions import quoted
from kueue_exporter.web.app import make_app
from tests.history.records import finished, job, preempted, record
from tests.support.kueue import (
    HOSTILE,
    SHORT,
    T0,
    admitted,
    cluster_queue,
    load,
    local_queue,
    pending,
    workload,
)
from tests.support.programs import DATA
from tests.support.scrape import Scrape
from tests.support.tenants import as_tenant
from tests.support.timed import timed

URGENT = workload("urgent", pending(SHORT), namespace="rivals")
LIFE = [
    job(pending(SHORT)),
    job(*admitted(60)),
    job(*preempted(120)),
    job(*admitted(180)),
    job(*finished(180, 300)),
]
FOR_EVER = Limits(retention=10**10)


@pytest.fixture
def site(aiohttp_client, tmp_path):
    async def start(objects=(), life=LIFE):
        exporter, cluster = load([cluster_queue(), local_queue(), URGENT, *objects], pods=False)
        history = History(tmp_path / "history.db", FOR_EVER)
        client = await aiohttp_client(as_tenant(make_app(exporter, history=history)))
        exporter.evaluate()
        for item in life:
            cluster.apply("MODIFIED", item)
        for item in life[-1:]:
            cluster.apply("DELETED", item)
        exporter.evaluate()
        history.flush()
        return client, history

    return start


async def text(client, path, tenant="", status=200):
    response = await client.get(path, headers={"X-Namespace": tenant})
    assert response.status == status, await response.text()
    return await response.text()


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, env={"KUBECONFIG": "/nonexistent"})


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/history",
        "/api/v1/explain?name=job/train",
        "/workloads/ml/job-train-1",
        "/jobs/ml/job/train",
    ],
)
async def test_a_job_that_is_gone_is_found_after_a_restart_by_those_who_may(site, path):
    await site()
    client, _ = await site(life=())
    assert "Preempted by rivals/urgent." in await text(client, path)
    own = await text(client, path, "ml")
    assert ("Preempted by a job of another team" in own, "rivals" in own, "urgent" in own) == (
        True,
        False,
        False,
    )
    others = await text(client, path, "rivals", 404 if "/ml/" in path else 200)
    assert "Preempted" not in others
    # Scripts tell by this that a Workload has gone.
    await text(client, "/api/v1/workloads/ml/job-train-1", status=404)


async def test_a_stored_message_hides_names_that_are_gone(site):
    client, history = await site(life=())
    said = quoted(f"Held by workload secret-plan-7 and by pod gone/trainer-0. {HOSTILE}")
    history._archive.write([record("mine", summary=stored(said))], int(time.time()), False)
    assert "secret-plan-7" in await text(client, "/history")
    page = await text(client, "/history", "ml")
    assert "Held by workload" in page
    assert not [each for each in ("secret-plan-7", "trainer-0", "<img src=x", "\x1b") if each in page]


async def test_each_job_is_logged_once(site, caplog):
    caplog.set_level(logging.INFO, "kueue_exporter")
    await site([job(*finished(0, 9), name="job-earlier-1")])
    client, _ = await site([job(*finished(0, 9), name="job-earlier-1"), LIFE[-1]], life=())
    lines = [
        each.msg for each in caplog.records if isinstance(each.msg, dict) and each.msg["event"] == "job ended"
    ]
    assert [(line["owner"], line["outcome"], line["ran_seconds"]) for line in lines] == [
        ("Job/train", "failed", 180)
    ]
    jobs = json.loads(await text(client, "/api/v1/history"))["jobs"]
    assert [(each["name"], each["evictions"]) for each in jobs] == [
        ("job-train-1", {"Preempted": 1}),
        ("job-earlier-1", {}),
    ]
    assert "Preempted by rivals/urgent" in await text(client, "/workloads/ml/job-train-1")


def test_a_short_restart_ends_what_is_complete_and_logs_what_it_missed(tmp_path, caplog):
    caplog.set_level(logging.INFO, "kueue_exporter")
    for start, objects in ((T0, []), (T0 + 20, [job(*finished(0, 9))])):
        with timed(objects, start=start) as rig:
            history = History(tmp_path / "history.db")
            history.flush()
            assert history.find(Query()).complete_since == start
            for _ in range(2):
                history.take(rig.exporter.result)
                history.flush()
                rig.wait(5)
            assert history.find(Query()).complete_since == start
    assert caplog.text.count("job ended") == 1


async def test_pages_have_no_gap_and_no_repeat(site):
    client, _ = await site([job(*finished(0, 9 + i // 3), name=f"job-{i}-1") for i in range(9)], life=())
    link, pages = "/api/v1/history?limit=3&namespace=ml", []
    while link:
        page = json.loads(await text(client, link))
        link = page["next"]
        pages.append({each["name"] for each in page["jobs"]})
    assert pages == [{f"job-{i}-1" for i in range(start, start + 3)} for start in (6, 3, 0)]


async def test_bad_parameters_are_refused(site):
    client, _ = await site(life=())
    for query in (
        "outcome=bad",
        "since=soon",
        "after=1/ffffffffffffffff",
        "limit=0",
        "nodes=a",
        "node=a&node=b",
    ):
        assert query[:4] in await text(client, f"/api/v1/history?{query}", status=400)
    await text(client, f"/api/v1/history?since={'9' * 400}d&name=%27%22")


async def test_a_corrupt_file_is_shown_and_exported(site, tmp_path):
    (tmp_path / "history.db").write_text("not SQLite" * 100)
    client, _ = await site()
    assert Scrape(await text(client, "/metrics")).text.count("\nkueue_exporter_history_up 0") == 1
    assert "not a database" in await text(client, "/")
    answer = json.loads(await text(client, "/api/v1/history"))
    assert (len(answer["jobs"]), "not a database" in answer["problem"]) == (1, True)


async def test_the_commands_ask_a_server(site):
    client, _ = await site()
    server = f"--server={client.make_url('')}"
    listed = await asyncio.to_thread(invoke, "history", server, "-A", "--since=9999d", "-o", "json")
    [row] = json.loads(listed.stdout)["jobs"]
    assert (row["waited_seconds"], row["ran_seconds"], row["failure"]["reason"]) == (120, 180, "unknown")
    explained = await asyncio.to_thread(invoke, "explain", "train", server, "-n", "ml")
    assert "Preempted by rivals/urgent." in explained.stdout
    assert "The history is complete since" in explained.stderr


def stream(*events):
    return "".join(json.dumps({"type": kind, "object": item}) + "\n" for kind, item in events)


def test_a_stream_is_replayed_on_its_own_clock():
    other = workload("left", pending(SHORT))
    events = stream(
        ("ADDED", URGENT),
        ("ADDED", other),
        *(("MODIFIED", item) for item in LIFE[:3]),
        ("DELETED", other),
        *(("MODIFIED", item) for item in LIFE[3:]),
        ("DELETED", LIFE[-1]),
    )
    jobs = json.loads(invoke("history", "-f", "-", "-o", "json", stdin=events).stdout)["jobs"]
    assert [(each["name"], each["outcome"], each["waited_seconds"]) for each in jobs] == [
        ("job-train-1", "failed", 120),
        ("left", "deleted", 120),
    ]
    table = invoke("history", "-f", "-", "--outcome=deleted", "-n", "ml", stdin=events).stdout
    assert [line.split()[0] for line in table.splitlines()] == ["NAME", "left"]


@pytest.mark.parametrize(("name", "exit_code"), [("job/evaluate", 1), ("embed", 3)], ids=["job", "pod"])
def test_explain_tells_of_what_a_stream_has_deleted(name, exit_code):
    events = gzip.decompress((DATA / "recordings/kubelet-v0.19.2/failures.jsonl.gz").read_bytes())
    answer = invoke("explain", name, "-f", "-", "-o", "json", stdin=events)
    [row] = json.loads(answer.stdout)["workloads"]
    assert (row["outcome"], row["failure"]["exit_code"]) == ("failed", exit_code)
    assert f"exited with code {exit_code}" in invoke("explain", name, "-f", "-", stdin=events).stdout


def test_cells_stay_text():
    item = workload("=cmd|x", *finished(0, 9, message=HOSTILE), queue="@SUM(1)")
    output = invoke("history", "-f", "-", "-o", "csv", stdin=json.dumps(item)).stdout
    [row] = csv.DictReader(io.StringIO(output))
    assert (row["name"], row["local_queue"], row["ran_seconds"]) == ("'=cmd|x", "'@SUM(1)", "9")
    assert "\x1b" not in output + invoke("history", "-f", "-", stdin=json.dumps(item)).stdout
