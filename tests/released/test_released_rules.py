"""Users' copies of the released rules keep firing, and their queries of recorded series keep working."""

import pytest
import yaml

from tests.alerts import states
from tests.alerts.cases import CASE, IN_ML
from tests.alerts.rule_files import RELEASED_RULE_FILES, RULE_FILES
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import LEASES, Story

RELEASED = {
    rule["alert"]
    for path in RELEASED_RULE_FILES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
    if "alert" in rule
}
OF_THE_EXPORTER = {"KueueExporterAbsent", "KueueExporterSourceDown"}
# Without files, assert_fires takes today's rules and adds a label to what they record.
with_each_set_of_rules = pytest.mark.parametrize(
    "rules", [RELEASED_RULE_FILES, RULE_FILES, None], ids=["released", "today", "with a ruler's label"]
)


@pytest.mark.parametrize("name", sorted(RELEASED - OF_THE_EXPORTER))
def test_a_released_alert_fires_with_the_labels_and_at_the_time_of_todays(name, tmp_path):
    case = CASE[name]
    case.scrapes.assert_fires(tmp_path, case.firing(), rules=RELEASED_RULE_FILES, only=f'alertname="{name}"')


def test_the_released_alerts_on_the_exporter_fire(tmp_path):
    story, fault = Story(9), range(2, 9)
    clusters(
        gone=story.replica().missing(fault), all=story.losing(fault), one=story.losing(fault, LEASES)
    ).assert_fires(
        tmp_path,
        firing("KueueExporterAbsent", "critical", range(7, 9), cluster="gone"),
        firing("KueueExporterSourceDown", "critical", range(7, 9), cluster="all"),
        firing("KueueExporterSourceDown", "warning", range(7, 9), cluster="one"),
        rules=RELEASED_RULE_FILES,
    )


@pytest.mark.parametrize("rules", [RELEASED_RULE_FILES, RULE_FILES], ids=["released", "today"])
def test_the_recorded_series_that_users_query_have_the_same_labels_and_values(rules, tmp_path):
    def seconds(name, series, **labels):
        case, (label, value) = CASE[name], next(iter(labels.items()))
        query = f'kueue_exporter:{series}:seconds{{cluster="{name}", {label}="{value}"}} + 0'
        found = [(case.labels | labels | {"cluster": name}, 60 * case.after)]
        return name, [(query, case.fires, found), (query, case.fixed, [])]

    queries = dict(
        [
            seconds("KueueQueueBlocked", "trouble", trouble="blocked"),
            seconds("KueueClusterQueueBroken", "trouble", trouble="broken"),
            seconds("KueueWorkloadsNeedAction", "trouble", trouble="need_action"),
            seconds("KueuePodsNotReady", "trouble", trouble="pods_not_ready"),
            seconds("KaiQueueControllerDown", "kai_fault", about="controller"),
            seconds("KaiWebhookBroken", "kai_fault", about="webhook"),
            seconds("KaiQueueOrphaned", "kai_fault", about="queues"),
            seconds("KaiPodGroupsStuck", "kai_fault", about="pod_groups"),
        ]
    )
    case = CASE["KueueQueueBlocked"]
    behind = {"cluster": case.alert, "local_queue": "gpu", "cluster_queue": "gpu", "phase": "pending"}
    behind |= {"code": "no_decision", "cause": "behind_blocked_head", "attention": "action_needed"}
    groups = f'kueue_exporter:group:workloads{{cluster="{case.alert}", code="no_decision"}} + 0'
    counts = [(behind | {"namespace": "ml"}, 2), (behind | {"namespace": "vision"}, 1)]
    queries[case.alert] += [(groups, case.fires, counts), (groups, case.fixed, [])]
    clusters(**{name: CASE[name].scrapes + CASE[name].story.replica("b") for name in queries}).assert_fires(
        tmp_path,
        case.firing(cluster=case.alert),
        rules=rules,
        only=f'alertname="{case.alert}"',
        queries=[query for some in queries.values() for query in some],
    )


@with_each_set_of_rules
def test_the_recorded_count_of_workloads_bridges_a_restart_but_not_an_outage(rules, tmp_path):
    story = Story(10).workload(states.running, name="stays").workload(states.running, range(4), name="ends")
    story.workload(states.running, range(3), namespace="ended-before")
    count = 'sum by (namespace) (kueue_exporter:group:workloads{{cluster="{}"}})'.format
    clusters(
        restart=story.restarted(range(4, 6)),
        outage=story.replica(during=range(4)),
        lost=story.losing(range(4, 10)),
    ).assert_fires(
        tmp_path,
        firing("KueueExporterAbsent", "critical", range(9, 10), cluster="outage"),
        rules=rules,
        only='alertname="KueueExporterAbsent"',
        queries=[
            *((count(way), 5, [({"namespace": "ml"}, 2)]) for way in ("restart", "outage", "lost")),
            (count("restart"), 6, [({"namespace": "ml"}, 1)]),
            *((count(way), 6, []) for way in ("outage", "lost")),
        ],
    )


@with_each_set_of_rules
def test_the_recorded_age_of_stalled_workloads_is_given_for_each_group(rules, tmp_path):
    story = Story(20).workload(states.preempting, range(2, 18), name="first")
    story.workload(states.quota_reserved, range(5, 12), name="second").workload(
        states.running, name="healthy"
    )
    ages = (
        "max by (namespace, local_queue, cluster_queue, phase, code, cause, attention)"
        '(kueue_exporter:trouble:seconds{{trouble="stalled", cluster="{}"}})'
    ).format
    group = IN_ML | {"local_queue": "gpu", "attention": "waiting"}
    first = group | {"phase": "pending", "code": "waiting_for_preemption"}
    second = group | {"phase": "quota_reserved", "code": "quota_reserved"}
    clusters(two=story.replica("a") + story.replica("b"), restart=story.restarted(range(8, 9))).assert_fires(
        tmp_path,
        *(
            firing("KueueWorkloadsStalled", "warning", [17], **IN_ML, cluster=way)
            for way in ("two", "restart")
        ),
        rules=rules,
        only='alertname="KueueWorkloadsStalled"',
        queries=[
            (ages("two"), 10, [(first, 8 * 60), (second, 5 * 60)]),
            (ages("two"), 12, [(first, 10 * 60)]),
            (ages("two"), 18, []),
            (ages("restart"), 8, [(first, 5 * 60), (second, 2 * 60)]),
            (ages("restart"), 11, [(first, 9 * 60), (second, 6 * 60)]),
        ],
    )
