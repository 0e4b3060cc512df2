"""The steps that jobs take between two evaluations. It runs at every change, so it does little."""

from dataclasses import dataclass, field

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.model.codes import ADMITTED, FINISHED, PENDING, Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.timeline import (
    MOST_STEPS,
    Step,
    StepName,
    admission_of,
    eviction_of,
    wait_of,
)

# Until then, a new job's status tells as much as we could.
_NEW_FOR_SECONDS = 10
_MOST_STEPS_NOTED = 10 * MOST_STEPS


class Noted(msgspec.Struct, gc=False):
    # As it was before the first of these steps. The last Result holds that record anyway.
    before: Job
    steps: tuple[Step, ...] = ()


@dataclass
class NewSteps:
    # Both by `Job.identity`.
    noted: dict[int, Noted] = field(default_factory=dict)
    deleted: set[int] = field(default_factory=set)


class StepLog:
    def __init__(self) -> None:
        self._new = NewSteps()

    def read(self) -> NewSteps:
        """All since the last reading."""
        new, self._new = self._new, NewSteps()
        return new

    def note(self, old: Job | None, new: Job | None, now: float) -> None:
        if old and (new is None or new.uid != old.uid):
            self._new.deleted.add(old.identity)
        elif old and new and _standing(old) != _standing(new) and not _is_first_decision(old, new, now):
            if (noted := self._new.noted.get(identity := new.identity)) is None:
                noted = self._new.noted[identity] = Noted(old)
            if len(noted.steps) < _MOST_STEPS_NOTED:
                noted.steps += tuple(map(shared, _steps_between(old, new, int(now))))


def _standing(job: Job) -> tuple[object, ...]:
    own = job.diagnosis
    admitted = own.evidence.since if own.code is Code.ADMITTED else None
    return own.phase, own.code, own.resource, own.pods_not_ready, own.evicting, admitted


def _is_first_decision(old: Job, new: Job, now: float) -> bool:
    undecided = old.diagnosis.code is Code.NO_DECISION and not old.earlier
    return undecided and new.diagnosis.phase is PENDING and now - (old.created or 0) < _NEW_FOR_SECONDS


def _steps_between(old: Job, new: Job, now: int) -> list[Step]:
    before, after = old.diagnosis, new.diagnosis
    was, admission = admission_of(old), admission_of(new)
    evicted, eviction = eviction_of(old), eviction_of(new)
    again = was and admission and after.code is Code.ADMITTED and admission.at > was.at
    steps: list[Step | None] = []
    if admission and (not was or again):
        # A relist shows neither the eviction nor the wait in between.
        steps += [_unseen_eviction(old, new, admission.at) if again and not evicted else None, admission]
    if eviction and not evicted:
        steps.append(eviction)
    elif was and not evicted and after.phase not in (ADMITTED, FINISHED):
        steps.append(_unseen_eviction(old, new, now))
    if after.code is Code.ADMITTED and before.pods_not_ready and not after.pods_not_ready:
        steps.append(Step(now, StepName.RUNNING))
    taken = list(filter(None, steps))
    # A wait that follows an admission or an eviction began with it.
    return list(filter(None, (*taken, wait_of(new, taken[-1].at if taken else now))))


def _unseen_eviction(old: Job, new: Job, latest: int) -> Step:
    """Its reason is the one whose count has grown."""
    counts = dict(old.diagnosis.evictions)
    reason = next((why for why, count in new.diagnosis.evictions if count > counts.get(why, 0)), "")
    return Step(min(new.requeued or latest, latest), StepName.EVICTED, reason, new.preemptor)
