"""Listing parts, and adding them to their stores."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kueue_exporter.base.steps import run_at_once
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.list_once import TIMING, list_source
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.informer.parts import Part, Plan, Uids
from kueue_exporter.kube.informer.source import Progress, Source
from kueue_exporter.kube.informer.store import AnyStore, Listing, Store
from kueue_exporter.kube.meta import Object

_LISTS_AT_ONCE = 8
_SAMPLE = 100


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
        self.uids: Uids = defaultdict(dict)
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
