"""The PodGroups that wait for GPUs which are idle: for a Queue's limit or quota, or for room on the nodes."""

from collections import defaultdict
from collections.abc import Mapping

from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.model.codes import PENDING, Attention, Code, Detail
from kueue_exporter.model.job import Job
from kueue_exporter.model.job_use import JobUse, Waiters
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.schedulers.kai.ceilings import Ceiling, ceiling_of
from kueue_exporter.schedulers.kai.queues import QueueTree
from kueue_exporter.schedulers.kai.quota import counted_as

_BUSY = (None, Detail.NODES_FULL, Detail.NODES_FRAGMENTED)


def find_waiters(
    verdicts: Verdicts, uses: Mapping[Job, JobUse], tree: QueueTree, faults: Mapping[Key, Fault]
) -> dict[Job, Waiters]:
    """By idle PodGroup."""
    idle = {job: use for job, use in uses.items() if use.idle}
    for_quota: defaultdict[Ceiling, list[Job]] = defaultdict(list)
    for_nodes: defaultdict[tuple[str, str, NodeSet], list[Job]] = defaultdict(list)
    for verdict, jobs in verdicts.groups.items() if idle else ():
        for job in jobs if _waits(verdict) else ():
            own, fault = job.diagnosis, faults.get((job.namespace, job.name))
            if own.evidence.code is not Code.INSUFFICIENT_QUOTA:
                continue
            if own.resource:
                if counted_as(own.resource) == "gpu":
                    # What its own Queue holds counts against every Queue above.
                    nearest = Ceiling(job.cluster_queue, own.resource, own.over_quota)
                    for_quota[ceiling_of(job, tree) or nearest].append(job)
            elif fault and fault.fit and fault.fit.short:
                for_nodes[tree.pool_of(job.cluster_queue), fault.fit.short[0], fault.fit.nodes].append(job)

    lines = [Waiters.of(jobs) for jobs in for_nodes.values()]
    on_node: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, (pool, resource, nodes) in enumerate(for_nodes):
        for node in nodes:
            on_node[pool, resource, node.name].append(number)
    under = {ceiling: Waiters.of(jobs) for ceiling, jobs in for_quota.items()}
    of_queue: defaultdict[str, list[Ceiling]] = defaultdict(list)
    for ceiling in under:
        of_queue[ceiling.queue].append(ceiling)
    shared: dict[tuple[tuple[Ceiling, ...], frozenset[int]], Waiters] = {}
    found = {}
    for job, use in idle.items():
        pool = tree.pool_of(job.cluster_queue)
        places = {(pool, resource, node) for resource, _ in use.idle for node in use.nodes}
        numbers = frozenset(number for place in places for number in on_node.get(place, ()))
        counts = any(counted_as(name) == "gpu" for name, _ in use.idle)
        above = tree.with_ancestors(job.cluster_queue) if counts else ()
        ceilings = tuple(each for queue in above for each in of_queue.get(queue, ()) if each.counts(job))
        key = ceilings, numbers
        if key not in shared:
            shared[key] = Waiters.together([*(under[c] for c in ceilings), *(lines[n] for n in numbers)])
        if shared[key].total:
            found[job] = shared[key]
    return found


def _waits(verdict: Verdict) -> bool:
    return verdict.phase is PENDING and verdict.attention is Attention.WAITING and verdict.detail in _BUSY
