"""Incidents: each root fault once, with all that it holds up, ranked by harm."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kueue_exporter.base.times import Clock, format_time
from kueue_exporter.core.accelerators import is_accelerator, whole_devices
from kueue_exporter.core.codes import ATTENTION_RANK, HOLDING_QUOTA, PENDING, Attention, Cause, Code, Trouble
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.job_clocks import current_troubles
from kueue_exporter.core.scheduler import Finding, Root, Subject, View
from kueue_exporter.core.troubles import TROUBLES, Severity
from kueue_exporter.kube.quantity import MILLI

_SEVERITY_RANK = {severity: rank for rank, severity in enumerate(Severity)}
_SECONDS_UNTIL_AN_INCIDENT = {
    trouble: policy.duration if policy.transient else -math.inf for trouble, policy in TROUBLES.items()
}
# A fault of one of these concerns every namespace, not just its own.
_CONTROLLERS = ("Deployment", "Lease")
# Kueue skips a Workload that is like one for which it has just found no quota.
_WAITING_FOR_QUOTA = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION, Code.NO_DECISION})


@dataclass(frozen=True)
class Incident:
    trouble: str
    subject: Subject
    audience: str
    attention: str
    summary: str
    advice: str
    commands: tuple[str, ...]
    since: str | None
    # The jobs that it holds up, the subject aside.
    affected: int
    # Whole devices held by jobs that do not run.
    idle_accelerators: float
    # Asked for by the pending jobs that it holds up.
    waiting_accelerators: float = 0


@dataclass(frozen=True)
class Incidents:
    worst: list[Incident]
    total: int
    # How many of the total are a job's own, and harm no other. They come last.
    own: int


@dataclass(slots=True, eq=False)
class Fault:
    """An incident that has not been put in words, since there may be thousands and few are shown."""

    trouble: Trouble
    attention: Attention
    since: float | None
    about: Finding | Root | tuple[View, Job, GroupKey]
    idle: int = 0
    # By namespace.
    victims: Counter[str] = field(default_factory=Counter)
    # The same jobs, in the lists that they came in.
    held_up: list[Sequence[Job]] = field(default_factory=list)
    # The quota that it keeps idle, by ClusterQueue and resource.
    held: dict[tuple[str, str], int] = field(default_factory=dict)
    # Where it stands for a fault of each of these jobs, its subject being the worst off. See `each`.
    alike: Sequence[Job] = ()

    @property
    def count(self) -> int:
        return len(self.alike) or 1

    def each(self, limit: int | None) -> list["Fault"]:
        """The worst of those that it stands for, as they are now."""
        if not self.alike or isinstance(self.about, Finding | Root):
            return [self]
        view, _, key = self.about
        jobs = heapq.nsmallest(limit or self.count, self.alike, key=_order(key, self.trouble))
        return [fault for job in jobs if (fault := _own_fault(view, key, job, Clock.now()))]

    @property
    def subject(self) -> Subject:
        if isinstance(self.about, Finding | Root):
            return self.about.subject
        _, job, _ = self.about
        return Subject(job.kind, job.namespace, job.name)

    @property
    def namespace(self) -> str:
        """The one in which it lies, or else the only one that it harms. Empty for the cluster as a whole."""
        subject = self.about.subject if isinstance(self.about, Finding | Root) else self.about[1]
        return subject.namespace or (next(iter(self.victims)) if len(self.victims) == 1 else "")

    @property
    def stops_the_cluster(self) -> bool:
        return TROUBLES[self.trouble].stops_the_cluster

    @property
    def is_own(self) -> bool:
        if self.idle or self.victims or isinstance(self.about, Finding):
            return False
        # Parts of devices are not in `idle`, but others cannot use them either.
        return isinstance(self.about, Root) or not _keeps_any_idle(self.about[2], self.about[1])

    def rank(self) -> tuple[object, ...]:
        policy = TROUBLES[self.trouble]
        # A stopped queue holds up jobs on purpose.
        victims = 0 if self.attention is Attention.PAUSED else self.victims.total()
        harm = (not policy.stops_the_cluster, -victims, -self.idle, self.is_own)
        return *harm, _SEVERITY_RANK[policy.severity], ATTENTION_RANK[self.attention], self.since or 0


def find_faults(
    views: Iterable[View],
    findings: Iterable[Finding],
    now: float,
    namespaces: Collection[str] | None,
    about: Sequence[Job],
) -> list[Fault]:
    """With namespaces, those that lie in them or hold up their jobs, and those of the cluster as a whole.

    With `about`, only those that have one of these jobs as their subject or a victim.
    """
    shared = [_shared(finding) for finding in findings if not finding.premature]
    of_the_cluster = {fault.subject for fault in shared if _is_of_the_cluster(fault)}
    tracer = _Tracer(shared, about, now)
    for view in views:
        tracer.trace(view, namespaces)

    def concerns_us(fault: Fault) -> bool:
        if namespaces is None:
            return True
        subject = fault.subject
        return (
            any(each in namespaces for each in (subject.namespace, *fault.victims))
            or subject in of_the_cluster
        )

    shared = list(filter(concerns_us, tracer.shared))
    subjects = {fault.subject for fault in shared}
    faults = [f for f in shared if not (isinstance(f.about, Finding) and f.about.part_of in subjects)]
    faults += (fault for fault in tracer.own if fault.subject not in subjects and concerns_us(fault))
    if about:
        faults = [fault for fault in faults if fault.subject in tracer.asked]
    return faults


def worst_incidents(faults: list[Fault], limit: int | None) -> Incidents:
    ranked, total = sorted(faults, key=Fault.rank), sum(fault.count for fault in faults)
    own = sum(fault.count for fault in faults if fault.is_own)
    candidates = [each for fault in ranked[:limit] for each in fault.each(limit)]
    worst = sorted(candidates, key=Fault.rank)[:limit]
    if limit is None or total <= limit:
        total, own = len(worst), sum(fault.is_own for fault in worst)
    return Incidents(list(map(in_words, worst)), total, own)


class _Tracer:
    """Gives each job that does not run to the one fault that holds it up."""

    def __init__(self, shared: list[Fault], about: Sequence[Job], now: float) -> None:
        self.shared = shared
        self.own: list[Fault] = []
        # The subjects of the faults that concern `about`.
        self.asked = {Subject(job.kind, job.namespace, job.name) for job in about}
        self._roots = {(fault.trouble, fault.subject): fault for fault in shared}
        self._about = about
        self._now = now

    def trace(self, view: View, namespaces: Collection[str] | None) -> None:
        holders: list[Fault] = []
        others = []
        for key, group in view.present_groups:
            if (key.attention is Attention.NONE and not key.detail) or key.variant:
                continue
            if root := view.root(key):
                fault = self._roots.get((root.trouble, root.subject)) or self._root(_shared(root))
                fault.victims[key.namespace] += len(group.jobs)
                fault.held_up.append(group.jobs)
                fault.idle += _idle(key, group.requests.items())
                self.asked |= {root.subject for job in self._about if job.key is group.key}
            elif key.detail and (key.phase in HOLDING_QUOTA or group.jobs[0].diagnosis.from_pods):
                holders += (self._trace_pods(view, job, own) for job, own in self._own(view, key, group.jobs))
            elif namespaces is None or key.namespace in namespaces or _waits_for_quota(key):
                others.append((key, group))
        largest: defaultdict[str, dict[str, Fault]] = defaultdict(dict)
        amounts = (
            (amount, where, fault) for fault in dict.fromkeys(holders) for where, amount in fault.held.items()
        )
        for _, (queue, resource), fault in sorted(amounts, key=lambda each: each[0]):
            largest[queue][resource] = fault
        subjects = (fault.subject for fault in self.shared if fault.subject.kind == view.kind)
        told = {view.store.get(subject.name, subject.namespace or "") for subject in subjects}
        for key, group in others:
            jobs = group.jobs
            if _waits_for_quota(key) and key.cluster_queue in largest:
                jobs = [job for job in jobs if not self._waits_for_a_holder(job, largest[key.cluster_queue])]
            if namespaces is None or key.namespace in namespaces:
                untold = jobs if told.isdisjoint(jobs) else [job for job in jobs if job not in told]
                self.own += self._alike(view, key, untold)

    def _alike(self, view: View, key: GroupKey, jobs: list[Job]) -> Iterator[Fault]:
        """One for all the jobs that the last review found in the same trouble. There may be 100,000."""
        if self._about:
            jobs = [job for job in jobs if job in self._about]
        if self._about or not view.index.reviewed or _is_certain(key):
            yield from (own for _, own in self._own(view, key, jobs))
            return
        by_trouble: defaultdict[Trouble, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.clocks and (trouble := _worst_that_lasted(job.clocks, self._now)):
                by_trouble[trouble].append(job)
        for trouble, alike in by_trouble.items():
            order = _order(key, trouble)
            worst = min(alike, key=order)
            less_idle, since = order(worst)
            yield Fault(trouble, key.attention, since, (view, worst, key), -less_idle, alike=alike)

    def _root(self, fault: Fault) -> Fault:
        known = self._roots.setdefault((fault.trouble, fault.subject), fault)
        if known is fault:
            self.shared.append(fault)
        return known

    def _own(self, view: View, key: GroupKey, jobs: list[Job]) -> Iterator[tuple[Job, Fault]]:
        certain = _is_certain(key)
        for job in jobs:
            # Most jobs merely wait, and the last review has said so.
            if view.index.reviewed and not (
                certain or (job.clocks and _worst_that_lasted(job.clocks, self._now))
            ):
                continue
            if fault := _own_fault(view, key, job, self._now):
                yield job, fault

    def _trace_pods(self, view: View, job: Job, own: Fault) -> Fault:
        fault = own
        if root := view.root_of_job(job, own.trouble):
            fault = self._root(Fault(root.trouble, own.attention, own.since, root))
            fault.since = min(fault.since or self._now, own.since or self._now)
            fault.idle += own.idle
            self._add_victim(fault, job)
        else:
            self.own.append(own)
        if job.diagnosis.phase in HOLDING_QUOTA:
            for resource, amount in job.requests:
                fault.held[job.cluster_queue, resource] = (
                    fault.held.get((job.cluster_queue, resource), 0) + amount
                )
        return fault

    def _waits_for_a_holder(self, job: Job, holders: dict[str, Fault]) -> bool:
        wanted = job.diagnosis.resource or next(
            (name for name, _ in job.requests if is_accelerator(name)), ""
        )
        if wanted in holders:
            self._add_victim(holders[wanted], job)
        return wanted in holders

    def _add_victim(self, fault: Fault, job: Job) -> None:
        fault.victims[job.namespace] += 1
        fault.held_up.append((job,))
        if job in self._about:
            self.asked.add(fault.subject)


def _is_certain(key: GroupKey) -> bool:
    """Healthy jobs pass through pods_not_ready, but not with a detail that asks for attention."""
    return key.cause is Cause.PODS_NOT_READY and key.attention is not Attention.WAITING


def _own_fault(view: View, key: GroupKey, job: Job, now: float) -> Fault | None:
    clocks = current_troubles(view, job, key, now)
    trouble = next(iter(clocks), None) if _is_certain(key) else _worst_that_lasted(clocks, now)
    if trouble is None:
        return None
    return Fault(trouble, key.attention, clocks[trouble], (view, job, key), _idle(key, job.requests))


def _order(key: GroupKey, trouble: Trouble) -> Callable[[Job], tuple[int, float]]:
    """Of the jobs of one group in one trouble, as `Fault.rank` has it."""
    if key.phase not in HOLDING_QUOTA:
        return lambda job: (0, job.clocks[trouble] if job.clocks else 0)
    return lambda job: (-_idle(key, job.requests), job.clocks[trouble] if job.clocks else 0)


def _waits_for_quota(key: GroupKey) -> bool:
    if key.cause:
        return key.cause is Cause.BEHIND_WAITING_HEAD
    return key.phase is PENDING and key.attention is Attention.WAITING and key.code in _WAITING_FOR_QUOTA


def _shared(finding: Finding) -> Fault:
    fault = Fault(finding.trouble, finding.attention, finding.since, finding)
    if finding.jobs > 1:
        fault.victims[finding.subject.namespace or ""] = finding.jobs - 1
    return fault


def _is_of_the_cluster(fault: Fault) -> bool:
    subject = fault.subject
    return not subject.namespace or subject.kind in _CONTROLLERS


def _worst_that_lasted(clocks: dict[Trouble, float], now: float) -> Trouble | None:
    for trouble, since in clocks.items():
        if now - since >= _SECONDS_UNTIL_AN_INCIDENT[trouble]:
            return trouble
    return None


def _idle(key: GroupKey, requests: Iterable[tuple[str, int]]) -> int:
    if key.phase not in HOLDING_QUOTA:
        return 0
    return whole_devices(requests)


def _keeps_any_idle(key: GroupKey, job: Job) -> bool:
    return key.phase in HOLDING_QUOTA and any(is_accelerator(name) for name, amount in job.requests if amount)


def in_words(fault: Fault) -> Incident:
    if isinstance(fault.about, Finding):
        explanation = fault.about.explanation
    elif isinstance(fault.about, Root):
        explanation = fault.about.explain()
    else:
        view, job, key = fault.about
        explanation = view.explain(job, key)
    return Incident(
        trouble=fault.trouble.value,
        subject=fault.subject,
        audience=TROUBLES[fault.trouble].audience.value,
        attention=fault.attention.value,
        summary=explanation.summary,
        advice=explanation.advice,
        commands=explanation.commands,
        since=format_time(fault.since) if fault.since else None,
        affected=fault.victims.total(),
        idle_accelerators=fault.idle / MILLI,
        waiting_accelerators=_waiting(fault) / MILLI,
    )


def _waiting(fault: Fault) -> int:
    pending = (jobs for jobs in fault.held_up if jobs[0].diagnosis.phase is PENDING)
    shapes = Counter(job.requests for jobs in pending for job in jobs)
    return sum(whole_devices(shape) * count for shape, count in shapes.items())
