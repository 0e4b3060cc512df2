"""The rules under Prometheus Operator's enforcedNamespaceLabel, as in OpenShift's user-workload monitoring.

The operator sets `namespace` to that of the ServiceMonitor on each series, adds a matcher for it to each
selector of a rule's expression, and sets it among the rule's labels. It leaves annotations alone.
"""

import re

import pytest

from tests.alerts import states
from tests.alerts.cases import CASE, CASES
from tests.alerts.rule_files import PAGE, with_page, write_changed
from tests.alerts.scrapes import Scrapes, clusters, firing
from tests.alerts.story import LEASES, Story

OWN = "ops"


def enforced_rule(rule):
    selectors = r"\b(kueue_exporter_\w+|up)\b(?:\{(.*?)\})?"
    expr, found = re.subn(selectors, rf'\1{{namespace="{OWN}", \2}}', rule["expr"])
    assert found
    return with_page(rule) | {"expr": expr, "labels": rule["labels"] | {"namespace": OWN}}


def enforced_labels(labels):
    return labels | {"namespace": OWN, "exported_namespace": labels.get("namespace", "")}


def enforced_replica(story, pod="a"):
    series = {
        (name, frozenset(enforced_labels(dict(labels)).items())): samples
        for (name, labels), samples in story.unlabelled().series.items()
    }
    return Scrapes(story.length, series).labelled(job="kueue-exporter", instance=f"{pod}:8080", pod=pod)


def assert_fires(scrapes, folder, *expected, **options):
    moved = (alert._replace(labels=enforced_labels(alert.labels)) for alert in expected)
    scrapes.assert_fires(folder, *moved, rules=[write_changed(folder, enforced_rule)], **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.alert)
def test_an_alert_fires_reads_and_links_as_elsewhere(case, tmp_path):
    expected = case.firing(description=f"{case.whole_description()} {PAGE}{case.page}")
    assert_fires(enforced_replica(case.story), tmp_path, expected, only=f'alertname="{case.alert}"')


def test_namespaces_that_share_a_cluster_queue_each_get_their_own_warning(tmp_path):
    case = CASE["KueueWorkloadsNeedAction"]
    story, during = Story(case.story.length), range(case.fires - case.after, case.fixed)
    for namespace in ("ml", "vision"):
        story.workload(states.too_big, during, namespace=namespace)
    story.workload(states.running, namespace="healthy")
    in_ml = case.firing(description=f"{case.whole_description()} {PAGE}{case.page}")
    in_vision = case.firing(namespace="vision")._replace(
        text=tuple(re.sub(r"\bml\b", "vision", text) for text in in_ml.text)
    )
    assert_fires(enforced_replica(story) + enforced_replica(story, "b"), tmp_path, in_ml, in_vision)


def test_the_alerts_on_the_exporter_fire(tmp_path):
    story, fault = Story(9), range(2, 9)
    scrapes = clusters(
        healthy=enforced_replica(story),
        gone=enforced_replica(story).missing(fault),
        all=enforced_replica(story.losing(fault)),
        one=enforced_replica(story.losing(fault, LEASES)),
    )
    assert_fires(
        scrapes,
        tmp_path,
        firing("KueueExporterAbsent", "critical", range(7, 9), cluster="gone"),
        firing("KueueExporterSourceDown", "critical", range(7, 9), cluster="all"),
        firing("KueueExporterSourceDown", "warning", range(7, 9), cluster="one"),
    )
