"""The stage that joins the readings of each Pod's GPUs to its job."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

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
    verdicts: Verdicts, cluster: Cluster, links_of: Callable[[Job], Iterable[Link]], readings: Readings | None
) -> dict[Job, JobUse]:
    """Of the running jobs that have any GPU measured."""
    uses: dict[Job, JobUse] = {}
    if not (readings and readings.pods):
        return uses
    # Most Pods ask for the same as many others.
    accelerators, shares = cache(_accelerators), cache(_shares)
    for verdict, jobs in verdicts.groups.items():
        for job in jobs if _runs(verdict) and cluster.pods.is_current(verdict.namespace) else ():
            try:
                if use := _use_of(job, cluster.pods_of(links_of(job)), readings, accelerators, shares):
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

    return verdicts.revised(lambda each: _runs(each) and not each.detail, judge) if uses else verdicts


def _runs(verdict: Verdict) -> bool:
    pods_run = verdict.cause is None or verdict.detail is Detail.READINESS_MISCOUNTED
    return verdict.code is Code.ADMITTED and pods_run and not verdict.variant


def _use_of(
    job: Job,
    pods: Iterable[Pod],
    readings: Readings,
    accelerators: Callable[[Amounts], Amounts],
    shares: Callable[[Amounts], bool],
) -> JobUse | None:
    live = [pod for pod in pods if not pod.ended]
    asking = [(pod, asked) for pod in live if (asked := accelerators(pod.requests))]
    of_the_job = accelerators(job.requests)
    of_its_pods = [each for _, asked in asking for each in asked]
    held = sum(amount for _, amount in of_its_pods or of_the_job)
    if held % MILLI or not held:
        return None
    # With DRA only the job's quota says what its Pods have.
    holding = asking or [(pod, of_the_job) for pod in live]
    # The first Pods of a gang do nothing until the last has started.
    started = max((max(pod.since, pod.created) for pod, _ in holding), default=0)
    busy: dict[str, int] = {}
    idle: dict[str, int] = {}
    measured, work, since, nodes = 0, 0.0, 0.0, []
    for pod, asked in holding:
        use = readings.of(pod.namespace, pod.name, started)
        runs = pod.stage is Stage.RUNNING and not pod.deleted
        if not (use and use.devices and runs and len(asked) == 1) or shares(pod.requests):
            continue
        [(resource, amount)] = asked
        devices = min(use.devices * MILLI, amount, held - measured)
        unused = max(devices - (use.devices - use.idle) * MILLI, 0)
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


def _accelerators(requests: Amounts) -> Amounts:
    return tuple(each for each in requests if each[1] and is_accelerator(each[0]))


def _shares(requests: Amounts) -> bool:
    return any(name.endswith(_SHARES) for name, _ in requests)
