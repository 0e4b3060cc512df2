"""What a scheduler says of its jobs, its queues and itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.codes import Attention, Detail, Trouble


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
    sources: tuple[SourceHealth, ...] = ()
    # Its clock runs, but it is too young to be an incident.
    premature: bool = False
    # It is no incident of its own where this subject has one.
    part_of: Subject | None = None
    # How many jobs it is about that have no Workload, the subject included, and what they have in common.
    jobs: int = 0
    detail: Detail | None = None


@dataclass(frozen=True)
class Root:
    """What several jobs may have in common as their fault: a node, an image, a Pod, a flavor."""

    trouble: Trouble
    subject: Subject
    explain: Callable[[], Explanation]
    # Where only one job has it, it is that job's own incident.
    only_if_shared: bool = False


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
