"""What every page has: the filter to keep, and what the exporter cannot see."""

import time
from contextlib import suppress
from urllib.parse import urlencode

from aiohttp import web

from kueue_exporter import __version__
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.web.query import BadQuery, read_filters, read_values
from kueue_exporter.web.security.viewer import viewer_of
from kueue_exporter.web.templating import root_of


def frame(exporter: Exporter, request: web.Request) -> dict[str, object]:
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
        "sources": [_source(store) for store in exporter.stores()],
        "declined": exporter.declined(),
        "stale": any(view.store.listed and not view.store.up for view in exporter.views()),
    }


def _source(store: AnyStore) -> dict[str, object]:
    return {
        "kind": store.resource.kind,
        "plural": store.resource.plural,
        "resource": store.resource.name,
        "state": _state(store),
        "last_contact": store.last_contact,
        "problem": store.problem,
        "unreadable": len(store.unreadable),
    }


def _state(store: AnyStore) -> str:
    if store.installed is False:
        return "absent"
    return "current" if store.up else "declined" if store.declined else "down"
