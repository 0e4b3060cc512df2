"""The history: what endings cost a scrape, and a tenant's page among many records."""

import json
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

import msgspec

from benchmarks.scenarios import Figures
from benchmarks.subjects import PATIENCE, Exporter, Feed
from kueue_exporter.history.database import Database, Limits
from kueue_exporter.history.record import Record, StoredStep
from tests.support.programs import eventually

PAGES = {
    "a tenant's page, ms": "/history?namespace=tenant-0",
    "500 rows of JSON, ms": "/api/v1/history?namespace=tenant-0",
    "its page of a rare outcome, ms": "/history?namespace=tenant-0&outcome=unknown",
    "its page of one node, ms": "/history?namespace=tenant-0&node=node-8",
    "its most GPU-hours, ms": "/api/v1/history?namespace=tenant-0&sort=gpu_hours&limit=20",
    "one of its jobs that is gone, ms": "/api/v1/explain?namespace=tenant-0&name=job-4",
}
CEILINGS: Figures = dict.fromkeys(PAGES, 200)
_WORKLOADS, _SECONDS = 10_000, 15
# Every other one is a deletion, and some of those are of jobs that had finished.
_EVENTS_A_SECOND = 260


def measure(folder: Path, records: int) -> Figures:
    path = folder / "history.db"
    _fill(path, records)
    flags = f"--history.path={path}", "--history.max-size=10Gi"
    with Feed(folder, _WORKLOADS) as feed, Exporter(folder, feed.kubeconfig, *flags) as subject:
        started = time.perf_counter()
        eventually(lambda: subject.get(PAGES["500 rows of JSON, ms"]).json()["jobs"], PATIENCE, 1)
        figures = {"checking the file at the start, s": time.perf_counter() - started}
        subject.cpu_at_rest(lambda: True)
        for title, page in PAGES.items():
            assert "job-" in subject.get(page).text or "outcome" in page
            figures[title] = statistics.median(subject.seconds_to_get(page) for _ in range(5)) * 1000
        figures |= _scrapes(subject, feed, "with changes", churn=False)
        figures |= _scrapes(subject, feed, "with endings", churn=True)
        subject.cpu_at_rest(lambda: True)
        ended = sum(json.loads(line)["event"] == "job ended" for line in subject.log.splitlines())
        assert "\nkueue_exporter_history_records_lost_total 0" in subject.get("/metrics").text
        return figures | {
            "endings recorded a second": ended / _SECONDS,
            "file, MiB": path.stat().st_size / 2**20,
        }


def _scrapes(subject: Exporter, feed: Feed, title: str, churn: bool) -> Figures:
    seconds, start, cpu = [], time.monotonic(), subject.cpu_seconds()
    for second in range(1, _SECONDS + 1):
        feed.order(events=_EVENTS_A_SECOND, churn=churn)
        seconds.append(subject.seconds_to_get("/metrics"))
        time.sleep(max(start + second - time.monotonic(), 0))
    return {
        f"median scrape {title}, ms": statistics.median(seconds) * 1000,
        f"slowest scrape {title}, ms": max(seconds) * 1000,
        f"CPU {title}, % of a core": (subject.cpu_seconds() - cpu) / (time.monotonic() - start) * 100,
    }


def _fill(path: Path, records: int) -> None:
    """One tenant has a quarter of them, and 99 others the rest. They span 20 days."""
    Database(path, Limits()).close()
    now = int(time.time())
    steps = tuple(
        StoredStep(now, step, ("Waited 2m for nvidia.com/gpu quota.",))
        for step in ("queued", "waiting", "admitted", "running", "ended")
    )
    sample = Record(
        "Workload", "@S", "@N", "@N", now, 1, "succeeded", ("Finished: succeeded.",), timeline=steps
    )
    text = msgspec.json.encode(sample).decode()
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        sql.execute(
            """WITH RECURSIVE
                numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :records),
                made AS (SELECT n, 'tenant-' || iif(n % 4, 1 + n % 99, 0) AS namespace,
                    :now - 20 * 86400 * (:records - n) / :records AS ended FROM numbers)
            INSERT INTO jobs SELECT n * :stride, namespace, ended, 'succeeded', n % 997, 0,
                replace(replace(replace(:text, '@S', namespace), '@N', 'job-' || n),
                    '"ended":1,', '"ended":' || ended || ',')
            FROM made""",
            {"records": records, "now": now, "text": text, "stride": (stride := 2**62 // records)},
        )
        for tag in ("'name:job-' || (id / :stride)", "'node:node-' || (id / :stride % 200)"):
            columns = f"id, {tag}, namespace, ended, outcome, gpu_hours"
            sql.execute(f"INSERT INTO tags SELECT {columns} FROM jobs", {"stride": stride})
        sql.commit()
