"""From two periods of series to a report."""

import asyncio
from collections.abc import Iterator

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.metrics import PREFIX
from kueue_exporter.base.prometheus import Access, Prometheus
from kueue_exporter.base.times import format_age, format_time
from kueue_exporter.model.codes import Detail
from kueue_exporter.report.advice import ADVICE, GPUS_IDLE, UNUSED_QUOTA, explain_waste
from kueue_exporter.report.gpu_hours import GpuHours
from kueue_exporter.report.model import Figures, Grouping, Report, Row, Usage, Waste
from kueue_exporter.report.period import Period
from kueue_exporter.report.promql import Queries, equals
from kueue_exporter.report.recorded import Recorded, fetch

_LARGEST_WASTES = 5
_TIMELINE_PARTS = 28
# Periods whose shares of data differ by more than this part are not compared.
_COVERAGE_TOLERANCE = 0.05
# Data that begin more than this part into the period get a warning.
_LATE_START = 0.005
_NOTES = (
    "Hours are the amount requested times the time: 8 GPUs for 3 hours are 24 hours.",
    '"Running" means that the Pods run, not that the GPUs are busy. "Idle" holds quota and does not run. '
    '"Waiting" holds nothing. They are separate accounts, and are never added up.',
    '"Lent" is the part of the waiting for quota that the queue had lent out. "Evicted" is what had run when '
    'it was evicted, and "failed" when it failed: an upper bound on lost work, as a checkpoint saves some.',
)
_UNUSED = (
    '"Unused" is the part of the running in which the GPUs were proved idle: a lower bound, since time in '
    "which their use was not measured is left out."
)
_NOT_MEASURED = "How much of the running left the GPUs unused is unknown: that takes serve --prometheus."
_WAITS_BY_NAMESPACE = (
    "Waits are recorded by team and queue, so a namespace that shares both with another has none of its own."
)


async def make_report(
    access: Access, period: Period, by: Grouping | None, cluster: str | None, resource: str | None
) -> Report:
    """Without `by`, it is by team if the series have teams, and else by namespace."""
    queries = Queries(
        cluster="" if cluster is None else equals("cluster", cluster),
        resource="" if resource is None else equals("resource", resource),
    )
    async with Prometheus(access) as prometheus:
        now, before = await asyncio.gather(
            fetch(prometheus, queries, period, _TIMELINE_PARTS),
            fetch(prometheus, queries, period.before(), 1),
        )
    risen = [series for _, answer in now.seconds for series in answer if series.value > 0]
    subjects = sorted({(series.label("cluster"), series.label("resource")) for series in risen})
    subjects = [subject for subject in subjects if resource in (None, subject[1])]
    if not subjects:
        raise ExporterError(_why_nothing(prometheus, now, queries))
    by = by or ("team" if any(series.label("team") for series in risen) else "namespace")
    clusters = sorted({name for name, _ in subjects})
    usage = [_usage(now, before, *subject, by) for subject in subjects]
    notes = [*_NOTES, _UNUSED if any(answer for _, answer in now.unused_seconds) else _NOT_MEASURED]
    return Report(
        start=format_time(period.start),
        end=format_time(period.end),
        by=by,
        usage=usage,
        warnings=list(_late_starts(now, before, clusters)),
        notes=[*notes, _WAITS_BY_NAMESPACE] if by == "namespace" else notes,
    )


def _why_nothing(prometheus: Prometheus, now: Recorded, queries: Queries) -> str:
    matchers = [matcher for matcher in (queries.cluster, queries.resource) if matcher]
    when = f"from {format_time(now.period.start)} to {format_time(now.period.end)}"
    narrowed = f" with {' and '.join(matchers)}" if matchers else ""
    if now.seconds:
        return f"no job{narrowed} held or waited for an accelerator {when}"
    return (
        f"{prometheus.name} has no series {PREFIX}resource_seconds_total{narrowed} {when}; "
        "check that it scrapes the exporter, or try a shorter --since if it has only just begun to"
    )


def _late_starts(now: Recorded, before: Recorded, clusters: list[str]) -> Iterator[str]:
    period = now.period
    for cluster in clusters:
        first = min(now.times_with_data(cluster), default=period.start)
        if first > period.start + _LATE_START * period.length and not before.times_with_data(cluster):
            yield (
                f"Prometheus has data{f' of cluster {cluster}' if cluster else ''} only since "
                f"{format_time(first)}, which is {format_age(period.end - first)} of the "
                f"{format_age(period.length)} asked for: it keeps less, or the exporter is newer."
            )


def _usage(now: Recorded, before: Recorded, cluster: str, resource: str, by: Grouping) -> Usage:
    current, earlier = GpuHours(now, cluster, resource, by), GpuHours(before, cluster, resource, by)
    comparable = abs(current.coverage - earlier.coverage) < _COVERAGE_TOLERANCE * current.coverage
    # One that has gone is a change too.
    names = {*current.entries, *(earlier.entries if comparable else ())}
    rows = [
        Row(
            **vars(current.of(name)),
            name=name,
            namespaces=sorted({entry.namespace for entry in current.entries.get(name, ())}),
            previous=earlier.of(name) if comparable else None,
        )
        for name in names
    ]
    rows.sort(key=lambda row: (-row.running_hours, row.name))
    total = Row(
        **vars(current.total()),
        name="",
        namespaces=sorted({namespace for row in rows for namespace in row.namespaces}),
        previous=earlier.total() if comparable else None,
    )
    unused, unused_before = current.unused_quota_hours, earlier.unused_quota_hours if comparable else None
    # Only Pods give an admitted job a detail.
    reads_pods = cluster in now.reads_pods or not set(total.idle_by_reason).isdisjoint(Detail)
    wastes = [
        *_wastes_of_jobs(total, rows, reads_pods, cluster in now.has_cohorts),
        *_waste_of_quota(current, unused_before),
    ]
    return Usage(
        cluster=cluster,
        resource=resource,
        coverage=round(current.coverage, 4),
        previous_coverage=round(earlier.coverage, 4),
        total=total,
        unused_quota_hours=unused,
        previous_unused_quota_hours=unused_before,
        unused_quota_by_queue=current.waiting_queues,
        wastes=sorted((w for w in wastes if w.hours), key=lambda waste: -waste.hours)[:_LARGEST_WASTES],
        rows=rows,
        timeline=current.timeline(),
    )


def _wastes_of_jobs(total: Row, rows: list[Row], reads_pods: bool, has_cohorts: bool) -> Iterator[Waste]:
    for account in ("idle", "evicted", "failed", "unused"):
        for reason, hours in _reasons(total, account).items():
            largest_hours, largest = max((_reasons(row, account).get(reason, 0), row.name) for row in rows)
            summary, advice = explain_waste(account, reason, reads_pods=reads_pods, has_cohorts=has_cohorts)
            before = total.previous
            known = before and (account != "unused" or before.unused_hours is not None)
            yield Waste(
                account=account,
                reason=reason,
                hours=hours,
                previous_hours=_reasons(before, account).get(reason, 0) if before and known else None,
                largest=largest,
                largest_hours=largest_hours,
                summary=summary,
                advice=advice,
            )


def _reasons(figures: Figures, account: str) -> dict[str, float]:
    if account == "unused":
        return {GPUS_IDLE: figures.unused_hours or 0}
    hours: dict[str, float] = getattr(figures, f"{account}_by_reason")
    return hours


def _waste_of_quota(current: GpuHours, previous_hours: float | None) -> Iterator[Waste]:
    for largest in current.waiting_queues[:1]:
        yield Waste(
            account="unused_quota",
            reason=UNUSED_QUOTA,
            hours=current.unused_quota_hours or 0,
            previous_hours=previous_hours,
            largest=largest.name,
            largest_hours=largest.hours,
            summary=ADVICE[UNUSED_QUOTA][0],
            advice=largest.advice,
        )
