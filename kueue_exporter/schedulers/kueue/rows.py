"""One Workload as people and scripts see it."""

from dataclasses import dataclass

from kueue_exporter.base.times import format_time
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.record import Record
from kueue_exporter.schedulers.kueue.state import State
from kueue_exporter.schedulers.kueue.summary import summary_and_advice
from kueue_exporter.schedulers.kueue.verdict import Fact
from kueue_exporter.schedulers.kueue.view import View, group_of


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
    # The Workload that it stands behind, where that is its cause.
    head: QueueHead | None

    @property
    def evidence(self) -> dict[str, Evidence]:
        facts = {"inactive": self.inactive, "blocker": self.blocker, "disruption": self.disruption}
        return {role: fact for role, fact in facts.items() if fact and fact.source}


def make_row(state: State, view: View, record: Record, with_position: bool = True) -> Row:
    """A position costs a sort of the queue's line, once for each view."""
    verdict = record.verdict
    key = view.key_of(group_of(record))
    behind = key.cause in (Cause.BEHIND_BLOCKED_HEAD, Cause.BEHIND_WAITING_HEAD)
    head = view.heads[key.cluster_queue] if behind else None
    summary, advice = summary_and_advice(state, record, key, head)
    return Row(
        namespace=record.namespace,
        name=record.name,
        uid=record.uid or None,
        owner=Owner(record.situation.owner_kind, record.owner_name) if record.owner_name else None,
        local_queue=key.local_queue or None,
        cluster_queue=key.cluster_queue or None,
        phase=key.phase.value,
        code=key.code.value,
        cause=key.cause.value if key.cause else None,
        attention=key.attention.value,
        since=_time(record.since),
        deadline=_time(record.deadline),
        stale=verdict.stale,
        resource=verdict.resource,
        outcome=verdict.outcome,
        priority=record.priority,
        position=view.position(record) if with_position else None,
        requeue_count=record.situation.requeue_count or None,
        awaiting_admission=verdict.awaiting_admission,
        concurrent_parent=verdict.concurrent_parent,
        decision=verdict.decision,
        primary_condition=verdict.primary_condition,
        inactive=_evidence(verdict.inactive, record.hindered_since),
        blocker=_evidence(verdict.blocker, record.hindered_since),
        disruption=_evidence(verdict.disruption, record.disrupted_since),
        summary=summary,
        advice=advice,
        head=_head(make_row(state, view, head.record, with_position=False)) if head else None,
    )


def _time(seconds: float | None) -> str | None:
    return format_time(seconds) if seconds else None


def _head(row: Row) -> QueueHead:
    return QueueHead(row.namespace, row.name, row.code, row.cause, row.summary)


def _evidence(fact: Fact | None, began: int | None) -> Evidence | None:
    if fact is None:
        return None
    since = _time(began)
    return Evidence(fact.code.value, fact.source, fact.name, fact.reason, fact.message, since, fact.stale)
