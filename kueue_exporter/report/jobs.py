"""The jobs that left their GPUs unused for longest, from an exporter's history."""

from dataclasses import replace

from kueue_exporter.base.times import format_time
from kueue_exporter.present.history import HistoryPage
from kueue_exporter.report.model import Job, Report
from kueue_exporter.report.period import Period

_LISTED = 10
# More are read, since the history cannot choose by resource.
_READ = 500


def history_query(period: Period) -> dict[str, str | None]:
    ends = {"since": format_time(period.start), "until": format_time(period.end)}
    return {**ends, "sort": "idle_gpu_hours", "limit": str(_READ)}


def with_jobs(report: Report, history: HistoryPage) -> Report:
    resources = {usage.resource for usage in report.usage}
    jobs = [
        Job(
            namespace=row.namespace,
            name=row.name,
            owner=f"{row.owner.kind}/{row.owner.name}" if row.owner else None,
            cluster_queue=row.cluster_queue,
            ended=row.since,
            gpu_hours=row.gpu_hours,
            unused_hours=row.idle_gpu_hours,
        )
        for row in history.jobs
        if row.idle_gpu_hours and resources & set(row.requests)
    ]
    warnings = [history.problem] if history.problem else []
    if history.complete_since > report.start:
        warnings.append(
            f"The history is complete only since {history.complete_since}, so jobs may be missing."
        )
    return replace(report, jobs=jobs[:_LISTED], warnings=[*report.warnings, *warnings])
