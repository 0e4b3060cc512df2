"""All that is kept of a Workload: its identity, its times, its requests, and the situation that it shares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.schedulers.kueue import requests
from kueue_exporter.schedulers.kueue.requests import Amounts
from kueue_exporter.schedulers.kueue.shape import CREATION, Times, take_apart
from kueue_exporter.schedulers.kueue.situation import CheckInPlay, Countdown, Situation, situation_of
from kueue_exporter.schedulers.kueue.verdict import FINISHED, PENDING, Verdict
from kueue_exporter.schedulers.kueue.wire import Workload

if TYPE_CHECKING:
    from kueue_exporter.schedulers.kueue.groups import Group


@dataclass(frozen=True)
class PodsReadyTimeouts:
    """Kueue's `waitForPodsReady` settings in seconds. They are not on the Workload."""

    start: float | None = None
    recovery: float | None = None


class Record(msgspec.Struct, eq=False, gc=False):
    """Once it has been read, only `group` ever changes."""

    namespace: str
    name: str
    uid: str
    owner_name: str
    priority: int | None
    situation: Situation
    created: int | None
    since: int | None
    hindered_since: int | None
    disrupted_since: int | None
    # Kueue orders a line by priority, and then by this.
    queued_since: int
    deadline: float | None = None
    amounts: Amounts = ()
    # For each pod set, the least with which it could start. Only while it is pending.
    minimums: tuple[Amounts, ...] = ()
    # Name, state and since of the admission checks that are in play.
    checks: tuple[tuple[str, str, int], ...] = ()
    # Kind and name of every owner, where there are several, as in a group of pods.
    owners: tuple[tuple[str, str], ...] = ()
    # Where the ledger has counted it.
    group: "Group | None" = None

    @property
    def verdict(self) -> Verdict:
        return self.situation.verdict


def read_workload(timeouts: PodsReadyTimeouts, workload: Workload) -> Record:
    """Pure: it reads no clock and no other object."""
    metadata = workload.metadata
    shape, times, owner_name = take_apart(workload)
    situation = situation_of(shape)
    phase, created, deadline = situation.verdict.phase, times[CREATION], None
    since = parse_time(metadata.deletion_timestamp) if shape.deleting else times[situation.since]
    if situation.countdown:
        since, deadline = _count_down(situation.countdown, times, timeouts)
    elif (workload.status.requeue_state.requeue_at or situation.checks) and phase is not FINISHED:
        deadline = _retry_time(workload)
    record = Record(
        shared(metadata.namespace),
        metadata.name,
        metadata.uid,
        owner_name[:MAX_NAME_LENGTH],
        workload.spec.priority,
        situation,
        created,
        since or created,
        times[situation.hindered],
        times[situation.disrupted],
        times[situation.requeued] or created or 0,
        deadline,
    )
    if phase is PENDING:
        record.amounts, record.minimums = requests.requested(workload)
    elif phase is not FINISHED:
        record.amounts = requests.held(workload) or requests.requested(workload)[0]
    if situation.checks:
        record.checks = _dated(situation.checks, times)
    if len(metadata.owner_references) > 1:
        record.owners = tuple((shared(owner.kind), owner.name) for owner in metadata.owner_references)
    return record


def _dated(checks: tuple[CheckInPlay, ...], times: Times) -> tuple[tuple[str, str, int], ...]:
    return tuple(
        [
            (name, state, max(times[clock] or times[CREATION] or 0, times[not_before] or 0))
            for name, state, clock, not_before in checks
        ]
    )


def _count_down(countdown: Countdown, times: Times, timeouts: PodsReadyTimeouts) -> tuple[int, float | None]:
    """Its start and its end."""
    one, other = countdown.clocks
    since = max(times[one] or 0, times[other] or 0)
    timeout = timeouts.recovery if countdown.recovery else timeouts.start
    return since, since + timeout if since and timeout else None


def _retry_time(workload: Workload) -> int | None:
    status = workload.status
    if status.requeue_state.requeue_at:
        return parse_time(status.requeue_state.requeue_at)
    latest = None
    for check in status.admission_checks:
        asked = parse_time(check.last_transition_time)
        if asked and check.state == "Retry" and check.requeue_after_seconds:
            latest = max(latest or 0, asked + check.requeue_after_seconds)
    return latest
