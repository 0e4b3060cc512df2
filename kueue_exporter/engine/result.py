"""All that one evaluation has concluded. Every answer is read from one of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kueue_exporter.engine.ended import Endings
from kueue_exporter.engine.incidents import Incidents
from kueue_exporter.engine.timelines import Timelines
from kueue_exporter.engine.troubles import counts_after
from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.failure import EndedJob
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.troubles import TROUBLE_RANK
from kueue_exporter.nodes.bad_nodes import BadNode
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.schedulers.kaiwo.stages import KaiwoResult
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.state.memory import Memory
from kueue_exporter.state.snapshot import Snapshot


@dataclass(frozen=True)
class Result:
    # When it was made, or when its files were saved.
    now: float
    snapshot: Snapshot
    kueue: KueueResult
    # None where it is turned off.
    kai: KaiResult | None
    kaiwo: KaiwoResult | None
    incidents: Incidents
    # For the next evaluation. It also says since when each job has had its troubles.
    memory: Memory
    bugs: Bugs
    endings: Endings
    bad_nodes: Mapping[str, BadNode]
    # Only the daemon has watched them.
    timelines: Timelines = Timelines()  # noqa: RUF009

    @property
    def ended(self) -> Sequence[EndedJob]:
        """Each job is in that of one Result only. A first list brings those that had finished before."""
        return self.endings.jobs

    @property
    def schedulers(self) -> list[SchedulerResult]:
        """Those that have jobs."""
        return [self.kueue, self.kai] if self.kai else [self.kueue]

    @property
    def gpu_use(self) -> Readings | None:
        """None where no Prometheus is given."""
        return self.snapshot.gpu_use and self.snapshot.gpu_use.as_of(self.now)

    @property
    def knows_gpu_use(self) -> bool:
        """Only Pods join the readings to jobs."""
        readings = self.gpu_use
        return bool(readings and readings.read_at and not readings.unknown and self.kueue.cluster.pods.up)

    def of_kind(self, kind: str) -> SchedulerResult:
        """Raises KeyError for a kind of job whose scheduler is turned off."""
        return {scheduler.kind: scheduler for scheduler in self.schedulers}[kind]

    def troubles_of(self, job: Job) -> dict[Trouble, float]:
        """Worst first, each with the time at which it began."""
        clocks = self.memory.clocks_of(job.kind).of_jobs.get(job.identity, {})
        counted = (trouble for trouble, since in clocks.items() if self.now - since >= counts_after(trouble))
        return {trouble: clocks[trouble] for trouble in sorted(counted, key=TROUBLE_RANK.__getitem__)}

    def report_bugs(self) -> None:
        """To the log and the count of each source, which `evaluate` itself must leave alone."""
        sources = {source.id: source for source in self.snapshot.sources}
        for (source, namespace, name), error in self.bugs.items():
            sources.get(source, self.kueue.jobs).problems.failed((namespace, name), "judge", error)
