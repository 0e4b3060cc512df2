"""What a Pod's own status says is amiss. Most Pods have none, and cost nothing here."""

import re
from enum import StrEnum

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.decoding import decode_leniently
from kueue_exporter.kube.meta import Wire
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.signatures import Signature, signature_of
from kueue_exporter.nodes import api
from kueue_exporter.nodes.messages import kept, without_quotes

# Anyone may inject a container, so these only help where no container asks for an accelerator.
_SIDECAR = re.compile(
    r"sidecar|proxy|istio|linkerd|envoy|daprd|vault|fluent|filebeat|promtail|otel|exporter|fuse|shipper"
    r"|(^|-)(logs?|logger|agent|wait|autoscaler)($|-)"
)
# The stage and the containers tell what these do.
_USUAL_CONDITIONS = frozenset(
    {"PodScheduled", "Initialized", "ContainersReady", "Ready", "PodReadyToStartContainers", "PodHasNetwork"}
)
_MOST_KEPT = 8
_RESOURCES = msgspec.json.Decoder(api.Resources)


class Role(StrEnum):
    INIT = "init container"
    MAIN = "container"
    SIDECAR = "sidecar"


class Run(msgspec.Struct, frozen=True, gc=False):
    """One that has ended."""

    reason: str
    exit_code: int
    started: int
    finished: int
    # Of its termination message.
    signature: Signature | None

    def __str__(self) -> str:
        return f"{self.reason or 'Error'}, exit code {self.exit_code}"


class Container(msgspec.Struct, frozen=True, gc=False):
    name: str
    role: Role
    ready: bool
    restarts: int
    # Why it waits, if it does.
    reason: str
    message: str
    running: bool
    started: int
    exited: bool
    # The one that it has exited from, or else the one before its last restart.
    run: Run | None
    memory_limit: str


class PodCondition(msgspec.Struct, frozen=True, gc=False):
    type: str
    # Empty for a readiness gate that nobody has answered.
    status: str
    reason: str = ""
    message: str = ""
    since: int = 0
    is_gate: bool = False


class Symptoms(msgspec.Struct, frozen=True, gc=False):
    containers: tuple[Container, ...]
    conditions: tuple[PodCondition, ...]
    # Kind and name of each PersistentVolumeClaim and ResourceClaim, until its containers have started.
    claims: tuple[tuple[str, str], ...]
    finalizers: tuple[str, ...]
    # On the host's network a Pod gets the node's DNS, unless its dnsPolicy says otherwise.
    lacks_cluster_dns: bool = False

    @property
    def outlived(self) -> Container | None:
        """The main container that has exited for good, while others keep the Pod running."""
        main = [each for each in self.containers if each.role is Role.MAIN]
        if not (all(each.exited for each in main) and any(each.running for each in self.containers)):
            return None
        return max(main, key=lambda each: each.run.finished if each.run else 0, default=None)


def read_symptoms(pod: api.Pod, ready: bool) -> Symptoms | None:
    status = pod.status
    if status.phase == "Succeeded" or pod.spec.scheduling_gates:
        return None
    if ready and not pod.metadata.deletion_timestamp:
        for each in status.container_statuses:
            if each.restart_count > 1 or each.state.terminated:
                break
        else:
            return None
    claims = _claims(pod) if status.phase == "Pending" else ()
    finalizers = pod.metadata.finalizers[:_MOST_KEPT] if pod.metadata.deletion_timestamp else ()
    no_dns = pod.spec.host_network and pod.spec.dns_policy in ("", "ClusterFirst")
    return shared(Symptoms(_containers(pod), _conditions(pod), claims, finalizers, no_dns))


def _containers(pod: api.Pod) -> tuple[Container, ...]:
    spec, status = pod.spec, pod.status
    if not (status.container_statuses or status.init_container_statuses):
        return ()
    specs = {each.name: each for each in spec.init_containers + spec.containers}
    found = []
    for each in status.init_container_statuses:
        stays = each.name in specs and specs[each.name].restart_policy == "Always"
        if not (each.state.terminated and each.state.terminated.exit_code == 0):
            found.append(_container(each, Role.SIDECAR if stays else Role.INIT, specs.get(each.name)))
    main = _main_containers(pod)
    for each in status.container_statuses:
        role = Role.MAIN if each.name in main or not main else Role.SIDECAR
        found.append(_container(each, role, specs.get(each.name)))
    return tuple(sorted(found, key=lambda each: each.role is Role.SIDECAR)[:_MOST_KEPT])


def _main_containers(pod: api.Pod) -> set[str]:
    """Those that do the job's work. Empty where all do."""
    containers = pod.spec.containers
    # Tekton runs its steps in turn, each in a container of its own.
    if len(containers) < 2 or containers[0].name.startswith("step-"):
        return set()
    resources = {each.name: _resources(each) for each in containers}
    with_devices = {
        name
        for name, asked in resources.items()
        if any(is_accelerator(key) and str(n) != "0" for key, n in (asked.limits | asked.requests).items())
    }
    return with_devices or {each.name for each in containers if not _SIDECAR.search(each.name)}


def _resources(container: api.Container) -> api.Resources:
    return decode_leniently(bytes(container.resources), _RESOURCES)


def _container(status: api.ContainerStatus, role: Role, spec: api.Container | None) -> Container:
    waiting, running = status.state.waiting, status.state.running
    run = _run(stopped) if (stopped := status.state.terminated or status.last_state.terminated) else None
    limit = _resources(spec).limits.get("memory", "") if spec and run and run.reason == "OOMKilled" else ""
    reason, message = (waiting.reason, waiting.message) if waiting else ("", "")
    of_its_spec = "Image" in reason or reason == "CreateContainerConfigError"
    return Container(
        shared(status.name),
        role,
        status.ready,
        status.restart_count,
        shared(kept(reason)),
        "" if reason == "CrashLoopBackOff" else kept(message) if of_its_spec else without_quotes(message),
        running is not None,
        (parse_time(running.started_at or "") or 0) if running else 0,
        status.state.terminated is not None,
        run,
        str(limit)[:20],
    )


def _run(stopped: api.Terminated) -> Run:
    finished = parse_time(stopped.finished_at or "") or 0
    # A command that could not be started has a time in 1970.
    started = max(parse_time(stopped.started_at or "") or 0, 0) or finished
    return Run(
        shared(kept(stopped.reason)), stopped.exit_code, started, finished, signature_of(stopped.message)
    )


def _conditions(pod: api.Pod) -> tuple[PodCondition, ...]:
    gates = [gate.condition_type for gate in pod.spec.readiness_gates]
    found = {gate: PodCondition(kept(gate), "", is_gate=True) for gate in gates}
    for each in pod.status.conditions:
        if each.type not in _USUAL_CONDITIONS:
            since = parse_time(each.last_transition_time) or 0
            said = kept(each.reason), kept(each.message)
            found[each.type] = PodCondition(kept(each.type), each.status, *said, since, each.type in gates)
    return tuple(found.values())[:_MOST_KEPT]


class _Claim(Wire, frozen=True):
    claim_name: str = ""


class _Volume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: _Claim | None = None
    ephemeral: Wire | None = None


_VOLUMES: "msgspec.json.Decoder[tuple[_Volume, ...] | None]" = msgspec.json.Decoder(
    tuple[_Volume, ...] | None
)


def volume_claims(pod: api.Pod) -> tuple[str, ...]:
    volumes = bytes(pod.spec.volumes)
    if b"persistentVolumeClaim" not in volumes and b'"ephemeral"' not in volumes:
        return ()
    return tuple(
        each.persistent_volume_claim.claim_name
        if each.persistent_volume_claim
        else f"{pod.metadata.name}-{each.name}"
        for each in decode_leniently(volumes, _VOLUMES) or ()
        if each.persistent_volume_claim or each.ephemeral is not None
    )


def _claims(pod: api.Pod) -> tuple[tuple[str, str], ...]:
    devices = (
        each.resource_claim_name for each in pod.spec.resource_claims + pod.status.resource_claim_statuses
    )
    return (
        *(("PersistentVolumeClaim", name) for name in volume_claims(pod)[:_MOST_KEPT]),
        *(("ResourceClaim", name) for name in dict.fromkeys(devices) if name),
    )[: 2 * _MOST_KEPT]
