"""Kaiwo fails for 60 ms when all is well, so its alerts must count with care."""

import pytest

from tests.alerts.cases import kaiwo_drift, kaiwo_failed, kaiwo_failing
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import KAIWO, LOCAL_QUEUES, Story
from tests.schedulers.kaiwo import builders as kaiwo
from tests.support.kueue import T0

KAIWOS = 'alertname=~"Kaiwo.*"'
DRIFT = 'alertname="KaiwoQueueConfigDrift"'


def drift(cluster, minutes):
    return firing("KaiwoQueueConfigDrift", "warning", minutes, name="kaiwo", cluster=cluster)


@pytest.mark.parametrize("stale_markers", [True, False])
def test_a_blip_just_before_a_restart_or_an_outage_is_no_page(stale_markers, tmp_path):
    blip = kaiwo_failing(Story(16), 4)
    clusters(
        restart=blip.restarted(range(5, 12)),
        outage=blip.losing(range(5, 16)),
        two_short_failures=kaiwo_failing(Story(16), 4, 6),
        lasts=kaiwo_failed(Story(16), range(4, 16)).restarted(range(5, 12)),
    ).assert_fires(
        tmp_path,
        firing("KaiwoQueueConfigFailed", "critical", range(13, 16), name="kaiwo", cluster="lasts"),
        only=KAIWOS,
        stale_markers=stale_markers,
    )


def test_failures_are_counted_once_however_many_replicas_see_them(tmp_path):
    def failing(*minutes):
        return kaiwo_failing(Story(40), *minutes)

    three = failing(2, 4, 9)
    clusters(
        two_seen_twice=failing(1, 3).replica("a") + failing(2, 4).replica("b"),
        spread_out=failing(1, 17, 34),
        one_missed_some=three.replica("a") + three.replica("b", range(7, 40)),
        bad_scrapes=three.replica().missing([4, 5]),
        short_outage=three.losing([6], KAIWO),
    ).assert_fires(
        tmp_path,
        *(
            firing("KaiwoQueueConfigFlapping", "warning", range(9, 33), name="kaiwo", cluster=cluster)
            for cluster in ("one_missed_some", "bad_scrapes", "short_outage")
        ),
    )


def test_drift_outlives_a_blip_and_needs_ready_and_the_kinds_own_source(tmp_path):
    def drifting():
        return kaiwo_drift(Story(12), range(1, 12))

    blips = drifting()
    for minute in (3, 8):
        blips.put(kaiwo.config("FAILED", T0 + 60 * minute), [minute])
    clusters(
        blips=blips,
        failed=drifting().put(kaiwo.config("FAILED", T0 + 60), range(1, 12)),
        lost=drifting().losing(range(2, 12), LOCAL_QUEUES),
        lost_another=drifting().losing(range(2, 12), "topologies.kueue.x-k8s.io"),
    ).assert_fires(tmp_path, drift("blips", range(6, 12)), drift("lost_another", range(6, 12)), only=DRIFT)


def test_drift_ends_with_its_config_and_soon_after_its_kind_is_lost(tmp_path):
    def drifting():
        return kaiwo_drift(Story(14), range(1, 14))

    clusters(
        deleted=drifting().remove(kaiwo.config(), range(8, 14)),
        lost=drifting().losing(range(8, 14), LOCAL_QUEUES),
    ).assert_fires(tmp_path, drift("deleted", range(6, 8)), drift("lost", range(6, 10)), only=DRIFT)


def test_a_failure_that_follows_kueues_death_pages_only_if_it_outlasts_it(tmp_path):
    def failed(during):
        return kaiwo_failed(Story(16), during).kueue_down(range(4, 11))

    def page(cluster, minutes):
        return firing("KaiwoQueueConfigFailed", "critical", minutes, name="kaiwo", cluster=cluster)

    clusters(
        recovers=failed(range(4, 12)), outlasts=failed(range(4, 16)), earlier=failed(range(2, 16))
    ).assert_fires(tmp_path, page("outlasts", range(13, 16)), page("earlier", range(4, 16)), only=KAIWOS)
