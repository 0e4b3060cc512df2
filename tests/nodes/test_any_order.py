"""In whatever order Pods, Nodes, Events and Workloads arrive, the reading equals one made from scratch."""

from hypothesis import given, settings
from hypothesis import strategies as st

from kueue_exporter.kube.informer.memory import key_of
from tests.support.kueue import (
    SHORT,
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
from tests.support.replay import feed, scrape_of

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


def reading(kueue):
    gauges = sorted(line for line in scrape_of(kueue).text.splitlines() if "_total" not in line)
    # A job that has just lost its Workload gets another minute, which only a watcher can know.
    unqueued = sorted((str(job.subject), job.detail) for job in kueue.unqueued_jobs.find(float("inf")))
    return rows_of(kueue), [line for line in gauges if "unqueued" not in line], unqueued


@settings(max_examples=30)
@given(
    st.lists(st.tuples(ACTIONS, OBJECTS, one_of(["", "look", "look", "compare"])), min_size=10, max_size=30)
)
def test_any_history_of_pods_nodes_events_and_jobs(steps):
    kueue, cluster = load(START, KINDS)
    world = {(item["kind"], key_of(item)): item for item in START}
    for version, (action, item, afterwards) in enumerate(steps):
        item["metadata"]["resourceVersion"] = str(version)
        if action.startswith("put"):
            world[item["kind"], key_of(item)] = item
        else:
            world.pop((item["kind"], key_of(item)), None)
        if action.endswith("unseen"):
            cluster = feed(kueue, world.values(), KINDS)
            cluster.relist(next(store for store in kueue.stores() if store.resource.kind == item["kind"]))
        else:
            cluster.apply("MODIFIED" if action == "put" else "DELETED", item)
        if afterwards == "look":
            kueue.view()
        elif afterwards == "compare":
            assert reading(kueue) == reading(load(world.values(), KINDS)[0])
    assert reading(kueue) == reading(load(world.values(), KINDS)[0])


def test_a_heartbeat_judges_nothing_and_a_pods_change_only_its_own_job(monkeypatch):
    jobs = [item for name in "abc" for item in (admitted_job(name), pod(name, running(), "n1", name))]
    kueue, cluster = load(
        [node("n1"), *jobs, admitted_job("d"), pod("d", unschedulable(), job="d", gpus=4)], KINDS
    )
    kueue.view()
    judged, refine = [], kueue.pods.refine
    monkeypatch.setattr(kueue.pods, "refine", lambda job, own: judged.append(job.name) or refine(job, own))

    cluster.apply("MODIFIED", node("n1", when=60))
    kueue.view()
    assert judged == []
    cluster.apply("MODIFIED", pod("a", running(ready=False), "n1", "a"))
    kueue.view()
    assert set(judged) == {"job-a"}


def test_events_and_jobs_that_nobody_needs_are_not_held():
    done = batch_job("done", status={"conditions": [condition("Complete", True)]})
    events = [event(reason, "Pod/p", "") for reason in ("Pulled", "FailedScheduling", "FailedMount")]
    kueue, _ = load([*events, done, batch_job("plain", labels={}), batch_job("queued")], KINDS)
    assert [job.name for job in kueue.cluster.jobs.records()] == ["queued"]
    assert len(list(kueue.cluster.events.records())) == 1
