"""What an evaluation has concluded of Kueue's Workloads, with the stages that it came from."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice

from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model import idle_words
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.cardinality import Labelled, fold_groups
from kueue_exporter.model.codes import (
    ADMITTED,
    FINISHED,
    QUEUE_FAULTS,
    Attention,
    Cause,
    Code,
    Detail,
    Trouble,
)
from kueue_exporter.model.failure import FAILED, Failure
from kueue_exporter.model.findings import Explanation, Finding, Pods, Root, Subject, Unqueued
from kueue_exporter.model.job import WORKLOAD, FlavorResource, Holding, Job, Usage
from kueue_exporter.model.job_use import JobUse
from kueue_exporter.model.observations import Observation
from kueue_exporter.model.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.model.scheduler_result import SchedulerResult
from kueue_exporter.model.starts import Outlook
from kueue_exporter.model.troubles import NEED_THE_QUEUES, OF_PODS, QueueState
from kueue_exporter.model.verdicts import OVERDUE, Verdict, Verdicts
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit_advice import listed
from kueue_exporter.nodes.observed_advice import root_in, with_surroundings
from kueue_exporter.nodes.postmortems import Postmortems
from kueue_exporter.nodes.relatives import relatives
from kueue_exporter.schedulers.kueue import observed
from kueue_exporter.schedulers.kueue.admission.step import AdmissionStep
from kueue_exporter.schedulers.kueue.behind_idle import BehindIdle, could_use_idle_gpus
from kueue_exporter.schedulers.kueue.controller import Controller, waits_for_kueue
from kueue_exporter.schedulers.kueue.hardware import Hardware
from kueue_exporter.schedulers.kueue.identical import IdenticalWorkloads
from kueue_exporter.schedulers.kueue.outages import Outages
from kueue_exporter.schedulers.kueue.pods import WorkloadPods
from kueue_exporter.schedulers.kueue.preemptions import Preemptors
from kueue_exporter.schedulers.kueue.queues import status
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder, never_fits
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.shortages import Shortages
from kueue_exporter.schedulers.kueue.queues.states import QueueStates
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, has_no_reason, waits_for_quota
from kueue_exporter.schedulers.kueue.sources import KueueObjects
from kueue_exporter.schedulers.kueue.start.if_freed import IfFreed
from kueue_exporter.schedulers.kueue.start.start_times import StartTimes
from kueue_exporter.schedulers.kueue.unqueued import UnqueuedJobs
from kueue_exporter.schedulers.kueue.words import explanations, findings
from kueue_exporter.schedulers.kueue.words.endless import EndlessWaits

SECONDS_TO_DECIDE = 60


@dataclass(eq=False)
class KueueResult(SchedulerResult):
    kind = WORKLOAD

    verdicts: Verdicts
    objects: KueueObjects
    cluster: Cluster
    queues: Queues
    controller: Controller
    outages: Outages
    hardware: Hardware
    workload_pods: WorkloadPods
    identical: IdenticalWorkloads
    order: QueueOrder
    usage: QuotaUsage
    shortages: Shortages
    endless: EndlessWaits
    unqueued: UnqueuedJobs
    uses: Mapping[Job, JobUse]
    behind_idle: BehindIdle
    now: float

    def __post_init__(self) -> None:
        super().__init__(self.verdicts, self.now)
        self.waiters = self.behind_idle.waiters
        self.states = QueueStates(self.verdicts, self.queues, self.order, self.controller.down_since)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        return [
            *(self.controller.findings() if self.jobs.installed else ()),
            *self.outages.findings,
            *findings.queue_findings(self.queues, self.bugs),
            *self.bugs.until_one(self.cluster.jobs, self.unqueued.findings()),
        ]

    @property
    def config_problem(self) -> str | None:
        """Without its Lease, Kueue may not be running at all."""
        return self.objects.config_problem if self.controller.renewed else None

    def caveats(self, from_files: bool) -> Iterator[str]:
        """Sentences on what a single look cannot tell."""
        if self.jobs.scope.namespaces:
            yield "Could not see other namespaces, so queue positions are not known."
        if self.config_problem:
            yield self.config_problem
        if not (from_files and self.jobs.listed):
            return
        if not (self.queues.local.listed and self.queues.cluster.listed):
            yield "Without both LocalQueues and ClusterQueues, causes that lie in a queue cannot be told."
        cluster = self.cluster
        absent = [
            f"{s.resource.kind}s" for s in (cluster.pods, cluster.nodes, cluster.events) if not s.listed
        ]
        if cluster.is_read and absent and any(verdict.phase is ADMITTED for verdict in self.groups):
            yield f"Without {listed(absent)}, why an admitted job does not run may not show."
        if any(map(self._rests_on_absence, self.groups)):
            yield (
                "Some causes rest on the files holding every queue and Cohort. "
                "If they do not, ask the cluster."
            )

    def _rests_on_absence(self, verdict: Verdict) -> bool:
        queue = self.queues.cluster.get(verdict.cluster_queue)
        # Where Kueue itself says that the request is too large, nothing rests on the files.
        unconfirmed = (
            verdict.cause is Cause.REQUEST_EXCEEDS_CAPACITY and verdict.code is not Code.EXCEEDS_QUOTA
        )
        gone = verdict.cause in (Cause.LOCAL_QUEUE_DELETED, Cause.CLUSTER_QUEUE_DELETED)
        return gone or bool(unconfirmed and queue and queue.cohort)

    def explain(self, job: Job, verdict: Verdict, quoting: bool = True) -> Explanation:
        if job.diagnosis.outcome == FAILED:
            plain = self.postmortems.explain(job, quoting)
            return (
                with_surroundings(job.namespace, self.observations(job, verdict), plain) if quoting else plain
            )
        if verdict.detail is Detail.GPUS_IDLE:
            return idle_words.explain_idle(job, self.uses[job], self.waiters.get(job), self.now, quoting)
        explanation = self._wording.explain(job, verdict, quoting)
        if verdict.overdue:
            explanation = explanation._replace(summary=f"{explanation.summary} {OVERDUE}")
        unadmitted = (
            verdict.detail is Detail.UNEXPLAINED
            and verdict.phase is not ADMITTED
            and not job.diagnosis.from_pods
        )
        if unadmitted or (verdict.phase is FINISHED and self.workload_pods.leftovers.of(job)):
            return observed.lead_with(job, self.observations(job, verdict), explanation, quoting)
        if quoting and verdict.attention is not Attention.NONE and not job.diagnosis.from_pods:
            return observed.with_causes(job, self.observations(job, verdict), explanation)
        return explanation

    def observe_unqueued(self, job: Unqueued) -> tuple[Explanation, Sequence[Observation]]:
        found = observed.observe_unqueued(self.workload_pods.observer, job)
        return observed.explain_unqueued(job, found), found

    def observations(self, job: Job, verdict: Verdict) -> Sequence[Observation]:
        pods = self.workload_pods
        if verdict.phase is FINISHED and (leftover := pods.leftovers.of(job)):
            return [leftover]
        if verdict.attention is Attention.NONE and job.diagnosis.outcome != FAILED:
            return ()
        if job.admission:
            return pods.observe(job, pods.faults.get((job.namespace, job.name)))
        return observed.observe_unadmitted(pods.observer, job, verdict)

    def failure(self, job: Job) -> Failure | None:
        return self.postmortems.failure(job)

    @cached_property
    def postmortems(self) -> Postmortems:
        return Postmortems(self.cluster, self.jobs)

    @cached_property
    def _wording(self) -> explanations.Wording:
        return explanations.Wording(
            self.queues,
            self.controller,
            self.outages,
            self.workload_pods,
            self.identical,
            self.order,
            self.usage,
            self.shortages,
            self.endless,
            self.states,
            self._preemptors,
        )

    def running_since(self, job: Job) -> int | None:
        return self.workload_pods.running_since(job)

    def pods(self, job: Job) -> Pods | None:
        return self.workload_pods.count(job)

    def root(self, verdict: Verdict) -> Finding | None:
        if verdict.cause is Cause.BEHIND_BLOCKED_HEAD:
            head = self.order.heads[verdict.cluster_queue]
            others = self.order.later_blockers(verdict.cluster_queue)
            return findings.blocked_queue(head, self.explain(head.job, head.verdict), others)
        if verdict.cause in QUEUE_FAULTS or (
            verdict.code is Code.CLUSTER_QUEUE_MISSING and not verdict.cause
        ):
            return findings.broken_queue(self.queues, verdict.cluster_queue)
        if verdict.cause is Cause.QUEUE_STOPPED:
            return findings.stopped_queue(self.queues, verdict)
        down = self.controller.down if waits_for_kueue(verdict) else None
        return None if down is None or down.premature else down

    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        if outage := self.outages.behind(job):
            return Root(outage.trouble, outage.subject, lambda: outage.explanation)
        verdict = self.verdict_of(job)
        if verdict.detail is Detail.TOPOLOGY_TOO_SMALL:
            fit = self.identical.topology_fit(job, verdict)
            if not (fit and fit.culprit):
                return None
            return Root(Trouble.QUOTA_EXCEEDS_HARDWARE, fit.culprit, lambda: fit.explanation)
        if not job.admission and verdict.detail is Detail.UNEXPLAINED:
            lead = next(iter(self.observations(job, verdict)), None)
            return root_in(lead, trouble) if lead else None
        return self.workload_pods.root(job, trouble)

    def queue_state(self, verdict: Verdict) -> QueueState:
        state, outages = self.states.of(verdict), self.outages.certain
        return state._replace(outages=frozenset(outages)) if outages else state

    def sources(self, trouble: Trouble) -> tuple[SourceHealth, ...]:
        cluster = self.cluster
        if trouble is Trouble.JOBS_WITHOUT_WORKLOAD:
            return self.jobs, cluster.jobs, cluster.pods
        if trouble in OF_PODS:
            needed: list[SourceHealth] = [cluster.pods]
            if trouble is not Trouble.PODS_NOT_READY:
                needed.append(cluster.nodes)
            return self.jobs, *(source for source in needed if source.listed and not source.declined)
        if trouble in NEED_THE_QUEUES:
            return self.jobs, self.queues.local, self.queues.cluster
        return (self.jobs, self.queues.checks) if trouble is Trouble.ADMISSION_CHECK_SLOW else (self.jobs,)

    def fold(self, labelled: Labelled, limit: int) -> tuple[Labelled, int]:
        return fold_groups(labelled, limit, self.queues.local.get, self.queues.cluster.get)

    # Queues.

    def queue_statuses(self) -> Iterable[QueueStatus]:
        return status.queue_statuses(self.queues)

    def quotas(self, queue: str) -> Iterable[QuotaStatus]:
        found = self.queues.cluster.get(queue)
        return status.quota_statuses(found, self.usage.node(queue), self.hardware.offered) if found else ()

    def queues_used_by(self, namespaces: Collection[str]) -> set[str]:
        named = {each.cluster_queue for each in self.queues.local.records() if each.namespace in namespaces}
        return named | super().queues_used_by(namespaces)

    def subjects_used_by(self, namespaces: Collection[str]) -> Iterator[Subject]:
        for name in self.queues_used_by(namespaces):
            if queue := self.queues.cluster.get(name):
                yield Subject("ClusterQueue", None, name)
                yield from (Subject("AdmissionCheck", None, rule.name) for rule in queue.admission_checks)
                yield from (Subject("Cohort", None, cohort) for cohort in self.queues.cycle_above(queue))

    def first_in_queue(self, queue: str, limit: int) -> list[Job]:
        return list(islice(self.order.positions(queue), limit)) if self.order.is_known(queue) else []

    def accounts_for(self, resource: str) -> bool:
        return is_accelerator(resource) and (self.has_quota_for(resource) or not self.queues.cluster.listed)

    def has_quota_for(self, resource: str) -> bool:
        return resource in self.queues.covered_resources

    def has_queue(self, name: str) -> bool:
        return self.queues.cluster.get(name) is not None

    def queue_behind(self, namespace: str, local_queue: str) -> str:
        return self.queues.route(namespace, local_queue).cluster_queue

    def routes(self) -> Iterator[tuple[str, str, str]]:
        for local in self.queues.local.records():
            if queue := self.queues.cluster.get(local.cluster_queue):
                yield from ((local.namespace, queue.name, quota.resource) for quota in queue.quotas)

    # One Workload among the others.

    def position(self, job: Job) -> int | None:
        return self.order.position(job, self.verdict_of(job))

    def head(self, verdict: Verdict) -> Job | None:
        return self.order.head_of(verdict)

    def never_starts(self, job: Job) -> bool:
        verdict = self.verdict_of(job)
        if not verdict.detail and (evaluated := self.identical.evaluated_instead(job, verdict)):
            job, verdict = evaluated
        # Kueue's cache of Nodes catches up by itself.
        return never_fits(verdict) and "missing in TAS cache" not in (job.diagnosis.evidence.message or "")

    def relatives(self, job: Job) -> Iterable[tuple[str, str]]:
        return relatives(self.cluster, job)

    def holders(self, job: Job) -> Sequence[Holding] | None:
        verdict = self.verdict_of(job)
        where = self._short_of(job, verdict)
        return self.usage.holders(verdict.cluster_queue, where) if where else None

    def waiting_for(self, holder: Job) -> Iterable[Job]:
        tree = {queue.name for queue in self.queues.tree(holder.cluster_queue)}
        is_kept = cache(partial(self.usage.is_kept_by, holder))
        return (
            job
            for verdict, group in self.groups.items()
            if verdict.cluster_queue in tree and not verdict.variant
            for job in group.jobs
            if (where := self._short_of(job, verdict)) and is_kept(verdict.cluster_queue, where)
        )

    def _short_of(self, job: Job, verdict: Verdict) -> FlavorResource | None:
        if waits_for_quota(verdict) and (shortage := self.shortages.of(job, verdict)):
            return shortage.where
        if verdict.code is Code.INSUFFICIENT_QUOTA and job.diagnosis.resource:
            return FlavorResource("", job.diagnosis.resource)
        return None

    def preemptor(self, job: Job) -> Job | None:
        return self._preemptors.of(job)

    @cached_property
    def _preemptors(self) -> Preemptors:
        return Preemptors(self.jobs)

    def outlook(self, job: Job) -> Outlook | None:
        verdict = self.verdict_of(job)
        if not waits_for_quota(verdict) or verdict.variant:
            return None
        if self.endless.overtaking.is_next(job, verdict.cluster_queue):
            return Outlook(why_not="smaller, later jobs keep overtaking one like it that is ahead of it")
        if job.diagnosis.replaces:
            return Outlook(why_not="it is the growth of a job that already runs")
        if why_not := self.why_no_estimate(verdict.cluster_queue):
            return Outlook(why_not=why_not)
        if has_no_reason(verdict) and self.states.waits_for_ready_pods:
            return Outlook(why_not=self.why_nothing_is_admitted())
        explained = self.shortages.of(job, verdict) or self.head(verdict)
        if not explained and self.now - job.queued_since > SECONDS_TO_DECIDE:
            return Outlook(why_not="its quota looks free, so something else may hold it back")
        return self.start_times.outlook(job, verdict.cluster_queue)

    @cached_property
    def start_times(self) -> StartTimes:
        runs = self.objects.transitions.runs
        return StartTimes(self.verdicts, self.queues, self.order, self.usage, runs, self.now)

    def admission_step(
        self, unsubmitted: Collection[Job] = (), freed: Mapping[Job, Usage] | None = None
    ) -> AdmissionStep:
        """A new one each time, since it takes quota as it goes."""
        usage = QuotaUsage(self.verdicts, self.queues, self.objects.flavors)
        return AdmissionStep(
            self.queues,
            self.order,
            usage,
            self.verdict_of,
            self.shortages.ask_of,
            self.now,
            unsubmitted,
            freed or {},
        )

    def if_idle_gpus_were_freed(self, job: Job) -> str:
        verdict = self.verdict_of(job)
        if not (self.waiters and could_use_idle_gpus(verdict)):
            return ""
        unsure = self.why_no_estimate(verdict.cluster_queue) or self.why_nothing_is_admitted()
        return "" if unsure else self._if_freed.sentence(job, verdict.cluster_queue, self.admission_step)

    @cached_property
    def _if_freed(self) -> IfFreed:
        return IfFreed(self.behind_idle, self.queues, self.hardware, self.objects.flavors)

    def why_nothing_is_admitted(self) -> str:
        if self.controller.down_since is not None:
            return "Kueue's controller is down"
        blocked = Code.WAITING_FOR_PODS_READY in self.states.codes
        return "Kueue admits nothing until the Pods of another Workload are ready" if blocked else ""

    def why_no_estimate(self, cluster_queue: str) -> str:
        queue = self.queues.cluster.get(cluster_queue)
        if queue and queue.usage_based:
            return "admission fair sharing decides the order of its queue"
        fair = self.objects.config.fair_sharing or (queue and queue.fair_sharing)
        if fair and len(self.queues.tree(cluster_queue)) > 1:
            return "fair sharing decides which ClusterQueue of its cohort goes next"
        if not self.order.is_known(cluster_queue):
            return "not all of its queue can be seen"
        if self.controller.down and not self.controller.down.premature:
            return "Kueue's controller is down"
        return "" if self.jobs.up else "the Workloads are out of date"
