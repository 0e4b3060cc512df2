"""How long Workloads hold their quota, learnt from those that finished and those that still run."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

# With fewer finished Workloads than this, a distribution says too little to use.
MIN_FINISHED = 3
# Past the longest run seen, the chance of lasting twice as long is 2 ** -1.5, or about a third.
_TAIL_EXPONENT = 1.5
# With this many finished Workloads of its own size, half the draws for a Workload come from those alone.
_DOUBT = 2


class Traits(NamedTuple):
    """What is known of a Workload beforehand that bears on its run time."""

    # How many accelerators it asks for, in classes that double.
    size: int = 0
    # Its maximumExecutionTimeSeconds.
    limit: int | None = None


class Run(NamedTuple):
    seconds: float
    # If not, it still runs, and `seconds` is only a lower bound.
    finished: bool
    traits: Traits = Traits()
    # Its age when we began to watch. Had it ended earlier, we would not know of it.
    watched_from: float = 0

    def scaled(self, factor: float) -> "Run":
        return Run(self.seconds * factor, self.finished, self.traits, self.watched_from * factor)


class Survival:
    """The Kaplan-Meier curve: the share of runs that last longer than a given length."""

    def __init__(self, runs: Iterable[Run]) -> None:
        ordered = sorted(runs, key=lambda run: (run.seconds, not run.finished))
        entries = sorted(run.watched_from for run in ordered)
        self._ends: list[float] = []
        # The share that has ended by each of `_ends`.
        self._ended: list[float] = []
        lasting = 1.0
        for index, (length, finished, _, _) in enumerate(ordered):
            if finished:
                at_risk = max(bisect_right(entries, length) - index, 1)
                # The extra one leaves a chance of outlasting every run seen.
                lasting *= 1 - 1 / (at_risk + 1)
                self._ends.append(length)
                self._ended.append(1 - lasting)
        self._longest = ordered[-1][0] if ordered else 0.0
        self._outlasting = lasting

    @property
    def finished(self) -> int:
        return len(self._ends)

    def draw(self, age: float, chance: float) -> float:
        """The whole length of a run that has lasted `age` so far. `chance` is uniform in [0, 1)."""
        passed = bisect_left(self._ends, age)
        lasting = (1 - self._ended[passed - 1] if passed else 1.0) * (1 - chance)
        index = max(bisect_right(self._ended, 1 - lasting), passed)
        if index < len(self._ends):
            return self._ends[index]
        return float(max(self._longest, age) * (self._outlasting / lasting) ** (1 / _TAIL_EXPONENT))


class RunTimes:
    def __init__(self, runs: Iterable[Run]) -> None:
        runs = list(runs)
        self._all = Survival(runs)
        self._by_size = {
            size: Survival(run for run in runs if run.traits.size == size)
            for size in {run.traits.size for run in runs}
        }
        # People set a limit with the run time in mind, so the share of it that gets used tells more.
        self._share_of_limit = Survival(run.scaled(1 / run.traits.limit) for run in runs if run.traits.limit)
        self.finished = self._all.finished
        self.running = len(runs) - self.finished

    def remaining(self, age: float, traits: Traits, random: Random) -> float:
        limit, alike = traits.limit, self._by_size.get(traits.size)
        if limit and self._share_of_limit.finished >= MIN_FINISHED:
            whole = self._share_of_limit.draw(age / limit, random.random()) * limit
        elif alike and random.random() * (alike.finished + _DOUBT) < alike.finished:
            whole = alike.draw(age, random.random())
        else:
            whole = self._all.draw(age, random.random())
        return max(min(whole, limit or whole) - age, 0)

    def are_alike(self) -> bool:
        """Eight in ten lie within a factor of two of one length."""
        return self._all.draw(0, 0.9) <= 4 * self._all.draw(0, 0.1)

    def mean(self) -> float:
        steps = 50
        return sum(self._all.draw(0, (step + 0.5) / steps) for step in range(steps)) / steps
