"""Pods that no admitted job is known to own. Before Kueue v0.14 a Pod does not name its Workload."""

from collections.abc import Iterable
from functools import cached_property

from kueue_exporter.model.job import Job
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.links import Link, link
from kueue_exporter.nodes.pods import Stage

# Their Pods name only a RayCluster, whose name KubeRay may have shortened.
_MAKE_A_RAY_CLUSTER = ("RayJob", "RayService")
_ANY_OWNER = ""


class UnclaimedPods:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def may_be_of(self, job: Job, links: Iterable[Link]) -> bool:
        """None of its Pods is found, its kind can hide them, and such Pods were made since it got quota."""
        of_ray = job.owner_kind in _MAKE_A_RAY_CLUSTER
        if not (of_ray or (job.owner_kind and job.owner_kind not in JOB_KINDS)):
            return False
        newest = self._newest.get((job.namespace, "RayCluster" if of_ray else _ANY_OWNER))
        reserved = job.reservation.since if job.reservation else 0
        return newest is not None and newest >= reserved and not self._cluster.pods_of(links)

    @cached_property
    def _newest(self) -> dict[tuple[str, str], int]:
        """By namespace and kind of owner."""
        newest: dict[tuple[str, str], int] = {}
        for pod in self._cluster.pods.records():
            if pod.stage is Stage.FAILED or pod.owner_kind in ("", "DaemonSet", "Node"):
                continue
            named = link(pod.namespace, "Workload", "")
            if not (self._cluster.is_admitted(pod) or any(each.startswith(named) for each in pod.links)):
                for key in ((pod.namespace, pod.owner_kind), (pod.namespace, _ANY_OWNER)):
                    newest[key] = max(newest.get(key, 0), pod.created)
        return newest
