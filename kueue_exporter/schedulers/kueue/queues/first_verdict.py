"""A Workload's verdict from its own status, its Pods and its queues. Other Workloads come into it later."""

from kueue_exporter.model.codes import HOLDING_QUOTA, Attention, Cause, Code, Detail, attention_with
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.queues.causes import BLAMES_A_QUEUE, cause_of
from kueue_exporter.schedulers.kueue.queues.outdated import REFUSALS, what_changed
from kueue_exporter.schedulers.kueue.queues.routes import Queues

_UNEVALUATED = frozenset({Code.NO_DECISION, Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT})


def first_verdict(queues: Queues, job: Job) -> Verdict:
    diagnosis, route = job.diagnosis, queues.route(job.namespace, job.local_queue)
    code, cause = diagnosis.code, cause_of(job, route)
    strategy = route.strategy if diagnosis.in_queue else ""
    unevaluated = code in _UNEVALUATED or (route.both_active and code in BLAMES_A_QUEUE)
    attention, detail = diagnosis.attention, None
    if strategy and code in REFUSALS:
        if what_changed(diagnosis, route):
            attention, unevaluated = Attention.WAITING, True
        elif code is Code.NAMESPACE_NOT_ELIGIBLE:
            strategy = ""
    if cause and not (diagnosis.released and cause is Cause.EVICTION_NOT_FINISHED):
        attention = attention_with(cause, attention)
    if diagnosis.dead_end and cause in (None, Cause.QUEUE_RECOVERED):
        cause, attention, detail = None, Attention.ACTION_NEEDED, diagnosis.dead_end
    elif route.terminating and cause is Cause.QUEUE_MISCONFIGURED:
        detail = Detail.CLUSTER_QUEUE_TERMINATING
    elif route.cycle and cause is Cause.QUEUE_MISCONFIGURED:
        detail = Detail.COHORT_CYCLE
    elif pods := diagnosis.from_pods:
        attention, detail = pods.attention or attention, pods.detail
    return Verdict(
        job.namespace,
        job.local_queue,
        cluster_queue_of(job, route.cluster_queue),
        diagnosis.phase,
        code,
        cause,
        attention,
        detail,
        strategy,
        unevaluated and strategy != "",
        diagnosis.variant,
    )


def cluster_queue_of(job: Job, behind_its_local_queue: str) -> str:
    if job.diagnosis.phase in HOLDING_QUOTA:
        return job.cluster_queue or behind_its_local_queue
    return behind_its_local_queue or job.cluster_queue
