"""What a pod set would ask for, once Kueue has filled in what its manifest leaves open."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kueue_exporter.cluster import api
from kueue_exporter.cluster.fit_advice import amount_of
from kueue_exporter.cluster.placement import Placement, placement_of
from kueue_exporter.cluster.requests import parse_amounts, pod_request
from kueue_exporter.core.job import Amounts
from kueue_exporter.kube.quantity import MILLI, parse_quantity
from kueue_exporter.schedulers.kueue.check.manifests import (
    PREFIX,
    Container,
    Manifest,
    PodSet,
    PodSpec,
    Requirements,
)
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue, Limit
from kueue_exporter.schedulers.kueue.check.verdicts import CannotJudge, never, suggestion

_TOPOLOGY_FIELDS = ("required", "podSetSliceRequiredTopology", "preferred", "unconstrained")
_TOPOLOGY_ANNOTATIONS = tuple(
    f"{PREFIX}podset-{kind}-topology" for kind in ("required", "slice-required", "preferred", "unconstrained")
)


class Pods(NamedTuple):
    """One pod set."""

    name: str
    size: int
    fewest: int
    each: Amounts
    placement: Placement
    # The annotation or the field with which it asks for a topology.
    topology: str

    def total(self, count: int) -> Amounts:
        return (*((resource, amount * count) for resource, amount in self.each), ("pods", count * MILLI))


def pods_of(kueue: CheckingKueue, job: Manifest, namespace: str, notes: list[str]) -> list[Pods]:
    ranges = [each for each in kueue.limit_ranges.records() if each.metadata.namespace == namespace]
    limits = [(each.metadata.name, limit) for each in ranges for limit in each.spec.limits]
    found = []
    for pod_set in job.pod_sets:
        spec = _with_overhead(kueue, _with_defaults(pod_set.template.spec, limits, job.kind == "Pod"), notes)
        if spec.resource_claims:
            raise CannotJudge(
                "resourceClaims: what a claim counts as depends on its DeviceClass and its driver"
            )
        wire = msgspec.json.decode(msgspec.json.encode(spec), type=api.PodSpec)
        excluded = kueue.config.excluded_resource_prefixes
        each = tuple(item for item in pod_request(wire) if item[1] and not item[0].startswith(excluded))
        _validate(spec, each, limits, notes)
        if pod_set.count:
            fewest = min(pod_set.min_count or pod_set.count, pod_set.count)
            topology = _topology(pod_set)
            found.append(Pods(pod_set.name, pod_set.count, fewest, each, placement_of(wire), topology))
    return found


def _topology(pod_set: PodSet) -> str:
    fields = (
        f"topologyRequest.{name}" for name in _TOPOLOGY_FIELDS if name in (pod_set.topology_request or {})
    )
    annotations = (name for name in _TOPOLOGY_ANNOTATIONS if name in pod_set.template.metadata.annotations)
    return next(fields, "") or next(annotations, "")


def _with_defaults(spec: PodSpec, limits: Sequence[tuple[str, Limit]], is_pod: bool) -> PodSpec:
    """For a Pod, but not for a template, the API server first makes each limit a request."""

    def filled(container: Container) -> Container:
        written = container.resources
        requests, most = (written.limits if is_pod else {}) | written.requests, written.limits
        for _, limit in limits:
            if limit.type == "Container":
                requests, most = limit.default_request | requests, limit.default | most
        return replace(container, resources=Requirements(most | requests, most))

    containers, before = tuple(map(filled, spec.containers)), tuple(map(filled, spec.init_containers))
    return replace(spec, containers=containers, init_containers=before)


def _with_overhead(kueue: CheckingKueue, spec: PodSpec, notes: list[str]) -> PodSpec:
    name, classes = spec.runtime_class_name, kueue.runtime_classes
    if not name or spec.overhead:
        return spec
    if found := classes.get(name):
        return replace(spec, overhead=found.overhead.pod_fixed)
    if classes.lacks(name):
        names = (each.metadata.name for each in classes.records())
        raise never(
            f"Its RuntimeClass {name} does not exist. Kubernetes would refuse its Pods, even once admitted.",
            suggestion(name, names, "Remove runtimeClassName."),
        )
    notes.append(f"Not judged: any overhead of runtimeClassName {name}, since RuntimeClasses cannot be seen.")
    return spec


def _validate(spec: PodSpec, each: Amounts, limits: Sequence[tuple[str, Limit]], notes: list[str]) -> None:
    for container in spec.containers + spec.init_containers:
        requests = dict(parse_amounts(container.resources.requests))
        most = dict(parse_amounts(container.resources.limits))
        who = f"Container {container.name}"
        # First, since a LimitRange's maximum is also its default limit, and no higher limit would be allowed.
        _check_range(who, requests, most, [item for item in limits if item[1].type == "Container"])
        for resource, amount in requests.items():
            if amount > most.get(resource, amount):
                raise never(
                    f"{who} requests {amount_of(resource, amount)}, above its limit of "
                    f"{amount_of(resource, most[resource])}.",
                    "Set a limit that is at least the request. Without one, a LimitRange's default counts.",
                )
            if "/" in resource and "kubernetes.io/" not in resource and amount != most.get(resource):
                notes.append(
                    f"Kubernetes refuses a Pod whose limit for {resource} does not equal its request."
                )
    _check_range("Each Pod", dict(each), {}, [item for item in limits if item[1].type == "Pod"])


def _check_range(
    who: str, requests: dict[str, int], most: dict[str, int], limits: Sequence[tuple[str, Limit]]
) -> None:
    for name, limit in limits:
        for bounds, sign, word in ((limit.max, 1, "most"), (limit.min, -1, "least")):
            for resource, bound in bounds.items():
                amounts = (each[resource] for each in (requests, most) if resource in each)
                for amount in (amount for amount in amounts if sign * (amount - parse_quantity(bound)) > 0):
                    raise never(
                        f"{who} has {amount_of(resource, amount)}, "
                        f"and LimitRange {name} allows at {word} {bound}.",
                        f"Ask for at {word} {bound} {resource}.",
                    )
