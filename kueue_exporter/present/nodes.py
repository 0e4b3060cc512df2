"""The nodes that are at fault, for a reader."""

from collections.abc import Collection
from dataclasses import dataclass

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.result import Result
from kueue_exporter.nodes.bad_nodes import BadNode
from kueue_exporter.present.rows import shown_explanation

_JOBS_LISTED = 10


@dataclass(frozen=True)
class LostJob:
    kind: str
    namespace: str
    name: str
    reason: str
    at: str


@dataclass(frozen=True)
class NodeRow:
    name: str
    faults: list[str]
    cordoned: bool
    since: str | None
    # How many failed there, and what they had run, in hours of whole devices.
    failed_jobs: int
    lost_accelerator_hours: float
    # The latest of them that the reader may see.
    jobs: list[LostJob]
    summary: str
    advice: str
    commands: tuple[str, ...]


def nodes_by_harm(result: Result) -> list[BadNode]:
    return sorted(result.bad_nodes.values(), key=lambda node: (node.cordoned, -len(node.losses), node.name))


def node_row(node: BadNode, namespaces: Collection[str] | None) -> NodeRow:
    own = [loss for loss in reversed(node.losses) if namespaces is None or loss.namespace in namespaces]
    return NodeRow(
        node.name,
        [fault.value for fault in node.faults],
        node.cordoned,
        format_time(node.since) if node.since else None,
        len(node.losses),
        round(node.lost_hours, 3),
        [
            LostJob(loss.kind, loss.namespace, loss.name, loss.reason.value, format_time(loss.at))
            for loss in own[:_JOBS_LISTED]
        ],
        *shown_explanation(node.explain()),
    )
