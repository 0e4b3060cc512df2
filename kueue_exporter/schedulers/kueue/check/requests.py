"""What a pod set would ask for, once Kueue has filled in what its manifest leaves open."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kueue_exporter.kube.quantity import MILLI, parse_quantity
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes import api
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.placement import Placement, Toleration, placement_of
from kueue_exporter.nodes.requests import parse_amounts, pod_request
from kueue_exporter.schedulers.kueue.api import TopologyRequest
from kueue_exporter.schedulers.kueue.check import charges
from kueue_exporter.schedulers.kueue.check.answers import never, suggestion
from kueue_exporter.schedulers.kueue.check.manifests import (
    PREFIX,
    Container,
    Manifest,
    PodSet,
    PodSpec,
    Requirements,
    positive_number,
)
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue, Limit, RuntimeClass

# Each field of a Workload's topologyRequest, and the annotation that Kueue fills it from.
_TOPOLOGY_LEVELS = {
    "required": f"{PREFIX}podset-required-topology",
    "podSetSliceRequiredTopology": f"{PREFIX}podset-slice-required-topology",
    "preferred": f"{PREFIX}podset-preferred-topology",
}
_TOPOLOGY_REQUESTS = {
    "podsetSliceRequiredTopologyConstraints": f"{PREFIX}podset-slice-required-topology-constraints",
    **_TOPOLOGY_LEVELS,
    "unconstrained": f"{PREFIX}podset-unconstrained-topology",
}


class Domain(NamedTuple):
    """What must lie within one domain of a topology."""

    request: TopologyRequest
    # Pod sets with the same one share a domain.
    group: str
    has_layers: bool

    @property
    def is_required(self) -> bool:
        return bool(self.request.required or self.request.pod_set_slice_required_topology or self.has_layers)


class Pods(NamedTuple):
    """One pod set."""

    name: str
    size: int
    fewest: int
    each: Amounts
    placement: Placement
    # The annotation or the field with which it asks for a topology.
    topology: str
    levels: frozenset[str]
    # As the scheduler sees a Pod, which the API server has filled in in its own way.
    on_node: Amounts
    scheduled: Placement
    # Its Pods' priority. None if they preempt nobody.
    preempts_below: int | None
    unseen_runtime_class: bool
    pod: PodSpec
    domain: Domain

    def total(self, count: int) -> Amounts:
        return (*((resource, amount * count) for resource, amount in self.each), ("pods", count * MILLI))


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def extended_resource_tolerations(request: Amounts) -> list[Toleration]:
    return [Toleration(name, "Exists", effect="NoSchedule") for name, _ in request if _is_extended(name)]


def pods_of(
    kueue: CheckingKueue,
    job: Manifest,
    namespace: str,
    since_0_20: bool,
    adds_tolerations: bool,
    notes: list[str],
) -> list[Pods]:
    """`adds_tolerations` says that the API server runs the plugin ExtendedResourceToleration."""
    ranges = [each for each in kueue.limit_ranges.records() if each.metadata.namespace == namespace]
    limits = [(each.metadata.name, limit) for each in ranges for limit in each.spec.limits]
    found = []
    for pod_set in job.pod_sets:
        spec = pod_set.template.spec
        runtime = _runtime_class(kueue, spec.runtime_class_name, notes)
        if runtime and not spec.overhead:
            spec = replace(spec, overhead=runtime.overhead.pod_fixed)
        pod = _with_defaults(spec, limits, limits_first=True)
        # Kueue sees a Pod as the API server left it, and fills in a template itself.
        queued = pod if job.is_queued_as_pods else _with_pod_request(_with_defaults(spec, limits, since_0_20))
        _validate(queued, _request(queued), limits, notes)
        scheduled = placement = placement_of(_as_read(spec))
        if runtime:
            added = runtime.scheduling
            scheduled = placement.narrowed(added.node_selector.items(), added.tolerations)
        if adds_tolerations:
            scheduled = scheduled.narrowed((), extended_resource_tolerations(_request(pod)))
        if pod_set.count:
            excluded = kueue.config.excluded_resource_prefixes
            by_driver = charges.backed_by_devices(kueue)
            claimed = charges.of_claims(kueue, job, namespace, spec, notes)
            pods = Pods(
                pod_set.name,
                pod_set.count,
                min(pod_set.min_count or pod_set.count, pod_set.count),
                charges.for_quota(kueue.config, _request(queued, excluded), by_driver, claimed),
                scheduled if job.is_queued_as_pods else placement,
                *_topology(pod_set),
                on_node=tuple(item for item in _request(pod, excluded) if item[0] not in by_driver),
                scheduled=scheduled,
                preempts_below=_preempts_below(kueue, spec.priority_class_name),
                unseen_runtime_class=bool(spec.runtime_class_name) and runtime is None,
                pod=pod,
                domain=_domain(pod_set),
            )
            found.append(pods)
    return found


def _as_read(spec: PodSpec) -> api.PodSpec:
    return msgspec.json.decode(msgspec.json.encode(spec), type=api.PodSpec)


def _request(spec: PodSpec, excluded: tuple[str, ...] = ()) -> Amounts:
    return tuple(item for item in pod_request(_as_read(spec)) if item[1] and not item[0].startswith(excluded))


def _topology(pod_set: PodSet) -> tuple[str, frozenset[str]]:
    """How it asks for a topology, and the levels that it names."""
    fields, annotations = pod_set.topology_request or {}, pod_set.template.metadata.annotations
    ways = [f"topologyRequest.{name}" for name in _TOPOLOGY_REQUESTS if name in fields]
    ways += [name for name in _TOPOLOGY_REQUESTS.values() if name in annotations]
    levels = (fields.get(field) or annotations.get(name) for field, name in _TOPOLOGY_LEVELS.items())
    return next(iter(ways), ""), frozenset(str(level) for level in levels if level)


def _domain(pod_set: PodSet) -> Domain:
    def asked(field: str, annotation: str) -> str:
        written = (pod_set.topology_request or {}).get(field)
        return str(written or pod_set.template.metadata.annotations.get(f"{PREFIX}podset-{annotation}", ""))

    request = TopologyRequest(
        required=asked("required", "required-topology"),
        pod_set_slice_required_topology=asked("podSetSliceRequiredTopology", "slice-required-topology"),
        pod_set_slice_size=positive_number(asked("podSetSliceSize", "slice-size")) or 0,
    )
    layers = asked("podsetSliceRequiredTopologyConstraints", "slice-required-topology-constraints")
    return Domain(request, asked("podSetGroupName", "group-name"), bool(layers))


def requests_and_limits(spec: PodSpec) -> tuple[Amounts, Amounts]:
    def by_limits(each: Container) -> Container:
        return replace(each, resources=Requirements(each.resources.limits))

    containers, before = tuple(map(by_limits, spec.containers)), tuple(map(by_limits, spec.init_containers))
    own = spec.resources and Requirements(spec.resources.limits)
    return _request(spec), _request(
        replace(spec, containers=containers, init_containers=before, resources=own)
    )


def _with_defaults(spec: PodSpec, limits: Sequence[tuple[str, Limit]], limits_first: bool) -> PodSpec:
    """With `limits_first` a lone limit becomes the request before a LimitRange's defaults apply."""

    def filled(container: Container) -> Container:
        written = container.resources
        requests, most = (written.limits if limits_first else {}) | written.requests, written.limits
        for _, limit in limits:
            if limit.type == "Container":
                requests, most = limit.default_request | requests, limit.default | most
        return replace(container, resources=Requirements(most | requests, most))

    containers, before = tuple(map(filled, spec.containers)), tuple(map(filled, spec.init_containers))
    return replace(spec, containers=containers, init_containers=before)


def _with_pod_request(spec: PodSpec) -> PodSpec:
    """Unlike the API server, Kueue takes a lone pod-level limit whatever the containers request."""
    own = spec.resources
    return replace(spec, resources=Requirements(own.limits | own.requests, own.limits)) if own else spec


def _runtime_class(kueue: CheckingKueue, name: str, notes: list[str]) -> RuntimeClass | None:
    classes = kueue.runtime_classes
    if not name:
        return None
    if found := classes.get(name):
        return found
    if classes.lacks(name):
        names = (each.metadata.name for each in classes.records())
        raise never(
            f"Its RuntimeClass {name} does not exist. Kubernetes would refuse its Pods, even once admitted.",
            suggestion(name, names, "Remove runtimeClassName."),
        )
    notes.append(f"Not judged: any overhead of runtimeClassName {name}, since RuntimeClasses cannot be seen.")
    return None


def _preempts_below(kueue: CheckingKueue, name: str) -> int | None:
    classes = kueue.pod_priorities
    defaults = (each for each in classes.records() if each.global_default)
    found = classes.get(name) if name else min(defaults, key=lambda each: each.value, default=None)
    return 0 if found is None else None if found.preemption_policy == "Never" else found.value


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
            if _is_extended(resource) and amount != most.get(resource):
                notes.append(
                    f"Kubernetes refuses a Pod whose limit for {resource} does not equal its request."
                )
    _validate_pod_level(spec)
    _check_range("Each Pod", dict(each), {}, [item for item in limits if item[1].type == "Pod"])


def _validate_pod_level(spec: PodSpec) -> None:
    if spec.resources is None:
        return
    requests, most = dict(parse_amounts(spec.resources.requests)), dict(parse_amounts(spec.resources.limits))
    containers = dict(_request(replace(spec, resources=None, overhead=None)))
    for who, amounts, what, bounds in (
        ("Its Pods request", requests, "their pod-level limit of", most),
        ("Its containers request", containers, "the pod-level amount of", most | requests),
    ):
        for resource, amount in amounts.items():
            if amount > bounds.get(resource, amount):
                raise never(
                    f"{who} {amount_of(resource, amount)}, "
                    f"above {what} {amount_of(resource, bounds[resource])}.",
                    "In the Pod's own `resources`, request at least what its containers do, "
                    "and set no lower limit.",
                )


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
