"""What its Pods add to a Workload's diagnosis."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Key, Objects
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import Attention, Code, Detail, Trouble
from kueue_exporter.model.findings import Pods, Root
from kueue_exporter.model.job import Admission, Diagnosis, FromPods, Job
from kueue_exporter.model.observations import Observation
from kueue_exporter.nodes import roots
from kueue_exporter.nodes.advice import Words
from kueue_exporter.nodes.batch_jobs import BatchJob
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.examination import examine
from kueue_exporter.nodes.faults import Expected, Fault, find_fault, find_refusal, find_stopping
from kueue_exporter.nodes.links import Link, link, links_of_owner
from kueue_exporter.nodes.observe.observer import Observer
from kueue_exporter.nodes.observe.owners import Target
from kueue_exporter.nodes.observed_advice import describe_with, root_in, root_in_warning
from kueue_exporter.nodes.pod_counts import count_pods, running_since
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.schedulers.kueue.controller import Controller
from kueue_exporter.schedulers.kueue.hardware import Excess, Hardware
from kueue_exporter.schedulers.kueue.leftovers import Leftovers
from kueue_exporter.schedulers.kueue.outages import outage_behind
from kueue_exporter.schedulers.kueue.queues.records import AdmissionCheck
from kueue_exporter.schedulers.kueue.unclaimed_pods import UnclaimedPods

# The kubelet forgives a container that has run for 10 minutes, and waits up to 5 between two tries.
_LONGEST_TURN_OF_A_LOOP = 900
_MOST_NAMED = 3


class PastFault(NamedTuple):
    """A Workload's last fault. It outlives the Pods, which an eviction deletes."""

    uid: str
    fault: Fault
    excess: Excess | None
    in_the_way: Pod | None
    # As it read when the Workload was evicted.
    words: Words | None = None


class CrashLoop(NamedTuple):
    uid: str
    first: int
    latest: int


@dataclass(frozen=True)
class PastPods:
    faults: Mapping[Key, PastFault] = field(default_factory=dict)
    crash_loops: Mapping[Key, CrashLoop] = field(default_factory=dict)


class WorkloadPods:
    """`workloads` are those given, with their Pods' faults. `past` is for the next evaluation."""

    def __init__(
        self,
        workloads: Objects[Job],
        cluster: Cluster,
        hardware: Hardware,
        checks: Objects[AdmissionCheck],
        controller: Controller,
        past: PastPods,
        bugs: Bugs,
    ) -> None:
        self.cluster, self._hardware, self._checks = cluster, hardware, checks
        self.observer, self.leftovers = Observer(cluster), Leftovers(cluster, workloads)
        self._unclaimed = UnclaimedPods(cluster)
        self._kueue_is_down = controller.down_since is not None
        self._latest: tuple[Job, list[Observation]] | None = None
        self.faults: dict[Key, Fault] = {}
        # As in a file that was saved while no Pod could be made.
        self._has_only_events = cluster.pods.installed is False and cluster.events.listed
        self._last = _still_there(past.faults, workloads)
        self._loops = _still_there(past.crash_loops, workloads)
        changed = {}
        for key, job in workloads.items() if cluster.pods.listed or self._has_only_events else ():
            if job.admission or key in self._last:
                try:
                    if (diagnosis := self._diagnose(key, job)) is not job.diagnosis:
                        changed[key] = replace(job, diagnosis=diagnosis)
                except Exception as error:
                    bugs.add(workloads, job, error)
        self.workloads = workloads.with_records(changed)
        self.past = PastPods(self._last, self._loops)

    @cached_property
    def longest_not_ready(self) -> list[Key]:
        return heapq.nsmallest(_MOST_NAMED, self.faults, key=lambda key: (self.faults[key].since, key))

    def running_since(self, job: Job) -> int | None:
        return running_since(self.cluster, pod_links(job), job.admission.pods) if job.admission else None

    def count(self, job: Job) -> Pods | None:
        if not (job.admission and self.cluster.pods.is_current(job.namespace) and self._has_pods_here(job)):
            return None
        fault = self.faults.get((job.namespace, job.name))
        if fault is None and self._unclaimed.may_be_of(job, pod_links(job)):
            return None
        return count_pods(self.cluster, pod_links(job), job.admission.pods, fault)

    def observe(self, job: Job, fault: Fault | None) -> list[Observation]:
        """Of one that has been admitted. A row asks twice, for its words and for its list."""
        if (latest := self._latest) and latest[0] is job:
            return latest[1]
        admitted = job.reservation.since if job.reservation else 0
        started = job.diagnosis.code is Code.ADMITTED and not (
            job.diagnosis.evicting or job.diagnosis.deleting
        )
        known = [fault.lead] if fault and fault.lead else []
        target = Target.of(job, pod_links(job), admitted, started)
        found = self.observer.observe(target, fault.fit if fault else None, known)
        self._latest = job, found
        return found

    def root(self, job: Job, trouble: Trouble) -> Root | None:
        key = job.namespace, job.name
        last = self._last.get(key)
        fault = self.faults.get(key) or (last.fault if last else None)
        if last and last.in_the_way and trouble is Trouble.PODS_STUCK_TERMINATING:
            return roots.stuck_pod(last.in_the_way)
        root = roots.root_of(self.cluster, fault, trouble) if fault else None
        if fault and fault.lead and not root:
            root = root_in(fault.lead, trouble)
        if last and last.excess and trouble is Trouble.QUOTA_EXCEEDS_HARDWARE and not root:
            return self._hardware.root(self._hardware.exceeded.get(last.excess[:2], last.excess))
        return root or (root_in_warning(fault, trouble) if fault else None)

    def _diagnose(self, key: Key, job: Job) -> Diagnosis:
        own = job.diagnosis
        if not (self.cluster.pods.is_current(job.namespace) or self._has_only_events):
            return own
        if job.admission is None or not self._has_pods_here(job):
            return self._after_eviction(key, own)
        if own.evicting or own.deleting:
            past = self._after_eviction(key, own)
            if (fault := find_stopping(self.cluster, pod_links(job), own.since or 0)) is None:
                return past
            self.faults[key] = fault
            from_pods = replace(past.from_pods or FromPods(fault.detail), detail=fault.detail)
            return replace(own, from_pods=from_pods)
        fault = self._find_fault(job, job.admission) if own.code is Code.ADMITTED else None
        if fault is None:
            self._last.pop(key, None)
            return own
        self.faults[key] = fault = self._hardware.with_flavors(job, fault)
        from_pods = self._from_pods(fault, self._remember(key, job, fault), fault.attention)
        since = own.since if own.pods_not_ready else fault.since
        if fault.detail is Detail.CONTAINER_CRASHING:
            since = self._start_of_loop(key, job, fault.since)
        return replace(own, pods_not_ready=True, since=since, from_pods=from_pods)

    def _has_pods_here(self, job: Job) -> bool:
        """A variant has none of its own, and MultiKueue runs a job's in another cluster."""
        if job.diagnosis.variant or (job.admission and job.admission.remote):
            return False
        for each in job.diagnosis.checks:
            if (check := self._checks.get(each.name)) and check.is_multikueue:
                return False
        owner = self._batch_job(job)
        return not (owner and owner.settings.remote)

    def _batch_job(self, job: Job) -> BatchJob | None:
        return self.cluster.batch_job(job.namespace, job.owner_name) if job.owner_kind == "Job" else None

    def _find_fault(self, job: Job, admission: Admission) -> Fault | None:
        admitted = job.diagnosis.evidence.since or 0
        expected = Expected(pod_links(job), admission.pods, admitted, admission.ready)
        if self._has_only_events:
            owner = self._batch_job(job)
            return find_refusal(self.cluster, expected, owner.active if owner else None)
        fault = find_fault(self.cluster, expected)
        if (not fault or fault.detail is Detail.PODS_MISSING) and self._unclaimed.may_be_of(
            job, expected.links
        ):
            return None
        if fault and fault.detail is Detail.PODS_MISSING:
            # Nothing makes Pods for a bare Workload, or for a Job that has just ended or gone.
            ended = job.owner_kind == "Job" and self.cluster.jobs.lacks(job.owner_name, job.namespace)
            unreadable = any(namespace == job.namespace for namespace, _ in self.cluster.pods.unreadable)
            if unreadable or not job.owner_kind:
                return None
            fault = None if ended else fault
        if fault and (leftover := self.leftovers.in_the_way(fault)):
            return replace(fault, lead=leftover)
        examined = examine(self.observer, job, expected, fault)
        # Only Kueue finishes a Workload, and its being down pages by itself.
        unnoticed = self._kueue_is_down and examined and examined.lead and examined.lead.reason == "Ended"
        return None if unnoticed else examined

    def _remember(self, key: Key, job: Job, fault: Fault) -> PastFault:
        last = self._last.get(key)
        # Its Pods may go before its eviction shows, and after one they take a moment to meet the same fault.
        untried = fault.detail is Detail.PODS_STARTING and fault.pod and not fault.pod.node
        if last and (fault.detail is Detail.PODS_MISSING or (untried and job.diagnosis.timed_out_since)):
            return last
        excess = self._hardware.excess_behind(job, fault)
        self._last[key] = PastFault(job.uid, fault, excess, roots.pod_in_the_way(self.cluster, fault))
        return self._last[key]

    def _from_pods(self, fault: Fault, last: PastFault, attention: Attention | None) -> FromPods:
        pod = last.in_the_way
        now = self.cluster.pods.get(pod.name, pod.namespace) if pod else None
        room_due = pod.grace_ends if pod and now and now.deleted and now.occupies else None
        beyond_hardware, needs_repair = bool(last.excess), bool(last.fault.fit and last.fault.fit.degraded)
        return FromPods(
            fault.detail, attention, beyond_hardware, room_due, outage_behind(fault), needs_repair
        )

    def _after_eviction(self, key: Key, own: Diagnosis) -> Diagnosis:
        last = self._last.pop(key, None)
        gave_up = own.code in (Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING)
        if last is None or not (own.timed_out_since or gave_up):
            return own
        self._last[key] = last._replace(
            words=last.words or describe_with(self.cluster, key[0], last.fault, ())
        )
        from_pods = FromPods(last.fault.detail) if gave_up else self._from_pods(last.fault, last, None)
        return replace(own, from_pods=from_pods)

    def _start_of_loop(self, key: Key, job: Job, crashed: int) -> int:
        _, first, latest = self._loops.get(key, (job.uid, crashed, crashed))
        first = min(first, crashed) if crashed - latest < _LONGEST_TURN_OF_A_LOOP else crashed
        self._loops[key] = CrashLoop(job.uid, first, crashed)
        return first


_Past = TypeVar("_Past", PastFault, CrashLoop)


def _still_there(past: Mapping[Key, _Past], workloads: Objects[Job]) -> dict[Key, _Past]:
    return {k: each for k, each in past.items() if (job := workloads.get(k[1], k[0])) and job.uid == each.uid}


def admitted_links(workloads: Objects[Job]) -> Iterator[Link]:
    return (each for job in workloads.records() for each in pod_links(job))


def pod_links(job: Job) -> list[Link]:
    """Where its Pods are found, and the Events of whatever creates them. Empty until it is admitted."""
    namespace, kind, admission = job.namespace, job.owner_kind, job.admission
    if admission is None:
        return []
    links = [link(namespace, "Workload", job.name)]
    if admission.first_slice and admission.first_slice != job.name:
        links.append(link(namespace, "Workload", admission.first_slice))
    if kind == "Pod" and job.name.startswith("statefulset-"):
        # Older releases make its Pods the owners, so only the Workload's name leads to its Events.
        links.append(link(namespace, "StatefulSet", job.name.removeprefix("statefulset-").rpartition("-")[0]))
    elif kind and not (kind == "Pod" and job.owners):
        links += links_of_owner(namespace, kind, job.owner_name, admission.pod_sets)
    return links
