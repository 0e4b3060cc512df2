"""One job's page, whether it is in the cluster, has gone, or has no Workload yet."""

import heapq
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from typing import Any

from aiohttp import web

from kueue_exporter.engine.incidents import Incident, subject_of
from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import HOLDING_QUOTA, PENDING, Attention, Code, Detail, Trouble
from kueue_exporter.model.job import WORKLOAD, Holding, Job
from kueue_exporter.model.timeline import StepName
from kueue_exporter.model.verdicts import Verdict, total_requests
from kueue_exporter.present.history import as_recorded, find_ended, not_recorded, page_of
from kueue_exporter.present.incidents import in_words, incidents_about
from kueue_exporter.present.queries import AmbiguousName, Target, find_target
from kueue_exporter.present.rows import (
    MOST_HOLDERS,
    Owner,
    Row,
    TimelineStep,
    UnqueuedRow,
    full_row,
    holder_rows,
    make_unqueued_row,
)
from kueue_exporter.web.answers import Answer, problem_page
from kueue_exporter.web.pages.lines import accelerators, line_of, tone_of
from kueue_exporter.web.pages.steps import is_stopping, steps_of, steps_without_a_workload
from kueue_exporter.web.pages.timeline import picture_of
from kueue_exporter.web.query import HISTORY, KINDS, read_job, read_scheduler
from kueue_exporter.web.security.viewer import viewer_of

_VICTIMS_SHOWN, _STOPPING_SHOWN = 20, 3
# "Finished: failed." is too short to be the answer, so the next sentence belongs to it.
_ANSWER = re.compile(r".{20,}?\.(?= )|.*", re.DOTALL)


def job_page(result: Result, request: web.Request) -> Answer:
    if job := read_job(read_scheduler(result, request), request):
        return _of_job(result, request, job)
    kind = KINDS[request.match_info["kind"]]
    return _of_gone_job(request, Target(None, request.match_info["name"], kind), kind)


def owner_page(result: Result, request: web.Request) -> Answer:
    """By the kind and name that its owner gave it, which hold from before it has a Workload."""
    namespace, name = request.match_info["namespace"], request.match_info["name"]
    target = Target(request.match_info["owner"].lower(), name)
    if viewer_of(request).sees(namespace):
        for each in result.kueue.unqueued.overdue:
            if each.subject.namespace == namespace and target.names(each.subject.kind, each.subject.name):
                row = _as_row(make_unqueued_row(result, each))
                return _story(row, steps_without_a_workload(), created=each.since)
        for scheduler in result.schedulers:
            with suppress(AmbiguousName):
                if jobs := find_target(scheduler, target, namespace):
                    return _of_job(result, request, jobs[-1])
    return _of_gone_job(request, target, "job")


def _of_job(result: Result, request: web.Request, job: Job) -> Answer:
    row = as_recorded(request.app[HISTORY], full_row(result, job, with_holders=True))
    # Those that it causes or suffers. Its own trouble is in its row already.
    incidents = [incident for incident in incidents_about(result, [job]) if incident.victims]
    holders = result.of_kind(job.kind).holders(job) or () if row.holders else ()
    stopping = (each.job for each in holders if _keeps_its_quota(each.job))
    return _story(
        row,
        steps_of(row, job),
        causes=[in_words(each) for each in incidents if each.subject == subject_of(job)],
        suffers=[in_words(each) for each in incidents if each.subject != subject_of(job)],
        victims=_victims(result, job, incidents),
        holders=_page_of_holders(result, request, holders) if holders else None,
        stopping=[line_of(result, each) for each in heapq.nsmallest(_STOPPING_SHOWN, stopping, key=_since)],
        created=job.created,
    )


def _of_gone_job(request: web.Request, target: Target, called: str) -> Answer:
    namespaces = viewer_of(request).among([request.match_info["namespace"]])
    found = find_ended(request.app[HISTORY], target, frozenset(namespaces or ()))
    if not found.records:
        return problem_page(404, f"The exporter sees no such {called}. {not_recorded(found)}")
    page = page_of(found)
    row = page.jobs[0]
    return _story(row, steps_of(row, None), gone=page, created=row.timeline[0].at if row.timeline else None)


def _story(row: Row, steps: list[dict[str, str]], **known: object) -> Answer:
    tone, state = _state(row)
    answer = match[0] if (match := _ANSWER.match(row.summary)) else ""
    data = {
        **dict.fromkeys(("causes", "suffers", "victims", "holders", "stopping", "gone")),
        "row": row,
        "tone": tone,
        "state": state,
        "answer": answer,
        "rest_of_answer": row.summary.removeprefix(answer),
        "steps": steps,
        "picture": picture_of(row),
    }
    return Answer(data | known, "job.html")


def _state(row: Row) -> tuple[str, str | None]:
    """Its tone, and its state where the tone's own name would mislead."""
    tone = tone_of(row)
    if is_stopping(row):
        return (
            (Attention.ACTION_NEEDED, "Stuck stopping")
            if Trouble.HOLDING_QUOTA in row.troubles
            else (tone, "Stopping")
        )
    if row.detail == Detail.GPUS_IDLE:
        return "idle", "GPUs idle"
    if row.outcome in ("deleted", "unknown"):
        return Attention.PAUSED, "Deleted" if row.outcome == "deleted" else "Ended"
    runs = row.code == Code.ADMITTED and row.pods and 0 < row.pods.expected <= row.pods.running
    return tone, "Running" if runs and tone == Attention.NONE else None


def _as_row(job: UnqueuedRow) -> Row:
    """It has no name, which is its Workload's."""
    absent: dict[str, Any] = dict.fromkeys(each.name for each in fields(Row))
    empty: dict[str, Any] = {"name": "", "kind": WORKLOAD, "troubles": (), "requests": {}, "evictions": {}}
    waits = ((StepName.QUEUED, "Submitted."), (StepName.WAITING, "Waits for Kueue to make its Workload."))
    timeline = tuple(TimelineStep(job.since, *step) for step in waits) if job.since else None
    return replace(Row(**absent | vars(job) | empty), owner=Owner(job.kind, job.name), timeline=timeline)


def _keeps_its_quota(job: Job) -> bool:
    return job.diagnosis.phase in HOLDING_QUOTA and (job.diagnosis.evicting or job.diagnosis.deleting)


def _since(job: Job) -> int:
    return job.diagnosis.since or 0


def _page_of_holders(result: Result, request: web.Request, holders: Sequence[Holding]) -> dict[str, object]:
    """Holders leave while it is open, so a page past the end is the last."""
    asked = request.query.get("holders", "")
    last = (len(holders) - 1) // MOST_HOLDERS + 1
    number = min(max(int(asked), 1), last) if asked.isdecimal() and len(asked) < 10 else 1
    skipped = (number - 1) * MOST_HOLDERS
    shown = holders[skipped : skipped + MOST_HOLDERS]

    def link(to: int) -> str | None:
        return f"?{request.rel_url.update_query(holders=to).raw_query_string}" if 1 <= to <= last else None

    return {
        "rows": holder_rows(result.of_kind(shown[0].job.kind), shown),
        "stopping": [_keeps_its_quota(each.job) for each in shown],
        "skipped": skipped,
        "total": len(holders),
        "previous": link(number - 1),
        "next": link(number + 1),
    }


def _is_why(job: Job, incident: Incident, verdict: Verdict) -> bool:
    """It is the fault, or the fault makes it hold the quota that they wait for."""
    waiting = verdict.phase is PENDING and verdict.cluster_queue == job.cluster_queue
    holds = job.diagnosis.phase in HOLDING_QUOTA and bool(incident.held)
    return incident.subject == subject_of(job) or (holds and waiting)


def _victims(result: Result, job: Job, incidents: list[Incident]) -> dict[str, object]:
    """The jobs that it holds up, that wait behind it, or that wait for quota which it does not use."""
    scheduler = result.of_kind(job.kind)
    behind = (
        group.jobs
        for verdict, group in scheduler.groups.items()
        if scheduler.head(verdict) is job and not verdict.variant
    )
    held_up = (
        jobs
        for incident in incidents
        for verdict, jobs in incident.held_up.items()
        if _is_why(job, incident, verdict)
    )
    idle = scheduler.waiters.get(job)
    for_its_quota = scheduler.waiting_for(job) if idle or _keeps_its_quota(job) else ()
    lists = chain(behind, held_up, [for_its_quota, idle.first if idle else ()])
    victims = {each: None for jobs in lists for each in jobs if each is not job}
    asked = total_requests(victims)
    oldest = heapq.nsmallest(_VICTIMS_SHOWN, victims, key=lambda each: each.queued_since)
    lines = [line_of(result, each) for each in oldest]
    return {"lines": lines, "total": len(victims), "accelerators": accelerators(asked.items())}
