"""Whether the queue controller's Deployment is available."""

from typing import NamedTuple

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import ConditionsStatus, Object, Wire, find_condition
from kueue_exporter.kube.resource import Resource, Scope
from kueue_exporter.schedulers.kai.config import CONTROLLER_NAME

DEPLOYMENTS = Resource("apps", "deployments", "Deployment", ("v1",))


class DeploymentSpec(Wire, frozen=True):
    replicas: int = 1


class DeploymentStatus(ConditionsStatus, frozen=True):
    updated_replicas: int = 0
    available_replicas: int = 0


class Deployment(Object, frozen=True):
    spec: DeploymentSpec = DeploymentSpec()
    status: DeploymentStatus = DeploymentStatus()


class Availability(NamedTuple):
    # The end of a sentence about the Deployment. None where it is available.
    fault: str | None
    since: int | None = None


def read_deployment(deployment: Deployment) -> Availability:
    wanted, status = deployment.spec.replicas, deployment.status
    condition = find_condition(status.conditions, "Available")
    counts = f"has {status.available_replicas} of {wanted} replicas available"
    if condition is None or condition.status != "True":
        return Availability(counts, parse_time(condition.last_transition_time) if condition else None)
    # Scaled to zero, a Deployment still calls itself available.
    if status.available_replicas <= 0:
        return Availability(counts)
    if status.updated_replicas != wanted:
        return Availability(f"has {status.updated_replicas} of {wanted} replicas up to date")
    return Availability(None)


class Controller:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._store = Store(DEPLOYMENTS, Deployment, read_deployment, Scope((namespace,), CONTROLLER_NAME))
        # The Config accepts any text, and this would become part of a request's path.
        self.stores: tuple[AnyStore, ...] = (self._store,) if NAMESPACE_NAME.fullmatch(namespace) else ()

    def availability(self) -> Availability | None:
        """None where it is not known."""
        if not self.stores:
            return Availability("cannot exist, since that is not a valid name for a namespace")
        if not self._store.listed or self._store.unreadable:
            return None
        return self._store.get(CONTROLLER_NAME, self.namespace) or Availability("does not exist")
