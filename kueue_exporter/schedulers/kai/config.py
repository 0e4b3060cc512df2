"""The operator's Config: its conditions, and what it says should exist."""

from typing import NamedTuple

from kueue_exporter.kube.meta import Condition, ConditionsStatus, Object, Wire
from kueue_exporter.kube.resource import Resource

CONFIGS = Resource("kai.scheduler", "configs", "Config", ("v1",))
RECONCILED_NAME = "kai-config"
# Of both the Deployment and the Service.
CONTROLLER_NAME = "queue-controller"
DEFAULT_WEBHOOK_PORT = 443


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


class ConfigSpec(Wire, frozen=True):
    namespace: str = ""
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


class Config(NamedTuple):
    name: str
    conditions: dict[str, Condition]
    # Each is None where the Config disables it.
    controller_namespace: str | None
    validation: Validation | None


def read_config(config: OperatorConfig) -> Config:
    settings = config.spec.queue_controller
    namespace = config.spec.namespace or "kai-scheduler"
    service = Service(namespace, CONTROLLER_NAME, settings.controller_service.webhook.port)
    validation = Validation(settings.webhooks.webhook_configuration_name_prefix, service)
    enabled = settings.service.enabled
    return Config(
        config.metadata.name,
        {condition.type: condition for condition in config.status.conditions},
        namespace if enabled else None,
        validation if enabled and settings.webhooks.enable_validation else None,
    )
