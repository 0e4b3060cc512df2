"""kube-apiserver, two exporters, Prometheus, Alertmanager and a webhook. Only the durations are shortened."""

from contextlib import ExitStack

import pytest
import requests

from tests.alerts.alertmanager import Alertmanager
from tests.alerts.rule_files import PAGE, with_duration, with_page, write_changed
from tests.schedulers.kaiwo.builders import config
from tests.support.daemon import Daemon
from tests.support.kueue import TOO_BIG, admitted, cluster_queue, local_queue, owned_by, pending, workload
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus, scrape_job

# Long enough that what a test undoes as soon as Prometheus has seen it never gets there, on a loaded machine.
DURATION = 15
PATIENCE = 90
CURRENT_REPLICAS = "min by (instance) (kueue_exporter_source_up) == 1"
CONFIG = config(clusterQueues=[], resourceFlavors=[], topologies=[], workloadPriorityClasses=[])
HEAD = workload("job-giant-1", pending(TOO_BIG), namespace="speech", gpus=8, metadata=owned_by("giant"))


def job(name, namespace, queue="main"):
    return workload(f"job-{name}-1", namespace=namespace, queue=queue, metadata=owned_by(name))


def shortened(rule):
    # The time for which a dead replica's last values stand.
    rule = rule | {"expr": rule["expr"].replace("[3m]", "[20s]")}
    return with_page(rule if rule.get("for") == "0m" else with_duration(rule, DURATION))


@pytest.fixture
def chain(cluster, tmp_path):
    cluster.install("kueue-v0.19.2", "kaiwo")
    cluster.load([cluster_queue(queueingStrategy="StrictFIFO"), cluster_queue("roomy"), CONFIG])
    cluster.load([local_queue(namespace=namespace) for namespace in ("speech", "vision", "research")])
    cluster.create(local_queue("quick", "research", "roomy"))
    with ExitStack() as stack:
        serve = ["serve", f"--kubeconfig={cluster.kubeconfig}"]
        replicas = [stack.enter_context(Daemon(tmp_path, *serve)) for _ in range(2)]
        alertmanager = stack.enter_context(Alertmanager(tmp_path))
        prometheus = Prometheus(
            tmp_path,
            scrape_job(*(replica.address for replica in replicas)),
            rule_files=[str(write_changed(tmp_path, shortened))],
            alerting={"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
        )
        stack.enter_context(prometheus)
        eventually(lambda: len(prometheus.query(CURRENT_REPLICAS)) == 2, PATIENCE)
        eventually(lambda: prometheus.api("alertmanagers")["activeAlertmanagers"], PATIENCE)
        yield replicas, prometheus, alertmanager


def by_name(notifications):
    names = [sent["groupLabels"]["alertname"] for sent in notifications]
    assert len(names) == len(set(names)), f"told twice: {names}"
    return dict(zip(names, notifications, strict=True))


def test_lasting_faults_page_once_and_resolve_and_blips_do_not(cluster, chain):
    replicas, prometheus, alertmanager = chain

    def seen(expression):
        eventually(lambda: prometheus.query(expression), PATIENCE)

    def told(receiver, status, *names):
        eventually(
            lambda: by_name(alertmanager.notifications(receiver, status)).keys() >= set(names), PATIENCE
        )
        return by_name(alertmanager.notifications(receiver, status))

    # Two blips, held until the rules have seen them: FAILED, and a Workload without a decision.
    quick = job("quick", "research", "quick")
    cluster.create(quick)
    cluster.set_status(CONFIG, {"status": "FAILED"})
    for trouble in ("kaiwo_failed", "stalled"):
        seen(f"kueue_exporter_trouble_seconds{{trouble='{trouble}'}} > 0")
    cluster.set_status(CONFIG, {"status": "READY"})
    running = workload("", *admitted())["status"]
    running["admission"]["clusterQueue"] = "roomy"
    cluster.set_status(quick, running)

    # A lasting fault of another kind. By the time it pages, the blips have had all the time that they need.
    cluster.load([HEAD, job("detect", "vision"), job("sweep", "research")])
    pages = told("pager", "firing", "KueueQueueBlocked")
    assert list(pages) == ["KueueQueueBlocked"]
    (blocked,) = pages["KueueQueueBlocked"]["alerts"]
    assert blocked["labels"] == {
        "alertname": "KueueQueueBlocked",
        "severity": "critical",
        "cluster_queue": "team",
    }
    assert blocked["annotations"]["description"].startswith("2 Workload(s) in StrictFIFO ClusterQueue team")
    assert "The head is speech/job-giant-1 (Job giant)" in blocked["annotations"]["description"]
    path = blocked["annotations"]["description"].partition(PAGE)[2].split()[0]
    assert path == "/workloads/speech/job-giant-1"
    assert requests.get(f"http://{replicas[0].address}{path}", timeout=30).ok

    # A config that fails for good, while a replica dies.
    cluster.patch(
        CONFIG, {"spec": {"topologies": [{"metadata": {}, "spec": {"levels": [{"nodeLabel": "rack"}]}}]}}
    )
    cluster.set_status(CONFIG, {"status": "FAILED"})
    replicas[0].kill()
    (failed,) = told("pager", "firing", "KaiwoQueueConfigFailed")["KaiwoQueueConfigFailed"]["alerts"]
    assert failed["labels"] == {
        "alertname": "KaiwoQueueConfigFailed",
        "severity": "critical",
        "name": "kaiwo",
    }
    assert "Problem: empty_topology_name (1)" in failed["annotations"]["description"]
    assert alertmanager.notifications("pager", "resolved") == []

    cluster.delete(HEAD)
    cluster.set_status(CONFIG, {"status": "READY"})
    both = {"KueueQueueBlocked", "KaiwoQueueConfigFailed"}
    assert told("pager", "resolved", *both).keys() == both
    assert told("pager", "firing").keys() == both
    (warned,) = told("namespace", "firing")["KueueWorkloadsNeedAction"]["alerts"]
    assert warned["labels"]["namespace"] == "speech"
    assert prometheus.query("max_over_time(ALERTS{cluster_queue='roomy'}[10m])") == []
