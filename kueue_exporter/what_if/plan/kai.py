"""KAI's Queues: their ceilings, their mistakes, and the PodGroups that a change to them would affect."""

from collections.abc import Iterator
from typing import NamedTuple

from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.codes import PENDING, Code
from kueue_exporter.model.job import Job
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.schedulers.kai.queues import QueueTree
from kueue_exporter.schedulers.kai.quota import counted_as
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.what_if.plan.change import KAI_QUEUE, named
from kueue_exporter.what_if.plan.model import AffectedJob, Effect, Mistake
from kueue_exporter.what_if.plan.obstacles import Obstacle
from kueue_exporter.what_if.plan.workloads import affected, newly_stranded


class Ceiling(NamedTuple):
    amount: int
    # The Queue whose limit it is.
    set_by: str


def ceilings_in(tree: QueueTree) -> dict[str, dict[str, Ceiling]]:
    """By Queue and resource, the lowest limit of it and its ancestors. What is unlimited is left out."""
    found: dict[str, dict[str, Ceiling]] = {}
    queues = tree.queues.records()
    below = {child for queue in queues for child in tree.children(queue.name)}
    parents_first = [queue.name for queue in queues if queue.name not in below]
    for name in parents_first:
        queue = tree.queues.get(name)
        assert queue
        ceilings = dict(found.get(queue.parent, {}) if name in below else {})
        for quota in queue.quotas:
            above = ceilings.get(quota.resource)
            if quota.limit is not None and (above is None or quota.limit <= above.amount):
                ceilings[quota.resource] = Ceiling(quota.limit, name)
        found[name] = ceilings
        parents_first += tree.children(name)
    return found


def affected_pod_groups(before: KaiResult, after: KaiResult) -> Iterator[AffectedJob]:
    if not before.tree.queues.listed:
        return
    sides = [(each.tree, ceilings_in(each.tree)) for each in (before, after)]
    for job in before.jobs.records():
        if job.diagnosis.phase is PENDING and job.diagnosis.awaiting_admission:
            queue, least = job.cluster_queue, _least(job, before)
            was, will = (list(_obstacles(queue, least, *side)) for side in sides)
            if stranded := newly_stranded(job, queue, was, will):
                yield stranded
            elif was and not will:
                yield affected(job, queue, Effect.CAN_FIT, f"Could fit in Queue {queue}.")


def _least(job: Job, result: KaiResult) -> dict[str, int]:
    """A PodGroup asks for all its Pods, and can start with minMember of them."""
    needed = job.admission.pods if job.admission else 1
    pods = max(result.live_pods(job), needed)
    least: dict[str, int] = {}
    for resource, amount in job.requests:
        least[counted_as(resource)] = least.get(counted_as(resource), 0) + amount * needed // pods
    return least


def _obstacles(
    name: str, least: dict[str, int], tree: QueueTree, ceilings: dict[str, dict[str, Ceiling]]
) -> Iterator[Obstacle]:
    its = f"Its Queue {name} would"
    if tree.queues.lacks(name):
        yield Obstacle(Effect.LOSES_QUEUE, Code.CLUSTER_QUEUE_MISSING, f"{its} not exist.")
    elif name in tree.breaks or tree.is_ignored(name):
        yield Obstacle(Effect.LOSES_QUEUE, Code.CLUSTER_QUEUE_MISSING, f"{its} have no root.")
    elif tree.children(name):
        words = f"{its} have Queues below it, and KAI schedules only in those that have none."
        yield Obstacle(Effect.LOSES_QUEUE, Code.NO_DECISION, words)
    for resource, (most, set_by) in ceilings.get(name, {}).items():
        if least.get(resource, 0) > most:
            words = (
                f"Asks for {amount_of(resource, least[resource])}, and the limit of Queue {set_by} "
                f"would be {format_quantity(resource, most)}."
            )
            yield Obstacle(Effect.NEVER_FITS, Code.EXCEEDS_QUOTA, words)


def kai_mistakes(result: KaiResult) -> Iterator[Mistake]:
    tree, ceilings = result.tree, ceilings_in(result.tree)
    for queue in tree.queues.records():
        subject = named(KAI_QUEUE, queue.name)
        for quota in result.quotas(queue.name):
            resource, ceiling = quota.resource, ceilings.get(queue.name, {}).get(quota.resource)
            if ceiling and quota.limit is not None and quota.limit > ceiling.amount:
                yield Mistake(
                    subject,
                    f"Its limit of {amount_of(resource, quota.limit)} is above that of Queue "
                    f"{ceiling.set_by}, so it can never use more than {amount_of(resource, ceiling.amount)}.",
                    f"Raise the limit of {ceiling.set_by}, or lower this one.",
                )
            elif ceiling and (quota.nominal or 0) > ceiling.amount:
                yield Mistake(
                    subject,
                    f"Its quota of {amount_of(resource, quota.nominal or 0)} is above the limit of Queue "
                    f"{ceiling.set_by}, which is {format_quantity(resource, ceiling.amount)}.",
                    "Raise the limit. One that is left out is 0, and -1 is unlimited.",
                )
            elif quota.limit == 0 and resource != "gpu":
                yield Mistake(
                    subject,
                    f"Its {resource} limit is 0, so no Pod that asks for {resource} can run in it.",
                    "Set the limit. One that is left out is 0, and -1 is unlimited.",
                )
            offered = sum((quota.offered or {}).values())
            if quota.offered and (quota.nominal or 0) > offered:
                yield Mistake(
                    subject,
                    f"Its quota of {amount_of(resource, quota.nominal or 0)} is more than the nodes offer, "
                    f"which is {amount_of(resource, offered)}.",
                    "Lower the quota, unless more nodes are coming.",
                )
