"""One job as people and scripts see it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.timeline_words import tell, tell_to_the_end
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import FINISHED, Code
from kueue_exporter.model.failure import FAILED, Failure
from kueue_exporter.model.findings import UNEXPLAINED, Explanation, Pods, Subject, Unqueued
from kueue_exporter.model.job import WORKLOAD, Fact, Holding, Job
from kueue_exporter.model.job_use import JobUse
from kueue_exporter.model.observations import Observation
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.starts import Start
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.present.viewer import shown, shown_message

MOST_HOLDERS = 20
# With these reasons, the kubelet names only the Pod's own image, Secret or ConfigMap.
_ABOUT_ITS_OWN_SPEC = re.compile("Image|CreateContainerConfigError")
_DECISIONS = {
    **dict.fromkeys((Code.ADMITTED, Code.FINISHED), "satisfied"),
    **dict.fromkeys((Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE, Code.ON_HOLD), "held"),
    **dict.fromkeys((Code.ADMISSION_GATED, Code.PREEMPTION_GATED), "held"),
    **dict.fromkeys((Code.DEACTIVATION_PENDING, Code.NO_DECISION, Code.QUOTA_RESERVED), "unknown"),
}


@dataclass(frozen=True)
class Owner:
    kind: str
    name: str


@dataclass(frozen=True)
class Evidence:
    code: str
    source: str | None
    name: str | None
    reason: str | None
    message: str | None
    since: str | None
    stale: bool


@dataclass(frozen=True)
class QueueHead:
    namespace: str
    name: str
    code: str
    cause: str | None
    summary: str


@dataclass(frozen=True)
class Preemptor:
    namespace: str
    name: str
    cluster_queue: str | None


@dataclass(frozen=True)
class Usage:
    accelerators: int
    idle: int
    idle_since: str | None
    # From 0 to 1, of those that are measured.
    utilization: float
    measured: int

    def __str__(self) -> str:
        unknown = self.accelerators - self.measured
        parts = (f"{self.idle} of {self.accelerators} idle", self.idle), (f"{unknown} not measured", unknown)
        return ", ".join([f"{self.utilization:.0%} utilization", *(text for text, count in parts if count)])


@dataclass(frozen=True)
class Holder:
    namespace: str
    name: str
    cluster_queue: str
    resource: str
    # In base units.
    amount: float
    since: str
    borrowed: bool
    usage: Usage | None = None


@dataclass(frozen=True)
class FailureRow:
    reason: str
    blame: str
    pod: str | None
    container: str | None
    node: str | None
    exit_code: int | None
    at: str | None
    hint: str | None


@dataclass(frozen=True)
class TimelineStep:
    at: str
    step: str
    summary: str
    # A wait's code, cause or detail, an eviction's reason, or the outcome.
    reason: str | None = None
    # How long a wait or a run lasted.
    seconds: int | None = None


@dataclass(frozen=True)
class Observed:
    object: Subject
    reason: str
    message: str
    since: str | None
    count: int
    # How many objects of that kind say the same.
    objects: int = 1


@dataclass(frozen=True)
class Row:
    """What is absent is None. Times are RFC 3339."""

    namespace: str
    name: str
    uid: str | None
    owner: Owner | None
    local_queue: str | None
    cluster_queue: str | None
    phase: str
    code: str
    cause: str | None
    attention: str
    since: str | None
    deadline: str | None
    stale: bool
    resource: str | None
    outcome: str | None
    priority: int | None
    position: int | None
    requeue_count: int | None
    awaiting_admission: bool
    concurrent_parent: bool
    decision: str
    primary_condition: str | None
    inactive: Evidence | None
    blocker: Evidence | None
    disruption: Evidence | None
    summary: str
    advice: str
    # The Workload that it waits behind, where that is its cause.
    head: QueueHead | None
    # The worst of `troubles`.
    trouble: str | None = None
    troubles: tuple[str, ...] = ()
    # Shell commands that confirm or fix it.
    commands: tuple[str, ...] = ()
    detail: str | None = None
    kind: str = WORKLOAD
    preempted_by: Preemptor | None = None
    start: Start | None = None
    # Only in the answer about one job.
    holders: tuple[Holder, ...] | None = None
    holders_total: int | None = None
    # In base units: cores, bytes, devices.
    requests: dict[str, float] = field(default_factory=dict)
    pods: Pods | None = None
    # By reason.
    evictions: dict[str, int] = field(default_factory=dict)
    failure: FailureRow | None = None
    # Only in the answer about one job.
    timeline: tuple[TimelineStep, ...] | None = None
    # The likeliest cause first.
    observations: tuple[Observed, ...] = ()
    usage: Usage | None = None

    @property
    def evidence(self) -> dict[str, Evidence]:
        facts = {"inactive": self.inactive, "blocker": self.blocker, "disruption": self.disruption}
        return {role: fact for role, fact in facts.items() if fact and fact.source}


def explanation_of(
    scheduler: SchedulerResult, job: Job, verdict: Verdict, quoting: bool = True
) -> Explanation:
    if not (verdict.code is Code.UNRECOGNIZED and scheduler.bugs.has(scheduler.jobs, job)):
        with scheduler.jobs.problems.describing(job.name, job.namespace):
            return shown_explanation(scheduler.explain(job, verdict, quoting))
    return UNEXPLAINED


def shown_explanation(explanation: Explanation) -> Explanation:
    return explanation._replace(summary=shown(explanation.summary), advice=shown(explanation.advice))


def make_row(result: Result, job: Job, with_position: bool = True) -> Row:
    """A queue position costs a sort of the queue, once for each Result."""
    scheduler = result.of_kind(job.kind)
    diagnosis, verdict = job.diagnosis, scheduler.verdict_of(job)
    explanation, head = explanation_of(scheduler, job, verdict), scheduler.head(verdict)
    summary = explanation.summary
    if with_position and scheduler.waiters:
        with scheduler.jobs.problems.describing(job.name, job.namespace):
            summary = f"{summary} {shown(scheduler.if_idle_gpus_were_freed(job))}".rstrip()
    troubles = tuple(trouble.value for trouble in result.troubles_of(job))
    return Row(
        namespace=job.namespace,
        name=job.name,
        uid=job.uid or None,
        owner=Owner(job.owner_kind, job.owner_name) if job.owner_name else None,
        local_queue=verdict.local_queue or None,
        cluster_queue=verdict.cluster_queue or None,
        phase=verdict.phase.value,
        code=verdict.code.value,
        cause=verdict.cause.value if verdict.cause else None,
        attention=verdict.attention.value,
        since=_time(diagnosis.since),
        deadline=_time(diagnosis.deadline),
        stale=diagnosis.stale,
        resource=diagnosis.resource,
        outcome=diagnosis.outcome,
        priority=scheduler.priority(job),
        position=scheduler.position(job) if with_position else None,
        requeue_count=diagnosis.requeue_count or None,
        awaiting_admission=diagnosis.awaiting_admission,
        concurrent_parent=diagnosis.concurrent_parent,
        decision=_DECISIONS.get(verdict.code, "unsatisfied"),
        primary_condition=diagnosis.evidence.name if diagnosis.evidence.source == "condition" else None,
        inactive=_evidence(diagnosis.inactive),
        blocker=_evidence(diagnosis.blocker),
        disruption=_evidence(diagnosis.disruption),
        summary=summary,
        advice=explanation.advice,
        head=_head(scheduler, head) if head else None,
        trouble=troubles[0] if troubles else None,
        troubles=troubles,
        commands=explanation.commands,
        detail=verdict.detail.value if verdict.detail else None,
        kind=job.kind,
        preempted_by=_preemptor(scheduler, job),
        requests={name: _in_base_units(amount) for name, amount in job.requests},
        pods=_pods(scheduler.pods(job)),
        evictions=dict(diagnosis.evictions),
        failure=_failure(scheduler, job),
        observations=_observations_of(scheduler, job, verdict),
        usage=_usage(scheduler.uses.get(job)),
    )


def full_row(result: Result, job: Job, with_holders: bool = False) -> Row:
    """With its start. The first of each tree of cohorts costs a replay of its queues."""
    scheduler, row = result.of_kind(job.kind), make_row(result, job)
    with scheduler.jobs.problems.describing(job.name, job.namespace):
        if with_holders:
            row = replace(row, timeline=_timeline(result, job))
        if with_holders and (holders := scheduler.holders(job)) is not None:
            largest = holder_rows(scheduler, holders[:MOST_HOLDERS])
            row = replace(row, holders=largest, holders_total=len(holders))
        if outlook := scheduler.outlook(job):
            row = replace(
                row, start=outlook.start(result.now), summary=f"{row.summary} {shown(outlook.sentence)}"
            )
    return row


def holder_rows(scheduler: SchedulerResult, holders: Iterable[Holding]) -> tuple[Holder, ...]:
    return tuple(_holder(each, scheduler.uses.get(each.job)) for each in holders)


def failure_row(failure: Failure) -> FailureRow:
    where, hint = (failure.pod, failure.container, failure.node), failure.hint.value if failure.hint else None
    return FailureRow(
        failure.reason.value, failure.blame.value, *where, failure.exit_code, _time(failure.at), hint
    )


def _failure(scheduler: SchedulerResult, job: Job) -> FailureRow | None:
    if job.diagnosis.outcome == FAILED:
        with scheduler.jobs.problems.describing(job.name, job.namespace):
            return failure_row(failure) if (failure := scheduler.failure(job)) else None
    return None


def _timeline(result: Result, job: Job) -> tuple[TimelineStep, ...]:
    scheduler, own = result.of_kind(job.kind), job.diagnosis
    if own.phase is FINISHED:
        at = own.evidence.since or own.since or int(result.now)
        told = tell_to_the_end(
            result.timelines.of(job, at), scheduler, at, own.outcome, scheduler.failure(job)
        )
    else:
        told = tell(result.timelines.up_to_now(job, scheduler), scheduler, int(result.now), over=False)
    return tuple(
        TimelineStep(format_time(each.at), each.step, shown(each.summary), each.reason or None, each.seconds)
        for each in told
    )


def _observations_of(scheduler: SchedulerResult, job: Job, verdict: Verdict) -> tuple[Observed, ...]:
    with scheduler.jobs.problems.describing(job.name, job.namespace):
        return _observed(scheduler.observations(job, verdict))
    return ()


def _observed(observations: Iterable[Observation]) -> tuple[Observed, ...]:
    return tuple(
        Observed(each.object, each.reason, shown(each.text), _time(each.since), each.count, each.objects)
        for each in observations
    )


def _preemptor(scheduler: SchedulerResult, job: Job) -> Preemptor | None:
    other = scheduler.preemptor(job)
    return (
        Preemptor(other.namespace, other.name, scheduler.verdict_of(other).cluster_queue or None)
        if other
        else None
    )


def _pods(pods: Pods | None) -> Pods | None:
    if pods is None:
        return None
    waiting = (
        pod if _ABOUT_ITS_OWN_SPEC.search(pod.reason) else replace(pod, message=shown_message(pod.message))
        for pod in pods.not_running
    )
    return replace(pods, not_running=tuple(waiting))


def _in_base_units(amount: int) -> float:
    return amount / MILLI if amount % MILLI else amount // MILLI


def _usage(use: JobUse | None) -> Usage | None:
    if use is None:
        return None
    held, idle, measured = (amount // MILLI for amount in (use.held, use.total_idle, use.measured))
    return Usage(held, idle, _time(use.idle_since), round(use.utilization, 4), measured)


def _holder(held: Holding, use: JobUse | None) -> Holder:
    amount = _in_base_units(held.amount)
    since = format_time(held.since)
    return Holder(
        held.job.namespace,
        held.job.name,
        held.cluster_queue,
        held.resource,
        amount,
        since,
        held.borrowed,
        _usage(use),
    )


@dataclass(frozen=True)
class UnqueuedRow:
    namespace: str
    kind: str
    name: str
    detail: str
    attention: str
    since: str | None
    summary: str
    advice: str
    commands: tuple[str, ...]
    observations: tuple[Observed, ...] = ()


def unqueued_rows(result: Result, namespaces: Collection[str] | None) -> list[UnqueuedRow]:
    """Oldest first."""
    jobs = result.kueue.unqueued.overdue
    return [
        make_unqueued_row(result, job)
        for job in jobs
        if namespaces is None or job.subject.namespace in namespaces
    ]


def make_unqueued_row(result: Result, job: Unqueued) -> UnqueuedRow:
    subject = job.subject
    explanation, observations = result.kueue.observe_unqueued(job)
    facts = job.detail.value, job.attention.value, _time(job.since)
    return UnqueuedRow(
        subject.namespace or "",
        subject.kind,
        subject.name,
        *facts,
        *shown_explanation(explanation),
        _observed(observations),
    )


def _time(seconds: float | None) -> str | None:
    return format_time(seconds) if seconds else None


def _head(scheduler: SchedulerResult, job: Job) -> QueueHead:
    verdict = scheduler.verdict_of(job)
    cause = verdict.cause.value if verdict.cause else None
    return QueueHead(
        job.namespace, job.name, verdict.code.value, cause, explanation_of(scheduler, job, verdict).summary
    )


def _evidence(fact: Fact | None) -> Evidence | None:
    if fact is None:
        return None
    since = _time(fact.since)
    return Evidence(
        fact.code.value, fact.source, fact.name, fact.reason, shown_message(fact.message), since, fact.stale
    )
