"""Joining the readings of GPUs to jobs, and to those that wait behind them."""

import pytest

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.gpu_use.readings import PodUse, Readings
from kueue_exporter.history.recording import record_of
from kueue_exporter.model.job import POD_GROUP, WORKLOAD
from kueue_exporter.model.job_use import MAY_IDLE_LABEL
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.incidents import every_incident
from kueue_exporter.present.queue_use import accelerators_by_queue
from kueue_exporter.present.rows import full_row
from kueue_exporter.present.viewer import Tenant, seen_by
from tests.schedulers.kai import builders as kai
from tests.support import pods
from tests.support.kueue import (
    GPU,
    KINDS,
    T0,
    cluster_queue,
    condition,
    local_queue,
    pending,
    resource_group,
    workload,
)
from tests.support.replay import feed
from tests.support.timed import timed

NOW = T0 + 7200
IDLE, BUSY = PodUse(4, 4, NOW - 3600), PodUse(4, utilization=0.9)
ONE_WORKS = PodUse(4, 3, NOW - 3600, 0.2)
SHORT = (
    "couldn't assign flavors to pod set main: "
    f"insufficient unused quota for {GPU} in flavor a100, 1 more needed"
)
STARTS = "Idle GPUs alone would let it start"


def holder(count=1, started=0, **pod_parts):
    """Its last Pod starts at `started`."""
    made = [
        pods.pod(f"train-{n}", pods.running(started * (n == count - 1)), f"n{n}", gpus=4, **pod_parts)
        for n in range(count)
    ]
    nodes = [pods.node(f"n{n}") for n in range(3)]
    return [pods.batch_job(), pods.admitted_job(count=count, gpus=4), *made, *nodes, pods.flavor(pool="gpu")]


def waiter(name="next", gpus=4, created=60, namespace="vision", **parts):
    return workload(
        name, pending(SHORT, when=created), gpus=gpus, created=created, namespace=namespace, **parts
    )


def one_queue(gpus=4, **spec):
    return [cluster_queue(gpus=gpus, **spec), local_queue(), local_queue(namespace="vision")]


def two_queues(team=None, other=None, cohort="all"):
    return [
        cluster_queue(cohortName="all", **team or {}),
        cluster_queue("other", **{"gpus": 0, "cohortName": cohort} | (other or {})),
        local_queue(),
        local_queue(namespace="vision", cluster_queue="other"),
    ]


def readings(*uses, at=NOW):
    return Readings(at, {("ml", f"train-{n}"): use for n, use in enumerate(uses) if use})


def look(objects, *uses, installed=()):
    exporter = Exporter(Settings(), kaiwo=False, clock=lambda: NOW)
    feed(exporter, objects, {*KINDS, *pods.KINDS, *installed})
    exporter.stores.gpu_use = readings(*uses)
    result = exporter.evaluate()
    assert not result.bugs
    return result


def row(result, name="job-train", kind=WORKLOAD):
    [job] = (job for job in result.of_kind(kind).in_namespace(None) if job.name == name)
    return full_row(result, job, with_holders=True)


@pytest.mark.parametrize(
    ("parts", "uses", "idle", "measured", "words"),
    [
        ({}, [IDLE], 4, 4, "all 4 of its GPUs have been idle for at least 1h"),
        ({}, [ONE_WORKS], 3, 4, "3 of its 4 GPUs"),
        ({}, [BUSY], 0, 4, ""),
        ({"count": 2}, [IDLE, None], 4, 4, "4 of its 8 GPUs"),
        ({"count": 2}, [IDLE, BUSY], 4, 8, "4 of its 8 GPUs"),
        ({"started": 7000}, [IDLE], 0, 4, ""),
        ({"count": 2, "started": 7000}, [IDLE, IDLE], 0, 8, ""),
        ({"metadata": {"labels": {MAY_IDLE_LABEL: "true"}}}, [IDLE], 0, 4, ""),
        ({"metadata": {"labels": {MAY_IDLE_LABEL: "false"}}}, [IDLE], 4, 4, "all 4"),
        # It sees GPUs that it did not ask for, and works on as many as it did.
        ({}, [PodUse(8, 4, NOW - 3600, 0.5)], 0, 4, ""),
    ],
)
def test_a_jobs_usage(parts, uses, idle, measured, words):
    found = row(look([*holder(**parts), *one_queue(8)], *uses))
    assert (found.usage.idle, found.usage.measured) == (idle, measured)
    assert (found.detail, found.attention, found.trouble) == ("gpus_idle" if idle else None, "none", None)
    assert words in found.summary
    assert [step.step for step in found.timeline][-1] == "running"


def test_unmeasured_and_shared_gpus_are_unknown():
    assert row(look([*holder(), *one_queue()], None)).usage is None
    objects = holder()
    objects[2]["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpumem"] = "3000"
    assert row(look([*objects, *one_queue()], IDLE)).usage is None


def test_the_holder_and_the_waiter_tell_of_each_other():
    result = look([*holder(), *one_queue(), waiter(), waiter("later", created=90)], IDLE)
    assert "2 jobs wait for what it holds: vision/next, vision/later." in row(result).summary
    assert row(result).trouble == "gpus_idle"
    assert f"{STARTS}. They are held by ml/job-train." in row(result, "next").summary
    assert "Idle" not in row(result, "later").summary
    assert row(result, "later").holders[0].usage.idle == 4
    [incident] = every_incident(result.incidents.found)
    assert (incident.trouble, incident.affected, incident.idle_accelerators) == ("gpus_idle", 1, 4)
    with seen_by(Tenant(result, frozenset({"ml"}))):
        assert "vision" not in row(result).summary
    with seen_by(Tenant(result, frozenset({"vision"}))):
        assert "held by a job of another team (4 GPUs)" in row(result, "next").summary


def lending(limit):
    group = resource_group(a100={GPU: 4})
    group["flavors"][0]["resources"][0]["lendingLimit"] = str(limit)
    return {"resourceGroups": [group]}


def of_flavor(name, quota):
    return {"resourceGroups": [resource_group(**{name: {GPU: quota}})]}


@pytest.mark.parametrize(
    ("queues", "gpus", "use", "waits", "starts"),
    [
        (one_queue(), 4, BUSY, False, False),
        (one_queue(), 4, ONE_WORKS, True, False),
        (one_queue(), 3, ONE_WORKS, True, True),
        (one_queue(), 5, IDLE, False, False),
        (one_queue(8), 4, IDLE, False, False),
        (one_queue(stopPolicy="Hold"), 4, IDLE, False, False),
        (two_queues(), 4, IDLE, True, True),
        (two_queues(team=lending(4)), 4, IDLE, True, True),
        (two_queues(team=lending(0)), 4, IDLE, False, False),
        (two_queues(other=of_flavor("a100", (0, 0))), 4, IDLE, False, False),
        (two_queues(other=of_flavor("h100", 2)), 4, IDLE, False, False),
        (two_queues(cohort="elsewhere"), 4, IDLE, False, False),
    ],
)
def test_who_waits_and_who_would_start(queues, gpus, use, waits, starts):
    result = look([*holder(), *queues, waiter(gpus=gpus)], use)
    assert ("vision/next" in row(result).summary, bool(row(result).trouble)) == (waits, waits)
    assert (STARTS in row(result, "next").summary) == starts


@pytest.mark.parametrize(("flavor", "waits"), [("a100", True), ("h100", False)])
def test_a_job_that_waits_for_another_flavor_is_not_behind_it(flavor, waits):
    other = pods.admitted_job("other", gpus=4)
    other["status"]["admission"]["podSetAssignments"][0]["flavors"] = {GPU: "h100"}
    queues = one_queue(resourceGroups=[resource_group(a100={GPU: 4}, h100={GPU: 4})])
    wanting = waiter()
    wanting["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"] = {"model": flavor}
    flavors = [pods.flavor(name, model=name) for name in ("a100", "h100")]
    result = look([*holder()[:-1], *flavors, other, *queues, wanting], IDLE)
    assert ("vision/next" in row(result).summary) == waits


def test_it_would_not_start_while_a_busy_job_has_its_cpus():
    def with_cpus(item, cpus):
        item["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpus
        return item

    other = pods.admitted_job("other")
    usage = {"flavors": {"cpu": "a100"}, "resourceUsage": {"cpu": "6"}}
    other["status"]["admission"]["podSetAssignments"][0] |= usage
    objects = [*holder(), other, *one_queue(resourceGroups=[resource_group(a100={GPU: 4, "cpu": 8})])]
    assert STARTS in row(look([*objects, with_cpus(waiter(), "2")], IDLE), "next").summary
    assert "Idle" not in row(look([*objects, with_cpus(waiter(), "3")], IDLE), "next").summary


def test_a_strict_fifo_head_that_needs_more_keeps_the_others_waiting():
    queues = one_queue(queueingStrategy="StrictFIFO")
    result = look([*holder(), *queues, waiter(), waiter("small", 1, created=90)], ONE_WORKS)
    assert "Idle" not in row(result, "next").summary + row(result, "small").summary


@pytest.mark.parametrize(
    ("reason", "message", "queue", "waits"),
    [
        ("OverLimit", "team quota has reached the allowable limit of GPUs.", "team", True),
        ("OverLimit", "other quota has reached the allowable limit of GPUs.", "other", False),
        ("OverLimit", "dept quota has reached the allowable limit of GPUs.", "other", True),
        ("NonPreemptibleOverQuota", "Workload requested 4 GPUs, but dept quota is 4 GPUs", "other", False),
        ("OverLimit", "team quota has reached the allowable limit of CPU cores.", "team", False),
        ("PodSchedulingErrors", "3 node(s) didn't have enough resources: GPUs.", "other", True),
    ],
)
def test_pod_groups(reason, message, queue, waits):
    def member(name, status, on, group):
        return pods.pod(name, status, on, None, 4, metadata={"annotations": {"pod-group-name": group}})

    objects = [
        kai.queue("dept"),
        kai.queue("team", "dept"),
        kai.queue("other", "dept"),
        pods.node("n0"),
        kai.pod_group(name="train", namespace="ml", started=T0, allocated={GPU: "4"}),
        member("train-0", pods.running(), "n0", "train"),
        kai.pod_group(
            kai.refusal({"reason": reason, "message": message}), name="next", namespace="ml", queue=queue
        ),
        member("next-0", pods.unschedulable(), "", "next"),
    ]
    found = row(look(objects, IDLE, installed=kai.INSTALLED), "train", POD_GROUP)
    assert (found.detail, found.usage.idle) == ("gpus_idle", 4)
    assert ("ml/next" in found.summary, found.trouble == "gpus_idle") == (waits, waits)


def test_a_queues_accelerators_side_by_side():
    result = look([*holder(2), *one_queue(8)], ONE_WORKS, None)
    assert accelerators_by_queue(result.kueue) == {
        "team": [{"resource": GPU, "reserved": 8, "running": 8, "busy": 1, "idle": 3}]
    }


def test_only_proved_time_is_counted_and_recorded():
    with timed([*holder(), *one_queue()], {*KINDS, *pods.KINDS}, start=NOW) as rig:

        def after(seconds, use):
            rig.now += seconds
            known = readings(use, at=rig.now)
            rig.exporter.stores.gpu_use = known if use else known.failed("it is down", rig.now)
            rig.evaluate()
            scrape = rig.scrape()
            return [
                [each.value for each in scrape.series(name)]
                for name in ("unused_resource_seconds_total", "idle_accelerators")
            ]

        # The hour before the exporter started may have been counted by another.
        assert after(60, IDLE) == [[240], [4]]
        assert after(60, None) == [[240], []]
        assert after(60, BUSY) == [[240], [0]]
        assert after(2000, PodUse(4, 2, rig.now + 200, 0.4)) == [[240 + 2 * 1800], [2]]
        done = condition("Finished", True, "Succeeded", when=rig.now - T0)
        rig.apply(
            pods.pod("train-0", pods.ended(when=rig.now - T0), "n0"), pods.admitted_job("train", done, gpus=4)
        )
        result = rig.evaluate()
        [ended] = result.ended
        assert record_of(result, ended).idle_gpu_hours == pytest.approx(
            (4 * 3660 + 2 * 1800) / 3600, abs=1e-3
        )


def test_a_busy_job_is_measured_again_with_each_new_reading():
    exporter = Exporter(Settings(), kaiwo=False, clock=lambda: NOW)
    feed(exporter, [*holder(), *one_queue()], {*KINDS, *pods.KINDS})
    for use in BUSY, IDLE, BUSY:
        exporter.stores.gpu_use = readings(use)
        assert [row(exporter.evaluate()).usage.idle for _ in range(2)] == [use.idle] * 2
