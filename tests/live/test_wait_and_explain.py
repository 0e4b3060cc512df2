import asyncio
import gc
import itertools
import json
import sys

import pytest

from kueue_exporter import ExporterError, Owner, Row, wait_for_admission, waiting
from kueue_exporter.base.sharing import shared
from kueue_exporter.core.queries import Target
from tests.support.cluster import path_of
from tests.support.daemon import Daemon, run
from tests.support.kueue import (
    SHORT,
    admitted,
    cluster_queue,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.programs import eventually
from tests.support.replay import feed

NUMBERS = itertools.count()
EVICTED = condition("Evicted", True, "Preempted")
FINISHED = condition("Finished", True, "Failed")


@pytest.fixture(scope="module", autouse=True)
def queues(cluster):
    cluster.install("kueue-v0.19.2")
    cluster.create(cluster_queue(queueingStrategy="StrictFIFO"))


class Team:
    """A namespace of its own for each test."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"team-{next(NUMBERS)}"
        cluster.create(local_queue(namespace=self.name))

    def submit(self, name, *conditions, **parts):
        return self.cluster.create(workload(name, *conditions, namespace=self.name, **parts))

    def set(self, item, *conditions):
        self.cluster.set_status(item, {"conditions": list(conditions)})

    def run(self, *arguments, kubeconfig=None):
        return run(*arguments, "-n", self.name, f"--kubeconfig={kubeconfig or self.cluster.kubeconfig}")

    def open_watches(self):
        lines = self.cluster.session.get(f"{self.cluster.url}/metrics").text.splitlines()
        wanted = ("apiserver_longrunning_requests", 'resource="workloads"', 'scope="namespace"')
        return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))

    async def start_waiting(self, name, **options):
        """Returns once the wait is really watching."""
        await asyncio.to_thread(eventually, lambda: self.open_watches() == 0)
        options = {"timeout": 120, "kubeconfig": self.cluster.kubeconfig, **options}
        task = asyncio.create_task(wait_for_admission(name, self.name, **options))
        await asyncio.to_thread(eventually, self.open_watches)
        return task


@pytest.fixture
def team(cluster):
    return Team(cluster)


@pytest.mark.parametrize(
    ("conditions", "status", "words"),
    [
        (admitted(), 0, "is admitted"),
        ([*admitted(), FINISHED], 0, "was admitted and has finished"),
        ([pending(SHORT), FINISHED], 4, "finished without being admitted"),
        ([pending(SHORT)], 3, "Waits for 1 more nvidia.com/gpu"),
        (admitted()[:1], 3, "quota_reserved"),
        ([*admitted(), EVICTED], 3, "eviction_not_finished"),
    ],
)
def test_what_is_there_already(team, conditions, status, words):
    team.submit("w", *conditions)
    result = team.run("wait", "w", "--timeout=0.3s")
    assert result.returncode == status
    assert words in result.stdout + result.stderr
    assert ("Timed out" in result.stderr) is (status == 3)


def test_a_twin_in_another_namespace_does_not_count(cluster, team):
    Team(cluster).submit("w", *admitted())
    result = team.run("wait", "w", "--timeout=0", "-o", "json")
    assert result.returncode == 3
    assert json.loads(result.stdout)["workloads"] == []
    assert f"no Workload for w in namespace {team.name}" in result.stderr


async def test_created_late_and_admitted_for_only_a_moment(team):
    task = await team.start_waiting("job/train")
    item = team.submit("w", metadata=owned_by("train"))
    # These calls block the loop, so the wait gets all the events in one read.
    for conditions in (admitted()[:1], admitted(), [*admitted(), EVICTED]):
        team.set(item, *conditions)
    result = await task
    assert result.admitted
    assert (result.workload.name, result.workload.code) == ("w", "admitted")


@pytest.mark.parametrize("name", ["w", "job/train"])
async def test_deleted_meanwhile(team, name):
    item = team.submit("w", metadata=owned_by("train"))
    task = await team.start_waiting(name)
    team.cluster.delete(item)
    assert (await task).outcome == "deleted"


async def test_deleted_right_after_the_first_list():
    waiter, item = waiting._Waiter(Target.parse("w"), "ml", 30, False), workload("w")
    feed(waiter, [item]).apply("DELETED", item)
    assert waiter.result.result().outcome == "deleted"


async def test_an_owner_outlives_a_workload_that_is_replaced(team):
    item = team.submit("w", metadata=owned_by("train"))
    task = await team.start_waiting("job/train")
    team.cluster.delete(item)
    team.submit("again", *admitted(), metadata=owned_by("train"))
    assert (await task).admitted


async def test_fail_fast_gives_up_only_when_asked(team, monkeypatch):
    monkeypatch.setattr(waiting, "_ACTION_NEEDED_SECONDS", 0.3)
    item = team.submit("giant", gpus=99)
    patient = await team.start_waiting("giant")
    hasty = await wait_for_admission("giant", team.name, fail_fast=True, kubeconfig=team.cluster.kubeconfig)
    assert (hasty.outcome, hasty.workload.cause) == ("action_needed", "request_exceeds_capacity")
    team.set(item, *admitted())
    assert (await patient).admitted


async def test_it_survives_a_restart_of_the_server(cluster, team):
    item = team.submit("w")
    task = await team.start_waiting("w")
    cluster.apiserver.kill()
    cluster.apiserver.start()
    await asyncio.to_thread(cluster.wait_until_ready)
    await asyncio.to_thread(eventually, lambda: team.set(item, *admitted()) or True)
    assert (await task).admitted


async def test_no_permission_is_an_error_and_no_timeout(cluster, team):
    kubeconfig = cluster.write_kubeconfig("nobody", {"token": cluster.create_account("nobody")})
    with pytest.raises(ExporterError, match=r"no permission: needs list and watch on workloads\.kueue"):
        await wait_for_admission("w", team.name, kubeconfig=kubeconfig)
    result = team.run("explain", kubeconfig=kubeconfig)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)


def test_explain_sees_a_head_in_another_namespace_and_a_tenant_is_told_what_is_hidden(cluster, team):
    Team(cluster).submit("giant", gpus=99, spec={"priority": 100})
    team.submit("behind")
    assert "behind_blocked_head" in team.run("explain", "behind").stdout

    kubeconfig = cluster.write_kubeconfig(
        "tenant", {"token": cluster.create_account("tenant")}, namespace=team.name
    )
    cluster.allow_reading("tenant", ["workloads"], team.name)
    result = eventually(
        lambda: (r := run("explain", "-o", "json", f"--kubeconfig={kubeconfig}")).stdout and r
    )
    (row,) = json.loads(result.stdout)["workloads"]
    assert (row["code"], row["cause"], row["position"]) == ("no_decision", None, None)
    assert "Could not see other namespaces" in result.stderr
    assert "localqueues, clusterqueues" in result.stderr
    assert team.run("wait", "behind", "--timeout=0", kubeconfig=kubeconfig).returncode == 3


async def test_fail_fast_does_not_judge_from_a_dead_cache(cluster, team, monkeypatch):
    monkeypatch.setattr(waiting, "_ACTION_NEEDED_SECONDS", 3)
    team.submit("typo", queue="mian")
    task = await team.start_waiting("typo", fail_fast=True, timeout=4)
    cluster.apiserver.kill()
    try:
        result = await task
    finally:
        cluster.apiserver.start()
        await asyncio.to_thread(cluster.wait_until_ready)
    assert result.outcome == "timed_out" and "may be out of date" in result.message


def test_nesting_that_cannot_be_decoded_costs_nothing(cluster, team):
    item = team.submit("deep")
    fields = '{"f:a":' * 1500 + "{}" + "}" * 1500
    entry = {
        "manager": "m",
        "operation": "Update",
        "apiVersion": item["apiVersion"],
        "fieldsType": "FieldsV1",
    }
    changes = {"metadata": {"managedFields": [entry | {"fieldsV1": "DEEP"}]}, "spec": {"priority": 7}}
    patch = json.dumps(changes).replace('"DEEP"', fields)
    with Daemon(cluster.folder, f"--kubeconfig={cluster.kubeconfig}") as exporter:
        headers = {"Content-Type": "application/merge-patch+json"}
        stored = cluster.session.patch(cluster.url + path_of(item), data=patch, headers=headers)
        assert stored.text.count('"f:a"') == 1500
        eventually(lambda: [row["priority"] for row in exporter.rows(namespace=team.name)] == [7])
        assert exporter.scrape().total("source_errors_total") == 0
    assert "no_decision" in team.run("explain", "deep").stdout


async def test_waiting_keeps_none_of_the_workloads_that_it_listed(team):
    for number in range(20):
        team.submit(f"listed-{number}", pending(SHORT), metadata=owned_by("x"))
    team.submit("w", *admitted(), metadata=owned_by("train"))
    # Each Job of a Workload refers to this one object, and the collector cannot list the Jobs themselves.
    kind = shared("Job")
    gc.collect()
    before = sys.getrefcount(kind)
    for _ in range(3):
        result = await wait_for_admission("w", team.name, kubeconfig=team.cluster.kubeconfig)
    gc.collect()
    assert sys.getrefcount(kind) - before < 20
    assert (type(result.workload), result.workload.owner) == (Row, Owner("Job", "train"))
