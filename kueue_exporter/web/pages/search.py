"""The search box's results."""

from aiohttp import web

from kueue_exporter.engine.result import Result
from kueue_exporter.model.queue_status import COHORT
from kueue_exporter.present.rows import unqueued_rows
from kueue_exporter.present.search import Words, search_jobs
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.lines import line_of
from kueue_exporter.web.query import read_queues
from kueue_exporter.web.security.viewer import viewer_of

_RESULTS_SHOWN = 50
# A namespace, a kind with its group, and a name.
_LONGEST_SEARCH = 600


def search_page(result: Result, request: web.Request) -> Answer:
    text, viewer = request.query.get("q", "").strip(), viewer_of(request)
    if not 0 < len(text) <= _LONGEST_SEARCH:
        return problem_page(400 if text else 200, "Type a job's name, or a part of one, in the search box.")
    words, schedulers = Words.parse(text), result.schedulers
    matches = search_jobs(schedulers, result.snapshot.sources, words, viewer.namespaces, _RESULTS_SHOWN)
    queues = [
        queue
        for scheduler in schedulers
        for _, queue in sorted(read_queues(scheduler, request).items())
        if queue.kind != COHORT and words.match("", queue.kind, queue.name)
    ]
    unqueued = [
        row
        for row in unqueued_rows(result, viewer.namespaces)
        if words.match(row.namespace, row.kind, row.name)
    ]
    data = {
        "words": text,
        "lines": [line_of(result, job) for _, job in matches.best],
        "total": matches.total,
        "unqueued": unqueued[:_RESULTS_SHOWN],
        "unqueued_total": len(unqueued),
        "queues": queues[:_RESULTS_SHOWN],
    }
    return Answer(data, "search.html")
