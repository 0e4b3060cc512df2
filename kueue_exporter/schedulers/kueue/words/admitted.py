"""Words for a Workload that holds quota and does not run, or was evicted for that."""

from kueue_exporter.base.times import format_time
from kueue_exporter.model.codes import Cause, Code, Detail
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import job_name, quoted
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Topic
from kueue_exporter.nodes.links import link
from kueue_exporter.nodes.observed_advice import describe_with
from kueue_exporter.schedulers.kueue.pods import WorkloadPods
from kueue_exporter.schedulers.kueue.words.summary import chiefly_held


def explain(pods: WorkloadPods, job: Job, verdict: Verdict, plain: Explanation, quoting: bool) -> Explanation:
    """`plain` is what the Workload alone says."""
    key = job.namespace, job.name
    fault, last = pods.faults.get(key), pods.past.faults.get(key)
    if fault:
        words = describe_with(pods.cluster, job.namespace, fault, pods.observe(job, fault))
        opening = f"Holds {chiefly_held(job)} of quota, and "
        if verdict.cause is not Cause.PODS_NOT_READY:
            opening = f"{plain.summary.rstrip('.')}: "
    elif last and last.words:
        words, opening = last.words, f"{plain.summary} Before it was evicted, "
    else:
        return plain
    fit = last.fault.fit if last else None
    # Wrong labels and lost devices are why its flavor has too little.
    explained = fit and (fit.degraded or fit.detail is Detail.NO_MATCHING_NODE)
    waits_for_nodes = fit and (fit.unavailable or pods.cluster.may_scale_up or pods.cluster.has_autoscaler)
    if last and last.excess and not (last.in_the_way or explained):
        advice = (
            "The flavor's quota promises more than its nodes have, which is for an administrator to fix. "
        )
        if words.singled_out:
            advice = words.advice
        elif dict(job.requests).get(last.excess.resource, 0) > last.excess.usable and not waits_for_nodes:
            advice += "It asks for more than they have in all, so no other job's end will help."
        else:
            advice += words.advice
        words = words._replace(clause=f"{words.clause}. {last.excess}", advice=advice)
    if job.diagnosis.deadline and verdict.detail is Detail.READINESS_MISCOUNTED:
        evicts = "evicts" if job.diagnosis.deadline > pods.cluster.now else "was due to evict"
        when = format_time(job.diagnosis.deadline)
        words = words._replace(clause=f"{words.clause}. Kueue {evicts} it at {when}")
    if fault or verdict.code is not Code.DEACTIVATED_BY_KUEUE:
        return Explanation(words.sentence(opening, quoting), words.advice, words.commands)
    return plain._replace(summary=words.sentence(opening, quoting))


def with_those_not_ready(pods: WorkloadPods, plain: Explanation) -> Explanation:
    """Under blockAdmission, they hold up every other Workload."""
    if not pods.longest_not_ready:
        return plain
    names = ", ".join(job_name(*key) for key in pods.longest_not_ready)
    return plain._replace(summary=f"{plain.summary} Not ready: {names}.")


def second_pass(cluster: Cluster, job: Job, plain: Explanation, quoting: bool) -> Explanation:
    """Once its nodes have come Kueue places it again, and says only in an Event if that fails."""
    own = [link(job.namespace, "Workload", job.name)]
    event = cluster.latest_event(own, (Topic.SECOND_PASS_FAILED,), job.diagnosis.since or 0)
    if event is None:
        return plain
    said = f": {quoted(event.message.rstrip('.'))}" if quoting else ""
    return plain._replace(
        summary=f"Holds quota, but Kueue's second pass, which places it on nodes, keeps failing{said}.",
        advice="Kueue tries again by itself. If the message stays the same, deactivate and reactivate "
        "the Workload, so that it gives up its quota and is queued again.",
    )
