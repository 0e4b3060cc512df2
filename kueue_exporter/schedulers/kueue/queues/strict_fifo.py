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


class Head(NamedTuple):
    job: Job
    key: GroupKey
    # Whether it is surely first. Otherwise it is only the first that we can see.
    certain: bool

    @property
    def cause_behind(self) -> Cause | None:
        if self.key.attention is Attention.ACTION_NEEDED or self.key.code in _BLOCKING:
            return Cause.BEHIND_BLOCKED_HEAD if self.certain else Cause.BEHIND_WAITING_HEAD
        return None if self.key.unevaluated else Cause.BEHIND_WAITING_HEAD
