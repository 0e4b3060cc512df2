import shutil
import sqlite3
from contextlib import closing

import pytest

from kueue_exporter.history.archive import Archive
from kueue_exporter.history.database import Limits, Query
from kueue_exporter.history.record import FORMAT_VERSION, StoredFailure
from kueue_exporter.present.history import ended_row
from tests.history.records import record
from tests.support.kueue import T0
from tests.support.programs import DATA


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.db"


def names(archive, now=T0, **query):
    return [each.name for each in archive.find(Query(**{"limit": 10_000} | query), now).records]


def written(path, *records, now=T0, **limits):
    archive = Archive(path, Limits(**limits))
    archive.write(records, now, watched=True)
    return archive


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_sample_of_every_format_opens_whole(path, version):
    shutil.copy(DATA / f"history/format-{version}.db", path)
    archive = written(path, record("new", ended=T0 + 900), now=T0 + 900)
    assert (archive.problem, names(archive)) == (None, ["new", "job-train-1"])
    [old] = archive.find(Query(["ml"], name="train"), T0).records
    row = ended_row(old)
    assert (row.failure.reason, row.failure.exit_code, row.nodes) == ("out_of_memory", 137, ("gpu-1",))
    assert (row.waited_seconds, row.ran_seconds, row.gpu_hours, row.evictions) == (
        200,
        600,
        0.3333,
        {"Preempted": 1},
    )
    assert row.summary == "Pod ml/train-x failed in queue other. It says: no room."
    assert [step.summary for step in row.timeline] == ["Preempted by other/urgent."]
    assert names(archive, node="gpu-1") == ["job-train-1"]


def test_a_restart_neither_repeats_a_record_nor_makes_it_poorer(path):
    rich = record("a", outcome="failed", failure=StoredFailure("out_of_memory", "job", "a-0"))
    poor = record("a", outcome="failed", failure=StoredFailure("unknown", "unknown"), seen=False)
    written(path, poor, rich)
    again = Archive(path, Limits())
    assert again.write([poor, rich, record("b")], T0, True) == [record("b")]
    assert again.find(Query(name="a"), T0).records == [rich]


@pytest.mark.parametrize(("gap", "since"), [(60, T0), (3600, T0 + 3600)])
def test_a_long_gap_ends_what_is_complete(path, gap, since):
    written(path, record("a"))
    found = written(path, now=T0 + gap).find(Query(), T0 + gap)
    assert (found.complete_since, len(found.records)) == (since, 1)


def test_old_records_expire(path):
    archive = written(path, record("old"), record("recent", ended=T0 + 50), retention=100)
    archive.write([record("old")], T0 + 120, True)
    assert archive.find(Query(), T0 + 120).complete_since == T0 + 20
    assert names(written(path)) == ["recent"]


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_flood_pushes_out_only_its_own(path, on_disk):
    quiet = [record(f"quiet-{i}", "quiet", T0 + i) for i in range(20)]
    archive = written(path if on_disk else None, *quiet, max_size=200_000)
    for batch in range(10):
        archive.write(
            [record(f"f-{batch}-{i}", "flood", T0 + 100 + batch * 100 + i) for i in range(100)], T0, True
        )
    assert archive.size <= 200_000
    assert not on_disk or path.stat().st_size <= 200_000
    ours, theirs = (archive.find(Query([name], limit=1000), T0) for name in ("quiet", "flood"))
    assert (len(ours.records), ours.complete_since) == (20, T0)
    assert (theirs.records[0].name, theirs.complete_since) == ("f-9-99", theirs.records[-1].ended)
    assert archive.write([record("f-0-0", "flood", T0 + 100, seen=False)], T0, True) == []


def test_filters_and_orders():
    archive = written(
        None,
        record("a", ended=T0 + 1, nodes=("n1",), gpu_hours=9),
        record("b", ended=T0 + 2, nodes=("n1", "n2"), outcome="failed"),
        record("c", "other", T0 + 3, nodes=("n1",), gpu_hours=3),
    )
    assert names(archive) == names(archive, namespaces=["ml", "other"]) == ["c", "b", "a"]
    assert names(archive, namespaces=["ml"], node="n1") == ["b", "a"]
    assert names(archive, namespaces=[]) == names(archive, namespaces=[], node="n1") == []
    assert names(archive, outcome="failed") == names(archive, node="n2") == ["b"]
    assert names(archive, since=T0 + 3) == ["c"]
    assert names(archive, sort="gpu_hours", limit=2) == ["a", "c"]


def _run(path, statement):
    with closing(sqlite3.connect(path)) as other:
        other.executescript(statement)


def _scribble(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xa5" * 8192 + data[16384:])


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a database"),
        (_scribble, "corrupt|malformed"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "corrupt|malformed"),
        (lambda path: _run(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), "a newer release"),
        (lambda path: _run(path, "PRAGMA application_id = 7"), "another program"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_as_it_is(path, spoil, said):
    written(path, record("a"))
    spoil(path)
    before = path.read_bytes()
    archive = written(path, record("b", ended=T0 + 5), now=T0 + 5)
    found = archive.find(Query(), T0 + 9)
    assert any(words in found.problem for words in said.split("|"))
    assert (names(archive), found.complete_since, path.read_bytes()) == (["b"], T0 + 5, before)


def test_what_ends_while_the_file_is_locked_is_written_later(path):
    archive = written(path, record("a"))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert archive.write([record("b", ended=T0 + 1)], T0 + 1, True)
        assert ("locked" in archive.problem, names(archive)) == (True, ["b", "a"])
    archive.write([], T0 + 2, True)
    assert (archive.problem, archive.find(Query(), T0 + 2).complete_since) == (None, T0)
    assert names(written(path)) == ["b", "a"]


def test_a_full_disk_loses_nothing(path):
    archive = written(path, record("a"))
    archive._file._sql.execute("PRAGMA max_page_count = 1")
    archive.write([record(f"b-{i}") for i in range(50)], T0, True)
    assert ("full" in archive.problem, len(names(archive))) == (True, 51)
    archive._file._sql.execute("PRAGMA max_page_count = 1000")
    archive.write([], T0, True)
    assert (archive.problem, len(names(written(path)))) == (None, 51)
