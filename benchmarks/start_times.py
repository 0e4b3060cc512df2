"""Plays a recording of a busy cluster, and scores the reasons and start times against what happened next.

usage: python -m benchmarks.start_times EVENTS...    (watch events with `t`, their arrival in seconds)
"""

import gzip
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple
from unittest.mock import patch

from kueue_exporter.base.times import parse_time
from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.codes import PENDING
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.rows import Row, full_row
from kueue_exporter.state.memory import Memory
from kueue_exporter.state.stores import Stores

MOMENTS = range(240, 721, 30)
# A Workload that starts sooner than this was hardly waiting.
SHORTEST_WAIT = 5
Event = dict[str, Any]


class Guess(NamedTuple):
    """Waits in seconds."""

    real: float
    # None where only a range was given.
    estimate: float | None
    earliest: float
    latest: float


@dataclass
class Score:
    # For each pending Workload of a BestEffortFIFO queue, whether it had a reason.
    reasons: list[bool] = field(default_factory=list)
    # For each that was admitted later. None where there was no estimate.
    guesses: list[Guess | None] = field(default_factory=list)

    def figures(self) -> dict[str, float]:
        made = [guess for guess in self.guesses if guess]
        points = [guess.estimate / guess.real for guess in made if guess.estimate is not None]
        return {
            "with a reason": fmean(self.reasons or [float("nan")]),
            "with a range": len(made) / len(self.guesses),
            "with an estimate": len(points) / len(self.guesses),
            "within a factor of two": fmean([0.5 <= ratio <= 2 for ratio in points] or [float("nan")]),
            "in the range": fmean(guess.earliest <= guess.real <= guess.latest for guess in made),
            "latest / earliest": median(guess.latest / max(guess.earliest, 1e-9) for guess in made),
        }


def read_events(path: Path) -> list[Event]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        return sorted(map(json.loads, lines), key=lambda event: event["t"])


def score(events: list[Event], moments: range = MOMENTS) -> dict[str, Score]:
    """By ClusterQueue, and for all of them."""
    workloads = [event for event in events if event["object"].get("kind") == "Workload"]
    # Timestamps are cut to the second, so the latest of these is the nearest.
    began = max(parse_time(e["object"]["metadata"]["creationTimestamp"]) - e["t"] for e in workloads)
    admissions = defaultdict(list)
    for event in workloads:
        if event["object"].get("status", {}).get("admission"):
            admissions[event["object"]["metadata"]["uid"]].append(event["t"])
    scores: defaultdict[str, Score] = defaultdict(Score)
    for moment, row, strategy in _answers(events, moments, began):
        real = next((t - moment for t in admissions[row.uid] if t > moment), 0)
        times = (row.start.estimate, row.start.earliest, row.start.latest) if row.start else None
        for name in ("all", row.cluster_queue):
            if strategy == "BestEffortFIFO":
                scores[name].reasons.append(row.detail in ("quota_in_use", "quota_lent"))
            if real >= SHORTEST_WAIT:
                scores[name].guesses.append(
                    times and Guess(real, *(t and parse_time(t) - began - moment for t in times))
                )
    return scores


def _answers(events: list[Event], moments: range, began: float) -> Iterator[tuple[int, Row, str]]:
    """The rows of the pending Workloads at each moment, from what was known by then."""
    stores = Stores(Settings(), kaiwo=False, kai=False)
    cluster, played = MemoryCluster(stores.wanted), 0
    for moment in moments:
        with patch("time.time", return_value=began + moment):
            while played < len(events) and (event := events[played])["t"] <= moment:
                cluster.apply(event["type"], event["object"])
                played += 1
        result = evaluate(stores.snapshot(), Memory(), began + moment)
        for job in result.kueue.in_namespace(None):
            # One that Kueue has deactivated no longer waits.
            if job.diagnosis.awaiting_admission and job.diagnosis.phase is PENDING:
                row = full_row(result, job)
                yield moment, row, result.kueue.queues.cluster.get(row.cluster_queue).strategy


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        print(argument)
        for name, result in score(read_events(Path(argument))).items():
            if any(result.guesses):
                figures = ", ".join(f"{label} {value:.3f}" for label, value in result.figures().items())
                print(f"  {name}: {len(result.guesses)} waits, {figures}")
