"""What a Workload holds or held, flavor by flavor, since when, and who last took it away."""

import re
from functools import lru_cache

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.model.job import Admission, Amounts, FlavorResource, Reservation, Usage
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload import resources
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions, changed_at

_PREEMPTOR = re.compile(
    r"accommodate a workload \(UID: ([^\s,)/]{1,64})"
    r"|Preempted by ([a-z0-9-]{1,63}/[a-z0-9.-]{1,253}) because of preemption config"
)


def reservation(workload: Workload, conditions: Conditions) -> Reservation | None:
    reserved = conditions.true.get("QuotaReserved") or conditions.true.get("Admitted")
    since = changed_at(reserved) if reserved else None
    if since is None:
        return None
    finished, evicted = conditions.true.get("Finished"), conditions.true.get("Evicted")
    until = changed_at(finished) if finished else parse_time(workload.metadata.deletion_timestamp)
    if until is None and evicted and evicted.reason.endswith("MaximumExecutionTimeExceeded"):
        until = changed_at(evicted)
    by_pod_set = tuple(
        [(tuple(each.flavors.items()), amounts) for each, amounts in resources.held_by_pod_set(workload)]
    )
    ready = conditions.true.get("PodsReady")
    return Reservation(_usage(by_pod_set), since, until, ready_since=(changed_at(ready) or 0) if ready else 0)


@lru_cache(maxsize=1024)
def _usage(by_pod_set: tuple[tuple[tuple[tuple[str, str], ...], Amounts], ...]) -> Usage:
    usage: dict[FlavorResource, int] = {}
    for flavors, amounts in by_pod_set:
        for resource, amount in amounts:
            where = FlavorResource(dict(flavors).get(resource, "")[:MAX_NAME_LENGTH], resource)
            usage[where] = usage.get(where, 0) + amount
    return tuple(item for item in usage.items() if item[1])


def time_limit(workload: Workload, limit: int) -> int:
    """Kueue counts earlier admissions against maximumExecutionTimeSeconds."""
    status = workload.status
    used = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    return max(limit - (used or 0), 1)


def preemptor(conditions: Conditions) -> str:
    """Its UID, or its NAMESPACE/NAME. The message outlives the preemption, behind "Previously"."""
    condition = conditions.all.get("Preempted") or conditions.all.get("Evicted")
    named = _PREEMPTOR.search(condition.message) if condition else None
    return named[1] or named[2] if named else ""


def of_pods(workload: Workload, conditions: Conditions) -> Admission:
    status, assignments = workload.status, workload.status.admission.pod_set_assignments
    # A Job's last Pods need no successors, and a job may have been admitted in part or scaled down since.
    counts = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    for finished in status.reclaimable_pods:
        counts[finished.name] = max(counts.get(finished.name, 0) - finished.count, 0)
    for assignment in assignments:
        if assignment.count is not None:
            counts[assignment.name] = min(counts.get(assignment.name, assignment.count), assignment.count)
    ready = conditions.all.get("PodsReady")
    admission = Admission(
        sum(counts.values()),
        ready.status == "True" if ready else None,
        tuple(counts),
        workload.metadata.annotations.first_slice[:MAX_NAME_LENGTH],
        # Before v0.13 only MultiKueue's admission check names the other cluster.
        bool(status.cluster_name)
        or any("got reservation on" in check.message for check in conditions.checks),
    )
    return shared(admission)
