"""Which of a job's failures came first, among its Pods that are there, those that are gone, and Events."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.failure import Blame, Failure, FailureReason
from kueue_exporter.model.signatures import OF_A_SURVIVOR, Signature
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.departed import LONGEST_ECHO_SECONDS
from kueue_exporter.nodes.endings import Ending, blame_for, cause_of
from kueue_exporter.nodes.links import Link
from kueue_exporter.nodes.pods import Pod, Stage

_DEADLINE = re.compile(r"(specified|active|its) deadline|DeadlineSeconds|(?<!code = )DeadlineExceeded")
# A Job, which is what a launcher is, makes 7 Pods by default.
_LAUNCHES = 8
_KILLED = (137, 143)
_KILLS = re.compile(r"(Liveness|Startup) probe|PostStartHook")
_NOT_STARTED = {
    Stage.BAD_IMAGE: (FailureReason.START_ERROR, Blame.JOB),
    Stage.BAD_CONFIG: (FailureReason.START_ERROR, Blame.JOB),
    Stage.CRASHING: (FailureReason.START_ERROR, Blame.UNKNOWN),
    Stage.UNSCHEDULABLE: (FailureReason.UNSCHEDULABLE, Blame.UNKNOWN),
    Stage.CREATING: (FailureReason.START_ERROR, Blame.UNKNOWN),
    Stage.UNTRIED: (FailureReason.UNSCHEDULABLE, Blame.UNKNOWN),
    Stage.GATED: (FailureReason.UNSCHEDULABLE, Blame.UNKNOWN),
}
_NEVER_RAN = (FailureReason.START_ERROR, FailureReason.NODE_REJECTED, FailureReason.DEVICE_UNHEALTHY)
_KEEPS_FROM_STARTING = re.compile(
    r"Failed(Create|Mount|Attach|Prepare|ToCreate)|Failed$|ErrImage|InspectFailed"
)
# How much later than its peers' exits each of these may be written down. The others take under a minute.
_SECONDS_LATE = {FailureReason.NODE_LOST: 900, FailureReason.EXIT_CODE: 0, FailureReason.POD_DELETED: 0}


class Said(NamedTuple):
    """A Warning Event or an abnormal condition, of a job's owner or of one of its Pods."""

    kind: str
    name: str
    reason: str
    message: str
    at: int


class Run(NamedTuple):
    """What a scheduler knows of a job that has ended."""

    links: Sequence[Link]
    created: int
    # Its last admission, and its end.
    since: int
    until: int
    # Its controller's last word, and the signature of the output that this held.
    message: str = ""
    hint: Signature | None = None
    # Whether its Pods ever became ready, if the scheduler says.
    was_ready: bool | None = None


class Casualty(NamedTuple):
    pod: str
    node: str
    created: int
    ending: Ending
    # Its logs went with it.
    gone: bool = False


class Postmortem(NamedTuple):
    """It holds only small records, so it can outlive the evaluation."""

    run: Run
    first: Casualty | None = None
    # Those of its last attempt that failed besides, and those of the attempts before. Oldest first.
    others: Sequence[Casualty] = ()
    earlier: Sequence[Casualty] = ()
    # The first is what kept it from starting.
    never_started: bool = False
    said: Sequence[Said] = ()

    @property
    def past_deadline(self) -> bool:
        return bool(_DEADLINE.search(self.run.message))

    @property
    def needs_events(self) -> bool:
        """Its Pods alone do not settle it."""
        if self.first is None or self.never_started:
            return True
        return self.first.ending.reason is FailureReason.DEADLINE_EXCEEDED or _was_killed(self.first.ending)

    @property
    def failure(self) -> Failure:
        if self.first is None:
            at, hint = self.run.until or None, self.run.hint
            if self.past_deadline:
                return Failure(FailureReason.DEADLINE_EXCEEDED, Blame.JOB, at=at)
            return Failure(FailureReason.UNKNOWN, blame_for(hint), at=at, hint=hint)
        pod, node, _, ending, _ = self.first
        hint, blame = ending.hint or self.run.hint, ending.blame
        if blame is Blame.UNKNOWN and ending.reason is FailureReason.EXIT_CODE:
            blame = blame_for(hint)
        where = pod or None, ending.container or None, node or None
        return Failure(ending.reason, blame, *where, ending.exit_code, ending.at or None, hint)


def pods_of_run(cluster: Cluster, run: Run) -> list[Pod]:
    """Of two versions of a Pod, the one that says more."""
    gone = (cluster.departed[link] for link in run.links if link in cluster.departed)
    found: dict[tuple[str, int], Pod] = {}
    for pod in (*(pod for each in gone for pod in each.others + each.failed), *cluster.pods_of(run.links)):
        # An earlier job may have had the same name, and a later one may have it now.
        last_sign = pod.ending.at if pod.ending and pod.ended else pod.deleted or run.created
        of_this_job = last_sign >= run.created and _began(pod, run) <= (run.until or pod.created)
        if of_this_job and (pod.ending or pod.identity not in found):
            found[pod.identity] = pod
    return list(found.values())


def _began(pod: Pod, run: Run) -> int:
    """The API server's clock says when it was made, and its node's when it ended. They may disagree."""
    return run.since if pod.ending and pod.ending.at < pod.created else pod.created


def nodes_of_run(cluster: Cluster, run: Run) -> tuple[str, ...]:
    gone = (cluster.departed[link].nodes for link in run.links if link in cluster.departed)
    names = {node for each in gone for node, created in each.items() if created >= run.created}
    return tuple(sorted(names.union(pod.node for pod in pods_of_run(cluster, run)) - {""}))


def examine(cluster: Cluster, run: Run, said: Sequence[Said] = ()) -> Postmortem:
    pods, found = pods_of_run(cluster, run), Postmortem(run, said=said)
    casualties = [*_casualties(cluster, run, pods), *_known_from_events(said, pods)]
    earlier, last = _last_attempt(casualties, pods)
    first = _first(last) if last else None
    if first and found.past_deadline and not _lasted_to_the_end(first, pods):
        earlier, last, first = [*earlier, *last], [], None
    if first is None or first.ending.reason is FailureReason.DEADLINE_EXCEEDED:
        stuck = _never_started(run, pods, said)
        if not stuck and (first or found.past_deadline):
            stuck = _stuck_by_events(run, pods, said)
        if stuck:
            return found._replace(first=stuck, never_started=True)
    others = [each for each in last if each is not first]
    return found._replace(first=first and _with_its_killer(first, said), others=others, earlier=earlier)


def _was_killed(ending: Ending) -> bool:
    return ending.reason is FailureReason.EXIT_CODE and ending.exit_code in _KILLED


def _with_its_killer(first: Casualty, said: Sequence[Said]) -> Casualty:
    """Only an Event tells that the kubelet killed a container for a probe or a hook."""
    for each in reversed(said) if _was_killed(first.ending) else ():
        if each.name == first.pod and _KILLS.match(each.message) and abs(first.ending.at - each.at) <= 300:
            return first._replace(ending=replace(first.ending, blame=Blame.JOB, message=each.message))
    return first


def _casualties(cluster: Cluster, run: Run, pods: list[Pod]) -> Iterator[Casualty]:
    until = run.until or cluster.now
    for pod in pods:
        ending, node = pod.ending, cluster.node(pod.node)
        if ending and ending.restarted and ending.at < until - LONGEST_ECHO_SECONDS:
            ending = None
        if ending is None or ending.restarted:
            if node and node.lost and not pod.ended and run.since <= node.not_ready_since <= until + 60:
                lost = FailureReason.NODE_LOST, Blame.INFRASTRUCTURE
                ending = Ending(*lost, node.not_ready_since, message=node.message)
            elif ending is None and _was_deleted_under_it(pod, run):
                ending = Ending(FailureReason.POD_DELETED, Blame.UNKNOWN, pod.deleted)
        # What ends once the job has failed is being cleaned up. A node's clock may be a little ahead.
        if ending and ending.at <= until + 60:
            gone = bool(pod.deleted) or cluster.pods.get(pod.name, pod.namespace) is None
            yield Casualty(pod.name, pod.node, _began(pod, run), ending, gone)


def _was_deleted_under_it(pod: Pod, run: Run) -> bool:
    """Other owners delete Pods as a matter of course. So does a Job at its deadline."""
    stopped = pod.node and pod.stage is not Stage.SUCCEEDED and run.since < pod.deleted <= run.until
    return bool(stopped) and pod.owner_kind == "Job" and not _DEADLINE.search(run.message)


def _known_from_events(said: Sequence[Said], pods: list[Pod]) -> Iterator[Casualty]:
    named = {pod.name for pod in pods}
    for each in said:
        if each.kind == "Pod" and each.name not in named and (cause := cause_of(each.reason, each.message)):
            named.add(each.name)
            yield Casualty(each.name, "", 0, Ending(*cause, each.at, each.reason, each.message), True)


def _last_attempt(casualties: list[Casualty], pods: list[Pod]) -> tuple[list[Casualty], list[Casualty]]:
    """Those before it, and those of it: Pods that lived at the same time as the last one to fail."""
    ordered = sorted(casualties, key=_order)
    # A controller stops the other Pods once one has failed, so their deletion tells nothing.
    failed = [each for each in ordered if each.ending.reason is not FailureReason.POD_DELETED]
    if failed:
        first_at, last_at = failed[0].ending.at, failed[-1].ending.at
        ordered = [
            each
            for each in ordered
            if each.ending.reason is not FailureReason.POD_DELETED
            or last_at - LONGEST_ECHO_SECONDS < each.ending.at < first_at - 1
        ]
    newest = max((pod.created for pod in pods), default=0)
    start = max(len(ordered) - 1, 0)
    began = ordered[-1].created if ordered else 0
    while start:
        before, after = ordered[start - 1], ordered[start]
        overlaps = before.ending.at > began or before.created >= began
        recent = ordered[max(start - _LAUNCHES, 0) : start]
        # A launcher tries again after a worker has died, and fails for want of it.
        overlaps |= any(_is_of_another_role(each.ending, after.ending) for each in recent)
        was_replaced = newest >= before.ending.at or not before.created
        if not overlaps or (was_replaced and after.ending.at - before.ending.at > LONGEST_ECHO_SECONDS):
            break
        start, began = start - 1, min(began, before.created or began)
    return ordered[:start], ordered[start:]


def _is_of_another_role(before: Ending, after: Ending) -> bool:
    unproved = after.reason is FailureReason.EXIT_CODE and after.blame is Blame.UNKNOWN
    return unproved and not before.init and before.container not in ("", after.container)


def _order(casualty: Casualty) -> tuple[int, bool, bool, bool, str]:
    """Times are in whole seconds. Within one, whatever looks most like a cause comes first."""
    ending = casualty.ending
    plain = ending.reason is FailureReason.EXIT_CODE
    return ending.at, plain, ending.hint in OF_A_SURVIVOR, ending.blame is Blame.UNKNOWN, casualty.pod


def _first(attempt: list[Casualty]) -> Casualty:
    """A rank that is killed takes a while to be reported, and by then its peers may have exited."""
    first = attempt[0].ending
    if first.reason is FailureReason.EXIT_CODE and first.blame is Blame.UNKNOWN:
        for each in attempt[1:]:
            ending = each.ending
            late = _SECONDS_LATE.get(ending.reason, 60)
            if ending.reason is FailureReason.EXIT_CODE and first.hint in OF_A_SURVIVOR:
                late = 60 if ending.hint and ending.hint not in OF_A_SURVIVOR else 0
            if 0 < ending.at - first.at <= late:
                return each
    return attempt[0]


def _lasted_to_the_end(first: Casualty, pods: list[Pod]) -> bool:
    """Of a job that ran out its deadline: this failure, and no lack of time, kept it from its work."""
    if first.ending.reason in (FailureReason.DEADLINE_EXCEEDED, FailureReason.NODE_LOST):
        return True
    if first.ending.restarted or first.ending.restarts:
        return any(pod.stage is Stage.CRASHING for pod in pods) or first.ending.restarts > 1
    ran_since = any(pod.stage is Stage.RUNNING and pod.created >= first.ending.at for pod in pods)
    return first.ending.reason in _NEVER_RAN and not ran_since


def _never_started(run: Run, pods: list[Pod], said: Sequence[Said]) -> Casualty | None:
    """A Pod that was made only near the end says nothing."""
    half_way = (run.since + run.until) / 2
    stuck = [
        pod
        for pod in pods
        if pod.stage in _NOT_STARTED and pod.created <= half_way and not 0 < pod.deleted <= run.since
    ]
    if not stuck:
        return None
    pod = min(stuck, key=lambda pod: (list(_NOT_STARTED).index(pod.stage), pod.name))
    report = pod.report
    ending = Ending(*_NOT_STARTED[pod.stage], run.until, report.reason, report.message, report.container)
    event = next((each for each in reversed(said) if each.name == pod.name and each.message), None)
    if event and not report.message:
        ending = replace(ending, called=event.reason, message=event.message)
    return Casualty(pod.name, pod.node, pod.created, ending, True)


def _stuck_by_events(run: Run, pods: list[Pod], said: Sequence[Said]) -> Casualty | None:
    """Where the Pods are gone, or were never made."""
    if run.was_ready or any(pod.stage in (Stage.RUNNING, Stage.SUCCEEDED) for pod in pods):
        return None
    # These Events outlive the fault, so an early one counts only if the Pods are known never to have run.
    since = run.since if run.was_ready is False else (run.since + run.until) / 2
    for each in {each.name: each for each in said if not _DEADLINE.search(each.reason)}.values():
        unscheduled = each.reason in ("FailedScheduling", "Unschedulable")
        if each.at >= since and (unscheduled or _KEEPS_FROM_STARTING.match(each.reason)):
            reason = FailureReason.UNSCHEDULABLE if unscheduled else FailureReason.START_ERROR
            ending = Ending(reason, Blame.UNKNOWN, run.until, each.reason, each.message)
            return Casualty(each.name if each.kind == "Pod" else "", "", 0, ending, True)
    return None
