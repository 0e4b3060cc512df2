"""The proof that a request can never fit: a lower bound of it against an upper bound of the capacity."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kueue_exporter.core.job import Amounts
from kueue_exporter.schedulers.kueue.queues.model import ClusterQueue, Cohort

# For each resource group, for each of its flavors, the most of each resource that one pod set could get.
Ceilings = list[list[dict[str, float]]]


class Excess(NamedTuple):
    resource: str
    asked: int
    # None where each resource fits in some flavor, but no flavor fits them all.
    most: int | None


class CohortTrees:
    """The nominal quota of each tree of cohorts."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort], complete: bool) -> None:
        queues, cohorts = list(queues), list(cohorts)
        self._complete = complete
        self._parents = {cohort.name: cohort.parent for cohort in cohorts}
        self._totals: defaultdict[str | None, Counter[tuple[str, str]]] = defaultdict(Counter)
        members = [(queue.cohort, queue.quotas) for queue in queues if queue.cohort]
        for name, quotas in members + [(cohort.name, cohort.quotas) for cohort in cohorts]:
            total = self._totals[self._root(name)]
            for quota in quotas:
                total[quota.flavor, quota.resource] += quota.nominal
        self._members: defaultdict[str | None, list[str]] = defaultdict(list)
        for queue in sorted(queues, key=lambda queue: queue.name):
            self._members[queue.cohort and self._root(queue.cohort)].append(queue.name)

    def members(self, queue: ClusterQueue) -> list[str]:
        """The ClusterQueues of its tree. Empty for a tree that we cannot see whole, or that is a cycle."""
        if not queue.cohort:
            return [queue.name]
        root = self._root(queue.cohort) if self._complete else None
        return self._members[root] if root else []

    def ceilings(self, queue: ClusterQueue) -> Ceilings:
        root = self._root(queue.cohort) if self._complete else None
        groups: defaultdict[int, defaultdict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for quota in queue.quotas:
            borrowable: float = 0
            if queue.cohort:
                # Of a tree that we cannot see whole, only the borrowing limit is known.
                in_tree = math.inf if root is None else self._totals[root][quota.flavor, quota.resource]
                limit = math.inf if quota.borrowing_limit is None else quota.borrowing_limit
                borrowable = min(in_tree - quota.nominal, limit)
            groups[quota.group][quota.flavor][quota.resource] = quota.nominal + borrowable
        return [list(flavors.values()) for flavors in groups.values()]

    def cycle_above(self, cohort: str) -> tuple[str, ...]:
        """The cycle that its parents lead into, from the first Cohort by name. Empty if there is none."""
        path = [cohort]
        while parent := self._parents.get(path[-1]):
            if parent in path:
                cycle = path[path.index(parent) :]
                first = cycle.index(min(cycle))
                return (*cycle[first:], *cycle[:first])
            path.append(parent)
        return ()

    def _root(self, cohort: str) -> str | None:
        """None where the parents form a cycle."""
        seen = {cohort}
        while parent := self._parents.get(cohort):
            if parent in seen:
                return None
            seen.add(cohort := parent)
        return cohort


def find_excess(minimums: tuple[Amounts, ...], ceilings: Ceilings) -> Excess | None:
    """Each pod set alone must find, in each resource group, one flavor that fits it."""
    for pod_set in minimums:
        for flavors in ceilings:
            if not _fits_somewhere(pod_set, flavors):
                return _describe(pod_set, flavors)
    return None


def _fits_somewhere(pod_set: Amounts, flavors: list[dict[str, float]]) -> bool:
    for flavor in flavors:
        for resource, asked in pod_set:
            if asked > flavor.get(resource, asked):
                break
        else:
            return True
    return False


def _describe(pod_set: Amounts, flavors: list[dict[str, float]]) -> Excess:
    for resource, asked in pod_set:
        most = max(flavor.get(resource, math.inf) for flavor in flavors)
        if asked > most:
            return Excess(resource, asked, int(most))
    resource, asked = next(item for item in pod_set if item[1] > flavors[0].get(item[0], math.inf))
    return Excess(resource, asked, None)
