"""When a wait for a job is over, and how it ended."""

import time
from dataclasses import dataclass
from typing import Literal

from kueue_exporter.model.codes import FINISHED, Code
from kueue_exporter.present.lookup import WorkloadState
from kueue_exporter.present.queries import Target
from kueue_exporter.present.rows import Row, UnqueuedRow

Outcome = Literal["admitted", "timed_out", "deleted", "finished", "action_needed"]

# A queue that is created together with its job looks missing for a moment.
_ACTION_NEEDED_SECONDS = 5
# When a job's spec changes, Kueue deletes its Workload and makes another.
_REPLACEMENT_SECONDS = 2


@dataclass(frozen=True)
class WaitResult:
    outcome: Outcome
    # One sentence that says what happened and why.
    message: str
    # As it was last seen. None if it never existed.
    workload: Row | None

    @property
    def admitted(self) -> bool:
        return self.outcome == "admitted"


class WaitProgress:
    """Tells from each look at a job whether the wait is over."""

    def __init__(self, target: Target, namespace: str, timeout: float, fail_fast: bool) -> None:
        self.last_seen: Row | None = None
        self.current = True
        self.target = target
        self.namespace = namespace
        self.timeout = timeout
        self.fail_fast = fail_fast
        self._started = time.monotonic()
        self._gone_since: float | None = None
        self._troubled_since: float | None = None

    def see(self, state: WorkloadState | None, current: bool) -> WaitResult | None:
        now, self.current = time.monotonic(), current
        row = self.last_seen = state.row if state else self.last_seen
        if row is None:
            return None
        label = f"Workload {row.namespace}/{row.name}"
        if state and row.phase == FINISHED:
            if state.was_admitted:
                return WaitResult("admitted", f"{label} was admitted and has finished.", row)
            return WaitResult("finished", f"{label} finished without being admitted.", row)
        if state is None or state.deleting:
            self._gone_since = self._gone_since or now
            for_good = row.name == self.target.name or now - self._gone_since >= _REPLACEMENT_SECONDS
            return WaitResult("deleted", f"{label} was deleted.", row) if for_good or self.overdue() else None
        if row.code == Code.ADMITTED:
            return WaitResult("admitted", f"{label} is admitted.", row)
        self._gone_since = None
        self._troubled_since = (self._troubled_since or now) if state.never_starts and current else None
        if self.fail_fast and now - (self._troubled_since or now) >= _ACTION_NEEDED_SECONDS:
            return WaitResult(
                "action_needed", f"{label} will not be admitted as things stand. {row.summary}", row
            )
        return None

    def see_unqueued(self, row: UnqueuedRow) -> WaitResult | None:
        if not (self.target.names(row.kind, row.name) and self.fail_fast) or self.last_seen:
            return None
        message = f"{row.kind} {row.namespace}/{row.name} will not be admitted. {row.summary}"
        return WaitResult("action_needed", message, None)

    def overdue(self) -> bool:
        return time.monotonic() - self._started >= self.timeout

    def timed_out(self, why_none: str | None, problem: str | None) -> WaitResult:
        why = f"There is no Workload for {self.target} in namespace {self.namespace}."
        if row := self.last_seen:
            why = f"{row.namespace}/{row.name} still waits ({row.cause or row.code}). {row.summary}"
        elif why_none:
            why += f" {why_none}"
        stale = f" This may be out of date: {problem}" if problem else ""
        return WaitResult("timed_out", f"Timed out after {self.timeout:g} s. {why}{stale}", row)
