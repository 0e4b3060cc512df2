"""Serving an exporter until a signal ends it."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn

from kueue_exporter import __version__
from kueue_exporter.base.logs import get_logger
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.web.app import make_app
from kueue_exporter.web.server import serving

log = get_logger(__name__)
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
Feed = Callable[[], Coroutine[Any, Any, None]]


def run_daemon(exporter: Exporter, feed: Feed, address: str, config_file: str | None) -> None:
    """`feed` keeps the exporter's stores current until it is cancelled."""
    # The cache holds no cycles. Searching it for some, as often as the default asks, would only cost time.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    asyncio.run(_serve(exporter, feed, address, Path(config_file) if config_file else None))


async def _serve(exporter: Exporter, feed: Feed, address: str, config_file: Path | None) -> NoReturn:
    async with serving(make_app(exporter), address, config_file) as url:
        log.info("serving", url=url, version=__version__)
        feeding = asyncio.create_task(feed())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, feeding.cancel)
        await asyncio.wait([feeding])
        if not feeding.cancelled():
            feeding.result()  # A feed only ends of a bug. Better to die than to serve a frozen cache.
    log.info("stopped")
    sys.stderr.flush()
    # There is nothing to save, and freeing a large cache object by object would take seconds.
    os._exit(0)
