"""The ServiceMonitor's labels, in a real Prometheus set up as Prometheus Operator would set it up."""

from tests.support.chart import only, render
from tests.support.daemon import Daemon
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus


def test_series_keep_the_tenants_namespace_and_get_the_expected_job(tmp_path):
    objects = render({"serviceMonitor": {"enabled": True}}, release="batch")
    (endpoint,) = only(objects, "ServiceMonitor")["spec"]["endpoints"]
    # The operator sets these on the target, and then applies the endpoint's relabelings.
    from_the_operator = {"job": only(objects, "Service")["metadata"]["name"], "namespace": "monitoring"}
    relabelings = [
        {key.replace("targetLabel", "target_label"): value for key, value in step.items()}
        for step in endpoint["relabelings"]
    ]
    with Daemon(tmp_path, "demo") as demo:
        job = {
            "job_name": "serviceMonitor/monitoring/batch-kueue-exporter/0",
            "honor_labels": endpoint["honorLabels"],
            "metrics_path": endpoint["path"],
            "static_configs": [{"targets": [demo.address], "labels": from_the_operator}],
            "relabel_configs": relabelings,
        }
        with Prometheus(tmp_path, job) as prometheus:
            workloads = eventually(
                lambda: prometheus.query('kueue_exporter_workloads{job="kueue-exporter"}'), 90
            )
            assert {labels["namespace"] for labels, _ in workloads} == set(
                demo.scrape().by("workloads", "namespace")
            )
            assert prometheus.query('kueue_exporter_source_up{namespace=""}')
            assert not prometheus.query('{namespace="monitoring"} or {exported_namespace!=""}')


def test_under_an_enforced_namespace_the_tenants_is_kept_as_exported_namespace(tmp_path):
    (endpoint,) = only(render({"serviceMonitor": {"enabled": True}}), "ServiceMonitor")["spec"]["endpoints"]
    # The operator appends this to both lists. OpenShift also turns honor_labels off, but others need not.
    enforce = [{"target_label": "namespace", "replacement": "monitoring"}]
    with Daemon(tmp_path, "demo") as demo:
        job = {
            "job_name": "kueue-exporter",
            "honor_labels": endpoint["honorLabels"],
            "static_configs": [{"targets": [demo.address]}],
            "relabel_configs": enforce,
            "metric_relabel_configs": enforce,
        }
        with Prometheus(tmp_path, job) as prometheus:
            workloads = eventually(lambda: prometheus.query("kueue_exporter_workloads"), 90)
            assert {labels.get("exported_namespace") for labels, _ in workloads} == set(
                demo.scrape().by("workloads", "namespace")
            )
