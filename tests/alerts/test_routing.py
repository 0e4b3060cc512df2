"""The Alertmanager example: who hears of what."""

import subprocess

import pytest
import requests

from tests.alerts.alertmanager import EXAMPLE, Alertmanager
from tests.alerts.rule_files import alerts
from tests.support.programs import eventually, program

# Where a name has two rules, the first: critical.
SEVERITY = {rule["alert"]: rule["labels"]["severity"] for rule in reversed(alerts())}


def alert(name, /, **labels):
    return {"alertname": name, "severity": SEVERITY[name], **labels}


def in_30_namespaces(name, **labels):
    return [alert(name, namespace=f"team-{n}", **labels) for n in range(30)]


BLOCKED = alert("KueueQueueBlocked", cluster_queue="gpu")
HELD = alert("KueueQuotaHeldByStuckWorkload", cluster_queue="gpu")
BROKEN = alert("KueueClusterQueueBroken", cluster_queue="gpu")
FAILED = alert("KaiwoQueueConfigFailed", name="kaiwo")
NEED_ACTION = alert("KueueWorkloadsNeedAction", namespace="ml", cluster_queue="gpu")
TERMINATING = alert("KueuePodsStuckTerminating", cluster_queue="gpu")
HARDWARE = alert("KueueQuotaExceedsHardware", cluster_queue="gpu")
NOT_READY = alert("KueuePodsNotReady", namespace="ml", cluster_queue="gpu")
LOOP = alert("KueueWorkloadsEvictionLoop", namespace="ml", cluster_queue="gpu")
UNQUEUED = in_30_namespaces("KueueJobsWithoutWorkload")
STALLED = in_30_namespaces("KueueWorkloadsStalled", cluster_queue="gpu")
# What is heard, cause first, and what that cause holds back.
INCIDENTS = {
    "dead-kueue": (
        [alert("KueueControllerDown"), alert("KueueExporterSourceDown"), alert("KaiWebhookBroken")],
        [BLOCKED, HELD, BROKEN, FAILED, NEED_ACTION, TERMINATING, *STALLED, *UNQUEUED],
    ),
    "broken-queue": (
        [BROKEN, BLOCKED | {"cluster_queue": "other"}, NEED_ACTION | {"cluster_queue": "other"}],
        [BLOCKED, *in_30_namespaces("KueueWorkloadsStuck", cluster_queue="gpu")],
    ),
    "failed-config": (
        [FAILED, NEED_ACTION | {"cluster_queue": "other"}, BLOCKED | {"cluster_queue": "other"}],
        [
            *(BROKEN | {"cluster_queue": f"queue-{n}"} for n in range(30)),
            *in_30_namespaces("KueueWorkloadsNeedAction"),
            *UNQUEUED,
            alert("KaiwoQueueConfigFlapping", name="kaiwo"),
        ],
    ),
    "blocked-queue": ([BLOCKED, NEED_ACTION], STALLED),
    "held-quota": ([HELD, TERMINATING | {"cluster_queue": "other"}], [TERMINATING, *STALLED]),
    # The exporter has left their victims out of NOT_READY, so what remains is another fault.
    "stuck-pod": ([TERMINATING, HARDWARE, NOT_READY, UNQUEUED[0]], STALLED),
    "bad-image": ([NOT_READY, LOOP | {"namespace": "other"}], [LOOP]),
    "kai-scheduler": (
        [alert("KaiSchedulerDown", name="default")],
        in_30_namespaces("KaiPodGroupsWaitingLong"),
    ),
    "kai": (
        [
            alert("KaiQueueControllerDown"),
            alert("KaiQueueOrphaned", queue="a"),
            alert("KaiPodGroupsStuck", namespace="ml", queue="b"),
        ],
        [alert("KaiWebhookBroken"), *in_30_namespaces("KaiPodGroupsStuck", queue="a")],
    ),
}


def amtool(*arguments):
    return subprocess.run([program("amtool"), *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        (BLOCKED, "pager"),
        (TERMINATING, "pager"),
        (HARDWARE, "platform"),
        (NEED_ACTION, "namespace"),
        (NEED_ACTION | {"team": "vision"}, "team"),
        (alert("KaiwoQueueConfigDrift"), "platform"),
        (alert("KueueWorkloadsWaitingLong", namespace="ml"), "nobody"),
    ],
)
def test_the_example_as_written_routes_by_severity_team_and_namespace(labels, receiver):
    pairs = [f"{label}={value}" for label, value in labels.items()]
    assert amtool("config", "routes", "test", f"--config.file={EXAMPLE}", *pairs).split() == [receiver]


@pytest.mark.parametrize("rule", alerts(), ids=lambda rule: rule["alert"])
def test_an_enforced_namespace_changes_no_alerts_receiver(rule):
    def receiver(**labels):
        pairs = [f"{label}={value}" for label, value in (rule["labels"] | labels).items()]
        name = f"alertname={rule['alert']}"
        return amtool("config", "routes", "test", f"--config.file={EXAMPLE}", name, *pairs)

    if "namespace" in rule["expr"]:
        assert receiver(namespace="ops", exported_namespace="ml") == receiver(namespace="ml")
    else:
        assert receiver(namespace="ops") == receiver()


def test_under_an_enforced_namespace_each_namespace_hears_of_its_own_jobs(tmp_path):
    sent = [
        labels | {"namespace": "ops", "exported_namespace": name}
        for labels, name in [(NOT_READY, "ml"), (NOT_READY, "speech"), (LOOP, "ml"), (LOOP, "vision")]
    ]
    with Alertmanager(tmp_path) as alertmanager:
        assert requests.post(f"{alertmanager.api}/alerts", json=[{"labels": x} for x in sent], timeout=30).ok

        def heard():
            groups = (each["groupLabels"] for each in alertmanager.notifications("namespace"))
            return {(group["alertname"], group.get("exported_namespace")) for group in groups}

        expected = {(each["alertname"], each["exported_namespace"]) for each in sent if each is not sent[2]}
        eventually(lambda: heard() == expected)


def test_a_cause_holds_back_its_effects_and_nothing_else(tmp_path):
    """Each incident is in a cluster of its own, so none may touch another."""
    heard, held_back = (
        [labels | {"cluster": cluster} for cluster, both in INCIDENTS.items() for labels in both[side]]
        for side in (0, 1)
    )
    with Alertmanager(tmp_path) as alertmanager:
        url = f"{alertmanager.api}/alerts"
        assert requests.post(url, json=[{"labels": labels} for labels in heard + held_back], timeout=30).ok

        def only_the_causes_are_active():
            active = requests.get(url, params={"inhibited": "false"}, timeout=30).json()
            assert {frozenset(item["labels"].items()) for item in active} == {
                frozenset(a.items()) for a in heard
            }
            return True

        eventually(only_the_causes_are_active)


def test_a_pod_that_holds_up_two_cluster_queues_is_one_page(tmp_path):
    both = [{"labels": TERMINATING | {"cluster_queue": name}} for name in ("a", "b")]
    with Alertmanager(tmp_path) as alertmanager:
        assert requests.post(f"{alertmanager.api}/alerts", json=both, timeout=30).ok
        eventually(lambda: any(len(page["alerts"]) == 2 for page in alertmanager.notifications("pager")))
