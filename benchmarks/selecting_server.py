"""The stand-in API server, for commands that read a part of the cluster.

python -m benchmarks.selecting_server PORT WORKLOADS
"""

import json
import re
import sys

from aiohttp import web

from benchmarks.population import NAMESPACES
from benchmarks.server import Server


class SelectingServer(Server):
    """It also lists Workloads by namespace and by name, and counts what it is asked."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._requests = self._sent = 0

    def app(self) -> web.Application:
        app = super().app()
        app.router.add_post("/counts", self._counts)
        app.on_response_prepare.append(self._count_request)
        return app

    async def _count_request(self, *_: object) -> None:
        self._requests += 1

    async def _counts(self, _request: web.Request) -> web.Response:
        counts = f"{self._requests:,} requests, {self._sent:,} Workloads"
        self._requests, self._sent = -1, 0
        return web.Response(text=counts)

    async def _list(self, request: web.Request, response: web.StreamResponse) -> None:
        numbers, query = range(self._count), request.query
        if namespace := re.search(r"/namespaces/team-(\d+)/", request.path):
            numbers = numbers[int(namespace[1]) :: NAMESPACES]
        if name := re.fullmatch(r"metadata.name=job-experiment-(\d+)", query.get("fieldSelector", "")):
            numbers = range(int(name[1]), int(name[1]) + 1)
        first = int(query.get("continue", 0))
        page = numbers[first : (last := first + int(query["limit"]))]
        self._sent += len(page)
        metadata = json.dumps({"resourceVersion": "1", "continue": str(last) if last < len(numbers) else ""})
        items = b",".join(item for number in page for item in self._items(number, number + 1))
        await response.write(b'{"metadata":%s,"items":[%s]}' % (metadata.encode(), items))


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:])
    web.run_app(SelectingServer(count).app(), host="127.0.0.1", port=port, print=None, access_log=None)
