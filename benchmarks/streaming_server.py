"""The stand-in API server, with what kube-state-metrics also needs: a version, the CRD, and streaming lists.

python -m benchmarks.streaming_server PORT WORKLOADS SHAPE
"""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from aiohttp import web

from benchmarks.population import API_VERSION
from benchmarks.shaped_server import Shape, ShapedServer
from tests.support import crds

_CRDS = "customresourcedefinitions"
_KINDS = {
    "workloads": (API_VERSION, "Workload"),
    "pods": ("v1", "Pod"),
    "nodes": ("v1", "Node"),
    "jobs": ("batch/v1", "Job"),
    _CRDS: ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
}
_BATCH = 50


class StreamingServer(ShapedServer):
    def app(self) -> web.Application:
        app = super().app()
        app.router.add_get("/version", self._version)
        return app

    async def _version(self, _request: web.Request) -> web.Response:
        return web.json_response({"major": "1", "minor": "35", "gitVersion": "v1.35.0"})

    async def _collection(self, request: web.Request) -> web.StreamResponse:
        if "sendInitialEvents" not in request.query:
            return await super()._collection(request)
        plural = request.match_info["plural"]
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        version = str(self._events + 1 if plural == "workloads" else 1)
        metadata = {"resourceVersion": version, "annotations": {"k8s.io/initial-events-end": "true"}}
        end = {"apiVersion": _KINDS[plural][0], "kind": _KINDS[plural][1], "metadata": metadata}
        with suppress(ConnectionError):
            items = self._everything(plural)
            while batch := list(islice(items, _BATCH)):
                await response.write(b"".join(b'{"type":"ADDED","object":%s}\n' % item for item in batch))
            await response.write(json.dumps({"type": "BOOKMARK", "object": end}).encode() + b"\n")
            if plural != "workloads":
                await asyncio.Future()
            await self._watch(
                request.clone(rel_url=request.rel_url.with_query(resourceVersion=version)), response
            )
        return response

    def _everything(self, plural: str) -> Iterator[bytes]:
        if plural == "workloads":
            return self._items(0, self._count)
        if plural == _CRDS:
            found = crds.definitions("kueue-v0.19.2", True)
            return (
                json.dumps(each).encode() for each in found if each["spec"]["names"]["kind"] == "Workload"
            )
        return self._collections[plural].items()


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:3])
    server = StreamingServer(count, Shape(*json.loads(sys.argv[3])))
    web.run_app(server.app(), host="127.0.0.1", port=port, print=None, access_log=None)
