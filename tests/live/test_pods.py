"""Pods, Nodes, Events and Jobs on a real API server, with and without the permission to read them."""

import json

import pytest

from tests.support.cluster import Cluster
from tests.support.daemon import Daemon, run
from tests.support.pods import SECRET, assert_true_to_the_ground
from tests.support.programs import eventually
from tests.support.replay import GROUND_RECORDINGS, snapshot, truth

RELEASED = ["workloads", "localqueues", "clusterqueues", "cohorts", "admissionchecks", "leases"]
NEW = ["pods", "nodes", "events", "jobs"]
LATEST = pytest.mark.parametrize("recording", GROUND_RECORDINGS[-1:], indirect=True)


@pytest.fixture(scope="module", params=GROUND_RECORDINGS)
def recording(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(recording, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.install(recording.replace("ground", "kueue"), small=True)
        items = [item for item in snapshot(recording) if item["kind"] not in ("Namespace", "ResourceQuota")]
        for item in items:
            if item["kind"] == "Job":
                # The selector and the status name a uid and times of the cluster that was recorded.
                item["spec"]["manualSelector"], item["status"] = True, {}
        for namespace in {item["metadata"]["namespace"] for item in items if item["kind"] == "Pod"}:
            metadata = {"name": "default", "namespace": namespace}
            cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        for item in items:
            if item["kind"] == "Pod":
                item["spec"]["automountServiceAccountToken"] = False
        cluster.load(items)
        for node in (item for item in items if item["kind"] == "Node"):
            # The server taints a new node as not ready, and no controller is here to undo that.
            cluster.patch(node, {"spec": {"taints": node["spec"].get("taints")}})
        yield cluster


def account(cluster, name, resources):
    token = cluster.create_account(name)
    cluster.allow_reading(name, resources)
    return cluster.write_kubeconfig(name, {"token": token})


def details(exporter):
    return exporter.scrape().by("workloads_by_detail", "detail").keys() - {"quota_in_use"}


def test_the_daemon_and_explain_match_the_truth(cluster, recording):
    # The server has just made the Jobs, so they have not had their minute.
    workloads = [each for each in truth(recording) if "kind" not in each]
    with Daemon(
        cluster.folder, f"--kubeconfig={cluster.kubeconfig}", "--pods", "--log.level=debug"
    ) as exporter:
        eventually(lambda: "pods_refused" in details(exporter))
        assert_true_to_the_ground(
            {(row["namespace"], row["name"]): row for row in exporter.rows()}, [], workloads
        )
        assert set(exporter.scrape().by("source_up", "resource").values()) == {1}
        assert exporter.get("/api/v1/unqueued").headers["X-Source-Up"] == "1"
        assert SECRET not in exporter.get("/api/v1/workloads").text + exporter.get("/").text + exporter.log
    result = run("explain", "job/whole-node", "-n", "fragmented", KUBECONFIG=str(cluster.kubeconfig))
    assert "4 are free, but only 2 on each of fragmented-0 and fragmented-1" in result.stdout


@LATEST
def test_under_the_released_permissions_nothing_changes_until_more_are_granted(cluster):
    kubeconfig = account(cluster, "released", RELEASED)
    with Daemon(cluster.folder, f"--kubeconfig={kubeconfig}", "--no-kai", "--no-kaiwo") as exporter:
        eventually(lambda: "could tell" in exporter.log)
        up = exporter.scrape().by("source_up", "resource")
        assert (sorted(name.partition(".")[0] for name in up), set(up.values())) == (sorted(RELEASED), {1})
        assert details(exporter) == set()
        assert exporter.get("/api/v1/incidents").headers["X-Source-Up"] == "1"
        assert "no permission" in exporter.get("/").text.lower()

        cluster.allow_reading("released", NEW)
        eventually(lambda: "nodes_fragmented" in details(exporter))
        log = exporter.log
        assert (log.count("could tell"), log.count("cannot watch")) == (1, 0)


@LATEST
def test_with_the_flag_a_forbidden_source_is_down(cluster):
    kubeconfig = account(cluster, "no-nodes", [*RELEASED, "pods", "events", "jobs"])
    with Daemon(cluster.folder, f"--kubeconfig={kubeconfig}", "--pods") as exporter:
        eventually(lambda: "unschedulable" in details(exporter))
        assert exporter.scrape().value("source_up", resource="nodes") == 0
        assert not details(exporter) & {"node_lost", "nodes_full", "no_matching_node"}


@LATEST
def test_a_tenant_is_told_what_their_own_pods_say(cluster):
    kubeconfig = account(cluster, "tenant", ["clusterqueues"])
    cluster.allow_reading("tenant", ["workloads", "localqueues", "pods"], "broken")
    arguments = ("explain", "job/bad-image", "-n", "broken", "-o", "json")
    result = eventually(lambda: (done := run(*arguments, KUBECONFIG=str(kubeconfig))).stdout and done)
    assert json.loads(result.stdout)["workloads"][0]["detail"] == "image_pull_failed"
    assert "No permission to read" in result.stderr


@LATEST
def test_wait_says_why_a_job_has_no_workload(cluster):
    result = run(
        "wait", "job/bad-priority", "-n", "unqueued", "--timeout=0", KUBECONFIG=str(cluster.kubeconfig)
    )
    assert "WorkloadPriorityClass urgnet, which does not exist" in result.stderr
    assert result.returncode == 3
