"""What to read of Kueue for the answer about one NAME to be the one that the whole cluster gives."""

from collections.abc import Collection, Iterable, Sequence

from kueue_exporter.cluster import one_job
from kueue_exporter.cluster.pods import Pod
from kueue_exporter.core.codes import HOLDING_QUOTA, Attention, Cause, Code
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.queries import Target, find_target
from kueue_exporter.core.scheduler import View
from kueue_exporter.kube.informer.parts import Part, Plan, Uids, in_namespaces
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.schedulers.kueue.queues.outdated import NO_FLAVOR_FITS
from kueue_exporter.schedulers.kueue.queues.strict_fifo import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.usage import has_no_reason, waits_for_quota
from kueue_exporter.schedulers.kueue.scheduler import Kueue

_OWNER_UID, _POD_GROUP_NAME = "kueue.x-k8s.io/job-uid", "kueue.x-k8s.io/pod-group-name"


class OneJob:
    def __init__(self, kueue: Kueue, uids: Uids) -> None:
        self._kueue, self._cluster, self._uids = kueue, kueue.cluster, uids
        self._workloads, self._queues = kueue.workloads, kueue.queues
        # The part that holds the Workload of the NAME, where one is narrower than its namespace.
        self.lead: Part | None = None

    def follow_leads(self, target: Target, namespace: str) -> Plan:
        """The API selects by name and by label, not by owner. Kueue puts the owner's UID in a label."""
        cluster, name = self._cluster, target.name
        if target.owner_kind is None:
            yield [by_name := Part(self._workloads, namespace, name)]
            self.lead = by_name if target.job_kind or self._workloads.get(name, namespace) else None
        if target.job_kind or not cluster.is_read or self._workloads.installed is False:
            return
        yield [
            Part(store, namespace, name)
            for store in (cluster.jobs, cluster.pods)
            if target.names(store.resource.kind, name)
        ]
        if self.lead:
            return
        pod = cluster.pods.get(name, namespace)
        if pod and pod.owner_kind == "Job":
            yield [Part(cluster.jobs, namespace, pod.owner_name)]
        leads = [*self._owned_by("Job", namespace, name), *(self._leads_of(pod) if pod else ())]
        # An owner of another kind may have the same bare name, and only a list would show it.
        rivals = [Part(self._workloads, namespace, sample=True)] if leads and not target.owner_kind else []
        for lead in leads:
            before = set(self._workloads.names())
            yield [lead]
            if self._workloads.names() != before and find_target(self._kueue.view(), target, namespace):
                self.lead = self.lead or lead
        yield rivals

    def find(self, target: Target, namespace: str | None) -> Plan:
        if namespace:
            yield from self.follow_leads(target, namespace)
        if self.lead and not self._is_unqueued(target):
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
            yield [Part(cluster.priority_classes), Part(self._kueue.priority_classes)]

    def explain(self, jobs: Sequence[Job], with_incidents: bool) -> Plan:
        yield [Part(self._queues.local, job.namespace, job.local_queue) for job in jobs if job.local_queue]
        yield [Part(self._queues.checks) for job in jobs if job.diagnosis.checks]
        yield from self._pods_of(jobs)
        if not (jobs := [job for job in jobs if not self._speaks_for_itself(job)]):
            return
        yield from self.configuration()
        view = self._kueue.view()
        keys = [view.key_of(job) for job in jobs]
        if any(job.preemptor and not self._queues.tree(view.key_of(job).cluster_queue) for job in jobs):
            yield [Part(self._workloads)]
        names = {key.cluster_queue for key in keys if with_incidents or self._depends_on_others(key)} - {""}
        yield from self._neighbours(names)
        # Kueue may have skipped it to wait for the Pods of a Workload in any other queue.
        view = self._kueue.view()
        latest = filter(None, (self._workloads.get(job.name, job.namespace) for job in jobs))
        if any(self._is_skipped_for_no_known_reason(view, job) for job in latest):
            yield [Part(self._workloads)]
        # Nodes decide whether a Workload fits its topology, and so whether it counts as waiting.
        unplaced = (key for key in self._kueue.backlog.groups if key.code is Code.TOPOLOGY_PLACEMENT_FAILED)
        if (trees := trees_of(self._kueue, names)) and any(key.cluster_queue in trees for key in unplaced):
            yield [Part(store) for store in self._cluster.stores()]
        if with_incidents:
            # Those that wait for quota are the victims of whoever holds it and does not run.
            usage = self._kueue.view().usage
            yield from self._pods_of([job for name in names for job in usage.holding(name)])

    def configuration(self) -> Plan:
        """All that does not grow with the number of jobs. What one store holds can call for another."""
        kueue, cluster = self._kueue, self._cluster
        others = {self._workloads, self._queues.local, kueue.priority_classes, *cluster.stores()}
        while unread := [store for store in kueue.stores() if not (store in others or store.attempted)]:
            yield [Part(store) for store in unread]

    def _neighbours(self, cluster_queues: Collection[str]) -> Plan:
        """No selector names a Workload's queue, so these are the namespaces with a way into the cohort."""
        if not cluster_queues:
            return
        yield [Part(self._queues.local)]
        trees = trees_of(self._kueue, cluster_queues)
        yield in_namespaces(self._workloads, namespaces_of(self._kueue, trees))
        # A Workload keeps its quota when its LocalQueue is deleted.
        usage, queues = self._kueue.view().usage, filter(None, map(self._queues.cluster.get, trees))
        unseen = any(queue.reserving > len(list(usage.holding(queue.name))) for queue in queues)
        if unseen or not self._queues.local.listed:
            yield [Part(self._workloads)]

    def _pods_of(self, jobs: Sequence[Job]) -> Plan:
        holding = [job for job in jobs if job.diagnosis.phase in HOLDING_QUOTA]
        yield from one_job.pods_of(self._cluster, holding, self._kueue.pods.links, self._where_pods_are)

    def _where_pods_are(self, job: Job) -> Part:
        pods = self._cluster.pods
        if job.owner_kind != "Pod":
            return one_job.by_owner(self._cluster, job)
        if job.owners:
            return Part(pods, job.namespace, label=(_POD_GROUP_NAME, job.name))
        return Part(pods, job.namespace, job.owner_name)

    def _speaks_for_itself(self, job: Job) -> bool:
        key = self._kueue.view().key_of(job)
        no_queue = key.code is Code.LOCAL_QUEUE_MISSING or key.cause is Cause.LOCAL_QUEUE_DELETED
        if no_queue and self._queues.local.lacks(job.local_queue, job.namespace):
            return not job.diagnosis.disruption and not job.preemptor
        return key.attention is Attention.NONE and not (key.cause or key.detail or job.preemptor)

    @staticmethod
    def _is_skipped_for_no_known_reason(view: View, job: Job) -> bool:
        key = view.key_of(job)
        skipped = key.unevaluated and waits_for_quota(key) and not key.cause
        return has_no_reason(key) or (skipped and not view.queue_state(key).backlog)

    def _depends_on_others(self, key: GroupKey) -> bool:
        return not self._queues.cluster.lacks(key.cluster_queue) or key.code is Code.INSUFFICIENT_QUOTA

    def _is_unqueued(self, target: Target) -> bool:
        return any(target.names(job.subject.kind, job.subject.name) for job in self._kueue.unqueued())

    def _leads_of(self, pod: Pod) -> Iterable[Part]:
        for namespace, kind, name in (each.split("/", 2) for each in pod.links):
            if kind == "Workload":
                yield Part(self._workloads, namespace, name)
            else:
                yield from self._owned_by(kind, namespace, name)

    def _owned_by(self, kind: str, namespace: str, name: str) -> Iterable[Part]:
        stores: dict[str, AnyStore] = {"Job": self._cluster.jobs, "Pod": self._cluster.pods}
        if kind in stores and (uid := self._uids[stores[kind]].get((namespace, name))):
            yield Part(self._workloads, namespace, label=(_OWNER_UID, uid))


def twins_may_decide(kueue: Kueue, job: Job, or_a_head: bool = False) -> bool:
    """Kueue's word on it is missing or older than its queue, so that on another Workload may count."""
    key = kueue.backlog.group_of(job).key
    outdated = key.code in NO_FLAVOR_FITS and (job.diagnosis.since or 0) < kueue.queues.edited(
        key.cluster_queue
    )
    skipped = (key.unevaluated or job.diagnosis.bypassed) and (or_a_head or key.strategy != STRICT_FIFO)
    return bool(key.strategy) and (outdated or (skipped and key.attention is Attention.WAITING))


def what_may_hide(kueue: Kueue, target: Target) -> str:
    """For a name that led to no Workload: a sentence on the ways to one that could not be tried."""
    stores = () if target.job_kind or target.owner_kind == "job" else (kueue.cluster.pods, kueue.cluster.jobs)
    unread = " and ".join(f"{store.resource.kind}s" for store in stores if store.problem and not store.listed)
    return unread and f"{unread} could not be read, so one that only they lead to would not be found."


def trees_of(kueue: Kueue, cluster_queues: Collection[str]) -> set[str]:
    """These, and the ClusterQueues that they share quota with."""
    return {*cluster_queues, *(each.name for name in cluster_queues for each in kueue.queues.tree(name))}


def namespaces_of(kueue: Kueue, cluster_queues: Collection[str]) -> set[str]:
    return {each.namespace for each in kueue.queues.local.records() if each.cluster_queue in cluster_queues}
