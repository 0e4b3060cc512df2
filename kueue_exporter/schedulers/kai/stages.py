"""The stages of an evaluation for KAI's PodGroups."""

from collections.abc import Collection, Container, Iterator
from functools import partial

from msgspec.structs import replace

from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import ADMITTED, PENDING, Attention, Cause, Code, Detail
from kueue_exporter.model.findings import Finding
from kueue_exporter.model.job import Job
from kueue_exporter.model.observations import PATIENCE_SECONDS
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.job_uses import mark_idle, measure_jobs
from kueue_exporter.schedulers.kai import advice
from kueue_exporter.schedulers.kai.behind_idle import find_waiters
from kueue_exporter.schedulers.kai.config import DEFAULT_POOL_LABEL, RECONCILED_NAME
from kueue_exporter.schedulers.kai.pods import PodGroupPods, pod_links
from kueue_exporter.schedulers.kai.queues import QueueProblem, QueueTree
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.schedulers.kai.shards import Shards
from kueue_exporter.schedulers.kai.sources import KaiObjects


def judge_pod_groups(
    objects: KaiObjects,
    cluster: Cluster,
    workloads: SourceHealth,
    readings: Readings | None,
    bugs: Bugs,
    now: float,
) -> KaiResult:
    """`workloads` are Kueue's, which may queue a job before KAI schedules it."""
    config = objects.configs.get(RECONCILED_NAME)
    shards = Shards(objects.shards, config, objects.schedulers)
    tree = QueueTree(objects.queues, config.pool_label if config else DEFAULT_POOL_LABEL, shards.flat_pools())
    pods = PodGroupPods(objects.pod_groups, cluster, workloads, bugs)
    verdicts = Verdicts.of(pods.pod_groups, _first_verdict, bugs)
    outages = dict(_outages(objects, shards, tree, verdicts.groups))
    verdicts = verdicts.revised(_waits, partial(_among_its_queues, tree, outages))
    verdicts = verdicts.revised(_is_undecided, partial(_if_unserved, tree, shards, now))
    uses = measure_jobs(verdicts, cluster, pod_links, readings)
    waiters = find_waiters(verdicts, uses, tree, pods.faults)
    verdicts = mark_idle(verdicts, uses, waiters)
    return KaiResult(verdicts, objects, tree, shards, pods, outages, uses, waiters, now)


def _first_verdict(job: Job) -> Verdict:
    own, pods = job.diagnosis, job.diagnosis.from_pods
    cause = Cause.PODS_NOT_READY if own.pods_not_ready else None
    attention, detail = (pods and pods.attention) or own.attention, pods.detail if pods else None
    where = job.namespace, "", job.cluster_queue
    return Verdict(*where, own.phase, own.code, cause, attention, detail, has_workload=own.has_workload)


def _outages(
    objects: KaiObjects, shards: Shards, tree: QueueTree, verdicts: Collection[Verdict]
) -> Iterator[tuple[str, Finding]]:
    """Of the schedulers, with their node pools."""
    cycles = {queue for queue, cause in tree.breaks.items() if cause.problem is QueueProblem.PARENT_CYCLE}
    in_use = {
        each.cluster_queue
        for each in verdicts
        if each.phase is ADMITTED or each.attention is not Attention.NONE
    }
    for queue in sorted(cycles & in_use):
        pool, sources = tree.pool_of(queue), (objects.queues, objects.pod_groups)
        yield pool, advice.describe_hang(tree.breaks[queue], shards.name_for(pool), sources)
    undecided = [each.code is Code.NO_DECISION for each in verdicts if each.attention is Attention.WAITING]
    for outage in shards.outages(undecided):
        yield outage.shard.pool, advice.describe_outage(outage, objects.configs)


def _waits(verdict: Verdict) -> bool:
    return verdict.phase is PENDING and verdict.attention is not Attention.NONE


def _is_undecided(verdict: Verdict) -> bool:
    waits = verdict.code is Code.NO_DECISION and verdict.attention is Attention.WAITING
    return waits and not (verdict.detail or verdict.has_workload)


def _if_unserved(tree: QueueTree, shards: Shards, now: float, job: Job, verdict: Verdict) -> Verdict:
    overdue = now - (job.diagnosis.since or now) >= PATIENCE_SECONDS
    pool = tree.pool_of(verdict.cluster_queue)
    unserved = overdue and (pool or not shards.serves(pool))
    return replace(verdict, attention=Attention.UNKNOWN if unserved else verdict.attention, overdue=overdue)


def _among_its_queues(tree: QueueTree, outages: Container[str], _: Job, verdict: Verdict) -> Verdict:
    queue = verdict.cluster_queue
    if tree.children(queue):
        return replace(verdict, detail=Detail.QUEUE_NOT_LEAF, attention=Attention.ACTION_NEEDED)
    if verdict.code is Code.CLUSTER_QUEUE_MISSING and tree.is_ignored(queue):
        return replace(verdict, detail=Detail.QUEUE_WITHOUT_PARENT)
    if verdict.attention is Attention.WAITING and tree.pool_of(queue) in outages:
        return replace(verdict, detail=Detail.CONTROLLER_DOWN)
    return verdict
