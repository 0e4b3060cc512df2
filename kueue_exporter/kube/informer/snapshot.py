"""Listing stores once, for a command that looks and leaves."""

import asyncio

from kueue_exporter.kube.client import Client
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.informer.source import Progress, Source
from kueue_exporter.kube.informer.store import WantedStores
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import describe_failure

_ATTEMPTS = 4
_PASSING = frozenset({Reason.THROTTLED, Reason.SERVER_ERROR, Reason.EXPIRED})


async def list_once(client: Client, wanted: WantedStores, progress: Progress | None = None) -> None:
    """A store that cannot be listed is left with its `problem`; the others go on."""
    # Someone is waiting, so a long Retry-After is an error rather than a pause.
    timing = Timing(longest_retry_after=5)
    discovery = Discovery(client, timing.request)
    while waiting := [store for store in wanted() if not store.attempted]:
        sources = [
            Source(client, discovery, timing, store, name) for store in waiting for name in store.health
        ]
        await asyncio.gather(*(_list(source, progress) for source in sources))


async def _list(source: Source, progress: Progress | None) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await source.relist(progress)
            return
        except RequestFailed as failure:
            source.store.counts.errors[failure.reason] += 1
            if failure.reason not in _PASSING or attempt == _ATTEMPTS:
                source.store.mark_down(
                    source.namespace, describe_failure(source, failure), failure.reason is Reason.FORBIDDEN
                )
                return
            await asyncio.sleep(source.timing.backoff(attempt, failure.retry_after))
