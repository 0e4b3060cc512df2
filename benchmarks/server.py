"""A stand-in API server that can serve a million Workloads and as many events. It keeps none of them.

python -m benchmarks.server PORT WORKLOADS
"""

import asyncio
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from aiohttp import web

from benchmarks.population import API_VERSION, Population, unlike

_BATCH = 50
_EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired","message":"too old"}}\n'
_KINDS = {
    "v1": "Namespace Pod Node Event ConfigMap",
    "apps/v1": "Deployment",
    "batch/v1": "Job",
    "coordination.k8s.io/v1": "Lease",
    "scheduling.k8s.io/v1": "PriorityClass",
    "admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration",
    API_VERSION: "Workload LocalQueue ClusterQueue Cohort AdmissionCheck ResourceFlavor Topology "
    "WorkloadPriorityClass",
    "kaiwo.silogen.ai/v1alpha1": "KaiwoQueueConfig",
    "scheduling.run.ai/v2alpha2": "PodGroup",
    "scheduling.run.ai/v2": "Queue",
    "kai.scheduler/v1": "Config SchedulingShard",
}


class _Resource(NamedTuple):
    group: str
    version: str
    kind: str

    @property
    def plural(self) -> str:
        return self.kind.lower().replace("class", "classe").replace("topology", "topologie") + "s"


_RESOURCES = [
    _Resource(*api.rpartition("/")[::2], kind) for api, kinds in _KINDS.items() for kind in kinds.split()
]


class Server:
    """Event number N has the resourceVersion N + 1, and follows from N alone."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._population = Population()
        self._others = self._population.others()
        self._events = self._sent = 0
        # From this event on, Workloads are deleted and made under new names, rather than changed.
        self._churn_from: int | None = None
        self._compactions = 0
        self._changed = asyncio.Condition()

    def app(self) -> web.Application:
        app = web.Application()
        app.router.add_post("/control", self._control)
        app.router.add_get("/apis/{group}", self._group)
        app.router.add_get("/apis/{group}/{version}", self._group_version)
        app.router.add_get("/api/{version}", self._group_version)
        app.router.add_get("/{path:.*}/{plural}", self._collection)
        return app

    async def _control(self, request: web.Request) -> web.Response:
        """Send `events` more, `rate` a second or at once. Answers with the last one's Workload.

        With `ahead`, it answers only once no more than that many are left to send.
        """
        order = await request.json()
        if order.get("churn") and self._churn_from is None:
            self._churn_from = self._events
        self._compactions += order.get("compact", 0)
        events, rate = order.get("events", 0), order.get("rate")
        for step in [1] * events if rate else [events]:
            self._events += step
            async with self._changed:
                self._changed.notify_all()
            await asyncio.sleep(1 / rate if rate else 0)
        while self._events - self._sent > order.get("ahead", math.inf):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return web.Response(body=self._event(max(self._events - 1, 0)))

    async def _group(self, request: web.Request) -> web.Response:
        versions = {each.version for each in _RESOURCES if each.group == request.match_info["group"]}
        return web.json_response({"versions": [{"version": version} for version in versions]})

    async def _group_version(self, request: web.Request) -> web.Response:
        served = [each.plural for each in _RESOURCES if each.group == request.match_info.get("group", "")]
        return web.json_response({"resources": [{"name": plural} for plural in served]})

    async def _collection(self, request: web.Request) -> web.StreamResponse:
        plural, watching = request.match_info["plural"], request.query.get("watch", "").lower() == "true"
        if plural != "workloads" and not watching:
            kind = next(each.kind for each in _RESOURCES if each.plural == plural)
            items = [item for item in self._others if item["kind"] == kind]
            return web.json_response({"metadata": {"resourceVersion": "1"}, "items": items})
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(int(request.query.get("timeoutSeconds", 3600))):
                if plural != "workloads":
                    await asyncio.Future()
                await (self._watch if watching else self._list)(request, response)
        return response

    async def _list(self, request: web.Request, response: web.StreamResponse) -> None:
        first = int(request.query.get("continue", 0))
        last = min(first + int(request.query.get("limit", self._count)), self._count)
        more = b"%d" % last if last < self._count else b""
        head = (
            b'{"apiVersion":"%s","kind":"WorkloadList","metadata":{"resourceVersion":"%d","continue":"%s"},'
        )
        await response.write(head % (API_VERSION.encode(), self._events + 1, more) + b'"items":[')
        items, separator = self._items(first, last), b""
        while batch := list(islice(items, _BATCH)):
            await response.write(separator + b",".join(batch))
            separator = b","
        await response.write(b"]}")

    def _items(self, first: int, last: int) -> Iterator[bytes]:
        # After a compaction every Workload is new to the client, which is the worst that a relist can be.
        for number in range(first, last):
            workload = self._population.workload(number, self._events + 1, self._compactions * 7)
            yield unlike(workload, self._events + number)

    async def _watch(self, request: web.Request, response: web.StreamResponse) -> None:
        sent, compactions = int(request.query["resourceVersion"]) - 1, self._compactions
        while compactions == self._compactions:
            if sent < self._events:
                batch = range(sent, min(sent + _BATCH, self._events))
                await response.write(b"".join(map(self._event, batch)))
                sent = self._sent = batch.stop
                await asyncio.sleep(0)
            else:
                async with self._changed:
                    if sent >= self._events and compactions == self._compactions:
                        await self._changed.wait()
        await response.write(_EXPIRED)

    def _event(self, index: int) -> bytes:
        if self._churn_from is None or index < self._churn_from:
            kind, number, changes = b"MODIFIED", index % self._count, index // self._count + 1
        else:
            number, adding = divmod(index - self._churn_from, 2)
            kind, number, changes = (b"ADDED", number + self._count, 0) if adding else (b"DELETED", number, 0)
        workload = self._population.workload(number, index + 2, changes)
        return b'{"type":"%s","object":%s}\n' % (kind, unlike(workload, index))


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:])
    web.run_app(Server(count).app(), host="127.0.0.1", port=port, print=None, access_log=None)
