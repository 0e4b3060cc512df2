"""What to read of a cluster for the answer about one NAME."""

from collections.abc import Callable
from functools import partial

from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.wants import may_have_related_trouble, wants_for
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.parts import Part, Plan
from kueue_exporter.model.codes import Attention, Detail
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.nodes.links import link
from kueue_exporter.nodes.unwatched import Want
from kueue_exporter.one_job.pods import by_owner, pods_of
from kueue_exporter.one_job.workloads import OneJob
from kueue_exporter.present.incidents import incidents_about
from kueue_exporter.present.lookup import look_up
from kueue_exporter.present.queries import Target, find_target
from kueue_exporter.schedulers.kai.sources import KaiStores

# An incident about one of these harms only jobs that share its ClusterQueue or its namespace.
_WITHIN_A_QUEUE = (WORKLOAD, "LocalQueue", "ClusterQueue")
# Their words say which of the Pods in the way belong to no job.
_CROWDED = (Detail.NODES_FULL, Detail.NODES_FRAGMENTED)
_ABOUT_GPU_USE = (Detail.GPUS_IDLE, Detail.QUOTA_IN_USE, Detail.QUOTA_LENT, Detail.OVERTAKEN)
# Where the Pods are that hold a GPU for those that share it.
_KAI_RESERVATIONS = "kai-resource-reservation"


def plan_for(
    evaluator: Evaluator, reader: PartReader, target: Target, namespace: str | None, with_incidents: bool
) -> Plan:
    workloads, kai = OneJob(evaluator, reader.uids), evaluator.stores.kai
    yield from workloads.find(target, namespace)
    if kai:
        yield [Part(kai.pod_groups, namespace or "", target.name if target.job_kind else "")]
        yield from _for_pod_groups(evaluator, kai, partial(_found, evaluator, POD_GROUP, target, namespace))
    yield from workloads.explain(_found(evaluator, WORKLOAD, target, namespace), with_incidents)
    if _reaches_further(evaluator.result(), target, namespace, with_incidents):
        while unread := reader.unread(evaluator.stores.wanted()):
            yield unread


def wants_about(target: Target, namespace: str | None, result: Result) -> list[Want]:
    jobs, unqueued = look_up(result, target, namespace)
    stuck = (
        job for job in jobs if may_have_related_trouble(job.kind, result.of_kind(job.kind).verdict_of(job))
    )
    evicted = (job.namespace for job in jobs if job.diagnosis.disruption and not job.diagnosis.outcome)
    return wants_for(result, stuck, [*(row.namespace for row in unqueued), *evicted])


def _found(evaluator: Evaluator, kind: str, target: Target, namespace: str | None) -> list[Job]:
    return find_target(evaluator.result().of_kind(kind), target, namespace)


def _for_pod_groups(evaluator: Evaluator, kai: KaiStores, found: Callable[[], list[Job]]) -> Plan:
    """For one that waits, the others give its queue position and its holders."""
    cluster = evaluator.stores.cluster
    yield from pods_of(
        evaluator, found(), lambda job: [link(job.namespace, POD_GROUP, job.name)], partial(by_owner, cluster)
    )
    jobs, scheduler = found(), evaluator.result().of_kind(POD_GROUP)
    if all(scheduler.verdict_of(job).attention is Attention.NONE for job in jobs):
        return
    # Whether a scheduler is down shows in the PodGroups that it has not looked at.
    of_the_cluster = [Part(cluster.nodes), Part(cluster.priority_classes)] if cluster.is_read else []
    yield [Part(kai.pod_groups), *of_the_cluster]
    if cluster.is_read:
        yield [Part(store, _KAI_RESERVATIONS) for store in (cluster.pods, cluster.events)]
    while unread := [store for store in kai.wanted() if not (store.attempted or store in cluster.wanted())]:
        yield [Part(store) for store in unread]


def _reaches_further(result: Result, target: Target, namespace: str | None, with_incidents: bool) -> bool:
    jobs = look_up(result, target, namespace).jobs
    # Those that hold its quota, or wait for it, can be in any namespace.
    details = {result.of_kind(job.kind).verdict_of(job).detail for job in jobs}
    if result.gpu_use and not details.isdisjoint(_ABOUT_GPU_USE):
        return True
    for incident in incidents_about(result, jobs) if with_incidents else ():
        subject = incident.subject
        if subject.kind not in (*_WITHIN_A_QUEUE, POD_GROUP):
            return True
        if subject.kind == WORKLOAD and (job := result.kueue.get(subject.name, subject.namespace or "")):
            jobs.append(job)
    return any(result.of_kind(job.kind).verdict_of(job).detail in _CROWDED for job in jobs)
