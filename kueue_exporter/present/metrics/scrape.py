"""Every series of one scrape."""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial

from kueue_exporter import __version__
from kueue_exporter.base import log_queue
from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.engine import accounting, outcomes
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.engine.result import Result
from kueue_exporter.history import recorder
from kueue_exporter.kube.informer import metrics as sources
from kueue_exporter.present.metrics import (
    family_limit,
    gpu_readings,
    kai,
    kaiwo,
    nodes,
    queue_use,
    queues,
    troubles,
    workloads,
)

BUILD_INFO = Metric("build_info", ("version",), "The exporter's version.")
LAST_REVIEW = Metric(
    "troubles_last_review_timestamp_seconds",
    (),
    "When the loop that works out the troubles last ran. It advances at least once a minute.",
)
EVALUATION = Metric("evaluation_cpu_seconds", (), "What the last evaluation of the whole cluster cost.")
NAMESPACE_INFO = Metric(
    "namespace_info",
    ("namespace", "team"),
    "1 for each Namespace, with --team-label. The team is empty where it lacks the label.",
    combine=None,
)
ACCOUNTING_METRICS = (*accounting.METRICS, *queue_use.METRICS, *outcomes.METRICS, NAMESPACE_INFO)
OWN_METRICS = (
    *sources.METRICS,
    *gpu_readings.METRICS,
    BUILD_INFO,
    log_queue.DROPPED,
    EVALUATION,
    family_limit.FOLDED,
    *recorder.METRICS,
)
TROUBLE_METRICS = (*troubles.METRICS, LAST_REVIEW)
METRICS = (
    *(workloads.METRICS + queues.METRICS + nodes.METRICS + kaiwo.METRICS + kai.METRICS),
    *(ACCOUNTING_METRICS + OWN_METRICS + TROUBLE_METRICS),
)


class Scraper:
    def __init__(self, exporter: Exporter, history: recorder.History | None = None) -> None:
        self._exporter, self._history = exporter, history
        self._limit = family_limit.FamilyLimit(exporter.stores.settings)

    def prepare(self) -> Callable[[], list[Family]]:
        """Reads what must be of this very moment. The function does the rest, in any thread."""
        exporter, now = self._exporter, time.time()
        result, counters, stores = exporter.result, exporter.counters, list(exporter.stores.wanted())
        # One that has recovered since must not vouch for a Result from before.
        vouched = {source.id for source in result.snapshot.sources if source.up} - result.bugs.sources_down
        unvouched = {store.id for store in stores} - vouched
        down = {store.id for store in stores if not store.up_or_absent} | result.bugs.sources_down
        lease = exporter.stores.kueue.leases.lease
        live = [
            queues.LEASE.of([((), lease.renewed)] if lease and lease.renewed else []),
            LAST_REVIEW.of([((), int(exporter.alive_at))]),
            EVALUATION.of([((), exporter.cost)]),
            *counters.collect(),
            *exporter.outcomes.collect(time.monotonic()),
            *sources.collect_sources(stores, unvouched),
            *(self._history.collect() if self._history else ()),
            *gpu_readings.collect_readings(result.snapshot.gpu_use, now),
            BUILD_INFO.of([((__version__,), 1)]),
            log_queue.DROPPED.of([((), log_queue.QueuedLog.dropped)]),
        ]

        def collect() -> list[Family]:
            # The resources of which series are missing, for a bug. That must not look like health.
            broken: set[str] = set()
            families = [*_of_result(result, down, now, broken), *live]
            return list(self._limit.apply(_marked_down(family, broken) for family in families))

        return collect


def _marked_down(family: Family, resources: Container[str]) -> Family:
    if family.metric is not sources.UP:
        return family
    return sources.UP.of((labels, up and labels[0] not in resources) for labels, up in family.samples)


def _of_result(result: Result, down: Container[int], now: float, broken: set[str]) -> Iterator[Family]:
    """Nothing for a resource that has never been listed."""
    kueue, snapshot = result.kueue, result.snapshot
    settings = snapshot.settings
    # A bug costs one collector's families. One in the troubles fails the scrape, since that alerts.
    collectors: dict[str, Callable[[], Iterable[Family]]] = {
        "queues": lambda: queues.collect_queues(kueue.queues),
        "flavors": lambda: [nodes.collect_flavors(kueue.hardware)],
        "nodes": lambda: [nodes.collect_faults(result.bad_nodes.values())],
        "GPU use": lambda: queue_use.collect_queue_use(result),
        "unqueued": lambda: [nodes.collect_unqueued(kueue.unqueued.overdue)],
    }
    if kueue.jobs.listed:
        collectors["heads and checks"] = partial(queues.collect_heads_and_checks, kueue)
        collectors["workloads"] = partial(workloads.collect_workloads, kueue, settings)
    if result.kaiwo:
        collectors["Kaiwo"] = partial(kaiwo.collect_kaiwo, result.kaiwo)
    if result.kai:
        collectors["KAI"] = partial(kai.collect_kai, result.kai, settings.max_groups)
    for name, collect in collectors.items():
        with kueue.jobs.problems.describing(f"metrics of {name}", ""):
            yield from collect()
            continue
        scheduler = {"Kaiwo": result.kaiwo, "KAI": result.kai}.get(name) or kueue
        broken.update(source.resource.name for source in scheduler.objects.sources)
    yield from troubles.collect_troubles(result, down, now)
    names = (namespace.name for namespace in snapshot.namespaces.records()) if settings.team_label else ()
    watched = (name for name in names if not settings.namespaces or name in settings.namespaces)
    yield NAMESPACE_INFO.of(((name, snapshot.team_of(name)), 1) for name in watched)
