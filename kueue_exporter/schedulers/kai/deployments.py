"""Whether one of KAI's Deployments has a replica that serves."""

from typing import NamedTuple

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.objects import Need, Objects, SourceHealth
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.kube.meta import ConditionsStatus, Object, Wire, find_condition
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.job_kinds import JOB_KINDS

DEPLOYMENTS = JOB_KINDS["Deployment"].resource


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


def deployment_store(namespace: str, name: str, need: Need) -> Store[Deployment, Availability] | None:
    """None for a namespace that cannot exist. The Config accepts any text, and this goes into a path."""
    if not NAMESPACE_NAME.fullmatch(namespace):
        return None
    return Store(DEPLOYMENTS, Deployment, read_deployment, Scope((namespace,), name), need=need)


class KaiDeployment(NamedTuple):
    namespace: str
    name: str
    objects: Objects[Availability] | None

    @property
    def sources(self) -> tuple[SourceHealth, ...]:
        return (self.objects,) if self.objects else ()

    def availability(self) -> Availability | None:
        """None where it is not known."""
        objects = self.objects
        if objects is None:
            return Availability("cannot exist, since that is not a valid name for a namespace")
        if not objects.listed or objects.unreadable or objects.declined:
            return None
        return objects.get(self.name, self.namespace) or ABSENT
