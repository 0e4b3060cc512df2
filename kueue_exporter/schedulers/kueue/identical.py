"""Identical pending Workloads. Kueue evaluates the first, and skips the rest."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.codes import Attention, Cause, Code
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.queues.order import STRICT_FIFO
from kueue_exporter.schedulers.kueue.queues.outdated import NO_FLAVOR_FITS
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.topology import TopologyFit

_COULD_FIT = frozenset({Code.INSUFFICIENT_QUOTA, Code.WAITING_FOR_PREEMPTION})
_EVALUATED = NO_FLAVOR_FITS | _COULD_FIT
_OPEN_CAUSES = (None, Cause.QUEUE_RECOVERED)
# A ClusterQueue and a shape.
_Alike = tuple[str, int]


class Evaluated(NamedTuple):
    job: Job
    verdict: Verdict


class IdenticalWorkloads:
    """`place` asks the Nodes about a Workload that did not fit its topology."""

    def __init__(
        self, verdicts: Verdicts, queues: Queues, place: Callable[[Job, str], TopologyFit | None]
    ) -> None:
        self._queues = queues
        self._place = place
        evaluated = [
            (verdict, jobs)
            for verdict, jobs in verdicts.groups.items()
            if verdict.strategy and verdict.code in _EVALUATED and not verdict.unevaluated
        ]
        refused = {
            (verdict.cluster_queue, job.shape)
            for verdict, jobs in evaluated
            if verdict.code in NO_FLAVOR_FITS
            for job in jobs
            if job.shape
        }
        self._with_refusals = {name for name, _ in refused}
        # Only of shapes that Kueue has refused: the first in the queue, so the one that it evaluated last.
        self._first: dict[_Alike, Evaluated] = {}
        self._first_unplaced: dict[_Alike, Evaluated] = {}
        self._fits: dict[_Alike, TopologyFit | None] = {}
        for verdict, jobs in evaluated:
            for job in jobs if verdict.cluster_queue in self._with_refusals else ():
                if (alike := (verdict.cluster_queue, job.shape)) in refused:
                    _keep_first(self._first, alike, Evaluated(job, verdict))
                    if verdict.code is Code.TOPOLOGY_PLACEMENT_FAILED:
                        _keep_first(self._first_unplaced, alike, Evaluated(job, verdict))

    def revise(self, verdicts: Verdicts) -> Verdicts:
        return verdicts.revised(self._may_be_revised, self._judge)

    def evaluated_instead(self, job: Job, verdict: Verdict) -> Evaluated | None:
        """The Workload whose diagnosis this one takes, because Kueue skipped it."""
        first = self._first.get((verdict.cluster_queue, job.shape))
        if first is None or first.verdict.code not in NO_FLAVOR_FITS:
            return None
        if verdict.strategy == STRICT_FIFO or verdict.cause not in _OPEN_CAUSES:
            return None
        says_less = job.diagnosis.bypassed and not first.job.diagnosis.bypassed
        return first if verdict.unevaluated or says_less else None

    def topology_fit(self, job: Job, verdict: Verdict) -> TopologyFit | None:
        alike = verdict.cluster_queue, job.shape
        if (unplaced := self._first_unplaced.get(alike)) is None:
            return None
        said = first.verdict if (first := self.evaluated_instead(job, verdict)) else verdict
        if said.code is not Code.TOPOLOGY_PLACEMENT_FAILED or said.unevaluated or said.cause:
            return None
        if alike not in self._fits:
            self._fits[alike] = self._place(unplaced.job, verdict.cluster_queue)
        return self._fits[alike]

    def _may_be_revised(self, verdict: Verdict) -> bool:
        queued = bool(verdict.strategy) and verdict.cause in _OPEN_CAUSES
        return queued and verdict.cluster_queue in self._with_refusals

    def _judge(self, job: Job, verdict: Verdict) -> Verdict:
        first = self._first.get((verdict.cluster_queue, job.shape))
        if first is None:
            return verdict
        if fit := self.topology_fit(job, verdict):
            return replace(verdict, attention=fit.attention, detail=fit.detail)
        if self.evaluated_instead(job, verdict):
            return replace(verdict, attention=first.verdict.attention)
        outdated = (job.diagnosis.since or 0) < self._queues.edited(verdict.cluster_queue)
        if outdated and first.verdict.code in _COULD_FIT and verdict.code in NO_FLAVOR_FITS:
            return replace(verdict, attention=Attention.WAITING, unevaluated=True)
        return verdict


def _keep_first(firsts: dict[_Alike, Evaluated], alike: _Alike, candidate: Evaluated) -> None:
    firsts[alike] = min(firsts.get(alike, candidate), candidate, key=_most_telling_first)


def _most_telling_first(evaluated: Evaluated) -> tuple[bool, int, bool, str]:
    job, diagnosis = evaluated.job, evaluated.job.diagnosis
    return diagnosis.bypassed, job.queued_since, diagnosis.code not in _COULD_FIT, job.name
