"""Causes: what a code alone does not tell."""

from enum import StrEnum, auto

from kueue_exporter.base.codes import Attention


class Cause(StrEnum):
    """In order of precedence."""

    DELETION_BLOCKED = auto()
    EVICTION_NOT_FINISHED = auto()
    PODS_NOT_READY = auto()
    LOCAL_QUEUE_DELETED = auto()
    CLUSTER_QUEUE_DELETED = auto()
    QUEUE_FLAVOR_MISSING = auto()
    QUEUE_CHECK_UNAVAILABLE = auto()
    QUEUE_MISCONFIGURED = auto()
    QUEUE_STOPPED = auto()
    REQUEST_EXCEEDS_CAPACITY = auto()
    BEHIND_BLOCKED_HEAD = auto()
    BEHIND_WAITING_HEAD = auto()
    QUEUE_RECOVERED = auto()


ATTENTION_OF_CAUSE = {
    Cause.DELETION_BLOCKED: Attention.WAITING,
    Cause.EVICTION_NOT_FINISHED: Attention.WAITING,
    Cause.PODS_NOT_READY: Attention.WAITING,
    Cause.LOCAL_QUEUE_DELETED: Attention.ACTION_NEEDED,
    Cause.CLUSTER_QUEUE_DELETED: Attention.ACTION_NEEDED,
    Cause.QUEUE_FLAVOR_MISSING: Attention.ACTION_NEEDED,
    Cause.QUEUE_CHECK_UNAVAILABLE: Attention.ACTION_NEEDED,
    Cause.QUEUE_MISCONFIGURED: Attention.ACTION_NEEDED,
    Cause.QUEUE_STOPPED: Attention.PAUSED,
    Cause.REQUEST_EXCEEDS_CAPACITY: Attention.ACTION_NEEDED,
    Cause.BEHIND_BLOCKED_HEAD: Attention.ACTION_NEEDED,
    Cause.BEHIND_WAITING_HEAD: Attention.WAITING,
    Cause.QUEUE_RECOVERED: Attention.WAITING,
}
# These pass in seconds when all is well, and must not talk down a verdict that asks for action.
_TOLD_BY_AGE = frozenset({Cause.DELETION_BLOCKED, Cause.EVICTION_NOT_FINISHED})


def attention_with(cause: Cause | None, of_verdict: Attention) -> Attention:
    if cause is None or (cause in _TOLD_BY_AGE and of_verdict is Attention.ACTION_NEEDED):
        return of_verdict
    return ATTENTION_OF_CAUSE[cause]
