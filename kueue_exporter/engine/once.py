"""Evaluating for a command, which remembers nothing from one look to the next."""

import time

from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.result import Result
from kueue_exporter.state.memory import Memory
from kueue_exporter.state.stores import Stores

# After an evaluation it rests this many times as long as that took.
REST_FACTOR = 15


class Evaluator:
    """`at` is when the objects were saved, for files."""

    def __init__(self, stores: Stores, at: float | None = None) -> None:
        self.stores = stores
        self._at = at
        self._last: Result | None = None
        self._version: object = None
        self._attempted: list[int] = []
        self._rests_until = 0.0

    def result(self) -> Result:
        """Of the stores as they are now. It stays the same until one of them changes."""
        if self._last and self._version == self.stores.version():
            return self._last
        return self._evaluate()

    def recent_result(self) -> Result:
        """For a command that keeps looking. It may lag in a large namespace, but lacks no first list."""
        if self._last and time.monotonic() < self._rests_until and self._attempted == self._attempted_now():
            return self._last
        return self._evaluate()

    def _attempted_now(self) -> list[int]:
        return [store.id for store in self.stores.wanted() if store.attempted]

    def _evaluate(self) -> Result:
        # The last one goes first, so that two are never in memory.
        self._last, began = None, time.thread_time()
        self._version, self._attempted = self.stores.version(), self._attempted_now()
        with collector_paused():
            self._last = evaluate(self.stores.snapshot(), Memory(), self._at or time.time())
        self._last.report_bugs()
        self._rests_until = time.monotonic() + REST_FACTOR * (time.thread_time() - began)
        return self._last
