"""Which pending Workloads Kueue would admit next, in which flavors, and at whose cost."""

import pytest

from tests.support.kueue import GPU, SHORT, load, pending, resource_group
from tests.support.waiting import running, team, waiting

LOWER = {"withinClusterQueue": "LowerPriority"}
URGENT = {"priority": 10}


def decisions(*objects):
    """By name: its flavor and its victims, or else the GPUs that must be freed."""
    kueue = load(objects)[0].evaluate().kueue
    step, found = kueue.admission_step(), {}
    for job in kueue.in_namespace(None):
        if not job.reservation:
            assignment, shortage = (decision := step.of(job)).assignment, decision.shortage
            if assignment:
                found[job.name] = assignment.usage[0][0].flavor, sorted(v.name for v in decision.victims)
            else:
                found[job.name] = (shortage.asked - shortage.available) // 1000 if shortage else 0
    return found


def two_flavors(**spec):
    return team("a", 0, resourceGroups=[resource_group(a100={GPU: 4}, t4={GPU: 4})], **spec)


def test_each_gets_the_first_flavor_with_room_in_queue_order():
    jobs = waiting("second", "a", 3, -20), waiting("first", "a", 4, -30), waiting("third", "a", 3)
    assert decisions(*two_flavors(), *jobs) == {"first": ("a100", []), "second": ("t4", []), "third": 2}


def test_a_flavor_with_room_goes_before_preempting_in_an_earlier_one():
    state = [*two_flavors(preemption=LOWER), running("x", "a", 4), waiting("job", "a", 4, spec=URGENT)]
    assert decisions(*state) == {"job": ("t4", [])}
    assert decisions(*state, running("y", "a", 4, flavor="t4")) == {"job": ("a100", ["x"])}


def test_the_latest_admitted_are_preempted_and_none_that_can_be_spared():
    held = running("old", "a", 3, -300), running("large", "a", 4, -200), running("small", "a", 1, -100)
    state = [*team("a", 8, preemption=LOWER), *held]
    assert decisions(*state, waiting("job", "a", 4, spec=URGENT)) == {"job": ("a100", ["large"])}
    assert decisions(*state, waiting("job", "a", 5, spec=URGENT)) == {"job": ("a100", ["large", "small"])}
    assert decisions(*state, waiting("job", "a", 4)) == {"job": 4}


@pytest.mark.parametrize(("created", "decision"), [(-90, ("a100", ["x"])), (-30, 4)])
def test_an_equal_priority_is_preempted_only_if_it_is_newer(created, decision):
    queue = team("a", 4, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    assert decisions(*queue, running("x", "a", 4, -60), waiting("job", "a", 4, created)) == {"job": decision}


@pytest.mark.parametrize(("gpus", "decision"), [(4, ("a100", ["over"])), (5, 5)])
def test_only_borrowed_quota_is_reclaimed(gpus, decision):
    queues = team("a", 4, cohortName="c", preemption={"reclaimWithinCohort": "Any"})
    queues += team("b", 4, cohortName="c")
    held = running("within", "b", 4, -200), running("over", "b", 4, -100)
    assert decisions(*queues, *held, waiting("job", "a", gpus)) == {"job": decision}


@pytest.mark.parametrize(("gpus", "decision"), [(4, ("a100", ["x"])), (5, 5)])
def test_a_request_above_the_nominal_quota_preempts_nobody(gpus, decision):
    queues = team("a", 4, cohortName="c", preemption=LOWER) + team("b", 4, cohortName="c")
    assert decisions(*queues, running("x", "a", 8), waiting("job", "a", gpus, spec=URGENT)) == {
        "job": decision
    }


def test_one_that_fits_its_own_quota_goes_before_a_borrower_of_a_higher_priority():
    queues = team("a", 4, cohortName="c") + team("b", 0, cohortName="c")
    jobs = waiting("borrower", "b", 4, -30, spec=URGENT), waiting("own", "a", 4)
    assert decisions(*queues, *jobs) == {"borrower": 4, "own": ("a100", [])}


@pytest.mark.parametrize(("strategy", "decision"), [("StrictFIFO", 0), ("BestEffortFIFO", ("a100", []))])
@pytest.mark.parametrize("queue", ["a", "b"])
def test_a_strict_head_keeps_free_quota_from_its_queue_and_its_cohort(queue, strategy, decision):
    queues = team("a", 8, cohortName="c", queueingStrategy=strategy) + team("b", 0, cohortName="c")
    jobs = waiting("head", "a", 8, -50, pending(SHORT)), waiting("job", queue, 2)
    short = 6 if decision else 4
    assert decisions(*queues, running("x", "a", 4), *jobs) == {"head": short, "job": decision}


def test_a_stopped_queue_admits_nothing():
    assert decisions(*team("a", 4, stopPolicy="Hold"), waiting("job", "a", 4)) == {"job": 0}


def test_free_quota_goes_to_the_queue_that_reaches_a_fitting_workload_first():
    queues = [*team("a", 4, cohortName="c"), *team("b", 0, cohortName="c"), running("x", "a", 3)]
    jobs = [waiting("own", "a", 1, -20), waiting("borrower", "b", 1)]
    assert decisions(*queues, *jobs) == {"own": ("a100", []), "borrower": 1}
    behind_a_large_one = decisions(*queues, *jobs, waiting("large", "a", 4, -30))
    assert (behind_a_large_one["own"], behind_a_large_one["borrower"]) == (1, ("a100", []))


@pytest.mark.parametrize(("policy", "flavor"), [("MayStopSearch", "a100"), ("TryNextFlavor", "t4")])
def test_it_borrows_before_its_next_flavor_unless_told_otherwise(policy, flavor):
    own = two_flavors(cohortName="c", flavorFungibility={"whenCanBorrow": policy})
    state = [*own, *team("lender", 4, cohortName="c"), running("x", "a", 4), waiting("job", "a", 4)]
    assert decisions(*state) == {"job": (flavor, [])}
