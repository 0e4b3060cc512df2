"""Where Pods, Nodes, Events and Jobs are read from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from kueue_exporter.kube.informer.objects import Need, Objects
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.job_kinds import PARENT_KINDS
from kueue_exporter.model.settings import Settings
from kueue_exporter.nodes import api, batch_jobs, events
from kueue_exporter.nodes.batch_jobs import BatchJob
from kueue_exporter.nodes.departed import Departed, DepartedPods
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.nodes import Node, read_node
from kueue_exporter.nodes.pods import Pod, read_pod
from kueue_exporter.nodes.related import AnyObject, Related, read_if_queued
from kueue_exporter.nodes.unwatched import Unwatched, UnwatchedStore

RESOURCES = (api.PODS, api.NODES, api.EVENTS, api.JOBS, api.PRIORITY_CLASSES, api.CONFIG_MAPS)
# cluster-autoscaler keeps it wherever it runs, also where its own Pod is out of sight.
AUTOSCALER_STATUS = Scope(("kube-system",), "cluster-autoscaler-status")


def exists(_: Object) -> bool:
    return True


class PriorityClass(Object, frozen=True):
    """Or a WorkloadPriorityClass."""

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Priority(NamedTuple):
    value: int
    is_default: bool


def _read_priority(found: PriorityClass) -> Priority:
    return Priority(found.value, found.global_default)


@dataclass(frozen=True)
class ClusterObjects:
    # False with --no-pods.
    is_read: bool
    pods: Objects[Pod]
    departed: Mapping[Link, Departed]
    nodes: Objects[Node]
    events: Objects[Event]
    jobs: Objects[BatchJob]
    priority_classes: Objects[Priority]
    autoscaler_status: Objects[bool]
    # By kind, the jobs other than batch Jobs that name a queue.
    other_jobs: Mapping[str, Objects[Related]]
    unwatched: Unwatched


class ClusterStores:
    def __init__(self, settings: Settings) -> None:
        self.is_read = settings.pods is not False
        namespaces = settings.pod_namespaces or settings.namespaces
        need = Need.EXPECTED if settings.pods else Need.IF_PERMITTED
        self._departed = DepartedPods()
        self.pods = Store(api.PODS, api.Pod, read_pod, Scope(namespaces), self._departed.note, need)
        # Whoever may see only some namespaces seldom may see Nodes.
        self.nodes = Store(api.NODES, api.Node, read_node, need=Need.IF_PERMITTED if namespaces else need)
        wanted = Scope(namespaces, field_selector=events.FIELD_SELECTOR)
        self.events: Store[api.Event, Event] = Store(
            api.EVENTS, api.Event, events.read_event, wanted, need=need
        )
        read_job = batch_jobs.read_job if settings.every_job else batch_jobs.read_queued_job
        wanted = Scope(namespaces, label_selector="" if settings.every_job else api.QUEUE_LABEL)
        self.jobs: Store[api.Job, BatchJob] = Store(api.JOBS, api.Job, read_job, wanted, need=need)
        self.priority_classes = Store(
            api.PRIORITY_CLASSES, PriorityClass, _read_priority, need=Need.IF_PERMITTED
        )
        self.autoscaler_status = Store(
            api.CONFIG_MAPS, Object, exists, AUTOSCALER_STATUS, need=Need.IF_PERMITTED
        )
        queued = Scope(namespaces, label_selector=api.QUEUE_LABEL)
        self.other_jobs: dict[str, Store[AnyObject, Related]] = {
            each.kind: Store(
                each, AnyObject, partial(read_if_queued, each.kind), queued, need=Need.IF_PERMITTED
            )
            for each in (*settings.job_kinds, *(kind.resource for kind in PARENT_KINDS.values()))
        }
        self.unwatched = UnwatchedStore()

    def wanted(self) -> Iterator[AnyStore]:
        if self.is_read:
            yield from (self.pods, self.nodes, self.events, self.jobs)
            yield from (self.priority_classes, self.autoscaler_status)

    def snapshot(self) -> ClusterObjects:
        return ClusterObjects(
            self.is_read,
            self.pods.objects(),
            self._departed.snapshot(),
            self.nodes.objects(),
            self.events.objects(),
            self.jobs.objects(),
            self.priority_classes.objects(),
            self.autoscaler_status.objects(),
            {kind: store.objects() for kind, store in self.other_jobs.items()},
            self.unwatched.snapshot(),
        )
