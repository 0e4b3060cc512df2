"""The answer for each job that is submitted, from what the admission step decides of it."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, islice

from kueue_exporter.base.text import counted
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.job import Job, Usage
from kueue_exporter.model.starts import Outlook
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.schedulers.kueue.admission.step import NEVER_FITS, Decision
from kueue_exporter.schedulers.kueue.check import capacity
from kueue_exporter.schedulers.kueue.check.after_quota import AdmittedPods, check_start
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge, after_replicas
from kueue_exporter.schedulers.kueue.check.resource_quotas import ResourceQuotas
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.check.submissions import Submission, name_of
from kueue_exporter.schedulers.kueue.queues.assignment import Demand, pods_to_drop
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.schedulers.kueue.words import quota as quota_words

# The index of a pod set, and its flavors.
_Placed = tuple[int, tuple[str, ...]]


class Judge:
    """`result` is an evaluation with the `workloads` added. They are then submitted one after another."""

    def __init__(self, kueue: CheckingKueue, result: KueueResult, workloads: Collection[Job]) -> None:
        self._kueue, self._result = kueue, result
        self._step = result.admission_step(unsubmitted=workloads)
        self._started: Counter[QuotaNode] = Counter()
        self._resource_quotas = ResourceQuotas(kueue)

    def submit(self, submission: Submission, notes: list[str], stays: bool) -> Answer | CannotJudge:
        """Unless it `stays`, later jobs are judged without it."""
        replicas, earlier = submission.manifest.replicas, Counter[_Placed]()
        for started, job in enumerate(submission.workloads):
            answer = self._submit(submission, job, earlier, notes, stays)
            if not (isinstance(answer, Answer) and answer.outcome is Outcome.FITS_NOW):
                return after_replicas(answer, started, replicas)
        if replicas > len(submission.workloads):
            return CannotJudge(
                f"its first {len(submission.workloads):,} replicas fit, and no more are judged"
            )
        if replicas > 1:
            notes.insert(0, f"That is for each of its {replicas:,} replicas, which are admitted one by one.")
        return answer

    def _submit(
        self, submission: Submission, job: Job, earlier: Counter[_Placed], notes: list[str], stays: bool
    ) -> Answer | CannotJudge:
        _, queue, pod_sets, manifest, refusal = submission
        if refusal:
            self._step.submit(job, queue.name, NEVER_FITS)
            return refusal
        node = self._step.node(queue.name)

        def counts(dropped: int) -> list[int]:
            return [max(pods.size - dropped, pods.fewest) for pods in pod_sets]

        def demands(dropped: int) -> list[Demand]:
            each = zip(pod_sets, counts(dropped), strict=True)
            return [capacity.demand_for(self._kueue, node, pods, count) for pods, count in each]

        def demand(dropped: int) -> Demand:
            return tuple(chain.from_iterable(demands(dropped)))

        # Only one pod set may have a minimum.
        dropped = pods_to_drop(node, demand, max((pods.size - pods.fewest for pods in pod_sets), default=0))
        decision = self._step.decide(job, queue.name, demand(dropped))
        # In words of the quota as it is before the job takes any.
        must_wait = decision.victims or not decision.assignment
        waits = self._wait(job, queue, node, decision, job is submission.workloads[0]) if must_wait else None
        if stays:
            self._step.submit(job, queue.name, demand(dropped))
            self._started[node.root] += bool(decision.assignment) and job is submission.workloads[0]
        if waits:
            notes += (each.explanation.summary for each in self._result.outages.certain.values())
            return waits
        assert decision.assignment is not None
        choices = iter(decision.assignment.choices)
        admitted = [
            AdmittedPods(pods, count, list(islice(choices, len(groups))))
            for pods, count, groups in zip(pod_sets, counts(dropped), demands(dropped), strict=True)
        ]
        for index, each in enumerate(admitted):
            placed = index, tuple(usage[0][0].flavor for usage in each.usages if usage)
            admitted[index] = each._replace(earlier=earlier[placed])
            earlier[placed] += 1
        try:
            sizes = [(each.pods, each.admitted) for each in admitted]
            self._resource_quotas.take(manifest, job.namespace, sizes, stays)
            check_start(self._kueue, queue, admitted, notes)
        except (Answer, CannotJudge) as obstacle:
            return obstacle.with_traceback(None)
        words = _fits_now(queue.name, decision.assignment.usage, admitted)
        borrows = " It would borrow quota, which the lender may take back." * decision.borrows
        return Answer(Outcome.FITS_NOW, words + borrows)

    def _wait(
        self, job: Job, queue: ClusterQueue, node: QuotaNode, decision: Decision, is_first: bool
    ) -> Answer:
        result, name = self._result, queue.name
        position = decision.ahead + 1 if result.order.is_known(name) else None
        place = quota_words.place(name, position)
        if decision.blocker:
            blocker = name_of(decision.blocker)
            words = f"Would wait behind {blocker}, which blocks the StrictFIFO ClusterQueue {name}."
            advice = f"Have {blocker} fixed or deleted first, or use a higher priority or another queue."
            return Answer(Outcome.WAITS, words, advice)
        if head := decision.kept_for:
            words = f"Would wait{place}: Kueue keeps the free quota for {name_of(head)}."
            advice = "It starts after that head of a StrictFIFO queue in its cohort."
            return Answer(Outcome.WAITS, words, advice)
        if shortage := decision.shortage:
            words = f"Would wait for {quota_words.wanted(shortage)}{place}. "
            words += quota_words.who_has_it(self._step.usage, name, shortage)
            advice = quota_words.quota_advice(self._step.usage, queue, shortage, position)
        elif decision.behind_head:
            words = f"Would wait its turn{place}, which is StrictFIFO."
            advice = "Kueue looks at it once those ahead of it are admitted. A higher priority goes first."
        else:
            words = (
                f"Would wait{place}: the flavors that its first pod sets take leave too little for the rest."
            )
            advice = "Give each pod set a nodeSelector that picks its flavor."
        if decision.victims:
            whom = "that borrow" if decision.reclaims else "of a lower priority"
            words += f" Kueue may make room at once, by preempting Workloads {whom}."
        if is_first and (started := self._started[node.root]):
            words += f" That counts {counted(started, 'earlier job')} of this file."
        why_not = result.why_no_estimate(name)
        outlook = Outlook(why_not=why_not) if why_not else result.start_times.outlook(job, name)
        return Answer(Outcome.WAITS, f"{words} {outlook.sentence}", advice, outlook.start(result.now))


def _fits_now(cluster_queue: str, taken: Usage, pod_sets: list[AdmittedPods]) -> str:
    words = f"Would start now in ClusterQueue {cluster_queue}"
    if taken:
        where, total = min(taken, key=lambda each: "/" not in each[0].resource)
        words += f", with {amount_of(where.resource, total)} of flavor {where.flavor}"
    admitted, asked = sum(each.admitted for each in pod_sets), sum(each.pods.size for each in pod_sets)
    return words + (f" and only {admitted:,} of its {asked:,} Pods." if admitted < asked else ".")
