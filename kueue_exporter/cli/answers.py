"""What `explain` prints."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import counted
from kueue_exporter.cli import terminal
from kueue_exporter.cli.json_output import print_json_lists
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.model.codes import Phase
from kueue_exporter.model.failure import FAILED
from kueue_exporter.model.job import JSON_KEYS, POD_GROUP, WORKLOAD
from kueue_exporter.one_job.workloads import what_may_hide
from kueue_exporter.present.incidents import (
    IncidentRow,
    WorstIncidents,
    every_incident,
    incidents_about,
    incidents_in,
    worst_incidents,
)
from kueue_exporter.present.lookup import look_up, nothing_for, why_none
from kueue_exporter.present.queries import NEEDS_A_LOOK, Target, find_page, matching_groups
from kueue_exporter.present.rows import Row, UnqueuedRow, full_row, unqueued_rows

# By kind. There may be 100,000, so each is made when it is printed.
_Rows = Mapping[str, Iterable[Row]]


def about_one(
    result: Result,
    target: Target,
    namespace: str | None,
    output: str,
    events: Sequence[tuple[str, JsonObject]] = (),
) -> None:
    """`events` are those of a saved stream, which also tell of the jobs and Pods that it has deleted."""
    jobs, unqueued = look_up(result, target, namespace)
    rows = [full_row(result, job, with_holders=True) for job in jobs]
    is_over = not unqueued and all(row.phase == Phase.FINISHED for row in rows)
    if is_over and any(event_type == "DELETED" for event_type, _ in events):
        # They bring the daemon's engine with them, which few answers need.
        from kueue_exporter.history.replay import Replay
        from kueue_exporter.present.history import as_replayed

        rows = as_replayed(Replay(events, result.snapshot.settings).records(), rows, target, namespace)
    if not (rows or unqueued):
        unread = bool(result.of_kind(target.job_kind or WORKLOAD).jobs.unreadable)
        why = why_none(result, target, namespace) or what_may_hide(result.kueue, target)
        raise ExporterError(nothing_for(target, namespace, why, unread))
    incidents = worst_incidents(incidents_about(result, jobs)).worst if output == "json" else []
    print_one(rows, incidents, unqueued, output, result.now)


def print_one(
    rows: list[Row], incidents: list[IncidentRow], unqueued: list[UnqueuedRow], output: str, now: float
) -> None:
    if output == "json":
        _print_json(_by_kind(rows), incidents, unqueued)
    else:
        terminal.print_details(rows, now)
        terminal.print_unqueued_details(unqueued, now)


def about_all(result: Result, namespace: str | None, include_healthy: bool, output: str) -> None:
    filters = {"namespace": (namespace,)} if namespace else {}
    shown = filters | ({} if include_healthy else {"attention": NEEDS_A_LOOK})
    rows = {
        each.kind: map(partial(full_row, result), find_page(each, shown).jobs) for each in result.schedulers
    }
    namespaces = [namespace] if namespace else None
    incidents, unqueued = incidents_in(result, namespaces), unqueued_rows(result, namespaces)
    if output == "json":
        _print_json(rows, every_incident(incidents), unqueued)
    else:
        shared = sum(incident.count for incident in incidents if not incident.is_own)
        worst = worst_incidents(incidents, max(shared, terminal.FEWEST_INCIDENTS))
        _print_tables(rows, worst, unqueued, namespace, include_healthy, result.kueue.jobs.listed, result.now)
        if not include_healthy and (failed := _count_failed(result, filters)):
            click.echo(f"Note: {counted(failed, 'job')} failed. --all lists finished jobs too.", err=True)


def _count_failed(result: Result, filters: Mapping[str, Sequence[str]]) -> int:
    finished = matching_groups(result.schedulers, {**filters, "phase": (Phase.FINISHED,)})
    return sum(job.diagnosis.outcome == FAILED for _, group in finished for job in group.jobs)


def print_all(
    rows: list[Row],
    incidents: WorstIncidents,
    unqueued: list[UnqueuedRow],
    namespace: str | None,
    include_healthy: bool,
    output: str,
) -> None:
    if output == "json":
        _print_json(_by_kind(rows), incidents.worst, unqueued)
    else:
        _print_tables(_by_kind(rows), incidents, unqueued, namespace, include_healthy, True, time.time())


def _by_kind(rows: list[Row]) -> _Rows:
    return {kind: [row for row in rows if row.kind == kind] for kind in JSON_KEYS}


def _print_tables(
    rows: _Rows,
    incidents: WorstIncidents,
    unqueued: list[UnqueuedRow],
    namespace: str | None,
    include_healthy: bool,
    listed: bool,
    now: float,
) -> None:
    terminal.print_incidents(incidents, now)
    if not terminal.print_table(rows[WORKLOAD], namespace, now) and listed:
        within = _within(namespace)
        click.echo(
            f"There are no Workloads{within}." if include_healthy else f"No Workload{within} needs a look."
        )
    terminal.print_unqueued(unqueued, now)
    pod_groups = iter(rows.get(POD_GROUP, ()))
    if first := next(pod_groups, None):
        click.echo()
        terminal.print_table(chain([first], pod_groups), namespace, now, "PODGROUP")


def _print_json(rows: _Rows, incidents: Iterable[IncidentRow], unqueued: list[UnqueuedRow]) -> None:
    by_key = {key: rows.get(kind, ()) for kind, key in JSON_KEYS.items()}
    print_json_lists({"incidents": incidents, **by_key, "unqueued": unqueued})


def _within(namespace: str | None) -> str:
    return f" in namespace {namespace}" if namespace else ""
