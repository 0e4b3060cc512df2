"""Filling stores part by part, for a command that needs only some of their objects.

A store that is filled so takes its parts for the whole. Whoever plans them must ask for all that matters.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kueue_exporter.base.steps import run_at_once
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.snapshot import TIMING, list_source
from kueue_exporter.kube.informer.source import Progress, Source
from kueue_exporter.kube.informer.store import AnyStore, Health, Key, Listing, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.resource import ALL_NAMESPACES, Scope

_LISTS_AT_ONCE = 8
_SAMPLE = 100
# Past this, one list of the cluster costs the server less than a list of each.
_MOST_NAMESPACES = 50
# A name may be free text, and a selector has a syntax.
_NAME, _LABEL_VALUE = re.compile(r"[\w.-]+", re.ASCII), re.compile(r"[^\W_]([\w.-]{0,61}[^\W_])?", re.ASCII)


class Part(NamedTuple):
    """Of what the store's own scope covers."""

    store: AnyStore
    namespace: str = ALL_NAMESPACES
    name: str = ""
    label: tuple[str, str] | None = None
    # Only the first few objects, which in a small namespace are all.
    sample: bool = False

    def scope(self) -> Scope:
        """Where the name or the label cannot go into a selector, it is the whole namespace."""
        scope = self.store.scope
        if _NAME.fullmatch(self.name):
            scope = replace(scope, name=self.name)
        if self.label and _LABEL_VALUE.fullmatch(self.label[1]):
            selectors = filter(None, (scope.label_selector, "=".join(self.label)))
            scope = replace(scope, label_selector=",".join(selectors))
        return replace(scope, namespaces=(self.namespace,)) if self.namespace else scope


# Each round is read before the next is asked for, so that it can depend on what has arrived.
Plan = Iterator[list[Part]]


def in_namespaces(store: AnyStore, namespaces: Iterable[str]) -> list[Part]:
    names = sorted(set(namespaces))
    return [Part(store)] if len(names) > _MOST_NAMESPACES else [Part(store, name) for name in names]


def watch_only(store: AnyStore, namespaces: Iterable[Part]) -> None:
    """Before a watch of the store begins. Unlike a narrower scope, it says that the rest does not matter."""
    store.health = {part.namespace: Health() for part in namespaces}


class _SampleTaken(Exception):
    pass


class _PartStore(Store[Any, Any]):
    """Stands in for a store during the list of one part, and passes the objects on to it."""

    def __init__(self, part: Part, listing: Listing[Any], uids: dict[Key, str]) -> None:
        super().__init__(part.store.resource, Object, lambda _: None, part.scope())
        self.decoder = part.store.decoder
        self.part, self._listing, self._uids = part, listing, uids

    def stage(self, listing: Listing[Any], items: Iterable[Any]) -> None:
        items = list(items)
        self.part.store.stage(self._listing, items)
        listing.size += len(items)
        for item in items if self.part.name else ():
            self._uids[item.metadata.namespace, item.metadata.name] = item.metadata.uid
        if self.part.sample and listing.size >= _SAMPLE:
            raise _SampleTaken


class PartReader:
    def __init__(self, client: Client, progress: Progress | None = None) -> None:
        # Of the objects that were asked for by name.
        self.uids: defaultdict[AnyStore, dict[Key, str]] = defaultdict(dict)
        self._client = client
        self._progress = progress
        self._discovery = Discovery(client, TIMING.request, share_seconds=TIMING.page)
        self._turns = asyncio.Semaphore(_LISTS_AT_ONCE)
        self._done: set[Part] = set()

    async def follow(self, plan: Plan) -> bool:
        """False if a store was left with only some of the parts that the plan asked for."""
        for parts in plan:
            if not await self.read(parts):
                return False
        return True

    async def read(self, parts: Iterable[Part]) -> bool:
        by_store: defaultdict[AnyStore, list[Part]] = defaultdict(list)
        for part in filter(self._is_new, dict.fromkeys(parts)):
            by_store[part.store].append(part)
        return all(await asyncio.gather(*(self._add(store, each) for store, each in by_store.items())))

    def unread(self, stores: Iterable[AnyStore]) -> list[Part]:
        """What would make these stores whole."""
        return list(filter(self._is_new, map(Part, stores)))

    def _is_new(self, part: Part) -> bool:
        store = part.store
        in_scope = not (part.namespace and store.scope.namespaces) or part.namespace in store.scope.namespaces
        wider = {part, Part(store, part.namespace), Part(store)}
        return in_scope and not (store.problem or store.installed is False or wider & self._done)

    async def _add(self, store: AnyStore, parts: list[Part]) -> bool:
        """To what the store holds. If its first parts fail it is left unlisted, with its problem."""
        [namespace] = store.health
        listing: Listing[Any] = Listing(namespace, partial=True)
        lists = [_PartStore(part, listing, self.uids[store]) for part in parts]
        await asyncio.gather(*map(self._list, lists))
        for each in lists:
            store.counts.errors += each.counts.errors
        if failed := next((each for each in lists if each.problem), None):
            if failed.installed:
                store.mark_installed(namespace)
            store.mark_down(namespace, failed.problem or "", failed.counts.errors[Reason.FORBIDDEN] > 0)
            return not store.listed
        store.served = lists[0].served
        run_at_once(store.commit(listing) if lists[0].installed else store.mark_not_installed(namespace))
        return True

    async def _list(self, store: _PartStore) -> None:
        [namespace], part = store.health, store.part
        source = Source(self._client, self._discovery, TIMING, store, namespace)
        if part.sample:
            source.page_size = _SAMPLE
        async with self._turns:
            with suppress(_SampleTaken):
                await list_source(source, None if part.sample else self._progress)
                self._done.add(part._replace(sample=False))
