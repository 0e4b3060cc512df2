"""KAI's stores and metrics."""

import time
from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.kube.informer.store import AnyStore, Changes, Store
from kueue_exporter.scheduler import Finding, Scheduler
from kueue_exporter.schedulers.kai import wording
from kueue_exporter.schedulers.kai.config import CONFIGS, RECONCILED_NAME, Config, OperatorConfig, read_config
from kueue_exporter.schedulers.kai.controller import DEPLOYMENTS, Controller
from kueue_exporter.schedulers.kai.pod_groups import POD_GROUPS as POD_GROUP_RESOURCE
from kueue_exporter.schedulers.kai.pod_groups import PodGroups
from kueue_exporter.schedulers.kai.queues import QUEUES, QueueTree
from kueue_exporter.schedulers.kai.webhooks import WEBHOOK_CONFIGURATIONS, WebhookProblem, Webhooks

_GROUP = ("namespace", "queue", "code", "attention")
POD_GROUPS = Metric("kai_pod_groups", _GROUP, "PodGroups, in the codes and attention classes of Workloads.")
OLDEST = Metric(
    "kai_pod_groups_oldest_since_timestamp_seconds",
    _GROUP,
    "When the longest wait in the group began, where attention is not none.",
)
FOLDED = Metric(
    "kai_series_folded",
    (),
    "Groups of PodGroups whose queue label was folded into __other__ by --max-groups.",
)
QUEUE_PROBLEMS = Metric(
    "kai_queue_problems",
    ("queue", "problem"),
    "1 for a Queue whose line of parents ends at one that does not exist (parent_missing) "
    "or runs in a circle (parent_cycle). Absent for a sound Queue.",
)
CONDITION = Metric(
    "kai_config_condition",
    ("name", "condition"),
    "1 where the condition of the operator's Config is True, else 0. Reconciling is 0 at rest.",
)
CONTROLLER = Metric(
    "kai_queue_controller_available",
    (),
    "1 if the queue controller's Deployment is available and up to date, else 0. "
    "Absent where the Config switches it off.",
)
WEBHOOK_PROBLEMS = Metric(
    "kai_webhook_problems",
    ("problem",),
    f"1 or 0 for each fault of the queue validating webhooks: {', '.join(WebhookProblem)}. "
    "Absent where the Config switches them off.",
)
CA_EXPIRY = Metric(
    "kai_webhook_ca_expiry_timestamp_seconds",
    ("webhook",),
    "When the first certificate in the CA bundle of a queue webhook configuration expires.",
)


class Kai(Scheduler):
    title = "KAI"
    resources = (POD_GROUP_RESOURCE, QUEUES, CONFIGS, DEPLOYMENTS, WEBHOOK_CONFIGURATIONS)
    metrics = (POD_GROUPS, OLDEST, FOLDED, QUEUE_PROBLEMS, CONDITION, CONTROLLER, WEBHOOK_PROBLEMS, CA_EXPIRY)

    def __init__(self, namespaces: tuple[str, ...] = (), max_groups: int = 10000) -> None:
        self._max_groups = max_groups
        self._pod_groups = PodGroups(namespaces)
        self._queues = QueueTree()
        self._configs = Store(CONFIGS, OperatorConfig, read_config, on_changes=self._follow_config)
        self._controller: Controller | None = None
        self._webhooks: Webhooks | None = None

    def stores(self) -> list[AnyStore]:
        stores: list[AnyStore] = [self._pod_groups.store, self._queues.store, self._configs]
        if self._controller:
            stores += self._controller.stores
        if self._webhooks:
            stores.append(self._webhooks.store)
        return stores

    def collect(self) -> Iterator[Family]:
        if self._pod_groups.store.listed:
            groups, folded = self._pod_groups.groups(self._max_groups)
            yield POD_GROUPS.of((labels, tally.count) for labels, tally in groups)
            yield OLDEST.of((labels, since) for labels, tally in groups if (since := tally.oldest_since))
            yield FOLDED.of([((), folded)])
        yield QUEUE_PROBLEMS.of(((queue, cause.problem), 1) for queue, cause in self._queues.breaks().items())
        yield CONDITION.of(
            ((config.name, name), condition.status == "True")
            for config in self._configs.records()
            for name, condition in config.conditions.items()
        )
        if self._controller and (availability := self._controller.availability()) is not None:
            yield CONTROLLER.of([((), availability.fault is None)])
        if self._webhooks:
            problems = self._webhooks.problems()
            yield WEBHOOK_PROBLEMS.of(((problem,), bool(names)) for problem, names in problems.items())
            yield CA_EXPIRY.of(((name,), expiry) for name, expiry in self._webhooks.expiries().items())

    def findings(self) -> Iterator[Finding]:
        if self._controller:
            yield from wording.describe_controller(self._controller)
        if self._webhooks:
            yield from wording.describe_webhooks(self._webhooks, time.time())
        for config in self._configs.records():
            yield from wording.describe_config(config)
        yield from wording.describe_breaks(self._queues.breaks())
        yield from map(wording.describe_stuck, sorted(self._pod_groups.stuck(), key=lambda t: t.troubled[0]))

    def _follow_config(self, _changes: Changes[Config], _first_list: bool) -> None:
        """New expectations get a new store, so that they are never set against an older list."""
        config = self._configs.get(RECONCILED_NAME)
        namespace = config.controller_namespace if config else None
        if namespace != (self._controller.namespace if self._controller else None):
            self._controller = Controller(namespace) if namespace else None
        validation = config.validation if config else None
        if validation != (self._webhooks.validation if self._webhooks else None):
            self._webhooks = Webhooks(validation) if validation else None
