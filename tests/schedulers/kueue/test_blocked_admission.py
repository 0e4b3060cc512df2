"""With waitForPodsReady.blockAdmission, Kueue's scheduler stops until every admitted job is ready."""

import pytest

from tests.support.kueue import condition, pending
from tests.support.waiting import HOUR, answers, finished, running, team, waiting

NEXT = waiting(
    "next", "a", 1, -60, pending("waiting for all admitted workloads to be in PodsReady condition")
)


@pytest.mark.parametrize("ready", [False, True])
def test_an_undecided_job_of_another_queue_is_told_so_and_is_not_stalled(ready):
    slow = running("slow", "a", 1, -90, condition("PodsReady", ready, "WaitForStart"))
    row = answers(*team("a", 4), *team("b", 4), *finished("b", HOUR), slow, NEXT, waiting("job", "b", 1))[
        "job"
    ]
    assert row["trouble"] == ("stalled" if ready else None)
    assert ("until the pods of every admitted Workload are ready" in row["summary"]) is not ready
    assert (row["start"] is None) is not ready
