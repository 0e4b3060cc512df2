"""When a pending Workload is likely to start."""

from random import Random

import pytest

from benchmarks.start_times import read_events, score
from kueue_exporter.schedulers.kueue.start.run_times import Run, Survival
from kueue_exporter.schedulers.kueue.transitions import RUNS_PER_QUEUE
from tests.support.kueue import FLAVORS, SHORT, at, condition, load, pending
from tests.support.programs import DATA
from tests.support.waiting import HOUR, answers, answers_of, finished, running, team, wait_of, waiting

# Every job takes an hour, and the one that runs has 40 minutes left.
FULL = [*finished("a", HOUR), running("x", "a", 4, -1200)]


def minutes(count):
    return pytest.approx(count * 60, rel=0.3)


def test_each_starts_when_those_ahead_have_run_and_a_higher_priority_goes_first():
    urgent = waiting("urgent", "a", 4, -5, spec={"priority": 10})
    rows = answers(*team("a", 4), *FULL, waiting("first", "a", 4, -20), waiting("second", "a", 4), urgent)
    assert [wait_of(rows[name]) for name in ("urgent", "first", "second")] == [
        minutes(m) for m in (40, 100, 160)
    ]
    row = rows["second"]
    assert wait_of(row, "earliest") < wait_of(row) < wait_of(row, "latest")
    assert "2 ahead of it" in row["start"]["basis"]
    assert "30 finished and 1 running Workloads of ClusterQueue a" in row["start"]["basis"]
    assert " Likely to start in 3 h (" in row["summary"]


@pytest.mark.parametrize(("strategy", "wait"), [("BestEffortFIFO", 10), ("StrictFIFO", 110)])
def test_a_small_job_overtakes_a_large_one_unless_the_queue_is_strict(strategy, wait):
    held = [running("soon", "a", 4, -3000), running("late", "a", 4, -600)]
    jobs = [waiting("large", "a", 8, -20, pending(SHORT)), waiting("small", "a", 4)]
    rows = answers(*team("a", 8, queueingStrategy=strategy), *finished("a", HOUR), *held, *jobs)
    assert wait_of(rows["small"]) == minutes(wait)


def test_a_holder_ends_at_its_time_limit():
    holder = running("x", "a", 4, -1200, spec={"maximumExecutionTimeSeconds": 1500})
    assert wait_of(
        answers(*team("a", 4), *finished("a", HOUR), holder, waiting("job", "a", 4))["job"]
    ) == minutes(5)


@pytest.mark.parametrize(("policy", "wait"), [("Never", minutes(40)), ("Any", minutes(0.5))])
def test_lent_quota_comes_back_at_once_only_where_the_queue_reclaims_it(policy, wait):
    queues = team("a", 0, cohortName="c") + team(
        "b", 4, cohortName="c", preemption={"reclaimWithinCohort": policy}
    )
    row = answers(*queues, *FULL, waiting("job", "b", 4))["job"]
    assert wait_of(row) == wait
    assert "of cohort c" in row["start"]["basis"]


@pytest.mark.parametrize(("strategy", "wait"), [("StrictFIFO", minutes(100)), ("BestEffortFIFO", 2)])
def test_a_borrower_does_not_get_the_quota_that_kueue_keeps_for_a_strict_head(strategy, wait):
    queues = team("a", 8, cohortName="c", queueingStrategy=strategy) + team("b", 0, cohortName="c")
    jobs = waiting("head", "a", 8, -50, pending(SHORT)), waiting("job", "b", 2, -30)
    assert wait_of(answers(*queues, *FULL, *jobs)["job"]) == wait


def test_a_holder_that_has_outlasted_the_short_runs_has_longer_left():
    past = finished("a", 60, count=90) + finished("a", 10 * HOUR + 1, count=10)[1:]
    young, old = (
        wait_of(answers(*team("a", 4), *past, running("x", "a", 4, -age), waiting("job", "a", 4))["job"])
        for age in (10, 600)
    )
    assert young < 600 < 5 * HOUR < old


def test_jobs_that_still_run_count_as_evidence():
    short = [Run(60, True)] * 10
    assert Survival(short).draw(0, 0.5) == 60
    assert Survival(short + [Run(HOUR, False)] * 30).draw(0, 0.5) > HOUR


@pytest.mark.parametrize(
    ("objects", "settings", "why"),
    [
        ([*team("a", 4), *FULL[-3:]], {}, "too little history (2 finished Workloads"),
        ([*team("a", 4), *FULL], {"namespaces": ("a",)}, "not all of its queue can be seen"),
        ([*team("a", 40), *FULL], {}, "its quota looks free"),
        ([*team("a", 4, stopPolicy="Hold"), *FULL], {}, "is stopped"),
        ([*team("a", 2), *FULL], {}, "can never give"),
    ],
)
def test_without_an_estimate_the_summary_says_why(objects, settings, why):
    row = answers(*objects, waiting("job", "a", 4, -300), **settings)["job"]
    assert row["start"] is None
    assert why in row["summary"]


@pytest.mark.parametrize(
    ("gpus", "said"),
    [(8, []), (4, [pending(FLAVORS + 'topology "racks" doesn\'t allow to fit any of 1 pod(s)')])],
    ids=["too large", "no room on the nodes"],
)
@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
def test_in_a_strict_queue_there_is_no_estimate_behind_one_that_quota_will_not_start(strategy, gpus, said):
    jobs = waiting("head", "a", 4, -30, pending(SHORT)), waiting("odd", "a", gpus, -20, *said)
    rows = answers(*team("a", 4, queueingStrategy=strategy), *FULL, *jobs, waiting("job", "a", 4))
    assert wait_of(rows["head"]) == minutes(40)
    if strategy == "StrictFIFO":
        assert rows["job"]["start"] is None
        assert "ahead of it waits for something other than quota" in rows["job"]["summary"]
    else:
        assert wait_of(rows["job"]) == minutes(100)


def leaving(how, seconds):
    if how == "deleted":
        return running("x", "a", 4, -1200, metadata={"deletionTimestamp": at(-seconds)})
    return running("x", "a", 4, -1200, condition("Evicted", True, "Preempted", when=-seconds))


@pytest.mark.parametrize("how", ["evicted", "deleted"])
def test_quota_that_is_being_released_comes_soon_and_quota_that_is_stuck_is_not_counted_on(how):
    def row(gpus, seconds, *others):
        past = finished("a", HOUR)
        job = waiting("job", "a", 4, spec={"priority": 1})
        return answers(*team("a", gpus), *past, leaving(how, seconds), *others, job)["job"]

    assert wait_of(row(4, 1)) == minutes(0.5)
    assert wait_of(row(4, 300)) == minutes(5)
    assert row(4, 1000)["start"] is None
    assert "should have released" in row(4, 1000)["summary"]
    assert wait_of(row(8, 1000, running("other", "a", 4, -1200))) == minutes(40)


def test_the_same_state_gives_the_same_estimate_in_any_order():
    objects = [
        *team("a", 4),
        *FULL,
        *finished("a", 601),
        *(waiting(f"w{n}", "a", 1 + n % 4) for n in range(9)),
    ]
    expected = answers(*objects)
    Random(1).shuffle(objects)
    assert answers(*objects) == expected
    assert expected["w8"]["start"]


def test_history_outlives_its_workloads_and_is_bounded():
    past = finished("a", HOUR, count=RUNS_PER_QUEUE + 20)
    kueue, cluster = load([*team("a", 4), *past, FULL[-1], waiting("job", "a", 4)])
    before = answers_of(kueue)["job"]["start"]
    for item in past:
        cluster.apply("MODIFIED", item)
        cluster.apply("DELETED", item)
    assert answers_of(kueue)["job"]["start"] == before
    assert f"{RUNS_PER_QUEUE} finished" in before["basis"]


def test_a_job_too_far_back_to_replay_gets_the_pace_of_the_queue():
    jobs = [waiting(f"w{number}", "a", 4, number - 500 * HOUR) for number in range(600)]
    kueue, _ = load([*team("a", 4), *FULL, *jobs])
    row = answers_of(kueue)["w599"]
    assert wait_of(row) == minutes(600 * 60)
    assert row["start"]["basis"].startswith("The pace of the queue")


def test_in_a_recorded_backlog_jobs_get_reasons_and_most_estimates_come_true():
    events = read_events(DATA / "recordings/busy-v0.19.2/events.jsonl.gz")
    figures = score(events, range(300, 661, 180))["all"].figures()
    assert figures["with a reason"] >= 0.98
    assert figures["with an estimate"] >= 0.9
    assert figures["within a factor of two"] >= 0.65
    assert figures["in the range"] >= 0.75
    assert figures["latest / earliest"] <= 6


RECLAIMS = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}


@pytest.mark.parametrize(("shortest", "estimated"), [(HOUR // 2, True), (60, False)])
def test_only_a_range_where_queues_reclaim_and_run_times_vary(shortest, estimated):
    queues = [*team("a", 4, **RECLAIMS), *team("b", 0, **RECLAIMS)]
    row = answers(*queues, *FULL, *finished("a", shortest + 1), waiting("w", "a", 4))["w"]
    assert (row["start"]["estimate"] is not None, "Likely" in row["summary"]) == (estimated, estimated)
    assert wait_of(row, "earliest") < 40 * 60 < wait_of(row, "latest")


def test_a_job_that_is_being_evicted_goes_back_ahead_of_later_ones():
    evicted = running("x", "a", 4, -1200, condition("Evicted", True, "Preempted", when=-5))
    rows = answers(*team("a", 4), *finished("a", HOUR), evicted, waiting("w", "a", 4))
    assert wait_of(rows["w"]) == minutes(60)


@pytest.mark.parametrize(
    ("policy", "most", "soon"),
    [("LowerPriority", 0, True), ("LowerPriority", -1, False), ("Never", None, False)],
)
def test_a_borrower_preempts_another_only_as_borrow_within_cohort_allows(policy, most, soon):
    borrow = {"policy": policy, "maxPriorityThreshold": most}
    preemption = {"reclaimWithinCohort": "Any", "borrowWithinCohort": borrow}
    queues = [*team("a", 0, cohortName="all"), *team("b", 0, cohortName="all", preemption=preemption)]
    urgent = waiting("w", "b", 4, spec={"priority": 10})
    row = answers(*queues, *team("lender", 4, cohortName="all"), *FULL, urgent)["w"]
    assert wait_of(row) == minutes(0.5 if soon else 40)
