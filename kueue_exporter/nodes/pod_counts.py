"""How many of a job's Pods run, and what the first few of the others say."""

from collections.abc import Sequence

from kueue_exporter.model.findings import Pods, WaitingPod
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.pods import Pod, Stage

_PODS_LISTED = 5


def count_pods(cluster: Cluster, links: Sequence[Link], expected: int, fault: Fault | None) -> Pods:
    """The Pod that `fault` names comes first."""
    present = [pod for pod in cluster.pods_of(links) if not pod.ended]
    named = fault.pod.name if fault and fault.pod else None
    stopped = [(pod, why) for pod in present if (why := _why_not_running(cluster, pod))]
    stopped.sort(key=lambda each: (each[0].name != named, each[0].name))
    listed = (WaitingPod(pod.name, pod.node or None, *why) for pod, why in stopped[:_PODS_LISTED])
    return Pods(expected, len(present) - len(stopped), tuple(listed))


def running_since(cluster: Cluster, links: Sequence[Link], expected: int) -> int | None:
    """When the last of them started. None while one does not run."""
    present = [pod for pod in cluster.pods_of(links) if not pod.ended]
    if len(present) < expected or any(pod.stage is not Stage.RUNNING or pod.deleted for pod in present):
        return None
    return max((pod.since for pod in present), default=None)


def _why_not_running(cluster: Cluster, pod: Pod) -> tuple[str, str | None] | None:
    if (node := cluster.node(pod.node)) and node.lost:
        return "NodeNotReady", node.message or None
    if pod.deleted:
        return "Terminating", None
    return None if pod.stage is Stage.RUNNING else (pod.report.reason, pod.report.message or None)
