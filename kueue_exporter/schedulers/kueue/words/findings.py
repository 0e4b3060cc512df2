"""Findings about Kueue's queues and admission checks."""

from collections.abc import Iterator, Sequence

from kueue_exporter.base.text import shell_command, some_of
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import Attention, Cause, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Subject
from kueue_exporter.model.job import WORKLOAD, Job
from kueue_exporter.model.mentions import job_name, quoted
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.queues.order import Head
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, LocalQueue
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.words import phrases


def queue_findings(queues: Queues, bugs: Bugs) -> Iterator[Finding]:
    cycles = set()
    for queue in queues.cluster.records():
        with bugs.of_object(queues.cluster, queue.name):
            if cycle := queues.cycle_above(queue):
                if cycle not in cycles:
                    yield _cohort_cycle(queues, cycle)
                cycles.add(cycle)
            elif queue.fault:
                yield _inactive(queue, queue.fault)
            elif queue.stopped:
                yield _stopped(queue)
    for local in queues.local.records():
        with bugs.of_object(queues.local, local.name, local.namespace):
            if queues.cluster.lacks(local.cluster_queue):
                yield Finding(
                    Trouble.BROKEN,
                    Subject("LocalQueue", local.namespace, local.name),
                    _explanation(
                        f"It points at ClusterQueue {local.cluster_queue}, which does not exist.",
                        Cause.CLUSTER_QUEUE_DELETED,
                        local.cluster_queue,
                    ),
                    local.activity.since,
                    part_of=Subject("ClusterQueue", None, local.cluster_queue),
                )
            elif local.stopped:
                yield _stopped(local)
    for check in queues.checks.records():
        with bugs.of_object(queues.checks, check.name):
            if not check.activity.active:
                explanation = Explanation(
                    f"It is inactive: {quoted(check.activity.message) or 'no controller has reported on it'}",
                    f"Check its parameters, and that its controller {check.controller} is running.",
                    shell_command("kubectl describe admissionchecks.kueue.x-k8s.io {name}", name=check.name),
                )
                subject = Subject("AdmissionCheck", None, check.name)
                yield Finding(Trouble.ADMISSION_CHECK_INACTIVE, subject, explanation, check.activity.since)
            elif check.lacks_workers:
                explanation = Explanation(
                    "Some of its worker clusters cannot be used, and get no jobs. "
                    f"{quoted(check.activity.message)}",
                    "The Active condition of each MultiKueueCluster says why it is not connected.",
                    ("kubectl describe multikueueclusters",),
                )
                yield Finding(
                    Trouble.ADMISSION_CHECK_INACTIVE, Subject("AdmissionCheck", None, check.name), explanation
                )


def blocked_queue(head: Head, of_head: Explanation, later_blockers: Sequence[Job]) -> Finding:
    job, later = head.job, ""
    if later_blockers:
        first = job_name(later_blockers[0].namespace, later_blockers[0].name)
        more = f", and then {len(later_blockers) - 1:,} more" * (len(later_blockers) > 1)
        later = f" Once it has gone, {first} will block the queue too{more}."
    explanation = Explanation(
        f"Blocks the StrictFIFO ClusterQueue {head.verdict.cluster_queue}. {of_head.summary}{later}",
        f"Fix, deactivate or delete it: nothing behind it starts until then. {of_head.advice}",
        (*of_head.commands, *shell_command(phrases.DEACTIVATE, namespace=job.namespace, name=job.name)),
    )
    return Finding(
        Trouble.BLOCKED, Subject(WORKLOAD, job.namespace, job.name), explanation, job.diagnosis.since
    )


def broken_queue(queues: Queues, name: str) -> Finding | None:
    if (queue := queues.cluster.get(name)) and (cycle := queues.cycle_above(queue)):
        return _cohort_cycle(queues, cycle)
    if queue and queue.fault:
        return _inactive(queue, queue.fault)
    if not name or not queues.cluster.lacks(name):
        return None
    explanation = _explanation(
        "It does not exist, and Workloads wait in LocalQueues that point at it.",
        Cause.CLUSTER_QUEUE_DELETED,
        name,
    )
    return Finding(Trouble.BROKEN, Subject("ClusterQueue", None, name), explanation)


def stopped_queue(queues: Queues, verdict: Verdict) -> Finding | None:
    on_route = (
        queues.cluster.get(verdict.cluster_queue),
        queues.local.get(verdict.local_queue, verdict.namespace),
    )
    return next((_stopped(queue) for queue in on_route if queue and queue.stopped), None)


def _cohort_cycle(queues: Queues, cycle: tuple[str, ...]) -> Finding:
    newest = max(
        filter(None, map(queues.cohorts.get, cycle)), key=lambda cohort: (cohort.edited, cohort.name)
    )
    explanation = Explanation(
        f"The parents of these Cohorts form a cycle, which stops all admission under it: {some_of(cycle)}.",
        f"An administrator must remove or correct the parent of one of them. {newest.name} was edited last. "
        "A cycle can make Kueue hang: if it admits nothing afterwards, restart its controller.",
        ("kubectl get cohorts.kueue.x-k8s.io -o yaml",),
    )
    return Finding(Trouble.BROKEN, Subject("Cohort", None, cycle[0]), explanation, newest.edited or None)


def being_deleted(queue: ClusterQueue, called: str) -> Explanation:
    holders = f" Workloads that still hold its quota: {queue.reserving:,}." * bool(queue.reserving)
    return Explanation(
        f"{called} is being deleted, which cannot be undone, and admits nothing.{holders}",
        "Submit jobs to another LocalQueue meanwhile. Once no Workload holds its quota it goes, "
        "and an administrator can create it again.",
        shell_command(phrases.DESCRIBE_QUEUE, cluster_queue=queue.name),
    )


def _inactive(queue: ClusterQueue, fault: Cause) -> Finding:
    explanation = _explanation(quoted(queue.activity.message) or "It is inactive.", fault, queue.name)
    if queue.terminating:
        explanation = being_deleted(queue, "It")
    return Finding(
        Trouble.BROKEN, Subject("ClusterQueue", None, queue.name), explanation, queue.activity.since
    )


def _stopped(queue: ClusterQueue | LocalQueue) -> Finding:
    if isinstance(queue, ClusterQueue):
        subject, summary = Subject("ClusterQueue", None, queue.name), f"It is stopped ({queue.stop_policy})."
        commands = shell_command(phrases.DESCRIBE_QUEUE, cluster_queue=queue.name)
    else:
        subject, summary = Subject("LocalQueue", queue.namespace, queue.name), "It is stopped."
        commands = shell_command(
            phrases.DESCRIBE_LOCAL_QUEUE, namespace=queue.namespace, local_queue=queue.name
        )
    explanation = Explanation(summary, phrases.PHRASES[Cause.QUEUE_STOPPED][1], commands)
    return Finding(Trouble.QUEUE_STOPPED, subject, explanation, queue.activity.since, Attention.PAUSED)


def _explanation(summary: str, cause: Cause, cluster_queue: str) -> Explanation:
    _, template = phrases.PHRASES[cause]
    words = template.format(cluster_queue=phrases.only_a_name(cluster_queue))
    return Explanation(summary, words, phrases.commands(cause, cluster_queue=cluster_queue))
