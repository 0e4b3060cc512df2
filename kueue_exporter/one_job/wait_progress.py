"""When a wait for a job is over, and how it ended."""

import time
from dataclasses import dataclass, replace
from typing import Literal, get_args

from kueue_exporter.model.codes import FINISHED, Attention, Code
from kueue_exporter.model.failure import FAILED, SUCCEEDED
from kueue_exporter.present.lookup import GoneJob, LastAdmission, WorkloadState
from kueue_exporter.present.queries import Target
from kueue_exporter.present.rows import Row, UnqueuedRow

Goal = Literal["admitted", "running", "succeeded"]
Outcome = Literal[Goal, "timed_out", "deleted", "finished", "failed", "action_needed"]

# A queue that is created together with its job looks missing for a moment.
_ACTION_NEEDED_SECONDS = 5
# When a job's spec changes, Kueue deletes its Workload and makes another.
_REPLACEMENT_SECONDS = 2
# The watch of Pods may lag behind that of their Workload.
_SECONDS_FOR_THE_REASON = 2
# The cluster's times are whole seconds, on another clock.
_CLOCK_SLACK_SECONDS = 2
_TO_REACH = {"admitted": "be admitted", "running": "run", "succeeded": "succeed"}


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

    @property
    def reached(self) -> bool:
        """The job got as far as was asked, or further."""
        return self.outcome in get_args(Goal)


class WaitProgress:
    """Tells from each look at a job whether the wait is over."""

    def __init__(
        self, target: Target, namespace: str, timeout: float, fail_fast: bool, goal: Goal = "admitted"
    ) -> None:
        if goal not in get_args(Goal):
            raise ValueError(f"cannot wait until {goal!r}: choose among {', '.join(get_args(Goal))}")
        self.goal = goal
        self.last_seen: Row | None = None
        self.current = True
        self.target = target
        self.namespace = namespace
        self.timeout = timeout
        self.fail_fast = fail_fast
        self._started = time.monotonic()
        self._gone_since: float | None = None
        self._troubled_since: float | None = None
        self._failed_since: float | None = None
        self._first_admission_seen: int | None = None

    def see(
        self, state: WorkloadState | None, current: bool, gone: GoneJob | None = None
    ) -> WaitResult | None:
        now, self.current = time.monotonic(), current
        if gone and self.goal != "admitted" and self._is_of_this_wait(gone):
            return self._see_gone(gone)
        if gone and gone.was_admitted and self._is_of_this_wait(gone):
            message = f"Workload {self.namespace}/{gone.name} was admitted and has finished."
            return WaitResult("admitted", message, self.last_seen)
        row = self.last_seen = state.row if state else self.last_seen
        if row is None:
            return None
        label = f"Workload {row.namespace}/{row.name}"
        if self.goal != "admitted" and row.outcome:
            awaits = state is not None and state.awaits_its_pods
            return self._ended(row.name, row.outcome, f"{row.summary} {row.advice}", awaits)
        if state and row.phase == FINISHED and self.goal == "admitted":
            if state.was_admitted:
                return WaitResult("admitted", f"{label} was admitted and has finished.", row)
            return WaitResult("finished", f"{label} finished without being admitted.", row)
        if state is None or state.deleting or row.phase == FINISHED:
            self._gone_since = self._gone_since or now
            for_good = row.name == self.target.name or now - self._gone_since >= _REPLACEMENT_SECONDS
            if not (for_good or self.overdue()):
                return None
            if state and row.phase == FINISHED:
                return WaitResult("finished", f"{label} finished without succeeding. {row.summary}", row)
            return WaitResult("deleted", f"{label} was deleted.", row)
        if self.goal == "admitted" and row.code == Code.ADMITTED:
            return WaitResult("admitted", f"{label} is admitted.", row)
        if self.goal == "running" and state.running:
            return WaitResult("running", f"{label} is running.", row)
        if self.goal != "admitted" and row.code == Code.DEACTIVATED_BY_KUEUE:
            return WaitResult("failed", f"{label}: {row.summary} {row.advice}", row)
        self._gone_since = None
        stuck = row.attention == Attention.ACTION_NEEDED if row.code == Code.ADMITTED else state.never_starts
        self._troubled_since = (self._troubled_since or now) if stuck and current else None
        if self.fail_fast and now - (self._troubled_since or now) >= _ACTION_NEEDED_SECONDS:
            return WaitResult(
                "action_needed",
                f"{label} will not {_TO_REACH[self.goal]} as things stand. {row.summary}",
                row,
            )
        return None

    def see_admission(self, admission: LastAdmission | None) -> WaitResult | None:
        """For a wait that polls: one that came and went between two looks."""
        if self._first_admission_seen is None:
            self._first_admission_seen = admission.at if admission else 0
        if not (self.goal == "admitted" and admission and (row := self.last_seen)):
            return None
        recent = admission.seconds_ago <= time.monotonic() - self._started + _CLOCK_SLACK_SECONDS
        if not recent or admission.at <= self._first_admission_seen:
            return None
        return WaitResult(
            "admitted", f"Workload {row.namespace}/{row.name} was admitted, and no longer is.", row
        )

    def _is_of_this_wait(self, gone: GoneJob) -> bool:
        """And not an earlier job of the same name."""
        if self.last_seen:
            return gone.uid == self.last_seen.uid
        return gone.seconds_ago <= time.monotonic() - self._started

    def _see_gone(self, gone: GoneJob) -> WaitResult | None:
        if self.last_seen:
            self.last_seen = replace(
                self.last_seen,
                phase=FINISHED.value,
                code=Code.FINISHED.value,
                cause=None,
                detail=None,
                attention=Attention.NONE.value,
                outcome=gone.outcome,
                summary=gone.summary,
                advice=gone.advice,
                failure=gone.failure,
                commands=(),
                pods=None,
            )
        return self._ended(gone.name, gone.outcome, f"{gone.summary} {gone.advice}", gone.awaits_its_pods)

    def _ended(self, name: str, outcome: str, why: str, awaits_its_pods: bool) -> WaitResult | None:
        label, now = f"Workload {self.namespace}/{name}", time.monotonic()
        if outcome == SUCCEEDED:
            return WaitResult("succeeded", f"{label} has succeeded.", self.last_seen)
        self._failed_since = self._failed_since or now
        if awaits_its_pods and now - self._failed_since < _SECONDS_FOR_THE_REASON:
            return None
        return WaitResult("failed", f"{label}: {why}", self.last_seen)

    def see_unqueued(self, row: UnqueuedRow) -> WaitResult | None:
        if not (self.target.names(row.kind, row.name) and self.fail_fast) or self.last_seen:
            return None
        message = f"{row.kind} {row.namespace}/{row.name} will not be admitted. {row.summary}"
        return WaitResult("action_needed", message, None)

    @property
    def knows_it_failed(self) -> bool:
        return self._failed_since is not None

    def overdue(self) -> bool:
        """A job that has failed gets the time to tell why."""
        now = time.monotonic()
        telling = self._failed_since is not None and now - self._failed_since < _SECONDS_FOR_THE_REASON
        return now - self._started >= self.timeout and not telling

    def timed_out(self, why_none: str | None, problem: str | None) -> WaitResult:
        if (row := self.last_seen) and self._failed_since and row.outcome == FAILED:
            return WaitResult("failed", f"Workload {row.namespace}/{row.name}: {row.summary}", row)
        why = f"There is no Workload for {self.target} in namespace {self.namespace}."
        if row := self.last_seen:
            why = f"{row.namespace}/{row.name} still waits ({row.cause or row.code}). {row.summary}"
            if row.code == Code.ADMITTED:
                why = f"{row.namespace}/{row.name} has yet to {_TO_REACH[self.goal]}. {row.summary}"
                if self.goal == "running" and row.pods is None:
                    why += " Its Pods cannot be seen, so it may be running."
        elif why_none:
            why += f" {why_none}"
        stale = f" This may be out of date: {problem}" if problem else ""
        return WaitResult("timed_out", f"Timed out after {self.timeout:g} s. {why}{stale}", row)
