"""Why a Workload does not fit its topology. Kueue's message is the same for a busy rack and a small one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from kueue_exporter.base.text import counted, shell_command, some_of
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Amounts, Job
from kueue_exporter.nodes.api import PodSpec
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.nodes import Node, NodeState
from kueue_exporter.nodes.placement import HOSTNAME, Placement, placement_of
from kueue_exporter.nodes.requests import pod_request
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.workload.flavor_messages import maximums

_NO_ROOM = re.compile("allows? to fit|no topology domains")
_REQUEST, _POD = msgspec.json.Decoder(api.TopologyRequest), msgspec.json.Decoder(PodSpec)
_BEST_FIRST = (Attention.WAITING, Attention.UNKNOWN, Attention.ACTION_NEEDED)
# Where a template has no request for these, the totals show the one that a limit or a LimitRange gave it.
_DEFAULTED = ("cpu", "memory", "ephemeral-storage")
# A domain is the values of its levels, from the widest.
_Domain = tuple[str, ...]


class TopologyFit(NamedTuple):
    """What the Nodes say of a Workload that did not fit its topology."""

    detail: Detail
    attention: Attention
    explanation: Explanation


class _Gang(NamedTuple):
    """Pods that must be placed together."""

    size: int
    # What one of them takes up on a node.
    pod: Amounts
    # What they need quota for, which decides their flavor. Transformations and DRA give that other names.
    quota_resources: frozenset[str]
    placement: Placement
    request: api.TopologyRequest


class _Room(NamedTuple):
    """How many of a gang's Pods the largest domain holds when it is empty."""

    on_usable_nodes: int
    on_all_nodes: int
    # The flavor's nodes that Kueue ignores, and the labels that they lack.
    unlabelled: list[Node]
    missing_labels: list[str]
    on_unlabelled_nodes: int


class Topologies:
    def __init__(
        self, cluster: Cluster, levels: Objects[tuple[str, ...]], flavors: Objects[Flavor], queues: Queues
    ) -> None:
        self._cluster, self._levels, self._flavors, self._queues = cluster, levels, flavors, queues
        self._rooms: dict[tuple[Flavor, _Gang], _Room] = {}

    def place(self, job: Job, cluster_queue: str) -> TopologyFit | None:
        """None where the Nodes cannot be seen, or do not settle it."""
        message = job.diagnosis.evidence.message or ""
        known = self._cluster.sees_every_node and self._flavors.up and self._levels.up
        # A control plane with no Node at all, as a MultiKueue manager may be, says nothing of sizes.
        known = known and bool(self._cluster.nodes.records())
        if not (known and (_NO_ROOM.search(message) or job.diagnosis.bypassed)):
            return None
        too_little_quota = {flavor for flavor, _, _ in maximums(message)}
        verdicts = []
        for gang in _gangs(job):
            choices = [
                self._judge(gang, flavor, levels)
                for flavor, levels in self._flavors_for(gang, cluster_queue)
                if flavor.name not in too_little_quota
            ]
            if not choices:
                return None
            verdicts.append(min(choices, key=_rank))
        worst = max(verdicts, key=_rank, default=None)
        # It may yet start in a flavor whose quota is in use.
        elsewhere = "insufficient unused quota" in message
        return None if worst and elsewhere and worst.detail is not Detail.TOPOLOGY_BUSY else worst

    def _flavors_for(self, gang: _Gang, cluster_queue: str) -> Iterator[tuple[Flavor, tuple[str, ...]]]:
        queue, asked = self._queues.cluster.get(cluster_queue), gang.quota_resources
        names = sorted({each.flavor for each in queue.quotas if each.resource in asked}) if queue else []
        for flavor in filter(None, map(self._flavors.get, names)):
            levels, request = self._levels.get(flavor.topology), gang.request
            wanted = {request.required, request.preferred, request.pod_set_slice_required_topology} - {""}
            if levels and wanted <= set(levels) and not _in_flavor(gang, flavor).untolerated(flavor.taints):
                yield flavor, levels

    def _judge(self, gang: _Gang, flavor: Flavor, levels: tuple[str, ...]) -> TopologyFit:
        any_size = gang._replace(size=0)
        if (flavor, any_size) not in self._rooms:
            self._rooms[flavor, any_size] = self._measure(gang, flavor, levels)
        return _verdict(gang, flavor, self._rooms[flavor, any_size], self._cluster.may_scale_up)

    def _measure(self, gang: _Gang, flavor: Flavor, levels: tuple[str, ...]) -> _Room:
        candidates = self._cluster.room.candidates(flavor.placement)
        # Kueue looks at a node's own labels and taints only where the node is the lowest level.
        by_node = levels[-1] == HOSTNAME
        placement = _in_flavor(gang, flavor) if by_node else flavor.placement
        labelled: list[Node] = []
        unlabelled: list[Node] = []
        for node in candidates:
            if placement.matches(node.name, node.labels) and not (
                by_node and placement.untolerated(node.taints)
            ):
                (labelled if all(level in node.labels for level in levels) else unlabelled).append(node)
        usable = [node for node in labelled if node.state is NodeState.USABLE]
        return _Room(
            self._largest_domain(gang, usable, levels),
            self._largest_domain(gang, labelled, levels),
            unlabelled,
            [level for level in levels if any(level not in node.labels for node in unlabelled)],
            sum(self._pods_that_fit(gang.pod, [node]) for node in unlabelled),
        )

    def _largest_domain(self, gang: _Gang, nodes: Iterable[Node], levels: tuple[str, ...]) -> int:
        leaves: defaultdict[_Domain, list[Node]] = defaultdict(list)
        for node in nodes:
            leaves[tuple(node.labels[level] for level in levels)].append(node)
        room = {leaf: self._pods_that_fit(gang.pod, within) for leaf, within in leaves.items()}
        if (level := gang.request.pod_set_slice_required_topology) and (
            size := gang.request.pod_set_slice_size
        ) > 0:
            room = {domain: pods - pods % size for domain, pods in _sums(room, levels, level).items()}
        return max(_sums(room, levels, gang.request.required).values(), default=0)

    def _pods_that_fit(self, pod: Amounts, nodes: Sequence[Node]) -> int:
        free: Counter[str] = Counter()
        for node in nodes:
            free.update({name: node.allocatable.get(name, 0) for name, _ in pod})
            for resident in self._cluster.room.pods_on(node.name):
                if resident.owner_kind in ("DaemonSet", "Node"):
                    free.subtract(dict(resident.requests, pods=MILLI))
        return max(min(free[name] // amount for name, amount in pod), 0)


def _rank(fit: TopologyFit) -> int:
    return _BEST_FIRST.index(fit.attention)


def _in_flavor(gang: _Gang, flavor: Flavor) -> Placement:
    return gang.placement.narrowed(flavor.placement.selector, flavor.placement.tolerations)


def _sums(room: dict[_Domain, int], levels: tuple[str, ...], level: str) -> Counter[_Domain]:
    """By the domains of a level. Without one, the whole flavor is a single domain."""
    depth = levels.index(level) + 1 if level else 0
    sums: Counter[_Domain] = Counter()
    for domain, pods in room.items():
        sums[domain[:depth]] += pods
    return sums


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
            f"Kueue ignores {counted(len(room.unlabelled), 'node')} of flavor {flavor.name} without "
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
