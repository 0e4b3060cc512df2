"""Each queue's accelerators side by side: reserved, running, busy and idle."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from msgspec.structs import replace

from kueue_exporter.engine.resource_use import state_of
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import HOLDING_QUOTA
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.state.meter import RUNNING


@dataclass
class QueueUse:
    """In devices. `busy` and `idle` are None where none of them is measured."""

    reserved: float = 0
    running: float = 0
    busy: float | None = None
    idle: float | None = None


def accelerators_by_queue(scheduler: SchedulerResult) -> dict[str, list[dict[str, object]]]:
    found: dict[str, list[dict[str, object]]] = {}
    for (queue, resource), use in sorted(queue_uses(scheduler, each_job_once=False).items()):
        found.setdefault(queue, []).append({"resource": resource, **asdict(use)})
    return found


def queue_uses(scheduler: SchedulerResult, each_job_once: bool = True) -> dict[tuple[str, str], QueueUse]:
    """By queue and resource. `each_job_once` leaves out the PodGroups that have a Workload."""
    found: defaultdict[tuple[str, str], QueueUse] = defaultdict(QueueUse)
    for verdict, group in scheduler.groups.items():
        name = verdict.cluster_queue
        if verdict.phase not in HOLDING_QUOTA or verdict.variant or (verdict.has_workload and each_job_once):
            continue
        runs = state_of(replace(verdict, has_workload=False)) is RUNNING
        for resource, amount in group.requests.items():
            if is_accelerator(resource):
                found[name, resource].reserved += amount / MILLI
                found[name, resource].running += runs * amount / MILLI
        for use in filter(None, map(scheduler.uses.get, group.jobs)) if scheduler.uses else ():
            busy, idle = dict(use.busy), dict(use.idle)
            for resource in busy.keys() | idle.keys():
                if each := found.get((name, resource)):
                    each.busy = (each.busy or 0) + busy.get(resource, 0) / MILLI
                    each.idle = (each.idle or 0) + idle.get(resource, 0) / MILLI
    return dict(found)
