"""What makes two pending Workloads identical to Kueue's scheduler, whatever their images and commands."""

import msgspec
from msgspec.structs import replace

from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.api import PodSpec
from kueue_exporter.nodes.placement import Placement, placement_of
from kueue_exporter.schedulers.kueue.api import Workload

_NONE = msgspec.Raw(b"null")


class _Resources(Wire, frozen=True, omit_defaults=True):
    requests: dict[str, msgspec.Raw] | None = None
    limits: dict[str, msgspec.Raw] | None = None


class _Container(Wire, frozen=True, omit_defaults=True):
    resources: _Resources = _Resources()
    restart_policy: str = ""


class _PodSpec(Wire, frozen=True, omit_defaults=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: msgspec.Raw = _NONE
    overhead: msgspec.Raw = _NONE
    node_selector: msgspec.Raw = _NONE
    affinity: msgspec.Raw = _NONE
    tolerations: msgspec.Raw = _NONE
    runtime_class_name: msgspec.Raw = _NONE
    resource_claims: msgspec.Raw = _NONE


class _Template(Wire, frozen=True):
    spec: _PodSpec = _PodSpec()


_TEMPLATE = msgspec.json.Decoder(_Template)
_encode = msgspec.json.Encoder().encode


def templates(workload: Workload) -> list[_Template]:
    """Without their commands, images and environments. Empty where one cannot be read."""
    try:
        return [decode_leniently(each.template, _TEMPLATE) for each in workload.spec.pod_sets]
    except UNDECODABLE:
        return []


def shape_of(workload: Workload, pods: list[_PodSpec]) -> int:
    """A hash that is good within this process."""
    sizes = [(each.count, each.min_count, each.topology_request) for each in workload.spec.pod_sets]
    return hash(_encode((workload.spec.priority or 0, sizes, pods)))


def constraints(workload: Workload, pods: list[_PodSpec]) -> tuple[tuple[bytes, bytes], ...]:
    """Of the pod sets that need at least one Pod."""
    return tuple(
        (bytes(each.topology_request), _encode(_with_sure_requests(pod)))
        for each, pod in zip(workload.spec.pod_sets, pods, strict=True)
        if each.count and each.min_count != 0
    )


def _with_sure_requests(pod: _PodSpec) -> _PodSpec:
    def sure(container: _Container) -> _Container:
        limits, requests = container.resources.limits or {}, container.resources.requests or {}
        extended = {name: amount for name, amount in limits.items() if _is_extended(name)}
        return replace(container, resources=_Resources(extended | requests))

    return replace(
        pod,
        containers=tuple(map(sure, pod.containers)),
        init_containers=tuple(map(sure, pod.init_containers)),
    )


def _is_extended(resource: str) -> bool:
    """Its request must equal its limit. For any other, a LimitRange may give a lower request."""
    return "/" in resource


def placements(workload: Workload, pods: list[_PodSpec]) -> tuple[Placement, ...]:
    """Of the pod sets that have Pods to start."""
    if all(pod.node_selector is pod.affinity is pod.tolerations is _NONE for pod in pods):
        return ()
    try:
        return tuple(
            placement_of(
                PodSpec(node_selector=pod.node_selector, affinity=pod.affinity, tolerations=pod.tolerations)
            )
            for pod, pod_set in zip(pods, workload.spec.pod_sets, strict=True)
            if pod_set.count and pod_set.min_count != 0
        )
    except UNDECODABLE:
        return ()


def proven(minimums: tuple[Amounts, ...], pods: list[_PodSpec]) -> tuple[Amounts, ...]:
    """Without what rests on a limit alone."""
    unsure: set[str] = set()
    for pod in pods:
        for container in pod.containers + pod.init_containers:
            limits, requests = container.resources.limits, container.resources.requests or {}
            unsure.update(name for name in limits or () if name not in requests and not _is_extended(name))
    # Kueue counts Pods itself, whatever a container says.
    unsure.discard("pods")
    if not unsure:
        return minimums
    return tuple(tuple(item for item in amounts if item[0] not in unsure) for amounts in minimums)
