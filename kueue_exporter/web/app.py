"""The routes."""

from functools import partial
from pathlib import Path

from aiohttp import hdrs, web

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.history.recorder import History
from kueue_exporter.web import api, questions
from kueue_exporter.web.answers import Answers, Reader, if_permitted
from kueue_exporter.web.history import history_json, history_page
from kueue_exporter.web.metrics import Metrics
from kueue_exporter.web.pages.job import job_page, owner_page
from kueue_exporter.web.pages.nodes import nodes_page
from kueue_exporter.web.pages.overview import overview
from kueue_exporter.web.pages.queues import QUEUE_KINDS, queue_page, queues_page
from kueue_exporter.web.pages.search import search_page
from kueue_exporter.web.query import HISTORY, KINDS
from kueue_exporter.web.questions import Checker
from kueue_exporter.web.runbooks import Runbooks
from kueue_exporter.web.security.reviews import Reviews
from kueue_exporter.web.sign_in import SignIn

_KIND = f"{{kind:{'|'.join(KINDS)}}}"
_PAGES: dict[str, Reader] = {
    "": overview,
    "/search": search_page,
    "/history": history_page,
    "/queues": queues_page,
    "/nodes": nodes_page,
    f"/{{queues:{'|'.join(QUEUE_KINDS)}}}/{{name}}": queue_page,
    f"/{_KIND}/{{namespace}}/{{name}}": job_page,
    "/jobs/{namespace}/{owner}/{name}": owner_page,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # A cached answer would be a stale number that looks fresh.
    hdrs.CACHE_CONTROL: "no-store",
}


def make_app(
    exporter: Exporter,
    reviews: Reviews | None = None,
    checker: Checker | None = None,
    history: History | None = None,
) -> web.Application:
    """With `reviews`, each request needs a Kubernetes token."""

    async def healthz(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_request: web.Request) -> web.Response:
        if exporter.stores.ready and not exporter.ready:
            await exporter.latest()
        if exporter.ready:
            return web.Response(text="ok\n")
        return web.Response(text="still listing\n", status=503)

    history = history or History()
    exporter.on_result = history.take
    metrics = Metrics(exporter, history)
    answers = Answers(exporter, give_way=metrics.rendered)
    app = web.Application()
    app[HISTORY] = history
    if reviews:
        sign_in = SignIn(exporter, reviews)
        app.middlewares.append(sign_in.middleware)
        app.add_routes(sign_in.routes())
    app.middlewares.append(answers.middleware)
    readers = {
        "/api/v1/incidents": api.incidents,
        "/api/v1/nodes": api.nodes,
        "/api/v1/queues": api.queues,
        "/api/v1/unqueued": api.unqueued,
        "/api/v1/history": history_json,
        "/api/v1/explain": questions.explain,
        "/api/v1/wait": questions.wait,
        f"/api/v1/{_KIND}": api.jobs,
        f"/api/v1/{_KIND}/{{namespace}}/{{name}}": api.job,
        **{
            path + end: if_permitted(page) for path, page in _PAGES.items() for end in ("", "/") if path + end
        },
    }
    for_readers = [web.get(path, answers.reading(reader)) for path, reader in readers.items()]
    for_readers.append(web.post("/api/v1/check", partial(questions.check, exporter, checker)))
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
