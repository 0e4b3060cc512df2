"""Running totals of the Workloads that share their labels, so that a scrape costs groups, not Workloads."""

from bisect import bisect_left, insort
from typing import NamedTuple

import msgspec

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.schedulers.kueue.ages import Ages
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.record import Record
from kueue_exporter.schedulers.kueue.verdict import Phase


class GroupKey(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    phase: Phase
    code: Code
    cause: Cause | None
    attention: Attention
    # The queueing strategy of the line in which its members stand. Empty outside a line.
    strategy: str
    # In that line, Kueue has not looked at them as they are now.
    unevaluated: bool
    variant: bool


NAMES_PER_GROUP = 3


class Tally(msgspec.Struct, frozen=True, gc=False):
    """What a scrape needs of a group, as it was at one moment."""

    count: int
    awaiting: int
    stale: int
    oldest: list[Record]
    deadline: float | None
    amounts: dict[str, int]
    evictions: tuple[tuple[str, int], ...]


class Group(Ages):
    __slots__ = ("amounts", "awaiting", "deadlines", "evictions", "key", "stale", "strict")

    def __init__(self, key: GroupKey) -> None:
        super().__init__()
        self.key = key
        self.strict = key.strategy == "StrictFIFO"
        self.deadlines: list[float] = []
        self.awaiting = 0
        self.stale = 0
        self.amounts: dict[str, int] = {}
        # How many members have had that many evictions for that reason.
        self.evictions: dict[tuple[str, int], int] = {}

    def tally(self) -> Tally:
        return Tally(
            count=len(self.records),
            awaiting=self.awaiting,
            stale=self.stale,
            oldest=self.records[:NAMES_PER_GROUP],
            deadline=self.deadlines[0] if self.deadlines else None,
            amounts=self.amounts.copy(),
            evictions=tuple(self.evictions),
        )

    def enter(self, record: Record) -> None:
        self.add(record)
        verdict, amounts = record.situation.verdict, self.amounts
        if verdict.awaiting_admission:
            self.awaiting += 1
        if verdict.stale:
            self.stale += 1
        for resource, amount in record.amounts:
            amounts[resource] = amounts.get(resource, 0) + amount
        for eviction in record.situation.evictions:
            self.evictions[eviction] = self.evictions.get(eviction, 0) + 1
        if record.deadline:
            insort(self.deadlines, record.deadline)

    def leave(self, record: Record) -> None:
        self.remove(record)
        verdict, amounts = record.situation.verdict, self.amounts
        if verdict.awaiting_admission:
            self.awaiting -= 1
        if verdict.stale:
            self.stale -= 1
        for resource, amount in record.amounts:
            if left := amounts[resource] - amount:
                amounts[resource] = left
            else:
                del amounts[resource]
        for eviction in record.situation.evictions:
            if left := self.evictions.pop(eviction) - 1:
                self.evictions[eviction] = left
        if record.deadline:
            del self.deadlines[bisect_left(self.deadlines, record.deadline)]
