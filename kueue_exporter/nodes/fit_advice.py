"""Why a Pod fits on no node, in words that name the nodes, taints and occupants."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.mentions import pod_name
from kueue_exporter.nodes.capacity import PODS
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import Fit, tolerated
from kueue_exporter.nodes.match_advice import REQUEUE, describe_mismatch
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.occupants import SomePods
from kueue_exporter.nodes.placement import HOSTNAME, NAME_FIELD
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.room import Room

REPAIR_DEVICES = (
    "A device is unhealthy: an administrator must check the node's driver and device plugin, "
    "and repair or replace the node."
)
_UNTIL_IT_IS_SET_UP = re.compile(r"not-?ready|uninitialized|unregistered|start-?up", re.IGNORECASE)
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
        labels = shell_command("kubectl get nodes --show-labels")
        return FitWords(*describe_mismatch(cluster.room.labels, fit), nodes + labels)
    if fit.degraded:
        return _degraded(fit, fit.degraded)
    if fit.detail is Detail.POD_TOO_LARGE:
        why, advice, commands = _too_large(cluster.room, fit)
        return FitWords(why, advice, nodes + commands)
    one = _describe(fit.nodes)
    if fit.detail is Detail.NODES_UNAVAILABLE:
        return FitWords(*_unavailable(fit), nodes + one)
    if fit.detail is Detail.NODE_TAINT:
        return FitWords(*_tainted(fit), one)
    why, advice = _fragmented(cluster, fit) if fit.detail is Detail.NODES_FRAGMENTED else _full(cluster, fit)
    if (
        HOSTNAME in dict(fit.placement.selector)
        and not cluster.room.stopping_in_the_way(fit.nodes, fit.short, 1).total
    ):
        why += ". Its node selector pins it to that node"
        advice += f" If Topology-Aware Scheduling chose the node, {REQUEUE}, so that it is placed anew."
    elif len(fit.nodes) == 1 and any(
        key in str(term) for term in fit.placement.terms for key in (HOSTNAME, NAME_FIELD)
    ):
        why += ". Its node affinity pins it to that node"
        advice += " Or submit it again without that affinity."
    if fit.unavailable:
        why += f". {_nodes(fit.unavailable)} would do too, but cannot be used now"
    return FitWords(why, advice, nodes + one)


def lost_devices(nodes: NodeSet, wanted: Container[str] = ()) -> str:
    """As in "node gpu-3 offers 7 of its 8 nvidia.com/gpu"."""
    node = nodes.first
    resource, lost = min(node.lost_devices.items(), key=lambda each: each[0] not in wanted)
    has = dict(node.capacity)[resource]
    words = f"node {node.name} offers {_figure(resource, has - lost)} of its {amount_of(resource, has)}"
    others = len(nodes) - 1
    return words + f", and {counted(others, 'more node')} {'has' if others == 1 else 'have'} lost devices" * (
        others > 0
    )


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


def _describe(nodes: NodeSet) -> tuple[str, ...]:
    return shell_command("kubectl describe node {node}", node=nodes.first.name)


def _degraded(fit: Fit, nodes: NodeSet) -> FitWords:
    needed = {name: amount for name, amount in fit.requests if name in nodes.first.lost_devices}
    asked = listed(amount_of(*each) for each in needed.items())
    why = f"it needs {asked}, and {lost_devices(nodes, needed)}. No other node has room"
    return FitWords(why, f"The job is right as it is. {REPAIR_DEVICES}", _describe(nodes))


def _too_large(room: Room, fit: Fit) -> FitWords:
    resource, largest, nodes = fit.short[0], fit.largest, room.current(fit.nodes)
    needed = _asked(fit, resource)
    asked = amount_of(resource, needed)
    if largest >= needed:
        return _never_together(room, fit, nodes)
    best = (nodes & room.for_jobs.of(resource).at_least(largest)) or fit.nodes
    offered = best.first.allocatable.get(resource, 0)
    if not offered:
        why = f"it asks for {asked}, and no matching node ({_nodes(fit.nodes)}) offers any"
        return FitWords(why, _where_else(room, resource), _describe(best))
    why = f"it asks for {asked}, and the largest matching node has {_figure(resource, largest)}"
    if offered > largest:
        taken = f"{_figure(resource, offered - largest)} of its {_figure(resource, offered)}"
        why += f" left after DaemonSets, which take {taken}"
    for other in fit.short[1:]:
        most = _figure(other, room.for_jobs.of(other).most(nodes))
        why += f". Nor has any {amount_of(other, _asked(fit, other))}: the most is {most}"
    advice = f"Ask for less in each Pod, at most {amount_of(resource, largest)}, and submit the job again."
    return FitWords(why, advice, _describe(best))


def _where_else(room: Room, resource: str) -> str:
    if resource.startswith("hugepages-"):
        return "Drop that request, or have an administrator preallocate huge pages on those nodes."
    if elsewhere := room.allocatable.of(resource).at_least(1):
        return (
            f"Only nodes that it does not match have it ({_nodes(elsewhere)}). "
            "Aim it at those, or have an administrator check the device plugin on the matching nodes."
        )
    known = room.allocatable.resources
    if resource in known:
        return "Nodes list it, with an amount of 0. An administrator must check their device plugin."
    near = "".join(f" (nodes have {name})" for name in get_close_matches(resource, sorted(known), 1, 0.85))
    return (
        f"Check the resource's name{near}. "
        "If it is right, an administrator must check the nodes' device plugin."
    )


def _never_together(room: Room, fit: Fit, nodes: NodeSet) -> FitWords:
    """The nodes that have the scarcest thing are the ones that it is meant for."""
    together = listed(amount_of(name, _asked(fit, name)) for name in fit.short)
    why = f"it asks for {together}, and no matching node has all of that"
    for resource in fit.short:
        enough = nodes & room.for_jobs.of(resource).at_least(_asked(fit, resource))
        if not enough:
            break
        nodes = enough
    if not nodes or enough:
        return FitWords(why, "Ask for less in each Pod.", _describe(fit.nodes))
    most, one = room.for_jobs.of(resource).most(nodes), len(nodes) == 1
    lacks = f"at most {amount_of(resource, most)}" if most else f"no {resource}"
    why += f": {_nodes(nodes)} {'has' if one else 'have'} the {fit.short[0]}, but {lacks}"
    advice = f"Ask for less in each Pod, {lacks}, and submit the job again."
    if not most:
        advice = (
            f"Drop the request for {resource} and submit the job again, "
            f"or have an administrator make its device plugin serve {_nodes(nodes)}."
        )
    return FitWords(why, advice, _describe(nodes))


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
        advice = f"Have the taint removed. Or, for another node, {REQUEUE}."
        return f"it is pinned to {_nodes(fit.nodes)}, and that node has {what}", advice
    why = f"{_nodes(fit.nodes)} {'has' if len(fit.nodes) == 1 else 'have'} {what}"
    if any(map(_UNTIL_IT_IS_SET_UP.search, taints)):
        return why, (
            "That taint should go once the node is set up, so do not tolerate it. If it stays, an "
            "administrator must check the DaemonSet that removes it."
        )
    for flavor in fit.flavors or ():
        if tolerated(fit.nodes, fit.placement.narrowed((), flavor.placement.tolerations)):
            why += f". ResourceFlavor {flavor.name} has come to tolerate that since the job was admitted"
            return why, f"To give its Pods that toleration, {REQUEUE}."
    advice = "If the job is meant for these nodes, add a toleration and submit it again."
    if fit.flavors != ():
        flavor_named = f"ResourceFlavor {fit.flavors[0].name}" if fit.flavors else "its flavor"
        advice += (
            f" An administrator can add it to the tolerations of {flavor_named}, "
            "for every job admitted from then on."
        )
    return why, advice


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


def _lacks_a_node(cluster: Cluster, pod: Pod) -> bool:
    """Whether another Pod of its job does."""
    return any(each.stage is Stage.UNSCHEDULABLE for each in cluster.pods_of(pod.links))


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
        advice.append("Have the Pods that bypass the queues stopped, or the quota lowered by what they use.")
    if not holders and (occupants := cluster.room.occupants(fit, _MOST_NAMED)).total:
        holders.append(_pods(occupants))
        if all(_lacks_a_node(cluster, pod) for pod in occupants.first):
            advice.append(
                "Those Pods' jobs have started only in part too, so they may never end. Stop or shrink one. "
                "An administrator can prevent this with waitForPodsReady or Topology-Aware Scheduling."
            )
    why += f". The rest is held by {', and by '.join(holders)}" * bool(holders)
    return why, " ".join(advice) or "It starts when Pods on those nodes end."
