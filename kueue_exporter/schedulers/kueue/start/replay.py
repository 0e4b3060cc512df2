"""One possible future of a tree of ClusterQueues, played by Kueue's rules of admission and preemption."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from kueue_exporter.model.job import Usage
from kueue_exporter.schedulers.kueue.queues.quota import (
    Demand,
    QuotaNode,
    assign_flavors,
    kept_for_head,
    within_nominal,
)
from kueue_exporter.schedulers.kueue.start.run_times import RunTimes, Traits


class Pending(NamedTuple):
    priority: int
    # Seconds from now, so below zero for one that is queued already.
    queued: float
    demand: Demand
    traits: Traits = Traits()


class Holding(NamedTuple):
    priority: int
    queued: float
    usage: Usage
    age: float
    traits: Traits = Traits()


@dataclass(frozen=True)
class QueueState:
    """A ClusterQueue as it is now. A replay leaves its node as it found it, without `holding`."""

    node: QuotaNode
    run_times: RunTimes
    holding: Sequence[Holding]
    # In queue order.
    pending: Sequence[Pending]
    # The latest submissions, newest first. More like them will come.
    recent: Sequence[Pending] = ()
    strict_fifo: bool = False
    # spec.preemption's withinClusterQueue and reclaimWithinCohort.
    preempts_within: str = "Never"
    reclaims: str = "Never"


class Outcome(NamedTuple):
    # For each queue, the seconds until each of its pending Workloads starts. None for one that did not.
    starts: list[list[float | None]]
    ended: float
    # It stopped with Workloads still running. Otherwise those that did not start never would.
    cut_short: bool


class _Waiting(NamedTuple):
    """Sorts in queue order."""

    rank: int
    queued: float
    number: int
    workload: Pending
    # Its index in QueueState.pending, until it first starts.
    position: int | None


@dataclass(eq=False, slots=True)
class _Running:
    queue: "_Queue"
    workload: Pending
    usage: Usage
    admitted: float


@dataclass(eq=False)
class _Queue:
    state: QueueState
    starts: list[float | None]
    # Heaps of identical Workloads: if the first does not fit, none does.
    waiting: dict[tuple[int, Demand], list[_Waiting]] = field(default_factory=dict)
    # By priority. The inner dict is a set that keeps its order.
    running: dict[int, dict[_Running, None]] = field(default_factory=dict)
    # The heads that may fit, last first. Nothing else can until quota is released.
    untried: list[_Waiting] = field(default_factory=list)

    def try_again(self) -> None:
        heads = sorted([heap[0] for heap in self.waiting.values()], reverse=True)
        self.untried = heads[-1:] if self.state.strict_fifo else heads


class _Admission(NamedTuple):
    borrows: bool
    head: _Waiting
    queue: _Queue
    usage: Usage
    victims: list[_Running]


class Replay:
    def __init__(self, states: Sequence[QueueState], random: Random, max_steps: int) -> None:
        self._random, self._now = random, 0.0
        self._numbers = count()
        self._events: list[tuple[float, int, _Queue, _Running | Pending]] = []
        self._queues = [_Queue(state, [None] * len(state.pending)) for state in states]
        self._keeping = [q for q in self._queues if q.state.strict_fifo and q.state.reclaims != "Any"]
        self._unstarted = sum(len(state.pending) for state in states)
        # The work done, which unlike the time taken is the same on every machine.
        self.steps = 0
        self._max_steps = max_steps
        for queue in self._queues:
            for held in queue.state.holding:
                workload = Pending(held.priority, held.queued, ((held.usage,),), held.traits)
                self._run(queue, workload, held.usage, held.age)
            for index, workload in enumerate(queue.state.pending):
                self._enqueue(queue, workload, index)
            self._plan_submissions(queue)

    def play(self) -> Outcome:
        self._schedule(self._queues)
        while self._events and self._unstarted and self.steps < self._max_steps:
            self._now, _, queue, event = heapq.heappop(self._events)
            if isinstance(event, Pending):
                self._enqueue(queue, event, None)
                self._schedule([queue])
            elif event in queue.running[event.workload.priority]:
                self._stop(event)
                self._schedule(self._queues)
        for queue in self._queues:
            for running in (each for level in queue.running.values() for each in level):
                queue.state.node.release(running.usage)
        return Outcome([queue.starts for queue in self._queues], self._now, bool(self._events))

    def _plan_submissions(self, queue: _Queue) -> None:
        """For as long again as the recent ones took, at anything from none to twice their rate."""
        recent = queue.state.recent
        for workload in self._random.choices(recent, k=round(len(recent) * 2 * self._random.random())):
            at = self._random.random() * max(-recent[-1].queued, 1)
            heapq.heappush(self._events, (at, next(self._numbers), queue, workload._replace(queued=at)))

    def _schedule(self, queues: list[_Queue]) -> None:
        for queue in queues:
            queue.try_again()
            self.steps += len(queue.waiting) // 8
        while offers := [offer for queue in queues if queue.untried and (offer := self._offer(queue))]:
            # Within a cohort, those that fit in their own quota go first.
            admission = min(offers, key=lambda offer: (offer.borrows, offer.head))
            self._admit(admission)
            if admission.victims and self.steps < self._max_steps:
                queues = self._queues
                for queue in queues:
                    queue.try_again()

    def _offer(self, queue: _Queue) -> _Admission | None:
        node = queue.state.node
        while queue.untried:
            self.steps += 1
            head = queue.untried[-1]
            usage = assign_flavors(node, head.workload.demand)
            victims: list[_Running] = []
            if usage is None:
                usage, victims = self._preempt(queue, head.workload)
            if usage is not None:
                borrows = node.parent is not None and not victims and not within_nominal(node, usage)
                if not (borrows and self._is_kept_back(queue, head)):
                    return _Admission(borrows, head, queue, usage, victims)
            queue.untried.pop()
        return None

    def _is_kept_back(self, queue: _Queue, borrower: _Waiting) -> bool:
        """Kueue keeps quota for a StrictFIFO head that cannot count on preempting for it."""
        kept = []
        for other in self._keeping:
            self.steps += 1
            if other is not queue and other.waiting:
                node, head = other.state.node, min(heap[0] for heap in other.waiting.values())
                usage, borrowed = kept_for_head(node, head.workload.demand)
                if assign_flavors(node, head.workload.demand) is None and (not borrowed or head < borrower):
                    kept.append((node, usage))
        for node, usage in kept:
            node.take(usage)
        fits = not kept or assign_flavors(queue.state.node, borrower.workload.demand) is not None
        for node, usage in kept:
            node.release(usage)
        return not fits

    def _admit(self, admission: _Admission) -> None:
        queue, head = admission.queue, admission.queue.untried.pop()
        key = head.workload.priority, head.workload.demand
        heapq.heappop(heap := queue.waiting[key])
        if not heap:
            del queue.waiting[key]
        if queue.state.strict_fifo:
            queue.try_again()
        elif heap:
            queue.untried = sorted([*queue.untried, heap[0]], reverse=True)
        for victim in admission.victims:
            self._stop(victim)
            self._enqueue(victim.queue, victim.workload, None)
            victim.queue.untried = []
        self._run(queue, head.workload, admission.usage, 0)
        if head.position is not None:
            queue.starts[head.position] = self._now
            self._unstarted -= 1

    def _enqueue(self, queue: _Queue, workload: Pending, index: int | None) -> None:
        waiting = _Waiting(-workload.priority, workload.queued, next(self._numbers), workload, index)
        heapq.heappush(queue.waiting.setdefault((workload.priority, workload.demand), []), waiting)

    def _run(self, queue: _Queue, workload: Pending, usage: Usage, age: float) -> None:
        self.steps += 1
        running = _Running(queue, workload, usage, self._now - age)
        queue.state.node.take(usage)
        queue.running.setdefault(workload.priority, {})[running] = None
        left = queue.state.run_times.remaining(age, workload.traits, self._random)
        heapq.heappush(self._events, (self._now + left, next(self._numbers), queue, running))

    def _stop(self, running: _Running) -> None:
        running.queue.state.node.release(running.usage)
        del running.queue.running[running.workload.priority][running]

    def _preempt(self, queue: _Queue, workload: Pending) -> tuple[Usage | None, list[_Running]]:
        """The usage that preemption would make room for, and at whose cost. It changes nothing."""
        node, victims, usage = queue.state.node, [], None
        if queue.state.preempts_within == queue.state.reclaims == "Never":
            return None, []
        for candidate in self._candidates(queue, workload):
            self.steps += 1
            candidate.queue.state.node.release(candidate.usage)
            victims.append(candidate)
            if (usage := self._fit_after(node, workload, victims)) is not None:
                break
        needed = []
        # As Kueue does, spare those without whom it still fits.
        for victim in reversed(victims):
            victim.queue.state.node.take(victim.usage)
            if usage is not None and self._fit_after(node, workload, victims) != usage:
                victim.queue.state.node.release(victim.usage)
                needed.append(victim)
        for victim in needed:
            victim.queue.state.node.take(victim.usage)
        return usage, needed

    @staticmethod
    def _fit_after(node: QuotaNode, workload: Pending, victims: list[_Running]) -> Usage | None:
        usage = assign_flavors(node, workload.demand)
        reclaimed = any(victim.queue.state.node is not node for victim in victims)
        return None if usage and reclaimed and not within_nominal(node, usage) else usage

    def _candidates(self, queue: _Queue, workload: Pending) -> Iterator[_Running]:
        """Borrowers first, then its own queue; the lowest priority first, then the latest admitted."""
        state, priority = queue.state, workload.priority
        own = _running_below(queue, priority) if state.preempts_within != "Never" else []
        has_claim = own or all(
            any(within_nominal(state.node, choice) for choice in choices) for choices in workload.demand
        )
        if state.reclaims != "Never" and has_claim:
            wanted = {where for choices in workload.demand for choice in choices for where, _ in choice}
            ceiling = float("inf") if state.reclaims == "Any" else priority
            lenders = (other for other in self._queues if other is not queue)
            borrowing = [other for other in lenders if any(map(other.state.node.borrowed, wanted))]
            theirs = [running for other in borrowing for running in _running_below(other, ceiling)]
            for running in sorted(theirs, key=_preemption_order):
                node = running.queue.state.node
                if any(where in wanted and node.borrowed(where) for where, _ in running.usage):
                    yield running
        yield from sorted(own, key=_preemption_order)


def _running_below(queue: _Queue, priority: float) -> list[_Running]:
    return [running for level, each in queue.running.items() if level < priority for running in each]


def _preemption_order(running: _Running) -> tuple[int, float]:
    return running.workload.priority, -running.admitted
