"""Which ClusterQueues and Cohorts share quota."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, Cohort


class CohortTrees:
    """`complete` says that every ClusterQueue and Cohort is among those given."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort], complete: bool) -> None:
        cohorts = list(cohorts)
        self._roots, self._cycles = _roots_and_cycles({cohort.name: cohort.parent for cohort in cohorts})
        self._members: defaultdict[str, list[str]] = defaultdict(list)
        self._cohorts: defaultdict[str, list[Cohort]] = defaultdict(list)
        if not complete:
            return
        for queue in sorted(queues, key=lambda queue: queue.name):
            if queue.cohort and queue.cohort not in self._cycles:
                self._members[self._root(queue.cohort)].append(queue.name)
        for cohort in cohorts:
            if cohort.name not in self._cycles:
                self._cohorts[self._root(cohort.name)].append(cohort)

    def members(self, queue: ClusterQueue) -> list[str]:
        """The ClusterQueues of its tree. Empty for a tree that we cannot see whole, or that is a cycle."""
        return self._members.get(self._root(queue.cohort), []) if queue.cohort else [queue.name]

    def cohorts(self, queue: ClusterQueue) -> list[Cohort]:
        """The Cohort objects of its tree, likewise."""
        return self._cohorts.get(self._root(queue.cohort), [])

    def cycle_above(self, cohort: str) -> tuple[str, ...]:
        """The cycle that its parents lead into, from the first Cohort by name. Empty if there is none."""
        return self._cycles.get(cohort, ())

    def _root(self, cohort: str) -> str:
        return self._roots.get(cohort, cohort)


def _roots_and_cycles(parents: Mapping[str, str]) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """Each cohort's parents lead to one or the other. Each is visited once."""
    roots: dict[str, str] = {}
    cycles: dict[str, tuple[str, ...]] = {}
    for start in parents:
        name = start
        path: dict[str, int] = {}
        while parents.get(name) and not (name in path or name in roots or name in cycles):
            path[name] = len(path)
            name = parents[name]
        if name in path:
            cycle = list(path)[path[name] :]
            first = cycle.index(min(cycle))
            cycles[name] = (*cycle[first:], *cycle[:first])
        if name in cycles:
            cycles |= dict.fromkeys(path, cycles[name])
        else:
            roots |= dict.fromkeys(path, roots.get(name, name))
    return roots, cycles
