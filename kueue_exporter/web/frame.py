"""What every page has: the filter to keep, and what the exporter cannot see."""

import time
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlencode

from aiohttp import web

from kueue_exporter import __version__
from kueue_exporter.engine.exporter import LONGEST_IDLE_SECONDS
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.job_kinds import PARENT_KINDS
from kueue_exporter.present.viewer import shown_message
from kueue_exporter.state.snapshot import declined_note
from kueue_exporter.web.query import HISTORY, BadQuery, read_filters, read_values
from kueue_exporter.web.security.viewer import viewer_of
from kueue_exporter.web.templating import root_of

_STATES = ("down", "declined", "current", "absent")


def frame(result: Result, request: web.Request) -> dict[str, object]:
    viewer, filters = viewer_of(request), {}
    with suppress(BadQuery):
        filters = {
            label: ",".join(sorted(values))
            for label, values in read_filters(request, others=request.query.keys()).items()
            if values and read_values(request, label)
        }
    return {
        "root": root_of(request),
        "version": __version__,
        "now": time.time(),
        "tenant": viewer.namespaces is not None,
        # Not a map, whose `namespace` would pass for the page's own.
        "filters": list(filters.items()),
        "keep": f"?{urlencode(filters, safe=',')}" if filters else "",
        "sources": _sources(result),
        "history_problem": request.app[HISTORY].problem,
        "gpu_use": _gpu_use(result, is_tenant=viewer.namespaces is not None),
        "declined": declined_note(result.snapshot.sources),
        "stale": time.time() - result.now > 2 * LONGEST_IDLE_SECONDS
        or any(scheduler.jobs.listed and not scheduler.jobs.up for scheduler in result.schedulers),
    }


def _gpu_use(result: Result, is_tenant: bool) -> dict[str, object] | None:
    readings, pods = result.gpu_use, result.kueue.cluster.pods
    if readings is None:
        return None
    if result.knows_gpu_use:
        return {"known": True}
    if readings.unknown:
        # It can quote Prometheus.
        return {
            "known": False,
            "since": readings.unknown_since,
            "why": None if is_tenant else readings.unknown,
        }
    if readings.read_at:
        return {"known": False, "since": pods.last_contact, "why": "Pods cannot be seen"}
    return {"known": False, "since": None, "why": "Prometheus has yet to answer"}


def _is_of_interest(source: SourceHealth) -> bool:
    """Most clusters have few of the kinds of job."""
    return source.installed is not False or source.resource.kind not in PARENT_KINDS


def _sources(result: Result) -> list[dict[str, object]]:
    """Several may read one resource. The one that is worst off speaks for it."""
    by_resource: defaultdict[str, list[SourceHealth]] = defaultdict(list)
    for source in filter(_is_of_interest, result.snapshot.sources):
        by_resource[source.resource.name].append(source)
    return [
        _source(min(alike, key=lambda each: (_STATES.index(_state(each)), -len(each.unreadable))))
        for alike in by_resource.values()
    ]


def _source(source: SourceHealth) -> dict[str, object]:
    return {
        "kind": source.resource.kind,
        "plural": source.resource.plural,
        "resource": source.resource.name,
        "state": _state(source),
        "last_contact": source.last_contact,
        "problem": shown_message(source.problem),
        "unreadable": len(source.unreadable),
    }


def _state(source: SourceHealth) -> str:
    if source.installed is False:
        return "absent"
    return "current" if source.up else "declined" if source.declined else "down"
