"""Readers of pages and JSON take turns, so that no number of them holds up a scrape, a probe or a watch."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

# Half as long as a page waits for its refresh.
LONGEST_WAIT_SECONDS = 5
# Readers have half of the time, and can save up this much of it, so that one person never waits.
_BURST_SECONDS = 10
_LONGEST_REST_SECONDS = 2


class Busy(Exception):
    """There is no place in the queue, or the turn did not come in time."""


@dataclass(eq=False)
class _Place(Generic[T]):
    reader: Hashable
    question: Hashable
    work: Callable[[], Awaitable[T]]
    # Set when the turn comes. None is a refusal.
    turn: asyncio.Future[asyncio.Future[T] | None] = field(default_factory=asyncio.Future)


class ReaderQueue(Generic[T]):
    """One answer is worked out at a time, for all who wait with that question.

    Nobody joins work that has begun, so an answer is never older than its request.
    """

    def __init__(self, places: int, give_way: Callable[[], Awaitable[None]]) -> None:
        self._most_places = places
        self._give_way = give_way
        self._places: list[_Place[T]] = []
        # When each reader who still waits last had a turn, or began to wait.
        self._served: dict[Hashable, float] = {}
        self._rest_until = 0.0
        self._serving: asyncio.Task[None] | None = None

    async def take(self, reader: Hashable, question: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        place = _Place(reader, question, work)
        self._places.append(place)
        self._served.setdefault(reader, time.monotonic())
        if len(self._places) > self._most_places:
            self._refuse_greediest()
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        try:
            await asyncio.wait([place.turn], timeout=LONGEST_WAIT_SECONDS)
        finally:
            if not place.turn.done():
                self._call(place, None)
        answer = place.turn.result()
        if answer is None:
            raise Busy
        return await asyncio.shield(answer)

    def _refuse_greediest(self) -> None:
        held = Counter(place.reader for place in self._places)
        self._call(max(reversed(self._places), key=lambda place: held[place.reader]), None)

    def _call(self, place: _Place[T], answer: asyncio.Future[T] | None) -> None:
        self._places.remove(place)
        if all(other.reader != place.reader for other in self._places):
            del self._served[place.reader]
        place.turn.set_result(answer)

    async def _serve(self) -> None:
        while self._places:
            await asyncio.sleep(self._rest_until - time.monotonic())
            await self._give_way()
            if self._places:
                await self._answer(min(self._places, key=lambda place: self._served[place.reader]))

    async def _answer(self, first: _Place[T]) -> None:
        began = time.monotonic()
        answer = asyncio.ensure_future(first.work())
        for place in [place for place in self._places if place.question == first.question]:
            self._call(place, answer)
        await asyncio.wait([answer])
        ended = time.monotonic()
        if first.reader in self._served:
            self._served[first.reader] = ended
        rest_until = max(self._rest_until, began - _BURST_SECONDS) + 2 * (ended - began)
        # An answer takes long when the process is paused, too.
        self._rest_until = min(rest_until, ended + _LONGEST_REST_SECONDS)
