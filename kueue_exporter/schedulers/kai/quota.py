"""A Queue's quota and usage, for the status page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import MILLI, Quantity, parse_quantity
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.queue_status import QuotaStatus
from kueue_exporter.nodes.nodes import Node, NodeState


class Share(Wire, frozen=True):
    """-1 is unlimited."""

    quota: float = 0
    limit: float = 0
    over_quota_weight: float = 0


class Shares(Wire, frozen=True):
    gpu: Share = Share()
    cpu: Share = Share()
    memory: Share = Share()


class Usage(Wire, frozen=True):
    """It includes the Queues below."""

    allocated: dict[str, Quantity] = msgspec.field(default_factory=dict)
    allocated_non_preemptible: dict[str, Quantity] = msgspec.field(default_factory=dict)


def not_preemptible(usage: Usage) -> dict[str, int]:
    held: defaultdict[str, int] = defaultdict(int)
    for resource, amount in usage.allocated_non_preemptible.items():
        held[counted_as(resource)] += parse_quantity(amount)
    return dict(held)


def quota_statuses(shares: Shares, usage: Usage) -> Iterator[QuotaStatus]:
    used = {resource: parse_quantity(amount) for resource, amount in usage.allocated.items()}
    gpus = sum(amount for name, amount in used.items() if counted_as(name) == "gpu")
    # The spec counts in GPUs, millicores and megabytes.
    for resource, share, unit, amount in (
        ("gpu", shares.gpu, MILLI, gpus),
        ("cpu", shares.cpu, 1, used.get("cpu", 0)),
        ("memory", shares.memory, 10**6 * MILLI, used.get("memory", 0)),
    ):
        nominal, limit = (None if each < 0 else round(each * unit) for each in (share.quota, share.limit))
        yield QuotaStatus("", resource, nominal, amount, limit=limit)


def offered_by(nodes: Iterable[Node]) -> dict[str, dict[str, int]]:
    """By resource and then by the nodes' state."""
    offered: defaultdict[str, dict[str, int]] = defaultdict(lambda: {state.value: 0 for state in NodeState})
    for node in nodes:
        for resource, amount in node.allocatable.items():
            offered[counted_as(resource)][node.state] += amount
    return offered


def counted_as(resource: str) -> str:
    return "gpu" if is_accelerator(resource) and resource.endswith("gpu") else resource
