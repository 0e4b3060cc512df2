"""The PodGroups that hold what another waits for: the limit or quota of a Queue, or room on the nodes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from kueue_exporter.model.codes import ADMITTED, Code
from kueue_exporter.model.job import Amounts, Holding, Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.schedulers.kai.ceilings import Ceiling, ceiling_of
from kueue_exporter.schedulers.kai.order import QueueOrder, has_position
from kueue_exporter.schedulers.kai.pods import PodGroupPods
from kueue_exporter.schedulers.kai.queues import QueueTree
from kueue_exporter.schedulers.kai.quota import counted_as


class Holders:
    def __init__(self, verdicts: Verdicts, tree: QueueTree, pods: PodGroupPods, order: QueueOrder) -> None:
        self._verdicts, self._tree, self._pods, self._order = verdicts, tree, pods, order
        self._found: dict[Hashable, list[Holding]] = {}

    def of(self, job: Job, verdict: Verdict) -> list[Holding] | None:
        """Largest first. None if it waits for no resource, or it is not known for which."""
        own, fault = job.diagnosis, self._pods.faults.get((job.namespace, job.name))
        if not has_position(verdict) or own.evidence.code is Code.NO_DECISION:
            return None
        if ceiling := ceiling_of(job, self._tree):
            if ceiling not in self._found:
                self._found[ceiling] = self._under(ceiling)
            return self._found[ceiling]
        if not (fault and fault.fit and fault.fit.short):
            return None
        where = fault.fit.short[0], fault.fit.nodes
        if where not in self._found:
            self._found[where] = self._on_nodes(*where)
        return self._found[where]

    def _under(self, ceiling: Ceiling) -> list[Holding]:
        def held(job: Job) -> int:
            return _amount(job.requests, ceiling.resource) if ceiling.counts(job) else 0

        return self._holdings(self._tree.with_descendants(ceiling.queue), ceiling.resource, held)

    def _on_nodes(self, resource: str, nodes: NodeSet) -> list[Holding]:
        names = {node.name for node in nodes}

        def held(job: Job) -> int:
            return sum(
                dict(p.requests).get(resource, 0) for p in self._pods.live_pods(job) if p.node in names
            )

        return self._holdings(self._running, resource, held)

    def _holdings(self, queues: Iterable[str], resource: str, held: Callable[[Job], int]) -> list[Holding]:
        found = []
        for queue in queues:
            over_quota = self._over_quota(queue, resource)
            for job in self._running.get(queue, ()):
                if amount := held(job):
                    found.append(Holding(job, queue, resource, amount, _started(job), job in over_quota))
        return sorted(found, key=lambda each: (-each.amount, each.since, each.job.namespace, each.job.name))

    def _over_quota(self, name: str, resource: str) -> set[Job]:
        """KAI does not say which those are. It reclaims from the lowest priority and the newest first."""
        queue, jobs = self._tree.queues.get(name), self._running.get(name, ())
        quotas = (
            each.nominal for each in (queue.quotas if queue else ()) if each.resource == counted_as(resource)
        )
        if (quota := next(quotas, None)) is None:
            return set()
        excess, found = sum(_amount(job.requests, resource) for job in jobs) - quota, set()
        for job in sorted(
            jobs, key=lambda job: (self._order.priority(job) or 0, -(job.created or 0), job.name)
        ):
            if excess > 0 and job.admission and job.admission.preemptible:
                found.add(job)
                excess -= _amount(job.requests, resource)
        return found

    @cached_property
    def _running(self) -> dict[str, list[Job]]:
        running = defaultdict[str, list[Job]](list)
        for verdict, jobs in self._verdicts.groups.items():
            if verdict.phase is ADMITTED:
                running[verdict.cluster_queue] += jobs
        return running


def _amount(requests: Amounts, resource: str) -> int:
    return sum(amount for name, amount in requests if counted_as(name) == counted_as(resource))


def _started(job: Job) -> int:
    return job.diagnosis.since or job.created or 0
