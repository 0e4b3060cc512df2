"""The exporter's own output for a cluster that a real Kueue left in trouble, held for over an hour."""

import pytest

from kueue_exporter.base.times import parse_time
from tests.alerts import states
from tests.alerts.scrapes import firing
from tests.alerts.story import Story
from tests.support.kueue import load, rows_of
from tests.support.replay import KUEUE_RECORDINGS, load_json, snapshot, truth

RECORDING = "kueue-v0.19.2"
LENGTH = 75


def page(name, start, *queues):
    return [firing(name, "critical", range(start, LENGTH), cluster_queue=queue) for queue in queues]


def notice(name, start, *places, severity="warning"):
    """A place is a namespace with a ClusterQueue of its own name, or the two names."""
    pairs = [place if isinstance(place, tuple) else (place, place) for place in places]
    return [
        firing(name, severity, range(start, LENGTH), namespace=ns, cluster_queue=queue) for ns, queue in pairs
    ]


# By the attention of the Workloads that they speak of. Clocks start from the objects' timestamps, and most
# of the faults were about two minutes old when the snapshot was taken.
EXPECTED = {
    "action_needed": [
        *page("KueueQueueBlocked", 8, "strict"),
        *page("KueueClusterQueueBroken", 3, "bad-check", "bad-flavor", "deleted-last-week"),
        *notice("KueueWorkloadsNeedAction", 3, "research", "twin-b", "limited", "strict"),
        *notice("KueueWorkloadsNeedAction", 3, ("research", ""), ("outsiders", "members-only")),
        *notice("KueueWorkloadsNeedAction", 4, "borrower"),
        *notice("KueueWorkloadsDeactivated", 0, "flaky-images", "vision", "provisioned", severity="info"),
    ],
    "unknown": [
        *notice("KueueWorkloadsStuck", 28, "research", "vision"),
        *notice("KueueWorkloadsStuck", 29, "fabric"),
    ],
    "waiting": [
        *page("KueueQuotaHeldByStuckWorkload", 14, "deadlock", "leftovers"),
        *notice("KueueWorkloadsStalled", 14, "deadlock"),
        # Its backoff ends in the first minute.
        *notice("KueueWorkloadsStalled", 16, "flaky-images"),
        *notice("KueuePodsNotReady", 15, "flaky-images"),
        firing(
            "KueueAdmissionCheckSlow",
            "warning",
            range(59, LENGTH),
            namespace="provisioned",
            admission_check="capacity",
        ),
    ],
}


def held(recording, objects, length=LENGTH):
    """With a Kueue that goes on renewing its Lease."""
    taken_at = parse_time(load_json(f"recordings/{recording}/truth.json")["taken_at"])
    return Story(length, taken_at).put_all(item for item in objects if item["kind"] != "Lease")


def test_these_alerts_fire_and_cover_every_troubled_workload(tmp_path):
    objects = snapshot(RECORDING)
    held(RECORDING, objects).assert_fires(tmp_path, *(alert for some in EXPECTED.values() for alert in some))

    rows = rows_of(load(objects)[0])
    troubled = [item for item in truth(RECORDING) if item["attention"] in ("action_needed", "unknown")]
    assert len(troubled) == 21
    for item in troubled:
        place = (item["namespace"], rows[item["namespace"], item["name"]]["cluster_queue"] or "")
        assert any(
            (labels.get("namespace", item["namespace"]), labels["cluster_queue"]) == place
            and (labels["severity"] == "info") == (item["code"] == "deactivated_by_kueue")
            for labels, *_ in EXPECTED[item["attention"]]
        ), item


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_what_runs_well_is_paused_or_waits_for_quota_raises_nothing(recording, tmp_path):
    innocent = {
        (item["namespace"], item["name"])
        for item in truth(recording)
        if item["attention"] in ("none", "paused") or item["code"] == "insufficient_quota"
    }
    assert len(innocent) > 12
    objects = [
        item
        for item in snapshot(recording)
        if item["kind"] != "Workload" or (item["metadata"]["namespace"], item["metadata"]["name"]) in innocent
    ]
    story = held(recording, objects).workload(states.deactivated_by_kueue, range(9, LENGTH), namespace="twin")
    story.assert_fires(tmp_path, *notice("KueueWorkloadsDeactivated", 9, ("twin", "gpu"), severity="info"))
