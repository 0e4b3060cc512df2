"""What a NAME stands for."""

import pytest

from kueue_exporter.present.lookup import job_to_wait_for
from kueue_exporter.present.queries import Target, find_target
from tests.support.kueue import SHORT, load, owned_by, pending
from tests.support.waiting import running, team, waiting


def result_with_two_workloads_of(kind):
    owner = {"metadata": owned_by("llm", kind)}
    jobs = waiting("older", "a", 4, -90, pending(SHORT), **owner), running("newer", "a", 4, **owner)
    return load([*team("a", 4), *jobs])[0].evaluate().kueue


@pytest.mark.parametrize("name", ["llm", "leaderworkerset/llm", "lws/llm"])
def test_a_leader_worker_set_means_each_of_its_groups_and_waits_for_the_last(name):
    kueue, target = result_with_two_workloads_of("LeaderWorkerSet"), Target.parse(name)
    assert [job.name for job in find_target(kueue, target, "a")] == ["older", "newer"]
    assert job_to_wait_for(kueue, target, "a").name == "older"


def test_any_other_owner_means_its_newest_workload():
    [job] = find_target(result_with_two_workloads_of("Job"), Target.parse("llm"), "a")
    assert job.name == "newer"
