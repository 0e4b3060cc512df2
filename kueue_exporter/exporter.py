"""The schedulers as one: what to watch, what a scrape sees, and whether it is ready."""

from collections.abc import Iterator

from kueue_exporter import __version__
from kueue_exporter.base.codes import ATTENTION_RANK
from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.metrics import PAUSE, Collected, Family, Metric
from kueue_exporter.base.steps import run_steps
from kueue_exporter.kube.informer import metrics as sources
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.scheduler import Finding, Scheduler
from kueue_exporter.schedulers.kueue.scheduler import Kueue

log = get_logger(__name__)

BUILD_INFO = Metric("build_info", ("version",), "The exporter's version.")
METRICS = (*sources.METRICS, BUILD_INFO)


class Exporter:
    def __init__(self, kueue: Kueue, *others: Scheduler) -> None:
        self.kueue = kueue
        self.schedulers = (kueue, *others)
        self._was_ready = False
        self._broken: set[Scheduler] = set()

    def stores(self) -> Iterator[AnyStore]:
        for scheduler in self.schedulers:
            yield from scheduler.stores()

    @property
    def ready(self) -> bool:
        """Once true it stays true, so that an outage does not stop the scrapes that report it."""
        self._was_ready = self._was_ready or all(store.settled for store in self.stores())
        return self._was_ready

    async def catch_up(self) -> None:
        for scheduler in self.schedulers:
            await run_steps(scheduler.catch_up())

    def collect(self) -> Collected:
        # One that recovers during a pause must not vouch for the samples from before it.
        blind = {store for store in self.stores() if not store.up}
        for scheduler in self.schedulers:
            yield from self._collect(scheduler)
        blind |= {store for scheduler in self._broken for store in scheduler.stores()}
        yield from sources.collect_sources(self.stores(), blind)
        yield BUILD_INFO.of([((__version__,), 1)])

    def findings(self) -> dict[str, list[Finding]]:
        """By the title of each installed scheduler, worst first."""
        return {
            scheduler.title: sorted(scheduler.findings(), key=lambda found: ATTENTION_RANK[found.attention])
            for scheduler in self.schedulers
            if next(iter(scheduler.stores())).installed
        }

    def _collect(self, scheduler: Scheduler) -> Collected:
        """A bug in one scheduler costs only its own series, and shows as its sources being down."""
        families: list[Family] = []
        try:
            for family in scheduler.collect():
                if family is PAUSE:
                    yield PAUSE
                else:
                    families.append(family)
        except Exception:
            if scheduler not in self._broken:
                log.exception("collecting failed", scheduler=scheduler.title)
            self._broken.add(scheduler)
        else:
            self._broken.discard(scheduler)
            yield from families
