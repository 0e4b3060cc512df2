"""The bugs that an evaluation has met. Each costs only the object that it was met on."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeVar

from kueue_exporter.kube.informer.objects import SourceHealth
from kueue_exporter.model.job import Job

T = TypeVar("T")


class Culprit(NamedTuple):
    # The id of the source that holds it.
    source: int
    # Both are empty where a bug cannot be laid at one object.
    namespace: str = ""
    name: str = ""


class Bugs(dict[Culprit, Exception]):
    def add(self, source: SourceHealth, job: Job, error: Exception) -> None:
        self[Culprit(source.id, job.namespace, job.name)] = error

    def has(self, source: SourceHealth, job: Job) -> bool:
        return Culprit(source.id, job.namespace, job.name) in self

    def of(self, source: SourceHealth, job: Job) -> AbstractContextManager[None]:
        return self.of_object(source, job.name, job.namespace)

    @contextmanager
    def of_object(self, source: SourceHealth, name: str, namespace: str = "") -> Iterator[None]:
        """If the block raises, the evaluation does without."""
        try:
            yield
        except Exception as error:
            self[Culprit(source.id, namespace, name)] = error

    def until_one(self, source: SourceHealth, items: Iterable[T]) -> list[T]:
        """The items that come before a bug. Their source then counts as down, since some may be missing."""
        found: list[T] = []
        try:
            found.extend(items)
        except Exception as error:
            self[Culprit(source.id)] = error
        return found

    @property
    def sources_down(self) -> set[int]:
        return {culprit.source for culprit in self if not culprit.name}
