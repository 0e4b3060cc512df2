"""What a Workload asks for or holds."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from kueue_exporter.base.sharing import remembered
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.kube.informer.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import MILLI, Quantity, parse_quantity
from kueue_exporter.schedulers.kueue.wire import PodSet, ReclaimablePods, Workload

# Resource names with amounts in thousandths.
Amounts = tuple[tuple[str, int], ...]
_Written = tuple[tuple[str, Quantity], ...]
# Name, count, least count, and one pod's request unless Kueue has written the total.
_PodSet = tuple[str, int, int | None, Amounts]
# A prefix, a slash and a name of 63 characters.
_LONGEST_RESOURCE_NAME = MAX_NAME_LENGTH + 64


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


_TEMPLATE = msgspec.json.Decoder(_Template)
_RESOURCES = msgspec.json.Decoder(_Resources)
_POD_SET_REQUESTS = msgspec.json.Decoder(list[_PodSetRequest])


def held(workload: Workload) -> Amounts:
    assignments = workload.status.admission.pod_set_assignments
    if not workload.status.reclaimable_pods:
        return _sum(tuple([tuple(assignment.resource_usage.items()) for assignment in assignments]))
    # The admission stays as it was written, but Kueue has given the quota of finished pods to others.
    counts = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    reclaimed = {pods.name: pods.count for pods in workload.status.reclaimable_pods}
    whole: dict[str, int] = {}
    for assignment in assignments:
        wanted = counts.get(assignment.name, 0)
        admitted = max(assignment.count or wanted, 1)
        left = (
            min(max(wanted - reclaimed[assignment.name], 0), admitted)
            if assignment.name in reclaimed
            else admitted
        )
        usage = _parse(tuple(assignment.resource_usage.items()))
        _add(whole, ((name, amount * left // admitted) for name, amount in usage))
    return tuple(item for item in whole.items() if item[1])


def requested(workload: Workload) -> tuple[Amounts, tuple[Amounts, ...]]:
    """The whole request, and for each pod set the least with which it could start, `pods` included."""
    status = workload.status
    requests = bytes(status.resource_requests)
    written = _written(requests)
    pod_sets = []
    for each in workload.spec.pod_sets:
        pod = () if each.name in written else _pod_request(each)
        pod_sets.append((each.name, each.count, each.min_count, pod))
    return _totals_and_minimums((requests, status.reclaimable_pods, tuple(pod_sets)))


# The caches below save the work, and let look-alike Workloads share one copy of the result.


@remembered
def _written(requests: bytes) -> dict[str, Amounts]:
    """What Kueue has written into the status, by pod set."""
    try:
        totals = decode_leniently(requests, _POD_SET_REQUESTS)
    except msgspec.DecodeError as error:
        raise ValueError(f"status.resourceRequests: {error}") from None
    return {each.name: _parse(tuple(each.resources.items())) for each in totals}


@remembered
def _totals_and_minimums(
    asked: tuple[bytes, tuple[ReclaimablePods, ...], tuple[_PodSet, ...]],
) -> tuple[Amounts, tuple[Amounts, ...]]:
    requests, reclaimable, pod_sets = asked
    written = dict(_written(requests))
    whole: dict[str, int] = {}
    minimums = []
    for name, full_count, min_count, pod in pod_sets:
        count = max(full_count - sum(pods.count for pods in reclaimable if pods.name == name), 0)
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
    return tuple(item for item in whole.items() if item[1]), tuple(minimums)


@remembered
def _sum(parts: tuple[_Written, ...]) -> Amounts:
    whole: dict[str, int] = {}
    for part in parts:
        _add(whole, _parse(part))
    return tuple(item for item in whole.items() if item[1])


@remembered
def _parse(written: _Written) -> Amounts:
    amounts = []
    for name, quantity in written:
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
        request.update(_parse(tuple(pod.resources.requests.items())))
    if pod.overhead:
        _add(request, _parse(tuple(pod.overhead.items())))
    return tuple(request.items())


@remembered
def _container_request(resources: bytes) -> Amounts:
    try:
        return _effective(decode_leniently(resources, _RESOURCES))
    except UNDECODABLE:
        return ()


def _effective(resources: _Resources) -> Amounts:
    """A limit without a request is the request."""
    return _parse(tuple((resources.limits | resources.requests).items()))


def _add(sums: dict[str, int], amounts: Iterable[tuple[str, int]]) -> None:
    for name, amount in amounts:
        sums[name] = sums.get(name, 0) + amount
