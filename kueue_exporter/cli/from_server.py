"""`explain`, `wait` and `check`, by way of a running exporter."""

import asyncio
import time
from collections.abc import Callable, Collection

import msgspec
from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import answers
from kueue_exporter.cli.remote import Refused, Remote
from kueue_exporter.model.checks import CheckedJob, UnjudgedJob
from kueue_exporter.one_job.wait_progress import Goal, WaitProgress, WaitResult
from kueue_exporter.present.incidents import WorstIncidents
from kueue_exporter.present.lookup import (
    GoneJob,
    LastAdmission,
    WorkloadState,
    nothing_for,
    target_to_wait_for,
)
from kueue_exporter.present.queries import NEEDS_A_LOOK, Target
from kueue_exporter.present.rows import Row, UnqueuedRow

_LONGEST_PAUSE_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 1
_FAILURES_BEFORE_GIVING_UP = 3


class _Explained(msgspec.Struct):
    incidents: WorstIncidents
    unqueued: list[UnqueuedRow]
    notes: list[str]
    rows: list[Row] = []
    why_none: str = ""
    # Only where the history was searched.
    complete_since: str = ""
    history_problem: str | None = None


class _Page(msgspec.Struct):
    workloads: list[Row] = []
    pod_groups: list[Row] = []
    next: str = ""


class _Look(msgspec.Struct):
    problem: str | None
    workload: WorkloadState | None = None
    unqueued: list[UnqueuedRow] = []
    why_none: str = ""
    gone: GoneJob | None = None
    admission: LastAdmission | None = None


class Checked(msgspec.Struct):
    jobs: list[CheckedJob]
    unjudged: list[UnjudgedJob]
    notes: list[str]


class _CheckAnswer(msgspec.Struct):
    checked: Checked
    notes: list[str]


async def explain(
    remote: Remote, name: str | None, namespace: str | None, include_healthy: bool, output: str
) -> list[str]:
    """Prints the answer, and returns the notes."""
    async with remote:
        found = await remote.ask("explain", {"name": name, "namespace": namespace}, _Explained)
        if found.complete_since:
            gone = "It is no longer in the cluster. " if found.rows else ""
            found.notes.append(f"{gone}The history is complete since {found.complete_since}.")
            found.notes += filter(None, [found.history_problem])
        if not name:
            rows = await _all_rows(remote, "workloads", namespace, include_healthy)
            try:
                rows += await _all_rows(remote, "podgroups", namespace, include_healthy)
            except Refused as refusal:
                # KAI is turned off, or the notes say why it cannot be seen.
                if refusal.status not in (404, 503):
                    raise
            answers.print_all(rows, found.incidents, found.unqueued, namespace, include_healthy, output)
        elif found.rows or found.unqueued:
            answers.print_one(found.rows, found.incidents.worst, found.unqueued, output, time.time())
        else:
            raise ExporterError(
                " ".join(
                    [
                        nothing_for(Target.parse(name), namespace, found.why_none),
                        *(f"({note})" for note in found.notes),
                    ]
                )
            )
    return found.notes


async def _all_rows(remote: Remote, route: str, namespace: str | None, include_healthy: bool) -> list[Row]:
    query = {"namespace": namespace, "attention": None if include_healthy else ",".join(NEEDS_A_LOOK)}
    rows: list[Row] = []
    while True:
        page = await remote.ask(route, query, _Page)
        rows += page.workloads + page.pod_groups
        if not page.next:
            return rows
        query["after"] = URL(page.next).query["after"]


async def wait(
    remote: Remote,
    name: str,
    namespace: str,
    timeout: float,
    fail_fast: bool,
    goal: Goal,
    show: Callable[[str], None],
) -> WaitResult:
    progress = WaitProgress(target_to_wait_for(name), namespace, timeout, fail_fast, goal)
    look, failures = None, 0
    async with remote:
        while True:
            try:
                uid = progress.last_seen.uid if progress.last_seen else None
                look = await remote.ask_once(
                    "wait", {"name": name, "namespace": namespace, "uid": uid}, _Look
                )
            except Refused as refusal:
                # A crowded exporter is there, and worth waiting for.
                failures += refusal.retry_after is None
                never_answered = look is None and (
                    failures >= _FAILURES_BEFORE_GIVING_UP or progress.overdue()
                )
                if never_answered or not refusal.passing:
                    raise
                look = look and _Look(str(refusal), why_none=look.why_none)
                if not progress.overdue():
                    await asyncio.sleep(min(refusal.retry_after or 0, _LONGEST_PAUSE_SECONDS))
            else:
                results = (
                    progress.see(look.workload, not look.problem, look.gone),
                    progress.see_admission(look.admission),
                    *map(progress.see_unqueued, look.unqueued),
                )
                if result := next(filter(None, results), None):
                    return result
                show(look.workload.row.summary if look.workload else f"There is no Workload for {name} yet.")
            if look and progress.overdue():
                return progress.timed_out(look.why_none, look.problem)
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


async def check(remote: Remote, body: object, namespaces: Collection[str]) -> Checked:
    async with remote:
        answer = await remote.ask("check", {"namespace": ",".join(namespaces)}, _CheckAnswer, body)
    answer.checked.notes += answer.notes
    return answer.checked
