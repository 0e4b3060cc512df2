"""The Workloads that wait for quota which is held by idle GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby

from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Code, Detail
from kueue_exporter.model.job import Amounts, Ask, FlavorResource, Job, Usage
from kueue_exporter.model.job_use import JobUse, Waiters
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.assignment import added_up, fits
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.shortages import Shortages
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota


def could_use_idle_gpus(verdict: Verdict) -> bool:
    """One that preempts has found its quota already."""
    preempts = verdict.code is Code.WAITING_FOR_PREEMPTION
    stands_alone = not verdict.variant and verdict.detail is not Detail.QUOTA_HELD_BY_OWNER
    return waits_for_quota(verdict) and stands_alone and not preempts


def _idle_quota(held: Usage, unused: Amounts, does_nothing: bool) -> Usage:
    """All that it holds if it does nothing, and else its idle GPUs, where their flavor is certain."""
    usage = added_up([held])
    if does_nothing:
        return usage
    idle, flavors = dict(unused), Counter(where.resource for where, _ in usage)
    return tuple(
        (where, min(amount, idle[where.resource]))
        for where, amount in usage
        if where.resource in idle and flavors[where.resource] == 1
    )


class BehindIdle:
    """`waiters` are by idle Workload, and `idle` is the quota that each could give up."""

    def __init__(
        self,
        verdicts: Verdicts,
        uses: Mapping[Job, JobUse],
        queues: Queues,
        usage: QuotaUsage,
        shortages: Shortages,
    ) -> None:
        self._queues, self._usage = queues, usage
        idle_quota = cache(_idle_quota)
        self.idle: dict[Job, Usage] = {
            job: idle_quota(usage_of(job, queue), use.idle, use.is_all_idle)
            for job, use in uses.items()
            if use.idle and (queue := queues.cluster.get(job.cluster_queue))
        }
        self._short = self._find_short(verdicts, shortages) if self.idle else {}
        self._in_cohort: dict[tuple[QuotaNode, FlavorResource], tuple[set[str], Waiters]] = {}
        waiting_for = cache(self._waiting_for)

        @cache
        def most_behind(name: str, quota: Usage) -> Waiters:
            found = (waiting_for(name, where) for where, _ in quota if where in self._short)
            return max(found, key=lambda each: each.total, default=Waiters(0, ()))

        behind = ((job, most_behind(job.cluster_queue, quota)) for job, quota in self.idle.items())
        self.waiters = {job: waiters for job, waiters in behind if waiters.total}

    def _find_short(
        self, verdicts: Verdicts, shortages: Shortages
    ) -> dict[FlavorResource, dict[str, Waiters]]:
        """By what they lack, and then by ClusterQueue."""
        alike: defaultdict[tuple[str, Ask], list[Job]] = defaultdict(list)
        for verdict, jobs in verdicts.groups.items():
            for ask, run in groupby(jobs, shortages.ask_of) if could_use_idle_gpus(verdict) else ():
                alike[verdict.cluster_queue, ask] += run
        short: defaultdict[FlavorResource, dict[str, list[Job]]] = defaultdict(dict)
        for (name, ask), jobs in alike.items():
            for where in set(self._lacks(name, ask)):
                short[where].setdefault(name, []).extend(jobs)
        return {
            where: {name: Waiters.of(jobs) for name, jobs in each.items()} for where, each in short.items()
        }

    def _lacks(self, name: str, ask: Ask) -> Iterator[FlavorResource]:
        """The accelerators that it is short of, in each flavor that could ever take it."""
        node, shortage = self._usage.node(name), self._usage.shortage(name, ask)
        if not (node and shortage):
            return
        if is_accelerator(shortage.resource):
            yield shortage.where
        for choices in self._usage.demands(name)(ask):
            # The shortage has told of it already.
            if all(
                where == shortage.where or not is_accelerator(where.resource)
                for c in choices
                for where, _ in c
            ):
                continue
            for choice in () if any(fits(node, each) for each in choices) else choices:
                if all(amount <= node.most(where) for where, amount in choice):
                    lacking = (where for where, amount in choice if amount > node.available(where))
                    yield from (where for where in lacking if is_accelerator(where.resource))

    def _waiting_for(self, name: str, where: FlavorResource) -> Waiters:
        node, own = self._usage.node(name), self._short[where].get(name, Waiters(0, ()))
        if not (node and node.parent and _reaches_its_cohort(node, node.parent, where)):
            return own
        if (node.parent, where) not in self._in_cohort:
            self._in_cohort[node.parent, where] = self._gaining_from(node.parent, name, where)
        names, others = self._in_cohort[node.parent, where]
        return others if name in names else Waiters.together([own, others])

    def _gaining_from(
        self, cohort: QuotaNode, member: str, where: FlavorResource
    ) -> tuple[set[str], Waiters]:
        """The ClusterQueues whose limits let them have what this cohort gets back, and who waits in them."""
        short = self._short[where]
        nodes = [self._usage.node(queue.name) for queue in self._queues.tree(member) if queue.name in short]
        before = {node: node.available(where) for node in nodes if node}
        cohort.release(((where, 1),))
        names = {node.name for node, available in before.items() if node.available(where) > available}
        cohort.take(((where, 1),))
        return names, Waiters.together([short[name] for name in names])


def _reaches_its_cohort(node: QuotaNode, cohort: QuotaNode, where: FlavorResource) -> bool:
    """A lending limit can keep freed quota in the ClusterQueue."""
    before = cohort.usage[where]
    node.release(((where, 1),))
    reaches = cohort.usage[where] < before
    node.take(((where, 1),))
    return reaches
