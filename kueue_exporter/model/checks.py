"""Whether a job would start, asked before it is submitted."""

from dataclasses import dataclass
from enum import StrEnum, auto

from kueue_exporter.model.starts import Start


class Outcome(StrEnum):
    FITS_NOW = auto()
    WAITS = auto()
    NO_NODE_FITS = auto()
    # Not until someone changes the job or its queues.
    NEVER = auto()


WOULD_NOT_START = (Outcome.NO_NODE_FITS, Outcome.NEVER)


@dataclass(frozen=True)
class CheckedJob:
    namespace: str
    kind: str
    name: str
    outcome: Outcome
    summary: str
    advice: str
    start: Start | None = None


@dataclass(frozen=True)
class UnjudgedJob:
    namespace: str
    kind: str
    name: str
    # Names the kind, the field or the source that stands in the way.
    reason: str
