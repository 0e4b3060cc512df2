"""Records in one SQLite database, bounded by age and by size. Only one thread may use it at a time."""

import heapq
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec

from kueue_exporter.history.record import FORMAT_VERSION, Record

# "KUEX", which tells our files from other programs'.
_APPLICATION_ID = 0x4B554558
_IDLE_HOURS = "iif(json_valid(record), json_extract(record, '$.idle_gpu_hours'), NULL)"
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, ended INTEGER NOT NULL, outcome TEXT NOT NULL,
    gpu_hours REAL NOT NULL, richness INTEGER NOT NULL, record TEXT NOT NULL
);
CREATE INDEX jobs_by_end ON jobs (ended, id, outcome, gpu_hours);
CREATE INDEX jobs_by_namespace ON jobs (namespace, ended, id, outcome, gpu_hours);
CREATE INDEX jobs_by_idle_hours ON jobs (ended, id, namespace, outcome, {_IDLE_HOURS})
    WHERE {_IDLE_HOURS} > 0;
CREATE TABLE tags (
    id INTEGER REFERENCES jobs ON DELETE CASCADE, tag TEXT, namespace TEXT NOT NULL, ended INTEGER NOT NULL,
    outcome TEXT NOT NULL, gpu_hours REAL NOT NULL, PRIMARY KEY (id, tag)
) WITHOUT ROWID;
CREATE INDEX tags_by_end ON tags (tag, ended, id, namespace, outcome, gpu_hours);
CREATE TABLE namespaces (
    namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL, complete_since INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TRIGGER added AFTER INSERT ON jobs BEGIN
    INSERT INTO namespaces (namespace, bytes) VALUES (new.namespace, length(new.record))
    ON CONFLICT (namespace) DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER removed AFTER DELETE ON jobs BEGIN
    UPDATE namespaces SET bytes = bytes - length(old.record) WHERE namespace = old.namespace;
END;
CREATE TABLE coverage (complete_since INTEGER NOT NULL, watched_until INTEGER NOT NULL);
COMMIT;
"""
_WAIT_FOR_A_LOCK_SECONDS = 0.5
# A process that watches says so more often than this.
_LONGEST_GAP_SECONDS = 300
_EXPIRED_AT_ONCE, _PUSHED_OUT_AT_ONCE = 2000, 10
_DECODER = msgspec.json.Decoder(Record)
SORTS = {"ended": "ended", "gpu_hours": "gpu_hours", "idle_gpu_hours": _IDLE_HOURS}


class Unusable(Exception):
    """The file is not one that this release may write."""


@dataclass(frozen=True)
class Limits:
    retention: float = 30 * 86400
    max_size: int = 512 * 2**20


@dataclass(frozen=True)
class Query:
    # None stands for all.
    namespaces: Collection[str] | None = None
    since: int = 0
    outcome: str = ""
    # One of these two at most. The name may be a job's, or that of a relative.
    node: str = ""
    name: str = ""
    # A page goes on after this end and id.
    before: tuple[int, int] | None = None
    # The largest comes first. By idle hours, only the jobs that have some are found.
    sort: str = "ended"
    limit: int = 100

    def order(self, record: Record) -> tuple[float, int]:
        return getattr(record, self.sort) or 0, record.id


class Database:
    def __init__(self, path: Path | None, limits: Limits) -> None:
        """Without a path it is in memory. Nothing is written to a file until it has been found sound."""
        self._limits = limits
        target = path.absolute() if path else ":memory:"
        self._sql = sqlite3.connect(target, _WAIT_FOR_A_LOCK_SECONDS, check_same_thread=False)
        try:
            self._check()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def _check(self) -> None:
        application, version = self._one("PRAGMA application_id"), self._one("PRAGMA user_version")
        if application == _APPLICATION_ID and version <= FORMAT_VERSION:
            if self._sql.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise Unusable("it is corrupt")
        elif version > FORMAT_VERSION and application in (0, _APPLICATION_ID):
            raise Unusable(f"a newer release wrote it, in format {version}; this one reads {FORMAT_VERSION}")
        elif application or version or self._one("SELECT count(*) FROM sqlite_master"):
            raise Unusable("it is another program's database")
        else:
            self._sql.executescript(_SCHEMA)
        self._sql.execute("PRAGMA foreign_keys = ON")

    @property
    def size(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return pages * self._one("PRAGMA page_size")

    # Writing.

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._sql:
            yield

    def add(self, record: Record, now: int) -> bool:
        """Whether it was new. One that has been pushed out does not come back."""
        key, namespace = record.id, record.namespace
        known = self._sql.execute("SELECT richness, ended FROM jobs WHERE id = ?", [key]).fetchone()
        pushed_out = self._one("SELECT complete_since FROM namespaces WHERE namespace = ?", namespace)
        if record.ended < now - self._limits.retention or (record.ended < pushed_out and not record.seen):
            return False
        if known:
            if (record.richness, record.ended) <= known:
                return False
            self._sql.execute("DELETE FROM jobs WHERE id = ?", [key])
        columns = namespace, record.ended, record.outcome, record.gpu_hours
        text = msgspec.json.encode(record).decode()
        self._sql.execute("INSERT INTO jobs VALUES (?,?,?,?,?,?,?)", (key, *columns, record.richness, text))
        names = {record.name, *(name for _, name in filter(None, (record.owner, *record.relatives)))}
        tags = chain((f"name:{name}" for name in names), (f"node:{node}" for node in set(record.nodes)))
        self._sql.executemany("INSERT INTO tags VALUES (?,?,?,?,?,?)", ((key, tag, *columns) for tag in tags))
        return not known

    def prune(self, now: int) -> None:
        """Past the size, the namespace that takes most room loses its oldest."""
        oldest = int(now - self._limits.retention)
        expired = "SELECT id FROM jobs WHERE ended < ? LIMIT ?"
        if self._sql.execute(
            f"DELETE FROM jobs WHERE id IN ({expired})", (oldest, _EXPIRED_AT_ONCE)
        ).rowcount:
            self._sql.execute("DELETE FROM namespaces WHERE bytes = 0 AND complete_since < ?", [oldest])
            # A longer retention does not bring them back.
            self.note_loss(oldest)
        while self.size > self._limits.max_size:
            largest = "SELECT namespace FROM namespaces WHERE bytes > 0 ORDER BY bytes DESC LIMIT 1"
            if (found := self._sql.execute(largest).fetchone()) is None:
                break
            first = "SELECT id, ended FROM jobs WHERE namespace = ? ORDER BY ended LIMIT ?"
            rows = self._sql.execute(first, (*found, _PUSHED_OUT_AT_ONCE)).fetchall()
            rows = rows[: len(rows) // 2 + 1]
            self._sql.executemany("DELETE FROM jobs WHERE id = ?", (row[:1] for row in rows))
            self._sql.execute(
                "UPDATE namespaces SET complete_since = max(complete_since, ?) WHERE namespace = ?",
                (rows[-1][1] + 1, *found),
            )

    def note_watched(self, since: int, until: int) -> None:
        """The jobs have been watched for all of this time."""
        known = self._sql.execute("SELECT complete_since, watched_until FROM coverage").fetchone()
        complete = known[0] if known and since - known[1] <= _LONGEST_GAP_SECONDS else since
        self._sql.execute(
            "REPLACE INTO coverage (rowid, complete_since, watched_until) VALUES (1,?,?)", (complete, until)
        )

    def note_loss(self, until: int) -> None:
        self._sql.execute("UPDATE coverage SET complete_since = max(complete_since, ?)", [until])

    def remove(self, records: Iterable[Record]) -> None:
        self._sql.executemany("DELETE FROM jobs WHERE id = ?", ([record.id] for record in records))

    # Reading.

    def has(self, key: int) -> bool:
        return bool(self._one("SELECT 1 FROM jobs WHERE id = ?", key))

    def coverage(self) -> tuple[int, ...] | None:
        """Since and until when the jobs have been watched, and until when some were pushed out."""
        watched = self._sql.execute("SELECT complete_since, watched_until FROM coverage").fetchone()
        return (*watched, self._one("SELECT max(complete_since) FROM namespaces")) if watched else None

    def complete_since(self, namespaces: Collection[str] | None) -> int:
        """0 until the jobs have been watched."""
        losses = self._sql.execute("SELECT namespace, complete_since FROM namespaces WHERE complete_since")
        own = (since for namespace, since in losses if namespaces is None or namespace in namespaces)
        return max((self._one("SELECT complete_since FROM coverage"), *own))

    def find(self, query: Query) -> list[Record]:
        """The order and the filters are read from an index alone, so only the page's records are."""
        tag = f"node:{query.node}" if query.node else query.name and f"name:{query.name}"
        terms: dict[str, tuple[object, ...]] = {"ended >= ?": (query.since,)}
        if query.outcome:
            terms["outcome = ?"] = (query.outcome,)
        if query.before:
            terms["(ended, id) < (?, ?)"] = query.before
        scopes: list[dict[str, tuple[object, ...]]] = [{}]
        if tag:
            terms["tag = ?"] = (tag,)
            if query.namespaces is not None:
                scopes = [{f"namespace IN ({','.join('?' * len(query.namespaces))})": (*query.namespaces,)}]
        elif query.namespaces is not None:
            scopes = [{"namespace = ?": (namespace,)} for namespace in query.namespaces]
        by, table = SORTS[query.sort], "tags" if tag else "jobs"
        if by == _IDLE_HOURS:
            by = f"(SELECT {by} FROM jobs WHERE jobs.id = tags.id)" if tag else by
            terms[f"{by} > 0"] = ()
        order = f"ORDER BY {by} DESC, id DESC"
        found = (
            self._sql.execute(
                f"SELECT {by}, id FROM {table} WHERE {' AND '.join(each)} {order} LIMIT ?",
                (*chain.from_iterable(each.values()), query.limit),
            )
            for each in (terms | scope for scope in scopes)
        )
        page = heapq.nlargest(query.limit, chain.from_iterable(found))
        texts = (self._sql.execute("SELECT record FROM jobs WHERE id = ?", [key]) for _, key in page)
        try:
            return [_DECODER.decode(text) for each in texts for (text,) in each]
        except (msgspec.DecodeError, TypeError):
            raise Unusable("it holds a corrupt record") from None

    def _one(self, statement: str, *values: object) -> int:
        row = self._sql.execute(statement, values).fetchone()
        return int(row[0] or 0) if row else 0
