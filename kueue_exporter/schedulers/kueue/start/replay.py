"""One possible future of a tree of ClusterQueues: the admission step, run forward."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import NamedTuple

from kueue_exporter.model.job import Usage
from kueue_exporter.schedulers.kueue.admission.scheduler import Scheduler
from kueue_exporter.schedulers.kueue.admission.workloads import Holder, Queue, Workload
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.start.run_times import RunTimes, Traits

# The seconds that Kubernetes gives a Pod to stop, by default.
_GRACE_PERIOD = 30

# Its `queued` is in seconds from now, so below zero for one that is queued already.
Pending = Workload[Traits]


class Holding(NamedTuple):
    workload: Pending
    usage: Usage
    age: float
    # The seconds since it was evicted or deleted, and whether it then goes back into its queue.
    leaving: float | None = None
    returns: bool = False


@dataclass(frozen=True)
class QueueState:
    """A ClusterQueue as it is now. A replay leaves its node as it found it, without `holding`."""

    queue: ClusterQueue
    node: QuotaNode
    run_times: RunTimes
    holding: Sequence[Holding]
    # In queue order.
    pending: Sequence[Pending]
    # The latest submissions, newest first. More like them will come.
    recent: Sequence[Pending] = ()


class Outcome(NamedTuple):
    # For each queue, the seconds until each of its pending Workloads starts. None for one that did not.
    starts: list[list[float | None]]
    ended: float
    # It stopped with Workloads still running. Otherwise those that did not start never would.
    cut_short: bool


class Replay:
    def __init__(self, states: Sequence[QueueState], random: Random, max_steps: int) -> None:
        self._random, self._now = random, 0.0
        self._numbers = count()
        self._states = {state.queue.name: state for state in states}
        self._scheduler = Scheduler[Traits](
            (Queue(state.queue, state.node) for state in states), max_steps, self._evict
        )
        self._deleted: set[Holder[Traits]] = set()
        # Each is the end of a run, or a submission.
        self._events: list[tuple[float, int, Holder[Traits] | Pending]] = []
        self._unstarted = {workload for state in states for workload in state.pending}
        self._starts: dict[Pending, float] = {}
        for state in states:
            for workload, usage, age, leaving, returns in state.holding:
                self._plan_end(holder := self._scheduler.hold(workload, usage, -age))
                if leaving is not None:
                    holder.evicted = True
                    self._evict(holder, leaving)
                    if not returns:
                        self._deleted.add(holder)
            for workload in state.pending:
                self._scheduler.enqueue(workload)
            self._plan_submissions(state.recent)

    @property
    def steps(self) -> int:
        return self._scheduler.steps

    def play(self) -> Outcome:
        scheduler = self._scheduler
        self._schedule()
        while self._events and self._unstarted and not scheduler.exhausted:
            self._now, _, event = heapq.heappop(self._events)
            if isinstance(event, Workload):
                self._schedule(event)
            elif scheduler.holds(event):
                scheduler.release(event)
                if event.evicted and event not in self._deleted:
                    scheduler.enqueue(event.workload)
                self._schedule()
        for *_, event in self._events:
            if isinstance(event, Holder) and scheduler.holds(event):
                scheduler.release(event)
        starts = [[self._starts.get(each) for each in state.pending] for state in self._states.values()]
        return Outcome(starts, self._now, bool(self._events))

    def _schedule(self, new: Pending | None = None) -> None:
        for _, holder in self._scheduler.schedule(self._now, new):
            self._plan_end(holder)
            self._starts.setdefault(holder.workload, self._now)
            self._unstarted.discard(holder.workload)

    def _evict(self, holder: Holder[Traits], so_far: float = 0) -> None:
        """One that is overdue is given as long again as it has taken so far."""
        left = _GRACE_PERIOD - so_far if so_far < _GRACE_PERIOD else so_far
        heapq.heappush(self._events, (self._now + left, next(self._numbers), holder))

    def _plan_end(self, holder: Holder[Traits]) -> None:
        run_times = self._states[holder.workload.cluster_queue].run_times
        left = run_times.remaining(self._now - holder.since, holder.workload.subject, self._random)
        heapq.heappush(self._events, (self._now + left, next(self._numbers), holder))

    def _plan_submissions(self, recent: Sequence[Pending]) -> None:
        """For as long again as the recent ones took, at anything from none to twice their rate."""
        for workload in self._random.choices(recent, k=round(len(recent) * 2 * self._random.random())):
            at = self._random.random() * max(-recent[-1].queued, 1)
            heapq.heappush(self._events, (at, next(self._numbers), replace(workload, queued=at)))
