"""The order in which KAI tries the PodGroups of a Queue. It passes over one that does not fit."""

from collections import defaultdict
from functools import cached_property

from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.model.codes import PENDING, Attention
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import NO_TIME, Verdict, Verdicts
from kueue_exporter.nodes.sources import Priority

# Where a PodGroup's PriorityClass does not exist, and none is the cluster's default.
_DEFAULT_PRIORITY = 50


class QueueOrder:
    def __init__(self, verdicts: Verdicts, classes: Objects[Priority]) -> None:
        self._verdicts, self._classes = verdicts, classes
        self._positions: dict[str, dict[Job, int]] = {}

    def priority(self, job: Job) -> int | None:
        """None where PriorityClasses cannot be seen."""
        if found := self._classes.get(_class_of(job)):
            return found.value
        return self._default if self._classes.listed and self._classes.lacks(_class_of(job)) else None

    def positions(self, queue: str) -> dict[Job, int]:
        """From 1, in order. Empty where the order is not known."""
        if queue not in self._positions:
            self._positions[queue] = {job: place for place, job in enumerate(self._sorted(queue), 1)}
        return self._positions[queue]

    def _sorted(self, queue: str) -> list[Job]:
        every, jobs = self._verdicts.jobs, self._waiting.get(queue, [])
        priorities = {_class_of(job): self.priority(job) for job in jobs}
        comparable = len(priorities) == 1 or None not in priorities.values()
        if every.scope.namespaces or not (every.complete and comparable):
            return []
        return sorted(
            jobs,
            key=lambda job: (
                -(priorities[_class_of(job)] or 0),
                job.created or NO_TIME,
                job.name,
                job.namespace,
            ),
        )

    @cached_property
    def _default(self) -> int:
        return next((each.value for each in self._classes.records() if each.is_default), _DEFAULT_PRIORITY)

    @cached_property
    def _waiting(self) -> dict[str, list[Job]]:
        waiting = defaultdict[str, list[Job]](list)
        for verdict, jobs in self._verdicts.groups.items():
            if has_position(verdict):
                waiting[verdict.cluster_queue] += jobs
        return waiting


def has_position(verdict: Verdict) -> bool:
    """One that cannot start as it is holds up no other."""
    return verdict.phase is PENDING and verdict.attention is Attention.WAITING


def _class_of(job: Job) -> str:
    return job.admission.priority_class if job.admission else ""
