"""The Workloads whose lot the change would alter."""

from collections.abc import Iterator, Sequence

from kueue_exporter.base.text import some_of
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.model.codes import HOLDING_QUOTA, PENDING, Cause, Code
from kueue_exporter.model.job import Job
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.present.rows import Owner
from kueue_exporter.schedulers.kueue.admission.step import Decision
from kueue_exporter.what_if.plan.model import AffectedJob, Effect
from kueue_exporter.what_if.plan.obstacles import Obstacle, Obstacles
from kueue_exporter.what_if.plan.room import RoomLeft


class Outcome:
    """One side of the comparison: an evaluation, and all that Kueue would admit and preempt next."""

    def __init__(self, result: Result, obstacles: Obstacles) -> None:
        self.result, self.obstacles = result, obstacles
        self.step = result.kueue.admission_step()
        self.step.schedule_all()
        self.admitted = {_key(job): decision for job, decision in self.step.admitted.items()}
        self.preempted = {_key(victim): by for victim, by in self.step.preempted.items()}
        self._blocked = {
            _key(job): self._behind_its_head(verdict.cluster_queue)
            for verdict, group in result.kueue.groups.items()
            if verdict.cause is Cause.BEHIND_BLOCKED_HEAD
            for job in group.jobs
        }

    def in_the_way_of(self, job: Job) -> Sequence[Obstacle] | None:
        found, head = self.obstacles.of(job), self._blocked.get(_key(job))
        return (head,) if head and not found else found

    def _behind_its_head(self, queue: str) -> Obstacle:
        head = self.result.kueue.order.heads[queue].job
        words = (
            f"Would wait behind {head.namespace}/{head.name}, "
            f"which blocks the StrictFIFO ClusterQueue {queue}."
        )
        return Obstacle(Effect.STOPPED, Code.NO_DECISION, words)


def affected(job: Job, queue: str, effect: Effect, summary: str, harmed: bool = False) -> AffectedJob:
    owner = Owner(job.owner_kind, job.owner_name) if job.owner_name else None
    return AffectedJob(job.kind, job.namespace, job.name, owner, queue or None, effect, summary, harmed)


def newly_stranded(
    job: Job, queue: str, before: Sequence[Obstacle], after: Sequence[Obstacle]
) -> AffectedJob | None:
    """A stop is meant to end, so a job that was only stopped can still be harmed."""
    had = {obstacle.effect for obstacle in before}
    new = [obstacle for obstacle in after if obstacle.effect not in had]
    if not new:
        return None
    worst = min(new, key=lambda obstacle: list(Effect).index(obstacle.effect))
    return affected(job, queue, worst.effect, worst.summary, had <= {Effect.STOPPED})


def affected_workloads(today: Result, before: Outcome, after: Outcome) -> Iterator[AffectedJob]:
    starting: dict[Key, Job] = {}
    for key, job in today.snapshot.kueue.workloads.items():
        diagnosis = job.diagnosis
        if diagnosis.phase in HOLDING_QUOTA:
            if not (diagnosis.variant or diagnosis.released or diagnosis.evicting or diagnosis.deleting):
                yield from _loses_its_quota(job, before, after)
            continue
        if diagnosis.phase is not PENDING or not diagnosis.awaiting_admission:
            continue
        was, will = before.in_the_way_of(job), after.in_the_way_of(job)
        if was is None or will is None:
            continue
        found = after.obstacles.queue_of(job) or before.obstacles.queue_of(job)
        queue = found.name if found else ""
        if stranded := newly_stranded(job, queue, was, will):
            yield stranded
        elif key in after.admitted and key not in before.admitted and not will:
            starting[key] = job
        elif was and not will:
            yield affected(job, queue, Effect.CAN_FIT, f"Could fit in ClusterQueue {queue}, and would wait.")
    room = RoomLeft(after.result.kueue)
    # In the order of admission, in which they take the nodes' room.
    for key, decision in after.admitted.items():
        if key in starting:
            yield _starts(starting[key], decision, after, room)


def _loses_its_quota(job: Job, before: Outcome, after: Outcome) -> Iterator[AffectedJob]:
    if before.obstacles.takes_quota_from(job) or _key(job) in before.preempted:
        return
    if obstacle := after.obstacles.takes_quota_from(job):
        yield affected(job, job.cluster_queue, obstacle.effect, obstacle.summary, True)
    elif by := after.preempted.get(_key(job)):
        words = f"Would be preempted to make room for {by.namespace}/{by.name}."
        yield affected(job, job.cluster_queue, Effect.EVICTED, words, True)


def _starts(job: Job, decision: Decision, after: Outcome, room: RoomLeft) -> AffectedJob:
    queue = after.obstacles.queue_of(job)
    assert queue
    assert decision.assignment
    usage = decision.assignment.usage
    words, flavors = f"Would be admitted in ClusterQueue {queue.name}", {where.flavor for where, _ in usage}
    if usage:
        where, total = min(usage, key=lambda each: "/" not in each[0].resource)
        words += f", with {amount_of(where.resource, total)} of flavor {where.flavor}"
    words += ", by borrowing" * decision.borrows
    rules = queue.admission_checks
    if checks := [rule.name for rule in rules if not rule.on_flavors or flavors & set(rule.on_flavors)]:
        return affected(job, queue.name, Effect.STARTS, f"{words}, once it passes {some_of(checks)}.")
    known = filter(None, map(after.obstacles.objects.flavors.get, flavors))
    # Kueue looks for nodes itself only where a flavor has a topology.
    placed, lacks = any(flavor.topology for flavor in known), room.take(job, decision)
    if placed and lacks:
        return affected(job, queue.name, Effect.CAN_FIT, f"Would have quota, and wait for room: {lacks}.")
    words += ", if its topology has room" * placed
    words += f", but the nodes lack room: {lacks}." if lacks else "."
    return affected(job, queue.name, Effect.STARTS, words)


def _key(job: Job) -> Key:
    return job.namespace, job.name
