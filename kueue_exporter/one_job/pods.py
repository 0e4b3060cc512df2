"""What to read of Pods, Nodes, Events and Jobs to tell whether, and why not, a few jobs run."""

from collections.abc import Callable, Collection, Sequence

from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.parts import Part, Plan, in_namespaces
from kueue_exporter.model.codes import Attention
from kueue_exporter.model.job import Job
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.observe.pods import fails_on_the_node
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.sources import ClusterStores

# Past this, one list costs the server less than a request for each.
_MOST_BY_NAME = 8


def by_owner(cluster: ClusterStores, job: Job) -> Part:
    label = JOB_KINDS[job.owner_kind].pod_label if job.owner_kind in JOB_KINDS else ""
    return Part(cluster.pods, job.namespace, label=(label, job.owner_name) if label else None)


def owners_of(cluster: ClusterStores, jobs: Sequence[Job]) -> list[Part]:
    """Those that the daemon would watch. One may have ended while its Pods run, or say why it failed."""
    return [
        Part(store, job.namespace, job.owner_name if len(jobs) <= _MOST_BY_NAME else "")
        for job in jobs
        if cluster.is_read and (store := cluster.other_jobs.get(job.owner_kind))
    ]


def pods_of(
    evaluator: Evaluator,
    jobs: Sequence[Job],
    links: Callable[[Job], Sequence[Link]],
    likely_place: Callable[[Job], Part],
) -> Plan:
    """A job whose Pods are all in the likely place, and run, needs no more than their Nodes."""
    cluster = evaluator.stores.cluster
    if not (jobs and cluster.is_read):
        return
    few = len(jobs) <= _MOST_BY_NAME
    yield [*map(likely_place, jobs)] if few else in_namespaces(cluster.pods, (job.namespace for job in jobs))
    yield owners_of(cluster, jobs)
    joined = evaluator.result().kueue.cluster
    short = [job for job in jobs if not _all_run(job, list(joined.pods_of(links(job))))]
    namespaces = [job.namespace for job in short]
    owners = [Part(cluster.jobs, job.namespace, job.owner_name) for job in short if job.owner_kind == "Job"]
    yield [
        *in_namespaces(cluster.pods, namespaces),
        # The Events of Nodes are in "default".
        *in_namespaces(cluster.events, namespaces and [*namespaces, "default"]),
        *(owners if len(owners) <= _MOST_BY_NAME else in_namespaces(cluster.jobs, namespaces)),
    ]
    joined = evaluator.result().kueue.cluster
    pods = [pod for job in jobs for pod in joined.pods_of(links(job))]
    if any(pod.unbound and (pod.unbound.refusal or pod.stage is Stage.UNSCHEDULABLE) for pod in pods):
        # Any Pod may be in its way, and any Event the sign of an autoscaler.
        yield [
            Part(each) for each in (cluster.pods, cluster.nodes, cluster.events, cluster.autoscaler_status)
        ]
        return
    if any(_may_lack_a_service(evaluator.result(), job, joined.pods_of(links(job))) for job in short):
        yield [Part(cluster.pods)]
    if len(nodes := {pod.node for pod in pods if pod.node}) <= _MOST_BY_NAME:
        yield [Part(cluster.nodes, name=name) for name in nodes]
    else:
        yield [Part(cluster.nodes)]


def _may_lack_a_service(result: Result, job: Job, pods: Collection[Pod]) -> bool:
    """The cause may be a Pod of any namespace: an operator, a webhook, or a plugin on its node."""
    scheduler = result.of_kind(job.kind)
    now = scheduler.get(job.name, job.namespace)
    stuck = now and scheduler.verdict_of(now).attention in (Attention.ACTION_NEEDED, Attention.UNKNOWN)
    too_few = job.admission is not None and len(pods) < job.admission.pods
    return bool(stuck) and (too_few or any(map(fails_on_the_node, pods)))


def _all_run(job: Job, pods: list[Pod]) -> bool:
    running = sum(pod.stage is Stage.RUNNING and not pod.deleted for pod in pods)
    return job.admission is not None and running >= job.admission.pods
