"""KAI's stores and metrics."""

from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.base.steps import Steps, run_at_once
from kueue_exporter.base.times import Clock
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.core import limits
from kueue_exporter.core.codes import ADMITTED, Attention, Code
from kueue_exporter.core.scheduler import Finding, Scheduler
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore, Changes, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kai import advice, api
from kueue_exporter.schedulers.kai.classify import read_pod_group
from kueue_exporter.schedulers.kai.config import (
    CONFIGS,
    CONTROLLER_NAME,
    DEFAULT_POOL_LABEL,
    RECONCILED_NAME,
    Config,
    OperatorConfig,
    read_config,
)
from kueue_exporter.schedulers.kai.controller import DEPLOYMENTS, Controller
from kueue_exporter.schedulers.kai.pod_groups import PodGroupIndex, PodGroupView
from kueue_exporter.schedulers.kai.queues import QUEUES, QueueProblem, QueueTree
from kueue_exporter.schedulers.kai.shards import SHARDS, Shards
from kueue_exporter.schedulers.kai.webhooks import WEBHOOK_CONFIGURATIONS, WebhookProblem, Webhooks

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


class Kai(Scheduler):
    title = "KAI"
    resources = (api.POD_GROUPS, QUEUES, CONFIGS, SHARDS, DEPLOYMENTS, WEBHOOK_CONFIGURATIONS)
    metrics = (POD_GROUPS, OLDEST, FOLDED, QUEUE_PROBLEMS, CONDITION, CONTROLLER, WEBHOOK_PROBLEMS, CA_EXPIRY)

    def __init__(
        self, settings: Settings, cluster: Cluster | None = None, workloads: AnyStore | None = None
    ) -> None:
        """`workloads` are Kueue's, which may queue a job before KAI schedules it."""
        self._max_groups = settings.max_groups
        self._cluster = cluster or Cluster(settings)
        self._index = PodGroupIndex(self._cluster, workloads)
        scope = Scope(settings.namespaces)
        self._pod_groups = Store(api.POD_GROUPS, api.PodGroup, read_pod_group, scope, self._index.follow)
        self._queues = QueueTree()
        self._shards = Shards(self._follow_shards)
        self._configs = Store(CONFIGS, OperatorConfig, read_config, on_changes=self._follow_config)
        self._controller: Controller | None = None
        self._webhooks: Webhooks | None = None

    def stores(self) -> list[AnyStore]:
        stores: list[AnyStore] = [self._pod_groups, self._queues.store, self._configs]
        if self._controller:
            stores += self._controller.stores
        if self._webhooks:
            stores.append(self._webhooks.store)
        stores += self._shards.stores()
        if self._pod_groups.installed:
            stores += self._cluster.stores()
        return stores

    def view(self) -> PodGroupView:
        run_at_once(self.catch_up())
        return PodGroupView(self._pod_groups, self._index, self._queues, self._outages())

    def catch_up(self) -> Steps:
        return self._index.pods.watchlist.catch_up(self._judge_again)

    def _judge_again(self, key: tuple[str, str]) -> None:
        namespace, name = key
        with self._pod_groups.judging(name, namespace):
            self._index.judge_again(self._pod_groups.get(name, namespace))

    def collect(self) -> Iterator[Family]:
        if self._pod_groups.listed:
            yield from self._collect_pod_groups()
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
        yield from self._outages().values()
        if self._controller:
            yield from advice.describe_controller(self._controller, self._configs)
        if self._webhooks:
            yield from advice.describe_webhooks(self._webhooks, self._configs, Clock.now())
        for config in self._configs.records():
            yield from advice.describe_config(config)
        yield from advice.describe_breaks(self._queues)

    def _outages(self) -> dict[str, Finding]:
        undecided = (
            key.code is Code.NO_DECISION for key in self._index.groups if key.attention is Attention.WAITING
        )
        outages = self._shards.outages(undecided)
        down = {each.shard.pool: advice.describe_outage(each, self._configs) for each in outages}
        return dict(self._hangs()) | down

    def _hangs(self) -> Iterator[tuple[str, Finding]]:
        breaks = self._queues.breaks()
        cycles = {queue for queue, cause in breaks.items() if cause.problem is QueueProblem.PARENT_CYCLE}
        keys = self._index.groups if cycles else ()
        in_use = {
            key.cluster_queue for key in keys if key.phase is ADMITTED or key.attention is not Attention.NONE
        }
        for queue in sorted(cycles & in_use):
            pool, sources = self._queues.pool_of(queue), (self._queues.store, self._pod_groups)
            yield pool, advice.describe_hang(breaks[queue], self._shards.name_for(pool), sources)

    def _collect_pod_groups(self) -> Iterator[Family]:
        view = self.view()
        labelled = limits.label_groups((key, group.tally()) for key, group in view.groups())
        labelled, folded = view.fold(labelled, self._max_groups)
        counts, ages = [], []
        for labels, tallies in labelled.items():
            series = (labels.namespace, labels.cluster_queue, labels.code, labels.attention)
            counts.append((series, sum(tally.count for tally in tallies)))
            since = limits.oldest(tallies)[0].diagnosis.since
            if since and labels.attention is not Attention.NONE:
                ages.append((series, since))
        yield from (POD_GROUPS.of(counts), OLDEST.of(ages), FOLDED.of([((), folded)]))

    def _follow_config(self, _changes: Changes[Config], _first_list: bool) -> None:
        """New expectations get a new store, so that they are never set against an older list."""
        config = self._configs.get(RECONCILED_NAME)
        self._shards.follow(config)
        namespace = config.controller_namespace if config else None
        if namespace != (self._controller.namespace if self._controller else None):
            self._controller = Controller(namespace, CONTROLLER_NAME) if namespace else None
        validation = config.validation if config else None
        if validation != (self._webhooks.validation if self._webhooks else None):
            self._webhooks = Webhooks(validation) if validation else None

    def _follow_shards(self) -> None:
        config = self._configs.get(RECONCILED_NAME)
        self._queues.configure(config.pool_label if config else DEFAULT_POOL_LABEL, self._shards.flat_pools())
