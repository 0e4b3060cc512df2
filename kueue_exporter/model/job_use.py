"""How much a running job uses its GPUs, and who waits behind the idle ones. Amounts are in thousandths."""

import heapq
from collections.abc import Collection, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import msgspec

from kueue_exporter.model.job import Amounts, Job

# On the Pods of a server that waits for requests.
MAY_IDLE_LABEL = "kueue-exporter/gpus-may-idle"
_MOST_NAMED = 100


class JobUse(msgspec.Struct, frozen=True, gc=False):
    """Of what it holds, a GPU that is neither busy nor idle is not known to be either."""

    held: int
    measured: int
    busy: Amounts
    idle: Amounts
    idle_since: float | None
    # From 0 to 1, of those that are measured.
    utilization: float
    # The nodes of the idle ones.
    nodes: tuple[str, ...]

    @property
    def total_idle(self) -> int:
        return sum(map(itemgetter(1), self.idle))

    @property
    def is_all_idle(self) -> bool:
        return self.total_idle >= self.held


class Waiters(NamedTuple):
    """The jobs that wait for one quota."""

    total: int
    # Those that have waited longest.
    first: Sequence[Job]

    @classmethod
    def of(cls, jobs: Collection[Job]) -> "Waiters":
        return cls(len(jobs), sorted(jobs, key=_longest_first)[:_MOST_NAMED])

    @classmethod
    def together(cls, parts: Collection["Waiters"]) -> "Waiters":
        """No job may be in two of them."""
        merged = heapq.merge(*(part.first for part in parts), key=_longest_first)
        first = list(islice(merged, _MOST_NAMED))
        return cls(sum(part.total for part in parts), first)


def waiting_since(job: Job) -> int:
    return job.diagnosis.since or job.created or 0


def _longest_first(job: Job) -> tuple[int, str, str]:
    return waiting_since(job), job.namespace, job.name
