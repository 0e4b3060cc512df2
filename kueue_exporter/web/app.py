"""The routes."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import hdrs, web

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.web.answers import Answer, Answers
from kueue_exporter.web.api import Api
from kueue_exporter.web.metrics import Metrics
from kueue_exporter.web.pages.job import job_page
from kueue_exporter.web.pages.overview import overview
from kueue_exporter.web.pages.queues import QUEUE_KINDS, queue_page, queues_page
from kueue_exporter.web.pages.search import search_page
from kueue_exporter.web.query import KINDS
from kueue_exporter.web.questions import Checker, Questions
from kueue_exporter.web.runbooks import Runbooks
from kueue_exporter.web.security.reviews import Reviews
from kueue_exporter.web.sign_in import SignIn

Page = Callable[[Exporter, web.Request], Awaitable[Answer]]

_KIND = f"{{kind:{'|'.join(KINDS)}}}"
_PAGES: dict[str, Page] = {
    "": overview,
    "/search": search_page,
    "/queues": queues_page,
    f"/{{queues:{'|'.join(QUEUE_KINDS)}}}/{{name}}": queue_page,
    f"/{_KIND}/{{namespace}}/{{name}}": job_page,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # A cached answer would be a stale number that looks fresh.
    hdrs.CACHE_CONTROL: "no-store",
}


def make_app(
    exporter: Exporter, reviews: Reviews | None = None, checker: Checker | None = None
) -> web.Application:
    """With `reviews`, each request needs a Kubernetes token."""

    async def healthz(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_request: web.Request) -> web.Response:
        if exporter.ready:
            return web.Response(text="ok\n")
        return web.Response(text="still listing\n", status=503)

    def page_route(path: str, page: Page) -> web.RouteDef:
        async def handle(request: web.Request) -> Answer:
            await exporter.catch_up()
            return await page(exporter, request)

        return web.get(path, handle)

    api, metrics = Api(exporter), Metrics(exporter)
    answers = Answers(exporter, give_way=metrics.rendered)
    app = web.Application()
    if reviews:
        sign_in = SignIn(exporter, reviews)
        app.middlewares.append(sign_in.middleware)
        app.add_routes(sign_in.routes())
    app.middlewares.append(answers.middleware)
    for_readers = [
        web.get("/api/v1/incidents", api.incidents),
        web.get("/api/v1/unqueued", api.unqueued),
        *Questions(exporter, checker).routes(),
        web.get(f"/api/v1/{_KIND}", api.jobs),
        web.get(f"/api/v1/{_KIND}/{{namespace}}/{{name}}", api.job),
        *(page_route(path + end, page) for path, page in _PAGES.items() for end in ("", "/") if path + end),
    ]
    app.add_routes(
        [
            web.get("/metrics", metrics.handle),
            web.get("/healthz", healthz),
            web.get("/readyz", readyz),
            *answers.in_turns(for_readers),
            *Runbooks().routes(),
            web.static("/static", Path(__file__).with_name("static")),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    return app


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
