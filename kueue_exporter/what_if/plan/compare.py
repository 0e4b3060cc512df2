"""From today's evaluation and a change to the plan."""

from collections.abc import Iterator
from dataclasses import replace

from kueue_exporter.base.text import some_of
from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.result import Result
from kueue_exporter.model.findings import Subject
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.present.incidents import every_incident
from kueue_exporter.schedulers.kueue.queues.flavors import repelling_taints
from kueue_exporter.state.snapshot import Snapshot
from kueue_exporter.what_if.plan import change as kinds
from kueue_exporter.what_if.plan.change import KINDS, Change, ChangedSnapshot, objects_of, record_of
from kueue_exporter.what_if.plan.differences import (
    UNCHECKED_FIELDS,
    changed_objects,
    changed_queues,
    relabelled_namespaces,
)
from kueue_exporter.what_if.plan.faults import closes_a_queue, faults_of_jobs, faults_of_queues, only_in
from kueue_exporter.what_if.plan.kai import affected_pod_groups, kai_mistakes
from kueue_exporter.what_if.plan.mistakes import Mistakes, no_local_queue
from kueue_exporter.what_if.plan.model import Action, ChangedObject, Effect, Mistake, Plan
from kueue_exporter.what_if.plan.obstacles import DRAIN, Obstacles, selects
from kueue_exporter.what_if.plan.workloads import Outcome, affected_workloads

_EFFECT_RANK = {effect: rank for rank, effect in enumerate(Effect)}


def plan_change(today: Result, change: Change, defaulted: dict[str, set[str]]) -> Plan:
    """`defaulted` are, by namespace, the resources to which today's LimitRanges give a default request."""
    objects = changed_objects(today.snapshot, change)
    changed = ChangedSnapshot(today.snapshot, change, today.now)
    sides = today.snapshot, changed.snapshot
    with_quota = {
        q.resource for s in sides for queue in s.kueue.cluster_queues.records() for q in queue.quotas
    }
    # Both sides are judged alike, so that what Kueue has yet to catch up with is not put down to the change.
    before, after = (_outcome(today, snapshot, with_quota) for snapshot in sides)
    assert before.result.kai
    assert after.result.kai

    jobs = [
        *affected_workloads(today, before, after),
        *affected_pod_groups(before.result.kai, after.result.kai),
    ]
    jobs.sort(key=lambda job: (_EFFECT_RANK[job.effect], job.namespace, job.name))
    harmed = {Subject(job.kind, job.namespace, job.name) for job in jobs if job.harmed}
    helped = {
        Subject(j.kind, j.namespace, j.name) for j in jobs if j.effect in (Effect.STARTS, Effect.CAN_FIT)
    }

    sees_cohorts = today.kueue.queues.cluster.listed
    now, was, will = (faults_of_queues(each, sees_cohorts) for each in (today, before.result, after.result))
    caused, ended = only_in(will, now, was), only_in(now, will)

    known = set(_mistakes(before, defaulted))
    mistakes = [each for each in _mistakes(after, defaulted | change.defaulted) if each not in known]
    return Plan(
        harm=bool(harmed) or closes_a_queue(caused, now | was),
        changes=[*objects, *relabelled_namespaces(today.snapshot, change)],
        queues=list(changed_queues(today, after.result)),
        incidents=list(every_incident([*caused, *faults_of_jobs(after.result, harmed)])),
        resolved=list(every_incident([*ended, *faults_of_jobs(today, helped)])),
        jobs=jobs,
        warnings=[*mistakes, *_side_effects(today.snapshot, changed, change, objects)],
        unchecked=list(_unchecked(today, after, changed, change, objects)),
    )


def _outcome(today: Result, snapshot: Snapshot, with_quota: set[str]) -> Outcome:
    obstacles = Obstacles(snapshot.kueue, with_quota)
    kueue = obstacles.once_kueue_has_looked()
    if kueue is today.snapshot.kueue:
        return Outcome(today, obstacles)
    result = evaluate(replace(snapshot, kueue=kueue), today.memory, today.now)
    result.report_bugs()
    return Outcome(result, obstacles)


def _mistakes(outcome: Outcome, defaulted: dict[str, set[str]]) -> list[Mistake]:
    assert outcome.result.kai
    return [*Mistakes(outcome.result.kueue, outcome.obstacles, defaulted), *kai_mistakes(outcome.result.kai)]


def _side_effects(
    before: Snapshot, changed: ChangedSnapshot, change: Change, objects: list[ChangedObject]
) -> Iterator[Mistake]:
    """What only the change shows, and neither side of it."""
    for subject, users in changed.kept.items():
        yield Mistake(
            subject,
            f"It would not go: Kueue keeps it, as Terminating, for {some_of(map(str, users))}.",
            "Take it out of those first. Once it is deleted, edits to it no longer take effect.",
        )
    for subject in sorted(changed.assumed - changed.in_use, key=str):
        if before.kueue.cluster_queues.listed:
            yield Mistake(
                subject,
                f"It is not among the manifests, and no {subject.kind} can be seen. "
                "If it does not exist, the queues that would need it admit nothing.",
                "Make sure that it exists.",
            )
    served = {local.namespace for local in changed.snapshot.kueue.local_queues.records()}
    for namespace in sorted({local.namespace for local in before.kueue.local_queues.records()} - served):
        yield no_local_queue(namespace, "It would lose its last LocalQueue")
    for each in objects:
        old, new = record_of(before, each.subject), change.applied.get(each.subject)
        if each.subject.kind == kinds.FLAVOR and old and new:
            had = repelling_taints(old, Placement())
            if gained := [str(taint) for taint in repelling_taints(new, Placement()) if taint not in had]:
                yield Mistake(
                    each.subject,
                    f"Only jobs that tolerate {some_of(gained)} could still use it.",
                    "Have the jobs that should use it tolerate that first.",
                )
    yield from change.mistakes


def _frees_quota_unnoticed(changed: ChangedObject) -> bool:
    drained = changed.subject.kind == kinds.LOCAL_QUEUE and any(f.after == DRAIN for f in changed.fields)
    return drained or any(field.name == "cohortName" and field.before for field in changed.fields)


def _unchecked(
    today: Result, after: Outcome, changed: ChangedSnapshot, change: Change, objects: list[ChangedObject]
) -> Iterator[str]:
    kueue, touched = after.result.kueue, {each.subject.kind for each in objects}
    for kind, fields in UNCHECKED_FIELDS.items():
        for name in fields:
            if names := [
                "/".join(filter(None, kinds.key_of(each.subject)))
                for each in objects
                if each.subject.kind == kind and any(field.name == name for field in each.fields)
            ]:
                yield f"What the change to {name} of {kind} {some_of(names)} would do."
    if change.passed_over:
        yield f"The manifests of kind {some_of(change.passed_over)}, which are not compared."
    for kind in KINDS:
        if names := [subject.name for subject in changed.assumed if subject.kind == kind]:
            yield f"Whether {kind} {some_of(names)} exists: no {kind} can be seen but those in the manifests."
    made = [each.subject for each in objects if each.action is Action.CREATE]
    if checks := [subject.name for subject in made if subject.kind == kinds.CHECK]:
        yield f"Whether AdmissionCheck {some_of(checks)} becomes active, which is up to its controller."
    if unseen := [kind for kind in KINDS if kind in touched and not objects_of(today.snapshot, kind).listed]:
        yield f"What is there today of kind {some_of(unseen, len(KINDS))}: each is shown as new."
    if touched and not any(scheduler.jobs.listed for scheduler in today.schedulers):
        yield "The effect on jobs: none can be seen."
    elif touched - {kinds.KAI_QUEUE} and not (
        today.kueue.queues.local.listed and today.kueue.queues.cluster.listed
    ):
        yield "The effect on jobs whose LocalQueue or ClusterQueue cannot be seen."
    if touched and not (kueue.cluster.sees_every_node and kueue.cluster.nodes.records()):
        yield "Quota against the hardware: no Nodes can be seen."
    if kinds.KAI_QUEUE in touched and today.kai and today.kai.jobs.listed:
        yield "Which PodGroups KAI would start or reclaim: only limits and the tree of Queues are judged."
    queues = [queue for subject, queue in change.applied.items() if subject.kind == kinds.CLUSTER_QUEUE]
    selectors = {
        queue.name: queue.namespace_selector
        for queue in queues
        if not (old := today.kueue.queues.cluster.get(queue.name))
        or old.namespace_selector != queue.namespace_selector
    }
    if unlabelled := {
        local.namespace
        for local in kueue.queues.local.records()
        if local.cluster_queue in selectors
        and selects(
            selectors[local.cluster_queue],
            local.namespace,
            kueue.queues.namespace_labels.get(local.namespace),
        )
        is None
    }:
        yield f"Whether a namespaceSelector matches {some_of(unlabelled)}, whose labels cannot be seen."
    if not kueue.jobs.listed:
        return
    for why in dict.fromkeys(filter(None, (kueue.why_no_estimate(queue.name) for queue in queues))):
        yield f"Exactly which jobs would start or be preempted: {why}."
    flavors = (kueue.objects.flavors.get(quota.flavor) for queue in queues for quota in queue.quotas)
    if any(flavor and flavor.topology for flavor in flavors):
        yield "The topology requests of pending jobs, and the room in each topology domain."
    if after.admitted and any(_frees_quota_unnoticed(each) for each in objects):
        yield (
            "When the jobs would start. Where a ClusterQueue leaves a cohort or a LocalQueue is drained, "
            "Kueue may try the jobs that wait only once another job ends or one of their queues is edited."
        )
    if after.step.exhausted:
        yield "All the preemptions: there are too many to follow."
