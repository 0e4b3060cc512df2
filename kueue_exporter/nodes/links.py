"""How a Pod or an Event is joined to its job. Each side names the links that it knows, and they meet."""

import re
from collections.abc import Iterable

from kueue_exporter.nodes.api import MarkedMeta

# "namespace/Kind/name". A string, since there is one for each Pod and a tuple would take twice the room.
Link = str

_KUBEFLOW_KINDS = frozenset({"MPIJob", "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob"})
# The kind under which the Pods of such an owner are found, where that is not its own.
_FOUND_UNDER = dict.fromkeys(_KUBEFLOW_KINDS, "KubeflowJob") | {"TrainJob": "JobSet", "RayService": "RayJob"}
# Owners that Kueue queues as a whole. A Job that one of them controls has no Workload of its own.
PARENT_KINDS = frozenset({*_FOUND_UNDER, "JobSet", "AppWrapper", "RayJob", "RayCluster", "SparkApplication"})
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
    if labels.managed or not (controller or labels.spark_application):
        return (link(namespace, "Pod", metadata.name),)
    named = [
        ("AppWrapper", labels.app_wrapper),
        ("JobSet", labels.job_set),
        ("KubeflowJob", labels.kubeflow_job),
        ("SparkApplication", labels.spark_application),
        ("RayCluster", labels.ray_cluster),
        ("RayJob", labels.ray_cluster and _RAY_SUFFIX.sub("", labels.ray_cluster)),
    ]
    found = [link(namespace, kind, name) for kind, name in named if name]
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
    if kind in ("JobSet", "TrainJob"):
        found += [link(namespace, "ReplicatedJob", f"{name}-{pod_set}") for pod_set in pod_sets]
    return found
