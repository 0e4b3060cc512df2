"""The words for a wait that does not end by itself."""

from dataclasses import dataclass
from itertools import islice

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.codes import Detail
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import job_name
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.endless.overtaking import Overtaken, Overtaking
from kueue_exporter.schedulers.kueue.endless.own_quota import Deadlock, Hold, OwnQuota
from kueue_exporter.schedulers.kueue.endless.owner_loops import OwnerLoops
from kueue_exporter.schedulers.kueue.owners import Owner
from kueue_exporter.schedulers.kueue.queues.assignment import Shortage
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.words.phrases import DESCRIBE_QUEUE, only_a_name

_STOP_ONE_FIRST = (
    "kubectl -n {namespace} patch deployment {name} --type merge -p "
    '{{"spec":{{"strategy":{{"rollingUpdate":{{"maxSurge":0,"maxUnavailable":1}}}}}}}}'
)
_WHY_IT_IS_KEPT = {
    Hold.ROLLOUT: "The old Pods of its own {owner} hold {held}, and the rolling update stops them "
    "only once new ones are ready",
    Hold.REPLICAS: "The other replicas of its own {owner} hold {held}, and they never end",
    Hold.PARENT: "{owner}, which created it, holds {held} while it waits for it to run",
}
_ADVICE = {
    Hold.ROLLOUT: "Set maxSurge to 0 and maxUnavailable to 1 or more in the strategy of {owner}, so that "
    "an old Pod stops first. It then serves with fewer replicas for a while. "
    "Or ask an administrator for {more}.",
    Hold.REPLICAS: "Lower the replicas of {owner}, or ask an administrator for {more}.",
    Hold.PARENT: "Stop {owner}{or_another}, or ask an administrator for {more}. To prevent it, have such "
    "drivers ask for no {resource}, or submit them to another queue than the Pods that they create.",
}


@dataclass(frozen=True)
class EndlessWaits:
    own_quota: OwnQuota
    overtaking: Overtaking
    owner_loops: OwnerLoops

    def explain(
        self, job: Job, verdict: Verdict, queue: ClusterQueue | None, quoting: bool
    ) -> Explanation | None:
        if verdict.detail is Detail.QUOTA_HELD_BY_OWNER:
            return _held_by_its_owner(self.own_quota.deadlocks[job], verdict.cluster_queue)
        if verdict.detail is Detail.OVERTAKEN and queue:
            return _overtaken(self.overtaking.overtaken[job], queue, quoting)
        return None

    def in_a_loop(self, job: Job, plain: Explanation) -> Explanation | None:
        if (loop := self.owner_loops.loops.get((job.namespace, job.name))) is None:
            return None
        owner, times = loop
        return plain._replace(
            summary=f"Its {_named(owner)} has been preempted {times} times within a day, "
            f"each time as a new Workload. {plain.summary}",
            advice=f"Give the Pods of {_named(owner)} a priority as high as their preemptors have. "
            "If they run on borrowed quota, use a queue whose nominal quota holds them.",
            commands=(
                *plain.commands,
                *shell_command(
                    "kubectl -n {namespace} get events --field-selector reason=Preempted",
                    namespace=job.namespace,
                ),
            ),
        )


def _named(owner: Owner) -> str:
    return f"{only_a_name(owner.kind)} {only_a_name(owner.name)}"


def _amount(shortage: Shortage, amount: int) -> str:
    return f"{format_quantity(shortage.resource, amount)} {shortage.resource}"


def _held_by_its_owner(deadlock: Deadlock, queue: str) -> Explanation:
    owner, shortage, head = deadlock.owner, deadlock.shortage, deadlock.head
    others = len(deadlock.keepers) - 1
    missing = format_quantity(shortage.resource, shortage.asked - shortage.available)
    fields = {
        "owner": _named(owner),
        "held": _amount(shortage, deadlock.held),
        "resource": shortage.resource,
        "more": f"{missing} more {shortage.resource} of flavor {shortage.flavor} in ClusterQueue {queue}",
        "or_another": " or another that holds the quota" if others else "",
    }
    who = f"Is behind {job_name(head.namespace, head.name)}, which waits" if head else "Waits"
    summary = f"{who} for {_amount(shortage, shortage.asked)} in ClusterQueue {queue}. "
    summary += _WHY_IT_IS_KEPT[deadlock.hold].format_map(fields) + ". "
    if others:
        # Other teams' owners are not named.
        near = (
            _named(each) for each in deadlock.keepers if each != owner and each.namespace == owner.namespace
        )
        named = "".join(f", such as {each}," for each in islice(near, 1))
        verb = "keeps" if others == 1 else "keep"
        summary += f"{counted(others, 'other owner')}{named} {verb} quota in the same way. "
    left = format_quantity(shortage.resource, shortage.available)
    outcome = "this is a deadlock" if deadlock.certain else "it will not start unless one of them scales down"
    if not (deadlock.certain or others):
        outcome = "it will not start"
    summary += f"That leaves {left} when every other job has ended, so {outcome}."
    commands = shell_command(DESCRIBE_QUEUE, cluster_queue=queue)
    if deadlock.hold is Hold.ROLLOUT:
        commands = (*commands, *shell_command(_STOP_ONE_FIRST, namespace=owner.namespace, name=owner.name))
    return Explanation(summary, _ADVICE[deadlock.hold].format_map(fields), commands)


def _overtaken(overtaken: Overtaken, queue: ClusterQueue, quoting: bool) -> Explanation:
    shortage = overtaken.shortage
    summary = (
        f"Needs {_amount(shortage, shortage.asked)} at once, and may never start: "
        "smaller, later jobs overtake it. "
        f"ClusterQueue {queue.name} is BestEffortFIFO, so they take the quota as it is released."
    )
    # A label must not change with every admission.
    if quoting:
        held = format_quantity(shortage.resource, overtaken.held)
        summary += f" At least {overtaken.by:,} have passed it, and they now hold {held}."
    advice = (
        f"An administrator can set the queueingStrategy of ClusterQueue {queue.name} to StrictFIFO, "
        "which keeps released quota for the first in line"
    )
    within_nominal = any(
        (each.flavor, each.resource) == shortage.where and each.nominal >= shortage.asked
        for each in queue.quotas
    )
    if not within_nominal:
        advice += ". It is larger than the nominal quota, so it cannot count on preempting."
    elif queue.preempts_within == "Never":
        advice += ", or its preemption.withinClusterQueue to LowerOrNewerEqualPriority."
        advice += " A higher priority alone does not help."
    else:
        advice = f"Give it a higher priority than those jobs, so that it preempts them. {advice}."
    return Explanation(summary, advice, shell_command(DESCRIBE_QUEUE, cluster_queue=queue.name))
