"""When the daemon's loop evaluates, and what it shows when it cannot."""

import asyncio
import threading

import pytest

from kueue_exporter.engine import exporter as loop
from tests.support.kueue import SHORT, cluster_queue, condition, local_queue, pending, workload
from tests.support.replay import last_scrape_of
from tests.support.timed import timed

ALIVE = "troubles_last_review_timestamp_seconds"


@pytest.fixture
def rig():
    with timed([local_queue(), cluster_queue(), workload("w", pending(SHORT))]) as rig:
        yield rig


async def run(rig, seconds, cost=0.5):
    """As the daemon does, where each evaluation takes `cost`. Returns the seconds at which one began."""
    began, others = [], asyncio.all_tasks()
    for second in range(1, seconds + 1):
        rig.now += 1
        rig.exporter.cost = cost
        await rig.exporter.keep_up()
        if running := asyncio.all_tasks() - others:
            began.append(second)
            await asyncio.wait(running)
    return began


def silent_for(rig):
    return rig.now - last_scrape_of(rig.exporter).value(ALIVE)


@pytest.mark.parametrize(("cost", "rest"), [(0.02, 1), (1, 8), (5, 25), (10, 40)])
async def test_a_change_shows_after_a_rest_that_grows_with_the_cost(rig, cost, rest):
    await run(rig, 1, cost)
    rig.apply(workload("new"))
    assert await run(rig, rest, cost) == [rest]
    assert rig.exporter.result.kueue.get("new", "ml")


@pytest.mark.parametrize(("event", "rest"), [("MODIFIED", 8), ("DELETED", 4)])
async def test_a_finished_job_that_goes_before_it_is_recorded_shortens_one_rest(rig, event, rest):
    await run(rig, 1, 1)
    done = workload("w", condition("Finished", True, "Succeeded"))
    rig.apply(done)
    rig.apply(done, event=event)
    assert await run(rig, rest, 1) == [rest]
    assert [each.job.name for each in rig.exporter.result.ended] == ["w"]
    rig.apply(workload("new"))
    assert await run(rig, 8, 1) == [8]


@pytest.mark.parametrize(("jobs_for_a_second", "rest"), [(0.25, 4), (0.001, 25)])
async def test_the_rest_grows_with_the_jobs_up_to_a_limit(rig, monkeypatch, jobs_for_a_second, rest):
    monkeypatch.setattr(loop, "_JOBS_FOR_A_SECOND_OF_REST", jobs_for_a_second)
    await run(rig, 1, 0.1)
    rig.apply(workload("new"))
    assert await run(rig, rest, 0.1) == [rest]


@pytest.mark.parametrize(("cost", "began"), [(0.5, [1, 51, 101]), (10, [1, 121]), (40, [1, 161])])
async def test_with_no_change_it_evaluates_seldom_and_still_shows_that_it_lives(rig, cost, began):
    found = []
    for start in range(0, began[-1], 10):
        found += [start + second for second in await run(rig, 10, cost)]
        assert silent_for(rig) == 0
    assert (found, rig.exporter.result.now) == (began, rig.now - 9)


async def test_failing_evaluations_stop_the_timestamp_and_are_logged_once(rig, monkeypatch, caplog):
    await run(rig, 1)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "evaluate", lambda *_: 1 / 0)
        rig.apply(workload("w"), event="DELETED")
        first, *again = await run(rig, 120)
    assert again and silent_for(rig) > 120 - first
    assert [record.msg["event"] for record in caplog.records] == ["an evaluation failed"]
    await run(rig, 60)
    assert silent_for(rig) == 0
    assert last_scrape_of(rig.exporter).total("resource_seconds_total") == 1, "none for a job that was gone"


async def test_an_evaluation_that_hangs_stops_the_timestamp_and_not_the_readers(rig, monkeypatch):
    await run(rig, 1)
    sound, release, result = loop.evaluate, threading.Event(), rig.exporter.result
    monkeypatch.setattr(loop, "evaluate", lambda *inputs: release.wait(30) and sound(*inputs))
    others, rig.exporter.cost = asyncio.all_tasks(), 0.5
    for _ in range(6):
        rig.now += 50
        await rig.exporter.keep_up()
    assert (silent_for(rig), await rig.exporter.latest()) == (300, result)
    [hung] = asyncio.all_tasks() - others
    release.set()
    await hung
    assert silent_for(rig) == 0
