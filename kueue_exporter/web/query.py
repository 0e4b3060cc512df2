"""The filters and paging that the JSON routes and the status page share."""

from collections.abc import Collection
from typing import NamedTuple

from aiohttp import web

from kueue_exporter.base.text import shorten
from kueue_exporter.core.codes import Attention, Cause, Code
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.core.queries import FILTERS, Cursor, find_page
from kueue_exporter.core.rows import Row, make_rows
from kueue_exporter.core.scheduler import View

KINDS = {"workloads": WORKLOAD, "podgroups": POD_GROUP}
# A row costs some 60 µs, so the largest page holds the event loop for well under a probe's patience.
LARGEST_PAGE = 1000
_VOCABULARIES: dict[str, Collection[str]] = {
    "code": set(Code),
    "cause": set(Cause),
    "attention": set(Attention),
}


class BadQuery(ValueError):
    pass


class JobPage(NamedTuple):
    jobs: list[Job]
    total: int
    # The query string of the next page.
    next_page: str | None


def read_filters(request: web.Request) -> dict[str, Collection[str]]:
    """A filter may be repeated or hold a list with commas. An empty one, as a form sends it, is no filter."""
    if unknown := request.query.keys() - {*FILTERS, "limit", "after"}:
        raise BadQuery(
            f"no parameter {shorten(min(unknown), 60)!r}; use {', '.join(FILTERS)}, limit or after"
        )
    filters: dict[str, Collection[str]] = {}
    for label in FILTERS:
        values = {value for given in request.query.getall(label, []) for value in given.split(",") if value}
        for value in values:
            if value not in _VOCABULARIES.get(label, values):
                raise BadQuery(f"no {label} is called {shorten(value, 60)!r}")
        if values:
            filters[label] = values
    return filters


def read_limit(request: web.Request, default: int) -> int:
    limit = request.query.get("limit") or str(default)
    if not (limit.isdecimal() and len(limit) < 10 and 1 <= int(limit) <= LARGEST_PAGE):
        raise BadQuery(f"limit must be from 1 to {LARGEST_PAGE}")
    return int(limit)


def read_page(
    view: View, request: web.Request, filters: dict[str, Collection[str]], default_limit: int
) -> JobPage:
    found = find_page(
        view, filters, read_limit(request, default_limit), _cursor(request.query.get("after", ""))
    )
    next_page = None
    if found.next_page:
        next_page = request.rel_url.update_query(after="/".join(map(str, found.next_page))).raw_query_string
    return JobPage(found.jobs, found.total, next_page)


def read_view(exporter: Exporter, request: web.Request) -> View | None:
    """Of the kind of job that the route names. None where its scheduler is turned off."""
    return next((view for view in exporter.views() if view.kind == KINDS[request.match_info["kind"]]), None)


async def read_row(view: View | None, request: web.Request) -> Row | None:
    job = view.store.get(request.match_info["name"], request.match_info["namespace"]) if view else None
    return (await make_rows(view, [job], with_holders=True))[0] if view and job else None


def _cursor(text: str) -> Cursor | None:
    if not text:
        return None
    try:
        rank, since, name, namespace = text.split("/")
        return Cursor(int(rank), int(since), name, namespace)
    except ValueError:
        raise BadQuery("after must come from the link to a next page") from None
