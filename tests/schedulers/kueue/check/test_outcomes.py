"""What `check` says of a job before it is submitted. Each obstacle stands beside a job that passes it."""

import pytest

from tests.support.kueue import GPU, GROUP, SHORT, TOO_BIG, kueue_object, pending, resource_group
from tests.support.manifests import QUEUE, check, job, manifest, template
from tests.support.waiting import HOUR, finished, running, team, wait_of, waiting

SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
URGENT = QUEUE | {f"{GROUP}/priority-class": "urgent"}
CPU = team("a", 0, resourceGroups=[resource_group(a100={GPU: 8, "cpu": 8})])


def plain(kind, name, api_version="v1", **parts):
    return {
        "apiVersion": api_version,
        "kind": kind,
        **parts,
        "metadata": {"name": name, **parts.get("metadata", {})},
    }


def flavor(name="a100", **spec):
    return kueue_object("ResourceFlavor", name, spec)


def node(name, gpus):
    return plain("Node", name, status={"allocatable": {GPU: gpus, "pods": 10}})


def limit_range(**limit):
    return plain(
        "LimitRange", "sizes", metadata={"namespace": "a"}, spec={"limits": [{"type": "Container", **limit}]}
    )


def config(text):
    data = {"controller_manager_config.yaml": text}
    return plain("ConfigMap", "kueue-manager-config", metadata={"namespace": "kueue-system"}, data=data)


def cpu(amount):
    return job(resources={"requests": {"cpu": amount}})


PRIORITY = kueue_object("WorkloadPriorityClass", "urgent", {}) | {"value": 100}
STRICT = [*team("a", 8, queueingStrategy="StrictFIFO"), PRIORITY, running("x", "a", 2)]
SELECTIVE = team("a", 8, namespaceSelector={"matchLabels": {"gpu": "yes"}})
OBSTACLES = {
    "misspelt queue": (
        team("a", 8),
        job(labels={f"{GROUP}/queue-name": "mian"}),
        "never",
        "Did you mean main?",
        job(),
    ),
    "no queue": (team("a", 8), job(labels={}), "never", "Use main.", job()),
    "too large": (team("a", 8), job(3, 3), "never", f"Asks for 9 {GPU}", job(4, 2)),
    "more than the cohort has": (
        team("a", 4, cohortName="c") + team("b", 0, cohortName="c") + [kueue_object("Cohort", "c", {})],
        job(5),
        "never",
        "more than 4 of flavor a100, even by borrowing",
        job(4),
    ),
    "uncovered": (team("a", 8), cpu(1), "never", "cpu, which ClusterQueue a does not cover", cpu(0)),
    "taint": (
        [*team("a", 8), flavor(nodeTaints=[SPOT])],
        job(),
        "never",
        "spot=true",
        job(tolerations=[SPOT]),
    ),
    "selector": (
        [*team("a", 8), flavor(nodeLabels={"gpu": "a100"})],
        job(nodeSelector={"gpu": "h100"}),
        "never",
        "a100 has gpu=a100",
        job(nodeSelector={"gpu": "a100", "zone": "b"}),
    ),
    "priority class": (
        STRICT,
        job(labels=QUEUE | {f"{GROUP}/priority-class": "urgnt"}),
        "never",
        "mean urgent?",
        job(),
    ),
    "limit range": ([*CPU, limit_range(max={"cpu": 4})], cpu(5), "never", "sizes allows at most 4", cpu(4)),
    "limit range, with the default that the API server adds": (
        [*CPU, limit_range(max={"cpu": 4}, default={"cpu": 4})],
        cpu(5),
        "never",
        "sizes allows at most 4",
        cpu(4),
    ),
    "default request": (
        [*CPU, limit_range(defaultRequest={"cpu": 3})],
        job(1, 3),
        "never",
        "Asks for 9 cpu",
        job(1, 2),
    ),
    "overhead": (
        [*CPU, plain("RuntimeClass", "kata", "node.k8s.io/v1", overhead={"podFixed": {"cpu": 5}})],
        job(1, 2, runtimeClassName="kata"),
        "never",
        "Asks for 10 cpu",
        job(1, 2),
    ),
    "in use": ([*team("a", 8), running("x", "a", 5)], job(4), "waits", "needs 1 more", job(3)),
    "only other flavors are free": (
        [
            *team("a", 0, resourceGroups=[resource_group(a100={GPU: 4}, t4={GPU: 4})]),
            *(flavor(name, nodeLabels={"gpu": name}) for name in ("a100", "t4")),
            running("x", "a", 4),
        ],
        job(nodeSelector={"gpu": "a100"}),
        "waits",
        "1 more of flavor a100",
        job(),
    ),
    "strict": (
        [*STRICT, waiting("head", "a", 8, -30, pending(SHORT))],
        job(),
        "waits",
        "its turn, 2nd in a",
        job(labels=URGENT),
    ),
    "blocked": (
        [*STRICT, waiting("head", "a", 9, -30, pending(TOO_BIG))],
        job(),
        "waits",
        "behind a/head",
        job(labels=URGENT),
    ),
    "large pod": (
        [*team("a", 16), node("n1", 4), node("n2", 4)],
        job(8),
        "no_node_fits",
        "8 nvidia",
        job(4, 2),
    ),
    "few nodes": (
        [*team("a", 16), node("n1", 4), node("n2", 4)],
        job(3, 3),
        "no_node_fits",
        "2 of its 3",
        job(3, 2),
    ),
}


@pytest.mark.parametrize(
    ("state", "hindered", "outcome", "words", "neighbour"), OBSTACLES.values(), ids=OBSTACLES
)
def test_an_obstacle_is_named_and_a_job_that_avoids_it_fits(
    tmp_path, state, hindered, outcome, words, neighbour
):
    status, [verdict], _ = check(tmp_path, state, hindered)
    assert (verdict["outcome"], status) == (outcome, 0 if outcome == "waits" else 4)
    assert words in f"{verdict['summary']} {verdict['advice']}"
    status, [verdict], _ = check(tmp_path, state, neighbour)
    assert (verdict["outcome"], status) == ("fits_now", 0)


@pytest.mark.parametrize(
    ("state", "outcome", "words"),
    [
        (team("a", 8, stopPolicy="Hold"), "waits", "stopped"),
        (team("a", 8, admissionChecks=["budget"]), "waits", "admission check budget"),
        (
            team("a", 8, inactive=("FlavorNotFound", "references missing ResourceFlavor(s): a100")),
            "never",
            "a100",
        ),
        ([team("a", 8)[1], *team("b", 8)], "never", "ClusterQueue a, which does not exist"),
        ([*SELECTIVE, plain("Namespace", "a")], "never", "namespaceSelector"),
        ([*SELECTIVE, plain("Namespace", "a", metadata={"labels": {"gpu": "yes"}})], "fits_now", "1 nvidia"),
        ([*team("a", 8), config("integrations: {frameworks: [pod]}")], "never", "batch/job"),
        (
            [*team("a", 0), config("resources: {excludeResourcePrefixes: [nvidia.com]}")],
            "fits_now",
            "start now",
        ),
        (team("a", 0, cohortName="c") + team("b", 8, cohortName="c"), "fits_now", "would borrow"),
    ],
)
def test_the_state_of_its_queues_decides(tmp_path, state, outcome, words):
    _, [verdict], _ = check(tmp_path, state, job())
    assert (verdict["outcome"], words in verdict["summary"]) == (outcome, True), verdict


def test_a_job_that_would_wait_gets_its_position_and_a_start(tmp_path):
    state = [*team("a", 4), *finished("a", HOUR), running("x", "a", 4, -1200), waiting("first", "a", 4)]
    _, [verdict], _ = check(tmp_path, state, job(4))
    assert verdict["summary"].startswith(f"Would wait for 4 {GPU}, 2nd in a.")
    assert wait_of(verdict) == pytest.approx(100 * 60, rel=0.3)


@pytest.mark.parametrize(
    ("policy", "labels", "preempts"),
    [("LowerPriority", URGENT, True), ("LowerPriority", QUEUE, False), ("Never", URGENT, False)],
)
def test_a_job_that_could_preempt_is_told_so(tmp_path, policy, labels, preempts):
    state = [*team("a", 4, preemption={"withinClusterQueue": policy}), PRIORITY, running("x", "a", 4)]
    _, [verdict], _ = check(tmp_path, state, job(4, labels=labels))
    assert (verdict["outcome"], "by preempting" in verdict["summary"]) == ("waits", preempts)


@pytest.mark.parametrize(("policy", "preempts"), [("Any", True), ("LowerPriority", False), ("Never", False)])
def test_a_job_that_would_take_lent_quota_back_is_told_so(tmp_path, policy, preempts):
    own = team("a", 4, cohortName="c", preemption={"reclaimWithinCohort": policy})
    _, [verdict], _ = check(tmp_path, [*own, *team("b", 0, cohortName="c"), running("x", "b", 4)], job(4))
    assert (verdict["outcome"], "preempting Workloads that borrow" in verdict["summary"]) == (
        "waits",
        preempts,
    )


def test_a_job_may_have_the_name_of_a_workload_or_of_another_job(tmp_path):
    state = [*team("a", 8), running("train", "a", 4)]
    _, verdicts, _ = check(tmp_path, state, job(4), job(4), job(4))
    assert [each["outcome"] for each in verdicts] == ["fits_now", "waits", "waits"]
    assert "2nd in a" in verdicts[2]["summary"]


def test_a_job_of_the_file_that_can_never_fit_blocks_a_strict_queue(tmp_path):
    _, verdicts, _ = check(tmp_path, STRICT, job(9, name="huge"), job(), job(labels=URGENT))
    assert [each["outcome"] for each in verdicts] == ["never", "waits", "fits_now"]
    assert "behind a/huge, which blocks" in verdicts[1]["summary"]


def test_each_job_of_a_file_counts_those_before_it(tmp_path):
    _, verdicts, _ = check(
        tmp_path, team("a", 8), job(6, name="one"), job(6, name="two"), job(2, name="three")
    )
    assert [each["outcome"] for each in verdicts] == ["fits_now", "waits", "fits_now"]
    assert "1 earlier job of this file" in verdicts[1]["summary"]


def test_partial_admission_says_how_many_pods_would_start(tmp_path):
    _, [verdict], _ = check(
        tmp_path, team("a", 7), job(2, 10, annotations={f"{GROUP}/job-min-parallelism": "2"})
    )
    assert (verdict["outcome"], "only 3 of its 10 Pods" in verdict["summary"]) == ("fits_now", True)


@pytest.mark.parametrize(
    ("state", "unjudged", "named"),
    [
        (team("a", 8), job(resourceClaims=[{"name": "gpu"}]), "resourceClaims"),
        (team("a", 8), job() | {"apiVersion": "apps/v1", "kind": "DaemonSet"}, "kind DaemonSet of apps/v1"),
        (SELECTIVE, job(), "Namespace a cannot be seen"),
        (team("a", 8)[1:], job(), "ClusterQueue a cannot be seen"),
    ],
)
def test_what_cannot_be_judged_is_named_and_not_guessed(tmp_path, state, unjudged, named):
    status, verdicts, errors = check(tmp_path, state, unjudged)
    assert (status, verdicts) == (1, [])
    assert named in errors.splitlines()[-1]


@pytest.mark.parametrize(
    ("sizes", "outcomes"),
    [
        ([(4, 1), (2, 2)], ["fits_now", "fits_now"]),
        ([(4, 1), (4, 1), (1, 1)], ["fits_now", "fits_now", "no_node_fits"]),
        ([(3, 2), (2, 1), (1, 2)], ["fits_now", "no_node_fits", "fits_now"]),
        ([(1, 1), (1, 3), (4, 1)], ["fits_now"] * 3),
    ],
)
def test_the_earlier_jobs_of_a_file_take_room_on_the_nodes(tmp_path, sizes, outcomes):
    state = [*team("a", 32), flavor(), node("n1", 4), node("n2", 4)]
    _, jobs, _ = check(tmp_path, state, *(job(*size, name=f"j{n}") for n, size in enumerate(sizes)))
    assert [each["outcome"] for each in jobs] == outcomes
    for each in jobs:
        assert ("beside the earlier jobs" in each["summary"]) == (each["outcome"] == "no_node_fits")


@pytest.mark.parametrize(
    ("master", "worker", "workers", "outcome"),
    [
        (4, 4, 1, "fits_now"),
        (4, 4, 2, "no_node_fits"),
        (0, 4, 2, "fits_now"),
        (1, 4, 2, "no_node_fits"),
        (3, 3, 2, "no_node_fits"),
        (2, 2, 3, "fits_now"),
    ],
)
def test_the_pod_sets_of_a_job_share_the_nodes(tmp_path, master, worker, workers, outcome):
    roles = {
        "Master": {"template": template(master)},
        "Worker": {"replicas": workers, "template": template(worker)},
    }
    training = manifest("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles})
    _, [answer], _ = check(tmp_path, [*team("a", 32), flavor(), node("n1", 4), node("n2", 4)], training)
    assert answer["outcome"] == outcome
