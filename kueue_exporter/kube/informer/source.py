"""The single requests of one store in one namespace: a whole list, a probe, a watch."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from kueue_exporter.base.http_client import TooLarge
from kueue_exporter.base.steps import run_steps
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.decoding import UNDECODABLE, Event, Page, Status, is_change
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.informer.store import AnyStore, Listing
from kueue_exporter.kube.informer.stream import Lines
from kueue_exporter.kube.informer.timing import Timing

# kubectl's page size: some 2 MB of Workloads, read in some 20 ms.
_PAGE_SIZE = 500
_LARGEST_PAGE_SIZE = 16000
# For each object of a full page, so 16 MiB for 500. A larger page is asked for again with fewer objects.
_PAGE_BYTES_PER_OBJECT = 32 * 2**10
_OBJECTS_READ_AT_ONCE = 100
# A long list would never end on a busy server if each refused page made it start again.
_PAGE_ATTEMPTS = 5
_WORTH_ANOTHER_ATTEMPT = frozenset({Reason.THROTTLED, Reason.SERVER_ERROR, Reason.CONNECTION})
# The store, the objects so far, and how many there are in all if the server says.
Progress = Callable[[AnyStore, int, int | None], None]


class Source:
    def __init__(
        self, client: Client, discovery: Discovery, timing: Timing, store: AnyStore, namespace: str
    ) -> None:
        self.store = store
        self.namespace = namespace
        self.timing = timing
        # The resourceVersion to watch from. None when only a list can make the store current.
        self.position: str | None = None
        self.version = ""
        # When the latest watch was accepted, on the monotonic clock.
        self.watching_since: float | None = None
        self._client = client
        self._discovery = discovery
        self.page_size = _PAGE_SIZE
        self._seemed_gone = False
        # A version that could be listed, yet not watched for want of the conversion webhook.
        self._unwatchable = ""

    async def relist(self, progress: Progress | None = None) -> bool:
        """Replace the store's contents. False where the resource is not installed."""
        store = self.store
        versions = await self._discovery.served_versions(store.resource)
        if not versions:
            # A server that is starting can deny a resource for a moment, so ask twice before forgetting.
            if store.health[self.namespace].listed and not self._seemed_gone:
                self._seemed_gone = True
                raise RequestFailed(Reason.NOT_FOUND, "the cluster no longer serves it", self.timing.refusal)
            await run_steps(store.mark_not_installed(self.namespace))
            return False
        self._seemed_gone, store.served = False, tuple(versions)
        store.mark_installed(self.namespace)
        versions.sort(key=lambda version: version == self._unwatchable)
        for version in versions:
            self.version = version
            try:
                await self._list_pages(progress)
                break
            except RequestFailed as failure:
                # Only the stored version can be read while the conversion webhook is down.
                if failure.reason is not Reason.CONVERSION or version == versions[-1]:
                    raise
                store.counts.errors[failure.reason] += 1
        return True

    async def probe(self) -> None:
        """Prove that the server can reach its etcd, and that we may still read.

        A watch proves neither: it stays open, bookmarks and all, when etcd dies or permissions are revoked.
        """
        page = await self._first_object()
        latest, ours = page.metadata.resource_version, self.position or ""
        # After etcd is restored from a backup, a watch from our position would be accepted and stay silent.
        if latest.isdecimal() and ours.isdecimal() and int(latest) < int(ours):
            raise RequestFailed(Reason.EXPIRED, "the server's history has gone back")
        if self.store.health[self.namespace].up:
            self.store.mark_current(self.namespace)

    async def watch(self, on_established: Callable[[], None]) -> None:
        """Follow changes until the server ends the watch."""
        timing, seconds = self.timing, self.timing.watch_seconds()
        query = self._selectors() | {
            "watch": "true",
            "resourceVersion": self.position or "",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        heard = -math.inf
        try:
            async with self._client.stream(
                self._path, query, timing.request, seconds + timing.grace
            ) as response:
                self.watching_since = time.monotonic()
                established = asyncio.get_running_loop().call_later(timing.refusal, on_established)
                try:
                    async for lines in Lines(response, timing.gather):
                        self._take(lines)
                        heard = time.monotonic()
                finally:
                    established.cancel()
        except RequestFailed as failure:
            if failure.reason is Reason.CONVERSION:
                self._unwatchable = self.version
            # In a storm of events the end comes late, behind them. That is no silence.
            if failure.reason is not Reason.TIMEOUT or time.monotonic() - heard > timing.grace:
                raise

    async def is_selector_at_fault(self) -> bool:
        """Whether a request that was refused as malformed is accepted without the label selector."""
        if not self.store.scope.label_selector or not self.version:
            return False
        try:
            await self._first_object()
        except RequestFailed:
            return False
        return True

    @property
    def _path(self) -> str:
        return self.store.resource.path(self.version, self.namespace)

    def _selectors(self, labels: bool = True) -> dict[str, str]:
        scope = self.store.scope
        fields = f"metadata.name={scope.name}" if scope.name else scope.field_selector if labels else ""
        query = {"fieldSelector": fields} if fields else {}
        return query | ({"labelSelector": scope.label_selector} if labels and scope.label_selector else {})

    async def _list_pages(self, progress: Progress | None) -> None:
        listing: Listing[Any] = Listing(self.namespace)
        # No resourceVersion: with "0" the server ignores the limit, and may answer from a stale cache.
        query = self._selectors() | {"limit": str(self.page_size)}
        timeout = self.timing.page
        while True:
            page = await (self._next_page(query) if "continue" in query else self._page(query, timeout))
            items = page.items or []
            for start in range(0, len(items), _OBJECTS_READ_AT_ONCE):
                await asyncio.sleep(0)
                self.store.stage(listing, items[start : start + _OBJECTS_READ_AT_ONCE])
            if progress:
                done, remaining = listing.size, page.metadata.remaining_item_count
                progress(self.store, done, None if remaining is None else done + remaining)
            if not page.metadata.next_page:
                break
            if page.metadata.next_page == query.get("continue"):
                raise RequestFailed(Reason.BAD_RESPONSE, "the server sent the same page twice")
            query["continue"] = page.metadata.next_page
        await run_steps(self.store.commit(listing))
        self.position, self.page_size = page.metadata.resource_version, _PAGE_SIZE

    async def _next_page(self, query: dict[str, str], attempt: int = 1) -> Page[Any]:
        try:
            return await self._page(query, self.timing.page)
        except RequestFailed as failure:
            if failure.reason is Reason.EXPIRED:
                # The list took longer than the server keeps its history. Fewer pages are quicker.
                self.page_size = min(self.page_size * 2, _LARGEST_PAGE_SIZE)
            if failure.reason not in _WORTH_ANOTHER_ATTEMPT or attempt == _PAGE_ATTEMPTS:
                raise
            self.store.counts.errors[failure.reason] += 1
            await asyncio.sleep(self.timing.backoff(attempt, failure.retry_after))
        return await self._next_page(query, attempt + 1)

    async def _first_object(self) -> Page[Any]:
        # Without the selectors, which would make the server search for one match.
        return await self._page(self._selectors(labels=False) | {"limit": "1"}, self.timing.request)

    async def _page(self, query: dict[str, str], timeout: float) -> Page[Any]:
        limit, budget = int(query["limit"]), self.page_size * _PAGE_BYTES_PER_OBJECT
        try:
            body = await self._client.get(self._path, query, timeout, budget if limit > 1 else math.inf)
        except TooLarge:
            query["limit"] = str(max(limit // 32, 1))
            return await self._page(query, timeout)
        # For the next page.
        query["limit"] = str(max(min(limit * budget // (2 * len(body) + 1), self.page_size), 1))
        try:
            return self.store.decoder.page(body)
        except UNDECODABLE:
            raise RequestFailed(Reason.BAD_RESPONSE, "the answer to a list request is not a list") from None

    def _take(self, lines: bytes) -> None:
        if changes := self.store.decoder.changes(lines):
            self._apply(changes)
        else:
            for line in filter(bytes.strip, lines.split(b"\n")):
                self._take_one(line)

    def _take_one(self, line: bytes) -> None:
        try:
            event = self.store.decoder.event(line)
        except UNDECODABLE:
            # It may have been an event, and only a list can tell which.
            raise RequestFailed(Reason.BAD_RESPONSE, "the watch sent a line that is no event") from None
        if isinstance(event, Status):
            raise RequestFailed.from_status(event.code, event.message, event.details.retry_after_seconds)
        if is_change(event):
            self._apply([event])
        elif event.type == "BOOKMARK":
            self.position = event.object.metadata.resource_version or self.position
        else:
            raise RequestFailed(Reason.BAD_RESPONSE, "the watch sent an event of no known form")

    def _apply(self, changes: list[Event[Any]]) -> None:
        self.store.apply(changes)
        self.position = changes[-1].object.metadata.resource_version or self.position
        if self.store.health[self.namespace].up:
            self.store.mark_current(self.namespace)
