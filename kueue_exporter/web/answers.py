"""The one way out for what the exporter knows. Routes return data, which is cleared for its reader here.

A route that answers in any other way is closed to tenants.
"""

import asyncio
import html
import secrets
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from kueue_exporter.base.text import printable
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.engine.result import Result
from kueue_exporter.present.viewer import Tenant, seen_by
from kueue_exporter.web.frame import frame
from kueue_exporter.web.reader_queue import Busy, ReaderQueue
from kueue_exporter.web.security.viewer import viewer_of
from kueue_exporter.web.templating import make_templates

# Together under the limit on connections, so that a scrape always finds room.
MOST_WAITING_READERS, MOST_WAITING_CHECKS = 200, 20
RETRY_AFTER_SECONDS = 2
# Or a client that ignores Retry-After would keep the process busy with refusals.
_REFUSAL_SECONDS = 0.25
# Stands for the user's name in a page, which all with the same permissions share.
_USER = secrets.token_hex()
_NO_PERMISSION = (
    "Your token has no permission to list Workloads or PodGroups in any namespace that has jobs or queues. "
    "Ask the platform's administrators for it, or sign in with another token."
)


class Answer(web.Response):
    """A page if it has a template, else JSON. It has no body until it has passed through `Answers`."""

    def __init__(self, data: object, template: str | None = None, status: int = 200) -> None:
        super().__init__(status=status, content_type="text/html" if template else "application/json")
        self.data = data
        self.template = template


def problem_page(status: int, problem: str, headline: str = "Nothing to show") -> Answer:
    return Answer({"problem": problem, "headline": headline}, "problem.html", status)


# Works out the answer from one Result, in a thread of its own.
Reader = Callable[[Result, web.Request], Answer]
_RESULT = web.RequestKey("result", Result)


def if_permitted(page: Reader) -> Reader:
    """To a viewer who may see nothing, an empty page would look like a healthy cluster."""

    def read(result: Result, request: web.Request) -> Answer:
        return (
            problem_page(403, _NO_PERMISSION, "No permission")
            if viewer_of(request).namespaces == frozenset()
            else page(result, request)
        )

    return read


class _Cleared(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    def response_for(self, user: str) -> web.Response:
        body = self.body.replace(_USER.encode(), html.escape(printable(user)).encode()) if user else self.body
        return web.Response(status=self.status, headers=self.headers, body=body)


class Answers:
    def __init__(self, exporter: Exporter, give_way: Callable[[], Awaitable[None]]) -> None:
        self._exporter = exporter
        self._templates = make_templates()
        self._in_turns: set[object] = set()
        self._readers = ReaderQueue[_Cleared](MOST_WAITING_READERS, give_way)
        # Apart, since a check waits for the API server.
        self._checks = ReaderQueue[_Cleared](MOST_WAITING_CHECKS, give_way)

    def reading(self, reader: Reader) -> Handler:
        """For a route that is given to `in_turns`."""

        async def handle(request: web.Request) -> Answer:
            return await asyncio.to_thread(reader, request[_RESULT], request)

        return handle

    def in_turns(self, routes: Iterable[web.RouteDef]) -> list[web.RouteDef]:
        """For routes whose Answer follows from the address, the body and the viewer's namespaces alone."""
        routes = list(routes)
        self._in_turns.update(route.handler for route in routes)
        return routes

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        viewer = viewer_of(request)
        if request.match_info.handler in self._in_turns:
            try:
                return (await self._in_its_turn(request, handler)).response_for(viewer.user)
            except Busy:
                await asyncio.sleep(_REFUSAL_SECONDS)
                return _refusal(request)
        result = self._exporter.result
        with seen_by(tenant := _tenant(result, request)):
            response = await handler(request)
        if isinstance(response, Answer):
            return self._clear(request, response, result, tenant).response_for(viewer.user)
        if viewer.namespaces is not None:
            raise web.HTTPForbidden(text="403: this needs permission to list Workloads in every namespace")
        return response

    async def _in_its_turn(self, request: web.Request, handler: Handler) -> _Cleared:
        viewer, posted = viewer_of(request), request.method == hdrs.METH_POST
        # A tenant can make any number of ServiceAccounts, and still counts as one reader.
        reader = (viewer.user or request.remote) if viewer.namespaces is None else viewer.namespaces
        question = viewer.namespaces, request.raw_path, await request.read() if posted else None
        turns = self._checks if posted else self._readers
        return await turns.take(reader, question, partial(self._work_out, request, handler))

    async def _work_out(self, request: web.Request, handler: Handler) -> _Cleared:
        request[_RESULT] = result = await self._exporter.latest()
        with seen_by(tenant := _tenant(result, request)):
            answer = await handler(request)
        assert isinstance(answer, Answer)
        return await asyncio.to_thread(self._clear, request, answer, result, tenant)

    def _clear(self, request: web.Request, answer: Answer, result: Result, tenant: Tenant | None) -> _Cleared:
        data: Any = msgspec.to_builtins(answer.data)
        if answer.template:
            with seen_by(tenant):
                data |= msgspec.to_builtins(frame(result, request))
        if tenant:
            data = tenant.narrow(data)
        if answer.template:
            answer.charset = "utf-8"
            page = self._templates.get_template(answer.template)
            body = page.render(data, user=viewer_of(request).user and _USER).encode()
        else:
            body = msgspec.json.encode(data)
        return _Cleared(answer.status, dict(answer.headers), body)


def _tenant(result: Result, request: web.Request) -> Tenant | None:
    namespaces = viewer_of(request).namespaces
    return None if namespaces is None else Tenant(result, namespaces)


def _refusal(request: web.Request) -> web.Response:
    problem = "The exporter has too many readers. Try again in a few seconds."
    headers = {"Retry-After": str(RETRY_AFTER_SECONDS)}
    if request.path.startswith("/api/"):
        return web.json_response({"error": problem}, status=429, headers=headers)
    # A browser then asks again by itself.
    return web.Response(text=problem, status=429, headers={**headers, "Refresh": str(RETRY_AFTER_SECONDS)})
