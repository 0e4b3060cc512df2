"""The daemon's loop: when to evaluate, and the one Result that every reader gets meanwhile."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace

from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.times import Clock, wall_clock
from kueue_exporter.engine.accounting import Accounting
from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.outcomes import Outcomes
from kueue_exporter.engine.result import Result
from kueue_exporter.engine.timelines import advance_timelines
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.model.codes import FINISHED
from kueue_exporter.model.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.model.settings import Settings
from kueue_exporter.state.memory import Memory
from kueue_exporter.state.meter import Meter
from kueue_exporter.state.snapshot import declined_note
from kueue_exporter.state.steps import StepLog
from kueue_exporter.state.stores import Stores

log = get_logger(__name__)

# After an evaluation it rests at least this many times as long as that took, and at least a second.
_LEAST_REST_FACTOR, _SHORTEST_REST_SECONDS = 4, 1
# It usually rests longer, and more so among many jobs, of which some always change.
_USUAL_REST_FACTOR, _JOBS_FOR_A_SECOND_OF_REST, _LONGEST_USUAL_REST_SECONDS = 8, 4000, 25
# With nothing changed it still evaluates now and then, since deadlines pass by themselves.
_IDLE_FACTOR, LONGEST_IDLE_SECONDS = 100, 120
# A reader waits for an evaluation that takes less than this, and so gets an answer of this very moment.
_QUICK_SECONDS = 0.02
# The process cannot have seen changes when they happened.
_PAUSED_AFTER_SECONDS = 60


class Exporter:
    def __init__(
        self, settings: Settings, kaiwo: bool = True, kai: bool = True, clock: Clock = wall_clock
    ) -> None:
        """A replay of saved events has a clock of its own."""
        self._clock, self._steps = clock, StepLog()
        # Gets each Result, in the thread that made it.
        self.on_result: Callable[[Result], None] = lambda _: None
        self._meters = {WORKLOAD: Meter(), POD_GROUP: Meter()}
        self.stores = Stores(settings, kaiwo, kai, self._note_change, clock)
        self._accounting = Accounting(settings)
        self.outcomes = Outcomes(settings)
        self.result = evaluate(self.stores.snapshot(), Memory(), clock())
        self.counters = self._accounting.counters()
        # Once true it stays true. Until then the Result may lack a first list.
        self.ready = False
        # When the loop last knew the Result to be as fresh as it should be.
        self.alive_at = 0.0
        self._version: object = None
        self.cost, self._ended = 0.0, -math.inf
        self._awake = time.monotonic()
        self._running: asyncio.Task[None] | None = None
        self._is_failing = self._missed_changes = False
        # The jobs that have finished since the last snapshot, and whether one of them has gone.
        self._just_finished: set[int] = set()
        self._one_has_gone = False
        self._logged_notes: set[str] = set()
        self._logged_declined = False

    async def keep_up(self) -> None:
        """The daemon calls it several times a second. It does not wait for the evaluation that it starts."""
        self._notice_a_pause()
        # While the first lists arrive, each evaluation would only be outdated by the next list.
        if self.stores.ready and self._is_due():
            self._start()
        elif self._running is None and not self._is_failing:
            self.alive_at = time.time()

    async def latest(self) -> Result:
        """For a reader."""
        self._notice_a_pause()
        if self.cost < _QUICK_SECONDS:
            # One that is under way began before the reader came.
            if self._running:
                await asyncio.wait([self._running], timeout=1)
            await asyncio.wait([self._start()], timeout=1)
        elif self._is_due():
            self._start()
        return self.result

    async def catch_up(self) -> None:
        """Until the Result shows every change so far."""
        if self._running:
            await asyncio.wait([self._running])
        if self.ready and self._version != self.stores.version():
            await asyncio.wait([self._start()])

    def evaluate(self) -> Result:
        """At once, in this thread."""
        self._prepare()()
        return self.result

    def _notice_a_pause(self) -> None:
        last, self._awake = self._awake, time.monotonic()
        self._missed_changes |= self._awake - last > _PAUSED_AFTER_SECONDS

    def _is_due(self) -> bool:
        rested = time.monotonic() - self._ended
        if self.stores.ready and not (self.ready or self._is_failing):
            return True
        if rested < max(_SHORTEST_REST_SECONDS, _LEAST_REST_FACTOR * self.cost):
            return False
        # A job that has finished is neither in the cluster nor in the history.
        if self._one_has_gone or any(each.job.kind == WORKLOAD for each in self.result.endings.reported.held):
            return True
        if rested < self._usual_rest():
            return False
        return (
            rested >= min(_IDLE_FACTOR * self.cost, LONGEST_IDLE_SECONDS)
            or self._version != self.stores.version()
        )

    def _usual_rest(self) -> float:
        jobs = sum(len(each.jobs.records()) for each in self.result.schedulers)
        seconds = max(_USUAL_REST_FACTOR * self.cost, jobs / _JOBS_FOR_A_SECOND_OF_REST)
        return min(seconds, _LONGEST_USUAL_REST_SECONDS)

    def _start(self) -> asyncio.Task[None]:
        """In a thread, so that watches and probes go on."""
        if self._running is None:
            self._running = asyncio.create_task(asyncio.to_thread(self._prepare()))
            self._running.add_done_callback(self._finish)
        return self._running

    def _finish(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        # The last Result stays, and `alive_at` stands still, which KueueExporterTroublesMissing reports.
        if error and not self._is_failing:
            log.error("an evaluation failed", exc_info=error)
        # It took the meters' readings with it.
        self._missed_changes |= error is not None
        self._running, self._is_failing, self._ended = None, error is not None, time.monotonic()

    def _prepare(self) -> Callable[[], None]:
        """Copies the stores, which only the event loop may read. The rest can run in any thread."""
        began = time.thread_time()
        ready, self._version, snapshot = self.stores.ready, self.stores.version(), self.stores.snapshot()
        readings, now = {kind: meter.read() for kind, meter in self._meters.items()}, self._clock()
        steps = self._steps.read()
        self._just_finished, self._one_has_gone = set(), False
        if self._missed_changes:
            self._accounting.stop()
        self._missed_changes = False
        copying = time.thread_time() - began

        def work() -> None:
            began = time.thread_time()
            with collector_paused():
                result = evaluate(snapshot, self.result.memory, now)
                timelines = advance_timelines(
                    self.result.timelines, steps, result.schedulers, result.endings, int(now)
                )
                result = replace(result, timelines=timelines)
                self._accounting.advance(self.result, result, readings)
                self.outcomes.advance(result, time.monotonic())
            self.on_result(result)
            self.result, self.counters = result, self._accounting.counters()
            self.ready, self.alive_at = ready, time.time()
            self.cost = copying + time.thread_time() - began
            result.report_bugs()
            self._log_notes(result)

        return work

    def _note_change(self, store: AnyStore, old: Job | None, new: Job | None) -> None:
        self._steps.note(old, new, self._clock())
        if new and new.diagnosis.phase is FINISHED and not (old and old.diagnosis.phase is FINISHED):
            self._just_finished.add(new.identity)
        elif old and self._just_finished and (new is None or new.uid != old.uid):
            self._one_has_gone |= old.identity in self._just_finished
        if store.up:
            self._meters[store.resource.kind].note(old, new)

    def _log_notes(self, result: Result) -> None:
        sources, kueue = result.snapshot.sources, result.kueue
        if all(source.attempted for source in sources) and (note := declined_note(sources)):
            # Once, or each permission that is granted would repeat the rest.
            if not self._logged_declined:
                log.info("some optional sources are forbidden", note=note)
            self._logged_declined = True
        if (problem := kueue.config_problem) and problem not in self._logged_notes:
            log.warning(problem)
            self._logged_notes.add(problem)
