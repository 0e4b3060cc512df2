"""The routes behind `--server`."""

import time
from collections.abc import Awaitable, Callable, Collection

from aiohttp import web

from kueue_exporter.base.text import check_namespace
from kueue_exporter.base.times import format_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.engine.result import Result
from kueue_exporter.present import lookup
from kueue_exporter.present.history import as_recorded, ended_row, find_ended
from kueue_exporter.present.incidents import incidents_about, worst_incidents
from kueue_exporter.present.queries import AmbiguousName, Target
from kueue_exporter.present.rows import full_row, unqueued_rows
from kueue_exporter.present.viewer import shown_message
from kueue_exporter.state.snapshot import declined_note
from kueue_exporter.web.answers import Answer
from kueue_exporter.web.query import HISTORY, LARGEST_PAGE, read_incidents, read_values
from kueue_exporter.web.security.viewer import viewer_of

# Judges a request's body, whose jobs must lie in these namespaces. Raises ValueError for a bad one.
Checker = Callable[[bytes, Collection[str]], Awaitable[object]]
_MOST_NAMESPACES = 20


def explain(result: Result, request: web.Request) -> Answer:
    return _answer(result, request, _explain)


def wait(result: Result, request: web.Request) -> Answer:
    return _answer(result, request, _wait)


async def check(exporter: Exporter, checker: Checker | None, request: web.Request) -> Answer:
    result = await exporter.latest()
    try:
        namespaces = _namespaces(request)
        if refusal := _refusal(result, request, namespaces):
            return refusal
        if checker is None or not namespaces:
            raise ValueError("give the jobs' namespaces" if checker else "this exporter checks nothing")
        checked = await checker(await request.read(), namespaces)
    except ValueError as error:
        return _error(400, str(error))
    return Answer({"checked": checked, "notes": _notes(result)})


def _answer(
    result: Result,
    request: web.Request,
    question: Callable[[Result, web.Request, list[str]], dict[str, object]],
) -> Answer:
    try:
        namespaces = _namespaces(request)
        if refusal := _refusal(result, request, namespaces):
            return refusal
        return Answer(question(result, request, namespaces) | {"notes": _notes(result)})
    except (ValueError, AmbiguousName) as error:
        return _error(400, str(error))


def _namespaces(request: web.Request) -> list[str]:
    namespaces = sorted(read_values(request, "namespace"))
    if len(namespaces) > _MOST_NAMESPACES:
        raise ValueError(f"name at most {_MOST_NAMESPACES} namespaces")
    return list(map(check_namespace, namespaces))


def _refusal(result: Result, request: web.Request, namespaces: list[str]) -> Answer | None:
    workloads = result.kueue.jobs
    if not workloads.listed and workloads.installed is not False:
        return _error(
            503, f"Workloads have not been listed: {shown_message(workloads.problem) or 'still listing'}"
        )
    if not all(map(viewer_of(request).sees, namespaces)):
        return _error(403, "the token may not list Workloads in that namespace")
    return None


def _explain(result: Result, request: web.Request, namespaces: list[str]) -> dict[str, object]:
    """Without a name there are no rows: the lists have them, page by page."""
    visible = viewer_of(request).among(namespaces or None)
    if "name" not in request.query:
        incidents = worst_incidents(read_incidents(result, request, visible), LARGEST_PAGE)
        return {"incidents": incidents, "unqueued": unqueued_rows(result, visible)[:LARGEST_PAGE]}
    target = Target.parse(request.query["name"])
    places = [None] if visible is None else sorted(visible)
    named = [lookup.look_up(result, target, namespace) for namespace in places]
    jobs = [job for each in named for job in each.jobs][:LARGEST_PAGE]
    reasons = () if jobs else (lookup.why_none(result, target, namespace) for namespace in places)
    history, unqueued = request.app[HISTORY], [row for each in named for row in each.unqueued]
    rows = [as_recorded(history, full_row(result, job, with_holders=True)) for job in jobs]
    why_none, coverage = next(filter(None, reasons), ""), {}
    if not (jobs or unqueued):
        gone = find_ended(history, target, None if visible is None else frozenset(visible))
        rows += map(ended_row, gone.records)
        coverage = {"complete_since": format_time(gone.complete_since), "history_problem": gone.problem}
    return {
        "incidents": worst_incidents(incidents_about(result, jobs), LARGEST_PAGE),
        "unqueued": unqueued,
        "why_none": why_none,
        "rows": rows,
        **coverage,
    }


def _wait(result: Result, request: web.Request, namespaces: list[str]) -> dict[str, object]:
    if len(namespaces) != 1 or "name" not in request.query:
        raise ValueError("give a name and one namespace")
    workloads, [namespace] = result.kueue.jobs, namespaces
    if workloads.installed is False:
        raise ValueError("this cluster does not serve Kueue's Workloads")
    target = lookup.target_to_wait_for(request.query["name"])
    problem = None if workloads.up else shown_message(workloads.problem)
    if job := lookup.job_to_wait_for(result.kueue, target, namespace):
        return {
            "problem": problem,
            "workload": lookup.state_of_workload(result, full_row(result, job), job),
            "admission": lookup.last_admission(result, target, namespace, time.time()),
        }
    unqueued = [row for row in unqueued_rows(result, namespaces) if target.names(row.kind, row.name)]
    return {
        "problem": problem,
        "unqueued": unqueued,
        "why_none": lookup.why_none(result, target, namespace),
        "gone": lookup.gone_job(result, target, namespace, request.query.get("uid", "")),
    }


def _notes(result: Result) -> list[str]:
    sources = result.snapshot.sources
    unseen = [source for source in sources if source.problem and not source.declined]
    return [
        *filter(None, [declined_note(sources)]),
        *(
            f"The exporter cannot see {each.resource.plural} now: {shown_message(each.problem)}"
            for each in unseen
        ),
        *result.kueue.caveats(from_files=False),
    ]


def _error(status: int, problem: str) -> Answer:
    return Answer({"error": problem}, status=status)
