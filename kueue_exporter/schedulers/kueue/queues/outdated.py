"""Kueue's message is evidence of the past. It stays on a Workload until that is next evaluated."""

from contextlib import suppress

from kueue_exporter.kube.quantity import parse_quantity
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import Diagnosis
from kueue_exporter.schedulers.kueue.queues.causes import Route
from kueue_exporter.schedulers.kueue.workload.flavor_messages import maximums

# Kueue found that no flavor would do, however much quota were free.
NO_FLAVOR_FITS = frozenset(
    {Code.EXCEEDS_QUOTA, Code.NO_MATCHING_FLAVOR, Code.RESOURCE_UNAVAILABLE, Code.TOPOLOGY_PLACEMENT_FAILED}
)
REFUSALS = NO_FLAVOR_FITS | {Code.INVALID_WORKLOAD, Code.NAMESPACE_NOT_ELIGIBLE}


def what_changed(diagnosis: Diagnosis, route: Route) -> str | None:
    """Why one of the `REFUSALS` no longer stands, in words. None where it does."""
    code = diagnosis.code
    if code is Code.NAMESPACE_NOT_ELIGIBLE:
        return "its namespace now matches the ClusterQueue's selector" if route.namespace_matches else None
    if diagnosis.stale:
        return "its spec has changed"
    if code is Code.RESOURCE_UNAVAILABLE and any(name == diagnosis.resource for _, name in route.most):
        return f"the ClusterQueue now covers {diagnosis.resource}"
    if code is Code.EXCEEDS_QUOTA:
        for flavor, resource, then in maximums(diagnosis.evidence.message or ""):
            with suppress(ValueError):
                if route.most.get((flavor, resource), 0) > parse_quantity(then):
                    return "the quota has been raised"
    return None
