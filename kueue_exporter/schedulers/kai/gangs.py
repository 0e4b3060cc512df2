"""Why KAI does not place a PodGroup as a whole, where each of its Pods seems to have a node."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.job import Admission
from kueue_exporter.nodes.advice import Words
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import Fit
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.room import Room
from kueue_exporter.schedulers.kai.advice import SOONER

_GPU, _GPU_MEMORY = "nvidia.com/gpu", "nvidia.com/gpu.memory"
_MEBI = 1024 * 1024
# How many different requests among a PodGroup's Pods are held against the nodes.
_MOST_DEMANDS = 20


class Obstacle(NamedTuple):
    detail: Detail
    attention: Attention
    words: Words


def incomplete(pods: Collection[Pod], wanted: int) -> Obstacle:
    words = Words(
        f"only {len(pods)} of the {wanted} Pods that it needs to start exist, so KAI does not try it",
        "Have its owner run that many Pods at once, or submit it again with a lower minMember.",
    )
    return Obstacle(Detail.POD_GROUP_INCOMPLETE, Attention.UNKNOWN, words)


def busy_topology(level: str) -> Obstacle:
    words = Words(
        f"a domain of the level {level} is large enough for its Pods, and none has room now",
        f"It starts when other jobs leave one. {SOONER}",
    )
    return Obstacle(Detail.TOPOLOGY_BUSY, Attention.WAITING, words)


def too_large(cluster: Cluster, pods: Collection[Pod], admission: Admission) -> Obstacle | None:
    """What would keep it from starting on empty nodes."""
    found = next(_misfits(cluster, pods, admission), None)
    if found is None:
        return None
    return Obstacle(
        found[0], Attention.UNKNOWN if cluster.may_scale_up else Attention.ACTION_NEEDED, found[1]
    )


def _misfits(cluster: Cluster, pods: Collection[Pod], admission: Admission) -> Iterator[tuple[Detail, Words]]:
    demands = Counter((p.unbound.placement, p.requests, p.unbound.gpu_memory) for p in pods if p.unbound)
    spare, level = len(pods) - admission.pods, admission.level
    for (placement, requests, gpu_memory), count in demands.most_common(_MOST_DEMANDS):
        fit, needed = cluster.room.when_empty(placement, requests), count - spare
        if fit.detail or needed < 1:
            continue
        if gpu_memory and gpu_memory > (offered := cluster.room.by_node(_gpu_memory).most(fit.nodes)):
            yield Detail.POD_TOO_LARGE, _too_little_gpu_memory(gpu_memory, offered)
        elif (most := _largest_domain(cluster.room, fit, level)) is None:
            yield Detail.TOPOLOGY_LABELS_MISSING, _unlabelled(level)
        elif most < needed:
            detail = Detail.TOPOLOGY_TOO_SMALL if level else Detail.POD_GROUP_TOO_LARGE
            yield detail, _too_few_nodes(cluster.room, fit, level, needed, most)


def _largest_domain(room: Room, fit: Fit, level: str) -> int | None:
    """How many such Pods it takes. With no level, all nodes are one domain. None where there is none."""
    levels = (level,) if level else ()
    nodes = fit.nodes & room.labels.with_keys(levels)
    return room.largest_domain(room.allocatable.pods_per_node(nodes, fit.pod), levels) if nodes else None


def _gpu_memory(node: Node) -> int:
    """In MiB, as KAI reads the label: some releases of NVIDIA's labeller write bytes."""
    label = node.labels.get(_GPU_MEMORY, "")
    amount = int(label) if label.isdecimal() and len(label) < 20 and node.allocatable.get(_GPU) else 0
    return (amount if amount < _MEBI else amount // _MEBI) // 100 * 100


def _too_little_gpu_memory(asked: int, offered: int) -> Words:
    if offered:
        why, advice = (
            f"the most is {offered} MiB",
            "Lower the Pods' gpu-memory annotation, or ask for whole GPUs.",
        )
    else:
        why = f"none has GPUs and the label {_GPU_MEMORY}"
        advice = f"Give the nodes the label {_GPU_MEMORY}, in MiB, or ask for whole GPUs."
    clause = f"no node that its Pods can use offers {asked} MiB of GPU memory: {why}. Waiting will not help"
    return Words(clause, advice, shell_command(f"kubectl get nodes -L {_GPU_MEMORY}"))


def _unlabelled(level: str) -> Words:
    return Words(
        f"no node that its Pods can use has the label {level}, which is its topology level",
        "Give the nodes the label of every level of the Topology, or submit it with another level.",
        shell_command("kubectl get nodes -L {level}", level=level),
    )


def _too_few_nodes(room: Room, fit: Fit, level: str, needed: int, most: int) -> Words:
    where = f"the largest domain of the level {level} takes" if level else "the nodes that they can use take"
    clause = f"it needs {counted(needed, 'Pod')} at once, and {where} {most} even when empty"
    advice = "Ask for fewer or smaller Pods, or add nodes."
    if fit.unavailable & room.labels.with_keys([level] if level else []):
        advice += " Some nodes that would do are cordoned or not Ready."
    return Words(clause, advice)
