"""What `plan` says of jobs, queues and faults, and how it says it."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.schedulers.kai.builders import pod_group
from tests.support.kueue import FLAVORS, GPU, SHORT, TOO_BIG, condition, resource_group
from tests.support.plans import (
    SPOT,
    effects,
    flavor,
    kai_queue,
    kaiwo,
    local,
    namespace,
    plan,
    queue,
    run_plan,
    running,
    subjects,
    waiting,
    written,
)
from tests.support.pods import node

QUEUES = [flavor(), queue(), local()]
BUSY = [*QUEUES, running("runs"), waiting("small", 2), waiting("large", 4, created=1)]
MISTYPED = queue(groups=[resource_group(a10={GPU: 4})])
BOTH = ("small", "large")
EXAMPLES = Path(__file__).parents[2] / "examples/plan"


@pytest.mark.parametrize(
    ("manifests", "flags", "expected", "harm"),
    [
        ([queue()], [], {}, False),
        ([queue(gpus=5)], [], {}, False),
        ([queue(gpus=6)], [], {"small": "starts"}, False),
        ([queue(gpus=10)], [], dict.fromkeys(BOTH, "starts"), False),
        ([queue(gpus=3)], [], {"large": "never_fits"}, True),
        ([MISTYPED], [], dict.fromkeys(BOTH, "stopped"), True),
        ([queue(stopPolicy="Hold")], [], dict.fromkeys(BOTH, "stopped"), True),
        ([queue(stopPolicy="HoldAndDrain")], [], dict.fromkeys(BOTH, "stopped") | {"runs": "evicted"}, True),
        ([local(stopPolicy="HoldAndDrain")], [], dict.fromkeys(BOTH, "stopped") | {"runs": "evicted"}, True),
        ([queue(namespaceSelector=None)], [], dict.fromkeys(BOTH, "loses_queue"), True),
        ([], ["--delete=lq/main", "-nml"], dict.fromkeys(BOTH, "loses_queue"), True),
        ([], ["--delete=clusterqueues.kueue.x-k8s.io/team"], dict.fromkeys(BOTH, "loses_queue"), True),
        ([], ["--delete=ResourceFlavor/a100"], {}, False),
    ],
)
def test_effects_on_a_busy_queue(tmp_path, manifests, flags, expected, harm):
    answer = plan(tmp_path, BUSY, manifests, *flags)
    assert (effects(answer), answer["harm"]) == (expected, harm)


def test_a_job_has_its_owner_and_a_queue_its_figures(tmp_path):
    state = [
        *BUSY[2:],
        flavor(),
        queue(cohortName="all"),
        queue("other", 1, cohortName="all"),
        node("n", gpus=16),
    ]
    answer = plan(tmp_path, state, [queue("other", 2, cohortName="all")])
    [job] = answer["jobs"]
    assert (job["namespace"], job["name"], job["owner"]) == ("ml", "small", {"kind": "Job", "name": "small"})
    assert "by borrowing" in job["summary"]
    assert answer["queues"][1] == {
        "kind": "ClusterQueue",
        "name": "team",
        "quotas": [
            {
                "flavor": "a100",
                "resource": GPU,
                "before": {"quota": "4", "ceiling": "5"},
                "after": {"quota": "4", "ceiling": "6"},
                "in_use": "4",
                "offered": "16",
            }
        ],
    }


def test_the_summary_says_which_jobs_the_nodes_lack_room_for(tmp_path):
    answer = plan(tmp_path, [*BUSY, node("n", gpus=8)], [queue(gpus=10)])
    assert {job["name"]: "lack room" in job["summary"] for job in answer["jobs"]} == {
        "small": False,
        "large": True,
    }


@pytest.mark.parametrize(
    ("state", "message", "cure"),
    [
        ([flavor(), queue(gpus=4), local()], TOO_BIG, queue(gpus=8)),
        ([flavor(), queue(gpus=4), local()], SHORT, queue(gpus=8)),
        (
            [flavor(nodeTaints=[SPOT]), queue(gpus=8), local()],
            FLAVORS + "untolerated taint {spot} in flavor a100",
            flavor(),
        ),
        ([flavor(), queue(gpus=8)], "LocalQueue main doesn't exist", local()),
        (
            [flavor(), queue(gpus=8, stopPolicy="Hold"), local()],
            "ClusterQueue team is inactive",
            queue(gpus=8),
        ),
        (
            [flavor(), queue(groups=[resource_group(a100={"cpu": 1})]), local()],
            FLAVORS + f"resource {GPU} unavailable in ClusterQueue",
            queue(gpus=8),
        ),
        (
            [flavor(), queue(gpus=8, namespaceSelector=None), local()],
            "workload namespace doesn't match ClusterQueue selector",
            queue(gpus=8),
        ),
    ],
)
def test_kueues_old_message_does_not_decide(tmp_path, state, message, cure):
    jobs = [waiting("first", 8, message), waiting("second", 8, message, created=1)]
    answer = plan(tmp_path, [*state, *jobs], [cure])
    assert (effects(answer), answer["harm"]) == ({"first": "starts", "second": "can_fit"}, False)


def test_a_job_that_kueue_has_yet_to_find_fitting_can_be_stranded(tmp_path):
    state = [flavor(), queue(gpus=8), local(), running("runs"), waiting("big", 8, TOO_BIG)]
    assert effects(plan(tmp_path, state, [queue(gpus=6)])) == {"big": "never_fits"}


def test_what_kueue_would_admit_anyway_is_not_put_down_to_the_change(tmp_path):
    assert plan(tmp_path, [*QUEUES, waiting("fits")], [queue(gpus=8)])["jobs"] == []


def test_preemption_evicts_but_not_from_a_stopped_queue(tmp_path):
    def evictions(**borrower):
        state = [flavor(), queue(gpus=1, cohortName="all", **borrower), local(), running("borrows")]
        state += (
            queue("owner", 3, cohortName="all"),
            local("lab", "owner"),
            waiting("owed", 3, namespace="lab"),
        )
        reclaiming = queue("owner", 3, cohortName="all", preemption={"reclaimWithinCohort": "Any"})
        return effects(plan(tmp_path, state, [reclaiming]))

    assert evictions() == {"borrows": "evicted", "owed": "starts"}
    assert evictions(stopPolicy="Hold") == {}


def test_quota_that_is_held_of_a_flavor_no_longer_listed_still_counts(tmp_path):
    unused = {"flavorsReservation": [{"name": "a10", "resources": [{"name": GPU, "total": "0"}]}]}
    state = [flavor(), queue(groups=[resource_group(a10={GPU: 1})]) | {"status": unused}, *BUSY[2:]]
    assert effects(plan(tmp_path, state, [queue()])) == dict.fromkeys(BOTH, "can_fit")


def test_a_stop_takes_back_quota_that_is_only_reserved(tmp_path):
    reserved = running("reserved", conditions=[condition("QuotaReserved", True)])
    assert effects(plan(tmp_path, [*QUEUES, reserved], [queue(stopPolicy="Hold")])) == {"reserved": "stopped"}


def test_strict_fifo_puts_jobs_behind_one_that_never_fits(tmp_path):
    state = [*BUSY, waiting("huge", 8, TOO_BIG, priority=9)]
    answer = plan(tmp_path, state, [queue(queueingStrategy="StrictFIFO")])
    assert (effects(answer), answer["harm"]) == (dict.fromkeys(BOTH, "stopped"), True)
    assert [(each["trouble"], each["affected"]) for each in answer["incidents"]] == [("blocked", 2)]


def test_a_fault_from_before_does_not_fail_the_change_and_its_cure_is_told(tmp_path):
    state = [flavor(), MISTYPED, local(), waiting("stuck", message="ClusterQueue team is inactive")]
    answer = plan(tmp_path, state, [queue(groups=[resource_group(a10={GPU: 8})]), queue("other")])
    assert (answer["harm"], answer["incidents"], answer["resolved"], answer["jobs"]) == (False, [], [], [])

    answer = plan(tmp_path, state, [flavor("a10")])
    assert (subjects(answer["resolved"]), effects(answer)) == (["ClusterQueue team"], {"stuck": "starts"})


def test_a_flavor_that_kueue_calls_missing_is_missing_in_a_state_without_flavors(tmp_path):
    message = "Can't admit new workloads: references missing ResourceFlavor(s): a10."
    inactive = MISTYPED | {"status": {"conditions": [condition("Active", False, "FlavorNotFound", message)]}}
    assert subjects(plan(tmp_path, [inactive], [flavor("a10")])["resolved"]) == ["ClusterQueue team"]
    assert plan(tmp_path, [inactive], [flavor("h100")])["resolved"] == []


def test_a_selector_is_judged_by_the_namespaces_labels(tmp_path):
    change = [queue(namespaceSelector={"matchLabels": {"team": "ml"}})]
    assert not plan(tmp_path, [*BUSY, namespace("ml", team="ml")], change)["harm"]
    assert not plan(tmp_path, [*BUSY, namespace("ml")], [*change, namespace("ml", team="ml")])["harm"]
    assert effects(plan(tmp_path, [*BUSY, namespace("ml")], change)) == dict.fromkeys(BOTH, "loses_queue")
    unseen = plan(tmp_path, BUSY, change)
    assert not unseen["harm"]
    assert "labels cannot be seen" in str(unseen["unchecked"])


def test_kaiwo_makes_what_it_lists_and_deletes_the_rest(tmp_path):
    made = written("LocalQueue", "team", "ml", clusterQueue="team")
    config = kaiwo((queue(), "ml")) | {"status": {"status": "READY"}}
    job = waiting("waits") | {"spec": waiting("waits")["spec"] | {"queueName": "team"}}
    state = [config, flavor(), queue(), made, job, namespace("ml")]
    assert plan(tmp_path, state, [kaiwo((queue(), "ml"))])["changes"] == []

    answer = plan(tmp_path, state, [kaiwo((queue("new"), "ml"))])
    assert {(each["action"], *subjects([each])) for each in answer["changes"]} == {
        ("create", "ClusterQueue new"),
        ("create", "LocalQueue new"),
        ("delete", "ClusterQueue team"),
        ("delete", "LocalQueue team"),
    }
    assert (effects(answer), answer["harm"]) == ({"waits": "loses_queue"}, True)

    assert "namespace does not exist" in str(
        plan(tmp_path, state, [kaiwo((queue(), "ml", "lab"))])["incidents"]
    )
    assert "Kaiwo would delete it" in str(plan(tmp_path, state, [queue("by-hand")])["warnings"])
    assert effects(plan(tmp_path, state, [kaiwo(name="other")])) == {}


def test_kai_pod_groups(tmp_path):
    group = pod_group(name="pg", queue="team", requested={GPU: "4"})
    state = [kai_queue("root"), kai_queue("team", "root"), group]
    assert effects(plan(tmp_path, state, [kai_queue("root", limit=4)])) == {}
    assert effects(plan(tmp_path, state, [kai_queue("root", limit=3)])) == {"pg": "never_fits"}
    assert effects(plan(tmp_path, state, [kai_queue("child", "team")])) == {"pg": "loses_queue"}
    assert effects(plan(tmp_path, state, [], "--delete=Queue/root")) == {"pg": "loses_queue"}
    assert effects(plan(tmp_path, [kai_queue("team", limit=2), group], [kai_queue("team")])) == {
        "pg": "can_fit"
    }


def test_with_no_cluster_what_is_absent_is_not_called_missing(tmp_path):
    answer = plan(
        tmp_path, None, [flavor(), MISTYPED, local(), local("lab", "other"), kai_queue("a", "root")]
    )
    assert (answer["harm"], answer["incidents"]) == (False, [])
    for name in ("ResourceFlavor a10", "ClusterQueue other", "Queue root"):
        assert f"Whether {name} exists" in str(answer["unchecked"])
    assert plan(tmp_path, None, [kaiwo((MISTYPED,))])["harm"]


def test_a_new_reference_to_a_kind_that_the_state_lacks_is_a_warning(tmp_path):
    checked = queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    assert subjects(plan(tmp_path, [queue()], [checked])["warnings"]) == ["AdmissionCheck budget"]
    other = written("AdmissionCheck", "other", controllerName="example.com/other")
    assert plan(tmp_path, [queue(), other], [checked])["harm"]


def test_only_the_lack_of_any_kubeconfig_means_no_cluster(tmp_path):
    absent = str(tmp_path / "absent")
    runner = CliRunner(env={"KUBECONFIG": absent, "KUBERNETES_SERVICE_HOST": None})
    arguments = ["plan", str(EXAMPLES / "queues.yaml")]
    assert "checked only against each other" in runner.invoke(main, arguments).stdout
    assert runner.invoke(main, [*arguments, "--kubeconfig", absent]).exit_code == 1
    assert runner.invoke(main, [*arguments, "--context", "production"]).exit_code == 1


def test_an_immutable_field_needs_a_replacement(tmp_path):
    state, change = [*BUSY, queue("other", 8)], [local(cluster_queue="other")]
    result = run_plan(tmp_path, state, change)
    assert result.exit_code == 1
    assert "LocalQueue ml/main: spec.clusterQueue is immutable" in result.stderr
    assert effects(plan(tmp_path, state, change, "--delete=LocalQueue/ml/main")) == dict.fromkeys(
        BOTH, "starts"
    )


@pytest.mark.parametrize(
    ("target", "status", "words"),
    [
        ("ClusterQueue/tean", 1, "there is no ClusterQueue tean"),
        ("Pod/x", 2, "one of these kinds"),
        ("cq/a/b", 2, ""),
    ],
)
def test_a_wrong_delete(tmp_path, target, status, words):
    result = run_plan(tmp_path, BUSY, [], "--delete", target)
    assert (result.exit_code, words in result.stderr) == (status, True)


def test_text_from_the_cluster_stays_text(tmp_path):
    job = waiting("evil", 4)
    job["metadata"]["ownerReferences"][0]["name"] = "\x1b[2J[red]\n```\n@all <img src=x>"
    terminal, comment = (
        run_plan(tmp_path, [*QUEUES, job], [queue(gpus=1)], "-o", output).stdout
        for output in ("table", "markdown")
    )
    assert "\\x1b[2J[red]\\n```" in terminal
    assert "\x1b" not in terminal + comment
    parts = comment.split("```")
    assert "@all" in "".join(parts[1::2])
    assert "@all" not in "".join(parts[::2])


def test_a_comment_on_many_jobs_stays_short(tmp_path):
    jobs = [waiting(f"job-{number}", 4) for number in range(500)]
    comment = run_plan(tmp_path, [*QUEUES, *jobs], [queue(gpus=1)], "-o", "markdown").stdout
    assert "Jobs that would never fit: 500" in comment
    assert "In ml (500)." in comment
    assert len(comment) < 2000


@pytest.mark.parametrize("recording", ["kueue-v0.12.3", "traps-v0.19.2"])
def test_applying_what_a_troubled_cluster_has_does_nothing(tmp_path, recording):
    items = json.loads(
        (Path(__file__).parents[1] / f"data/recordings/{recording}/snapshot.json").read_text()
    )["items"]
    kinds = "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor", "Topology", "AdmissionCheck"
    answer = plan(tmp_path, items, [each for each in items if each["kind"] in kinds])
    assert [field for field, value in answer.items() if value and field != "unchecked"] == []


def test_the_example():
    result = CliRunner().invoke(
        main, ["plan", str(EXAMPLES / "queues.yaml"), "-f", str(EXAMPLES / "cluster.yaml")]
    )
    assert result.exit_code == 4
    for words in (
        "8 -> 4",
        "- research/job-pretrain (Job pretrain)",
        "+ serving/job-rerank",
        "its nodes offer 16",
    ):
        assert words in result.stdout
