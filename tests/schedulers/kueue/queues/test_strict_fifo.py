import pytest

from tests.support.kueue import (
    FLAVORS,
    SHORT,
    TOO_BIG,
    at,
    cluster_queue,
    condition,
    load,
    local_queue,
    owned_by,
    pending,
    rows_of,
    workload,
)
from tests.support.replay import scrape_of

STRICT = cluster_queue(queueingStrategy="StrictFIFO")
QUEUES = [local_queue(), local_queue(namespace="other"), local_queue("held", stopPolicy="Hold")]
BLOCKED, WAITING = "behind_blocked_head", "behind_waiting_head"
GATE = {"annotations": {"kueue.x-k8s.io/admission-gated-by": "example.com/gate"}}


def giant(*conditions, **options):
    return workload("head", pending(TOO_BIG), *conditions, gpus=8, **options)


def follower(*conditions, **options):
    return workload("follower", *conditions, **{"namespace": "other", "created": 10, **options})


def cause_behind(head, behind=None, queue=STRICT, **settings):
    exporter, _ = load([head, behind or follower(), queue, *QUEUES], **settings)
    cause = rows_of(exporter)["other", "follower"]["cause"]
    assert scrape_of(exporter).by("workloads", "cause", namespace="other") == {cause or "": 1}
    return cause


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (giant(), BLOCKED),
        (workload("head", gpus=8), BLOCKED),
        (workload("head", pending(TOO_BIG)), BLOCKED),
        (workload("head", pending(f"{FLAVORS}flavor a100 doesn't match node affinity")), BLOCKED),
        (workload("head", pending("resources validation failed")), BLOCKED),
        (workload("head", pending(SHORT)), WAITING),
        (workload("head", pending(f'{FLAVORS}topology "t" allows to fit only 1 out of 2 pod(s)')), WAITING),
        (workload("head"), None),
        (workload("head", pending("ClusterQueue team is inactive")), None),
    ],
)
def test_what_a_head_means_for_those_behind(head, cause):
    assert cause_behind(head) == cause


@pytest.mark.parametrize(
    "not_ahead",
    [
        giant(created=20),
        giant(created=20, metadata={"annotations": {"kueue.x-k8s.io/priority-boost": "9"}}),
        giant(spec={"priority": -1}),
        giant(condition("Evicted", True, "PodsReadyTimeout", when=20)),
        giant(condition("Evicted", True, "AdmissionCheck", when=20)),
        giant(condition("Requeued", False, "Deactivated")),
        giant(condition("WaitingForReplacementPods", True)),
        giant(metadata=GATE),
        giant(spec={"active": False}),
        giant(queue="held"),
        workload("head", pending("workload namespace doesn't match ClusterQueue selector")),
    ],
)
def test_a_giant_that_is_not_ahead_in_the_line_blocks_nobody(not_ahead):
    assert cause_behind(not_ahead) is None


@pytest.mark.parametrize(
    "ahead",
    [
        giant(created=20, spec={"priority": 1}),
        giant(created=10),
        giant(metadata={"deletionTimestamp": at(30)}),
        giant(condition("Evicted", True, "Preempted", when=20)),
        workload("head", gpus=8, created=10),
    ],
)
def test_priority_goes_before_age_and_a_tie_goes_to_the_one_that_cannot_move(ahead):
    assert cause_behind(ahead) == BLOCKED


@pytest.mark.parametrize(
    ("behind", "cause"),
    [
        (follower(pending("Preempted"), condition("Evicted", True, "Preempted", "Preempted")), BLOCKED),
        (follower(pending("ClusterQueue team is inactive")), BLOCKED),
        (follower(pending(SHORT)), BLOCKED),
        (follower(gpus=8), "request_exceeds_capacity"),
        (follower(metadata=GATE), None),
    ],
)
def test_all_in_the_queue_without_a_fault_of_their_own_are_behind_a_blocked_head(behind, cause):
    assert cause_behind(giant(), behind) == cause


def test_a_best_effort_queue_has_no_head():
    assert cause_behind(giant(), queue=cluster_queue()) is None


def test_an_unknown_order_never_blames_a_head():
    by_usage = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    usage_based = cluster_queue(queueingStrategy="StrictFIFO", admissionScope=by_usage)
    assert cause_behind(giant(), queue=usage_based) == WAITING
    assert cause_behind(giant(), namespaces=("ml", "other")) == WAITING
    assert cause_behind(giant(), selector="team=a") == WAITING


def test_the_head_is_named_and_its_going_frees_the_line():
    head = giant(metadata=owned_by("big"))
    exporter, cluster = load([head, follower(), STRICT, *QUEUES], max_named_workloads=0)
    assert [row["position"] for row in rows_of(exporter).values()] == [1, 2]
    assert rows_of(exporter)["other", "follower"]["head"]["name"] == "head"
    labels = ("cluster_queue", "namespace", "workload", "owner_kind", "owner_name", "code", "cause")
    assert scrape_of(exporter).by("cluster_queue_head_info", *labels) == {
        ("team", "ml", "head", "Job", "big", "exceeds_quota", "request_exceeds_capacity"): 1
    }
    cluster.apply("DELETED", head)
    assert scrape_of(exporter).by("workloads", "cause", "attention") == {("", "waiting"): 1}


def test_an_unreadable_workload_elsewhere_does_not_silence_the_page():
    exporter, _ = load(
        [giant(), follower(), workload("odd", namespace="far", spec={"priority": []}), STRICT, *QUEUES]
    )
    assert exporter.stores.kueue.workloads.unreadable
    assert rows_of(exporter)["other", "follower"]["cause"] == BLOCKED
