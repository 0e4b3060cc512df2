"""Manifests that were never applied stand in for a cluster."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.from_files import at_files
from kueue_exporter.cli.main import main
from kueue_exporter.model.mentions import namespace_names
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.viewer import Tenant, seen_by, shown
from kueue_exporter.what_if.queue_status import with_queue_status
from tests.support.kueue import GPU
from tests.support.manifests import check, invoke, job
from tests.support.queue_manifests import MULTIKUEUE, checks, flavor, group, queue, topology, written

CASES = Path(__file__).parents[1] / "data/cases/check"
NAME = "kubernetes.io/metadata.name"
LOCAL = written("LocalQueue", clusterQueue="main")


def state(quota="a100", **spec):
    return [flavor(name="a100"), queue(group(quota, GPU), **{"namespaceSelector": {}} | spec), LOCAL]


@pytest.fixture
def look(tmp_path):
    def look(objects):
        (tmp_path / "state.json").write_text(json.dumps(objects))
        return at_files([str(tmp_path / "state.json")], Settings(), namespace="a").result

    return look


@pytest.mark.parametrize("case", json.loads((CASES / "index.json").read_text()), ids=lambda c: c["name"])
def test_files_as_people_keep_them(case):
    arguments = ["check", str(CASES / case["job"]), "-f", str(CASES / case["cluster"]), *case["args"]]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code in case["exit"]
    assert all(words in result.stdout for words in case.get("must_match", ()))


def test_a_local_queue_without_a_namespace_is_where_the_flag_says_or_else_with_the_job(tmp_path):
    status, _, notes = check(tmp_path, state(), job())
    assert (status, "LocalQueue main: taken to be in a." in notes) == (0, True)
    assert invoke(tmp_path, state(), "check", "-", "-n", "b", stdin=json.dumps(job())).exit_code == 4


def test_a_limit_range_without_a_namespace_applies(tmp_path):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}
    assert check(tmp_path, [*state(), limit_range], job())[0] == 4


def test_a_namespace_on_cluster_scoped_objects_is_dropped(tmp_path):
    kustomized = [each | {"metadata": each["metadata"] | {"namespace": "a"}} for each in state()]
    assert check(tmp_path, kustomized, job())[1][0]["outcome"] == "fits_now"


@pytest.mark.parametrize(
    ("selector", "status"),
    [
        ({"matchLabels": {NAME: "a"}}, 0),
        ({"matchLabels": {NAME: "b"}}, 4),
        ({"matchExpressions": [{"key": NAME, "operator": "NotIn", "values": ["b"]}]}, 0),
        ({"matchLabels": {NAME: "b", "team": "x"}}, 4),
        ({"matchLabels": {NAME: "a", "team": "x"}}, 1),
    ],
)
def test_a_selector_on_the_name_needs_no_namespace_object(tmp_path, selector, status):
    assert check(tmp_path, state(namespaceSelector=selector), job())[0] == status


def test_a_tenant_is_not_told_which_other_namespaces_have_the_queue(look):
    with seen_by(Tenant(look(state()), frozenset("ab"))):
        assert [shown(namespace_names(names)) for names in ("b", "bc")] == ["b", "another namespace"]


def admission_check(name, controller="example.com/c"):
    return written("AdmissionCheck", name, controllerName=controller)


TAS = flavor(name="tas", topologyName="gone", nodeLabels={"a": "b"})
WORKERS = [admission_check("m", MULTIKUEUE), admission_check("n", MULTIKUEUE)]


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (state(), "Ready"),
        (state("h100"), "FlavorNotFound"),
        (state("h100")[1:], "Ready"),
        (state("h100", stopPolicy="Hold"), "Stopped"),
        ([*state(**checks("c")), admission_check("c")], "Ready"),
        ([*state(**checks("d")), admission_check("c")], "AdmissionCheckNotFound"),
        ([*state(**checks("m", "n")), *WORKERS], "MultipleMultiKueueAdmissionChecks"),
        ([*state("tas"), TAS, topology("rack")], "TopologyNotFound"),
        ([*state("tas", **checks("m")), TAS, topology("rack"), *WORKERS], "Ready"),
    ],
)
def test_queues_get_the_status_that_kueue_would_give(look, objects, reason):
    queues = look(objects).kueue.queues
    assert queues.cluster.get("main").activity.reason == reason
    assert queues.local.get("main", "a").activity.active is (reason == "Ready")


def test_cluster_queues_get_a_status_without_any_local_queue(look):
    assert look(state("h100")[:2]).kueue.queues.cluster.get("main").activity.reason == "FlavorNotFound"


def test_a_misspelt_field_in_the_state_is_noted(tmp_path):
    assert "did you mean cohortName?" in check(tmp_path, state(cohort="x"), job())[2]
    assert "could not be applied" not in check(tmp_path, state(cohortName="x"), job())[2]


def test_plan_takes_the_same_manifests_as_no_change(tmp_path):
    def planned(manifests):
        return invoke(tmp_path, state(), "plan", "-", "-n", "a", stdin=json.dumps(manifests))

    assert "0 to create, 0 to update" in planned(state()).stdout
    assert planned(state("h100")).exit_code == 4


def test_explain_finds_the_fault_in_manifests(tmp_path):
    assert "h100" in invoke(tmp_path, state("h100"), "explain").stdout
    assert "ClusterQueue" not in invoke(tmp_path, state(), "explain").stdout


def test_a_saved_queue_that_kueue_has_not_looked_at_gets_no_status(look):
    saved = queue() | {"metadata": {"name": "main", "uid": "1"}}
    assert look([saved]).kueue.queues.cluster.get("main").activity.active is None


def test_a_change_alters_only_the_status_that_it_bears_on(look):
    before = look([*state(), flavor(name="spare")]).snapshot.kueue

    def without(name):
        after = replace(before, flavors=before.flavors.with_records({}, [("", name)]))
        return with_queue_status(after, before, 60).cluster_queues.get("main").activity

    assert without("spare") == before.cluster_queues.get("main").activity
    assert (without("a100").reason, without("a100").since) == ("FlavorNotFound", 60)
