"""What a report says. These are also the fields of its JSON."""

from dataclasses import dataclass, field
from typing import Literal

Grouping = Literal["team", "namespace", "cluster_queue"]


@dataclass(kw_only=True)
class Figures:
    """Hours are amount times time. Running, idle and waiting are separate accounts, and have no sum."""

    running_hours: float = 0
    # The part of the running in which the GPUs were proved idle. None where their use was not measured.
    unused_hours: float | None = None
    idle_hours: float = 0
    waiting_hours: float = 0
    # The part of the waiting in which the job would have fitted in quota that its queue had lent out.
    waiting_for_lent_quota_hours: float = 0
    # The part of the running that ended in an eviction. It may have run before the period.
    evicted_hours: float = 0
    # Likewise, the part that ended in a failure.
    failed_hours: float = 0
    wait_median_seconds: float | None = None
    wait_p95_seconds: float | None = None
    # Largest first.
    idle_by_reason: dict[str, float] = field(default_factory=dict)
    waiting_by_reason: dict[str, float] = field(default_factory=dict)
    evicted_by_reason: dict[str, float] = field(default_factory=dict)
    failed_by_reason: dict[str, float] = field(default_factory=dict)
    failed_by_blame: dict[str, float] = field(default_factory=dict)


@dataclass(kw_only=True)
class Row(Figures):
    name: str
    namespaces: list[str]
    # None where the two periods do not have about the same share of data.
    previous: Figures | None


@dataclass(kw_only=True)
class Waste:
    account: Literal["idle", "evicted", "failed", "unused", "unused_quota"]
    reason: str
    hours: float
    previous_hours: float | None
    # The row with the largest part of it. For unused quota, the ClusterQueue in which the jobs waited.
    largest: str | None
    largest_hours: float | None
    summary: str
    advice: str


@dataclass(kw_only=True)
class WaitingQueue:
    """A ClusterQueue whose jobs could have used quota that stood free."""

    name: str
    hours: float
    # The change that would have helped for most hours, and for how many.
    advice: str
    advice_hours: float


@dataclass(kw_only=True)
class Job:
    """One that ended in the period. Its hours are of its whole life."""

    namespace: str
    name: str
    owner: str | None
    cluster_queue: str | None
    ended: str | None
    gpu_hours: float
    unused_hours: float


@dataclass(kw_only=True)
class Moment:
    """The mean amounts in the part of the period that ends here. None where there are no data."""

    end: str
    running: float | None
    idle: float | None
    waiting: float | None


@dataclass(kw_only=True)
class Usage:
    """One resource in one cluster. Unlike accelerators are never added up."""

    cluster: str
    resource: str
    # The share of the period that has data, from 0 to 1.
    coverage: float
    previous_coverage: float
    total: Row
    # None where there are no series about quota.
    unused_quota_hours: float | None
    previous_unused_quota_hours: float | None
    unused_quota_by_queue: list[WaitingQueue]
    wastes: list[Waste]
    rows: list[Row]
    timeline: list[Moment]


@dataclass(kw_only=True)
class Report:
    start: str
    end: str
    by: Grouping
    usage: list[Usage]
    # What is wrong with the data of this report.
    warnings: list[str]
    # How to read any report.
    notes: list[str]
    # Those with most unused hours. None where no history was read.
    jobs: list[Job] | None = None
