"""`report --server`: asking an exporter's history."""

from dataclasses import replace

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli.remote import Remote
from kueue_exporter.present.history import HistoryPage
from kueue_exporter.report.jobs import history_query, with_jobs
from kueue_exporter.report.model import Report
from kueue_exporter.report.period import Period


async def add_jobs(report: Report, period: Period, remote: Remote) -> Report:
    try:
        async with remote:
            return with_jobs(report, await remote.ask("history", history_query(period), HistoryPage))
    except ExporterError as error:
        return replace(report, warnings=[*report.warnings, f"The jobs that wasted most are unknown: {error}"])
