"""The order of each ClusterQueue, and what the head of a StrictFIFO queue means for those behind it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.codes import ATTENTION_OF_CAUSE, Attention, Cause, Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.routes import Queues

STRICT_FIFO = "StrictFIFO"
# A topology failure is not here: it may be only busy nodes.
_BLOCKING = frozenset({Code.EXCEEDS_QUOTA, Code.NO_MATCHING_FLAVOR})


def place(priority: int, queued: float) -> tuple[int, float]:
    """All that Kueue orders a queue by. The lowest goes first."""
    return -priority, queued


def place_in_queue(job: Job) -> tuple[int, float]:
    return place(job.priority or 0, job.queued_since)


def preemption_order(priority: int, admitted: float) -> tuple[int, float]:
    """The lowest is preempted first."""
    return priority, -admitted


def never_fits(verdict: Verdict) -> bool:
    """Nothing but a change to the job or its queues lets it in."""
    blocked = verdict.code in _BLOCKING and not verdict.unevaluated
    return blocked or verdict.attention is Attention.ACTION_NEEDED


class Head(NamedTuple):
    job: Job
    verdict: Verdict
    # Whether it is surely first. Otherwise it is only the first that we can see.
    certain: bool

    def holds_up(self, verdict: Verdict) -> bool:
        """Whether the head is a better reason for these to wait than what Kueue last said of them."""
        if verdict.unevaluated:
            return True
        # One that was overtaken while it preempted is not waiting for its victims any more.
        overtaken = verdict.code is Code.WAITING_FOR_PREEMPTION
        return not never_fits(verdict) and (overtaken or self.cause_behind is Cause.BEHIND_BLOCKED_HEAD)

    @property
    def cause_behind(self) -> Cause | None:
        if never_fits(self.verdict):
            return Cause.BEHIND_BLOCKED_HEAD if self.certain else Cause.BEHIND_WAITING_HEAD
        return None if self.verdict.unevaluated else Cause.BEHIND_WAITING_HEAD


class QueueOrder:
    """A queue is sorted only when someone asks for more than its head."""

    def __init__(self, verdicts: Verdicts, queues: Queues) -> None:
        scope = verdicts.jobs.scope
        self._sees_every_workload = not (scope.namespaces or scope.label_selector)
        self._queues = queues
        self._queued: defaultdict[str, dict[Verdict, Sequence[Job]]] = defaultdict(dict)
        for verdict, jobs in verdicts.groups.items():
            if verdict.strategy:
                self._queued[verdict.cluster_queue][verdict] = jobs
        self._positions: dict[str, dict[Job, int]] = {}
        self._blockers: dict[str, list[Job]] = {}
        self.heads = {
            name: self._head(name)
            for name, groups in self._queued.items()
            if next(iter(groups)).strategy == STRICT_FIFO
        }

    def revise(self, verdicts: Verdicts) -> Verdicts:
        return verdicts.revised(self._is_held_up, self._behind_its_head)

    def is_known(self, name: str) -> bool:
        queue = self._queues.cluster.get(name)
        return self._sees_every_workload and queue is not None and not queue.usage_based

    def head_of(self, verdict: Verdict) -> Job | None:
        """The job that these wait behind, where that is their cause."""
        behind = verdict.cause in (Cause.BEHIND_BLOCKED_HEAD, Cause.BEHIND_WAITING_HEAD)
        return self.heads[verdict.cluster_queue].job if behind else None

    def position(self, job: Job, verdict: Verdict) -> int | None:
        name = verdict.cluster_queue
        return self.positions(name).get(job) if verdict.strategy and self.is_known(name) else None

    def positions(self, name: str) -> dict[Job, int]:
        """The Workloads that we can see in it, in order, each with its position from 1."""
        if name not in self._positions:
            groups = self._queued.get(name, {}).items()
            ordered = sorted((*_order(job, verdict), job) for verdict, jobs in groups for job in jobs)
            self._positions[name] = {entry[-1]: position for position, entry in enumerate(ordered, 1)}
        return self._positions[name]

    def later_blockers(self, name: str) -> list[Job]:
        """Those behind a blocking head that can never be admitted either, in their order."""
        if name not in self._blockers:
            head = self.heads[name]
            found = (
                (*_order(job, verdict), job)
                for verdict, jobs in (self._queued[name].items() if never_fits(head.verdict) else ())
                for job in jobs
                if job is not head.job
                and (never_fits(verdict) or (job.shape and job.shape == head.job.shape))
            )
            self._blockers[name] = [entry[-1] for entry in sorted(found)]
        return self._blockers[name]

    def length(self, name: str) -> int:
        return sum(map(len, self._queued.get(name, {}).values()))

    def _head(self, name: str) -> Head:
        firsts = (
            (min(jobs, key=lambda job: (place_in_queue(job), job.uid, job.name)), verdict)
            for verdict, jobs in self._queued[name].items()
        )
        return Head(*min(firsts, key=lambda first: _order(*first)), self.is_known(name))

    def _is_held_up(self, verdict: Verdict) -> bool:
        return verdict.strategy == STRICT_FIFO and self.heads[verdict.cluster_queue].holds_up(verdict)

    def _behind_its_head(self, job: Job, verdict: Verdict) -> Verdict:
        head = self.heads[verdict.cluster_queue]
        # Any other cause is the Workload's own, and comes first.
        if job is head.job or verdict.cause not in (None, Cause.QUEUE_RECOVERED):
            return verdict
        if (cause := head.cause_behind) is None:
            return verdict
        detail = None if verdict.code is Code.TOPOLOGY_PLACEMENT_FAILED else verdict.detail
        return replace(verdict, cause=cause, attention=ATTENTION_OF_CAUSE[cause], detail=detail)


def _order(job: Job, verdict: Verdict) -> tuple[tuple[int, float], int, str, str, str]:
    # Timestamps have whole seconds. In a tie the head is the one that Kueue has looked at, or else one
    # that can never fit: any other would have been looked at by now.
    tie_break = 0 if not verdict.unevaluated else 1 if verdict.attention is Attention.ACTION_NEEDED else 2
    return place_in_queue(job), tie_break, job.uid, job.namespace, job.name
