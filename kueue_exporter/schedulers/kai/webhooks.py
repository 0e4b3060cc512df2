"""The webhook configurations that validate Queues. They hold only public certificates: no Secret is read."""

import base64
import re
from enum import StrEnum, auto
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.resource import Resource
from kueue_exporter.schedulers.kai.config import CONTROLLER_NAME, Service, Validation

WEBHOOK_CONFIGURATIONS = Resource(
    "admissionregistration.k8s.io",
    "validatingwebhookconfigurations",
    "ValidatingWebhookConfiguration",
    ("v1",),
)
LABEL = f"app={CONTROLLER_NAME}"
# KAI makes one configuration for each version of Queue that it validates, named prefix + version.
_VALIDATED_VERSION = "v2"
_ANY_VERSION = r"v\d+((alpha|beta)\d+)?"


class ClientConfig(Wire, frozen=True):
    ca_bundle: str = ""
    service: Service | None = None


class Webhook(Wire, frozen=True):
    client_config: ClientConfig = ClientConfig()


class WebhookConfiguration(Object, frozen=True):
    webhooks: tuple[Webhook, ...] = ()


class WebhookProblem(StrEnum):
    MISSING = auto()
    CA_BUNDLE_MISSING = auto()
    CA_BUNDLE_INVALID = auto()
    CA_BUNDLES_DIFFER = auto()
    SERVICE_MISMATCH = auto()


class Certificate(NamedTuple):
    fingerprint: bytes
    expiry: int


class Hook(NamedTuple):
    configuration: str
    service: Service | None
    has_bundle: bool
    certificates: frozenset[Certificate]


def read_hooks(item: WebhookConfiguration) -> list[Hook]:
    clients = (webhook.client_config for webhook in item.webhooks)
    return [
        Hook(item.metadata.name, c.service, bool(c.ca_bundle), _certificates(c.ca_bundle)) for c in clients
    ]


def _certificates(bundle: str) -> frozenset[Certificate]:
    try:
        return frozenset(
            Certificate(each.fingerprint(SHA256()), int(each.not_valid_after_utc.timestamp()))
            for each in x509.load_pem_x509_certificates(base64.b64decode(bundle))
        )
    except (ValueError, x509.InvalidVersion):
        return frozenset()


class Webhooks:
    def __init__(self, validation: Validation, configurations: Objects[list[Hook]]) -> None:
        self.validation = validation
        self.configurations = configurations
        self._name = re.compile(re.escape(validation.prefix) + _ANY_VERSION)

    def problems(self) -> dict[WebhookProblem, set[str]]:
        """The configurations that have each problem. No entry where it is not known."""
        if not self.configurations.listed:
            return {}
        hooks, required = self._hooks(), self.validation.prefix + _VALIDATED_VERSION
        trusting = [hook for hook in hooks if hook.certificates]
        culprits = {
            WebhookProblem.CA_BUNDLE_MISSING: [hook for hook in hooks if not hook.has_bundle],
            WebhookProblem.CA_BUNDLE_INVALID: [h for h in hooks if h.has_bundle and not h.certificates],
            WebhookProblem.CA_BUNDLES_DIFFER: trusting if len({h.certificates for h in trusting}) > 1 else [],
            WebhookProblem.SERVICE_MISMATCH: [h for h in hooks if h.service != self.validation.service],
        }
        problems = {problem: {hook.configuration for hook in found} for problem, found in culprits.items()}
        found = self.configurations.get(required)
        if found is not None or self.configurations.lacks(required) or not self.configurations.unreadable:
            problems[WebhookProblem.MISSING] = set() if found else {required}
        return problems

    def expiries(self) -> dict[str, int]:
        """By configuration. The earliest, since only the Secret could tell which certificate is in use."""
        expiries: dict[str, int] = {}
        for hook in self._hooks():
            for _, expiry in hook.certificates:
                expiries[hook.configuration] = min(expiry, expiries.get(hook.configuration, expiry))
        return expiries

    def _hooks(self) -> list[Hook]:
        # The label is not unique to this installation, and objects from a file are not selected by it.
        everything = (hook for hooks in self.configurations.records() for hook in hooks)
        return [hook for hook in everything if self._name.fullmatch(hook.configuration)]
