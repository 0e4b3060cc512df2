"""Words for the pending Workloads whose code and cause do not tell enough."""

from kueue_exporter.base.text import shell_command, some_of
from kueue_exporter.model.codes import Cause, Code, Detail
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.queues.outdated import REFUSALS, what_changed
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.words import findings
from kueue_exporter.schedulers.kueue.words.phrases import only_a_name
from kueue_exporter.schedulers.kueue.words.quota import against_preemption

_DELETE = "kubectl -n {namespace} delete workloads.kueue.x-k8s.io {name}"
_DEACTIVATED_BY_KUEUE = (Code.DEACTIVATED_BY_KUEUE, Code.DEACTIVATION_PENDING)


def refine(queues: Queues, job: Job, verdict: Verdict, plain: Explanation, quoting: bool) -> Explanation:
    """`plain` is what its code and cause say."""
    route = queues.route(job.namespace, job.local_queue)
    if verdict.detail is Detail.NOT_REQUEUED:
        summary = (
            "Was reactivated after Kueue deactivated it, and has not been requeued. "
            "Kueue does that within seconds from v0.20, and older releases do not."
        )
        return _start_again(job, plain._replace(summary=summary))
    if verdict.detail is Detail.NEEDS_REPLACEMENT_PODS:
        return _replace_pods(job)
    if verdict.detail is Detail.COHORT_CYCLE and (
        finding := findings.broken_queue(queues, verdict.cluster_queue)
    ):
        summary = f"ClusterQueue {verdict.cluster_queue} admits nothing. {finding.explanation.summary}"
        return finding.explanation._replace(summary=summary) if route.cycle else plain
    if verdict.detail is Detail.CLUSTER_QUEUE_TERMINATING and (
        queue := queues.cluster.get(route.cluster_queue)
    ):
        return findings.being_deleted(queue, f"ClusterQueue {queue.name}")
    if verdict.cause is Cause.EVICTION_NOT_FINISHED and job.diagnosis.released:
        return _released(job, verdict, plain)
    if verdict.cause is Cause.EVICTION_NOT_FINISHED and not job.owner_kind:
        return _evicted_with_no_owner(job, plain)
    if verdict.cause:
        return plain
    if verdict.code in _DEACTIVATED_BY_KUEUE:
        return _start_again(job, plain)
    if verdict.unevaluated and verdict.code in REFUSALS:
        change = what_changed(job.diagnosis, route) or "an identical Workload now only waits for quota"
        return plain._replace(
            summary=f"Waits its turn. Kueue's message is out of date: {change}.",
            advice="The message changes when Kueue next evaluates this Workload.",
        )
    if verdict.code is Code.RESOURCE_UNAVAILABLE and route.most:
        named = {job.diagnosis.resource, *(resource for _, resource in route.most)}
        if others := [name for name, _ in job.requests if name not in named]:
            return plain._replace(summary=f"{plain.summary} Nor has it any for {some_of(others)}.")
    retry = next((each for each in job.diagnosis.checks if each.message), None)
    if retry and quoting and retry.message not in (job.diagnosis.evidence.message or ""):
        said = f"Admission check {retry.name} is in state Retry: {quoted(retry.message.rstrip('.'))}."
        plain = plain._replace(summary=f"{plain.summary} {said}")
    if retry and verdict.overdue:
        return plain._replace(
            advice="Nothing has tried again. Have what the check reports fixed, then submit the job again."
        )
    if verdict.code is Code.CHECKS_PENDING:
        return _for_a_worker(queues, job, plain, quoting)
    return plain


def in_a_preemption_loop(job: Job, plain: Explanation) -> Explanation:
    times = dict(job.diagnosis.evictions)["Preempted"]
    return plain._replace(
        summary=f"Has been preempted {times} times, and may never finish. {plain.summary}",
        advice=f"{against_preemption(job)} Have it save checkpoints.",
    )


def _start_again(job: Job, plain: Explanation) -> Explanation:
    """This works in every release, and nothing that we read says which one runs."""
    delete = shell_command(_DELETE, namespace=job.namespace, name=job.name)
    # Kueue names the Workloads that it makes after their owner. Any other was built beforehand.
    if job.owner_kind not in ("", "Pod") and job.name.startswith(f"{job.owner_kind.lower()}-"):
        then, commands = (
            f"delete the Workload: Kueue makes a new one for its {only_a_name(job.owner_kind)}",
            delete,
        )
    elif job.owner_kind == "Pod":
        then, commands = "delete the Workload, which deletes any Pods left, and create the Pods again", delete
    else:
        then, commands = "submit it again as a new Workload: nothing would replace this one", ()
    advice = (
        f"Fix what it was deactivated for, then {then}. "
        "Setting spec.active to true is enough from Kueue v0.20, but before that does not requeue it."
    )
    return Explanation(plain.summary, advice, (*plain.commands, *commands))


def _released(job: Job, verdict: Verdict, plain: Explanation) -> Explanation:
    who = "Kueue deactivated it" if verdict.code in _DEACTIVATED_BY_KUEUE else "Is deactivated"
    return plain._replace(
        summary=f"{who}. Kueue has released its quota, though its status still shows the admission.",
        advice=f"That clears once its Pods have stopped and its {only_a_name(job.owner_kind)} is suspended."
        if job.owner_kind
        else "It has no owner to clear that. Delete it if it is no longer needed.",
    )


def _evicted_with_no_owner(job: Job, plain: Explanation) -> Explanation:
    return plain._replace(
        advice="It has no owner, so Kueue will not release its quota. "
        "Unless the program that made it does so, stop what it stands for and delete the Workload.",
        commands=(*plain.commands, *shell_command(_DELETE, namespace=job.namespace, name=job.name)),
    )


def _replace_pods(job: Job) -> Explanation:
    return Explanation(
        "Its Pods were deleted when it was evicted, and Kueue does not queue it until they are replaced.",
        "Create the Pods again with the same kueue.x-k8s.io/pod-group-name, or delete the Workload.",
        shell_command(
            "kubectl -n {namespace} get pods -l kueue.x-k8s.io/pod-group-name={name}",
            namespace=job.namespace,
            name=job.name,
        ),
    )


def _for_a_worker(queues: Queues, job: Job, plain: Explanation, quoting: bool) -> Explanation:
    evidence, workers = job.diagnosis.evidence, job.diagnosis.workers
    check = queues.checks.get(evidence.name or "")
    if evidence.reason != "Pending" or not (check.is_multikueue if check else workers):
        return plain
    # Before v0.13 only the check's message names the worker that took it.
    if job.diagnosis.worker or "got reservation on" in (evidence.message or ""):
        return plain._replace(
            advice="A worker cluster has reserved quota for it, and has not yet admitted it. If this lasts, "
            "explain the copy with the same name there, with --context."
        )
    asked = f" It was offered to {some_of(workers)}." if workers else ""
    lost = ""
    if check and check.lacks_workers and quoting:
        lost = f" {quoted(check.activity.message.rstrip('.'))}."
    return plain._replace(
        summary=f"No MultiKueue worker cluster has admitted it.{asked}{lost}",
        advice="Each worker has a copy with the same name, which says why: explain it there, with --context. "
        "It must fit in one worker's quota, however much the manager has.",
        commands=(*plain.commands, "kubectl get multikueueclusters"),
    )
