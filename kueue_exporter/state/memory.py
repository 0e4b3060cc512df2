"""What one evaluation leaves for the next, because the objects do not say it. A command starts with none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.failure_rates import LastHour
from kueue_exporter.model.findings import Finding, Series
from kueue_exporter.model.job import WORKLOAD, Job
from kueue_exporter.model.job_use import JobUse
from kueue_exporter.nodes.node_log import NodeLog
from kueue_exporter.schedulers.kaiwo.drift import ConfigFaults
from kueue_exporter.schedulers.kueue.pods import PastPods
from kueue_exporter.schedulers.kueue.preemptions import LastPreemption
from kueue_exporter.state.endings import ReportedEndings
from kueue_exporter.state.idle_time import IdleTimes


class Gap(NamedTuple):
    """A time in which a source was not watched. The one before the first list starts at 0."""

    end: float
    start: float


class SourceHistory(NamedTuple):
    # When it was last current, and whether it still is.
    seen: float
    current: bool
    last_gap: Gap


class SeriesClock(NamedTuple):
    """One trouble series."""

    since: float
    # The ids of the sources that must be current for it to be served.
    sources: tuple[int, ...]
    # None for a trouble that is not of jobs.
    jobs: int | None = None
    # The oldest in this trouble, where one can be named.
    oldest: Job | Finding | None = None
    cleared: float | None = None


@dataclass(frozen=True)
class Clocks:
    """When each trouble of one scheduler began."""

    # By `Job.identity`. Many jobs share one map.
    of_jobs: Mapping[int, Mapping[Trouble, float]] = field(default_factory=dict)
    of_series: Mapping[Series, SeriesClock] = field(default_factory=dict)
    # By id. Empty until the first lists have arrived, before which nothing is remembered.
    sources: Mapping[int, SourceHistory] = field(default_factory=dict)


@dataclass(frozen=True)
class Memory:
    kueue_clocks: Clocks = Clocks()
    kai_clocks: Clocks = Clocks()
    kaiwo_clocks: Clocks = Clocks()
    past_pods: PastPods = PastPods()  # noqa: RUF009
    # By `Job.identity`.
    preemptions: Mapping[int, LastPreemption] = field(default_factory=dict)
    lease_missing_since: float | None = None
    kaiwo_faults: Mapping[str, ConfigFaults] = field(default_factory=dict)
    endings: ReportedEndings = ReportedEndings()  # noqa: RUF009
    node_log: NodeLog = NodeLog()  # noqa: RUF009
    last_hour: LastHour = field(default_factory=dict)
    failure_clocks: Clocks = Clocks()
    idle_times: IdleTimes = field(default_factory=dict)
    # The use of each Workload, and the readings that it came of.
    uses: Mapping[Job, JobUse] = field(default_factory=dict)
    readings: Readings | None = None

    def clocks_of(self, kind: str) -> Clocks:
        return self.kueue_clocks if kind == WORKLOAD else self.kai_clocks
