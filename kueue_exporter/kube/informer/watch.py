"""Keeping stores current for ever: list, then watch, and what to do when either fails."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.logs import get_logger
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.discovery import Discovery
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.informer.source import Source
from kueue_exporter.kube.informer.store import AnyStore, WantedStores
from kueue_exporter.kube.informer.timing import Timing

log = get_logger(__name__)

NO_PERMISSION = "no permission"
# How soon a store that a scheduler has come to want is started.
_REVIEW_SECONDS = 0.2
_MOST_CPU_WHILE_PAUSED = 0.05
# After these, our position is of no use. After most others the watch resumes, which spares the server.
_NEEDS_A_LIST = frozenset(
    {Reason.EXPIRED, Reason.NOT_FOUND, Reason.CONVERSION, Reason.BAD_RESPONSE, Reason.INTERNAL}
)
# A server that has been away may come back with an older etcd, whose revisions then overtake our position.
_SERVER_IS_AWAY = frozenset({Reason.CONNECTION, Reason.TIMEOUT, Reason.SERVER_ERROR})
# Every replica gets these answers alike, until someone changes the cluster.
_REFUSALS = frozenset({Reason.FORBIDDEN, Reason.CONVERSION})
# Watches that break this often in a row are stuck at one place in the stream.
_BREAKS_BEFORE_A_LIST = 3


async def keep_current(
    client: Client,
    wanted: WantedStores,
    timing: Timing | None = None,
    meanwhile: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Run until cancelled, with one task for each namespace of each store that is wanted.

    Raises ExporterError for a label selector that the server refuses, which no retry would fix.
    """
    timing = timing or Timing()
    discovery = Discovery(client, timing.request)
    running: dict[AnyStore, dict[_Loop, asyncio.Task[None]]] = {}
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_list_after_pauses(running.values(), timing))
            while True:
                stores = list(wanted())
                for store in running.keys() - set(stores):
                    for task in running.pop(store).values():
                        task.cancel()
                    for namespace in store.health:
                        store.mark_down(namespace, "it is not being watched")
                for store in stores:
                    if store not in running:
                        loops = [_Loop(Source(client, discovery, timing, store, ns)) for ns in store.health]
                        running[store] = {loop: tasks.create_task(loop.run()) for loop in loops}
                    for loop in running[store]:
                        loop.check_proof()
                if meanwhile:
                    await meanwhile()
                await asyncio.sleep(_REVIEW_SECONDS)
    except* ExporterError as errors:
        raise errors.exceptions[0] from None


async def _list_after_pauses(loops: Iterable[Iterable["_Loop"]], timing: Timing) -> None:
    """A task of its own, since the process can be paused in the middle of any other work."""
    # The wall clock, which also runs while the machine is suspended.
    awake, worked = time.time(), time.process_time()
    while True:
        await asyncio.sleep(_REVIEW_SECONDS)
        gap, work = time.time() - awake, time.process_time() - worked
        awake, worked = awake + gap, worked + work
        # A process that is only short of CPU would be made slower still by a list.
        if gap > timing.pause and work < gap * _MOST_CPU_WHILE_PAUSED:
            for loop in itertools.chain.from_iterable(loops):
                loop.list_by = 0


def describe_failure(source: Source, failure: RequestFailed) -> str:
    if failure.reason is not Reason.FORBIDDEN:
        return str(failure)
    where = f"in namespace {source.namespace}" if source.namespace else "across the cluster"
    return f"{NO_PERMISSION}: needs list and watch on {source.store.resource.name} {where} ({failure})"


class _Loop:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._log = log.bind(resource=source.store.resource.name)
        if source.namespace:
            self._log = self._log.bind(namespace=source.namespace)
        self._failures = 0
        self._listed_just_now = False
        # On the monotonic clock. After it, a watch that ends is followed by a list.
        self.list_by = math.inf
        self._refused_since: float | None = None
        # The healthy state that was logged last, and the reasons of any outage since.
        self._logged: set[str] = set()

    async def run(self) -> None:
        source = self._source
        while True:
            try:
                pause = await self._attempt()
            except RequestFailed as failure:
                never_listed = not source.store.listed
                if (
                    failure.reason is Reason.BAD_REQUEST
                    and never_listed
                    and await source.is_selector_at_fault()
                ):
                    selector = source.store.scope.label_selector
                    raise ExporterError(f"the selector {selector!r} is not valid: {failure}") from None
                pause = self._recover(failure)
            except (Exception, asyncio.CancelledError) as error:
                # A cancellation that was not meant for this task would end it without a word.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                if Reason.INTERNAL not in self._logged:
                    self._log.exception("the watch died of a bug and starts again")
                pause = self._recover(RequestFailed(Reason.INTERNAL, f"a bug: {type(error).__name__}"))
            await asyncio.sleep(pause)

    def check_proof(self) -> None:
        """Slow pages, a long Retry-After and a low --qps each have a limit, but their sum has none."""
        source, limit = self._source, self._source.timing.unproven
        health = source.store.health[source.namespace]
        if health.up and time.time() - (health.last_contact or 0) > limit:
            self._report(Reason.TIMEOUT, f"nothing has proved the cache current for {limit:g} s")

    async def _attempt(self) -> float:
        """One watch, after a list or a probe. Returns how long to pause."""
        source, timing = self._source, self._source.timing
        if source.position is None or time.monotonic() >= self.list_by:
            source.position, self.list_by = None, time.monotonic() + timing.relist * random.uniform(0.75, 1)
        source.watching_since, self._listed_just_now = None, source.position is None
        if source.position is not None:
            await self._probe()
        elif not await source.relist():
            self._failures = 0
            self._log_state("not installed")
            return timing.discovery
        position = source.position
        await source.watch(self._on_established)
        if self._watched_for() < timing.refusal and source.position == position:
            raise RequestFailed(Reason.CONNECTION, "the server ended the watch at once")
        self._failures = 0
        return max(timing.first_backoff - self._watched_for(), 0)

    async def _probe(self) -> None:
        try:
            await self._source.probe()
        except RequestFailed as failure:
            if self._failures and failure.reason in _SERVER_IS_AWAY:
                self._source.position = None
            raise

    def _on_established(self) -> None:
        """Not refused by now, a resumed watch has sent what we missed."""
        source = self._source
        if not source.store.health[source.namespace].up:
            source.store.mark_current(source.namespace)
        self._log_state("watching", version=source.version)

    def _watched_for(self) -> float:
        since = self._source.watching_since
        return 0 if since is None else time.monotonic() - since

    def _recover(self, failure: RequestFailed) -> float:
        source, reason = self._source, failure.reason
        source.store.counts.errors[reason] += 1
        self._track_refusal(reason)
        if self._watched_for() >= source.timing.healthy:
            self._failures = 0
        if reason in _NEEDS_A_LIST or self._is_stream_stuck(reason):
            source.position = None
        if reason is Reason.EXPIRED and not self._listed_just_now:
            return min(failure.retry_after, source.timing.longest_retry_after)
        self._failures += 1
        # Servers compact their history and load balancers cut connections. One of either is no outage.
        routine = reason in (Reason.EXPIRED, Reason.CONNECTION) and self._failures == 1
        if not routine or not source.store.health[source.namespace].listed:
            self._report(reason, describe_failure(source, failure))
        return source.timing.backoff(self._failures, failure.retry_after)

    def _track_refusal(self, reason: Reason) -> None:
        source, now = self._source, time.monotonic()
        self._refused_since = (self._refused_since or now) if reason in _REFUSALS else None
        if self._refused_since and now - self._refused_since >= source.timing.lasting_refusal:
            source.store.health[source.namespace].refused = True

    def _is_stream_stuck(self, reason: Reason) -> bool:
        """After a silent watch the next may be silent too, and would pass for one with nothing to say."""
        was_watching = self._source.watching_since is not None
        return was_watching and (reason is Reason.TIMEOUT or self._failures + 1 >= _BREAKS_BEFORE_A_LIST)

    def _report(self, reason: Reason, problem: str) -> None:
        """An outage gets a line for each of its reasons, rather than for each retry."""
        store = self._source.store
        store.mark_down(self._source.namespace, problem, reason is Reason.FORBIDDEN)
        if reason not in self._logged and not store.declined:
            self._logged.add(reason)
            self._log.warning("cannot watch; retrying", reason=reason, problem=problem)

    def _log_state(self, state: str, **fields: str) -> None:
        if self._logged != (now := {state, *fields.values()}):
            self._logged = now
            self._log.info(state, **fields)
