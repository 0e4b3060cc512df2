"""From a PodGroup to a Job, in the codes that Workloads have."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH, shorten
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import main_owner
from kueue_exporter.kube.quantity import Quantity, parse_quantity
from kueue_exporter.model.codes import ADMITTED, ATTENTION_OF_CODE, FINISHED, PENDING, Attention, Code
from kueue_exporter.model.job import POD_GROUP, Admission, Amounts, Diagnosis, Fact, Finish, Job
from kueue_exporter.schedulers.kai.api import PodGroup, Reason, SchedulingCondition
from kueue_exporter.schedulers.kai.quota import counted_as

_MAX_MESSAGE_LENGTH = 400
_GPU_MEMORY = "run.ai/gpu.memory"
QUOTA_REASONS = ("OverLimit", "NonPreemptibleOverQuota")
_CODE_OF_REASON = {
    "QueueDoesNotExist": Code.CLUSTER_QUEUE_MISSING,
    "Not enough resources for the workload": Code.TOPOLOGY_PLACEMENT_FAILED,
}
# The first that matches decides: one node that is merely full outweighs those that are ruled out.
_POD_ERRORS = (
    (re.compile(r"Requested topology|couldn't be satisfied"), Code.TOPOLOGY_PLACEMENT_FAILED),
    (re.compile(r"didn't have enough|pod number exceeded|resources were found\W*$"), Code.INSUFFICIENT_QUOTA),
    (re.compile(r"affinity|selector|taint|node is unschedulable"), Code.NO_MATCHING_FLAVOR),
)
# Of all the topology's nodes together, before any one domain is tried.
_CLUSTER_IS_FULL = re.compile(r"not enough resources in \S+( cluster)? to allocate")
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
_STATED_QUEUE = re.compile(r"(?<![\w.-])([\w.-]+) quota (?:has reached|is \d)")
_STATED_CEILING = re.compile(r"(?:Limit|quota) is (\d+(?:\.\d+)?) ")


def read_pod_group(group: PodGroup) -> Job:
    metadata, resources = group.metadata, group.status.resources_status
    owner, created = main_owner(metadata.owner_references), parse_time(metadata.creation_timestamp)
    level = group.spec.topology_constraint.required_topology_level[:_MAX_MESSAGE_LENGTH]
    priority_class, guaranteed = group.spec.priority_class_name, _amounts(resources.allocated_non_preemptible)
    admission = Admission(
        max(group.spec.min_member, 1),
        level=level,
        priority_class=priority_class[:MAX_NAME_LENGTH],
        preemptible=not guaranteed,
    )
    return Job(
        kind=POD_GROUP,
        namespace=shared(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        diagnosis=replace(classify(group), has_workload=bool(metadata.labels.local_queue)),
        created=created,
        cluster_queue=shared(shorten(group.spec.queue, MAX_NAME_LENGTH)),
        owner_kind=shared(owner.kind[:MAX_NAME_LENGTH]),
        owner_name=owner.name[:MAX_NAME_LENGTH],
        owner_api_version=shared(owner.api_version[:MAX_NAME_LENGTH]),
        requests=_amounts(resources.allocated) or _amounts(resources.requested),
        admission=shared(admission),
    )


def classify(group: PodGroup) -> Diagnosis:
    resources, annotations = group.status.resources_status, group.metadata.annotations
    # An annotation can be of any length, and times are cached.
    started, evicted = (
        parse_time(text[:64]) or 0 for text in (annotations.last_start, annotations.last_eviction)
    )
    # Before the conditions, which releases before v0.17 leave behind when a group starts.
    if _amounts(resources.allocated):
        return Diagnosis(ADMITTED, Code.ADMITTED, Attention.NONE, Fact(Code.ADMITTED), started or None)
    condition = _current_condition(group, started)
    # Pods that request nothing are refused too, and the controller that counts requests can be down.
    # After a run, though, a refusal may be one that an old release left behind.
    if not (_amounts(resources.requested) or (condition.type and evicted >= started)):
        phase, code = (FINISHED, Code.FINISHED) if annotations.last_start else (PENDING, Code.NO_DECISION)
        return Diagnosis(phase, code, Attention.NONE, Fact(code), None, finish=Finish(began=started))

    blocker = _blocker(condition)
    # KAI gives no reason for a node that is too full for a request for GPU memory, and lists only the others.
    if blocker.code is Code.NO_MATCHING_FLAVOR and _GPU_MEMORY in resources.requested:
        blocker = replace(blocker, code=Code.INSUFFICIENT_QUOTA)
    code, attention = blocker.code, ATTENTION_OF_CODE[blocker.code]
    if code is Code.TOPOLOGY_PLACEMENT_FAILED and _CLUSTER_IS_FULL.search(blocker.message or ""):
        attention = Attention.WAITING
    # The condition's time moves whenever a number in its message does, so it is the last resort.
    if evicted > started:
        since: int | None = evicted
        if attention is Attention.WAITING:
            code = Code.PREEMPTED
    elif started:
        since = blocker.since or started
    else:
        since = min(
            filter(None, (parse_time(group.metadata.creation_timestamp), blocker.since)), default=None
        )
    diagnosis = Diagnosis(PENDING, code, attention, blocker, since, blocker=blocker, awaiting_admission=True)
    return _with_ceiling(diagnosis, _worst(condition.reasons), resources.requested)


def _with_ceiling(diagnosis: Diagnosis, worst: Reason, requested: Iterable[str]) -> Diagnosis:
    reason = next((r for r in QUOTA_REASONS if r == worst.reason or f"Reason: {r}" in worst.message), None)
    if reason is None or not (resource := _resource_in(worst.message)):
        return diagnosis
    # The message has the Queue's display name, if it has one. The details are not always there.
    stated = _STATED_QUEUE.search(worst.message)
    queue = worst.details.queue_details.name or (stated[1] if stated else "")
    resource = next((name for name in requested if counted_as(name) == counted_as(resource)), resource)
    return replace(
        diagnosis,
        resource=shared(resource[:MAX_NAME_LENGTH]),
        limiting_queue=shared(shorten(queue, MAX_NAME_LENGTH)),
        over_quota=reason != "OverLimit",
    )


def _resource_in(message: str) -> str:
    return next((name for word, name in _RESOURCE_OF_WORD.items() if word in message), "")


def _amounts(resources: dict[str, Quantity]) -> Amounts:
    parsed = ((shared(name[:MAX_NAME_LENGTH]), parse_quantity(amount)) for name, amount in resources.items())
    return tuple((name, amount) for name, amount in parsed if amount > 0)


def _current_condition(group: PodGroup, started: int) -> SchedulingCondition:
    """There is one for each node pool that was tried, newest last. Empty where none is about this wait."""
    for condition in reversed(group.status.scheduling_conditions):
        if condition.type == "UnschedulableOnNodePool":
            left_over = (parse_time(condition.last_transition_time) or started) < started
            if left_over or condition.status == "False":
                break
            return condition
    return SchedulingCondition()


def _blocker(condition: SchedulingCondition) -> Fact:
    reasons, since = condition.reasons, parse_time(condition.last_transition_time)
    if not reasons:
        return Fact(Code.NO_DECISION, since=since)
    worst = _worst(reasons)
    reason, message = shorten(worst.reason, MAX_NAME_LENGTH), shorten(worst.message, _MAX_MESSAGE_LENGTH)
    return Fact(_code_of(worst), "condition", shared(condition.type), shared(reason), message or None, since)


def _worst(reasons: Sequence[Reason]) -> Reason:
    # A preemption delay says why it may not push others out, and its siblings why it does not fit.
    telling = [each for each in reasons if each.reason != "PreemptionDelayNotElapsed"] or reasons
    return min(telling, key=lambda each: _PRECEDENCE.index(_code_of(each)), default=Reason())


def _code_of(explanation: Reason) -> Code:
    reason = explanation.reason
    if reason == "PodSchedulingErrors":
        text = _POD_NAME.sub("pod", explanation.message)
        # A request for GPU memory is set against the quota node by node, and is refused in these words.
        if not any(f"Reason: {quota_reason}" in text for quota_reason in QUOTA_REASONS):
            return next((code for pattern, code in _POD_ERRORS if pattern.search(text)), Code.UNRECOGNIZED)
    elif reason not in QUOTA_REASONS:
        return _CODE_OF_REASON.get(reason, Code.UNRECOGNIZED)
    return Code.EXCEEDS_QUOTA if _too_big_alone(explanation) else Code.INSUFFICIENT_QUOTA


def _too_big_alone(explanation: Reason) -> bool:
    message, details = explanation.message, explanation.details.queue_details
    over_limit = explanation.reason == "OverLimit"
    ceilings = details.queue_resource_limits if over_limit else details.queue_deserved_resources
    # Only the resource that the message names: the details show unlimited GPUs as 0.
    resource = _resource_in(message)
    if resource in ceilings and resource in details.pod_group_requested_resources:
        request = parse_quantity(details.pod_group_requested_resources[resource])
        return 0 <= parse_quantity(ceilings[resource]) < request
    stated, ceiling = _STATED_REQUEST.search(message), _STATED_CEILING.search(message)
    return bool(stated and ceiling and float(stated[1]) > float(ceiling[1]))
