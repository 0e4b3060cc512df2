"""What one Pod asks for, as Kubernetes counts it."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.api import PodSpec, Resources

# A ClusterQueue can cover no more. Leaving out the rest keeps a request a lower bound.
_MOST_RESOURCES = 256
COMMON_RESOURCES = {"cpu", "memory", "nvidia.com/gpu", "amd.com/gpu"}
# A prefix, a slash and a name of 63 characters.
_LONGEST_RESOURCE_NAME = MAX_NAME_LENGTH + 64
_RESOURCES = msgspec.json.Decoder(Resources)


def pod_request(pod: PodSpec) -> Amounts:
    if len(pod.containers) == 1 and not (pod.init_containers or pod.resources or pod.overhead):
        return _container_request(bytes(pod.containers[0].resources))
    request: dict[str, int] = {}
    for container in pod.containers:
        add(request, _container_request(bytes(container.resources)))
    # Sidecars run to the end. Each other init container runs alone, beside the sidecars before it.
    sidecars: dict[str, int] = {}
    start_up: list[tuple[str, int]] = []
    for container in pod.init_containers:
        amounts = _container_request(bytes(container.resources))
        if container.restart_policy == "Always":
            add(sidecars, amounts)
            add(request, amounts)
        else:
            start_up += [(name, amount + sidecars.get(name, 0)) for name, amount in amounts]
    for name, amount in start_up[:_MOST_RESOURCES]:
        request[name] = max(request.get(name, 0), amount)
    if pod.resources:
        # A pod-level limit stands in only where no container asks for the resource.
        request = dict(_effective(pod.resources)) | request
        request.update(parse_amounts(pod.resources.requests))
    if pod.overhead:
        add(request, parse_amounts(pod.overhead))
    return tuple(request.items())


def parse_amounts(quantities: dict[str, Quantity]) -> Amounts:
    amounts = []
    for place, (name, quantity) in enumerate(quantities.items()):
        if place >= _MOST_RESOURCES and name not in COMMON_RESOURCES:
            continue
        # One unreadable quantity must not hide the object.
        with suppress(ValueError):
            if 0 < len(name) <= _LONGEST_RESOURCE_NAME:
                amounts.append((name, max(parse_quantity(quantity), 0)))
    return tuple(amounts)


def add(sums: dict[str, int], amounts: Iterable[tuple[str, int]]) -> None:
    for name, amount in amounts:
        if len(sums) < _MOST_RESOURCES or name in sums or name in COMMON_RESOURCES:
            sums[name] = sums.get(name, 0) + amount


@cached_if_short
def _container_request(resources: bytes) -> Amounts:
    try:
        return _effective(decode_leniently(resources, _RESOURCES))
    except UNDECODABLE:
        return ()


def _effective(resources: Resources) -> Amounts:
    """A limit without a request is the request."""
    return parse_amounts(resources.limits | resources.requests)
