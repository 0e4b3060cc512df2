"""Each cause, beside the nearest situations in which it must not appear."""

import pytest

from kueue_exporter.model.settings import PodsReadyTimeouts
from tests.support.kueue import (
    KINDS,
    SHORT,
    T0,
    admitted,
    at,
    cluster_queue,
    condition,
    load,
    local_queue,
    pending,
    row_of,
    rows_of,
    workload,
)
from tests.support.replay import scrape_of

EVICTED = condition("Evicted", True, "Preempted", "Preempted", when=50)
FINISHED = condition("Finished", True, "Succeeded", when=70)
INACTIVE = pending("ClusterQueue team is inactive")
DELETED = {"deletionTimestamp": at(90)}
CANNOT = "Can't admit new workloads: "
NO_FLAVOR = "references missing ResourceFlavor(s): h200"
STOPPED = cluster_queue(inactive=("Stopped", f"{CANNOT}is stopped."), stopPolicy="Hold")


def reading(item, *others, **options):
    row = row_of(item, *others, **{"installed": KINDS, **options})
    return row["cause"], row["attention"]


def in_queue(item, queue=None):
    return reading(item, local_queue(), queue or cluster_queue())


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (workload("w", *admitted(), metadata=DELETED), ("deletion_blocked", "waiting")),
        (workload("w", *admitted(), FINISHED, metadata=DELETED), ("deletion_blocked", "waiting")),
        (workload("w", *admitted(), EVICTED, metadata=DELETED), ("deletion_blocked", "waiting")),
        (
            workload("w", pending("resources validation failed"), metadata=DELETED),
            ("deletion_blocked", "action_needed"),
        ),
        (
            workload("w", *admitted(), metadata={"finalizers": ["kueue.x-k8s.io/resource-in-use"]}),
            (None, "none"),
        ),
        (workload("w", *admitted(), EVICTED), ("eviction_not_finished", "waiting")),
        (workload("w", admitted()[0], EVICTED), ("eviction_not_finished", "waiting")),
        (workload("w", pending("Preempted"), EVICTED), (None, "waiting")),
        (workload("w", *admitted(), EVICTED, FINISHED), (None, "none")),
        (workload("w", *admitted(), condition("Evicted", False, "QuotaReserved")), (None, "none")),
        (workload("w", *admitted(), condition("PodsReady", False)), ("pods_not_ready", "waiting")),
        (workload("w", *admitted(), condition("PodsReady", True)), (None, "none")),
        (workload("w", *admitted()), (None, "none")),
        (workload("w", pending(SHORT), condition("PodsReady", False)), (None, "waiting")),
        (workload("w", *admitted(), condition("PodsReady", False), FINISHED), (None, "none")),
    ],
)
def test_causes_that_a_workload_shows_alone(item, expected):
    assert in_queue(item) == expected


@pytest.mark.parametrize(
    ("item", "since"),
    [
        (workload("w", *admitted(10), EVICTED, metadata=DELETED), 90),
        (workload("w", *admitted(10), EVICTED), 50),
        (workload("w", pending(SHORT, when=20), created=5), 20),
        (workload("w", created=5), 5),
        (workload("w", spec={"active": False}, created=5), 5),
    ],
)
def test_since(item, since):
    assert row_of(item)["since"] == at(since)


@pytest.mark.parametrize(
    ("reason", "not_ready_at", "timeouts", "since", "deadline"),
    [
        ("WaitForStart", 0, (300, 60), 100, 400),
        ("WaitForStart", 200, (300, 60), 100, 400),
        ("WaitForStart", 0, (None, 60), 100, None),
        ("WaitForRecovery", 200, (300, 60), 200, 260),
        ("WaitForRecovery", 200, (300, None), 200, None),
        ("PodsReady", 0, (300, 60), 100, 400),
        ("PodsReady", 160, (300, 60), 160, 460),
    ],
)
def test_the_pods_ready_countdown(reason, not_ready_at, timeouts, since, deadline):
    item = workload("w", *admitted(100), condition("PodsReady", False, reason, when=not_ready_at))
    row = row_of(item, timeouts=PodsReadyTimeouts(*timeouts))
    assert (row["since"], row["deadline"]) == (at(since), deadline and at(deadline))


def test_a_backoff_and_an_announced_retry_have_deadlines():
    backoff = {"requeueState": {"count": 2, "requeueAt": at(500)}}
    retry = {"name": "c", "state": "Retry", "lastTransitionTime": at(100), "requeueAfterSeconds": 60}
    exporter, _ = load([workload("a", status=backoff), workload("b", status={"admissionChecks": [retry]})])
    assert [row["deadline"] for row in rows_of(exporter).values()] == [at(500), at(160)]
    assert scrape_of(exporter).value("workloads_earliest_deadline_timestamp_seconds") == T0 + 160


def test_a_deleted_queue():
    waiting = workload("w", pending(SHORT))
    assert reading(waiting, cluster_queue()) == ("local_queue_deleted", "action_needed")
    assert reading(waiting, local_queue(namespace="other")) == ("local_queue_deleted", "action_needed")
    assert reading(waiting, local_queue()) == ("cluster_queue_deleted", "action_needed")
    assert in_queue(waiting) == (None, "waiting")


@pytest.mark.parametrize(
    "objects",
    [
        [workload("w", pending("LocalQueue main doesn't exist"))],
        [workload("w", pending("ClusterQueue team doesn't exist")), local_queue()],
        [workload("w", *admitted())],
        [workload("w", admitted()[0])],
        [workload("w", spec={"active": False})],
        [workload("w", queue="")],
    ],
)
def test_a_missing_queue_is_no_cause_where_it_adds_nothing(objects):
    assert reading(*objects)[0] is None


@pytest.mark.parametrize(("store", "others"), [("local_queues", []), ("cluster_queues", [local_queue()])])
def test_a_queue_counts_as_gone_only_while_its_source_is_up(store, others):
    waiting = workload("w", pending(SHORT))
    assert reading(waiting, *others, installed=()) == (None, "waiting")
    exporter, _ = load([waiting, *others])
    getattr(exporter.stores.kueue, store).mark_down("", "lost")
    assert rows_of(exporter)["ml", "w"]["cause"] is None
    getattr(exporter.stores.kueue, store).mark_current("")
    assert rows_of(exporter)["ml", "w"]["cause"].endswith("_queue_deleted")


def test_a_queue_that_cannot_be_read_is_not_gone():
    assert reading(workload("w"), local_queue() | {"spec": "odd"}) == (None, "waiting")
    assert reading(workload("w"), local_queue(), cluster_queue(gpus="many")) == (None, "waiting")


@pytest.mark.parametrize(
    ("reason", "faults", "cause"),
    [
        ("FlavorNotFound", NO_FLAVOR, "queue_flavor_missing"),
        ("Stopped", f"is stopped, {NO_FLAVOR}", "queue_flavor_missing"),
        ("FlavorNotFound", f"{NO_FLAVOR}, references missing AdmissionCheck(s): a", "queue_flavor_missing"),
        ("AdmissionCheckNotFound", "references missing AdmissionCheck(s): a", "queue_check_unavailable"),
        ("Stopped", "is stopped, references inactive AdmissionCheck(s): a", "queue_check_unavailable"),
        ("CheckNotFoundOrInactive", "CheckNotFoundOrInactive", "queue_check_unavailable"),
        ("TopologyNotFound", 'there is no Topology "t" for TAS flavor "f"', "queue_misconfigured"),
        ("Stopped", "is stopped, Cannot use multiple MultiKueue AdmissionChecks", "queue_misconfigured"),
        (
            "MultipleMultiKueueAdmissionChecks",
            "Cannot use multiple MultiKueue AdmissionChecks",
            "queue_misconfigured",
        ),
    ],
)
def test_a_broken_cluster_queue(reason, faults, cause):
    policy = "Hold" if reason == "Stopped" else "None"
    broken = cluster_queue(inactive=(reason, f"{CANNOT}{faults}."), stopPolicy=policy)
    assert in_queue(workload("w", INACTIVE), broken) == (cause, "action_needed")
    assert in_queue(workload("w", *admitted()), broken) == (None, "none")


def test_a_stopped_queue():
    assert in_queue(workload("w", INACTIVE), STOPPED) == ("queue_stopped", "paused")
    assert in_queue(workload("w", gpus=99), STOPPED) == ("queue_stopped", "paused")
    assert reading(workload("w"), local_queue(stopPolicy="Hold"), cluster_queue()) == (
        "queue_stopped",
        "paused",
    )
    assert reading(workload("w"), local_queue(stopPolicy="None"), cluster_queue()) == (None, "waiting")
    assert in_queue(workload("w", *admitted()), STOPPED) == (None, "none")


@pytest.mark.parametrize(
    "message",
    ["ClusterQueue team is inactive", "ClusterQueue team doesn't exist", "LocalQueue main doesn't exist"],
)
def test_a_recovered_queue(message):
    outdated = workload("w", pending(message))
    assert in_queue(outdated) == ("queue_recovered", "waiting")
    assert in_queue(outdated, cluster_queue() | {"status": {}})[0] is None
    restarted_but_not_yet_active = STOPPED | {"spec": cluster_queue()["spec"]}
    assert in_queue(outdated, restarted_but_not_yet_active)[0] is None
