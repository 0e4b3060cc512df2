"""A simulated week: which nodes fail more jobs than their load explains?"""

import random
from types import SimpleNamespace

import pytest

from kueue_exporter.model.failure import Blame, EndedJob, Failure, FailureReason
from kueue_exporter.nodes.node_log import HOUR, WEEK, NodeLog, advance_log
from tests.support.kueue import T0
from tests.support.pods import KINDS, node
from tests.support.timed import timed

NODES = [f"n{number}" for number in range(200)]
BAD = "n17"
# How often each team's own code crashes.
TEAMS = {"crashes": 1, "hasty": 0.25} | {f"team-{number}": 0.05 for number in range(10)}


def ended(at, namespace, nodes, first=None):
    job = SimpleNamespace(kind="Workload", namespace=namespace, name="job", requests=(), reservation=None)
    failure = first and Failure(FailureReason.EXIT_CODE, Blame.UNKNOWN, "pod", "main", first, 1)
    return EndedJob(job, "failed" if first else "succeeded", failure, tuple(nodes), at, 600, True, None)


def week(seed, kills=0.5, jobs=6000):
    """The first nodes get more jobs, and the team whose code always crashes keeps to five of them."""
    chance, weights = random.Random(seed), [3 if number < 20 else 1 for number in range(len(NODES))]
    for number in range(jobs):
        team = chance.choice(list(TEAMS))
        nodes = sorted(set(chance.choices(NODES, weights, k=chance.choice([1, 1, 1, 2, 8]))))
        nodes = [chance.choice(NODES[:5])] if team == "crashes" else nodes
        first = chance.choice(nodes) if chance.random() < TEAMS[team] else None
        first = BAD if BAD in nodes and chance.random() < kills else first
        yield ended(T0 + number * WEEK // jobs, team, nodes, first)


@pytest.fixture(scope="module")
def cluster():
    with timed(map(node, NODES), KINDS) as rig:
        return rig.evaluate().kueue.cluster


def ever_named(cluster, jobs, step=12 * HOUR):
    log, named = NodeLog(), set()
    for start in range(T0, jobs[-1].at + 1, step):
        log = advance_log(log, cluster, [job for job in jobs if start <= job.at < start + step], start + step)
        named |= set(log.excesses)
    return named, set(log.excesses)


@pytest.mark.parametrize("seed", range(3))
def test_the_bad_node_is_named_and_no_other_ever_is(cluster, seed):
    assert ever_named(cluster, list(week(seed))) == ({BAD}, {BAD})


def test_without_a_bad_node_none_is(cluster):
    assert ever_named(cluster, list(week(0, kills=0)))[0] == set()


def test_one_teams_broken_sweep_through_one_free_node_is_not_the_nodes_fault_but_three_teams_are(cluster):
    def with_sweeps(*teams):
        sweeps = [ended(T0 + WEEK, team, ["n30"], "n30") for team in teams for _ in range(30 // len(teams))]
        return [*week(0, kills=0, jobs=2000), ended(T0 + WEEK, "team-9", ["n30"], "n30"), *sweeps]

    assert ever_named(cluster, with_sweeps("team-0"), WEEK // 2)[0] == set()
    assert ever_named(cluster, with_sweeps("team-0", "team-1", "team-2"), WEEK // 2)[0] == {"n30"}


def test_a_node_that_takes_most_jobs_by_failing_them_is_named_until_jobs_succeed_on_it(cluster):
    jobs = [ended(T0, f"team-{number % 3}", ["n0"], "n0") for number in range(30)]
    jobs += [ended(T0, f"team-{number % 3}", [f"n{1 + number % 2}"]) for number in range(21)]
    repaired = [ended(T0 + HOUR, "team-0", ["n0"]) for _ in range(5)]
    assert ever_named(cluster, jobs + repaired[:2], HOUR) == ({"n0"}, {"n0"})
    assert ever_named(cluster, jobs + repaired, HOUR) == ({"n0"}, set())
