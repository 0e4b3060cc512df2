"""Edits of a cohort's quota, with more pending Workloads than can be judged again at once."""

import pytest

from tests.support.kueue import cluster_queue, cohort, load, local_queue, rows_of, workload
from tests.support.timed import timed

COUNT = 10
OBJECTS = [
    *(local_queue(), cluster_queue(cohortName="all"), cohort("all", gpus=1)),
    *(workload(f"w{n}", gpus=8) for n in range(COUNT)),
]


@pytest.fixture(autouse=True)
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(quota_changes, "OBJECTS_PER_STEP", 1)
    monkeypatch.setattr(quota_changes, "SECONDS_AT_A_TIME", -1)


def too_large(kueue):
    return sum(row["cause"] == "request_exceeds_capacity" for row in rows_of(kueue).values())


def test_the_daemon_answers_meanwhile_and_ends_up_right():
    with timed(OBJECTS) as rig:
        kueue = rig.exporter.schedulers[0]
        assert too_large(kueue) == COUNT
        rig.apply(cohort("all", gpus=100))
        assert too_large(kueue) == too_large(kueue) == COUNT - 1
        # Back and forth while the first edit is still being followed.
        for gpus, expected in ((1, COUNT), (100, 0)):
            rig.apply(cohort("all", gpus=gpus))
            for _ in range(2 * COUNT):
                rig.wait(1)
            assert too_large(kueue) == expected


def test_a_command_sees_the_whole_change_at_once():
    kueue, cluster = load(OBJECTS)
    assert too_large(kueue) == COUNT
    cluster.apply("MODIFIED", cohort("all", gpus=100))
    assert too_large(kueue) == 0


def test_a_workload_judged_by_a_quota_that_came_and_went_is_judged_again():
    kueue, cluster = load(OBJECTS)
    assert too_large(kueue) == COUNT
    for item in (cohort("all", gpus=100), workload("new", gpus=8), cohort("all", gpus=1)):
        cluster.apply("MODIFIED", item)
    assert too_large(kueue) == COUNT + 1


def test_catching_up_ends_though_an_edit_arrives_at_every_step(monkeypatch):
    monkeypatch.setattr(backlog, "OBJECTS_PER_STEP", 1)
    kueue, cluster = load(OBJECTS)
    for step, _ in enumerate(kueue.catch_up()):
        cluster.apply("MODIFIED", cohort("all", gpus=2 + step))
        assert step < 10 * COUNT
    assert step
