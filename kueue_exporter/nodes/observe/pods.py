"""What a Pod's status, its containers and its Events say."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from kueue_exporter.base.text import counted
from kueue_exporter.base.times import format_time
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.model.signatures import OF_A_SURVIVOR, Signature
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event, Topic
from kueue_exporter.nodes.observe import reading
from kueue_exporter.nodes.observe.reading import GRACE_SECONDS, kubectl
from kueue_exporter.nodes.pods import NO_ERROR, Pod, Stage
from kueue_exporter.nodes.symptoms import Container, Role, Symptoms

# A large image, a data set or a model can take this long to load.
SECONDS_OF_A_SLOW_START = 2700
_SETTING_UP = (Topic.ATTACH_FAILED, Topic.MOUNT_FAILED, Topic.SANDBOX_FAILED)
_WAITS_FOR_ANOTHER = re.compile(r"wait|init-pytorch|ready|barrier")
_CARRIES_ITS_DATA = re.compile(r"fuse|proxy|tcpx")
_ECHO = re.compile(r"Error: (ErrImage\w+|ImagePullBackOff|InvalidImageName)$")
_ONLY_TIMED_OUT = re.compile(r"Unable to attach or mount volumes.*(timed out|deadline exceeded)")
# A server that is still loading refuses the connection, or answers 503.
_WRONG_REQUEST = re.compile(r"statuscode: 40[0-5]")
_NO_SYMPTOMS = Symptoms((), (), (), ())


def observe_pod(cluster: Cluster, pod: Pod) -> Iterator[Observation]:
    subject, symptoms = Subject("Pod", pod.namespace, pod.name), pod.symptoms or _NO_SYMPTOMS
    if pod.deleted:
        yield _terminating(subject, pod, symptoms)
    elif pod.stage is Stage.UNSCHEDULABLE:
        yield Observation(subject, pod.report.reason, pod.report.message, pod.since, Depth.EFFECT)
    elif pod.stage is Stage.FAILED and not pod.report.container:
        due = pod.since + PATIENCE_SECONDS
        reason, message = pod.report.reason, pod.report.message
        yield Observation(subject, reason, message, pod.since, Depth.POD, due, node=pod.node)
    if not pod.deleted:
        yield from _of_conditions(subject, pod, symptoms)
        for container in symptoms.containers if pod.report.container or not pod.ended else ():
            if found := of_container(subject, pod, container):
                yield found
        if symptoms.lacks_cluster_dns and any(map(_cannot_find_a_peer, symptoms.containers)):
            message = "has hostNetwork with dnsPolicy ClusterFirst, so it cannot resolve the cluster's names"
            advice = "Set dnsPolicy: ClusterFirstWithHostNet, and submit the job again."
            yield Observation(
                subject, "NoClusterDNS", message, pod.created, Depth.POD, ours=True, advice=advice
            )
    yield from _of_events(cluster, subject, pod, symptoms)


def observe_dead_containers(pod: Pod) -> Iterator[Observation]:
    """Its phase stays Running while any container runs, though one that the work needs has failed."""
    for each in pod.symptoms.containers if pod.symptoms and pod.occupies and not pod.deleted else ():
        needed = each.role is Role.MAIN or _CARRIES_ITS_DATA.search(each.name)
        subject = Subject("Pod", pod.namespace, pod.name)
        if needed and each.exited and (found := of_container(subject, pod, each)):
            yield replace(found, due=found.since + PATIENCE_SECONDS)


def _cannot_find_a_peer(container: Container) -> bool:
    run = container.run
    gave_up = run and container.role is Role.INIT and _WAITS_FOR_ANOTHER.search(container.name)
    return bool(gave_up or (run and run.signature is Signature.NAME_NOT_RESOLVED))


def fails_on_the_node(pod: Pod) -> bool:
    """Before its program has run, or after it was told to stop."""
    if pod.deleted or pod.stage is Stage.CREATING:
        return True
    if pod.stage is Stage.FAILED and not pod.report.container:
        return True
    words = f"{pod.report.reason} {pod.report.ending}"
    return any(each in words for each in ("StartError", "RunContainerError", "CreateContainerError"))


def _terminating(subject: Subject, pod: Pod, symptoms: Symptoms) -> Observation:
    message = (
        f"is still Terminating on node {pod.node}, with a grace period until {format_time(pod.grace_ends)}"
    )
    advice = (
        f"An administrator must check the kubelet and the container runtime of node {pod.node}. Force the "
        "deletion only once the Pod's processes have stopped, or they keep the devices."
    )
    if not pod.occupies:
        message = f"has stopped, but is kept by the finalizer {', '.join(symptoms.finalizers)}"
        advice = "Check the controller that should remove that finalizer."
    due = pod.grace_ends + GRACE_SECONDS
    return Observation(subject, "Terminating", message, pod.deleted, Depth.POD, due, ours=True, advice=advice)


def _of_conditions(subject: Subject, pod: Pod, symptoms: Symptoms) -> Iterator[Observation]:
    for each in symptoms.conditions if not pod.ended else ():
        since = each.since or pod.since
        if each.is_gate and each.status != "True":
            started = all(container.ready for container in symptoms.containers) and pod.node
            yield Observation(
                subject,
                "ReadinessGate",
                f"is not Ready until its readiness gate {each.type} is True",
                since,
                Depth.POD if started else Depth.ASIDE,
                since + PATIENCE_SECONDS if started else NEVER,
                ours=True,
                advice="Check the controller that should set that condition, or remove the readiness gate.",
            )
        failed = reading.has_failed(each.type, each.status, each.reason)
        if each.status and (failed or (failed is not None and each.message)):
            due = since + (GRACE_SECONDS if failed else PATIENCE_SECONDS)
            yield Observation(subject, each.reason or each.type, each.message, since, Depth.POD, due)


def of_container(subject: Subject, pod: Pod, container: Container) -> Observation | None:
    run, which = container.run, f"{container.role} {container.name}"
    logs = kubectl(subject, "logs {name} -c {container}", container=container.name)
    if container.reason not in NO_ERROR and container.reason != "CrashLoopBackOff":
        message = f"{which}: {container.message or container.reason}"
        private = "Image" in container.reason or container.reason == "CreateContainerConfigError"
        return Observation(subject, container.reason, message, pod.since, Depth.CONTAINER, private=private)
    loops = container.reason == "CrashLoopBackOff" or (container.running and container.restarts > 1)
    if run and (loops or (container.exited and run.exit_code)):
        limit = f" at its memory limit of {container.memory_limit}" if container.memory_limit else ""
        message = f"had its {which} exit ({run}){limit}"
        message += f", with {counted(container.restarts, 'restart')} so far" * bool(container.restarts)
        message += f". Its last output shows {run.signature.words}" if run.signature else ""
        if loops:
            logs = kubectl(subject, "logs {name} -c {container} --previous", container=container.name)
        return Observation(
            subject,
            run.reason or "Error",
            message,
            run.finished or pod.since,
            Depth.EFFECT if run.signature in OF_A_SURVIVOR or container.ready else Depth.CONTAINER,
            (run.finished or pod.since) + GRACE_SECONDS if container.exited else NEVER,
            ours=True,
            advice=run.signature.advice if run.signature else "",
            commands=logs,
        )
    if container.running and container.role is Role.INIT:
        since = container.started or pod.since
        waits = _WAITS_FOR_ANOTHER.search(container.name)
        return Observation(
            subject,
            "PodInitializing",
            f"is still in its {which}",
            since,
            Depth.EFFECT,
            since + (PATIENCE_SECONDS if waits else SECONDS_OF_A_SLOW_START),
            ours=True,
            advice=f"The log of {container.name} shows what it waits for."
            + " If that runs, it cannot be reached: check its Service, DNS and NetworkPolicies."
            * bool(waits),
            commands=logs,
        )
    if container.running and not container.ready:
        message, since = f"runs, but its {which} is not Ready", container.started or pod.since
        advice = f"Read the log of {container.name}, and compare its probes with what it serves."
        return Observation(subject, "NotReady", message, since, Depth.EFFECT, NEVER, 1, 1, True, advice, logs)
    return None


def _of_events(cluster: Cluster, subject: Subject, pod: Pod, symptoms: Symptoms) -> Iterator[Observation]:
    events = [e for e in cluster.events_about(pod.namespace, "Pod", pod.name) if e.last_seen >= pod.created]
    if not events:
        return
    latest = {event.topic: event.last_seen for event in events}
    # A container that runs again is still judged by what ended its last run.
    # The kubelet writes a frequent Event only every few minutes.
    runs = [
        each.run.started - PATIENCE_SECONDS if each.run else each.started
        for each in symptoms.containers
        if not each.ready or each.restarts > 1
    ]
    started = max(
        (each.started or (each.run.started if each.run else 0) for each in symptoms.containers), default=0
    )
    for event in events:
        if not (reading.is_abnormal(event) or event.topic is Topic.NO_NODE_COMING):
            continue
        repeats = event.reason == "Failed" and pod.stage is Stage.BAD_CONFIG
        repeats |= pod.ended and event.reason == pod.report.reason
        if repeats or event.reason == "BackOff" or _ECHO.match(event.message):
            continue
        if event.topic is Topic.NO_NODE_COMING:
            if not pod.node and event.last_seen >= latest.get(Topic.NODE_COMING, 0):
                # It gives every node group's excuse, so it says more only where one has really failed.
                yield reading.of_event(subject, event, Depth.POD, lasts=False)
        elif event.reason in ("FailedScheduling", "Unschedulable"):
            if pod.stage is Stage.UNTRIED:
                yield replace(reading.of_event(subject, event, Depth.EFFECT, lasts=False), due=NEVER)
        elif event.reason == "Unhealthy" or event.reason.endswith("Hook"):
            if runs and event.last_seen >= min(filter(None, runs), default=0):
                yield _of_probe(subject, pod, event, symptoms)
        elif not _is_overcome(pod, event, latest, started):
            found = reading.of_event(subject, event, _depth(pod, event), not started or bool(pod.deleted))
            yield replace(found, node=pod.node)
    if pod.stage in (Stage.CREATING, Stage.STARTING) and latest.get(Topic.PULLING, 0) > started:
        since = latest[Topic.PULLING]
        advice = "A large image takes minutes. The Pod's Events say which image it is, and when it has come."
        message, due = f"has begun to pull an image on node {pod.node}", since + SECONDS_OF_A_SLOW_START
        yield Observation(subject, "Pulling", message, since, Depth.EFFECT, due, ours=True, advice=advice)


def _is_overcome(pod: Pod, event: Event, latest: dict[Topic | None, int], started: int) -> bool:
    """Volumes are attached and mounted, then the sandbox is made, and only then is an image pulled."""
    if pod.deleted:
        return event.last_seen < pod.deleted
    if event.topic in _SETTING_UP and pod.stage is not Stage.CREATING:
        return True
    if event.topic is Topic.ATTACH_FAILED and latest.get(Topic.ATTACHED, 0) >= event.last_seen:
        return True
    if pod.stage in (Stage.BAD_IMAGE, Stage.BAD_CONFIG):
        return event.last_seen < started
    if pod.node and "Bind" in event.reason:
        return True
    return event.last_seen < started or event.last_seen <= latest.get(Topic.PULLING, 0)


def _depth(pod: Pod, event: Event) -> Depth:
    if reading.is_noise(event):
        return Depth.POD if pod.stage is Stage.BAD_IMAGE and "ImagePull" in event.reason else Depth.ASIDE
    return Depth.EFFECT if _ONLY_TIMED_OUT.search(event.message) else Depth.POD


def _of_probe(subject: Subject, pod: Pod, event: Event, symptoms: Symptoms) -> Observation:
    found = replace(reading.of_event(subject, event, Depth.POD, lasts=False), private=True)
    ended = [each.run for each in symptoms.containers if each.run and (not each.ready or each.restarts > 1)]
    if event.reason != "Unhealthy":
        return found
    if ended and (pod.stage is not Stage.STARTING or not event.message.startswith("Readiness")):
        # Probes also fail on a container that dies by itself. One that they kill ends on a signal.
        killed = any(run.exit_code in (0, 137, 143) and run.reason != "OOMKilled" for run in ended)
        kills = killed and not event.message.startswith("Readiness")
        return found if kills else replace(found, depth=Depth.EFFECT, due=NEVER)
    if _WRONG_REQUEST.search(event.message) and event.count > 1:
        return replace(found, due=event.first_seen + PATIENCE_SECONDS // 2)
    # The kubelet itself ends a start that takes longer than the probe allows.
    if event.message.startswith("Startup"):
        advice = "The container may still be loading. Its log says how far it has come."
        return replace(found, due=event.first_seen + SECONDS_OF_A_SLOW_START, advice=advice)
    return found
