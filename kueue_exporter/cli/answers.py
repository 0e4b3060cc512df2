"""What `explain` prints."""

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import terminal
from kueue_exporter.cli.json_output import print_json
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import Incident, Incidents
from kueue_exporter.core.job import JSON_KEYS, POD_GROUP, WORKLOAD
from kueue_exporter.core.lookup import look_up, nothing_for, why_none
from kueue_exporter.core.queries import NEEDS_A_LOOK, Target, find_page
from kueue_exporter.core.rows import Row, UnqueuedRow, prepare_rows


def about_one(exporter: Exporter, target: Target, namespace: str | None, output: str) -> None:
    found, unqueued = look_up(exporter, target, namespace)
    if not (found or unqueued):
        unread = bool(exporter.view(target.job_kind or WORKLOAD).store.unreadable)
        raise ExporterError(nothing_for(target, namespace, why_none(exporter, target, namespace), unread))
    rows = [row for view, job in found for row in prepare_rows(view, [job], with_holders=True)()]
    wanted = found and output == "json"
    incidents = exporter.incidents(namespace, about=[job for _, job in found]).worst if wanted else []
    print_one(rows, incidents, unqueued, output)


def print_one(rows: list[Row], incidents: list[Incident], unqueued: list[UnqueuedRow], output: str) -> None:
    if output == "json":
        _print_json(rows, incidents, unqueued)
    else:
        terminal.print_details(rows)
        terminal.print_unqueued_details(unqueued)


def about_all(exporter: Exporter, namespace: str | None, include_healthy: bool, output: str) -> None:
    filters = {"namespace": (namespace,)} if namespace else {}
    shown = filters | ({} if include_healthy else {"attention": NEEDS_A_LOOK})
    rows = [row for view in exporter.views() for row in prepare_rows(view, find_page(view, shown).jobs)()]
    incidents = exporter.incidents(namespace)
    listed = exporter.view().store.listed
    print_all(rows, incidents, exporter.unqueued(namespace), namespace, include_healthy, output, listed)


def print_all(
    rows: list[Row],
    incidents: Incidents,
    unqueued: list[UnqueuedRow],
    namespace: str | None,
    include_healthy: bool,
    output: str,
    listed: bool = True,
) -> None:
    if output == "json":
        _print_json(rows, incidents.worst, unqueued)
        return
    terminal.print_incidents(incidents)
    terminal.print_table([row for row in rows if row.kind == WORKLOAD], namespace)
    if listed and not any(row.kind == WORKLOAD for row in rows):
        within = _within(namespace)
        click.echo(
            f"There are no Workloads{within}." if include_healthy else f"No Workload{within} needs a look."
        )
    terminal.print_unqueued(unqueued)
    if pod_groups := [row for row in rows if row.kind == POD_GROUP]:
        click.echo()
        terminal.print_table(pod_groups, namespace, "PODGROUP")


def _print_json(rows: list[Row], incidents: list[Incident], unqueued: list[UnqueuedRow]) -> None:
    by_kind = {key: [row for row in rows if row.kind == kind] for kind, key in JSON_KEYS.items()}
    print_json({"incidents": incidents, **by_kind, "unqueued": unqueued})


def _within(namespace: str | None) -> str:
    return f" in namespace {namespace}" if namespace else ""
