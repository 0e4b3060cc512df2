"""What is known of one resource at one moment: a small record for each object, and how fresh they are."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import count
from typing import Any, Generic, TypeVar

from kueue_exporter.kube.informer.problem_log import ProblemLog
from kueue_exporter.kube.resource import ALL_NAMESPACES, Resource, Scope

R = TypeVar("R")
# Namespace and name. The namespace of a cluster-scoped object is "".
Key = tuple[str, str]

_IDS = count(1)


class Need(Enum):
    ESSENTIAL = auto()
    # It only adds detail, so nothing waits long for it.
    EXPECTED = auto()
    # The same, and having no permission for it is no fault.
    IF_PERMITTED = auto()


@dataclass
class Health:
    """The state of one list-and-watch."""

    # None until discovery has answered.
    installed: bool | None = None
    listed: bool = False
    up: bool = False
    last_contact: float | None = None
    # Why it is not up, in words for people.
    problem: str | None = None
    # The server has kept refusing it, as it would refuse any other replica.
    refused: bool = False
    # We have had no permission since it was last up.
    forbidden: bool = False


class SourceHealth:
    """How far the records of a resource can be trusted. A Store and its Objects answer alike."""

    def __init__(self, resource: Resource, scope: Scope, need: Need) -> None:
        # A store passes it on to its Objects, so that it can be followed from one snapshot to the next.
        self.id = next(_IDS)
        self.resource = resource
        self.scope = scope
        self.need = need
        # The API versions in which it is served, as far as we know.
        self.served: Collection[str] = ()
        # One list-and-watch for each namespace of the scope.
        self.health = {namespace: Health() for namespace in scope.namespaces or (ALL_NAMESPACES,)}
        # Why each object without a record could not be read.
        self.unreadable: dict[Key, str] = {}
        self.problems = ProblemLog(resource)

    def knows(self, namespace: str = "") -> bool:
        """A whole list has arrived. It may be out of date."""
        health = self._health_of(namespace)
        return health is not None and health.listed

    def is_current(self, namespace: str = "") -> bool:
        health = self._health_of(namespace)
        return health is not None and health.up

    @property
    def installed(self) -> bool | None:
        answers = {health.installed for health in self.health.values()}
        return True if True in answers else False if False in answers else None

    @property
    def listed(self) -> bool:
        return any(health.listed for health in self.health.values())

    @property
    def complete(self) -> bool:
        """Every object of the scope has its record, or the cluster has no such resource."""
        all_listed = all(health.listed for health in self.health.values())
        return self.installed is False or (all_listed and not self.unreadable)

    @property
    def up(self) -> bool:
        return all(health.up for health in self.health.values())

    @property
    def up_or_absent(self) -> bool:
        return self.up or self.installed is False

    @property
    def declined(self) -> bool:
        """It is read only if permitted, and is not permitted."""
        return self.need is Need.IF_PERMITTED and any(health.forbidden for health in self.health.values())

    @property
    def settled(self) -> bool:
        """Readiness need not wait for it: it is listed, not installed, or lastingly refused."""
        return all(h.listed or h.installed is False or h.refused for h in self.health.values())

    @property
    def attempted(self) -> bool:
        """Its first list has ended, well or badly."""
        return all(h.listed or h.installed is False or h.problem for h in self.health.values())

    @property
    def last_contact(self) -> float | None:
        return min((h.last_contact for h in self.health.values() if h.last_contact), default=None)

    @property
    def problem(self) -> str | None:
        return next((health.problem for health in self.health.values() if health.problem), None)

    def _health_of(self, namespace: str) -> Health | None:
        return self.health.get(ALL_NAMESPACES) or self.health.get(namespace)


class Objects(SourceHealth, Generic[R]):
    """A copy of a store, which no later event changes."""

    def __init__(self, source: SourceHealth, records: Mapping[Key, R]) -> None:
        self.id, self.resource, self.scope, self.need = source.id, source.resource, source.scope, source.need
        self.served = frozenset(source.served)
        self.health = {namespace: replace(health) for namespace, health in source.health.items()}
        self.unreadable, self.problems = dict(source.unreadable), source.problems
        self._records = records

    def get(self, name: str, namespace: str = "") -> R | None:
        return self._records.get((namespace, name))

    def records(self) -> Collection[R]:
        return self._records.values()

    def items(self) -> Iterable[tuple[Key, R]]:
        return self._records.items()

    def names(self) -> Iterable[Key]:
        return (*self._records, *self.unreadable) if self.unreadable else self._records.keys()

    def lacks(self, name: str, namespace: str = "") -> bool:
        """The object is known not to exist."""
        key = namespace, name
        return self.is_current(namespace) and key not in self._records and key not in self.unreadable

    def with_records(self, changed: Mapping[Key, R], deleted: Iterable[Key] = ()) -> "Objects[R]":
        """As it would be after these changes."""
        if not (changed or deleted):
            return self
        records = {**self._records, **changed}
        for key in deleted:
            records.pop(key, None)
        objects = copy(self)
        objects._records = records
        return objects


AnyObjects = Objects[Any]
