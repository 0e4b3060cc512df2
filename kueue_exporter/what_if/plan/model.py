"""The answer of `plan`, as its JSON has it."""

from dataclasses import dataclass
from enum import StrEnum, auto

from kueue_exporter.model.findings import Subject
from kueue_exporter.present.incidents import IncidentRow
from kueue_exporter.present.rows import Owner


class Effect(StrEnum):
    """Worst first."""

    EVICTED = auto()
    LOSES_QUEUE = auto()
    NEVER_FITS = auto()
    STOPPED = auto()
    STARTS = auto()
    CAN_FIT = auto()


class Action(StrEnum):
    CREATE = auto()
    UPDATE = auto()
    REPLACE = auto()
    DELETE = auto()


@dataclass(frozen=True)
class ChangedField:
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class ChangedObject:
    action: Action
    subject: Subject
    fields: tuple[ChangedField, ...] = ()
    # Why, where no manifest names the object.
    reason: str | None = None


@dataclass(frozen=True)
class Limits:
    """Quantities, or "unlimited"."""

    quota: str
    # The most that it could use if nothing else ran. None where that is not known.
    ceiling: str | None


@dataclass(frozen=True)
class ChangedQuota:
    # KAI has none.
    flavor: str | None
    resource: str
    before: Limits | None
    after: Limits | None
    in_use: str | None
    # By the flavor's usable nodes, to all queues together.
    offered: str | None


@dataclass(frozen=True)
class ChangedQueue:
    kind: str
    name: str
    quotas: tuple[ChangedQuota, ...]


@dataclass(frozen=True, slots=True)
class AffectedJob:
    kind: str
    namespace: str
    name: str
    owner: Owner | None
    cluster_queue: str | None
    effect: Effect
    summary: str
    # False also where it was stranded already, for another reason.
    harmed: bool


@dataclass(frozen=True)
class Mistake:
    subject: Subject
    summary: str
    advice: str


@dataclass(frozen=True)
class Plan:
    harm: bool
    changes: list[ChangedObject]
    queues: list[ChangedQueue]
    incidents: list[IncidentRow]
    resolved: list[IncidentRow]
    jobs: list[AffectedJob]
    warnings: list[Mistake]
    # Sentences on what could not be checked.
    unchecked: list[str]
