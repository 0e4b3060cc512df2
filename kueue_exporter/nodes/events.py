"""Warning Events, and the few Normal ones that show progress. All others are dropped as they arrive."""

import re
from enum import Enum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import shorten
from kueue_exporter.base.times import parse_time
from kueue_exporter.nodes import api
from kueue_exporter.nodes.links import Link, links_of_event
from kueue_exporter.nodes.program_output import event_message


class Topic(Enum):
    """Of two Events in the same second, the later one here counts."""

    POD_REFUSED = auto()
    ATTACH_FAILED = auto()
    ATTACHED = auto()
    MOUNT_FAILED = auto()
    SANDBOX_FAILED = auto()
    PULLING = auto()
    NODE_COMING = auto()
    NO_NODE_COMING = auto()
    SECOND_PASS_FAILED = auto()
    PRIORITY_CLASS_MISSING = auto()
    WORKLOAD_NOT_MADE = auto()


_TOPIC_OF_REASON = {
    "FailedCreate": Topic.POD_REFUSED,
    "FailedCreatePod": Topic.POD_REFUSED,  # Kubeflow
    "FailedToCreateHeadPod": Topic.POD_REFUSED,  # KubeRay
    "FailedToCreateWorkerPod": Topic.POD_REFUSED,
    "FailedMount": Topic.MOUNT_FAILED,
    "FailedAttachVolume": Topic.ATTACH_FAILED,
    "SuccessfulAttachVolume": Topic.ATTACHED,
    "FailedCreatePodSandBox": Topic.SANDBOX_FAILED,
    "FailedPrepareDynamicResources": Topic.SANDBOX_FAILED,
    "Pulling": Topic.PULLING,
    "TriggeredScaleUp": Topic.NODE_COMING,
    "Nominated": Topic.NODE_COMING,  # Karpenter
    "NotTriggerScaleUp": Topic.NO_NODE_COMING,
    "FailedScaleUp": Topic.NO_NODE_COMING,
    "SecondPassFailed": Topic.SECOND_PASS_FAILED,
    "WorkloadPriorityClassNotFound": Topic.PRIORITY_CLASS_MISSING,
    "ErrWorkloadCompose": Topic.WORKLOAD_NOT_MADE,
    "JobNestingTooDeep": Topic.WORKLOAD_NOT_MADE,
}
# Every healthy pod group has the first, and many a healthy Pod the others.
_ROUTINE = ("fewer runnable pods than expected", "cache: timed out waiting", "Cancelling deletion of Pod")
# A field selector cannot list what we want, but it can spare us the bulk of what we do not.
# Pending is Kueue's Warning on each Workload that waits, whose status says the same.
_COMMONEST = (
    *("Scheduled", "Pulled", "Created", "Started", "Killing", "SuccessfulCreate", "SuccessfulDelete"),
    *("Completed", "Suspended", "Resumed", "Stopped", "Pending", "QuotaReserved", "Admitted"),
    *("CreatedWorkload", "FinishedWorkload"),
)
FIELD_SELECTOR = ",".join(f"reason!={reason}" for reason in _COMMONEST)
_PROGRESS = frozenset({"Provisioning", "ExternalProvisioning", "ProvisioningSucceeded", "Launched"})
# Once a Pod has gone, nothing else says who removed it.
_REMOVALS = frozenset({"Evicted", "Evict", "Preempted", "ScaleDown", "Descheduled", "TaintManagerEviction"})
_LONGEST_REASON = 128
# The kubelet's way to name the Pod that the Event is about anyway.
_IN_POD = re.compile(r" in pod [\w.-]{1,320}\([\w-]{1,36}\)")
# Stands for the object's name, so that the Pods of a job share one message.
_NAME = "\0"


class Event(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A cluster in trouble has several for each Pod, so the object that it is about is named only once."""

    about: Link
    # What may have made that object, where its name tells.
    parent: Link | None
    topic: Topic | None
    wording: str
    last_seen: int
    count: int
    kind: str
    reason: str
    warning: bool
    first_seen: int
    # Of the object that it is about. 0 where it names none.
    uid_hash: int

    @property
    def message(self) -> str:
        return self.wording.replace(_NAME, self.name)

    def is_about(self, kind: str, uid: str) -> bool:
        """And not about an earlier object of the same name."""
        return self.kind == kind and (not uid or self.uid_hash in (0, hash(uid)))

    @property
    def namespace(self) -> str:
        return self.about.partition("/")[0]

    @property
    def name(self) -> str:
        return self.about.split("/", 2)[2]

    @property
    def links(self) -> tuple[Link, ...]:
        return (self.about, self.parent) if self.parent else (self.about,)


def read_event(event: api.Event) -> Event | None:
    reason, about, warning = event.reason, event.involved_object, event.type == "Warning"
    topic = _TOPIC_OF_REASON.get(reason)
    if reason == "FailedScheduling" and event.source.component == "karpenter":
        topic = Topic.NO_NODE_COMING
    # A Pod's Workload is deleted when it is preempted, and leaves no other trace.
    replaced = reason == "Preempted" and about.kind == "Workload" and about.name.startswith("pod-")
    # Some controllers report a failure as Normal.
    notable = reason in _PROGRESS or "Fail" in reason or (about.kind == "Pod" and reason in _REMOVALS)
    notable |= reason == "Unschedulable" and event.source.component == "volcano"
    if reason in _COMMONEST or not (topic or warning or replaced or notable):
        return None
    if any(words in event.message for words in _ROUTINE):
        return None
    # On a Workload, FailedCreate is about a ProvisioningRequest, and its admission check says as much.
    if topic is Topic.POD_REFUSED and about.kind == "Workload":
        topic = None
    own, *parents = map(shared, links_of_event(event.metadata.namespace, about.kind, about.name))
    series, created = event.series or api.EventSeries(), event.metadata.creation_timestamp
    last = parse_time(series.last_observed_time or event.last_timestamp or event.event_time or created) or 0
    message = "" if topic in (Topic.ATTACHED, Topic.PULLING) else _IN_POD.sub("", event.message)
    return Event(
        own,
        parents[0] if parents else None,
        topic,
        shared(event_message(about.kind, reason, message).replace(about.name or _NAME, _NAME)),
        last,
        series.count or event.count or 1,
        shared(about.kind),
        shared(shorten(reason, _LONGEST_REASON)),
        warning,
        min(parse_time(event.first_timestamp or event.event_time or created) or last, last),
        # The kubelet gives its Node's name for a uid.
        hash(about.uid) if about.uid != about.name else 0,
    )
