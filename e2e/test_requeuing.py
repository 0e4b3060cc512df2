"""What depends on Kueue's waitForPodsReady settings. Each scenario restarts Kueue."""

import pytest

from e2e.team import PATIENCE
from tests.support.programs import eventually

TIMEOUT_SECONDS = 20


@pytest.mark.parametrize(("timestamp", "head"), [("Creation", "timed-out"), ("Eviction", "younger")])
def test_the_head_after_a_timeout_is_the_one_that_kueue_admits_next(team, plane, timestamp, head):
    strategy = {"timestamp": timestamp, "backoffBaseSeconds": 1}
    with plane.waiting_for_pods_ready(timeout=f"{TIMEOUT_SECONDS}s", requeuingStrategy=strategy):
        team.queues(cpu=6, queueingStrategy="StrictFIFO")
        team.running_job("holder", cpu=2)
        team.job("timed-out", cpu=4, image="missing")
        team.admitted("timed-out")
        team.job("younger", cpu=4)
        team.patch("ClusterQueue", spec=team.quota({"cpu": 4}))

        def is_back_in_the_queue():
            conditions = team.workload("timed-out")["status"]["conditions"]
            return any((each["type"], each["status"]) == ("Requeued", "True") for each in conditions)

        eventually(is_back_in_the_queue, TIMEOUT_SECONDS + PATIENCE, 0.5)
        [other] = {"timed-out", "younger"} - {head}
        team.expect(other, position=2)
        team.expect(head, position=1)
        team.delete("Job", "holder")
        assert team.first_admitted([other, head]) == head
        team.delete("Job", "timed-out")


def test_deactivated_at_the_retry_limit_and_then_reactivated(team, plane):
    limit = {"backoffLimitCount": 0}
    with plane.waiting_for_pods_ready(timeout=f"{TIMEOUT_SECONDS}s", requeuingStrategy=limit):
        team.queues()
        team.job("train", image="missing")
        patience = PATIENCE + TIMEOUT_SECONDS
        team.expect("train", "does not requeue it", patience, code="deactivated_by_kueue", phase="pending")
        team.set_active("train", True)
        row = team.expect("train", "delete the Workload", detail="not_requeued")
        # One that comes later is admitted, so Kueue has had its chance.
        team.running_job("later", cpu=1)
        assert team.row("train")["detail"] == "not_requeued"
        team.run(row, "delete")
        team.admitted("train")
