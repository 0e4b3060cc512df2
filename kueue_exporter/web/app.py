"""The routes."""

from pathlib import Path

from aiohttp import hdrs, web

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.web.api import Api
from kueue_exporter.web.metrics import Metrics
from kueue_exporter.web.page import Page
from kueue_exporter.web.query import KINDS

_KIND = f"{{kind:{'|'.join(KINDS)}}}"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # A cached answer would be a stale number that looks fresh.
    hdrs.CACHE_CONTROL: "no-store",
}


def make_app(exporter: Exporter) -> web.Application:
    async def healthz(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_request: web.Request) -> web.Response:
        if exporter.ready:
            return web.Response(text="ok\n")
        return web.Response(text="still listing\n", status=503)

    api, page = Api(exporter), Page(exporter)
    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", Metrics(exporter).handle),
            web.get("/healthz", healthz),
            web.get("/readyz", readyz),
            web.get("/api/v1/incidents", api.incidents),
            web.get("/api/v1/unqueued", api.unqueued),
            web.get(f"/api/v1/{_KIND}", api.jobs),
            web.get(f"/api/v1/{_KIND}/{{namespace}}/{{name}}", api.job),
            web.get("/", page.overview),
            web.get(f"/{_KIND}/{{namespace}}/{{name}}", page.job),
            web.static("/static", Path(__file__).with_name("static")),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    return app


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
