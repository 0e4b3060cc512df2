"""Holding a job's fault, or its seeming health, against what is observed. Only doubt costs a walk."""

import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from kueue_exporter.base.times import format_time
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.failure import FailureReason
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.observations import PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.faults import Expected, Fault
from kueue_exporter.nodes.links import link
from kueue_exporter.nodes.observe import owners, reading
from kueue_exporter.nodes.observe.observer import Observer
from kueue_exporter.nodes.observe.owners import Target
from kueue_exporter.nodes.observe.pods import SECONDS_OF_A_SLOW_START, observe_dead_containers, observe_pod
from kueue_exporter.nodes.pods import Pod, Stage

# These say that a job does not run, and not why.
VAGUE = frozenset(
    {Detail.PODS_STARTING, Detail.PODS_MISSING, Detail.READINESS_MISCOUNTED, Detail.UNEXPLAINED}
)
# A verdict needs one observation, and a job's Pods mostly say the same.
_PODS_FOR_A_VERDICT = 8
# What the name of the leading Pod, or of its Job, adds to its owner's.
_LEADERS = {"RayJob": "", "MPIJob": "-launcher", "PyTorchJob": "-master-0", "TFJob": "-chief-0"}
_WILL_NOT_BIND = re.compile(r"InvalidArgument|not supported|not found|[Uu]nsupported")


def examine(
    observer: Observer, job: Job, expected: Expected, fault: Fault | None, started: bool = True
) -> Fault | None:
    cluster = observer.cluster
    if fault is None:
        return _without_a_fault(observer, job, expected) if started else None
    # A scheduler that keeps trying a pending job moves its time each try.
    since = expected.since if started or not fault.pod else fault.pod.created
    if leaving := owners.observe_namespace(cluster, job.namespace):
        return _unexplained(fault, leaving)
    if fault.detail is Detail.CONTAINER_CRASHING and fault.pod and _was_rejected(fault.pod):
        lead = observer.shared_cause(fault.pod, None) or next(observe_pod(cluster, fault.pod), None)
        return _unexplained(fault, lead) if lead else fault
    if fault.detail is Detail.VOLUME_UNAVAILABLE and fault.pod and fault.pod.unbound:
        fault = _with_its_claim(observer, fault, fault.pod.namespace, fault.pod.unbound.claims)
    elif (
        fault.attention is not Attention.WAITING
        and fault.pod
        and (cause := observer.shared_cause(fault.pod, fault.fit))
    ):
        return replace(fault, lead=cause)
    if (
        fault.attention is not Attention.WAITING
        or fault.node_due
        or cluster.now - since < PATIENCE_SECONDS / 2
    ):
        return fault
    target = Target.of(job, expected.links, since, started)
    observed = observer.at_a_glance(fault.pod) if fault.pod else []
    observed = observed or observer.observe(target, most_pods=_PODS_FOR_A_VERDICT)
    loads = fault.detail is Detail.PODS_STARTING and fault.pod and fault.pod.node
    overdue = cluster.now - fault.since >= (SECONDS_OF_A_SLOW_START if loads else PATIENCE_SECONDS)
    cause = observed[0] if overdue and observed and observed[0].depth < Depth.EFFECT else None
    if lead := cause or first_due(observed, cluster.now):
        if fault.detail in VAGUE or fault.detail is Detail.UNSCHEDULABLE:
            return _unexplained(fault, lead)
        return replace(fault, attention=Attention.UNKNOWN, lead=lead)
    return replace(fault, attention=Attention.UNKNOWN) if overdue else fault


def first_due(observations: Iterable[Observation], now: float) -> Observation | None:
    """The likeliest cause, if any of them shows that the job does not merely wait."""
    relevant = [each for each in observations if each.depth is not Depth.ASIDE]
    return relevant[0] if any(each.due <= now for each in relevant) else None


def _was_rejected(pod: Pod) -> bool:
    """By its kubelet, so no container of it has run."""
    rejections = FailureReason.NODE_REJECTED, FailureReason.DEVICE_UNHEALTHY
    return pod.ending is not None and pod.ending.reason in rejections and not pod.report.container


def _unexplained(fault: Fault, lead: Observation) -> Fault:
    return replace(fault, detail=Detail.UNEXPLAINED, attention=Attention.UNKNOWN, lead=lead)


def _with_its_claim(observer: Observer, fault: Fault, namespace: str, claims: Iterable[str]) -> Fault:
    for name in claims:
        for each in observer.of_claim(Subject("PersistentVolumeClaim", namespace, name)):
            if each.depth is Depth.CLAIM and each.advice and _WILL_NOT_BIND.search(each.message):
                return replace(fault, attention=Attention.ACTION_NEEDED, lead=each)
            if each.due <= observer.cluster.now:
                attention = Attention.UNKNOWN if fault.attention is Attention.WAITING else fault.attention
                return replace(fault, attention=attention, lead=each)
    return fault


def _without_a_fault(observer: Observer, job: Job, expected: Expected) -> Fault | None:
    """Health is proved: all of its Pods are there, and its owner is at work."""
    cluster = observer.cluster
    pods = cluster.pods_of(expected.links)
    present = sum([pod.stage is not Stage.FAILED and not pod.deleted for pod in pods])
    short = present < expected.pods
    owner = cluster.related(job.namespace, job.owner_kind, job.owner_name)
    devices = observer.of_devices(pods) if observer.faulty_nodes else []
    done = (not short and _all_done(job, expected, pods)) or _leader_done(cluster, job, expected, pods)
    dead = [each for pod in pods if pod.symptoms for each in observe_dead_containers(pod)]
    if job.owner_kind == "Pod" and len(pods) == 1:
        dead += (each for pod in pods if pod.occupies for each in owners.observe_driver(cluster, pod))
    if not (short or owner or devices or done or dead):
        return None
    changed = max([expected.since, *(pod.created for pod in pods)])
    target = Target.of(job, expected.links, expected.since, started=True)
    if short:
        found = observer.observe(
            target, known=done or _too_few(target, expected, pods, present), most_pods=_PODS_FOR_A_VERDICT
        )
    else:
        found = [*devices, *owners.observe_own_owner(cluster, target)]
        found += done + dead
        if owner and not owners.has_many_jobs(owner.kind):
            found += (
                each for each in reading.of_status(owner, Depth.OWNER, changed) if each.since >= changed
            )
            found += owners.observe_failing_controller(cluster, owner, changed)
            found += owners.observe_late_owner(owner, max([changed, *(pod.since for pod in pods)]))
    if (lead := first_due(found, cluster.now)) is None:
        return None
    return Fault(Detail.UNEXPLAINED, Attention.UNKNOWN, max(lead.since, expected.since), lead=lead)


def _all_done(job: Job, expected: Expected, pods: Collection[Pod]) -> list[Observation]:
    if not (expected.pods and job.owner_kind and all(pod.ended for pod in pods)):
        return []
    since = max(expected.since, *(pod.since for pod in pods))
    return [
        Observation(
            Subject(job.owner_kind, job.namespace, job.owner_name),
            "Ended",
            f"has not finished, although its last Pod ended at {format_time(since)}",
            since,
            Depth.EFFECT,
            since + PATIENCE_SECONDS,
            ours=True,
            advice="Its controller has not acted on that. An administrator must check that it runs, "
            "and that no webhook refuses its updates, such as the removal of the Pods' finalizers.",
        )
    ]


def _leader_done(cluster: Cluster, job: Job, expected: Expected, pods: Collection[Pod]) -> list[Observation]:
    """The others only serve the Pod that leads, and should go with it."""
    if (suffix := _LEADERS.get(job.owner_kind)) is None:
        return []
    name = job.owner_name + suffix
    leaders = [pod for pod in pods if name in (pod.name, pod.owner_name) and pod.owner_kind != "RayCluster"]
    leaders = leaders or [*cluster.pods_of([link(job.namespace, "Job", name)])]
    last = max(leaders, key=lambda pod: pod.since, default=None)
    if not (last and last.since > expected.since and all(pod.ended for pod in leaders)):
        return []
    return [
        Observation(
            Subject(job.owner_kind, job.namespace, job.owner_name),
            "LeaderEnded",
            f"has not finished, although {last.name}, which leads it, ended at {format_time(last.since)}",
            last.since,
            Depth.OWNER,
            last.since + PATIENCE_SECONDS,
            ours=True,
            advice="Its other Pods may be idle. Read that Pod's log, and see if one, such as a Ray head, "
            "has restarted. Unless work goes on, delete the job, and submit it again if need be.",
        )
    ]


def _too_few(target: Target, expected: Expected, pods: Collection[Pod], present: int) -> list[Observation]:
    """By itself that is no fault, since Pods may start in order, unless the scheduler waits for them."""
    if expected.ready is not False or not present:
        return []
    since = max(expected.since, *(pod.deleted or pod.since for pod in pods))
    subject = (
        Subject(target.owner[0], target.namespace, target.owner[1]) if target.owner[0] else target.subject
    )
    message = f"has only {present:,} of its {expected.pods:,} Pods"
    return [
        Observation(subject, "PodsMissing", message, since, Depth.EFFECT, since + PATIENCE_SECONDS, ours=True)
    ]
