"""The index of PodGroups, and the view of them among their Queues."""

from typing import Any

from kueue_exporter.core.codes import PENDING
from kueue_exporter.core.index import JobIndex
from kueue_exporter.core.job import POD_GROUP, GroupKey, Job
from kueue_exporter.core.scheduler import Explanation, Finding, View
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.schedulers.kai import advice
from kueue_exporter.schedulers.kai.queues import QueueTree


class PodGroupIndex(JobIndex):
    def group_key(self, job: Job) -> GroupKey:
        found = job.diagnosis
        return GroupKey(job.namespace, "", job.cluster_queue, found.phase, found.code, None, found.attention)


class PodGroupView(View):
    kind = POD_GROUP

    def __init__(self, store: Store[Any, Job], index: PodGroupIndex, queues: QueueTree) -> None:
        super().__init__(store, index)
        self._queues = queues

    def explain(self, job: Job, key: GroupKey, quoting: bool = True) -> Explanation:
        return advice.explain(job, key, quoting)

    def root(self, key: GroupKey) -> Finding | None:
        cause = self._queues.breaks().get(key.cluster_queue) if key.phase is PENDING else None
        return advice.describe_break(cause, [key.cluster_queue], self._queues.store) if cause else None
