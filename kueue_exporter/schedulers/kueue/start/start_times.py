"""Which Workloads the estimate for each tree of cohorts starts from."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.job import Job
from kueue_exporter.model.starts import Outlook
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.model.verdicts import Verdicts
from kueue_exporter.schedulers.kueue.queues import quota
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO, QueueOrder, place_in_queue
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota
from kueue_exporter.schedulers.kueue.start.outlook import QueueJobs, TreeOutlook, seconds_leaving
from kueue_exporter.schedulers.kueue.transitions import PastRun

# Steps of a replay, at about 20 µs each: for one tree of cohorts, and for all that have a backlog.
# A tree's share must not depend on what is asked, or a page and a single answer would differ.
_STEPS_PER_TREE, _STEPS_IN_ALL = 16_000, 48_000


class StartTimes:
    def __init__(
        self,
        verdicts: Verdicts,
        queues: Queues,
        order: QueueOrder,
        usage: QuotaUsage,
        runs: Mapping[str, Sequence[PastRun]],
        now: float,
    ) -> None:
        self._queues = queues
        self._order = order
        self._runs = runs
        self._usage = usage
        self._now = now
        self._trees: dict[str, TreeOutlook] = {}
        self._waiting: set[Job] = set()
        # By StrictFIFO queue: the place of the first Workload that free quota would not start.
        self._obstacles: dict[str, tuple[int, float]] = {}
        for verdict, jobs in verdicts.groups.items():
            if verdict.variant:
                continue
            if waits_for_quota(verdict):
                self._waiting.update(jobs)
            elif verdict.strategy == STRICT_FIFO:
                first = min(map(place_in_queue, jobs))
                self._obstacles[verdict.cluster_queue] = min(
                    self._obstacles.get(verdict.cluster_queue, first), first
                )

    def outlook(self, job: Job, cluster_queue: str) -> Outlook:
        tree = self._queues.tree(cluster_queue)
        if not tree:
            return Outlook(why_not="not all of its cohort can be seen")
        obstacle = self._obstacles.get(cluster_queue)
        if obstacle and obstacle <= place_in_queue(job) and job is not self._order.heads[cluster_queue].job:
            return Outlook(why_not="a Workload ahead of it waits for something other than quota")
        if cluster_queue not in self._trees:
            self._trees |= dict.fromkeys((queue.name for queue in tree), self._outlook_of(cluster_queue))
        return self._trees[cluster_queue].of(job, cluster_queue)

    def _outlook_of(self, cluster_queue: str) -> TreeOutlook:
        tree = self._queues.tree(cluster_queue)
        nodes = self._queues.quota_nodes(cluster_queue)
        jobs = {queue.name: self._jobs_of(queue, nodes[queue.name]) for queue in tree}
        return TreeOutlook(jobs, self._steps_per_tree, self._now)

    def _jobs_of(self, queue: ClusterQueue, node: quota.QuotaNode) -> QueueJobs:
        holding, stuck = [], 0
        for job in self._usage.holding(queue.name):
            if (seconds_leaving(job, self._now) or 0) < TROUBLES[Trouble.HOLDING_QUOTA].duration:
                holding.append(job)
            else:
                node.take(usage_of(job, queue))
                stuck += 1
        pending = [job for job in self._order.positions(queue.name) if job in self._waiting]
        past = self._runs.get(queue.name, ())
        return QueueJobs(queue, node, holding, stuck, pending, past, self._usage.demands(queue.name))

    @cached_property
    def _steps_per_tree(self) -> int:
        """By the queues' own counts, so that it is the same for whoever reads one tree's Workloads."""
        queues = self._queues
        busy = (queue.name for queue in queues.cluster.records() if queue.pending != 0)
        trees = {tree[0].name for name in busy if (tree := queues.tree(name))}
        return min(_STEPS_PER_TREE, _STEPS_IN_ALL // max(len(trees), 1))
