"""Edits of a cohort's quota, which change no Workload."""

from tests.support.kueue import cluster_queue, cohort, load, local_queue, rows_of, workload

COUNT = 10
OBJECTS = [
    *(local_queue(), cluster_queue(cohortName="all"), cohort("all", gpus=1)),
    *(workload(f"w{n}", gpus=8) for n in range(COUNT)),
]


def too_large(exporter):
    return sum(row["cause"] == "request_exceeds_capacity" for row in rows_of(exporter).values())


def test_every_pending_workload_follows_an_edit():
    exporter, cluster = load(OBJECTS)
    assert too_large(exporter) == COUNT
    cluster.apply("MODIFIED", cohort("all", gpus=100))
    assert too_large(exporter) == 0


def test_a_workload_judged_by_a_quota_that_came_and_went_is_judged_again():
    exporter, cluster = load(OBJECTS)
    assert too_large(exporter) == COUNT
    for item in (cohort("all", gpus=100), workload("new", gpus=8), cohort("all", gpus=1)):
        cluster.apply("MODIFIED", item)
    assert too_large(exporter) == COUNT + 1
