"""What its Pods add to a Workload's diagnosis."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from kueue_exporter.base.times import Clock, format_time
from kueue_exporter.cluster import roots
from kueue_exporter.cluster.advice import Words, describe
from kueue_exporter.cluster.events import Topic
from kueue_exporter.cluster.faults import Expected, Fault, find_fault, find_refusal, find_stopping
from kueue_exporter.cluster.links import Link, link, links_of_owner
from kueue_exporter.cluster.pods import Pod
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.cluster.watchlist import Watchlist
from kueue_exporter.core.accelerators import is_accelerator
from kueue_exporter.core.codes import Attention, Cause, Code, Detail, Trouble
from kueue_exporter.core.job import Admission, Diagnosis, FromPods, GroupKey, Job
from kueue_exporter.core.scheduler import Explanation, Root
from kueue_exporter.kube.informer.store import Key
from kueue_exporter.schedulers.kueue.hardware import Excess, Hardware
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.summary import chiefly_held

# More nodes of its flavor would cure these.
_FOR_WANT_OF_NODES = frozenset(
    {Detail.NO_MATCHING_NODE, Detail.NODES_UNAVAILABLE, Detail.NODES_FRAGMENTED, Detail.NODES_FULL}
)
# The kubelet forgives a container that has run for 10 minutes, and waits up to 5 between two tries.
_LONGEST_TURN_OF_A_LOOP = 900


@dataclass(slots=True)
class _Memory:
    """A Workload's last fault. It outlives the Pods, which an eviction deletes."""

    uid: str
    fault: Fault
    excess: Excess | None
    in_the_way: Pod | None
    # As it read when the Workload was evicted.
    words: Words | None = None


class WorkloadPods:
    def __init__(self, cluster: Cluster, queues: Queues, candidates: Callable[[], Iterable[Key]]) -> None:
        self.cluster = cluster
        self.hardware = Hardware(cluster, queues.cluster)
        self.watchlist = Watchlist(cluster, candidates)
        self._checks = queues.checks
        self._last: dict[Key, _Memory] = {}
        # The first and the latest crash of a loop.
        self._loops: dict[Key, tuple[int, int]] = {}

    def refine(self, job: Job, own: Diagnosis) -> Diagnosis:
        key, admission = (job.namespace, job.name), job.admission
        if not (self.cluster.pods.is_current(job.namespace) or self._has_only_events):
            self.watchlist.forget(key)
            return own
        if key in self._last and self._last[key].uid != job.uid:
            self.forget(key)
        if admission is None or own.variant or self._is_remote(job, admission):
            self.watchlist.forget(key)
            return self._after_eviction(key, own)
        links = _links(job, admission)
        if own.evicting or own.deleting:
            fault = find_stopping(self.cluster, links, own.since or 0)
            past = self._after_eviction(key, own)
            self.watchlist.follow(key, links, fault)
            if fault is None:
                return past
            return replace(
                own, from_pods=replace(past.from_pods or FromPods(fault.detail), detail=fault.detail)
            )
        fault = self._find_fault(job, own, admission, links) if own.code is Code.ADMITTED else None
        self.watchlist.follow(key, links, fault)
        if fault is None:
            self._last.pop(key, None)
            return own
        from_pods = self._from_pods(fault, self._remember(job, own, fault))
        since = own.since if own.pods_not_ready else fault.since
        if fault.detail is Detail.CONTAINER_CRASHING:
            since = self._start_of_loop(key, fault.since)
        return replace(own, pods_not_ready=True, since=since, from_pods=from_pods)

    @property
    def _has_only_events(self) -> bool:
        """As in a file that was saved while no Pod could be made."""
        return self.cluster.pods.installed is False and self.cluster.events.listed

    def knows(self, job: Job) -> bool:
        key = job.namespace, job.name
        return key in self._last or self.watchlist.has(key)

    def links(self, job: Job) -> list[Link]:
        return _links(job, job.admission) if job.admission else []

    def remembered(self) -> Iterable[Key]:
        return self._last

    def forget(self, key: Key) -> None:
        self.watchlist.forget(key)
        self._last.pop(key, None)
        self._loops.pop(key, None)

    def explain(self, job: Job, key: GroupKey, plain: Explanation, quoting: bool) -> Explanation:
        """`plain` is what the Workload alone says."""
        fault, last = (
            self.watchlist.faults.get((job.namespace, job.name)),
            self._last.get((job.namespace, job.name)),
        )
        if fault:
            words = describe(self.cluster, job.namespace, fault)
            opening = f"Holds {chiefly_held(job)} of quota, and "
            if key.cause is not Cause.PODS_NOT_READY:
                opening = f"{plain.summary.rstrip('.')}: "
        elif last and last.words:
            words, opening = last.words, f"{plain.summary} Before it was evicted, "
        else:
            return plain
        if last and last.excess and not last.in_the_way:
            advice = (
                "The flavor's quota promises more than its nodes have, which is for an administrator to fix. "
            )
            words = words._replace(clause=f"{words.clause}. {last.excess}", advice=advice + words.advice)
        if job.diagnosis.deadline and key.detail is Detail.READINESS_MISCOUNTED:
            evicts = "evicts" if job.diagnosis.deadline > Clock.now() else "was due to evict"
            words = words._replace(
                clause=f"{words.clause}. Kueue {evicts} it at {format_time(job.diagnosis.deadline)}"
            )
        if fault or key.code is not Code.DEACTIVATED_BY_KUEUE:
            return Explanation(words.sentence(opening, quoting), words.advice, words.commands)
        return plain._replace(summary=words.sentence(opening, quoting))

    def root(self, job: Job, trouble: Trouble) -> Root | None:
        key = job.namespace, job.name
        last = self._last.get(key)
        fault = self.watchlist.faults.get(key) or (last.fault if last else None)
        if last and last.in_the_way and trouble is Trouble.PODS_STUCK_TERMINATING:
            return roots.stuck_pod(last.in_the_way)
        root = roots.root_of(self.cluster, fault, trouble) if fault else None
        if last and last.excess and trouble is Trouble.QUOTA_EXCEEDS_HARDWARE and not root:
            return self.hardware.root(self.hardware.exceeded.get(last.excess[:2], last.excess))
        return root

    def _is_remote(self, job: Job, admission: Admission) -> bool:
        checks = (self._checks.get(check.name) for check in job.diagnosis.checks)
        if admission.remote or any(check and check.is_multikueue for check in checks):
            return True
        owner = self.cluster.batch_job(job.namespace, job.owner_name) if job.owner_kind == "Job" else None
        return bool(owner and owner.settings.remote)

    def _find_fault(self, job: Job, own: Diagnosis, admission: Admission, links: list[Link]) -> Fault | None:
        expected = Expected(links, admission.pods, own.evidence.since or 0, admission.ready)
        if self._has_only_events:
            owner = self.cluster.batch_job(job.namespace, job.owner_name) if job.owner_kind == "Job" else None
            return find_refusal(self.cluster, expected, owner.active if owner else None)
        fault = find_fault(self.cluster, expected)
        if fault and fault.detail is Detail.PODS_MISSING:
            # Nothing makes Pods for a bare Workload, or for a Job that has just ended or gone.
            ended = job.owner_kind == "Job" and self.cluster.jobs.lacks(job.owner_name, job.namespace)
            unreadable = any(namespace == job.namespace for namespace, _ in self.cluster.pods.unreadable)
            if ended or unreadable or not job.owner_kind:
                return None
        return fault

    def _remember(self, job: Job, own: Diagnosis, fault: Fault) -> _Memory:
        key = job.namespace, job.name
        last = self._last.get(key)
        # Its Pods may go before its eviction shows, and after one they take a moment to meet the same fault.
        untried = fault.detail is Detail.PODS_STARTING and fault.pod and not fault.pod.node
        if last and (fault.detail is Detail.PODS_MISSING or (untried and own.timed_out_since)):
            return last
        excess = None
        if fault.detail in _FOR_WANT_OF_NODES and not fault.node_due:
            usage = job.reservation.usage if job.reservation else ()
            exceeded = filter(None, (self.hardware.exceeded.get(pool) for pool, _ in usage))
            excess = min(exceeded, key=lambda each: not is_accelerator(each.resource), default=None)
        memory = self._last[key] = _Memory(job.uid, fault, excess, roots.pod_in_the_way(self.cluster, fault))
        return memory

    def _from_pods(self, fault: Fault, memory: _Memory, past: bool = False) -> FromPods:
        pod = memory.in_the_way
        still_there = (
            pod and (now := self.cluster.pods.get(pod.name, pod.namespace)) and now.deleted and now.occupies
        )
        room_due = pod.grace_ends if pod and still_there else None
        attention: Attention | None = None if past else fault.attention
        return FromPods(fault.detail, attention, memory.excess is not None, room_due)

    def _after_eviction(self, key: Key, own: Diagnosis) -> Diagnosis:
        last = self._last.get(key)
        if last is None:
            return own
        gave_up = own.code in (Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING)
        if not (own.timed_out_since or gave_up):
            del self._last[key]
            return own
        last.words = last.words or describe(self.cluster, key[0], last.fault)
        if pod := last.in_the_way:
            # So that its going is noticed.
            self.watchlist.follow(key, pod.links, None)
        from_pods = FromPods(last.fault.detail) if gave_up else self._from_pods(last.fault, last, past=True)
        return replace(own, from_pods=from_pods)

    def _start_of_loop(self, key: Key, crashed: int) -> int:
        first, latest = self._loops.get(key, (crashed, crashed))
        first = min(first, crashed) if crashed - latest < _LONGEST_TURN_OF_A_LOOP else crashed
        self._loops[key] = first, crashed
        return first

    def second_pass(self, job: Job, plain: Explanation, quoting: bool) -> Explanation:
        """Once its nodes have come Kueue places it again, and says only in an Event if that fails."""
        own = [link(job.namespace, "Workload", job.name)]
        event = self.cluster.latest_event(own, (Topic.SECOND_PASS_FAILED,), job.diagnosis.since or 0)
        if event is None:
            return plain
        said = f": {event.message.rstrip('.')}" if quoting else ""
        return plain._replace(
            summary=f"Holds quota, but Kueue's second pass, which places it on nodes, keeps failing{said}.",
            advice="Kueue tries again by itself. If the message stays the same, deactivate and reactivate "
            "the Workload, so that it gives up its quota and is queued again.",
        )


def _links(job: Job, admission: Admission) -> list[Link]:
    namespace, kind = job.namespace, job.owner_kind
    links = [link(namespace, "Workload", name) for name in {job.name: 0, admission.first_slice: 0} if name]
    if kind == "Pod" and job.name.startswith("statefulset-"):
        # Older releases make its Pods the owners, so only the Workload's name leads to its Events.
        links.append(link(namespace, "StatefulSet", job.name.removeprefix("statefulset-").rpartition("-")[0]))
    elif kind and not (kind == "Pod" and job.owners):
        links += links_of_owner(namespace, kind, job.owner_name, admission.pod_sets)
    return links
