"""What each Workload that waits for quota is short of."""

from collections import Counter

from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import HOLDING_QUOTA, Detail
from kueue_exporter.model.job import Ask, Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.assignment import Shortage
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder
from kueue_exporter.schedulers.kueue.queues.usage import FOR_QUOTA, QuotaUsage, waits_for_quota


class Shortages:
    def __init__(self, workloads: Objects[Job], usage: QuotaUsage, order: QueueOrder) -> None:
        self._workloads, self._usage, self._order = workloads, usage, order

    def revise(self, verdicts: Verdicts) -> Verdicts:
        return verdicts.revised(lambda each: each.detail is None and waits_for_quota(each), self._judge)

    def of(self, job: Job, verdict: Verdict) -> Shortage | None:
        """Its own, or else that of the head that it waits behind."""
        if own := self._usage.shortage(verdict.cluster_queue, self.ask_of(job)):
            return own
        head = self._order.head_of(verdict)
        return self._usage.shortage(verdict.cluster_queue, self.ask_of(head)) if head else None

    def ask_of(self, job: Job) -> Ask:
        """Of a job that grows, Kueue weighs only the increase."""
        replaces = job.diagnosis.replaces
        smaller = self._workloads.get(replaces, job.namespace) if replaces else None
        if smaller is None or smaller.diagnosis.phase not in HOLDING_QUOTA:
            return job.ask
        return Ask((tuple((Counter(dict(job.requests)) - Counter(dict(smaller.requests))).items()),))

    def _judge(self, job: Job, verdict: Verdict) -> Verdict:
        if shortage := self.of(job, verdict):
            return replace(verdict, detail=Detail.QUOTA_LENT if shortage.lent else Detail.QUOTA_IN_USE)
        if verdict.code in FOR_QUOTA and self._usage.node(verdict.cluster_queue):
            return replace(verdict, detail=Detail.QUOTA_IN_USE)
        return verdict
