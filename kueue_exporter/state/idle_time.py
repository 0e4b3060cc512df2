"""For how long each job's GPUs have been proved idle."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult


class IdleTime(NamedTuple):
    namespace: str
    name: str
    # Of whole devices, in thousandths times seconds.
    total: float = 0
    # It has been counted up to then.
    until: float = 0


# By `Job.identity`, of each job that has been measured.
IdleTimes = Mapping[int, IdleTime]


def advance_idle_times(
    before: IdleTimes,
    schedulers: Collection[SchedulerResult],
    ending: Iterable[Job],
    readings: Readings | None,
) -> IdleTimes:
    """Those of the jobs that are `ending` stay until they are recorded."""
    times = {}
    read_at = (readings and readings.read_at) or 0
    for scheduler in schedulers:
        for job, use in scheduler.uses.items():
            last = before.get(identity := job.identity) or IdleTime(job.namespace, job.name)
            if use.idle_since is not None and read_at > last.until:
                seconds = max(read_at - max(use.idle_since, last.until), 0)
                last = last._replace(total=last.total + whole_devices(use.idle) * seconds, until=read_at)
            times[identity] = last
    kept = {job.identity for job in ending} if before else ()
    for identity in before.keys() - times.keys():
        last = before[identity]
        jobs = (scheduler.jobs.get(last.name, last.namespace) for scheduler in schedulers)
        if identity in kept or any(job and job.identity == identity for job in jobs):
            times[identity] = last
    return times
