"""Kueue 0.20 fills in a job's requests and its priority differently from the releases before it."""

from collections.abc import Sequence
from dataclasses import replace

from kueue_exporter.model.checks import WOULD_NOT_START, CheckedJob, UnjudgedJob
from kueue_exporter.schedulers.kueue.check.judge import Judge
from kueue_exporter.schedulers.kueue.check.manifests import Manifest
from kueue_exporter.schedulers.kueue.check.route import DEFAULT_PRIORITY_CLASS
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue

_Result = CheckedJob | UnjudgedJob


def check_jobs(
    kueue: CheckingKueue, jobs: Sequence[Manifest], namespace: str, now: float, from_files: bool
) -> list[_Result]:
    """0.20 is the first that serves no v1beta1. Files in v1beta2 may come from either side of it."""

    def judged(since_0_20: bool) -> list[_Result]:
        return list(Judge(kueue, now, since_0_20).check(jobs, namespace))

    if "v1beta1" in kueue.queues.local.served:
        return judged(False)
    if from_files and (kueue.limit_ranges.listed or kueue.workload_priorities.get(DEFAULT_PRIORITY_CLASS)):
        return list(map(_either, judged(True), judged(False)))
    return judged(True)


def _either(newer: _Result, older: _Result) -> _Result:
    if isinstance(newer, UnjudgedJob):
        return newer
    if isinstance(older, UnjudgedJob):
        return older
    if newer.outcome is older.outcome:
        return newer
    before = f"Before Kueue 0.20: {older.summary}"
    if (newer.outcome in WOULD_NOT_START) == (older.outcome in WOULD_NOT_START):
        return replace(newer, summary=f"From Kueue 0.20: {newer.summary} {before}")
    reason = f"the files do not show Kueue's release. From 0.20: {newer.summary} {before}"
    return UnjudgedJob(newer.namespace, newer.kind, newer.name, reason)
