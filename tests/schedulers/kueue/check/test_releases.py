"""What Kueue 0.20 does differently, and what an exporter that sees less can say."""

import json

import pytest

from kueue_exporter.cli import check_server
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.schedulers.kueue.check.files import read_manifests
from tests.schedulers.kueue.check.test_outcomes import CPU, SPOT, config, flavor, limit_range, node, plain
from tests.support.kueue import GROUP, SHORT, kueue_object, pending
from tests.support.manifests import check, job
from tests.support.waiting import running, team, waiting

LONE_LIMIT = job(parallelism=3, resources={"limits": {"cpu": 3}})
WITH_DEFAULTS = [*CPU, limit_range(defaultRequest={"cpu": 1})]
DEFAULT_CLASS = kueue_object("WorkloadPriorityClass", "default", {}) | {"value": 100}
STRICT = [
    *team("a", 8, queueingStrategy="StrictFIFO"),
    running("x", "a", 2),
    waiting("head", "a", 8, -30, pending(SHORT)),
]


def in_version(version, state):
    return [
        item | {"apiVersion": f"{GROUP}/{version}"} if GROUP in item["apiVersion"] else item for item in state
    ]


async def served(folder, state, manifest, **settings):
    """The outcome from an exporter, as `--server` gets it."""

    async def list_stores(stores):
        MemoryCluster(stores, state)

    exporter = Exporter(Settings(**settings))
    MemoryCluster(exporter.stores.wanted, state, {(GROUP, "Workload")})
    (path := folder / "job.json").write_text(json.dumps(manifest))
    body = json.dumps(check_server.question(read_manifests([str(path)]), "a")).encode()
    answer = await check_server.Checks(exporter, list_stores).judge(body, ["a"])
    return answer["jobs"][0].outcome if answer["jobs"] else "unjudged"


@pytest.mark.parametrize(
    ("state", "manifest", "before", "since"),
    [
        (WITH_DEFAULTS, LONE_LIMIT, "fits_now", "never"),
        (WITH_DEFAULTS, job(parallelism=3), "fits_now", "fits_now"),
        (STRICT, job(), "waits", "waits"),
        ([*STRICT, DEFAULT_CLASS], job(), "waits", "fits_now"),
        (
            [*STRICT, DEFAULT_CLASS, config("featureGates: {WorkloadPriorityClassDefaulting: true}")],
            job(),
            "fits_now",
            "fits_now",
        ),
        (
            [*STRICT, DEFAULT_CLASS, config("featureGates: {WorkloadPriorityClassDefaulting: false}")],
            job(),
            "waits",
            "waits",
        ),
        (
            [*STRICT, DEFAULT_CLASS, plain("PriorityClass", "low", "scheduling.k8s.io/v1", value=-1)],
            job(priorityClassName="low"),
            "waits",
            "fits_now",
        ),
    ],
)
async def test_a_cluster_that_serves_no_v1beta1_is_judged_as_0_20(tmp_path, state, manifest, before, since):
    assert await served(tmp_path, in_version("v1beta1", state), manifest) == before
    assert await served(tmp_path, in_version("v1beta2", state), manifest) == since


def test_files_do_not_show_the_release_so_both_answers_are_given(tmp_path):
    status, _, errors = check(tmp_path, in_version("v1beta2", WITH_DEFAULTS), LONE_LIMIT)
    assert (status, "From 0.20: Asks for 9 cpu" in errors, "0.20: Would start now" in errors) == (
        1,
        True,
        True,
    )
    status, [verdict], _ = check(tmp_path, in_version("v1beta2", [*STRICT, DEFAULT_CLASS]), job())
    assert (status, "Before Kueue 0.20: Would wait its turn" in verdict["summary"]) == (0, True)


@pytest.mark.parametrize(
    ("settings", "free"),
    [({}, "fits_now"), ({"pods": False}, "unjudged"), ({"pod_namespaces": ("a",)}, "unjudged")],
)
async def test_an_exporter_that_cannot_see_the_nodes_room_never_says_fits_now(tmp_path, settings, free):
    state = [*team("a", 8), node("n1", 8), plain("Pod", "other", metadata={"namespace": "b"})]
    assert await served(tmp_path, [*state, flavor()], job(), **settings) == free
    assert await served(tmp_path, [*state, flavor(nodeTaints=[SPOT])], job(), **settings) == "never"
    assert await served(tmp_path, [*state, running("x", "a", 8)], job(), **settings) == "waits"
