"""Steps that take minutes, and have taken far longer. The words say so.

The attention stays, since users' own rules select by it, and each of these waits has an alert already.
"""

from msgspec.structs import replace

from kueue_exporter.model.codes import NOT_RELEASED, Attention, Code, Trouble
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue.pods import WorkloadPods

_BRIEF, _SLOW = TROUBLES[Trouble.STALLED].duration, TROUBLES[Trouble.ADMISSION_CHECK_SLOW].duration
_STEPS = (Code.QUOTA_RESERVED, Code.CHECKS_PENDING, Code.ADMISSION_GATED, Code.REQUEUE_BACKOFF)


def mark_overdue(verdicts: Verdicts, pods: WorkloadPods) -> Verdicts:
    def judge(job: Job, verdict: Verdict) -> Verdict:
        due = _due(job, verdict, pods)
        return replace(verdict, overdue=True) if due and due < pods.cluster.now else verdict

    if not any(map(_is_a_step, verdicts.groups)):
        return verdicts
    verdicts = verdicts.revised(_is_a_step, judge)
    held_up = {each.cluster_queue for each in verdicts.groups if each.overdue and each.cause in NOT_RELEASED}

    def waits_for_one(verdict: Verdict) -> bool:
        preempts = verdict.code is Code.WAITING_FOR_PREEMPTION and verdict.attention is Attention.WAITING
        return preempts and verdict.cluster_queue in held_up

    return verdicts.revised(waits_for_one, lambda _, verdict: replace(verdict, overdue=True))


def _is_a_step(verdict: Verdict) -> bool:
    step = verdict.cause in NOT_RELEASED or (verdict.code in _STEPS and not (verdict.cause or verdict.detail))
    return step and verdict.attention is Attention.WAITING and not verdict.variant


def _due(job: Job, verdict: Verdict, pods: WorkloadPods) -> float | None:
    own = job.diagnosis
    if verdict.cause:
        stopping = pods.faults.get((job.namespace, job.name))
        grace_ends = stopping.pod.grace_ends if stopping and stopping.pod else 0
        return None if own.released or not own.since else max(own.since, grace_ends) + _BRIEF
    if verdict.code is Code.REQUEUE_BACKOFF:
        return own.deadline and own.deadline + _BRIEF
    if retries := [each.since for each in own.checks if each.state == "Retry"]:
        return max(own.deadline or 0, *retries) + _SLOW
    if verdict.code is Code.CHECKS_PENDING and (own.evidence.message or own.workers):
        # Its controller has answered, and a provider may take days.
        return None
    return own.since and own.since + (_BRIEF if verdict.code is Code.QUOTA_RESERVED else _SLOW)
