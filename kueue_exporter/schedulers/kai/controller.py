"""Whether one of KAI's Deployments has a replica that serves."""

from typing import NamedTuple

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.store import AnyStore, Need, Store
from kueue_exporter.kube.meta import ConditionsStatus, Object, Wire, find_condition
from kueue_exporter.kube.resource import Resource, Scope

DEPLOYMENTS = Resource("apps", "deployments", "Deployment", ("v1",))


class DeploymentSpec(Wire, frozen=True):
    replicas: int = 1


class DeploymentStatus(ConditionsStatus, frozen=True):
    available_replicas: int = 0


class Deployment(Object, frozen=True):
    spec: DeploymentSpec = DeploymentSpec()
    status: DeploymentStatus = DeploymentStatus()


class Availability(NamedTuple):
    # The end of a sentence about the Deployment. None where it is available.
    fault: str | None
    since: int | None = None


ABSENT = Availability("does not exist")


def read_deployment(deployment: Deployment) -> Availability:
    """Not by its Available condition, which is True at zero replicas and can be False while one serves."""
    wanted, status = deployment.spec.replicas, deployment.status
    if status.available_replicas > 0:
        return Availability(None)
    condition = find_condition(status.conditions, "Available")
    # Of several replicas, the condition dates the loss of the first.
    since = condition.last_transition_time if condition and condition.status != "True" and wanted == 1 else ""
    return Availability(f"has 0 of {wanted} replicas available", parse_time(since))


class Controller:
    def __init__(self, namespace: str, name: str, need: Need = Need.ESSENTIAL) -> None:
        self.namespace, self.name = namespace, name
        self._store = Store(DEPLOYMENTS, Deployment, read_deployment, Scope((namespace,), name), need=need)
        # The Config accepts any text, and this would become part of a request's path.
        self.stores: tuple[AnyStore, ...] = (self._store,) if NAMESPACE_NAME.fullmatch(namespace) else ()

    @property
    def declined(self) -> bool:
        return self._store.declined

    def availability(self) -> Availability | None:
        """None where it is not known."""
        if not self.stores:
            return Availability("cannot exist, since that is not a valid name for a namespace")
        if not self._store.listed or self._store.unreadable or self.declined:
            return None
        return self._store.get(self.name, self.namespace) or ABSENT
