"""What a Workload asks for or holds."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec

from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.core.job import Amounts
from kueue_exporter.kube.informer.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import MILLI, Quantity, parse_quantity
from kueue_exporter.schedulers.kueue.api import PodSet, PodSetAssignment, Workload

T = TypeVar("T")
# A sweep repeats a few short requests, and its Workloads share one copy of what is read from them.
# Long ones would make the caches themselves a burden.
_LONGEST_CACHED = 1024
# A prefix, a slash and a name of 63 characters.
_LONGEST_RESOURCE_NAME = MAX_NAME_LENGTH + 64


class _PodSet(NamedTuple):
    name: str
    # Before and after its finished Pods are taken off.
    full_count: int
    count_left: int
    min_count: int | None
    # One Pod's request, unless Kueue has written the total.
    pod: Amounts


class _PodSetRequest(Wire, frozen=True):
    name: str = "main"
    resources: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _Resources(Wire, frozen=True):
    requests: dict[str, Quantity] = msgspec.field(default_factory=dict)
    limits: dict[str, Quantity] = msgspec.field(default_factory=dict)


class _Container(Wire, frozen=True):
    resources: msgspec.Raw = msgspec.Raw(b"{}")
    restart_policy: str = ""


class _PodSpec(Wire, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources | None = None
    overhead: dict[str, Quantity] | None = None


class _Template(Wire, frozen=True):
    spec: _PodSpec = _PodSpec()


_QUANTITIES = msgspec.json.Decoder(dict[str, Quantity])
_TEMPLATE = msgspec.json.Decoder(_Template)
_RESOURCES = msgspec.json.Decoder(_Resources)
_POD_SET_REQUESTS = msgspec.json.Decoder(list[_PodSetRequest])


def held(workload: Workload) -> Amounts:
    assignments = workload.status.admission.pod_set_assignments
    pod_sets = workload.spec.pod_sets
    whole_count = len(assignments) == len(pod_sets) == 1 and (assignments[0].count or 0) <= pod_sets[0].count
    if whole_count and not workload.status.reclaimable_pods:
        return _usage(bytes(assignments[0].resource_usage))
    whole: dict[str, int] = {}
    for _, amounts in held_by_pod_set(workload):
        _add(whole, amounts)
    return _without_zeros(whole.items())


def held_by_pod_set(workload: Workload) -> Iterator[tuple[PodSetAssignment, Amounts]]:
    """The admission stays as written, but Kueue frees the quota of Pods that finish or are scaled away."""
    counts = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    reclaimed = {pods.name: pods.count for pods in workload.status.reclaimable_pods}
    for assignment in workload.status.admission.pod_set_assignments:
        usage = _usage(bytes(assignment.resource_usage))
        if (wanted := counts.get(assignment.name)) is not None:
            admitted = max(assignment.count or wanted, 1)
            left = max(wanted - reclaimed.get(assignment.name, 0), 0)
            if left < admitted:
                usage = tuple((name, amount * left // admitted) for name, amount in usage)
        yield assignment, usage


def requested(workload: Workload, outdated: bool = False) -> tuple[Amounts, tuple[Amounts, ...]]:
    """The whole request, and for each pod set the least with which it could start, `pods` included.

    `outdated` says that the totals in the status were written for an earlier spec.
    """
    requests = b"[]" if outdated else bytes(workload.status.resource_requests)
    written, size, pod_sets = _written(requests), len(requests), []
    for each in workload.spec.pod_sets:
        left = each.count
        for pods in workload.status.reclaimable_pods:
            left -= pods.count if pods.name == each.name else 0
        pod = () if each.name in written else _pod_request(each)
        pod_sets.append(_PodSet(each.name, each.count, max(left, 0), each.min_count, pod))
        size += len(each.name) + 64 * (1 + len(pod))
    read = _totals_and_minimums if size <= _LONGEST_CACHED else _totals_and_minimums.__wrapped__
    return read(requests, tuple(pod_sets))


@lru_cache(maxsize=1024)
def _totals_and_minimums(
    requests: bytes, pod_sets: tuple[_PodSet, ...]
) -> tuple[Amounts, tuple[Amounts, ...]]:
    written = dict(_written(requests))
    whole: dict[str, int] = {}
    minimums = []
    for name, full_count, count, min_count, pod in pod_sets:
        fewest = count if min_count is None else min(min_count, count)
        if name in written:
            # The total may predate the reclaiming of pods. The full count keeps the minimum a lower bound.
            total, covered = written.pop(name), full_count
        else:
            total, covered = tuple((resource, amount * count) for resource, amount in pod), count
        _add(whole, total)
        if fewest > 0:
            least = {resource: amount * fewest // covered for resource, amount in total}
            minimums.append(tuple((least | {"pods": fewest * MILLI}).items()))
    for total in written.values():
        _add(whole, total)
    return _without_zeros(whole.items()), tuple(minimums)


def _cached_if_short(read: Callable[[bytes], T]) -> Callable[[bytes], T]:
    cached = lru_cache(maxsize=1024)(read)
    return lambda raw: cached(raw) if len(raw) <= _LONGEST_CACHED else read(raw)


@_cached_if_short
def _written(requests: bytes) -> dict[str, Amounts]:
    """What Kueue has written into the status, by pod set."""
    try:
        totals = decode_leniently(requests, _POD_SET_REQUESTS)
    except msgspec.DecodeError as error:
        raise ValueError(f"status.resourceRequests: {error}") from None
    return {each.name: _parse(each.resources) for each in totals}


@_cached_if_short
def _usage(usage: bytes) -> Amounts:
    return _without_zeros(_parse(decode_leniently(usage, _QUANTITIES)) if usage != b"null" else ())


def _without_zeros(amounts: Iterable[tuple[str, int]]) -> Amounts:
    return tuple(item for item in amounts if item[1])


def _parse(quantities: dict[str, Quantity]) -> Amounts:
    amounts = []
    for name, quantity in quantities.items():
        # One unreadable quantity must not hide the Workload.
        with suppress(ValueError):
            if 0 < len(name) <= _LONGEST_RESOURCE_NAME:
                amounts.append((name, max(parse_quantity(quantity), 0)))
    return tuple(amounts)


def _pod_request(pod_set: PodSet) -> Amounts:
    """One pod's request, as Kubernetes counts it."""
    try:
        pod = decode_leniently(pod_set.template, _TEMPLATE).spec
    except UNDECODABLE:
        return ()
    if len(pod.containers) == 1 and not (pod.init_containers or pod.resources or pod.overhead):
        return _container_request(bytes(pod.containers[0].resources))
    request: dict[str, int] = {}
    for container in pod.containers:
        _add(request, _container_request(bytes(container.resources)))
    # Sidecars run to the end. Each other init container runs alone, beside the sidecars before it.
    sidecars: dict[str, int] = {}
    start_up: list[tuple[str, int]] = []
    for container in pod.init_containers:
        amounts = _container_request(bytes(container.resources))
        if container.restart_policy == "Always":
            _add(sidecars, amounts)
            _add(request, amounts)
        else:
            start_up += [(name, amount + sidecars.get(name, 0)) for name, amount in amounts]
    for name, amount in start_up:
        request[name] = max(request.get(name, 0), amount)
    if pod.resources:
        # A pod-level limit stands in only where no container asks for the resource.
        request = dict(_effective(pod.resources)) | request
        request.update(_parse(pod.resources.requests))
    if pod.overhead:
        _add(request, _parse(pod.overhead))
    return tuple(request.items())


@_cached_if_short
def _container_request(resources: bytes) -> Amounts:
    try:
        return _effective(decode_leniently(resources, _RESOURCES))
    except UNDECODABLE:
        return ()


def _effective(resources: _Resources) -> Amounts:
    """A limit without a request is the request."""
    return _parse(resources.limits | resources.requests)


def _add(sums: dict[str, int], amounts: Iterable[tuple[str, int]]) -> None:
    for name, amount in amounts:
        sums[name] = sums.get(name, 0) + amount
