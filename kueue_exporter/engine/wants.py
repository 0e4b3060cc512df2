"""Which of the objects that no watch holds would tell more about the jobs in trouble."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from kueue_exporter.engine.result import Result
from kueue_exporter.model.codes import HOLDING_QUOTA, Attention, Code, Phase
from kueue_exporter.model.job import POD_GROUP, Job
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.links import link
from kueue_exporter.nodes.pods import Stage
from kueue_exporter.nodes.related import Owner
from kueue_exporter.nodes.unwatched import NEVER_RELATED, Want
from kueue_exporter.schedulers.kueue.pods import pod_links

MOST_WANTS = 200
_MOST_JOBS, _PODS_OF_A_JOB, _DEEPEST_OWNER = 1000, 5, 10
# Until then a start is only a start, which every healthy job has.
_SLOW_START_SECONDS = 600
_SECONDS_PAST_GRACE = 30
_WORST_FIRST = (Attention.ACTION_NEEDED, Attention.UNKNOWN, Attention.WAITING)
_CLAIM_GROUPS = {"PersistentVolumeClaim": "v1", "ResourceClaim": "resource.k8s.io/"}


def wants_of(result: Result, namespace: str | None = None) -> list[Want]:
    """Worst first, and none on a healthy cluster."""
    in_trouble = islice(_in_trouble(result, namespace), _MOST_JOBS)
    unqueued = (each.subject.namespace or "" for each in result.kueue.unqueued.overdue)
    # A Pod that will not go is what keeps a deleted namespace, and its waiting jobs, in place.
    overdue, pods = result.now - _SECONDS_PAST_GRACE, result.kueue.cluster.pods.records()
    lingering = (pod.namespace for pod in pods if pod.deleted and pod.marked and pod.grace_ends < overdue)
    suspect = (each for each in chain(unqueued, lingering) if namespace in (None, each))
    return wants_for(result, in_trouble, suspect)


def wants_for(result: Result, jobs: Iterable[Job], namespaces: Iterable[str]) -> list[Want]:
    """`namespaces` are wanted whatever the jobs need."""
    cluster, found = result.kueue.cluster, dict[Want, None]()
    if not cluster.is_read:
        return []
    named = islice(map(_namespace, dict.fromkeys(namespaces)), MOST_WANTS // 4)
    for want in chain(named, *(_of_job(cluster, job) for job in jobs)):
        found[want] = None
        if len(found) == MOST_WANTS:
            break
    return list(found)


def may_have_related_trouble(kind: str, verdict: Verdict) -> bool:
    """Before it has quota, a Workload depends on nothing but its queues."""
    past_the_queue = (
        verdict.phase is not Phase.FINISHED if kind == POD_GROUP else verdict.phase in HOLDING_QUOTA
    )
    # An admission check may have sent it back.
    past_the_queue |= verdict.code is Code.REQUEUE_BACKOFF
    return past_the_queue and verdict.attention in _WORST_FIRST


def _in_trouble(result: Result, namespace: str | None) -> Iterator[Job]:
    for attention in _WORST_FIRST:
        groups = [
            group.by_age
            for scheduler in result.schedulers
            for verdict, group in scheduler.groups.items()
            if verdict.attention is attention
            and namespace in (None, verdict.namespace)
            and may_have_related_trouble(scheduler.kind, verdict)
            # A PodGroup that waits for its turn is healthy, however long that takes.
            and (
                attention is not Attention.WAITING
                or verdict.phase in HOLDING_QUOTA
                or verdict.detail
                or verdict.code is Code.REQUEUE_BACKOFF
            )
        ]
        # By turns, so that one team's many jobs leave room for another's.
        for job in filter(None, chain.from_iterable(zip_longest(*groups))):
            waited = result.now - (job.diagnosis.since or result.now)
            if attention is not Attention.WAITING or waited >= _SLOW_START_SECONDS:
                yield job


def _of_job(cluster: Cluster, job: Job) -> Iterator[Want]:
    namespace = job.namespace
    every = cluster.pods_of(
        [link(namespace, POD_GROUP, job.name)] if job.kind == POD_GROUP else pod_links(job)
    )
    stuck = list(islice((p for p in every if not (p.stage is Stage.RUNNING or p.ended)), _PODS_OF_A_JOB))
    for pod in stuck:
        for kind, name in pod.symptoms.claims if pod.symptoms else ():
            yield Want(_CLAIM_GROUPS[kind], kind, namespace, name)
    if job.diagnosis.checks:
        yield Want("autoscaling.x-k8s.io/", "ProvisioningRequest", namespace)
    if job.kind == POD_GROUP:
        yield from (Want("scheduling.run.ai/", "BindRequest", namespace, p.name) for p in stuck if not p.node)
    if any(pod.stage is Stage.UNSCHEDULABLE for pod in stuck) and cluster.has_autoscaler:
        yield from (Want("karpenter.sh/", "NodePool"), Want("karpenter.sh/", "NodeClaim"))
    for each in (job, *(stuck or islice(every, 1))):
        yield from _owners(
            cluster, namespace, Owner(each.owner_kind, each.owner_name, each.owner_api_version)
        )
    yield from _children(job)
    yield _namespace(namespace)


def _owners(cluster: Cluster, namespace: str, owner: Owner) -> Iterator[Want]:
    """As far up as is known. Each answer shows the next."""
    for _ in range(_DEEPEST_OWNER):
        if not owner.name or owner.kind in NEVER_RELATED:
            return
        watched = cluster.other_jobs.get(owner.kind)
        if not (watched and watched.is_current(namespace) and watched.get(owner.name, namespace)):
            known = JOB_KINDS.get(owner.kind)
            api_version = owner.api_version or (f"{known.resource.group}/" if known else "")
            yield Want(api_version, owner.kind, namespace, owner.name)
        found = cluster.related(namespace, owner.kind, owner.name)
        if not (found and found.owners):
            return
        owner = found.owners[0]


def _children(job: Job) -> Iterator[Want]:
    """Those that no Pod leads to, when they cannot create any."""
    kind, namespace, name = JOB_KINDS.get(job.owner_kind), job.namespace, job.owner_name
    if kind and kind.replicates_jobs:
        yield Want("batch/v1", "Job", namespace, label=f"{kind.pod_label}={name}")
    if job.owner_kind in ("RayJob", "RayService"):
        yield Want("ray.io/", "RayCluster", namespace, label=f"ray.io/originated-from-cr-name={name}")


def _namespace(name: str) -> Want:
    return Want("v1", "Namespace", name=name)
