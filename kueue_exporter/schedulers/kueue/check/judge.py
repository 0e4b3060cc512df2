"""What would happen to these jobs if they were submitted now, one after another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product

from msgspec.structs import replace

from kueue_exporter.base.text import counted, some_of
from kueue_exporter.model.checks import CheckedJob, Outcome, UnjudgedJob
from kueue_exporter.model.codes import PENDING, Attention, Cause, Code
from kueue_exporter.model.job import WORKLOAD, Ask, Diagnosis, Fact, Job, Reservation, Usage
from kueue_exporter.model.mentions import job_name
from kueue_exporter.model.starts import Outlook
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.schedulers.kueue.check import capacity, nodes, route, webhook
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge, never
from kueue_exporter.schedulers.kueue.check.manifests import PREFIX, Manifest
from kueue_exporter.schedulers.kueue.check.requests import Pods, pods_of
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues import quota
from kueue_exporter.schedulers.kueue.queues.first_verdict import first_verdict
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.quota import Demand, QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.queues.usage import QuotaUsage, usage_of, waits_for_quota
from kueue_exporter.schedulers.kueue.start.start_times import StartTimes
from kueue_exporter.schedulers.kueue.words import quota as quota_words
from kueue_exporter.schedulers.kueue.words import summary

_PROVISIONING = "kueue.x-k8s.io/provisioning-request"
_SUBMITTED = Diagnosis(
    PENDING,
    Code.NO_DECISION,
    Attention.WAITING,
    Fact(Code.NO_DECISION),
    None,
    awaiting_admission=True,
    in_queue=True,
)


class Judge:
    def __init__(self, kueue: CheckingKueue, now: float, since_0_20: bool) -> None:
        self._since_0_20 = since_0_20
        self._adds_tolerations = nodes.is_managed(kueue.cluster)
        self._kueue = kueue
        self._now = now
        self._result = result = kueue.result
        # Of its own, since it takes quota from it.
        self._usage = QuotaUsage(result.verdicts, kueue.queues, kueue.flavors)
        runs = result.objects.transitions.runs
        self._start_times = StartTimes(result.verdicts, kueue.queues, result.order, self._usage, runs, now)
        # By ClusterQueue: the jobs of this file that would wait, and whether each ever could start.
        self._waiting: defaultdict[str, dict[Job, bool]] = defaultdict(dict)
        self._started: defaultdict[QuotaNode, int] = defaultdict(int)
        self._notes: list[str] = []
        self._admit_what_fits()

    def check(
        self, manifests: Iterable[Manifest], default_namespace: str
    ) -> Iterator[CheckedJob | UnjudgedJob]:
        for index, manifest in enumerate(manifests):
            namespace, self._notes = manifest.metadata.namespace or default_namespace, []
            try:
                answer = self._judge(manifest, namespace, index)
            except Answer as early:
                answer = early
            except CannotJudge as doubt:
                yield UnjudgedJob(namespace, manifest.kind, manifest.name, str(doubt))
                continue
            words = " ".join([answer.summary, *dict.fromkeys(self._notes)])
            yield CheckedJob(
                namespace, manifest.kind, manifest.name, answer.outcome, words, answer.advice, answer.start
            )

    def _judge(self, manifest: Manifest, namespace: str, index: int) -> Answer:
        """In the order in which Kueue would meet each obstacle."""
        kueue, usage = self._kueue, self._usage
        if manifest.unknown:
            raise CannotJudge(manifest.unknown)
        local = route.local_queue_of(kueue, manifest, namespace)
        route.check_managed(kueue, manifest, namespace)
        webhook.validate(kueue.config, manifest, self._notes)
        priority = route.priority_of(kueue, manifest, self._since_0_20, self._notes)
        queue = route.cluster_queue_of(kueue, local)
        # The name puts it behind the others of its second, and keeps the order of the file.
        job = Job(WORKLOAD, namespace, manifest.name, f"~{index:09}", _SUBMITTED, None, local.name)
        job = replace(job, priority=priority, queued_since=int(self._now) + 1)
        verdict = first_verdict(kueue.queues, job)
        said = summary.explain(kueue.queues, job, verdict, None, quoting=True)
        if verdict.attention is Attention.ACTION_NEEDED:
            return never(said.summary, said.advice)
        has_run = any(each.namespace == namespace for each in usage.holding(queue.name))
        route.check_namespace_selector(kueue, queue, namespace, has_run)
        pod_sets = pods_of(kueue, manifest, namespace, self._since_0_20, self._adds_tolerations, self._notes)
        node = usage.node(queue.name)
        if node is None:
            raise CannotJudge(f"not all of cohort {queue.cohort} can be seen")
        minimums = tuple(pods.total(pods.fewest) for pods in pod_sets)
        job = replace(job, ask=Ask(minimums, tuple(pods.placement for pods in pod_sets)))
        try:
            capacity.check_coverage(kueue, node, pod_sets)
            demands = [capacity.demand_for(kueue, node, pods, pods.fewest) for pods in pod_sets]
            capacity.check_size(node, tuple(chain.from_iterable(demands)))
        except Answer:
            self._waiting[queue.name][job] = False
            raise
        if kueue.flavors.installed is not False and not kueue.flavors.listed:
            raise CannotJudge("the ResourceFlavors, which decide what quota it can use, cannot be seen")
        self._check_empty_nodes(queue, pod_sets, demands)
        if not manifest.active:
            return never("It is deactivated: spec.active is false.", "Set spec.active to true.")
        if verdict.cause is Cause.QUEUE_STOPPED:
            return Answer(Outcome.WAITS, said.summary, said.advice)
        if gate := manifest.metadata.annotations.get(f"{PREFIX}admission-gated-by"):
            return Answer(
                Outcome.WAITS, f"Would wait for the admission gate {gate}.", "Its controller lifts it."
            )
        if answer := self._wait(job, queue, node, tuple(chain.from_iterable(demands))):
            self._waiting[queue.name][job] = True
            return answer
        return self._start(job, queue, node, pod_sets)

    def _wait(self, job: Job, queue: ClusterQueue, node: QuotaNode, demand: Demand) -> Answer | None:
        result, name = self._result, queue.name
        earlier = {other: could for other, could in self._waiting[name].items() if _is_ahead(other, job)}
        ahead = [other for other in result.order.positions(name) if _is_ahead(other, job)]
        head = result.order.heads.get(name) if ahead else None
        strict, sees_queue = queue.strategy == STRICT_FIFO, result.order.is_known(name)
        blockers = [head.job] if head and head.cause_behind is Cause.BEHIND_BLOCKED_HEAD else []
        if strict and (blockers := blockers + [other for other, could in earlier.items() if not could]):
            blocker = job_name(blockers[0].namespace, blockers[0].name)
            return Answer(
                Outcome.WAITS,
                f"Would wait behind {blocker}, which blocks the StrictFIFO ClusterQueue {name}.",
                f"Have {blocker} fixed or deleted first, or use a higher priority or another queue.",
            )
        place = quota_words.place(name, len(ahead) + len(earlier) + 1 if sees_queue else None)
        if shortage := quota.find_shortage(node, demand):
            words = f"Would wait for {quota_words.wanted(shortage)}{place}. "
            words += quota_words.who_has_it(self._usage, name, shortage)
            if self._may_preempt(job, queue, shortage):
                words += " Kueue may make room at once, by preempting Workloads of a lower priority."
            advice = quota_words.quota_advice(queue, shortage)
        elif quota.assign_flavors(node, demand) is None:
            words = (
                f"Would wait{place}: the flavors that its first pod sets take leave too little for the rest."
            )
            advice = "Give each pod set a nodeSelector that picks its flavor."
        elif strict and (ahead or earlier or (queue.pending and not sees_queue)):
            words = f"Would wait its turn{place}, which is StrictFIFO."
            advice = "Kueue looks at it once those ahead of it are admitted. A higher priority goes first."
        elif holder := self._reserved_for(node, demand):
            kept_for = job_name(holder.namespace, holder.name)
            words = f"Would wait{place}: Kueue keeps the free quota for {kept_for}."
            return Answer(
                Outcome.WAITS, words, "It starts after that head of a StrictFIFO queue in its cohort."
            )
        else:
            return None
        if started := self._started[node.root]:
            words += f" That counts {counted(started, 'earlier job')} of this file."
        self._start_times.add(job, name)
        why_not = result.why_no_estimate(name)
        outlook = Outlook(why_not=why_not) if why_not else self._start_times.outlook(job, name)
        return Answer(Outcome.WAITS, f"{words} {outlook.sentence}", advice, outlook.start(self._now))

    def _may_preempt(self, job: Job, queue: ClusterQueue, shortage: quota.Shortage) -> bool:
        lower = (other for other in self._usage.holding(queue.name) if not _is_ahead(other, job))
        freed = sum(
            amount for other in lower for where, amount in usage_of(other, queue) if where == shortage.where
        )
        return queue.preempts_within != "Never" and 0 < shortage.asked - shortage.available <= freed

    def _start(self, job: Job, queue: ClusterQueue, node: QuotaNode, pod_sets: list[Pods]) -> Answer:
        """Its quota is free. What remains is whatever comes after the reservation."""
        kueue, counts = self._kueue, self._largest_counts(node, pod_sets)
        given: list[list[Usage]] = []
        for pods, count in zip(pod_sets, counts, strict=True):
            given.append([])
            for choices in capacity.demand_for(kueue, node, pods, count):
                given[-1].append(quota.assign_flavors(node, (choices,)) or ())
                node.take(given[-1][-1])
        taken = tuple(part for usages in given for usage in usages for part in usage)
        self._started[node.root] += 1
        self._start_times.add(replace(job, reservation=Reservation(taken, int(self._now))), queue.name)
        flavors = {where.flavor for where, _ in taken}
        if checks := _admission_checks(queue, flavors):
            words = f"Would get quota now, and then wait for admission check {some_of(checks)}."
            return Answer(Outcome.WAITS, words, "How long that takes is up to the check's controller.")
        if why := self._result.why_nothing_is_admitted():
            return Answer(
                Outcome.WAITS,
                f"Its quota is free, but {why}.",
                "`kueue-exporter explain -A` shows the cause.",
            )
        topologies = {flavor.topology for name in flavors if (flavor := kueue.flavors.get(name))} - {""}
        if why := nodes.why_room_is_unknown(kueue.cluster):
            raise CannotJudge(f"its quota is free, but {why}, so it is not known whether a node has room")
        if self._sees_nodes(queue):
            obstacles = [
                obstacle
                for pods, count, usages in zip(pod_sets, counts, given, strict=True)
                if (obstacle := nodes.obstacle_on_nodes(kueue, pods, count, self._flavors(usages), now=True))
            ]
            if obstacles:
                raise min(obstacles, key=_worst_first)
        elif topologies:
            raise CannotJudge(
                "its quota is free, but its flavor has a topologyName and the Nodes cannot be seen"
            )
        else:
            self._notes.append("Nodes were not checked.")
        unseen = {name for name in topologies if kueue.topologies.get(name) is None}
        if unseen and any(pods.levels for pods in pod_sets):
            raise CannotJudge(
                f"its quota is free, but the levels of Topology {some_of(unseen)} cannot be seen"
            )
        # Where a domain is only preferred, any nodes with room will do.
        if asked := next((pods.topology for pods in pod_sets if "required" in pods.topology.lower()), ""):
            raise CannotJudge(
                f"{asked}: its quota is free, but whether one topology domain has room is not judged"
            )
        return Answer(
            Outcome.FITS_NOW, _fits_now(node, taken, sum(counts), sum(pods.size for pods in pod_sets))
        )

    def _largest_counts(self, node: QuotaNode, pod_sets: list[Pods]) -> list[int]:
        """With partial admission, as many Pods as fit. Only one pod set may have a minimum."""

        def counts(missing: int) -> list[int]:
            return [max(pods.size - missing, pods.fewest) for pods in pod_sets]

        def fits(missing: int) -> bool:
            each = zip(pod_sets, counts(missing), strict=True)
            demand = chain.from_iterable(capacity.demand_for(self._kueue, node, *item) for item in each)
            return quota.assign_flavors(node, tuple(demand)) is not None

        spare = max((pods.size - pods.fewest for pods in pod_sets), default=0)
        return counts(bisect_left(range(spare), True, key=fits))

    def _sees_nodes(self, queue: ClusterQueue) -> bool:
        """A MultiKueue manager, which may have no Nodes at all, runs its jobs elsewhere."""
        cluster, checks = self._kueue.cluster, self._kueue.queues.checks
        remote = any(
            check.is_multikueue for rule in queue.admission_checks if (check := checks.get(rule.name))
        )
        return cluster.sees_every_node and bool(cluster.nodes.records()) and not remote

    def _check_empty_nodes(self, queue: ClusterQueue, pod_sets: list[Pods], demands: list[Demand]) -> None:
        for pods, demand in zip(pod_sets, demands, strict=True) if self._sees_nodes(queue) else ():
            choices = [
                self._flavors(usages) for usages in islice(product(*demand), capacity.MOST_ASSIGNMENTS)
            ]
            if not any(self._may_provision(queue, flavors) for flavors in choices):
                nodes.check_empty_nodes(self._kueue, pods, choices)

    def _flavors(self, usages: Sequence[Usage]) -> list[Flavor]:
        return [
            flavor for usage in usages if usage and (flavor := self._kueue.flavors.get(usage[0][0].flavor))
        ]

    def _may_provision(self, queue: ClusterQueue, flavors: Sequence[Flavor]) -> bool:
        """An admission check brings its nodes, or one that cannot be seen may."""
        checks = map(self._kueue.queues.checks.get, _admission_checks(queue, {each.name for each in flavors}))
        return any(check is None or check.controller == _PROVISIONING for check in checks)

    def _admit_what_fits(self) -> None:
        """Quota that was freed a moment ago goes to those that already wait."""
        usage = self._usage
        for verdict, group in self._result.groups.items():
            if (
                waits_for_quota(verdict)
                and not self._result.head(verdict)
                and (node := usage.node(verdict.cluster_queue))
            ):
                for job in group.by_age:
                    taken = quota.assign_flavors(node, usage.demands(verdict.cluster_queue)(job.ask))
                    if taken is None:
                        break
                    node.take(taken)

    def _reserved_for(self, node: QuotaNode, demand: Demand) -> Job | None:
        """Kueue keeps quota back for a StrictFIFO head that cannot count on preempting for it."""
        usage = self._usage
        for queue in self._kueue.queues.tree(node.name):
            head, other = self._result.order.heads.get(queue.name), usage.node(queue.name)
            waiting = head.job if head else next(iter(self._waiting[queue.name]), None)
            if (
                queue.strategy != STRICT_FIFO
                or queue.reclaims == "Any"
                or not waiting
                or other in (None, node)
            ):
                continue
            assert other is not None
            kept, borrowed = quota.kept_for_head(other, usage.demands(queue.name)(waiting.ask))
            # Those that fit in their own quota go before one that borrows.
            if borrowed and quota.within_nominal(node, quota.assign_flavors(node, demand) or ()):
                continue
            other.take(kept)
            fits = quota.assign_flavors(node, demand) is not None
            other.release(kept)
            if not fits:
                return waiting
        return None


def _admission_checks(queue: ClusterQueue, flavors: set[str]) -> list[str]:
    rules = queue.admission_checks
    return [rule.name for rule in rules if not rule.on_flavors or flavors & set(rule.on_flavors)]


def _worst_first(obstacle: Answer | CannotJudge) -> int:
    return 1 if isinstance(obstacle, CannotJudge) else 2 if obstacle.outcome is Outcome.WAITS else 0


def _is_ahead(other: Job, job: Job) -> bool:
    return (other.priority or 0) >= (job.priority or 0)


def _fits_now(node: QuotaNode, taken: Usage, admitted: int, asked: int) -> str:
    """After it has taken its quota."""
    words = f"Would start now in ClusterQueue {node.name}"
    if taken:
        main = min((where for where, _ in taken), key=lambda where: "/" not in where.resource)
        total = sum(amount for where, amount in taken if where == main)
        words += f", with {amount_of(main.resource, total)} of flavor {main.flavor}"
    words += f" and only {admitted:,} of its {asked:,} Pods." if admitted < asked else "."
    borrows = any(node.borrowed(where) for where, _ in taken)
    return f"{words} It would borrow quota, which the lender may take back." if borrows else words
