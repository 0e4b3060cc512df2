"""What an index's jobs have used since the last reading. It runs at every change, so it does little."""

import time
from collections import defaultdict
from typing import NamedTuple

import msgspec

from kueue_exporter.core.codes import ADMITTED, FINISHED, PENDING, Attention, Code, Detail
from kueue_exporter.core.job import POD_GROUP, Amounts, Diagnosis, GroupKey, Job
from kueue_exporter.kube.informer.store import AnyStore

RUNNING, IDLE, WAITING = "running", "idle", "waiting"
PREEMPTED = "Preempted"
_INACTIVE = frozenset({Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING, Code.ON_HOLD})

# For each group and resource, in thousandths times seconds.
Usage = defaultdict[GroupKey, defaultdict[str, float]]


class Event(msgspec.Struct, frozen=True, gc=False):
    """An admission after waiting for so long, or an eviction after running for so long."""

    namespace: str
    cluster_queue: str
    requests: Amounts
    seconds: float
    reason: str = ""


class Reading(NamedTuple):
    seconds: float
    # What to add to (the amounts at the end) * seconds, for jobs that came late or left early.
    corrections: Usage
    admissions: list[Event]
    evictions: list[Event]


def state_of(key: GroupKey) -> str | None:
    """None for jobs that are not counted. A variant stands for its parent, which is."""
    if key.variant or key.has_workload or key.phase is FINISHED:
        return None
    if key.phase is PENDING:
        return None if key.attention is Attention.PAUSED or key.code in _INACTIVE else WAITING
    pods_run = key.cause is None or key.detail is Detail.READINESS_MISCOUNTED
    return RUNNING if key.code is Code.ADMITTED and pods_run else IDLE


class Meter:
    def __init__(self) -> None:
        # Changes arrive as they happen only while it is up.
        self.store: AnyStore | None = None
        # The time of the last reading. None while it is stopped.
        self._since: float | None = None
        self._corrections: Usage = _no_usage()
        self._admissions: list[Event] = []
        self._evictions: list[Event] = []

    @property
    def runs(self) -> bool:
        return self._since is not None

    def read(self) -> Reading:
        """Also starts it."""
        now = time.monotonic()
        seconds = 0 if self._since is None else now - self._since
        reading = Reading(seconds, self._corrections, self._admissions, self._evictions)
        self._since, self._corrections, self._admissions, self._evictions = now, _no_usage(), [], []
        return reading

    def stop(self) -> None:
        """There is no telling how much of the time since the last reading could be seen, so none counts."""
        self._since, self._corrections = None, _no_usage()

    def count(self, job: Job, key: GroupKey, sign: int) -> None:
        """The job joins its group (1) or leaves it (-1)."""
        if key.phase is ADMITTED and sign > 0:
            _time_its_run(job, state_of(key) is RUNNING)
        if job.requests and self._since is not None:
            corrections, missed = self._corrections[key], sign * (time.monotonic() - self._since)
            for resource, amount in job.requests:
                corrections[resource] -= amount * missed

    def follow(self, old: Job | None, new: Job) -> None:
        """Note an admission or an eviction. `old` is the same object's last version."""
        now = new.diagnosis
        if now.phase is ADMITTED and (old is None or _is_new_admission(old, new)):
            self._admitted(old, new)
        elif old is not None and old.running_since is not None:
            requeued = now.code is Code.PREEMPTED or (now.disruption and now.phase is PENDING)
            if now.evicting or now.released or requeued:
                self._evicted(old, new, (old.idle_since or time.time()) - old.running_since)
            else:
                new.running_since = old.running_since
                # Out of sight, it may have run again at any time.
                new.idle_since = old.idle_since if self._is_current() else None

    def _is_current(self) -> bool:
        return self.store is not None and self.store.up

    def _admitted(self, old: Job | None, job: Job) -> None:
        diagnosis, current = job.diagnosis, self._is_current()
        admitted = diagnosis.evidence.since
        never_ready = diagnosis.pods_not_ready and diagnosis.since == admitted
        if (old is None or not current) and not (never_ready or diagnosis.evicting or diagnosis.released):
            # Nobody saw it start, so take the earliest time at which it can have.
            job.running_since = admitted or diagnosis.since
        # Between two of its Pods, a PodGroup looks finished.
        counted = not (diagnosis.variant or (old or job).diagnosis.has_workload)
        if current and counted and (old is None or old.diagnosis.phase is not FINISHED):
            queued = old.diagnosis.since if old and job.kind == POD_GROUP else job.requeued
            ended = admitted or time.time()
            waited = max(ended - (queued or job.created or ended), 0)
            self._admissions.append(Event(job.namespace, job.cluster_queue, job.requests, waited))

    def _evicted(self, old: Job, new: Job, ran: float) -> None:
        if self._is_current() and not (new.diagnosis.variant or old.diagnosis.has_workload):
            reason = _why_evicted(new.diagnosis)
            requests = old.requests or new.requests
            self._evictions.append(Event(old.namespace, old.cluster_queue, requests, max(ran, 0), reason))


def _time_its_run(job: Job, runs: bool) -> None:
    """Time in which it stood idle is counted as that, and not again as lost to an eviction."""
    if job.running_since is None:
        job.running_since = time.time() if runs else None
    elif not runs:
        job.idle_since = job.idle_since or time.time()
    elif job.idle_since:
        job.running_since += time.time() - job.idle_since
        job.idle_since = None


def _why_evicted(diagnosis: Diagnosis) -> str:
    """In Kueue's words. It deactivates a Workload before it writes the eviction."""
    if fact := diagnosis.disruption:
        return PREEMPTED if fact.code is Code.PREEMPTED else fact.reason or ""
    if diagnosis.code is Code.DEACTIVATED_BY_KUEUE:
        return f"DeactivatedDueTo{diagnosis.evidence.reason}"
    return "Deactivated" if diagnosis.released else PREEMPTED


def _is_new_admission(old: Job, new: Job) -> bool:
    """Another time means that it was evicted in between, which a relist does not show."""
    before, after = old.diagnosis, new.diagnosis
    both_plain = before.code is after.code is Code.ADMITTED
    return before.phase is not ADMITTED or (both_plain and before.evidence.since != after.evidence.since)


def _no_usage() -> Usage:
    return defaultdict(lambda: defaultdict(float))
