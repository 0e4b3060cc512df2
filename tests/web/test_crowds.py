"""More readers than the exporter can answer at once."""

import asyncio
from functools import partial
from types import SimpleNamespace

import pytest
from aiohttp import web

from kueue_exporter.cli import from_server, remote
from kueue_exporter.cli.options import ServerFlags
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.web import answers, reader_queue
from kueue_exporter.web.app import make_app
from kueue_exporter.web.reader_queue import Busy, ReaderQueue
from kueue_exporter.web.security.viewer import VIEWER, Viewer
from tests.support.kueue import KINDS, admitted, cluster_queue, local_queue, workload

OBJECTS = [
    local_queue(),
    cluster_queue(),
    workload("mine", *admitted()),
    workload("secret", namespace="rival"),
]


class Desk:
    """Its work lasts until `go` is set."""

    def __init__(self, places=10):
        self.queue = ReaderQueue(places, partial(asyncio.sleep, 0))
        self.begun, self.go, self.done = asyncio.Event(), asyncio.Event(), []

    async def work(self, question):
        self.begun.set()
        await self.go.wait()
        self.done.append(question)
        return len(self.done)

    def ask(self, reader, question):
        return asyncio.create_task(self.queue.take(reader, question, partial(self.work, question)))


async def test_equal_questions_share_an_answer_that_is_never_older_than_the_question():
    desk = Desk()
    first = desk.ask("a", "same")
    await desk.begun.wait()
    later = [desk.ask(reader, "same") for reader in "abc"]
    desk.go.set()
    assert await asyncio.gather(first, *later) == [1, 2, 2, 2]


async def test_a_reader_who_fills_the_queue_loses_places_and_turns_to_the_others():
    desk = Desk(places=4)
    greedy = [desk.ask("greedy", number) for number in range(5)]
    await desk.begun.wait()
    others = [desk.ask(name, name) for name in "ab"]
    await asyncio.sleep(0)
    desk.go.set()
    results = await asyncio.gather(*greedy, *others, return_exceptions=True)
    assert desk.done == [0, "a", "b", 1, 2]
    assert [isinstance(result, Busy) for result in results[:5]] == [False, False, False, True, True]


async def test_a_turn_that_does_not_come_is_refused_but_one_that_has_come_is_finished(monkeypatch):
    monkeypatch.setattr(reader_queue, "LONGEST_WAIT_SECONDS", 0.2)
    desk = Desk()
    slow, behind = desk.ask("a", 1), desk.ask("b", 2)
    with pytest.raises(Busy):
        await behind
    desk.go.set()
    assert await slow == 1


async def test_a_bug_or_a_reader_who_leaves_costs_nobody_else_an_answer():
    async def fail():
        raise TypeError

    desk = Desk()
    leaving, staying = desk.ask("a", 1), desk.ask("b", 1)
    failing = asyncio.create_task(desk.queue.take("c", 2, fail))
    await desk.begun.wait()
    leaving.cancel()
    desk.go.set()
    assert await staying == 1
    with pytest.raises(TypeError):
        await asyncio.wait_for(failing, 3)
    assert await desk.ask("a", 3) == 2


class Crowded:
    """The routes, where whatever calls `latest` next lasts until `go` is set."""

    def __init__(self):
        self.exporter = Exporter(Settings())
        MemoryCluster(self.exporter.stores.wanted, OBJECTS, KINDS)
        self.begun, self.go = asyncio.Event(), asyncio.Event()
        self.arrived, self.worked = asyncio.Semaphore(0), 0
        self._latest, self.exporter.latest = self.exporter.latest, self.latest
        self.app = make_app(self.exporter)
        self.app.middlewares.insert(0, self.sign_in)

    async def latest(self):
        self.worked += 1
        if not self.begun.is_set():
            self.begun.set()
            await self.go.wait()
        return await self._latest()

    @web.middleware
    async def sign_in(self, request, handler):
        if user := request.headers.get("X-User"):
            request[VIEWER] = Viewer(user, frozenset({request.headers["X-Namespace"]}))
        self.arrived.release()
        return await handler(request)

    async def send(self, client, path, **headers):
        asked = asyncio.ensure_future(client.get(path, headers={f"X-{k}": v for k, v in headers.items()}))
        await self.arrived.acquire()
        return asked


async def test_a_page_is_shared_within_a_tenant_alone_and_waits_for_a_scrape(aiohttp_client):
    site = Crowded()
    client = await aiohttp_client(site.app)
    scrape = await site.send(client, "/metrics")
    users = {"ann<b>": "ml", "bob": "ml", "eve": "rival"}
    asked = [await site.send(client, "/?namespace=ml,rival", User=u, Namespace=users[u]) for u in users]
    assert (await client.get("/healthz")).status == 200
    assert site.worked == 1
    site.go.set()
    ann, bob, eve = [await (await each).text() for each in asked]
    assert ((await scrape).status, site.worked) == (200, 3)
    assert "Signed in as ann&lt;b&gt;<" in ann and "Signed in as bob<" in bob and "ann&" not in bob
    assert [("/mine" in page, "/secret" in page) for page in (bob, eve)] == [(True, False), (False, True)]


async def test_past_the_limit_readers_are_told_to_come_back_and_scrapes_go_on(aiohttp_client, monkeypatch):
    monkeypatch.setattr(answers, "MOST_WAITING_READERS", 1)
    site = Crowded()
    client = await aiohttp_client(site.app)
    served = [await site.send(client, "/")]
    await site.begun.wait()
    served.append(await site.send(client, "/queues"))
    page, data = await client.get("/"), await client.get("/api/v1/workloads")
    assert [(each.status, each.headers["Retry-After"]) for each in (page, data)] == [(429, "2")] * 2
    assert "too many readers" in (await data.json())["error"] and page.headers["Refresh"] == "2"
    for path in ("/metrics", "/healthz", "/readyz", "/static/page.css"):
        assert (await client.get(path)).status == 200
    site.go.set()
    assert [(await each).status for each in served] == [200, 200]


async def test_the_commands_come_back_when_they_are_told_to(aiohttp_server, monkeypatch):
    @web.middleware
    async def refuse(request, handler):
        if next(refusals, None) is None:
            return await handler(request)
        return web.json_response({"error": "too many readers"}, status=429, headers={"Retry-After": "0"})

    monkeypatch.setattr(from_server, "_SECONDS_BETWEEN_LOOKS", 0)
    site = Crowded()
    site.go.set()
    site.app.middlewares.insert(0, refuse)
    flags = ServerFlags(str((await aiohttp_server(site.app)).make_url("")), False, None, None)
    async with remote.Remote(flags, None, None) as server:
        refusals = iter(range(4))
        assert len((await server.ask("workloads", {}, dict))["workloads"]) == 2
        refusals = iter(range(5))
        with pytest.raises(remote.Refused, match="HTTP 429: too many readers"):
            await server.ask("workloads", {}, dict)
    refusals = iter(range(20))
    server = remote.Remote(flags, None, None)
    result = await from_server.wait(server, "mine", "ml", 60, False, "admitted", print)
    assert result.admitted


async def test_an_answer_during_which_the_process_was_paused_locks_nobody_out(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(reader_queue, "time", clock)
    queue = ReaderQueue(10, lambda: asyncio.sleep(0))

    async def answer(seconds):
        clock.now += seconds
        return seconds

    assert await queue.take("reader", "first", lambda: answer(600)) == 600
    assert await queue.take("reader", "second", lambda: answer(0)) == 0
