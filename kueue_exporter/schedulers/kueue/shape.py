"""A Workload less its identity and its times, so that look-alike Workloads need to be judged only once."""

from operator import attrgetter

import msgspec

from kueue_exporter.base.times import parse_time
from kueue_exporter.schedulers.kueue.wire import GROUP, EvictionCount, Workload

# A Workload's times: None, its creation, then the last transition of each condition and of each check.
Times = list[int | None]
# An index into them.
Clock = int
NEVER, CREATION = 0, 1
_OLDEST_FIRST = attrgetter("last_transition_time", "name")


class Shape(msgspec.Struct, frozen=True, gc=False):
    # Type, status, reason, message and observed generation.
    conditions: tuple[tuple[str, str, str, str, int], ...]
    # Name, state and message, oldest first.
    checks: tuple[tuple[str, str, str], ...]
    generation: int
    active: bool
    # It is switched off, and its eviction is newer than its requeueing.
    evicted_last: bool
    deleting: bool
    gated: bool
    concurrent_parent: bool
    variant: bool
    owner_kind: str
    local_queue: str
    reserved_in: str
    requeue_count: int
    evictions: tuple[EvictionCount, ...]
    ran_before: bool


def take_apart(workload: Workload) -> tuple[Shape, Times, str]:
    """Its shape, its times, and the name of the owner whose kind the shape has."""
    metadata, spec, status = workload.metadata, workload.spec, workload.status
    times, conditions, checks = [None, parse_time(metadata.creation_timestamp)], [], []
    for each in status.conditions:
        conditions.append((each.type, each.status, each.reason, each.message, each.observed_generation))
        times.append(parse_time(each.last_transition_time))
    if status.admission_checks:
        for check in sorted(status.admission_checks, key=_OLDEST_FIRST):
            checks.append((check.name, check.state, check.message))
            times.append(parse_time(check.last_transition_time))
    owner_kind, owner_name, variant = "", "", False
    for owner in metadata.owner_references:
        if owner.controller or not owner_name:
            owner_kind, owner_name = owner.kind, owner.name
        if owner.kind == "Workload" and owner.api_version.startswith(f"{GROUP}/"):
            variant = True
    shape = Shape(
        conditions=tuple(conditions),
        checks=tuple(checks),
        generation=metadata.generation,
        active=spec.active,
        evicted_last=not spec.active and _evicted_last(workload),
        deleting=metadata.deletion_timestamp != "",
        gated=metadata.annotations.gated_by != "",
        concurrent_parent=metadata.labels.concurrent_parent in ("true", True),
        variant=variant,
        owner_kind=owner_kind,
        local_queue=spec.queue_name,
        reserved_in=status.admission.cluster_queue,
        requeue_count=status.requeue_state.count,
        evictions=status.scheduling_stats.evictions,
        ran_before=status.accumulated_past_execution_time_seconds is not None
        or status.accumulated_past_exexcution_time_seconds is not None,
    )
    return shape, times, owner_name


def _evicted_last(workload: Workload) -> bool:
    began = {
        each.type: parse_time(each.last_transition_time) or 0
        for each in workload.status.conditions
        if each.status == "True"
    }
    return began.get("Evicted", 0) > began.get("Requeued", 0)
