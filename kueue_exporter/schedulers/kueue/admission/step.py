"""What Kueue would do next with the Workloads of one evaluation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from kueue_exporter.model.job import Ask, Job, Usage
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.admission.scheduler import Nomination, Scheduler
from kueue_exporter.schedulers.kueue.admission.workloads import Queue, Workload
from kueue_exporter.schedulers.kueue.queues.assignment import (
    Assignment,
    Demand,
    Shortage,
    added_up,
    find_shortage,
)
from kueue_exporter.schedulers.kueue.queues.order import QueueOrder, never_fits, place_in_queue
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota

# A resource group with no flavor to choose from.
NEVER_FITS: Demand = ((),)
# For one tree of cohorts: a few seconds.
_MOST_STEPS = 500_000


class Decision(NamedTuple):
    # None if it waits.
    assignment: Assignment | None = None
    borrows: bool = False
    victims: Sequence[Job] = ()
    # Some of its victims are in other queues.
    reclaims: bool = False
    # What must be freed, by its victims or by Workloads that end.
    shortage: Shortage | None = None
    # The rest is only for a Workload that is being submitted: how many are ahead of it in its queue,
    ahead: int = 0
    # whether it waits for its turn in a StrictFIFO queue, the first ahead of it there that can never fit,
    behind_head: bool = False
    blocker: Job | None = None
    # and the StrictFIFO head of another queue for which the free quota is kept.
    kept_for: Job | None = None


class AdmissionStep:
    """Each tree of cohorts is scheduled when it is first asked about. For one thread.

    It takes quota from `usage`. The Workloads that are `unsubmitted` are left out until `submit`.
    Those in `freed` first give up that much of their quota.
    """

    def __init__(
        self,
        queues: Queues,
        order: QueueOrder,
        usage: QuotaUsage,
        verdict_of: Callable[[Job], Verdict],
        ask_of: Callable[[Job], Ask],
        now: float,
        unsubmitted: Collection[Job],
        freed: Mapping[Job, Usage],
    ) -> None:
        self.usage, self._freed = usage, freed
        self._queues, self._order, self._now = queues, order, now
        self._verdict_of, self._ask_of, self._unsubmitted = verdict_of, ask_of, set(unsubmitted)
        self._schedulers: dict[str, Scheduler[Job]] = {}
        # Of the trees scheduled so far, in order: those admitted, and each victim with its preemptor.
        self.admitted: dict[Job, Decision] = {}
        self.preempted: dict[Job, Job] = {}
        # By ClusterQueue: how many are queued at each priority, and the first that can never fit.
        self._queued: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._blockers: dict[str, Job] = {}

    def of(self, job: Job) -> Decision | None:
        """For a pending Workload. None where its tree cannot be seen whole."""
        name = self._verdict_of(job).cluster_queue
        if (scheduler := self._scheduler(name)) is None:
            return None
        node, demand = scheduler.queues[name].node, self.usage.demands(name)(self._ask_of(job))
        return self.admitted.get(job) or Decision(shortage=find_shortage(node, demand))

    def schedule_all(self) -> None:
        for queue in self._queues.cluster.records():
            self._scheduler(queue.name)

    @property
    def exhausted(self) -> bool:
        return any(scheduler.exhausted for scheduler in self._schedulers.values())

    def decide(self, job: Job, name: str, demand: Demand) -> Decision:
        """For a Workload that would be submitted to that ClusterQueue next. It changes nothing."""
        return self._decide(job, name, demand)[0]

    def submit(self, job: Job, name: str, demand: Demand) -> None:
        nomination, scheduler = self._decide(job, name, demand)[1], self._schedulers[name]
        if nomination is None:
            self._enqueue(scheduler, _workload(job, name, demand))
            return
        scheduler.admit(nomination, self._now)
        if nomination.victims:
            self._schedule(scheduler)

    def node(self, name: str) -> QuotaNode:
        """The quota of a ClusterQueue whose tree can be seen, after the admissions so far."""
        scheduler = self._scheduler(name)
        assert scheduler is not None
        return scheduler.queues[name].node

    def _scheduler(self, name: str) -> Scheduler[Job] | None:
        """That of its tree, which has admitted all that it can."""
        if name not in self._schedulers and (tree := self._queues.tree(name)):
            nodes = [(queue, self.usage.node(queue.name)) for queue in tree]
            scheduler = Scheduler[Job]((Queue(queue, node) for queue, node in nodes if node), _MOST_STEPS)
            preempts = any({queue.preempts_within, queue.reclaims} != {"Never"} for queue in tree)
            for queue in tree:
                for job in self.usage.holding(queue.name) if self._freed else ():
                    scheduler.queues[queue.name].node.release(self._freed.get(job, ()))
                # An inactive queue still lends and borrows, but Kueue preempts none of its Workloads.
                if not (queue.stopped or queue.fault):
                    if preempts:
                        self._add_holders(scheduler, queue)
                    self._add_pending(scheduler, queue.name)
            self._schedule(scheduler)
            self._schedulers |= dict.fromkeys(scheduler.queues, scheduler)
        return self._schedulers.get(name)

    def _decide(self, job: Job, name: str, demand: Demand) -> tuple[Decision, Nomination[Job] | None]:
        scheduler, priority = self._scheduler(name), job.priority or 0
        assert scheduler is not None
        queue, blocker = scheduler.queues[name], self._blockers.get(name)
        ahead = sum(count for level, count in self._queued[name].items() if level >= priority)
        waits = Decision(shortage=find_shortage(queue.node, demand), ahead=ahead)
        if queue.strict_fifo and (ahead or (queue.spec.pending and not self._order.is_known(name))):
            blocker = blocker if blocker and _is_ahead(blocker, job) else None
            return waits._replace(behind_head=True, blocker=blocker), None
        nomination = scheduler.nominate(scheduler.arrive(_workload(job, name, demand)))
        if nomination is None:
            return waits, None
        if head := scheduler.kept_for(nomination):
            return waits._replace(kept_for=head.subject), None
        return _admitted(nomination)._replace(shortage=waits.shortage, ahead=ahead), nomination

    def _add_holders(self, scheduler: Scheduler[Job], queue: ClusterQueue) -> None:
        for job in sorted(self.usage.holding(queue.name), key=lambda job: job.uid):
            assert job.reservation is not None
            usage = usage_of(job, queue)
            if freed := self._freed.get(job):
                usage = tuple((Counter(dict(added_up([usage]))) - Counter(dict(freed))).items())
            # The queue's usage has counted it already.
            scheduler.queues[queue.name].node.release(usage)
            scheduler.hold(_workload(job, queue.name, ((usage,),)), usage, job.reservation.since)

    def _add_pending(self, scheduler: Scheduler[Job], name: str) -> None:
        demand_of = self.usage.demands(name)
        for job in self._order.positions(name):
            if job in self._unsubmitted:
                continue
            verdict = self._verdict_of(job)
            if verdict.variant:
                # Its parent stands for it.
                self._queued[name][job.priority or 0] += 1
                continue
            # Those behind a blocked head need action too, but not on themselves.
            blocks = never_fits(verdict) and not self._order.head_of(verdict) and self._order.is_known(name)
            demand = NEVER_FITS if blocks else demand_of(self._ask_of(job))
            self._enqueue(scheduler, _workload(job, name, demand, waits_for_quota(verdict)))

    def _enqueue(self, scheduler: Scheduler[Job], workload: Workload[Job]) -> None:
        job, name = workload.subject, workload.cluster_queue
        scheduler.enqueue(workload)
        self._queued[name][workload.priority] += 1
        if workload.demand is NEVER_FITS:
            self._blockers[name] = min(self._blockers.get(name, job), job, key=place_in_queue)

    def _schedule(self, scheduler: Scheduler[Job]) -> None:
        for nomination, holder in scheduler.schedule(self._now):
            self.admitted[holder.workload.subject] = _admitted(nomination)
            for victim in nomination.victims:
                self.admitted.pop(victim.workload.subject, None)
                self.preempted.setdefault(victim.workload.subject, holder.workload.subject)


def _workload(job: Job, name: str, demand: Demand, admissible: bool = True) -> Workload[Job]:
    return Workload(job, name, job.priority or 0, job.queued_since, demand, admissible)


def _admitted(nomination: Nomination[Job]) -> Decision:
    victims = [victim.workload.subject for victim in nomination.victims]
    own = nomination.queued.workload.cluster_queue
    reclaims = any(victim.workload.cluster_queue != own for victim in nomination.victims)
    return Decision(nomination.assignment, nomination.borrows, victims, reclaims)


def _is_ahead(other: Job, job: Job) -> bool:
    return place_in_queue(other) <= place_in_queue(job)
