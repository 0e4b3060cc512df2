"""Pods and Nodes, played through the rules."""

from tests.alerts import pod_faults
from tests.alerts.cases import BEGINS, CASE
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import Story
from tests.support import pods

LENGTH = 45


def steady_flow(pull_minutes):
    """Every two minutes a Job is made, admitted, and pulls its image. It runs for two more, and is deleted.

    So at any time some Job has no Workload, some Pod has no node, and some Pod is past its grace period.
    """
    story = pod_faults.with_nodes(Story(LENGTH), count=4, reserved=12)
    for made in range(1, LENGTH, 2):
        name, node, admitted = f"short-{made}", f"n{made // 2 % 4}", made + 2
        pulled = admitted + 1 + pull_minutes(made)
        story.put(pods.batch_job(name, suspend=True, created=60 * made), range(made, admitted))
        pulling = [pods.waiting(when=60 * admitted)] * (pulled - admitted)
        pod_faults.job(story, name, range(admitted, pulled + 2), *pulling, pods.running(60 * pulled), on=node)
        unbound = pods.pod(f"{name}-0", pods.unschedulable(when=60 * admitted), "", name, 1, 60 * admitted)
        story.put(unbound, [admitted])
        slow_to_stop = pods.deleted(60 * (pulled + 1))
        stopping = pods.pod(f"{name}-0", pods.running(), node, name, 1, 60 * admitted, slow_to_stop)
        story.put(stopping, range(pulled + 2, pulled + 4))
    return story


def test_a_steady_flow_of_short_jobs_and_slow_pulls_raises_nothing(tmp_path):
    healthy = steady_flow(lambda made: 12).replica()
    clusters(healthy=healthy, hung=steady_flow(lambda made: 20 if made == 5 else 12)).assert_fires(
        tmp_path,
        firing(
            "KueuePodsNotReady",
            "warning",
            range(7 + 15, 7 + 21),
            cluster="hung",
            namespace="ml",
            cluster_queue="team",
        ),
    )
    passed_through = {
        labels["trouble"] for labels in healthy.labels_at(40, "kueue_exporter_trouble_oldest_info")
    }
    assert passed_through >= {"pods_not_ready", "jobs_without_workload"}


def test_a_fault_of_the_platform_does_not_warn_the_team(tmp_path):
    cases = [CASE["KueuePodsStuckTerminating"], CASE["KueueQuotaExceedsHardware"]]
    clusters(**{case.alert: case.scrapes for case in cases}).assert_fires(
        tmp_path, *(case.firing(cluster=case.alert) for case in cases)
    )


def test_the_page_names_the_pod_that_does_not_stop():
    assert "old-0" in CASE["KueuePodsStuckTerminating"].whole_description()


def test_the_hardware_is_not_blamed_while_pods_or_nodes_cannot_be_seen(tmp_path):
    case = CASE["KueueQuotaExceedsHardware"]
    unseen = range(BEGINS + 1, case.story.length)
    clusters(
        pods=case.story.losing(unseen, "pods"), nodes=case.story.losing(unseen, "nodes"), seen=case.scrapes
    ).assert_fires(tmp_path, case.firing(cluster="seen"), only=f'alertname="{case.alert}"')
