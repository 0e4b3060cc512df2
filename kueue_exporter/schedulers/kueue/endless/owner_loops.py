"""Owners that are preempted again and again, each time as a new Workload, which starts its count at zero."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from cachetools import LRUCache
from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Key, Objects
from kueue_exporter.model.codes import FINISHED, Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import PREEMPTION_LOOP_SECONDS, PREEMPTIONS_IN_A_LOOP
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.schedulers.kueue.owners import Owner, deployment_in_name, owner_of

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

    def __init__(self, workloads: Objects[Job], cluster: Cluster, watched: PreemptionTimes) -> None:
        in_events = _in_events(cluster)
        looping = {
            owner: times
            for owner, times in {**in_events, **watched}.items()
            if len(set(times)) >= PREEMPTIONS_IN_A_LOOP and cluster.now - times[-1] < PREEMPTION_LOOP_SECONDS
        }
        namespaces = {owner.namespace for owner in looping}
        parts: defaultdict[Owner, dict[Key, Job]] = defaultdict(dict)
        for key, job in workloads.items() if looping else ():
            active = job.diagnosis.phase is not FINISHED and not job.diagnosis.inactive
            if (
                job.namespace in namespaces
                and active
                and (owner := owner_of(job, cluster.pods.get)) in looping
            ):
                parts[owner][key] = job
        # By namespace and name: its owner, and how often that was preempted.
        self.loops: dict[tuple[str, str], tuple[Owner, int]] = {}
        changed = {}
        for owner, jobs in parts.items():
            times = looping[owner]
            # Events do not say which were replacements, so each replica is allowed one.
            if owner in watched or len(times) - (len(jobs) - 1) >= PREEMPTIONS_IN_A_LOOP:
                for key, job in jobs.items():
                    if (job.created or 0) >= times[0]:
                        changed[key] = replace(job, last_preempted=times[-1])
                        self.loops[job.namespace, job.name] = owner, len(set(times))
        self.workloads = workloads.with_records(changed)


def _in_events(cluster: Cluster) -> PreemptionTimes:
    """All that a command, or a daemon that has just started, can know. Events last an hour by default."""
    found: defaultdict[Owner, dict[str, int]] = defaultdict(dict)
    for event in cluster.events.records():
        if event.reason == "Preempted" and (owner := deployment_in_name(event.namespace, event.name)):
            found[owner][event.name] = event.last_seen
    return {owner: tuple(sorted(times.values())) for owner, times in found.items()}
