"""Playing the demo's objects through the stores, tick by tick."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from kueue_exporter.demo import gpu_use, kai, kaiwo, pods, queues, workloads
from kueue_exporter.demo.builders import TICK_SECONDS
from kueue_exporter.kube.informer.memory import JsonObject, Kind, MemoryCluster, key_of, kind_of
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.model.settings import PodsReadyTimeouts, Settings
from kueue_exporter.state.stores import Stores

SETTINGS = Settings(timeouts=PodsReadyTimeouts(start=1800), team_label="team")


class DemoCluster:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._started = int(time.time())
        self._objects = self._objects_at(0)
        self._cluster = MemoryCluster(stores.wanted, self._objects.values())
        self._read_gpus(0)

    async def run(self, meanwhile: Callable[[], Awaitable[None]]) -> None:
        for tick in itertools.count(1):
            await meanwhile()
            await asyncio.sleep(self._started + tick * TICK_SECONDS - time.time())
            self.advance_to(tick)

    def advance_to(self, tick: int) -> None:
        before, self._objects = self._objects, self._objects_at(tick)
        for key, item in self._objects.items():
            if before.get(key) != item:
                self._cluster.apply("MODIFIED" if key in before else "ADDED", item)
        for key in before.keys() - self._objects.keys():
            self._cluster.apply("DELETED", before[key])
        self._cluster.confirm()
        self._read_gpus(tick)

    def _read_gpus(self, tick: int) -> None:
        now = self._started + tick * TICK_SECONDS
        self._stores.gpu_use = gpu_use.readings(self._objects.values(), self._started, now)

    def _objects_at(self, tick: int) -> dict[tuple[Kind, Key], JsonObject]:
        jobs = workloads.objects(self._started, tick)
        others = kaiwo.objects(self._started, tick) + kai.objects(self._started, tick)
        everything = (
            queues.objects(self._started, tick, jobs) + jobs + pods.objects(self._started, jobs) + others
        )
        return {(kind_of(item), key_of(item)): item for item in everything}
