"""The incidents that the change would cause or end."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from kueue_exporter.base.text import some_of
from kueue_exporter.engine.incidents import Incident, OwnFault, subject_of
from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import PENDING, Attention, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Subject
from kueue_exporter.model.job import FlavorResource
from kueue_exporter.model.verdicts import Group
from kueue_exporter.schedulers.kueue.queues.cohorts import CohortTrees
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.what_if.plan.change import (
    CLUSTER_QUEUE,
    COHORT,
    KAI_QUEUE,
    KAIWO_CONFIG,
    KINDS,
    LOCAL_QUEUE,
    named,
)
from kueue_exporter.what_if.plan.kai import ceilings_in
from kueue_exporter.what_if.plan.obstacles import selects

_ADMITS_NOTHING = frozenset(
    {
        Trouble.BROKEN,
        Trouble.BLOCKED,
        Trouble.QUEUE_STOPPED,
        Trouble.KAI_QUEUE_ORPHANED,
        Trouble.KAI_SCHEDULER_DOWN,
        Trouble.KAIWO_FAILED,
    }
)
# What makes an incident the same before and after.
_Identity = tuple[Trouble, Subject, str]
Faults = dict[_Identity, Incident]


def faults_of_queues(result: Result, sees_cohorts: bool) -> Faults:
    """Without `sees_cohorts`, a ClusterQueue may have lenders that are not among those given."""
    found = [*result.incidents.found, *(part for _, part in result.incidents.parts)]
    faults = {
        _identity(incident): incident
        for incident in found
        if not isinstance(incident.about, OwnFault)
        and (incident.subject.kind in KINDS or incident.trouble in _ADMITS_NOTHING)
    }
    for incident in _active_yet_closed(result, sees_cohorts):
        faults.setdefault(_identity(incident), incident)
    return faults


def only_in(these: Faults, *others: Faults) -> list[Incident]:
    found = [each for identity, each in these.items() if not any(identity in other for other in others)]
    subjects = {each.subject for each in found}
    return [
        each for each in found if not (isinstance(each.about, Finding) and each.about.part_of in subjects)
    ]


def closes_a_queue(caused: list[Incident], before: Faults) -> bool:
    """One that admitted nothing before, for whatever reason, is no worse off."""
    closed = {_closed(each) for each in before.values() if each.trouble in _ADMITS_NOTHING}
    return any(each.trouble in _ADMITS_NOTHING and _closed(each) not in closed for each in caused)


def _closed(incident: Incident) -> object:
    if incident.trouble is Trouble.BLOCKED and incident.held_up:
        return named(CLUSTER_QUEUE, next(iter(incident.held_up)).cluster_queue)
    return _identity(incident) if incident.subject.kind == KAIWO_CONFIG else incident.subject


def faults_of_jobs(result: Result, jobs: Collection[Subject]) -> Iterator[Incident]:
    """Their own. A long wait is none."""
    for incident in result.incidents.found if jobs else ():
        if isinstance(incident.about, OwnFault) and incident.attention is not Attention.WAITING:
            yield from (incident.of_one(job) for job in incident.alike if subject_of(job) in jobs)


def _identity(incident: Incident) -> _Identity:
    # One config has a finding for each of its faults.
    about, several = incident.about, incident.subject.kind == KAIWO_CONFIG
    words = about.explanation.summary if several and isinstance(about, Finding) else ""
    return incident.trouble, incident.subject, words


def _active_yet_closed(result: Result, sees_cohorts: bool) -> Iterator[Incident]:
    """The exporter reports these only once jobs wait in them."""
    kueue, queues = result.kueue, result.kueue.queues
    waiting: defaultdict[Subject, list[Group]] = defaultdict(list)
    for verdict, group in kueue.groups.items():
        if verdict.phase is PENDING:
            waiting[named(CLUSTER_QUEUE, verdict.cluster_queue)].append(group)
            waiting[Subject(LOCAL_QUEUE, verdict.namespace, verdict.local_queue)].append(group)

    def broken(subject: Subject, summary: str, advice: str) -> Incident:
        finding = Finding(Trouble.BROKEN, subject, Explanation(summary, advice))
        incident = Incident(finding.trouble, finding.attention, None, finding, victims=Counter())
        for group in waiting[subject]:
            incident.held_up[group.verdict] = list(group.jobs)
            incident.victims[group.verdict.namespace] += len(group.jobs)
        return incident

    for queue in queues.cluster.records():
        if queue.namespace_selector is None:
            yield broken(
                named(CLUSTER_QUEUE, queue.name),
                "It has no namespaceSelector, so it is Active and admits nothing.",
                "Set namespaceSelector: {} to admit from every namespace.",
            )
        elif (sees_cohorts or not queue.cohort) and _has_no_quota(kueue, queue):
            yield broken(
                named(CLUSTER_QUEUE, queue.name),
                "It has no quota and none to borrow, so it admits nothing that asks for a resource.",
                "Give it a nominalQuota, or a cohort that lends its flavors.",
            )
    for local in queues.local.records():
        selector = found.namespace_selector if (found := queues.cluster.get(local.cluster_queue)) else None
        labels = queues.namespace_labels.get(local.namespace)
        if selector and selects(selector, local.namespace, labels) is False:
            yield broken(
                Subject(LOCAL_QUEUE, local.namespace, local.name),
                f"ClusterQueue {local.cluster_queue} does not select its namespace, so it admits nothing.",
                "Label the namespace, or change the ClusterQueue's namespaceSelector.",
            )
    trees = CohortTrees((), queues.cohorts.records(), complete=False)
    for cycle in {trees.cycle_above(cohort.name) for cohort in queues.cohorts.records()} - {()}:
        yield broken(
            named(COHORT, cycle[0]),
            "The parents of these Cohorts form a cycle, which stops all admission under it: "
            f"{some_of(cycle)}.",
            "Remove or correct the parent of one of them.",
        )
    for name, ceilings in ceilings_in(result.kai.tree).items() if result.kai else ():
        if [ceiling.amount for ceiling in ceilings.values()] == [0, 0, 0]:
            yield broken(
                named(KAI_QUEUE, name),
                "Its limits, or those of a Queue above it, are all 0, so nothing can run in it.",
                "Set the limits. One that is left out is 0, and -1 is unlimited.",
            )


def _has_no_quota(kueue: KueueResult, queue: ClusterQueue) -> bool:
    node = kueue.usage.node(queue.name)
    if node is None or kueue.objects.config.ignores_undeclared_resources:
        return False
    return not any(node.most(FlavorResource(quota.flavor, quota.resource)) for quota in queue.quotas)
