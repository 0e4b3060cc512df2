"""The jobs that finish or go, noted as they change, since one can come and go between two evaluations."""

from collections import deque
from typing import NamedTuple

from kueue_exporter.base.times import Clock
from kueue_exporter.model.codes import FINISHED
from kueue_exporter.model.job import Job

# Evaluations are at most two minutes apart.
_MOST_KEPT, _SECONDS_KEPT = 20_000, 300


class Noted(NamedTuple):
    # Counted from 1. It is 0 for a job that had finished before the first list.
    number: int
    job: Job
    at: float


class ReportedEndings(NamedTuple):
    """How far `Result.ended` has come."""

    number: int = 0
    # The kind and the namespace of each first list whose finished jobs have been taken.
    lists: frozenset[tuple[str, str]] = frozenset()
    # Those that are not yet settled.
    held: tuple[Noted, ...] = ()


class EndingLog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._noted: deque[Noted] = deque(maxlen=_MOST_KEPT)
        self._number = 0

    def note(self, old: Job | None, new: Job | None) -> None:
        unfinished = old is not None and old.diagnosis.phase is not FINISHED
        replaced = old is not None and (new is None or new.uid != old.uid)
        if old and unfinished and replaced:
            self._add(old)
        if new and new.diagnosis.phase is FINISHED and (old is None or unfinished or replaced):
            self._add(new)

    def snapshot(self) -> tuple[Noted, ...]:
        """Each stays for a while, so that an evaluation that fails loses none."""
        noted, too_old = tuple(self._noted), self._clock() - _SECONDS_KEPT
        while self._noted and self._noted[0].at < too_old:
            self._noted.popleft()
        return noted

    def _add(self, job: Job) -> None:
        self._number += 1
        self._noted.append(Noted(self._number, job, self._clock()))
