"""Incidents for a reader: those that concern them, ranked by harm, and in words."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.incidents import Incident, OwnFault, subject_of
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.codes import PENDING
from kueue_exporter.model.findings import UNEXPLAINED, Explanation, Finding, Subject
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.queue_status import COHORT, QueueKey
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.model.verdicts import total_requests
from kueue_exporter.present.rows import explanation_of, shown_explanation

_QUEUE_KINDS = {WORKLOAD: "ClusterQueue", POD_GROUP: "Queue"}


@dataclass(frozen=True)
class IncidentRow:
    trouble: str
    subject: Subject
    audience: str
    attention: str
    summary: str
    advice: str
    commands: tuple[str, ...]
    since: str | None
    # The jobs that it holds up, the subject aside.
    affected: int
    # Whole devices held by jobs that do not run.
    idle_accelerators: float
    # Asked for by the pending jobs that it holds up.
    waiting_accelerators: float = 0


@dataclass(frozen=True)
class WorstIncidents:
    worst: list[IncidentRow]
    total: int
    # How many of the total are a job's own, and harm no other. They come last.
    own: int


def incidents_in(result: Result, namespaces: Collection[str] | None) -> list[Incident]:
    """Those that lie in these namespaces or their queues or hold up their jobs, and the whole cluster's."""
    found, of_the_cluster, parts = result.incidents
    if namespaces is None:
        return list(found)
    used = {subject for each in result.schedulers for subject in each.subjects_used_by(namespaces)}
    theirs = [
        incident
        for incident in found
        if any(each in namespaces for each in (incident.subject.namespace, *incident.victims))
        or incident.subject in of_the_cluster
        or incident.subject in used
        or incident.stops_the_cluster
    ]
    told = {incident.subject for incident in theirs}
    return theirs + [
        part for whole, part in parts if part.subject.namespace in namespaces and whole not in told
    ]


def incidents_about(result: Result, jobs: Sequence[Job]) -> list[Incident]:
    """Those that have one of these jobs as their subject or a victim."""
    return list(_about(result, jobs)) if jobs else []


def _about(result: Result, jobs: Sequence[Job]) -> Iterator[Incident]:
    subjects = set(map(subject_of, jobs))
    verdicts = {result.of_kind(job.kind).verdict_of(job) for job in jobs}
    asked = set(jobs)
    for incident in result.incidents.found:
        if incident.alike:
            yield from (incident.of_one(job) for job in jobs if job in incident.alike)
        elif incident.subject in subjects or any(
            not asked.isdisjoint(incident.held_up[verdict]) for verdict in verdicts & incident.held_up.keys()
        ):
            yield incident


def queues_touched(result: Result, incident: Incident) -> set[QueueKey]:
    """The one that is at fault or has the job at fault, and those in which jobs are held up."""
    subject = incident.subject
    found = {
        (_QUEUE_KINDS[jobs[0].kind], verdict.cluster_queue) for verdict, jobs in incident.held_up.items()
    }
    if subject.kind in (*_QUEUE_KINDS.values(), COHORT):
        found.add((subject.kind, subject.name))
    for scheduler in result.schedulers:
        if scheduler.kind == subject.kind and (job := scheduler.get(subject.name, subject.namespace or "")):
            found.add((_QUEUE_KINDS[job.kind], scheduler.verdict_of(job).cluster_queue))
    return found


def worst_of(incidents: Iterable[Incident], limit: int | None) -> list[Incident]:
    ranked = sorted(incidents, key=Incident.rank)[:limit]
    return sorted((each for incident in ranked for each in incident.each(limit)), key=Incident.rank)[:limit]


def worst_incidents(incidents: Sequence[Incident], limit: int | None = None) -> WorstIncidents:
    worst = worst_of(incidents, limit)
    total, own = sum(each.count for each in incidents), sum(each.count for each in incidents if each.is_own)
    return WorstIncidents(list(map(in_words, worst)), total, own)


def every_incident(incidents: Iterable[Incident]) -> Iterator[IncidentRow]:
    """There may be 100,000, so each is put in words when its turn comes."""
    return map(in_words, sorted((each for found in incidents for each in found.each()), key=Incident.rank))


def _explanation(incident: Incident) -> Explanation:
    about = incident.about
    if isinstance(about, OwnFault):
        return explanation_of(*about)
    if isinstance(about, Finding):
        return about.explanation
    assert incident.problems
    with incident.problems.describing(about.subject.name, about.subject.namespace or ""):
        return about.explain()
    return UNEXPLAINED


def in_words(incident: Incident) -> IncidentRow:
    explanation = shown_explanation(_explanation(incident))
    pending = (job for verdict, jobs in incident.held_up.items() if verdict.phase is PENDING for job in jobs)
    return IncidentRow(
        trouble=incident.trouble.value,
        subject=incident.subject,
        audience=TROUBLES[incident.trouble].audience.value,
        attention=incident.attention.value,
        summary=explanation.summary,
        advice=explanation.advice,
        commands=explanation.commands,
        since=format_time(incident.since) if incident.since else None,
        affected=incident.victims.total(),
        idle_accelerators=incident.idle / MILLI,
        waiting_accelerators=whole_devices(total_requests(pending).items()) / MILLI,
    )
