"""Where KAI's objects are read from. Its operator's Config says where its Deployments and webhooks are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kueue_exporter.kube.informer.objects import Key, Need, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import OnJob
from kueue_exporter.model.settings import Settings
from kueue_exporter.nodes.sources import ClusterStores
from kueue_exporter.schedulers.kai import api
from kueue_exporter.schedulers.kai.classify import read_pod_group
from kueue_exporter.schedulers.kai.config import (
    CONFIGS,
    CONTROLLER_NAME,
    RECONCILED_NAME,
    Config,
    OperatorConfig,
    read_config,
)
from kueue_exporter.schedulers.kai.deployments import (
    DEPLOYMENTS,
    Availability,
    Deployment,
    KaiDeployment,
    deployment_store,
)
from kueue_exporter.schedulers.kai.queues import QUEUES, KaiQueue, Queue, read_queue
from kueue_exporter.schedulers.kai.shards import DEFAULT, SHARDS, SchedulingShard, Shard, read_shard
from kueue_exporter.schedulers.kai.webhooks import (
    LABEL,
    WEBHOOK_CONFIGURATIONS,
    WebhookConfiguration,
    Webhooks,
    read_hooks,
)

RESOURCES = (api.POD_GROUPS, QUEUES, CONFIGS, SHARDS, DEPLOYMENTS, WEBHOOK_CONFIGURATIONS)


@dataclass(frozen=True)
class KaiObjects:
    pod_groups: Objects[Job]
    queues: Objects[KaiQueue]
    configs: Objects[Config]
    shards: Objects[Shard]
    # By shard.
    schedulers: Mapping[str, KaiDeployment]
    # Each is None where the Config disables it.
    queue_controller: KaiDeployment | None
    webhooks: Webhooks | None
    sources: tuple[SourceHealth, ...]


class KaiStores:
    def __init__(self, settings: Settings, cluster: ClusterStores, on_job: OnJob | None) -> None:
        self._cluster, self._on_job = cluster, on_job
        scope = Scope(settings.namespaces)
        self.pod_groups = Store(api.POD_GROUPS, api.PodGroup, read_pod_group, scope, self._pod_group_changed)
        self.queues = Store(QUEUES, Queue, read_queue)
        self.configs = Store(CONFIGS, OperatorConfig, read_config)
        self.shards = Store(SHARDS, SchedulingShard, read_shard, need=Need.IF_PERMITTED)
        self._webhooks = Store(
            WEBHOOK_CONFIGURATIONS, WebhookConfiguration, read_hooks, Scope(label_selector=LABEL)
        )
        # By namespace and name.
        self._deployments: dict[Key, Store[Deployment, Availability] | None] = {}

    def wanted(self) -> Iterator[AnyStore]:
        config = self.configs.get(RECONCILED_NAME)
        needs = dict.fromkeys(self._schedulers().values(), Need.IF_PERMITTED)
        if controller := self._queue_controller():
            needs = {controller: Need.ESSENTIAL} | needs
        self._deployments = {
            where: self._deployments.get(where) or deployment_store(*where, need)
            for where, need in needs.items()
        }
        yield from (self.pod_groups, self.queues, self.configs)
        yield from filter(None, self._deployments.values())
        if config and config.validation:
            yield self._webhooks
        if config and config.schedulers:
            yield self.shards
        if self.pod_groups.installed:
            yield from self._cluster.wanted()

    def snapshot(self) -> KaiObjects:
        sources = tuple(store.objects() for store in self.wanted())
        config, controller = self.configs.get(RECONCILED_NAME), self._queue_controller()
        return KaiObjects(
            self.pod_groups.objects(),
            self.queues.objects(),
            self.configs.objects(),
            self.shards.objects(),
            {shard: self._deployment(where) for shard, where in self._schedulers().items()},
            self._deployment(controller) if controller else None,
            Webhooks(config.validation, self._webhooks.objects()) if config and config.validation else None,
            sources,
        )

    def _schedulers(self) -> dict[str, Key]:
        """By shard, where its Deployment should be."""
        config = self.configs.get(RECONCILED_NAME)
        if not (config and (settings := config.schedulers)):
            return {}
        shards = list(self.shards.records()) or [DEFAULT]
        return {shard.name: (settings.namespace, f"{settings.name}-{shard.name}") for shard in shards}

    def _queue_controller(self) -> Key | None:
        config = self.configs.get(RECONCILED_NAME)
        return (
            (config.controller_namespace, CONTROLLER_NAME) if config and config.controller_namespace else None
        )

    def _deployment(self, where: Key) -> KaiDeployment:
        store = self._deployments[where]
        return KaiDeployment(*where, store.objects() if store else None)

    def _pod_group_changed(self, old: Job | None, new: Job | None, first_list: bool) -> None:
        if self._on_job and not first_list:
            self._on_job(self.pod_groups, old, new)
