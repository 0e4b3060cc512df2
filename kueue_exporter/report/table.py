"""The report as plain text."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from kueue_exporter.base.text import printable
from kueue_exporter.report import wording
from kueue_exporter.report.model import Figures, Grouping, Job, Report, Row, Usage
from kueue_exporter.report.wording import change, hours

_ACCOUNTS = {
    "RUNNING": "running_hours",
    "UNUSED": "unused_hours",
    "IDLE": "idle_hours",
    "WAITING": "waiting_hours",
    "LENT": "waiting_for_lent_quota_hours",
    "EVICTED": "evicted_hours",
}


def render_table(report: Report) -> str:
    lines = [line for usage in report.usage for line in _usage(report, usage)]
    return "".join(printable(line).rstrip() + "\n" for line in [*lines, *_jobs(report.jobs), *report.notes])


def _jobs(jobs: list[Job] | None) -> Iterator[str]:
    if jobs:
        yield "Jobs that wasted most, of those that ended"
        rows = (
            [
                f"{job.namespace}/{job.owner or job.name}",
                hours(job.unused_hours),
                hours(job.gpu_hours),
                job.ended or "",
            ]
            for job in jobs
        )
        yield from _columns([["JOB", "UNUSED", "OF HOURS", "ENDED"], *rows])
        yield ""
    elif jobs is not None:
        yield from (wording.NO_JOBS, "")


def _usage(report: Report, usage: Usage) -> Iterator[str]:
    by = report.by
    yield f"Hours of {wording.title(usage)}, {report.start} to {report.end}"
    yield wording.coverage(usage)
    yield ""
    measured = usage.total.unused_hours is not None
    accounts = {heading: field for heading, field in _ACCOUNTS.items() if measured or heading != "UNUSED"}
    header = [wording.HEADINGS[by].upper(), *(cell for account in accounts for cell in (account, ""))]
    rows = [[wording.name(row.name, by), *_cells(row, accounts)] for row in usage.rows]
    yield from _columns(
        [[*header, "MEDIAN WAIT", "P95 WAIT"], *rows, ["(all)", *_cells(usage.total, accounts)]]
    )
    yield from _reasons("Idle, by reason", "idle_by_reason", usage, by)
    yield from _reasons("Waiting, by reason", "waiting_by_reason", usage, by)
    yield from _reasons("Failed, by reason", "failed_by_reason", usage, by)
    yield from _reasons("Failed, by whose fault", "failed_by_blame", usage, by)
    if (unused := usage.unused_quota_hours) is not None:
        yield ""
        yield "Quota unused while jobs waited: " + _hours_and_change(
            unused, usage.previous_unused_quota_hours
        )
    for queue in usage.unused_quota_by_queue[: wording.MOST_QUEUES]:
        yield f"  {queue.name}: {hours(queue.hours)} hours. {wording.advice(queue)}"
    if usage.wastes:
        yield ""
        yield "Largest wastes"
    for place, waste in enumerate(usage.wastes, 1):
        line = f"  {place}. {waste.summary}: {_hours_and_change(waste.hours, waste.previous_hours)}"
        if waste.largest is not None:
            line += f", {hours(waste.largest_hours or 0)} of them in {wording.largest(waste, by)}"
        yield line if waste.account == "unused_quota" else f"{line} [{waste.reason}]"
        yield f"     {waste.advice}"
    yield ""


def _cells(row: Row, accounts: dict[str, str]) -> Iterator[str]:
    for field in accounts.values():
        yield hours(getattr(row, field))
        yield change(getattr(row, field), getattr(row.previous, field, None))
    yield wording.wait(row.wait_median_seconds)
    yield wording.wait(row.wait_p95_seconds)


def _hours_and_change(value: float, previous: float | None) -> str:
    difference = change(value, previous)
    return f"{hours(value)} hours" + (f" ({difference})" if difference else "")


def _reasons(heading: str, field: str, usage: Usage, by: Grouping) -> Iterator[str]:
    def listed(figures: Figures) -> str:
        return ", ".join(f"{reason} {hours(value)}" for reason, value in getattr(figures, field).items())

    rows = [row for row in usage.rows if getattr(row, field)]
    if rows:
        yield ""
        yield heading
        names = _columns([[wording.name(row.name, by)] for row in rows])
        yield from (f"  {name}  {listed(row)}" for name, row in zip(names, rows, strict=True))


def _columns(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, the others to the right, and none that is empty."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        figures = [gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True) if gap + cell]
        yield "  ".join([line[0] + gaps[0], *figures])
