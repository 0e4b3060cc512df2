"""The report's queries on series that the simulated week does not have."""

import json
import subprocess

import pytest

from kueue_exporter.report.promql import WINDOW_SECONDS, Queries
from tests.support.programs import program

QUERIES = Queries()
RISE = QUERIES.rise(QUERIES.seconds())
WORKLOADS, POD_GROUPS = "workloads.kueue.x-k8s.io", "podgroups.scheduling.run.ai"


def series(name, values, instance="1", **labels):
    pairs = ",".join(f'{label}="{value}"' for label, value in {"instance": instance, **labels}.items())
    return {"series": f"kueue_exporter_{name}{{{pairs}}}", "values": values}


def gpus(count, state="running", **labels):
    return series("resource_seconds_total", f"0+{count * 60}x60", state=state, resource="gpu", **labels)


def source(resource, up, instance="1", lists=1):
    return [
        series("source_up", f"{up}+0x60", instance, resource=resource),
        series("source_lists_total", f"{lists}+0x60", instance, resource=resource),
    ]


def assert_sum(tmp_path, inputs, query, value):
    test = {"expr": f"sum({query})", "eval_time": "60m", "exp_samples": [{"labels": "{}", "value": value}]}
    path = tmp_path / "test.yaml"
    path.write_text(
        json.dumps({"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": [test]}]})
    )
    result = subprocess.run(
        [program("promtool"), "test", "rules", path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("lost", [WORKLOADS, "pods"])
def test_a_replica_that_has_lost_one_source_is_not_averaged_in(tmp_path, lost):
    seeing = [gpus(8), *source(lost, 1), *source(POD_GROUPS, 1)]
    blind = [gpus(1, instance="2"), *source(lost, 0, "2"), *source(POD_GROUPS, 1, "2")]
    assert_sum(tmp_path, seeing + blind, RISE, 8 * WINDOW_SECONDS)


def test_a_source_that_could_never_be_read_blinds_no_replica(tmp_path):
    inputs = [gpus(8), *source(WORKLOADS, 1), *source(POD_GROUPS, 0, lists=0)]
    assert_sum(tmp_path, inputs, QUERIES.counting_replicas(), 1)


def test_namespaces_stay_apart_where_the_scrape_renames_their_label(tmp_path):
    inputs = [gpus(count, namespace="monitoring", exported_namespace=count) for count in (8, 2)]
    assert_sum(tmp_path, inputs, RISE, 10 * WINDOW_SECONDS)


@pytest.mark.parametrize(("waiting", "unused"), [(1, 1), (80, 74)])
def test_unused_quota_includes_a_cohorts_own_and_is_no_more_than_jobs_wait_for(tmp_path, waiting, unused):
    inputs = [
        gpus(waiting, "waiting", cluster_queue="a", reason="quota_in_use"),
        gpus(5, "waiting", cluster_queue="a", reason="admission_gated"),
        series("cohort_nominal_quota", "100+0x60", cohort="all", resource="gpu"),
        series("cluster_queue_nominal_quota", "4+0x60", cluster_queue="a", resource="gpu"),
        series("cluster_queue_reserved", "30+0x60", cluster_queue="a", resource="gpu"),
    ]
    assert_sum(tmp_path, inputs, QUERIES.unused_quota(), unused)
