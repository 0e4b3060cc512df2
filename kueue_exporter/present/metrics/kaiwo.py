"""The series about Kaiwo's configs."""

from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.schedulers.kaiwo.config import Status
from kueue_exporter.schedulers.kaiwo.problems import Problem
from kueue_exporter.schedulers.kaiwo.stages import KaiwoResult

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


METRICS = (STATUS, STATUS_SINCE, FAILURES, MISSING, PROBLEMS)


def collect_kaiwo(kaiwo: KaiwoResult) -> Iterator[Family]:
    inspections, changes = kaiwo.inspections, kaiwo.objects.status_changes
    configs = [inspection.config for inspection in inspections]
    yield STATUS.of(((c.name, status), c.status is status) for c in configs for status in Status)
    yield STATUS_SINCE.of(((c.name,), changes.since[c.name]) for c in configs)
    yield FAILURES.of(((c.name,), changes.failures[c.name]) for c in configs)
    yield MISSING.of(
        ((each.config.name, kind), len(keys)) for each in inspections for kind, keys in each.missing.items()
    )
    yield PROBLEMS.of(
        ((each.config.name, problem), len(culprits))
        for each in inspections
        for problem, culprits in each.problems.items()
    )
