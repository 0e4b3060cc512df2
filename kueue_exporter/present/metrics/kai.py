"""The series about KAI."""

from collections import Counter
from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.model.cardinality import label_groups, oldest
from kueue_exporter.model.codes import Attention
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.schedulers.kai.webhooks import WebhookProblem

_GROUP = ("namespace", "queue", "code", "attention")
POD_GROUPS = Metric("kai_pod_groups", _GROUP, "PodGroups, in the codes and attention classes of Workloads.")
OLDEST = Metric(
    "kai_pod_groups_oldest_since_timestamp_seconds",
    _GROUP,
    "When the longest wait in the group began, where attention is not none.",
    combine=min,
)
FOLDED = Metric(
    "kai_series_folded",
    (),
    "Groups of PodGroups whose queue label was folded into __other__ by --max-groups.",
)
QUEUE_PROBLEMS = Metric(
    "kai_queue_problems",
    ("queue", "problem"),
    "1 for a Queue whose parents lead to one that does not exist (parent_missing) "
    "or form a cycle (parent_cycle). Absent for a healthy Queue.",
    combine=max,
)
CONDITION = Metric(
    "kai_config_condition",
    ("name", "condition"),
    "1 where the condition of the operator's Config is True, else 0. Reconciling is 0 at rest.",
    combine=min,
)
CONTROLLER = Metric(
    "kai_queue_controller_available",
    (),
    "1 if the queue controller's Deployment has an available replica, else 0. "
    "Absent where the Config disables it.",
)
WEBHOOK_PROBLEMS = Metric(
    "kai_webhook_problems",
    ("problem",),
    f"1 or 0 for each fault of the queue validating webhooks: {', '.join(WebhookProblem)}. "
    "Absent where the Config disables them.",
)
CA_EXPIRY = Metric(
    "kai_webhook_ca_expiry_timestamp_seconds",
    ("webhook",),
    "When the first certificate in the CA bundle of a queue webhook configuration expires.",
    combine=min,
)


METRICS = (POD_GROUPS, OLDEST, FOLDED, QUEUE_PROBLEMS, CONDITION, CONTROLLER, WEBHOOK_PROBLEMS, CA_EXPIRY)


def collect_kai(kai: KaiResult, max_groups: int) -> Iterator[Family]:
    objects = kai.objects
    if kai.jobs.listed:
        yield from _pod_groups(kai, max_groups)
    yield QUEUE_PROBLEMS.of(((queue, cause.problem), 1) for queue, cause in kai.tree.breaks.items())
    yield CONDITION.of(
        ((config.name, name), condition.status == "True")
        for config in objects.configs.records()
        for name, condition in config.conditions.items()
    )
    if objects.queue_controller and (availability := objects.queue_controller.availability()) is not None:
        yield CONTROLLER.of([((), availability.fault is None)])
    if webhooks := objects.webhooks:
        yield WEBHOOK_PROBLEMS.of(((problem,), bool(names)) for problem, names in webhooks.problems().items())
        yield CA_EXPIRY.of(((name,), expiry) for name, expiry in webhooks.expiries().items())


def _pod_groups(kai: KaiResult, max_groups: int) -> Iterator[Family]:
    labelled, folded = kai.fold(label_groups(kai.groups.values()), max_groups)
    counts: Counter[tuple[str, ...]] = Counter()
    ages: dict[tuple[str, ...], int] = {}
    for labels, groups in labelled.items():
        series = (labels.namespace, labels.cluster_queue, labels.code, labels.attention)
        counts[series] += sum(len(group.jobs) for group in groups)
        if labels.attention is not Attention.NONE and (since := oldest(groups)[0].diagnosis.since):
            ages[series] = min(since, ages.get(series, since))
    yield from (POD_GROUPS.of(counts.items()), OLDEST.of(ages.items()), FOLDED.of([((), folded)]))
