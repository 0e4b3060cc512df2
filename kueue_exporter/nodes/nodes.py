"""All that is kept of a Node. A heartbeat changes none of it."""

import re
from enum import StrEnum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition, find_condition
from kueue_exporter.model.accelerators import is_accelerator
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
# Of nodes that their cloud may take back at any moment.
_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "node.kubernetes.io/lifecycle": "spot",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
    "kubernetes.azure.com/priority": "spot",
}
# Conditions of these types are well when True. The others, such as DiskPressure, are well when False.
_WELL_WHEN_TRUE = re.compile(r"(?<!Not)(Ready|Healthy|Available|Up|OK|Ok)$")
_ILL_WHEN_TRUE = re.compile(
    r"Pressure|Unavailable|Unhealthy|NotReady|Problem|Error|Fail|Fault|Deadlock|Read[oO]nly|Corrupt|Frequent|Hung"
    r"|Missing|FallenOff|^Gpu\w*Watch$"
)
# As EKS's node monitoring agent, NVSentinel and node-problem-detector's GPU rules name them.
_OF_ACCELERATORS = re.compile(r"gpu|xid|accelerat|nvlink|nvidia|neuron", re.IGNORECASE)
_GPU_FAULT_TAINT = re.compile(r"xid|(gpu|nvidia).*(error|unhealthy|fault(?<!default)|fail)", re.IGNORECASE)
_AMD_GPU_STATE = re.compile(r"metricsexporter\.amd\.com[./]gpu\.\d+\.state")


class NodeState(StrEnum):
    USABLE = auto()
    CORDONED = auto()
    NOT_READY = auto()


class NodeCondition(msgspec.Struct, frozen=True, gc=False):
    """One that says that something is wrong."""

    type: str
    status: str
    reason: str
    message: str
    since: int

    @property
    def of_accelerators(self) -> bool:
        return bool(_OF_ACCELERATORS.search(self.type))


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
    # Of accelerators only.
    capacity: tuple[tuple[str, int], ...] = ()
    # The abnormal ones, other than Ready.
    conditions: tuple[NodeCondition, ...] = ()
    # The labels and taints that tell of a GPU fault, as in "taint KEY:EFFECT".
    gpu_fault_marks: tuple[str, ...] = ()
    # Only while it is Ready.
    ready_since: int = 0

    @property
    def lost(self) -> bool:
        return self.state is NodeState.NOT_READY

    @property
    def is_spot(self) -> bool:
        return any(self.labels.get(key) == value for key, value in _SPOT_LABELS.items())

    @property
    def lost_devices(self) -> dict[str, int]:
        """By resource, how many accelerators it has and does not offer."""
        missing = ((name, amount - self.allocatable.get(name, 0)) for name, amount in self.capacity)
        return {name: amount for name, amount in missing if amount > 0}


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
        shared(tuple(each for each in parse_amounts(node.status.capacity) if is_accelerator(each[0]))),
        tuple(_kept_condition(each) for each in node.status.conditions if _is_abnormal(each)),
        _gpu_fault_marks(node),
        0 if lost else parse_time(ready.last_transition_time) or 0,
    )


def _is_abnormal(condition: Condition) -> bool:
    """Anyone may add a type, so one whose name does not tell which way is well is left out."""
    if _WELL_WHEN_TRUE.search(condition.type):
        return condition.status == "False" and condition.type != "Ready"
    return condition.status == "True" and bool(_ILL_WHEN_TRUE.search(condition.type))


def _kept_condition(condition: Condition) -> NodeCondition:
    since = parse_time(condition.last_transition_time) or 0
    return NodeCondition(
        kept(condition.type), condition.status, kept(condition.reason), kept(condition.message), since
    )


def _gpu_fault_marks(node: api.Node) -> tuple[str, ...]:
    labels = (key for key, value in node.metadata.labels.items() if value == "unhealthy")
    return (
        *(f"label {key}=unhealthy" for key in labels if _AMD_GPU_STATE.fullmatch(key)),
        *(f"taint {taint}" for taint in node.spec.taints if _GPU_FAULT_TAINT.search(taint.key)),
    )
