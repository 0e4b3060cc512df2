"""What `explain` prints."""

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import terminal
from kueue_exporter.cli.json_output import print_json
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import Incident
from kueue_exporter.core.job import JSON_KEYS, POD_GROUP, WORKLOAD
from kueue_exporter.core.queries import NEEDS_A_LOOK, Target, find_page, find_target
from kueue_exporter.core.rows import Row, UnqueuedRow, prepare_rows


def about_one(exporter: Exporter, target: Target, namespace: str | None, output: str) -> None:
    found = [(view, job) for view in exporter.views() for job in find_target(view, target, namespace)]
    unqueued = [row for row in exporter.unqueued(namespace) if target.names(row.kind, row.name)]
    if not (found or unqueued):
        view = exporter.view(target.job_kind or WORKLOAD)
        unread = " among those that could be read" if view.store.unreadable else ""
        raise ExporterError(
            f"there is no {view.kind} for {target}{_within(namespace)}{unread}"
            + _why_none(exporter, target, namespace)
        )
    rows = [row for view, job in found for row in prepare_rows(view, [job], with_holders=True)()]
    if output == "json":
        _print_json(
            rows,
            exporter.incidents(namespace, about=[job for _, job in found]).worst if found else [],
            unqueued,
        )
    else:
        terminal.print_details(rows)
        terminal.print_unqueued_details(unqueued)


def _why_none(exporter: Exporter, target: Target, namespace: str | None) -> str:
    reasons = (
        each.why_no_job(target.owner_kind or "", target.name, namespace) for each in exporter.schedulers
    )
    return next((f". {reason}" for reason in reasons if reason), "")


def about_all(exporter: Exporter, namespace: str | None, include_healthy: bool, output: str) -> None:
    filters = {"namespace": (namespace,)} if namespace else {}
    shown = filters | ({} if include_healthy else {"attention": NEEDS_A_LOOK})
    rows = [row for view in exporter.views() for row in prepare_rows(view, find_page(view, shown).jobs)()]
    incidents = exporter.incidents(namespace)
    unqueued = exporter.unqueued(namespace)
    if output == "json":
        _print_json(rows, incidents.worst, unqueued)
        return
    terminal.print_incidents(incidents)
    terminal.print_table([row for row in rows if row.kind == WORKLOAD], namespace)
    if exporter.view().store.listed and not any(row.kind == WORKLOAD for row in rows):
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
