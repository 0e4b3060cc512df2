"""Choosing the words for one Workload: the most specific that its verdict allows."""

from dataclasses import dataclass

from msgspec.structs import replace

from kueue_exporter.model.codes import Attention, Cause, Code, Detail
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.controller import Controller
from kueue_exporter.schedulers.kueue.identical import Evaluated, IdenticalWorkloads
from kueue_exporter.schedulers.kueue.outages import Outages
from kueue_exporter.schedulers.kueue.pods import WorkloadPods
from kueue_exporter.schedulers.kueue.preemptions import Preemptors
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.shortages import Shortages
from kueue_exporter.schedulers.kueue.queues.states import QueueStates
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, has_no_reason, waits_for_quota
from kueue_exporter.schedulers.kueue.words import admitted, flavors, pending, quota, summary
from kueue_exporter.schedulers.kueue.words.endless import EndlessWaits


@dataclass(frozen=True)
class Wording:
    queues: Queues
    controller: Controller
    outages: Outages
    pods: WorkloadPods
    identical: IdenticalWorkloads
    order: QueueOrder
    usage: QuotaUsage
    shortages: Shortages
    endless: EndlessWaits
    states: QueueStates
    preemptors: Preemptors

    def explain(self, job: Job, verdict: Verdict, quoting: bool) -> Explanation:
        if verdict.detail is Detail.CONTROLLER_DOWN and self.controller.down:
            return self.controller.down.explanation
        queue = self.queues.cluster.get(verdict.cluster_queue)
        if endless := self.endless.explain(job, verdict, queue, quoting):
            return endless
        if (outage := self.outages.behind(job)) and verdict.cause is Cause.PODS_NOT_READY:
            held = f"Holds {summary.chiefly_held(job)} of quota, and cannot start."
            return outage.explanation._replace(summary=f"{held} {outage.explanation.summary}")
        if evaluated := self.identical.evaluated_instead(job, verdict):
            return self._as_said_of(evaluated, job, quoting)
        plain = summary.explain(self.queues, job, verdict, self.order.head_of(verdict), quoting)
        if fit := self.identical.topology_fit(job, verdict):
            return fit.explanation._replace(commands=(*plain.commands, *fit.explanation.commands))
        if job.diagnosis.from_pods and verdict.detail is job.diagnosis.from_pods.detail:
            if verdict.code is Code.DEACTIVATED_BY_KUEUE:
                plain = pending.refine(self.queues, job, verdict, plain, quoting)
            return self._with_pods(job, verdict, plain, quoting)
        held_up = verdict.code is Code.WAITING_FOR_PODS_READY and not verdict.cause
        if verdict.code is Code.NO_DECISION and has_no_reason(verdict) and self.states.waits_for_ready_pods:
            held_up = True
            blocked = replace(verdict, code=Code.WAITING_FOR_PODS_READY)
            plain = summary.explain(self.queues, job, blocked, None, quoting)
        if held_up and quoting:
            plain = admitted.with_those_not_ready(self.pods, plain)
        if verdict.code is Code.TOPOLOGY_ASSIGNMENT_PENDING and not verdict.cause:
            plain = admitted.second_pass(self.pods.cluster, job, plain, quoting)
        queue = self.queues.cluster.get(verdict.cluster_queue)
        if verdict.code is Code.NO_MATCHING_FLAVOR and not verdict.cause and queue:
            plain = flavors.none_suits(job, queue, self.usage.flavors, plain)
        # A label must not change with every admission.
        if quoting:
            wait = self._wait_of(job, verdict)
            plain = quota.with_idle_holders(wait, self.pods.faults, quota.explain(wait, plain))
        refined = pending.refine(self.queues, job, verdict, plain, quoting)
        if verdict.detail is Detail.PREEMPTION_LOOP:
            return self.endless.in_a_loop(job, refined) or pending.in_a_preemption_loop(job, refined)
        return refined

    def _as_said_of(self, evaluated: Evaluated, job: Job, quoting: bool) -> Explanation:
        """Under its own name, since the identical Workload may be another team's."""
        renamed = replace(evaluated.job, namespace=job.namespace, name=job.name, local_queue=job.local_queue)
        said = self.explain(renamed, replace(evaluated.verdict, local_queue=job.local_queue), quoting)
        skipped = "Kueue said so of an identical Workload, and skipped this one."
        return said._replace(summary=f"{said.summary} {skipped}")

    def _with_pods(self, job: Job, verdict: Verdict, plain: Explanation, quoting: bool) -> Explanation:
        explanation = admitted.explain(self.pods, job, verdict, plain, quoting)
        if fault := self.pods.faults.get((job.namespace, job.name)):
            route = self.queues.route(job.namespace, job.local_queue)
            explanation = flavors.split(job, fault, route, explanation)
        idle = verdict.cause is Cause.PODS_NOT_READY and verdict.attention is not Attention.WAITING
        if idle and verdict.cluster_queue in self.states.with_a_backlog:
            others = f" Other jobs wait for quota in ClusterQueue {verdict.cluster_queue}."
            return explanation._replace(summary=explanation.summary + others)
        return explanation

    def _wait_of(self, job: Job, verdict: Verdict) -> quota.Wait:
        shortage = self.shortages.of(job, verdict) if waits_for_quota(verdict) else None
        position = self.order.position(job, verdict) if shortage else None
        preemptor, ask = self.preemptors.of(job), self.shortages.ask_of(job)
        return quota.Wait(job, verdict, self.queues, self.usage, shortage, position, preemptor, ask)
