"""Reading one PodGroup in the codes that Workloads have. Pure: it reads no clock and no other object."""

import re
from typing import NamedTuple

import msgspec

from kueue_exporter.base.codes import ATTENTION_OF_CODE, Attention, Code
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Meta, Object, Wire
from kueue_exporter.kube.quantity import Quantity, parse_quantity


class Annotations(Wire, frozen=True):
    last_start: str = msgspec.field(default="", name="kai.scheduler/last-start-timestamp")
    last_eviction: str = msgspec.field(default="", name="kai.scheduler/last-eviction-timestamp")


class PodGroupMeta(Meta, frozen=True):
    annotations: Annotations = Annotations()


class QueueDetails(Wire, frozen=True):
    pod_group_requested_resources: dict[str, Quantity] = msgspec.field(default_factory=dict)
    queue_resource_limits: dict[str, Quantity] = msgspec.field(default_factory=dict)
    queue_deserved_resources: dict[str, Quantity] = msgspec.field(default_factory=dict)


class Details(Wire, frozen=True):
    queue_details: QueueDetails = msgspec.field(default_factory=QueueDetails)


class Explanation(Wire, frozen=True):
    reason: str = ""
    message: str = ""
    details: Details = msgspec.field(default_factory=Details)


class SchedulingCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    last_transition_time: str = ""
    reasons: tuple[Explanation, ...] = ()


class ResourcesStatus(Wire, frozen=True):
    allocated: dict[str, Quantity] = msgspec.field(default_factory=dict)
    requested: dict[str, Quantity] = msgspec.field(default_factory=dict)


class PodGroupStatus(Wire, frozen=True):
    resources_status: ResourcesStatus = msgspec.field(default_factory=ResourcesStatus)
    scheduling_conditions: tuple[SchedulingCondition, ...] = ()


class PodGroupSpec(Wire, frozen=True):
    queue: str = ""


class PodGroup(Object, frozen=True):
    metadata: PodGroupMeta = PodGroupMeta()
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = msgspec.field(default_factory=PodGroupStatus)


class Verdict(NamedTuple):
    code: Code
    attention: Attention
    # When the wait began.
    since: int | None = None
    # KAI's own words for the code.
    message: str = ""


_QUOTA_REASONS = ("OverLimit", "NonPreemptibleOverQuota")
_CODE_OF_REASON = {
    "QueueDoesNotExist": Code.CLUSTER_QUEUE_MISSING,
    "Not enough resources for the workload": Code.TOPOLOGY_PLACEMENT_FAILED,
}
# The first that matches decides: one node that is merely full outweighs those that are ruled out.
_POD_ERRORS = (
    (re.compile(r"Requested topology|couldn't be satisfied"), Code.TOPOLOGY_PLACEMENT_FAILED),
    (re.compile(r"didn't have enough|pod number exceeded"), Code.INSUFFICIENT_QUOTA),
    (re.compile(r"affinity|selector|taint"), Code.NO_MATCHING_FLAVOR),
)
_POD_NAME = re.compile(r"\bpod [a-z0-9-]+/\S+")
# Among several reasons, the one that is least likely to pass by itself decides.
_PRECEDENCE = (
    Code.CLUSTER_QUEUE_MISSING,
    Code.NO_MATCHING_FLAVOR,
    Code.EXCEEDS_QUOTA,
    Code.TOPOLOGY_PLACEMENT_FAILED,
    Code.UNRECOGNIZED,
    Code.INSUFFICIENT_QUOTA,
)
# In this order, since a queue's name can hold "memory" but no capital letter.
_RESOURCE_OF_WORD = {"GPUs": "nvidia.com/gpu", "CPU cores": "cpu", "memory": "memory"}
_STATED_REQUEST = re.compile(r"orkload requested (\d+(?:\.\d+)?) ")
_STATED_CEILING = re.compile(r"(?:Limit|quota) is (\d+(?:\.\d+)?) ")


def classify(group: PodGroup) -> Verdict:
    resources, annotations = group.status.resources_status, group.metadata.annotations
    # Before the conditions, which releases before v0.17 leave behind when a group starts.
    if _has_any(resources.allocated):
        return Verdict(Code.ADMITTED, Attention.NONE)
    if not _has_any(resources.requested):
        return Verdict(Code.FINISHED if annotations.last_start else Code.NO_DECISION, Attention.NONE)

    started = parse_time(annotations.last_start) or 0
    evicted = parse_time(annotations.last_eviction) or 0
    condition = _current_condition(group, started)
    code, message = _blocker(condition.reasons)
    refused = parse_time(condition.last_transition_time)
    # The condition's time moves whenever a number in its message does, so it is the last resort.
    if evicted > started:
        since: int | None = evicted
        if ATTENTION_OF_CODE[code] is Attention.WAITING:
            code = Code.PREEMPTED
    elif started:
        since = refused or started
    else:
        since = min(filter(None, (parse_time(group.metadata.creation_timestamp), refused)), default=None)
    return Verdict(code, ATTENTION_OF_CODE[code], since, message)


def _has_any(resources: dict[str, Quantity]) -> bool:
    return any(parse_quantity(amount) > 0 for amount in resources.values())


def _current_condition(group: PodGroup, started: int) -> SchedulingCondition:
    """There is one for each node pool that was tried, newest last. Empty where none is about this wait."""
    for condition in reversed(group.status.scheduling_conditions):
        if condition.type == "UnschedulableOnNodePool":
            left_over = (parse_time(condition.last_transition_time) or started) < started
            if left_over or condition.status == "False":
                break
            return condition
    return SchedulingCondition()


def _blocker(reasons: tuple[Explanation, ...]) -> tuple[Code, str]:
    # A preemption delay says why it may not push others out, and its siblings why it does not fit.
    telling = [each for each in reasons if each.reason != "PreemptionDelayNotElapsed"] or reasons
    readings = [(_code_of(each), each.message or each.reason) for each in telling]
    return min(readings, key=lambda reading: _PRECEDENCE.index(reading[0]), default=(Code.NO_DECISION, ""))


def _code_of(explanation: Explanation) -> Code:
    reason = explanation.reason
    if reason == "PodSchedulingErrors":
        text = _POD_NAME.sub("pod", explanation.message)
        # A request for GPU memory is set against the quota node by node, and is refused in these words.
        if not any(f"Reason: {quota_reason}" in text for quota_reason in _QUOTA_REASONS):
            return next((code for pattern, code in _POD_ERRORS if pattern.search(text)), Code.UNRECOGNIZED)
    elif reason not in _QUOTA_REASONS:
        return _CODE_OF_REASON.get(reason, Code.UNRECOGNIZED)
    return Code.EXCEEDS_QUOTA if _too_big_alone(explanation) else Code.INSUFFICIENT_QUOTA


def _too_big_alone(explanation: Explanation) -> bool:
    message, details = explanation.message, explanation.details.queue_details
    over_limit = explanation.reason == "OverLimit"
    ceilings = details.queue_resource_limits if over_limit else details.queue_deserved_resources
    # Only the resource that the message names: the details show unlimited GPUs as 0.
    resource = next((name for word, name in _RESOURCE_OF_WORD.items() if word in message), "")
    if resource in ceilings and resource in details.pod_group_requested_resources:
        request = parse_quantity(details.pod_group_requested_resources[resource])
        return 0 <= parse_quantity(ceilings[resource]) < request
    stated, ceiling = _STATED_REQUEST.search(message), _STATED_CEILING.search(message)
    return bool(stated and ceiling and float(stated[1]) > float(ceiling[1]))
