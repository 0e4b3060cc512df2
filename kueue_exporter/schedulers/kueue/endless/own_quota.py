"""Workloads that wait for quota which their own owner holds, and keeps until they have run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.codes import Attention, Code, Detail
from kueue_exporter.model.job import Ask, Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.schedulers.kueue.owners import SERVING, Owner, owner_of
from kueue_exporter.schedulers.kueue.pods import pod_links
from kueue_exporter.schedulers.kueue.queues.assignment import Shortage, find_shortage
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota

# How long nothing must have moved. A rollout that has begun gets Kubernetes' default progress deadline.
_SECONDS_TO_REACT, _SECONDS_TO_PROGRESS = 60, 600
# Each round frees the owners that only waited for those freed in the last.
_MOST_ROUNDS = 10


class Hold(Enum):
    """Why an owner keeps its quota."""

    # Its old Pods stop only once new ones are ready.
    ROLLOUT = auto()
    # Its Pods never end, and it wants more of them.
    REPLICAS = auto()
    # It is a Pod that waits for what it has created, as a Spark driver does.
    PARENT = auto()


class Deadlock(NamedTuple):
    owner: Owner
    hold: Hold
    # What it lacks once every job that can end has ended, and how much of that its owner holds.
    shortage: Shortage
    held: int
    # All who keep that quota, its own owner included.
    keepers: Collection[Owner]
    # Only a change to the owners that wait can end it. A service that does not wait may scale down.
    certain: bool
    # The head of its StrictFIFO queue, where that is the one that lacks the quota.
    head: Job | None


@dataclass
class _Family:
    """The Workloads of one owner."""

    pending: dict[Job, Verdict] = field(default_factory=dict)
    holding: list[Job] = field(default_factory=list)
    hold: Hold = Hold.REPLICAS


class OwnQuota:
    def __init__(
        self, verdicts: Verdicts, cluster: Cluster, queues: Queues, order: QueueOrder, usage: QuotaUsage
    ) -> None:
        self._cluster, self._queues, self._order, self._usage = cluster, queues, order, usage
        self.deadlocks: dict[Job, Deadlock] = {}
        trees: defaultdict[str, defaultdict[Owner, _Family]] = defaultdict(lambda: defaultdict(_Family))
        for verdict, jobs in verdicts.groups.items():
            if waits_for_quota(verdict) and verdict.code is not Code.WAITING_FOR_PREEMPTION:
                for job, owner in self._with_owners(jobs):
                    if tree := queues.tree(verdict.cluster_queue):
                        trees[tree[0].name][owner].pending[job] = verdict
        for name, families in trees.items():
            with verdicts.bugs.of(verdicts.jobs, next(iter(next(iter(families.values())).pending))):
                self._search(name, self._at_a_standstill(name, families))

    def revise(self, verdicts: Verdicts) -> Verdicts:
        return verdicts.revised(waits_for_quota, self._judge) if self.deadlocks else verdicts

    def may_be_a_part(self, job: Job) -> bool:
        """Of an owner that has other Workloads. Its Pod need not have been read."""
        return job.owner_kind == "Pod" or any(self._with_owners([job]))

    def _judge(self, job: Job, verdict: Verdict) -> Verdict:
        if (deadlock := self.deadlocks.get(job)) is None:
            return verdict
        attention = Attention.ACTION_NEEDED if deadlock.certain else Attention.UNKNOWN
        return replace(verdict, detail=Detail.QUOTA_HELD_BY_OWNER, attention=attention)

    def _with_owners(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Owner]]:
        """Those of a service or of a Pod. The parts of any other owner end without each other."""
        made_by_pods = self._jobs_made_by_pods
        for job in jobs:
            if job.owner_kind != "Job":
                owner = owner_of(job, self._cluster.pods.get)
                if owner and (owner.kind in SERVING or owner.kind == "Pod"):
                    yield job, owner
            elif made_by_pods and (parent := made_by_pods.get((job.namespace, job.owner_name))):
                yield job, Owner(job.namespace, "Pod", parent)

    @cached_property
    def _jobs_made_by_pods(self) -> dict[tuple[str, str], str]:
        jobs = self._cluster.jobs.records()
        return {
            (job.namespace, job.name): job.owner[1] for job in jobs if job.owner and job.owner[0] == "Pod"
        }

    def _at_a_standstill(self, name: str, families: defaultdict[Owner, _Family]) -> dict[Owner, _Family]:
        """Those that hold quota in this tree, and will not release it as things are."""
        holders = [job for queue in self._queues.tree(name) for job in self._usage.holding(queue.name)]
        for job, owner in self._with_owners(holders):
            families[owner].holding.append(job)
        by_link = {link: job for job in holders for link in pod_links(job)}
        found, counted = (
            {},
            {job for owner in families if owner.kind != "Pod" for job in families[owner].holding},
        )
        for owner, family in families.items():
            if owner.kind == "Pod":
                parent = self._cluster.pods.get(owner.name, owner.namespace)
                own = (
                    {by_link[link] for link in parent.links if link in by_link} - counted if parent else set()
                )
                # With even one of its executors running, a driver gets its work done.
                family.hold, family.holding = Hold.PARENT, [] if family.holding else list(own)
                counted |= own
            elif owner.kind == "Deployment" and family.pending and len(self._revisions(family)) > 1:
                family.hold = Hold.ROLLOUT
            if family.holding and self._has_settled(owner, family):
                found[owner] = family
        return found

    def _pods(self, job: Job) -> Collection[Pod]:
        return self._cluster.pods_of(pod_links(job))

    def _revisions(self, family: _Family, pending: bool = True) -> set[str]:
        """Its ReplicaSets: of the Pods that hold quota, with or without those that wait."""
        jobs = (*family.holding, *(family.pending if pending else ()))
        pods = (self._cluster.pods.get(job.owner_name, job.namespace) for job in jobs)
        return {pod.owner_name for pod in pods if pod}

    def _has_settled(self, owner: Owner, family: _Family) -> bool:
        """While a Pod stops or gets ready, quota is about to be free or a rollout about to go on."""
        pods = [pod for job in family.holding for pod in self._pods(job)]
        if not (pods and self._cluster.pods.is_current(owner.namespace)):
            return False
        if any(job.diagnosis.evicting or job.diagnosis.deleting or job.time_limit for job in family.holding):
            return False
        if any(pod.deleted or pod.stage is not Stage.RUNNING for pod in pods):
            return False
        first_wait = min((job.diagnosis.since or job.queued_since for job in family.pending), default=0)
        under_way = owner.kind == "LeaderWorkerSet" or (
            family.hold is Hold.ROLLOUT and len(self._revisions(family, pending=False)) > 1
        )
        quiet = self._cluster.now - max(first_wait, *(pod.since for pod in pods))
        return not family.pending or quiet >= (_SECONDS_TO_PROGRESS if under_way else _SECONDS_TO_REACT)

    def _search(self, name: str, families: dict[Owner, _Family]) -> None:
        waiting = {owner: family for owner, family in families.items() if family.pending}
        if waiting:
            found = self._deadlocks(name, families, certain=False)
            self.deadlocks |= found | (self._deadlocks(name, waiting, certain=True) if found else {})

    def _deadlocks(self, name: str, families: dict[Owner, _Family], certain: bool) -> dict[Job, Deadlock]:
        """Lets every other job end, then every owner that this lets go on, until none is left."""
        for _ in range(_MOST_ROUNDS):
            found = self._left_waiting(name, families, certain)
            freed = {
                owner
                for owner, family in families.items()
                if family.hold is not Hold.REPLICAS and not found.keys() >= family.pending.keys()
            }
            if not freed:
                return {job: deadlock for job, deadlock in found.items() if deadlock.held}
            families = {owner: family for owner, family in families.items() if owner not in freed}
        return {}

    def _left_waiting(self, name: str, families: dict[Owner, _Family], certain: bool) -> dict[Job, Deadlock]:
        """With no quota in use but theirs."""
        nodes, queues = self._queues.quota_nodes(name), {each.name: each for each in self._queues.tree(name)}
        kept: defaultdict[tuple[str, str], dict[Owner, int]] = defaultdict(dict)
        for owner, family in families.items():
            for job in family.holding:
                nodes[job.cluster_queue].take(usage := usage_of(job, queues[job.cluster_queue]))
                for where, amount in usage:
                    kept[where][owner] = kept[where].get(owner, 0) + amount

        @cache
        def lacks(queue: str, ask: Ask) -> Shortage | None:
            return find_shortage(nodes[queue], self._usage.demands(queue)(ask))

        found = {}
        for owner, family in families.items():
            for job, verdict in family.pending.items():
                own = lacks(verdict.cluster_queue, job.ask)
                first = self._order.heads.get(verdict.cluster_queue)
                head = first.job if first and not own else None
                if shortage := lacks(verdict.cluster_queue, head.ask) if head else own:
                    keepers, sure = kept[shortage.where], certain and family.hold is not Hold.REPLICAS
                    held = keepers.get(owner, 0)
                    found[job] = Deadlock(owner, family.hold, shortage, held, keepers, sure, head)
        return found
