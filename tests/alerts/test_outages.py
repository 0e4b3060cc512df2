"""Silence must never pass for health, and one outage is one page."""

import pytest

from tests.alerts.cases import blocked, with_kai, with_kaiwo
from tests.alerts.rule_files import PAGE, with_page, write_changed
from tests.alerts.scrapes import Scrapes, clusters, firing
from tests.alerts.story import KAIWO, LEASES, LOCAL_QUEUES, WORKLOADS, Story
from tests.schedulers.kai import builders as kai

WEBHOOKS = "validatingwebhookconfigurations.admissionregistration.k8s.io"
REVIEWED = "kueue_exporter_troubles_last_review_timestamp_seconds"


def absent(minutes, **labels):
    return firing("KueueExporterAbsent", "critical", minutes, **labels)


def source_down(minutes, severity="critical", **labels):
    return firing("KueueExporterSourceDown", severity, minutes, **labels)


def failing_target(length, during=None):
    target = {"job": "kueue-exporter", "instance": "a:8080", "pod": "a", "namespace": "ops", "zone": "z"}
    return Scrapes(length).put("up", 0, during, **target)


def test_an_exporter_that_was_never_scraped_is_absent(tmp_path):
    # The rules are first evaluated a minute before minute 0.
    Scrapes(8).put("up", 1, job="something-else").assert_fires(tmp_path, absent(range(4, 8)))


def test_a_vanished_target_is_one_page_for_its_own_cluster(tmp_path):
    story = Story(14)
    clusters(
        gone=story.replica("a", range(3)),
        one_left=story.replica("a", range(3)) + story.replica("b"),
        slow_restart=story.restarted(range(3, 8)),
    ).assert_fires(tmp_path, absent(range(8, 14), cluster="gone"))


def test_the_only_target_vanishing_is_one_page(tmp_path):
    Story(14).replica("a", range(3)).assert_fires(tmp_path, absent(range(8, 14)))


def test_a_failing_target_that_is_then_removed_stays_one_page_until_it_answers(tmp_path):
    scrapes = failing_target(22, range(3, 12)) + Story(22).replica().missing(range(3, 20))
    scrapes.assert_fires(tmp_path, absent(range(8, 20)))


def test_under_another_job_name_it_is_absent_only_once_it_goes(tmp_path):
    scrapes = Story(16).replica("a", range(8)).without("up")
    scrapes.assert_fires(tmp_path, absent(range(13, 16)))


def test_an_api_server_outage_is_one_page_though_the_lease_grows_old(tmp_path):
    story = blocked(Story(20), range(1, 18)).losing(range(3, 18))
    (story.replica("a") + story.replica("b")).assert_fires(tmp_path, source_down(range(8, 18)))


def test_the_page_names_what_cannot_be_read(tmp_path):
    def told(severity, summary, resources):
        description = (
            f"kueue-exporter cannot read {resources}. Their metrics are out of date, and the alerts that "
            f"need them are off. The exporter's log says why. {PAGE}/"
        )
        return source_down(range(6, 8), severity, cluster=severity)._replace(text=(summary, description))

    story, lost = Story(9), range(1, 8)
    clusters(critical=story.losing(lost, WORKLOADS, LEASES), warning=story.losing(lost, LEASES)).assert_fires(
        tmp_path,
        told(
            "critical",
            "kueue-exporter cannot read Workloads, queues or KaiwoQueueConfigs.",
            f"{LEASES}, {WORKLOADS}",
        ),
        told("warning", "kueue-exporter cannot read a resource.", LEASES),
        rules=[write_changed(tmp_path, with_page)],
    )


def test_the_warning_outlives_bad_scrapes(tmp_path):
    scrapes = Story(12).losing(range(1, 12), LEASES).replica().missing([8, 9])
    scrapes.assert_fires(tmp_path, source_down(range(6, 12), "warning"))


def crashing(length, minutes):
    """An exporter that answers in these minutes only, and has listed nothing."""
    story = Story(length).losing(range(length))
    return sum((story.replica("a", [minute]) for minute in minutes), failing_target(length))


@pytest.mark.parametrize("stale_markers", [True, False])
def test_a_crash_loop_is_one_steady_page(stale_markers, tmp_path):
    loops = {f"every_{period}": crashing(40, range(0, 40, period)) for period in (2, 5, 6, 7, 10)}
    pages = [source_down(range(5, 40), cluster=name) for name in loops]
    clusters(**loops).assert_fires(tmp_path, *pages, stale_markers=stale_markers)


def test_a_crash_loop_that_replaces_a_healthy_pod_pages_on_time(tmp_path):
    scrapes = Story(25).replica("old", range(3)) + crashing(25, range(3, 25, 4))
    scrapes.assert_fires(tmp_path, source_down(range(8, 25)))


def test_an_exporter_that_cannot_read_and_then_dies_pages_without_a_break(tmp_path):
    crashing(30, range(4)).assert_fires(tmp_path, source_down(range(5, 18)), absent(range(18, 30)))


def test_a_source_that_turns_out_not_to_be_installed_is_not_down(tmp_path):
    story = Story(9)
    clusters(
        not_installed=story.losing(range(2), KAIWO, "configs.kai.scheduler"),
        never_told=story.losing(story.always, KAIWO),
    ).assert_fires(tmp_path, source_down(range(5, 9), cluster="never_told"))


def test_a_source_is_down_unless_one_replica_reads_all_that_belongs_with_it(tmp_path):
    story = with_kaiwo(Story(8))
    lacking = {
        lost: story.losing(story.always, lost).replica(lost) for lost in (WORKLOADS, LOCAL_QUEUES, KAIWO)
    }
    halves = lacking[WORKLOADS] + lacking[LOCAL_QUEUES]
    clusters(
        halves=halves, one_whole=halves + story.replica(), each_its_own=lacking[WORKLOADS] + lacking[KAIWO]
    ).assert_fires(tmp_path, source_down(range(5, 8), cluster="halves"))


def test_kueue_gets_two_minutes_to_renew_after_an_outage(tmp_path):
    def unrenewed(during):
        return Story(28).kueue_down(during).losing(range(11, 18), LEASES)

    def down(cluster, minutes):
        return firing("KueueControllerDown", "critical", minutes, cluster=cluster)

    clusters(
        renews=unrenewed(range(10, 20)), dead=unrenewed(range(10, 28)), dead_before=unrenewed(range(2, 28))
    ).assert_fires(
        tmp_path,
        down("dead", range(20, 28)),
        down("dead_before", [*range(7, 13), *range(18, 28)]),
        only='alertname="KueueControllerDown"',
    )


@pytest.mark.parametrize(
    ("lost", "left"),
    [
        (LEASES, ["KaiQueueControllerDown", "KaiWebhookBroken"]),
        ("deployments.apps", ["KueueControllerDown", "KaiWebhookBroken"]),
        (WEBHOOKS, ["KueueControllerDown", "KaiQueueControllerDown"]),
        ("configs.kai.scheduler", ["KueueControllerDown"]),
    ],
)
def test_a_lost_source_silences_only_the_pages_that_need_it(lost, left, tmp_path):
    faults = [kai.deployment(available=0, condition=False), kai.webhook(ca=b"")]
    story = with_kai(Story(9)).kueue_down(range(1, 9)).put_all(faults, range(1, 9))
    pages = [firing(name, "critical", range(6, 9)) for name in left]
    story.losing(range(2, 9), lost).assert_fires(tmp_path, source_down(range(7, 9), "warning"), *pages)


def test_a_stalled_loop_pages_until_one_replica_evaluates(tmp_path):
    story = Story(16)
    dropped = story.replica("a").without(REVIEWED)
    stalled = dropped + Scrapes(16).put(REVIEWED, 30)
    clusters(
        stalled=stalled,
        replaced=stalled + story.replica("b", range(12, 16)),
        dropped=dropped,
        live=story,
        replaced_in_time=stalled + story.replica("b", range(5, 16)),
    ).assert_fires(
        tmp_path,
        *(
            firing("KueueExporterTroublesMissing", "critical", range(10, end), cluster=cluster)
            for cluster, end in {"stalled": 16, "replaced": 13, "dropped": 16}.items()
        ),
    )
