"""Copies what an estimate needs, so that the long work can go on while Workloads change."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from kueue_exporter.core.codes import Trouble
from kueue_exporter.core.index import Group
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.starts import Outlook
from kueue_exporter.core.troubles import TROUBLES
from kueue_exporter.schedulers.kueue.queues import quota
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.queues.model import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.strict_fifo import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota
from kueue_exporter.schedulers.kueue.start.outlook import QueueJobs, TreeOutlook, seconds_leaving

# Steps of a replay, at about 20 µs each: for one tree of cohorts, and for all that have a backlog.
# A tree's share must not depend on what is asked, or a page and a single answer would differ.
_STEPS_PER_TREE, _STEPS_IN_ALL = 16_000, 48_000


class Snapshots:
    def __init__(
        self, backlog: Backlog, usage: QuotaUsage, groups: Iterable[tuple[GroupKey, Group]], now: float
    ) -> None:
        self._backlog = backlog
        self._usage = usage
        self._now = now
        self._trees: dict[str, TreeOutlook] = {}
        self._pending: defaultdict[str, list[Job]] = defaultdict(list)
        self._holding: defaultdict[str, list[Job]] = defaultdict(list)
        # By StrictFIFO queue: the place of the first Workload that free quota would not start.
        self._obstacles: dict[str, tuple[int, int]] = {}
        for key, group in groups:
            if key.variant:
                continue
            if waits_for_quota(key):
                self._pending[key.cluster_queue] += group.jobs
            elif key.strategy == STRICT_FIFO:
                first = min(map(_place, group.jobs))
                self._obstacles[key.cluster_queue] = min(self._obstacles.get(key.cluster_queue, first), first)

    def add(self, job: Job, cluster_queue: str) -> None:
        """As if it had been submitted."""
        (self._holding if job.reservation else self._pending)[cluster_queue].append(job)
        self._trees.clear()

    def outlook(self, job: Job, cluster_queue: str) -> Callable[[], Outlook]:
        tree = self._backlog.queues.tree(cluster_queue)
        if not tree:
            return partial(Outlook, why_not="not all of its cohort can be seen")
        obstacle = self._obstacles.get(cluster_queue)
        if obstacle and obstacle <= _place(job) and job is not self._backlog.strict_queues[cluster_queue][0]:
            return partial(Outlook, why_not="a Workload ahead of it waits for something other than quota")
        if cluster_queue not in self._trees:
            self._trees |= dict.fromkeys((queue.name for queue in tree), self._copy(cluster_queue))
        return partial(self._trees[cluster_queue].of, job, cluster_queue)

    def _copy(self, cluster_queue: str) -> TreeOutlook:
        tree, backlog = self._backlog.queues.tree(cluster_queue), self._backlog
        nodes = backlog.queues.quota_nodes(cluster_queue)
        jobs = {queue.name: self._jobs_of(queue, nodes[queue.name]) for queue in tree}
        return TreeOutlook(jobs, self._steps_per_tree, self._now)

    def _jobs_of(self, queue: ClusterQueue, node: quota.QuotaNode) -> QueueJobs:
        holding, stuck = list(self._holding[queue.name]), 0
        for job in self._usage.holding(queue.name):
            if (seconds_leaving(job, self._now) or 0) < TROUBLES[Trouble.HOLDING_QUOTA].duration:
                holding.append(job)
            else:
                node.take(usage_of(job, queue))
                stuck += 1
        pending, past = (
            self._pending.get(queue.name, []),
            list(self._backlog.history.runs.get(queue.name, ())),
        )
        return QueueJobs(queue, node, holding, stuck, pending, past, self._usage.demands(queue.name))

    @cached_property
    def _steps_per_tree(self) -> int:
        """By the queues' own counts, so that it is the same for whoever reads one tree's Workloads."""
        queues = self._backlog.queues
        busy = (queue.name for queue in queues.cluster.records() if queue.pending != 0)
        trees = {tree[0].name for name in busy if (tree := queues.tree(name))}
        return min(_STEPS_PER_TREE, _STEPS_IN_ALL // max(len(trees), 1))


def _place(job: Job) -> tuple[int, int]:
    return -(job.priority or 0), job.queued_since
