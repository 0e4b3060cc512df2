"""The words for a Workload that waits for quota, or that was preempted."""

from collections.abc import Mapping
from typing import NamedTuple

from kueue_exporter.base.text import shorten, some_of
from kueue_exporter.base.times import format_time
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import PENDING, Attention, Cause, Code
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Ask, Job
from kueue_exporter.model.mentions import job_name, queue_name, quoted
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.nodes.faults import Fault
from kueue_exporter.schedulers.kueue.queues.assignment import Shortage
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage
from kueue_exporter.schedulers.kueue.words.phrases import only_a_name

_MOST_BORROWERS_NAMED = 3
_LONGEST_QUOTATION = 200
_OWN_ADVICE = frozenset({Code.PODS_READY_TIMEOUT, Code.WAITING_FOR_PREEMPTION})
_WORTH_KEEPING = _OWN_ADVICE | {Code.EVICTED}
_IN_USE = "It starts when other Workloads release quota."
_ONLY_THE_ORDER = (
    " The quota that it needs itself is free, so only the order holds it back: a priority above the head's "
    "lets it pass, and so does queueingStrategy BestEffortFIFO, which an administrator can set."
)
_LENT = {
    "Never": "It starts when the borrowers finish. For ClusterQueue {name} to take its quota back at once, "
    "an administrator can set its spec.preemption.reclaimWithinCohort to Any.",
    "LowerPriority": "ClusterQueue {name} preempts only borrowers of a lower priority. "
    "Raise this job's priority, or it starts when the borrowers finish.",
    "Any": "ClusterQueue {name} takes its quota back by preempting the borrowers when this job's turn comes.",
}


class Wait(NamedTuple):
    job: Job
    verdict: Verdict
    queues: Queues
    usage: QuotaUsage
    shortage: Shortage | None
    position: int | None
    preemptor: Job | None
    ask: Ask


def explain(wait: Wait, plain: Explanation) -> Explanation:
    """`plain` is what its code and cause say."""
    job, verdict, name = wait.job, wait.verdict, wait.verdict.cluster_queue
    summary, advice, queue = plain.summary, plain.advice, wait.queues.cluster.get(name)
    preempted = verdict.code is Code.PREEMPTED or (job.preemptor and verdict.phase is PENDING)
    if verdict.code is Code.PREEMPTED and not verdict.cause:
        summary = ""
        advice += f" {against_preemption(job)}"
    if wait.shortage and queue:
        summary = _with_shortage(wait, wait.shortage, summary)
        if verdict.cause is not Cause.BEHIND_WAITING_HEAD and verdict.code not in _OWN_ADVICE:
            advice = quota_advice(wait.usage, queue, wait.shortage, wait.position)
        elif verdict.cause is Cause.BEHIND_WAITING_HEAD and wait.usage.shortage(name, wait.ask) is None:
            advice += _ONLY_THE_ORDER
    if verdict.code is Code.WAITING_FOR_PREEMPTION and wait.shortage:
        holders = (each.job for each in wait.usage.holders(name, wait.shortage.where))
        evicted = [each for each in holders if each.diagnosis.evicting and each.diagnosis.since]
        if first := min(evicted, key=lambda each: each.diagnosis.since or 0, default=None):
            victim, when = job_name(first.namespace, first.name), format_time(first.diagnosis.since or 0)
            summary += f" The first of them, {victim}, was told to stop at {when}."
            advice = (
                "That takes no longer than its Pods' grace period. After that, an administrator must see "
                "why its Pods remain and whether its operator runs, or delete it."
            )
        else:
            summary += " None that holds that quota is being evicted now."
            advice = "If this lasts, others get what its preemptions free. An administrator should see who"
            advice += (
                ", and whether a Workload ahead of it can never fit." if (wait.position or 0) > 1 else "."
            )
    local = wait.queues.local.get(verdict.local_queue, verdict.namespace)
    if (
        queue is None
        and local
        and not wait.queues.cluster.lacks(local.cluster_queue)
        and local.activity.active is False
        and job.diagnosis.in_queue
        and not verdict.cause
    ):
        # Whoever may read only this namespace learns of the ClusterQueue from nothing else.
        said = shorten(" ".join(local.activity.message.split()).rstrip("."), _LONGEST_QUOTATION)
        summary += f" LocalQueue {local.name} says Active=False ({local.activity.reason}): {quoted(said)}."
        whose = f"ClusterQueue {only_a_name(local.cluster_queue)}"
        advice = f"Nothing starts until that LocalQueue is active. Ask an administrator about {whose}."
    if preempted:
        summary += f" {_preempted(job, wait.preemptor)}"
    return plain._replace(summary=summary.strip(), advice=advice)


def with_idle_holders(wait: Wait, faults: Mapping[Key, Fault], plain: Explanation) -> Explanation:
    """Quota comes free as jobs end, and one that does not run does not end."""
    if not (faults and wait.shortage) or wait.verdict.code is Code.WAITING_FOR_PREEMPTION:
        return plain
    idle = [
        job_name(job.namespace, job.name)
        for job in (each.job for each in wait.usage.holders(wait.verdict.cluster_queue, wait.shortage.where))
        if (fault := faults.get((job.namespace, job.name)))
        and (fault.attention is not Attention.WAITING or job.diagnosis.timed_out_since)
    ]
    if not idle:
        return plain
    return plain._replace(
        summary=f"{plain.summary} Quota is held by {some_of(idle, _MOST_BORROWERS_NAMED)}, "
        "whose Pods are missing or do not run.",
        advice=f"Have those Workloads fixed or deleted, since they may never end. {plain.advice}",
    )


def _with_shortage(wait: Wait, shortage: Shortage, plain: str) -> str:
    verdict, name = wait.verdict, wait.verdict.cluster_queue
    if wait.usage.shortage(name, wait.ask) is None:
        turn = f"It is {ordinal(wait.position)}, and the" if wait.position else "The"
        return f"{plain} {turn} head waits for {wanted(shortage)}. {who_has_it(wait.usage, name, shortage)}"
    waits = (
        f"Waits for {wanted(shortage)}{place(name, wait.position)}. {who_has_it(wait.usage, name, shortage)}"
    )
    if verdict.cause is Cause.BEHIND_WAITING_HEAD:
        return f"{plain} {waits}"
    # What Kueue has said of quota, or left unsaid, adds nothing to this. An eviction does.
    return f"{waits} {plain}".strip() if verdict.code in _WORTH_KEEPING else waits


def ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def place(cluster_queue: str, position: int | None) -> str:
    return f", {ordinal(position)} in {cluster_queue}" if position else f" in ClusterQueue {cluster_queue}"


def wanted(shortage: Shortage) -> str:
    return f"{format_quantity(shortage.resource, shortage.asked)} {shortage.resource}"


def who_has_it(usage: QuotaUsage, name: str, shortage: Shortage) -> str:
    node, where = usage.node(name), shortage.where
    assert node is not None

    def amount(thousandths: int) -> str:
        return format_quantity(where.resource, thousandths)

    nominal, used, lent = node.nominal(where), node.usage[where], node.lent(where)
    borrowers = usage.borrowers(name, where)
    others = some_of(map(queue_name, borrowers), _MOST_BORROWERS_NAMED) or "its cohort"
    if shortage.lent:
        state = f"{amount(lent)} of {name}'s {amount(nominal)} {_is(lent)} lent to {others}"
    elif used > nominal and node.parent is None:
        state = f"{name} uses {amount(used)}, more than its quota of {amount(nominal)}"
    elif used > nominal:
        state = f"{name} uses its own {amount(nominal)} and borrows {amount(used - nominal)}"
    elif nominal:
        state = f"{amount(used)} of {name}'s {amount(nominal)} {_is(used)} in use"
        state += f", and {amount(lent)} lent to {others}" if lent else ""
    else:
        state = f"{name} has none of its own, and can borrow {amount(shortage.available)} now"
    if shortage.asked <= shortage.available:
        return f"{state}, and more is asked for than the {amount(shortage.available)} left."
    if (free := node.available(where)) < 0:
        return f"{state}, so {amount(shortage.asked - free)} of flavor {shortage.flavor} must be freed first."
    short = amount(shortage.asked - shortage.available)
    return f"{state}, so it needs {short} more of flavor {shortage.flavor}."


def _is(thousandths: int) -> str:
    return "is" if thousandths == 1000 else "are"


def quota_advice(usage: QuotaUsage, queue: ClusterQueue, shortage: Shortage, position: int | None) -> str:
    if shortage.lent and queue.reclaims in _LENT:
        return _LENT[queue.reclaims].format(name=queue.name)
    node, where = usage.node(queue.name), shortage.where
    assert node is not None
    preempts = queue.preempts_within not in ("", "Never")
    # Priority puts a job ahead of others that wait, or lets it preempt within its queue's own quota.
    by_priority = (position or 0) > 1 or (
        preempts and node.usage[where] and shortage.asked <= node.nominal(where)
    )
    divisible = shortage.asked > MILLI or not is_accelerator(shortage.resource)
    ways = ["ask for less"] * divisible + ["raise its priority"] * bool(by_priority)
    advice = _IN_USE + f" To start sooner, {' or '.join(ways)}." * bool(ways)
    if shortage.asked > node.nominal(where) and node.parent is not None:
        advice += " It must borrow, and no priority takes quota from a queue that stays within its own."
        advice += " An administrator can give its queue nominalQuota." * (not node.nominal(where))
    elif position == 1 and not preempts:
        advice += " It is first in a queue that preempts none of its own, so priority will not help."
    return advice


def against_preemption(job: Job) -> str:
    """Priority is no shield for a job that runs on borrowed quota."""
    said = " ".join(fact.message or "" for fact in (job.diagnosis.disruption, job.diagnosis.evidence) if fact)
    if "prioritization in the ClusterQueue" in said:
        return "A higher priority makes this rarer."
    if "within the cohort" in said:
        return "It ran on borrowed quota. A queue whose nominal quota holds it makes this rarer."
    return "A higher priority makes this rarer, unless it runs on borrowed quota."


def _preempted(job: Job, preemptor: Job | None) -> str:
    count = dict(job.diagnosis.evictions).get("Preempted", 1)
    by = job_name(preemptor.namespace, preemptor.name) if preemptor else "another Workload"
    if count > 1:
        return f"Was preempted {count:,} times, last to make room for {by}."
    return f"Was preempted once, to make room for {by}."
