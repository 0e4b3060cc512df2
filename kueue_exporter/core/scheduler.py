"""What a scheduler's package offers. The rest of the program has no other way into it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

from kueue_exporter.base.metrics import Collected, Metric
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.core.codes import Attention, Detail, Trouble
from kueue_exporter.core.index import Group, JobIndex
from kueue_exporter.core.job import GroupKey, Holding, Job
from kueue_exporter.core.limits import Labelled, T, fold_groups
from kueue_exporter.core.queue_status import QueueStatus, QuotaStatus
from kueue_exporter.core.starts import Outlook
from kueue_exporter.core.troubles import QueueState
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.resource import Resource


@dataclass(frozen=True)
class Subject:
    kind: str
    # None for an object that has no namespace.
    namespace: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class Explanation(NamedTuple):
    summary: str
    advice: str
    # Shell commands that confirm or fix it, from `shell_command`.
    commands: tuple[str, ...] = ()


UNEXPLAINED = Explanation(
    "Cannot be explained, because of a bug in kueue-exporter.", "Read its conditions, and report the bug."
)


class Series(NamedTuple):
    """The labels of the trouble series."""

    trouble: Trouble
    namespace: str = ""
    cluster_queue: str = ""
    team: str = ""
    admission_check: str = ""
    queue: str = ""
    name: str = ""


@dataclass(frozen=True)
class Finding:
    """A fault that is more than one job's own: of a queue, a controller or a configuration."""

    trouble: Trouble
    subject: Subject
    explanation: Explanation
    since: float | None = None
    attention: Attention = Attention.ACTION_NEEDED
    # What the rules get of it, while all of `sources` are up.
    series: tuple[Series, ...] = ()
    sources: tuple[AnyStore, ...] = ()
    # Its clock runs, but it is too young to be an incident.
    premature: bool = False
    # It is no incident of its own where this subject has one.
    part_of: Subject | None = None
    # How many jobs it is about that are in no index, the subject included, and what they have in common.
    jobs: int = 0
    detail: Detail | None = None


@dataclass(frozen=True)
class Root:
    """What several jobs may have in common as their fault: a node, an image, a Pod, a flavor."""

    trouble: Trouble
    subject: Subject
    explain: Callable[[], Explanation]


class Unqueued(NamedTuple):
    """Something that names a queue, and that its scheduler has made no job of."""

    subject: Subject
    detail: Detail
    attention: Attention
    since: int
    explanation: Explanation


@dataclass(frozen=True)
class WaitingPod:
    name: str
    node: str | None
    reason: str
    message: str | None


@dataclass(frozen=True)
class Pods:
    expected: int
    running: int
    # The first few.
    not_running: tuple[WaitingPod, ...]


class View(ABC):
    """A scheduler's jobs at one moment. Good until the event loop next runs."""

    kind: ClassVar[str]

    def __init__(self, store: Store[Any, Job], index: JobIndex) -> None:
        self.store = store
        self.index = index

    def groups(self) -> Iterator[tuple[GroupKey, Group]]:
        """Several groups can have the same key."""
        return ((self.present_key(group.key, group.jobs[0]), group) for group in self._known_groups())

    def copy_groups(self, copy: Callable[[Group], T]) -> Generator[None, None, list[tuple[GroupKey, T]]]:
        """`groups` in steps. All are copied before the first pause, so a job that moves is counted once."""
        copies = [(group.key, group.jobs[0], copy(group)) for group in self._known_groups()]
        found = []
        for done, (key, job, copied) in enumerate(copies):
            if done % OBJECTS_PER_STEP == 0:
                yield
            found.append((self.present_key(key, job), copied))
        return found

    def _known_groups(self) -> Iterator[Group]:
        knows = cache(self.store.knows)
        return (group for key, group in self.index.groups.items() if knows(key.namespace))

    @cached_property
    def present_groups(self) -> list[tuple[GroupKey, Group]]:
        """`groups`, for an answer that goes through them several times."""
        return list(self.groups())

    def key_of(self, job: Job) -> GroupKey:
        assert job.key is not None
        return self.present_key(job.key, job)

    def present_key(self, key: GroupKey, job: Job) -> GroupKey:
        """The key of that job's group, with what holds only at this moment."""
        return key

    def explain(self, job: Job, key: GroupKey, quoting: bool = True) -> Explanation:
        """Without `quoting` the summary holds no message from the cluster, and is fit for a label."""
        with self.describing(job):
            return self._explain(job, key, quoting)
        return UNEXPLAINED

    @abstractmethod
    def _explain(self, job: Job, key: GroupKey, quoting: bool) -> Explanation: ...

    def describing(self, job: Job) -> AbstractContextManager[None]:
        return self.store.describing(job.name, job.namespace)

    def root(self, key: GroupKey) -> Finding | None:
        """The fault that holds up these jobs, unless it is their own."""
        return None

    def root_of_job(self, job: Job, trouble: Trouble) -> Root | None:
        """The same for a job with a detail, whose fault need not be that of its whole group."""
        return None

    def pods(self, job: Job) -> Pods | None:
        """None where none are expected, or they cannot be seen."""
        return None

    def queue_state(self, key: GroupKey) -> QueueState:
        return QueueState()

    def sources(self, trouble: Trouble) -> tuple[AnyStore, ...]:
        """What must be current to tell that a job has this trouble."""
        return (self.store,)

    def fold(self, labelled: Labelled[T], limit: int) -> tuple[Labelled[T], int]:
        """Unlike the rest, this stays good after the event loop has run."""
        return fold_groups(labelled, limit)

    @abstractmethod
    def queue_statuses(self) -> Iterable[QueueStatus]: ...

    @abstractmethod
    def quotas(self, queue: str) -> Iterable[QuotaStatus]: ...

    def queues_used_by(self, namespaces: Collection[str]) -> set[str]:
        return {key.cluster_queue for key in self.index.groups if key.namespace in namespaces}

    def first_in_queue(self, queue: str, limit: int) -> list[Job]:
        """In the order of their queue positions. Empty where that is not known."""
        return []

    @abstractmethod
    def is_accelerator(self, resource: str) -> bool:
        """This and the next three are for accounting, and stay good after the event loop has run."""

    @abstractmethod
    def has_quota_for(self, resource: str) -> bool:
        """The name is none that a tenant has invented."""

    @abstractmethod
    def has_queue(self, name: str) -> bool: ...

    def routes(self) -> Iterable[tuple[str, str, str]]:
        """Each namespace, queue and resource for which a job is known to be able to come."""
        return ()

    def position(self, job: Job) -> int | None:
        """Its queue position, from 1. None where it has none, or where the order is not known."""
        return None

    def head(self, key: GroupKey) -> Job | None:
        """The job that these wait behind, where that is their cause."""
        return None

    def never_starts(self, job: Job) -> bool:
        """Not until someone changes the job or its queues."""
        return self.key_of(job).attention is Attention.ACTION_NEEDED

    def relatives(self, job: Job) -> Iterable[tuple[str, str]]:
        """Kinds and names that lead to it besides its owner's: its Pods, and the owners further up."""
        return ()

    def holders(self, job: Job) -> Sequence[Holding] | None:
        """Of the resource that it waits for, largest first. None if it waits for none."""
        return None

    def preemptor(self, job: Job) -> Job | None:
        """The job that last preempted it, if that is still there."""
        return None

    def outlook(self, job: Job, now: float) -> Callable[[], Outlook] | None:
        """If it waits. The function does the long work, and stays good after the event loop has run."""
        return None


class Scheduler(ABC):
    title: ClassVar[str]
    # Every resource that `stores` can come to want.
    resources: ClassVar[tuple[Resource, ...]]
    # Every metric that `collect` can yield. The docs are checked against it.
    metrics: ClassVar[tuple[Metric, ...]]

    @abstractmethod
    def stores(self) -> Iterable[AnyStore]:
        """The stores to keep current now. Asked several times a second: return the same objects each time.

        The first one is there whenever the product is installed.
        """

    def borrowed_stores(self) -> Iterable[AnyStore]:
        """Those of another scheduler that its findings name as sources."""
        return ()

    @abstractmethod
    def collect(self) -> Collected:
        """The samples of this moment. Nothing for a resource that has never been listed."""

    @abstractmethod
    def findings(self) -> Iterable[Finding]: ...

    def view(self) -> View | None:
        """None for a product that has no jobs."""
        return None

    def unqueued(self) -> Iterable[Unqueued]:
        return ()

    def why_no_job(self, kind: str, name: str, namespace: str | None) -> str | None:
        """A sentence on an object that has no job, and is not among `unqueued`."""
        return None

    def caveats(self, from_files: bool) -> Iterable[str]:
        """Sentences on what a single look cannot tell."""
        return ()

    def catch_up(self) -> Steps:
        """Do the work that changes have left behind. Every answer must be right without it."""
        yield from ()

    def review(self) -> None:
        """Called about once a second. Besides a change of an object, only this may change what is kept."""
        return
