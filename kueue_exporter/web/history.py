"""The jobs that have ended: /api/v1/history and the page /history."""

import re
import time

from aiohttp import hdrs, web

from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_since
from kueue_exporter.engine.result import Result
from kueue_exporter.history.database import SORTS, Query
from kueue_exporter.present.history import OUTCOMES, HistoryPage, page_of
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.query import HISTORY, BadQuery, check_parameters, read_limit, read_values
from kueue_exporter.web.security.viewer import viewer_of

_FILTERS = ("namespace", "since", "outcome", "node", "name")
_PARAMETERS = (*_FILTERS, "until", "sort", "limit", "after")
_DEFAULT_JSON_PAGE, _DEFAULT_PAGE = 500, 50
_CURSOR = re.compile(r"([0-9]{1,12})/([0-9a-f]{1,15}|[0-7][0-9a-f]{15})")


def history_json(_result: Result, request: web.Request) -> Answer:
    try:
        page = _read_page(request, _DEFAULT_JSON_PAGE, request.path)
    except BadQuery as error:
        return Answer({"error": str(error)}, status=400)
    answer = Answer(page)
    if page.next:
        answer.headers[hdrs.LINK] = f'<{page.next}>; rel="next"'
    return answer


def history_page(_result: Result, request: web.Request) -> Answer:
    try:
        page = _read_page(request, _DEFAULT_PAGE, "")
    except BadQuery as error:
        return problem_page(400, f"The address is not valid: {error}.")
    # Not a map, whose `namespace` would pass for the page's own.
    chosen = [(name, request.query.get(name, "")) for name in _FILTERS]
    return Answer({"page": page, "chosen": chosen, "outcomes": OUTCOMES}, "history.html")


def _read_page(request: web.Request, default_limit: int, path: str) -> HistoryPage:
    query = _read_query(request, default_limit)
    found = request.app[HISTORY].find(query)
    if len(found.records) < query.limit:
        return page_of(found)
    # One more was read, to tell whether there is a next page.
    found = found._replace(records=found.records[:-1])
    last, rest = found.records[-1], request.rel_url
    if query.namespaces is not None and "namespace" in request.query:
        rest = rest.update_query(namespace=",".join(sorted(query.namespaces)))
    link = f"{path}?{rest.update_query(after=f'{last.ended}/{last.id:x}').raw_query_string}"
    return page_of(found, link if query.sort == "ended" else None)


def _moment(name: str, text: str) -> int | None:
    try:
        return parse_since(text, time.time()) if text else None
    except ValueError:
        raise BadQuery(
            f"{name} must be a duration such as 24h, or a time such as 2026-12-25T18:00:00Z"
        ) from None


def _read_query(request: web.Request, default_limit: int) -> Query:
    check_parameters(request, _PARAMETERS)
    given = {name: request.query.get(name, "").strip() for name in _PARAMETERS}
    if repeated := [name for name in _PARAMETERS[1:] if len(request.query.getall(name, [])) > 1]:
        raise BadQuery(f"give {repeated[0]} only once")
    if given["outcome"] not in ("", *OUTCOMES):
        raise BadQuery(f"outcome must be one of {', '.join(OUTCOMES)}")
    if given["sort"] not in ("", *SORTS):
        raise BadQuery(f"sort must be one of {', '.join(SORTS)}")
    cursor = _CURSOR.fullmatch(given["after"])
    if given["after"] and not cursor:
        raise BadQuery("after must come from the link to a next page")
    if not all(
        given[name].isprintable() and len(given[name]) <= MAX_NAME_LENGTH for name in ("node", "name")
    ):
        raise BadQuery("node and name must be names")
    since, until = (_moment(name, given[name]) for name in ("since", "until"))
    ends = [(int(cursor[1]), int(cursor[2], 16))] if cursor else []
    if until is not None:
        ends.append((until + 1, 0))
    namespaces = {name for name in read_values(request, "namespace") if name.isprintable()}
    return Query(
        viewer_of(request).among(namespaces if read_values(request, "namespace") else None),
        since or 0,
        given["outcome"],
        given["node"].lower(),
        given["name"].lower(),
        min(ends, default=None),
        sort=given["sort"] or "ended",
        limit=read_limit(request, default_limit) + 1,
    )
