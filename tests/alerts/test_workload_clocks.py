"""When the clock of a Workload alert starts, stops and survives."""

from functools import partial

import pytest

from tests.alerts import states
from tests.alerts.cases import IN_ML, blocked
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import CHECKS, CLUSTER_QUEUES, DAY, LOCAL_QUEUES, WORKLOADS, Story
from tests.support.kueue import at, cluster_queue, local_queue

PASSING_STATES = [
    states.quota_reserved,
    states.preempting,
    states.no_decision,
    states.pods_not_ready,
    states.being_preempted,
    states.finished_and_being_deleted,
    states.no_free_rack,
]
PAGES = 'severity="critical", alertname!~"KueueExporter.*"'


@pytest.fixture
def fires(tmp_path):
    def check(story, *expected, only='alertname!~"KueueExporter.*"', **options):
        story.assert_fires(tmp_path, *expected, only=only, **options)

    return check


def warning(name, minutes, **labels):
    return firing(name, "warning", minutes, **IN_ML | labels)


def page(name, minutes, **labels):
    return firing(name, "critical", minutes, **{"cluster_queue": "gpu"} | labels)


def queue_blocked(minutes, **labels):
    return page("KueueQueueBlocked", minutes, **labels)


@pytest.mark.parametrize("stale_markers", [True, False])
def test_a_blip_of_an_old_workload_is_silent_even_just_before_a_restart(fires, stale_markers):
    def old(during):
        story = Story(22)
        for n, state in enumerate([*PASSING_STATES, states.too_big]):
            story.workload(state, during, -DAY // 2, namespace=f"n{n}")
        return story

    blip = old([4])
    scrapes = clusters(
        slow_restart=blip.restarted(range(5, 20)),
        quick_restart=blip.restarted(range(5, 7)),
        seen_by_the_first_list=blip.restarted(range(3, 4)),
        two=blip.replica("dies", range(5)) + Story(22).replica("stays"),
        lasts=old(range(4, 11)),
    )
    lasts = warning("KueueWorkloadsNeedAction", range(9, 11), namespace="n7", cluster="lasts")
    fires(scrapes, lasts, stale_markers=stale_markers)


def test_old_workloads_do_not_bring_a_page_forward_after_a_restart(fires):
    """Each fault is a minute old at the restart, and its victims have waited for half a day."""

    def waiting(state):
        return Story(16).workload(state, since=-DAY // 2)

    began, restart = range(2, 16), range(3, 3)
    new_head = waiting(states.no_decision).put(states.STRICT)
    new_head.workload(states.short_of_quota, range(2), -DAY, "first")
    new_head.workload(
        lambda when: (states.too_big(when)[0], {"gpus": 8, "spec": {"priority": 9}}), began, name="big"
    )
    no_flavor = cluster_queue(
        "gpu", inactive=("FlavorNotFound", "references missing ResourceFlavor(s): a100.")
    )
    no_flavor["status"]["conditions"][0] |= {"lastTransitionTime": at(120)}
    scrapes = clusters(
        new_head=new_head.restarted(restart),
        no_flavor=waiting(states.short_of_quota).put(no_flavor, began).restarted(restart),
        deleted=waiting(states.short_of_quota).remove(no_flavor, began).restarted(restart),
    )
    fires(
        scrapes,
        queue_blocked(range(12, 16), cluster="new_head"),
        page("KueueClusterQueueBroken", range(7, 16), cluster="no_flavor"),
        # Nothing tells when it was deleted, so its clock starts with the exporter.
        page("KueueClusterQueueBroken", range(8, 16), cluster="deleted"),
        only=PAGES,
    )


def test_a_week_old_workload_that_passes_through_waiting_has_not_waited_long(fires):
    story = Story(8).workload(states.running, since=-7 * DAY).workload(states.short_of_quota, [4], -7 * DAY)
    story.workload(states.short_of_quota, since=-7 * DAY, namespace="waits")
    fires(
        story,
        firing("KueueWorkloadsWaitingLong", "info", range(1, 8), namespace="waits", cluster_queue="gpu"),
    )


def test_a_stream_of_workloads_that_each_move_on_is_silent(fires):
    story = Story(40)
    for n, state in enumerate(PASSING_STATES):
        for start in range(1, 40, 8):
            story.workload(state, range(start, start + 10), name=f"{n}-{start}")
    story.workload(partial(states.backing_off, minutes=60), range(30, 40))
    story.workload(states.no_decision, range(1, 40), namespace="stays")
    fires(story, warning("KueueWorkloadsStalled", range(16, 40), namespace="stays"))


def test_a_queues_fault_lasts_while_its_workloads_come_and_go(fires):
    story = Story(20).put(states.STRICT).workload(states.too_big, name="head", since=-1)
    for minute in range(1, 16):
        story.workload(states.no_decision, [minute], namespace=f"n{minute}")
    fires(story, queue_blocked(range(11, 16)), only=PAGES)


def test_held_quota_stays_one_page_when_its_code_changes(fires):
    story = (
        Story(24).workload(states.being_preempted, range(1, 8)).workload(states.being_deleted, range(8, 22))
    )
    fires(story, page("KueueQuotaHeldByStuckWorkload", range(16, 22)))


def test_a_fault_that_returns_starts_a_new_clock(fires):
    story = blocked(blocked(Story(25), range(1, 10)), range(11, 24))
    fires(story, queue_blocked(range(21, 24)), only=PAGES)


def test_nothing_starts_to_fire_unseen_and_a_long_gap_does_not_reset_the_clock(fires):
    story = blocked(Story(25), range(1, 25))
    fires(
        clusters(restart=story.restarted(range(9, 20)), prometheus=story.replica().missing(range(9, 20))),
        queue_blocked(range(21, 25), cluster="restart"),
        queue_blocked(range(20, 25), cluster="prometheus"),
        only=PAGES,
    )


@pytest.mark.parametrize("back", [9, 20])
def test_short_faults_on_either_side_of_an_outage_are_silent(fires, back):
    two, gap = blocked(blocked(Story(24), range(4, 5)), range(back, back + 3)), range(5, back)
    scrapes = clusters(
        restart=two.restarted(gap), outage=two.losing(gap), one=blocked(Story(24), range(4, 24))
    )
    fires(scrapes, queue_blocked(range(14, 24), cluster="one"), only=PAGES)


@pytest.mark.parametrize("last", [WORKLOADS, LOCAL_QUEUES, CLUSTER_QUEUES])
def test_sources_that_recover_one_after_another_do_not_reset_a_clock(fires, last):
    story = blocked(Story(24), range(1, 24)).losing(range(12, 17)).losing(range(12, 19), last)
    fires(story, queue_blocked([11, 12, 13, *range(19, 24)]), only=PAGES)


@pytest.mark.parametrize("period", [1, 4])
@pytest.mark.parametrize(
    "other", [states.wrong_resource, states.no_matching_flavor], ids=["action", "unknown"]
)
def test_a_code_that_flickers_is_stuck_even_where_since_moves_with_it(fires, other, period):
    story = Story(42)
    for turn, start in enumerate(range(1, 41, period)):
        story.workload(other if turn % 2 else states.unrecognized, range(start, start + period))
    fires(story, warning("KueueWorkloadsStuck", range(31, 41)))


def test_standing_action_needed_neither_hurries_nor_prolongs_stuck(fires):
    story = Story(60).workload(states.wrong_resource, range(1, 60))
    story.workload(states.unrecognized, range(20, 55), -DAY // 2, "other")
    fires(
        story,
        warning("KueueWorkloadsNeedAction", range(6, 60)),
        warning("KueueWorkloadsStuck", range(50, 55)),
    )


def test_each_state_that_should_pass_in_seconds_stalls(fires):
    story, expected = Story(24), []
    for state in (states.quota_reserved, states.finished_and_being_deleted, states.no_decision):
        queue = state.__name__.replace("_", "-")
        story.workload(state, range(1, 24), name=queue, queue=queue)
        expected.append(warning("KueueWorkloadsStalled", range(16, 24), cluster_queue=queue))
    story.workload(partial(states.backing_off, minutes=4.5), range(1, 24))
    overdue = warning("KueueWorkloadsStalled", range(21, 24))
    fires(story, *expected, overdue, only='alertname="KueueWorkloadsStalled"')


@pytest.mark.parametrize("lost", [CLUSTER_QUEUES, LOCAL_QUEUES])
def test_without_the_queues_only_what_a_workload_says_by_itself_counts(fires, lost):
    story, during = Story(18), range(1, 18)
    blocked(story, during).workload(states.being_preempted, during, name="held", namespace="a", queue="a")
    story.workload(states.wrong_resource, during, namespace="b", queue="b")
    story.workload(states.short_of_quota, during, namespace="c", queue="c")
    story.remove(local_queue("c", "c") if lost == LOCAL_QUEUES else cluster_queue("c"))
    its_queue = "" if lost == LOCAL_QUEUES else "b"
    fires(
        story.losing(story.always, lost),
        warning("KueueWorkloadsStalled", range(16, 18), namespace="a", cluster_queue="a"),
        warning(
            "KueueWorkloadsNeedAction",
            range(6, 18),
            namespace="b",
            cluster_queue=its_queue,
        ),
        only='alertname!~"KueueExporter.*", namespace!~"ml|vision"',
    )


def test_a_replica_that_has_lost_the_queues_does_not_call_a_stopped_queue_stuck(fires):
    def inactive():
        return Story(35).workload(states.queue_inactive, range(1, 35))

    stopped = inactive().put(cluster_queue("gpu", inactive=("Stopped", "is stopped."), stopPolicy="Hold"))
    scrapes = clusters(
        lost=stopped.replica() + stopped.losing(range(2, 35), CLUSTER_QUEUES).replica("b"),
        unexplained=inactive().workload(states.unrecognized, range(1, 35)),
    )
    fires(scrapes, warning("KueueWorkloadsStuck", range(31, 35), cluster="unexplained"))


def slow_check(minutes, **labels):
    return firing(
        "KueueAdmissionCheckSlow", "warning", minutes, namespace="ml", admission_check="capacity", **labels
    )


def test_a_check_is_not_slow_before_its_retry_nor_when_it_is_multikueues_or_may_be(fires):
    def checked(state, controller="example.com/capacity"):
        return Story(75).put(states.admission_check(controller)).workload(state, range(1, 75))

    pending = states.check("Pending")
    scrapes = clusters(
        pending=checked(pending),
        retry=checked(states.check("Retry", retry_after=8)),
        later_retry=checked(states.check("Retry", retry_after=99)),
        ready=checked(states.check("Ready")),
        remote=checked(pending, "kueue.x-k8s.io/multikueue"),
        unknown_controller=checked(pending).losing(range(75), CHECKS),
    )
    expected = [slow_check(range(61, 75), cluster="pending"), slow_check(range(71, 75), cluster="retry")]
    fires(scrapes, *expected, only='alertname="KueueAdmissionCheckSlow"')


def timing_out(story, rounds, first=1, **place):
    """Each round is 12 minutes: 8 admitted, 1 to stop the pods, 2 of backoff and 1 in the queue."""
    for done in range(rounds):
        start = first + 12 * done
        story.workload(partial(states.pods_not_ready, evictions=done), range(start, start + 8), **place)
        story.workload(partial(states.timing_out, evictions=done + 1), [start + 8], **place)
        story.workload(partial(states.backing_off, evictions=done + 1), range(start + 9, start + 11), **place)
        story.workload(partial(states.requeued, evictions=done + 1), [start + 11], start + 9, **place)
    return story


def test_pods_not_ready_goes_on_through_the_eviction_that_it_causes(fires):
    def story(last_state):
        return timing_out(Story(45), 3).workload(partial(last_state, evictions=3), range(37, 45))

    ends = {"recovers": (states.running, 37), "given_up": (states.deactivated_by_kueue, 37)}
    ends["goes_on"] = (states.pods_not_ready, 45)
    scrapes = clusters(**{name: story(state) for name, (state, _) in ends.items()})
    fires(
        scrapes,
        *(warning("KueuePodsNotReady", range(16, end), cluster=name) for name, (_, end) in ends.items()),
        *(
            warning("KueueWorkloadsEvictionLoop", range(33, end), cluster=name)
            for name, (_, end) in ends.items()
        ),
        firing("KueueWorkloadsDeactivated", "info", range(37, 45), cluster="given_up", **IN_ML),
    )


def test_old_timeouts_are_no_loop_whatever_other_workloads_do(fires):
    def recovered():
        return Story(12).workload(partial(states.running, evictions=3), since=-DAY)

    scrapes = clusters(
        another_starts=recovered().workload(states.pods_not_ready, range(2, 9), name="other"),
        another_backs_off=recovered().workload(states.backing_off, range(2, 4), name="other"),
        times_out_again=recovered().workload(partial(states.backing_off, evictions=4), range(2, 4)),
    )
    fires(scrapes, warning("KueueWorkloadsEvictionLoop", range(2, 4), cluster="times_out_again"))
