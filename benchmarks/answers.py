"""What an answer with holders and start times costs in a large backlog, and what it does to a scrape.

usage: python -m benchmarks.answers [WORKLOADS [CLUSTER_QUEUES]]
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from random import Random
from unittest.mock import patch

from aiohttp.test_utils import TestClient, TestServer

from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import JsonObject, MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from tests.support.kueue import KINDS, T0, condition
from tests.support.waiting import HOUR, running, team, waiting

_PREEMPTION = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


def backlog(count: int, queues: int) -> Iterator[JsonObject]:
    """Of every 20 Workloads one runs, 5 have finished and 14 wait. Five queues make a cohort."""
    random, held = Random(0), [0] * queues
    for number in range(count):
        queue, gpus, age = number % queues, random.choice((1, 1, 2, 4, 8)), random.randrange(1, 9 * HOUR)
        name, kind = f"job-{number}", number // queues % 20
        if kind == 0:
            held[queue] += gpus
            yield running(name, f"team-{queue}", gpus, -age // 4)
        elif kind <= 5:
            ended = condition("Finished", True, "Succeeded", when=-age)
            yield running(name, f"team-{queue}", gpus, -age - int(random.expovariate(1 / HOUR)), ended)
        else:
            yield waiting(name, f"team-{queue}", gpus, -age)
    for queue, gpus in enumerate(held):
        strategy = "BestEffortFIFO" if queue % 5 else "StrictFIFO"
        spec = {"cohortName": f"cohort-{queue // 5}", "queueingStrategy": strategy, "preemption": _PREEMPTION}
        cluster_queue, local_queue = team(f"team-{queue}", gpus, **spec)
        usage = [{"name": "a100", "resources": [{"name": "nvidia.com/gpu", "total": gpus}]}]
        cluster_queue["status"]["flavorsReservation"] = usage
        yield from (cluster_queue, local_queue)


async def main(count: int = 100_000, queues: int = 50) -> None:
    exporter = Exporter(Settings())
    with collector_paused():
        MemoryCluster(exporter.stores.wanted, backlog(count, queues), KINDS)
    exporter.evaluate()
    async with TestClient(TestServer(make_app(exporter))) as client:

        async def cpu_seconds(path: str, holding: str) -> float:
            began = time.process_time()
            assert holding in await (await client.get(path)).text()
            return time.process_time() - began

        one = (f"/api/v1/workloads/team-0/job-{19 * queues}", '"borrowed"')
        page, scrape = ("/api/v1/workloads", '"estimate"'), ("/metrics", "quota_in_use")
        await cpu_seconds(*scrape)
        for label, request in (("one answer", one), ("a page of 500", page), ("a scrape", scrape)):
            times = sorted([await cpu_seconds(*request) for _ in range(3)])
            print(f"{label}: {times[1]:.2f} s of CPU")
        paging = asyncio.create_task(cpu_seconds(*page))
        await asyncio.sleep(0.01)
        print(f"a scrape during a page: done after {await cpu_seconds(*scrape):.2f} s of the process's CPU")
        await paging


if __name__ == "__main__":
    with patch("time.time", return_value=T0):
        asyncio.run(main(*map(int, sys.argv[1:])))
