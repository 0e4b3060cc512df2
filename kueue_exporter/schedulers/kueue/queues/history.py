"""The latest runs of each ClusterQueue, remembered because finished Workloads get deleted."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from kueue_exporter.core.job import Job, Usage

RUNS_PER_QUEUE = 500


class PastRun(NamedTuple):
    """The first two fields tell runs apart, and order them."""

    until: int
    uid: str
    since: int
    queued_since: int
    priority: int
    usage: Usage
    time_limit: int | None


class History:
    def __init__(self) -> None:
        # Oldest first. What is kept does not depend on the order in which Workloads arrive.
        self.runs: defaultdict[str, list[PastRun]] = defaultdict(list)

    def note(self, job: Job) -> None:
        held = job.reservation
        # A variant's run is its parent's.
        if held is None or held.until is None or held.until < held.since or job.diagnosis.variant:
            return
        runs, identity = self.runs[job.cluster_queue], (held.until, job.uid or job.name)
        index = bisect_left(runs, identity)
        if index == len(runs) or runs[index][:2] != identity:
            run = PastRun(
                *identity, held.since, job.queued_since, job.priority or 0, held.usage, job.time_limit
            )
            runs.insert(index, run)
            del runs[:-RUNS_PER_QUEUE]

    def keep_only(self, cluster_queues: Container[str]) -> None:
        for name in [name for name in self.runs if name not in cluster_queues]:
            del self.runs[name]
