"""Evaluating for a command, which remembers nothing from one look to the next."""

import time

from kueue_exporter.engine.evaluate import evaluate
from kueue_exporter.engine.exporter import REST_FACTOR
from kueue_exporter.engine.result import Result
from kueue_exporter.state.memory import Memory
from kueue_exporter.state.stores import Stores


class Evaluator:
    """`at` is when the objects were saved, for files."""

    def __init__(self, stores: Stores, at: float | None = None) -> None:
        self.stores = stores
        self._at = at
        self._last: tuple[object, Result] | None = None
        self._rests_until = 0.0

    def result(self) -> Result:
        """Of the stores as they are now. It stays the same until one of them changes."""
        if self._last and self._last[0] == self.stores.version():
            return self._last[1]
        return self._evaluate()

    def recent_result(self) -> Result:
        """For a command that keeps looking, and should not spend its time on that in a large namespace."""
        if self._last and time.monotonic() < self._rests_until:
            return self._last[1]
        return self._evaluate()

    def _evaluate(self) -> Result:
        version = self.stores.version()
        self._last, began = None, time.thread_time()
        result = evaluate(self.stores.snapshot(), Memory(), self._at or time.time())
        result.report_failures()
        self._last = version, result
        self._rests_until = time.monotonic() + REST_FACTOR * (time.thread_time() - began)
        return result
