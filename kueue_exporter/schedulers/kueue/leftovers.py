"""Finished jobs whose Pods still hold accelerators. Kueue has given their quota to others."""

from functools import cached_property

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import FINISHED, Detail
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.observations import PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.nodes.fit_advice import amount_of, listed
from kueue_exporter.nodes.observe.reading import kubectl
from kueue_exporter.nodes.occupants import Occupants
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.schedulers.kueue.observed import links_of

_CLEANS_UP = {"RayJob": "shutdownAfterJobFinishes"} | dict.fromkeys(
    ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"),
    "runPolicy.cleanPodPolicy: Running",
)


class Leftovers:
    def __init__(self, cluster: Cluster, workloads: Objects[Job]) -> None:
        self._cluster, self._workloads = cluster, workloads

    def of(self, job: Job) -> Observation | None:
        if not (pods := self._pods_of(job)):
            return None
        held: dict[str, int] = {}
        for name, amount in (item for pod in pods for item in pod.requests if is_accelerator(item[0])):
            held[name] = held.get(name, 0) + amount
        owner = Subject(job.owner_kind, job.namespace, job.owner_name)
        setting = _CLEANS_UP.get(job.owner_kind)
        return Observation(
            Subject(job.kind, job.namespace, job.name),
            "PodsLeftRunning",
            f"has finished and given its quota back, but {len(pods):,} of its Pods still "
            f"{'holds' if len(pods) == 1 else 'hold'} {listed(amount_of(*each) for each in held.items())}",
            job.diagnosis.since or 0,
            Depth.SERVICE,
            ours=True,
            advice="Its owner must delete the finished job, or those Pods."
            + f" With {setting} that happens by itself." * bool(setting),
            commands=kubectl(owner, "delete {kind} {name}"),
        )

    def in_the_way(self, fault: Fault) -> Observation | None:
        if fault.fit and fault.detail in (Detail.NODES_FULL, Detail.NODES_FRAGMENTED) and self._jobs:
            for pod in self._occupants.on(self._cluster.room.current(fault.fit.nodes), 1).first:
                if any(name in fault.fit.short for name, _ in pod.requests):
                    return self._observed[self._jobs[pod]]
        return None

    def _pods_of(self, job: Job) -> list[Pod]:
        cluster, ended = self._cluster, job.diagnosis.since or 0
        # An elastic job's earlier Workloads have finished too, and their Pods are now another's.
        if not job.diagnosis.outcome or cluster.now - ended < PATIENCE_SECONDS:
            return []
        return [
            pod
            for pod in cluster.pods_of(links_of(job))
            if pod.occupies
            and not (pod.deleted or cluster.is_admitted(pod))
            and pod.created <= ended
            and any(is_accelerator(name) and amount for name, amount in pod.requests)
        ]

    @cached_property
    def _jobs(self) -> dict[Pod, Job]:
        finished = (job for job in self._workloads.records() if job.diagnosis.phase is FINISHED)
        return {pod: job for job in finished for pod in self._pods_of(job)}

    @cached_property
    def _observed(self) -> dict[Job, Observation | None]:
        return {job: self.of(job) for job in set(self._jobs.values())}

    @cached_property
    def _occupants(self) -> Occupants:
        return Occupants(
            self._cluster.room.nodes, sorted(self._jobs, key=lambda pod: (pod.namespace, pod.name))
        )
