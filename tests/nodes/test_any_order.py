"""In whatever order Pods, Nodes, Events and Workloads arrive, the reading equals one made from scratch."""

import time

from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_exporter.engine.once import Evaluator
from kueue_exporter.kube.informer.memory import key_of
from tests.support.kueue import (
    SHORT,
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
from tests.support.pods import (
    KINDS,
    admitted_job,
    batch_job,
    deleted,
    ended,
    event,
    flavor,
    node,
    pod,
    running,
    taint,
    unschedulable,
    waiting,
)
from tests.support.replay import feed, scheduler_series

one_of = st.sampled_from
JOBS, NODES = one_of("ab"), one_of(["n1", "n2"])
MARKS = [{}, {}, deleted(5), {"annotations": {}}]
BOUND = st.builds(
    pod,
    one_of("pqr"),
    one_of([running(), running(), waiting(), waiting("ErrImagePull"), ended(), ended(1)]),
    NODES,
    JOBS | st.none(),
    one_of([2, 4]),
    metadata=one_of(MARKS),
)
UNBOUND = st.builds(pod, one_of("pqr"), st.just(unschedulable()), job=JOBS, gpus=one_of([2, 4, 8]))
OBJECTS = st.one_of(
    BOUND,
    UNBOUND,
    st.builds(
        node, NODES, one_of([4, 8]), one_of([True, True, "Unknown"]), taints=one_of([[], [], [taint("t")]])
    ),
    st.builds(admitted_job, JOBS, count=one_of([1, 2])),
    st.builds(admitted_job, JOBS, st.just(condition("Evicted", True, "Preempted"))),
    JOBS.map(lambda name: workload(f"job-{name}", pending(SHORT), metadata=owned_by(name))),
    st.builds(batch_job, JOBS, st.booleans()),
    one_of([("FailedCreate", "Job/a"), ("FailedMount", "Pod/p"), ("TriggeredScaleUp", "Pod/q")]).map(
        lambda about: event(*about, "denied")
    ),
)
ACTIONS = one_of(["put", "put", "put", "put", "delete", "put unseen", "delete unseen"])
START = [local_queue(), cluster_queue(), flavor(), node("n1"), admitted_job("a", count=2)]


def reading(exporter):
    gauges = sorted(line for line in scheduler_series(exporter) if "_total" not in line)
    # A job that has just lost its Workload gets another minute, which only a watcher can know.
    much_later = Evaluator(exporter.stores, at=time.time() + 3600).result()
    unqueued = sorted((str(job.subject), job.detail) for job in much_later.kueue.unqueued.overdue)
    # So can only a watcher know since when a job has had a trouble.
    rows = {key: row | {"trouble": None, "troubles": ()} for key, row in rows_of(exporter).items()}
    troubles = {job.name: list(much_later.troubles_of(job)) for job in much_later.kueue.in_namespace(None)}
    return rows, troubles, [line for line in gauges if "unqueued" not in line], unqueued


@settings(max_examples=20)
@given(
    st.lists(st.tuples(ACTIONS, OBJECTS, one_of(["", "look", "look", "compare"])), min_size=10, max_size=30)
)
def test_any_history_of_pods_nodes_events_and_jobs(steps):
    exporter, cluster = load(START, KINDS)
    world = {(item["kind"], key_of(item)): item for item in START}
    for version, (action, item, afterwards) in enumerate(steps):
        item["metadata"]["resourceVersion"] = str(version)
        if action.startswith("put"):
            world[item["kind"], key_of(item)] = item
        else:
            world.pop((item["kind"], key_of(item)), None)
        if action.endswith("unseen"):
            cluster = feed(exporter, world.values(), KINDS)
            cluster.relist(
                next(store for store in exporter.stores.wanted() if store.resource.kind == item["kind"])
            )
        else:
            cluster.apply("MODIFIED" if action == "put" else "DELETED", item)
        if afterwards == "look":
            exporter.evaluate()
        elif afterwards == "compare":
            assert reading(exporter) == reading(load(world.values(), KINDS)[0])
    assert reading(exporter) == reading(load(world.values(), KINDS)[0])


def test_a_heartbeat_is_no_change_to_a_node():
    exporter, cluster = load([node("n1")], KINDS)
    before = exporter.stores.cluster.nodes.get("n1")
    later = node("n1")
    later["status"]["conditions"][0]["lastHeartbeatTime"] = at(60)
    cluster.apply("MODIFIED", later)
    assert exporter.stores.cluster.nodes.get("n1") == before


def test_events_and_jobs_that_nobody_needs_are_not_held():
    done = batch_job("done", status={"conditions": [condition("Complete", True)]})
    events = [event(reason, "Pod/p", "") for reason in ("Pulled", "Scheduled", "FailedMount")]
    exporter, _ = load([*events, done, batch_job("plain", labels={}), batch_job("queued")], KINDS)
    assert [job.name for job in exporter.stores.cluster.jobs.records()] == ["queued"]
    assert len(list(exporter.stores.cluster.events.records())) == 1
