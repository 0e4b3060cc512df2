"""The stage that finds the nodes that are at fault."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command, some_of
from kueue_exporter.base.times import format_time
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.failure import FailureReason
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject
from kueue_exporter.model.mentions import job_name, quoted
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.node_log import ADMISSION_ERROR, FLAPPING_SECONDS, HOUR, Loss, NodeLog, Rejection
from kueue_exporter.nodes.nodes import CORDON, Node
from kueue_exporter.nodes.peers import Excess
from kueue_exporter.nodes.pods import Stage

_FEWEST_REJECTIONS = _FEWEST_RETURNS = 3
_JOBS_NAMED = 3
# The kubelet says this too of a Pod that names its node, and so has passed no scheduler.
_NO_DEVICE_FREE = "requested number of devices unavailable"
_STARTED = (Stage.RUNNING, Stage.SUCCEEDED)


class NodeFault(StrEnum):
    REJECTS_PODS = auto()
    FAILS_JOBS = auto()
    FLAPPING = auto()
    DEVICES_LOST = auto()
    GPU_FAULT = auto()


_OF_ACCELERATORS = (NodeFault.DEVICES_LOST, NodeFault.GPU_FAULT)
_CHECK_DEVICES = "Read its device plugin's log and dmesg, then reset the GPU, reboot or replace it."
_ADVICE = {
    NodeFault.REJECTS_PODS: "Read the logs of its kubelet and device plugin, then reboot or replace it.",
    NodeFault.FAILS_JOBS: "Test its GPUs, network and disks before it takes jobs again.",
    NodeFault.FLAPPING: "Read its kubelet's log, and check its network and memory.",
    NodeFault.DEVICES_LOST: _CHECK_DEVICES,
    NodeFault.GPU_FAULT: _CHECK_DEVICES,
}


class Evidence(NamedTuple):
    # It follows "it".
    clause: str
    since: float | None = None


@dataclass(frozen=True)
class BadNode:
    name: str
    faults: Mapping[NodeFault, Evidence]
    cordoned: bool
    # Oldest first.
    losses: Sequence[Loss]

    @property
    def since(self) -> float | None:
        return min((each.since for each in self.faults.values() if each.since), default=None)

    @property
    def lost_hours(self) -> float:
        return sum(loss.device_seconds for loss in self.losses) / HOUR

    def explain(self) -> Explanation:
        first, *others = (evidence.clause for evidence in self.faults.values())
        sentences = [f"Node {self.name} {first}.", *(f"It {clause}." for clause in others)]
        if self.losses:
            latest = ", ".join(
                job_name(each.namespace, each.name) for each in self.losses[::-1][:_JOBS_NAMED]
            )
            sentences.append(
                f"{counted(len(self.losses), 'job')} failed there, losing {self.lost_hours:,.1f} GPU-hours. "
                f"The latest: {latest}."
            )
        again = " Jobs that failed there can be submitted again." if self.losses else ""
        step = "It is cordoned." if self.cordoned else "An administrator must cordon it."
        commands = () if self.cordoned else shell_command("kubectl cordon {node}", node=self.name)
        return Explanation(
            " ".join(sentences),
            f"{step} {_ADVICE[next(iter(self.faults))]}{again}",
            commands + shell_command("kubectl describe node {node}", node=self.name),
        )


def find_bad_nodes(cluster: Cluster, log: NodeLog, now: float) -> dict[str, BadNode]:
    flapping = {name: times for name, times in log.returns.items() if len(times) >= _FEWEST_RETURNS}
    # Then the fault is the network's or the control plane's.
    if len(flapping) > max(_FEWEST_RETURNS, len(log.nodes) / 2):
        flapping = {}
    rejecting = _rejecting(cluster, log.rejections, now)
    found = {}
    for name in sorted({*log.nodes, *rejecting, *log.excesses}):
        node, faults = log.nodes.get(name), {}
        if name in rejecting:
            faults[NodeFault.REJECTS_PODS] = _of_rejections(rejecting[name])
        if name in log.excesses:
            faults[NodeFault.FAILS_JOBS] = _of_excess(log.excesses[name])
        if name in flapping:
            times = f"{len(flapping[name])} times in {FLAPPING_SECONDS // HOUR} hours"
            faults[NodeFault.FLAPPING] = Evidence(
                f"has gone NotReady and come back {times}", flapping[name][0]
            )
        # What a node that is down last said of its devices is not why it is down.
        if node and not node.lost:
            faults.update(_of_accelerators(node))
        if faults and not cluster.nodes.lacks(name):
            cordoned = node is not None and CORDON in node.state_taints
            found[name] = BadNode(name, faults, cordoned, _lost_to(faults, log.losses.get(name, ())))
    return found


def node_findings(cluster: Cluster, bad: Mapping[str, BadNode]) -> Iterator[Finding]:
    """One incident for each node, though it may raise two alerts."""
    readable = [each for each in (cluster.nodes, cluster.pods) if each.listed and not each.declined]
    for name, node in bad.items():
        subject, explanation = Subject("Node", None, name), node.explain()
        of_devices = [node.faults[fault] for fault in _OF_ACCELERATORS if fault in node.faults]
        fails_jobs = len(of_devices) < len(node.faults)
        if fails_jobs:
            trouble = Trouble.NODE_FAILING_JOBS
            # Once cordoned it fails no more of them.
            series = () if node.cordoned else (Series(trouble, name=name),)
            yield Finding(trouble, subject, explanation, node.since, series=series, sources=tuple(readable))
        if of_devices:
            trouble = Trouble.NODE_ACCELERATORS_UNHEALTHY
            yield Finding(
                trouble,
                subject,
                explanation,
                min((each.since for each in of_devices if each.since), default=None),
                series=(Series(trouble, name=name),),
                sources=(cluster.nodes,),
                part_of=subject if fails_jobs else None,
            )


def _rejecting(
    cluster: Cluster, rejections: Mapping[str, Sequence[Rejection]], now: float
) -> dict[str, Sequence[Rejection]]:
    found = {name: each for name, each in rejections.items() if _are_too_many(each)}
    # After a quiet hour, a Pod that has started there since shows that it is over.
    quiet = {name: each[-1].at for name, each in found.items() if now - each[-1].at > HOUR}
    for pod in cluster.pods.records() if quiet else ():
        if pod.marked and pod.stage in _STARTED and pod.created > quiet.get(pod.node, now):
            found.pop(pod.node, None)
    return found


def _are_too_many(rejections: Sequence[Rejection]) -> bool:
    """Within an hour. Anyone can have Pods rejected for want of room, so that takes several namespaces."""
    for first, last in zip(rejections, rejections[_FEWEST_REJECTIONS - 1 :], strict=False):
        if last.at - first.at <= HOUR:
            errors = sum(
                each.reason == ADMISSION_ERROR and _NO_DEVICE_FREE not in each.message for each in rejections
            )
            return errors >= _FEWEST_REJECTIONS or len({each.namespace for each in rejections}) > 1
    return False


def _of_rejections(rejections: Sequence[Rejection]) -> Evidence:
    reasons = some_of({each.reason for each in rejections if each.reason}, 3)
    message = next((each.message for each in reversed(rejections) if each.message), "").rstrip(".")
    clause = f"has rejected {counted(len(rejections), 'Pod')}, the last at {format_time(rejections[-1].at)}"
    clause += f" ({reasons})" if reasons else ""
    return Evidence(clause + (f": {quoted(message)}" if message else ""), rejections[0].at)


def _of_excess(excess: Excess) -> Evidence:
    return Evidence(
        f"is where {excess.failures} of the {excess.jobs} jobs that ran on it failed first, "
        f"in {counted(excess.namespaces, 'namespace')}. Going by those namespaces' jobs on other nodes, "
        f"{excess.expected:.1f} would have",
        excess.since,
    )


def _of_accelerators(node: Node) -> Iterator[tuple[NodeFault, Evidence]]:
    if lost := node.lost_devices:
        amounts = (
            f"{(has - lost[name]) // MILLI} of its {has // MILLI} {name}"
            for name, has in node.capacity
            if name in lost
        )
        yield NodeFault.DEVICES_LOST, Evidence(f"offers only {' and '.join(amounts)}: the rest are unhealthy")
    elif node.capacity and not any(has for _, has in node.capacity):
        # Five minutes after a device plugin has gone, the kubelet sets the capacity to 0 too.
        count = node.labels.get("nvidia.com/gpu.count", "")
        if count.isdecimal() and count.strip("0"):
            yield (
                NodeFault.DEVICES_LOST,
                Evidence(f"offers none of its {count} GPUs: no device plugin reports them"),
            )
    conditions = [each for each in node.conditions if each.of_accelerators]
    if conditions or node.gpu_fault_marks:
        said = [
            f"{each.type}={each.status}"
            + (f" ({quoted(why)})" if (why := each.message.rstrip(".") or each.reason) else "")
            for each in conditions
        ]
        since = min((each.since for each in conditions if each.since), default=None)
        yield (
            NodeFault.GPU_FAULT,
            Evidence(f"reports a GPU fault: {some_of([*said, *node.gpu_fault_marks], 3)}", since),
        )


def _lost_to(faults: Mapping[NodeFault, Evidence], losses: Sequence[Loss]) -> Sequence[Loss]:
    """Jobs crash on any node, so only those count that failed in the fault's own way, or since it began."""
    reasons = {FailureReason.DEVICE_UNHEALTHY, FailureReason.NODE_REJECTED}
    if NodeFault.FLAPPING in faults:
        reasons.add(FailureReason.NODE_LOST)
    starts = (faults[fault].since for fault in (NodeFault.FAILS_JOBS, NodeFault.GPU_FAULT) if fault in faults)
    since = min(filter(None, starts), default=math.inf)
    return [loss for loss in losses if loss.reason in reasons or loss.at >= since]
