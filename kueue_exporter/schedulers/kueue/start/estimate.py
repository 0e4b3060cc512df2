"""Waits with their ranges, from many replays of one tree of ClusterQueues."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import NamedTuple

from kueue_exporter.schedulers.kueue.start.replay import Outcome, QueueState, Replay

_FEWEST_REPLAYS, _MOST_REPLAYS = 8, 40
# What one pending Workload costs a replay, with its share of new submissions.
_STEPS_PER_WORKLOAD = 6
# Kueue takes about this long to notice that quota is free, and to say so.
_SECONDS_TO_ADMIT = 2
# Replays draw from the past, and what people run changes. On a log scale: the error that this adds,
# and the least half-width of a range, a factor of 2.35.
_DRIFT, _NARROWEST = 0.5, math.log(2.35)
# Eight in ten draws of a normal distribution lie within this many standard deviations.
_EIGHT_IN_TEN = 1.28


class Wait(NamedTuple):
    """Seconds from now."""

    likely: float
    shortest: float
    longest: float
    # Zero where it is too far back to replay, and the queue's pace was used.
    replays: int
    # From half the shortest wait of any replay to twice the longest.
    widest: tuple[float, float]


class Forecast:
    """The same states give the same waits: the draws are seeded, and work is counted in steps, not time."""

    def __init__(self, states: Sequence[QueueState], max_steps: int) -> None:
        each = max_steps // _FEWEST_REPLAYS
        room = most_replayed(max_steps, sum(len(state.holding) for state in states))
        depth = _depth([len(state.pending) for state in states], room)
        self._states = [
            replace(each, pending=each.pending[:depth], recent=each.recent[:depth]) for each in states
        ]
        self._outcomes: list[Outcome] = []
        self._seconds_apart = [state.run_times.mean() / max(len(state.holding), 1) for state in states]
        random, steps = Random(0), 0
        while depth and steps < max_steps and len(self._outcomes) < _MOST_REPLAYS:
            replay = Replay(self._states, random, each)
            self._outcomes.append(replay.play())
            steps += replay.steps + 1

    def wait(self, queue: int, position: int) -> Wait | None:
        """By the index of its queue, and its queue position from 0. None if it would never start."""
        replayed = len(self._states[queue].pending)
        if position < replayed:
            waits = [self._wait_in(outcome, queue, position) for outcome in self._outcomes]
            return None if None in waits else _summed_up([wait or 0 for wait in waits], len(waits))
        further = (position + 1 - replayed) * self._seconds_apart[queue]
        return _summed_up(
            [_last_start(outcome, queue) + further for outcome in self._outcomes] or [further], 0
        )

    def _wait_in(self, outcome: Outcome, queue: int, position: int) -> float | None:
        starts = outcome.starts[queue]
        if starts[position] is not None or not outcome.cut_short:
            return starts[position]
        return outcome.ended + starts[: position + 1].count(None) * self._seconds_apart[queue]


def most_replayed(max_steps: int, holders: int) -> int:
    """How many pending Workloads a replay has room for, in all of its queues."""
    return max(max_steps // _FEWEST_REPLAYS - 2 * holders, 0) // _STEPS_PER_WORKLOAD


def _depth(lengths: list[int], total: int) -> int:
    """How far into each queue a replay can go, where short queues leave their share to the long ones."""
    for index, length in enumerate(sorted(lengths)):
        if length > (share := total // (len(lengths) - index)):
            return max(share, 0)
        total -= length
    return max(lengths) + total


def _last_start(outcome: Outcome, queue: int) -> float:
    return max((outcome.ended if start is None else start for start in outcome.starts[queue]), default=0)


def _summed_up(waits: list[float], replays: int) -> Wait:
    """Errors in a wait are factors, so this works on a log scale."""
    logs = [math.log(wait + _SECONDS_TO_ADMIT) for wait in waits]
    middle = fmean(logs)
    spread = math.sqrt(fmean((log - middle) ** 2 for log in logs) + _DRIFT**2)
    half = max(_EIGHT_IN_TEN * spread, _NARROWEST)
    widest = math.exp(min(logs)) / 2, math.exp(max(logs)) * 2
    return Wait(math.exp(middle), math.exp(middle - half), math.exp(middle + half), replays, widest)
