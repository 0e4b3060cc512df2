"""The status page."""

import time
from collections import Counter
from typing import Any

import jinja2
from aiohttp import web

from kueue_exporter import __version__
from kueue_exporter.base.text import counted, printable
from kueue_exporter.base.times import format_age, format_time, parse_time
from kueue_exporter.core.codes import Attention, Cause, Code
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.queries import NEEDS_A_LOOK
from kueue_exporter.core.rows import make_row
from kueue_exporter.web.query import KINDS, BadQuery, read_filters, read_page, read_row, read_view

_ROWS_PER_PAGE = 50
_INCIDENTS_SHOWN = 20


def _seconds(moment: str | float) -> float:
    return (parse_time(moment) or 0) if isinstance(moment, str) else moment


def _shown(value: object) -> object:
    """Escaping stops markup. This stops control characters, such as those that reverse the text."""
    return printable(value) if type(value) is str else value


class Page:
    def __init__(self, exporter: Exporter) -> None:
        self._exporter = exporter
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("kueue_exporter.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_shown,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= {
            "age": lambda moment: format_age(abs(time.time() - _seconds(moment))),
            "is_past": lambda moment: _seconds(moment) <= time.time(),
            "rfc3339": lambda moment: format_time(_seconds(moment)),
            "counted": counted,
        }

    async def overview(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        view = self._exporter.view()
        try:
            filters = read_filters(request)
            shown = (
                filters if filters.keys() & {"attention", "code"} else filters | {"attention": NEEDS_A_LOOK}
            )
            page = read_page(view, request, shown, _ROWS_PER_PAGE)
        except BadQuery as error:
            return self._render(request, "problem.html", 400, problem=f"Cannot show that: {error}.")
        counts: Counter[Attention] = Counter()
        for key, group in view.groups():
            if not key.variant:
                counts[key.attention] += len(group.jobs)
        namespace, *others = filters.get("namespace", [None])
        incidents = self._exporter.incidents(None if others else namespace, _INCIDENTS_SHOWN)
        return self._render(
            request,
            "overview.html",
            page=page,
            rows=[make_row(view, job, with_position=False) for job in page.jobs],
            incidents=incidents,
            counts={attention.value: counts[attention] for attention in Attention},
            filters={label: ",".join(sorted(values)) for label, values in filters.items()},
            first_page=request.rel_url.without_query_params("after").raw_query_string
            if "after" in request.query
            else None,
            choices={"attention": list(Attention), "code": sorted(Code), "cause": sorted(Cause)},
        )

    async def job(self, request: web.Request) -> web.Response:
        await self._exporter.catch_up()
        row = await read_row(read_view(self._exporter, request), request)
        if row is None:
            kind, name = (
                KINDS[request.match_info["kind"]],
                "{namespace}/{name}".format_map(request.match_info),
            )
            problem = f"The exporter sees no {kind} {name}. It may have been deleted."
            return self._render(request, "problem.html", 404, problem=problem)
        return self._render(request, "workload.html", row=row)

    def _render(self, request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
        stores = list(self._exporter.stores())
        html = self._templates.get_template(template).render(
            # Relative links, so that the page works under any proxy's prefix.
            root="../" * (request.rel_url.raw_path.count("/") - 1) or "./",
            version=__version__,
            now=time.time(),
            workloads=self._exporter.view().store,
            stores=stores,
            blind=[store for store in stores if store.installed is not False and not store.up],
            **values,
        )
        return web.Response(text=html, status=status, content_type="text/html")
