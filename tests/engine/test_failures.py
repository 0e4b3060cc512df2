"""Nodes at fault, too many failures, and their series. Each beside its nearest healthy neighbour."""

import json
import re
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from kueue_exporter.present.nodes import node_row
from kueue_exporter.present.viewer import Tenant, seen_by
from tests.support import failures, pods
from tests.support.failures import ended_job, node_with
from tests.support.kueue import GPU, SHORT, T0, cluster_queue, condition, local_queue, pending, workload
from tests.support.programs import DATA
from tests.support.replay import incidents_of
from tests.support.serving import Site
from tests.support.timed import timed


def cluster(*objects, **settings):
    base = [cluster_queue(), local_queue(), pods.flavor(pool="gpu"), *map(node_with, ("n0", "n1", "n2"))]
    return timed([*base, *objects], pods.KINDS, **settings)


def faults(rig):
    return {(each.labels["node"], each.labels["fault"]) for each in rig.scrape().series("node_faults")}


def alerting(rig):
    rig.wait(61)
    return {each.labels["trouble"] for each in rig.scrape().series("trouble_seconds") if each.value} - {
        "lease_not_found"
    }


def end(rig, how, *namespaces, on="n0", **parts):
    for number, namespace in enumerate(namespaces):
        name = f"{how.__name__}-{int(rig.now)}-{number}"
        done = ended_job(name, how, int(rig.now - T0), on, namespace, **parts)
        rig.apply(pods.admitted_job(name, namespace=namespace, when=int(rig.now - T0)), *done)


@pytest.mark.parametrize(
    ("node", "fault"),
    [
        (node_with("n0", 3), "devices_lost"),
        (node_with("n0", 3, ready=False), None),
        (node_with("n0", 4, condition("AcceleratedHardwareReady", False, "NvidiaXID79Error")), "gpu_fault"),
        (node_with("n0", 4, condition("AcceleratedHardwareReady", True)), None),
        (node_with("n0", 4, condition("GpuMemWatch", True)), "gpu_fault"),
        (node_with("n0", 4, condition("GpuMemWatch", False)), None),
        (node_with("n0", 4, condition("AMDGPUProblem", True)), "gpu_fault"),
        (node_with("n0", 4, condition("DiskPressure", True)), None),
        (node_with(labels={"metricsexporter.amd.com.gpu.3.state": "unhealthy"}), "gpu_fault"),
        (node_with(taints=[pods.taint("nvidia.com/gpu-xid-error")]), "gpu_fault"),
        (node_with(taints=[pods.taint("nvidia.com/gpu", "present")]), None),
    ],
)
def test_a_nodes_own_signs(node, fault):
    with cluster() as rig:
        rig.apply(node)
        assert faults(rig) == ({("n0", fault)} if fault else set())


@pytest.mark.parametrize(
    ("reason", "namespaces", "found"),
    [
        ("UnexpectedAdmissionError", "aaa", True),
        ("UnexpectedAdmissionError", "ab", False),
        ("OutOfcpu", "aaaaa", False),
        ("OutOfcpu", "aab", True),
    ],
)
def test_rejected_pods_count_after_they_are_deleted(reason, namespaces, found):
    status = failures.rejected(0, reason)
    rejected = [
        pods.pod(f"p{n}", status, "n0", metadata={"namespace": ns}) for n, ns in enumerate(namespaces)
    ]
    with cluster(*rejected) as rig:
        rig.apply(*rejected, event="DELETED")
        assert faults(rig) == ({("n0", "rejects_pods")} if found else set())


def test_pods_that_a_reboot_left_rejected_do_not_count():
    rejected = [pods.pod(f"p{n}", failures.rejected(0), "n0", created=-900) for n in range(4)]
    with cluster(*rejected) as rig:
        assert faults(rig) == set()


def test_cordoning_ends_the_alert_and_uncordoning_the_fault():
    with cluster(*(pods.pod(f"p{n}", failures.rejected(0), "n0") for n in range(3))) as rig:
        assert alerting(rig) == {"node_failing_jobs"}
        rig.apply(node_with(unschedulable=True))
        assert (alerting(rig), faults(rig)) == (set(), {("n0", "rejects_pods")})
        rig.apply(node_with())
        assert (alerting(rig), faults(rig)) == (set(), set())


def test_a_node_flaps_at_its_third_return_even_between_two_evaluations():
    with cluster() as rig:
        for when in (100, 200, 300):
            assert faults(rig) == set()
            rig.apply(node_with(ready=False, when=when - 50), node_with(when=when))
            rig.wait(100)
        assert faults(rig) == {("n0", "flapping")}
        rig.wait(6 * 3600)
        assert faults(rig) == set()


@pytest.mark.parametrize(
    ("how", "namespaces", "successes", "trouble"),
    [
        (failures.out_of_memory, "aaaaa", 0, "workloads_failing"),
        (failures.crashed, "aaaaa", 0, "workloads_failing"),
        (failures.out_of_memory, "aaaab", 0, None),
        (failures.node_lost, "aab", 56, "infrastructure_failing_jobs"),
        (failures.node_lost, "aab", 57, None),
        (failures.node_lost, "ab", 0, None),
        (failures.node_lost, "aaaaa", 0, None),
        (failures.drained, "aaaaabc", 0, None),
        (failures.shut_down, "aaaaabc", 0, None),
    ],
)
def test_too_many_failures_alert_for_an_hour(how, namespaces, successes, trouble):
    with cluster() as rig:
        end(rig, how, *namespaces)
        end(rig, failures.succeeded, *"c" * successes, on="n1")
        assert alerting(rig) == ({trouble} if trouble else set())
        rig.wait(3600)
        assert alerting(rig) == set()


@pytest.mark.parametrize("node_goes", [True, False])
@pytest.mark.parametrize(("capacity", "pages"), [("spot", False), ("on-demand", True)])
def test_a_spot_node_that_goes_without_a_word_pages_nobody(capacity, pages, node_goes):
    rented = node_with("rented", labels={"karpenter.sh/capacity-type": capacity})
    with cluster(rented) as rig:
        rig.apply(rented, event="DELETED" if node_goes else "MODIFIED")
        rig.wait(60)
        end(rig, failures.node_lost, *"aab", on="rented")
        assert alerting(rig) == ({"infrastructure_failing_jobs"} if pages else set())


def test_emptying_a_queue_hides_no_failures():
    queued = [workload(f"w{n}", pending(SHORT)) for n in range(60)]
    with cluster(*queued) as rig:
        rig.apply(*queued, event="DELETED")
        end(rig, failures.node_lost, *"aab")
        assert "infrastructure_failing_jobs" in alerting(rig)


def test_counters_start_at_zero_and_count_only_what_was_seen_to_end():
    with cluster(*ended_job("old", failures.out_of_memory, -60), scrape_interval=30) as rig:
        rig.wait(100)
        assert rig.scrape().series("workloads_finished_total") == []
        end(rig, failures.out_of_memory, "ml", ran=100, gpus=2)
        end(rig, failures.succeeded, "ml")
        assert rig.scrape().by("workloads_finished_total", "outcome") == {"failed": 0, "succeeded": 0}
        for store in list(rig.exporter.stores.wanted()):
            rig.cluster.relist(store)
        rig.wait(35)
        scrape = rig.scrape()
        assert scrape.by("workloads_finished_total", "outcome") == {"failed": 1, "succeeded": 1}
        assert scrape.by("workloads_failed_total", "reason", "blame") == {("out_of_memory", "job"): 1}
        assert scrape.by("failed_resource_seconds_total", "cluster_queue", "resource") == {("team", GPU): 200}


def test_past_the_limit_counters_fold_and_lose_nothing():
    with cluster(max_groups=2) as rig:
        end(rig, failures.crashed, *"abcde")
        assert rig.scrape().by("workloads_failed_total", "namespace") == {"a": 1, "b": 1, "__other__": 3}


def test_a_bad_node_is_the_one_incident_and_a_tenant_reads_no_others_names():
    with cluster() as rig:
        rig.apply(node_with("n0", 3))
        end(rig, failures.rejected, "ml", "vision", "vision")
        [incident] = [each for each in incidents_of(rig.exporter).worst if each.trouble != "lease_not_found"]
        assert (incident.subject.name, incident.commands[0]) == ("n0", "kubectl cordon n0")
        assert "3 jobs failed there" in incident.summary and "vision/job-" in incident.summary
        result, own = rig.evaluate(), frozenset({"ml"})
        with seen_by(Tenant(result, own)):
            row = node_row(result.bad_nodes["n0"], own)
        assert ([job.namespace for job in row.jobs], "vision" in str(row)) == (["ml"], False)


@pytest.mark.parametrize(
    ("case", "now", "node", "words", "held_up"),
    [
        (
            "node-rejects-pods",
            "2026-12-31T03:20:48Z",
            "blackhole-1",
            "rejected 4 Pods.*GPU is lost.*2 jobs",
            0,
        ),
        ("gpu-lost-from-node", "2026-12-31T03:18:00Z", "bus-0", "7 of its 8", 1),
    ],
)
def test_a_saved_file_shows_the_node_as_the_one_incident(case, now, node, words, held_up):
    arguments = ["explain", "-A", "-f", str(DATA / "cases/nodes" / f"{case}.json"), "--at", now, "-ojson"]
    [incident] = json.loads(CliRunner().invoke(main, arguments).stdout)["incidents"]
    assert (incident["subject"]["name"], incident["audience"], incident["affected"]) == (
        node,
        "platform",
        held_up,
    )
    assert re.search(words, incident["summary"])
    assert f"kubectl cordon {node}" in incident["commands"]


def test_the_routes_list_only_the_nodes_at_fault():
    with Site([node_with("good"), node_with("bad", 3)], pods.KINDS) as site:
        with urlopen(f"{site.url}/api/v1/nodes") as answer:
            [row] = json.load(answer)["nodes"]
        with urlopen(f"{site.url}/nodes") as answer:
            page = answer.read().decode()
    assert (row["name"], row["faults"], row["failed_jobs"]) == ("bad", ["devices_lost"], 0)
    assert "1 of 2 nodes" in page and "kubectl cordon bad" in page
