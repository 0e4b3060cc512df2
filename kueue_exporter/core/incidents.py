"""Incidents: each root fault once, with all that it holds up, ranked by harm."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kueue_exporter.base.times import format_time
from kueue_exporter.core.clocks import current_troubles
from kueue_exporter.core.codes import ATTENTION_RANK, HOLDING_QUOTA, Attention, Trouble
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.scheduler import Finding, Subject, View
from kueue_exporter.core.troubles import TROUBLES, Severity
from kueue_exporter.kube.quantity import MILLI

_SEVERITY_RANK = {severity: rank for rank, severity in enumerate(Severity)}
# A fault of one of these concerns every namespace, not just its own.
_CONTROLLERS = ("Deployment", "Lease")
_NOT_ACCELERATORS = ("kubernetes.io/", "hugepages-")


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
    # Held by jobs that do not run.
    idle_accelerators: float


@dataclass(frozen=True)
class Incidents:
    worst: list[Incident]
    total: int
    # How many of the total are a job's own, and harm no other. They come last.
    own: int


@dataclass(slots=True)
class _Fault:
    """An incident that has not been put in words, since there may be thousands and few are shown."""

    trouble: Trouble
    attention: Attention
    since: float | None
    about: Finding | tuple[View, Job, GroupKey]
    idle: int = 0
    # By namespace.
    victims: Counter[str] = field(default_factory=Counter)

    @property
    def is_own(self) -> bool:
        return not (self.idle or isinstance(self.about, Finding))

    def rank(self) -> tuple[object, ...]:
        policy = TROUBLES[self.trouble]
        # A stopped queue holds up jobs on purpose.
        victims = 0 if self.attention is Attention.PAUSED else self.victims.total()
        harm = (not policy.stops_the_cluster, -victims, -self.idle, self.is_own)
        return *harm, _SEVERITY_RANK[policy.severity], ATTENTION_RANK[self.attention], self.since or 0


def find_incidents(
    views: Iterable[View],
    findings: Iterable[Finding],
    now: float,
    namespace: str | None,
    limit: int | None,
    about: Sequence[Job],
) -> Incidents:
    """With a namespace, those that lie in it or hold up its jobs, and those of the cluster as a whole.

    With `about`, only those that have one of these jobs as their subject or a victim.
    """
    shared = [_shared(finding) for finding in findings if not finding.premature]
    roots = {(fault.trouble, _subject(fault)): fault for fault in shared}
    of_the_cluster = {_subject(fault) for fault in shared if _is_of_the_cluster(fault)}
    own: list[_Fault] = []
    asked = {Subject(job.kind, job.namespace, job.name) for job in about}
    for view in views:
        for key, group in view.groups():
            if (key.attention is Attention.NONE and not key.detail) or key.variant:
                continue
            if root := view.root(key):
                if (root.trouble, root.subject) not in roots:
                    shared.append(roots.setdefault((root.trouble, root.subject), _shared(root)))
                fault = roots[root.trouble, root.subject]
                fault.victims[key.namespace] += len(group.jobs)
                asked |= {root.subject for job in about if job.key is group.key}
                fault.idle += _idle(key, group.requests.items())
            elif namespace in (None, key.namespace):
                own += _own_faults(view, key, group.jobs, now)

    def concerns_us(fault: _Fault) -> bool:
        subject = _subject(fault)
        return namespace in (None, subject.namespace, *fault.victims) or subject in of_the_cluster

    shared = list(filter(concerns_us, shared))
    subjects = set(map(_subject, shared))
    faults = [f for f in shared if not (isinstance(f.about, Finding) and f.about.part_of in subjects)]
    faults += (fault for fault in own if _subject(fault) not in subjects)
    if about:
        faults = [fault for fault in faults if _subject(fault) in asked]
    worst = heapq.nsmallest(len(faults) if limit is None else limit, faults, key=_Fault.rank)
    return Incidents(list(map(_in_words, worst)), len(faults), sum(fault.is_own for fault in faults))


def _shared(finding: Finding) -> _Fault:
    return _Fault(finding.trouble, finding.attention, finding.since, finding)


def _is_of_the_cluster(fault: _Fault) -> bool:
    subject = _subject(fault)
    return not subject.namespace or subject.kind in _CONTROLLERS


def _own_faults(view: View, key: GroupKey, jobs: list[Job], now: float) -> Iterator[_Fault]:
    for job in jobs:
        # Most jobs merely wait, and the last review has said so.
        if view.index.reviewed and not (job.clocks and _worst_that_lasted(job.clocks, now)):
            continue
        clocks = current_troubles(view, job, key, now)
        if trouble := _worst_that_lasted(clocks, now):
            yield _Fault(trouble, key.attention, clocks[trouble], (view, job, key), _idle(key, job.requests))


def _worst_that_lasted(clocks: dict[Trouble, float], now: float) -> Trouble | None:
    for trouble, since in clocks.items():
        policy = TROUBLES[trouble]
        if not policy.transient or now - since >= policy.duration:
            return trouble
    return None


def _idle(key: GroupKey, requests: Iterable[tuple[str, int]]) -> int:
    if key.phase not in HOLDING_QUOTA:
        return 0
    return sum(amount for name, amount in requests if "/" in name and not name.startswith(_NOT_ACCELERATORS))


def _subject(fault: _Fault) -> Subject:
    if isinstance(fault.about, Finding):
        return fault.about.subject
    _, job, _ = fault.about
    return Subject(job.kind, job.namespace, job.name)


def _in_words(fault: _Fault) -> Incident:
    if isinstance(fault.about, Finding):
        explanation = fault.about.explanation
    else:
        view, job, key = fault.about
        explanation = view.explain(job, key)
    return Incident(
        trouble=fault.trouble.value,
        subject=_subject(fault),
        audience=TROUBLES[fault.trouble].audience.value,
        attention=fault.attention.value,
        summary=explanation.summary,
        advice=explanation.advice,
        commands=explanation.commands,
        since=format_time(fault.since) if fault.since else None,
        affected=fault.victims.total(),
        idle_accelerators=fault.idle / MILLI,
    )
