"""The Warnings of Pods that are gone. An eviction deletes the Pods, and their Events last another hour."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event, Topic
from kueue_exporter.nodes.observe import reading
from kueue_exporter.nodes.observe.owners import Target

# As in <JobSet>-<replicated job>-<index>-<index>-<random>.
_MOST_SUFFIXES = 5
_MOST_EVENTS = 50


class GonePods:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def observe(self, target: Target) -> Iterator[Observation]:
        """A Pod is taken for its owner's by its name, unless one with a longer name exists."""
        cluster, namespace, (kind, owner) = self._cluster, target.namespace, target.owner
        events = self._by_prefix.get((namespace, owner), []) if cluster.pods.is_current(namespace) else []
        for event in events[-_MOST_EVENTS:]:
            longer = (name for name in _prefixes(event.name) if len(name) > len(owner))
            if event.last_seen < target.since or any(self._exists(namespace, kind, name) for name in longer):
                continue
            later = cluster.events_about(namespace, "Pod", event.name)[-1]
            scheduling = event.reason == "FailedScheduling"
            overcome = (later.topic is Topic.PULLING and event.topic) or (
                scheduling and later.reason != event.reason
            )
            if not (overcome or reading.is_noise(event)):
                depth = Depth.EFFECT if event.reason == "BackOff" or len(event.message) < 30 else Depth.POD
                found = reading.of_event(Subject("Pod", namespace, event.name), event, depth, lasts=False)
                yield replace(found, due=NEVER)

    def _exists(self, namespace: str, kind: str, name: str) -> bool:
        cluster = self._cluster
        return bool(
            cluster.related(namespace, kind, name) or (kind == "Job" and cluster.batch_job(namespace, name))
        )

    @cached_property
    def _by_prefix(self) -> dict[tuple[str, str], list[Event]]:
        found: defaultdict[tuple[str, str], list[Event]] = defaultdict(list)
        for event in self._cluster.events.records():
            if event.warning and event.kind == "Pod":
                namespace, name = event.namespace, event.name
                for prefix in () if self._cluster.pods.get(name, namespace) else _prefixes(name):
                    found[namespace, prefix].append(event)
        for events in found.values():
            events.sort(key=lambda event: (event.last_seen, event.about, event.message))
        return found


def _prefixes(name: str) -> Iterator[str]:
    for _ in range(_MOST_SUFFIXES):
        if name := name.rpartition("-")[0]:
            yield name
