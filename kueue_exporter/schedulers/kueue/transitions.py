"""What must not be missed between two evaluations, noted as each Workload changes."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import FIFOCache

from kueue_exporter.kube.informer.objects import AnyObjects
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.model.codes import FINISHED, Code
from kueue_exporter.model.job import Diagnosis, Job, Reservation, Usage
from kueue_exporter.nodes.links import Link, link
from kueue_exporter.schedulers.kueue.queues.first_verdict import cluster_queue_of
from kueue_exporter.schedulers.kueue.queues.records import LocalQueue

RUNS_PER_QUEUE = 500
_DELETIONS_REMEMBERED = 10_000


class PastRun(NamedTuple):
    """The first two fields tell runs apart, and order them."""

    until: int
    uid: str
    since: int
    queued_since: int
    priority: int
    usage: Usage
    time_limit: int | None


@dataclass(frozen=True)
class Transitions:
    # By ClusterQueue and code.
    entries: Mapping[tuple[str, Code], int]
    disruptions: Mapping[tuple[str, Code], int]
    # The latest of each ClusterQueue, oldest first. They are kept because finished Workloads get deleted.
    runs: Mapping[str, Sequence[PastRun]]
    # When a Job, a Pod or a pod group lost its Workload.
    deletions: Mapping[Link, int]


class TransitionLog:
    def __init__(self, local_queues: Store[Any, LocalQueue]) -> None:
        self._local_queues = local_queues
        self._entries: Counter[tuple[str, Code]] = Counter()
        self._disruptions: Counter[tuple[str, Code]] = Counter()
        self._runs: defaultdict[str, list[PastRun]] = defaultdict(list)
        self._deletions: FIFOCache[Link, int] = FIFOCache(_DELETIONS_REMEMBERED)

    def note(self, old: Job | None, new: Job | None, first_list: bool) -> None:
        if new is None:
            if old and old.diagnosis.phase is not FINISHED:
                self._deletions.update(dict.fromkeys(links_of_workload(old), int(time.time())))
            return
        # A variant's run is its parent's.
        if new.diagnosis.variant:
            return
        if new.reservation and new.reservation.until:
            self._note_run(new, new.reservation, new.reservation.until)
        if not first_list:
            self._count(old.diagnosis if old and old.uid == new.uid else None, new)

    def snapshot(self, cluster_queues: AnyObjects) -> Transitions:
        """A ClusterQueue's counters go with it, or ever new names would grow them for ever."""
        named = {"", *(queue.cluster_queue for queue in self._local_queues.records())}
        for counter in (self._entries, self._disruptions):
            for key in [key for key in counter if key[0] not in named and cluster_queues.lacks(key[0])]:
                del counter[key]
        for name in list(filter(cluster_queues.lacks, self._runs)):
            del self._runs[name]
        runs = {name: tuple(each) for name, each in self._runs.items()}
        return Transitions(dict(self._entries), dict(self._disruptions), runs, dict(self._deletions))

    def _count(self, before: Diagnosis | None, job: Job) -> None:
        now = job.diagnosis
        if before is None or before.code is not now.code:
            self._entries[self._queue_of(job), now.code] += 1
        # Another time means that it ran in between, which a relist does not show.
        earlier = before.disruption if before else None
        if now.disruption and not (earlier and earlier.since == now.disruption.since):
            self._disruptions[self._queue_of(job), now.disruption.code] += 1

    def _queue_of(self, job: Job) -> str:
        local = self._local_queues.get(job.local_queue, job.namespace)
        return cluster_queue_of(job, local.cluster_queue if local else "")

    def _note_run(self, job: Job, held: Reservation, until: int) -> None:
        """What is kept does not depend on the order in which Workloads arrive."""
        runs, identity = self._runs[job.cluster_queue], (until, job.uid or job.name)
        index = bisect_left(runs, identity)
        if until >= held.since and (index == len(runs) or runs[index][:2] != identity):
            run = PastRun(
                *identity, held.since, job.queued_since, job.priority or 0, held.usage, job.time_limit
            )
            runs.insert(index, run)
            del runs[:-RUNS_PER_QUEUE]


def links_of_workload(job: Job) -> list[Link]:
    """Of the job, the Pod or the pod group that it was made for."""
    links = [link(job.namespace, job.owner_kind, job.owner_name)] if job.owner_kind else []
    return links if job.owner_kind == "Job" else [*links, link(job.namespace, "Workload", job.name)]
