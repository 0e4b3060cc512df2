"""The counters of how jobs ended, and of what their failures cost."""

from collections.abc import Iterator
from dataclasses import dataclass

from kueue_exporter.base.metrics import OTHER, Family, Metric
from kueue_exporter.engine.accounting import KEEP_SECONDS
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.failure import DELETED, EndedJob
from kueue_exporter.model.settings import Settings

_OWNER = ("namespace", "team", "cluster_queue")
FINISHED = Metric(
    "workloads_finished_total",
    (*_OWNER, "outcome"),
    "Workloads and PodGroups that were seen to finish: succeeded, failed or unknown.",
    "counter",
)
FAILED = Metric(
    "workloads_failed_total",
    (*_OWNER, "reason", "blame"),
    "Those that failed, by their first failure.",
    "counter",
)
FAILED_SECONDS = Metric(
    "failed_resource_seconds_total",
    (*FAILED.labels, "resource"),
    "Amount times the seconds that jobs had run when they failed: an upper bound on lost work.",
    "counter",
)
METRICS = (FINISHED, FAILED, FAILED_SECONDS)

_Labels = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Count:
    # It reads 0 until then. Prometheus counts no rise up to a series' first sample.
    shown_from: float
    used: float
    total: float


class Outcomes:
    """An evaluation swaps in new maps, so a scrape can read them meanwhile."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counts: dict[Metric, dict[_Labels, _Count]] = {metric: {} for metric in METRICS}

    def collect(self, now: float) -> Iterator[Family]:
        for metric, counts in self._counts.items():
            yield metric.of(
                (labels, each.total * (now >= each.shown_from)) for labels, each in counts.items()
            )

    def advance(self, result: Result, now: float) -> None:
        """One that had finished before the first list was counted by the process before this one."""
        finished = [each for each in result.ended if each.seen and each.outcome != DELETED]
        if not finished:
            return
        kept = {
            metric: {labels: each for labels, each in counts.items() if each.used > now - KEEP_SECONDS}
            for metric, counts in self._counts.items()
        }
        new = _Count(now + 1.1 * self._settings.scrape_interval, now, 0)
        for ended in finished:
            for metric, labels, amount in self._rises(result, ended):
                counts = kept[metric]
                if labels not in counts and len(counts) >= self._settings.max_groups:
                    labels = (*[OTHER] * len(_OWNER), *labels[len(_OWNER) :])  # noqa: PLW2901
                before = counts.get(labels, new)
                counts[labels] = _Count(before.shown_from, now, before.total + amount)
        self._counts = kept

    def _rises(self, result: Result, ended: EndedJob) -> Iterator[tuple[Metric, _Labels, float]]:
        job, scheduler = ended.job, result.of_kind(ended.job.kind)
        queue = job.cluster_queue or scheduler.queue_behind(job.namespace, job.local_queue)
        # A tenant can invent the name of a queue or a resource.
        queue = OTHER if queue and not scheduler.has_queue(queue) else queue
        owner = job.namespace, result.snapshot.team_of(job.namespace), queue
        yield FINISHED, (*owner, ended.outcome), 1
        if failure := ended.failure:
            labels, named = (*owner, failure.reason, failure.blame), self._settings.accounting_resources
            yield FAILED, labels, 1
            for resource, amount in ended.held:
                if resource in named if named else scheduler.accounts_for(resource):
                    known = resource if named or scheduler.has_quota_for(resource) else OTHER
                    yield FAILED_SECONDS, (*labels, known), amount / MILLI * ended.ran_seconds
