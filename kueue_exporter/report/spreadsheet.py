"""The report as CSV: a line for each row, and no totals, so that a column can be summed."""

import csv
import io

from kueue_exporter.base.text import printable
from kueue_exporter.report.model import Report

_FIGURES = (
    *("running_hours", "idle_hours", "waiting_hours", "waiting_for_lent_quota_hours", "evicted_hours"),
    *("wait_median_seconds", "wait_p95_seconds"),
)
# With their full-width forms, which some spreadsheets also take for a formula.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def render_csv(report: Report) -> str:
    reasons = [
        (account, reason)
        for account in ("idle", "waiting", "evicted", "failed")
        for reason in sorted(
            {r for usage in report.usage for r in getattr(usage.total, f"{account}_by_reason")}
        )
    ]
    text = io.StringIO()
    # Text is quoted, so that it stays in one cell where the separator is taken to be a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(
        [
            *(report.by, "cluster", "resource", "start", "end", "coverage", *_FIGURES),
            *(f"previous_{figure}" for figure in _FIGURES),
            *(as_text(f"{account}_hours:{reason}") for account, reason in reasons),
            *("failed_hours", "previous_failed_hours", "unused_hours", "previous_unused_hours"),
        ]
    )
    for usage in report.usage:
        writer.writerows(
            [
                *map(as_text, (row.name, usage.cluster, usage.resource)),
                *(report.start, report.end, usage.coverage),
                *(getattr(figures, name, None) for figures in (row, row.previous) for name in _FIGURES),
                *(getattr(row, f"{account}_by_reason").get(reason, 0) for account, reason in reasons),
                *(
                    getattr(figures, name, None)
                    for name in ("failed_hours", "unused_hours")
                    for figures in (row, row.previous)
                ),
            ]
            for row in usage.rows
        )
    return text.getvalue()


def as_text(value: str) -> str:
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
