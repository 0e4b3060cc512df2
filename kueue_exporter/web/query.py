"""What a request asks for, narrowed to what its viewer may see. The JSON routes and the pages share it."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from aiohttp import web

from kueue_exporter.base.text import shorten
from kueue_exporter.engine.incidents import Incident
from kueue_exporter.engine.result import Result
from kueue_exporter.history.recorder import History
from kueue_exporter.model.codes import Attention, Cause, Code
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.queue_status import QueueKey, QueueStatus, queues_of
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.present.incidents import incidents_in
from kueue_exporter.present.queries import FILTERS, Cursor, first_jobs, matching_groups
from kueue_exporter.web.security.viewer import viewer_of

HISTORY = web.AppKey("history", History)
KINDS = {"workloads": WORKLOAD, "podgroups": POD_GROUP}
# A row costs some 60 µs, so the largest page keeps other readers waiting for well under a second.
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
    # Query strings.
    first_page: str
    next_page: str | None


def check_parameters(request: web.Request, known: Sequence[str]) -> None:
    """Chats and mail add their own to a link, so a page refuses only what looks like a slip of the pen."""
    for name in sorted(request.query.keys() - set(known)):
        if request.path.startswith("/api/") or get_close_matches(name, known, cutoff=0.8):
            raise BadQuery(f"no parameter {shorten(name, 60)!r}; use {', '.join(known[:-1])} or {known[-1]}")


def read_filters(
    request: web.Request, others: Collection[str] = ("limit", "after")
) -> dict[str, Collection[str]]:
    """A filter may be repeated or hold a list with commas. An empty one, as a form sends it, is no filter."""
    check_parameters(request, (*FILTERS, *others))
    filters: dict[str, Collection[str]] = {}
    for label in FILTERS:
        values = read_values(request, label)
        for value in values:
            if value not in _VOCABULARIES.get(label, values):
                raise BadQuery(f"no {label} is called {shorten(value, 60)!r}")
        if values:
            filters[label] = values
    namespaces = viewer_of(request).among(filters.get("namespace"))
    return filters if namespaces is None else filters | {"namespace": namespaces}


def read_values(request: web.Request, label: str) -> set[str]:
    """Names are in lower case and hold no space, however they were typed or pasted."""
    return set(" ".join(request.query.getall(label, [])).replace(",", " ").lower().split())


def read_limit(request: web.Request, default: int) -> int:
    limit = request.query.get("limit") or str(default)
    if not (limit.isdecimal() and len(limit) < 10 and 1 <= int(limit) <= LARGEST_PAGE):
        raise BadQuery(f"limit must be from 1 to {LARGEST_PAGE}")
    return int(limit)


def read_page(
    schedulers: Iterable[SchedulerResult],
    request: web.Request,
    filters: dict[str, Collection[str]],
    default_limit: int,
) -> JobPage:
    limit, after = read_limit(request, default_limit), _cursor(request.query.get("after", ""))
    found = first_jobs(matching_groups(schedulers, filters), limit, after)
    first = request.rel_url.without_query_params("after")
    if read_values(request, "namespace"):
        first = first.update_query(namespace=",".join(sorted(filters["namespace"])))
    next_page = found.next_page and first.update_query(after="/".join(map(str, found.next_page)))
    return JobPage(
        found.jobs, found.total, first.raw_query_string, next_page.raw_query_string if next_page else None
    )


def read_scheduler(result: Result, request: web.Request) -> SchedulerResult | None:
    """Of the kind of job that the route names. None where its scheduler is turned off."""
    return next(
        (scheduler for scheduler in result.schedulers if scheduler.kind == KINDS[request.match_info["kind"]]),
        None,
    )


def read_job(scheduler: SchedulerResult | None, request: web.Request) -> Job | None:
    """Another tenant's job is one that does not exist."""
    namespace, name = request.match_info["namespace"], request.match_info["name"]
    return scheduler.get(name, namespace) if scheduler and viewer_of(request).sees(namespace) else None


def read_incidents(
    result: Result, request: web.Request, namespaces: Collection[str] | None
) -> list[Incident]:
    """A tenant gets only those that touch their own jobs or queues: the rest can speak of anyone."""
    incidents, own = incidents_in(result, namespaces), viewer_of(request).namespaces
    if own is None:
        return incidents
    queues = {key for scheduler in result.schedulers for key in read_queues(scheduler, request)}
    return [
        incident
        for incident in incidents
        if not own.isdisjoint((incident.subject.namespace or "", *incident.victims))
        or (incident.subject.kind, incident.subject.name) in queues
        or incident.stops_the_cluster
    ]


def read_queues(scheduler: SchedulerResult, request: web.Request) -> dict[QueueKey, QueueStatus]:
    """A tenant's are those that their LocalQueues or jobs name, and all above them."""
    own = viewer_of(request).namespaces
    return queues_of(scheduler.queue_statuses(), None if own is None else scheduler.queues_used_by(own))


def _cursor(text: str) -> Cursor | None:
    if not text:
        return None
    try:
        rank, since, name, namespace = text.split("/")
        return Cursor(int(rank), int(since), name, namespace)
    except ValueError:
        raise BadQuery("after must come from the link to a next page") from None
