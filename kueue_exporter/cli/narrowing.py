"""What to read of a cluster for the answer about one NAME."""

from collections.abc import Sequence

from kueue_exporter.cli import wiring
from kueue_exporter.cluster import one_job
from kueue_exporter.cluster.links import link
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.core.codes import Attention, Detail
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.core.queries import Target, find_target
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.parts import Part, Plan

# An incident about one of these harms only jobs that share its ClusterQueue or its namespace.
_WITHIN_A_QUEUE = (WORKLOAD, "LocalQueue", "ClusterQueue")
# Their words say which of the Pods in the way belong to no job.
_CROWDED = (Detail.NODES_FULL, Detail.NODES_FRAGMENTED)


def plan(
    exporter: Exporter, reader: PartReader, target: Target, namespace: str | None, with_incidents: bool
) -> Plan:
    kueue = wiring.kueue_of(exporter)
    workloads = wiring.OneJob(kueue, reader.uids)
    yield from workloads.find(target, namespace)
    if target.job_kind != WORKLOAD:
        store = exporter.view(POD_GROUP).store
        yield [Part(store, namespace or "", target.name if target.job_kind else "")]
        pod_groups = find_target(exporter.view(POD_GROUP), target, namespace)
        yield from _for_pod_groups(exporter, kueue.cluster, pod_groups)
    yield from workloads.explain(find_target(exporter.view(), target, namespace), with_incidents)
    if _reaches_further(exporter, target, namespace, with_incidents):
        while unread := reader.unread(exporter.stores()):
            yield unread


def _for_pod_groups(exporter: Exporter, cluster: Cluster, jobs: Sequence[Job]) -> Plan:
    """KAI has no queue positions, so other PodGroups matter only as fellow victims."""
    yield from one_job.pods_of(
        cluster,
        jobs,
        lambda job: [link(job.namespace, POD_GROUP, job.name)],
        lambda job: one_job.by_owner(cluster, job),
    )
    view = exporter.view(POD_GROUP)
    if all(view.key_of(job).attention is Attention.NONE for job in jobs):
        return
    [kai] = (each for each in exporter.schedulers if view.store in each.stores())
    # Whether a scheduler is down shows in the PodGroups that it has not looked at.
    yield [Part(view.store), *([Part(cluster.nodes)] if cluster.is_read else [])]
    while unread := [store for store in kai.stores() if not (store.attempted or store in cluster.stores())]:
        yield [Part(store) for store in unread]


def _reaches_further(exporter: Exporter, target: Target, namespace: str | None, with_incidents: bool) -> bool:
    found = [(view, job) for view in exporter.views() for job in find_target(view, target, namespace)]
    if with_incidents and found:
        workloads = exporter.view()
        for fault in exporter.faults([namespace] if namespace else None, [job for _, job in found]):
            subject = fault.subject
            if subject.kind not in (*_WITHIN_A_QUEUE, POD_GROUP):
                return True
            if subject.kind == WORKLOAD and (
                job := workloads.store.get(subject.name, subject.namespace or "")
            ):
                found.append((workloads, job))
    return any(view.key_of(job).detail in _CROWDED for view, job in found)
