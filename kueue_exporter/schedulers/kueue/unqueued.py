"""Jobs and Pods that name a queue and have no Workload, so that nothing will ever start them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from kueue_exporter.base.text import shell_command
from kueue_exporter.kube.informer.objects import AnyObjects
from kueue_exporter.model.codes import Attention, Detail, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject, Unqueued
from kueue_exporter.model.job_kinds import PARENT_KINDS
from kueue_exporter.model.mentions import quoted
from kueue_exporter.nodes.batch_jobs import BatchJob
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.events import Topic
from kueue_exporter.nodes.links import Link, link, owner_link
from kueue_exporter.nodes.pods import Pod
from kueue_exporter.nodes.related import Related
from kueue_exporter.schedulers.kueue.ignored_jobs import why_ignored
from kueue_exporter.schedulers.kueue.sources import KueueObjects
from kueue_exporter.schedulers.kueue.transitions import links_of_workload

# Kueue needs a moment, and a pod group's Pods come one by one.
_PATIENCE_SECONDS = 60
_NO_WORKLOAD = "Kueue has made no Workload for it"
_LIKELY_REASONS = (
    "Check that Kueue runs, that its integration for this kind is on, and that the namespace matches its "
    "managedJobsNamespaceSelector. If all that holds, its logs say why the Workload was refused."
)

# Kueue does not watch for what a job lacks. It tries again with controller-runtime's backoff.
_RETRY = "Kueue can take 17 minutes to notice a new {kind}; any change to the job makes it look at once."


class _Waiter(NamedTuple):
    """A job of any kind, a Pod or a pod group, as far as they are alike."""

    subject: Subject
    since: int
    queue: str
    workload_priority_class: str
    # Where its Events are.
    links: list[Link]
    job: BatchJob | None = None
    pods: tuple[Pod, ...] = ()
    prebuilt_workload: str = ""
    # Nothing has suspended it.
    runs: bool = False


class UnqueuedJobs:
    def __init__(self, cluster: Cluster, objects: KueueObjects, now: float) -> None:
        self._cluster = cluster
        self._workloads = objects.workloads
        self._queues = objects.local_queues
        self._priority_classes = objects.priority_classes
        self._deletions = objects.transitions.deletions
        self._config = objects.config
        self._now = now

    @cached_property
    def overdue(self) -> list[Unqueued]:
        """Oldest first."""
        found = (job for job in self._all if self._now - job.since >= _PATIENCE_SECONDS)
        return sorted(found, key=lambda job: (job.since, str(job.subject)))

    @cached_property
    def _all(self) -> list[Unqueued]:
        # A Workload that we cannot see may be the one that seems to be missing.
        if not self.can_tell:
            return []
        unreadable = {namespace for namespace, _ in self._workloads.unreadable}
        found = []
        for each in self._unowned:
            waiter = self._waiter(each)
            if waiter and waiter.subject.namespace not in unreadable:
                detail, explanation = self._judge(waiter)
                attention = Attention.UNKNOWN if waiter.runs else Attention.ACTION_NEEDED
                since = max(waiter.since, self._deletions.get(each, 0))
                found.append(Unqueued(waiter.subject, detail, attention, since, explanation))
        return found

    @cached_property
    def _unowned(self) -> set[Link]:
        jobs, pods = self._cluster.jobs.records(), self._cluster.pods.records()
        waiting = {link(job.namespace, "Job", job.name) for job in jobs if job.needs_workload}
        waiting.update(pod.links[0] for pod in pods if pod.queued)
        for kind, watched in self._cluster.other_jobs.items():
            waiting.update(link(job.namespace, kind, job.name) for job in watched.records())
        for workload in self._workloads.records() if waiting else ():
            waiting.difference_update(links_of_workload(workload))
        return waiting

    @property
    def can_tell(self) -> bool:
        workloads = self._workloads
        # Files that hold the queues and no Workload were saved where there was none.
        none_saved = workloads.installed is False and self._queues.listed
        return none_saved or (workloads.up and not workloads.scope.label_selector)

    def findings(self) -> Iterator[Finding]:
        """One for the jobs of a namespace that have the same fault. A Job that runs all the same is none."""
        alike: dict[tuple[str, str], list[Unqueued]] = {}
        for job in self.overdue:
            if job.attention is Attention.ACTION_NEEDED:
                alike.setdefault((job.subject.namespace or "", job.explanation.summary), []).append(job)
        for (namespace, _), [oldest, *others] in alike.items():
            kind, cluster = oldest.subject.kind, self._cluster
            source = cluster.other_jobs.get(kind) or (cluster.jobs if kind == "Job" else cluster.pods)
            yield Finding(
                Trouble.JOBS_WITHOUT_WORKLOAD,
                oldest.subject,
                oldest.explanation,
                oldest.since,
                series=(Series(Trouble.JOBS_WITHOUT_WORKLOAD, namespace),),
                sources=(self._workloads, source),
                jobs=1 + len(others),
                detail=oldest.detail,
            )

    def why_no_workload(self, kind: str, name: str, namespace: str | None) -> str | None:
        """Also of one that is too young to be reported. `kind` is as kubectl takes it."""
        kinds = {each.lower(): each for each in ("Job", "Pod", *self._cluster.other_jobs)}
        kind = kinds.get(kind.lower().removesuffix("s") or "job", "")
        for job in self._all:
            if (job.subject.kind, job.subject.name) == (kind, name) and namespace in (
                None,
                job.subject.namespace,
            ):
                return job.explanation.summary
        if watched := self._cluster.other_jobs.get(kind):
            others = (
                job for job in watched.records() if job.name == name and namespace in (None, job.namespace)
            )
            return next(map(self._why_none_is_due, others), None)
        named = (job for job in self._cluster.jobs.records() if (kind, name) == ("Job", job.name))
        return next((_why_ignored(job) for job in named if namespace in (None, job.namespace)), None)

    def _waiter(self, each: Link) -> _Waiter | None:
        namespace, kind, name = each.split("/", 2)
        if kind == "Job":
            if (job := self._cluster.batch_job(namespace, name)) is None:
                return None
            if job.owner and self._is_queued_in_its_place(namespace, *job.owner):
                return None
            settings, subject = job.settings, Subject("Job", namespace, name)
            asks = settings.queue, settings.workload_priority_class
            return _Waiter(
                subject,
                job.created,
                *asks,
                [each],
                job,
                (),
                settings.prebuilt_workload,
                not settings.suspended,
            )
        if watched := self._cluster.other_jobs.get(kind):
            other = watched.get(name, namespace) if watched.is_current(namespace) else None
            if other is None or self._why_none_is_due(other):
                return None
            return _Waiter(
                Subject(kind, namespace, name),
                other.created,
                other.queue,
                other.workload_priority_class,
                [owner_link(namespace, kind, name)],
                prebuilt_workload=other.prebuilt_workload,
                runs=not other.suspended,
            )
        gated = (
            pod for pod in self._cluster.pods_of([each]) if pod.queued and not (pod.deleted or pod.ended)
        )
        pods = tuple(sorted(gated, key=lambda pod: (pod.created, pod.name)))
        if not (pods and pods[0].queued and self._cluster.pods.is_current(namespace)):
            return None
        asked, links = pods[0].queued, [link(namespace, "Pod", pod.name) for pod in pods]
        # A group that is still growing is not stuck.
        subject, since = Subject("Pod", namespace, asked.group or name), pods[-1].created
        return _Waiter(subject, since, asked.queue, asked.workload_priority_class, links, pods=pods)

    def _why_none_is_due(self, job: Related) -> str | None:
        if job.deleted or job.ended:
            return "It has ended, and its Workload is gone."
        for owner in job.owners:
            if self._is_queued_in_its_place(job.namespace, owner.kind, owner.name):
                return f"It belongs to {owner.kind}/{owner.name}, which is queued in its place."
        if not job.suspended and link(job.namespace, job.kind, job.name) in self._queued_in_parts:
            return "What it has made is queued in its place."
        return None

    def _is_queued_in_its_place(self, namespace: str, kind: str, name: str) -> bool:
        if kind in PARENT_KINDS:
            return True
        return link(namespace, kind, name) in self._owners_of_workloads

    @cached_property
    def _owners_of_workloads(self) -> set[Link]:
        """Of kinds that Kueue knows only through a controller of their own."""
        known = {"Job", "Pod", *PARENT_KINDS}
        workloads = (each for each in self._workloads.records() if each.owner_kind not in known)
        return {link(each.namespace, each.owner_kind, each.owner_name) for each in workloads}

    @cached_property
    def _queued_in_parts(self) -> set[Link]:
        """Where Kueue does not know a kind, the queue's label passes to what it makes."""
        cluster = self._cluster
        pods = (pod for pod in cluster.pods.records() if pod.has_workload or pod.queued)
        found = {link(pod.namespace, pod.owner_kind, pod.owner_name) for pod in pods}
        found.update(link(job.namespace, *job.owner) for job in cluster.jobs.records() if job.owner)
        for kind, watched in cluster.other_jobs.items():
            for job in watched.records():
                if job.owners and link(job.namespace, kind, job.name) not in self._unowned:
                    found.add(link(job.namespace, job.owners[0].kind, job.owners[0].name))
        return found

    def _judge(self, waiter: _Waiter) -> tuple[Detail, Explanation]:
        namespace, runs = waiter.subject.namespace or "", ", so it runs outside any quota" * waiter.runs
        found = self._cluster.related("", "Namespace", namespace)
        if why := why_ignored(waiter.subject.kind, namespace, found, self._config):
            summary = f"{_NO_WORKLOAD}{runs}: {why.summary}."
            return Detail.WORKLOAD_MISSING, Explanation(summary, why.advice, why.commands)
        if explanation := _incomplete_group(waiter):
            return Detail.POD_GROUP_INCOMPLETE, explanation
        if explanation := self._missing_priority_class(waiter):
            return Detail.PRIORITY_CLASS_MISSING, explanation
        event = self._cluster.latest_event(waiter.links, (Topic.WORKLOAD_NOT_MADE,), waiter.since)
        summary, advice = f"Names the queue {waiter.queue}, but {_NO_WORKLOAD}", _LIKELY_REASONS
        commands = _describe(waiter)
        if prebuilt := waiter.prebuilt_workload:
            summary = f"Names the prebuilt Workload {prebuilt}, which is missing or has not been given to it"
            advice = (
                "Create that Workload with an exact copy of the Job's pod template, defaults included, "
                f"or submit the job without the label that names it. {_RETRY.format(kind='Workload')}"
            )
            commands += _touch(waiter)
        else:
            summary += runs
        summary += f". Kueue says: {quoted(event.message.rstrip('.'))}." if event else "."
        return Detail.WORKLOAD_MISSING, Explanation(summary, advice, commands)

    def _missing_priority_class(self, waiter: _Waiter) -> Explanation | None:
        store: AnyObjects
        kind, name, store = "WorkloadPriorityClass", waiter.workload_priority_class, self._priority_classes
        if not name and waiter.job:
            kind, name, store = (
                "PriorityClass",
                waiter.job.settings.priority_class,
                self._cluster.priority_classes,
            )
        if not name or (store.up and not store.lacks(name)):
            return None
        which = "which does not exist"
        said = self._cluster.latest_event(waiter.links, (Topic.PRIORITY_CLASS_MISSING,), waiter.since)
        if not (store.up or said):
            # Files seldom hold this kind. The class is then the likely reason, unless it works elsewhere.
            not_saved = waiter.workload_priority_class and store.installed is False
            if not not_saved or name in self._classes_that_work:
                return None
            which = f"which probably does not exist (no {kind} could be seen)"
        return Explanation(
            f"{_NO_WORKLOAD}: it names the {kind} {name}, {which}.",
            f"Have the {kind} created, or correct the name and submit the job again. "
            + _RETRY.format(kind="class"),
            shell_command(f"kubectl get {store.resource.plural}") + _touch(waiter),
        )

    @cached_property
    def _classes_that_work(self) -> set[str]:
        """The WorkloadPriorityClasses of the Jobs that have a Workload."""
        return {
            job.settings.workload_priority_class
            for job in self._cluster.jobs.records()
            if job.needs_workload and link(job.namespace, "Job", job.name) not in self._unowned
        }


def _describe(waiter: _Waiter) -> tuple[str, ...]:
    return _about(waiter, "describe {kind} {name}")


def _touch(waiter: _Waiter) -> tuple[str, ...]:
    return _about(waiter, "annotate {kind} {name} retried=true")


def _about(waiter: _Waiter, command: str) -> tuple[str, ...]:
    kind, name = waiter.subject.kind.lower(), waiter.pods[0].name if waiter.pods else waiter.subject.name
    template = "kubectl -n {namespace} " + command
    return shell_command(template, namespace=waiter.subject.namespace or "", kind=kind, name=name)


def _incomplete_group(waiter: _Waiter) -> Explanation | None:
    asks = [pod.queued for pod in waiter.pods if pod.queued and pod.queued.group]
    sizes, queues = sorted({each.group_size for each in asks}), sorted({each.queue for each in asks})
    if not asks:
        return None
    if len(sizes) > 1 or len(queues) > 1:
        what, values = ("total count", sizes) if len(sizes) > 1 else ("queue", queues)
        summary = f"{_NO_WORKLOAD}: its Pods disagree on the group's {what} ({', '.join(values[:5])})."
        return Explanation(summary, f"Create the Pods again, all with the same {what}.", _describe(waiter))
    size = int(sizes[0]) if sizes[0].isdecimal() and len(sizes[0]) < 10 else 0
    if len(asks) >= size:
        return None
    advice = "Create the rest of its Pods, or correct kueue.x-k8s.io/pod-group-total-count."
    if waiter.pods[0].owner_kind == "StatefulSet":
        advice += " A StatefulSet makes all of its Pods at once only with podManagementPolicy: Parallel."
    summary = f"{_NO_WORKLOAD}: the pod group has {len(asks)} of {size} Pods."
    return Explanation(summary, advice, _describe(waiter))


def _why_ignored(job: BatchJob) -> str | None:
    """Why Kueue makes no Workload for this Job, where that is no fault."""
    settings = job.settings
    if settings.parent:
        return f"It belongs to {settings.parent}, which is queued in its place."
    if settings.ended:
        return "It has ended, and its Workload is gone."
    if settings.queue:
        return None
    effect = "stays suspended until its owner resumes it" if settings.suspended else "runs outside any quota"
    if settings.template_queue:
        return (
            "Kueue ignores it: the label kueue.x-k8s.io/queue-name is on its pod template, "
            "and not on the Job. "
            "At most its Pods are queued, one by one."
        )
    return f"Kueue ignores it: it has no label kueue.x-k8s.io/queue-name, so it {effect}."
