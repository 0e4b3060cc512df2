"""Recording the jobs that end, in a thread of its own, so that no disk can hold up an evaluation."""

import math
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.base.times import format_time
from kueue_exporter.engine.result import Result
from kueue_exporter.history.archive import RECORDS_AT_ONCE, Archive, Found
from kueue_exporter.history.database import Limits, Query
from kueue_exporter.history.record import Record, StoredFailure, restored
from kueue_exporter.history.recording import id_of, record_of
from kueue_exporter.model.failure import EndedJob
from kueue_exporter.model.mentions import render

log = get_logger(__name__)
UP = Metric("history_up", (), "0 while the history's file cannot be used, and ended jobs are kept in memory.")
SIZE = Metric("history_size_bytes", (), "The size of the history.")
LOST = Metric("history_records_lost_total", (), "Ended jobs that could not be recorded.", "counter")
METRICS = (UP, SIZE, LOST)

# With no endings, the file is still written this often: to say how long it was watched, and to expire.
_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_RETRIES = 30, 2
# A Result that waits to be recorded keeps its jobs in memory, and counts as at least so many.
_MOST_JOBS_HELD, _LEAST_JOBS = 400_000, 1000
_HANGING_AFTER_SECONDS = 60
_HANGING = "The history's file does not answer. Jobs that end now may be missing."
# A reader waits this long for what has just ended.
_CATCH_UP_SECONDS = 1


class History:
    def __init__(self, path: Path | None = None, limits: Limits = Limits()) -> None:  # noqa: B008
        self._archive = Archive(path, limits)
        self._thread = ThreadPoolExecutor(1, "history")
        # With the number of jobs that each holds.
        self._writes: deque[tuple[Future[None], int]] = deque()
        self._lock = threading.Lock()
        self._last_write, self._progress = -math.inf, time.monotonic()
        self._lost = self._lost_until = self._unlogged_since = 0
        self._watching = False
        self._opening = self._thread.submit(self._open)

    def take(self, result: Result) -> None:
        """Each Result, in order. It does not wait."""
        with self._lock:
            while self._writes and self._writes[0][0].done():
                self._writes.popleft()
            pause = _SECONDS_BETWEEN_RETRIES if self._archive.problem else _SECONDS_BETWEEN_WRITES
            self._lose(result.endings.missed, result.now)
            was_watching, self._watching = self._watching, _is_watched(result)
            # However short the restart or the outage was, a job may have come and gone in it.
            if resumed := self._watching and not was_watching:
                self._lost_until = max(self._lost_until, int(result.now))
            count = len(result.endings.due)
            if not (count or resumed) and (self._writes or abs(result.now - self._last_write) < pause):
                return
            if sum(jobs for _, jobs in self._writes) > _MOST_JOBS_HELD:
                self._lose(count, result.now)
                return
            if self._watching:
                self._last_write = result.now
            if not self._writes:
                self._progress = time.monotonic()
            jobs = sum(len(each.jobs.records()) for each in result.schedulers) + count
            self._writes.append((self._thread.submit(self._record, result), max(jobs, _LEAST_JOBS)))

    def find(self, query: Query) -> Found:
        """It may wait for the disk, so it is not for the event loop."""
        self.flush(_CATCH_UP_SECONDS)
        now = int(time.time())
        found = self._archive.find(query, now)
        since = max(found.complete_since, self._lost_until) if self._watching else now
        return Found(found.records, since, self.problem or found.problem)

    def flush(self, timeout: float | None = None) -> None:
        with self._lock:
            last = self._writes[-1][0] if self._writes else self._opening
        wait([last], timeout)

    @property
    def problem(self) -> str | None:
        with self._lock:
            busy = bool(self._writes) and not self._writes[-1][0].done()
        hangs = busy and time.monotonic() - self._progress > _HANGING_AFTER_SECONDS
        return _HANGING if hangs else self._archive.problem

    def collect(self) -> list[Family]:
        values = not self.problem, self._archive.size, self._lost
        return [metric.of([((), int(value))]) for metric, value in zip(METRICS, values, strict=True)]

    def _open(self) -> None:
        """At once, so that a fault shows even while the cluster cannot be read."""
        now = int(time.time())
        self._archive.write([], now, False)
        # Older ones were logged by the process that saw them end, if any did.
        self._unlogged_since = self._archive.find(Query((), limit=0), now).complete_since

    def _record(self, result: Result) -> None:
        now, ended = int(result.now), result.ended
        try:
            self._archive.write([], now, _is_watched(result))
            if self._lost_until:
                self._archive.note_loss(self._lost_until)
            for start in range(0, len(ended), RECORDS_AT_ONCE):
                records = [self._record_of(result, each) for each in ended[start : start + RECORDS_AT_ONCE]]
                for record in self._archive.write(list(filter(None, records)), now, False):
                    if record.seen or record.ended >= self._unlogged_since:
                        _log(record)
                self._progress = time.monotonic()
        except Exception:
            log.exception("the history could not be written")
            self._lose(len(ended), now)
        self._progress = time.monotonic()

    def _record_of(self, result: Result, ended: EndedJob) -> Record | None:
        job = ended.job
        if not ended.seen and self._archive.has(id_of(job)):
            return None
        with result.of_kind(job.kind).jobs.problems.describing(job.name, job.namespace):
            return record_of(result, ended)
        self._lose(1, ended.at)
        return None

    def _lose(self, count: int, until: float) -> None:
        if count:
            self._lost, self._lost_until = self._lost + count, max(self._lost_until, int(until) + 1)


def _is_watched(result: Result) -> bool:
    return all(each.jobs.up_or_absent or each.jobs.declined for each in result.schedulers)


def _log(record: Record) -> None:
    failure = record.failure or StoredFailure("", "")
    fields = {
        "kind": record.kind,
        "namespace": record.namespace,
        "name": record.name,
        "uid": record.uid,
        "owner": record.owner and "/".join(record.owner),
        "cluster_queue": record.cluster_queue,
        "outcome": record.outcome,
        "ended": format_time(record.ended),
        "waited_seconds": record.waited_seconds,
        "ran_seconds": record.ran_seconds,
        "gpu_hours": record.gpu_hours,
        "evictions": sum(record.evictions.values()),
        "nodes": ",".join(record.nodes),
        **{name: getattr(failure, name) for name in StoredFailure.__struct_fields__ if name != "at"},
        "summary": _plain(restored(record.summary)),
        "timeline": " ".join(_plain(restored(step.summary)) for step in record.timeline),
    }
    log.info("job ended", **{name: value for name, value in fields.items() if value not in (None, "")})


def _plain(sentence: str) -> str:
    return render(sentence, lambda _, text: text)
