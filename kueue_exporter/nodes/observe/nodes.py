"""What a job's nodes say, what adds nodes, and what sets its failing Pods apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from kueue_exporter.base.text import counted
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.failure import Blame
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event, Topic
from kueue_exporter.nodes.fit import Fit
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.observe import reading
from kueue_exporter.nodes.observe.pods import fails_on_the_node
from kueue_exporter.nodes.observe.reading import SECONDS_BETWEEN_RETRIES
from kueue_exporter.nodes.pods import Pod, Stage

_POOL_LABEL = "karpenter.sh/nodepool"
_NODE_CLASSES = ("EC2NodeClass", "AKSNodeClass", "GCENodeClass", "NodeClass")
_ADDS_NODES = ("NodeClaim", "NodePool", "ComputeClass", "Machine", *_NODE_CLASSES)
_AT_ITS_LIMIT = re.compile(
    r'limits[^;"]{0,40}?nodepool[ :=("]+(?:NodePool=)?([a-z0-9][\w.-]*)', re.IGNORECASE
)
_REMOVES_NODES = re.compile(r"Disrupt|Consolidat|Drain|Terminat")
_NOMINATED = re.compile(r"nodeclaim/([\w.-]+)")
_OF_DEVICES = re.compile(r"gpu|xid|nvlink|nvidia|ecc|neuron", re.IGNORECASE)
_MOST_OF_A_POOL = 5
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_MOST_ODD_NODES = 50


def observe_node(cluster: Cluster, node: Node, pod: Pod | None) -> Iterator[Observation]:
    """`pod` is the one that fails there. Without one, the node cannot take the job's Pods."""
    subject = Subject("Node", None, node.name)
    at_fault = pod is None or fails_on_the_node(pod)
    own_fault = pod is not None and pod.ending is not None and pod.ending.blame is Blame.JOB
    crashed = pod is not None and bool(pod.report.ending) and not own_fault
    uses_devices = pod is not None and any(is_accelerator(name) and n for name, n in pod.requests)
    of_devices = Depth.NODE if at_fault or (crashed and uses_devices) else Depth.ASIDE
    if node.lost:
        yield Observation(subject, "NotReady", node.message, node.not_ready_since, Depth.NODE)
    rejected = pod is None or (at_fault and pod.stage is not Stage.CREATING)
    yield from _of_devices(node, Depth.NODE if rejected else Depth.ASIDE, of_devices)
    for each in node.conditions:
        if not each.of_accelerators:
            depth = Depth.NODE if at_fault else Depth.ASIDE
            yield Observation(subject, each.type, each.message or each.reason, each.since, depth)
    since = pod.created if pod else cluster.now - SECONDS_BETWEEN_RETRIES
    for event in cluster.events_about("", "Node", node.name)[-5:]:
        if event.warning and event.last_seen >= since:
            depth = of_devices if _OF_DEVICES.search(f"{event.reason} {event.message}") else Depth.ASIDE
            if depth is Depth.ASIDE and at_fault and reading.recurs(event, cluster.now):
                depth = Depth.ASIDE if reading.is_noise(event) else Depth.PEERS
            if pod and "OOM" in event.reason and "137" in pod.report.ending and crashed:
                depth = Depth.NODE
            yield replace(reading.of_event(subject, event, depth, lasts=False), due=NEVER)


def observe_labels(node: Node) -> Iterator[Observation]:
    """Of one that lacks a device. The operators that set devices up report in labels."""
    for key, value in node.labels.items():
        if value.lower().endswith(("failed", "error")):
            advice = f"An administrator must check the operator that sets that label on node {node.name}."
            subject, message = Subject("Node", None, node.name), f"has the label {key}={value}"
            yield Observation(subject, "SetupFailed", message, 0, Depth.NODE, ours=True, advice=advice)


def observe_devices(node: Node, pod: Pod) -> Iterator[Observation]:
    """A Pod that has all of a node's accelerators has the faulty one too, though it may go on running."""
    if not any(item in pod.requests for item in node.capacity if item[1]):
        return
    for each in _of_devices(node, Depth.NODE, Depth.NODE):
        if each.reason == "DevicesLost" or each.since > pod.created:
            advice = f"{each.advice} The job may hang: if its log has stopped, submit it again."
            yield replace(each, due=each.since + reading.GRACE_SECONDS, advice=advice)


def _of_devices(node: Node, lost_depth: Depth, depth: Depth) -> Iterator[Observation]:
    subject, repair = (
        Subject("Node", None, node.name),
        f"An administrator must cordon and repair node {node.name}.",
    )
    for resource, lost in node.lost_devices.items():
        has = dict(node.capacity)[resource]
        offered, total = format_quantity(resource, has - lost), format_quantity(resource, has)
        message = f"offers only {offered} of its {total} {resource}"
        yield Observation(subject, "DevicesLost", message, 0, lost_depth, ours=True, advice=repair)
    for each in node.conditions:
        if each.of_accelerators:
            yield Observation(
                subject, each.type, each.message or each.reason, each.since, depth, advice=repair
            )
    for mark in node.gpu_fault_marks:
        yield Observation(subject, "GpuFault", f"has the {mark}", 0, depth, ours=True, advice=repair)


def observe_peers(failing: Sequence[Pod], running: Sequence[Pod]) -> Iterator[Observation]:
    bound = [pod for pod in failing if pod.node and not (pod.deleted or pod.disrupted)]
    if len({pod.node for pod in bound}) != 1:
        return
    first = bound[0]
    peers = [pod for pod in running if pod.requests == first.requests]
    if not peers or any(pod.node == first.node for pod in peers) or len(peers) + len(bound) < 3:
        return
    since = max(first.since, *(pod.since for pod in peers))
    message = (
        f"is the only one on which its Pods do not run, and {counted(len(peers), 'other')} run elsewhere"
    )
    # A node that lacks the image is always the slowest.
    due = since + 2 * PATIENCE_SECONDS
    yield Observation(
        Subject("Node", None, first.node), "OnlyThisNode", message, since, Depth.PEERS, due, ours=True
    )


class OddNodes:
    """A device that was dead at boot is not in a node's capacity, so only the node's like can show it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def observe(self, fit: Fit) -> Iterator[Observation]:
        """Those that are too small for the Pod for that reason."""
        if fit.degraded or fit.detail not in (
            Detail.NODES_FULL,
            Detail.NODES_FRAGMENTED,
            Detail.POD_TOO_LARGE,
        ):
            return
        asked = dict(fit.requests)
        for node, resource, has, usual in self._short_of_devices:
            too_small = resource in fit.short and has < asked.get(resource, 0) <= usual
            if too_small and self._cluster.room.labels.matching(fit.placement).has(node.name):
                message = (
                    f"has {format_quantity(resource, has)} {resource}, where other "
                    f"{node.labels[_INSTANCE_TYPE]} nodes have {format_quantity(resource, usual)}"
                )
                advice = (
                    f"An administrator must check the devices, driver and device plugin of node {node.name}."
                )
                subject = Subject("Node", None, node.name)
                yield Observation(subject, "FewerDevices", message, 0, Depth.NODE, ours=True, advice=advice)

    @cached_property
    def _short_of_devices(self) -> list[tuple[Node, str, int, int]]:
        by_type: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self._cluster.nodes.records():
            # A new node offers no device until its driver has been installed.
            settled = not node.lost and self._cluster.now - node.ready_since > PATIENCE_SECONDS
            if settled and _INSTANCE_TYPE in node.labels:
                by_type[node.labels[_INSTANCE_TYPE]].append(node)
        found = []
        for nodes in by_type.values():
            counts = Counter(item for node in nodes for item in node.capacity if item[1])
            if not counts:
                continue
            resource, usual = max(counts, key=lambda item: (counts[item], item))
            for node in nodes:
                has = dict(node.capacity).get(resource, 0)
                # Time slicing multiplies a node's devices, and MIG gives them other names.
                shared = (has and usual % has == 0) or any(n and r != resource for r, n in node.capacity)
                if has < usual and not shared:
                    found.append((node, resource, has, usual))
        return sorted(found, key=lambda each: each[0].name)[:_MOST_ODD_NODES]


class Supply:
    """What Karpenter's and other autoscalers' own objects say."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def observe(self, pod: Pod, could_use: Collection[Node]) -> Iterator[Observation]:
        said = self._cluster.latest_event_of(pod, (Topic.NODE_COMING, Topic.NO_NODE_COMING))
        message = said.message if said else ""
        for name in _AT_ITS_LIMIT.findall(message)[:3] if said else ():
            assert said
            yield self._at_its_limit(name, said)
        selector = dict(pod.unbound.placement.selector) if pod.unbound else {}
        pools = {labels.get(_POOL_LABEL) for labels in (selector, *(node.labels for node in could_use))}
        pools.update(name.rpartition("-")[0] for name in _NOMINATED.findall(message))
        pools.discard(None)
        tied = sorted({*filter(None, pools), *selector.values()})
        yield from (each for name in tied for each in self._by_pool.get(name, ()))
        for each in self._of_no_pool if pools else self._abnormal[:_MOST_OF_A_POOL]:
            # Nothing says that it would have made this Pod's node.
            if _pool_of(each.object) not in tied:
                yield replace(each, depth=Depth.PEERS, due=NEVER)

    @cached_property
    def _by_pool(self) -> dict[str, list[Observation]]:
        found: dict[str, list[Observation]] = {}
        for each in self._abnormal:
            found.setdefault(_pool_of(each.object), []).append(each)
        return {pool: each[:_MOST_OF_A_POOL] for pool, each in found.items()}

    @cached_property
    def _of_no_pool(self) -> list[Observation]:
        return [
            each for each in self._abnormal if not each.object.kind.startswith(("NodePool", "NodeClaim"))
        ][:_MOST_OF_A_POOL]

    def _at_its_limit(self, name: str, said: Event) -> Observation:
        pool = self._cluster.related("", "NodePool", name)
        sums = (
            ", ".join(f"{used} of {limit} {resource}" for resource, used, limit in pool.limits)
            if pool
            else ""
        )
        return Observation(
            Subject("NodePool", None, name),
            "LimitsReached",
            "has reached its limits" + f" ({sums})" * bool(sums) + ", so it adds no node",
            said.first_seen,
            Depth.SUPPLY,
            said.first_seen + PATIENCE_SECONDS,
            ours=True,
            advice=f"An administrator can raise the limits of NodePool {name}, or lower the quota to match.",
        )

    @cached_property
    def _abnormal(self) -> list[Observation]:
        cluster, found = self._cluster, []
        for kind in reversed(_ADDS_NODES):
            for related in cluster.related_of_kind(kind):
                young = cluster.now - related.created < PATIENCE_SECONDS
                status = reading.of_status(related, Depth.SUPPLY)
                found += [each for each in status if each.due != NEVER or not young]
        for event in cluster.events.records():
            of_autoscaler = event.kind == "ConfigMap" and event.reason.startswith(
                ("ScaleUp", "FailedToScaleUp")
            )
            recent = cluster.now - event.last_seen < SECONDS_BETWEEN_RETRIES
            adds = of_autoscaler or (event.kind in _ADDS_NODES and not _REMOVES_NODES.search(event.reason))
            if adds and recent and reading.is_abnormal(event):
                subject = Subject(event.kind, None, event.name)
                found.append(reading.of_event(subject, event, Depth.SUPPLY, lasts=False))
        return sorted(found, key=lambda each: (each.due, str(each.object), each.reason))


def _pool_of(subject: Subject) -> str:
    return subject.name.rpartition("-")[0] if subject.kind == "NodeClaim" else subject.name
