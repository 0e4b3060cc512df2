"""Why a job's Pods do not run. It reads the cluster's records, and no clock."""

import re
from collections.abc import Collection, Iterator, Sequence

import msgspec

from kueue_exporter.cluster.events import Event, Topic
from kueue_exporter.cluster.fit import Fit
from kueue_exporter.cluster.links import Link
from kueue_exporter.cluster.nodes import Node
from kueue_exporter.cluster.pods import Pod, Stage, Unbound
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.core.codes import Attention, Detail

_ACTION, _UNKNOWN, _WAITING = Attention.ACTION_NEEDED, Attention.UNKNOWN, Attention.WAITING
# In order of precedence: where a job's Pods differ, the first that applies to any of them wins.
ATTENTION_OF_POD_DETAIL = {
    Detail.NODE_LOST: _UNKNOWN,
    Detail.CONTAINER_CONFIG_ERROR: _ACTION,
    Detail.IMAGE_PULL_FAILED: _ACTION,
    Detail.CONTAINER_CRASHING: _ACTION,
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
_ABOUT_VOLUMES = re.compile(
    r"persistent ?volume|volume (zone|count|controller|node)|free storage|available disk", re.I
)
_MAY_STILL_BIND = re.compile(r"unbound immediate|waiting for ephemeral|max volume count|available disk")
_CONFIG_VOLUME = re.compile(r'(secret|configmap) "[^"]*" not found|non-existent (secret|config) key')
_MAY_STILL_MOUNT = re.compile(r"Multi-Attach|timed out|DeadlineExceeded|Waiting for detach")
_TRIES_AT_A_MOUNT = 5
# An autoscaler that is at a limit or backing off says nothing of the Pod itself.
_MAY_SCALE_LATER = re.compile(r"max .* reached|backoff|limit|quota|fail|capacity", re.I)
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
    # A node is being added for it.
    node_coming: bool = False


def find_fault(cluster: Cluster, expected: Expected) -> Fault | None:
    pods = cluster.pods_of(expected.links)
    live = [pod for pod in pods if not (pod.ended or pod.deleted)]
    running = sum(pod.stage is Stage.RUNNING and not _on_a_lost_node(cluster, pod) for pod in live)
    # Any further Pods are not yet its due, as where an elastic job waits to grow.
    short = running < expected.pods
    faults = [*_of_live_pods(cluster, live), *_of_absent_pods(cluster, expected, pods, live)] if short else []
    if faults:
        worst = min(faults, key=_precedence)
        if worst.detail is Detail.PODS_STARTING and running and _works_through_a_list(pods, faults):
            return None
        alike = sum(fault.pods for fault in faults if fault.detail is worst.detail)
        return msgspec.structs.replace(worst, pods=alike, since=max(worst.since, expected.since))
    succeeded = [pod for pod in pods if pod.stage is Stage.SUCCEEDED]
    if expected.ready is False and running and running + len(succeeded) >= expected.pods:
        return _fault(Detail.READINESS_MISCOUNTED, expected.since, min(succeeded, key=_name, default=None))
    if not (live or succeeded or expected.ready) and expected.pods:
        last = max(_failed(pods, expected.since), key=_latest, default=None)
        return _fault(
            Detail.PODS_MISSING, max([expected.since, *(pod.deleted or pod.since for pod in pods)]), last
        )
    return None


def find_stopping(cluster: Cluster, links: Sequence[Link], since: int) -> Fault | None:
    """Of a job that has been told to stop."""
    stopping = [pod for pod in cluster.pods_of(links) if pod.deleted and pod.occupies]
    if not stopping:
        return None
    first = min(stopping, key=lambda pod: (pod.grace_ends, pod.name))
    return Fault(Detail.PODS_TERMINATING, _WAITING, since, first, len(stopping), cluster.node(first.node))


def _fault(detail: Detail, since: int, pod: Pod | None, event: Event | None = None) -> Fault:
    return Fault(detail, ATTENTION_OF_POD_DETAIL[detail], since, pod, 1, event=event)


def _precedence(fault: Fault) -> tuple[int, bool, int, str]:
    return _RANK[fault.detail], fault.attention is _WAITING, fault.since, fault.pod.name if fault.pod else ""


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


def _on_a_lost_node(cluster: Cluster, pod: Pod) -> Fault | None:
    node = cluster.node(pod.node)
    if node is None or not node.lost:
        return None
    return Fault(Detail.NODE_LOST, _UNKNOWN, max(node.not_ready_since, pod.created), pod, 1, node)


def _being_created(cluster: Cluster, pod: Pod) -> Fault:
    event = cluster.latest_event_of(pod, (Topic.MOUNT_FAILED, Topic.SANDBOX_FAILED))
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
    pod = pods[0]
    # A node is refused for a volume only once it has passed every test that we could repeat.
    if _ABOUT_VOLUMES.search(unbound.refusal):
        attention = _WAITING if _MAY_STILL_BIND.search(unbound.refusal) else _ACTION
        return Fault(Detail.VOLUME_UNAVAILABLE, attention, pod.since, pod, len(pods))
    fit = None
    if cluster.sees_every_node:
        find = cluster.room.fit if cluster.sees_every_pod else cluster.room.when_empty
        fit = find(unbound.placement, pod.requests)
    detail = (fit and fit.detail) or Detail.UNSCHEDULABLE
    # An autoscaler may write only to some of a job's Pods.
    said = filter(
        None, (cluster.latest_event_of(each, (Topic.NODE_COMING, Topic.NO_NODE_COMING)) for each in pods)
    )
    event = max(said, key=lambda event: (event.last_seen, event.topic is Topic.NODE_COMING), default=None)
    coming = event.topic is Topic.NODE_COMING if event else unbound.provisioned
    attention = ATTENTION_OF_POD_DETAIL[detail]
    if coming:
        attention = _WAITING
    elif _MAY_SCALE_LATER.search(event.message) if event else cluster.may_scale_up:
        attention = _UNKNOWN
    return Fault(detail, attention, pod.since, pod, len(pods), fit=fit, event=event, node_coming=coming)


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
    crashed = [pod for pod in failed if pod.node]
    if _one_after_another(crashed, expected.pods):
        since = min(pod.since for pod in crashed)
        yield Fault(Detail.CONTAINER_CRASHING, _ACTION, since, max(crashed, key=_latest), len(crashed))
    if len(live) < expected.pods:
        # These Events outlive the fault. One is past once a Pod has been made after it.
        newest = max([expected.since, *(pod.created for pod in pods)])
        if event := cluster.latest_event(expected.links, (Topic.POD_REFUSED,), newest):
            yield _fault(Detail.PODS_REFUSED, newest, None, event)


def _failed(pods: Collection[Pod], since: int) -> list[Pod]:
    """A Pod that is stopped on purpose fails too."""
    return [pod for pod in pods if pod.stage is Stage.FAILED and not pod.deleted and pod.since >= since]


def _one_after_another(failed: list[Pod], at_once: int) -> bool:
    """Not a gang that went down together, once."""
    if len(failed) < 2:
        return False
    return len(failed) > at_once or max(pod.created for pod in failed) > min(pod.since for pod in failed)
