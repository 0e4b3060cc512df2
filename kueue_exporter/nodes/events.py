"""The few Events that say what no object's status does. All others are dropped as they arrive."""

from enum import Enum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.nodes import api
from kueue_exporter.nodes.links import Link, links_of_event
from kueue_exporter.nodes.messages import kept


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
# Every healthy pod group has the first, and many a healthy Pod the second.
_ROUTINE = ("fewer runnable pods than expected", "cache: timed out waiting")
# A field selector cannot list what we want, but it can spare us the bulk of what we do not.
_COMMONEST = (
    "Scheduled Pulled Created Started Killing BackOff Unhealthy SuccessfulCreate SuccessfulDelete "
    "Completed Suspended Resumed Stopped Pending QuotaReserved Admitted CreatedWorkload FinishedWorkload"
)
FIELD_SELECTOR = ",".join(f"reason!={reason}" for reason in _COMMONEST.split())


class Event(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A cluster in trouble has several for each Pod, so the object that it is about is named only once."""

    about: Link
    # What may have made that object, where its name tells.
    parent: Link | None
    topic: Topic
    message: str
    last_seen: int
    count: int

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
    topic, about = _TOPIC_OF_REASON.get(event.reason), event.involved_object
    if event.reason == "FailedScheduling" and event.source.component == "karpenter":
        topic = Topic.NO_NODE_COMING
    if topic is None or any(words in event.message for words in _ROUTINE):
        return None
    # On a Workload, FailedCreate is about a ProvisioningRequest, and its admission check says as much.
    if topic is Topic.POD_REFUSED and about.kind == "Workload":
        return None
    own, *parents = map(shared, links_of_event(event.metadata.namespace, about.kind, about.name))
    series = event.series or api.EventSeries()
    seen = series.last_observed_time or event.last_timestamp or event.event_time
    return Event(
        own,
        parents[0] if parents else None,
        topic,
        "" if topic in (Topic.ATTACHED, Topic.PULLING) else kept(event.message),
        parse_time(seen or event.metadata.creation_timestamp) or 0,
        series.count or event.count or 1,
    )
