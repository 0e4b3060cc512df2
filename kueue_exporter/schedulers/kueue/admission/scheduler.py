"""Kueue's scheduling cycles in one tree of cohorts, until no more can be admitted."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Generic, NamedTuple

from kueue_exporter.model.job import Usage
from kueue_exporter.schedulers.kueue.admission.preemption import Preemption
from kueue_exporter.schedulers.kueue.admission.workloads import Holder, Queue, Queued, T, Workload
from kueue_exporter.schedulers.kueue.queues.assignment import (
    Assignment,
    assign_flavors,
    fits,
    kept_for_head,
    within_nominal,
)
from kueue_exporter.schedulers.kueue.queues.order import place


class Nomination(NamedTuple, Generic[T]):
    """How a Workload could be admitted."""

    borrows: bool
    queued: Queued[T]
    assignment: Assignment
    victims: Sequence[Holder[T]]

    @property
    def turn(self) -> tuple[bool, Queued[T]]:
        """Within a cohort, those that fit in their own quota go first."""
        return self.borrows, self.queued


class Scheduler(Generic[T]):
    """It changes the usage of its queues' nodes. Past `max_steps` it preempts no more."""

    def __init__(self, queues: Iterable[Queue[T]], max_steps: int) -> None:
        self.queues = {queue.spec.name: queue for queue in queues}
        self._keeping = [q for q in self.queues.values() if q.strict_fifo and q.spec.reclaims != "Any"]
        self._arrivals = count()
        # The work done, which unlike the time taken is the same on every machine.
        self.steps = 0
        self._max_steps = max_steps

    @property
    def exhausted(self) -> bool:
        return self.steps >= self._max_steps

    def arrive(self, workload: Workload[T]) -> Queued[T]:
        """Behind all that have the same place so far."""
        return Queued(place(workload.priority, workload.queued), next(self._arrivals), workload)

    def enqueue(self, workload: Workload[T]) -> None:
        self.queues[workload.cluster_queue].add(self.arrive(workload))

    def hold(self, workload: Workload[T], usage: Usage, since: float) -> Holder[T]:
        self.steps += 1
        queue, holder = self.queues[workload.cluster_queue], Holder(workload, usage, since)
        queue.node.take(usage)
        queue.holders.setdefault(workload.priority, {})[holder] = None
        return holder

    def holds(self, holder: Holder[T]) -> bool:
        return holder in self.queues[holder.workload.cluster_queue].holders[holder.workload.priority]

    def release(self, holder: Holder[T]) -> None:
        queue = self.queues[holder.workload.cluster_queue]
        queue.node.release(holder.usage)
        del queue.holders[holder.workload.priority][holder]

    def schedule(self, now: float, only: str = "") -> Iterator[tuple[Nomination[T], Holder[T]]]:
        """Admits all that it can. `only` names the one ClusterQueue in which something has changed."""
        turns = self._first_turns([self.queues[only]] if only else self.queues.values())
        while turns:
            turn = heapq.heappop(turns)
            queue = self.queues[turn[1].workload.cluster_queue]
            # Those that went before it may have taken what it counted on.
            nomination = self._next_in(queue)
            if nomination is None:
                continue
            if nomination.turn > turn:
                heapq.heappush(turns, nomination.turn)
                continue
            if self.kept_for(nomination):
                heapq.heappop(queue.untried)
            else:
                queue.remove_first_untried()
                yield nomination, self.admit(nomination, now)
                if nomination.victims:
                    turns = self._first_turns(self.queues.values())
                    continue
            if queue.untried:
                heapq.heappush(turns, (False, queue.untried[0]))

    def nominate(self, queued: Queued[T]) -> Nomination[T] | None:
        """By quota alone, whoever is ahead of it. It changes nothing."""
        self.steps += 1
        workload = queued.workload
        queue = self.queues[workload.cluster_queue]
        if not workload.admissible:
            return None
        assignment = assign_flavors(queue.node, workload.demand)
        victims: Sequence[Holder[T]] = ()
        if assignment is None:
            if queue.spec.preempts_within == queue.spec.reclaims == "Never" or self.exhausted:
                return None
            preemption = Preemption(self.queues, workload)
            found = preemption.find()
            self.steps += preemption.steps
            if found is None:
                return None
            assignment, victims = found
        borrows = bool(queue.node.parent) and not victims and not within_nominal(queue.node, assignment.usage)
        return Nomination(borrows, queued, assignment, victims)

    def kept_for(self, nomination: Nomination[T]) -> Workload[T] | None:
        """Kueue keeps quota for a StrictFIFO head that goes first, and cannot count on preempting for it."""
        own, kept, first = self.queues[nomination.queued.workload.cluster_queue], [], None
        for other in () if nomination.victims else self._keeping:
            if other is not own and (head := other.head):
                self.steps += 1
                usage, borrows = kept_for_head(other.node, head.workload.demand)
                if (borrows, head) < nomination.turn:
                    other.node.take(usage)
                    kept.append((other.node, usage))
                    if not fits(own.node, nomination.assignment.usage):
                        first = head.workload
                        break
        for node, usage in kept:
            node.release(usage)
        return first

    def admit(self, nomination: Nomination[T], now: float) -> Holder[T]:
        """Its victims go back into their queues."""
        for victim in nomination.victims:
            self.release(victim)
            self.enqueue(victim.workload)
        return self.hold(nomination.queued.workload, nomination.assignment.usage, now)

    def _first_turns(self, queues: Iterable[Queue[T]]) -> list[tuple[bool, Queued[T]]]:
        """The earliest turn that each could have."""
        turns = []
        for queue in queues:
            queue.try_again()
            self.steps += queue.shapes // 8
            if queue.untried:
                turns.append((False, queue.untried[0]))
        return sorted(turns)

    def _next_in(self, queue: Queue[T]) -> Nomination[T] | None:
        while queue.untried:
            if nomination := self.nominate(queue.untried[0]):
                return nomination
            heapq.heappop(queue.untried)
        return None
