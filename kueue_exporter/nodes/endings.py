"""How a Pod failed, from its own status. Of a termination message only the signature is kept."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.decoding import UNDECODABLE, decode_leniently
from kueue_exporter.kube.meta import Condition
from kueue_exporter.kube.quantity import parse_quantity
from kueue_exporter.model.failure import Blame, FailureReason
from kueue_exporter.model.signatures import Signature, signature_of
from kueue_exporter.nodes import api
from kueue_exporter.nodes.messages import kept

Cause = tuple[FailureReason, Blame]
_LOST = FailureReason.NODE_LOST, Blame.INFRASTRUCTURE
_SHUT_DOWN = FailureReason.NODE_SHUTDOWN, Blame.INFRASTRUCTURE
_DRAINED = FailureReason.DRAINED, Blame.INFRASTRUCTURE
_PREEMPTED = FailureReason.PREEMPTED, Blame.SCHEDULER
_REJECTED = FailureReason.NODE_REJECTED, Blame.INFRASTRUCTURE
_BAD_DEVICE = FailureReason.DEVICE_UNHEALTHY, Blame.INFRASTRUCTURE
# By the reason of a Pod's status, of its DisruptionTarget, or of an Event about it.
_CAUSES: dict[str, Cause] = {
    **dict.fromkeys(("DeletionByTaintManager", "DeletionByPodGC", "TaintManagerEviction"), _LOST),
    **dict.fromkeys(("NodeLost", "NodeNotReady"), _LOST),
    **dict.fromkeys(("Terminated", "Shutdown", "NodeShutdown"), _SHUT_DOWN),
    **dict.fromkeys(("PreemptionByScheduler", "PreemptionByKubeScheduler"), _PREEMPTED),
    **dict.fromkeys(("Preempting", "Preempted", "Evict"), _PREEMPTED),
    **dict.fromkeys(("TopologyAffinityError", "SMTAlignmentError", "NodeAffinity", "NodePorts"), _REJECTED),
    "DeletionByDeviceTaintManager": _BAD_DEVICE,
    **dict.fromkeys(("EvictionByEvictionAPI", "ScaleDown", "Descheduled"), _DRAINED),
    "DeadlineExceeded": (FailureReason.DEADLINE_EXCEEDED, Blame.JOB),
}
_NOT_STARTED = ("StartError", "ContainerCannotRun")
# Of the runtime's message only this is kept: one word, which is the name of a program.
_PROGRAM = re.compile(r'exec: \\?"([\w./+-]{1,100})\\?": (?:executable file not|stat |permission denied)')
_USAGE = re.compile(r"was using (\w+), (?:request is|which exceeds its request of) (\w+)")
_THRESHOLD = re.compile(r"Threshold quantity: (\w+)")
_OF_THE_JOB = frozenset(
    {
        Signature.CUDA_OUT_OF_MEMORY,
        Signature.SHARED_MEMORY_FULL,
        Signature.HOST_OUT_OF_MEMORY,
        Signature.LOSS_NOT_FINITE,
        Signature.MODULE_NOT_FOUND,
        Signature.WRONG_ARCHITECTURE,
        Signature.COMMAND_NOT_FOUND,
        Signature.PERMISSION_DENIED,
        Signature.API_FORBIDDEN,
        Signature.FILE_NOT_FOUND,
        Signature.BAD_ARGUMENTS,
        Signature.MODEL_TOO_LARGE,
        Signature.WRONG_RANKS,
        Signature.SHAPE_MISMATCH,
        Signature.READ_ONLY,
        Signature.UNKNOWN_USER,
        Signature.DOWNLOAD_DENIED,
    }
)
# A program or its shell chooses these. 1 is also what a fault of a GPU or of the network ends in.
_DELIBERATE_CODES = range(2, 128)
# Containers that a webhook adds, for which the job's owner cannot answer.
INJECTED = re.compile(r"istio-|linkerd-|vault-agent|daprd|consul-|kuma-|gke-gcsfuse|datadog-|opentelemetry-")
MEANING_OF_CODE = {
    126: "Its command cannot be executed: check the file's permissions.",
    127: "Its command was not found: correct the command or the image.",
    132: "An illegal instruction means that it was built for CPU features, such as AVX, that the node lacks.",
    135: "A bus error often means that /dev/shm is full: mount an emptyDir with medium Memory there.",
    137: "Kubernetes does not say what killed it: look for a failed liveness probe in the Pod's Events.",
    139: "That is a segmentation fault, in its native code or libraries.",
}
# From the exit of a container until its Pod shows that, at most.
_SECONDS_TO_REPORT = 60
_RESOURCES = msgspec.json.Decoder(api.Resources)


class Ending(msgspec.Struct, frozen=True, gc=False):
    """How a Pod failed, or how a container of it last did."""

    reason: FailureReason
    blame: Blame
    at: int
    # Kubernetes' own reason and message.
    called: str = ""
    message: str = ""
    container: str = ""
    init: bool = False
    exit_code: int | None = None
    hint: Signature | None = None
    has_termination_message: bool = False
    # Only where it was killed for memory.
    memory_limit: str = ""
    # The one that could not be run.
    program: str = ""
    restarts: int = 0
    # The injected container whose limit on ephemeral storage counts for the whole Pod.
    limited_by: str = ""
    # The container has been started again since, or waits to be.
    restarted: bool = False


def read_ending(pod: api.Pod, conditions: dict[str, Condition], deleted: int) -> Ending | None:
    """`deleted` is when it was told to stop. An exit after that is no failure of its own."""
    status = pod.status
    if status.phase == "Succeeded":
        return None
    exits = sorted(_exits(pod), key=_causes_first)
    if status.phase != "Failed" and not deleted:
        return exits[0] if exits else None
    # The kubelet deletes a Pod once more when it has stopped, which moves the time of its deletion.
    stopped = deleted if pod.metadata.deletion_grace_period_seconds else deleted - _SECONDS_TO_REPORT
    own = next((each for each in exits if not deleted or each.at < stopped or _surely_its_own(each)), None)
    if outside := _from_outside(pod, conditions, deleted):
        last = next((each for each in exits if not each.restarted), None)
        if last and not status.reason and _had_already_failed(last, outside):
            return last
        return replace(outside, container=last.container, exit_code=last.exit_code) if last else outside
    if own or deleted:
        return own
    return Ending(FailureReason.UNKNOWN, Blame.UNKNOWN, _last_change(pod), "", kept(status.message))


def cause_of(reason: str, message: str) -> Cause | None:
    """Of what the kubelet, a scheduler or a controller did to a Pod."""
    if reason == "Evicted" and message.startswith("Evicted pod"):  # Karpenter
        return _DRAINED
    if reason in ("Evicted", "TerminationByKubelet"):
        return _by_the_kubelet(message)
    if reason == "UnexpectedAdmissionError":
        return _BAD_DEVICE if re.search(r"device|gpu|nvml", message, re.I) else _REJECTED
    return _REJECTED if reason.startswith("OutOf") else _CAUSES.get(reason)


def blame_for(hint: Signature | None) -> Blame:
    if hint in (Signature.GPU_FAULT, Signature.NODE_DRIVER_BROKEN):
        return Blame.INFRASTRUCTURE
    return Blame.JOB if hint in _OF_THE_JOB else Blame.UNKNOWN


def _had_already_failed(own: Ending, outside: Ending) -> bool:
    """A drain or the taint manager also removes Pods that have ended."""
    killed = own.reason is FailureReason.EXIT_CODE and own.exit_code in (137, 143)
    return own.at < outside.at - (_SECONDS_TO_REPORT if killed else 0)


def _surely_its_own(ending: Ending) -> bool:
    return ending.restarted or ending.reason is FailureReason.OUT_OF_MEMORY


def _causes_first(ending: Ending) -> tuple[bool, int, bool]:
    """Of containers that have been restarted, the latest exit is the one that may still matter."""
    at = -ending.at if ending.restarted else ending.at
    return ending.restarted, at, ending.reason is FailureReason.EXIT_CODE


def _exits(pod: api.Pod) -> Iterator[Ending]:
    status = pod.status
    for container in status.init_container_statuses + status.container_statuses:
        stopped = container.state.terminated or container.last_state.terminated
        # The kubelet invents an exit code for a container that it cannot find.
        if not (stopped and stopped.exit_code) or stopped.reason == "ContainerStatusUnknown":
            continue
        init = next((each for each in pod.spec.init_containers if each.name == container.name), None)
        # A sidecar is killed once the others have ended, and its exit never fails the Pod.
        if not (init and init.restart_policy == "Always" and container.state.terminated):
            yield _exit(pod, container, stopped)


def _exit(pod: api.Pod, container: api.ContainerStatus, stopped: api.Terminated) -> Ending:
    hint, limit, program = signature_of(stopped.message), "", None
    reason, blame = FailureReason.EXIT_CODE, blame_for(hint)
    if stopped.reason == "OOMKilled":
        reason, blame, limit = FailureReason.OUT_OF_MEMORY, Blame.JOB, _memory_limit(pod.spec, container.name)
    elif stopped.reason in _NOT_STARTED:
        reason, program = FailureReason.START_ERROR, _PROGRAM.search(stopped.message)
        blame = Blame.INFRASTRUCTURE if hint is Signature.GPU_NOT_FOUND else blame
    elif hint in (None, Signature.PYTHON_EXCEPTION) and stopped.exit_code in _DELIBERATE_CODES:
        blame = Blame.UNKNOWN if INJECTED.match(container.name) else Blame.JOB
    if hint is Signature.GPU_FAULT and reason is not FailureReason.OUT_OF_MEMORY:
        reason = FailureReason.DEVICE_UNHEALTHY
    return Ending(
        reason,
        blame,
        parse_time(stopped.finished_at) or _last_change(pod),
        stopped.reason[:MAX_NAME_LENGTH],
        container=container.name,
        init=container in pod.status.init_container_statuses,
        exit_code=stopped.exit_code,
        hint=hint,
        has_termination_message=bool(stopped.message),
        memory_limit=limit,
        program=program[1] if program else "",
        restarts=container.restart_count,
        restarted=container.state.terminated is None,
    )


def _memory_limit(spec: api.PodSpec, name: str) -> str:
    limit = spec.resources.limits.get("memory", "") if spec.resources else ""
    for container in spec.init_containers + spec.containers:
        if container.name == name:
            with suppress(*UNDECODABLE):
                limit = decode_leniently(bytes(container.resources), _RESOURCES).limits.get("memory", limit)
    return str(limit)[:32]


def _from_outside(pod: api.Pod, conditions: dict[str, Condition], deleted: int) -> Ending | None:
    status = pod.status
    target = conditions.get("DisruptionTarget")
    # Where the kubelet has given a reason, anyone else came too late.
    late = target and status.reason and target.reason != "TerminationByKubelet"
    if target is None or target.status != "True" or (late and cause_of(status.reason, status.message)):
        target = Condition()
    reason, message = status.reason or target.reason, status.message or target.message
    cause = cause_of(reason, message) or cause_of(target.reason, target.message)
    if not (cause or reason):
        return None
    at = parse_time(target.last_transition_time) or _last_change(pod)
    # The condition is written again when its reason changes.
    at = min(at, deleted or at)
    limiting = (
        each.name
        for each in (pod.spec.init_containers + pod.spec.containers if "total limit" in message else ())
        if INJECTED.match(each.name) and b"ephemeral-storage" in bytes(each.resources)
    )
    cause = cause or (FailureReason.UNKNOWN, Blame.UNKNOWN)
    return Ending(*cause, at, reason[:MAX_NAME_LENGTH], kept(message), limited_by=next(limiting, ""))


def _by_the_kubelet(message: str) -> Cause:
    if "shutdown" in message or "shutting down" in message:
        return _SHUT_DOWN
    if "Preempted" in message:
        return _PREEMPTED
    if "rejected" in message:
        return _REJECTED
    if re.search(r"exceed(s|ed) (the|its) [a-z ]*limit", message):
        return FailureReason.STORAGE_EVICTED, Blame.JOB
    if not re.search(r"low on resource|had condition", message):
        return FailureReason.UNKNOWN, Blame.UNKNOWN
    of_disk = re.search(r"ephemeral-storage|inodes|DiskPressure", message)
    blame = Blame.JOB if _caused_the_pressure(message) else Blame.INFRASTRUCTURE
    return FailureReason.STORAGE_EVICTED if of_disk else FailureReason.NODE_PRESSURE, blame


def _caused_the_pressure(message: str) -> bool:
    """It used more beyond its request than all that the kubelet wants to keep free."""
    threshold = _THRESHOLD.search(message)
    try:
        excess = sum(parse_quantity(used) - parse_quantity(asked) for used, asked in _USAGE.findall(message))
        return excess >= parse_quantity(threshold[1] if threshold else "10Gi")
    except ValueError:
        return False


def _last_change(pod: api.Pod) -> int:
    changes = (
        condition.last_transition_time
        for condition in pod.status.conditions
        if condition.type != "DisruptionTarget"
    )
    return parse_time(max(changes, default="") or pod.metadata.creation_timestamp) or 0
