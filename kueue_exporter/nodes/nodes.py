"""All that is kept of a Node. A heartbeat changes none of it."""

from enum import StrEnum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition, find_condition
from kueue_exporter.nodes import api
from kueue_exporter.nodes.messages import kept
from kueue_exporter.nodes.requests import parse_amounts

CORDON = api.Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = api.Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
# Taints that tell of a node's state, and that no job should be told to tolerate.
_STATE_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
)
_AUTOSCALER_TAINTS = ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")
_AUTOSCALER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")


class NodeState(StrEnum):
    USABLE = auto()
    CORDONED = auto()
    NOT_READY = auto()


class Node(msgspec.Struct, frozen=True, gc=False):
    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    state: NodeState
    # Those that keep Pods off: of its state (cordoned, not Ready, under pressure), and the others.
    state_taints: tuple[api.Taint, ...]
    taints: tuple[api.Taint, ...]
    autoscaled: bool
    # Only while it is not Ready.
    not_ready_since: int = 0
    message: str = ""

    @property
    def lost(self) -> bool:
        return self.state is NodeState.NOT_READY


def read_node(node: api.Node) -> Node:
    labels, spec = node.metadata.labels, node.spec
    # The time at which a taint was added is not decoded, so equal taints are equal.
    taints = [shared(taint) for taint in spec.taints if taint.effect in ("NoSchedule", "NoExecute")]
    of_state = [taint for taint in taints if taint.key.startswith(_STATE_TAINTS)]
    ready = find_condition(node.status.conditions, "Ready") or Condition()
    state = NodeState.USABLE
    # The controller that adds these two taints may lag.
    if spec.unschedulable:
        state, of_state = NodeState.CORDONED, [CORDON, *of_state]
    if ready.status in ("False", "Unknown"):
        state, of_state = NodeState.NOT_READY, [_NOT_READY, *of_state]
    lost = state is NodeState.NOT_READY
    return Node(
        shared(node.metadata.name),
        {shared(key): shared(value) for key, value in labels.items()},
        {shared(name): amount for name, amount in parse_amounts(node.status.allocatable)},
        state,
        tuple(of_state),
        tuple(taint for taint in taints if taint not in of_state),
        any(key in labels for key in _AUTOSCALER_LABELS)
        or any(t.key in _AUTOSCALER_TAINTS for t in spec.taints),
        (parse_time(ready.last_transition_time) or 0) if lost else 0,
        kept(ready.message or ready.reason) if lost else "",
    )
