"""Gathering what the cluster says of jobs that have ended, whichever scheduler ran them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from operator import attrgetter

from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Key, Objects
from kueue_exporter.model.codes import FINISHED
from kueue_exporter.model.failure import DELETED, FAILED, SUCCEEDED, UNKNOWN, EndedJob, Failure
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import POD_GROUP, Amounts, Finish, Job
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Event
from kueue_exporter.nodes.failure_advice import describe_failure
from kueue_exporter.nodes.first_failure import Postmortem, Run, Said, examine, nodes_of_run, pods_of_run
from kueue_exporter.nodes.links import Link, link, links_of_owner
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.related import Related

_WITHHELD = re.compile(r" ?\(output withheld.*")
_OF_A_BATCH_JOB = re.compile(r"(-\d+)?-[a-z0-9]{5}")
_MOST_SAID = 20
# A Job waits this long before it replaces a failed Pod, and twice as long each time.
_FIRST_BACKOFF, _LONGEST_BACKOFF, _SECONDS_TO_REPLACE = 10, 360, 5
# A job that goes this soon after its last Pod has ended was removed for having finished.
_SECONDS_TO_CLEAN_UP = 30
_NOTHING = "Nothing to do."
_WORDS = {
    SUCCEEDED: Explanation("Finished: succeeded.", _NOTHING),
    DELETED: Explanation("Was deleted before it had finished.", _NOTHING),
    UNKNOWN: Explanation("Finished, and nothing says whether it succeeded.", _NOTHING),
}


def links_of_job(job: Job) -> list[Link]:
    """Where its Pods are found, also once it has finished."""
    if job.kind == POD_GROUP:
        return [link(job.namespace, POD_GROUP, job.name)]
    elastic = job.admission or job.diagnosis.finish or Finish()
    links = [link(job.namespace, "Workload", name) for name in (job.name, elastic.first_slice) if name]
    if job.owner_kind and not job.owners:
        links += links_of_owner(job.namespace, job.owner_kind, job.owner_name, ())
    return links


class Postmortems:
    """Nothing is worked out until it is asked for. `jobs` are all those of one scheduler."""

    def __init__(self, cluster: Cluster, jobs: Objects[Job]) -> None:
        self._cluster, self._jobs = cluster, jobs

    def failure(self, job: Job) -> Failure | None:
        return self._examine(job, self._run(job)).failure if job.diagnosis.outcome == FAILED else None

    def explain(self, job: Job, quoting: bool) -> Explanation:
        """Of one that has failed."""
        return describe_failure(job, self._examine(job, self._run(job)), quoting)

    def ended(self, job: Job, noticed: int, seen: bool, gone: bool) -> EndedJob:
        finished = job.diagnosis.phase is FINISHED and job.diagnosis.evidence.reason != "OwnerNotFound"
        run = self._run(job, noticed)
        outcome = job.diagnosis.outcome or self._by_its_pods(job, run, gone, finished)
        outcome = outcome or (UNKNOWN if finished else DELETED)
        found = self._examine(job, run) if outcome == FAILED else None
        if job.kind == POD_GROUP and not job.requests and job.diagnosis.phase is FINISHED:
            job = replace(job, requests=_last_held(job, pods_of_run(self._cluster, run)))
        ran = job.reservation is not None or (job.kind == POD_GROUP and not job.diagnosis.awaiting_admission)
        return EndedJob(
            replace(job, diagnosis=replace(job.diagnosis, outcome=FAILED)) if found else job,
            outcome,
            found.failure if found else None,
            nodes_of_run(self._cluster, run),
            run.until,
            max(run.until - run.since, 0) if ran else 0,
            seen,
            partial(describe_failure, job, found) if found else partial(_WORDS.__getitem__, outcome),
        )

    def outcome_of_pods(self, job: Job) -> str | None:
        """For a scheduler that does not tell how a job ended."""
        return self._by_its_pods(job, self._run(job), gone=False, finished=True)

    def may_be_retried(self, job: Job) -> bool:
        """Between two of a Job's Pods, its PodGroup looks as if it had finished."""
        owner = self._owner(job)
        if job.owner_kind != "Job" or (owner and owner.ended):
            return False
        ends = [pod.ending.at for pod in pods_of_run(self._cluster, self._run(job)) if pod.ending]
        backoff: int = min(_FIRST_BACKOFF * 2 ** min(len(ends) - 1, 6), _LONGEST_BACKOFF)
        return bool(ends) and self._cluster.now < max(ends) + backoff + _SECONDS_TO_REPLACE

    def awaits_its_pods(self, job: Job) -> bool:
        """It has failed, and as far as their watch has told, none of its Pods has."""
        pods = pods_of_run(self._cluster, self._run(job)) if job.diagnosis.outcome == FAILED else []
        return not any(pod.ending for pod in pods) and any(not (pod.deleted or pod.ended) for pod in pods)

    def _by_its_pods(self, job: Job, run: Run, gone: bool, finished: bool) -> str | None:
        if (owner := self._owner(job)) and owner.ended:
            return FAILED if any(_failures_of(owner)) else SUCCEEDED
        pods = pods_of_run(self._cluster, run)
        ends = [pod.ending.at for pod in pods if pod.ending and (pod.ended or pod.deleted)]
        done = [pod for pod in pods if pod.stage is Stage.SUCCEEDED]
        if not finished and not _ended_by_themselves(pods, run):
            return None
        if ends and not any(pod.created >= max(ends) for pod in done):
            return FAILED if gone or not self.may_be_retried(job) else None
        return SUCCEEDED if done else None

    def _run(self, job: Job, noticed: int = 0) -> Run:
        diagnosis, links, created = job.diagnosis, links_of_job(job), job.created or 0
        finish, held = diagnosis.finish or Finish(), job.reservation
        if job.kind == POD_GROUP and diagnosis.phase is FINISHED:
            since = finish.began or created
            pods = pods_of_run(self._cluster, Run(links, min(created, since), since, 0))
            until = max((pod.deleted if not pod.ended else pod.since for pod in pods), default=0)
        elif diagnosis.phase is FINISHED:
            since, until = held.since if held else created, diagnosis.evidence.since or 0
        else:
            since, until = held.since if held else diagnosis.since or created, noticed
        message = _WITHHELD.sub("", diagnosis.evidence.message or "") if diagnosis.phase is FINISHED else ""
        owner = self._owner(job)
        if owner and not message:
            message = next((each.message or each.reason for each in _failures_of(owner)), "")
        until = until or noticed or int(self._cluster.now)
        return Run(links, min(created, since), since, until, message, finish.hint, finish.was_ready)

    def _examine(self, job: Job, run: Run) -> Postmortem:
        found = examine(self._cluster, run)
        if not found.needs_events:
            return found
        said = sorted(self._said(job, run), key=attrgetter("at"))
        return examine(self._cluster, run, said[-_MOST_SAID:])

    def _owner(self, job: Job) -> Related | None:
        owner = self._cluster.related(job.namespace, job.owner_kind, job.owner_name)
        # Or it is a later one of that name.
        return owner if owner and owner.created <= (job.created or owner.created) else None

    def _said(self, job: Job, run: Run) -> Iterator[Said]:
        cluster, owner = self._cluster, (job.namespace, job.owner_kind, job.owner_name)
        events = cluster.events_about(*owner) if job.owner_kind != "Pod" else []
        for each in filter(None, (self._owner(job), *cluster.children_of(*owner))):
            yield from _failures_of(each)
            if each.kind != job.owner_kind:
                events += cluster.events_about(each.namespace, each.kind, each.name, each.uid)
        names = {pod.name for pod in pods_of_run(cluster, run)}
        for name in names.union(self._gone_pods.get((job.namespace, job.owner_name), ())):
            events += cluster.events_about(job.namespace, "Pod", name)
        for event in events:
            if event.last_seen >= run.since and event.first_seen <= run.until + 60:
                yield _as_said(event)

    @cached_property
    def _gone_pods(self) -> dict[Key, set[str]]:
        """Those that only Events name, by the owner that their names begin with."""
        pods, found = self._cluster.pods, defaultdict[Key, set[str]](set)
        named = {(each.namespace, each.name) for each in self._cluster.events.records() if each.kind == "Pod"}
        gone = [(namespace, name) for namespace, name in named if pods.get(name, namespace) is None]
        kinds = {(job.namespace, job.owner_name): job.owner_kind for job in self._jobs.records() if gone}
        for namespace, name in gone:
            owner = name
            while owner and (namespace, owner) not in kinds:
                owner = owner.rpartition("-")[0]
            kind, rest = kinds.get((namespace, owner)), name.removeprefix(owner)
            if kind and (_OF_A_BATCH_JOB.fullmatch(rest) if kind == "Job" else (kind == "Pod") == (not rest)):
                found[namespace, owner].add(name)
        return found


def _ended_by_themselves(pods: list[Pod], run: Run) -> bool:
    """A job with a TTL of 0 can be gone before its scheduler has marked it as finished."""
    last = max(pods, key=attrgetter("since"), default=None)
    just_now = last is not None and last.since >= max(run.until - _SECONDS_TO_CLEAN_UP, run.since)
    return just_now and all(pod.stage is Stage.SUCCEEDED or (pod.ended and pod.ending) for pod in pods)


def _last_held(job: Job, pods: list[Pod]) -> Amounts:
    """A PodGroup that has finished no longer says. The Pods that lived beside its newest do."""
    bound = [pod for pod in pods if pod.node]
    newest = max((pod.created for pod in bound), default=0)
    last = [pod for pod in bound if pod.created == newest or not pod.ended or pod.since > newest]
    # Of those that have been deleted only a few are kept.
    forgotten = max((job.admission.pods if job.admission else 0) - len(last), 0)
    held = Counter({name: amount * forgotten for pod in last[-1:] for name, amount in pod.requests})
    for pod in last:
        held.update(dict(pod.requests))
    return tuple((+held).items())


def _as_said(event: Event) -> Said:
    return Said(event.kind, event.name, event.reason, event.message, event.last_seen)


def _failures_of(owner: Related) -> Iterator[Said]:
    if "fail" in f"{owner.phase}{owner.state}".lower():
        reason = owner.reason or owner.state or owner.phase
        yield Said(owner.kind, owner.name, reason, _WITHHELD.sub("", owner.message), 0)
    for each in owner.conditions:
        if each.status == "True" and "Fail" in each.type:
            message = _WITHHELD.sub("", each.message)
            yield Said(owner.kind, owner.name, each.reason or each.type, message, each.since or 0)
