"""What an evaluation has concluded of one scheduler's jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from kueue_exporter.base.lazy import LazyDict
from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.cardinality import Labelled, fold_groups
from kueue_exporter.model.codes import Attention, Trouble
from kueue_exporter.model.failure import Failure
from kueue_exporter.model.findings import Explanation, Finding, Pods, Root, Subject
from kueue_exporter.model.job import Holding, Job
from kueue_exporter.model.job_use import JobUse, Waiters
from kueue_exporter.model.observations import Observation
from kueue_exporter.model.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.model.starts import Outlook
from kueue_exporter.model.troubles import QueueState
from kueue_exporter.model.verdicts import Group, Verdict, Verdicts

# Gets each change of a job after its first list: the store, and the old and the new record.
OnJob = Callable[[AnyStore, Job | None, Job | None], None]


class SchedulerResult(ABC):
    """Its verdicts never change. Reads, from any thread, fill caches of what only readers need."""

    kind: ClassVar[str]
    # Of the running jobs whose GPUs are measured, and who waits behind those with idle ones.
    uses: Mapping[Job, JobUse]
    waiters: Mapping[Job, Waiters]

    def __init__(self, verdicts: Verdicts, now: float) -> None:
        self.jobs, self.bugs = verdicts.jobs, verdicts.bugs
        self.groups = {verdict: Group(verdict, each) for verdict, each in verdicts.groups.items()}
        self.now = now

    @property
    @abstractmethod
    def findings(self) -> Sequence[Finding]:
        """The faults that are more than one job's own."""

    def verdict_of(self, job: Job) -> Verdict:
        return self._verdicts_in[job.namespace][job]

    def get(self, name: str, namespace: str) -> Job | None:
        return self.jobs.get(name, namespace) if self.jobs.knows(namespace) else None

    def with_uid(self, uid: str) -> Job | None:
        return self._by_uid.get(uid)

    @cached_property
    def _by_uid(self) -> dict[str, Job]:
        return {job.uid: job for job in self.jobs.records()}

    def in_namespace(self, namespace: str | None) -> Iterable[Job]:
        """None stands for every namespace."""
        groups = self.groups.values() if namespace is None else self._groups_in.get(namespace, ())
        return (job for group in groups for job in group.jobs)

    @cached_property
    def _groups_in(self) -> dict[str, list[Group]]:
        groups: dict[str, list[Group]] = {}
        for verdict, group in self.groups.items():
            groups.setdefault(verdict.namespace, []).append(group)
        return groups

    @cached_property
    def _verdicts_in(self) -> LazyDict[str, dict[Job, Verdict]]:
        groups = self._groups_in
        return LazyDict(lambda name: {job: group.verdict for group in groups[name] for job in group.jobs})

    # Words.

    @abstractmethod
    def explain(self, job: Job, verdict: Verdict, quoting: bool = True) -> Explanation:
        """Without `quoting` the summary holds no message from the cluster, and is fit for a label."""

    @abstractmethod
    def pods(self, job: Job) -> Pods | None:
        """None where none are expected, or they cannot be seen."""

    @abstractmethod
    def failure(self, job: Job) -> Failure | None:
        """None unless it has failed."""

    @abstractmethod
    def running_since(self, job: Job) -> int | None:
        """When the last of its Pods started. None unless they are all seen to run."""

    @abstractmethod
    def observations(self, job: Job, verdict: Verdict) -> Sequence[Observation]:
        """The likeliest cause first. Empty for a healthy job."""

    # For troubles and incidents.

    @abstractmethod
    def root(self, verdict: Verdict) -> Finding | None:
        """The fault that holds up these jobs, unless it is their own."""

    @abstractmethod
    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        """The same for a job with a detail, whose fault need not be that of its whole group."""

    def queue_state(self, verdict: Verdict) -> QueueState:
        return QueueState()

    def sources(self, trouble: Trouble) -> tuple[SourceHealth, ...]:
        """What must be current to tell that a job has this trouble."""
        return (self.jobs,)

    def fold(self, labelled: Labelled, limit: int) -> tuple[Labelled, int]:
        return fold_groups(labelled, limit)

    # Queues.

    @abstractmethod
    def queue_statuses(self) -> Iterable[QueueStatus]: ...

    @abstractmethod
    def quotas(self, queue: str) -> Iterable[QuotaStatus]: ...

    def queues_used_by(self, namespaces: Collection[str]) -> set[str]:
        return {verdict.cluster_queue for verdict in self.groups if verdict.namespace in namespaces}

    def subjects_used_by(self, namespaces: Collection[str]) -> Iterable[Subject]:
        """Their queues, and what those rest on."""
        return (Subject("Queue", None, name) for name in self.queues_used_by(namespaces))

    def with_descendants(self, queue: str) -> list[str]:
        """The queues whose jobs use this one's quota."""
        return [queue]

    def first_in_queue(self, queue: str, limit: int) -> list[Job]:
        """In the order of their queue positions. Empty where that is not known."""
        return []

    def accounts_for(self, resource: str) -> bool:
        """Unless the resources to account for have been named."""
        return is_accelerator(resource)

    @abstractmethod
    def has_quota_for(self, resource: str) -> bool:
        """The name is none that a tenant has invented."""

    @abstractmethod
    def has_queue(self, name: str) -> bool: ...

    def queue_behind(self, namespace: str, local_queue: str) -> str:
        return ""

    def routes(self) -> Iterable[tuple[str, str, str]]:
        """Each namespace, queue and resource for which a job is known to be able to come."""
        return ()

    # One job among the others.

    def priority(self, job: Job) -> int | None:
        return job.priority

    def position(self, job: Job) -> int | None:
        """Its queue position, from 1. None where it has none, or where the order is not known."""
        return None

    def head(self, verdict: Verdict) -> Job | None:
        """The job that these wait behind, where that is their cause."""
        return None

    def never_starts(self, job: Job) -> bool:
        """Not until someone changes the job or its queues."""
        return self.verdict_of(job).attention is Attention.ACTION_NEEDED

    def relatives(self, job: Job) -> Iterable[tuple[str, str]]:
        """Kinds and names that lead to it besides its owner's: its Pods, and the owners further up."""
        return ()

    def holders(self, job: Job) -> Sequence[Holding] | None:
        """Of the resource that it waits for, largest first. None if it waits for none."""
        return None

    def waiting_for(self, holder: Job) -> Iterable[Job]:
        """The pending jobs that lack quota which it holds."""
        return ()

    def if_idle_gpus_were_freed(self, job: Job) -> str:
        """A sentence, if that is all that it waits for."""
        return ""

    def preemptor(self, job: Job) -> Job | None:
        """The job that last preempted it, if that is still there."""
        return None

    def outlook(self, job: Job) -> Outlook | None:
        """If it waits."""
        return None
