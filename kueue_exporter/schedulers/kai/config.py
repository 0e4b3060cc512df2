"""The operator's Config: its conditions, and what it says should exist."""

from typing import NamedTuple

import msgspec

from kueue_exporter.kube.meta import Condition, ConditionsStatus, Object, Wire
from kueue_exporter.kube.resource import Resource

CONFIGS = Resource("kai.scheduler", "configs", "Config", ("v1",))
RECONCILED_NAME = "kai-config"
# Of both the Deployment and the Service.
CONTROLLER_NAME = "queue-controller"
DEFAULT_WEBHOOK_PORT = 443
DEFAULT_POOL_LABEL = "kai.scheduler/node-pool"


class Switch(Wire, frozen=True):
    enabled: bool = True


class WebhookSettings(Wire, frozen=True):
    enable_validation: bool = True
    webhook_configuration_name_prefix: str = "kai-queue-validation-"


class Port(Wire, frozen=True):
    port: int = DEFAULT_WEBHOOK_PORT


class Ports(Wire, frozen=True):
    webhook: Port = Port()


class ControllerSettings(Wire, frozen=True):
    service: Switch = Switch()
    controller_service: Ports = Ports()
    webhooks: WebhookSettings = WebhookSettings()


class SchedulerSettings(Wire, frozen=True):
    service: Switch = Switch()
    replicas: int | None = None


class GlobalSettings(Wire, frozen=True):
    scheduler_name: str = "kai-scheduler"
    node_pool_label_key: str = DEFAULT_POOL_LABEL
    replica_count: int = 1


class ConfigSpec(Wire, frozen=True):
    namespace: str = ""
    shared: GlobalSettings = msgspec.field(default=GlobalSettings(), name="global")
    scheduler: SchedulerSettings = SchedulerSettings()
    queue_controller: ControllerSettings = ControllerSettings()


class OperatorConfig(Object, frozen=True):
    spec: ConfigSpec = ConfigSpec()
    status: ConditionsStatus = ConditionsStatus()


class Service(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    port: int = DEFAULT_WEBHOOK_PORT


class Validation(NamedTuple):
    """What the queue webhooks should be called, and where they should point."""

    prefix: str
    service: Service


class Schedulers(NamedTuple):
    """A shard's Deployment is called <name>-<shard>."""

    namespace: str
    name: str
    replicas: int


class Config(NamedTuple):
    name: str
    conditions: dict[str, Condition]
    # The label that puts a Queue or a Node in a shard's node pool.
    pool_label: str
    # Each is None where the Config disables it.
    controller_namespace: str | None
    validation: Validation | None
    schedulers: Schedulers | None


def read_config(config: OperatorConfig) -> Config:
    settings = config.spec.queue_controller
    namespace = config.spec.namespace or "kai-scheduler"
    service = Service(namespace, CONTROLLER_NAME, settings.controller_service.webhook.port)
    validation = Validation(settings.webhooks.webhook_configuration_name_prefix, service)
    enabled = settings.service.enabled
    shared, scheduler = config.spec.shared, config.spec.scheduler
    replicas = shared.replica_count if scheduler.replicas is None else scheduler.replicas
    return Config(
        config.metadata.name,
        {condition.type: condition for condition in config.status.conditions},
        shared.node_pool_label_key,
        namespace if enabled else None,
        validation if enabled and settings.webhooks.enable_validation else None,
        Schedulers(namespace, shared.scheduler_name, replicas) if scheduler.service.enabled else None,
    )
