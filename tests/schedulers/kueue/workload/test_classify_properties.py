import copy
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_exporter.model.codes import ATTENTION_OF_CAUSE, ATTENTION_OF_CODE, Attention, Cause, Code
from kueue_exporter.schedulers.kueue.words.phrases import PHRASES
from kueue_exporter.schedulers.kueue.workload import flavor_messages
from kueue_exporter.schedulers.kueue.workload.messages import read_condition
from tests.support.kueue import FLAVORS, SHORT, admitted, condition, load, pending, row_of, workload
from tests.support.replay import load_json, scrape_of

WORKLOADS = [
    case["workload"] for name in ("verdicts", "wordings") for case in load_json(f"cases/{name}.json")
]
CONDITIONS = [item for each in WORKLOADS for item in (each.get("status") or {}).get("conditions") or ()]
SHORT_MESSAGES = sorted(
    {item["message"] for item in CONDITIONS if len(item.get("message", "")) in range(1, 500)}
)
FRAGMENTS = st.sampled_from(SHORT_MESSAGES).flatmap(
    lambda message: st.slices(len(message)).map(lambda part: message[part.start : part.stop])
)
MESSAGES = st.lists(FRAGMENTS | st.sampled_from([", ", "; ", FLAVORS, "{", '"']) | st.text(max_size=5)).map(
    "".join
)


def test_every_code_and_cause_has_an_attention_class_and_words():
    assert (len(Code), len(Cause), len(Attention)) == (32, 13, 5)
    assert ATTENTION_OF_CODE.keys() == set(Code)
    assert ATTENTION_OF_CAUSE.keys() == set(Cause)
    assert PHRASES.keys() == {*Code, *Cause}


@given(st.lists(st.sampled_from(CONDITIONS), unique_by=lambda item: item["type"]), st.booleans(), st.data())
def test_the_order_of_conditions_and_checks_never_matters(conditions, active, data):
    states = data.draw(st.lists(st.sampled_from(["Ready", "Pending", "Retry", "Rejected"]), max_size=3))
    checks = [{"name": f"check-{index}", "state": state} for index, state in enumerate(states)]

    def row(conditions, checks):
        return row_of(workload("w", *conditions, spec={"active": active}, status={"admissionChecks": checks}))

    shuffled = row(data.draw(st.permutations(conditions)), data.draw(st.permutations(checks)))
    assert shuffled == row(conditions, checks)


@given(MESSAGES)
def test_any_message_gives_a_row_that_keeps_its_words(message):
    row = row_of(workload("w", pending(FLAVORS + message)))
    assert row["blocker"]["message"] == FLAVORS + message
    assert row["summary"] and row["advice"]


def parser_steps(message):
    """Calls into Python and C functions: a count of the work that does not depend on the machine's load."""
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1

    sys.setprofile(count)
    try:
        flavor_messages.read_flavor_message(message)
    finally:
        sys.setprofile(None)
    return steps


@given(MESSAGES.filter(bool).map(lambda message: message[:120]))
def test_parsing_takes_linearly_many_steps(unit):
    assert parser_steps(FLAVORS + unit * 40) <= 5 * parser_steps(FLAVORS + unit * 10) + 500


# Steps inside a regular expression cannot be counted. At this size anything quadratic takes hours, which
# the suite's own timeout turns into a failure.
@pytest.mark.parametrize(
    "unit",
    [
        "untolerated taint {, ",
        'topology "a" allows to fit only 1, a "',
        'topology "a" allows to fit only 1, a: 1x, ',
        "invalid node selectors: ,",
        "insufficient quota for ",
        ". Pending the preemption of 1",
        "; " + FLAVORS,
        "a",
    ],
)
@pytest.mark.parametrize(
    "opening", [FLAVORS, "spec.podSets[0].template.spec.containers[0].resources.requests"]
)
def test_a_megabyte_of_near_misses_is_read(opening, unit):
    code = read_condition("Pending", opening + unit * (2**20 // len(unit))).code
    assert code in (Code.UNRECOGNIZED, Code.TOPOLOGY_PLACEMENT_FAILED)


@pytest.mark.parametrize(
    "clauses",
    [
        'topology "dc" allows to fit only 3 out of 4 pod(s), a restriction from the future',
        "insufficient unused quota for cpu in flavor a, 1 more needed unless something",
        "",
    ],
)
def test_a_clause_that_is_not_wholly_understood_is_not_guessed_at(clauses):
    assert read_condition("Pending", FLAVORS + clauses).code is Code.UNRECOGNIZED


@pytest.mark.parametrize(
    ("reason", "outcome"), [("Succeeded", "succeeded"), ("Failed", "failed"), ("JobFinished", None)]
)
def test_an_outcome_needs_a_reason_that_tells(reason, outcome):
    assert row_of(workload("w", *admitted(), condition("Finished", True, reason)))["outcome"] == outcome


def test_a_workload_of_another_group_is_not_classified():
    exporter, _ = load([workload("ours"), workload("theirs") | {"apiVersion": "scheduling.k8s.io/v1alpha1"}])
    assert scrape_of(exporter).total("workloads") == 1


JUNK = st.sampled_from([None, 7, -1, 1e308, 2**63, "", "x", True, [], [None], {}, {"a": []}])


def paths(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths(child, (*path, key))


RICH = workload(
    "odd",
    pending(SHORT),
    condition("Evicted", True, "Preempted"),
    status={
        "admissionChecks": [
            {
                "name": "c",
                "state": "Retry",
                "requeueAfterSeconds": 5,
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            }
        ],
        "requeueState": {"count": 1},
        "reclaimablePods": [{"name": "main", "count": 0}],
    },
)


@pytest.mark.parametrize("path", [path for path in paths(RICH) if len(path) > 1], ids=str)
@given(JUNK)
def test_an_odd_value_anywhere_costs_at_most_its_own_object(path, junk):
    odd = holder = copy.deepcopy(RICH)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = junk
    exporter, _ = load([odd, workload("fine", *admitted())])
    scrape = scrape_of(exporter)
    assert scrape.total("workloads", code="admitted") == 1
    assert scrape.total("workloads") + exporter.stores.kueue.workloads.problems.count == 2
