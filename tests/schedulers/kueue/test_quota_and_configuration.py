"""What `explain` says where quota is not hardware, cohorts have limits, or Kueue is configured otherwise."""

import json

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.kueue import (
    GPU,
    SHORT,
    admitted,
    at,
    cluster_queue,
    cohort,
    condition,
    load,
    local_queue,
    pending,
    workload,
)
from tests.support.pods import config_map
from tests.support.programs import DATA
from tests.support.replay import scrape_of
from tests.support.waiting import HOUR, finished, running, team, waiting

CASE_TIME = "2026-09-14T12:00:00Z"
LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"name": "c1f6bfd2.kueue.x-k8s.io", "namespace": "kueue-system"},
    "spec": {"renewTime": at(0)},
}


class Answer:
    def __init__(self, result):
        assert result.exit_code == 0, (result.output, result.exception)
        self.text, self.notes = result.stdout, result.stderr
        self.rows = json.loads(result.stdout)["workloads"]

    def __getitem__(self, name):
        [row] = [row for row in self.rows if name in (row["name"], (row["owner"] or {}).get("name"))]
        return row


@pytest.fixture
def explain(tmp_path):

    def run(objects, *arguments, when=None):
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        flags = ["-f", str(path), "--at", when or at(0), "-o", "json"]
        return Answer(CliRunner().invoke(main, ["explain", *(arguments or ["--all"]), *flags]))

    return run


def case(name, without=None):
    items = json.loads((DATA / f"cases/outside/{name}.json").read_text())["items"]
    return [item for item in items if item["kind"] != without]


def of_kind(items, kind):
    return [item for item in items if item["kind"] == kind]


def configuration(text, name="kueue-manager-config", version="config.kueue.x-k8s.io/v1beta2"):
    file = f"apiVersion: {version}\n{text}"
    return config_map(name, "kueue-system", **{"controller_manager_config.yaml": file})


def limited(item, **limits):
    item["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0] |= limits
    return item


@pytest.mark.parametrize("without", [None, "ConfigMap"])
@pytest.mark.parametrize("name", ["topology-transformed", "topology-dra"])
def test_a_topology_is_judged_by_what_the_pods_request(explain, name, without):
    items = case(name, without)
    busy = explain(items, when=CASE_TIME)
    assert (busy["pretrain"]["detail"], busy["pretrain"]["attention"]) == ("topology_busy", "waiting")
    assert "behind_blocked_head" not in busy.text

    for node in of_kind(items, "Node"):
        node["status"]["allocatable"]["cpu"] = "1"
    small = explain(items, when=CASE_TIME)
    assert small["pretrain"]["detail"] == "topology_too_small"
    assert "behind_blocked_head" in small.text


def test_a_request_that_has_no_quota_still_takes_room_in_a_topology(explain):
    items = case("topology-transformed")
    for item in of_kind(items, "Workload"):
        container = item["spec"]["podSets"][0]["template"]["spec"]["containers"][0]
        container["resources"]["limits"] = {"example.com/nic": "1"}
    assert explain(items, when=CASE_TIME)["pretrain"]["detail"] == "topology_too_small"


def test_a_limit_on_pods_is_not_the_number_of_pods(explain):
    items = case("limit-on-pods")
    assert "2 Pods in one example.com/rack" in explain(items, when=CASE_TIME)["odd"]["summary"]
    assert explain(items, when=CASE_TIME)["odd"]["detail"] == "topology_too_small"
    for node in of_kind(items, "Node"):
        node["metadata"]["labels"]["example.com/rack"] = "r1"
    assert explain(items, when=CASE_TIME)["odd"]["detail"] == "topology_busy"

    recorded = explain(case("topology-limit-on-pods"), when="2026-12-25T18:14:26Z")
    assert [row["code"] for row in recorded.rows] == ["topology_placement_failed"]


@pytest.mark.parametrize("without", [None, "ConfigMap"])
@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("quota-only-credits", "nodes_fragmented"),
        ("quota-only-dra", "nodes_fragmented"),
        ("quota-only-gpu-memory", "unschedulable"),
    ],
)
def test_what_exists_only_as_quota_is_not_missing_hardware(explain, name, detail, without):
    items = case(name, without)
    answer = explain(items, when=CASE_TIME)
    assert answer["finetune"]["detail"] == detail
    assert "quota_exceeds_hardware" not in answer.text

    listed = {resource for node in of_kind(items, "Node") for resource in node["status"]["allocatable"]}
    gauges = scrape_of(load(items)[0]).by("flavor_allocatable", "resource")
    assert "cpu" in gauges and gauges.keys() <= listed


def test_hardware_that_is_missing_beside_credits_is_still_blamed(explain):
    items = case("quota-only-credits")
    for node in of_kind(items, "Node"):
        node["spec"]["unschedulable"] = True
    answer = explain(items, when=CASE_TIME)
    assert "quota_exceeds_hardware" in answer.text
    assert f"{GPU} of flavor gpu are reserved" in answer["finetune"]["summary"]


def test_a_resource_that_no_node_lists_and_no_pod_has_makes_a_pod_too_large(explain):
    items = [
        item
        for item in case("quota-only-gpu-memory")
        if not (item["kind"] == "Pod" and item["spec"].get("nodeName"))
    ]
    assert explain(items, when=CASE_TIME)["finetune"]["detail"] == "pod_too_large"


@pytest.mark.parametrize("name", ["lending-limit-ceiling", "lending-limit-between"])
def test_quota_that_is_never_lent_is_not_in_the_ceiling(explain, name):
    row = explain(case(name), when=CASE_TIME)["pretrain"]
    assert row["attention"] == "action_needed"
    assert row["summary"].endswith("can never give more than 4.")


@pytest.mark.parametrize(
    ("most", "others"),
    [
        (7, [limited(cluster_queue("lender", 8, cohortName="own"), lendingLimit=3)]),
        (12, [cohort("own", parentName="root"), cohort("no-queues", 8, parentName="root")]),
        (7, [cohort("own", (1, 2), parentName="root"), cohort("root", 100)]),
        (
            6,
            [
                cohort("own", parentName="root"),
                limited(cohort("other", 1, parentName="root"), lendingLimit=2),
                cluster_queue("cousin", 8, cohortName="other"),
            ],
        ),
    ],
)
def test_the_ceiling_heeds_every_limit_of_the_tree(explain, most, others):
    jobs = workload("fits", gpus=most), workload("large", gpus=most + 1)
    answer = explain([*jobs, local_queue(), cluster_queue(cohortName="own"), *others])
    assert answer["fits"]["cause"] is None
    assert answer["large"]["summary"].endswith(f"can never give more than {most}.")


def test_a_long_chain_of_cohorts_is_followed_to_its_end(explain):
    chain = [cohort(f"c{n}", (1, 5000), parentName=f"c{n + 1}") for n in range(1100)]
    jobs = (
        running("x", "a", 1000),
        waiting("fits", "a", 1104, -10, pending(SHORT)),
        waiting("large", "a", 1105),
    )
    items = [*team("a", 4, cohortName="c0"), *finished("a", HOUR), *jobs, *chain]
    answer = explain(items)
    assert answer["fits"]["detail"] == "quota_in_use"
    assert answer["large"]["summary"].endswith("can never give more than 1104.")
    assert scrape_of(load(items)[0]).total("cohort_nominal_quota") == 1100

    assert explain([*items, cohort("c1100", parentName="c500")])["fits"]["detail"] == "cohort_cycle"


@pytest.mark.parametrize(("count", "outcome"), [("4/4", "succeeded"), ("1/4", "failed"), ("0/4", "failed")])
def test_a_pod_group_succeeds_only_if_all_its_pods_do(explain, count, outcome):
    ended = condition("Finished", True, "Succeeded", f"Pods succeeded: {count}.")
    assert explain([workload("w", *admitted(), ended)], "w", "-n", "ml")["w"]["outcome"] == outcome


TEN_MINUTES = "waitForPodsReady: {timeout: 10m}"
RENAMED = configuration(TEN_MINUTES, "gpu-kueue-manager-config")
OF_JOBSET = configuration("", "jobset-manager-config", "config.jobset.x-k8s.io/v1alpha1")


@pytest.mark.parametrize(
    ("config_maps", "deadline"),
    [
        ([RENAMED, OF_JOBSET], at(600)),
        ([RENAMED, configuration("")], at(1800)),
        ([RENAMED, configuration("", "backup")], None),
        ([OF_JOBSET], None),
    ],
)
def test_a_renamed_configmap_is_found_or_said_to_be_unread(explain, config_maps, deadline):
    starting = workload("w", *admitted(), condition("PodsReady", False, "WaitForStart"))
    answer = explain([starting, LEASE, *config_maps])
    assert answer["w"]["deadline"] == deadline
    assert ("configuration is not read" in answer.notes) == (deadline is None)


@pytest.mark.parametrize(
    ("reason", "timeout", "deadline"),
    [("WaitForScheduling", "2m", 120), ("WaitForScheduling", "0s", 600), ("WaitForStart", "2m", 600)],
)
def test_unscheduled_pods_have_their_own_timeout(explain, reason, timeout, deadline):
    item = workload("w", *admitted(), condition("PodsReady", False, reason, when=30))
    settings = configuration(f"waitForPodsReady: {{timeout: 10m, unscheduledTimeout: {timeout}}}")
    assert explain([item, settings])["w"]["deadline"] == at(deadline)


@pytest.mark.parametrize(
    ("settings", "in_status", "shared", "estimated"),
    [
        (configuration(""), False, True, True),
        (configuration("fairSharing: {}"), False, True, False),
        (configuration("fairSharing: {}"), True, False, True),
        (
            configuration("fairSharing: {enable: false}", version="config.kueue.x-k8s.io/v1beta1"),
            False,
            True,
            True,
        ),
        (OF_JOBSET, True, True, False),
    ],
)
def test_no_start_time_is_given_where_fair_sharing_decides(explain, settings, in_status, shared, estimated):
    queues = team("a", 4, cohortName="c") + team("b", 0, cohortName="c" if shared else "other")
    if in_status:
        queues[0]["status"]["fairSharing"] = {"weightedShare": 0}
    jobs = *finished("a", HOUR), running("x", "a", 4, -1200), waiting("job", "a", 4)
    answer = explain([*queues, *jobs, settings], "job", "-n", "a")
    assert ("Likely to start" in answer["job"]["summary"]) == estimated
    assert ("fair sharing" in answer.text) != estimated


@pytest.mark.parametrize(("created", "named"), [(-20, True), (-5, False)])
def test_a_configurable_preemptor_is_named_unless_its_name_was_reused(explain, created, named):
    said = "Preempted by ml/hero because of preemption config heroes rule lower/0,1; any/0"
    victim = workload(
        "victim",
        pending(SHORT, when=-10),
        condition("Evicted", True, "Preempted", said, -10),
        condition("Preempted", True, "ConfigurablePreemption", said, -10),
    )
    hero = workload("hero", *admitted(-5), gpus=4, created=created)
    row = explain([victim, hero, local_queue(), cluster_queue()], "victim", "-n", "ml")["victim"]
    assert ("to make room for ml/hero" in row["summary"]) == named
    assert bool(row["preempted_by"]) == named


@pytest.mark.parametrize("active", [False, True])
def test_the_advice_on_reactivation_says_from_which_release_it_works(explain, active):
    reason = "DeactivatedDueToRequeuingLimitExceeded"
    conditions = condition("Evicted", True, reason), condition("Requeued", False, reason)
    row = explain([workload("w", *conditions, spec={"active": active})])["w"]
    assert "from Kueue v0.20" in row["advice"]
    assert "never" not in row["summary"]
