"""A cluster held in memory. It feeds stores from files, recordings and the demo, as a watch would."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from kueue_exporter.base.steps import run_at_once
from kueue_exporter.kube.decoding import CHANGES, Event
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.informer.store import AnyStore, Listing, WantedStores
from kueue_exporter.kube.resource import ALL_NAMESPACES

JsonObject = dict[str, Any]
# API group and kind.
Kind = tuple[str, str]


def kind_of(item: JsonObject) -> Kind:
    return str(item.get("apiVersion", "")).rpartition("/")[0], str(item.get("kind", ""))


def key_of(item: JsonObject) -> Key:
    metadata = item.get("metadata")
    if not isinstance(metadata, dict):
        return "", ""
    return str(metadata.get("namespace") or ""), str(metadata.get("name") or "")


class MemoryCluster:
    """A kind is installed once it is in `installed`, or once an object of it has been seen.

    `on_object(item, deleted)` gets every object, whether or not a store wants its kind.
    """

    def __init__(
        self,
        wanted: WantedStores,
        objects: Iterable[JsonObject] = (),
        installed: Iterable[Kind] = (),
        on_object: Callable[[JsonObject, bool], None] = lambda *_: None,
    ) -> None:
        self._wanted, self._on_object = wanted, on_object
        self._objects: dict[Kind, dict[Key, bytes]] = {kind: {} for kind in installed}
        self._versions: dict[Kind, set[str]] = {}
        for item in objects:
            on_object(item, False)
            self._note_version(item)
            self._objects.setdefault(kind_of(item), {})[key_of(item)] = msgspec.json.encode(item)
        self._list_new_stores()

    def apply(self, event_type: str, item: JsonObject) -> None:
        """Take one watch event. Types other than ADDED, MODIFIED and DELETED change nothing."""
        if event_type not in CHANGES:
            return
        self._on_object(item, event_type == "DELETED")
        kind, raw = kind_of(item), msgspec.json.encode(item)
        self._note_version(item)
        objects = self._objects.setdefault(kind, {})
        if event_type == "DELETED":
            objects.pop(key_of(item), None)
        else:
            objects[key_of(item)] = raw
        for store in list(self._wanted()):
            if store.listed and _kind_in(store) == kind:
                decoded = store.decoder.object(raw)
                if event_type == "DELETED" or store.scope.contains(decoded.metadata):
                    store.apply([Event(event_type, decoded)])
        self._list_new_stores()

    def confirm(self) -> None:
        """Note that every store is current, as a watch's renewal does."""
        for store in self._wanted():
            for namespace, health in store.health.items():
                if health.listed:
                    store.mark_current(namespace)

    def relist(self, store: AnyStore) -> None:
        objects = self._objects.get(_kind_in(store))
        store.served = self._versions.setdefault(_kind_in(store), set())
        for namespace in store.health:
            if objects is None:
                run_at_once(store.mark_not_installed(namespace))
                continue
            listing: Listing[Any] = Listing(namespace)
            chosen = (raw for key, raw in objects.items() if namespace in (ALL_NAMESPACES, key[0]))
            decoded = map(store.decoder.object, chosen)
            store.stage(listing, (item for item in decoded if store.scope.contains(item.metadata)))
            run_at_once(store.commit(listing))

    def _note_version(self, item: JsonObject) -> None:
        self._versions.setdefault(kind_of(item), set()).add(
            str(item.get("apiVersion", "")).rpartition("/")[2]
        )

    def _list_new_stores(self) -> None:
        # What one store holds can make a scheduler want another.
        while store := next(filter(self._needs_list, self._wanted()), None):
            self.relist(store)

    def _needs_list(self, store: AnyStore) -> bool:
        return not store.attempted or (not store.listed and _kind_in(store) in self._objects)


def _kind_in(store: AnyStore) -> Kind:
    return store.resource.group, store.resource.kind
