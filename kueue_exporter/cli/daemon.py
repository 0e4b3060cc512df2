"""Serving an exporter until a signal ends it."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from kueue_exporter import __version__
from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.logs import get_logger
from kueue_exporter.cli.check_server import Checks
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.history.recorder import History
from kueue_exporter.kube.auth.credentials import Credentials, may_authenticate
from kueue_exporter.kube.auth.kubeconfig import Profile
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.informer.list_once import list_once
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.kube.informer.store import WantedStores
from kueue_exporter.web.app import make_app
from kueue_exporter.web.security.access import Access
from kueue_exporter.web.security.reviews import Reviews
from kueue_exporter.web.server import serving

log = get_logger(__name__)
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
_THREAD_SWITCH_SECONDS = 0.0005
_REVIEWS_A_SECOND, _REVIEWS_IN_A_BURST = 200, 1000
_SECONDS_TO_SAVE = 3
Feed = Callable[[], Coroutine[Any, Any, None]]


def run_daemon(
    exporter: Exporter,
    feed: Feed,
    address: str,
    config_file: str | None,
    access: Access,
    credentials: Credentials | None = None,
    history: History | None = None,
) -> None:
    """`feed` keeps the exporter's stores current until it is cancelled. The demo has no credentials."""
    # The cache holds no cycles. Searching it for some, as often as the default asks, would only cost time.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # While a thread evaluates or answers, the event loop waits this long after each system call.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    config = Path(config_file) if config_file else None
    asyncio.run(_serve(exporter, feed, address, config, access, credentials, history or History()))


async def _serve(
    exporter: Exporter,
    feed: Feed,
    address: str,
    config_file: Path | None,
    access: Access,
    credentials: Credentials | None,
    history: History,
) -> NoReturn:
    async with AsyncExitStack() as stack:
        reviews, checks = None, Checks(exporter, _list_nothing)
        if credentials:
            # Clients of their own, so that no watch waits behind a reader, and no review behind a check.
            listing = await stack.enter_async_context(Client(credentials, pooled=True))
            checks = Checks(exporter, partial(list_once, listing))
        if credentials and access.needs_tokens:
            _refuse_unencrypted_reviews(credentials.profile)
            client = Client(credentials, _REVIEWS_A_SECOND, _REVIEWS_IN_A_BURST, pooled=True)
            reviews = Reviews(await stack.enter_async_context(client))
        app = make_app(exporter, reviews, checks.judge, history)
        url = await stack.enter_async_context(serving(app, address, config_file, access))
        log.info("serving", url=url, version=__version__)
        feeding = asyncio.create_task(feed())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, feeding.cancel)
        await asyncio.wait([feeding])
        if not feeding.cancelled():
            feeding.result()  # A feed only ends of a bug. Better to die than to serve a frozen cache.
    # What has ended since the last evaluation would be lost.
    with suppress(TimeoutError):
        await asyncio.wait_for(exporter.catch_up(), _SECONDS_TO_SAVE)
    history.flush(_SECONDS_TO_SAVE)
    log.info("stopped")
    for handler in logging.getLogger().handlers:
        handler.flush()
    # Freeing a large cache object by object would take seconds.
    os._exit(0)


def _refuse_unencrypted_reviews(profile: Profile) -> None:
    if not may_authenticate(profile):
        raise ExporterError(
            f"--web.auth kubernetes would send callers' tokens to {profile.server} unencrypted: "
            "use the API server's https:// address"
        )


async def _list_nothing(stores: WantedStores) -> None:
    MemoryCluster(stores, installed=[(each.resource.group, each.resource.kind) for each in stores()])
