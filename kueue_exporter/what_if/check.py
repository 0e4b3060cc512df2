"""What would happen to these jobs if they were submitted now, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kueue_exporter.engine.result import Result
from kueue_exporter.model.checks import WOULD_NOT_START, CheckedJob, UnjudgedJob
from kueue_exporter.schedulers.kueue.check.answers import CannotJudge
from kueue_exporter.schedulers.kueue.check.judge import Judge
from kueue_exporter.schedulers.kueue.check.manifests import Manifest
from kueue_exporter.schedulers.kueue.check.route import DEFAULT_PRIORITY_CLASS
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.check.submissions import Submission, Submissions
from kueue_exporter.what_if.changes import evaluate_with

_Result = CheckedJob | UnjudgedJob


def check_jobs(
    result: Result, kueue: CheckingKueue, jobs: Sequence[Manifest], namespace: str, from_files: bool
) -> list[_Result]:
    """Kueue 0.20 fills in a job's requests and its priority differently from the releases before it.

    It is the first that serves no v1beta1. Files in v1beta2 may come from either side of it.
    """

    def judged(since_0_20: bool) -> list[_Result]:
        return list(_check(result, kueue, jobs, namespace, since_0_20))

    if "v1beta1" in kueue.queues.local.served:
        return judged(False)
    if from_files and (kueue.limit_ranges.listed or kueue.workload_priorities.get(DEFAULT_PRIORITY_CLASS)):
        return list(map(_either, judged(True), judged(False)))
    return judged(True)


def _check(
    result: Result, kueue: CheckingKueue, jobs: Sequence[Manifest], default_namespace: str, since_0_20: bool
) -> Iterator[_Result]:
    """One evaluation serves all the jobs."""
    submissions = Submissions(kueue, since_0_20)
    namespaces = [job.metadata.namespace or default_namespace for job in jobs]
    notes: list[list[str]] = [[] for _ in jobs]
    made = [submissions.of(job, namespaces[index], index, notes[index]) for index, job in enumerate(jobs)]
    workloads = [each.workload for each in made if isinstance(each, Submission)]
    if workloads:
        added = result.snapshot.kueue.workloads.with_records({(w.namespace, w.name): w for w in workloads})
        result = evaluate_with(result, workloads=added, flavors=kueue.flavors)
    judge = Judge(kueue, result.kueue, workloads)
    for job, namespace, each, noted in zip(jobs, namespaces, made, notes, strict=True):
        answer = judge.submit(each, noted) if isinstance(each, Submission) else each
        if isinstance(answer, CannotJudge):
            yield UnjudgedJob(namespace, job.kind, job.name, str(answer))
        else:
            words = " ".join([answer.summary, *dict.fromkeys(noted)])
            yield CheckedJob(
                namespace, job.kind, job.name, answer.outcome, words, answer.advice, answer.start
            )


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
