"""The cache of one resource: a small record for each object, and what is known of the cache's freshness."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count, islice
from typing import Any, Generic, TypeVar

import msgspec

from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.sharing import shared
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.kube.decoding import Decoder, Event, Unreadable, W
from kueue_exporter.kube.meta import Meta
from kueue_exporter.kube.resource import ALL_NAMESPACES, EVERYTHING, Resource, Scope

log = get_logger(__name__)

R = TypeVar("R")
# Namespace and name. The namespace of a cluster-scoped object is "".
Key = tuple[str, str]
# Old and new records, in order. None stands for absent.
Changes = list[tuple[R | None, R | None]]
# An object's key, version and record. It has no record once it is deleted.
_Update = tuple[Key, int, R | Unreadable | None]
# Holding both versions of every object would double the memory. Objects come and go only with a whole list.
_MOST_CHANGES_HELD_BACK = 5000
_LISTING_NUMBERS = count(1)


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


@dataclass
class Counts:
    events: int = 0
    lists: int = 0
    skipped: int = 0
    errors: Counter[str] = field(default_factory=Counter)


class _Entry(msgspec.Struct, Generic[R], gc=False):
    """Not a tuple, which the garbage collector would have to visit."""

    # A hash of its resourceVersion, so that a relist reads only what has changed. 0 where there is none.
    version: int
    # None for an unreadable object.
    record: R | None
    # The number of the last list that had it.
    listing: int = 0


@dataclass
class Listing(Generic[R]):
    """A list that is still arriving."""

    namespace: str
    number: int = field(default_factory=_LISTING_NUMBERS.__next__)
    # Of the objects that are new or have changed.
    held_back: dict[Key, _Update[R]] = field(default_factory=dict)
    size: int = 0
    # It has only some of the objects, so it removes none.
    partial: bool = False


def _ignore(*_: object) -> None:
    pass


def _problem(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _version(metadata: Meta) -> int:
    """The uid guards against a restored etcd, which reuses resourceVersions."""
    return hash((metadata.resource_version, metadata.uid)) if metadata.resource_version else 0


class Store(Generic[W, R]):
    """`read` turns an object into its record, once for each change. None drops the object.

    `on_changes(changes, first_list)` follows each change, which the store already shows. If it raises, the
    object is left out as unreadable, and it is told of that as of a deletion.
    `on_health()` follows each change of what `knows`, `lacks` and `installed` answer.
    """

    def __init__(
        self,
        resource: Resource,
        wire_type: type[W],
        read: Callable[[W], R | None],
        scope: Scope = EVERYTHING,
        on_changes: Callable[[Changes[R], bool], None] = _ignore,
        on_health: Callable[[], None] = _ignore,
        need: Need = Need.ESSENTIAL,
    ) -> None:
        self.resource = resource
        self.scope = scope
        self.need = need
        self.decoder = Decoder(wire_type)
        self.counts = Counts()
        # The API versions in which it is served, as far as we know.
        self.served: Collection[str] = ()
        # One list-and-watch for each namespace of the scope.
        self.health = {namespace: Health() for namespace in scope.namespaces or (ALL_NAMESPACES,)}
        self._read = read
        self._on_changes = on_changes
        self._on_health = on_health
        self._entries: dict[Key, _Entry[R]] = {}
        # Why each object without a record could not be read.
        self.unreadable: dict[Key, str] = {}
        # The objects whose problem has been logged.
        self._reported: set[Key] = set()

    # What a scheduler asks.

    def get(self, name: str, namespace: str = "") -> R | None:
        entry = self._entries.get((namespace, name))
        return entry.record if entry else None

    def records(self) -> Iterator[R]:
        return (entry.record for entry in self._entries.values() if entry.record is not None)

    def names(self) -> Iterable[Key]:
        return self._entries.keys()

    def knows(self, namespace: str = "") -> bool:
        """A whole list has arrived. It may be out of date."""
        health = self._health_of(namespace)
        return health is not None and health.listed

    def is_current(self, namespace: str = "") -> bool:
        health = self._health_of(namespace)
        return health is not None and health.up

    def lacks(self, name: str, namespace: str = "") -> bool:
        """The object is known not to exist, now."""
        return self.is_current(namespace) and (namespace, name) not in self._entries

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

    # Work on one object, where a bug must not cost the others.

    @contextmanager
    def judging(self, name: str, namespace: str = "") -> Iterator[None]:
        """If the block raises, the object is left out until it changes or is listed again."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            self._leave_out((namespace, name), error)

    @contextmanager
    def describing(self, name: str, namespace: str = "") -> Iterator[None]:
        """For a block that changes nothing. If it raises, the object stays, and the caller does without."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            # Every answer meets it again, which is no news.
            self.counts.skipped += (namespace, name) not in self._reported
            self._report((namespace, name), "could not describe an object", _problem(error), error)

    # What a watch, a file or the demo tells it.

    def apply(self, events: Sequence[Event[W | Unreadable]]) -> None:
        """Take ADDED, MODIFIED and DELETED events, in order."""
        self.counts.events += len(events)
        # One stage at a time for the whole batch, so that its code stays in the processor's caches.
        self._update([self._read_update(event.object, event.type == "DELETED") for event in events], False)

    def stage(self, listing: Listing[R], items: Iterable[W | Unreadable]) -> None:
        """Read one page of a list. Nothing shows until `commit`, unless very many objects have changed."""
        at_once = []
        for item in items:
            listing.size += 1
            metadata = item.metadata
            if known := self._entries.get((metadata.namespace, metadata.name)):
                known.listing = listing.number
                if known.version and known.version == _version(metadata):
                    continue
            update = self._read_update(item, False)
            if known and len(listing.held_back) >= _MOST_CHANGES_HELD_BACK:
                at_once.append(update)
            else:
                listing.held_back[update[0]] = update
        self._update(at_once, False)

    def commit(self, listing: Listing[R]) -> Steps:
        """Replace what the listing covers."""
        first_list = not self.health[listing.namespace].listed
        yield from self._replace(listing, first_list)
        self.counts.lists += 1
        self.health[listing.namespace] = Health(True, listed=True, up=True, last_contact=time.time())
        self._on_health()

    def mark_installed(self, namespace: str) -> None:
        health = self.health[namespace]
        if not health.installed:
            health.installed = True
            self._on_health()

    def mark_not_installed(self, namespace: str) -> Steps:
        if self.health[namespace].installed is not False:
            self.health[namespace] = Health(installed=False)
            self._on_health()
            yield from self._replace(Listing(namespace), first_list=False)
        self.health[namespace].problem = None

    def mark_current(self, namespace: str) -> None:
        health = self.health[namespace]
        health.last_contact = time.time()
        if not health.up:
            health.up, health.problem, health.forbidden = True, None, False
            self._on_health()

    def mark_down(self, namespace: str, problem: str, forbidden: bool = False) -> None:
        health = self.health[namespace]
        health.forbidden |= forbidden
        was_up, health.up, health.problem = health.up, False, problem
        if was_up:
            self._on_health()

    def _replace(self, listing: Listing[R], first_list: bool) -> Steps:
        updates = iter(listing.held_back.values())
        while step := list(islice(updates, OBJECTS_PER_STEP)):
            self._update(step, first_list)
            yield
        if listing.partial:
            return
        gone: list[_Update[R]] = [
            (key, 0, None)
            for key, entry in self._entries.items()
            if entry.listing != listing.number
            and key not in listing.held_back
            and listing.namespace in (ALL_NAMESPACES, key[0])
        ]
        for start in range(0, len(gone), OBJECTS_PER_STEP):
            self._update(gone[start : start + OBJECTS_PER_STEP], False)
            yield

    def _read_update(self, item: W | Unreadable, deleted: bool) -> _Update[R]:
        metadata = item.metadata
        key, version = (shared(metadata.namespace), metadata.name), _version(metadata)
        if deleted:
            return key, version, None
        if type(item) is Unreadable:
            return key, version, item
        if not metadata.name:
            return key, version, Unreadable(metadata, "it has no name")
        try:
            return key, version, self._read(item)
        except MemoryError:
            raise
        except Exception as error:  # One unforeseen object must not cost the others.
            return key, version, Unreadable(metadata, _problem(error))

    def _update(self, updates: list[_Update[R]], first_list: bool) -> None:
        for key, version, record in updates:
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = _Entry(0, None)
            old, new, was_unreadable = entry.record, None, self.unreadable.pop(key, None) is not None
            if type(record) is Unreadable:
                self._skip(key, record.problem)
            else:
                new = record
            entry.version, entry.record = version, new
            if record is None:
                del self._entries[key]
            try:
                if old is not None or new is not None:
                    self._on_changes([(old, new)], first_list)
            except MemoryError:
                raise
            except Exception as error:
                self._leave_out(key, error)
            if record is None:
                self._reported.discard(key)
            if was_unreadable or type(record) is Unreadable:
                self._on_health()

    def _leave_out(self, key: Key, error: Exception) -> None:
        entry = self._entries.get(key)
        if entry is None:
            self.counts.skipped += 1
            self._report(key, "could not finish with a deleted object", _problem(error), error)
            return
        # With no version, the next list tries it again.
        record, entry.record, entry.version = entry.record, None, 0
        self._skip(key, _problem(error), error)
        if record is not None:
            # It may have been taken only in part, so that forgetting it fails too.
            with suppress(Exception):
                self._on_changes([(record, None)], False)
        self._on_health()

    def _skip(self, key: Key, problem: str, error: Exception | None = None) -> None:
        self.counts.skipped += 1
        self.unreadable[key] = problem
        self._report(key, "skipped an object that cannot be read", problem, error)

    def _report(self, key: Key, message: str, problem: str, error: Exception | None) -> None:
        if key not in self._reported:
            self._reported.add(key)
            where = {"resource": self.resource.name, "namespace": key[0], "name": key[1]}
            log.warning(message, **where, problem=problem, exc_info=error)


AnyStore = Store[Any, Any]
# The stores that are needed at this moment. The answer may change as objects arrive.
WantedStores = Callable[[], Iterable[AnyStore]]
