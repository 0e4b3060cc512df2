"""The stage that gives each job that does not run to the one root fault that holds it up."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import NamedTuple

from kueue_exporter.kube.informer.problem_log import ProblemLog
from kueue_exporter.model.accelerators import is_accelerator, whole_devices
from kueue_exporter.model.codes import (
    ATTENTION_RANK,
    HOLDING_QUOTA,
    PENDING,
    Attention,
    Cause,
    Code,
    Detail,
    Trouble,
)
from kueue_exporter.model.findings import Finding, Root, Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.troubles import (
    ORDINARY,
    OUTAGES,
    SECONDS_OF_A_BRIEF_WAIT,
    TROUBLE_RANK,
    TROUBLES,
    Severity,
)
from kueue_exporter.model.verdicts import Group, Verdict

_SEVERITY_RANK = {severity: rank for rank, severity in enumerate(Severity)}
_SECONDS_UNTIL_AN_INCIDENT = {
    trouble: policy.duration if policy.transient else -math.inf for trouble, policy in TROUBLES.items()
}
# A fault of one of these concerns every namespace, not just its own.
_CONTROLLERS = ("Deployment", "Lease")
# These have no namespace, and yet concern only those who use them.
_OF_SOME_TEAMS = ("ClusterQueue", "Cohort", "AdmissionCheck", "Queue", "Node")
# A job that has just been admitted can meet these while the last one's Pods leave.
_BUSY = (Detail.NODES_FULL, Detail.NODES_FRAGMENTED, Detail.UNSCHEDULABLE)
# These do not pass as the last job's Pods leave.
_LASTING = OUTAGES | {Trouble.PODS_STUCK_TERMINATING, Trouble.QUOTA_EXCEEDS_HARDWARE}
# Such a job keeps its quota idle, whether or not its Pods can be seen.
_STOPPING = (Cause.EVICTION_NOT_FINISHED, Cause.DELETION_BLOCKED)
# Kueue skips a Workload that is like one for which it has just found no quota.
_WAITING_FOR_QUOTA = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION, Code.NO_DECISION})

JobClocks = Mapping[int, Mapping[Trouble, float]]


class OwnFault(NamedTuple):
    scheduler: SchedulerResult
    job: Job
    verdict: Verdict


@dataclass(slots=True, eq=False)
class Incident:
    """It is put in words only when it is shown, since there may be thousands."""

    trouble: Trouble
    attention: Attention
    since: float | None
    about: Finding | Root | OwnFault
    # The whole devices held by jobs that do not run.
    idle: int = 0
    # The jobs that it holds up, and how many of them each namespace has.
    held_up: dict[Verdict, list[Job]] = field(default_factory=dict)
    victims: Counter[str] = field(default_factory=Counter)
    # The quota that it keeps idle, by ClusterQueue and resource.
    held: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Where it stands for a fault of each of these jobs, with when that began. Its subject is the worst off.
    alike: Mapping[Job, float] = field(default_factory=dict)
    # Where a bug in the words of a Root is logged and counted.
    problems: ProblemLog | None = None

    @property
    def count(self) -> int:
        return len(self.alike) or 1

    def each(self, limit: int | None = None) -> list["Incident"]:
        """The worst of those that it stands for."""
        if not isinstance(self.about, OwnFault) or not self.alike:
            return [self]
        verdict, alike = self.about.verdict, self.alike
        worst = heapq.nsmallest(limit or self.count, alike, key=lambda job: _harm(verdict, job, alike[job]))
        return [self.of_one(job) for job in worst]

    def of_one(self, job: Job) -> "Incident":
        """Of one of the jobs that it stands for."""
        assert isinstance(self.about, OwnFault)
        about, idle = self.about._replace(job=job), _idle(self.about.verdict, job.requests)
        return replace(self, since=self.alike[job], about=about, idle=idle, alike={})

    @property
    def subject(self) -> Subject:
        return subject_of(self.about.job) if isinstance(self.about, OwnFault) else self.about.subject

    @property
    def namespace(self) -> str:
        """The one in which it lies, or else the only one that it harms. Empty for the cluster as a whole."""
        return self.subject.namespace or (next(iter(self.victims)) if len(self.victims) == 1 else "")

    @property
    def stops_the_cluster(self) -> bool:
        return TROUBLES[self.trouble].stops_the_cluster

    @property
    def is_own(self) -> bool:
        if self.idle or self.victims or isinstance(self.about, Finding):
            return False
        # Parts of devices are not in `idle`, but others cannot use them either.
        return isinstance(self.about, Root) or not _keeps_any_idle(self.about)

    def rank(self) -> tuple[object, ...]:
        policy = TROUBLES[self.trouble]
        # A stopped queue holds up jobs on purpose.
        victims = 0 if self.attention is Attention.PAUSED else self.victims.total()
        pages = policy.severity is Severity.CRITICAL and bool(victims or self.idle)
        harm = (not policy.stops_the_cluster, not pages, -victims, -self.idle, self.is_own)
        order = _SEVERITY_RANK[policy.severity], ATTENTION_RANK[self.attention], self.since or 0
        return *harm, *order, str(self.subject)


class Incidents(NamedTuple):
    """In no order."""

    found: Sequence[Incident]
    # The subjects that are the cluster's as a whole, whoever they happen to hold up.
    of_the_cluster: frozenset[Subject]
    # Those that one of `found` stands for, by its subject. They are for a reader whom it does not concern.
    parts: Sequence[tuple[Subject, Incident]]


def subject_of(job: Job) -> Subject:
    return Subject(job.kind, job.namespace, job.name)


def find_incidents(
    findings: Iterable[Finding], schedulers: Iterable[tuple[SchedulerResult, JobClocks]], now: float
) -> Incidents:
    tracer = _Tracer([_of_finding(finding) for finding in findings if not finding.premature], now)
    subjects = (incident.subject for incident in tracer.shared if incident.subject.kind not in _OF_SOME_TEAMS)
    of_the_cluster = frozenset(each for each in subjects if not each.namespace or each.kind in _CONTROLLERS)
    for scheduler, clocks in schedulers:
        tracer.trace(scheduler, clocks)
    told = {incident.subject for incident in tracer.shared}
    found, parts = [], []
    for incident in tracer.shared:
        whole = incident.about.part_of if isinstance(incident.about, Finding) else None
        if whole and whole in told:
            parts.append((whole, incident))
        else:
            found.append(incident)
    found += (each for each in tracer.own if each.subject not in told)
    return Incidents(found, of_the_cluster, parts)


class _Tracer:
    def __init__(self, shared: list[Incident], now: float) -> None:
        self.shared = shared
        self.own: list[Incident] = []
        self._roots = {(incident.trouble, incident.subject): incident for incident in shared}
        # Whatever a node at fault does to a job, that is its one incident.
        self._nodes = {each.subject: each for each in reversed(shared) if each.subject.kind == "Node"}
        self._now = now

    def trace(self, scheduler: SchedulerResult, clocks: JobClocks) -> None:
        traced: list[tuple[OwnFault, Trouble, float, Root | None]] = []
        others: list[Group] = []
        unused: list[Group] = []
        for verdict, group in scheduler.groups.items():
            if (verdict.attention is Attention.NONE and not verdict.detail) or verdict.variant:
                continue
            if verdict.detail is Detail.GPUS_IDLE:
                unused += [group] * bool(verdict.awaited_since)
                continue
            root = None
            with scheduler.bugs.of(scheduler.jobs, group.jobs[0]):
                root = scheduler.root(verdict)
            if root:
                incident = self._root(_of_finding(root))
                incident.idle += _idle(verdict, group.requests.items()) if verdict.phase is not PENDING else 0
                _add_victims(incident, verdict, group.jobs)
            elif _may_have_a_root(group):
                for trouble, starts in self._by_trouble(verdict, group.jobs, clocks).items():
                    for job, since in starts.items():
                        own = OwnFault(scheduler, job, verdict)
                        traced.append((own, trouble, since, _root_of(own, trouble)))
            else:
                others.append(group)
        sharing = Counter(root.subject for *_, root in traced if root and root.only_if_shared)
        holders = [
            self._trace_pods(own, trouble, since, None if root and sharing[root.subject] == 1 else root)
            for own, trouble, since, root in traced
        ]
        largest = _largest_holders(holders)
        subjects = (incident.subject for incident in self.shared if incident.subject.kind == scheduler.kind)
        told = {scheduler.get(subject.name, subject.namespace or "") for subject in subjects}
        told |= self._trace_idle(scheduler, unused, clocks, largest)
        for group in others:
            verdict, jobs = group.verdict, group.jobs
            if _waits_for_quota(verdict) and verdict.cluster_queue in largest:
                jobs = list(_not_behind_a_holder(group, largest[verdict.cluster_queue]))
            if not told.isdisjoint(jobs):
                jobs = [job for job in jobs if job not in told]
            for trouble, alike in self._by_trouble(verdict, jobs, clocks).items():
                if verdict.detail is Detail.TOPOLOGY_TOO_SMALL:
                    self._give_to_roots(scheduler, verdict, trouble, alike)
                if not alike:
                    continue
                harm, since, _, worst = min((*_harm(verdict, *each), each[0]) for each in alike.items())
                about = OwnFault(scheduler, worst, verdict)
                self.own.append(Incident(trouble, verdict.attention, since, about, -harm, alike=alike))

    def _trace_idle(
        self, scheduler: SchedulerResult, groups: Iterable[Group], clocks: JobClocks, held_up: Container[str]
    ) -> set[Job]:
        """Each holds up only as many as its idle GPUs could serve, and they are returned.

        In the ClusterQueues that are `held_up`, a holder that does not run has them already.
        """
        idle = [
            (OwnFault(scheduler, job, group.verdict), since)
            for group in groups
            for job, since in self._by_trouble(group.verdict, group.jobs, clocks)
            .get(Trouble.GPUS_IDLE, {})
            .items()
        ]
        idle.sort(key=lambda each: (-scheduler.uses[each[0].job].total_idle, str(subject_of(each[0].job))))
        victims: set[Job] = set()
        # Many idle jobs share one line of waiters, which is gone through once.
        lines: dict[int, Iterator[Job]] = {}
        for own, since in idle:
            use = scheduler.uses[own.job]
            incident = Incident(Trouble.GPUS_IDLE, own.verdict.attention, since, own, whole_devices(use.idle))
            self.own.append(incident)
            left, waiters = use.total_idle, scheduler.waiters[own.job]
            line = lines.setdefault(id(waiters), filterfalse(victims.__contains__, waiters.first))
            while left > 0 and (job := next(line, None)):
                if (verdict := scheduler.verdict_of(job)).cluster_queue not in held_up:
                    victims.add(job)
                    _add_victims(incident, verdict, [job])
                    left -= sum(amount for name, amount in job.requests if is_accelerator(name))
        return victims

    def _give_to_roots(
        self, scheduler: SchedulerResult, verdict: Verdict, trouble: Trouble, alike: dict[Job, float]
    ) -> None:
        """Takes out the pending jobs that a node or a flavor holds up."""
        for job in list(alike):
            own = OwnFault(scheduler, job, verdict)
            if root := _root_of(own, trouble):
                self._trace_pods(own, trouble, alike.pop(job), root)

    def _by_trouble(
        self, verdict: Verdict, jobs: Iterable[Job], clocks: JobClocks
    ) -> dict[Trouble, dict[Job, float]]:
        """Each under its worst trouble that has lasted. Most jobs merely wait, and have none."""
        # Healthy jobs pass through pods_not_ready, but not with a detail that asks for attention.
        certain = verdict.cause is Cause.PODS_NOT_READY and verdict.attention is not Attention.WAITING
        busy = verdict.detail in _BUSY or (
            verdict.attention is Attention.WAITING and verdict.phase in HOLDING_QUOTA
        )
        found: defaultdict[Trouble, dict[Job, float]] = defaultdict(dict)
        for job in jobs:
            own = clocks.get(job.identity, {})
            for trouble in own if len(own) < 2 else sorted(own, key=TROUBLE_RANK.__getitem__):
                if busy and trouble not in _LASTING and self._now - own[trouble] < SECONDS_OF_A_BRIEF_WAIT:
                    continue
                if self._now - own[trouble] >= _SECONDS_UNTIL_AN_INCIDENT[trouble] or (
                    certain and trouble not in ORDINARY
                ):
                    found[trouble][job] = own[trouble]
                    break
        return found

    def _root(self, incident: Incident) -> Incident:
        if incident.subject in self._nodes:
            return self._nodes[incident.subject]
        known = self._roots.setdefault((incident.trouble, incident.subject), incident)
        if known is incident:
            self.shared.append(incident)
        return known

    def _trace_pods(self, own: OwnFault, trouble: Trouble, since: float, root: Root | None) -> Incident:
        scheduler, job, verdict = own
        if root:
            incident = self._root(Incident(root.trouble, verdict.attention, since, root))
            incident.problems = scheduler.jobs.problems
            incident.since = min(incident.since or since, since)
            _add_victims(incident, verdict, [job])
        else:
            self.own.append(incident := Incident(trouble, verdict.attention, since, own))
        incident.idle += _idle(verdict, job.requests)
        for resource, amount in job.requests if verdict.phase in HOLDING_QUOTA else ():
            incident.held[job.cluster_queue, resource] += amount
        return incident


def _may_have_a_root(group: Group) -> bool:
    verdict = group.verdict
    of_pods = verdict.phase in HOLDING_QUOTA or group.jobs[0].diagnosis.from_pods
    stopping = verdict.phase in HOLDING_QUOTA and verdict.cause in _STOPPING
    return stopping or bool(verdict.detail and of_pods) or verdict.detail is Detail.UNEXPLAINED


def _root_of(own: OwnFault, trouble: Trouble) -> Root | None:
    scheduler, job, _ = own
    with scheduler.bugs.of(scheduler.jobs, job):
        return scheduler.root_of_job(job, trouble)
    return None


def _largest_holders(holders: list[Incident]) -> dict[str, dict[str, Incident]]:
    """By ClusterQueue and resource, the incident that keeps the most of it idle."""
    largest: defaultdict[str, dict[str, Incident]] = defaultdict(dict)
    amounts = ((amount, where, each) for each in set(holders) for where, amount in each.held.items())
    for _, (queue, resource), incident in sorted(amounts, key=lambda each: (each[0], str(each[2].subject))):
        largest[queue][resource] = incident
    return largest


def _not_behind_a_holder(group: Group, holders: Mapping[str, Incident]) -> Iterator[Job]:
    """The others become that holder's victims."""
    for job in group.jobs:
        accelerators = (name for name, _ in job.requests if is_accelerator(name))
        if holder := holders.get(job.diagnosis.resource or next(accelerators, "")):
            _add_victims(holder, group.verdict, (job,))
        else:
            yield job


def _add_victims(incident: Incident, verdict: Verdict, jobs: Sequence[Job]) -> None:
    incident.victims[verdict.namespace] += len(jobs)
    incident.held_up.setdefault(verdict, []).extend(jobs)


def _harm(verdict: Verdict, job: Job, since: float) -> tuple[int, float, str]:
    """Orders the jobs of one group in one trouble, as `Incident.rank` would."""
    return -_idle(verdict, job.requests), since, job.name


def _waits_for_quota(verdict: Verdict) -> bool:
    if verdict.cause:
        return verdict.cause is Cause.BEHIND_WAITING_HEAD
    waits = verdict.phase is PENDING and verdict.attention is Attention.WAITING
    return waits and verdict.code in _WAITING_FOR_QUOTA


def _of_finding(finding: Finding) -> Incident:
    incident = Incident(finding.trouble, finding.attention, finding.since, finding)
    if finding.jobs > 1:
        incident.victims[finding.subject.namespace or ""] = finding.jobs - 1
    return incident


def _idle(verdict: Verdict, requests: Iterable[tuple[str, int]]) -> int:
    return whole_devices(requests) if verdict.phase in HOLDING_QUOTA else 0


def _keeps_any_idle(own: OwnFault) -> bool:
    held = (name for name, amount in own.job.requests if amount)
    return own.verdict.phase in HOLDING_QUOTA and any(map(is_accelerator, held))
