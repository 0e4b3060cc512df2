"""What a Workload asks for or holds."""

from collections.abc import Iterable, Iterator

import msgspec

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import MILLI, Quantity
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes.api import PodTemplate
from kueue_exporter.nodes.requests import add, parse_amounts, pod_request
from kueue_exporter.schedulers.kueue.api import PodSet, PodSetAssignment, Workload


class _PodSetRequest(Wire, frozen=True):
    name: str = "main"
    resources: dict[str, Quantity] = msgspec.field(default_factory=dict)


_QUANTITIES = msgspec.json.Decoder(dict[str, Quantity])
_TEMPLATE = msgspec.json.Decoder(PodTemplate)
_POD_SET_REQUESTS = msgspec.json.Decoder(list[_PodSetRequest])


def held(workload: Workload) -> Amounts:
    assignments = workload.status.admission.pod_set_assignments
    pod_sets = workload.spec.pod_sets
    whole_count = len(assignments) == len(pod_sets) == 1 and (assignments[0].count or 0) <= pod_sets[0].count
    if whole_count and not workload.status.reclaimable_pods:
        return _usage(bytes(assignments[0].resource_usage))
    whole: dict[str, int] = {}
    for _, amounts in held_by_pod_set(workload):
        add(whole, amounts)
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


def has_shrunk(workload: Workload) -> bool:
    """The totals in the status are exactly those of more Pods than the spec now has."""
    written = _written(bytes(workload.status.resource_requests))
    for each in workload.spec.pod_sets:
        total = dict(written.get(each.name, ()))
        counts = {total[name] / amount for name, amount in _pod_request(each) if amount and name in total}
        if len(counts) == 1 and (count := counts.pop()) > each.count and count.is_integer():
            return True
    return False


def requested(workload: Workload, outdated: bool = False) -> tuple[Amounts, tuple[Amounts, ...]]:
    """The whole request, and for each pod set the least with which it could start, `pods` included.

    `outdated` says that the totals in the status were written for an earlier spec.
    """
    written = {} if outdated else dict(_written(bytes(workload.status.resource_requests)))
    whole: dict[str, int] = {}
    minimums = []
    for each in workload.spec.pod_sets:
        finished = sum(pods.count for pods in workload.status.reclaimable_pods if pods.name == each.name)
        count = max(each.count - finished, 0)
        fewest = count if each.min_count is None else min(each.min_count, count)
        if each.name in written:
            # The total may predate the reclaiming of pods. The full count keeps the minimum a lower bound.
            total, covered = written.pop(each.name), each.count
        else:
            total = tuple((resource, amount * count) for resource, amount in _pod_request(each))
            covered = count
        add(whole, total)
        if fewest > 0:
            least = {resource: amount * fewest // covered for resource, amount in total}
            minimums.append(tuple((least | {"pods": fewest * MILLI}).items()))
    for total in written.values():
        add(whole, total)
    return _without_zeros(whole.items()), tuple(minimums)


@cached_if_short
def _written(requests: bytes) -> dict[str, Amounts]:
    """What Kueue has written into the status, by pod set."""
    try:
        totals = decode_leniently(requests, _POD_SET_REQUESTS)
    except msgspec.DecodeError as error:
        raise ValueError(f"status.resourceRequests: {error}") from None
    return {each.name: parse_amounts(each.resources) for each in totals}


@cached_if_short
def _usage(usage: bytes) -> Amounts:
    return _without_zeros(parse_amounts(decode_leniently(usage, _QUANTITIES)) if usage != b"null" else ())


def _without_zeros(amounts: Iterable[tuple[str, int]]) -> Amounts:
    return tuple(item for item in amounts if item[1])


def _pod_request(pod_set: PodSet) -> Amounts:
    try:
        return pod_request(decode_leniently(pod_set.template, _TEMPLATE).spec)
    except UNDECODABLE:
        return ()
