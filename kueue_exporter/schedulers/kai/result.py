"""What an evaluation has concluded of KAI's PodGroups."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from kueue_exporter.model.codes import PENDING, Attention, Code, Detail, Trouble
from kueue_exporter.model.failure import FAILED, Failure
from kueue_exporter.model.findings import Explanation, Finding, Pods, Root
from kueue_exporter.model.idle_words import explain_idle
from kueue_exporter.model.job import POD_GROUP, Holding, Job
from kueue_exporter.model.job_use import JobUse, Waiters
from kueue_exporter.model.observations import Observation
from kueue_exporter.model.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.observed_advice import root_in
from kueue_exporter.nodes.relatives import relatives
from kueue_exporter.nodes.roots import root_of
from kueue_exporter.schedulers.kai import advice
from kueue_exporter.schedulers.kai.holders import Holders
from kueue_exporter.schedulers.kai.order import QueueOrder
from kueue_exporter.schedulers.kai.pods import PodGroupPods
from kueue_exporter.schedulers.kai.queues import QUEUES, QueueTree
from kueue_exporter.schedulers.kai.quota import offered_by
from kueue_exporter.schedulers.kai.shards import Shards
from kueue_exporter.schedulers.kai.sources import KaiObjects


class KaiResult(SchedulerResult):
    kind = POD_GROUP

    def __init__(
        self,
        verdicts: Verdicts,
        objects: KaiObjects,
        tree: QueueTree,
        shards: Shards,
        pods: PodGroupPods,
        outages: dict[str, Finding],
        uses: Mapping[Job, JobUse],
        waiters: Mapping[Job, Waiters],
        now: float,
    ) -> None:
        """`outages` are those of the schedulers, by node pool."""
        super().__init__(verdicts, now)
        self.objects, self.tree = objects, tree
        self.uses, self.waiters = uses, waiters
        self._shards, self._outages = shards, outages
        self._pods, self.postmortems = pods, pods.postmortems
        self._order = QueueOrder(verdicts, pods.cluster.priority_classes)
        self._holders = Holders(verdicts, tree, pods, self._order)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        return self.bugs.until_one(self.objects.configs, self._findings())

    def _findings(self) -> Iterator[Finding]:
        objects = self.objects
        yield from self._outages.values()
        if objects.queue_controller:
            yield from advice.describe_controller(objects.queue_controller, objects.configs)
        if objects.webhooks:
            yield from advice.describe_webhooks(objects.webhooks, objects.configs, self.now)
        for config in objects.configs.records():
            yield from advice.describe_config(config)
        yield from advice.describe_breaks(self.tree)

    def explain(self, job: Job, verdict: Verdict, quoting: bool = True) -> Explanation:
        if job.diagnosis.outcome == FAILED:
            return self.postmortems.explain(job, quoting)
        if verdict.detail is Detail.GPUS_IDLE:
            return explain_idle(job, self.uses[job], self.waiters.get(job), self.now, quoting)
        if verdict.detail in advice.DETAILS:
            return advice.explain_detail(job, verdict, self.tree.children(verdict.cluster_queue))
        pool = self.tree.pool_of(verdict.cluster_queue)
        if verdict.code is Code.NO_DECISION and verdict.attention is Attention.UNKNOWN:
            if not self._shards.serves(pool):
                return advice.explain_unserved(job, pool)
            if verdict.overdue and pool:
                return advice.explain_undecided(job, pool)
        return self._pods.explain(job, advice.explain(job, verdict, self.tree, quoting), quoting)

    def failure(self, job: Job) -> Failure | None:
        return self.postmortems.failure(job)

    def running_since(self, job: Job) -> int | None:
        return self._pods.running_since(job)

    def observations(self, job: Job, verdict: Verdict) -> Sequence[Observation]:
        healthy = verdict.attention is Attention.NONE and job.diagnosis.outcome != FAILED
        return () if healthy else self._pods.observe(job)

    def pods(self, job: Job) -> Pods | None:
        return self._pods.count(job)

    def live_pods(self, job: Job) -> int:
        """0 where they cannot be seen."""
        return len(self._pods.live_pods(job))

    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        fault = self._pods.faults.get((job.namespace, job.name))
        root = root_of(self._pods.cluster, fault, trouble) if fault else None
        return root or (root_in(fault.lead, trouble) if fault and fault.lead else None)

    def priority(self, job: Job) -> int | None:
        return self._order.priority(job)

    def position(self, job: Job) -> int | None:
        return self._order.positions(job.cluster_queue).get(job)

    def first_in_queue(self, queue: str, limit: int) -> list[Job]:
        return list(islice(self._order.positions(queue), limit))

    def holders(self, job: Job) -> Sequence[Holding] | None:
        return self._holders.of(job, self.verdict_of(job))

    def relatives(self, job: Job) -> Iterable[tuple[str, str]]:
        return relatives(self._pods.cluster, job)

    def with_descendants(self, queue: str) -> list[str]:
        return self.tree.with_descendants(queue)

    def has_quota_for(self, resource: str) -> bool:
        return resource in ("nvidia.com/gpu", "amd.com/gpu")

    def has_queue(self, name: str) -> bool:
        return self.tree.queues.get(name) is not None

    def outage_of(self, queue: str) -> Finding | None:
        return self._outages.get(self.tree.pool_of(queue))

    def root(self, verdict: Verdict) -> Finding | None:
        if verdict.detail is Detail.CONTROLLER_DOWN:
            return self._outages[self.tree.pool_of(verdict.cluster_queue)]
        cause = self.tree.breaks.get(verdict.cluster_queue) if verdict.phase is PENDING else None
        return advice.describe_break(cause, [verdict.cluster_queue], self.tree.queues) if cause else None

    def queue_statuses(self) -> Iterable[QueueStatus]:
        breaks = self.tree.breaks
        for link in self.tree.queues.records():
            queue = QueueStatus(QUEUES.kind, link.name, (QUEUES.kind, link.parent) if link.parent else None)
            yield (
                replace(queue, fault="Orphaned", attention=Attention.ACTION_NEEDED)
                if link.name in breaks
                else queue
            )

    def quotas(self, queue: str) -> Iterable[QuotaStatus]:
        link = self.tree.queues.get(queue)
        return (
            [replace(each, offered=self._offered.get(each.resource)) for each in link.quotas] if link else ()
        )

    @cached_property
    def _offered(self) -> dict[str, dict[str, int]]:
        cluster = self._pods.cluster
        return offered_by(cluster.nodes.records()) if cluster.sees_every_node else {}
