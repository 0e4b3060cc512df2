"""What the kubelet, the autoscalers, device plugins and a second scheduler do to a job's answer."""

import json

import pytest
from click.testing import CliRunner

from kueue_exporter.base.times import parse_time
from kueue_exporter.cli.main import main
from kueue_exporter.model.accelerators import define_accelerators
from tests.support.programs import DATA
from tests.support.timed import timed

NOON = "2026-09-14T12:00:00Z"
GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"


def case(name, *replacements, without=()):
    text = (DATA / f"cases/outside/{name}.json").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return [item for item in json.loads(text)["items"] if item["kind"] not in without]


def find(items, kind, reason=None):
    return [item for item in items if item["kind"] == kind and reason in (None, item.get("reason"))][-1]


@pytest.fixture
def explain(tmp_path):

    def run(items, *flags):
        saved = tmp_path / "saved.json"
        saved.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        arguments = ["explain", "-f", str(saved), "--at", NOON, "-o", "json", *flags]
        return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)

    yield run
    define_accelerators(())


@pytest.fixture
def verdict(explain):
    def run(items):
        [row] = explain(items, "finetune", "-n", "research")["workloads"]
        return row["detail"], row["attention"]

    return run


@pytest.mark.parametrize(
    ("failure", "then", "at", "right"),
    [
        ("FailedMount", "Pulling", "11:42", ("pods_starting", "waiting")),
        ("FailedMount", "Pulling", "11:40", ("volume_unavailable", "action_needed")),
        ("FailedMount", "SuccessfulAttachVolume", "11:42", ("volume_unavailable", "action_needed")),
        ("FailedAttachVolume", "SuccessfulAttachVolume", "11:42", ("pods_starting", "waiting")),
        ("FailedAttachVolume", "SuccessfulAttachVolume", "11:40", ("volume_unavailable", "action_needed")),
    ],
)
def test_a_failed_mount_is_past_once_a_later_step_has_begun(verdict, failure, then, at, right):
    items = case("mount-since-succeeded")
    find(items, "Event", "FailedMount")["reason"] = failure
    find(items, "Event", "Pulling").update(reason=then, lastTimestamp=f"2026-09-14T{at}:00Z")
    assert verdict(items) == right


def test_a_volume_is_blamed_only_if_no_node_that_it_may_need_is_full_or_cordoned(verdict):
    assert verdict(case("volume-zone-full")) == ("nodes_full", "unknown")
    assert verdict(case("volume-zone-full", without=["Node"])) == ("unschedulable", "unknown")
    items = [item for item in case("volume-zone-full") if item["metadata"]["name"] != "chat-a1b2c"]
    node = next(item for item in items if item["metadata"]["name"] == "gpu-a")
    node["spec"] = {"unschedulable": True}
    assert verdict(items) == ("nodes_unavailable", "unknown")
    del node["status"]["allocatable"][GPU]
    assert verdict(items) == ("volume_unavailable", "action_needed")


@pytest.mark.parametrize(("at", "attention"), [("11:06", "unknown"), ("11:50", "waiting")])
def test_a_scale_up_counts_for_a_quarter_of_an_hour(verdict, at, attention):
    assert verdict(case("scale-up-timed-out", ("T11:06", f"T{at}"))) == ("nodes_full", attention)


def test_a_scale_up_runs_out_though_no_object_changes():
    with timed(case("scale-up-timed-out"), start=parse_time("2026-09-14T11:07:00Z")) as rig:
        for attention in ("waiting", "unknown"):
            assert rig.scrape().by("workloads", "attention")[attention] == 1
            rig.wait(900)


@pytest.mark.parametrize(
    ("at", "nominated", "attention"),
    [
        ("11:10", "nodeclaim/new", "unknown"),
        ("11:59", "nodeclaim/new", "waiting"),
        ("11:59", "nodeclaim/new, node/gpu-2", "waiting"),
        ("11:59", "nodeclaim/new, node/gpu-1", "unknown"),
    ],
)
def test_a_nominated_node_is_not_coming_once_others_have_filled_it(verdict, at, nominated, attention):
    items = case("nominated-node-taken")
    said = {"message": f"Pod should schedule on: {nominated}", "lastTimestamp": f"2026-09-14T{at}:00Z"}
    find(items, "Event", "Nominated").update(said)
    assert verdict(items) == ("nodes_full", attention)


def test_pods_that_their_nodes_ended_did_not_crash(verdict):
    no_condition, no_reason = ("DisruptionTarget", "Other"), ('"Terminated"', '""')
    for changes in ([], [no_condition], [no_reason], [('"Terminated"', '"Evicted"')]):
        assert verdict(case("spot-shutdowns", *changes)) == ("pods_starting", "waiting")
    assert verdict(case("spot-shutdowns", no_condition, no_reason)) == ("container_crashing", "action_needed")


@pytest.mark.parametrize(
    ("active", "at", "detail"),
    [
        (0, "11:59", "pods_refused"),
        (0, "11:21", "pods_refused"),
        (1, "11:59", None),
        (None, "11:59", "pods_refused"),
        (None, "11:21", None),
    ],
)
def test_a_refusal_shows_in_a_file_without_pods(verdict, active, at, detail):
    items = case("refused-without-pods", ("T11:59", f"T{at}"), without=["Job"] * (active is None))
    if active:
        find(items, "Job")["status"] = {"active": active}
    assert verdict(items)[0] == detail


@pytest.mark.parametrize(
    ("name", "other", "flags", "idle"),
    [
        ("gpu-memory-counted", None, [], 1),
        ("network-devices-counted", None, [], 8),
        ("network-devices-counted", "nvidia.com/mig-1g.5gb", [], 8),
        ("network-devices-counted", "gpu.intel.com/millicores", [], 8),
        ("network-devices-counted", "google.com/tpu", [], 40),
        ("network-devices-counted", "example.com/npu", [], 8),
        ("network-devices-counted", "example.com/npu", ["--accelerator=example.com/n*"], 40),
        ("network-devices-counted", "example.com/npu", ["--accelerator=example.com/npu=part"], 8),
        ("network-devices-counted", "google.com/tpu", [f"--accelerator={GPU}=none"], 32),
    ],
)
def test_only_whole_accelerators_are_added_up(explain, name, other, flags, idle):
    answer = explain(case(name, *[(EFA, other)] * bool(other)), *flags)
    assert [incident["idle_accelerators"] for incident in answer["incidents"]] == [idle]


def test_an_accelerator_of_an_unknown_kind_is_refused():
    result = CliRunner().invoke(main, ["explain", "--accelerator", "example.com/npu=half"])
    assert (result.exit_code, "=part or =none" in result.stderr) == (2, True)


def counted_in_ten_seconds(items, *labels):
    with timed(items, installed=(), start=parse_time(NOON)) as rig:
        rig.wait(10)
        return {
            key: value for key, value in rig.scrape().by("resource_seconds_total", *labels).items() if value
        }


def test_parts_have_hours_of_their_own_and_network_devices_have_none():
    assert counted_in_ten_seconds(case("network-devices-counted"), "resource") == {GPU: 80}
    sliced = case("network-devices-counted", (EFA, "nvidia.com/mig-1g.5gb"))
    assert counted_in_ten_seconds(sliced, "resource") == {GPU: 80, "nvidia.com/mig-1g.5gb": 320}


@pytest.mark.parametrize(("without", "queue"), [([], "training"), (["Workload"], "open")])
def test_a_job_under_kueue_and_kai_counts_once(explain, without, queue):
    items = case("kueue-and-kai", without=without)
    assert counted_in_ten_seconds(items, "cluster_queue") == {queue: 80}
    assert [incident["idle_accelerators"] for incident in explain(items)["incidents"]] == [8]


def test_without_pods_the_label_of_a_pod_group_says_that_kueue_counts_it():
    items = case("kueue-and-kai", without=["Pod"])
    assert counted_in_ten_seconds(items, "cluster_queue") == {"training": 80, "open": 80}
    find(items, "PodGroup")["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "main"}
    assert counted_in_ten_seconds(items, "cluster_queue") == {"training": 80}


def test_a_pod_that_its_pod_group_owns_can_be_deleted():
    items = case("kueue-and-kai", without=["Workload"])
    pod, group = find(items, "Pod"), find(items, "PodGroup")["metadata"]["name"]
    owner = {"kind": "PodGroup", "name": group, "controller": True}
    pod["metadata"].update(labels={}, annotations={"pod-group-name": group}, ownerReferences=[owner])
    with timed(items, start=parse_time(NOON)) as rig:
        assert rig.scrape().by("kai_pod_groups", "attention") == {"action_needed": 1}
        rig.apply(pod, event="DELETED")
        assert rig.scrape().by("kai_pod_groups", "attention") == {"none": 1}
