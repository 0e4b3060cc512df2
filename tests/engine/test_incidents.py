"""Root faults, their victims and their order; and that every answer tells of the same troubles."""

import json
import shlex
from collections import Counter

import pytest

from kueue_exporter.base.times import parse_time
from kueue_exporter.web.app import make_app
from tests.engine.scene import Scene
from tests.engine.test_troubles import RESERVED, STARTING, STRICT, lease
from tests.schedulers.kai import builders as kai
from tests.support.daemon import run
from tests.support.kueue import (
    SHORT,
    T0,
    TOO_BIG,
    admitted,
    cluster_queue,
    local_queue,
    pending,
    workload,
)
from tests.support.replay import KUEUE_RECORDINGS, incidents_of, snapshot

BROKEN = cluster_queue("bad", inactive=("FlavorNotFound", "references missing ResourceFlavor(s): h200"))
HEAD = workload("head", pending(TOO_BIG), gpus=8)


def ranked(scene, namespace=None):
    return [
        (each.trouble, each.subject.name, each.affected)
        for each in incidents_of(scene.exporter, namespace).worst
    ]


def explain(objects, *arguments):
    result = run("explain", "-f", "-", *arguments, stdin=json.dumps({"kind": "List", "items": objects}))
    assert result.returncode == 0, result.stderr
    return result.stdout


def recorded(monkeypatch, recording, later):
    objects = snapshot(recording)
    saved = max(parse_time(item["metadata"]["creationTimestamp"]) for item in objects)
    return Scene(monkeypatch, objects, saved - T0 + later)


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
@pytest.mark.parametrize("later", [300, 7200, 200_000])
def test_the_blocked_head_and_the_broken_queues_come_first_and_no_victim_is_an_incident(
    monkeypatch, recording, later
):
    scene = recorded(monkeypatch, recording, later)
    incidents = ranked(scene)
    assert [(trouble, affected) for trouble, _, affected in incidents[:4]] == [
        ("blocked", 2),
        *[("broken", 1)] * 3,
    ]
    assert incidents[0][1].startswith("job-head")
    victims = {name for name, row in scene.rows().items() if row["trouble"] in ("blocked", "broken")}
    subjects = [name for _, name, _ in incidents]
    assert (len(victims), victims & set(subjects), subjects.count(incidents[0][1])) == (5, set(), 1)


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
async def test_the_series_the_page_and_the_rows_tell_of_the_same_troubles(
    monkeypatch, aiohttp_client, recording
):
    scene = recorded(monkeypatch, recording, 7200)
    client = await aiohttp_client(make_app(scene.exporter))
    rows = (await (await client.get("/api/v1/workloads")).json())["workloads"]
    counted = Counter(
        (t, row["namespace"], row["cluster_queue"] or "") for row in rows for t in row["troubles"]
    )
    assert scene.scrape().by("trouble_workloads", "trouble", "namespace", "cluster_queue") == counted
    printed = json.loads(explain(snapshot(recording), "-o", "json"))["workloads"]
    one_shot = {(row["namespace"], row["name"]): row["troubles"] for row in printed}
    infos = scene.scrape().series("trouble_oldest_info")
    assert len(infos) == len(counted) > 10
    for info in infos:
        trouble, namespace, name = (info.labels[label] for label in ("trouble", "namespace", "workload"))
        assert trouble in one_shot[namespace, name]
        assert trouble in await (await client.get(f"/workloads/{namespace}/{name}")).text()


def test_harm_decides_the_order(monkeypatch):
    objects = [
        *(STRICT, local_queue(), HEAD, workload("behind", created=1)),
        *(
            BROKEN,
            local_queue("bad", cluster_queue="bad"),
            workload("a", queue="bad"),
            workload("b", queue="bad"),
        ),
        *(cluster_queue("idle", inactive=("FlavorNotFound", "")), workload("typo", queue="mian")),
        workload("small", *admitted(), STARTING),
        workload("large", *admitted(), STARTING, gpus=3),
        *(lease(0), workload("reserved", *RESERVED)),
    ]
    assert ranked(Scene(monkeypatch, objects, 900)) == [
        ("controller_down", lease(0)["metadata"]["name"], 1),
        ("broken", "bad", 2),
        ("blocked", "head", 1),
        ("pods_not_ready", "large", 0),
        ("pods_not_ready", "small", 0),
        ("broken", "idle", 0),
        ("need_action", "typo", 0),
    ]


@pytest.mark.parametrize(("now", "expected"), [(899, []), (900, [("stalled", "w", 0)])])
def test_a_state_that_healthy_jobs_pass_through_is_an_incident_once_it_has_lasted(monkeypatch, now, expected):
    assert (
        ranked(Scene(monkeypatch, [local_queue(), cluster_queue(), workload("w", *RESERVED)], now))
        == expected
    )


def test_a_deleted_cluster_queue_is_one_incident_and_each_namespace_sees_its_own_part(monkeypatch):
    queues = [local_queue(namespace=namespace, cluster_queue="gone") for namespace in "ab"]
    scene = Scene(monkeypatch, [cluster_queue(), *queues, workload("w", pending(SHORT), namespace="a")])
    assert ranked(scene) == ranked(scene, "a") == [("broken", "gone", 1)]
    assert (ranked(scene, "b"), ranked(scene, "c")) == ([("broken", "main", 0)], [])


def test_pod_groups_below_a_missing_queue_are_its_victims(monkeypatch):
    group = kai.pod_group(kai.refusal(kai.NO_QUEUE))
    assert ranked(Scene(monkeypatch, [kai.queue("team", "gone"), group])) == [
        ("kai_queue_orphaned", "gone", 1)
    ]
    assert ranked(Scene(monkeypatch, [kai.queue("other"), group])) == [("kai_pod_groups_stuck", "pg", 0)]


@pytest.mark.parametrize(
    ("item", "subject"), [(BROKEN, "ClusterQueue bad"), (kai.queue("a", "gone"), "Queue gone")]
)
def test_explain_shows_a_broken_queue_where_the_files_hold_no_job(item, subject):
    assert subject in explain([item])
    [incident] = json.loads(explain([item], "-o", "json"))["incidents"]
    assert "{kind} {name}".format_map(incident["subject"]) == subject
    assert (incident["audience"], incident["affected"], len(incident["commands"])) == ("platform", 0, 1)


def test_explain_in_one_namespace_leaves_out_the_incidents_of_another():
    objects = [
        cluster_queue(),
        local_queue("theirs", "b", stopPolicy="Hold"),
        local_queue("lost", "b", "gone"),
    ]
    assert "theirs" in (text := explain(objects, "-n", "b")) and "lost" in text
    assert explain(objects, "-n", "a") == ""


def test_explain_of_one_job_gives_the_incident_that_holds_it_up():
    objects = [STRICT, BROKEN, local_queue(), HEAD, workload("behind", created=1)]
    answer = json.loads(explain(objects, "behind", "-o", "json"))
    assert [incident["subject"]["name"] for incident in answer["incidents"]] == ["head"]


def test_explain_takes_a_pod_group_and_keeps_it_out_of_the_workloads():
    objects = [kai.pod_group(kai.refusal(kai.NO_QUEUE)), workload("pg", namespace="team")]
    assert "Its Queue team, or one above it, does not exist." in explain(objects, "podgroup/pg")
    answer = json.loads(explain(objects, "-o", "json"))
    assert [[row["kind"] for row in answer[key]] for key in ("workloads", "pod_groups")] == [
        ["Workload"],
        ["PodGroup"],
    ]


async def test_the_routes_of_incidents_and_pod_groups(monkeypatch, aiohttp_client):
    scene = Scene(monkeypatch, [BROKEN, kai.pod_group(kai.refusal(kai.NO_QUEUE))])
    client = await aiohttp_client(make_app(scene.exporter))
    response = await client.get("/api/v1/incidents?limit=1")
    [worst] = (await response.json())["incidents"]
    assert (worst["subject"], response.headers["X-Total-Count"]) == (
        {"kind": "ClusterQueue", "namespace": None, "name": "bad"},
        "2",
    )
    [row] = (await (await client.get("/api/v1/podgroups")).json())["pod_groups"]
    alone = await (await client.get("/api/v1/podgroups/team/pg")).json()
    assert row == alone | {"timeline": None}
    assert [step["step"] for step in alone["timeline"]] == ["queued", "waiting"]
    assert "does not exist" in await (await client.get("/podgroups/team/pg")).text()
    assert (await client.get("/api/v1/incidents?code=x")).status == 400


@pytest.mark.parametrize(
    ("name", "is_usable"), [("a b; $(reboot) '", True), ("--server=x", False), ("a\nb", False)]
)
def test_a_name_in_a_command_is_only_ever_one_argument(monkeypatch, name, is_usable):
    row = Scene(monkeypatch, [workload(name, *RESERVED)]).rows()[name]
    assert [shlex.split(command)[-1] for command in row["commands"]] == [name] * is_usable
