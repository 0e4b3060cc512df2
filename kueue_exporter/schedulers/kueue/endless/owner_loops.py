"""Owners that are preempted again and again, each time as a new Workload, which starts its count at zero."""

from collections.abc import Callable, Mapping

from cachetools import LRUCache
from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import FINISHED, Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import PREEMPTION_LOOP_SECONDS, PREEMPTIONS_IN_A_LOOP
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.schedulers.kueue.owners import Owner, owner_of

# A service outlives any job, so older preemptions are forgotten.
_SECONDS_REMEMBERED = 86400
_MOST_OWNERS, _MOST_TIMES = 10_000, 100

# When each owner was preempted, oldest first.
PreemptionTimes = Mapping[Owner, tuple[int, ...]]


class OwnerPreemptions:
    """Noted as each Workload changes, since it is gone seconds later, and its Pod with it."""

    def __init__(self, pod_named: Callable[[str, str], Pod | None]) -> None:
        self._pod_named = pod_named
        self._times: LRUCache[Owner, tuple[int, ...]] = LRUCache(_MOST_OWNERS)

    def note(self, job: Job) -> None:
        disruption = job.diagnosis.disruption
        if not (disruption and disruption.code is Code.PREEMPTED and (at := disruption.since)):
            return
        if owner := owner_of(job, self._pod_named):
            times = self._times.get(owner, ())
            # Only a replacement counts. Many replicas that go at once, or one by one, are no loop.
            if not times or (at > times[-1] and (job.created or 0) >= times[-1]):
                recent = (each for each in times[1 - _MOST_TIMES :] if at - each < _SECONDS_REMEMBERED)
                self._times[owner] = (*recent, at)

    def snapshot(self) -> PreemptionTimes:
        return {owner: times for owner, times in self._times.items() if len(times) >= PREEMPTIONS_IN_A_LOOP}


class OwnerLoops:
    """`workloads` are those given, where each replacement has its owner's last preemption."""

    def __init__(
        self, workloads: Objects[Job], pods: Objects[Pod], times: PreemptionTimes, now: float
    ) -> None:
        looping = {owner: each for owner, each in times.items() if now - each[-1] < PREEMPTION_LOOP_SECONDS}
        namespaces, changed = {owner.namespace for owner in looping}, {}
        # By namespace and name: its owner, and how often that was preempted.
        self.loops: dict[tuple[str, str], tuple[Owner, int]] = {}
        for key, job in workloads.items() if looping else ():
            if job.namespace not in namespaces or job.diagnosis.phase is FINISHED or job.diagnosis.inactive:
                continue
            owner = owner_of(job, pods.get)
            if owner and owner in looping and (job.created or 0) >= looping[owner][0]:
                changed[key] = replace(job, last_preempted=looping[owner][-1])
                self.loops[job.namespace, job.name] = owner, len(looping[owner])
        self.workloads = workloads.with_records(changed)
