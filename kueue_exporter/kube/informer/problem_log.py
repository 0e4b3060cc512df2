"""The objects of one resource that could not be read, judged or described. Each is logged once."""

from collections.abc import Iterator
from contextlib import contextmanager

from kueue_exporter.base.logs import get_logger
from kueue_exporter.kube.resource import Resource

log = get_logger(__name__)


def problem_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class ProblemLog:
    def __init__(self, resource: Resource) -> None:
        self.count = 0
        self._resource = resource
        self._logged: set[tuple[str, str]] = set()

    def skipped(self, key: tuple[str, str], problem: str) -> None:
        """Of one version of an object."""
        self.count += 1
        self._log(key, "skipped an object that cannot be read", problem, None)

    def failed(self, key: tuple[str, str], task: str, error: Exception) -> None:
        """Every evaluation or answer meets it again, which is no news."""
        self.count += key not in self._logged
        self._log(key, f"could not {task} an object", problem_of(error), error)

    @contextmanager
    def describing(self, name: str, namespace: str) -> Iterator[None]:
        """If the block raises, the caller does without."""
        try:
            yield
        except Exception as error:
            self.failed((namespace, name), "describe", error)

    def forget(self, key: tuple[str, str]) -> None:
        self._logged.discard(key)

    def _log(self, key: tuple[str, str], message: str, problem: str, error: Exception | None) -> None:
        if key not in self._logged:
            self._logged.add(key)
            where = {"resource": self._resource.name, "namespace": key[0], "name": key[1]}
            log.warning(message, **where, problem=problem, exc_info=error)
