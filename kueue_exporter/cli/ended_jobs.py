"""Where `history` gets its jobs, and how it prints them."""

import csv
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import click
from yarl import URL

from kueue_exporter.base.text import printable
from kueue_exporter.base.times import format_age, format_time
from kueue_exporter.cli.from_cluster import at_cluster
from kueue_exporter.cli.from_files import read_saved
from kueue_exporter.cli.json_output import print_json
from kueue_exporter.cli.remote import Remote
from kueue_exporter.history.archive import Found
from kueue_exporter.history.record import Record
from kueue_exporter.history.recording import record_of
from kueue_exporter.history.replay import Replay
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.history import EndedRow, HistoryPage, page_of
from kueue_exporter.report.spreadsheet import as_text

_OF_THE_JOB = (
    *("namespace", "name", "kind", "local_queue", "cluster_queue", "outcome"),
    *("waited_seconds", "ran_seconds", "gpu_hours"),
)
_OF_THE_FAILURE = ("reason", "blame", "pod", "container", "node", "exit_code", "hint")


class Wanted(NamedTuple):
    namespace: str | None
    since: int
    outcome: str
    node: str

    def includes(self, record: Record) -> bool:
        on_node = not self.node or self.node in record.nodes
        in_scope = self.namespace in (None, record.namespace) and record.ended >= self.since
        return on_node and in_scope and self.outcome in ("", record.outcome)


async def from_server(remote: Remote, wanted: Wanted) -> HistoryPage:
    query = wanted._asdict() | {"since": format_time(wanted.since) if wanted.since else None}
    async with remote:
        pages = [await remote.ask("history", query, HistoryPage)]
        while link := pages[-1].next:
            pages.append(
                await remote.ask("history", query | {"after": URL(link).query["after"]}, HistoryPage)
            )
    # Another replica may have answered each.
    least_complete = max(pages, key=lambda page: (bool(page.problem), page.complete_since))
    return replace(least_complete, jobs=[row for page in pages for row in page.jobs], next=None)


def from_files(paths: Sequence[str], wanted: Wanted) -> tuple[HistoryPage, list[str]]:
    saved = read_saved(paths, Settings(), with_events=True)
    replay = Replay(saved.events, Settings())
    records = replay.records()
    return _page(records, replay.complete_since, wanted), saved.notes


def from_cluster(credentials: Credentials, wanted: Wanted) -> tuple[HistoryPage, list[str]]:
    result = at_cluster(credentials, Settings(), wanted.namespace, None, None).result
    note = "These are the finished jobs that the cluster holds. For those that are gone, give --server."
    return _page((record_of(result, each) for each in result.ended), int(result.now), wanted), [note]


def _page(records: Iterable[Record], complete_since: int, wanted: Wanted) -> HistoryPage:
    newest = sorted(filter(wanted.includes, records), key=lambda each: (each.ended, each.id), reverse=True)
    return page_of(Found(newest, complete_since, None))


def print_page(page: HistoryPage, namespace: str | None, output: str) -> None:
    if output == "json":
        print_json({"jobs": page.jobs, "complete_since": page.complete_since, "problem": page.problem})
    elif output == "csv":
        _print_csv(page)
    elif page.jobs:
        _print_table(page.jobs, namespace)
    else:
        click.echo(f"No such job has ended{f' in namespace {namespace}' if namespace else ''}.")


def _print_table(rows: list[EndedRow], namespace: str | None) -> None:
    header = ("NAMESPACE", "NAME", "ENDED", "OUTCOME", "WAITED", "RAN", "GPU-HOURS", "EVICTIONS", "SUMMARY")
    cells = (
        (
            *(row.namespace, row.name, row.since or "-", row.outcome or "-"),
            *(_duration(row.waited_seconds), _duration(row.ran_seconds), f"{row.gpu_hours:.2f}"),
            *(str(sum(row.evictions.values())), row.summary),
        )
        for row in rows
    )
    table = [list(map(printable, each[bool(namespace) :])) for each in (header, *cells)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    sys.stdout.writelines("  ".join((*map(str.ljust, each, widths), each[-1])) + "\n" for each in table)


def _duration(seconds: int | None) -> str:
    return "-" if seconds is None else format_age(seconds)


def _print_csv(page: HistoryPage) -> None:
    # Text is quoted, so that it stays in one cell where the separator is taken to be a semicolon.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    others = ("owner", "evictions", "nodes", "summary", "timeline", "complete_since")
    writer.writerow(["ended", *_OF_THE_JOB, *_OF_THE_FAILURE, *others])
    for row in page.jobs:
        cells = (
            row.since,
            *(getattr(row, name) for name in _OF_THE_JOB),
            *(getattr(row.failure, name, None) for name in _OF_THE_FAILURE),
            row.owner and f"{row.owner.kind}/{row.owner.name}",
            *(sum(row.evictions.values()), " ".join(row.nodes), row.summary),
            *(" ".join(step.summary for step in row.timeline or ()), page.complete_since),
        )
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
