"""The index of PodGroups, and the view of them among their Queues."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from msgspec import structs

from kueue_exporter.cluster.roots import root_of
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.core.accelerators import is_accelerator
from kueue_exporter.core.codes import PENDING, Attention, Cause, Code, Detail, Trouble
from kueue_exporter.core.index import Group, JobIndex
from kueue_exporter.core.job import POD_GROUP, GroupKey, Job
from kueue_exporter.core.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.core.scheduler import Explanation, Finding, Pods, Root, View
from kueue_exporter.kube.informer.store import AnyStore, Key, Store
from kueue_exporter.schedulers.kai import advice
from kueue_exporter.schedulers.kai.pods import PodGroupPods
from kueue_exporter.schedulers.kai.queues import QUEUES, QueueTree
from kueue_exporter.schedulers.kai.quota import offered_by


class PodGroupIndex(JobIndex):
    def __init__(self, cluster: Cluster, workloads: AnyStore | None) -> None:
        super().__init__()
        self.pods = PodGroupPods(cluster, self._every_key, workloads)

    def group_key(self, job: Job) -> GroupKey:
        found, pods = job.diagnosis, job.diagnosis.from_pods
        cause = Cause.PODS_NOT_READY if found.pods_not_ready else None
        attention, detail = (pods and pods.attention) or found.attention, pods.detail if pods else None
        return GroupKey(
            job.namespace,
            "",
            job.cluster_queue,
            found.phase,
            found.code,
            cause,
            attention,
            detail,
            has_workload=found.has_workload,
        )

    def add(self, job: Job) -> Group:
        job.diagnosis, job.own_diagnosis = self.pods.refined(job), job.own_diagnosis or job.diagnosis
        return super().add(job)

    def replace(self, old: Job | None, new: Job | None, first_list: bool) -> None:
        super().replace(old, new, first_list)
        if old and not new:
            self.pods.watchlist.forget((old.namespace, old.name))

    def judge_again(self, job: Job | None) -> None:
        if job and job.key and self.pods.refined(job) != job.diagnosis:
            self.remove(job)
            self.add(job)

    def _every_key(self) -> Iterator[Key]:
        return ((job.namespace, job.name) for group in self.groups.values() for job in group.jobs)


class PodGroupView(View):
    kind = POD_GROUP

    def __init__(
        self, store: Store[Any, Job], index: PodGroupIndex, queues: QueueTree, outages: dict[str, Finding]
    ) -> None:
        """`outages` are those of the schedulers, by node pool."""
        super().__init__(store, index)
        self._outages = outages
        self._queues = queues
        self._pods = index.pods

    def present_key(self, key: GroupKey, job: Job) -> GroupKey:
        queue = key.cluster_queue
        if key.phase is not PENDING or key.attention is Attention.NONE:
            return key
        if self._queues.children(queue):
            return structs.replace(key, detail=Detail.QUEUE_NOT_LEAF, attention=Attention.ACTION_NEEDED)
        if key.code is Code.CLUSTER_QUEUE_MISSING and self._queues.is_ignored(queue):
            return structs.replace(key, detail=Detail.QUEUE_WITHOUT_PARENT)
        if key.attention is Attention.WAITING and self._queues.pool_of(queue) in self._outages:
            return structs.replace(key, detail=Detail.CONTROLLER_DOWN)
        return key

    def _explain(self, job: Job, key: GroupKey, quoting: bool) -> Explanation:
        if key.detail in advice.DETAILS:
            return advice.explain_detail(job, key, self._queues.children(key.cluster_queue))
        return self._pods.explain(job, advice.explain(job, key, quoting), quoting)

    def pods(self, job: Job) -> Pods | None:
        return (
            self._pods.watchlist.pods((job.namespace, job.name), job.admission.pods)
            if job.admission
            else None
        )

    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        fault = self._pods.watchlist.faults.get((job.namespace, job.name))
        return root_of(self._pods.cluster, fault, trouble) if fault else None

    def is_accelerator(self, resource: str) -> bool:
        return is_accelerator(resource)

    def has_quota_for(self, resource: str) -> bool:
        return resource in ("nvidia.com/gpu", "amd.com/gpu")

    def has_queue(self, name: str) -> bool:
        return self._queues.store.get(name) is not None

    def root(self, key: GroupKey) -> Finding | None:
        if key.detail is Detail.CONTROLLER_DOWN:
            return self._outages[self._queues.pool_of(key.cluster_queue)]
        cause = self._queues.breaks().get(key.cluster_queue) if key.phase is PENDING else None
        return advice.describe_break(cause, [key.cluster_queue], self._queues.store) if cause else None

    def queue_statuses(self) -> Iterable[QueueStatus]:
        breaks = self._queues.breaks()
        for link in self._queues.store.records():
            queue = QueueStatus(QUEUES.kind, link.name, (QUEUES.kind, link.parent) if link.parent else None)
            yield (
                replace(queue, fault="Orphaned", attention=Attention.ACTION_NEEDED)
                if link.name in breaks
                else queue
            )

    def quotas(self, queue: str) -> Iterable[QuotaStatus]:
        link = self._queues.store.get(queue)
        return (
            [replace(each, offered=self._offered.get(each.resource)) for each in link.quotas] if link else ()
        )

    @cached_property
    def _offered(self) -> dict[str, dict[str, int]]:
        cluster = self._pods.cluster
        return offered_by(cluster.nodes.records()) if cluster.sees_every_node else {}
