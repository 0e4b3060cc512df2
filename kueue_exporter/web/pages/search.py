"""The search box's results."""

from aiohttp import web

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.queue_status import COHORT
from kueue_exporter.core.search import Words, search_jobs
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.lines import line_of
from kueue_exporter.web.query import read_queues, read_unqueued
from kueue_exporter.web.security.viewer import viewer_of

_RESULTS_SHOWN = 50
# A namespace, a kind with its group, and a name.
_LONGEST_SEARCH = 600


async def search_page(exporter: Exporter, request: web.Request) -> Answer:
    text, viewer = request.query.get("q", "").strip(), viewer_of(request)
    if not 0 < len(text) <= _LONGEST_SEARCH:
        return problem_page(400 if text else 200, "Type a job's name, or a part of one, in the search box.")
    words, views = Words.parse(text), list(exporter.views())
    matches = search_jobs(views, exporter.stores(), words, viewer.namespaces, _RESULTS_SHOWN)
    queues = [
        queue
        for view in views
        for _, queue in sorted(read_queues(view, request).items())
        if queue.kind != COHORT and words.match("", queue.kind, queue.name)
    ]
    unqueued = [
        row
        for row in read_unqueued(exporter, viewer.namespaces)
        if words.match(row.namespace, row.kind, row.name)
    ]
    data = {
        # A tenant's words are not repeated: hiding a name in them would confirm that it exists.
        "words": text if viewer.namespaces is None else "",
        "lines": [line_of(view, job) for view, job in matches.best],
        "total": matches.total,
        "unqueued": unqueued[:_RESULTS_SHOWN],
        "unqueued_total": len(unqueued),
        "queues": queues[:_RESULTS_SHOWN],
    }
    return Answer(data, "search.html")
