"""The Workloads of one group, oldest first."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter

from kueue_exporter.schedulers.kueue.record import Record

# A Workload with no timestamp at all sorts last, and gives no age.
NO_TIME = 2**62
_NAME = attrgetter("name")


class Ages:
    """Ordered by `since`, then by name, so that replicas agree.

    The times lie in a flat array of their own. Searching a sorted list of tuples misses the processor's cache
    at every step.
    """

    __slots__ = ("records", "times")

    def __init__(self) -> None:
        self.times = array("q")
        self.records: list[Record] = []

    def add(self, record: Record) -> None:
        times, since = self.times, record.since or NO_TIME
        index = bisect_right(times, since)
        if index and times[index - 1] == since:
            index = self._index(since, record.name)
        times.insert(index, since)
        self.records.insert(index, record)

    def remove(self, record: Record) -> None:
        since = record.since or NO_TIME
        index = bisect_left(self.times, since)
        if self.records[index] is not record:
            # Its successor may have the same time and name.
            index = self.records.index(record, self._index(since, record.name))
        del self.times[index], self.records[index]

    def count_before(self, moment: float) -> int:
        return bisect_left(self.times, moment)

    def starting_at(self, since: int, name: str) -> Iterator[tuple[int, Record]]:
        for index in range(self._index(since, name), len(self.records)):
            yield self.times[index], self.records[index]

    def _index(self, since: int, name: str) -> int:
        first = bisect_left(self.times, since)
        return bisect_left(self.records, name, first, bisect_right(self.times, since, first), key=_NAME)
