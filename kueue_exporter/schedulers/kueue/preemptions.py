"""Who preempted a Workload, and whether that happens again and again."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import is_in_a_preemption_loop
from kueue_exporter.model.verdicts import Verdict, Verdicts


class LastPreemption(NamedTuple):
    number: int
    at: int


def recall_preemptions(
    workloads: Objects[Job], before: Mapping[int, LastPreemption]
) -> tuple[Objects[Job], dict[int, LastPreemption]]:
    """A new reservation overwrites the time in the conditions. Also returns what to remember."""
    changed, remembered = {}, {}
    for key, job in workloads.items():
        if job.last_preempted:
            last = LastPreemption(dict(job.diagnosis.evictions)["Preempted"], job.last_preempted)
            earlier = before.get(job.identity, last)
            if earlier.number == last.number and earlier.at < last.at:
                last, changed[key] = earlier, replace(job, last_preempted=earlier.at)
            remembered[job.identity] = last
    return workloads.with_records(changed), remembered


def mark_preemption_loops(verdicts: Verdicts, any_loops: bool, now: float) -> Verdicts:
    def judge(job: Job, verdict: Verdict) -> Verdict:
        loops = job.last_preempted and is_in_a_preemption_loop(job, now)
        return replace(verdict, detail=Detail.PREEMPTION_LOOP) if loops else verdict

    return verdicts.revised(lambda verdict: not verdict.detail, judge) if any_loops else verdicts


class Preemptors:
    def __init__(self, workloads: Objects[Job]) -> None:
        self._workloads = workloads

    def of(self, job: Job) -> Job | None:
        """The Workload that last preempted it, if that is still there."""
        namespace, _, name = job.preemptor.partition("/")
        if not name:
            return self._by_uid.get(job.preemptor) if job.preemptor else None
        found, preempted = self._workloads.get(name, namespace), job.diagnosis.disruption
        # A later Workload may have taken the name.
        later = found and preempted and preempted.since and (found.created or 0) > preempted.since
        return None if later else found

    @cached_property
    def _by_uid(self) -> dict[str, Job]:
        named = {job.preemptor for job in self._workloads.records()}
        return {job.uid: job for job in self._workloads.records() if job.uid in named}
