"""The daemon beside a real API server, on which the tests make and mend each of KAI's faults."""

import pytest

from kueue_exporter.base.times import parse_time
from tests.schedulers.kai import builders as kai
from tests.support.daemon import Daemon
from tests.support.programs import eventually

AVAILABLE, EXPIRY = "kai_queue_controller_available", "kai_webhook_ca_expiry_timestamp_seconds"
DEPLOYMENTS = "deployments.apps"
WEBHOOKS = "validatingwebhookconfigurations.admissionregistration.k8s.io"
READABLE = ["podgroups", "queues", "configs", "deployments", "validatingwebhookconfigurations"]


@pytest.fixture(scope="module")
def daemon(cluster, tmp_path_factory):
    """Its account may read no Secret."""
    cluster.install("kai")
    cluster.load(
        [kai.config(), kai.deployment(), kai.webhook(), kai.queue("root"), kai.queue("team", "root")]
    )
    kubeconfig = cluster.write_kubeconfig("reader", {"token": cluster.create_account("reader")})
    cluster.allow_reading("reader", READABLE)
    with Daemon(tmp_path_factory.mktemp("daemon"), "serve", f"--kubeconfig={kubeconfig}") as started:
        is_sound(started)
        yield started


def shows(daemon, read, expected):
    def check():
        assert read(daemon.scrape()) == expected
        return True

    eventually(check)


def faults(scrape):
    unavailable = {"unavailable"} if scrape.value(AVAILABLE) != 1 else set()
    return (
        kai.webhook_problems(scrape) | set(scrape.by("kai_queue_problems", "queue", "problem")) | unavailable
    )


def is_sound(daemon):
    shows(daemon, faults, set())


def test_a_pod_group_is_stuck_then_runs_then_finishes(cluster, daemon):
    def groups(scrape):
        return scrape.by("kai_pod_groups", "namespace", "queue", "code", "attention")

    amounts = {"podGroupRequestedResources": {kai.GPU: "8"}, "queueResourceLimits": {kai.GPU: "4"}}
    too_big = {"reason": "OverLimit", "message": "limit of GPUs.", "details": {"queueDetails": amounts}}
    group = kai.pod_group(kai.refusal(kai.NO_QUEUE, at=kai.FAR_OFF))
    created = parse_time(cluster.create(group)["metadata"]["creationTimestamp"])
    shows(daemon, groups, {("team", "team", "cluster_queue_missing", "action_needed"): 1})
    assert daemon.scrape().value("kai_pod_groups_oldest_since_timestamp_seconds") == created

    cluster.patch(group, {"metadata": {"annotations": kai.pod_group(started=1)["metadata"]["annotations"]}})
    for resources, code, attention in [
        ({}, "exceeds_quota", "unknown"),
        ({"allocated": {kai.GPU: "8"}}, "admitted", "none"),
        ({"requested": {}}, "finished", "none"),
    ]:
        cluster.set_status(group, kai.pod_group(kai.refusal(too_big), **resources)["status"])
        shows(daemon, groups, {("team", "team", code, attention): 1})
    cluster.delete(group)
    shows(daemon, groups, {})


def test_a_missing_ancestor(cluster, daemon):
    cluster.create(kai.queue("leaf", "team"))
    cluster.delete(kai.queue("root"))
    shows(daemon, faults, {("team", "parent_missing"), ("leaf", "parent_missing")})
    cluster.create(kai.queue("root"))
    is_sound(daemon)
    cluster.delete(kai.queue("leaf"))


def test_a_cycle_of_parents(cluster, daemon):
    cluster.patch(kai.queue("root"), {"spec": {"parentQueue": "team"}})
    shows(daemon, faults, {("team", "parent_cycle"), ("root", "parent_cycle")})
    cluster.patch(kai.queue("root"), {"spec": {"parentQueue": None}})
    is_sound(daemon)


def test_the_conditions_of_the_config(cluster, daemon):
    for ready in False, True:
        cluster.set_status(kai.config(), {"conditions": kai.conditions(Ready=ready, Deployed=True)})
        shows(daemon, lambda s: s.by("kai_config_condition", "condition"), {"Ready": ready, "Deployed": 1})


def test_an_unavailable_and_a_deleted_controller(cluster, daemon):
    cluster.set_status(kai.deployment(), kai.deployment_status(available=0, condition=False))
    shows(daemon, lambda scrape: scrape.value(AVAILABLE), 0)
    cluster.set_status(kai.deployment(), kai.deployment_status())
    is_sound(daemon)
    cluster.delete(kai.deployment())
    shows(daemon, lambda scrape: scrape.value(AVAILABLE), 0)
    cluster.create(kai.deployment())
    is_sound(daemon)


@pytest.mark.parametrize(
    ("problem", "hooks"),
    [
        ("ca_bundle_missing", kai.webhook(ca=b"")["webhooks"]),
        ("ca_bundle_invalid", kai.webhook(ca=b"text")["webhooks"]),
        ("service_mismatch", kai.webhook(service=kai.SERVICE | {"name": "other"})["webhooks"]),
    ],
)
def test_a_broken_webhook(cluster, daemon, problem, hooks):
    cluster.patch(kai.webhook(), {"webhooks": hooks})
    shows(daemon, faults, {problem})
    cluster.patch(kai.webhook(), {"webhooks": kai.webhook()["webhooks"]})
    is_sound(daemon)


def test_a_deleted_webhook(cluster, daemon):
    cluster.delete(kai.webhook())
    shows(daemon, faults, {"missing"})
    cluster.create(kai.webhook())
    is_sound(daemon)


def test_webhooks_that_disagree_each_have_their_expiry(cluster, daemon):
    second = kai.webhook("kai-queue-validation-v3", ca=kai.certificate(expiry=5000))
    cluster.create(second)
    shows(daemon, faults, {"ca_bundles_differ"})
    expiries = {"kai-queue-validation-v2": kai.FAR_OFF, "kai-queue-validation-v3": 5000}
    assert daemon.scrape().by(EXPIRY, "webhook") == expiries
    cluster.delete(second)
    is_sound(daemon)


def test_switching_off_is_no_problem(cluster, daemon):
    def watched(scrape):
        series = {name for name in (AVAILABLE, "kai_webhook_problems") if scrape.series(name)}
        return series | scrape.by("source_up", "resource").keys() & {DEPLOYMENTS, WEBHOOKS}

    cluster.patch(kai.config(), {"spec": kai.config(webhooks={"enableValidation": False})["spec"]})
    shows(daemon, watched, {AVAILABLE, DEPLOYMENTS})
    off = {"service": {"enabled": False}}
    cluster.patch(kai.config(), {"spec": {"queueController": off, "scheduler": off}})
    shows(daemon, watched, set())
    cluster.patch(kai.config(), {"spec": {"queueController": None, "scheduler": None}})
    is_sound(daemon)


def test_the_namespace_and_prefix_are_followed_and_nothing_else_is_watched(cluster, daemon):
    moved = kai.config(namespace="gpu", webhooks={"webhookConfigurationNamePrefix": "gpu-"})
    cluster.patch(moved, {"spec": moved["spec"]})
    shows(daemon, lambda s: (s.value(AVAILABLE), kai.webhook_problems(s)), (0, {"missing"}))
    before = daemon.scrape().value("source_events_total", resource=WEBHOOKS)
    cluster.load([kai.deployment("gpu", "bystander"), kai.deployment("default"), kai.webhook("x", app="x")])
    cluster.load([kai.deployment("gpu"), kai.webhook("gpu-v2", service=kai.SERVICE | {"namespace": "gpu"})])
    is_sound(daemon)
    events = daemon.scrape().by("source_events_total", "resource")
    # The Deployment was created and given a status, and the webhook configuration created.
    assert events[DEPLOYMENTS] <= 2
    assert events[WEBHOOKS] - before <= 1
    cluster.patch(moved, {"spec": {"namespace": None, "queueController": None}})
    shows(daemon, lambda scrape: list(scrape.by(EXPIRY, "webhook")), ["kai-queue-validation-v2"])
    is_sound(daemon)
