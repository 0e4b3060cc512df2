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
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.informer.watch import keep_current
from kueue_exporter.model.settings import Settings
from kueue_exporter.one_job.cohort_watch import CohortWatch
from kueue_exporter.one_job.wait_progress import WaitProgress, WaitResult
from kueue_exporter.present.rows import Row

# A job that is admitted at once should not cost the API server a list of its cohort.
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
    waiting: Awaitable[WaitResult], progress: WaitProgress, kubeconfig: str | None, context: str | None
) -> WaitResult:
    with status_line() as show:

        async def follow() -> None:
            await asyncio.sleep(_SECONDS_BEFORE_LOOKING)
            # Whatever goes wrong is for the wait itself to report.
            with suppress(ExporterError):
                line = _StatusLine(progress, show)
                async with Client(Credentials(kubeconfig, context)) as client:
                    await keep_current(client, line.stores, meanwhile=line.look)

        following = asyncio.create_task(follow())
        try:
            return await waiting
        finally:
            following.cancel()
            await asyncio.wait([following])


class _StatusLine:
    """It has watches of its own, since an estimate needs the job's cohort and the wait only the job."""

    def __init__(self, progress: WaitProgress, show: Callable[[str], None]) -> None:
        self._progress = progress
        self._show = show
        self._settings = Settings(pod_namespaces=(progress.namespace,))
        self._cohort: CohortWatch | None = None
        self._next_look = 0.0

    def stores(self) -> list[AnyStore]:
        return list(self._cohort.stores()) if self._cohort else []

    async def look(self) -> None:
        row = self._progress.last_seen
        self._follow(row)
        if time.monotonic() < self._next_look or not all(store.attempted for store in self.stores()):
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_ESTIMATES
        if row is None:
            self._show(f"There is no Workload for {self._progress.target} yet.")
            return
        current = self._progress.current
        if self._cohort and (among_others := self._cohort.row(row.name)):
            row, current = among_others, self._cohort.workloads.up
        self._show(row.summary + ("" if current else " This may be out of date."))

    def _follow(self, row: Row | None) -> None:
        if not (row and row.cluster_queue):
            self._cohort = None
            return
        cohort = self._cohort
        if cohort and not self._settings.namespaces and any(map(_is_forbidden, cohort.across_namespaces)):
            self._settings, cohort = Settings(namespaces=(row.namespace,)), None
        if not (cohort and cohort.covers(row.cluster_queue)):
            self._cohort = CohortWatch(self._settings, row.namespace, row.cluster_queue)


def _is_forbidden(store: AnyStore) -> bool:
    return store.counts.errors[Reason.FORBIDDEN] > 0
