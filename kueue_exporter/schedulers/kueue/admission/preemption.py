"""Whom Kueue preempts for a Workload, without fair sharing, and as if nested cohorts were one."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Generic

from kueue_exporter.model.job import FlavorResource
from kueue_exporter.schedulers.kueue.admission.workloads import Holder, Queue, T, Workload
from kueue_exporter.schedulers.kueue.queues.assignment import Assignment, added_up, fits, within_nominal
from kueue_exporter.schedulers.kueue.queues.order import preemption_order

_MOST_ASSIGNMENTS = 16


class Preemption(Generic[T]):
    """One search. It leaves the quota as it found it."""

    def __init__(self, queues: Mapping[str, Queue[T]], workload: Workload[T]) -> None:
        self._queues, self._workload = queues, workload
        self._own = queues[workload.cluster_queue]
        self.steps = 0

    def find(self) -> tuple[Assignment, list[Holder[T]]] | None:
        """The first flavors in which preemption makes room, and the Workloads to preempt."""
        node = self._own.node
        # Only a request within the nominal quota may preempt, unless borrowWithinCohort allows more.
        limit = node.nominal if self._own.spec.borrow_within_cohort.policy == "Never" else node.most
        possible = (
            [
                choice
                for choice in sorted(choices, key=lambda choice: not fits(node, choice))
                if all(amount <= max(limit(where), node.available(where)) for where, amount in choice)
            ]
            for choices in self._workload.demand
        )
        for choices in islice(product(*possible), _MOST_ASSIGNMENTS):
            assignment = Assignment(added_up(choices), choices)
            short = {where: amount for where, amount in assignment.usage if amount > node.available(where)}
            may_preempt = all(amount <= limit(where) for where, amount in short.items())
            if may_preempt and (victims := self._victims(assignment, set(short))):
                return assignment, victims
        return None

    def _victims(self, assignment: Assignment, short: set[FlavorResource]) -> list[Holder[T]]:
        own, node = self._own, self._own.node
        within = self._candidates([own], own.spec.preempts_within, short)
        while_borrowing = own.spec.borrow_within_cohort.policy != "Never"
        under_nominal = all(node.usage[where] < node.nominal(where) for where in short)
        if own.spec.reclaims != "Never" and (under_nominal or while_borrowing):
            others = (queue for queue in self._queues.values() if queue is not own)
            borrowing = [queue for queue in others if any(map(queue.node.borrowed, short))]
            borrowers = self._candidates(borrowing, own.spec.reclaims, short)
            if while_borrowing and not within_nominal(node, assignment.usage):
                lower = list(filter(self._yields_to_a_borrower, borrowers))
                if victims := self._fewest(assignment, lower + within, short, borrow=True):
                    return victims
            # It may take quota back from the others only if it then borrows none itself.
            if borrowers and (victims := self._fewest(assignment, borrowers + within, short, borrow=False)):
                return victims
        return self._fewest(assignment, within, short, borrow=True)

    def _yields_to_a_borrower(self, holder: Holder[T]) -> bool:
        priority, most = holder.workload.priority, self._own.spec.borrow_within_cohort.max_priority_threshold
        return priority < self._workload.priority and (most is None or priority <= most)

    def _candidates(self, queues: list[Queue[T]], policy: str, short: set[FlavorResource]) -> list[Holder[T]]:
        allowed = [holder for queue in queues for holder in self._allowed(queue, policy)]
        self.steps += len(allowed) // 8
        return sorted(
            (holder for holder in allowed if any(where in short for where, _ in holder.usage)),
            key=lambda holder: preemption_order(holder.workload.priority, holder.since),
        )

    def _allowed(self, queue: Queue[T], policy: str) -> Iterator[Holder[T]]:
        priority, queued = self._workload.priority, self._workload.queued
        if policy != "Never":
            yield from queue.holders_up_to(math.inf if policy == "Any" else priority - 1)
        if policy == "LowerOrNewerEqualPriority":
            yield from (each for each in queue.holders.get(priority, ()) if each.workload.queued > queued)

    def _fewest(
        self, assignment: Assignment, candidates: list[Holder[T]], short: set[FlavorResource], borrow: bool
    ) -> list[Holder[T]]:
        """Removes candidates until it fits, and then spares those without whom it still does."""
        own, usage = self._own.node, assignment.usage

        def has_room() -> bool:
            return fits(own, usage) and (borrow or within_nominal(own, usage))

        removed = []
        for holder in sorted(candidates, key=lambda holder: not holder.evicted):
            self.steps += 1
            node = self._queues[holder.workload.cluster_queue].node
            if node is own or any(map(node.borrowed, short)):
                node.release(holder.usage)
                removed.append((node, holder))
                if has_room():
                    break
        found, needed = has_room(), []
        for node, holder in reversed(removed):
            node.take(holder.usage)
            if found and not has_room():
                node.release(holder.usage)
                needed.append((node, holder))
        for node, holder in needed:
            node.take(holder.usage)
        return [holder for _, holder in needed]
