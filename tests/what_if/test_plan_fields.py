"""`plan` names each field that changes, and never passes one that it cannot judge as harmless."""

import pytest

from tests.support.kueue import GPU
from tests.support.plans import flavor, kai_queue, local, namespace, plan, queue, run_plan, running, written

CHECK = {"controllerName": "example.com/budget"}
HEAVY = {"fairSharing": {"weight": "2.5"}}
KAI = kai_queue("team")
STATE = [queue(), local(), flavor(), running("train"), written("Cohort", "all"), KAI]
STATE += [written("AdmissionCheck", "budget", **CHECK), namespace("ml", tier="a")]


def with_spec(item, **spec):
    return item | {"spec": item["spec"] | spec}


def fields(answer):
    return [tuple(field.values()) for each in answer["changes"] for field in each["fields"]]


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (queue(**HEAVY), ("fairSharing.weight", "1", "2.5")),
        (queue(fairSharing={"weight": 0}), ("fairSharing.weight", "1", "0")),
        (local(**HEAVY), ("fairSharing.weight", "1", "2.5")),
        (written("Cohort", "all", **HEAVY), ("fairSharing.weight", "1", "2.5")),
        (
            queue(flavorFungibility={"whenCanPreempt": "MayStopSearch"}),
            ("whenCanPreempt", "TryNextFlavor", "MayStopSearch"),
        ),
        (
            written(
                "AdmissionCheck", "budget", **CHECK, parameters={"apiGroup": "a", "kind": "B", "name": "c"}
            ),
            ("parameters", None, "a/B/c"),
        ),
        (with_spec(KAI, priority=0), ("priority", None, "0")),
        (with_spec(KAI, reclaimMinRuntime="5m"), ("reclaimMinRuntime", None, "5m")),
    ],
)
def test_a_field_whose_effect_is_not_worked_out_is_unchecked(tmp_path, manifest, field):
    answer = plan(tmp_path, STATE, [manifest])
    assert fields(answer) == [field]
    assert f"the change to {field[0]} of {manifest['kind']}" in str(answer["unchecked"])


def test_a_default_that_is_spelt_out_is_no_change(tmp_path):
    same = queue(fairSharing={"weight": "1000m"}, flavorFungibility={"whenCanPreempt": "TryNextFlavor"})
    answer = plan(tmp_path, STATE, [same])
    assert (answer["changes"], answer["unchecked"]) == ([], [])


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (queue(gpus=8), (f"nominalQuota of {GPU} in a100", "4", "8")),
        (kai_queue("team", limit=-1), ("limit of gpu", "8", "unlimited")),
        (
            queue(preemption={"borrowWithinCohort": {"maxPriorityThreshold": 0}}),
            ("maxPriorityThreshold", None, "0"),
        ),
    ],
)
def test_an_update_says_what_changes(tmp_path, manifest, field):
    assert fields(plan(tmp_path, STATE, [manifest])) == [field]


def test_a_namespace_that_is_relabelled_is_a_change(tmp_path):
    assert fields(plan(tmp_path, STATE, [flavor(), namespace("ml", tier="b")])) == [("label tier", "a", "b")]
    assert fields(plan(tmp_path, STATE, [flavor(), namespace("ml")])) == []


def test_a_kind_that_is_not_compared_is_unchecked(tmp_path):
    urgent = written("WorkloadPriorityClass", "urgent") | {"value": 5}
    del urgent["spec"]
    text = run_plan(tmp_path, STATE, [urgent, written("ProvisioningRequestConfig", "spot")]).stdout
    assert "ProvisioningRequestConfig" in text and "WorkloadPriorityClass" in text
    assert "No harm found in what could be checked." in text
