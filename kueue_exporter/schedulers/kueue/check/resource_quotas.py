"""A namespace's ResourceQuotas. Kueue does not look at them, and admits jobs whose Pods are then refused."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kueue_exporter.kube.quantity import MILLI, format_quantity, parse_quantity
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.schedulers.kueue.check.answers import Answer, never
from kueue_exporter.schedulers.kueue.check.manifests import Manifest, PodSpec
from kueue_exporter.schedulers.kueue.check.requests import Pods, requests_and_limits
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue, ResourceQuota, Scoping

# Each pod set, with how many of its Pods there would be.
Sizes = Sequence[tuple[Pods, int]]
_COMPUTE = ("cpu", "memory")
_ADVICE = "Ask for less, or have the ResourceQuota raised."


def check_limits(kueue: CheckingKueue, job: Manifest, namespace: str, sizes: Sizes) -> None:
    """Raises what no wait would cure."""
    for quota in _quotas(kueue, namespace):
        name = quota.metadata.name
        for pods, _ in sizes:
            for key in _unstated(quota, pods.pod) if _covers(quota, pods.pod) else ():
                raise never(
                    f"ResourceQuota {name} limits {key}, so Kubernetes would refuse Pods that do not set it.",
                    f"Set {key} in every container of pod set {pods.name}.",
                )
        for key, amount, hard, _ in _charges(quota, sizes):
            if amount > hard:
                raise never(
                    f"Its Pods need {format_quantity(key, amount)} of {key}, and ResourceQuota {name} allows "
                    f"{format_quantity(key, hard)}. Kubernetes would refuse those beyond that.",
                    _ADVICE,
                )
        if kind := JOB_KINDS.get(job.kind):
            key = f"count/{kind.resource.plural}.{kind.resource.group}"
            if key in quota.spec.hard and _used(quota, key) >= parse_quantity(quota.spec.hard[key]):
                raise never(
                    f"ResourceQuota {name} allows {quota.spec.hard[key]} of {key}, and all are in use, "
                    "so Kubernetes would refuse it.",
                    "Delete those that have finished, or have the ResourceQuota raised.",
                )


class ResourceQuotas:
    """What is left of them, as jobs start one after another."""

    def __init__(self, kueue: CheckingKueue) -> None:
        self._kueue, self._taken = kueue, Counter[tuple[str, str, str]]()

    def take(self, job: Manifest, namespace: str, sizes: Sizes, stays: bool) -> None:
        taken = Counter[tuple[str, str, str]]()
        for quota in _quotas(self._kueue, namespace):
            name = quota.metadata.name
            for key, amount, hard, used in _charges(quota, sizes):
                taken[namespace, name, key] = amount
                if amount > (left := max(hard - used - self._taken[namespace, name, key], 0)):
                    why = (
                        f"ResourceQuota {name} has {format_quantity(key, left)} of {key} left, "
                        f"and it needs {format_quantity(key, amount)}"
                    )
                    if job.kind == "Pod":
                        raise never(f"Kubernetes would refuse it: {why}.", f"Submit it later. {_ADVICE}")
                    words = f"Its queue has room, but Kubernetes would refuse Pods until others end: {why}."
                    raise Answer(Outcome.WAITS, words, _ADVICE)
        if stays:
            self._taken += taken


def _quotas(kueue: CheckingKueue, namespace: str) -> list[ResourceQuota]:
    return [each for each in kueue.resource_quotas.records() if each.metadata.namespace == namespace]


def _used(quota: ResourceQuota, key: str) -> int:
    return parse_quantity(quota.status.used.get(key, 0))


def _charges(quota: ResourceQuota, sizes: Sizes) -> Iterator[tuple[str, int, int, int]]:
    """Each key that the Pods use, with their amount, its limit, and what is in use."""
    total = Counter[str]()
    for pods, count in sizes:
        if _covers(quota, pods.pod):
            requests, limits = requests_and_limits(pods.pod)
            each = {"pods": MILLI, "count/pods": MILLI} | {f"requests.{name}": n for name, n in requests}
            # Extended resources count only under requests.
            each |= {name: n for name, n in requests if "/" not in name}
            each |= {f"limits.{name}": n for name, n in limits if "/" not in name}
            total.update({key: amount * count for key, amount in each.items()})
    for key, hard in quota.spec.hard.items():
        if total[key]:
            yield key, total[key], parse_quantity(hard), _used(quota, key)


def _unstated(quota: ResourceQuota, pod: PodSpec) -> Iterator[str]:
    for key in quota.spec.hard if pod.resources is None else ():
        side, _, name = key.rpartition(".")
        written = [each.resources for each in pod.containers + pod.init_containers]
        if name in _COMPUTE and any(
            name not in (r.limits if side == "limits" else r.requests) for r in written
        ):
            yield key


def _covers(quota: ResourceQuota, pod: PodSpec) -> bool:
    scopes = (*map(Scoping, quota.spec.scopes), *quota.spec.scope_selector.match_expressions)
    return all(_in_scope(scope, pod) for scope in scopes)


def _in_scope(scope: Scoping, pod: PodSpec) -> bool:
    if scope.scope_name == "PriorityClass":
        name = pod.priority_class_name
        matches = name in scope.values if scope.operator in ("In", "NotIn") else bool(name)
        return matches == (scope.operator in ("In", "Exists"))
    ends = pod.active_deadline_seconds is not None
    asks = any(name in _COMPUTE for amounts in requests_and_limits(pod) for name, _ in amounts)
    scopes = {"Terminating": ends, "NotTerminating": not ends, "BestEffort": not asks, "NotBestEffort": asks}
    return scopes.get(scope.scope_name, False)
