"""Letting scrapes go on while the API server is down, which is when they matter most."""

import asyncio
import hmac
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from time import monotonic
from typing import Any

from cachetools import LRUCache

from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.web.security.reviews import REMEMBER_SECONDS
from kueue_exporter.web.security.viewer import Viewer

# The answer that allowed the last scrape may have been a remembered one.
_LONGEST_OUTAGE_SECONDS = 3600 - REMEMBER_SECONDS
# Longer than any usual scrape interval.
_JUST_BEFORE_SECONDS = 330
# A silent API server must not use up the scrape's timeout.
_PATIENCE_SECONDS = 0.5
_MOST_REMEMBERED = 1024
# The API server is there, and refuses the exporter.
_NO_OUTAGE = (Reason.UNAUTHORIZED, Reason.FORBIDDEN)

Review = Callable[[], Coroutine[Any, Any, Viewer]]


@dataclass
class _Scraper:
    viewer: Viewer
    allowed_at: float
    in_outage: bool = False
    review: asyncio.Task[Viewer] | None = None

    def may_go_on(self) -> bool:
        limit = _LONGEST_OUTAGE_SECONDS if self.in_outage else _JUST_BEFORE_SECONDS
        return monotonic() - self.allowed_at < limit


class Scrapers:
    def __init__(self) -> None:
        # Only keyed digests of tokens are kept.
        self._secret = secrets.token_bytes()
        self._allowed: LRUCache[bytes, _Scraper] = LRUCache(_MOST_REMEMBERED)

    async def admit(self, token: str, review: Review) -> Viewer:
        """`review` raises RequestFailed if it gets no answer, and anything else to refuse the token."""
        digest = hmac.digest(self._secret, token.encode(errors="replace"), "sha256")
        scraper = self._allowed.get(digest)
        if scraper is None or not scraper.may_go_on():
            return await self._record(digest, review)
        if scraper.review is None or scraper.review.done():
            # It outlives the scrape, so that a slow refusal still stops the next one.
            scraper.review = asyncio.create_task(self._record(digest, review))
            scraper.review.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            return await asyncio.wait_for(asyncio.shield(scraper.review), _PATIENCE_SECONDS)
        except RequestFailed as failure:
            if failure.reason in _NO_OUTAGE:
                raise
        except TimeoutError:
            pass
        scraper.in_outage = True
        return scraper.viewer

    async def _record(self, digest: bytes, review: Review) -> Viewer:
        try:
            viewer = await review()
        except Exception as error:
            if not isinstance(error, RequestFailed) or error.reason in _NO_OUTAGE:
                self._allowed.pop(digest, None)
            raise
        self._allowed[digest] = _Scraper(viewer, monotonic())
        return viewer
