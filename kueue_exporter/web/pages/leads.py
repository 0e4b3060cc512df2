"""What the overview leads to beside its incidents: recent failures, nodes at fault and idle GPUs."""

import heapq
import time
from collections.abc import Collection

from kueue_exporter.engine.result import Result
from kueue_exporter.history.database import Query
from kueue_exporter.history.recorder import History
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.failure import FAILED
from kueue_exporter.present.history import ended_row
from kueue_exporter.present.nodes import nodes_by_harm

_SHOWN = 3
_FAILURES_COUNTED = 20
_DAY_SECONDS = 86400


def recent_failures(history: History, namespaces: Collection[str] | None) -> dict[str, object] | None:
    """None while the history has a problem: the overview must not wait for a disk."""
    if history.problem:
        return None
    since = int(time.time()) - _DAY_SECONDS
    records = history.find(Query(namespaces, since, FAILED, limit=_FAILURES_COUNTED + 1)).records
    return {
        "count": min(len(records), _FAILURES_COUNTED),
        "more": len(records) > _FAILURES_COUNTED,
        "jobs": [ended_row(record) for record in records[:_SHOWN]],
    }


def nodes_at_fault(result: Result) -> dict[str, object]:
    nodes = nodes_by_harm(result)
    first = [{"name": node.name, "faults": node.faults, "cordoned": node.cordoned} for node in nodes[:_SHOWN]]
    return {"count": len(nodes), "nodes": first}


def idle_gpus(result: Result, namespaces: Collection[str] | None) -> dict[str, object]:
    idle = {
        job: use.total_idle / MILLI
        for scheduler in result.schedulers
        for job, use in scheduler.uses.items()
        if use.idle
        and (namespaces is None or job.namespace in namespaces)
        and not scheduler.verdict_of(job).has_workload
    }
    most = [
        {"kind": job.kind, "namespace": job.namespace, "name": job.name, "idle": idle[job]}
        for job in heapq.nlargest(_SHOWN, idle, key=idle.__getitem__)
    ]
    return {"count": sum(idle.values()), "jobs": most, "more": len(idle) - len(most)}
