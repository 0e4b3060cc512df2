"""The jobs whose Pods a scheduler follows, their faults, and which of them a change has left stale."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.base.times import Clock
from kueue_exporter.cluster.faults import Fault
from kueue_exporter.cluster.links import Link
from kueue_exporter.cluster.pods import Pod, Stage
from kueue_exporter.cluster.state import Cluster
from kueue_exporter.core.scheduler import Pods, WaitingPod
from kueue_exporter.kube.informer.store import Key

_PODS_LISTED = 5


class Watchlist:
    """`candidates` are all the jobs that would be followed if their Pods could be seen."""

    def __init__(self, cluster: Cluster, candidates: Callable[[], Iterable[Key]]) -> None:
        self.faults: dict[Key, Fault] = {}
        self._cluster = cluster
        self._candidates = candidates
        self._links: dict[Key, Sequence[Link]] = {}
        # Nearly always one, but an elastic job's slices share their links.
        self._jobs: dict[Link, tuple[Key, ...]] = {}
        self._without_nodes: set[Key] = set()
        self._stale: set[Key] = set()
        self._all_stale = False
        cluster.followers.append(self)

    def follow(self, job: Key, links: Sequence[Link], fault: Fault | None) -> None:
        if self._links.get(job) != links:
            self.forget(job)
            self._links[job] = links
            for each in links:
                self._jobs[each] = (*self._jobs.get(each, ()), job)
        if fault:
            self.faults[job] = fault
        else:
            self.faults.pop(job, None)
        if fault and fault.pod and fault.pod.unbound:
            self._without_nodes.add(job)
        else:
            self._without_nodes.discard(job)

    def has(self, job: Key) -> bool:
        return job in self._links

    def forget(self, job: Key) -> None:
        if (links := self._links.pop(job, None)) is None:
            return
        for each in links:
            if others := tuple(other for other in self._jobs.pop(each, ()) if other != job):
                self._jobs[each] = others
        self.faults.pop(job, None)
        self._without_nodes.discard(job)

    def catch_up(self, judge: Callable[[Key], None]) -> Steps:
        """Judge those that are stale now. One that changes meanwhile waits, so that this ends in a storm."""
        for done, job in enumerate(self._take_stale(), 1):
            judge(job)
            # Holding one Pod against thousands of nodes is a step by itself.
            if done % OBJECTS_PER_STEP == 0 or job in self._without_nodes:
                yield

    def pods(self, job: Key, expected: int) -> Pods | None:
        if job not in self._links or not self._cluster.pods.listed:
            return None
        present = [pod for pod in self._cluster.pods_of(self._links[job]) if not pod.ended]
        states = [(pod, self._why_not_running(pod)) for pod in present]
        named = fault.pod.name if (fault := self.faults.get(job)) and fault.pod else None
        stopped = sorted(
            (each for each in states if each[1]), key=lambda each: (each[0].name != named, each[0].name)
        )
        listed = (WaitingPod(pod.name, pod.node or None, *why) for pod, why in stopped[:_PODS_LISTED] if why)
        return Pods(expected, len(present) - len(stopped), tuple(listed))

    def _why_not_running(self, pod: Pod) -> tuple[str, str | None] | None:
        if (node := self._cluster.node(pod.node)) and node.lost:
            return "NodeNotReady", node.message or None
        if pod.deleted:
            return "Terminating", None
        return None if pod.stage is Stage.RUNNING else (pod.report.reason, pod.report.message or None)

    def _take_stale(self) -> Iterator[Key]:
        self._cluster.catch_up()
        if self._all_stale:
            self._all_stale = False
            self._stale.update(self._links, self._candidates())
        # Nothing changes when a node fails to come.
        now = Clock.now()
        self._stale.update(
            job for job in self._without_nodes if (due := self.faults[job].node_due) and due <= now
        )
        for job in list(self._stale):
            if job in self._stale:
                self._stale.remove(job)
                yield job

    # What the cluster calls.

    def follows(self, link: Link) -> bool:
        return link in self._jobs

    def touched(self, links: Iterable[Link]) -> None:
        for each in links:
            self._stale.update(self._jobs.get(each, ()))

    def nodes_changed(self) -> None:
        self._stale |= self._without_nodes

    def sources_changed(self) -> None:
        self._all_stale = True
