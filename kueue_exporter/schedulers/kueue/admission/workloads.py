"""What the scheduler knows of a Workload, and of the ClusterQueue that it is in."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from kueue_exporter.model.job import Usage
from kueue_exporter.schedulers.kueue.queues.assignment import Demand
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Workload(Generic[T]):
    # Whatever the caller knows it by.
    subject: T
    cluster_queue: str
    priority: int
    queued: float
    demand: Demand
    # False where something other than quota keeps it waiting. It still has its place in the queue.
    admissible: bool = True


@dataclass(eq=False, slots=True)
class Holder(Generic[T]):
    workload: Workload[T]
    usage: Usage
    since: float
    # It keeps its quota until its Pods have stopped.
    evicted: bool = False


class Queued(NamedTuple, Generic[T]):
    """Sorts in queue order."""

    place: tuple[int, float]
    arrival: int
    workload: Workload[T]


class Queue(Generic[T]):
    def __init__(self, spec: ClusterQueue, node: QuotaNode) -> None:
        self.spec, self.node = spec, node
        self.strict_fifo = spec.strategy == STRICT_FIFO
        # By priority. The inner dict is a set that keeps its order.
        self.holders: dict[int, dict[Holder[T], None]] = {}
        # Heaps of identical Workloads: if the first does not fit, none does.
        self._pending: dict[tuple[int, Demand], list[Queued[T]]] = {}
        # A heap of those that may fit. No other can until quota is released.
        self.untried: list[Queued[T]] = []
        self.head: Queued[T] | None = None

    @property
    def shapes(self) -> int:
        return len(self._pending)

    def add(self, queued: Queued[T]) -> None:
        if queued.workload.admissible or self.strict_fifo:
            heapq.heappush(self._pending.setdefault(_shape(queued.workload), []), queued)
        if self.strict_fifo:
            self.head = min(self.head or queued, queued)

    def add_and_try(self, queued: Queued[T]) -> None:
        """Those that did not fit are not tried again for it."""
        self.add(queued)
        if self.strict_fifo:
            self.try_again()
        elif self._pending[_shape(queued.workload)][0] is queued:
            heapq.heappush(self.untried, queued)

    def remove_first_untried(self) -> None:
        shape = _shape(heapq.heappop(self.untried).workload)
        heapq.heappop(alike := self._pending[shape])
        if not alike:
            del self._pending[shape]
        if self.strict_fifo:
            self.head = min((each[0] for each in self._pending.values()), default=None)
            self.try_again()
        elif alike:
            heapq.heappush(self.untried, alike[0])

    def try_again(self) -> None:
        if self.strict_fifo:
            self.untried = [self.head] if self.head else []
        else:
            self.untried = sorted([alike[0] for alike in self._pending.values()])

    def holders_up_to(self, priority: float) -> Iterator[Holder[T]]:
        return (holder for level, each in self.holders.items() if level <= priority for holder in each)


def _shape(workload: Workload[T]) -> tuple[int, Demand]:
    return workload.priority, workload.demand
