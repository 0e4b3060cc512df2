"""What is observed of a Workload that has not been admitted, and of the Pods that a finished one has left."""

from collections.abc import Sequence

from msgspec.structs import replace

from kueue_exporter.model.codes import ADMITTED, FINISHED, QUOTA_RESERVED, Attention, Code, Detail
from kueue_exporter.model.findings import Explanation, Subject, Unqueued
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import render
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.nodes.examination import first_due
from kueue_exporter.nodes.links import Link, link, links_of_owner, owner_link
from kueue_exporter.nodes.observe.observer import Observer
from kueue_exporter.nodes.observe.owners import Target, observe_namespace
from kueue_exporter.nodes.observe.reading import tells_of_failure
from kueue_exporter.nodes.observed_advice import advice_on, in_words, sentences

# A wait for quota needs no other explanation.
_ORDINARY = (Detail.QUOTA_IN_USE, Detail.QUOTA_LENT)


def links_of(job: Job) -> list[Link]:
    """In whatever phase it is."""
    own = [link(job.namespace, "Workload", job.name)]
    if not job.owner_kind or (job.owner_kind == "Pod" and job.owners):
        return own
    return own + links_of_owner(job.namespace, job.owner_kind, job.owner_name, ())


def mark_unexplained(verdicts: Verdicts, observer: Observer) -> Verdicts:
    """`waiting` is a promise, which a lasting Warning or the namespace's deletion breaks."""
    cluster = observer.cluster
    warned = {
        (event.namespace, event.name)
        for event in cluster.events.records()
        if event.kind != "Pod" and event.warning and event.last_seen - event.first_seen >= PATIENCE_SECONDS
    }
    namespaces = {namespace for namespace, _ in warned}

    def applies(verdict: Verdict) -> bool:
        if verdict.attention is not Attention.WAITING or verdict.phase is ADMITTED:
            return False
        if observe_namespace(cluster, verdict.namespace):
            return True
        if verdict.code is Code.REQUEUE_BACKOFF and not (verdict.detail or verdict.cause):
            return True
        undecided = verdict.code is Code.NO_DECISION and verdict.namespace in namespaces
        return not (verdict.detail or verdict.cause) and (undecided or verdict.phase is QUOTA_RESERVED)

    def judge(job: Job, verdict: Verdict) -> Verdict:
        named = (job.namespace, job.name) in warned or (job.namespace, job.owner_name) in warned
        suspect = named or job.reservation or observe_namespace(cluster, job.namespace)
        if _is_refused_again(observer, job) or (
            suspect and first_due(observer.observe(_target(job)), cluster.now)
        ):
            return replace(verdict, attention=Attention.UNKNOWN, detail=Detail.UNEXPLAINED)
        return verdict

    return verdicts.revised(applies, judge) if any(map(applies, verdicts.groups)) else verdicts


def _is_refused_again(observer: Observer, job: Job) -> bool:
    """What its admission check made has failed, and not for the first time."""
    if job.diagnosis.requeue_count < 2 or not observer.cluster.children_of(job.namespace, job.kind, job.name):
        return False
    found = observer.observe(_target(job))
    return any(each.depth is Depth.SUPPLY and each.due != NEVER for each in found)


def observe_unadmitted(observer: Observer, job: Job, verdict: Verdict) -> list[Observation]:
    ordinary = verdict.detail in _ORDINARY or verdict.code is Code.INSUFFICIENT_QUOTA
    if ordinary and verdict.attention is Attention.WAITING and not job.diagnosis.timed_out_since:
        return []
    fact, known = job.diagnosis.evidence, []
    if fact.message and verdict.phase is not ADMITTED and verdict.detail is not Detail.UNEXPLAINED:
        subject, reason = Subject(job.kind, job.namespace, job.name), fact.reason or fact.name or ""
        known.append(Observation(subject, reason, fact.message[:1000], fact.since or 0, Depth.OWNER))
    return observer.observe(_target(job), known=known)


def lead_with(job: Job, observed: Sequence[Observation], plain: Explanation, quoting: bool) -> Explanation:
    """`plain` is what the Workload alone says."""
    if not (relevant := [each for each in observed if each.depth is not Depth.ASIDE]):
        return plain
    words = in_words(job.namespace, relevant)
    # What it would wait for no longer matters once its namespace is being deleted.
    matters = job.diagnosis.phase is not FINISHED and relevant[0].depth is not Depth.NAMESPACE
    summary = words.sentence("", quoting) + f" {plain.summary}" * matters
    return Explanation(summary, words.advice, words.commands + plain.commands)


def with_causes(job: Job, observed: Sequence[Observation], plain: Explanation) -> Explanation:
    """What other objects add to the words of a Workload that has no Pods to tell of."""
    own = f"{job.diagnosis.evidence.message} {render(plain.summary, lambda _, text: text)}"
    causes = [
        each
        for each in observed
        if each.depth < Depth.EFFECT
        and (each.object.kind != job.kind or each.count > 1 or tells_of_failure(each.reason))
        and each.message.rstrip(".")[-80:] not in own
    ]
    advice = next(filter(None, map(advice_on, causes[:2])), "")
    return plain._replace(
        summary=plain.summary + sentences(job.namespace, causes[:2]),
        advice=f"{advice} {plain.advice}".strip(),
    )


def observe_unqueued(observer: Observer, job: Unqueued) -> list[Observation]:
    subject = job.subject
    namespace = subject.namespace or ""
    links = [owner_link(namespace, subject.kind, subject.name)]
    links += [link(namespace, "Workload", subject.name)] * (subject.kind == "Pod")
    return observer.observe(Target(subject, (subject.kind, subject.name), links, job.since))


def explain_unqueued(job: Unqueued, observed: Sequence[Observation]) -> Explanation:
    """The usual reasons give way to one that is observed."""
    plain, namespace = job.explanation, job.subject.namespace or ""
    said = render(plain.summary, lambda _, text: text)
    causes = [e for e in observed if e.depth < Depth.EFFECT and e.message.rstrip(".")[-80:] not in said]
    if not causes:
        return plain
    words = in_words(namespace, causes)
    advice = (
        f"{words.advice} Otherwise: {plain.advice}" if job.detail is Detail.WORKLOAD_MISSING else plain.advice
    )
    return plain._replace(summary=plain.summary + sentences(namespace, causes[:2]), advice=advice)


def _target(job: Job) -> Target:
    since = job.reservation.since if job.reservation else job.created or 0
    return Target.of(job, links_of(job), since, started=False)
