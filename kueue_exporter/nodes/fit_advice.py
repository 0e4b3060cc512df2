"""Why a Pod fits on no node, in words that name the nodes, taints and occupants."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.mentions import pod_name
from kueue_exporter.nodes.capacity import PODS
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import Fit
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.occupants import SomePods
from kueue_exporter.nodes.placement import HOSTNAME

_NAMED = 3
# One more is named in place of "1 more".
_MOST_NAMED = _NAMED + 1
_MEBIBYTE = 2**20 * MILLI


class FitWords(NamedTuple):
    why: str
    advice: str
    commands: tuple[str, ...]


def describe_fit(cluster: Cluster, fit: Fit) -> FitWords:
    """Of a fit that has a detail."""
    selector = fit.placement.label_selector
    nodes = shell_command("kubectl get nodes" + " -l {selector}" * bool(selector), selector=selector)
    if fit.detail is Detail.NO_MATCHING_NODE:
        return _no_match(cluster, fit, nodes)
    one = shell_command("kubectl describe node {node}", node=fit.nodes.first.name)
    if fit.detail is Detail.POD_TOO_LARGE:
        return FitWords(*_too_large(fit), nodes + one)
    if fit.detail is Detail.NODES_UNAVAILABLE:
        return FitWords(*_unavailable(fit), nodes + one)
    if fit.detail is Detail.NODE_TAINT:
        return FitWords(*_tainted(fit), one)
    why, advice = _fragmented(cluster, fit) if fit.detail is Detail.NODES_FRAGMENTED else _full(cluster, fit)
    if fit.unavailable:
        why += f". {_nodes(fit.unavailable)} would do too, but cannot be used now"
    return FitWords(why, advice, nodes + one)


def amount_of(resource: str, amount: int) -> str:
    return f"{_figure(resource, amount)} {resource}"


def listed(names: Iterable[str], total: int = 0) -> str:
    """As in "a and b", or "a, b, c and 4 more". With `total`, the first few names are enough."""
    first = list(names)
    total = total or len(first)
    if total > _MOST_NAMED:
        first[_NAMED:] = [f"{total - _NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(first[:-1]), *first[-1:]]))


def _figure(resource: str, amount: int) -> str:
    # A node's memory is seldom a round number.
    return format_quantity(resource, amount - amount % _MEBIBYTE if amount > 1024 * _MEBIBYTE else amount)


def _nodes(nodes: NodeSet) -> str:
    return listed((node.name for node in islice(nodes, _MOST_NAMED)), len(nodes))


def _pods(pods: SomePods) -> str:
    return listed((pod_name(pod.namespace, pod.name) for pod in pods.first), pods.total)


def _asked(fit: Fit, resource: str) -> int:
    return MILLI if resource == PODS else dict(fit.requests)[resource]


def _no_match(cluster: Cluster, fit: Fit, nodes: tuple[str, ...]) -> FitWords:
    placement = fit.placement
    absent = [
        f"{key}={value}"
        for key, value in placement.selector
        if not cluster.room.labels.with_label(key, value)
    ]
    if absent:
        why = f"no node has the label {' or '.join(absent)}"
    elif placement.terms:
        why = f"no node matches its node affinity, {' or '.join(map(str, placement.terms[:_NAMED]))}"
        why += f", together with {placement.label_selector}" * bool(placement.selector)
    else:
        why = f"no node has all of {placement.label_selector}" if placement.selector else "there is no node"
    advice = (
        "Correct the job's node selector or affinity and submit it again. "
        "If the label comes from its flavor, an administrator must add such nodes, "
        "or correct the flavor before the job is submitted again."
    )
    return FitWords(why, advice, nodes + shell_command("kubectl get nodes --show-labels"))


def _too_large(fit: Fit) -> tuple[str, str]:
    resource, largest = fit.short[0], fit.largest
    asked, advice = (
        amount_of(resource, _asked(fit, resource)),
        "Ask for less in each Pod, or use larger nodes.",
    )
    if largest >= _asked(fit, resource):
        together = listed(amount_of(name, _asked(fit, name)) for name in fit.short)
        return f"it asks for {together}, and no matching node has all of that", advice
    if largest:
        return f"it asks for {asked}, and the largest matching node has {_figure(resource, largest)}", advice
    advice = (
        "Check the resource's name. If it is right, an administrator must check the nodes' device plugin."
    )
    return f"it asks for {asked}, and no matching node ({_nodes(fit.nodes)}) offers any", advice


def _unavailable(fit: Fit) -> tuple[str, str]:
    by_state: dict[str, NodeSet] = {}
    for node, alike in fit.nodes.kinds():
        state = {NodeState.CORDONED: "cordoned", NodeState.NOT_READY: "not Ready"}.get(node.state)
        state = state or f"tainted {node.state_taints[0].key}"
        by_state[state] = by_state.get(state, alike) | alike
    parts = [
        f"{_nodes(nodes)} {'is' if len(nodes) == 1 else 'are'} {state}"
        for state, nodes in sorted(by_state.items())
    ]
    advice = "It starts once an administrator uncordons or repairs one of them."
    return f"of the nodes that could take it, {'; '.join(parts)}", advice


def _tainted(fit: Fit) -> tuple[str, str]:
    taints: Counter[str] = Counter()
    for node, alike in fit.nodes.kinds():
        taints.update({str(taint): len(alike) for taint in fit.placement.untolerated(node.taints)})
    named = listed(sorted(taints, key=lambda taint: (-taints[taint], taint)))
    what = f"the taint{'s' * (len(taints) > 1)} {named}, which it does not tolerate"
    if HOSTNAME in dict(fit.placement.selector):
        advice = "Have the taint removed, or submit the job again for another node."
        return f"it is pinned to {_nodes(fit.nodes)}, and that node has {what}", advice
    advice = (
        "If the job is meant for these nodes, add a toleration and submit it again. "
        "An administrator can add it to the flavor's tolerations, for every job admitted from then on."
    )
    return f"{_nodes(fit.nodes)} {'has' if len(fit.nodes) == 1 else 'have'} {what}", advice


def _fragmented(cluster: Cluster, fit: Fit) -> tuple[str, str]:
    resource = fit.short[0]
    free, nodes = cluster.room.free.of(resource), cluster.room.current(fit.nodes)
    asked, most, total = _asked(fit, resource), free.most(nodes), free.total(nodes)
    advice = (
        "It starts when one node has room. Smaller Pods would start sooner. "
        "An administrator can prevent this "
        "with Topology-Aware Scheduling, or with a scheduler that packs nodes."
    )
    if most >= asked:
        return f"no single node has enough {listed(fit.short)} free at once", advice
    roomiest = nodes & free.at_least(most)
    spread = "only" if most * len(roomiest) == total else "at most"
    why = (
        f"it needs {amount_of(resource, asked)} on one node; "
        f"{_figure(resource, total)} are free, but "
        f"{spread} {_figure(resource, most)} on {'each of ' * (len(roomiest) > 1)}{_nodes(roomiest)}"
    )
    stopping = cluster.room.stopping_in_the_way(nodes, fit.short, _MOST_NAMED)
    if stopping.total:
        why += f". More is held by {_pods(stopping)}, still Terminating"
    return why, advice


def _full(cluster: Cluster, fit: Fit) -> tuple[str, str]:
    resource = fit.short[0]
    free = _figure(resource, cluster.room.free.of(resource).total(cluster.room.current(fit.nodes)))
    why = f"it needs {amount_of(resource, _asked(fit, resource))}, and the {counted(len(fit.nodes), 'node')} "
    why += f"that it can use ({_nodes(fit.nodes)}) {'has' if len(fit.nodes) == 1 else 'have'} {free} free"
    stopping = cluster.room.stopping_in_the_way(fit.nodes, fit.short, _MOST_NAMED)
    outsiders = cluster.room.occupants(
        fit, _MOST_NAMED, lambda pod: not pod.deleted and cluster.bypasses_queues(pod)
    )
    holders, advice = [], []
    if stopping.total:
        holders.append(f"{_pods(stopping)}, still Terminating")
        advice.append("It starts once the terminating Pods have gone. If they stay, tell an administrator.")
    if outsiders.total:
        holders.append(f"{_pods(outsiders)}, which no queue admitted")
        advice.append("Stop the Pods that bypass the queues, or have the quota lowered by what they use.")
    if not holders and (occupants := cluster.room.occupants(fit, _MOST_NAMED)).total:
        holders.append(_pods(occupants))
    why += f". The rest is held by {', and by '.join(holders)}" * bool(holders)
    return why, " ".join(
        advice
    ) or "It starts when other Pods end. If this is common, the quota is too large."
