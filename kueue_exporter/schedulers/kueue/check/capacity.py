"""Whether a job could ever fit in a ClusterQueue."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, product

from kueue_exporter.base.text import some_of
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.job import FlavorResource
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.requests import COMMON_RESOURCES
from kueue_exporter.schedulers.kueue.check.answers import CannotJudge, never
from kueue_exporter.schedulers.kueue.check.requests import Pods
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.assignment import Demand, demand_of
from kueue_exporter.schedulers.kueue.queues.flavors import why_not_eligible
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode

MOST_ASSIGNMENTS = 10_000


def check_coverage(kueue: CheckingKueue, node: QuotaNode, pod_sets: Sequence[Pods]) -> None:
    covered, config = {where.resource for where in node.quotas}, kueue.config
    asked = {resource for pods in pod_sets for resource, _ in pods.each}
    if (uncovered := asked - covered) and not config.ignores_undeclared_resources:
        words = f"{some_of(uncovered)}, which ClusterQueue {node.name} does not cover"
        if not config.namespace and uncovered.isdisjoint(_needing_quota(kueue)):
            raise CannotJudge(
                f"it asks for {words}. Kueue's ConfigMap, which may exclude that from quota, cannot be seen"
            )
        raise never(
            f"Asks for {words}.",
            f"Ask only for {some_of(covered) or 'nothing'}, or have an administrator add quota for the rest.",
        )


def _needing_quota(kueue: CheckingKueue) -> set[str]:
    """Without Kueue's configuration: what has quota somewhere, or usually does and is not used without."""
    with_quota = {quota.resource for queue in kueue.queues.cluster.records() for quota in queue.quotas}
    admitted = (pod for pod in kueue.cluster.pods.records() if pod.marked and pod.node)
    return with_quota | (COMMON_RESOURCES - {resource for pod in admitted for resource, _ in pod.requests})


def demand_for(kueue: CheckingKueue, node: QuotaNode, pods: Pods, count: int) -> Demand:
    flavors = [
        flavor for name in dict.fromkeys(w.flavor for w in node.quotas) if (flavor := kueue.flavors.get(name))
    ]
    only_topologies = all(flavor.topology for flavor in flavors)
    refusals = {}
    for flavor in flavors:
        if pods.topology and not flavor.topology:
            refusals[flavor.name] = f"has no Topology, and it sets {pods.topology}"
        elif (levels := kueue.topologies.get(flavor.topology)) and (lacks := pods.levels - set(levels)):
            refusals[flavor.name] = f"has Topology {flavor.topology}, which has no level {some_of(lacks)}"
        elif flavor.topology and not (pods.topology or only_topologies):
            refusals[flavor.name] = "takes only pod sets that ask for a topology"
        elif why := why_not_eligible(flavor, pods.placement):
            refusals[flavor.name] = why
    demand = demand_of(node, [(pods.total(count), frozenset(refusals))])
    for choices, unfiltered in zip(demand, demand_of(node, [(pods.total(count), frozenset())]), strict=True):
        if not choices:
            names = [usage[0][0].flavor for usage in unfiltered[:3]]
            raise never(
                f"No flavor of ClusterQueue {node.name} takes pod set {pods.name}: "
                + "; ".join(f"{name} {refusals[name]}" for name in names)
                + ".",
                "Change its tolerations, nodeSelector, affinity or topology request to suit one of them.",
            )
    return demand


def check_size(node: QuotaNode, demand: Demand) -> None:
    """Which flavors Kueue tries depends on what is in use, so any assignment that fits is a chance."""
    excesses = []
    for assignment in islice(product(*demand), MOST_ASSIGNMENTS):
        asked: Counter[FlavorResource] = Counter()
        for where, amount in (part for usage in assignment for part in usage):
            asked[where] += amount
        excess = [
            (node.most(where) / amount, where, amount)
            for where, amount in asked.items()
            if amount > node.most(where)
        ]
        if not excess:
            return
        excesses.append(min(excess))
    if len(excesses) == MOST_ASSIGNMENTS:
        raise CannotJudge(f"its pod sets can be given flavors in over {MOST_ASSIGNMENTS:,} ways")
    _, where, amount = max(excesses)
    most = format_quantity(where.resource, node.most(where))
    raise never(
        f"Asks for {amount_of(where.resource, amount)}, and ClusterQueue {node.name} can never give "
        f"more than {most} of flavor {where.flavor}{', even by borrowing' if node.parent else ''}.",
        f"Ask for at most {amount_of(where.resource, node.most(where))} in all, or use a larger queue.",
    )
