"""A bug that one object meets costs only that object. Nothing but a stub makes a bug on demand."""

import asyncio
import pkgutil

import pytest

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.findings import UNEXPLAINED
from kueue_exporter.model.settings import Settings
from tests.alerts import states
from tests.support.kueue import KINDS, cluster_queue, local_queue, workload
from tests.support.replay import feed, scrape_of

KUEUE = "kueue_exporter.schedulers.kueue"
QUEUES = [cluster_queue("gpu"), local_queue("gpu", "ml", "gpu")]


def too_big(name):
    conditions, parts = states.too_big(0)
    return workload(name, *conditions, namespace="ml", queue="gpu", **parts)


@pytest.fixture
def bug_in(monkeypatch, caplog):
    """Makes a function raise for the object that is named odd."""
    caplog.set_level("WARNING", "kueue_exporter")

    def plant(path):
        sound = pkgutil.resolve_name(path)

        def buggy(*arguments):
            if any(getattr(getattr(each, "metadata", each), "name", "") == "odd" for each in arguments):
                raise KeyError("a bug")
            return sound(*arguments)

        monkeypatch.setattr(path, buggy)

    return plant


def look(exporter, caplog):
    """The summaries by name, once the scrape and the log have shown one bug and no outage."""
    for _ in range(2):
        asyncio.run(exporter.catch_up())
        exporter.incidents()
        view = exporter.view()
        rows = prepare_rows(view, list(view.store.records()), with_holders=True)()
    scrape = scrape_of(exporter)
    assert set(scrape.by("source_up", "resource").values()) == {1}
    assert scrape.total("source_objects_skipped_total") == 1
    assert scrape.total("workloads") == len(rows)
    assert [record.msg["name"] for record in caplog.records] == ["odd"]
    return {row.name: row.summary for row in rows}


@pytest.mark.parametrize(
    "path", ["scheduler.read_workload", "queues.backlog.cause_of", "unqueued.UnqueuedJobs.replace"]
)
def test_one_that_cannot_be_classified_is_left_out(path, bug_in, caplog):
    bug_in(f"{KUEUE}.{path}")
    exporter = Exporter(Settings())
    feed(exporter, [*QUEUES, too_big("odd"), too_big("sound")], KINDS)
    assert look(exporter, caplog).keys() == {"sound"}


@pytest.mark.parametrize(
    "event",
    [("DELETED", QUEUES[1]), ("MODIFIED", too_big("odd"))],
    ids=["joined with a changed queue", "changed itself"],
)
def test_one_that_cannot_be_judged_again_is_left_out_until_it_can(event, bug_in, caplog, monkeypatch):
    exporter = Exporter(Settings())
    cluster = feed(exporter, [*QUEUES, too_big("odd"), too_big("sound")], KINDS)
    asyncio.run(exporter.catch_up())
    bug_in(f"{KUEUE}.queues.backlog.cause_of")
    cluster.apply(*event)
    assert look(exporter, caplog).keys() == {"sound"}
    monkeypatch.undo()
    cluster.relist(exporter.view().store)
    assert look(exporter, caplog).keys() == {"odd", "sound"}


def test_one_whose_deletion_fails_is_gone_all_the_same(bug_in, caplog):
    exporter = Exporter(Settings())
    cluster = feed(exporter, [*QUEUES, too_big("odd"), too_big("sound")], KINDS)
    bug_in(f"{KUEUE}.unqueued.UnqueuedJobs.replace")
    cluster.apply("DELETED", too_big("odd"))
    assert look(exporter, caplog).keys() == {"sound"}
    assert exporter.view().store.complete


@pytest.mark.parametrize(
    ("path", "explained"),
    [
        (f"{KUEUE}.summary.explain", False),
        (f"{KUEUE}.view.WorkloadView.outlook", True),
        ("kueue_exporter.core.job_clocks.clocks_of", True),
    ],
)
def test_one_that_cannot_be_described_stays(path, explained, bug_in, caplog):
    bug_in(path)
    exporter = Exporter(Settings())
    feed(exporter, [*QUEUES, too_big("odd"), too_big("sound")], KINDS)
    summaries = look(exporter, caplog)
    assert UNEXPLAINED.summary not in summaries["sound"]
    assert (UNEXPLAINED.summary not in summaries["odd"]) == explained
