"""The stores of Kubernetes' own objects, with the indexes that join them to jobs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Protocol

from kueue_exporter.cluster import api, events, jobs
from kueue_exporter.cluster.events import Event, Topic
from kueue_exporter.cluster.jobs import BatchJob
from kueue_exporter.cluster.links import Link, link
from kueue_exporter.cluster.nodes import Node, read_node
from kueue_exporter.cluster.pods import Pod, read_pod
from kueue_exporter.cluster.room import Room
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore, Changes, Need, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.resource import Scope

RESOURCES = (api.PODS, api.NODES, api.EVENTS, api.JOBS, api.PRIORITY_CLASSES, api.CONFIG_MAPS)
# cluster-autoscaler keeps it wherever it runs, also where its own Pod is out of sight.
AUTOSCALER_STATUS = Scope(("kube-system",), "cluster-autoscaler-status")
_SCALING = (Topic.NODE_COMING, Topic.NO_NODE_COMING)


class Follower(Protocol):
    """Each call only takes note, and costs next to nothing."""

    def follows(self, link: Link) -> bool: ...

    def touched(self, links: Iterable[Link]) -> None:
        """A Pod, an Event or a Job with these links has changed."""

    def nodes_changed(self) -> None:
        """A Pod that has no node may now have another reason for it."""

    def sources_changed(self) -> None:
        """A source can be seen that could not, or the reverse."""


def exists(_: Object) -> bool:
    return True


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.is_read = settings.pods is not False
        namespaces = settings.pod_namespaces or settings.namespaces
        need = Need.EXPECTED if settings.pods else Need.IF_PERMITTED
        health = self._health_changed
        self.pods = Store(
            api.PODS, api.Pod, read_pod, Scope(namespaces), self._pods_changed, health, need=need
        )
        # Whoever may see only some namespaces seldom may see Nodes.
        of_nodes = Need.IF_PERMITTED if namespaces else need
        self.nodes = Store(
            api.NODES, api.Node, read_node, Scope(), self._nodes_changed, health, need=of_nodes
        )
        wanted = Scope(namespaces, field_selector=events.FIELD_SELECTOR)
        self.events: Store[api.Event, Event] = Store(
            api.EVENTS, api.Event, events.read_event, wanted, self._events_changed, health, need=need
        )
        read_job = jobs.read_job if settings.every_job else jobs.read_queued_job
        wanted = Scope(namespaces, label_selector="" if settings.every_job else api.QUEUE_LABEL)
        self.jobs: Store[api.Job, BatchJob] = Store(
            api.JOBS, api.Job, read_job, wanted, self._jobs_changed, health, need=need
        )
        self.priority_classes = Store(api.PRIORITY_CLASSES, Object, exists, need=Need.IF_PERMITTED)
        self.autoscaler_status = Store(
            api.CONFIG_MAPS,
            Object,
            exists,
            AUTOSCALER_STATUS,
            self._autoscaler_changed,
            need=Need.IF_PERMITTED,
        )
        self.room = Room(self.nodes.records)
        self.followers: list[Follower] = []
        # Told of each change of a Job, and of a Pod that is behind the admission gate.
        self.on_queued: Callable[[Link], None] = lambda _: None
        self._pods: dict[Link, dict[str, Pod]] = {}
        self._events: dict[Link, set[Event]] = {}
        # Nodes, Events and the ConfigMap that show an autoscaler at work.
        self._autoscaler_signs = 0

    def stores(self) -> Iterator[AnyStore]:
        if self.is_read:
            yield from (self.pods, self.nodes, self.events, self.jobs)
            yield from (self.priority_classes, self.autoscaler_status)

    # What is known. Each answer is empty while its source cannot be seen.

    def pods_of(self, links: Iterable[Link]) -> Collection[Pod]:
        """Ask `pods.is_current` first, since no Pods is an answer too."""
        found = [pods for each in links if (pods := self._pods.get(each))]
        if len(found) == 1:
            return found[0].values()
        return {name: pod for pods in found for name, pod in pods.items()}.values()

    def node(self, name: str) -> Node | None:
        return self.nodes.get(name) if self.nodes.up else None

    def batch_job(self, namespace: str, name: str) -> BatchJob | None:
        return self.jobs.get(name, namespace) if self.jobs.is_current(namespace) else None

    def latest_event(self, links: Iterable[Link], topics: Collection[Topic], since: float) -> Event | None:
        found = [
            event
            for each in links
            for event in self._events.get(each, ())
            if event.topic in topics and event.last_seen >= since and self.events.is_current(event.namespace)
        ]
        return max(found, key=lambda event: (event.last_seen, event.topic.value, event.message), default=None)

    def latest_event_of(self, pod: Pod, topics: Collection[Topic]) -> Event | None:
        """An earlier one is about another Pod of that name."""
        if not self._events:
            return None
        return self.latest_event([link(pod.namespace, "Pod", pod.name)], topics, pod.created)

    def bypasses_queues(self, pod: Pod) -> bool:
        followed = (follower.follows(each) for follower in self.followers for each in pod.links)
        return not (pod.marked or pod.owner_kind in ("DaemonSet", "Node") or any(followed))

    @property
    def sees_every_node(self) -> bool:
        return self.nodes.up and not self.nodes.unreadable

    @property
    def sees_every_pod(self) -> bool:
        """Without that a node's free room is not known."""
        return self.pods.up and not self.pods.scope.namespaces and not self.pods.unreadable

    @property
    def has_autoscaler(self) -> bool:
        return self._autoscaler_signs > 0

    @property
    def may_scale_up(self) -> bool:
        """There is a sign of an autoscaler, or the Events that would be one cannot be seen."""
        return self.has_autoscaler or not (self.events.up or self.events.installed is False)

    def catch_up(self) -> None:
        if self.room.renew():
            for follower in self.followers:
                follower.nodes_changed()

    # Following the stores.

    def _touch(self, links: Iterable[Link]) -> None:
        for follower in self.followers:
            follower.touched(links)

    def _health_changed(self) -> None:
        self.room.note_nodes_changed()
        for follower in self.followers:
            follower.sources_changed()

    def _pods_changed(self, changes: Changes[Pod], _first_list: bool) -> None:
        for old, new in changes:
            self.room.replace(old, new)
            if old and not (new and new.links == old.links):
                for each in old.links:
                    del self._pods[each][old.name]
                    if not self._pods[each]:
                        del self._pods[each]
                self._touch(old.links)
            if new:
                for each in new.links:
                    self._pods.setdefault(each, {})[new.name] = new
                self._touch(new.links)
            for pod in (old, new):
                if pod and pod.queued:
                    self.on_queued(pod.links[0])

    def _nodes_changed(self, changes: Changes[Node], _first_list: bool) -> None:
        for old, new in changes:
            if old == new:
                continue
            self.room.note_nodes_changed()
            self._autoscaler_signs += bool(new and new.autoscaled) - bool(old and old.autoscaled)
            if lost := next((n for n in (old, new) if n and n.lost), None):
                self._touch({each for pod in self.room.pods_on(lost.name) for each in pod.links})

    def _events_changed(self, changes: Changes[Event], _first_list: bool) -> None:
        for old, new in changes:
            for event, sign in ((new, 1), (old, -1)):
                if event:
                    self._index_event(event, sign)

    def _index_event(self, event: Event, sign: int) -> None:
        for each in event.links:
            about = self._events.setdefault(each, set())
            about ^= {event}
            if not about:
                del self._events[each]
        if event.topic in _SCALING:
            self._count_autoscaler_sign(sign)
        pod = self.pods.get(event.name, event.namespace) if event.kind == "Pod" else None
        self._touch(pod.links if pod else event.links)

    def _jobs_changed(self, changes: Changes[BatchJob], _first_list: bool) -> None:
        for old, new in changes:
            if old != new and (job := new or old):
                own = link(job.namespace, "Job", job.name)
                self._touch([own])
                self.on_queued(own)

    def _autoscaler_changed(self, changes: Changes[bool], _first_list: bool) -> None:
        for old, new in changes:
            self._count_autoscaler_sign(bool(new) - bool(old))

    def _count_autoscaler_sign(self, change: int) -> None:
        before = self._autoscaler_signs
        self._autoscaler_signs += change
        if bool(before) != bool(self._autoscaler_signs):
            self.room.note_nodes_changed()
