"""The counters of resource-seconds, evictions and waits."""

import json
import subprocess
from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kueue_exporter.base.times import parse_time
from kueue_exporter.engine.accounting import KEEP_SECONDS
from kueue_exporter.kube.informer.memory import key_of, kind_of
from kueue_exporter.report.advice import ADVICE
from tests.schedulers.kai.builders import INSTALLED as KAI
from tests.schedulers.kai.builders import pod_group
from tests.support import histories, pods
from tests.support.kueue import (
    GPU,
    KINDS,
    SHORT,
    T0,
    admitted,
    cluster_queue,
    cohort,
    condition,
    local_queue,
    pending,
    pod_set,
    resource_group,
    workload,
)
from tests.support.programs import program
from tests.support.replay import events, last_scrape_of, load_json, snapshot
from tests.support.timed import namespace, timed

SECONDS, EVICTED, WAITS = "resource_seconds_total", "evicted_resource_seconds_total", "admission_wait_seconds"
QUEUES = [local_queue(), cluster_queue(gpus=16)]
NOT_READY = condition("PodsReady", False, "WaitForStart")
FINISHED = condition("Finished", True, "Succeeded")


def risen(rig, *labels, name=SECONDS):
    return {key: value for key, value in rig.scrape().by(name, *labels).items() if value}


def preempted(when):
    return [
        condition("Evicted", True, "Preempted", when=when),
        condition("Preempted", True, "InClusterQueue", when=when),
    ]


def gpus_of(item):
    return int(item["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"][GPU])


def deactivated_gpu_seconds(recorded, end):
    """By namespace, which in the recording is the queue's name, and by whether a reservation still shows."""
    seconds, last = Counter(), {}
    for event in (event for event in recorded if event["object"]["kind"] == "Workload"):
        item, name = event["object"], key_of(event["object"])
        true = {c["type"] for c in item.get("status", {}).get("conditions", ()) if c["status"] == "True"}
        if before := last.pop(name, None):
            seconds[before] -= gpus_of(item) * (end - event["t"])
        if not (event["type"] == "DELETED" or item["spec"]["active"] or "Finished" in true):
            last[name] = name[0], "QuotaReserved" in true
            seconds[last[name]] += gpus_of(item) * (end - event["t"])
    return seconds


@pytest.mark.parametrize("interval", [5, 30])
def test_a_busy_cluster_played_at_its_recorded_times_gives_its_true_totals(interval):
    truth = load_json("recordings/busy-v0.19.2/truth.json")
    recorded = events("busy-v0.19.2/events.jsonl.gz")
    with timed(start=truth["started_at"], team_label="team", scrape_interval=30) as rig:
        evaluated = 0
        for event in recorded:
            rig.now = truth["started_at"] + event["t"]
            rig.apply(event["object"], event=event["type"])
            if event["t"] > evaluated + interval:
                evaluated = event["t"]
                rig.evaluate()
        rig.wait(truth["started_at"] + truth["ends_at_t"] - rig.now)
        scrape = rig.scrape()
    deactivated = deactivated_gpu_seconds(recorded, truth["ends_at_t"])
    for queue, right in truth["cluster_queues"].items():
        states = scrape.by(SECONDS, "state", cluster_queue=queue)
        found = [
            # truth.json also counts Workloads that Kueue has deactivated, which neither wait nor hold quota.
            states["waiting"] + deactivated[queue, False],
            states["running"] + states["idle"] + deactivated[queue, True],
            scrape.total(f"{WAITS}_count", cluster_queue=queue),
        ]
        expected = [right[key] for key in ("waiting_gpu_seconds", "holding_gpu_seconds", "admissions")]
        assert found == pytest.approx(expected, rel=0.02), queue
        assert (scrape.total(EVICTED, cluster_queue=queue, reason="Preempted") > 0) == (
            right["preemptions"] > 0
        )
    assert set(scrape.by(SECONDS, "team", "resource")) == {
        (t, GPU) for t in ("perception", "pretraining", "batch")
    }
    assert scrape.total(EVICTED, reason="DeactivatedDueToMaximumExecutionTimeExceeded") > 0
    assert scrape.total(SECONDS, cluster_queue="speech", reason="quota_in_use") > 0


def test_time_in_which_the_pods_are_lost_is_not_counted_as_running():
    stuck = [pods.admitted_job(), pods.pod("train-0", pods.waiting("ImagePullBackOff"), "node")]
    with timed([*QUEUES, pods.node("node"), *stuck], pods.KINDS) as rig:
        rig.wait(100)
        [store] = (each for each in rig.exporter.stores.wanted() if each.resource.kind == "Pod")
        store.mark_down("", "the server is away")
        rig.wait(3600)
        rig.cluster.confirm()
        rig.wait(50)
        assert risen(rig, "state") == {"idle": 150}


@pytest.mark.parametrize(("pause", "counted"), [(30, 30), (3600, 0)])
async def test_time_in_which_the_process_was_paused_is_not_counted(pause, counted):
    with timed([*QUEUES, workload("w", pending(SHORT), gpus=1)]) as rig:
        await rig.exporter.latest()
        rig.now += pause
        await rig.exporter.latest()
        assert rig.scrape().total(SECONDS) == counted


def test_a_cohorts_own_quota_is_served():
    with timed([cohort("all", 100)]) as rig:
        assert rig.scrape().by("cohort_nominal_quota", "cohort", "resource") == {("all", GPU): 100}


def state_from_scratch(item):
    """From the object alone, in the words of the docs."""
    conditions = item["status"]["conditions"]
    true = (
        {each["type"] for each in conditions if each["status"] == "True"}
        if isinstance(conditions, list)
        else None
    )
    if true is None or "Finished" in true or not item["spec"].get("active", True):
        return None
    if "QuotaReserved" in true:
        return "running" if "Admitted" in true and "Evicted" not in true else "idle"
    return "waiting"


# Queues that are never stopped, so that a state follows from the Workload alone.
QUEUE_CHANGES = histories.QUEUES.filter(lambda item: item["spec"].get("stopPolicy") != "Hold")
STEPS = st.one_of(
    st.tuples(st.sampled_from(["MODIFIED", "MODIFIED", "DELETED"]), histories.WORKLOADS),
    st.tuples(st.just("MODIFIED"), histories.WORKLOADS | QUEUE_CHANGES),
    st.tuples(st.just("time"), st.integers(1, 500)),
    st.tuples(st.sampled_from(["evaluate", "relist"]), st.none()),
    st.tuples(st.just("outage"), st.lists(histories.WORKLOADS, max_size=3)),
)


@settings(max_examples=40, phases=[Phase.generate])
@given(
    st.lists(histories.WORKLOADS, max_size=4),
    st.lists(STEPS, min_size=15, max_size=40),
    st.sampled_from([10000, 24]),
)
def test_the_counters_equal_a_sum_from_scratch_and_never_go_down(first, steps, limit):
    workloads, right, last = {key_of(item): item for item in first}, Counter(), {}
    with timed([*histories.START, *first], max_groups=limit) as rig:
        store = rig.exporter.stores.kueue.workloads
        for step, value in [*steps, ("evaluate", None)]:
            if step == "time":
                rig.now += value
                for (name, _), item in workloads.items():
                    amount = gpus_of(item)
                    right[name if limit > 24 else "", state_from_scratch(item)] += amount * value
            elif step == "relist":
                rig.cluster.relist(store)
            elif step == "outage":
                rig.evaluate()
                store.mark_down("", "refused")
                rig.wait(1000)
                for item in value:
                    rig.cluster._objects[kind_of(item)][key_of(item)] = json.dumps(item).encode()
                    workloads[key_of(item)] = item
                rig.cluster.relist(store)
                rig.evaluate()
            elif step == "evaluate":
                rig.evaluate()
                scrape = rig.scrape()
                now = {
                    (s.name, *s.labels.items()): s.value
                    for name in (SECONDS, EVICTED)
                    for s in scrape.series(name)
                }
                assert [series for series, before in last.items() if now[series] < before] == []
                last = now
            else:
                rig.apply(value, event=step)
                if value["kind"] == "Workload":
                    workloads[key_of(value)] = value
                    if step == "DELETED":
                        del workloads[key_of(value)]
        found = Counter()
        for (name, state), seconds in risen(rig, "namespace", "state").items():
            found[name if limit > 24 else "", state] += seconds
    assert found == pytest.approx({key: seconds for key, seconds in right.items() if key[1]})


def test_a_job_that_comes_and_goes_between_two_evaluations_is_counted_in_each_state():
    with timed(QUEUES) as rig:
        for seconds, conditions in (
            (7, []),
            (2, [*admitted(7), NOT_READY]),
            (5, admitted(7)),
            (9, [*admitted(7), FINISHED]),
        ):
            rig.apply(workload("brief", *conditions, gpus=4))
            rig.now += seconds
        rig.evaluate()
        right = {("waiting", "no_decision"): 28, ("idle", "pods_not_ready"): 8, ("running", ""): 20}
        assert risen(rig, "state", "reason") == right
        buckets = rig.scrape().by(f"{WAITS}_bucket", "le", team="", cluster_queue="team")
        assert (buckets["5.0"], buckets["15.0"], buckets["+Inf"], rig.scrape().total(f"{WAITS}_sum")) == (
            0,
            1,
            1,
            7,
        )


def test_idle_time_has_the_reason_that_pods_and_nodes_give_and_each_reason_has_advice():
    objects = snapshot("ground-v0.12.3")
    last = max(parse_time(item["metadata"]["creationTimestamp"]) for item in objects)
    with timed(objects, start=last + 60) as rig:
        rig.wait(10)
        idle = {reason for state, reason in risen(rig, "state", "reason") if state == "idle"}
        assert {"image_pull_failed", "nodes_fragmented"} < idle <= set(ADVICE)
        assert risen(rig, "state")["running"] > 0


def test_a_scrape_changes_nothing():
    with timed([*QUEUES, workload("job", *admitted())]) as rig:
        rig.wait(10)
        before = rig.scrape().series(SECONDS)
        rig.now += 5
        assert last_scrape_of(rig.exporter).series(SECONDS) == before
        rig.evaluate()
        assert risen(rig, "state") == {"running": 15}


def test_a_new_series_reads_zero_for_a_scrape_interval_and_the_usual_ones_are_there_already():
    with timed(QUEUES, scrape_interval=30) as rig:
        assert rig.scrape().value(SECONDS, state="running") == rig.scrape().value(f"{WAITS}_count") == 0
        assert rig.scrape().value(EVICTED, reason="Preempted") == 0
        rig.apply(workload("runs", *admitted()), workload("lost", queue="typo"))
        rig.wait(31)
        assert (rig.scrape().value(SECONDS, reason="local_queue_deleted"), risen(rig, "state")) == (
            0,
            {"running": 31},
        )
        rig.wait(3)
        assert rig.scrape().value(SECONDS, reason="local_queue_deleted") == 34


def test_the_series_of_a_queue_that_comes_with_its_first_job_start_at_zero():
    with timed([cluster_queue()], scrape_interval=30) as rig:
        rig.apply(local_queue(), workload("job", *admitted()))
        rig.wait(29)
        assert (rig.scrape().value(SECONDS, state="running"), rig.scrape().value(f"{WAITS}_count")) == (0, 0)
        rig.wait(5)
        assert (risen(rig, "state"), rig.scrape().value(f"{WAITS}_count")) == ({"running": 34}, 1)


def test_the_wait_behind_a_head_changes_its_reason_with_the_head():
    strict = [local_queue(), cluster_queue(queueingStrategy="StrictFIFO")]
    with timed([*strict, workload("head", pending(SHORT)), workload("next", created=1, gpus=2)]) as rig:
        rig.wait(10)
        rig.apply(workload("head", gpus=100))
        rig.wait(3)
        found = risen(rig, "reason")
        assert (found["behind_waiting_head"], found["behind_blocked_head"]) == (20, 6)


@pytest.mark.parametrize(
    "objects",
    [
        [*QUEUES, workload("job", spec={"active": False})],
        [local_queue(stopPolicy="Hold"), cluster_queue(), workload("job")],
        [*QUEUES, workload("job", *admitted(), FINISHED)],
        [*QUEUES, workload("job", spec={"podSets": [pod_set({"cpu": "4", "example.com/invented": "1"})]})],
    ],
    ids=["deactivated", "paused", "finished", "no accelerator"],
)
def test_what_is_not_counted(objects):
    with timed(objects) as rig:
        rig.wait(10)
        assert risen(rig, "state") == {}


def test_a_flag_names_other_resources():
    job = workload("job", spec={"podSets": [pod_set({"cpu": "500m", GPU: "1"})]})
    queue = cluster_queue(resourceGroups=[resource_group(a100={"cpu": 8, GPU: 8})])
    for chosen, right in ((), {GPU: 10}), (["cpu"], {"cpu": 5}):
        with timed([local_queue(), queue, job], accounting_resources=frozenset(chosen)) as rig:
            rig.wait(10)
            assert risen(rig, "resource") == right


def test_an_eviction_costs_what_had_run_and_the_next_wait_starts_at_the_requeue():
    with timed([*QUEUES, workload("job", gpus=2)]) as rig:
        for seconds, conditions in [
            (20, [*admitted(), NOT_READY]),
            (100, admitted()),
            (5, [*admitted(), *preempted(120)]),
            (40, [pending(SHORT), *preempted(120), condition("Requeued", True, when=125)]),
            (1, [*admitted(165), condition("Requeued", True, when=125)]),
        ]:
            rig.apply(workload("job", *conditions, gpus=2))
            rig.wait(seconds)
        assert risen(rig, "reason", name=EVICTED) == {"Preempted": 200}
        assert rig.scrape().value(SECONDS, state="idle", reason="eviction_not_finished") == 10
        assert (rig.scrape().total(f"{WAITS}_count"), rig.scrape().total(f"{WAITS}_sum")) == (2, 40)


@pytest.mark.parametrize(
    ("readiness", "lost"),
    [
        ([], 1010),
        ([NOT_READY], 0),
        ([condition("PodsReady", False, "WaitForRecovery", when=-5)], 0),
        ([condition("PodsReady", True, "Started", when=-100)], 110),
    ],
    ids=["running", "never ready", "recovering", "ready late"],
)
def test_a_job_from_before_the_start_has_run_only_as_long_as_it_shows(readiness, lost):
    with timed([*QUEUES, workload("job", *admitted(-1000), *readiness)]) as rig:
        rig.wait(10)
        rig.apply(
            workload(
                "job", *admitted(-1000), *readiness, condition("Evicted", True, "PodsReadyTimeout", when=10)
            )
        )
        rig.evaluate()
        assert rig.scrape().total(EVICTED, reason="PodsReadyTimeout") == rig.scrape().total(EVICTED) == lost
        assert rig.scrape().total(f"{WAITS}_count") == 0


def test_an_eviction_does_not_cost_the_time_that_was_counted_as_idle():
    with timed([*QUEUES, pods.node("node"), pods.admitted_job()], pods.KINDS) as rig:
        for seconds, status in [(10, pods.running()), (300, pods.crashing())] * 2:
            rig.apply(pods.pod("pod", status, "node"))
            rig.wait(seconds)
            rig.apply(pods.admitted_job())
        rig.apply(pods.admitted_job("train", *preempted(620)))
        rig.evaluate()
        assert risen(rig, "state") == {"running": 20, "idle": 600}
        assert risen(rig, "reason", name=EVICTED) == {"Preempted": 20}


def test_what_happens_out_of_sight_is_not_guessed_at():
    with timed([*QUEUES, workload("runs", *admitted()), workload("waits")]) as rig:
        store = rig.exporter.stores.kueue.workloads
        rig.wait(10)
        store.mark_down("", "refused")
        rig.wait(500)
        rig.apply(workload("runs", *preempted(200)), workload("waits", *admitted(200)))
        rig.cluster.relist(store)
        rig.wait(1)
        assert risen(rig, "state") == {"running": 11, "waiting": 11}
        assert rig.scrape().total(EVICTED) == rig.scrape().total(f"{WAITS}_count") == 0


def test_pod_groups_are_counted_like_workloads():
    asked = {GPU: "500m", "cpu": "1"}
    with timed(installed=KAI) as rig:
        for seconds, changes in [
            (40, {}),
            (100, {"allocated": asked, "started": T0 + 40}),
            (20, {"started": T0 + 40, "evicted": T0 + 140}),
            (1, {"allocated": asked, "started": T0 + 160, "evicted": T0 + 140}),
        ]:
            rig.apply(pod_group(created=T0, requested=asked, **changes))
            rig.wait(seconds)
        assert risen(rig, "cluster_queue", "resource", "state") == {
            ("team", GPU, "waiting"): 30,
            ("team", GPU, "running"): 50.5,
        }
        assert risen(rig, "reason", name=EVICTED) == {"Preempted": 50}
        assert (rig.scrape().total(f"{WAITS}_count"), rig.scrape().total(f"{WAITS}_sum")) == (2, 60)


def test_a_flood_of_invented_names_folds_and_leaves_room_for_others():
    flood = [
        pod_group(name=f"pg-{n}", queue=f"q-{n}", requested={f"vendor-{n}.io/gpu": "1"}) for n in range(200)
    ]
    with timed(flood, installed=KINDS + KAI, max_groups=60) as rig:
        rig.wait(10)
        rig.apply(*QUEUES, workload("job", *admitted()))
        rig.wait(10)
        scrape = rig.scrape()
        assert len(scrape.series(SECONDS) + scrape.series(EVICTED)) <= 60
        assert risen(rig, "namespace") == {"team": 200 * 20, "ml": 10}
        assert (
            scrape.value(SECONDS, namespace="ml", cluster_queue="team", resource=GPU, state="running") == 10
        )


@pytest.mark.parametrize("limit", [10000, 100])
def test_months_of_changing_names_stay_within_the_limit(limit):
    with timed([*QUEUES], max_groups=limit) as rig:
        sizes = []
        for number in range(180):
            name = f"run-{number}"
            objects = [
                cluster_queue(name),
                local_queue(namespace=name, cluster_queue=name),
                workload("job", *admitted(), namespace=name, status={"admission": {"clusterQueue": name}}),
            ]
            rig.apply(*objects)
            rig.wait(6 * 3600 if limit > 100 else 600)
            rig.apply(*objects, event="DELETED")
            if number % 30 == 29:
                scrape = rig.scrape()
                sizes.append(max(len(scrape.series(SECONDS)), len(scrape.series(f"{WAITS}_bucket"))))
        assert max(sizes) <= min(limit + 32, 200)
        if limit == 100:
            rig.evaluate()
            assert (risen(rig, "state"), rig.scrape().total(f"{WAITS}_count")) == (
                {"running": 180 * 600},
                180,
            )
        for _ in range(3):
            rig.wait(KEEP_SECONDS / 2)
        assert set(rig.scrape().by(SECONDS, "namespace")) == {"ml"}


def test_the_team_comes_from_the_namespace_and_a_change_keeps_what_was_counted():
    jobs = [workload("job", *admitted(), namespace=name) for name in ("ml", "scratch")]
    with timed(
        [*QUEUES, *jobs, namespace("ml", owner="vision"), namespace("scratch")], team_label="owner"
    ) as rig:
        rig.wait(10)
        assert rig.scrape().by("namespace_info", "namespace", "team") == {
            ("ml", "vision"): 1,
            ("scratch", ""): 1,
        }
        rig.apply(namespace("ml", owner="speech"))
        rig.wait(5)
        assert risen(rig, "namespace", "team") == {
            ("ml", "vision"): 10,
            ("ml", "speech"): 5,
            ("scratch", ""): 15,
        }


def test_a_trouble_has_the_team_and_keeps_its_clock_when_that_changes():
    with timed([*QUEUES, namespace("ml", owner="vision")], team_label="owner") as rig:
        rig.apply(workload("job", queue="typo"))
        rig.wait(100)
        rig.apply(namespace("ml", owner="speech"))
        rig.wait(100)
        assert rig.scrape().by("trouble_seconds", "team", trouble="need_action") == {"speech": 200}
        for name in "trouble_workloads", "trouble_oldest_info":
            assert set(rig.scrape().by(name, "team")) == {"speech"}


@pytest.mark.parametrize(
    ("label", "kaiwo", "stores"), [("", False, 0), ("t", False, 1), ("", True, 1), ("t", True, 1)]
)
def test_namespaces_are_watched_once_and_only_if_needed(label, kaiwo, stores):
    installed = [*KINDS, ("", "Namespace"), *[("kaiwo.silogen.ai", "KaiwoQueueConfig")] * kaiwo]
    with timed(installed=installed, team_label=label) as rig:
        assert len(rig.scrape().series("source_up", resource="namespaces")) == stores


def test_prometheus_reads_the_histogram_as_one():
    with timed(QUEUES) as rig:
        lines = [line for line in rig.scrape().text.splitlines(keepends=True) if WAITS in line]
    result = subprocess.run(
        [program("promtool"), "check", "metrics"],
        input="".join(lines).encode(),
        capture_output=True,
        check=False,
    )
    assert (result.returncode, len(lines)) == (0, 2 + 16 + 2), result.stderr


@pytest.mark.parametrize(("status", "lost"), [(pods.running(-100), 110), (pods.crashing(), 0)])
def test_a_job_from_before_the_start_has_run_since_its_pods_started(status, lost):
    objects = pods.node("node"), pods.admitted_job(when=-1000), pods.pod("pod", status, "node", created=-1000)
    with timed([*QUEUES, *objects], pods.KINDS) as rig:
        rig.wait(10)
        rig.apply(pods.admitted_job("train", *preempted(10), when=-1000))
        rig.evaluate()
        assert rig.scrape().total(EVICTED) == lost
