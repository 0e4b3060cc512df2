"""From the real kube-scheduler and Job controller to Alertmanager. Only the durations are shortened.

The test plays Kueue, by writing each Workload's status, and the kubelet, by writing each Pod's.
"""

import time
from contextlib import ExitStack

import pytest

from kueue_exporter.schedulers.kueue.api import LEADER_LEASE
from tests.alerts.alertmanager import Alertmanager
from tests.alerts.rule_files import with_duration, write_changed
from tests.support import pods
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon
from tests.support.kueue import GPU, T0, cluster_queue, local_queue
from tests.support.programs import Process, eventually, program
from tests.support.prometheus import Prometheus, scrape_job

DURATION = 5
PATIENCE = 120
NO_GPUS = {"hard": {f"requests.{GPU}": "0"}}
QUOTA = pods.core_object("ResourceQuota", "gpus", metadata={"namespace": "refused"}, spec=NO_GPUS)
# Without one, the platform would rightly be warned too.
LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"name": LEADER_LEASE, "namespace": "kueue-system"},
    "spec": {"renewTime": "2100-01-01T00:00:00.000000Z"},
}


@pytest.fixture
def cluster(tmp_path):
    # No node controller runs to take the not-ready taint off a new Node.
    with Cluster(tmp_path, "--disable-admission-plugins=TaintNodesByCondition") as started:
        flags = [f"--kubeconfig={started.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        controllers = "--controllers=job,resourcequota,serviceaccount"
        with (
            Process([program("kube-scheduler"), *flags], tmp_path / "scheduler.log"),
            Process([program("kube-controller-manager"), *flags, controllers], tmp_path / "controllers.log"),
        ):
            started.install("kueue-v0.19.2")
            yield started


def admit(cluster, namespace, gpus, **selector):
    """The Job `train`, as Kueue leaves it on admission."""
    container = {"name": "main", "image": "trainer:1", "resources": {"limits": {GPU: str(gpus)}}}
    job = pods.batch_job(
        metadata={"namespace": namespace},
        containers=[container],
        restartPolicy="Never",
        nodeSelector={"pool": "gpu", **selector},
    )
    cluster.create(local_queue(namespace=namespace))
    eventually(
        lambda: cluster.request("GET", f"/api/v1/namespaces/{namespace}/serviceaccounts/default"), PATIENCE
    )
    cluster.create(pods.admitted_job(gpus=gpus, when=int(time.time()) - T0, namespace=namespace))
    return cluster.create(job)


def run_once_scheduled(cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName!="
    (listed,) = eventually(lambda: cluster.request("GET", path)["items"], PATIENCE, 0.2)
    pod = listed | {"apiVersion": "v1", "kind": "Pod"}
    return cluster.set_status(pod, pods.running(int(time.time()) - T0))


def shortened(rule):
    return rule if "for" in rule else with_duration(rule, DURATION)


def test_a_fragmented_pool_and_a_refused_pod_each_warn_their_team_and_resolve(cluster, tmp_path):
    nodes = [pods.node("gpu-1"), pods.node("gpu-2")]
    cluster.load([cluster_queue(gpus=16), pods.flavor(pool="gpu"), QUOTA, LEASE, *nodes])
    for namespace, node in ("left", "gpu-1"), ("right", "gpu-2"):
        admit(cluster, namespace, 2, **{"kubernetes.io/hostname": node})
        run_once_scheduled(cluster, namespace)
    eventually(lambda: cluster.get(QUOTA)["status"].get("used"), PATIENCE)

    with ExitStack() as stack:
        exporter = stack.enter_context(
            Daemon(tmp_path, "serve", "--pods", f"--kubeconfig={cluster.kubeconfig}")
        )
        # A trouble that is older than the exporter's first look would be withheld for a minute.
        eventually(lambda: set(exporter.scrape().by("source_up", "resource").values()) == {1}, PATIENCE)
        admit(cluster, "whole", 4)
        refused = admit(cluster, "refused", 1)
        details = {"whole": "nodes_fragmented", "refused": "pods_refused", "left": None, "right": None}

        def diagnosed():
            assert {row["namespace"]: row["detail"] for row in exporter.rows()} == details
            named = exporter.scrape().series("trouble_oldest_info")
            return {each.labels["reason"] for each in named} == {"nodes_fragmented", "pods_refused"}

        eventually(diagnosed, PATIENCE, 0.2)
        alertmanager = stack.enter_context(Alertmanager(tmp_path))
        stack.enter_context(
            Prometheus(
                tmp_path,
                scrape_job(exporter.address),
                rule_files=[str(write_changed(tmp_path, shortened))],
                alerting={"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            )
        )

        def told(status):
            sent = alertmanager.notifications("namespace", status)
            assert sorted(each["groupLabels"]["namespace"] for each in sent) == ["refused", "whole"]
            assert {each["groupLabels"]["alertname"] for each in sent} == {"KueuePodsNotReady"}
            return {
                each["groupLabels"]["namespace"]: each["commonAnnotations"]["description"] for each in sent
            }

        said = eventually(lambda: told("firing"), PATIENCE)
        assert "whole/job-train (Job train), nodes_fragmented: Holds 4 nvidia.com/gpu" in said["whole"]
        assert "only 2 on each of gpu-1 and gpu-2" in said["whole"]
        assert "refused/job-train (Job train), pods_refused: " in said["refused"]
        assert "refused by ResourceQuota gpus" in said["refused"]

        cluster.create(pods.node("gpu-3"))
        run_once_scheduled(cluster, "whole")
        cluster.delete(QUOTA)
        # Any edit ends the Job controller's backoff.
        cluster.patch(refused, {"metadata": {"annotations": {"example.com/retry": "now"}}})
        run_once_scheduled(cluster, "refused")
        eventually(lambda: told("resolved"), PATIENCE)
        assert told("firing") == said
        others = [sent for sent in alertmanager.webhook.received if sent["receiver"] != "namespace"]
        assert [sent["commonLabels"] for sent in others] == []
