"""Listing stores once, for a command that looks and leaves."""

import asyncio

from kueue_exporter.kube.client import Client
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.informer.source import Progress, Source
from kueue_exporter.kube.informer.store import WantedStores
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import describe_failure

# Someone is waiting, so a long Retry-After is an error rather than a pause.
TIMING = Timing(longest_retry_after=5)
_ATTEMPTS = 4
_PASSING = frozenset({Reason.THROTTLED, Reason.SERVER_ERROR, Reason.EXPIRED})


async def list_once(client: Client, wanted: WantedStores, progress: Progress | None = None) -> None:
    """A store that cannot be listed is left with its `problem`; the others go on."""
    discovery = Discovery(client, TIMING.request)
    while waiting := [store for store in wanted() if not store.attempted]:
        sources = [
            Source(client, discovery, TIMING, store, name) for store in waiting for name in store.health
        ]
        await asyncio.gather(*(list_source(source, progress) for source in sources))


async def list_source(source: Source, progress: Progress | None) -> None:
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
