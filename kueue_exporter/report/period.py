"""A period, its parts, and the moments at which to look at it."""

import math
from itertools import count as count_from
from itertools import pairwise
from typing import NamedTuple

# Every 5 minutes in a week.
_CHECKS = 2016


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
        """About so many moments."""
        return multiples(math.ceil(self.length / count), self.start, self.end)

    def checks(self) -> range:
        """When to ask which replicas were counting: also on both sides of the period."""
        # Out of step with the usual scrape intervals, so that scrapes that fail in a rhythm cannot hide all.
        step = next(each for each in count_from(math.ceil(self.length / _CHECKS)) if math.gcd(each, 30) == 1)
        return multiples(step, self.start - step, self.end + step)


def multiples(step: int, after: int, until: int) -> range:
    """A query frontend would move any other moments."""
    return range((after // step + 1) * step, until + 1, step)
