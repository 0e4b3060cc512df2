"""The /metrics route."""

import asyncio
import gzip
import re
from concurrent.futures import ThreadPoolExecutor

from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry, ProcessCollector

from kueue_exporter.base.exposition import content_type, render
from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.history.recorder import History
from kueue_exporter.present.metrics.scrape import Scraper

# The fastest level already shrinks an exposition twentyfold.
_GZIP_LEVEL = 1
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))", re.IGNORECASE)


class Metrics:
    def __init__(self, exporter: Exporter, history: History) -> None:
        self._exporter = exporter
        self._scraper = Scraper(exporter, history)
        # One at a time, since folded counters carry on from one scrape to the next.
        self._thread = ThreadPoolExecutor(1, "scrapes")
        self._others = CollectorRegistry()
        ProcessCollector(registry=self._others)
        self._renderings: dict[tuple[str, bool], asyncio.Task[bytes]] = {}

    async def handle(self, request: web.Request) -> web.Response:
        accept = request.headers.get(hdrs.ACCEPT, "")
        compress = bool(_ACCEPTS_GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")))
        form = (content_type(accept), compress)
        # Scrapes that overlap share one rendering.
        if form not in self._renderings:
            self._renderings[form] = asyncio.create_task(self._render(accept, compress))
            self._renderings[form].add_done_callback(lambda _: self._renderings.pop(form))
        body = await asyncio.shield(self._renderings[form])
        headers = {hdrs.CONTENT_TYPE: form[0], hdrs.VARY: "Accept, Accept-Encoding"}
        return web.Response(
            body=body, headers=headers | ({hdrs.CONTENT_ENCODING: "gzip"} if compress else {})
        )

    async def rendered(self) -> None:
        """Waits for the scrapes that are under way, but not for later ones, which could follow for ever."""
        if self._renderings:
            await asyncio.wait(self._renderings.values())

    async def _render(self, accept: str, compress: bool) -> bytes:
        await self._exporter.latest()
        collect = self._scraper.prepare()

        def exposition() -> bytes:
            # The samples are gone again by the end, so the collector need never look at them.
            with collector_paused():
                body = b"".join(render(collect(), accept, self._others))
            return gzip.compress(body, _GZIP_LEVEL) if compress else body

        return await asyncio.get_running_loop().run_in_executor(self._thread, exposition)
