"""The proof that a request can never fit: a lower bound of it against an upper bound of the capacity."""

import math
from collections import defaultdict
from typing import NamedTuple

from kueue_exporter.model.job import Amounts, FlavorResource
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue

# For each resource group, for each of its flavors, the most of each resource that one pod set could get.
Ceilings = list[list[dict[str, float]]]


class Excess(NamedTuple):
    resource: str
    asked: int
    # None where each resource fits in some flavor, but no flavor fits them all.
    most: int | None


def ceilings_of(queue: ClusterQueue, node: QuotaNode | None) -> Ceilings:
    """There is no `node` where its tree cannot be seen whole. Then only a borrowing limit bounds it."""
    groups: defaultdict[int, defaultdict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for quota in queue.quotas:
        if node:
            most: float = node.most(FlavorResource(quota.flavor, quota.resource))
        else:
            most = math.inf if quota.borrowing_limit is None else quota.nominal + quota.borrowing_limit
        groups[quota.group][quota.flavor][quota.resource] = most
    return [list(flavors.values()) for flavors in groups.values()]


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
