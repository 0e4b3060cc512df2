"""One job's page."""

import heapq
from itertools import chain

from aiohttp import web

from kueue_exporter.engine.incidents import Incident
from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import HOLDING_QUOTA, PENDING
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict, total_requests
from kueue_exporter.present.history import as_recorded, not_recorded, page_of
from kueue_exporter.present.incidents import in_words, incidents_about
from kueue_exporter.present.rows import full_row
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.history import gone_job
from kueue_exporter.web.pages.lines import accelerators, line_of, tone_of
from kueue_exporter.web.pages.steps import steps_of
from kueue_exporter.web.query import HISTORY, KINDS, read_job, read_scheduler

_VICTIMS_SHOWN = 20


def job_page(result: Result, request: web.Request) -> Answer:
    scheduler = read_scheduler(result, request)
    job = read_job(scheduler, request)
    if scheduler is None or job is None:
        kind, gone = KINDS[request.match_info["kind"]], gone_job(request)
        if gone.records:
            return Answer({"page": page_of(gone)}, "gone_job.html")
        return problem_page(404, f"The exporter sees no such {kind}. {not_recorded(gone)}")
    subject = Subject(job.kind, job.namespace, job.name)
    # Those that it causes or suffers. Its own trouble is in its row already.
    incidents = [incident for incident in incidents_about(result, [job]) if incident.victims]
    causes = [incident for incident in incidents if incident.subject == subject]
    data = {
        "causes": [in_words(incident) for incident in causes],
        "suffers": [in_words(incident) for incident in incidents if incident.subject != subject],
        "victims": _victims(result, job, incidents),
        "created": job.created,
    }
    row = as_recorded(request.app[HISTORY], full_row(result, job, with_holders=True))
    return Answer(data | {"row": row, "tone": tone_of(row), "steps": steps_of(job, row)}, "job.html")


def _is_why(job: Job, incident: Incident, verdict: Verdict) -> bool:
    """It is the fault, or the fault makes it hold the quota that they wait for."""
    waiting = verdict.phase is PENDING and verdict.cluster_queue == job.cluster_queue
    holds = job.diagnosis.phase in HOLDING_QUOTA and bool(incident.held)
    return incident.subject == Subject(job.kind, job.namespace, job.name) or (holds and waiting)


def _victims(result: Result, job: Job, incidents: list[Incident]) -> dict[str, object]:
    """The jobs that it holds up, or that wait behind it."""
    scheduler = result.of_kind(job.kind)
    behind = (
        group.jobs
        for verdict, group in scheduler.groups.items()
        if scheduler.head(verdict) is job and not verdict.variant
    )
    lists = chain(
        behind,
        (
            jobs
            for incident in incidents
            for verdict, jobs in incident.held_up.items()
            if _is_why(job, incident, verdict)
        ),
    )
    victims = {each: None for jobs in lists for each in jobs if each is not job}
    asked = total_requests(victims)
    oldest = heapq.nsmallest(_VICTIMS_SHOWN, victims, key=lambda each: each.queued_since)
    lines = [line_of(result, each) for each in oldest]
    return {"lines": lines, "total": len(victims), "accelerators": accelerators(asked.items())}
