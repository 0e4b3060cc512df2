"""The quota in use at one moment: what a pending Workload lacks, and who holds it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import chain, zip_longest

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import HOLDING_QUOTA, Attention, Cause, Code, Detail
from kueue_exporter.model.job import Ask, FlavorResource, Holding, Job, Usage
from kueue_exporter.model.verdicts import Verdict, Verdicts, total_requests
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.schedulers.kueue.queues.assignment import (
    Demand,
    Shortage,
    assign_flavors,
    demand_of,
    find_shortage,
)
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, why_not_eligible
from kueue_exporter.schedulers.kueue.queues.order import preemption_order
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues

FOR_QUOTA = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})
# Kueue takes their quota back at once, whatever their conditions say.
_DEACTIVATED = (Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE)
_IN_ITS_TURN = (None, Cause.BEHIND_WAITING_HEAD, Cause.QUEUE_RECOVERED)


def waits_for_quota(verdict: Verdict) -> bool:
    """Or for its turn. Nothing else is known to stand in its way."""
    in_turn = (
        bool(verdict.strategy) and verdict.attention is Attention.WAITING and verdict.cause in _IN_ITS_TURN
    )
    return (
        in_turn
        and (verdict.unevaluated or verdict.code in FOR_QUOTA)
        and verdict.detail is not Detail.TOPOLOGY_BUSY
    )


def has_no_reason(verdict: Verdict) -> bool:
    """Kueue has not evaluated it, and neither quota nor a head holds it back."""
    return verdict.unevaluated and waits_for_quota(verdict) and not (verdict.cause or verdict.detail)


def usage_of(job: Job, queue: ClusterQueue) -> Usage:
    """An admission that names no flavor is counted against the first that has the resource."""
    usage = job.reservation.usage if job.reservation else ()
    if all(where.flavor for where, _ in usage):
        return usage
    first = {each.resource: each.flavor for each in reversed(queue.quotas)}
    return tuple(
        (FlavorResource(flavor or first.get(resource, ""), resource), amount)
        for (flavor, resource), amount in usage
    )


class QuotaUsage:
    """Each tree of cohorts is worked out when it is first asked about."""

    def __init__(self, verdicts: Verdicts, queues: Queues, flavors: Objects[Flavor]) -> None:
        self._groups = verdicts.groups
        self._queues = queues
        self.flavors = flavors
        self._demands: dict[str, Callable[[Ask], Demand]] = {}
        self._nodes: dict[str, QuotaNode | None] = {}
        self._shortages: dict[tuple[str, Ask], Shortage | None] = {}

    def node(self, name: str) -> QuotaNode | None:
        if name not in self._nodes:
            tree = self._queues.tree(name)
            nodes = self._queues.quota_nodes(name)
            shared = {where for queue in tree for where in nodes[queue.name].quotas}
            for queue in tree:
                nodes[queue.name].take(self._in_use(queue, shared))
            self._nodes |= {name: None, **nodes}
        return self._nodes[name]

    def demands(self, name: str) -> Callable[[Ask], Demand]:
        """What a Workload would use of that ClusterQueue."""
        if name not in self._demands:
            node = self.node(name) or QuotaNode(name)
            names = dict.fromkeys(where.flavor for where in node.quotas)
            self._demands[name] = cache(
                partial(_demand, node, list(filter(None, map(self.flavors.get, names))))
            )
        return self._demands[name]

    def shortage(self, name: str, ask: Ask) -> Shortage | None:
        """What it lacks, or else what more Workloads wait for than is free."""
        if (name, ask) not in self._shortages:
            node, demand = self.node(name), self.demands(name)(ask)
            found = (find_shortage(node, demand) or self._contested(node, demand)) if node else None
            self._shortages[name, ask] = found
        return self._shortages[name, ask]

    def _contested(self, node: QuotaNode, demand: Demand) -> Shortage | None:
        """In a backlog, quota is free for a moment between one Workload's end and the next one's start."""
        tree = self._queues.tree(node.name)
        assignment = assign_flavors(node, demand)
        for where, asked in assignment.usage if assignment else ():
            free, wanted = (
                node.available(where),
                sum(self._wanted[each.name, where.resource] for each in tree),
            )
            if wanted > free and 2 * free <= node.most(where):
                return Shortage(*where, asked, free, lent=False)
        return None

    def borrowers(self, name: str, where: FlavorResource) -> list[str]:
        """The other ClusterQueues of its tree that use more than their nominal quota, the most first."""
        others = (self.node(queue.name) for queue in self._queues.tree(name) if queue.name != name)
        amounts = sorted((-node.borrowed(where), node.name) for node in others if node)
        return [name for amount, name in amounts if amount]

    def holding(self, name: str) -> Iterator[Job]:
        """Kueue copies a variant's admission to its parent. The two are one job, under the parent's name."""
        jobs = [job for job in self._holding.get(name, ()) if job.reservation]
        parents = {(job.namespace, job.name) for job in jobs if job.diagnosis.concurrent_parent}
        return (
            job for job in jobs if not (job.diagnosis.variant and (job.namespace, job.owner_name) in parents)
        )

    def holders(self, name: str, where: FlavorResource) -> list[Holding]:
        """In its own queue, and those that borrow. An empty flavor stands for any."""
        found = list(self._holders_in(name, where))
        for other in self.borrowers(name, where):
            found += (each for each in self._holders_in(other, where) if each.borrowed)
        if not found:
            # It can only borrow, so it waits for the lenders' own Workloads.
            found = [
                each for queue in self._queues.tree(name) for each in self._holders_in(queue.name, where)
            ]
        return sorted(
            found,
            key=lambda each: (-each.amount, each.since, each.job.namespace, each.job.name),
        )

    def is_kept_by(self, holder: Job, name: str, where: FlavorResource) -> bool:
        """Whether that ClusterQueue lacks quota which this Workload holds."""
        own, queue = self.node(holder.cluster_queue), self._queues.cluster.get(holder.cluster_queue)
        if not (own and queue):
            return False
        held = (each for each, amount in usage_of(holder, queue) if amount)
        same = [
            each for each in held if each.resource == where.resource and where.flavor in ("", each.flavor)
        ]
        return any(name == queue.name or own.borrowed(each) for each in same)

    def _holders_in(self, name: str, where: FlavorResource) -> Iterator[Holding]:
        """Kueue does not say which Workloads borrow. These are the ones that it would preempt first."""
        node, queue = self.node(name), self._queues.cluster.get(name)
        to_return = node.borrowed(where) if node else 0
        for job in sorted(self.holding(name), key=_preemption_order):
            assert job.reservation is not None
            usage = usage_of(job, queue) if queue else job.reservation.usage
            amount = sum(
                held
                for (flavor, resource), held in usage
                if resource == where.resource and where.flavor in ("", flavor)
            )
            if amount:
                yield Holding(job, name, where.resource, amount, job.reservation.since, to_return > 0)
                to_return -= amount

    def _in_use(self, queue: ClusterQueue, shared: set[FlavorResource]) -> Usage:
        """Its status counts the Workloads that we cannot see, too.

        It omits what they hold of a flavor that it no longer lists, which the rest of its tree still lacks.
        """
        told = {FlavorResource(each.flavor, each.resource): each.total for each in queue.reservations}
        if told and told.keys() >= shared:
            return tuple(told.items())
        held = chain.from_iterable(usage_of(job, queue) for job in self.holding(queue.name))
        return (*told.items(), *(each for each in held if each[0] not in told))

    @cached_property
    def _wanted(self) -> Counter[tuple[str, str]]:
        """By ClusterQueue and resource."""
        wanted: Counter[tuple[str, str]] = Counter()
        for verdict, jobs in self._groups.items():
            for resource, amount in total_requests(jobs).items() if waits_for_quota(verdict) else ():
                wanted[verdict.cluster_queue, resource] += amount
        return wanted

    @cached_property
    def _holding(self) -> dict[str, list[Job]]:
        holding: defaultdict[str, list[Job]] = defaultdict(list)
        for verdict, jobs in self._groups.items():
            if verdict.phase in HOLDING_QUOTA and verdict.code not in _DEACTIVATED:
                holding[verdict.cluster_queue] += jobs
        return holding


def _demand(node: QuotaNode, flavors: list[Flavor], ask: Ask) -> Demand:
    pod_sets = (
        (
            amounts,
            frozenset(each.name for each in flavors if why_not_eligible(each, placement or Placement())),
        )
        for amounts, placement in zip_longest(ask.minimums, ask.placements[: len(ask.minimums)])
    )
    return demand_of(node, pod_sets)


def _preemption_order(job: Job) -> tuple[tuple[int, float], str, str]:
    since = job.reservation.since if job.reservation else 0
    return preemption_order(job.priority or 0, since), job.namespace, job.name
