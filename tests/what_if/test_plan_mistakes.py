"""The mistakes that people make in queue manifests, each beside its nearest valid neighbour."""

import pytest

from tests.support.kueue import GPU, resource_group
from tests.support.plans import (
    SPOT,
    flavor,
    kai_queue,
    kaiwo,
    local,
    namespace,
    plan,
    queue,
    run_plan,
    running,
    waiting,
    written,
)
from tests.support.pods import node

BASE = [flavor(), queue(), local(), node("n1", gpus=8), node("n2", gpus=8, labels={"zone": "a"})]
BUSY = [*BASE, running("runs"), waiting("waits")]
STORAGE = "ephemeral-storage"
LIMIT_RANGE = written(
    "LimitRange", "l", "ml", "v1", limits=[{"type": "Container", "default": {STORAGE: "1Gi"}}]
)
OF_TEAM = {"matchLabels": {"team": "ml"}}
TWO_GROUPS = [queue(groups=[resource_group(a100={GPU: 4}), resource_group(cpus={"cpu": 8})])]
LENDER = [flavor("h100"), queue("lender", groups=[resource_group(h100={GPU: 4})], cohortName="all")]
BORROWING = [
    *(flavor(), local(), running("runs", 6)),
    *(queue(cohortName="all"), queue("lender", cohortName="all"), queue("idle")),
]
ON_A100 = {"admissionChecks": [{"name": "budget", "onFlavors": ["a100"]}]}
ON_H100 = {"admissionChecks": [{"name": "budget", "onFlavors": ["h100"]}]}


def cohort(name, parent=None):
    return written("Cohort", name, **({"parentName": parent} if parent else {}))


def with_cpu(cpu):
    return queue(groups=[resource_group(a100={"cpu": cpu, GPU: 4})], cohortName="all")


# The state, the mistake, its neighbour, where it is found, and in what words.
MISTAKES = {
    "no namespaceSelector": (None, [queue(namespaceSelector=None)], [queue()], "harm", "namespaceSelector"),
    "a LimitRange's resource is not covered": (
        [flavor(), LIMIT_RANGE],
        [queue(), local()],
        [queue(groups=[resource_group(a100={GPU: 4, STORAGE: "9Gi"})]), local()],
        "warning",
        f"does not cover {STORAGE}",
    ),
    "a requested resource is not covered": (
        BUSY,
        [queue(groups=[resource_group(a100={"cpu": 4})])],
        [queue(groups=[resource_group(a100={"cpu": 4, GPU: 4})])],
        "harm",
        f"{GPU}, which ClusterQueue team would not cover",
    ),
    "a flavor does not exist": (
        BASE,
        [queue(groups=[resource_group(a10={GPU: 4})])],
        [queue(groups=[resource_group(a10={GPU: 4})]), flavor("a10")],
        "harm",
        "missing ResourceFlavor(s): a10",
    ),
    "quota above the hardware": (BASE, [queue(gpus=17)], [queue(gpus=16)], "warning", "its nodes offer 16"),
    "a flavor without nodes": (
        BASE,
        [flavor(nodeLabels={"zone": "b"})],
        [flavor(nodeLabels={"zone": "a"})],
        "warning",
        "No node matches",
    ),
    "borrowing a flavor that is not listed": (
        None,
        [*LENDER, flavor(), queue(cohortName="all")],
        [*LENDER, flavor(), queue(groups=[resource_group(a100={GPU: 4}, h100={GPU: 0})], cohortName="all")],
        "warning",
        "cannot borrow flavor h100",
    ),
    "GPUs without cpu": (None, [with_cpu(0)], [with_cpu(8)], "warning", "none can reclaim"),
    "a cycle of Cohorts": (
        [flavor(), queue(cohortName="a"), cohort("a", "b"), cohort("b")],
        [cohort("b", "a")],
        [cohort("b", "c")],
        "harm",
        "form a cycle",
    ),
    "a cycle with no queue under it": (
        None,
        [cohort("a", "b"), cohort("b", "a")],
        [cohort("a", "b"), cohort("b")],
        "harm",
        "form a cycle",
    ),
    "node labels that clash": (
        None,
        [*TWO_GROUPS, flavor(nodeLabels={"pool": "gpu"}), flavor("cpus", nodeLabels={"pool": "cpu"})],
        [*TWO_GROUPS, flavor(nodeLabels={"pool": "gpu"}), flavor("cpus", nodeLabels={"zone": "a"})],
        "warning",
        "node label pool different values",
    ),
    "a taint that jobs do not tolerate": (
        BUSY,
        [flavor(nodeTaints=[SPOT])],
        [flavor(nodeTaints=[SPOT | {"effect": "PreferNoSchedule"}])],
        "harm",
        "does not tolerate",
    ),
    "a taint that the flavor cancels": (
        None,
        [flavor(nodeTaints=[SPOT], tolerations=[SPOT])],
        [flavor(nodeTaints=[SPOT])],
        "warning",
        "keeps no job out",
    ),
    "quota lowered below its use": (BUSY, [queue(gpus=3)], [queue(gpus=4)], "warning", "evicts nobody"),
    "quota lowered below a running job's size": (
        BUSY,
        [queue(gpus=3)],
        [queue(gpus=4)],
        "warning",
        "needs more than 3 could not start in this flavor again",
    ),
    "a lender deleted": (
        BORROWING,
        ["--delete=ClusterQueue/lender"],
        ["--delete=ClusterQueue/idle"],
        "warning",
        "2 more than its quota and what it can borrow",
    ),
    "no LocalQueue in a selected namespace": (
        [*BASE, namespace("ml", team="ml"), namespace("lab", team="ml")],
        [queue(namespaceSelector=OF_TEAM)],
        [queue(namespaceSelector=OF_TEAM), local("lab")],
        "warning",
        "has no LocalQueue",
    ),
    "a namespace left out of Kaiwo's config": (
        [flavor(), queue("main"), local("ml", "main"), local("lab", "main"), waiting("waits")],
        [kaiwo((queue("main"), "lab"))],
        [kaiwo((queue("main"), "lab", "ml"))],
        "harm",
        "LocalQueue main would not exist",
    ),
    "cohort for cohortName": (None, [queue(cohort="all")], [queue(cohortName="all")], "error", "spec.cohort"),
    "borrowingLimit without a cohort": (
        None,
        [queue(gpus=(4, 2))],
        [queue(gpus=(4, 2), cohortName="all")],
        "error",
        "borrowingLimit",
    ),
    "the same in Kaiwo's config": (
        None,
        [kaiwo((queue(gpus=(4, 2)),))],
        [kaiwo((queue(gpus=(4, 2), cohort="all"),))],
        "harm",
        "has a borrowingLimit and no cohort",
    ),
    "onFlavors outside the queue": (
        None,
        [queue(admissionChecksStrategy=ON_H100)],
        [queue(admissionChecksStrategy=ON_A100)],
        "error",
        "h100 is not a flavor",
    ),
    "a KAI limit above the parent's": (
        [kai_queue("root")],
        [kai_queue("team", "root", limit=9)],
        [kai_queue("team", "root", limit=8)],
        "warning",
        "above that of Queue root",
    ),
    "a KAI parent that does not exist": (
        [kai_queue("root")],
        [kai_queue("team", "rot")],
        [kai_queue("team", "root")],
        "harm",
        "KAI schedules nothing",
    ),
    "no quota at all": (BASE, [queue(gpus=0)], [queue(gpus=1)], "harm", "no quota and none to borrow"),
}


def manifests_and_flags(change):
    return [each for each in change if isinstance(each, dict)], *(
        each for each in change if isinstance(each, str)
    )


@pytest.mark.parametrize(
    ("state", "mistake", "neighbour", "found_as", "words"), MISTAKES.values(), ids=MISTAKES
)
def test_a_mistake_is_found_and_its_neighbour_passes(tmp_path, state, mistake, neighbour, found_as, words):
    if found_as == "error":
        result = run_plan(tmp_path, state, mistake)
        assert result.exit_code == 1
        assert "standard input: ClusterQueue team" in result.stderr
        assert words in result.stderr
    else:
        answer = plan(tmp_path, state, *manifests_and_flags(mistake))
        assert answer["harm"] == (found_as == "harm")
        assert words in str(
            answer["warnings"] if found_as == "warning" else answer["incidents"] + answer["jobs"]
        )

    answer = plan(tmp_path, state, *manifests_and_flags(neighbour))
    assert (answer["harm"], answer["incidents"], answer["warnings"]) == (False, [], [])
