"""Large Workloads that never find their quota free, because smaller, later ones take it as it is released."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.codes import Attention, Code, Detail
from kueue_exporter.model.job import Ask, Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.assignment import Shortage
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, waits_for_quota
from kueue_exporter.schedulers.kueue.transitions import PastRun

# Being passed for a while is what BestEffortFIFO is for.
_SECONDS, _FEWEST = 3600, 3
# Only the oldest of a queue are looked at, since each shape is compared with all that hold its quota.
_MOST_JOBS, _MOST_SHAPES = 200, 8

# A ClusterQueue, what is asked of it, and at which priority.
_Shape = tuple[str, Ask, int]


class Overtaken(NamedTuple):
    shortage: Shortage
    # How many are known to have passed it, and how much those that still run hold.
    by: int
    held: int


class Overtaking:
    def __init__(
        self, verdicts: Verdicts, usage: QuotaUsage, runs: Mapping[str, Sequence[PastRun]], now: float
    ) -> None:
        self._usage, self._runs, self._now = usage, runs, now
        self.overtaken: dict[Job, Overtaken] = {}
        self._shapes: set[_Shape] = set()
        waiting: defaultdict[str, list[Job]] = defaultdict(list)
        for verdict, jobs in verdicts.groups.items():
            passable = verdict.strategy != STRICT_FIFO and verdict.code is not Code.WAITING_FOR_PREEMPTION
            if passable and waits_for_quota(verdict) and not verdict.variant:
                waiting[verdict.cluster_queue] += jobs
        for name, jobs in waiting.items():
            with verdicts.bugs.of(verdicts.jobs, jobs[0]):
                self._search(name, jobs)

    def revise(self, verdicts: Verdicts) -> Verdicts:
        def judge(job: Job, verdict: Verdict) -> Verdict:
            if job not in self.overtaken:
                return verdict
            return replace(verdict, detail=Detail.OVERTAKEN, attention=Attention.UNKNOWN)

        names = {name for name, _, _ in self._shapes}

        def applies(verdict: Verdict) -> bool:
            return verdict.cluster_queue in names and waits_for_quota(verdict)

        return verdicts.revised(applies, judge) if names else verdicts

    def is_next(self, job: Job, cluster_queue: str) -> bool:
        """It waits behind one like it that is being overtaken."""
        return (cluster_queue, job.ask, job.priority or 0) in self._shapes

    def _search(self, name: str, jobs: Sequence[Job]) -> None:
        holders = list(self._usage.holding(name))
        latest = min(max((job.queued_since for job in holders), default=0), self._now - _SECONDS)
        passed = sorted((job for job in jobs if job.queued_since < latest), key=attrgetter("queued_since"))
        firsts: dict[_Shape, Job] = {}
        for job in sorted(passed[:_MOST_JOBS], key=_age):
            if not job.diagnosis.replaces:
                firsts.setdefault((name, job.ask, job.priority or 0), job)
        for (_, ask, priority), first in islice(firsts.items(), _MOST_SHAPES):
            shortage = self._usage.shortage(name, ask)
            if shortage and (found := self._passing(first, shortage, holders, self._runs.get(name, ()))):
                overtaken, since = found
                self._shapes.add((name, ask, priority))
                alike = (job for job in passed if job.ask == ask and (job.priority or 0) == priority)
                self.overtaken |= {job: overtaken for job in alike if _waits_since(job) <= since}

    def _passing(
        self, job: Job, shortage: Shortage, holders: Sequence[Job], runs: Sequence[PastRun]
    ) -> tuple[Overtaken, float] | None:
        """Also the time from which one like it must have waited for the same to hold."""
        where, priority = shortage.where, job.priority or 0
        later = [
            (amount, held.since, other.priority or 0)
            for other in holders
            if other.queued_since > job.queued_since
            and (held := other.reservation)
            and (amount := dict(held.usage).get(where))
        ]
        passing = [each for each in later if each[0] < shortage.asked and each[2] <= priority]
        held_by_later, held_by_passing = (sum(each[0] for each in jobs) for jobs in (later, passing))
        # Otherwise it waits for those that came before it, or that have the right to go first.
        if shortage.asked > shortage.available + held_by_later or 2 * held_by_passing <= held_by_later:
            return None
        ended = [(run, amount) for run in runs if (amount := dict(run.usage).get(where))]
        before_it = (run.until for run, _ in ended if run.queued_since <= job.queued_since)
        its_turn = max(_waits_since(job), max(before_it, default=0))
        count = len(passing) + sum(
            run.queued_since > job.queued_since and run.priority <= priority and amount < shortage.asked
            for run, amount in ended
        )
        # Those that run are not the first to have passed it: most began in the second half of its wait.
        since = self._now - max(_SECONDS, 2 * (self._now - median(each[1] for each in passing)))
        if count < _FEWEST or its_turn > since:
            return None
        return Overtaken(shortage, count, held_by_passing), since


def _waits_since(job: Job) -> int:
    """One that was preempted keeps its place in the queue."""
    return max(job.queued_since, job.diagnosis.disruption.since or 0 if job.diagnosis.disruption else 0)


def _age(job: Job) -> tuple[int, str, str]:
    return job.queued_since, job.namespace, job.name
