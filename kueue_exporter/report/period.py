"""Cutting a period into windows, so that Prometheus need not read every sample in it."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from kueue_exporter.report.prometheus import Series
from kueue_exporter.report.promql import WINDOW_SECONDS

# Every 5 minutes in a week.
_CHECKS = 2016
# Less than the time for which the exporter keeps a series that has stopped rising.
_LONGEST_WINDOW_SECONDS = 86400


class Period(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def before(self) -> "Period":
        return Period(self.start - self.length, self.start)

    def parts(self, count: int) -> list["Period"]:
        cuts = sorted({self.start + self.length * index // count for index in range(count + 1)})
        return [Period(*ends) for ends in pairwise(cuts)]

    def every(self, count: int) -> range:
        """About so many moments. Multiples of their step, since a query frontend would move any others."""
        step = math.ceil(self.length / count)
        return range((self.start // step + 1) * step, self.end + 1, step)

    def checks(self) -> range:
        """When to ask which replicas were counting: also on both sides of the period."""
        within = self.every(_CHECKS)
        return range(within.start - within.step, self.end + within.step, within.step)


class Window(NamedTuple):
    start: int
    end: int
    # No replica came, went, restarted or went blind.
    steady: bool


def windows(parts: Iterable[Period], checks: range, replicas: list[Series]) -> Iterator[Window]:
    """`replicas` has their values at the checks. No window crosses the end of a part, or is without data."""
    values = [dict(replica.points) for replica in replicas]
    spans: list[Window] = []
    for start, end in pairwise(checks):
        ends = [(each.get(start), each.get(end)) for each in values if start in each or end in each]
        if not ends:
            continue
        steady = all(a is not None and b is not None and a <= b for a, b in ends)
        if spans and (spans[-1].end, spans[-1].steady) == (start, steady):
            spans[-1] = spans[-1]._replace(end=end)
        else:
            spans.append(Window(start, end, steady))
    for part in parts:
        for span in spans:
            shared = Period(max(part.start, span.start), min(part.end, span.end))
            if shared.length > 0:
                count = math.ceil(
                    shared.length / (_LONGEST_WINDOW_SECONDS if span.steady else WINDOW_SECONDS)
                )
                yield from (Window(*piece, span.steady) for piece in shared.parts(count))
