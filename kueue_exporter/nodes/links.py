"""How a Pod or an Event is joined to its job. Each side names the links that it knows, and they meet."""

import re
from collections.abc import Iterable

from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.nodes.api import OWNER_LABELS, MarkedMeta

# "namespace/Kind/name". A string, since there is one for each Pod and a tuple would take twice the room.
Link = str

_FOUND_UNDER = {kind.name: kind.found_under for kind in JOB_KINDS.values() if kind.found_under}
# KubeRay names a cluster after the RayJob or RayService that made it.
_RAY_SUFFIX = re.compile(r"(-raycluster)?-[a-z0-9]{5}$")
# A JobSet names its Jobs <JobSet>-<replicated job>-<index>.
_INDEX = re.compile(r"-\d+$")


def link(namespace: str, kind: str, name: str) -> Link:
    return f"{namespace}/{kind}/{name}"


def owner_link(namespace: str, kind: str, name: str) -> Link:
    return link(namespace, _FOUND_UNDER.get(kind, kind), name)


def links_of_pod(metadata: MarkedMeta) -> tuple[Link, ...]:
    namespace, labels, annotations = metadata.namespace, metadata.labels, metadata.annotations
    workload = (
        annotations.first_slice
        or annotations.workload
        or annotations.prebuilt
        or labels.prebuilt
        or annotations.group
        or labels.group
    )
    # Before Kueue v0.14 a Pod does not name its Workload.
    found = (link(namespace, "Workload", workload),) if workload else _owners_of_pod(metadata)
    group = link(namespace, "PodGroup", annotations.kai_group)
    return (*found, group) if annotations.kai_group and group not in found else found


def _owners_of_pod(metadata: MarkedMeta) -> tuple[Link, ...]:
    namespace, labels, controller = metadata.namespace, metadata.labels, metadata.controller
    named = {kind: name for kind in OWNER_LABELS if (name := getattr(labels, kind))}
    # Spark's driver has no controller.
    if labels.managed or not (controller or "SparkApplication" in named):
        return (link(namespace, "Pod", metadata.name),)
    if ray_cluster := named.get("RayCluster"):
        named["RayJob"] = _RAY_SUFFIX.sub("", ray_cluster)
    found = [link(namespace, kind, name) for kind, name in named.items()]
    if controller and (own := owner_link(namespace, controller.kind, controller.name)) not in found:
        found.append(own)
    return tuple(found)


def links_of_event(namespace: str, kind: str, name: str) -> tuple[Link, ...]:
    """An owner that cannot create Pods has none to be found by, so its parent is told from its name."""
    own = owner_link(namespace, kind, name)
    if kind == "Job" and _INDEX.search(name):
        return own, link(namespace, "ReplicatedJob", _INDEX.sub("", name))
    if kind == "Job" and name.endswith("-launcher"):
        return own, link(namespace, "KubeflowJob", name.removesuffix("-launcher"))
    if kind == "RayCluster":
        return own, link(namespace, "RayJob", _RAY_SUFFIX.sub("", name))
    return (own,)


def links_of_owner(namespace: str, kind: str, name: str, pod_sets: Iterable[str]) -> list[Link]:
    """Where the Pods of a job with this owner are found, and the Events of whatever creates them."""
    found = [owner_link(namespace, kind, name)]
    if kind in JOB_KINDS and JOB_KINDS[kind].replicates_jobs:
        found += [link(namespace, "ReplicatedJob", f"{name}-{pod_set}") for pod_set in pod_sets]
    return found
