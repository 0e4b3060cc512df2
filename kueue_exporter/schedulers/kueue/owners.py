"""What a Workload is one part of, where each Pod or group of Pods gets a Workload of its own."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kueue_exporter.model.job import Job
from kueue_exporter.nodes.pods import Pod

# They keep their Pods running, and replace any that ends.
SERVING = frozenset({"Deployment", "ReplicaSet", "StatefulSet", "LeaderWorkerSet", "DaemonSet"})
# A Deployment names each ReplicaSet after itself and the hash of its template, which has no vowels.
_OF_A_DEPLOYMENT = re.compile(r"(.+)-[b-df-hj-np-tv-xz0-9]{5,10}")
_OF_A_REPLICA = re.compile(r"pod-(.+)-[a-z0-9]{5}-[0-9a-f]{5}")


class Owner(NamedTuple):
    namespace: str
    kind: str
    name: str


def owner_of(job: Job, pod_named: Callable[[str, str], Pod | None]) -> Owner | None:
    """None for a job that is whole in itself, or whose Pod cannot be seen."""
    for kind, name in job.owners or ((job.owner_kind, job.owner_name),):
        if kind in SERVING:
            return Owner(job.namespace, kind, name)
    pod = pod_named(job.owner_name, job.namespace) if job.owner_kind == "Pod" else None
    if pod is None or not pod.owner_kind:
        return None
    deployment = pod.owner_kind == "ReplicaSet" and _deployment(job.namespace, pod.owner_name)
    return deployment or Owner(job.namespace, pod.owner_kind, pod.owner_name)


def deployment_in_name(namespace: str, workload: str) -> Owner | None:
    """For a Workload that is gone. Kueue names it after its Pod, which is named after its ReplicaSet."""
    named = _OF_A_REPLICA.fullmatch(workload)
    return _deployment(namespace, named[1]) if named else None


def _deployment(namespace: str, replica_set: str) -> Owner | None:
    named = _OF_A_DEPLOYMENT.fullmatch(replica_set)
    return Owner(namespace, "Deployment", named[1]) if named else None
