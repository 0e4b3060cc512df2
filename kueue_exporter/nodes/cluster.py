"""Kubernetes' own objects at one moment, with the indexes that join them to jobs and nodes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeVar

from kueue_exporter.nodes.batch_jobs import BatchJob
from kueue_exporter.nodes.events import Event, Topic
from kueue_exporter.nodes.links import Link, link, owner_link
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.related import Related
from kueue_exporter.nodes.room import Room
from kueue_exporter.nodes.sources import ClusterObjects
from kueue_exporter.nodes.unwatched import Address

_SCALING = (Topic.NODE_COMING, Topic.NO_NODE_COMING)


class Cluster:
    """Each answer is empty while its source cannot be seen. Each index is made when it is first needed.

    `admitted_links` gives the links of the jobs that have been admitted.
    """

    def __init__(
        self, objects: ClusterObjects, admitted_links: Callable[[], Iterable[Link]], now: float
    ) -> None:
        self.is_read, self.now = objects.is_read, now
        self.pods, self.nodes, self.events = objects.pods, objects.nodes, objects.events
        self.jobs, self.priority_classes = objects.jobs, objects.priority_classes
        self.departed = objects.departed
        self.room = Room(self.nodes.records(), self.pods.records())
        self._autoscaler_status = objects.autoscaler_status
        self._admitted_links = admitted_links
        self.other_jobs, self._unwatched = objects.other_jobs, objects.unwatched

    def pods_of(self, links: Iterable[Link]) -> Collection[Pod]:
        """Ask `pods.is_current` first, since no Pods is an answer too."""
        found = [pods for each in links if (pods := self._pods.get(each))]
        return found[0] if len(found) == 1 else dict.fromkeys(pod for pods in found for pod in pods)

    def node(self, name: str) -> Node | None:
        return self.nodes.get(name) if self._sees_nodes else None

    def batch_job(self, namespace: str, name: str) -> BatchJob | None:
        return self.jobs.get(name, namespace) if self.jobs.is_current(namespace) else None

    def latest_event(self, links: Iterable[Link], topics: Collection[Topic], since: float) -> Event | None:
        found = [
            event
            for each in links
            for event in self._events.get(each, ())
            if event.topic in topics and event.last_seen >= since and self.events.is_current(event.namespace)
        ]
        return max(found, key=_recency, default=None)

    def latest_event_of(self, pod: Pod, topics: Collection[Topic]) -> Event | None:
        """An earlier one is about another Pod of that name."""
        if not self._events:
            return None
        return self.latest_event([link(pod.namespace, "Pod", pod.name)], topics, pod.created)

    def events_about(self, namespace: str, kind: str, name: str, uid: str = "") -> list[Event]:
        """Oldest first. Without a uid, also those about an earlier object of that name."""
        # Where Kubernetes records the Events of cluster-scoped objects.
        namespace = namespace or "default"
        own = owner_link(namespace, kind, name)
        events = self._events.get(own)
        if not (events and self.events.is_current(namespace)):
            return []
        return sorted(
            (each for each in events if each.about == own and each.is_about(kind, uid)), key=_recency
        )

    def events_under(self, links: Iterable[Link]) -> list[Event]:
        """Also those of what the linked objects have made, where its name tells."""
        found = (event for each in links for event in self._events.get(each, ()))
        return [event for event in found if self.events.is_current(event.namespace)]

    def related(self, namespace: str, kind: str, name: str) -> Related | None:
        """None proves nothing: on a cluster most kinds are fetched only for jobs in trouble."""
        watched = self.other_jobs.get(kind)
        found = watched.get(name, namespace) if watched and watched.is_current(namespace) else None
        return found or self._unwatched.records.get((namespace, kind, name))

    def children_of(self, namespace: str, kind: str, name: str) -> Sequence[Related]:
        """Not its Pods or Workloads. Owners can form a cycle."""
        return self._children.get((namespace, kind, name), ())

    def related_of_kind(self, kind: str) -> Sequence[Related]:
        return self._of_kind.get(kind, ())

    def why_unread(self, namespace: str, kind: str) -> str | None:
        """A clause, with the permission if that is what is missing. None unless it was tried and failed."""
        return self._unwatched.problems.get((namespace, kind))

    def is_admitted(self, pod: Pod) -> bool:
        return not self._admitted.isdisjoint(pod.links)

    def bypasses_queues(self, pod: Pod) -> bool:
        if pod.marked or pod.owner_kind in ("DaemonSet", "Node"):
            return False
        return self._admitted.isdisjoint(pod.links)

    @cached_property
    def sees_every_node(self) -> bool:
        return self.nodes.up and not self.nodes.unreadable

    @cached_property
    def sees_every_pod(self) -> bool:
        """Without that a node's free room is not known."""
        return self.pods.up and not self.pods.scope.namespaces and not self.pods.unreadable

    @cached_property
    def may_scale_up(self) -> bool:
        """There is a sign of an autoscaler, or the Events that would be one cannot be seen."""
        return self.has_autoscaler or not self.events.up_or_absent

    @cached_property
    def has_autoscaler(self) -> bool:
        return (
            any(self._autoscaler_status.records())
            or any(node.autoscaled for node in self.nodes.records())
            or any(event.topic in _SCALING for event in self.events.records())
        )

    @cached_property
    def _sees_nodes(self) -> bool:
        return self.nodes.up

    @cached_property
    def _pods(self) -> dict[Link, list[Pod]]:
        return _by_link(self.pods.records())

    @cached_property
    def _events(self) -> dict[Link, list[Event]]:
        return _by_link(self.events.records())

    @cached_property
    def _of_kind(self) -> dict[str, list[Related]]:
        every = dict(self._unwatched.records)
        for kind, watched in self.other_jobs.items():
            current = (each for each in watched.records() if watched.is_current(each.namespace))
            every.update(((each.namespace, kind, each.name), each) for each in current)
        found: defaultdict[str, list[Related]] = defaultdict(list)
        for each in every.values():
            found[each.kind].append(each)
        return found

    @cached_property
    def _children(self) -> dict[Address, list[Related]]:
        found: defaultdict[Address, list[Related]] = defaultdict(list)
        for each in chain.from_iterable(self._of_kind.values()):
            for owner in each.owners:
                found[each.namespace, owner.kind, owner.name].append(each)
        return found

    @cached_property
    def _admitted(self) -> set[Link]:
        return set(self._admitted_links())


def _recency(event: Event) -> tuple[int, int, str]:
    return event.last_seen, event.topic.value if event.topic else 0, event.wording


_Linked = TypeVar("_Linked", Pod, Event)


def _by_link(records: Iterable[_Linked]) -> dict[Link, list[_Linked]]:
    found: defaultdict[Link, list[_Linked]] = defaultdict(list)
    for record in records:
        for each in record.links:
            found[each].append(record)
    return found
