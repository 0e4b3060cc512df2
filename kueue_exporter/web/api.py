"""The JSON routes."""

from collections.abc import Collection

from aiohttp import hdrs, web

from kueue_exporter.core.codes import Trouble
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import worst_incidents
from kueue_exporter.core.job import JSON_KEYS
from kueue_exporter.core.rows import make_rows
from kueue_exporter.core.scheduler import View
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.query import (
    KINDS,
    BadQuery,
    read_faults,
    read_filters,
    read_job,
    read_limit,
    read_page,
    read_unqueued,
    read_values,
    read_view,
)
from kueue_exporter.web.security.viewer import viewer_of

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
            namespaces, limit = _namespaces_and_limit(request)
        except BadQuery as error:
            return _json({"error": str(error)}, up, 400)
        incidents = worst_incidents(
            read_faults(self._exporter, request, namespaces, list(self._exporter.views())), limit
        )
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
            namespaces, limit = _namespaces_and_limit(request)
        except BadQuery as error:
            return _json({"error": str(error)}, up, 400)
        rows = read_unqueued(self._exporter, namespaces)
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
            page = read_page([view], request, read_filters(request), _DEFAULT_PAGE)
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
        job, up = read_job(view, request), view is not None and _is_up(view)
        row = (await make_rows(view, [job], with_holders=True))[0] if view and job else None
        return (
            _json(row, up)
            if row
            else _json({"error": f"no such {KINDS[request.match_info['kind']]}"}, up, 404)
        )


def _namespaces_and_limit(request: web.Request) -> tuple[Collection[str] | None, int]:
    if request.query.keys() - {"namespace", "limit"}:
        raise BadQuery("the only parameters are namespace and limit")
    return viewer_of(request).among(read_values(request, "namespace") or None), read_limit(
        request, _DEFAULT_PAGE
    )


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
    answer = Answer(body, status=status)
    answer.headers["X-Source-Up"] = str(int(up))
    return answer
