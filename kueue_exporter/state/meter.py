"""What accounting must not miss between two evaluations. It runs at every change, so it does little."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.model.codes import ADMITTED, FINISHED, PENDING, Cause, Code
from kueue_exporter.model.job import POD_GROUP, Amounts, Diagnosis, Job

RUNNING, IDLE, WAITING = "running", "idle", "waiting"
PREEMPTED = "Preempted"
INACTIVE = frozenset({Code.DEACTIVATED, Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING, Code.ON_HOLD})


class Turn(msgspec.Struct, frozen=True, gc=False):
    """An admission after waiting for so long, or an eviction so long after the admission was seen."""

    namespace: str
    name: str
    identity: int
    cluster_queue: str
    requests: Amounts
    has_workload: bool
    seconds: float
    # These two are only of an eviction. Times here are on the monotonic clock.
    at: float = 0
    reason: str = ""


class Spell(msgspec.Struct, frozen=True, gc=False):
    """A state that a job entered and left between two evaluations. Only its own status tells of it."""

    namespace: str
    local_queue: str
    cluster_queue: str
    state: str
    reason: str
    requests: Amounts


@dataclass
class Reading:
    at: float = 0
    # When each job first and last changed its state or its size.
    changed: dict[Key, tuple[float, float]] = field(default_factory=dict)
    spells: defaultdict[Spell, float] = field(default_factory=lambda: defaultdict(float))
    admissions: list[Turn] = field(default_factory=list)
    evictions: list[Turn] = field(default_factory=list)


class Meter:
    def __init__(self) -> None:
        self._reading = Reading()

    def read(self) -> Reading:
        """All since the last reading."""
        reading, self._reading = self._reading, Reading()
        reading.at = time.monotonic()
        return reading

    def note(self, old: Job | None, new: Job | None) -> None:
        same = old is not None and new is not None and old.uid == new.uid
        admitted = new is not None and _is_new_admission(old if same else None, new)
        if old and new and same and not admitted and _standing(old) == _standing(new):
            return
        job, now, reading = new or old, time.monotonic(), self._reading
        assert job is not None
        key = job.namespace, job.name
        first, last = reading.changed.get(key) or (now, now)
        reading.changed[key] = first, now
        if old and last < now and (spell := _spell(old)):
            reading.spells[spell] += now - last
        if new and admitted:
            self._note_admission(old if same else None, new)
        elif old and new and same and _is_eviction(old.diagnosis, new.diagnosis):
            ran = 0 if old.diagnosis.pods_not_ready else now - last
            reading.evictions.append(_turn(old, ran, now, _why_evicted(new.diagnosis)))

    def _note_admission(self, old: Job | None, job: Job) -> None:
        # Between two of its Pods, a PodGroup looks finished.
        if not job.diagnosis.variant and (old is None or old.diagnosis.phase is not FINISHED):
            queued = old.diagnosis.since if old and job.kind == POD_GROUP else job.requeued
            ended = job.diagnosis.evidence.since or time.time()
            self._reading.admissions.append(_turn(job, max(ended - (queued or job.created or ended), 0)))


def _turn(job: Job, seconds: float, at: float = 0, reason: str = "") -> Turn:
    which = job.namespace, job.name, job.identity, job.cluster_queue
    return Turn(*which, job.requests, job.diagnosis.has_workload, seconds, at, reason)


def _standing(job: Job) -> tuple[object, ...]:
    own = job.diagnosis
    return own.phase, own.code in INACTIVE, own.evicting, own.deleting, own.pods_not_ready, job.requests


def _spell(job: Job) -> Spell | None:
    own = job.diagnosis
    if own.variant or own.has_workload or own.phase is FINISHED or not job.requests:
        return None
    state, reason = IDLE, str(own.code)
    if own.phase is PENDING:
        state = WAITING
    elif own.deleting or own.evicting:
        reason = Cause.DELETION_BLOCKED if own.deleting else Cause.EVICTION_NOT_FINISHED
    elif own.pods_not_ready:
        reason = Cause.PODS_NOT_READY
    elif own.code is Code.ADMITTED:
        state, reason = RUNNING, ""
    if state is WAITING and own.code in INACTIVE:
        return None
    return Spell(job.namespace, job.local_queue, job.cluster_queue, state, reason, job.requests)


def _is_new_admission(old: Job | None, new: Job) -> bool:
    """Another time means that it was evicted in between, which a relist does not show."""
    after = new.diagnosis
    if after.phase is not ADMITTED or old is None or old.diagnosis.phase is not ADMITTED:
        return after.phase is ADMITTED
    before = old.diagnosis
    return before.code is after.code is Code.ADMITTED and before.evidence.since != after.evidence.since


def _is_eviction(before: Diagnosis, after: Diagnosis) -> bool:
    if before.phase is not ADMITTED or before.evicting or before.released or after.variant:
        return False
    requeued = after.code is Code.PREEMPTED or (after.disruption is not None and after.phase is PENDING)
    return after.evicting or after.released or requeued


def _why_evicted(diagnosis: Diagnosis) -> str:
    """In Kueue's words. It deactivates a Workload before it writes the eviction."""
    if fact := diagnosis.disruption:
        return PREEMPTED if fact.code is Code.PREEMPTED else fact.reason or ""
    if diagnosis.code is Code.DEACTIVATED_BY_KUEUE:
        return f"DeactivatedDueTo{diagnosis.evidence.reason}"
    return "Deactivated" if diagnosis.released else PREEMPTED
