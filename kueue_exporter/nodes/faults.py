"""Why a job's Pods do not run. It reads the cluster's records."""

import re
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.observations import Observation
from kueue_exporter.nodes import retries
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event, Topic
from kueue_exporter.nodes.fit import Fit, fit_where_full
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.observe.reading import waits_for_a_sibling
from kueue_exporter.nodes.pods import Pod, Report, Stage, Unbound

_ACTION, _UNKNOWN, _WAITING = Attention.ACTION_NEEDED, Attention.UNKNOWN, Attention.WAITING
# In order of precedence: where a job's Pods differ, the first that applies to any of them wins.
ATTENTION_OF_POD_DETAIL = {
    Detail.NODE_LOST: _UNKNOWN,
    Detail.CONTAINER_CONFIG_ERROR: _ACTION,
    Detail.IMAGE_PULL_FAILED: _ACTION,
    Detail.CONTAINER_CRASHING: _ACTION,
    Detail.MAIN_CONTAINER_EXITED: _UNKNOWN,
    Detail.PODS_REFUSED: _ACTION,
    Detail.VOLUME_UNAVAILABLE: _ACTION,
    Detail.NO_MATCHING_NODE: _ACTION,
    Detail.POD_TOO_LARGE: _ACTION,
    Detail.NODES_UNAVAILABLE: _UNKNOWN,
    Detail.NODE_TAINT: _ACTION,
    Detail.NODES_FRAGMENTED: _UNKNOWN,
    Detail.NODES_FULL: _UNKNOWN,
    Detail.UNSCHEDULABLE: _UNKNOWN,
    Detail.PODS_GATED: _WAITING,
    Detail.PODS_MISSING: _WAITING,
    Detail.PODS_STARTING: _WAITING,
    Detail.READINESS_MISCOUNTED: _WAITING,
    Detail.PODS_TERMINATING: _WAITING,
}
_RANK = {detail: rank for rank, detail in enumerate(ATTENTION_OF_POD_DETAIL)}
_DETAIL_OF_STAGE = {
    Stage.BAD_CONFIG: Detail.CONTAINER_CONFIG_ERROR,
    Stage.BAD_IMAGE: Detail.IMAGE_PULL_FAILED,
    Stage.CRASHING: Detail.CONTAINER_CRASHING,
    Stage.GATED: Detail.PODS_GATED,
}
_BROKEN = (Stage.BAD_CONFIG, Stage.BAD_IMAGE, Stage.CRASHING)
_ABOUT_VOLUMES = re.compile(
    r"persistent ?volume|volume (zone|count|controller|node)|free storage|available disk", re.I
)
# Said node by node, of a claim that is bound.
VOLUME_ELSEWHERE = re.compile(
    r"volume node affinity conflict|PersistentVolume's node affinity|available volume zone"
)
_NO_ROOM = re.compile(r"Insufficient |Too many pods")
# The scheduler tests these after the volumes, so some node suits those.
_PAST_THE_VOLUMES = re.compile(r"pod (anti-)?affinity|pods anti-affinity|topology spread")
_MAY_STILL_BIND = re.compile(r"unbound immediate|waiting for ephemeral|max volume count|available disk")
_CONFIG_VOLUME = re.compile(r'(secret|configmap) "[^"]*" not found|non-existent (secret|config) key')
_MAY_STILL_MOUNT = re.compile(r"Multi-Attach|timed out|DeadlineExceeded|Waiting for detach")
_TRIES_AT_A_MOUNT, _RESTARTS_OF_A_LOOP = 5, 3
# An autoscaler that is at a limit or backing off says nothing of the Pod itself.
_MAY_SCALE_LATER = re.compile(r"max .* reached|backoff|limit|quota|fail|capacity", re.I)
# By default Cluster Autoscaler and Karpenter both give up on a new node after this long.
_SECONDS_FOR_A_NODE_TO_COME = 900
_PROMISES_OF_A_LOOP, _MOST_LEAVING = 3, 16
_NOMINATED_NODE = re.compile(r"\bnode/([\w.-]+)")
# A controller that is still refused writes its Event again within this time.
_SECONDS_BETWEEN_REFUSALS = 1200
# How many different requests among a job's unscheduled Pods are held against the nodes.
_MOST_DEMANDS = 20


class Expected(msgspec.Struct, frozen=True, gc=False):
    """What a scheduler expects of a job that it has let start."""

    links: Sequence[Link]
    # How many Pods should run now.
    pods: int
    # What ended before this belongs to an earlier admission.
    since: int
    # The scheduler's own word on whether the Pods are ready, if it has one.
    ready: bool | None = None


class Fault(msgspec.Struct, frozen=True, gc=False):
    detail: Detail
    attention: Attention
    since: int
    # The first Pod that has it, and how many do.
    pod: Pod | None = None
    pods: int = 0
    node: Node | None = None
    fit: Fit | None = None
    event: Event | None = None
    # While a node is being added for it: when that should have joined.
    node_due: int | None = None
    # Its volume keeps it off some nodes, and `fit` is of the others.
    tied_by_volume: bool = False
    # The observation that decided its detail or its attention.
    lead: Observation | None = None
    # The Pod that runs for now, after others or its own container have failed.
    next_try: Pod | None = None


def find_fault(cluster: Cluster, expected: Expected) -> Fault | None:
    pods = cluster.pods_of(expected.links)
    live = [pod for pod in pods if not (pod.ended or pod.deleted)]
    running = sum(pod.stage is Stage.RUNNING and not _on_a_lost_node(cluster, pod) for pod in live)
    # Any further Pods are not yet its due, as where an elastic job waits to grow.
    short = running < expected.pods
    faults = [*_of_live_pods(cluster, live), *_of_absent_pods(cluster, expected, pods, live)] if short else []
    if not short and running < len(live):
        # However many it can do without, one that cannot start is a fault.
        faults += _of_live_pods(cluster, [pod for pod in live if pod.stage in _BROKEN])
    faults += _of_running_pods(cluster, expected, pods, live)
    if faults:
        worst = min(faults, key=_precedence)
        if worst.detail is Detail.PODS_STARTING and running and _works_through_a_list(pods, faults):
            return None
        alike = sum(fault.pods for fault in faults if fault.detail is worst.detail)
        return replace(worst, pods=alike, since=max(worst.since, expected.since))
    succeeded = [pod for pod in pods if pod.stage is Stage.SUCCEEDED]
    if expected.ready is False and running and running + len(succeeded) >= expected.pods:
        return _fault(Detail.READINESS_MISCOUNTED, expected.since, min(succeeded, key=_name, default=None))
    if not (live or succeeded or expected.ready) and expected.pods:
        last = max(_failed(pods, expected.since), key=_latest, default=None)
        return _fault(
            Detail.PODS_MISSING, max([expected.since, *(pod.deleted or pod.since for pod in pods)]), last
        )
    return None


def find_refusal(cluster: Cluster, expected: Expected, active: int | None) -> Fault | None:
    """What Events alone say, where Pods are not known. `active` is the owner's count of its Pods."""
    if expected.ready or (active or 0) >= expected.pods:
        return None
    # These Events outlive the fault, so an old one counts only while there is known to be no Pod.
    since = expected.since if active == 0 else max(expected.since, cluster.now - _SECONDS_BETWEEN_REFUSALS)
    event = cluster.latest_event(expected.links, (Topic.POD_REFUSED,), since)
    return _fault(Detail.PODS_REFUSED, expected.since, None, event) if event else None


def find_stopping(cluster: Cluster, links: Sequence[Link], since: int) -> Fault | None:
    """Of a job that has been told to stop."""
    stopping = [pod for pod in cluster.pods_of(links) if pod.deleted and pod.occupies]
    if not stopping:
        return None
    first = min(stopping, key=lambda pod: (pod.grace_ends, pod.name))
    return Fault(Detail.PODS_TERMINATING, _WAITING, since, first, len(stopping), cluster.node(first.node))


def _fault(detail: Detail, since: int, pod: Pod | None, event: Event | None = None) -> Fault:
    return Fault(detail, ATTENTION_OF_POD_DETAIL[detail], since, pod, 1, event=event)


def _precedence(fault: Fault) -> tuple[int, bool, bool, int, str]:
    pod = fault.pod
    # A plain error is what the other ranks end with once one has died.
    follows = bool(pod and pod.report.ending == "Error, exit code 1")
    return _RANK[fault.detail], fault.attention is _WAITING, follows, fault.since, pod.name if pod else ""


def _name(pod: Pod) -> str:
    return pod.name


def _latest(pod: Pod) -> tuple[int, str]:
    return pod.since, pod.name


def _works_through_a_list(pods: Collection[Pod], starting: list[Fault]) -> bool:
    """A Job with more completions than it runs at once always has a Pod starting."""
    first_done = min((pod.since for pod in pods if pod.stage is Stage.SUCCEEDED), default=None)
    return first_done is not None and all(fault.pod and fault.pod.created >= first_done for fault in starting)


def _of_live_pods(cluster: Cluster, live: list[Pod]) -> Iterator[Fault]:
    refused = []
    for pod in live:
        if lost := _on_a_lost_node(cluster, pod):
            yield lost
        elif pod.stage is Stage.UNSCHEDULABLE:
            refused.append(pod)
        elif pod.stage in _DETAIL_OF_STAGE:
            yield _fault(_DETAIL_OF_STAGE[pod.stage], pod.since, pod)
        elif pod.stage is Stage.CREATING:
            yield _being_created(cluster, pod)
        elif (
            pod.unbound
            and pod.stage is Stage.UNTRIED
            and pod.unbound.scheduler not in ("", "default-scheduler")
        ):
            yield Fault(Detail.UNSCHEDULABLE, _WAITING, pod.since, pod, 1)
        elif pod.stage is not Stage.RUNNING:
            yield _fault(Detail.PODS_STARTING, pod.since, pod)
    yield from _of_unscheduled_pods(cluster, refused)


def _of_running_pods(
    cluster: Cluster, expected: Expected, pods: Collection[Pod], live: list[Pod]
) -> Iterator[Fault]:
    for pod in live:
        if pod.symptoms is None:
            continue
        if (main := retries.outlived_container(pod, cluster.now)) and main.run:
            yield _fault(Detail.MAIN_CONTAINER_EXITED, main.run.finished, pod)
        elif pod.stage is not Stage.CRASHING and (main := retries.restarting_container(pod, cluster.now)):
            report = Report("", "", main.name, "", main.restarts, str(main.run))
            since = main.run.finished if main.run else pod.since
            yield Fault(
                Detail.CONTAINER_CRASHING, _ACTION, since, replace(pod, report=report), 1, next_try=pod
            )
    if len(pods) - len(live) < 2:
        return
    last_success = max((pod.since for pod in pods if pod.stage is Stage.SUCCEEDED), default=0)
    crashed = [p for p in _failed(pods, max(expected.since, last_success)) if p.node and not p.disrupted]
    if _one_after_another(crashed, expected.pods) and (again := retries.next_try(crashed, live, cluster.now)):
        since, last = min(pod.since for pod in crashed), max(crashed, key=_latest)
        yield Fault(Detail.CONTAINER_CRASHING, _ACTION, since, last, len(crashed), next_try=again)


def _on_a_lost_node(cluster: Cluster, pod: Pod) -> Fault | None:
    node = cluster.node(pod.node)
    if node is None or not node.lost:
        return None
    return Fault(Detail.NODE_LOST, _UNKNOWN, max(node.not_ready_since, pod.created), pod, 1, node)


def _last_setback(cluster: Cluster, pod: Pod) -> Event | None:
    """Volumes are attached and mounted, then the sandbox is made, and only then is an image pulled."""
    topics = [Topic.MOUNT_FAILED, Topic.SANDBOX_FAILED, Topic.PULLING]
    attaching = cluster.latest_event_of(pod, (Topic.ATTACH_FAILED, Topic.ATTACHED))
    if attaching and attaching.topic is Topic.ATTACH_FAILED:
        topics.append(Topic.ATTACH_FAILED)
    event = cluster.latest_event_of(pod, topics)
    return None if event and event.topic is Topic.PULLING else event


def _being_created(cluster: Cluster, pod: Pod) -> Fault:
    event = _last_setback(cluster, pod)
    if event is None or event.topic is Topic.SANDBOX_FAILED:
        return _fault(Detail.PODS_STARTING, pod.since, pod, event)
    if _CONFIG_VOLUME.search(event.message):
        return _fault(Detail.CONTAINER_CONFIG_ERROR, pod.since, pod, event)
    passing = event.count < _TRIES_AT_A_MOUNT and _MAY_STILL_MOUNT.search(event.message)
    return Fault(Detail.VOLUME_UNAVAILABLE, _WAITING if passing else _ACTION, pod.since, pod, 1, event=event)


def _of_unscheduled_pods(cluster: Cluster, pods: list[Pod]) -> Iterator[Fault]:
    alike: dict[object, list[Pod]] = {}
    for pod in sorted(pods, key=_latest):
        if pod.unbound:
            alike.setdefault((pod.unbound.placement, pod.unbound.claims, pod.requests), []).append(pod)
    for same in list(alike.values())[:_MOST_DEMANDS]:
        assert same[0].unbound
        yield _unscheduled(cluster, same, same[0].unbound)


def _unscheduled(cluster: Cluster, pods: list[Pod], unbound: Unbound) -> Fault:
    pod, refusal = pods[0], unbound.refusal
    tied = bool(VOLUME_ELSEWHERE.search(refusal))
    # A node is refused for a volume only once it has passed every test that we could repeat.
    if _ABOUT_VOLUMES.search(VOLUME_ELSEWHERE.sub("", refusal)):
        attention = _WAITING if _MAY_STILL_BIND.search(refusal) else _ACTION
        return Fault(Detail.VOLUME_UNAVAILABLE, attention, pod.since, pod, len(pods))
    fit = None
    if cluster.sees_every_node:
        find = cluster.room.fit if cluster.sees_every_pod else cluster.room.when_empty
        fit = find(unbound.placement, cluster.room.limited_by_nodes(pod.requests))
    detail = (fit and fit.detail) or Detail.UNSCHEDULABLE
    if tied and detail is Detail.UNSCHEDULABLE and not _PAST_THE_VOLUMES.search(refusal):
        detail, fit = _beside_its_volume(cluster, fit, refusal)
    # An autoscaler may write only to some of a job's Pods.
    said = filter(
        None, (cluster.latest_event_of(each, (Topic.NODE_COMING, Topic.NO_NODE_COMING)) for each in pods)
    )
    event = max(said, key=lambda event: (event.last_seen, event.topic is Topic.NODE_COMING), default=None)
    promised = event.topic is Topic.NODE_COMING if event else unbound.provisioned
    due = _node_due(event, pod, fit, cluster.now) if promised else None
    if due and _promises_fail(cluster, pod):
        due = None
    attention = ATTENTION_OF_POD_DETAIL[detail]
    if due or (fit and _room_is_being_made(cluster, fit)):
        attention = _WAITING
    elif promised or (_MAY_SCALE_LATER.search(event.message) if event else cluster.may_scale_up):
        attention = _UNKNOWN
    return Fault(
        detail, attention, pod.since, pod, len(pods), fit=fit, event=event, node_due=due, tied_by_volume=tied
    )


def _beside_its_volume(cluster: Cluster, fit: Fit | None, refusal: str) -> tuple[Detail, Fit | None]:
    """Its volume is at fault only if no node that is full or out of service may be the one that it needs."""
    if _NO_ROOM.search(refusal):
        if not (fit and cluster.sees_every_pod):
            return Detail.UNSCHEDULABLE, fit
        if (full := fit_where_full(fit, cluster.room.free)) and full.detail:
            return full.detail, full
    if fit and fit.unavailable:
        return Detail.NODES_UNAVAILABLE, replace(fit, detail=Detail.NODES_UNAVAILABLE, nodes=fit.unavailable)
    return Detail.VOLUME_UNAVAILABLE, None


def _room_is_being_made(cluster: Cluster, fit: Fit) -> bool:
    """By Pods that are within their grace period, as after a preemption."""
    if fit.detail not in (Detail.NODES_FULL, Detail.NODES_FRAGMENTED) or fit.degraded:
        return False
    leaving = cluster.room.stopping_in_the_way(fit.nodes, fit.short, _MOST_LEAVING).first
    if not leaving or leaving[0].grace_ends <= cluster.now:
        return False
    free, asked = cluster.room.free, dict(fit.requests)
    return all(
        free.of(name).most(fit.nodes) + sum(dict(pod.requests).get(name, 0) for pod in leaving)
        >= asked.get(name, 0)
        for name in fit.short
    )


def _promises_fail(cluster: Cluster, pod: Pod) -> bool:
    """An autoscaler whose nodes never come, or never take the Pod, goes on promising."""
    promises = [
        e for e in cluster.events_about(pod.namespace, "Pod", pod.name) if e.topic is Topic.NODE_COMING
    ]
    overdue = any(cluster.now - each.first_seen > _SECONDS_FOR_A_NODE_TO_COME for each in promises)
    return overdue and sum(each.count for each in promises) >= _PROMISES_OF_A_LOOP


def _node_due(promise: Event | None, pod: Pod, fit: Fit | None, now: float) -> int | None:
    """None once the node is overdue, or has joined and been taken by other Pods."""
    named = _NOMINATED_NODE.search(promise.message) if promise else None
    if (
        named
        and fit
        and fit.detail in (Detail.NODES_FULL, Detail.NODES_FRAGMENTED)
        and fit.nodes.has(named[1])
    ):
        return None
    due = (promise.last_seen if promise else pod.since) + _SECONDS_FOR_A_NODE_TO_COME
    return due if now < due else None


def _of_absent_pods(
    cluster: Cluster, expected: Expected, pods: Collection[Pod], live: list[Pod]
) -> Iterator[Fault]:
    """What the Pods that have gone, or were never made, say of a job that has too few."""
    for pod in pods:
        # A Pod on a lost node is deleted after some minutes, and then nothing is left to stop it.
        still_counted = pod.deleted > expected.since and pod.occupies and len(live) < expected.pods
        if still_counted and (lost := _on_a_lost_node(cluster, pod)):
            yield lost
    last_success = max(
        (pod.since for pod in pods if pod.stage in (Stage.RUNNING, Stage.SUCCEEDED)), default=0
    )
    failed = _failed(pods, max(expected.since, last_success))
    killed = [pod for pod in failed if pod.unbound and pod.unbound.refusal]
    if killed and all(pod.node for pod in live):
        yield from _of_unscheduled_pods(cluster, killed)
    crashed = [pod for pod in failed if pod.node and not pod.disrupted]
    looped = any(pod.report.restarts >= _RESTARTS_OF_A_LOOP for pod in crashed) and len(live) < expected.pods
    if looped or _one_after_another(crashed, expected.pods):
        since = min(pod.since for pod in crashed)
        yield Fault(Detail.CONTAINER_CRASHING, _ACTION, since, max(crashed, key=_latest), len(crashed))
    if len(live) < expected.pods:
        # These Events outlive the fault. One is past once a Pod has been made after it.
        newest = max([expected.since, *(pod.created for pod in pods)])
        event = cluster.latest_event(expected.links, (Topic.POD_REFUSED,), newest)
        if event and not waits_for_a_sibling(event, live):
            yield _fault(Detail.PODS_REFUSED, newest, None, event)


def _failed(pods: Collection[Pod], since: int) -> list[Pod]:
    """A Pod that is stopped on purpose fails too."""
    return [pod for pod in pods if pod.stage is Stage.FAILED and not pod.deleted and pod.since >= since]


def _one_after_another(failed: list[Pod], at_once: int) -> bool:
    """Not a gang that went down together, once."""
    if len(failed) < 2:
        return False
    return len(failed) > at_once or max(pod.created for pod in failed) > min(pod.since for pod in failed)
