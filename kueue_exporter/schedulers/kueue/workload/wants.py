"""What a pending Workload wants. It is worked out once for all that differ only in what Kueue ignores."""

import msgspec

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.model.job import Amounts, Ask
from kueue_exporter.schedulers.kueue.api import (
    PodSet,
    ReclaimablePods,
    Workload,
    WorkloadSpec,
    WorkloadStatus,
)
from kueue_exporter.schedulers.kueue.workload import resources, shape

_NOT_WRITTEN = WorkloadStatus().resource_requests


class Wants(msgspec.Struct, frozen=True, gc=False):
    """The fields are those of a Job."""

    requests: Amounts
    ask: Ask
    shape: int
    constraints: tuple[tuple[bytes, bytes], ...]
    # Kueue's message is about more Pods than the spec now has.
    has_shrunk: bool


# Name, count, least count, template and topology request of each pod set; the priority; the requests in the
# status; the finished Pods; whether the spec has been edited; and whether the status is of an earlier one.
_Essentials = tuple[
    list[tuple[str, int, int | None, msgspec.Raw, msgspec.Raw]],
    int | None,
    msgspec.Raw,
    tuple[ReclaimablePods, ...],
    bool,
    bool,
]
_encode = msgspec.json.Encoder().encode


def wants_of(workload: Workload, outdated: bool) -> Wants:
    """`outdated` says that the totals in the status were written for an earlier spec."""
    spec, status, edited = workload.spec, workload.status, workload.metadata.generation > 1
    templates = shape.templates(workload)
    if not templates:
        return _work_out(workload, edited, outdated)
    pod_sets = [
        (each.name, each.count, each.min_count, template, each.topology_request)
        for each, template in zip(spec.pod_sets, templates, strict=True)
    ]
    essentials = pod_sets, spec.priority, status.resource_requests, status.reclaimable_pods, edited, outdated
    return _of_essentials(_encode(essentials))


@cached_if_short
def _of_essentials(essentials: bytes) -> Wants:
    pod_sets, priority, written, reclaimable, edited, outdated = msgspec.json.decode(
        essentials, type=_Essentials
    )
    workload = Workload(
        spec=WorkloadSpec(priority=priority, pod_sets=tuple(PodSet(*each) for each in pod_sets)),
        status=WorkloadStatus(resource_requests=written, reclaimable_pods=reclaimable),
    )
    return _work_out(workload, edited, outdated)


def _work_out(workload: Workload, edited: bool, outdated: bool) -> Wants:
    # From v0.20 Kueue stamps its old message with each new generation.
    has_shrunk = edited and not outdated and resources.has_shrunk(workload)
    requests, minimums = resources.requested(workload, outdated or has_shrunk)
    pods = [template.spec for template in shape.templates(workload)]
    if not pods:
        return Wants(requests, Ask(minimums), 0, (), has_shrunk)
    if outdated or has_shrunk or workload.status.resource_requests == _NOT_WRITTEN:
        minimums = shape.proven(minimums, pods)
    ask = Ask(minimums, shape.placements(workload, pods))
    return Wants(requests, ask, shape.shape_of(workload, pods), shape.constraints(workload, pods), has_shrunk)
