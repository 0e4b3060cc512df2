"""The overview: the incidents, and the jobs that a filter selects."""

from collections import Counter
from collections.abc import Collection, Iterable

from aiohttp import web

from kueue_exporter.engine.incidents import Incident
from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import Attention, Cause, Code
from kueue_exporter.present.incidents import in_words
from kueue_exporter.present.queries import NEEDS_A_LOOK, matching_groups
from kueue_exporter.present.rows import unqueued_rows
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.health import health
from kueue_exporter.web.pages.incident_links import incident_links
from kueue_exporter.web.pages.leads import idle_gpus, nodes_at_fault, recent_failures
from kueue_exporter.web.pages.lines import line_of
from kueue_exporter.web.query import (
    HISTORY,
    BadQuery,
    read_filters,
    read_incidents,
    read_page,
    read_values,
)
from kueue_exporter.web.security.viewer import viewer_of

_ROWS_PER_PAGE = 50
_INCIDENTS_SHOWN = 20
_INCIDENTS_OF_EACH_NAMESPACE = 3
# Any of these asks for jobs whether they need a look or not.
_EXPLICIT = {"attention", "code", "namespace", "cluster_queue"}


def overview(result: Result, request: web.Request) -> Answer:
    try:
        # A variant is a second Workload of the same job.
        filters = read_filters(request) | {"variant": ("",)}
        explicit = any(read_values(request, label) for label in _EXPLICIT)
        shown = filters if explicit else filters | {"attention": NEEDS_A_LOOK}
        page = read_page(result.schedulers, request, shown, _ROWS_PER_PAGE)
    except BadQuery as error:
        return problem_page(400, f"Cannot show that: {error}.")
    if read_values(request, "namespace") and not filters["namespace"]:
        return problem_page(404, "That namespace has no jobs that you may see.")
    counts: Counter[Attention] = Counter()
    whatever_attention = {label: values for label, values in filters.items() if label != "attention"}
    for verdict, group in matching_groups(result.schedulers, whatever_attention):
        counts[verdict.attention] += len(group.jobs)
    namespaces = filters.get("namespace")
    incidents = read_incidents(result, request, namespaces)
    if namespaces:
        incidents = [incident for incident in incidents if not _harms_only_others(incident, namespaces)]
    unqueued = [] if filters.keys() - {"namespace", "variant"} else unqueued_rows(result, namespaces)
    worst, left_out = _in_turns(incidents, namespaces)
    faults = [incident for incident in incidents if incident.attention is not Attention.PAUSED]
    asked = namespaces if read_values(request, "namespace") else None
    shared = sum(incident.count for incident in faults if asked and not _touches(incident, asked))
    first_page = page.first_page if "after" in request.query else None
    data = {
        "lines": [line_of(result, job) for job in page.jobs],
        "total": page.total,
        "unqueued": unqueued[:_INCIDENTS_SHOWN],
        "unqueued_total": len(unqueued),
        "explicit": explicit,
        "first_page": first_page,
        "next_page": page.next_page,
        "incidents": [in_words(incident) for incident in worst],
        "links": incident_links(result, request, worst, namespaces),
        "faults": sum(incident.count for incident in faults) - shared,
        "shared_faults": shared,
        "failures": recent_failures(request.app[HISTORY], namespaces),
        "bad_nodes": nodes_at_fault(result),
        "idle": idle_gpus(result, namespaces),
        "health": health(result),
        "config_problem": result.kueue.config_problem if viewer_of(request).namespaces is None else None,
        "left_out": [{"namespace": name, "count": count} for name, count in left_out.most_common()],
        "counts": [{"attention": attention, "count": counts[attention]} for attention in Attention],
        "listed": any(scheduler.jobs.listed for scheduler in result.schedulers),
        "kueue_is_absent": result.kueue.jobs.installed is False,
        "choices": {"attention": list(Attention), "code": sorted(Code), "cause": sorted(Cause)},
    }
    return Answer(data, "overview.html")


def _touches(incident: Incident, namespaces: Collection[str]) -> bool:
    return not {incident.subject.namespace, *incident.victims}.isdisjoint(namespaces)


def _harms_only_others(incident: Incident, namespaces: Collection[str]) -> bool:
    return bool(incident.victims) and not _touches(incident, namespaces) and not incident.stops_the_cluster


def _in_turns(
    incidents: Iterable[Incident], namespaces: Collection[str] | None
) -> tuple[list[Incident], Counter[str]]:
    """The worst, of which no namespace has more than a few, and how many of each are left out."""
    most = _INCIDENTS_SHOWN if namespaces and len(namespaces) == 1 else _INCIDENTS_OF_EACH_NAMESPACE
    worst: list[Incident] = []
    taken: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for incident in sorted(incidents, key=Incident.rank):
        namespace = incident.namespace if namespaces is None or incident.namespace in namespaces else ""
        # What belongs to no namespace is the platform's, and has room of its own.
        room = _INCIDENTS_SHOWN - taken[""]
        if namespace:
            room = min(most - taken[namespace], _INCIDENTS_SHOWN - len(worst) + taken[""])
        chosen = incident.each(room) if room else []
        worst += chosen
        taken[namespace] += len(chosen)
        left_out[namespace] += max(incident.count - room, 0)
    return sorted(worst, key=Incident.rank), +left_out
