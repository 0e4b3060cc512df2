"""What a scheduler's package offers to the rest of the program."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from kueue_exporter.base.codes import Attention
from kueue_exporter.base.metrics import Collected, Metric
from kueue_exporter.base.steps import Steps
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.resource import Resource


@dataclass(frozen=True)
class Finding:
    """Trouble with a queue or a configuration, in words for the status page and `explain`."""

    subject: str
    attention: Attention
    summary: str
    advice: str
    since: int | None = None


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

    @abstractmethod
    def collect(self) -> Collected:
        """The samples of this moment. Nothing for a resource that has never been listed."""

    @abstractmethod
    def findings(self) -> Iterable[Finding]: ...

    def catch_up(self) -> Steps:
        """Do the work that changes have left behind. `collect` and `findings` must be right without it."""
        yield from ()
