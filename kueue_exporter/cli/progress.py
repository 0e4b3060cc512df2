"""While `wait` waits on a terminal: the job's reason and estimate, as they change."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.queries import Target, find_target
from kueue_exporter.core.rows import make_rows
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.informer.watch import keep_current
from kueue_exporter.waiting import WaitResult

# A job that is admitted at once should not cost the API server a list of the whole cluster.
_SECONDS_BEFORE_LOOKING = 1
_SECONDS_BETWEEN_ESTIMATES = 3


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Off a terminal it shows nothing."""
    if not sys.stderr.isatty():
        yield lambda _words: None
        return
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        yield lambda words: live.update(Text(printable(words)), refresh=True)


async def with_progress(
    waiting: Awaitable[WaitResult],
    name: str,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> WaitResult:
    with status_line() as show:

        async def follow() -> None:
            await asyncio.sleep(_SECONDS_BEFORE_LOOKING)
            # Whatever goes wrong is for the wait itself to report.
            with suppress(ExporterError):
                credentials = Credentials(kubeconfig, context)
                progress = _Progress(Target.parse(name), namespace or credentials.profile.namespace, show)
                async with Client(credentials) as client:
                    await keep_current(client, progress.stores, meanwhile=progress.look)

        following = asyncio.create_task(follow())
        try:
            return await waiting
        finally:
            following.cancel()
            await asyncio.wait([following])


class _Progress:
    """It has watches of its own, since an estimate needs every namespace and the wait itself only one."""

    def __init__(self, target: Target, namespace: str, show: Callable[[str], None]) -> None:
        self._target = target
        self._namespace = namespace
        self._show = show
        self._exporter = self._watch()
        self._next_look = 0.0

    def stores(self) -> Iterator[AnyStore]:
        return self._exporter.stores()

    async def look(self) -> None:
        if time.monotonic() < self._next_look or not all(store.settled for store in self.stores()):
            return
        view = self._exporter.view()
        if view.store.counts.errors[Reason.FORBIDDEN] and not view.store.scope.namespaces:
            self._exporter = self._watch(self._namespace)
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_ESTIMATES
        stale = "" if view.store.up else " This may be out of date."
        rows = await make_rows(view, find_target(view, self._target, self._namespace)[:1])
        self._show(rows[0].summary + stale if rows else f"There is no Workload for {self._target} yet.")

    def _watch(self, *namespaces: str) -> Exporter:
        settings = Settings(namespaces=namespaces, pod_namespaces=(self._namespace,))
        return make_exporter(settings, kaiwo=False, kai=False)
