"""Asking Prometheus for Readings: once for a command, and again and again for the daemon."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.prometheus import Access, Prometheus
from kueue_exporter.gpu_use.devices import Devices, Sample
from kueue_exporter.gpu_use.queries import VENDORS, Queries
from kueue_exporter.gpu_use.readings import Readings

log = get_logger(__name__)

USUAL_REST_SECONDS = 60
# A large cluster's queries are work for Prometheus, so the rest grows with the time that they took.
_REST_FACTOR, _LONGEST_REST_SECONDS = 4, 300
_READS_IN_A_WINDOW, _GOOD_FOR_RESTS, _GOOD_FOR_AT_LEAST_SECONDS = 4, 3, 10
# Enough for about 200,000 GPUs.
_LARGEST_ANSWER = 64 * 2**20


class Reader:
    def __init__(self, access: Access, selector: str, idle_after: float) -> None:
        # A mistake in the flags ends the program now. Any later failure only makes use unknown.
        Prometheus(access)
        self._access, self._selector, self._window = access, selector, math.ceil(idle_after)
        self._idle_since: dict[int, float] = {}
        self.readings = Readings(idle_after=self._window).failed(
            "Prometheus has not answered yet", time.time()
        )

    async def read(self, at: float) -> Readings:
        """As of that moment, or else with the reason why use is unknown."""
        try:
            self.readings = await self._ask(int(at))
        except ExporterError as error:
            self.readings = self.readings.failed(str(error), at)
        except Exception:
            log.exception("reading GPU use failed")
            self.readings = self.readings.failed("reading it met a bug, which the log describes", at)
        return self.readings

    async def keep_current(self, publish: Callable[[Readings], None]) -> None:
        loop, was_unknown = asyncio.get_running_loop(), False
        publish(self.readings)
        expiry: asyncio.TimerHandle | None = None
        while True:
            now, before = time.time(), self.readings
            readings = await self.read(now)
            rest = self._rest(0 if readings.unknown else time.time() - now)
            good_for = max(_GOOD_FOR_RESTS * rest, _GOOD_FOR_AT_LEAST_SECONDS)
            if not readings.unknown and time.time() > now + good_for:
                readings = self.readings = before.failed("Prometheus answers too slowly", now)
            if expiry:
                expiry.cancel()
            if not readings.unknown:
                readings = self.readings = replace(readings, good_until=now + good_for)
                # Should the next answer be slow, this one must not go on looking fresh.
                expiry = loop.call_later(now + good_for - time.time(), publish, readings.as_of(math.inf))
            publish(readings)
            if readings.unknown and not was_unknown:
                log.warning("GPU use is unknown", reason=readings.unknown)
            elif was_unknown and not readings.unknown:
                log.info("GPU use is known again")
            was_unknown = bool(readings.unknown)
            await asyncio.sleep(rest)

    def _rest(self, took: float) -> float:
        wanted = max(USUAL_REST_SECONDS, _REST_FACTOR * took)
        return min(wanted, _LONGEST_REST_SECONDS, self._window / _READS_IN_A_WINDOW)

    async def _ask(self, at: int) -> Readings:
        queries, devices = Queries(at, self._window, self._selector), Devices()
        # A new client reads the token and the certificates anew, since they rotate.
        async with Prometheus(self._access, _LARGEST_ANSWER) as prometheus:
            for query, take in (queries.states, devices.take_states), (queries.work, devices.take_work):
                for vendor in VENDORS:
                    await asyncio.to_thread(take, await prometheus.query_each(query(vendor), at, Sample))
        return await asyncio.to_thread(self._conclude, devices, at)

    def _conclude(self, devices: Devices, at: int) -> Readings:
        devices.check()
        start, last = at - self._window, self.readings.read_at
        overlaps = last is not None and start <= last <= at
        self._idle_since = devices.idle_since(start, self._idle_since if overlaps else {})
        return Readings(at, devices.by_pod(self._idle_since), self._window)
