"""A job that has ended, as people and scripts see it."""

from dataclasses import dataclass, replace

from kueue_exporter.base.times import format_time
from kueue_exporter.history.archive import Found
from kueue_exporter.history.database import Query
from kueue_exporter.history.record import Record, Sentence, StoredFailure, restored
from kueue_exporter.history.recorder import History
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Attention, Code, Phase
from kueue_exporter.model.failure import DELETED, FAILED, SUCCEEDED, UNKNOWN
from kueue_exporter.present.queries import Target
from kueue_exporter.present.rows import FailureRow, Owner, Row, TimelineStep
from kueue_exporter.present.viewer import shown

OUTCOMES = (SUCCEEDED, FAILED, DELETED, UNKNOWN)
# The latest that have a name. Others of that name may be of another kind, or in another namespace.
_NAMESAKES_READ = 100


@dataclass(frozen=True)
class EndedRow(Row):
    """`since` is when it ended."""

    # Both are None where nothing says when it was admitted.
    waited_seconds: int | None = 0
    # From each admission to the next eviction, or to its end.
    ran_seconds: int | None = 0
    gpu_hours: float = 0
    idle_gpu_hours: float | None = None
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class HistoryPage:
    jobs: list[EndedRow]
    complete_since: str
    # Why jobs may be missing.
    problem: str | None = None
    next: str | None = None


def page_of(found: Found, next_page: str | None = None) -> HistoryPage:
    rows = list(map(ended_row, found.records))
    return HistoryPage(rows, format_time(found.complete_since), found.problem, next_page)


def ended_row(record: Record) -> EndedRow:
    absent = ("cause", "deadline", "resource", "position", "requeue_count", "primary_condition", "head")
    return EndedRow(
        **dict.fromkeys((*absent, "inactive", "blocker", "disruption")),  # type: ignore[arg-type]
        kind=record.kind,
        namespace=record.namespace,
        name=record.name,
        uid=record.uid or None,
        owner=Owner(*record.owner) if record.owner else None,
        local_queue=record.local_queue or None,
        cluster_queue=record.cluster_queue or None,
        phase=Phase.FINISHED.value,
        code=Code.FINISHED.value,
        attention=Attention.NONE.value,
        since=format_time(record.ended),
        stale=False,
        outcome=record.outcome,
        priority=record.priority,
        awaiting_admission=False,
        concurrent_parent=False,
        decision="satisfied",
        summary=_shown(record.summary),
        advice=_shown(record.advice),
        commands=record.commands,
        requests={
            name: amount / MILLI if amount % MILLI else amount // MILLI
            for name, amount in record.requests.items()
        },
        evictions=record.evictions,
        failure=_failure(record.failure) if record.failure else None,
        timeline=tuple(
            TimelineStep(
                format_time(step.at), step.step, _shown(step.summary), step.reason or None, step.seconds
            )
            for step in record.timeline
        ),
        waited_seconds=record.waited_seconds,
        ran_seconds=record.ran_seconds,
        gpu_hours=record.gpu_hours,
        idle_gpu_hours=record.idle_gpu_hours,
        nodes=record.nodes,
    )


def find_ended(history: History, target: Target, namespaces: frozenset[str] | None) -> Found:
    """In each namespace, the last to end of the jobs that the target can mean."""
    found = history.find(Query(namespaces, name=target.name, limit=_NAMESAKES_READ))
    latest = {record.namespace: record for record in reversed(found.records) if _means(target, record)}
    return found._replace(records=[latest[namespace] for namespace in sorted(latest)])


def not_recorded(found: Found) -> str:
    return (
        f"None has ended since {format_time(found.complete_since)}, as far back as the history is complete."
    )


def as_recorded(history: History, row: Row) -> Row:
    """A finished job that the cluster still holds. Its record may know more, since Pods get deleted."""
    if row.phase != Phase.FINISHED:
        return row
    records = find_ended(history, Target(None, row.name, row.kind), frozenset({row.namespace})).records
    return _with_record(row, records[0] if records else None)


def as_replayed(records: list[Record], rows: list[Row], target: Target, namespace: str | None) -> list[Row]:
    """The finished rows, with what their records add. Without rows, the last to finish in each namespace."""
    meant = [each for each in records if namespace in (None, each.namespace) and _means(target, each)]
    meant.sort(key=lambda record: record.ended)
    if rows:
        by_name = {(each.kind, each.namespace, each.name): each for each in meant}
        return [_with_record(row, by_name.get((row.kind, row.namespace, row.name))) for row in rows]
    latest = {each.namespace: each for each in meant}
    return [ended_row(latest[each]) for each in sorted(latest) if latest[each].outcome != DELETED]


def _with_record(row: Row, record: Record | None) -> Row:
    if record is None or record.uid != (row.uid or ""):
        return row
    ended = ended_row(record)
    if ended.failure and not (row.failure and row.failure.pod):
        row = replace(row, failure=ended.failure, summary=ended.summary, advice=ended.advice)
    return replace(row, timeline=ended.timeline)


def _means(target: Target, record: Record) -> bool:
    own = target.name == record.name and target.owner_kind is None and target.job_kind in (None, record.kind)
    return own or any(target.names(*each) for each in filter(None, (record.owner, *record.relatives)))


def _shown(sentence: Sentence) -> str:
    return shown(restored(sentence))


def _failure(failure: StoredFailure) -> FailureRow:
    where, at = (
        (failure.pod, failure.container, failure.node),
        format_time(failure.at) if failure.at else None,
    )
    return FailureRow(failure.reason, failure.blame, *where, failure.exit_code, at, failure.hint)
