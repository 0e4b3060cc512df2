"""One job as people and scripts see it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from kueue_exporter.base.times import Clock, format_time
from kueue_exporter.core.codes import Code
from kueue_exporter.core.job import WORKLOAD, Fact, Holding, Job
from kueue_exporter.core.job_clocks import current_troubles
from kueue_exporter.core.scheduler import Pods, Unqueued, View
from kueue_exporter.core.starts import Start
from kueue_exporter.kube.quantity import MILLI

_DECISIONS = {
    **dict.fromkeys((Code.ADMITTED, Code.FINISHED), "satisfied"),
    **dict.fromkeys((Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE, Code.ON_HOLD), "held"),
    **dict.fromkeys((Code.ADMISSION_GATED, Code.PREEMPTION_GATED), "held"),
    **dict.fromkeys((Code.DEACTIVATION_PENDING, Code.NO_DECISION, Code.QUOTA_RESERVED), "unknown"),
}
# One thread, so that however many people ask, the event loop keeps its share of the interpreter.
_ESTIMATING = ThreadPoolExecutor(1, "estimates")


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
class Holder:
    namespace: str
    name: str
    cluster_queue: str
    resource: str
    # In base units.
    amount: float
    since: str
    borrowed: bool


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
    # In base units: cores, bytes, devices.
    requests: dict[str, float] = field(default_factory=dict)
    pods: Pods | None = None
    # By reason.
    evictions: dict[str, int] = field(default_factory=dict)

    @property
    def evidence(self) -> dict[str, Evidence]:
        facts = {"inactive": self.inactive, "blocker": self.blocker, "disruption": self.disruption}
        return {role: fact for role, fact in facts.items() if fact and fact.source}


def make_row(view: View, job: Job, with_position: bool = True) -> Row:
    """A queue position costs a sort of the queue, once for each view."""
    diagnosis, key = job.diagnosis, view.key_of(job)
    explanation, head = view.explain(job, key), view.head(key)
    troubles = tuple(trouble.value for trouble in current_troubles(view, job, key, Clock.now()))
    return Row(
        namespace=job.namespace,
        name=job.name,
        uid=job.uid or None,
        owner=Owner(job.owner_kind, job.owner_name) if job.owner_name else None,
        local_queue=key.local_queue or None,
        cluster_queue=key.cluster_queue or None,
        phase=key.phase.value,
        code=key.code.value,
        cause=key.cause.value if key.cause else None,
        attention=key.attention.value,
        since=_time(diagnosis.since),
        deadline=_time(diagnosis.deadline),
        stale=diagnosis.stale,
        resource=diagnosis.resource,
        outcome=diagnosis.outcome,
        priority=job.priority,
        position=view.position(job) if with_position else None,
        requeue_count=diagnosis.requeue_count or None,
        awaiting_admission=diagnosis.awaiting_admission,
        concurrent_parent=diagnosis.concurrent_parent,
        decision=_DECISIONS.get(key.code, "unsatisfied"),
        primary_condition=diagnosis.evidence.name if diagnosis.evidence.source == "condition" else None,
        inactive=_evidence(diagnosis.inactive),
        blocker=_evidence(diagnosis.blocker),
        disruption=_evidence(diagnosis.disruption),
        summary=explanation.summary,
        advice=explanation.advice,
        head=_head(view, head) if head else None,
        trouble=troubles[0] if troubles else None,
        troubles=troubles,
        commands=explanation.commands,
        detail=key.detail.value if key.detail else None,
        kind=job.kind,
        preempted_by=_preemptor(view, job),
        requests={name: _in_base_units(amount) for name, amount in job.requests},
        pods=view.pods(job),
        evictions=dict(diagnosis.evictions),
    )


def prepare_rows(view: View, jobs: Sequence[Job], with_holders: bool = False) -> Callable[[], list[Row]]:
    """Rows with their start. The function does the long work, and may run in another thread."""
    now = Clock.now()
    rows = [make_row(view, job) for job in jobs]
    outlooks = {}
    for index, job in enumerate(jobs):
        with view.describing(job):
            outlooks[index] = view.outlook(job, now)
            if with_holders and (holders := view.holders(job)) is not None:
                rows[index] = replace(rows[index], holders=tuple(map(_holder, holders)))

    def finish() -> list[Row]:
        for index, work in outlooks.items():
            if work:
                with view.describing(jobs[index]):
                    outlook, row = work(), rows[index]
                    rows[index] = replace(
                        row, start=outlook.start(now), summary=f"{row.summary} {outlook.sentence}"
                    )
        return rows

    return finish


def make_rows(view: View, jobs: Sequence[Job], with_holders: bool = False) -> Awaitable[list[Row]]:
    """`prepare_rows` for a server, which goes on answering meanwhile."""
    finish = prepare_rows(view, jobs, with_holders)
    return asyncio.get_running_loop().run_in_executor(_ESTIMATING, finish)


def _preemptor(view: View, job: Job) -> Preemptor | None:
    other = view.preemptor(job)
    return Preemptor(other.namespace, other.name, view.key_of(other).cluster_queue or None) if other else None


def _in_base_units(amount: int) -> float:
    return amount / MILLI if amount % MILLI else amount // MILLI


def _holder(held: Holding) -> Holder:
    amount = _in_base_units(held.amount)
    since = format_time(held.since)
    return Holder(
        held.job.namespace, held.job.name, held.cluster_queue, held.resource, amount, since, held.borrowed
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


def make_unqueued_row(job: Unqueued) -> UnqueuedRow:
    subject = job.subject
    facts = job.detail.value, job.attention.value, _time(job.since)
    return UnqueuedRow(subject.namespace or "", subject.kind, subject.name, *facts, *job.explanation)


def _time(seconds: float | None) -> str | None:
    return format_time(seconds) if seconds else None


def _head(view: View, job: Job) -> QueueHead:
    key = view.key_of(job)
    cause = key.cause.value if key.cause else None
    return QueueHead(job.namespace, job.name, key.code.value, cause, view.explain(job, key).summary)


def _evidence(fact: Fact | None) -> Evidence | None:
    if fact is None:
        return None
    since = _time(fact.since)
    return Evidence(fact.code.value, fact.source, fact.name, fact.reason, fact.message, since, fact.stale)
