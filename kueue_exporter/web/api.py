"""The JSON routes."""

import msgspec
from aiohttp import hdrs, web

from kueue_exporter.core.codes import Trouble
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import JSON_KEYS
from kueue_exporter.core.rows import make_rows
from kueue_exporter.core.scheduler import View
from kueue_exporter.web.query import KINDS, BadQuery, read_filters, read_limit, read_page, read_row, read_view

_DEFAULT_PAGE = 500


class Api:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter

    async def incidents(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        if refusal := _never_listed(self._exporter.view()):
            return refusal
        up = all(store.up or store.installed is False or store.declined for store in self._exporter.stores())
        try:
            namespace, limit = _namespace_and_limit(request)
        except BadQuery as error:
            return _json({"error": str(error)}, up, 400)
        incidents = self._exporter.incidents(namespace, limit)
        response = _json({"incidents": incidents.worst}, up)
        response.headers["X-Total-Count"] = str(incidents.total)
        return response

    async def unqueued(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        view = self._exporter.view()
        if refusal := _never_listed(view):
            return refusal
        up = all(store.up for store in view.sources(Trouble.JOBS_WITHOUT_WORKLOAD))
        try:
            namespace, limit = _namespace_and_limit(request)
        except BadQuery as error:
            return _json({"error": str(error)}, up, 400)
        rows = self._exporter.unqueued(namespace)
        response = _json({"unqueued": rows[:limit]}, up)
        response.headers["X-Total-Count"] = str(len(rows))
        return response

    async def jobs(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        view, kind = read_view(self._exporter, request), KINDS[request.match_info["kind"]]
        if view is None:
            return _json({"error": f"this exporter does not watch {kind}s"}, False, 404)
        if refusal := _never_listed(view):
            return refusal
        try:
            page = read_page(view, request, read_filters(request), _DEFAULT_PAGE)
        except BadQuery as error:
            return _json({"error": str(error)}, _is_up(view), 400)
        link = page.next_page and f"{request.path}?{page.next_page}"
        up = _is_up(view)
        rows = await make_rows(view, page.jobs)
        response = _json({JSON_KEYS[kind]: rows} | ({"next": link} if link else {}), up)
        response.headers["X-Total-Count"] = str(page.total)
        if link:
            response.headers[hdrs.LINK] = f'<{link}>; rel="next"'
        return response

    async def job(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        view = read_view(self._exporter, request)
        if view and (refusal := _never_listed(view)):
            return refusal
        up = view is not None and _is_up(view)
        row = await read_row(view, request)
        return (
            _json(row, up)
            if row
            else _json({"error": f"no such {KINDS[request.match_info['kind']]}"}, up, 404)
        )


def _namespace_and_limit(request: web.Request) -> tuple[str | None, int]:
    if request.query.keys() - {"namespace", "limit"}:
        raise BadQuery("the only parameters are namespace and limit")
    return request.query.get("namespace") or None, read_limit(request, _DEFAULT_PAGE)


def _is_up(view: View) -> bool:
    return view.store.up or view.store.installed is False


def _never_listed(view: View) -> web.Response | None:
    """An empty answer would claim that there are none."""
    store = view.store
    if store.listed or store.installed is False:
        return None
    return _json(
        {"error": f"{view.kind}s have not been listed: {store.problem or 'still listing'}"}, False, 503
    )


def _json(body: object, up: bool, status: int = 200) -> web.Response:
    headers = {"X-Source-Up": str(int(up))}
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers
    )
