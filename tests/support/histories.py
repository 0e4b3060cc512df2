"""A few Workloads and queues in many states, from which property tests make histories."""

from hypothesis import strategies as st

from tests.support.kueue import (
    SHORT,
    TOO_BIG,
    admitted,
    at,
    cluster_queue,
    cohort,
    condition,
    local_queue,
    pending,
    workload,
)

one_of = st.sampled_from
NAMESPACES, QUEUE_NAMES = one_of(["a", "b"]), one_of(["main", "side"])
CLUSTER_QUEUE_NAMES = one_of(["team", "rival"])
EVICTED = condition("Evicted", True, "PodsReadyTimeout", when=3)
CONDITIONS = [
    [],
    [pending(SHORT)],
    [pending(TOO_BIG, when=2)],
    [pending("ClusterQueue team is inactive")],
    [pending(""), EVICTED],
    admitted(1)[:1],
    admitted(1),
    [*admitted(1), EVICTED],
    [*admitted(1), condition("Finished", True)],
]
STATUSES = [
    {},
    {"requeueState": {"count": 2, "requeueAt": at(60)}},
    {"admissionChecks": [{"name": "c", "state": "Retry", "lastTransitionTime": at(4)}]},
    {"conditions": "unreadable"},
]
WORKLOADS = st.builds(
    lambda name, conditions, uid, **parts: workload(name, *conditions, metadata={"uid": uid}, **parts),
    one_of(["x", "y", "z"]),
    one_of(CONDITIONS),
    one_of(["first", "second"]),
    namespace=NAMESPACES,
    queue=QUEUE_NAMES,
    gpus=one_of([1, 6]),
    created=st.integers(0, 2),
    spec=one_of([{}, {}, {"priority": 5}, {"active": False}]),
    status=one_of(STATUSES),
)
QUEUES = (
    st.builds(
        local_queue, QUEUE_NAMES, NAMESPACES, CLUSTER_QUEUE_NAMES, stopPolicy=one_of(["None", "None", "Hold"])
    )
    | st.builds(
        cluster_queue,
        CLUSTER_QUEUE_NAMES,
        one_of([2, 4, 8]),
        one_of([None, None, ("FlavorNotFound", "")]),
        cohortName=one_of(["", "all"]),
        queueingStrategy=one_of(["StrictFIFO", "BestEffortFIFO"]),
    )
    | st.builds(cohort, st.just("all"), one_of([None, 4]))
)
START = [local_queue(namespace="a"), local_queue(namespace="b"), cluster_queue(queueingStrategy="StrictFIFO")]
