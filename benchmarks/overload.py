"""Crowds of readers, huge objects, very many queues and a storm of edits, each under a cap on memory."""

import asyncio
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from benchmarks.population import NAMESPACES
from benchmarks.scenarios import PEAK, Figures
from benchmarks.shaped_server import Shape
from benchmarks.subjects import PATIENCE, Exporter, Feed
from tests.support.programs import eventually

SLOWEST_SCRAPE, SLOWEST_PROBE = "slowest scrape, s", "slowest /healthz, s"
LAST_CHANGE = "last change until /metrics, s"
LARGEST_FAMILY = "series in the largest family"
CEILINGS = {SLOWEST_SCRAPE: 2, LARGEST_FAMILY: 30_001}
HUGE_OBJECTS = CEILINGS | {PEAK: 256}
_CAP_MEBIBYTES = 384
_SECONDS = 30
_PAGE_REFRESH_SECONDS = 5
_EVENTS = 'source_events_total{{resource="{}.kueue.x-k8s.io"}} {}.0'

Load = Callable[[aiohttp.ClientSession, Counter[int]], Awaitable[None]]


@contextmanager
def running(
    folder: Path, workloads: int, shape: Shape, cap: int = _CAP_MEBIBYTES
) -> Iterator[tuple[Feed, Exporter]]:
    with (
        Feed(folder, workloads, "benchmarks.shaped_server", json.dumps(shape)) as feed,
        Exporter(folder, feed.kubeconfig, cap_mebibytes=cap) as subject,
    ):
        eventually(lambda: set(subject.sums("source_up", "resource").values()) == {1}, PATIENCE, interval=2)
        if (counted := sum(subject.sums("workloads_by_code", "code").values())) != workloads:
            raise RuntimeError(f"the exporter counts {counted} Workloads of {workloads}")
        yield feed, subject
        subject.is_alive()


def crowds(folder: Path, workloads: int) -> Iterator[tuple[str, Figures]]:
    def lists(query: str) -> list[Load]:
        return [_reader(f"/api/v1/workloads?limit={query.format(1000 - n)}", 0) for n in range(8)]

    places = ("/?namespace=team-{0}", "/workloads/team-{0}/job-experiment-{0}", "/clusterqueues/queue-{1}")
    loads = {
        "no readers": [],
        "8 clients loop on one list of 1,000": lists("1000"),
        "8 clients loop on different lists": lists("{}"),
        "200 open pages, all /": [_reader("/", _PAGE_REFRESH_SECONDS)] * 200,
        "200 open pages, nearly all different": [
            _reader(places[n % 3].format(n % NAMESPACES, n % 50), _PAGE_REFRESH_SECONDS) for n in range(200)
        ],
    }
    with running(folder, workloads, Shape()) as (feed, subject):
        for title, readers in loads.items():
            yield title, asyncio.run(_meanwhile(feed, subject, readers, "workloads", 100))


def cohort_edits(folder: Path, workloads: int) -> Iterator[tuple[str, Figures]]:
    for title, cohorts in (("a tenth of them in the cohort", 10), ("all in the cohort", 1)):
        with running(folder, workloads, Shape(cohorts=cohorts)) as (feed, subject):
            yield title, asyncio.run(_meanwhile(feed, subject, [], "cohorts", 10))


def odd_objects(folder: Path) -> Iterator[tuple[str, Figures, Figures]]:
    cases = {
        "250 Workloads of 1 MB": (250, Shape(padding_bytes=1_000_000)),
        "60 Workloads that each name 20,000 resources": (60, Shape(resources=20_000)),
        "9,000 queues of 16 resources": (1000, Shape(queues=9000)),
    }
    for title, (workloads, shape) in cases.items():
        with running(folder, workloads, shape) as (feed, subject):
            subject.relist(feed)
            feed.order(events=workloads)
            line = _EVENTS.format("workloads", workloads)
            eventually(lambda line=line: line in subject.get("/metrics").text, PATIENCE, interval=2)
            subject.seconds_to_get("/api/v1/workloads?limit=1000")
            spent = subject.cpu_seconds()
            lines = subject.get("/metrics").text.splitlines()
            spent = subject.cpu_seconds() - spent
            families = Counter(line.partition("{")[0] for line in lines if not line.startswith("#"))
            yield (
                title,
                {
                    "series": families.total(),
                    "CPU for a scrape, s": spent,
                    LARGEST_FAMILY: max(families.values()),
                    SLOWEST_SCRAPE: max(subject.seconds_to_get("/metrics") for _ in range(3)),
                    PEAK: subject.mebibytes("VmHWM"),
                },
                CEILINGS if shape.queues else HUGE_OBJECTS,
            )


def _reader(path: str, pause: float) -> Load:
    """With a pause it behaves as an open page does. Without one it ignores Retry-After."""

    async def read(session: aiohttp.ClientSession, statuses: Counter[int]) -> None:
        await asyncio.sleep(random.uniform(0, pause))
        while True:
            async with session.get(path) as response:
                await response.read()
            statuses[response.status] += 1
            await asyncio.sleep(
                pause and pause + int(response.headers.get("Retry-After", 0)) * random.uniform(1, 2)
            )

    return read


async def _meanwhile(feed: Feed, subject: Exporter, readers: list[Load], plural: str, rate: int) -> Figures:
    """Scrapes and probes, while the readers read and objects of that kind change at that rate."""
    statuses, cpu, began = Counter[int](), subject.cpu_seconds(), time.monotonic()
    events = int(subject.sums("source_events_total", "resource")[f"{plural}.kueue.x-k8s.io"])
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(PATIENCE)
    async with aiohttp.ClientSession(subject.url, connector=connector, timeout=timeout) as session:

        async def fetch(path: str) -> str:
            async with session.get(path, raise_for_status=True) as response:
                return await response.text()

        async def timings(path: str, pause: float) -> list[tuple[float, float]]:
            seconds = []
            while time.monotonic() < began + _SECONDS:
                await asyncio.sleep(pause)
                asked, spent = time.monotonic(), subject.cpu_seconds()
                await fetch(path)
                seconds.append((time.monotonic() - asked, subject.cpu_seconds() - spent))
            return seconds

        async def change() -> float:
            """Returns how long after the last event a scrape had them all."""
            for step in range(1, _SECONDS * 10 + 1):
                order = {"events" if plural == "workloads" else plural: rate // 10}
                await asyncio.to_thread(feed.order, **order)
                await asyncio.sleep(began + step / 10 - time.monotonic())
            ended = time.monotonic()
            line = _EVENTS.format(plural, events + _SECONDS * rate)
            await asyncio.to_thread(
                eventually, lambda: line in subject.get("/metrics").text, _SECONDS * 3, 0.5
            )
            return time.monotonic() - ended

        async with asyncio.TaskGroup() as tasks:
            reading = [tasks.create_task(read(session, statuses)) for read in readers]
            scrapes, probes, lag = await asyncio.gather(
                timings("/metrics", 2), timings("/healthz", 0.2), change()
            )
            for task in reading:
                task.cancel()
    if statuses.keys() - {200, 429}:
        raise RuntimeError(f"readers got {dict(statuses)}")
    answered = {"answers to readers": statuses[200], "refusals": statuses[429]} if readers else {}
    return {
        "median scrape, s": statistics.median(seconds for seconds, _ in scrapes),
        SLOWEST_SCRAPE: max(scrapes)[0],
        # Near to what it would take with a core to itself.
        "most CPU spent during a scrape, s": max(spent for _, spent in scrapes),
        SLOWEST_PROBE: max(probes)[0],
        LAST_CHANGE: lag,
        **answered,
        "share of a core": (subject.cpu_seconds() - cpu) / (time.monotonic() - began),
        PEAK: subject.mebibytes("VmHWM"),
    }
