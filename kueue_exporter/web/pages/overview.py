"""The overview: the incidents, and the jobs that a filter selects."""

from collections import Counter
from collections.abc import Collection, Iterable

from aiohttp import web

from kueue_exporter.core.codes import Attention, Cause, Code
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import Fault, in_words
from kueue_exporter.core.queries import NEEDS_A_LOOK, matching_groups
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.lines import line_of
from kueue_exporter.web.query import (
    BadQuery,
    read_faults,
    read_filters,
    read_page,
    read_unqueued,
    read_values,
)

_ROWS_PER_PAGE = 50
_INCIDENTS_SHOWN = 20
_INCIDENTS_OF_EACH_NAMESPACE = 3
# Any of these asks for jobs whether they need a look or not.
_EXPLICIT = {"attention", "code", "namespace", "cluster_queue"}


async def overview(exporter: Exporter, request: web.Request) -> Answer:
    views = {view.kind: view for view in exporter.views()}
    try:
        # A variant is a second Workload of the same job.
        filters = read_filters(request) | {"variant": ("",)}
        explicit = any(read_values(request, label) for label in _EXPLICIT)
        shown = filters if explicit else filters | {"attention": NEEDS_A_LOOK}
        page = read_page(views.values(), request, shown, _ROWS_PER_PAGE)
    except BadQuery as error:
        return problem_page(400, f"Cannot show that: {error}.")
    if read_values(request, "namespace") and not filters["namespace"]:
        return problem_page(404, "That namespace has no jobs that you may see.")
    counts: Counter[Attention] = Counter()
    whatever_attention = {label: values for label, values in filters.items() if label != "attention"}
    for key, group in matching_groups(views.values(), whatever_attention):
        counts[key.attention] += len(group.jobs)
    namespaces = filters.get("namespace")
    faults = read_faults(exporter, request, namespaces, views.values())
    if namespaces:
        faults = [fault for fault in faults if not _harms_only_others(fault, namespaces)]
    unqueued = [] if filters.keys() - {"namespace", "variant"} else read_unqueued(exporter, namespaces)
    worst, left_out = _in_turns(faults, namespaces)
    first_page = page.first_page if "after" in request.query else None
    data = {
        "lines": [line_of(views[job.kind], job) for job in page.jobs],
        "total": page.total,
        "unqueued": unqueued[:_INCIDENTS_SHOWN],
        "unqueued_total": len(unqueued),
        "explicit": explicit,
        "first_page": first_page,
        "next_page": page.next_page,
        "incidents": [in_words(fault) for fault in worst],
        "faults": sum(fault.count for fault in faults if fault.attention is not Attention.PAUSED),
        "left_out": [{"namespace": name, "count": count} for name, count in left_out.most_common()],
        "counts": [{"attention": attention, "count": counts[attention]} for attention in Attention],
        "listed": any(view.store.listed for view in views.values()),
        "kueue_is_absent": exporter.view().store.installed is False,
        "choices": {"attention": list(Attention), "code": sorted(Code), "cause": sorted(Cause)},
    }
    return Answer(data, "overview.html")


def _harms_only_others(fault: Fault, namespaces: Collection[str]) -> bool:
    touched = {fault.subject.namespace, *fault.victims}
    return bool(fault.victims) and touched.isdisjoint(namespaces) and not fault.stops_the_cluster


def _in_turns(
    faults: Iterable[Fault], namespaces: Collection[str] | None
) -> tuple[list[Fault], Counter[str]]:
    """The worst, of which no namespace has more than a few, and how many of each are left out."""
    most = _INCIDENTS_SHOWN if namespaces and len(namespaces) == 1 else _INCIDENTS_OF_EACH_NAMESPACE
    worst: list[Fault] = []
    taken: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    for fault in sorted(faults, key=Fault.rank):
        namespace = fault.namespace if namespaces is None or fault.namespace in namespaces else ""
        # What belongs to no namespace is the platform's, and has room of its own.
        room = _INCIDENTS_SHOWN - taken[""]
        if namespace:
            room = min(most - taken[namespace], _INCIDENTS_SHOWN - len(worst) + taken[""])
        chosen = fault.each(room) if room else []
        worst += chosen
        taken[namespace] += len(chosen)
        left_out[namespace] += max(fault.count - room, 0)
    return sorted(worst, key=Fault.rank), +left_out
