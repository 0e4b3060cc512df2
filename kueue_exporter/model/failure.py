"""Why a job failed, and all that is known of one that has ended. Times are seconds since the epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto

import msgspec

from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Amounts, Job
from kueue_exporter.model.signatures import Signature

SUCCEEDED, FAILED = "succeeded", "failed"
# Only of an EndedJob: it was deleted before it finished, or it finished and nothing says how.
DELETED, UNKNOWN = "deleted", "unknown"


class Blame(StrEnum):
    JOB = auto()
    INFRASTRUCTURE = auto()
    SCHEDULER = auto()
    UNKNOWN = auto()


class FailureReason(StrEnum):
    OUT_OF_MEMORY = auto()
    EXIT_CODE = auto()
    # A container could not be started: its command, image, configuration or volumes.
    START_ERROR = auto()
    DEADLINE_EXCEEDED = auto()
    # It ran out its deadline while no node would take its Pods.
    UNSCHEDULABLE = auto()
    STORAGE_EVICTED = auto()
    # The kubelet evicted it because the node was short of memory or process ids.
    NODE_PRESSURE = auto()
    NODE_LOST = auto()
    NODE_SHUTDOWN = auto()
    DRAINED = auto()
    DEVICE_UNHEALTHY = auto()
    # The kubelet refused it for something other than a device.
    NODE_REJECTED = auto()
    PREEMPTED = auto()
    POD_DELETED = auto()
    UNKNOWN = auto()


class Failure(msgspec.Struct, frozen=True, gc=False):
    """The first failure of a job's last attempt."""

    reason: FailureReason
    blame: Blame
    pod: str | None = None
    container: str | None = None
    node: str | None = None
    exit_code: int | None = None
    at: int | None = None
    hint: Signature | None = None


@dataclass(frozen=True, slots=True)
class EndedJob:
    # As it last was.
    job: Job
    # SUCCEEDED, FAILED, DELETED or UNKNOWN.
    outcome: str
    # Only where it failed.
    failure: Failure | None
    # Those that its Pods were bound to, sorted.
    nodes: tuple[str, ...]
    at: int
    # Since its last admission.
    ran_seconds: int
    # False for one that had already finished at the first list.
    seen: bool
    # Its sentences hold mentions, which present/viewer.py renders. Calling it reads only frozen records.
    explain: Callable[[], Explanation]

    @property
    def held(self) -> Amounts:
        """A resource comes once for each of its flavors."""
        job = self.job
        return (
            tuple((where.resource, n) for where, n in job.reservation.usage)
            if job.reservation
            else job.requests
        )
