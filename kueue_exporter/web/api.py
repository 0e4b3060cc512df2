"""The JSON routes."""

import msgspec
from aiohttp import hdrs, web

from kueue_exporter.exporter import Exporter
from kueue_exporter.schedulers.kueue.rows import make_row
from kueue_exporter.web.query import BadQuery, read_filters, read_page, read_row

_DEFAULT_PAGE = 500


class Api:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter

    async def workloads(self, request: web.Request) -> web.Response:
        if blind := self._never_listed():
            return blind
        await self._exporter.catch_up()
        try:
            view = self._exporter.kueue.view()
            page = read_page(view, request, read_filters(request), _DEFAULT_PAGE)
        except BadQuery as error:
            return self._json({"error": str(error)}, 400)
        link = page.next_page and f"{request.path}?{page.next_page}"
        rows = [make_row(self._exporter.kueue, view, record) for record in page.records]
        response = self._json({"workloads": rows} | ({"next": link} if link else {}))
        response.headers["X-Total-Count"] = str(page.total)
        if link:
            response.headers[hdrs.LINK] = f'<{link}>; rel="next"'
        return response

    async def workload(self, request: web.Request) -> web.Response:
        if blind := self._never_listed():
            return blind
        row = await read_row(self._exporter, request)
        return self._json(row) if row else self._json({"error": "no such Workload"}, 404)

    def _never_listed(self) -> web.Response | None:
        """An empty answer would claim that there are no Workloads."""
        store = self._exporter.kueue.workloads
        if store.listed or store.installed is False:
            return None
        return self._json(
            {"error": f"Workloads have not been listed: {store.problem or 'still listing'}"}, 503
        )

    def _json(self, body: object, status: int = 200) -> web.Response:
        response = web.Response(
            body=msgspec.json.encode(body), status=status, content_type="application/json"
        )
        store = self._exporter.kueue.workloads
        response.headers["X-Source-Up"] = str(int(store.up or store.installed is False))
        return response
