"""The order of a queue, and what the head of a StrictFIFO queue means for those behind it."""

from typing import NamedTuple

from kueue_exporter.core.codes import Attention, Cause, Code
from kueue_exporter.core.job import GroupKey, Job

STRICT_FIFO = "StrictFIFO"
# A topology failure is not here: it may be only busy nodes.
_BLOCKING = frozenset({Code.EXCEEDS_QUOTA, Code.NO_MATCHING_FLAVOR})
Order = tuple[int, int, int, str, str, str]


def queue_order(job: Job) -> Order:
    """The sort key that puts the head first."""
    key = job.key
    assert key is not None
    # Timestamps have whole seconds. In a tie the head is the one that Kueue has looked at, or else one
    # that can never fit: any other would have been looked at by now.
    tie_break = 0 if not key.unevaluated else 1 if key.attention is Attention.ACTION_NEEDED else 2
    return -(job.priority or 0), job.queued_since, tie_break, job.uid, job.namespace, job.name


def never_fits(key: GroupKey) -> bool:
    """Nothing but a change to the job or its queues lets it in."""
    return key.attention is Attention.ACTION_NEEDED or (key.code in _BLOCKING and not key.unevaluated)


class Head(NamedTuple):
    job: Job
    key: GroupKey
    # Whether it is surely first. Otherwise it is only the first that we can see.
    certain: bool

    def holds_up(self, key: GroupKey) -> bool:
        """Whether the head is a better reason for these to wait than what Kueue last said of them."""
        if key.unevaluated:
            return True
        if key == self.key or never_fits(key):
            return False
        # One that was overtaken while it preempted is not waiting for its victims any more.
        return self.cause_behind is Cause.BEHIND_BLOCKED_HEAD or key.code is Code.WAITING_FOR_PREEMPTION

    @property
    def cause_behind(self) -> Cause | None:
        if never_fits(self.key):
            return Cause.BEHIND_BLOCKED_HEAD if self.certain else Cause.BEHIND_WAITING_HEAD
        return None if self.key.unevaluated else Cause.BEHIND_WAITING_HEAD
