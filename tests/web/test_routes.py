import asyncio

import pytest

from kueue_exporter.base.exposition import render
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics import workloads
from kueue_exporter.present.metrics.scrape import Scraper
from kueue_exporter.web.app import make_app
from tests.support.kueue import KINDS, SHORT, admitted, cluster_queue, local_queue, pending, workload
from tests.support.replay import last_scrape_of, scrape_of
from tests.support.scrape import Scrape

OBJECTS = [
    *(local_queue(), local_queue(namespace="other"), cluster_queue()),
    workload("running", *admitted()),
    workload("giant", gpus=9, created=50),
    *(
        workload(f"w{n}", pending(SHORT, when=n // 2), namespace=ns)
        for n in range(5)
        for ns in ("ml", "other")
    ),
]
ROW_FIELDS = """namespace name uid owner local_queue cluster_queue phase code cause attention since deadline
stale resource outcome priority position requeue_count awaiting_admission concurrent_parent decision
primary_condition inactive blocker disruption summary advice head"""


@pytest.fixture
def exporter():
    return Exporter(Settings())


@pytest.fixture
def memory(exporter):
    return MemoryCluster(exporter.stores.wanted, OBJECTS, KINDS)


@pytest.fixture
async def client(aiohttp_client, exporter):
    return await aiohttp_client(make_app(exporter))


async def answer(client, path):
    return await (await client.get(path)).json()


async def scrape(client):
    return Scrape(await (await client.get("/metrics")).text())


async def test_ready_once_everything_is_listed_or_lastingly_refused_and_from_then_on(client, exporter):
    assert [(await client.get(path)).status for path in ("/healthz", "/readyz", "/")] == [200, 503, 200]
    assert (await client.get("/api/v1/workloads")).status == 503
    for store in exporter.stores.wanted():
        store.mark_down("", "no permission")
    assert (await client.get("/readyz")).status == 503
    for store in exporter.stores.wanted():
        store.health[""].refused = True
    assert (await client.get("/readyz")).status == 200
    assert (await scrape(client)).series("workloads_by_code") == []
    exporter.stores.kueue.workloads.mark_installed(
        ""
    )  # Kueue's Lease is wanted now, and has not been listed.
    assert (await client.get("/readyz")).status == 200


@pytest.mark.parametrize(
    ("accept", "encoding", "content_type", "compressed"),
    [
        ("*/*", "identity", "text/plain", False),
        ("text/plain", "gzip;q=0", "text/plain", False),
        (
            "application/openmetrics-text;version=1.0.0,text/plain;q=0.5",
            "br, gzip",
            "application/openmetrics-text",
            True,
        ),
    ],
)
async def test_metrics_follow_accept_headers(client, memory, accept, encoding, content_type, compressed):
    response = await client.get("/metrics", headers={"Accept": accept, "Accept-Encoding": encoding})
    text = await response.text()
    assert (response.content_type, "Content-Encoding" in response.headers) == (content_type, compressed)
    assert text.endswith("# EOF\n") is (content_type != "text/plain")
    assert "process_resident_memory_bytes" in text
    assert "kueue_exporter_build_info{" in text


async def test_overlapping_scrapes_share_a_rendering_and_later_ones_do_not(
    client, exporter, memory, monkeypatch
):
    prepare, calls = Scraper.prepare, []
    monkeypatch.setattr(Scraper, "prepare", lambda scraper: calls.append(1) or prepare(scraper))
    await asyncio.gather(*(scrape(client) for _ in range(10)))
    assert len(calls) < 10
    memory.apply("DELETED", OBJECTS[-1])
    assert (await scrape(client)).total("workloads") == 11


def scrape_with(exporter, meanwhile):
    exporter.evaluate()
    collect = Scraper(exporter).prepare()
    meanwhile()
    exporter.evaluate()
    return Scrape(b"".join(render(collect())).decode())


def test_a_scrape_shows_one_moment_whatever_happens_while_it_is_rendered(exporter, memory):
    def workload_series(found):
        return [sample for sample in found.samples if sample.name.startswith("kueue_exporter_workload")]

    def change():
        for number, item in enumerate(OBJECTS):
            memory.apply("DELETED", item)
            memory.apply("ADDED", workload(f"new-{number}", pending(SHORT), gpus=3))

    before = workload_series(scrape_with(exporter, lambda: None))
    assert workload_series(scrape_with(exporter, change)) == before
    assert workload_series(scrape_with(exporter, lambda: None)) != before


def test_a_source_that_has_recovered_does_not_vouch_for_older_samples(exporter, memory):
    exporter.stores.kueue.workloads.mark_down("", "the server is away")
    source = {"resource": "workloads.kueue.x-k8s.io"}
    exporter.evaluate()
    memory.confirm()
    assert last_scrape_of(exporter).value("source_up", **source) == 0
    assert scrape_of(exporter).value("source_up", **source) == 1


async def test_a_bug_in_one_collector_shows_as_its_sources_being_down(client, exporter, memory, monkeypatch):
    monkeypatch.setattr(workloads, "collect_workloads", lambda *_: 1 / 0)
    assert set((await scrape(client)).by("source_up", "resource").values()) == {0}
    monkeypatch.undo()
    assert set((await scrape(client)).by("source_up", "resource").values()) == {1}


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 12),
        ("namespace=other", 5),
        ("cluster_queue=team&code=admitted", 1),
        ("cause=request_exceeds_capacity", 1),
        ("attention=none&attention=action_needed", 2),
        ("attention=none,waiting&namespace=ml&code=", 6),
        ("namespace=nowhere", 0),
    ],
)
async def test_filters(client, memory, query, count):
    assert len((await answer(client, f"/api/v1/workloads?{query}"))["workloads"]) == count


@pytest.mark.parametrize(
    "query", ["code=typo", "limit=0", "limit=1001", "limit=x", "after=x", "after=a/b/c/d", "nmespace=a"]
)
async def test_a_bad_query_is_refused(client, memory, query):
    assert [(await client.get(f"{path}?{query}")).status for path in ("/api/v1/workloads", "/")] == [400, 400]


async def test_pages_have_no_gap_or_repeat_while_workloads_go(client, memory):
    everything = (await answer(client, "/api/v1/workloads"))["workloads"]
    assert [row["attention"] for row in everything] == ["action_needed", *["waiting"] * 10, "none"]
    seen, path = [], "/api/v1/workloads?limit=3"
    while path:
        page = await answer(client, path)
        seen += [(row["namespace"], row["name"]) for row in page["workloads"]]
        memory.apply("DELETED", workload(seen[-1][1], namespace=seen[-1][0]))
        path = page.get("next")
    assert seen == [(row["namespace"], row["name"]) for row in everything]


async def test_one_row_or_404(client, exporter, memory):
    released = ROW_FIELDS.split()
    assert list(await answer(client, "/api/v1/workloads/ml/giant"))[: len(released)] == released
    assert (await client.get("/api/v1/workloads/other/giant")).status == 404
    assert (await client.get("/workloads/other/giant")).status == 404
    exporter.stores.kueue.workloads.mark_down("", "lost")
    assert (await client.get("/api/v1/workloads/ml/giant")).headers["X-Source-Up"] == "0"
