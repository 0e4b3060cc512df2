"""What happens in a week, and who is woken by it."""

import pytest

from kueue_exporter.model.settings import Settings
from tests.alerts import states
from tests.alerts.cases import IN_ML
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import DAY, Story
from tests.support.kueue import cluster_queue, condition, local_queue

STOPPED = ("Stopped", "Can't admit new workloads: is stopped.")


def teams(count):
    return [f"team-{n}" for n in range(count)]


def stopped_local_queue(namespace):
    queue = local_queue("gpu", namespace, "gpu", stopPolicy="HoldAndDrain")
    return queue | {"status": {"conditions": [condition("Active", False, "Stopped")]}}


def test_a_kueue_outage_across_40_namespaces_is_one_page(tmp_path):
    story = Story(40).kueue_down(range(5, 35))
    # Kueue takes a minute to catch up once it is back.
    left_undone = range(7, 36)
    for n, team in enumerate(teams(40)):
        place = {"namespace": team, "queue": f"queue-{n % 8}"}
        story.workload(states.no_decision, left_undone, name="new", **place)
        story.workload(states.being_deleted, left_undone, name="deleted", **place)
        story.workload(states.being_preempted, range(4, 36), name="preempted", **place)
    page = firing("KueueControllerDown", "critical", range(10, 35))
    story.assert_fires(tmp_path, page, only='severity="critical"')


@pytest.mark.parametrize("stopped", ["ClusterQueue", "LocalQueue", "folded LocalQueue"])
def test_a_20_minute_drain_of_12_namespaces_is_no_page(stopped, tmp_path):
    story = Story(26, settings=Settings(max_groups=12) if stopped == "folded LocalQueue" else None)
    drain = range(2, 22)
    for team in teams(12):
        # The last pods go a minute after the queue is open again.
        story.workload(states.being_drained, range(2, 23), namespace=team)
        story.workload(states.queue_inactive, drain, since=-60, name="waits", namespace=team)
        if stopped != "ClusterQueue":
            story.put(stopped_local_queue(team), drain)
    if stopped == "ClusterQueue":
        story.put(cluster_queue("gpu", inactive=STOPPED, stopPolicy="HoldAndDrain"), drain)
    told = [
        firing("KueueWorkloadsStalled", "warning", range(17, 22), namespace=team, cluster_queue="gpu")
        for team in teams(12)
    ]
    story.assert_fires(tmp_path, *told)


def test_one_teams_drain_does_not_excuse_another_teams_eviction(tmp_path):
    story = Story(18).workload(states.being_preempted, range(1, 18)).put(stopped_local_queue("other"))
    story.assert_fires(
        tmp_path, firing("KueueQuotaHeldByStuckWorkload", "critical", range(16, 18), cluster_queue="gpu")
    )


def test_a_backlog_of_500_identical_workloads_is_no_alert(tmp_path):
    def skipped(count):
        story = Story(25)
        for n in range(count):
            story.workload(states.no_decision, range(1, 25), -300, f"sweep-{n}")
        return story

    # Now and then the evaluated one has just been admitted, and the next has not been looked at.
    backlog = skipped(500).workload(
        states.short_of_quota, [m for m in range(25) if m % 7], -300, namespace="x"
    )
    clusters(backlog=backlog, none_evaluated=skipped(5)).assert_fires(
        tmp_path, firing("KueueWorkloadsStalled", "warning", range(16, 25), cluster="none_evaluated", **IN_ML)
    )


def test_a_strict_head_that_waits_for_a_free_rack_is_no_page(tmp_path):
    story = Story(45).put(states.STRICT).workload(states.no_free_rack, range(1, 45))
    for team in teams(12):
        story.workload(states.no_decision, range(2, 45), namespace=team)
    story.assert_fires(tmp_path, firing("KueueWorkloadsStuck", "warning", range(31, 45), **IN_ML))


def test_a_deleted_cluster_queue_is_one_page_and_no_warning(tmp_path):
    story = Story(45)
    for n, team in enumerate(teams(30)):
        # Kueue rewrites the Workloads one after another.
        story.workload(states.short_of_quota, since=-90, namespace=team)
        story.workload(states.queue_missing, range(3 + n % 10, 42), -90, namespace=team)
    story.remove(cluster_queue("gpu"), range(2, 40)).assert_fires(
        tmp_path, firing("KueueClusterQueueBroken", "critical", range(7, 40), cluster_queue="gpu")
    )


def test_what_is_paused_running_or_waiting_its_turn_is_no_alert(tmp_path):
    story = Story(45).workload(states.running, since=-9 * DAY)
    story.workload(states.deactivated, since=-9 * DAY, name="paused")
    story.put(cluster_queue("stopped", inactive=STOPPED, stopPolicy="Hold"))
    for n, state in enumerate((states.queue_inactive, states.no_decision, states.preempting)):
        story.workload(state, since=-9 * DAY, name=f"stopped-{n}", queue="stopped")
    story.workload(states.short_of_quota, since=60 - DAY, name="waits")
    story.workload(states.short_of_quota, since=40 - DAY, namespace="starved")
    story.assert_fires(
        tmp_path,
        firing("KueueWorkloadsWaitingLong", "info", range(40, 45), namespace="starved", cluster_queue="gpu"),
    )
