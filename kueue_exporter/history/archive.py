"""The history's file, and the memory that stands in for it while it cannot be written."""

import heapq
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kueue_exporter.base.logs import get_logger
from kueue_exporter.history.database import Database, Limits, Query, Unusable
from kueue_exporter.history.record import Record

log = get_logger(__name__)
MOST_BYTES_IN_MEMORY = 32 * 2**20
RECORDS_AT_ONCE = 500
# So that a reader gets an answer even from a disk that hangs.
_WAIT_FOR_THE_FILE_SECONDS = 3


class Found(NamedTuple):
    records: list[Record]
    complete_since: int
    problem: str | None


class Archive:
    """One thread writes, and any may read. No fault of the file's is raised."""

    def __init__(self, path: Path | None, limits: Limits, most_in_memory: int = MOST_BYTES_IN_MEMORY) -> None:
        self._path, self._limits = path, limits
        self._memory = Database(None, replace(limits, max_size=min(limits.max_size, most_in_memory)))
        self._file: Database | None = None
        self._memory_lock, self._file_lock = threading.Lock(), threading.Lock()
        # The file is left alone from then on.
        self._given_up = False
        self.problem: str | None = None
        self.size = 0

    def write(self, records: Sequence[Record], now: int, watched: bool) -> list[Record]:
        """Returns those that were new. `watched` says that no ending has been missed up to now."""
        with self._memory_lock, self._memory.transaction():
            if watched:
                self._memory.note_watched(now, now)
        if self._path and not self._given_up:
            with self._file_lock, self._noting_faults():
                file = self._file = self._file or Database(self._path, self._limits)
                self._move_to(file, now)
                new = self._add(file, records, now)
                if self.problem:
                    log.info("the history's file can be written again", path=str(self._path))
                self.problem = None
                return new
        with self._memory_lock:
            return self._add(self._memory, records, now)

    def note_loss(self, until: int) -> None:
        with self._memory_lock, self._memory.transaction():
            self._memory.note_loss(until)
        if self._file and not self._given_up:
            with self._file_lock, self._noting_faults(), self._file.transaction():
                self._file.note_loss(until)

    def has(self, key: int) -> bool:
        """In the file, as far as that can be told."""
        if self._file and not self.problem:
            with self._file_lock, self._noting_faults():
                return self._file.has(key)
        return False

    def find(self, query: Query, now: int) -> Found:
        oldest = max(int(now - self._limits.retention), 0)
        query = replace(query, since=max(query.since, oldest))
        with self._memory_lock:
            records, since = self._memory.find(query), self._memory.complete_since(query.namespaces) or now
        problem = None
        if self._path and self._file_lock.acquire(timeout=_WAIT_FOR_THE_FILE_SECONDS):
            try:
                with self._noting_faults():
                    if self._file and not self._given_up:
                        records += self._file.find(query)
                        lost = self._memory_losses(query) if self.problem else 0
                        since = max(self._file.complete_since(query.namespaces) or since, lost)
            finally:
                self._file_lock.release()
        elif self._path:
            problem = "The history's file is busy, so its jobs are missing here. Try again."
        richest = {record.id: record for record in sorted(records, key=lambda record: record.richness)}
        page = heapq.nlargest(query.limit, richest.values(), key=query.order)
        return Found(page, max(since, oldest), problem or self.problem)

    def _memory_losses(self, query: Query) -> int:
        with self._memory_lock:
            since = self._memory.complete_since(query.namespaces)
            return since if since > self._memory.complete_since(()) else 0

    def _add(self, database: Database, records: Sequence[Record], now: int) -> list[Record]:
        with database.transaction():
            new = [record for record in records if database.add(record, now)]
            database.prune(now)
        self.size = database.size
        return new

    def _move_to(self, file: Database, now: int) -> None:
        """Whatever came while the file could not be written. The memory is not locked while the disk is."""
        while True:
            with self._memory_lock:
                waiting = self._memory.find(Query(limit=RECORDS_AT_ONCE))
                coverage = self._memory.coverage()
            with file.transaction():
                if coverage:
                    file.note_watched(*coverage[:2])
                    file.note_loss(coverage[2])
            if not waiting:
                return
            self._add(file, waiting, now)
            with self._memory_lock, self._memory.transaction():
                self._memory.remove(waiting)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, Unusable) as error:
            # A lock or a full disk may pass. Writing to a damaged file could lose what is left of it.
            self._given_up = not isinstance(error, sqlite3.OperationalError)
            problem = f"The history's file cannot be used: {error}. " + (
                "It is left as it is. New jobs are kept in memory; move the file away and restart."
                if self._given_up
                else "New jobs are kept in memory until it can."
            )
            if problem != self.problem:
                log.error("the history's file cannot be used", path=str(self._path), error=str(error))
            self.problem = problem
