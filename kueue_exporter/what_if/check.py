"""What would happen to these jobs if they were submitted now, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kueue_exporter.engine.result import Result
from kueue_exporter.model.checks import WOULD_NOT_START, CheckedJob, Outcome, UnjudgedJob
from kueue_exporter.schedulers.kueue.check import kaiwo_jobs, plain_pods, train_jobs
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge
from kueue_exporter.schedulers.kueue.check.earlier_pods import EarlierPods
from kueue_exporter.schedulers.kueue.check.judge import Judge
from kueue_exporter.schedulers.kueue.check.manifests import Manifest
from kueue_exporter.schedulers.kueue.check.route import DEFAULT_PRIORITY_CLASS, check_namespace
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.check.submissions import Submission, Submissions
from kueue_exporter.what_if.changes import evaluate_with
from kueue_exporter.what_if.check_kai import KaiJudge, is_for_kai, skips_kueue

_Result = CheckedJob | UnjudgedJob
_BEST_FIRST = (Outcome.FITS_NOW, Outcome.WAITS, None, *WOULD_NOT_START)
# How many replicas are judged, of one job and of all.
_MOST_REPLICAS, _MOST_IN_ALL = 1000, 5000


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
    kueue = replace(kueue, earlier_pods=EarlierPods())
    namespaces = [job.metadata.namespace or default_namespace for job in jobs]
    notes: list[list[str]] = [[] for _ in jobs]
    parts = [
        (index, completed(kueue, part, namespaces[index], notes[index]))
        for index, job in enumerate(jobs)
        for part in job.plain_pods or (job,)
    ]
    ready = [(namespaces[index], part) for index, part in parts if isinstance(part, Manifest)]
    if made_by_kaiwo := kaiwo_jobs.local_queues_to_make(kueue, ready):
        result = evaluate_with(result, local_queues=kueue.queues.local.with_records(made_by_kaiwo))
        kueue = replace(kueue, result=result.kueue, queues=result.kueue.queues)
    replicated = sum(part.replicas > 1 for _, part in ready)
    submissions = Submissions(kueue, since_0_20, min(_MOST_REPLICAS, _MOST_IN_ALL // (replicated or 1) + 1))
    made = [
        submissions.of(part, namespaces[index], number, notes[index])
        if isinstance(part, Manifest) and not skips_kueue(kueue, part, namespaces[index])
        else part
        for number, (index, part) in enumerate(parts)
    ]
    workloads = [job for each in made if isinstance(each, Submission) for job in each.workloads]
    if workloads:
        added = result.snapshot.kueue.workloads.with_records({(w.namespace, w.name): w for w in workloads})
        result = evaluate_with(result, workloads=added, flavors=kueue.flavors)
    judge, kai = Judge(kueue, result.kueue, workloads), KaiJudge(kueue, result.kai)
    answers: list[list[Answer | CannotJudge]] = [[] for _ in jobs]
    for (index, part), each in zip(parts, made, strict=True):
        # Which plain Pods would run at the same time is not known.
        stays, namespace, noted = not jobs[index].plain_pods, namespaces[index], notes[index]
        if isinstance(each, Manifest):
            answer = kai.submit(each, namespace, noted, stays)
        else:
            answer = judge.submit(each, noted, stays) if isinstance(each, Submission) else each
            if isinstance(part, Manifest) and is_for_kai(part) and not _badness(answer):
                answer = max(answer, kai.submit(part, namespace, noted, stays), key=_badness)
        answers[index].append(answer)
        if stays and len(parts) > 1:
            kueue.earlier_pods.end_job(kueue.cluster.room.free)
        else:
            kueue.earlier_pods.forget_job()
    for job, namespace, of_parts, noted in zip(jobs, namespaces, answers, notes, strict=True):
        answer = max(of_parts, key=_badness)
        if job.plain_pods:
            noted.append(plain_pods.caveat(job, of_parts.index(answer)))
        if isinstance(answer, CannotJudge):
            yield UnjudgedJob(namespace, job.kind, job.name, str(answer))
        else:
            words = " ".join([answer.summary, *dict.fromkeys(noted)])
            yield CheckedJob(
                namespace, job.kind, job.name, answer.outcome, words, answer.advice, answer.start
            )


def completed(
    kueue: CheckingKueue, job: Manifest, namespace: str, notes: list[str]
) -> Manifest | Answer | CannotJudge:
    """With what its operator takes from the cluster."""
    try:
        check_namespace(kueue, namespace)
        if job.unknown:
            raise CannotJudge(job.unknown)
        if job.training:
            return train_jobs.with_runtime(kueue, job, job.training, namespace)
        return kaiwo_jobs.filled_in(kueue, job, job.kaiwo, namespace, notes) if job.kaiwo else job
    except (Answer, CannotJudge) as obstacle:
        return obstacle.with_traceback(None)


def _badness(answer: Answer | CannotJudge) -> int:
    return _BEST_FIRST.index(answer.outcome if isinstance(answer, Answer) else None)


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
