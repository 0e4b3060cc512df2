"""The JSON routes."""

from collections.abc import Collection

from aiohttp import hdrs, web

from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.job import JSON_KEYS
from kueue_exporter.model.queue_status import COHORT
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.present.history import as_recorded
from kueue_exporter.present.incidents import worst_incidents
from kueue_exporter.present.nodes import node_row, nodes_by_harm
from kueue_exporter.present.queue_use import accelerators_by_queue
from kueue_exporter.present.rows import full_row, unqueued_rows
from kueue_exporter.present.viewer import shown_message
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.query import (
    HISTORY,
    KINDS,
    BadQuery,
    read_filters,
    read_incidents,
    read_job,
    read_limit,
    read_page,
    read_queues,
    read_scheduler,
    read_values,
)
from kueue_exporter.web.security.viewer import viewer_of

_DEFAULT_PAGE = 500


def incidents(result: Result, request: web.Request) -> Answer:
    if refusal := _never_listed(result.kueue):
        return refusal
    up = all(source.up_or_absent or source.declined for source in result.snapshot.sources)
    try:
        namespaces, limit = _namespaces_and_limit(request)
    except BadQuery as error:
        return _json({"error": str(error)}, up, 400)
    incidents = worst_incidents(read_incidents(result, request, namespaces), limit)
    response = _json({"incidents": incidents.worst}, up)
    response.headers["X-Total-Count"] = str(incidents.total)
    return response


def unqueued(result: Result, request: web.Request) -> Answer:
    scheduler = result.kueue
    if refusal := _never_listed(scheduler):
        return refusal
    up = all(store.up for store in scheduler.sources(Trouble.JOBS_WITHOUT_WORKLOAD))
    try:
        namespaces, limit = _namespaces_and_limit(request)
    except BadQuery as error:
        return _json({"error": str(error)}, up, 400)
    rows = unqueued_rows(result, namespaces)
    response = _json({"unqueued": rows[:limit]}, up)
    response.headers["X-Total-Count"] = str(len(rows))
    return response


def nodes(result: Result, request: web.Request) -> Answer:
    source = result.snapshot.cluster.nodes
    if not source.listed:
        problem = shown_message(source.problem) or (
            "still listing" if result.snapshot.cluster.is_read else "--no-pods"
        )
        return _json({"error": f"Nodes have not been listed: {problem}"}, False, 503)
    try:
        namespaces, limit = _namespaces_and_limit(request)
    except BadQuery as error:
        return _json({"error": str(error)}, source.up, 400)
    bad = nodes_by_harm(result)
    response = _json({"nodes": [node_row(node, namespaces) for node in bad[:limit]]}, source.up)
    response.headers["X-Total-Count"] = str(len(bad))
    return response


def jobs(result: Result, request: web.Request) -> Answer:
    scheduler, kind = read_scheduler(result, request), KINDS[request.match_info["kind"]]
    if scheduler is None:
        return _json({"error": f"this exporter does not watch {kind}s"}, False, 404)
    if refusal := _never_listed(scheduler):
        return refusal
    try:
        page = read_page([scheduler], request, read_filters(request), _DEFAULT_PAGE)
    except BadQuery as error:
        return _json({"error": str(error)}, _is_up(scheduler), 400)
    link = page.next_page and f"{request.path}?{page.next_page}"
    up = _is_up(scheduler)
    rows = [full_row(result, job) for job in page.jobs]
    response = _json({JSON_KEYS[kind]: rows} | ({"next": link} if link else {}), up)
    response.headers["X-Total-Count"] = str(page.total)
    if link:
        response.headers[hdrs.LINK] = f'<{link}>; rel="next"'
    return response


def job(result: Result, request: web.Request) -> Answer:
    scheduler = read_scheduler(result, request)
    if scheduler and (refusal := _never_listed(scheduler)):
        return refusal
    job, up = read_job(scheduler, request), scheduler is not None and _is_up(scheduler)
    row = as_recorded(request.app[HISTORY], full_row(result, job, with_holders=True)) if job else None
    return (
        _json(row, up) if row else _json({"error": f"no such {KINDS[request.match_info['kind']]}"}, up, 404)
    )


def _namespaces_and_limit(request: web.Request) -> tuple[Collection[str] | None, int]:
    if request.query.keys() - {"namespace", "limit"}:
        raise BadQuery("the only parameters are namespace and limit")
    return viewer_of(request).among(read_values(request, "namespace") or None), read_limit(
        request, _DEFAULT_PAGE
    )


def _is_up(scheduler: SchedulerResult) -> bool:
    return scheduler.jobs.up_or_absent


def _never_listed(scheduler: SchedulerResult) -> Answer | None:
    """An empty answer would claim that there are none."""
    store = scheduler.jobs
    if store.listed or store.installed is False:
        return None
    problem = shown_message(store.problem) or "still listing"
    return _json({"error": f"{scheduler.kind}s have not been listed: {problem}"}, False, 503)


def _json(body: object, up: bool, status: int = 200) -> Answer:
    answer = Answer(body, status=status)
    answer.headers["X-Source-Up"] = str(int(up))
    return answer


def queues(result: Result, request: web.Request) -> Answer:
    rows: list[dict[str, object]] = []
    for scheduler in result.schedulers:
        accelerators = accelerators_by_queue(scheduler)
        rows += (
            {"kind": kind, "name": name, "accelerators": accelerators.get(name, [])}
            for kind, name in sorted(read_queues(scheduler, request))
            if kind != COHORT
        )
    return Answer({"queues": rows})
