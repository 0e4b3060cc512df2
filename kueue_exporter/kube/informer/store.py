"""The cache of one resource, which a watch keeps current."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, Generic, TypeVar

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.kube.decoding import Decoder, Event, Unreadable, W
from kueue_exporter.kube.informer.objects import Health, Key, Need, Objects, SourceHealth
from kueue_exporter.kube.informer.problem_log import problem_of
from kueue_exporter.kube.meta import Meta
from kueue_exporter.kube.resource import ALL_NAMESPACES, EVERYTHING, Resource, Scope

R = TypeVar("R")
# An object's key, version and record. It has no record once it is deleted.
_Update = tuple[Key, int, R | Unreadable | None]

# Holding both versions of every object would double the memory. Objects come and go only with a whole list.
_MOST_CHANGES_HELD_BACK = 5000
_LISTING_NUMBERS = count(1)


@dataclass
class Counts:
    events: int = 0
    lists: int = 0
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


def _version(metadata: Meta) -> int:
    """The uid guards against a restored etcd, which reuses resourceVersions."""
    return hash((metadata.resource_version, metadata.uid)) if metadata.resource_version else 0


class Store(SourceHealth, Generic[W, R]):
    """`read` turns an object into its record, once for each change. None drops the object.

    `on_change(old, new, first_list)` follows each change, which the store already shows. None is absent.
    With `heartbeat` its objects are rewritten all the time, so only their coming and going is news.
    `share(old, new)` gives a record like `new` that holds `old`'s copy of what they have in common.
    """

    def __init__(
        self,
        resource: Resource,
        wire_type: type[W],
        read: Callable[[W], R | None],
        scope: Scope = EVERYTHING,
        on_change: Callable[[R | None, R | None, bool], None] | None = None,
        need: Need = Need.ESSENTIAL,
        heartbeat: bool = False,
        share: Callable[[R, R], R] | None = None,
    ) -> None:
        super().__init__(resource, scope, need)
        self.decoder = Decoder(wire_type)
        self.counts = Counts()
        # It grows with each change of a record or of the health.
        self.version = 0
        # Called once a list shows, before any event that follows it.
        self.on_listed: Callable[[], None] = lambda: None
        self._read = read
        self._on_change = on_change
        self._heartbeat = heartbeat
        self._share = share
        self._entries: dict[Key, _Entry[R]] = {}
        # Shared by all the Objects made since the last change.
        self._copy: dict[Key, R] | None = None

    def objects(self) -> Objects[R]:
        if self._copy is None:
            self._copy = {key: each.record for key, each in self._entries.items() if each.record is not None}
        return Objects(self, self._copy)

    def get(self, name: str, namespace: str = "") -> R | None:
        entry = self._entries.get((namespace, name))
        return entry.record if entry else None

    def records(self) -> Iterator[R]:
        return (entry.record for entry in self._entries.values() if entry.record is not None)

    def names(self) -> Iterable[Key]:
        return self._entries.keys()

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
        self.version += 1
        self.on_listed()

    def mark_installed(self, namespace: str) -> None:
        health = self.health[namespace]
        self.version += not health.installed
        health.installed = True

    def mark_not_installed(self, namespace: str) -> Steps:
        if self.health[namespace].installed is not False or self.health[namespace].problem:
            self.health[namespace] = Health(installed=False)
            self.version += 1
            yield from self._replace(Listing(namespace), first_list=False)

    def mark_current(self, namespace: str) -> None:
        health = self.health[namespace]
        health.last_contact = time.time()
        if not health.up:
            health.up, health.problem, health.forbidden = True, None, False
            self.version += 1

    def mark_down(self, namespace: str, problem: str, forbidden: bool = False) -> None:
        health = self.health[namespace]
        self.version += health.up or health.problem != problem
        health.up, health.problem, health.forbidden = False, problem, health.forbidden or forbidden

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
            return key, version, Unreadable(metadata, problem_of(error))

    def _update(self, updates: list[_Update[R]], first_list: bool) -> None:
        for key, version, record in updates:
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = _Entry(0, None)
            old, new, entry.version = entry.record, None, version
            if type(record) is Unreadable:
                self.problems.skipped(key, record.problem)
                self.unreadable[key] = record.problem
                self.version += 1
            else:
                new = self._share(old, record) if self._share and old and record else record
                if self.unreadable and key in self.unreadable:
                    del self.unreadable[key]
                    self.version += 1
            if record is None:
                del self._entries[key]
                self.problems.forget(key)
            if old != new:
                entry.record, self._copy = new, None
                self.version += not (self._heartbeat and old and new)
                try:
                    if self._on_change:
                        self._on_change(old, new, first_list)
                except Exception as error:
                    self.problems.failed(key, "follow", error)


AnyStore = Store[Any, Any]
# The stores that are needed at this moment. The answer may change as objects arrive.
WantedStores = Callable[[], Iterable[AnyStore]]
