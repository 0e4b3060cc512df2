"""What is kept of Pods that have been deleted, since controllers delete those that tell why a job failed."""

from collections.abc import Mapping
from typing import NamedTuple

from cachetools import FIFOCache
from msgspec.structs import replace

from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.pods import Pod, Stage

# How long the other ranks may outlive the first to fail. A collective times out after 30 minutes.
LONGEST_ECHO_SECONDS = 2100
# Of each job. Of those that failed, the first few and the last few.
_PODS_AT_EACH_END, _MOST_NODES = 4, 512
# Of all jobs together, in names of nodes. The job that has lost no Pod for longest is forgotten first.
_ROOM, _ROOM_OF_A_POD = 100_000, 10


class Departed(NamedTuple):
    failed: tuple[Pod, ...] = ()
    # As they were when they were told to stop. The last of each stage.
    others: tuple[Pod, ...] = ()
    # Each with the time at which its last Pod there was made.
    nodes: Mapping[str, int] = {}

    @property
    def room(self) -> int:
        return len(self.nodes) + _ROOM_OF_A_POD * (1 + len(self.failed) + len(self.others))


class DepartedPods:
    def __init__(self) -> None:
        self._by_link: FIFOCache[Link, Departed] = FIFOCache(_ROOM, lambda departed: departed.room)
        self._copy: dict[Link, Departed] | None = None

    def note(self, old: Pod | None, new: Pod | None, first_list: bool) -> None:
        if old is None or old.owner_kind in ("DaemonSet", "Node"):
            return
        if new is None or new.created != old.created:
            self._keep(old)
        # Stopping a Pod overwrites what kept it from starting, and its container's last exit.
        elif new.deleted and not old.deleted:
            self._keep(replace(old, deleted=new.deleted))
        elif old.deleted and old.ending and not new.ending:
            self._keep(old)

    def snapshot(self) -> Mapping[Link, Departed]:
        if self._copy is None:
            self._copy = dict(self._by_link)
        return self._copy

    def _keep(self, pod: Pod) -> None:
        self._copy = None
        for link in pod.links:
            self._by_link[link] = _with(self._by_link.get(link, Departed()), pod)


def _with(departed: Departed, pod: Pod) -> Departed:
    failed, others, nodes = departed
    if pod.node and nodes.get(pod.node, -1) < pod.created and (pod.node in nodes or len(nodes) < _MOST_NODES):
        nodes = {**nodes, pod.node: pod.created}
    if pod.ending:
        kept = sorted([*(each for each in failed if each.identity != pod.identity), pod], key=_failed_at)
        # Failures long before the last are of earlier attempts, and make way first.
        stale = _failed_at(kept[0]) < _failed_at(kept[-1]) - LONGEST_ECHO_SECONDS
        if len(kept) > 2 * _PODS_AT_EACH_END:
            del kept[0 if stale else _PODS_AT_EACH_END]
        failed = tuple(kept)
    elif not (pod.stage is Stage.FAILED and any(each.identity == pod.identity for each in others)):
        others = (*(each for each in others if each.stage is not pod.stage), pod)
    return Departed(failed, others, nodes)


def _failed_at(pod: Pod) -> int:
    return pod.ending.at if pod.ending else 0
