"""Whether a job could ever fit in a ClusterQueue, and on the nodes of its flavors."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, product

from kueue_exporter.base.text import some_of
from kueue_exporter.cluster.fit import Fit, free_on
from kueue_exporter.cluster.fit_advice import amount_of, describe_fit
from kueue_exporter.core.checks import Outcome
from kueue_exporter.core.job import FlavorResource, Usage
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.schedulers.kueue.check.requests import Pods
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.check.verdicts import CannotJudge, Verdict, never
from kueue_exporter.schedulers.kueue.queues.flavors import why_not_eligible
from kueue_exporter.schedulers.kueue.queues.quota import Demand, QuotaNode, demand_of

_MOST_ASSIGNMENTS = 10_000


def check_coverage(kueue: CheckingKueue, node: QuotaNode, pod_sets: Sequence[Pods]) -> None:
    covered, config = {where.resource for where in node.quotas}, kueue.config
    asked = {resource for pods in pod_sets for resource, _ in pods.each}
    if transformed := asked & config.transformed_resources:
        raise CannotJudge(
            f"Kueue's resources.transformations turn {some_of(transformed)} into other resources"
        )
    if (uncovered := asked - covered) and not config.ignores_undeclared_resources:
        raise never(
            f"Asks for {some_of(uncovered)}, which ClusterQueue {node.name} does not cover.",
            f"Ask only for {some_of(covered) or 'nothing'}, or have an administrator add quota for the rest.",
        )


def demand_for(kueue: CheckingKueue, node: QuotaNode, pods: Pods, count: int) -> Demand:
    flavors = [
        flavor for name in dict.fromkeys(w.flavor for w in node.quotas) if (flavor := kueue.flavors.get(name))
    ]
    only_topologies = all(flavor.topology for flavor in flavors)
    refusals = {}
    for flavor in flavors:
        if pods.topology and not flavor.topology:
            refusals[flavor.name] = f"has no Topology, and it sets {pods.topology}"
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
    for assignment in islice(product(*demand), _MOST_ASSIGNMENTS):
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
    if len(excesses) == _MOST_ASSIGNMENTS:
        raise CannotJudge(f"its pod sets can be given flavors in over {_MOST_ASSIGNMENTS:,} ways")
    _, where, amount = max(excesses)
    most = format_quantity(where.resource, node.most(where))
    raise never(
        f"Asks for {amount_of(where.resource, amount)}, and ClusterQueue {node.name} can never give "
        f"more than {most} of flavor {where.flavor}{', even by borrowing' if node.parent else ''}.",
        f"Ask for at most {amount_of(where.resource, node.most(where))} in all, or use a larger queue.",
    )


def check_nodes(
    kueue: CheckingKueue, pods: Pods, count: int, choices: Iterable[Sequence[Usage]], now: bool
) -> None:
    """`choices` are the flavors that it may be given. With `now`, the Pods that run are in its way."""
    cluster, verdicts = kueue.cluster, []
    for usages in islice(choices, _MOST_ASSIGNMENTS):
        placement = pods.placement
        for flavor in filter(None, (kueue.flavors.get(usage[0][0].flavor) for usage in usages)):
            placement = placement.narrowed(flavor.placement.selector, flavor.placement.tolerations)
        fit = (cluster.room.fit if now else cluster.room.when_empty)(placement, pods.each)
        if fit.detail:
            why, advice, _ = describe_fit(cluster, fit)
        elif (room := _room_for(kueue, fit, now)) < count:
            why = f"the nodes that it can use have room for {room:,} of its {count:,} Pods"
            advice = "Ask for fewer or smaller Pods, or add nodes."
        else:
            return
        verdicts.append(Verdict(Outcome.NO_NODE_FITS, f"No node fits pod set {pods.name}: {why}.", advice))
    raise verdicts[0]


def _room_for(kueue: CheckingKueue, fit: Fit, now: bool) -> int:
    requests = (*fit.requests, ("pods", MILLI))
    rooms = (
        free_on(node, requests, kueue.cluster.room.used_on if now else lambda _: {}) for node in fit.nodes
    )
    # A node that lists no `pods` has no limit on them.
    return sum(
        min((room[name] // amount for name, amount in requests if name in node.allocatable), default=2**31)
        for node, room in zip(fit.nodes, rooms, strict=True)
    )
