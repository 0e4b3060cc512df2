"""The schedulers as one: what to watch, what a scrape sees, and whether it is ready."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from kueue_exporter import __version__
from kueue_exporter.base import log_queue
from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.metrics import PAUSE, Collected, Family, Metric, Sample
from kueue_exporter.base.steps import Steps, run_steps
from kueue_exporter.base.times import Clock
from kueue_exporter.core import accounting, clocks, folding, teams
from kueue_exporter.core.incidents import Fault, Incidents, find_faults, worst_incidents
from kueue_exporter.core.job import WORKLOAD, Job
from kueue_exporter.core.rows import UnqueuedRow, make_unqueued_row
from kueue_exporter.core.scheduler import Scheduler, View
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer import metrics as sources
from kueue_exporter.kube.informer.store import AnyStore, Need
from kueue_exporter.kube.namespaces import Namespaces, namespace_store

log = get_logger(__name__)

BUILD_INFO = Metric("build_info", ("version",), "The exporter's version.")
LAST_REVIEW = Metric(
    "troubles_last_review_timestamp_seconds",
    (),
    "When the troubles were last worked out. Always there, so that the rules can tell an older exporter.",
)
ACCOUNTING_METRICS = (*accounting.METRICS, teams.INFO)
METRICS = (*sources.METRICS, BUILD_INFO, log_queue.DROPPED, *clocks.METRICS, LAST_REVIEW, folding.FOLDED)
_REVIEW_SECONDS = 1
# Well within the 3 minutes that the rules look back, whatever a review costs.
_LONGEST_PAUSE_SECONDS = 30
# A review looks at every job that is not running. Among very many it comes less often, to keep to this.
_SHARE_OF_CPU_FOR_REVIEWS = 0.02
# An answer waits for a review that takes less than this, so that all of its parts are of one moment.
_QUICK_REVIEW_SECONDS = 0.02
# The process cannot have seen changes when they happened.
_PAUSED_AFTER_SECONDS = 60

# Sources that only add detail hold up readiness for no longer than this.
_WAIT_FOR_DETAILS_SECONDS = 10


class Exporter:
    def __init__(
        self, settings: Settings, *schedulers: Scheduler, namespaces: Namespaces | None = None
    ) -> None:
        self.schedulers = schedulers
        self.teams = teams.Teams(settings, namespaces or namespace_store())
        self._accounting = accounting.Accounting(settings, self.teams, self.views())
        self._clocks = {scheduler: clocks.Clocks(scheduler, settings) for scheduler in schedulers}
        self._family_limit = folding.FamilyLimit(settings)
        self._was_ready = False
        self._essentials_settled = 0.0
        self._declined_logged = False
        # The schedulers whose last try at a task met a bug.
        self._failing: set[tuple[Scheduler, str]] = set()
        self._reviewing = asyncio.Lock()
        self._review_cost = 0.0
        self._reviewed_at = 0.0
        self._next_review = 0.0
        self._awake = time.monotonic()

    def stores(self) -> Iterator[AnyStore]:
        """Each once, though schedulers share those of Pods, Nodes and Namespaces."""
        wanted = (store for scheduler in self.schedulers for store in scheduler.stores())
        return iter(dict.fromkeys((*wanted, *self.teams.stores)))

    @property
    def ready(self) -> bool:
        """Once true it stays true, so that an outage does not stop the scrapes that report it."""
        stores = [] if self._was_ready else list(self.stores())
        if stores and all(store.settled for store in stores if store.need is Need.ESSENTIAL):
            self._essentials_settled = self._essentials_settled or time.monotonic()
            waited = time.monotonic() - self._essentials_settled
            self._was_ready = waited >= _WAIT_FOR_DETAILS_SECONDS or all(store.attempted for store in stores)
        return self._was_ready

    def views(self) -> Iterator[View]:
        return filter(None, (scheduler.view() for scheduler in self.schedulers))

    def view(self, kind: str = WORKLOAD) -> View:
        """Raises KeyError for a kind whose scheduler is turned off."""
        for view in self.views():
            if view.kind == kind:
                return view
        raise KeyError(kind)

    def incidents(
        self, namespace: str | None = None, limit: int | None = None, about: Sequence[Job] = ()
    ) -> Incidents:
        return worst_incidents(self.faults(None if namespace is None else [namespace], about), limit)

    def namespaces(self) -> set[str]:
        """Those that we hold any object of, or were told to watch."""
        stores = list(self.stores())
        held = {namespace for store in stores for namespace, _ in store.names()}
        return held.union(*(store.health for store in stores)) - {""}

    def faults(
        self,
        namespaces: Collection[str] | None,
        about: Sequence[Job] = (),
        views: Iterable[View] | None = None,
    ) -> list[Fault]:
        """The incidents, in no order and not yet in words. A caller that has `views` saves making them."""
        findings = (finding for scheduler in self.schedulers for finding in scheduler.findings())
        return find_faults(views or self.views(), findings, Clock.now(), namespaces, about)

    def unqueued(self, namespace: str | None = None) -> list[UnqueuedRow]:
        """Oldest first."""
        found = (job for each in self.schedulers for job in each.unqueued())
        wanted = (job for job in found if namespace in (None, job.subject.namespace))
        return [
            make_unqueued_row(job) for job in sorted(wanted, key=lambda job: (job.since, str(job.subject)))
        ]

    def declined(self) -> str | None:
        """A sentence on the optional sources that we may not read, if there are any."""
        names = dict.fromkeys(store.resource.plural for store in self.stores() if store.declined)
        if not names:
            return None
        more = "why admitted jobs do not run, and which jobs have no Workload" if "pods" in names else "more"
        return f"No permission to read {', '.join(names)}. With it, the exporter could tell {more}."

    async def keep_up(self) -> None:
        """Do the work that changes have left behind. The daemon calls it several times a second."""
        await self._work(0)

    async def catch_up(self) -> None:
        """Before an answer: finish the work that `keep_up` is about to do."""
        await self._work(_QUICK_REVIEW_SECONDS)

    async def _work(self, always_review_below: float) -> None:
        async with self._reviewing:
            last, self._awake = self._awake, time.monotonic()
            if self._awake - last > _PAUSED_AFTER_SECONDS:
                self._accounting.stop()
            due = time.monotonic() >= self._next_review or self._accounting.must_start_or_stop()
            if due or self._review_cost < always_review_below:
                self._review_cost = await run_steps(self.review())
                pause = max(_REVIEW_SECONDS, self._review_cost / _SHARE_OF_CPU_FOR_REVIEWS)
                self._next_review = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)
        for scheduler in self.schedulers:
            with self._isolated(scheduler, "catching up"):
                await run_steps(scheduler.catch_up())

    def review(self) -> Steps:
        """Advance the accounting, and start and stop the clocks of the troubles."""
        for scheduler in self.schedulers:
            with self._isolated(scheduler, "reviewing"):
                yield from scheduler.catch_up()
                scheduler.review()
                if view := scheduler.view():
                    yield from self._accounting.review(view)
                yield from self._clocks[scheduler].review()
        self._reviewed_at = time.time()
        if not self._declined_logged and all(store.attempted for store in self.stores()) and self.declined():
            self._declined_logged = True
            log.info("some optional sources are forbidden", note=self.declined())

    def collect(self) -> Collected:
        return self._family_limit.apply(self._collect())

    def _collect(self) -> Collected:
        # One that recovers during a pause must not vouch for the samples from before it.
        down = {store for store in self.stores() if not store.up}
        for scheduler in self.schedulers:
            families: list[Family] = []
            with self._isolated(scheduler, "collecting"):
                for family in scheduler.collect():
                    if family is PAUSE:
                        yield PAUSE
                    else:
                        families.append(family)
                yield from families
        failing = {scheduler for scheduler, _ in self._failing}
        samples: defaultdict[Metric, list[Sample]] = defaultdict(list)
        for scheduler in self.schedulers:
            if scheduler not in failing:
                for metric, sample in self._clocks[scheduler].samples(time.time(), self.teams.of):
                    samples[metric].append(sample)
        yield from (Family(metric, samples[metric]) for metric in clocks.METRICS)
        yield LAST_REVIEW.of([((), int(self._reviewed_at))])
        yield from self._accounting.collect()
        yield self.teams.collect()
        down |= {store for scheduler in failing for store in scheduler.stores()}
        yield from sources.collect_sources(self.stores(), down)
        yield BUILD_INFO.of([((__version__,), 1)])
        yield log_queue.DROPPED.of([((), log_queue.QueuedLog.dropped)])

    @contextmanager
    def _isolated(self, scheduler: Scheduler, task: str) -> Iterator[None]:
        """A bug in one scheduler costs only its own series, and shows as its sources being down."""
        try:
            yield
        except Exception:
            if (scheduler, task) not in self._failing:
                log.exception(f"{task} failed", scheduler=scheduler.title)
            self._failing.add((scheduler, task))
        else:
            self._failing.discard((scheduler, task))
