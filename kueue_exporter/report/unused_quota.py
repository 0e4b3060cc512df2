"""The quota that stood unused while jobs waited, over a period, from samples of the queues."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator

from kueue_exporter.base.prometheus import Prometheus, Series
from kueue_exporter.report.free_quota import Obstacle, Owner, Queues, missed
from kueue_exporter.report.period import Period
from kueue_exporter.report.promql import Queries

# Every 20 minutes in a week.
_SAMPLES = 504
_QUOTA_FIELDS = {
    "nominal": ("cluster_queue_nominal_quota", "cohort_nominal_quota"),
    "reserved": ("cluster_queue_reserved",),
    "borrowing_limit": ("cluster_queue_borrowing_limit",),
    "lending_limit": ("cluster_queue_lending_limit",),
}
# A cluster and a resource.
_Subject = tuple[str, str]


# Hours by the queue in which the jobs waited, and then by what kept them from the quota.
UnusedQuota = dict[str, dict[tuple[Obstacle, ...], float]]


async def fetch_unused_quota(
    prometheus: Prometheus, queries: Queries, period: Period
) -> dict[_Subject, UnusedQuota]:
    """Of each resource that has quota."""
    moments = period.every(_SAMPLES)
    expressions = (
        *(queries.resources_with_quota(), queries.waiting_for_quota(), queries.mean_waiting_request()),
        *(queries.parents(), queries.inactive_queues()),
        *(queries.quota_while_jobs_wait(*names) for names in _QUOTA_FIELDS.values()),
    )
    with_quota, waiting, sizes, parents, inactive, *quotas = await asyncio.gather(
        *(prometheus.query_range(expression, moments) for expression in expressions)
    )
    samples: dict[_Subject, dict[float, Queues]] = defaultdict(lambda: defaultdict(Queues))
    for series in waiting:
        key, own = (series.label("cluster_queue"), series.label("reason")), samples[_subject(series)]
        for at, amount in series.points:
            own[at].waiting[key] = amount

    def along(series: Series) -> Iterator[tuple[Queues, float]]:
        """A series without a resource is about each."""
        for (cluster, resource), own in samples.items():
            if series.label("cluster") == cluster and series.label("resource") in ("", resource):
                yield from ((own[at], value) for at, value in series.points if at in own)

    for series in sizes:
        key = series.label("cluster_queue"), series.label("cause")
        for queues, size in along(series):
            queues.sizes[key] = size
    for series in parents:
        owner = _owner(series)
        parent = series.label("cohort" if owner.queue else "parent")
        for queues, _ in along(series):
            queues.parents[owner] = parent
    for series in inactive:
        for queues, _ in along(series):
            queues.inactive.add(series.label("cluster_queue"))
    for name, answer in zip(_QUOTA_FIELDS, quotas, strict=True):
        for series in answer:
            flavor, owner = series.label("flavor"), _owner(series)
            for queues, amount in along(series):
                setattr(queues.quotas[flavor][owner], name, amount)

    found: dict[_Subject, UnusedQuota] = {
        _subject(series): defaultdict(lambda: defaultdict(float)) for series in with_quota
    }
    for subject, unused in found.items():
        for queues in samples[subject].values():
            for queue, amount, obstacles in missed(queues):
                unused[queue][obstacles] += amount * period.length / len(moments) / 3600
    return found


def _subject(series: Series) -> _Subject:
    return series.label("cluster"), series.label("resource")


def _owner(series: Series) -> Owner:
    queue = series.label("cluster_queue")
    return Owner(queue) if queue else Owner(cohort=series.label("cohort"))
