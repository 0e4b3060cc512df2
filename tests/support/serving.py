"""The web routes over a cluster in memory, served from a thread."""

import asyncio
import threading
from contextlib import AsyncExitStack

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from kueue_exporter.web.server import serving
from tests.support.kueue import KINDS


class Site:
    def __init__(self, objects, kinds=KINDS, around=lambda app: app):
        self.exporter = Exporter(Settings())
        self.cluster = MemoryCluster(
            self.exporter.stores.wanted, objects, kinds, self.exporter.stores.cluster.unwatched.take
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self.url = self._await(
            self._stack.enter_async_context(serving(around(make_app(self.exporter)), "127.0.0.1:0"))
        )

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def change(self, function, *arguments):
        self._loop.call_soon_threadsafe(function, *arguments)

    def stop_serving(self):
        self._await(self._stack.aclose())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_serving()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
