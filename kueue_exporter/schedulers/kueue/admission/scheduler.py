"""Kueue's scheduling cycles in one tree of cohorts, until no more can be admitted."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from operator import attrgetter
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
    """It changes the usage of its queues' nodes. Past `max_steps` it preempts no more.

    Victims release their quota at once, unless there is an `evict`. That must `release` them in time.
    """

    def __init__(
        self, queues: Iterable[Queue[T]], max_steps: int, evict: Callable[[Holder[T]], None] | None = None
    ) -> None:
        self._evict = evict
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

    def schedule(
        self, now: float, new: Workload[T] | None = None
    ) -> Iterator[tuple[Nomination[T], Holder[T]]]:
        """Admits all that it can, after quota was released or else one `new` Workload was submitted.

        A cycle takes one Workload from each queue, so free quota goes to the queue that first reaches one
        that fits, even if that borrows.
        """
        if new:
            self._queue_of(new).add_and_try(self.arrive(new))
        else:
            self._try_again(self.queues.values())
        active = [queue for queue in self.queues.values() if queue.untried]
        while active:
            nominations = []
            for queue in active:
                if nomination := self.nominate(queue.untried[0]):
                    nominations.append(nomination)
                else:
                    heapq.heappop(queue.untried)
            admitted, stalled = self._cycle(sorted(nominations, key=attrgetter("turn")), now)
            yield from admitted
            if stalled == len(active):
                return
            if any(nomination.victims for nomination, _ in admitted):
                self._try_again(active := list(self.queues.values()))
            active = [queue for queue in active if queue.untried]

    def _cycle(
        self, nominations: list[Nomination[T]], now: float
    ) -> tuple[list[tuple[Nomination[T], Holder[T]]], int]:
        """Those that it admits, and how many can do nothing until victims have stopped."""
        admitted: list[tuple[Nomination[T], Holder[T]]] = []
        preempting: list[Nomination[T]] = []
        stalled = 0
        for nomination in nominations:
            queue = self._queue_of(nomination.queued.workload)
            if not self._still_fits(nomination, [*preempting, *(each for each, _ in admitted)]):
                # It is tried again in the next cycle.
                stalled += not admitted
            elif self.kept_for(nomination):
                heapq.heappop(queue.untried)
            elif nomination.victims and self._evict:
                for victim in nomination.victims:
                    if not victim.evicted:
                        victim.evicted = True
                        self._evict(victim)
                # It stays at the head of its queue, and those after it in this cycle cannot have its quota.
                self._swap(nomination)
                preempting.append(nomination)
            else:
                queue.remove_first_untried()
                admitted.append((nomination, self.admit(nomination, now)))
        for nomination in preempting:
            self._swap_back(nomination)
        return admitted, stalled + len(preempting)

    def _still_fits(self, nomination: Nomination[T], earlier: Sequence[Nomination[T]]) -> bool:
        """Those that went before it in this cycle may have taken what it counted on."""
        if not earlier:
            return True
        if any(victim in each.victims for victim in nomination.victims for each in earlier):
            return False
        node, usage = self._queue_of(nomination.queued.workload).node, nomination.assignment.usage
        self._swap(nomination)
        node.release(usage)
        has_room = fits(node, usage)
        node.take(usage)
        self._swap_back(nomination)
        return has_room

    def _swap(self, nomination: Nomination[T]) -> None:
        """Counts its usage in place of that of its victims."""
        for victim in nomination.victims:
            self._queue_of(victim.workload).node.release(victim.usage)
        self._queue_of(nomination.queued.workload).node.take(nomination.assignment.usage)

    def _swap_back(self, nomination: Nomination[T]) -> None:
        self._queue_of(nomination.queued.workload).node.release(nomination.assignment.usage)
        for victim in nomination.victims:
            self._queue_of(victim.workload).node.take(victim.usage)

    def _queue_of(self, workload: Workload[T]) -> Queue[T]:
        return self.queues[workload.cluster_queue]

    def nominate(self, queued: Queued[T]) -> Nomination[T] | None:
        """By quota alone, whoever is ahead of it. It changes nothing."""
        self.steps += 1
        workload = queued.workload
        queue = self.queues[workload.cluster_queue]
        if not workload.admissible:
            return None
        demand = workload.demand
        if queue.spec.borrows_last:
            demand = tuple(
                tuple(sorted(choices, key=lambda choice: not within_nominal(queue.node, choice)))
                for choices in demand
            )
        assignment = assign_flavors(queue.node, demand)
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

    def _try_again(self, queues: Iterable[Queue[T]]) -> None:
        for queue in queues:
            queue.try_again()
            self.steps += queue.shapes // 8
