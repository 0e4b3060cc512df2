"""When each trouble of a job began."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from kueue_exporter.core.codes import Trouble
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.scheduler import View
from kueue_exporter.core.troubles import (
    GOES_ON_THROUGH,
    ORDINARY,
    TROUBLES,
    QueueState,
    began,
    goes_with_its_group,
    keeps_its_own_time,
    troubles_of,
)

TROUBLE_RANK = {trouble: rank for rank, trouble in enumerate(Trouble)}
# When a job's trouble began, with its name, by which replicas agree in a tie.
Start = tuple[float, str, Job]


class Gap(NamedTuple):
    """A time in which a source was not watched. The one before the first list starts at 0."""

    end: float
    start: float


_BEFORE_ANY_REVIEW = dict.fromkeys(Trouble, Gap(0, 0))


def clocks_of(
    job: Job, key: GroupKey, queue: QueueState, now: float, gaps: Mapping[Trouble, Gap]
) -> dict[Trouble, float]:
    """When each of its troubles began. `gaps` are those that have just ended, for the troubles they hid."""
    kept, clocks = job.clocks or {}, {}
    for trouble in troubles_of(job, key, queue, now):
        since = kept.get(trouble, now)
        if gap := gaps.get(trouble):
            stamped = min(began(trouble, job, key, queue) or now, now)
            if stamped > gap.start:
                since = now if gap.start else stamped
        if job.diagnosis.from_pods and keeps_its_own_time(trouble, key):
            since = min(since, began(trouble, job, key, queue) or since)
        clocks[trouble] = since
    if kept and kept != clocks:
        for trouble, other in GOES_ON_THROUGH.items():
            if trouble in kept and other in clocks and now - clocks[other] < TROUBLES[other].duration:
                clocks[trouble] = kept[trouble]
    return clocks


def current_troubles(view: View, job: Job, key: GroupKey, now: float) -> dict[Trouble, float]:
    """A job's troubles for people, worst first, each with the time at which it began."""
    clocks = job.clocks
    if view.store.up or clocks is None:
        gaps = {} if view.index.reviewed else _BEFORE_ANY_REVIEW
        clocks = clocks or {}
        with view.describing(job):
            clocks = clocks_of(job, key, view.queue_state(key), now, gaps)
    counted = (trouble for trouble, since in clocks.items() if now - since >= counts_after(trouble))
    return {trouble: clocks[trouble] for trouble in sorted(counted, key=TROUBLE_RANK.__getitem__)}


def counts_after(trouble: Trouble) -> float:
    return TROUBLES[trouble].duration if trouble in ORDINARY else -math.inf


@lru_cache(maxsize=256)
def _shared(clocks: tuple[tuple[Trouble, float], ...]) -> dict[Trouble, float]:
    """The troubles of many jobs begin at the same review."""
    return dict(clocks)


def _keep(view: View, job: Job, clocks: dict[Trouble, float], unseen: Collection[Trouble]) -> None:
    if job.clocks and unseen:
        clocks = {t: since for t, since in job.clocks.items() if t in unseen} | clocks
    latest = view.store.get(job.name, job.namespace)
    if latest and latest.uid == job.uid:
        latest.clocks = _shared(tuple(clocks.items())) if clocks else None


def set_clocks(
    view: View,
    jobs: list[Job],
    key: GroupKey,
    queue: QueueState,
    now: float,
    gaps: Mapping[Trouble, Gap],
    unseen: Collection[Trouble],
) -> dict[Trouble, list[Start]]:
    """Of jobs of one group. Returns those that have each trouble."""
    starts: defaultdict[Trouble, list[Start]] = defaultdict(list)
    usual: set[Trouble] | None = None
    for job in jobs:
        clocks = kept = job.clocks or {}
        if usual is None and not gaps and goes_with_its_group(job):
            usual = set(troubles_of(job, key, queue, now))
        if kept.keys() != usual or not goes_with_its_group(job):
            with view.describing(job):
                clocks = clocks_of(job, key, queue, now, gaps)
            if clocks != kept:
                _keep(view, job, clocks, unseen)
        for trouble, since in clocks.items():
            starts[trouble].append((since, job.name, job))
    return starts
