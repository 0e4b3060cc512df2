"""What a job's own object, its owners of any kind and what they made say."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from kueue_exporter.base.times import format_time
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import Job
from kueue_exporter.model.job_kinds import JOB_KINDS, Queueing
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.observe import reading
from kueue_exporter.nodes.observe.reading import GRACE_SECONDS, SECONDS_BETWEEN_RETRIES
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.related import Related

_MOST_OWNERS = 50
_RESTARTS_OF_A_LOOP = 3
_NOT_BEGUN = frozenset(
    {"initializing", "pending", "waiting", "creating", "starting", "submitted", "resuming"}
)
# The job's own status tells of these.
_OF_THE_QUEUE = frozenset({"Preempted", "Evicted", "Unschedulable", "NotReady", "Inadmissible"})
_CANNOT_MAKE = re.compile(r"Fail\w*Creat|Creat\w*(Fail|Error)")
# Kind and name.
_Named = tuple[str, str]


class Target(msgspec.Struct, frozen=True, gc=False):
    """What to look at."""

    subject: Subject
    owner: _Named
    links: Sequence[Link]
    # What ended before this belongs to an earlier admission.
    since: int
    uid: str = ""
    # It has been let start, so its owner should be at work.
    started: bool = False

    @property
    def namespace(self) -> str:
        return self.subject.namespace or ""

    @classmethod
    def of(cls, job: Job, links: Sequence[Link], since: int, started: bool) -> "Target":
        subject = Subject(job.kind, job.namespace, job.name)
        return cls(subject, (job.owner_kind, job.owner_name), links, since, job.uid, started)


def observe_namespace(cluster: Cluster, name: str) -> Observation | None:
    namespace = cluster.related("", "Namespace", name)
    if not (namespace and namespace.deleted):
        return None
    return Observation(
        reading.subject_of(namespace),
        "Terminating",
        "is being deleted, so no Pod can be made in it",
        namespace.deleted,
        Depth.NAMESPACE,
        namespace.deleted + GRACE_SECONDS,
        ours=True,
        advice=(
            "That cannot be undone: submit the job elsewhere. The namespace's conditions say "
            "what it waits for."
        ),
    )


def observe_owners(
    cluster: Cluster, target: Target, pods: Sequence[Pod], last_made: int
) -> Iterator[Observation]:
    """Those nearest to the Pods first. `last_made` is when the newest Pod was."""
    namespace, own = target.namespace, (target.subject.kind, target.subject.name)
    if not (pods or cluster.events_under(target.links) or _is_known(cluster, namespace, own, target.owner)):
        return
    if target.started:
        yield from observe_own_owner(cluster, target)
    for child in cluster.children_of(namespace, *own)[:_MOST_OWNERS]:
        yield from _of_request(cluster, child, target.since)
    below = [*islice(_down(cluster, namespace, target.owner), _MOST_OWNERS)][::-1]
    of_pods = [*dict.fromkeys((pod.owner_kind, pod.owner_name) for pod in pods if pod.owner_kind)]
    named = [(event.kind, event.name) for event in cluster.events_under(target.links) if event.kind != "Pod"]
    # Operators name a gang scheduler's PodGroup after the job, and make no Pod until that is let in.
    named += [("PodGroup", target.owner[1])] * (target.started and not last_made)
    mine = dict.fromkeys([*of_pods, *below, *named, target.owner, own])
    above = [each for first in (target.owner, *of_pods[:1]) for each in _up(cluster, namespace, first)]
    for kind, name in islice(dict.fromkeys([*mine, *above]), 2 * _MOST_OWNERS):
        related = cluster.related(namespace, kind, name)
        uid = target.uid if (kind, name) == own else related.uid if related else ""
        subject = Subject(kind, namespace, name)
        found = [
            *(
                reading.of_status(related, Depth.OWNER, target.since)
                if related
                else reading.unread(cluster, subject)
            )
        ]
        if kind != "Pod" and name:
            events = cluster.events_about(namespace, kind, name, uid)
            found += _of_events(cluster, subject, events, target.since, last_made, pods)
        if (kind, name) == own:
            found = [each for each in found if each.reason not in _OF_THE_QUEUE]
        # It may speak of another of its jobs.
        if (kind, name) != own and (has_many_jobs(kind) or (kind, name) not in mine):
            found = [replace(each, due=NEVER) for each in found]
        yield from found


def _is_known(cluster: Cluster, namespace: str, *objects: _Named) -> bool:
    """Else a walk from these objects would find nothing."""
    for kind, name in objects:
        if (
            cluster.related(namespace, kind, name)
            or cluster.children_of(namespace, kind, name)
            or cluster.events_about(namespace, kind, name)
            or cluster.why_unread(namespace, kind)
        ):
            return True
    return False


def has_many_jobs(kind: str) -> bool:
    return kind == "ReplicaSet" or (kind in JOB_KINDS and JOB_KINDS[kind].queueing is not Queueing.WHOLE)


def observe_own_owner(cluster: Cluster, target: Target) -> Iterator[Observation]:
    """What shows that a job which has been let start does no work, though its Pods may all run."""
    kind, name = target.owner
    if has_many_jobs(kind):
        return
    subject, owner = Subject(kind, target.namespace, name), cluster.related(target.namespace, kind, name)
    if owner and (state := _why_not_at_work(owner, target.since)):
        reason, message, since, advice = state
        due = since + GRACE_SECONDS
        yield Observation(subject, reason, message, since, Depth.OWNER, due, ours=True, advice=advice)
    elif owner:
        yield from _of_suspended_children(cluster, owner, target.since)
    events = cluster.events_about(target.namespace, kind, name, owner.uid if owner else "")
    restarts = [e for e in events if e.warning and "Restart" in e.reason and not reading.is_noise(e)]
    if (count := sum(each.count for each in restarts)) >= _RESTARTS_OF_A_LOOP:
        first, last = min(each.first_seen for each in restarts), restarts[-1]
        if cluster.now - last.last_seen < 2 * (last.last_seen - first) / (count - 1):
            advice = "It restarts again and again. Read the logs of the Pod that fails first."
            yield Observation(
                subject, last.reason, last.message, first, Depth.OWNER, first, count, advice=advice
            )


def _of_suspended_children(cluster: Cluster, owner: Related, admitted: int) -> Iterator[Observation]:
    for child in cluster.children_of(owner.namespace, owner.kind, owner.name)[:_MOST_OWNERS]:
        if child.suspended and not (child.ended or child.deleted):
            since = max(admitted, child.created, *(each.since or 0 for each in child.conditions))
            yield Observation(
                reading.subject_of(child),
                "Suspended",
                f"is suspended, although its {owner.kind} was admitted",
                since,
                Depth.OWNER,
                since + PATIENCE_SECONDS,
                ours=True,
                advice="Resume it. If it is suspended again, an administrator must keep Kueue from managing "
                "it as a job of its own, as manageJobsWithoutQueueName can.",
            )


def observe_failing_controller(cluster: Cluster, owner: Related, since: int) -> Iterator[Observation]:
    """Its Pods all run, and yet a controller goes on failing at it, or what it made has failed."""
    children = cluster.children_of(owner.namespace, owner.kind, owner.name)[:_MOST_OWNERS]
    for each in (*children, owner):
        if each is not owner and not each.deleted:
            yield from (found for found in reading.of_status(each, Depth.OWNER) if found.since >= since)
        for event in cluster.events_about(each.namespace, each.kind, each.name, each.uid):
            goes_on = reading.recurs(event, cluster.now) and event.last_seen >= since + PATIENCE_SECONDS
            if goes_on and _CANNOT_MAKE.search(event.reason) and not reading.is_noise(event):
                yield reading.of_event(reading.subject_of(each), event, Depth.OWNER, lasts=False)


def observe_driver(cluster: Cluster, pod: Pod) -> Iterator[Observation]:
    """Spark's driver makes the executors itself, so no Event says that they were refused."""
    owner = cluster.related(pod.namespace, pod.owner_kind, pod.owner_name)
    if owner and owner.lacks_executors:
        yield Observation(
            reading.subject_of(owner),
            "NoExecutors",
            "has had none of its executors, although its driver runs",
            pod.since,
            Depth.OWNER,
            pod.since + 2 * PATIENCE_SECONDS,
            ours=True,
            advice="Unless its executors wait in a queue, the driver's log says what refuses them, "
            "such as a ResourceQuota, a webhook or RBAC.",
            commands=reading.kubectl(Subject("Pod", pod.namespace, pod.name), "logs {name}"),
        )


def observe_late_owner(owner: Related, since: int) -> Iterator[Observation]:
    """Of one whose Pods have all run since then, and that does not say that it has begun."""
    states = [each for each in (owner.state, owner.phase) if each.lower() in _NOT_BEGUN]
    states += ["not Ready" for each in owner.conditions if (each.type, each.status) == ("Ready", "False")]
    if states:
        changed = max([since, *(each.since or 0 for each in owner.conditions if each.type == "Ready")])
        message, due = f"is still {states[0]}, although its Pods all run", changed + 2 * PATIENCE_SECONDS
        yield Observation(reading.subject_of(owner), "NotBegun", message, since, Depth.EFFECT, due, ours=True)


def _why_not_at_work(owner: Related, admitted: int) -> tuple[str, str, int, str] | None:
    changed = max([admitted, *(each.since or 0 for each in owner.conditions)])
    true = {each.type for each in owner.conditions if each.status == "True"}
    if owner.ended or "FailureTarget" in true:
        failed = any(map(reading.tells_of_failure, (*true, owner.state, owner.phase)))
        message = "has failed, and will make no new Pod" if failed else "has finished"
        advice = (
            "Its quota is freed once its Pods have gone and its scheduler has noticed, or once it is deleted."
        )
        return "Ended", message, changed, advice + " Then submit it again." * failed
    if owner.work_ended and owner.work_ended > admitted:
        message = f"is still Running, although Ray ended its job at {format_time(owner.work_ended)}"
        advice = "It ends once its submitter exits. Delete the submitter's Pod, or the RayJob."
        return "WorkEnded", message, owner.work_ended + PATIENCE_SECONDS, advice
    if owner.deleted:
        return "Terminating", "is being deleted", owner.deleted, "See which finalizer keeps it."
    if owner.suspended:
        advice = "Its Events, or else Kueue's log, say why it was not resumed, or who suspends it again."
        return "Suspended", "is still suspended, although it was admitted", changed, advice
    return None


def _of_events(
    cluster: Cluster,
    subject: Subject,
    events: list[Event],
    since: int,
    last_made: int = 0,
    pods: Sequence[Pod] = (),
) -> Iterator[Observation]:
    """These outlive the fault. One is past once a Pod has been made after it, unless it goes on recurring."""
    for event in events:
        silence = cluster.now - event.last_seen
        goes_on = event.topic is None and event.count > 2 and silence < PATIENCE_SECONDS // 2
        if (
            reading.is_abnormal(event)
            and event.last_seen >= since
            and (goes_on or event.last_seen >= last_made)
        ):
            depth = Depth.EFFECT if reading.waits_for_a_sibling(event, pods) else Depth.OWNER
            if goes_on and _CANNOT_MAKE.search(event.reason):
                # The containers fail for want of it, as of a Service or a ConfigMap.
                depth = Depth.POD
            found = reading.of_event(
                subject, event, Depth.ASIDE if reading.is_noise(event) else depth, lasts=False
            )
            yield found if silence < SECONDS_BETWEEN_RETRIES else replace(found, due=NEVER)


def _of_request(cluster: Cluster, request: Related, since: int) -> Iterator[Observation]:
    """What an admission check made. A provider may take days to find the nodes."""
    if request.kind == "ProvisioningRequest" and not request.conditions:
        yield Observation(
            reading.subject_of(request),
            "Unanswered",
            f"of class {request.class_name} has had no answer from any autoscaler",
            request.created,
            Depth.SUPPLY if cluster.now - request.created > GRACE_SECONDS else Depth.ASIDE,
            request.created + PATIENCE_SECONDS,
            ours=True,
            advice="An administrator must check that an autoscaler runs, handles ProvisioningRequests, "
            "and serves that provisioningClassName.",
        )
    failures = tuple(c for c in request.conditions if c.status == "True" and reading.tells_of_failure(c.type))
    # Once it has failed, what it has not achieved says nothing more.
    for each in reading.of_status(replace(request, conditions=failures or request.conditions), Depth.SUPPLY):
        if each.since >= since or not failures:
            yield each if failures else replace(each, due=NEVER)
    events = cluster.events_about(request.namespace, request.kind, request.name, request.uid)
    yield from _of_events(cluster, reading.subject_of(request), events, since)


def _down(cluster: Cluster, namespace: str, owner: _Named) -> Iterator[_Named]:
    queue, seen = [owner], {owner}
    for parent in queue:
        for child in cluster.children_of(namespace, *parent):
            if (named := (child.kind, child.name)) not in seen:
                seen.add(named)
                queue.append(named)
                yield named


def _up(cluster: Cluster, namespace: str, named: _Named) -> Iterator[_Named]:
    seen = {named}
    while (related := cluster.related(namespace, *named)) and related.owners and len(seen) < _MOST_OWNERS:
        if (named := (related.owners[0].kind, related.owners[0].name)) in seen:
            return
        seen.add(named)
        yield named
