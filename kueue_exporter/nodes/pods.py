"""All that is kept of a Pod."""

from enum import Enum, auto

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Condition
from kueue_exporter.model.job import Amounts
from kueue_exporter.nodes import api
from kueue_exporter.nodes.endings import Ending, read_ending
from kueue_exporter.nodes.links import Link, links_of_pod
from kueue_exporter.nodes.messages import kept, without_quotes
from kueue_exporter.nodes.placement import Placement, placement_of
from kueue_exporter.nodes.requests import pod_request
from kueue_exporter.nodes.symptoms import Symptoms, read_symptoms, volume_claims

ADMISSION_GATE = "kueue.x-k8s.io/admission"
_IMAGE_ERRORS = frozenset(
    {
        "ErrImagePull",
        "ImagePullBackOff",
        "ImageInspectError",
        "RegistryUnavailable",
        "SignatureValidationFailed",
        "InvalidImageName",
        "ErrImageNeverPull",
    }
)
_LONGEST_IMAGE = 500
NO_ERROR = frozenset({"", "ContainerCreating", "PodInitializing"})
# One restart is bad luck.
_RESTARTS_OF_A_LOOP = 2
_KILLED = ("TerminatedByKueue", "DisruptionTarget")
# A Pod's reason where its node shut down or was lost.
_NODE_WENT = frozenset({"Terminated", "Shutdown", "NodeShutdown", "NodeLost"})
# A Pod that the kubelet evicts sooner than this may well have caused the pressure itself.
_SECONDS_OF_A_SOUND_RUN = 3600


class Stage(Enum):
    GATED = auto()
    # No scheduler has said anything of it yet.
    UNTRIED = auto()
    UNSCHEDULABLE = auto()
    # Bound, and with no sandbox as far as it says. Only Events tell a failed mount from a slow pull.
    CREATING = auto()
    STARTING = auto()
    BAD_CONFIG = auto()
    BAD_IMAGE = auto()
    CRASHING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


class Report(msgspec.Struct, frozen=True, gc=False):
    """What the scheduler or the kubelet says of a Pod that does not run."""

    reason: str = ""
    message: str = ""
    container: str = ""
    image: str = ""
    restarts: int = 0
    # How its container last ended, as in "OOMKilled, exit code 137".
    ending: str = ""


class Unbound(msgspec.Struct, frozen=True, gc=False):
    """What matters only until a Pod has a node."""

    placement: Placement
    gates: tuple[str, ...]
    claims: tuple[str, ...]
    scheduler: str
    # Why the scheduler refused it. A Pod that was then killed still has this.
    refusal: str
    # A ProvisioningRequest has booked nodes for it.
    provisioned: bool
    # The MiB of one GPU that it asks KAI for.
    gpu_memory: int = 0


class Queued(msgspec.Struct, frozen=True, gc=False):
    """What a Pod behind the admission gate asks of its queue."""

    queue: str
    group: str
    group_size: str
    workload_priority_class: str


class Pod(msgspec.Struct, frozen=True, eq=False, gc=False):
    namespace: str
    name: str
    links: tuple[Link, ...]
    owner_kind: str
    owner_name: str
    owner_api_version: str
    node: str
    requests: Amounts
    stage: Stage
    created: int
    # When it entered its stage, as near as it says.
    since: int
    # It bears the mark of a queueing system.
    marked: bool
    # That of Kueue.
    has_workload: bool
    # It failed through no fault of its own.
    disrupted: bool = False
    # When it was told to stop, and when its grace period ends.
    deleted: int = 0
    grace_ends: int = 0
    report: Report = Report()
    unbound: Unbound | None = None
    queued: Queued | None = None
    priority: int = 0
    ending: Ending | None = None
    symptoms: Symptoms | None = None
    # Its GPUs wait for requests, so they never count as idle.
    may_idle: bool = False

    @property
    def identity(self) -> tuple[str, int]:
        """Within its namespace. Some owners give a Pod's successor the same name."""
        return self.name, self.created

    @property
    def ended(self) -> bool:
        return self.stage is Stage.SUCCEEDED or self.stage is Stage.FAILED

    @property
    def occupies(self) -> str:
        """The node on which it takes up room, if any."""
        return "" if self.ended else self.node


def read_pod(pod: api.Pod) -> Pod:
    metadata, spec = pod.metadata, pod.spec
    labels, annotations, owner = metadata.labels, metadata.annotations, metadata.controller
    conditions = {condition.type: condition for condition in pod.status.conditions}
    created = parse_time(metadata.creation_timestamp) or 0
    stage, changed, report = _stage(pod, conditions)
    since = parse_time(changed) or created
    grace_ends = (parse_time(metadata.deletion_timestamp) or created) if metadata.deletion_timestamp else 0
    unbound = None if spec.node_name else _unbound(pod, conditions.get("PodScheduled"))
    has_workload = bool(labels.pod_set or labels.managed or annotations.workload)
    deleted = grace_ends - metadata.deletion_grace_period_seconds if metadata.deletion_timestamp else 0
    return Pod(
        shared(metadata.namespace),
        metadata.name,
        shared(links_of_pod(metadata)),
        shared(owner.kind) if owner else "",
        shared(owner.name) if owner else "",
        shared(owner.api_version) if owner else "",
        shared(spec.node_name),
        shared(pod_request(spec)),
        stage,
        created,
        since,
        has_workload or bool(annotations.kai_group),
        has_workload,
        stage is Stage.FAILED and _was_disrupted(pod.status.reason, conditions, since - created),
        deleted,
        grace_ends,
        shared(report) if report else _NO_REPORT,
        unbound,
        _queued(metadata) if unbound and labels.queue and ADMISSION_GATE in unbound.gates else None,
        spec.priority or 0,
        ending=read_ending(pod, conditions, deleted),
        symptoms=read_symptoms(pod, stage is Stage.RUNNING),
        may_idle=labels.may_idle in ("true", True),
    )


def _queued(metadata: api.MarkedMeta) -> Queued:
    labels, annotations = metadata.labels, metadata.annotations
    group = annotations.group or labels.group
    return shared(Queued(labels.queue, group, str(annotations.group_size), labels.priority_class))


_ABSENT = Condition()
_NO_REPORT = Report()


def _stage(pod: api.Pod, conditions: dict[str, Condition]) -> tuple[Stage, str, Report | None]:
    status = pod.status
    ready, scheduled = conditions.get("Ready", _ABSENT), conditions.get("PodScheduled", _ABSENT)
    if status.phase == "Succeeded":
        return Stage.SUCCEEDED, _end(status), None
    if status.phase == "Failed":
        return Stage.FAILED, _end(status), _failure(status, conditions)
    if status.phase == "Running" and (
        ready.status == "True" or not (ready.status or status.container_statuses)
    ):
        return Stage.RUNNING, ready.last_transition_time, None
    if pod.spec.scheduling_gates:
        return Stage.GATED, "", Report("SchedulingGated", kept(scheduled.message))
    if not pod.spec.node_name and status.phase != "Running":
        if _is_refusal(scheduled):
            report = Report(scheduled.reason, kept(scheduled.message))
            return Stage.UNSCHEDULABLE, scheduled.last_transition_time, report
        return Stage.UNTRIED, "", Report("Pending")
    stage, of_containers = _of_containers(status)
    if stage is Stage.BAD_IMAGE and of_containers:
        named = (
            c.image
            for c in pod.spec.init_containers + pod.spec.containers
            if c.name == of_containers.container
        )
        of_containers = msgspec.structs.replace(of_containers, image=next(named, "")[:_LONGEST_IMAGE])
    if stage is Stage.CREATING and conditions.get("PodReadyToStartContainers", _ABSENT).status == "True":
        stage = Stage.STARTING
    return stage, max(ready.last_transition_time, scheduled.last_transition_time), of_containers


def _is_refusal(scheduled: Condition) -> bool:
    return scheduled.status == "False" and scheduled.reason != "SchedulingGated"


def _of_containers(status: api.PodStatus) -> tuple[Stage, Report | None]:
    containers = status.init_container_statuses + status.container_statuses
    if faults := [fault for fault in map(_container_fault, containers) if fault]:
        return min(faults, key=lambda fault: fault[0].value)
    if status.phase == "Running":
        main = status.container_statuses
        # A Pod stops being Ready once one of its containers has done its work.
        if any(each.state.terminated for each in main) and all(c.ready or c.state.terminated for c in main):
            return Stage.RUNNING, None
        return Stage.STARTING, Report("NotReady", container=next((c.name for c in main if not c.ready), ""))
    if all(each.state.waiting for each in containers):
        return Stage.CREATING, Report("ContainerCreating")
    return Stage.STARTING, Report("PodInitializing")


def _container_fault(container: api.ContainerStatus) -> tuple[Stage, Report] | None:
    waiting, stopped = container.state.waiting, container.state.terminated
    if waiting and waiting.reason not in NO_ERROR:
        reason, message = waiting.reason, kept(waiting.message)
        if reason in _IMAGE_ERRORS:
            return Stage.BAD_IMAGE, Report(reason, message, container.name)
        if reason == "CreateContainerConfigError":
            return Stage.BAD_CONFIG, Report(reason, message, container.name)
        if reason != "CrashLoopBackOff":
            message = without_quotes(waiting.message)
    elif stopped and stopped.exit_code and container.restart_count >= _RESTARTS_OF_A_LOOP:
        # The moment between a crash and its back-off.
        reason, message = stopped.reason, ""
    else:
        return None
    ending = _ending(stopped or container.last_state.terminated)
    return Stage.CRASHING, Report(reason, message, container.name, "", container.restart_count, ending)


def _failure(status: api.PodStatus, conditions: dict[str, Condition]) -> Report:
    for kind in _KILLED:
        if (killed := conditions.get(kind, _ABSENT)).status == "True":
            return Report(killed.reason, kept(killed.message))
    for container in status.init_container_statuses + status.container_statuses:
        if (stopped := container.state.terminated) and stopped.exit_code and not status.reason:
            return Report(stopped.reason, "", container.name, "", container.restart_count, _ending(stopped))
    return Report(status.reason or "Failed", kept(status.message))


def _was_disrupted(reason: str, conditions: dict[str, Condition], lived: int) -> bool:
    if reason == "Evicted":
        return lived >= _SECONDS_OF_A_SOUND_RUN
    return reason in _NODE_WENT or any(conditions.get(kind, _ABSENT).status == "True" for kind in _KILLED)


def _ending(stopped: api.Terminated | None) -> str:
    return f"{stopped.reason or 'Error'}, exit code {stopped.exit_code}" if stopped else ""


def _end(status: api.PodStatus) -> str:
    """The server writes every time in UTC and at one length, so the latest is the greatest."""
    finished = [c.state.terminated.finished_at for c in status.container_statuses if c.state.terminated]
    return max([*finished, *(condition.last_transition_time for condition in status.conditions)], default="")


def _unbound(pod: api.Pod, scheduled: Condition | None) -> Unbound:
    spec, gpu_memory = pod.spec, str(pod.metadata.annotations.gpu_memory)[:18]
    return shared(
        Unbound(
            placement_of(spec),
            tuple([gate.name for gate in spec.scheduling_gates]),
            volume_claims(pod),
            spec.scheduler_name,
            kept(scheduled.message or scheduled.reason) if scheduled and _is_refusal(scheduled) else "",
            bool(pod.metadata.annotations.provisioned),
            int(gpu_memory) if gpu_memory.isdecimal() else 0,
        )
    )
