"""What to read of Kueue for the answer about one NAME to be the one that the whole cluster gives."""

from collections.abc import Collection, Iterable, Sequence

from kueue_exporter.engine.once import Evaluator
from kueue_exporter.kube.informer.parts import Part, Plan, Uids, in_namespaces
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.model.codes import HOLDING_QUOTA, Attention, Cause, Code
from kueue_exporter.model.failure import FAILED
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.postmortems import links_of_job
from kueue_exporter.one_job.pods import by_owner, pods_of
from kueue_exporter.present.queries import Target, find_target
from kueue_exporter.schedulers.kueue.pods import pod_links
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.outdated import NO_FLAVOR_FITS
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import has_no_reason, waits_for_quota
from kueue_exporter.schedulers.kueue.result import KueueResult

_OWNER_UID, _POD_GROUP_NAME = "kueue.x-k8s.io/job-uid", "kueue.x-k8s.io/pod-group-name"


class OneJob:
    def __init__(self, evaluator: Evaluator, uids: Uids) -> None:
        self._evaluator, self._uids = evaluator, uids
        self._stores, self._cluster = evaluator.stores.kueue, evaluator.stores.cluster
        self._workloads = self._stores.workloads
        # The part that holds the Workload of the NAME, where one is narrower than its namespace.
        self.selection: Part | None = None

    @property
    def _kueue(self) -> KueueResult:
        """Of all that has been read so far, so it is another one after each `yield`."""
        return self._evaluator.result().kueue

    def select(self, target: Target, namespace: str) -> Plan:
        """The API selects by name and by label, not by owner. Kueue puts the owner's UID in a label."""
        cluster, name = self._cluster, target.name
        if target.owner_kind is None:
            yield [by_name := Part(self._workloads, namespace, name)]
            self.selection = by_name if target.job_kind or self._workloads.get(name, namespace) else None
        if target.job_kind or not cluster.is_read or self._workloads.installed is False:
            return
        yield [
            Part(store, namespace, name)
            for store in (cluster.jobs, cluster.pods)
            if target.names(store.resource.kind, name)
        ]
        if self.selection:
            return
        pod = cluster.pods.get(name, namespace)
        if pod and pod.owner_kind == "Job":
            yield [Part(cluster.jobs, namespace, pod.owner_name)]
        selections = [*self._owned_by("Job", namespace, name), *(self._selections_for(pod) if pod else ())]
        # An owner of another kind may have the same bare name, and only a list would show it.
        rivals = (
            [Part(self._workloads, namespace, sample=True)] if selections and not target.owner_kind else []
        )
        for selection in selections:
            before = set(self._workloads.names())
            yield [selection]
            if self._workloads.names() != before and find_target(self._kueue, target, namespace):
                self.selection = self.selection or selection
        yield rivals

    def find(self, target: Target, namespace: str | None) -> Plan:
        if namespace:
            yield from self.select(target, namespace)
        if self.selection and not self._is_unqueued(target):
            return
        within = namespace or ""
        yield [Part(self._workloads, within, target.name if target.job_kind else "")]
        if target.job_kind or not self._cluster.is_read:
            return
        yield [Part(store, within, target.name) for store in (self._cluster.jobs, self._cluster.pods)]
        owned = any(target.matches(job) for job in self._workloads.records())
        if not owned or self._is_unqueued(target) or not namespace:
            cluster = self._cluster
            yield [Part(store, within) for store in (cluster.pods, cluster.jobs, cluster.events)]
            yield [Part(cluster.priority_classes), Part(self._stores.priority_classes)]
            if not (owned or any(target.names("Job", job.name) for job in cluster.jobs.records())):
                yield [Part(store, within) for store in cluster.other_jobs.values()]
            if self._is_unqueued(target):
                yield [Part(store) for store in self._stores.config_maps.wanted()]

    def explain(self, jobs: Sequence[Job], with_incidents: bool) -> Plan:
        yield [
            Part(self._stores.local_queues, job.namespace, job.local_queue) for job in jobs if job.local_queue
        ]
        yield [Part(self._stores.checks) for job in jobs if job.diagnosis.checks]
        yield from self._pods_of(jobs)
        kueue = self._kueue
        if not (jobs := [job for job in _again(kueue, jobs) if not _speaks_for_itself(kueue, job)]):
            return
        yield from self.configuration()
        kueue = self._kueue
        verdicts = {job: kueue.verdict_of(job) for job in _again(kueue, jobs)}
        if any(job.preemptor and not kueue.queues.tree(each.cluster_queue) for job, each in verdicts.items()):
            yield [Part(self._workloads)]
        shared = (each for each in verdicts.values() if with_incidents or _depends_on_others(kueue, each))
        names = {verdict.cluster_queue for verdict in shared} - {""}
        yield from self._neighbours(names)
        yield from self._owners_in_the_way(jobs, names)
        # Kueue may have skipped it to wait for the Pods of a Workload in any other queue.
        kueue = self._kueue
        if any(_is_skipped_for_no_known_reason(kueue, job) for job in _again(kueue, jobs)):
            yield [Part(self._workloads)]
        # Nodes decide whether a Workload fits its topology, and so whether it counts as waiting.
        kueue = self._kueue
        unplaced = {
            each.cluster_queue for each in kueue.groups if each.code is Code.TOPOLOGY_PLACEMENT_FAILED
        }
        if unplaced & trees_of(kueue.queues, names):
            yield [Part(store) for store in self._cluster.wanted()]
        # Those that wait for quota are the victims of whoever holds it and does not run.
        kueue = self._kueue
        holders = [each.job for job in _again(kueue, jobs) for each in kueue.holders(job) or ()]
        if with_incidents:
            holders += (job for name in names for job in kueue.usage.holding(name))
        yield from self._pods_of(list(dict.fromkeys(holders)))

    def configuration(self) -> Plan:
        """All that does not grow with the number of jobs. What one store holds can call for another."""
        kueue, cluster = self._stores, self._cluster
        others = {self._workloads, kueue.local_queues, kueue.priority_classes, *cluster.wanted()}
        while unread := [store for store in kueue.wanted() if not (store in others or store.attempted)]:
            yield [Part(store) for store in unread]

    def _neighbours(self, cluster_queues: Collection[str]) -> Plan:
        """No selector names a Workload's queue, so these are the namespaces with a way into the cohort."""
        if not cluster_queues:
            return
        yield [Part(self._stores.local_queues)]
        trees = trees_of(self._kueue.queues, cluster_queues)
        yield in_namespaces(self._workloads, namespaces_of(self._kueue.queues, trees))
        # A Workload keeps its quota when its LocalQueue is deleted.
        usage, queues = self._kueue.usage, filter(None, map(self._kueue.queues.cluster.get, trees))
        unseen = any(queue.reserving > len(list(usage.holding(queue.name))) for queue in queues)
        if unseen or not self._kueue.queues.local.listed:
            yield [Part(self._workloads)]

    def _owners_in_the_way(self, jobs: Sequence[Job], cluster_queues: Collection[str]) -> Plan:
        """Only Pods say whether the quota that a part of a job waits for is held by its other parts."""
        kueue, cluster = self._kueue, self._cluster
        waiting = [job for job in _again(kueue, jobs) if waits_for_quota(kueue.verdict_of(job))]
        if cluster.is_read and any(map(kueue.endless.own_quota.may_be_a_part, waiting)):
            namespaces = namespaces_of(kueue.queues, trees_of(kueue.queues, cluster_queues))
            yield [*in_namespaces(cluster.pods, namespaces), *in_namespaces(cluster.jobs, namespaces)]
            # They tell of its owner's earlier Workloads.
            yield in_namespaces(cluster.events, (job.namespace for job in waiting))

    def _pods_of(self, jobs: Sequence[Job]) -> Plan:
        holding = [job for job in jobs if job.diagnosis.phase in HOLDING_QUOTA]
        yield from pods_of(self._evaluator, holding, pod_links, self._where_pods_are)
        failed = [job for job in jobs if job.diagnosis.outcome == FAILED]
        yield from pods_of(self._evaluator, failed, links_of_job, self._where_pods_are)

    def _where_pods_are(self, job: Job) -> Part:
        pods = self._cluster.pods
        if job.owner_kind != "Pod":
            return by_owner(self._cluster, job)
        if job.owners:
            return Part(pods, job.namespace, label=(_POD_GROUP_NAME, job.name))
        return Part(pods, job.namespace, job.owner_name)

    def _is_unqueued(self, target: Target) -> bool:
        return any(target.names(job.subject.kind, job.subject.name) for job in self._kueue.unqueued.overdue)

    def _selections_for(self, pod: Pod) -> Iterable[Part]:
        for namespace, kind, name in (each.split("/", 2) for each in pod.links):
            if kind == "Workload":
                yield Part(self._workloads, namespace, name)
            else:
                yield from self._owned_by(kind, namespace, name)

    def _owned_by(self, kind: str, namespace: str, name: str) -> Iterable[Part]:
        stores: dict[str, AnyStore] = {"Job": self._cluster.jobs, "Pod": self._cluster.pods}
        if kind in stores and (uid := self._uids[stores[kind]].get((namespace, name))):
            yield Part(self._workloads, namespace, label=(_OWNER_UID, uid))


def _again(kueue: KueueResult, jobs: Iterable[Job]) -> list[Job]:
    """The jobs of an earlier Result, as this one has them."""
    return list(filter(None, (kueue.get(job.name, job.namespace) for job in jobs)))


def _speaks_for_itself(kueue: KueueResult, job: Job) -> bool:
    verdict = kueue.verdict_of(job)
    no_queue = verdict.code is Code.LOCAL_QUEUE_MISSING or verdict.cause is Cause.LOCAL_QUEUE_DELETED
    if no_queue and kueue.queues.local.lacks(job.local_queue, job.namespace):
        return not job.diagnosis.disruption and not job.preemptor
    return verdict.attention is Attention.NONE and not (verdict.cause or verdict.detail or job.preemptor)


def _is_skipped_for_no_known_reason(kueue: KueueResult, job: Job) -> bool:
    verdict = kueue.verdict_of(job)
    skipped = verdict.unevaluated and waits_for_quota(verdict) and not verdict.cause
    return has_no_reason(verdict) or (skipped and not kueue.queue_state(verdict).backlog)


def _depends_on_others(kueue: KueueResult, verdict: Verdict) -> bool:
    return not kueue.queues.cluster.lacks(verdict.cluster_queue) or verdict.code is Code.INSUFFICIENT_QUOTA


def others_may_decide(kueue: KueueResult, job: Job, or_a_head: bool = False) -> bool:
    """Kueue's word on it is missing or older than its queue, so that on another Workload may count."""
    verdict = kueue.verdict_of(job)
    outdated = verdict.code in NO_FLAVOR_FITS and (job.diagnosis.since or 0) < kueue.queues.edited(
        verdict.cluster_queue
    )
    skipped = (verdict.unevaluated or job.diagnosis.bypassed) and (
        or_a_head or verdict.strategy != STRICT_FIFO
    )
    return bool(verdict.strategy) and (outdated or (skipped and verdict.attention is Attention.WAITING))


def what_may_hide(kueue: KueueResult, target: Target) -> str:
    """For a name that led to no Workload: a sentence on the ways to one that could not be tried."""
    stores = () if target.job_kind or target.owner_kind == "job" else (kueue.cluster.pods, kueue.cluster.jobs)
    unread = " and ".join(f"{store.resource.kind}s" for store in stores if store.problem and not store.listed)
    return unread and f"{unread} could not be read, so one that only they lead to would not be found."


def trees_of(queues: Queues, cluster_queues: Collection[str]) -> set[str]:
    """These, and the ClusterQueues that they share quota with."""
    return {*cluster_queues, *(each.name for name in cluster_queues for each in queues.tree(name))}


def namespaces_of(queues: Queues, cluster_queues: Collection[str]) -> set[str]:
    return {each.namespace for each in queues.local.records() if each.cluster_queue in cluster_queues}
