"""Where an incident leads: to its queues, and to the jobs that it holds up."""

from collections.abc import Collection, Iterable
from itertools import chain, islice
from urllib.parse import urlencode

from aiohttp import web

from kueue_exporter.engine.incidents import Incident
from kueue_exporter.engine.result import Result
from kueue_exporter.model.queue_status import COHORT
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.present.incidents import queues_touched
from kueue_exporter.web.query import read_queues

_LINKS_SHOWN = 3
_LONGEST_FILTER = 10


def incident_links(
    result: Result, request: web.Request, incidents: Iterable[Incident], namespaces: Collection[str] | None
) -> list[dict[str, object]]:
    """One for each incident. Only queues that have a page are linked, and only jobs of these namespaces."""
    queues = {key for each in result.schedulers for key in read_queues(each, request) if key[0] != COHORT}
    links: list[dict[str, object]] = []
    for incident in incidents:
        held_up = {
            verdict: jobs
            for verdict, jobs in incident.held_up.items()
            if namespaces is None or verdict.namespace in namespaces
        }
        first = list(islice(chain.from_iterable(held_up.values()), _LINKS_SHOWN))
        links.append(
            {
                "queues": sorted(queues_touched(result, incident) & queues)[:_LINKS_SHOWN],
                "jobs": [{"kind": job.kind, "namespace": job.namespace, "name": job.name} for job in first],
                "more": sum(map(len, held_up.values())) - len(first),
                "filter": _filter_for(held_up),
            }
        )
    return links


def _filter_for(verdicts: Collection[Verdict]) -> str:
    """The overview's narrowest that lists all of their jobs."""
    wanted = {
        label: {getattr(verdict, label) or "" for verdict in verdicts}
        for label in ("namespace", "cluster_queue", "code", "cause", "attention")
    }
    usable = {label: each for label, each in wanted.items() if all(each) and len(each) <= _LONGEST_FILTER}
    return urlencode({label: ",".join(sorted(each)) for label, each in usable.items()}, safe=",")
