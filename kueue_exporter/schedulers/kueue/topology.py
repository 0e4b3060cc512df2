"""Why a Workload does not fit its topology. Kueue's message is the same for a busy rack and a small one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kueue_exporter.base.text import counted, shell_command, some_of
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.findings import Explanation, Subject
from kueue_exporter.model.job import Amounts, Job
from kueue_exporter.nodes.api import PodSpec
from kueue_exporter.nodes.capacity import Capacity
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import GivenFlavor, pods_that_fit, tolerated
from kueue_exporter.nodes.fit_advice import REPAIR_DEVICES, FitWords, amount_of, describe_fit, lost_devices
from kueue_exporter.nodes.node_sets import NodeSet
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.placement import HOSTNAME, Placement, Toleration, placement_of
from kueue_exporter.nodes.requests import pod_request
from kueue_exporter.nodes.room import Levels, is_daemon
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.topology_packing import Demand, cannot_fit_together, fit_together
from kueue_exporter.schedulers.kueue.workload.flavor_messages import maximums

_NO_ROOM = re.compile("allows? to fit|no topology domains")
_REQUEST, _POD = msgspec.json.Decoder(api.TopologyRequest), msgspec.json.Decoder(PodSpec)
_BEST_FIRST = (Attention.WAITING, Attention.UNKNOWN, Attention.ACTION_NEEDED)
# Where a template has no request for these, the totals show the one that a limit or a LimitRange gave it.
_DEFAULTED = ("cpu", "memory", "ephemeral-storage")


class TopologyFit(NamedTuple):
    """What the Nodes say of a Workload that did not fit its topology."""

    detail: Detail
    attention: Attention
    explanation: Explanation
    # The Node or ResourceFlavor that is at fault, where the job is not.
    culprit: Subject | None = None


class _Gang(NamedTuple):
    """Pods that must be placed together."""

    size: int
    # What one of them takes up on a node.
    pod: Amounts
    # What they need quota for, which decides their flavor. Transformations and DRA give that other names.
    quota_resources: frozenset[str]
    placement: Placement
    request: api.TopologyRequest


# Each pod set, with the flavors that it may get and their levels.
_Options = list[tuple[_Gang, list[tuple[Flavor, Levels]]]]


class _Room(NamedTuple):
    """How many of a gang's Pods the largest domain holds when it is empty."""

    on_usable_nodes: int
    on_all_nodes: int
    # How many of the flavor's nodes Kueue ignores, and the labels that they lack.
    unlabelled: int
    missing_labels: list[str]
    on_unlabelled_nodes: int


class Topologies:
    def __init__(
        self, cluster: Cluster, levels: Objects[tuple[str, ...]], flavors: Objects[Flavor], queues: Queues
    ) -> None:
        self._cluster, self._levels, self._flavors, self._queues = cluster, levels, flavors, queues
        self._pooled: dict[tuple[NodeSet, Levels, bool], Capacity] = {}

    def place(self, job: Job, cluster_queue: str) -> TopologyFit | None:
        """None where the Nodes cannot be seen, or do not settle it."""
        message = job.diagnosis.evidence.message or ""
        known = self._cluster.sees_every_node and self._flavors.up and self._levels.up
        # A control plane with no Node at all, as a MultiKueue manager may be, says nothing of sizes.
        known = known and bool(self._cluster.nodes.records())
        if not (known and (_NO_ROOM.search(message) or job.diagnosis.bypassed)):
            return None
        too_little_quota = {flavor for flavor, _, _ in maximums(message)}
        verdicts, options = [], []
        for gang in _gangs(job):
            flavors = [
                (flavor, levels)
                for flavor, levels in self._flavors_for(gang, cluster_queue)
                if flavor.name not in too_little_quota
            ]
            if not flavors:
                return None
            verdicts.append(min((self._judge(gang, *each) for each in flavors), key=_rank))
            options.append((gang, flavors))
        worst = max(verdicts, key=_rank, default=None)
        if worst and worst.detail is Detail.TOPOLOGY_BUSY and len(options) > 1:
            worst = self._judge_together(options, worst)
        # It may yet start in a flavor whose quota is in use.
        elsewhere = "insufficient unused quota" in message
        return None if worst and elsewhere and worst.detail is not Detail.TOPOLOGY_BUSY else worst

    def room_in_a_domain(
        self, flavor: Flavor, pod: Amounts, placement: Placement, request: api.TopologyRequest, now: bool
    ) -> int:
        """How many such Pods the largest domain takes: beside those that run `now`, or else when empty."""
        gang, levels = _Gang(1, pod, frozenset(), placement, request), self._levels.get(flavor.topology) or ()
        nodes = self._nodes_for(gang, flavor, levels) & self._cluster.room.labels.with_keys(levels)
        if not now:
            return self._largest_domain(gang, nodes, levels)
        nodes = nodes.of_kinds(lambda node: node.state is NodeState.USABLE)
        free = (
            self._cluster.room.free if levels[-1] == HOSTNAME else self._by_lowest_level(nodes, levels, now)
        )
        return self._largest_of(free, gang, nodes, levels)

    def _flavors_for(self, gang: _Gang, cluster_queue: str) -> Iterator[tuple[Flavor, tuple[str, ...]]]:
        queue, asked = self._queues.cluster.get(cluster_queue), gang.quota_resources
        names = sorted({each.flavor for each in queue.quotas if each.resource in asked}) if queue else []
        for flavor in filter(None, map(self._flavors.get, names)):
            levels, request = self._levels.get(flavor.topology), gang.request
            wanted = {request.required, request.preferred, request.pod_set_slice_required_topology} - {""}
            if levels and wanted <= set(levels) and not _in_flavor(gang, flavor).untolerated(flavor.taints):
                yield flavor, levels

    def _judge(self, gang: _Gang, flavor: Flavor, levels: tuple[str, ...]) -> TopologyFit:
        room = self._measure(gang, flavor, levels)
        fit = _verdict(gang, flavor, room, self._cluster.may_scale_up)
        too_small = fit.detail is Detail.TOPOLOGY_TOO_SMALL and room.on_all_nodes < gang.size
        words = self._why_too_small(gang, flavor, levels, room.on_all_nodes) if too_small else None
        if words is None:
            return fit
        labels, degraded = self._cluster.room.labels, self._cluster.room.degraded
        of_flavor = labels.matching(flavor.placement)
        if words.advice.endswith(REPAIR_DEVICES):
            node = (labels.matching(_in_flavor(gang, flavor)) & degraded) or degraded
            # As for a node that is cordoned.
            fit = fit._replace(attention=Attention.UNKNOWN, culprit=Subject("Node", None, node.first.name))
        elif not of_flavor:
            fit = fit._replace(culprit=Subject("ResourceFlavor", None, flavor.name))
        summary, _, commands = fit.explanation
        summary = f"{summary.removesuffix('.')}: {words.why}."
        return fit._replace(explanation=Explanation(summary, words.advice, words.commands or commands))

    def _judge_together(self, options: _Options, busy: TopologyFit) -> TopologyFit | None:
        """Each pod set fits alone. None where neither a placement nor a proof of the opposite is found."""
        labels = self._cluster.room.labels
        usable = [[self._demand(gang, *each, usable=True) for each in flavors] for gang, flavors in options]
        if fit_together(labels, usable):
            return busy
        if len({flavor.name for _, flavors in options for flavor, _ in flavors}) > 1:
            return None
        demands = [self._demand(gang, *flavors[0], usable=False) for gang, flavors in options]
        if not cannot_fit_together(labels, demands):
            return None
        pods, flavor = counted(sum(each.size for each in demands), "Pod"), options[0][1][0][0]
        explanation = Explanation(
            f"Needs room for {pods} in flavor {flavor.name}. "
            "Even with no job running, its pod sets fit only one at a time.",
            "Ask for fewer or smaller Pods, or have nodes added.",
            busy.explanation.commands,
        )
        attention = Attention.UNKNOWN if self._cluster.may_scale_up else Attention.ACTION_NEEDED
        return TopologyFit(Detail.TOPOLOGY_TOO_SMALL, attention, explanation)

    def _demand(self, gang: _Gang, flavor: Flavor, levels: Levels, usable: bool) -> Demand:
        room, request = self._cluster.room, gang.request
        nodes = self._nodes_for(gang, flavor, levels) & room.labels.with_keys(levels)
        if usable:
            nodes = nodes.of_kinds(lambda node: node.state is NodeState.USABLE)
        capacity = room.for_jobs if levels[-1] == HOSTNAME else self._by_lowest_level(nodes, levels)
        slices = _down_to(request.pod_set_slice_required_topology, levels), max(request.pod_set_slice_size, 1)
        required = _down_to(request.required, levels)
        return Demand(gang.size, gang.pod, nodes, capacity, request.pod_set_group_name, required, *slices)

    def _why_too_small(self, gang: _Gang, flavor: Flavor, levels: Levels, holds: int) -> FitWords | None:
        """Unless it simply has too few nodes."""
        room, placement = self._cluster.room, _in_flavor(gang, flavor)
        if levels[-1] != HOSTNAME:
            placement = flavor.placement.narrowed((), [Toleration(operator="Exists")])
        one = room.when_empty(placement, tuple(item for item in gang.pod if item[0] != "pods"))
        if not holds and one.detail:
            given = GivenFlavor(flavor.name, flavor.placement, flavor.edited)
            words = describe_fit(self._cluster, replace(one, flavors=(given,), admitted=False))
            return words._replace(why=re.sub("^it ", "each Pod ", words.why))
        if levels[-1] != HOSTNAME:
            return None
        nodes = tolerated(room.labels.matching(placement), placement) & room.labels.with_keys(levels)

        def would_fit(capacity: Capacity) -> bool:
            return self._largest_of(capacity, gang, nodes, levels) >= gang.size

        if (degraded := nodes & room.degraded) and would_fit(room.for_jobs_if_repaired):
            return FitWords(lost_devices(degraded), f"The job is right as it is. {REPAIR_DEVICES}", ())
        if would_fit(room.allocatable):
            return self._beside_daemons(gang, nodes)
        return None

    def _beside_daemons(self, gang: _Gang, nodes: NodeSet) -> FitWords | None:
        room = self._cluster.room
        for count, alike in room.allocatable.pods_per_node(nodes, gang.pod):
            for resource, amount in gang.pod:
                left = room.for_jobs.of(resource)
                if short := alike - left.at_least(amount * count):
                    most, where = left.most(short), counted(len(short), "node")
                    why = f"DaemonSets leave at most {amount_of(resource, most)} on {where}"
                    advice = f"Ask for at most {amount_of(resource, most // count)} in each Pod."
                    return FitWords(why, advice, ())
        return None

    def _nodes_for(self, gang: _Gang, flavor: Flavor, levels: Levels) -> NodeSet:
        labels = self._cluster.room.labels
        # Kueue looks at a node's own labels and taints only where the node is the lowest level.
        if levels[-1] == HOSTNAME:
            placement = _in_flavor(gang, flavor)
            return tolerated(labels.matching(placement), placement)
        return labels.matching(flavor.placement)

    def _measure(self, gang: _Gang, flavor: Flavor, levels: Levels) -> _Room:
        labels, nodes = self._cluster.room.labels, self._nodes_for(gang, flavor, levels)
        labelled = nodes & labels.with_keys(levels)
        unlabelled = nodes - labelled
        usable = labelled.of_kinds(lambda node: node.state is NodeState.USABLE)
        on_usable = self._largest_domain(gang, usable, levels)
        return _Room(
            on_usable,
            on_usable if usable == labelled else self._largest_domain(gang, labelled, levels),
            len(unlabelled),
            [level for level in levels if unlabelled and unlabelled - labels.with_keys([level])],
            pods_that_fit(unlabelled, gang.pod, self._cluster.room.for_jobs) if unlabelled else 0,
        )

    def _largest_domain(self, gang: _Gang, nodes: NodeSet, levels: Levels) -> int:
        by_node = levels[-1] == HOSTNAME
        capacity = self._cluster.room.for_jobs if by_node else self._by_lowest_level(nodes, levels)
        return self._largest_of(capacity, gang, nodes, levels)

    def _largest_of(self, capacity: Capacity, gang: _Gang, nodes: NodeSet, levels: Levels) -> int:
        per_node, request = capacity.pods_per_node(nodes, gang.pod), gang.request
        required = _down_to(request.required, levels)
        slices, size = _down_to(request.pod_set_slice_required_topology, levels), request.pod_set_slice_size
        if slices and size > 0:
            return self._cluster.room.largest_domain(per_node, required[: len(slices)], slices, size)
        return self._cluster.room.largest_domain(per_node, required)

    def _by_lowest_level(self, nodes: NodeSet, levels: Levels, now: bool = False) -> Capacity:
        """Kueue adds up the nodes of a lowest domain. Here the first of them stands for all."""
        if (nodes, levels, now) not in self._pooled:
            room = self._cluster.room
            sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
            for domain in room.labels.domains(nodes, levels):
                for node in domain:
                    left = room.left_on(node, node.allocatable, lambda pod: now or is_daemon(pod))
                    sums[domain.first.name].update(left)
            self._pooled[nodes, levels, now] = Capacity(room.nodes, lambda node: sums.get(node.name, {}))
        return self._pooled[nodes, levels, now]


def _rank(fit: TopologyFit) -> int:
    return _BEST_FIRST.index(fit.attention)


def _in_flavor(gang: _Gang, flavor: Flavor) -> Placement:
    return gang.placement.narrowed(flavor.placement.selector, flavor.placement.tolerations)


def _down_to(level: str, levels: Levels) -> Levels:
    """Without a level, the whole flavor is a single domain."""
    return levels[: levels.index(level) + 1] if level else ()


def _gangs(job: Job) -> list[_Gang]:
    """Each pod set alone, so that what does not fit here cannot fit at all."""
    if len(job.constraints) != len(job.ask.minimums):
        return []
    gangs = []
    for minimum, (request, pod) in zip(job.ask.minimums, job.constraints, strict=True):
        try:
            wishes, spec = decode_leniently(request, _REQUEST), decode_leniently(pod, _POD)
            placement = placement_of(spec)
        except UNDECODABLE:
            return []
        quota = dict(minimum)
        size = quota["pods"] // MILLI
        defaults = {name: quota[name] // size for name in _DEFAULTED if name in quota}
        each = defaults | dict(pod_request(spec)) | {"pods": MILLI}
        taken = tuple(item for item in each.items() if item[1])
        gangs.append(_Gang(size, taken, frozenset(name for name in quota if quota[name]), placement, wishes))
    return gangs


def _verdict(gang: _Gang, flavor: Flavor, room: _Room, may_scale_up: bool) -> TopologyFit:
    level, pods = gang.request.required, counted(gang.size, "Pod")
    where = f"one {level} of flavor {flavor.name}" if level else f"the nodes of flavor {flavor.name}"
    template = "kubectl get nodes" + " -l {selector}" * bool(flavor.placement.selector)
    labels = ",".join(room.missing_labels) or level
    commands = shell_command(
        template + " -L {labels}" * bool(labels), selector=flavor.placement.label_selector, labels=labels
    )

    def fit(detail: Detail, attention: Attention, summary: str, advice: str) -> TopologyFit:
        return TopologyFit(detail, attention, Explanation(summary, advice, commands))

    if room.on_usable_nodes >= gang.size:
        return fit(
            Detail.TOPOLOGY_BUSY,
            Attention.WAITING,
            f"Waits for room for {pods} in {where}. The nodes are large enough, and in use.",
            "It starts when the jobs on those nodes end.",
        )
    if room.on_all_nodes >= gang.size:
        return fit(
            Detail.TOPOLOGY_TOO_SMALL,
            Attention.UNKNOWN,
            f"Needs room for {pods} in {where}, which takes nodes that are cordoned or not Ready.",
            "It can start once those nodes are back.",
        )
    if room.unlabelled and room.on_all_nodes + room.on_unlabelled_nodes >= gang.size:
        return fit(
            Detail.TOPOLOGY_LABELS_MISSING,
            Attention.ACTION_NEEDED,
            f"Kueue ignores {counted(room.unlabelled, 'node')} of flavor {flavor.name} without "
            f"the label {some_of(room.missing_labels)}, a level of Topology {flavor.topology}.",
            "An administrator must give the flavor's nodes a label for every level of the Topology.",
        )
    wider = ", or use podset-preferred-topology in place of podset-required-topology"
    return fit(
        Detail.TOPOLOGY_TOO_SMALL,
        Attention.UNKNOWN if may_scale_up else Attention.ACTION_NEEDED,
        f"Needs room for {pods} in {where}. Even with no job running there is room for {room.on_all_nodes}.",
        f"Ask for fewer or smaller Pods{wider * bool(level and room.on_all_nodes)}, or have nodes added.",
    )
