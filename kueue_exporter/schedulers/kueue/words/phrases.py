"""A summary, advice and commands for every code and cause. The evidence fills the fields in braces."""

import re

from kueue_exporter.base.text import shell_command
from kueue_exporter.model.codes import QUEUE_FAULTS, Cause, Code

DESCRIBE_QUEUE = "kubectl describe clusterqueue {cluster_queue}"
DESCRIBE_LOCAL_QUEUE = "kubectl -n {namespace} describe localqueue {local_queue}"
_DESCRIBE = "kubectl -n {namespace} describe workloads.kueue.x-k8s.io {name}"
_PATCH = "kubectl -n {namespace} patch workloads.kueue.x-k8s.io {name} --type=merge -p"
DEACTIVATE = _PATCH + ' {{"spec":{{"active":false}}}}'
_ACTIVATE = _PATCH + ' {{"spec":{{"active":true}}}}'
_REACTIVATE = _PATCH + """ '{{"spec":{{"active":true}}}}'"""
_PODS = "kubectl -n {namespace} get pods,events"
_NOTHING = "Nothing to do."
_SUBMIT_AGAIN = "Fix the cause, then submit the job again."
_REQUEUED = "It goes back into the queue by itself."
_MAKE_LOCAL_QUEUE = (
    "Submit the job to a queue that exists (kubectl -n {namespace} get localqueues), "
    "or ask an administrator to create LocalQueue {local_queue}."
)
_MAKE_CLUSTER_QUEUE = (
    "Ask an administrator to create ClusterQueue {cluster_queue}, or submit the job to another LocalQueue."
)

_CODES = {
    Code.ADMITTED: ("Admitted to ClusterQueue {cluster_queue}.", _NOTHING),
    Code.FINISHED: ("Finished{outcome}.", _NOTHING),
    Code.QUOTA_RESERVED: (
        "Holds quota in ClusterQueue {cluster_queue} and is about to be admitted.",
        "This normally clears in seconds. If it lasts, an administrator should read Kueue's log.",
    ),
    Code.NO_DECISION: (
        "Kueue has not given a decision on it yet.",
        "In a backlog Kueue skips identical pending Workloads without updating their status. "
        "If nothing else waits in this queue, have an administrator check that Kueue is running.",
    ),
    Code.INSUFFICIENT_QUOTA: (
        "Waits for {shortfall} in ClusterQueue {cluster_queue}.",
        "It starts when other Workloads release quota. To start sooner, ask for less.",
    ),
    Code.WAITING_FOR_PREEMPTION: (
        "Waits for preempted Workloads to release their quota.",
        "If this lasts, an administrator should look for eviction_not_finished in the same cohort.",
    ),
    Code.PREEMPTION_GATED: (
        "Could start by preempting others, but a preemption gate is closed.",
        "The controller that owns the gate opens it; see spec.preemptionGates.",
    ),
    Code.ADMISSION_GATED: (
        "Held by an admission gate{said}.",
        "The controller named in the annotation kueue.x-k8s.io/admission-gated-by lifts the gate.",
    ),
    Code.CHECKS_PENDING: (
        "Waits for {check}{said}.",
        "If this lasts, have an administrator look at its controller: kubectl describe admissionchecks.",
    ),
    Code.TOPOLOGY_ASSIGNMENT_PENDING: (
        "Holds quota and waits to be placed on nodes.",
        "It is placed once its nodes are there. If this lasts, ask an administrator if they have joined.",
    ),
    Code.WAITING_FOR_PODS_READY: (
        "Waits until the pods of every admitted Workload are ready.",
        "If this lasts, an administrator should look for pods_not_ready: one such Workload holds up all.",
    ),
    Code.REQUEUE_BACKOFF: (
        "Waits out a backoff after an eviction{said}.",
        "It is queued again at its deadline. Fix what caused the eviction, or it will happen again.",
    ),
    Code.PREEMPTED: (
        "Was preempted to make room for another Workload.",
        _REQUEUED,
    ),
    Code.PODS_READY_TIMEOUT: (
        "Was evicted because its pods did not become ready in time.",
        "The Pods' Events say why: kubectl -n {namespace} get events.",
    ),
    Code.EVICTED: ("Was evicted{said}.", _REQUEUED),
    Code.DEACTIVATED: ("Is deactivated: spec.active is false.", f"To run it: {_REACTIVATE}"),
    Code.ON_HOLD: ("Is on hold{said}.", "It is queued again when its owner is resumed or scaled up."),
    Code.DEACTIVATED_BY_KUEUE: ("Kueue deactivated it{said}.", _SUBMIT_AGAIN),
    Code.DEACTIVATION_PENDING: ("Kueue is about to deactivate it{said}.", _SUBMIT_AGAIN),
    Code.RESOURCE_UNAVAILABLE: (
        "Asks for {resource}, for which ClusterQueue {cluster_queue} has no quota at all.",
        "Correct the resource's name, use a queue that covers it, or have it added to the ClusterQueue.",
    ),
    Code.NAMESPACE_NOT_ELIGIBLE: (
        "ClusterQueue {cluster_queue} does not accept Workloads from namespace {namespace}.",
        "Use another queue, or have the namespace labelled to match the ClusterQueue's namespaceSelector.",
    ),
    Code.LOCAL_QUEUE_MISSING: (
        "LocalQueue {local_queue} does not exist in namespace {namespace}.",
        _MAKE_LOCAL_QUEUE,
    ),
    Code.CLUSTER_QUEUE_MISSING: (
        "LocalQueue {local_queue} points at ClusterQueue {cluster_queue}, which does not exist.",
        _MAKE_CLUSTER_QUEUE,
    ),
    Code.CHECK_REJECTED: (
        "Was rejected by {check}{said}.",
        "Kueue will deactivate it. Fix what the check objects to, and submit the job again.",
    ),
    Code.INVALID_WORKLOAD: ("Its spec is not valid{said}.", "Correct the job's spec and submit it again."),
    Code.UNRECOGNIZED: (
        "Is held back for a reason that this exporter does not know{said}.",
        f"Read Kueue's own message: {_DESCRIBE}",
    ),
    Code.EXCEEDS_QUOTA: (
        "Asks for more {resource} than ClusterQueue {cluster_queue} can give{maximum}.",
        f"Ask for less, or have the quota raised. To see it: {DESCRIBE_QUEUE}",
    ),
    Code.NO_MATCHING_FLAVOR: (
        "No flavor of ClusterQueue {cluster_queue} suits it{said}.",
        "Compare the job's node selector, affinity, tolerations and topology level with the queue's flavors.",
    ),
    Code.TOPOLOGY_PLACEMENT_FAILED: (
        "Does not fit the topology that it asks for{said}.",
        "Nodes may only be busy. If no domain is large enough, ask for fewer pods or a wider level.",
    ),
    Code.LOCAL_QUEUE_INACTIVE: (
        "LocalQueue {local_queue} is inactive.",
        f"See whether it was stopped on purpose: {DESCRIBE_LOCAL_QUEUE}",
    ),
    Code.CLUSTER_QUEUE_INACTIVE: (
        "ClusterQueue {cluster_queue} is inactive.",
        f"See whether it is stopped or broken: {DESCRIBE_QUEUE}",
    ),
    Code.DRA_RESOURCES_UNRESOLVED: (
        "Kueue cannot work out its dynamic resource claims{said}.",
        "Check the ResourceClaimTemplate, its DeviceClass, and Kueue's device class mappings.",
    ),
}

_CAUSES = {
    Cause.DELETION_BLOCKED: (
        "Was deleted, but a finalizer keeps it{holding}.",
        "If this lasts, see why its pods or its owner remain. Remove the finalizer only once they are gone.",
    ),
    Cause.EVICTION_NOT_FINISHED: (
        "Was evicted, but has not released {held}.",
        "If this lasts, look for pods stuck in Terminating, and check that its owner's controller runs.",
    ),
    Cause.PODS_NOT_READY: (
        "Is admitted and holds {held}, but its pods are not ready.",
        f"Its Pods and their Events say why: {_PODS}",
    ),
    Cause.LOCAL_QUEUE_DELETED: (
        "Its LocalQueue {local_queue} is gone from namespace {namespace}.",
        _MAKE_LOCAL_QUEUE,
    ),
    Cause.CLUSTER_QUEUE_DELETED: ("Its ClusterQueue {cluster_queue} is gone.", _MAKE_CLUSTER_QUEUE),
    Cause.QUEUE_FLAVOR_MISSING: (
        "ClusterQueue {cluster_queue} is broken{queue_said}.",
        "An administrator must create the ResourceFlavor, or take it out of ClusterQueue {cluster_queue}.",
    ),
    Cause.QUEUE_CHECK_UNAVAILABLE: (
        "ClusterQueue {cluster_queue} is broken{queue_said}.",
        "An administrator must fix the AdmissionCheck, or take it out of ClusterQueue {cluster_queue}.",
    ),
    Cause.QUEUE_MISCONFIGURED: (
        "ClusterQueue {cluster_queue} is misconfigured{queue_said}.",
        f"An administrator must fix what its Active condition names: {DESCRIBE_QUEUE}",
    ),
    Cause.QUEUE_STOPPED: (
        "{stopped_queue} is stopped.",
        "Admission goes on when the queue's stopPolicy is set back to None.",
    ),
    Cause.REQUEST_EXCEEDS_CAPACITY: (
        "Asks for {asked}; ClusterQueue {cluster_queue} {ceiling}.",
        "Waiting will not help. Ask for less, use a larger queue, or have the quota raised.",
    ),
    Cause.BEHIND_BLOCKED_HEAD: (
        "Is stuck behind {head}, which blocks the StrictFIFO ClusterQueue {cluster_queue}.",
        "{remove} {head}. Nothing behind it starts until then.",
    ),
    Cause.BEHIND_WAITING_HEAD: (
        "Waits its turn behind {head} in the StrictFIFO ClusterQueue {cluster_queue}.",
        "Kueue looks at it once those ahead of it are admitted.",
    ),
    Cause.QUEUE_RECOVERED: (
        "Its queues are active again, and Kueue has not looked at it since.",
        "Kueue's message is out of date, and changes when it next looks at this Workload.",
    ),
}

PHRASES: dict[Code | Cause, tuple[str, str]] = {**_CODES, **_CAUSES}  # type: ignore[dict-item]

_TOO_LARGE = (Code.EXCEEDS_QUOTA, Code.RESOURCE_UNAVAILABLE, Cause.REQUEST_EXCEEDS_CAPACITY)
_ABOUT_PODS = (
    Code.PODS_READY_TIMEOUT,
    Code.REQUEUE_BACKOFF,
    Cause.PODS_NOT_READY,
    Cause.EVICTION_NOT_FINISHED,
)
# Any other gets a description of the Workload.
_COMMANDS: dict[Code | Cause, tuple[str, ...]] = {
    **dict.fromkeys((Code.ADMITTED, Code.FINISHED), ()),
    **dict.fromkeys((*QUEUE_FAULTS, Code.CLUSTER_QUEUE_INACTIVE), (DESCRIBE_QUEUE,)),
    **dict.fromkeys(
        (Code.CLUSTER_QUEUE_MISSING, Cause.CLUSTER_QUEUE_DELETED), ("kubectl get clusterqueues",)
    ),
    **dict.fromkeys(
        (Code.LOCAL_QUEUE_MISSING, Cause.LOCAL_QUEUE_DELETED), ("kubectl -n {namespace} get localqueues",)
    ),
    **dict.fromkeys((*_TOO_LARGE, Code.NO_MATCHING_FLAVOR), (_DESCRIBE, DESCRIBE_QUEUE)),
    **dict.fromkeys((*_ABOUT_PODS, Cause.DELETION_BLOCKED), (_DESCRIBE, _PODS)),
    Code.NAMESPACE_NOT_ELIGIBLE: ("kubectl get namespace {namespace} --show-labels", DESCRIBE_QUEUE),
    Code.LOCAL_QUEUE_INACTIVE: (DESCRIBE_LOCAL_QUEUE,),
    Code.DEACTIVATED: (_ACTIVATE,),
    Cause.QUEUE_STOPPED: (DESCRIBE_LOCAL_QUEUE, DESCRIBE_QUEUE),
}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._-]")


def commands(reason: Code | Cause, **names: str) -> tuple[str, ...]:
    return tuple(
        line for each in _COMMANDS.get(reason, (_DESCRIBE,)) for line in shell_command(each, **names)
    )


def only_a_name(name: str) -> str:
    """Advice holds commands that people paste into a shell."""
    return _NOT_IN_A_NAME.sub("?", name)
