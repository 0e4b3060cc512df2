"""One job's page."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from aiohttp import web

from kueue_exporter.core.codes import HOLDING_QUOTA, PENDING
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import Fault, in_words
from kueue_exporter.core.job import Job
from kueue_exporter.core.rows import make_rows
from kueue_exporter.core.scheduler import Subject, View
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.lines import accelerators, line_of, tone_of
from kueue_exporter.web.pages.steps import steps_of
from kueue_exporter.web.query import KINDS, read_job, read_view

_VICTIMS_SHOWN = 20


async def job_page(exporter: Exporter, request: web.Request) -> Answer:
    view = read_view(exporter, request)
    job = read_job(view, request)
    if view is None or job is None:
        kind = KINDS[request.match_info["kind"]]
        return problem_page(404, f"The exporter sees no such {kind}. It may have been deleted.")
    subject = Subject(job.kind, job.namespace, job.name)
    # Those that it causes or suffers. Its own trouble is in its row already.
    faults = [fault for fault in exporter.faults([job.namespace], [job], [view]) if fault.victims]
    causes = [fault for fault in faults if fault.subject == subject]
    data = {
        "causes": [in_words(fault) for fault in causes],
        "suffers": [in_words(fault) for fault in faults if fault.subject != subject],
        "victims": _victims(view, job, faults),
        "created": job.created,
    }
    [row] = await make_rows(view, [job], with_holders=True)
    return Answer(data | {"row": row, "tone": tone_of(row), "steps": steps_of(job, row)}, "job.html")


def _is_why(job: Job, fault: Fault, victims: Sequence[Job]) -> bool:
    """It is the fault, or the fault makes it hold the quota that they wait for."""
    key = victims[0].key
    waiting = key is not None and key.phase is PENDING and key.cluster_queue == job.cluster_queue
    holds = job.diagnosis.phase in HOLDING_QUOTA and bool(fault.held)
    return fault.subject == Subject(job.kind, job.namespace, job.name) or (holds and waiting)


def _victims(view: View, job: Job, faults: list[Fault]) -> dict[str, object]:
    """The jobs that it holds up, or that wait behind it."""
    behind = (group.jobs for key, group in view.present_groups if view.head(key) is job and not key.variant)
    lists = chain(behind, (jobs for fault in faults for jobs in fault.held_up if _is_why(job, fault, jobs)))
    victims = {each: None for jobs in lists for each in jobs if each is not job}
    asked: Counter[str] = Counter()
    for requests, count in Counter(each.requests for each in victims).items():
        asked.update({resource: amount * count for resource, amount in requests})
    oldest = heapq.nsmallest(_VICTIMS_SHOWN, victims, key=lambda each: each.queued_since)
    lines = [line_of(view, each) for each in oldest]
    return {"lines": lines, "total": len(victims), "accelerators": accelerators(asked.items())}
