"""Which flavors a Workload gets in its ClusterQueue, or how much it is short of."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from kueue_exporter.model.job import FlavorResource, Usage
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode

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


class Assignment(NamedTuple):
    usage: Usage
    # One for each entry of its Demand.
    choices: Sequence[Usage]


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


def assign_flavors(node: QuotaNode, demand: Demand) -> Assignment | None:
    """What it would use if it were admitted now: the first flavor that fits, pod set by pod set."""
    taken: dict[FlavorResource, int] = {}
    chosen = []
    for choices in demand:
        for choice in choices:
            for where, amount in choice:
                if taken.get(where, 0) + amount > node.available(where):
                    break
            else:
                for where, amount in choice:
                    taken[where] = taken.get(where, 0) + amount
                chosen.append(choice)
                break
        else:
            return None
    return Assignment(tuple(taken.items()), chosen)


def pods_to_drop(node: QuotaNode, demand_without: Callable[[int], Demand], spare: int) -> int:
    """Partial admission: the fewest of its `spare` Pods without which it fits, or else all of them."""
    return bisect_left(range(spare), True, key=lambda n: assign_flavors(node, demand_without(n)) is not None)


def added_up(usages: Iterable[Usage]) -> Usage:
    totals: defaultdict[FlavorResource, int] = defaultdict(int)
    for usage in usages:
        for where, amount in usage:
            totals[where] += amount
    return tuple(totals.items())


def fits(node: QuotaNode, usage: Usage) -> bool:
    return all(amount <= node.available(where) for where, amount in usage)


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
    asked = added_up(choice or () for choice in own) if all(own) else ()
    return asked, not within_nominal(node, asked)


def _distance(node: QuotaNode, choice: Usage, taken: Mapping[FlavorResource, int]) -> float:
    """The largest share of a request that is missing."""
    return max(max(taken[where] + amount - node.available(where), 0) / amount for where, amount in choice)
