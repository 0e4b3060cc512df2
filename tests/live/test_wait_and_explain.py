import asyncio
import gc
import itertools
import json
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from kueue_exporter import ExporterError, Owner, Row, wait_for, wait_for_admission, waiting
from kueue_exporter.base.sharing import shared
from kueue_exporter.cli.main import main
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.informer import part_reader
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.one_job import wait_progress
from kueue_exporter.present.queries import Target
from tests.support import pods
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
        wanted = ("apiserver_longrunning_requests", 'resource="workloads"', 'verb="WATCH"')
        return sum(
            float(line.split()[-1])
            for line in lines
            if all(part in line for part in wanted) and 'scope="cluster"' not in line
        )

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


def test_a_job_of_the_same_name_in_another_namespace_does_not_count(cluster, team):
    Team(cluster).submit("w", *admitted())
    result = team.run("wait", "w", "--timeout=0", "-o", "json")
    assert result.returncode == 3
    assert json.loads(result.stdout)["workloads"] == []
    assert f"no Workload for w in namespace {team.name}" in result.stderr


def submit_with_a_pod(team, status, *conditions):
    team.cluster.create_account("default", team.name)
    job = team.cluster.create(pods.admitted_job("train", *conditions, namespace=team.name))
    pod = pods.pod("a", status, on="n1", gpus=0, metadata={"namespace": team.name})
    pod["spec"]["containers"][0]["resources"] = {}
    return job, team.cluster.create(pod)


def test_a_failed_job_is_explained_by_its_pod(team):
    submit_with_a_pod(team, pods.ended(3, 50), condition("Finished", True, "Failed", when=60))
    [row] = json.loads(team.run("explain", "job/train", "-o", "json").stdout)["workloads"]
    assert (row["failure"]["pod"], row["failure"]["exit_code"]) == ("a", 3)
    result = team.run("wait", "job/train", "--for=running", "--timeout=0")
    assert (result.returncode, "exited with code 3" in result.stderr) == (4, True)


async def test_waiting_until_it_runs_and_until_it_fails_and_is_deleted_at_once(team):
    job, pod = submit_with_a_pod(team, pods.waiting())
    options = {"namespace": team.name, "kubeconfig": team.cluster.kubeconfig}
    assert (await wait_for("job/train", until="running", timeout=0, **options)).outcome == "timed_out"
    ending = asyncio.create_task(wait_for("job/train", until="succeeded", timeout=60, **options))
    team.cluster.set_status(pod, pods.running())
    assert (await wait_for("job/train", until="running", **options)).reached
    await asyncio.to_thread(eventually, team.open_watches)
    team.cluster.set_status(pod, pods.ended(3, 50))
    team.set(job, *admitted(), condition("Finished", True, "Failed", when=60))
    team.cluster.delete(job)
    team.cluster.delete(pod)
    result = await ending
    assert (result.outcome, result.workload.failure.exit_code) == ("failed", 3)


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
    waiter, item = (
        waiting._Waiter(wait_progress.WaitProgress(Target.parse("w"), "ml", 30, False), None, None),
        workload("w"),
    )
    MemoryCluster(waiter.stores, [item]).apply("DELETED", item)
    assert waiter.ended.result().outcome == "deleted"


async def test_an_owner_outlives_a_workload_that_is_replaced(team):
    item = team.submit("w", metadata=owned_by("train"))
    task = await team.start_waiting("job/train")
    team.cluster.delete(item)
    team.submit("again", *admitted(), metadata=owned_by("train"))
    assert (await task).admitted


async def test_fail_fast_gives_up_only_when_asked(team, monkeypatch):
    monkeypatch.setattr(wait_progress, "_ACTION_NEEDED_SECONDS", 0.3)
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
    monkeypatch.setattr(wait_progress, "_ACTION_NEEDED_SECONDS", 3)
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


@pytest.fixture(scope="module")
def crowded(cluster):
    """A namespace with more Workloads than a sample takes, a Job that runs and one that waits."""
    team = Team(cluster)
    cluster.create(cluster_queue("crowded"))
    cluster.create(local_queue("side", team.name, "crowded"))
    for number in range(30):
        team.submit(f"other-{number}", pending(SHORT), queue="side")
    team.submit("typo", queue="mian")
    team.pending = submit_job(team, "next", pending(SHORT))
    submit_job(team, "train", *admitted(), status=pods.admitted_job()["status"])
    cluster.create(pods.node("n1"))
    cluster.create(pods.core_object("ServiceAccount", "default", metadata={"namespace": team.name}))
    owner = {"ownerReferences": [owned_by("train")["ownerReferences"][0]], "labels": {"job-name": "train"}}
    item = pods.pod("train-0", pods.running(), "n1", metadata=owner | {"namespace": team.name})
    item["spec"]["containers"][0].pop("resources")
    cluster.create(item)
    return team


def submit_job(team, name, *conditions, status=None):
    container = {"name": "main", "image": "trainer"}
    job = pods.batch_job(
        name, metadata={"namespace": team.name}, containers=[container], restartPolicy="Never"
    )
    labels = {"kueue.x-k8s.io/job-uid": team.cluster.create(job)["metadata"]["uid"]}
    more = {"status": {"admission": status["admission"]}} if status else {}
    return team.submit(
        f"job-{name}", *conditions, queue="side", metadata=owned_by(name) | {"labels": labels}, **more
    )


@pytest.fixture
def traffic(monkeypatch):
    """Each request, and the Workloads and Pods that the server has sent."""
    seen, send, stage = Counter(), Client.stream, Store.stage

    def sending(client, *arguments):
        seen["requests"] += 1
        return send(client, *arguments)

    def staging(store, listing, items):
        seen[store.resource.plural] += len(items)
        stage(store, listing, items)

    monkeypatch.setattr(Client, "stream", sending)
    monkeypatch.setattr(Store, "stage", staging)
    monkeypatch.setattr(part_reader, "_SAMPLE", 5)
    return seen


@pytest.mark.parametrize(
    ("name", "words", "requests", "workloads"),
    [
        ("workload/job-train", "1 of 1 running", 7, 1),
        ("job/train", "1 of 1 running", 12, 1),
        ("pod/train-0", "1 of 1 running", 13, 1),
        ("train", "1 of 1 running", 15, 1 + 5),
        ("workload/typo", "local_queue_deleted", 5, 1),
        # One looks for Kueue's ConfigMap under another name, since this cluster has none.
        ("job/next", "Queue position", 22, 1 + 33),
    ],
)
def test_explain_reads_what_one_answer_needs(crowded, traffic, name, words, requests, workloads):
    arguments = ["explain", name, "-n", crowded.name, f"--kubeconfig={crowded.cluster.kubeconfig}"]
    assert words in CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    assert (traffic["requests"], traffic["workloads"]) == (requests, workloads)


@pytest.mark.parametrize("name", ["job-train", "job/train", "pod/train-0"])
async def test_wait_reads_only_its_own_workload(crowded, traffic, name):
    result = await wait_for_admission(name, crowded.name, kubeconfig=crowded.cluster.kubeconfig)
    # Once to find it, and once to watch it.
    assert (result.admitted, traffic["workloads"]) == (True, 2)


async def test_wait_follows_a_job_that_is_made_again(team, traffic):
    item = submit_job(team, "again", pending(SHORT))
    task = await team.start_waiting("job/again")
    team.cluster.delete(item)
    team.submit("anew", *admitted(), metadata=owned_by("again"))
    assert (await task).workload.name == "anew"


async def test_wait_sees_the_admission_of_the_one_workload_that_it_watches(crowded, traffic):
    task = await crowded.start_waiting("job/next")
    crowded.set(crowded.pending, *admitted())
    assert ((await task).admitted, traffic["workloads"]) == (True, 2)
    crowded.set(crowded.pending, pending(SHORT))


async def test_a_wait_that_times_out_still_names_the_head_in_its_namespace(team):
    team.submit("first", pending(SHORT), spec={"priority": 1})
    team.submit("w")
    result = await wait_for_admission("w", team.name, timeout=0.01, kubeconfig=team.cluster.kubeconfig)
    assert (result.outcome, result.workload.head.name) == ("timed_out", "first")


async def test_fail_fast_hears_what_kueue_said_of_an_identical_workload(team, monkeypatch):
    monkeypatch.setattr(wait_progress, "_ACTION_NEEDED_SECONDS", 0.01)
    monkeypatch.setattr(waiting, "_SECONDS_TO_WIDEN_THE_WATCH", 0.1)
    team.cluster.create(cluster_queue("alike"))
    team.cluster.create(local_queue("alike", team.name, "alike"))
    refusal = "couldn't assign flavors to pod set main: flavor a100 doesn't match node affinity"
    team.submit("first", condition("QuotaReserved", False, "Pending", refusal, when=10**9), queue="alike")
    team.submit("skipped", queue="alike")
    result = await wait_for_admission(
        "skipped", team.name, fail_fast=True, kubeconfig=team.cluster.kubeconfig
    )
    assert (result.outcome, "identical Workload" in result.message) == ("action_needed", True), result.message


async def once_it_has_seen_the_job(team, name, timeout=120):
    judge, wait = waiting.prepare_wait(name, team.name, timeout, False, team.cluster.kubeconfig, None)
    task = asyncio.create_task(wait)
    await asyncio.to_thread(eventually, lambda: judge.last_seen)
    return judge, task


def submit_pods(team, job, count):
    team.cluster.create(pods.core_object("ServiceAccount", "default", metadata={"namespace": team.name}))
    items = [
        pods.pod(f"{job}-{index}", pods.running(), job=job, metadata={"namespace": team.name})
        for index in range(count)
    ]
    for item in items:
        item["spec"]["containers"][0].pop("resources")
    return [team.cluster.create(item) for item in items]


async def test_wait_does_not_take_the_pod_that_it_was_given_for_all_of_them(team):
    team.cluster.create(pods.admitted_job("gang", count=3, namespace=team.name))
    submit_pods(team, "gang", 3)
    result = await wait_for_admission("pod/gang-0", team.name, kubeconfig=team.cluster.kubeconfig)
    assert result.admitted
    assert result.workload.pods is None or result.workload.pods.running == 3


async def test_a_workload_outlives_the_pod_that_named_it(team, monkeypatch):
    monkeypatch.setattr(wait_progress, "_REPLACEMENT_SECONDS", 0)
    submit_job(team, "gang", *admitted(), EVICTED)
    [pod] = submit_pods(team, "gang", 1)
    judge, task = await once_it_has_seen_the_job(team, "pod/gang-0")
    team.cluster.delete(pod)
    await asyncio.to_thread(eventually, lambda: task.done() or judge.last_seen.pods is None)
    judge.timeout = 0
    assert (await task).outcome == "timed_out"


@pytest.mark.parametrize("name", ["pod/gang-0", "cronjob/nightly"])
async def test_a_short_admission_is_seen_under_the_name_of_a_relative(team, name):
    item = submit_job(team, "gang", pending(SHORT))
    team.cluster.patch(
        pods.batch_job("gang", metadata={"namespace": team.name}),
        {"metadata": owned_by("nightly", "CronJob")},
    )
    submit_pods(team, "gang", 1)
    _, task = await once_it_has_seen_the_job(team, name, timeout=20)
    team.set(item, *admitted())
    team.set(item, *admitted(), EVICTED)
    assert (await task).admitted


async def test_a_job_that_is_made_again_just_before_the_timeout_is_not_called_deleted(team):
    item = submit_job(team, "again", pending(SHORT))
    judge, task = await once_it_has_seen_the_job(team, "job/again")
    see = judge.see

    def run_out_of_time_at_the_deletion(state, *more):
        if state is None:
            judge.timeout = 0
        return see(state, *more)

    judge.see = run_out_of_time_at_the_deletion
    team.cluster.delete(item)
    team.submit("anew", *admitted(), metadata=owned_by("again"))
    assert (await task).outcome == "admitted"


def test_a_pod_that_may_not_be_read_is_not_just_said_to_have_no_workload(cluster, team):
    kubeconfig = cluster.write_kubeconfig("podless", {"token": cluster.create_account("podless")})
    cluster.allow_reading("podless", ["workloads"], team.name)
    submit_job(team, "gang", *admitted())
    submit_pods(team, "gang", 1)
    eventually(lambda: team.run("explain", "job/gang", kubeconfig=kubeconfig).returncode == 0)
    for command, *flags in (["explain"], ["wait", "--timeout=0"]):
        result = team.run(command, "pod/gang-0", *flags, kubeconfig=kubeconfig)
        assert "Pods and Jobs could not be read" in result.stderr


def test_history_with_no_server_lists_the_finished_jobs_that_the_cluster_holds(cluster):
    team = Team(cluster)
    team.submit("waits", pending(SHORT))
    team.submit("done", FINISHED)
    answer = team.run("history", "--since=9999d", "-o", "json")
    assert [(row["name"], row["outcome"]) for row in json.loads(answer.stdout)["jobs"]] == [
        ("done", "failed")
    ]
    assert "give --server" in answer.stderr
