"""The Workloads at one moment, among their queues."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from kueue_exporter.cluster.nodes import NodeState
from kueue_exporter.core.accelerators import is_accelerator
from kueue_exporter.core.codes import (
    HOLDING_QUOTA,
    QUEUE_FAULTS,
    Attention,
    Cause,
    Code,
    Detail,
    Trouble,
    attention_with,
)
from kueue_exporter.core.job import WORKLOAD, Ask, FlavorResource, GroupKey, Holding, Job
from kueue_exporter.core.limits import Labelled, T, fold_groups
from kueue_exporter.core.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.core.scheduler import Explanation, Finding, Pods, Root, View
from kueue_exporter.core.starts import Outlook
from kueue_exporter.core.troubles import NEED_THE_QUEUES, OF_PODS, QueueState
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.schedulers.kueue import health, pending_advice, quota_summary, summary
from kueue_exporter.schedulers.kueue.config import Config
from kueue_exporter.schedulers.kueue.controller import Controller
from kueue_exporter.schedulers.kueue.pods import WorkloadPods
from kueue_exporter.schedulers.kueue.queues import status
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.queues.causes import cause_of
from kueue_exporter.schedulers.kueue.queues.quota import Shortage
from kueue_exporter.schedulers.kueue.queues.states import QueueStates
from kueue_exporter.schedulers.kueue.queues.strict_fifo import (
    STRICT_FIFO,
    Head,
    Order,
    never_fits,
    queue_order,
)
from kueue_exporter.schedulers.kueue.queues.usage import FOR_QUOTA, QuotaUsage, has_no_reason, waits_for_quota
from kueue_exporter.schedulers.kueue.relatives import relatives
from kueue_exporter.schedulers.kueue.start.snapshot import Snapshots

_BEHIND_A_HEAD = (Cause.BEHIND_BLOCKED_HEAD, Cause.BEHIND_WAITING_HEAD)
SECONDS_TO_DECIDE = 60


class WorkloadView(View):
    kind = WORKLOAD

    def __init__(
        self,
        store: Store[Any, Job],
        backlog: Backlog,
        controller: Controller,
        pods: WorkloadPods,
        config: Config,
    ) -> None:
        super().__init__(store, backlog)
        self.queues = backlog.queues
        self._backlog = backlog
        self._controller = controller
        self._pods = pods
        self._config = config
        self._orders: dict[str, list[Order]] = {}
        self.usage = QuotaUsage(backlog, pods.hardware.flavors.get)
        self._snapshots: dict[float, Snapshots] = {}
        self._kueue_is_down = controller.down_since() is not None
        self.heads = {
            name: Head(jobs[0], backlog.group_of(jobs[0]).key, self.order_is_known(name))
            for name, jobs in backlog.strict_queues.items()
        }
        self._states = QueueStates(backlog, self.heads, store.scope, controller.down_since())

    def present_key(self, key: GroupKey, job: Job) -> GroupKey:
        if key.strategy == STRICT_FIFO:
            key = self._with_head(key, job)
        if self._kueue_is_down and _waits_for_kueue(key):
            key = replace(key, detail=Detail.CONTROLLER_DOWN)
        return self._with_quota(key, job)

    def _with_quota(self, key: GroupKey, job: Job) -> GroupKey:
        """Usage changes with every admission too, so no Workload is placed by it."""
        if not key.strategy:
            return key
        detail = key.detail
        if detail is None and waits_for_quota(key):
            if shortage := self._shortage(job, key):
                detail = Detail.QUOTA_LENT if shortage.lent else Detail.QUOTA_IN_USE
            elif key.code in FOR_QUOTA and self.usage.node(key.cluster_queue):
                detail = Detail.QUOTA_IN_USE
        return replace(key, detail=detail, ask=None)

    def _shortage(self, job: Job, key: GroupKey) -> Shortage | None:
        """Its own, or else that of the head that it waits behind."""
        own, head = self.usage.shortage(key.cluster_queue, self._ask_of(job)), self.head(key)
        return own or (self.usage.shortage(key.cluster_queue, self._ask_of(head)) if head else None)

    def _ask_of(self, job: Job) -> Ask:
        """Of a job that grows, Kueue weighs only the increase."""
        smaller = self.store.get(job.diagnosis.replaces, job.namespace) if job.diagnosis.replaces else None
        if smaller is None or smaller.diagnosis.phase not in HOLDING_QUOTA:
            return job.ask
        return Ask((tuple((Counter(dict(job.requests)) - Counter(dict(smaller.requests))).items()),))

    def _with_head(self, key: GroupKey, job: Job) -> GroupKey:
        """The head changes with every admission, so its cause is given to whole groups, and only here."""
        head = self.heads[key.cluster_queue]
        if not head.holds_up(key):
            return key
        cause = cause_of(job, self.queues.route(key.namespace, key.local_queue), head.cause_behind)
        detail = None if cause is not key.cause and key.code is Code.TOPOLOGY_PLACEMENT_FAILED else key.detail
        return replace(key, cause=cause, attention=attention_with(cause, key.attention), detail=detail)

    def never_starts(self, job: Job) -> bool:
        """Not until someone changes the job or its queues."""
        key = self.key_of(job)
        precedent = self._backlog.twins.followed_by(job, key)
        if precedent and not key.detail:
            job, key = precedent.first, precedent.key
        # Kueue's cache of Nodes catches up by itself.
        return never_fits(key) and "missing in TAS cache" not in (job.diagnosis.evidence.message or "")

    def head(self, key: GroupKey) -> Job | None:
        return self.heads[key.cluster_queue].job if key.cause in _BEHIND_A_HEAD else None

    def position(self, job: Job) -> int | None:
        key = self.index.group_of(job).key
        name = key.cluster_queue
        if not key.strategy or not self.order_is_known(name):
            return None
        if name in self._backlog.strict_queues:
            return self._backlog.strict_queues[name].bisect_left(job) + 1
        if name not in self._orders:
            self._orders[name] = sorted(
                queue_order(each) for group in self._states.queued[name] for each in group.jobs
            )
        return bisect_left(self._orders[name], queue_order(job)) + 1

    def _explain(self, job: Job, key: GroupKey, quoting: bool) -> Explanation:
        if key.detail is Detail.CONTROLLER_DOWN and self._controller_down:
            return self._controller_down.explanation
        twins = self._backlog.twins
        if precedent := twins.followed_by(job, key):
            # Under its own name, since its twin may be another team's.
            twin = replace(
                precedent.first, namespace=job.namespace, name=job.name, local_queue=job.local_queue
            )
            said = self.explain(twin, replace(precedent.key, local_queue=job.local_queue), quoting)
            return said._replace(
                summary=f"{said.summary} Kueue said so of an identical Workload, and skipped this one."
            )
        plain = summary.explain(self.queues, job, key, self.head(key), quoting)
        if placing := twins.placing(job, key):
            return placing.explanation._replace(commands=(*plain.commands, *placing.explanation.commands))
        if job.diagnosis.from_pods and key.detail is job.diagnosis.from_pods.detail:
            return self._with_pods(job, key, plain, quoting)
        if key.code is Code.NO_DECISION and has_no_reason(key) and self._states.waits_for_ready_pods:
            plain = summary.explain(
                self.queues, job, replace(key, code=Code.WAITING_FOR_PODS_READY), None, quoting
            )
        if key.code is Code.TOPOLOGY_ASSIGNMENT_PENDING and not key.cause:
            plain = self._pods.second_pass(job, plain, quoting)
        # A label must not change with every admission.
        if quoting:
            plain = quota_summary.explain(self._wait_of(job, key), plain)
        refined = pending_advice.refine(self.queues, job, key, plain, quoting)
        return (
            pending_advice.in_a_preemption_loop(job, refined)
            if key.detail is Detail.PREEMPTION_LOOP
            else refined
        )

    def _with_pods(self, job: Job, key: GroupKey, plain: Explanation, quoting: bool) -> Explanation:
        explanation = self._pods.explain(job, key, plain, quoting)
        idle = key.cause is Cause.PODS_NOT_READY and key.attention is not Attention.WAITING
        if idle and key.cluster_queue in self._states.with_a_backlog:
            others = f" Other jobs wait for quota in ClusterQueue {key.cluster_queue}."
            return explanation._replace(summary=explanation.summary + others)
        return explanation

    def _wait_of(self, job: Job, key: GroupKey) -> quota_summary.Wait:
        shortage = self._shortage(job, key) if waits_for_quota(key) else None
        return quota_summary.Wait(
            job,
            key,
            self.queues,
            self.usage,
            shortage,
            shortage and self.position(job),
            self.preemptor(job),
            self._ask_of(job),
        )

    def holders(self, job: Job) -> Sequence[Holding] | None:
        key = self.key_of(job)
        if waits_for_quota(key) and (shortage := self._shortage(job, key)):
            return self.usage.holders(key.cluster_queue, shortage.where)
        if key.code is Code.INSUFFICIENT_QUOTA and job.diagnosis.resource:
            return self.usage.holders(key.cluster_queue, FlavorResource("", job.diagnosis.resource))
        return None

    def preemptor(self, job: Job) -> Job | None:
        namespace, _, name = job.preemptor.partition("/")
        if name:
            found, preempted = self.store.get(name, namespace), job.diagnosis.disruption
            # A later Workload may have taken the name.
            later = found and preempted and preempted.since and (found.created or 0) > preempted.since
            return None if later else found
        uid, known = job.preemptor, self._backlog.preemptors
        if uid and uid not in known:
            found = self._by_uid.get(uid)
            known[uid] = (found.name, found.namespace) if found else None
        latest = self.store.get(*where) if (where := known.get(uid)) else None
        return latest if latest and latest.uid == uid else None

    def outlook(self, job: Job, now: float) -> Callable[[], Outlook] | None:
        key = self.key_of(job)
        if not waits_for_quota(key) or key.variant:
            return None
        if job.diagnosis.replaces:
            return partial(Outlook, why_not="it is the growth of a job that already runs")
        if why_not := self.why_no_estimate(key.cluster_queue):
            return partial(Outlook, why_not=why_not)
        if has_no_reason(key) and self._states.waits_for_ready_pods:
            return partial(Outlook, why_not=self.why_nothing_is_admitted())
        if not (self._shortage(job, key) or self.head(key)) and now - job.queued_since > SECONDS_TO_DECIDE:
            return partial(Outlook, why_not="its quota looks free, so something else may hold it back")
        if now not in self._snapshots:
            self._snapshots[now] = Snapshots(self._backlog, self.usage, self.groups(), now)
        return self._snapshots[now].outlook(job, key.cluster_queue)

    def relatives(self, job: Job) -> Iterable[tuple[str, str]]:
        return relatives(self._pods.cluster, job)

    def queued_in(self, cluster_queue: str) -> Iterator[Job]:
        return (job for group in self._states.queued.get(cluster_queue, ()) for job in group.jobs)

    def why_nothing_is_admitted(self) -> str:
        if self._kueue_is_down:
            return "Kueue's controller is down"
        blocked = Code.WAITING_FOR_PODS_READY in self._states.codes
        return "Kueue admits nothing until the Pods of another Workload are ready" if blocked else ""

    def why_no_estimate(self, cluster_queue: str) -> str:
        queue = self.queues.cluster.get(cluster_queue)
        if queue and queue.usage_based:
            return "admission fair sharing decides the order of its queue"
        fair = self._config.fair_sharing or (queue and queue.fair_sharing)
        if fair and len(self.queues.tree(cluster_queue)) > 1:
            return "fair sharing decides which ClusterQueue of its cohort goes next"
        if not self.order_is_known(cluster_queue):
            return "not all of its queue can be seen"
        if self._controller_down and not self._controller_down.premature:
            return "Kueue's controller is down"
        return "" if self.store.up else "the Workloads are out of date"

    @cached_property
    def _offered(self) -> dict[tuple[str, str, NodeState], int]:
        return self._pods.hardware.offered()

    @cached_property
    def _by_uid(self) -> dict[str, Job]:
        return {job.uid: job for job in self.store.records()}

    def pods(self, job: Job) -> Pods | None:
        return (
            self._pods.watchlist.pods((job.namespace, job.name), job.admission.pods)
            if job.admission
            else None
        )

    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        return self._pods.root(job, trouble)

    def root(self, key: GroupKey) -> Finding | None:
        if key.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self.heads[key.cluster_queue]
            return health.blocked_queue(head, self.explain(head.job, head.key))
        if key.cause in QUEUE_FAULTS or (key.code is Code.CLUSTER_QUEUE_MISSING and not key.cause):
            return health.broken_queue(self.queues, key.cluster_queue)
        if key.cause is Cause.QUEUE_STOPPED:
            return health.stopped_queue(self.queues, key)
        down = self._controller_down if _waits_for_kueue(key) else None
        return None if down is None or down.premature else down

    def queue_state(self, key: GroupKey) -> QueueState:
        return self._states.of(key)

    def sources(self, trouble: Trouble) -> tuple[AnyStore, ...]:
        cluster = self._pods.cluster
        if trouble is Trouble.JOBS_WITHOUT_WORKLOAD:
            return self.store, cluster.jobs, cluster.pods
        if trouble in OF_PODS:
            needed: list[AnyStore] = [cluster.pods]
            if trouble is not Trouble.PODS_NOT_READY:
                needed.append(cluster.nodes)
            return self.store, *(store for store in needed if store.listed and not store.declined)
        if trouble in NEED_THE_QUEUES:
            return self.store, self.queues.local, self.queues.cluster
        return (self.store, self.queues.checks) if trouble is Trouble.ADMISSION_CHECK_SLOW else (self.store,)

    def queue_statuses(self) -> Iterable[QueueStatus]:
        return status.queue_statuses(self.queues)

    def quotas(self, queue: str) -> Iterable[QuotaStatus]:
        found = self.queues.cluster.get(queue)
        return status.quota_statuses(found, self.usage.node(queue), self._offered) if found else ()

    def queues_used_by(self, namespaces: Collection[str]) -> set[str]:
        named = {
            local.cluster_queue for local in self.queues.local.records() if local.namespace in namespaces
        }
        return named | super().queues_used_by(namespaces)

    def first_in_queue(self, queue: str, limit: int) -> list[Job]:
        groups = self._states.queued.get(queue, ()) if self.order_is_known(queue) else ()
        return heapq.nsmallest(limit, (job for group in groups for job in group.jobs), key=queue_order)

    def fold(self, labelled: Labelled[T], limit: int) -> tuple[Labelled[T], int]:
        return fold_groups(labelled, limit, self.queues.local.get, self.queues.cluster.get)

    def is_accelerator(self, resource: str) -> bool:
        return is_accelerator(resource) and (resource in self._covered or not self.queues.cluster.listed)

    def has_quota_for(self, resource: str) -> bool:
        return resource in self._covered

    def has_queue(self, name: str) -> bool:
        return self.queues.cluster.get(name) is not None

    def routes(self) -> Iterator[tuple[str, str, str]]:
        for local in self.queues.local.records():
            if queue := self.queues.cluster.get(local.cluster_queue):
                yield from ((local.namespace, queue.name, quota.resource) for quota in queue.quotas)

    @cached_property
    def _covered(self) -> set[str]:
        return {quota.resource for queue in self.queues.cluster.records() for quota in queue.quotas}

    @cached_property
    def _controller_down(self) -> Finding | None:
        return self._controller.finding()

    def order_is_known(self, name: str) -> bool:
        queue, scope = self.queues.cluster.get(name), self.store.scope
        return not (scope.namespaces or scope.label_selector) and queue is not None and not queue.usage_based


def _waits_for_kueue(key: GroupKey) -> bool:
    return key.attention is Attention.WAITING and key.cause is not Cause.PODS_NOT_READY
