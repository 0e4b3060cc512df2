"""From a job that has ended to its record."""

from itertools import islice

from kueue_exporter.base.text import shorten
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.timeline_words import tell_to_the_end
from kueue_exporter.history.record import Record, StoredFailure, StoredStep, record_id, stored
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.failure import EndedJob, Failure
from kueue_exporter.model.findings import UNEXPLAINED, Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.timeline import UNSEEN, totals

# They bound a record, whatever the size of its job.
_MOST_RELATIVES, _MOST_NODES, _MOST_RESOURCES = 8, 2000, 20


def id_of(job: Job) -> int:
    return record_id(job.kind, job.namespace, job.name, job.uid or str(job.created or 0))


def record_of(result: Result, ended: EndedJob) -> Record:
    job, failure, scheduler = ended.job, ended.failure, result.of_kind(ended.job.kind)
    timeline = result.timelines.of(job, until=ended.at)
    at = max(ended.at, timeline.steps[-1].at)
    spent, explanation = totals(timeline, at), _explanation(result, ended)
    steps = [
        StoredStep(each.at, each.step, stored(each.summary), each.reason, each.seconds)
        for each in tell_to_the_end(timeline, scheduler, at, ended.outcome, failure)
    ]
    idle = result.memory.idle_times.get(job.identity)
    is_timed = timeline.steps[-1].reason != UNSEEN
    failed_pod = [("Pod", failure.pod)] if failure and failure.pod else []
    others = sorted({*job.owners, *scheduler.relatives(job)}, key=lambda each: (each[0] == "Pod", each))
    owner = (job.owner_kind, job.owner_name) if job.owner_name else None
    relatives = dict.fromkeys(each for each in (*failed_pod, *others) if each != owner)
    return Record(
        kind=job.kind,
        namespace=job.namespace,
        name=job.name,
        uid=job.uid,
        created=job.created or 0,
        ended=at,
        outcome=ended.outcome,
        summary=stored(explanation.summary),
        advice=stored(explanation.advice),
        commands=explanation.commands,
        owner=owner,
        relatives=tuple(islice(relatives, _MOST_RELATIVES)),
        local_queue=job.local_queue,
        cluster_queue=job.cluster_queue or scheduler.queue_behind(job.namespace, job.local_queue),
        priority=job.priority,
        requests=_requests(job),
        failure=_stored(failure) if failure else None,
        timeline=tuple(steps),
        evictions=dict(spent.evictions),
        nodes=tuple(
            dict.fromkeys(filter(None, (*ended.nodes[:_MOST_NODES], failure.node if failure else None)))
        ),
        waited_seconds=spent.waited if is_timed else None,
        ran_seconds=spent.ran if is_timed else None,
        gpu_hours=round(spent.device_seconds / MILLI / 3600, 4),
        idle_gpu_hours=round(min(idle.total, spent.device_seconds) / MILLI / 3600, 4) if idle else None,
        seen=ended.seen,
    )


def _explanation(result: Result, ended: EndedJob) -> Explanation:
    with result.of_kind(ended.job.kind).jobs.problems.describing(ended.job.name, ended.job.namespace):
        return ended.explain()
    return UNEXPLAINED


def _requests(job: Job) -> dict[str, int]:
    """A finished job asks for nothing, and still says what it held."""
    requests = dict(job.requests)
    for where, amount in job.reservation.usage if job.reservation and not requests else ():
        requests[where.resource] = requests.get(where.resource, 0) + amount
    return {shorten(name, 253): amount for name, amount in islice(requests.items(), _MOST_RESOURCES)}


def _stored(failure: Failure) -> StoredFailure:
    where = failure.pod, failure.container, failure.node
    hint = failure.hint.value if failure.hint else None
    return StoredFailure(
        failure.reason.value, failure.blame.value, *where, failure.exit_code, failure.at, hint
    )
