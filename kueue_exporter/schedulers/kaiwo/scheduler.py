"""Kaiwo's stores and metrics."""

from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.core.scheduler import Finding, Scheduler
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.namespaces import NAMESPACES, Namespaces, namespace_store
from kueue_exporter.schedulers.kaiwo.advice import describe
from kueue_exporter.schedulers.kaiwo.config import Config, Status
from kueue_exporter.schedulers.kaiwo.drift import (
    FLAVORS,
    PRIORITY_CLASSES,
    TOPOLOGIES,
    Inspection,
    Inspector,
)
from kueue_exporter.schedulers.kaiwo.history import QUEUE_CONFIGS, ConfigHistory
from kueue_exporter.schedulers.kaiwo.problems import Problem

STATUS = Metric(
    "kaiwo_queue_config_status",
    ("name", "status"),
    "1 for the current one of READY, FAILED and UNKNOWN, 0 for the others.",
    combine=max,
)
STATUS_SINCE = Metric(
    "kaiwo_queue_config_status_since_timestamp_seconds",
    ("name",),
    "When the current status began, by the object's managedFields, else when the exporter first saw it.",
    combine=min,
)
FAILURES = Metric(
    "kaiwo_queue_config_failures_total",
    ("name",),
    "Entries into FAILED seen while watching, however short. Starts at 0.",
    "counter",
)
MISSING = Metric(
    "kaiwo_queue_config_missing_objects",
    ("name", "kind"),
    "Objects that the spec lists and the cluster lacks, zeros too. "
    "Absent for a kind that was never listed, and for a config that Kaiwo ignores.",
)
PROBLEMS = Metric(
    "kaiwo_queue_config_problems",
    ("name", "problem"),
    f"Faults that can be proved, zeros too: {', '.join(Problem)}.",
)


class Kaiwo(Scheduler):
    """The two queue stores are Kueue's, which keeps them current and reports their health."""

    title = "Kaiwo"
    resources = (QUEUE_CONFIGS, FLAVORS, TOPOLOGIES, PRIORITY_CLASSES, NAMESPACES)
    metrics = (STATUS, STATUS_SINCE, FAILURES, MISSING, PROBLEMS)

    def __init__(
        self, cluster_queues: AnyStore, local_queues: AnyStore, namespaces: Namespaces | None = None
    ) -> None:
        self._namespaces = namespaces
        self._queues = (cluster_queues, local_queues)
        self._inspector: Inspector | None = None
        self.configs = ConfigHistory(on_health=self._follow_installation)

    def stores(self) -> tuple[AnyStore, ...]:
        return (self.configs, *(self._inspector.stores if self._inspector else ()))

    def borrowed_stores(self) -> tuple[AnyStore, ...]:
        return self._queues

    def collect(self) -> Iterator[Family]:
        inspections = self._inspect()
        configs = [inspection.config for inspection in inspections]
        yield STATUS.of(((c.name, status), c.status is status) for c in configs for status in Status)
        yield STATUS_SINCE.of(((c.name,), self.configs.since[c.name]) for c in configs)
        yield FAILURES.of(((c.name,), self.configs.failures[c.name]) for c in configs)
        yield MISSING.of(
            ((each.config.name, kind), len(keys))
            for each in inspections
            for kind, keys in each.missing.items()
        )
        yield PROBLEMS.of(
            ((each.config.name, problem), len(culprits))
            for each in inspections
            for problem, culprits in each.problems.items()
        )

    def findings(self) -> Iterator[Finding]:
        for inspection in self._inspect():
            assert self._inspector is not None
            yield from describe(inspection, self.configs, self._inspector.sources(inspection))

    def review(self) -> None:
        if self._inspector and self.configs.listed:
            self._inspector.remember(self._sorted_configs(), self.configs.up)

    def _follow_installation(self) -> None:
        if not self.configs.installed:
            self._inspector = None
        elif self._inspector is None:
            self._inspector = Inspector(*self._queues, self._namespaces or namespace_store())

    def _inspect(self) -> list[Inspection]:
        if self._inspector is None or not self.configs.listed:
            return []
        return self._inspector.inspect(self._sorted_configs(), self.configs.up)

    def _sorted_configs(self) -> list[Config]:
        return sorted(self.configs.records(), key=lambda config: config.name)
