"""Between evaluations, fetching what the last Result wants. The next Snapshot has it."""

import asyncio
import time
from collections.abc import Callable

from kueue_exporter.base.logs import get_logger
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.wants import MOST_WANTS, wants_of
from kueue_exporter.kube.client import Client
from kueue_exporter.nodes.fetching import Fetcher
from kueue_exporter.nodes.unwatched import Want

log = get_logger(__name__)

_REFRESH_SECONDS = 60
# The rest is left to the watches.
_SHARE_OF_QPS = 0.25
# A command follows a chain of owners this far, with so many requests at once.
_ROUNDS, _AT_ONCE = 4, 8


class FetchLoop:
    def __init__(self, client: Client, exporter: Exporter, qps: float) -> None:
        self._fetcher, self._exporter = Fetcher(client), exporter
        self._store = exporter.stores.cluster.unwatched
        self._pause = 1 / (qps * _SHARE_OF_QPS)
        # No more than can be kept fresh.
        self._most = max(1, min(MOST_WANTS, int(_REFRESH_SECONDS / self._pause)))
        self._wants: list[Want] = []
        self._wanted_at = 0.0
        self._fetched_at: dict[Want, float] = {}
        self._logged: set[str] = set()

    async def run(self) -> None:
        while True:
            try:
                await self.step()
            except Exception as error:
                self._store.forget(list(self._store.answers))
                if self._is_news(type(error).__name__):
                    log.exception("fetching related objects failed")
            await asyncio.sleep(1)

    async def step(self) -> None:
        if self._exporter.result.now != self._wanted_at:
            self._wanted_at = self._exporter.result.now
            self._wants = (await asyncio.to_thread(wants_of, self._exporter.result))[: self._most]
        now, wanted = time.monotonic(), set(self._wants)
        self._fetched_at = {w: at for w, at in self._fetched_at.items() if now - at < _REFRESH_SECONDS}
        self._store.forget(self._store.answers.keys() - wanted - self._fetched_at.keys())
        # Jobs that come and go do not raise the number of requests in a minute.
        due = [want for want in self._wants if want not in self._fetched_at]
        for want in due[: 2 * self._most - len(self._fetched_at)]:
            answer = await self._fetcher.fetch(want)
            self._store.put(want, answer)
            self._fetched_at[want] = time.monotonic()
            if answer.problem and self._is_news(want.kind):
                log.info("a related object cannot be read", problem=answer.problem)
            await asyncio.sleep(self._pause)

    def _is_news(self, topic: str) -> bool:
        is_news = topic not in self._logged and len(self._logged) < MOST_WANTS
        if is_news:
            self._logged.add(topic)
        return is_news


async def fetch_once(client: Client, evaluator: Evaluator, wants: Callable[[Result], list[Want]]) -> None:
    """For a command."""
    fetcher, store = Fetcher(client), evaluator.stores.cluster.unwatched
    turns = asyncio.Semaphore(_AT_ONCE)

    async def fetch(alike: list[Want]) -> None:
        for want in alike:
            async with turns:
                store.put(want, await fetcher.fetch(want))

    for _ in range(_ROUNDS):
        # One after another within a kind and a namespace, which may be refused as a whole.
        groups: dict[tuple[str, str], list[Want]] = {}
        for want in wants(evaluator.result()):
            if want not in store.answers:
                groups.setdefault((want.kind, want.namespace), []).append(want)
        if not groups:
            return
        await asyncio.gather(*map(fetch, groups.values()))
