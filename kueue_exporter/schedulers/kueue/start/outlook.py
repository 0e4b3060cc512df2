"""From the Workloads of a tree of ClusterQueues to the start of each that waits."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kueue_exporter.base.text import counted
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import Ask, Job
from kueue_exporter.model.starts import Outlook
from kueue_exporter.schedulers.kueue.admission.workloads import Workload
from kueue_exporter.schedulers.kueue.queues.assignment import Demand, assign_flavors
from kueue_exporter.schedulers.kueue.queues.order import place_in_queue
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.usage import usage_of
from kueue_exporter.schedulers.kueue.start.estimate import Forecast, most_replayed
from kueue_exporter.schedulers.kueue.start.replay import Holding, Pending, QueueState
from kueue_exporter.schedulers.kueue.start.run_times import MIN_FINISHED, Run, RunTimes, Traits
from kueue_exporter.schedulers.kueue.transitions import PastRun

# No replay looks further back at a queue's submissions.
_MOST_RECENT = 100


@dataclass(frozen=True)
class QueueJobs:
    """A ClusterQueue at one moment. Nothing here changes afterwards."""

    queue: ClusterQueue
    # With nothing in use but what the `stuck` Workloads hold, which should have been released long ago.
    node: QuotaNode
    holding: Sequence[Job]
    stuck: int
    # In queue order.
    pending: Sequence[Job]
    past: Sequence[PastRun]
    demand: Callable[[Ask], Demand]


class TreeOutlook:
    def __init__(self, tree: Mapping[str, QueueJobs], max_steps: int, now: float) -> None:
        self._tree = tree
        self._max_steps = max_steps
        self._now = now
        self._stuck = sum(jobs.stuck for jobs in tree.values())

    def of(self, job: Job, cluster_queue: str) -> Outlook:
        if self._lacks_holders:
            return Outlook(why_not="the Workloads that hold the quota cannot be seen")
        own = self._tree[cluster_queue]
        if self._stuck and assign_flavors(own.node, own.demand(job.ask)) is None:
            return Outlook(why_not="it needs quota that an evicted or deleted Workload should have released")
        run_times, source = self._run_times[cluster_queue]
        if run_times.finished < MIN_FINISHED:
            seen = counted(run_times.finished, "finished Workload")
            return Outlook(why_not=f"{source} has too little history ({seen}, and it takes {MIN_FINISHED})")
        ahead = self._ahead.get(job, len(own.pending))
        wait = self._forecast.wait(list(self._tree).index(cluster_queue), ahead)
        if wait is None:
            return Outlook(why_not="a replay of its queue never reaches it")
        method = f"{wait.replays} replays of the queue" if wait.replays else "The pace of the queue"
        evidence = f"{run_times.finished:,} finished and {run_times.running:,} running Workloads of {source}"
        basis = f"{method}, with {ahead:,} ahead of it and run times drawn from {evidence}."
        if self._hangs_on_chance(own.queue):
            why = "Only a range: queues of its cohort reclaim quota, and run times vary widely."
            return Outlook(None, *wait.widest, f"{basis} {why}")
        return Outlook(wait.likely, wait.shortest, wait.longest, basis)

    def _hangs_on_chance(self, queue: ClusterQueue) -> bool:
        """Which job happens to end first then decides who borrows, and who is preempted for it."""
        reclaims = len(self._tree) > 1 and any(jobs.queue.reclaims != "Never" for jobs in self._tree.values())
        return reclaims and not self._run_times[queue.name][0].are_alike()

    @cached_property
    def _lacks_holders(self) -> bool:
        """As in a file of one namespace. A queue's status lags, so a small difference says nothing."""
        counted_by_kueue = sum(jobs.queue.reserving for jobs in self._tree.values())
        return 2 * sum(len(jobs.holding) + jobs.stuck for jobs in self._tree.values()) < counted_by_kueue

    @cached_property
    def _ahead(self) -> dict[Job, int]:
        return {job: ahead for jobs in self._tree.values() for ahead, job in enumerate(jobs.pending)}

    @cached_property
    def _run_times(self) -> dict[str, tuple[RunTimes, str]]:
        """A queue with too little history of its own goes by that of its cohort."""
        runs = {name: list(self._runs(jobs)) for name, jobs in self._tree.items()}
        known = {
            name: (RunTimes(runs[name]), f"ClusterQueue {name}")
            for name, jobs in self._tree.items()
            if len(jobs.past) >= MIN_FINISHED or len(runs) == 1
        }
        if len(known) == len(runs):
            return known
        cohort = next(iter(self._tree.values())).node.root.name
        pooled = RunTimes(run for each in runs.values() for run in each), f"cohort {cohort}"
        return dict.fromkeys(runs, pooled) | known

    def _runs(self, jobs: QueueJobs) -> Iterable[Run]:
        # Runs that ended before the oldest that we know of are lost, so no run counts until then.
        watched_from = jobs.past[0].until if jobs.past else self._now
        for run in jobs.past:
            traits = _traits(run.usage, run.time_limit)
            yield Run(max(run.until - run.since, 1), True, traits, max(watched_from - run.since, 0))
        for job in jobs.holding:
            if (held := job.reservation) and held.until is None and held.since < self._now:
                traits = _traits(held.usage, job.time_limit)
                yield Run(self._now - held.since, False, traits, max(watched_from - held.since, 0))

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast([self._state(name, jobs) for name, jobs in self._tree.items()], self._max_steps)

    def _state(self, name: str, jobs: QueueJobs) -> QueueState:
        queue = jobs.queue
        room = most_replayed(self._max_steps, sum(len(each.holding) for each in self._tree.values()))
        return QueueState(
            queue,
            jobs.node,
            self._run_times[name][0],
            [self._holding(job, queue) for job in sorted(jobs.holding, key=_reproducibly)],
            [self._waiting(job, jobs) for job in jobs.pending[:room]],
            [] if queue.stopped or queue.fault or not room else self._recent(jobs),
        )

    def _holding(self, job: Job, queue: ClusterQueue) -> Holding:
        assert job.reservation is not None
        usage, age = usage_of(job, queue), max(self._now - job.reservation.since, 0)
        traits = _traits(usage, job.time_limit)
        workload = Workload(traits, queue.name, job.priority or 0, job.queued_since - self._now, ((usage,),))
        # A preempted Pod is deleted. Other evictions cost a Workload its place, or end in a backoff.
        preempted = job.diagnosis.disruption is not None and job.diagnosis.disruption.code is Code.PREEMPTED
        returns = preempted and job.owner_kind != "Pod" and not job.diagnosis.deleting
        return Holding(workload, usage, age, seconds_leaving(job, self._now), returns)

    def _waiting(self, job: Job, jobs: QueueJobs) -> Pending:
        demand = ((usage_of(job, jobs.queue),),) if job.reservation else jobs.demand(job.ask)
        traits = _traits([part for choices in demand if choices for part in choices[0]], job.time_limit)
        return Workload(traits, jobs.queue.name, job.priority or 0, job.queued_since - self._now, demand)

    def _recent(self, jobs: QueueJobs) -> list[Pending]:
        latest = heapq.nlargest(
            _MOST_RECENT,
            (*jobs.pending, *jobs.holding),
            key=lambda job: (job.queued_since, job.uid, job.name),
        )
        recent = [self._waiting(job, jobs) for job in latest]
        recent += (
            Workload(
                _traits(run.usage, run.time_limit),
                jobs.queue.name,
                run.priority,
                run.queued_since - self._now,
                ((run.usage,),),
            )
            for run in jobs.past
        )
        return heapq.nlargest(_MOST_RECENT, recent, key=lambda workload: workload.queued)


def seconds_leaving(job: Job, now: float) -> float | None:
    """Since a Workload that still holds quota was evicted or deleted."""
    diagnosis = job.diagnosis
    return max(now - (diagnosis.since or now), 0) if diagnosis.evicting or diagnosis.deleting else None


def _reproducibly(job: Job) -> tuple[tuple[int, float], str, str, str]:
    return place_in_queue(job), job.uid, job.namespace, job.name


def _traits(usage: Iterable[tuple[tuple[str, str], int]], limit: int | None) -> Traits:
    accelerators = whole_devices((resource, amount) for (_, resource), amount in usage)
    return Traits((accelerators // MILLI).bit_length(), limit)
