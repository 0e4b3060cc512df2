"""What its Pods add to a PodGroup's diagnosis."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from kueue_exporter.cluster.advice import describe
from kueue_exporter.cluster.faults import Expected, Fault, find_fault
from kueue_exporter.cluster.links import link
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.cluster.watchlist import Watchlist
from kueue_exporter.core.codes import ADMITTED, Code, Detail
from kueue_exporter.core.job import Diagnosis, FromPods, Job
from kueue_exporter.core.scheduler import Explanation
from kueue_exporter.kube.informer.store import Key

# KAI's own reasons for these outweigh anything that the nodes can tell.
_OF_THE_QUEUE = frozenset({Code.CLUSTER_QUEUE_MISSING, Code.EXCEEDS_QUOTA})
# Waiting will not cure these.
_LASTING = frozenset(
    {
        Detail.VOLUME_UNAVAILABLE,
        Detail.NO_MATCHING_NODE,
        Detail.POD_TOO_LARGE,
        Detail.NODES_UNAVAILABLE,
        Detail.NODE_TAINT,
        Detail.PODS_GATED,
    }
)
# KAI queues by the nodes themselves, so these are its ordinary way to wait.
_BUSY = frozenset({Detail.NODES_FRAGMENTED, Detail.NODES_FULL})


class PodGroupPods:
    def __init__(self, cluster: Cluster, candidates: Callable[[], Iterable[Key]]) -> None:
        self.cluster = cluster
        self.watchlist = Watchlist(cluster, candidates)

    def refined(self, job: Job) -> Diagnosis:
        key, own = (job.namespace, job.name), job.own_diagnosis or job.diagnosis
        has_pods = own.phase is ADMITTED or own.awaiting_admission
        if not (has_pods and job.admission and self.cluster.pods.is_current(job.namespace)):
            self.watchlist.forget(key)
            return own
        links = [link(job.namespace, "PodGroup", job.name)]
        fault = find_fault(self.cluster, Expected(links, job.admission.pods, own.since or 0))
        self.watchlist.follow(key, links, fault)
        # KAI counts a PodGroup's Pods itself, so with none it is only behind.
        if fault is None or fault.detail is Detail.PODS_MISSING:
            return own
        if own.phase is ADMITTED:
            from_pods = FromPods(fault.detail, fault.attention)
            return replace(own, pods_not_ready=True, since=fault.since, from_pods=from_pods)
        return replace(own, from_pods=_while_pending(own, fault))

    def explain(self, job: Job, plain: Explanation, quoting: bool) -> Explanation:
        fault = self.watchlist.faults.get((job.namespace, job.name))
        if fault is None or job.diagnosis.from_pods is None:
            return plain
        words = describe(self.cluster, job.namespace, fault)
        opening = "Has been given nodes, and " if job.diagnosis.phase is ADMITTED else ""
        advice = plain.advice if fault.detail in _BUSY else words.advice
        return Explanation(words.sentence(opening, quoting), advice, words.commands)


def _while_pending(own: Diagnosis, fault: Fault) -> FromPods | None:
    if own.code in _OF_THE_QUEUE:
        return None
    if fault.detail in _LASTING:
        return FromPods(fault.detail, fault.attention)
    for_nodes = own.evidence.reason == "PodSchedulingErrors" and own.code is Code.INSUFFICIENT_QUOTA
    return FromPods(fault.detail) if for_nodes and fault.detail in _BUSY else None
