"""Quota as Kueue counts it: nominal quota, borrowing and lending limits, and trees of cohorts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kueue_exporter.core.job import FlavorResource, Usage
from kueue_exporter.schedulers.kueue.queues.model import ClusterQueue, Cohort, Quota

# For each pod set and resource group, what it would use of each flavor that it may take, in Kueue's order.
Demand = tuple[tuple[Usage, ...], ...]


class Shortage(NamedTuple):
    flavor: str
    resource: str
    asked: int
    available: int
    # It would fit in the queue's own nominal quota, if no other queue were borrowing that.
    lent: bool

    @property
    def where(self) -> FlavorResource:
        return FlavorResource(self.flavor, self.resource)


class QuotaNode:
    """A ClusterQueue or a cohort."""

    def __init__(self, name: str, quotas: Iterable[Quota] = ()) -> None:
        self.name = name
        self.parent: QuotaNode | None = None
        self.quotas = {FlavorResource(quota.flavor, quota.resource): quota for quota in quotas}
        # A cohort's usage is what its members use beyond the part that they never lend.
        self.usage: defaultdict[FlavorResource, int] = defaultdict(int)
        # Its nominal quota, and all that its members lend.
        self._total: defaultdict[FlavorResource, int] = defaultdict(int)
        self._never_lent: defaultdict[FlavorResource, int] = defaultdict(int)

    @property
    def root(self) -> "QuotaNode":
        return self.parent.root if self.parent else self

    def nominal(self, where: FlavorResource) -> int:
        quota = self.quotas.get(where)
        return quota.nominal if quota else 0

    def available(self, where: FlavorResource) -> int:
        """Below zero where quota was taken away from running Workloads."""
        own = self._total[where] - self.usage[where]
        if self.parent is None:
            return own
        unlent = max(self._never_lent[where] - self.usage[where], 0)
        return self._within_borrowing_limit(where, own, unlent + self.parent.available(where))

    def most(self, where: FlavorResource) -> int:
        """What would be available if nothing ran."""
        own = self._total[where]
        if self.parent is None:
            return own
        return self._within_borrowing_limit(where, own, self._never_lent[where] + self.parent.most(where))

    def borrowed(self, where: FlavorResource) -> int:
        """Outside a cohort, use above the nominal quota means that the quota has been lowered."""
        return max(self.usage[where] - self.nominal(where), 0) if self.parent else 0

    def lent(self, where: FlavorResource) -> int:
        """How much of its unused nominal quota it cannot have, because others are using it."""
        return max(self.nominal(where) - self.usage[where] - max(self.available(where), 0), 0)

    def take(self, usage: Usage) -> None:
        for where, amount in usage:
            self._use(where, amount)

    def release(self, usage: Usage) -> None:
        for where, amount in usage:
            self._use(where, -amount)

    def add_quota(self, where: FlavorResource, amount: int) -> None:
        lent_before = self._total[where] - self._never_lent[where]
        self._total[where] += amount
        quota = self.quotas.get(where)
        if quota and quota.lending_limit is not None:
            self._never_lent[where] = max(self._total[where] - quota.lending_limit, 0)
        if self.parent:
            self.parent.add_quota(where, self._total[where] - self._never_lent[where] - lent_before)

    def _use(self, where: FlavorResource, amount: int) -> None:
        before = self.usage[where]
        self.usage[where] = before + amount
        if self.parent:
            kept = self._never_lent[where]
            self.parent._use(where, max(before + amount - kept, 0) - max(before - kept, 0))

    def _within_borrowing_limit(self, where: FlavorResource, own: int, amount: int) -> int:
        quota = self.quotas.get(where)
        if quota is None or quota.borrowing_limit is None:
            return amount
        return min(amount, own + quota.borrowing_limit)


def quota_nodes(
    queues: Iterable[ClusterQueue], find_cohort: Callable[[str], Cohort | None]
) -> dict[str, QuotaNode]:
    """By ClusterQueue, with nothing in use. Their cohorts must not form a cycle."""
    cohort_nodes: dict[str, QuotaNode] = {}
    nodes = {}
    for queue in queues:
        nodes[queue.name] = child = QuotaNode(queue.name, queue.quotas)
        name = queue.cohort
        while name:
            # A cohort need not have a Cohort object.
            cohort = find_cohort(name)
            child.parent = cohort_nodes.setdefault(name, QuotaNode(name, cohort.quotas if cohort else ()))
            child, name = child.parent, cohort.parent if cohort else ""
    for node in (*nodes.values(), *cohort_nodes.values()):
        for where, quota in node.quotas.items():
            node.add_quota(where, quota.nominal)
    return nodes


def demand_of(
    node: QuotaNode, pod_sets: Iterable[tuple[Iterable[tuple[str, int]], frozenset[str]]]
) -> Demand:
    """A pod set is its request, and the flavors that it cannot take. Uncovered resources are left out."""
    demand = []
    for request, excluded in pod_sets:
        amounts = dict(request)
        groups: defaultdict[int, defaultdict[str, list[tuple[FlavorResource, int]]]]
        groups = defaultdict(lambda: defaultdict(list))
        for where, quota in node.quotas.items():
            if amounts.get(where.resource):
                groups[quota.group][where.flavor].append((where, amounts[where.resource]))
        for flavors in groups.values():
            demand.append(tuple(tuple(usage) for name, usage in flavors.items() if name not in excluded))
    return tuple(demand)


def assign_flavors(node: QuotaNode, demand: Demand) -> Usage | None:
    """What it would use if it were admitted now: the first flavor that fits, pod set by pod set."""
    taken: dict[FlavorResource, int] = {}
    for choices in demand:
        for choice in choices:
            for where, amount in choice:
                if taken.get(where, 0) + amount > node.available(where):
                    break
            else:
                for where, amount in choice:
                    taken[where] = taken.get(where, 0) + amount
                break
        else:
            return None
    return tuple(taken.items())


def find_shortage(node: QuotaNode, demand: Demand) -> Shortage | None:
    """What it lacks now in the flavors that are nearest to fitting. None if it fits, or never could."""
    if assign_flavors(node, demand) is not None:
        return None
    taken: defaultdict[FlavorResource, int] = defaultdict(int)
    for choices in demand:
        possible = [
            choice
            for choice in choices
            if all(taken[where] + amount <= node.most(where) for where, amount in choice)
        ]
        if not possible:
            return None
        for where, amount in min(possible, key=lambda choice: _distance(node, choice, taken)):
            taken[where] += amount
    short = [where for where, asked in taken.items() if asked > node.available(where)]
    if not short:
        return None
    # An accelerator is what people wait for, even where cpu is short too.
    worst = min(short, key=lambda where: ("/" not in where.resource, node.available(where) / taken[where]))
    lent = all(node.usage[where] + taken[where] <= node.nominal(where) for where in short)
    return Shortage(*worst, taken[worst], max(node.available(worst), 0), lent)


def within_nominal(node: QuotaNode, usage: Usage) -> bool:
    return all(node.usage[where] + amount <= node.nominal(where) for where, amount in usage)


def kept_for_head(node: QuotaNode, demand: Demand) -> tuple[Usage, bool]:
    """What Kueue keeps from the cohort for a waiting StrictFIFO head, and whether that is borrowed."""
    own = [
        next((c for c in choices if all(amount <= node.nominal(w) for w, amount in c)), None)
        for choices in demand
    ]
    asked = tuple(part for choice in own for part in choice or ()) if all(own) else ()
    return asked, not within_nominal(node, asked)


def _distance(node: QuotaNode, choice: Usage, taken: Mapping[FlavorResource, int]) -> float:
    """The largest share of a request that is missing."""
    return max(max(taken[where] + amount - node.available(where), 0) / amount for where, amount in choice)
