"""What `explain` prints."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.times import Clock
from kueue_exporter.cli import terminal, wiring
from kueue_exporter.cli.json_output import print_json_lists
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.incidents import Fault, Incident, Incidents, in_words, worst_incidents
from kueue_exporter.core.job import JSON_KEYS, POD_GROUP, WORKLOAD
from kueue_exporter.core.lookup import look_up, nothing_for, why_none
from kueue_exporter.core.queries import NEEDS_A_LOOK, Target, find_page
from kueue_exporter.core.rows import Row, UnqueuedRow, prepare_rows
from kueue_exporter.core.scheduler import View

# By kind. There may be 100,000, so each is made when it is printed.
_Rows = Mapping[str, Iterable[Row]]


def about_one(exporter: Exporter, target: Target, namespace: str | None, output: str) -> None:
    found, unqueued = look_up(exporter, target, namespace)
    if not (found or unqueued):
        unread = bool(exporter.view(target.job_kind or WORKLOAD).store.unreadable)
        why = why_none(exporter, target, namespace) or wiring.what_may_hide(wiring.kueue_of(exporter), target)
        raise ExporterError(nothing_for(target, namespace, why, unread))
    rows = [row for view, job in found for row in prepare_rows(view, [job], with_holders=True)()]
    wanted = found and output == "json"
    incidents = exporter.incidents(namespace, about=[job for _, job in found]).worst if wanted else []
    print_one(rows, incidents, unqueued, output)


def print_one(rows: list[Row], incidents: list[Incident], unqueued: list[UnqueuedRow], output: str) -> None:
    if output == "json":
        _print_json(_by_kind(rows), incidents, unqueued)
    else:
        terminal.print_details(rows)
        terminal.print_unqueued_details(unqueued)


def about_all(exporter: Exporter, namespace: str | None, include_healthy: bool, output: str) -> None:
    filters = {"namespace": (namespace,)} if namespace else {}
    shown = filters | ({} if include_healthy else {"attention": NEEDS_A_LOOK})
    with _at_one_moment():
        rows = {view.kind: _rows(view, shown) for view in exporter.views()}
        namespaces, unqueued = [namespace] if namespace else None, exporter.unqueued(namespace)
        if output == "json":
            _print_json(rows, _incidents(exporter, namespaces), unqueued)
        else:
            faults = exporter.faults(namespaces)
            shared = sum(fault.count for fault in faults if not fault.is_own)
            incidents = worst_incidents(faults, max(shared, terminal.FEWEST_INCIDENTS))
            _print_tables(rows, incidents, unqueued, namespace, include_healthy, exporter.view().store.listed)


def print_all(
    rows: list[Row],
    incidents: Incidents,
    unqueued: list[UnqueuedRow],
    namespace: str | None,
    include_healthy: bool,
    output: str,
) -> None:
    if output == "json":
        _print_json(_by_kind(rows), incidents.worst, unqueued)
    else:
        _print_tables(_by_kind(rows), incidents, unqueued, namespace, include_healthy, listed=True)


@contextmanager
def _at_one_moment() -> Iterator[None]:
    """However slowly the output is read, the objects are as old as they were."""
    before, Clock.stopped_at = Clock.stopped_at, Clock.now()
    try:
        yield
    finally:
        Clock.stopped_at = before


def _rows(view: View, filters: Mapping[str, Collection[str]]) -> Iterator[Row]:
    for job in find_page(view, filters).jobs:
        yield from prepare_rows(view, [job])()


def _incidents(exporter: Exporter, namespaces: list[str] | None) -> Iterator[Incident]:
    faults = (each for fault in exporter.faults(namespaces) for each in fault.each(None))
    yield from map(in_words, sorted(faults, key=Fault.rank))


def _by_kind(rows: list[Row]) -> _Rows:
    return {kind: [row for row in rows if row.kind == kind] for kind in JSON_KEYS}


def _print_tables(
    rows: _Rows,
    incidents: Incidents,
    unqueued: list[UnqueuedRow],
    namespace: str | None,
    include_healthy: bool,
    listed: bool,
) -> None:
    terminal.print_incidents(incidents)
    if not terminal.print_table(rows[WORKLOAD], namespace) and listed:
        within = _within(namespace)
        click.echo(
            f"There are no Workloads{within}." if include_healthy else f"No Workload{within} needs a look."
        )
    terminal.print_unqueued(unqueued)
    pod_groups = iter(rows.get(POD_GROUP, ()))
    if first := next(pod_groups, None):
        click.echo()
        terminal.print_table(chain([first], pod_groups), namespace, "PODGROUP")


def _print_json(rows: _Rows, incidents: Iterable[Incident], unqueued: list[UnqueuedRow]) -> None:
    by_key = {key: rows.get(kind, ()) for kind, key in JSON_KEYS.items()}
    print_json_lists({"incidents": incidents, **by_key, "unqueued": unqueued})


def _within(namespace: str | None) -> str:
    return f" in namespace {namespace}" if namespace else ""
