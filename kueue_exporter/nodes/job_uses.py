"""The stage that joins the readings of each Pod's GPUs to its job."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Code, Detail
from kueue_exporter.model.job import Amounts, Job
from kueue_exporter.model.job_use import JobUse, Waiters, waiting_since
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.pods import Pod, Stage

# A Pod that asks for one of these has only a share of a GPU, whose series tell of the whole.
_SHARES = (".shared", "/gpumem", "/gpumem-percentage", "/gpucores", "/vgpu-number")


def measure_jobs(
    verdicts: Verdicts,
    cluster: Cluster,
    links_of: Callable[[Job], Iterable[Link]],
    readings: Readings | None,
    earlier: Mapping[Job, JobUse] | None = None,
) -> dict[Job, JobUse]:
    """Of the running jobs that have any GPU measured.

    `earlier` came of the same readings. A job that was wholly at work then is not looked at again.
    """
    uses: dict[Job, JobUse] = {}
    if not (readings and readings.pods):
        return uses
    # Most Pods ask for the same as many others.
    gpus_in = cache(_gpus_in)
    for verdict, jobs in verdicts.groups.items():
        for job in jobs if _runs(verdict) and cluster.pods.is_current(verdict.namespace) else ():
            use = earlier.get(job) if earlier else None
            if use and use.utilization and not use.idle and use.measured == use.held:
                uses[job] = use
                continue
            try:
                if use := _use_of(job, cluster.pods_of(links_of(job)), readings, gpus_in):
                    uses[job] = use
            except Exception as error:
                verdicts.bugs.add(verdicts.jobs, job, error)
    return uses


def mark_idle(verdicts: Verdicts, uses: Mapping[Job, JobUse], behind: Mapping[Job, Waiters]) -> Verdicts:
    def judge(job: Job, verdict: Verdict) -> Verdict:
        use = uses.get(job)
        if use is None or use.idle_since is None:
            return verdict
        waiters = behind.get(job)
        since = max(int(use.idle_since), waiting_since(waiters.first[0])) if waiters else 0
        return replace(verdict, detail=Detail.GPUS_IDLE, awaited_since=since)

    namespaces = {job.namespace for job, use in uses.items() if use.idle}
    if not namespaces:
        return verdicts
    return verdicts.revised(lambda v: v.namespace in namespaces and _runs(v) and not v.detail, judge)


def _runs(verdict: Verdict) -> bool:
    pods_run = verdict.cause is None or verdict.detail is Detail.READINESS_MISCOUNTED
    return verdict.code is Code.ADMITTED and pods_run and not verdict.variant


class _Gpus(NamedTuple):
    """What a Pod or a job asks for."""

    total: int
    # Empty unless it is one resource, and whole devices.
    resource: str


def _use_of(
    job: Job, pods: Collection[Pod], readings: Readings, gpus_in: Callable[[Amounts], _Gpus]
) -> JobUse | None:
    holding, held, started = [], 0, 0
    for pod in pods:
        if (asked := gpus_in(pod.requests)).total and not pod.ended:
            holding.append((pod, asked))
            held += asked.total
    if not held:
        # With DRA only the job's quota says what its Pods have.
        asked = gpus_in(job.requests)
        holding, held = [(pod, asked) for pod in pods if not pod.ended], asked.total
    if held % MILLI or not held:
        return None
    # The first Pods of a gang do nothing until the last has started.
    for pod, _ in holding:
        started = max(started, pod.since, pod.created)
    busy: dict[str, int] = {}
    idle: dict[str, int] = {}
    measured, work, since, nodes = 0, 0.0, 0.0, []
    for pod, (amount, resource) in holding:
        use = readings.of(pod.namespace, pod.name, started)
        if not (use and use.devices and resource and pod.stage is Stage.RUNNING) or pod.deleted:
            continue
        devices = min(use.devices * MILLI, amount, held - measured)
        unused = max(devices - (use.devices - use.idle) * MILLI, 0) if use.idle else 0
        measured += devices
        work += devices * use.utilization
        if use.utilization:
            busy[resource] = busy.get(resource, 0) + devices - unused
        if unused and use.idle_since is not None and not pod.may_idle:
            idle[resource] = idle.get(resource, 0) + unused
            since = max(since, use.idle_since)
            nodes.append(pod.node)
    if not measured:
        return None
    amounts = tuple(busy.items()), tuple(idle.items())
    return JobUse(held, measured, *amounts, since if idle else None, work / measured, tuple(nodes))


def _gpus_in(requests: Amounts) -> _Gpus:
    asked = {name: amount for name, amount in requests if amount and is_accelerator(name)}
    whole = len(asked) == 1 and not any(name.endswith(_SHARES) for name, _ in requests)
    return _Gpus(sum(asked.values()), min(asked) if whole else "")
