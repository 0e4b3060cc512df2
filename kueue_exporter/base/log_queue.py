"""Writing the daemon's log from a thread, so that a pipe which nobody reads cannot stop it."""

import atexit
import logging
import logging.handlers
import queue
import sys

from kueue_exporter.base.metrics import Metric

DROPPED = Metric(
    "log_lines_dropped_total", (), "Log lines dropped because standard error was not read.", "counter"
)
_WAITING_LINES = 1000
_DRAIN_SECONDS = 1


class QueuedLog(logging.handlers.QueueHandler):
    dropped = 0

    def __init__(self) -> None:
        self._lines: queue.Queue[logging.LogRecord] = queue.Queue(_WAITING_LINES)
        super().__init__(self._lines)
        logging.handlers.QueueListener(self._lines, logging.StreamHandler(sys.stderr)).start()
        atexit.register(self.flush)

    def enqueue(self, record: logging.LogRecord) -> None:
        try:
            self._lines.put_nowait(record)
        except queue.Full:
            QueuedLog.dropped += 1

    def flush(self) -> None:
        """Queue.join, with a time limit."""
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, _DRAIN_SECONDS)
