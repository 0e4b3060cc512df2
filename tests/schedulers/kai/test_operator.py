"""The Config, and the queue controller and webhooks that it asks for."""

import time

import pytest

from kueue_exporter.demo.kai import objects
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.objects import Need
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.kai import METRICS
from kueue_exporter.present.viewer import shown
from tests.schedulers.kai.builders import (
    CA,
    FAR_OFF,
    SERVICE,
    certificate,
    conditions,
    config,
    deployment,
    findings,
    kai_series,
    started_kai,
    watched,
    webhook,
    webhook_problems,
)
from tests.support.replay import feed, scrape_of

AVAILABLE, EXPIRY = "kai_queue_controller_available", "kai_webhook_ca_expiry_timestamp_seconds"
ALWAYS = ["podgroups", "queues", "configs"]
SECOND = "kai-queue-validation-v3"


def sound_kai(*changes):
    return started_kai(config(), deployment(), webhook(), *changes)


def plurals(exporter):
    return [store.resource.plural for store in watched(exporter) if store.need is Need.ESSENTIAL]


def test_a_sound_installation_has_no_finding():
    exporter, _ = sound_kai()
    scrape = scrape_of(exporter)
    assert (scrape.value(AVAILABLE), webhook_problems(scrape), findings(exporter)) == (1, set(), [])
    assert scrape.by("kai_config_condition", "condition", name="kai-config") == {"Ready": 1, "Reconciling": 0}
    assert scrape.by(EXPIRY, "webhook") == {"kai-queue-validation-v2": FAR_OFF}


def test_a_cluster_without_kai_has_no_series():
    exporter = Exporter(Settings())
    feed(exporter)
    assert (plurals(exporter), kai_series(exporter)) == (ALWAYS, [])


def test_a_condition_is_read_by_its_status_and_quoted():
    exporter, _ = sound_kai(config(status=conditions("QueueController: not available", Available=False)))
    assert scrape_of(exporter).value("kai_config_condition", condition="Available") == 0
    [finding] = findings(exporter)
    assert (shown(finding.explanation.summary), finding.since) == (
        "Available is False (QueueController: not available).",
        3000,
    )


def test_a_config_of_another_name_is_not_followed():
    exporter, _ = started_kai(config("spare"))
    assert (plurals(exporter), [str(finding.subject) for finding in findings(exporter)]) == (
        ALWAYS,
        ["Config spare"],
    )


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (deployment(available=0, condition=False), "0 of 1 replicas available"),
        (deployment(replicas=0, available=0, updated=0), "0 of 0 replicas available"),
        (deployment() | {"status": {}}, "0 of 1 replicas available"),
        (deployment(name="another"), "does not exist"),
        (deployment(namespace="another"), "does not exist"),
    ],
)
def test_an_unavailable_controller(item, words):
    exporter, _ = started_kai(config(), webhook(), item)
    [finding] = findings(exporter)
    assert scrape_of(exporter).value(AVAILABLE) == 0
    assert words in finding.explanation.summary


@pytest.mark.parametrize(
    ("item", "problems"),
    [
        (webhook() | {"webhooks": []}, {"missing"}),
        (webhook(ca=b""), {"ca_bundle_missing"}),
        (webhook(SECOND, ca=b""), {"ca_bundle_missing"}),
        (webhook(ca=b"not a certificate"), {"ca_bundle_invalid"}),
        (webhook(ca=CA[:80] + CA[120:]), {"ca_bundle_invalid"}),
        (webhook(SECOND, ca=certificate()), {"ca_bundles_differ"}),
        (webhook(SECOND, ca=CA + b"\n"), set()),
        (webhook("kai-podgroup-validation-v2alpha2", ca=certificate()), set()),
        (webhook("kai-queue-validation-other-v2", ca=certificate()), set()),
        (webhook(service=SERVICE | {"name": "other"}), {"service_mismatch"}),
        (webhook(service=SERVICE | {"namespace": "other"}), {"service_mismatch"}),
        (webhook(service=SERVICE | {"port": 8443}), {"service_mismatch"}),
        (webhook(url="https://127.0.0.1/"), {"service_mismatch"}),
    ],
)
def test_webhook_faults(item, problems):
    exporter, _ = sound_kai(item)
    assert webhook_problems(scrape_of(exporter)) == problems
    assert [item["metadata"]["name"] in str(finding.subject) for finding in findings(exporter)] == [
        True
    ] * len(problems)


@pytest.mark.parametrize(("days", "word"), [(3, "expires"), (-3, "expired")])
def test_the_earliest_certificate_of_a_bundle_gives_the_expiry(days, word):
    soon = int(time.time()) + days * 86400
    exporter, _ = sound_kai(webhook(ca=CA + certificate(soon)))
    [finding] = findings(exporter)
    assert scrape_of(exporter).value(EXPIRY) == soon
    assert finding.explanation.summary.startswith(f"Its CA {word} at")


@pytest.mark.parametrize(
    ("switch", "needed", "available"),
    [
        ({"webhooks": {"enableValidation": False}}, ["deployments"], 0),
        ({"service": {"enabled": False}}, [], None),
    ],
)
def test_what_is_switched_off_is_neither_watched_nor_missed(switch, needed, available):
    exporter, _ = started_kai(config(**switch))
    scrape = scrape_of(exporter)
    assert plurals(exporter) == ALWAYS + needed
    assert (scrape.value(AVAILABLE), scrape.series("kai_webhook_problems")) == (available, [])


def test_the_namespace_prefix_and_port_are_followed():
    exporter, cluster = sound_kai()
    before = watched(exporter)
    cluster.apply("MODIFIED", config(status=conditions(Ready=False)))
    assert watched(exporter) == before

    renamed = {"webhookConfigurationNamePrefix": "gpu-"}
    moved = config(namespace="gpu", webhooks=renamed, controllerService={"webhook": {"port": 8443}})
    cluster.apply("MODIFIED", moved)
    assert [store.scope for store in watched(exporter)[3:] if store.need is Need.ESSENTIAL] == [
        Scope(("gpu",), "queue-controller"),
        Scope(label_selector="app=queue-controller"),
    ]
    assert (scrape_of(exporter).value(AVAILABLE), webhook_problems(scrape_of(exporter))) == (0, {"missing"})
    cluster.apply("ADDED", deployment("gpu"))
    cluster.apply("ADDED", webhook("gpu-v2", service=SERVICE | {"namespace": "gpu", "port": 8443}))
    assert findings(exporter) == []

    cluster.apply("DELETED", moved)
    assert plurals(exporter) == ALWAYS


def test_what_was_never_listed_or_cannot_be_read_is_not_called_broken():
    unlisted = Exporter(Settings())
    feed(unlisted, [config()])
    unreadable, _ = started_kai(config(), deployment() | {"spec": 1}, webhook() | {"webhooks": 1})
    for exporter in unlisted, unreadable:
        assert scrape_of(exporter).value(AVAILABLE) is None
        assert scrape_of(exporter).value("kai_webhook_problems", problem="missing") is None
        assert findings(exporter) == []


def test_an_impossible_namespace_never_reaches_a_request():
    exporter, _ = started_kai(config(namespace="../other?x"))
    assert ("deployments" in plurals(exporter), scrape_of(exporter).value(AVAILABLE)) == (False, 0)


def test_the_demo_has_every_metric_and_keeps_changing():
    started = int(time.time())
    scrapes = [scrape_of(started_kai(*objects(started, tick))[0]) for tick in (0, 62)]
    assert [metric.name for metric in METRICS if not scrapes[0].series(metric.name)] == []
    assert [scrape.value(AVAILABLE) for scrape in scrapes] == [1, 0]
    for scrape in scrapes:
        assert set(scrape.by("kai_pod_groups", "attention")) == {
            "none",
            "waiting",
            "unknown",
            "action_needed",
        }
