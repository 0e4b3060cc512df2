"""One root is one incident, and only what is certain pages."""

import json

import pytest

from tests.engine.scene import Scene
from tests.engine.test_incidents import BROKEN, HEAD, STRICT, ranked
from tests.schedulers.kueue.test_pod_troubles import lasting, queue
from tests.support.daemon import run
from tests.support.kueue import SHORT, at, cluster_queue, local_queue, pending, workload
from tests.support.pods import (
    KINDS,
    admitted_job,
    batch_job,
    core_object,
    event,
    failed_call,
    flavor,
    node,
    pod,
    running,
    unschedulable,
    waiting,
)
from tests.support.replay import incidents_of

BASE = [local_queue(), queue(0), flavor(pool="gpu"), node("n1")]
JOBS = ("a", "b", "c")
LEAVING = cluster_queue(inactive=("Terminating", "clusterQueue is terminating"))
UNTRIED = {"phase": "Pending"}


def refused(message):
    made = ((admitted_job(j), batch_job(j), event("FailedCreate", f"Job/{j}", message)) for j in JOBS)
    return [item for items in made for item in items]


def untried(jobs=JOBS, **spec):
    return [
        item
        for j in jobs
        for item in (admitted_job(j, when=100), pod(j, UNTRIED, job=j, created=100, **spec))
    ]


def scene_of(monkeypatch, objects, now=1000):
    return Scene(monkeypatch, [*BASE, *objects], now, installed=KINDS)


@pytest.mark.parametrize(
    ("webhook", "url", "trouble"),
    [
        ("mpod.kb.io", "kueue-webhook-service.kueue-system.svc:443/mutate--v1-pod", "webhook_broken"),
        ("vpod.kb.io", "10.0.0.1:9443/validate--v1-pod", "webhook_broken"),
        ("mpod.kb.io", "opentelemetry-operator-webhook.otel.svc:443/mutate-v1-pod", "other_webhook_broken"),
        ("vjobset.kb.io", "jobset-webhook-service.kueue-system.svc:443/validate", "other_webhook_broken"),
        ("sidecar.istio.io", "istiod.istio-system.svc:443/inject", "other_webhook_broken"),
    ],
)
def test_a_webhook_that_cannot_be_called_is_one_incident_and_only_kueues_pages(
    monkeypatch, webhook, url, trouble
):
    scene = scene_of(monkeypatch, refused(failed_call(webhook, url)))
    [incident] = incidents_of(scene.exporter).worst
    assert (incident.trouble, incident.audience, incident.affected) == (trouble, "platform", 3)
    assert set(lasting(scene, 1100)) == {
        "webhook_broken" if trouble == "webhook_broken" else "pods_not_ready"
    }
    assert "Correct the job" not in scene.rows()["job-a"]["advice"]


@pytest.mark.parametrize(
    ("second", "expected"),
    [("token", [("token", 2)]), ("other", [("job-a", 0), ("job-b", 0)])],
)
def test_jobs_that_lack_the_same_secret_are_one_incident(monkeypatch, second, expected):
    objects = []
    for job, secret in (("a", "token"), ("b", second)):
        status = waiting("CreateContainerConfigError", f'secret "{secret}" not found')
        objects += [admitted_job(job), pod(job, status, "n1", job)]
    assert [each[1:] for each in ranked(scene_of(monkeypatch, objects))] == expected


def test_jobs_that_wait_in_a_namespace_that_is_being_deleted_are_one_incident(monkeypatch):
    leaving = core_object(
        "Namespace", "ml", metadata={"deletionTimestamp": at(5)}, status={"phase": "Terminating"}
    )
    objects = [*BASE, leaving, *(workload(name, pending(SHORT)) for name in JOBS)]
    assert ranked(Scene(monkeypatch, objects, 1000, installed=[*KINDS, ("", "Namespace")])) == [
        ("stuck", "ml", 3)
    ]


def test_a_denial_by_kueues_webhook_is_the_jobs_own(monkeypatch):
    scene = scene_of(monkeypatch, refused('admission webhook "vpod.kb.io" denied the request: bad label'))
    assert set(lasting(scene, 1100)) == {"pods_not_ready"}


@pytest.mark.parametrize(
    ("first", "pod_made", "pages"),
    [(300, 0, True), (880, 0, False), (300, 950, False)],
    ids=["recurs", "blip", "over"],
)
def test_events_alone_page_only_while_they_recur(monkeypatch, first, pod_made, pages):
    said = event("FailedCreate", "ReplicaSet/web", failed_call(), 900, 9) | {"firstTimestamp": at(first)}
    scene = scene_of(monkeypatch, [said, pod("other", running(), "n1", None, created=pod_made)])
    assert ranked(scene) == [("webhook_broken", "kueue", 0)] * pages


@pytest.mark.parametrize(("pod_made", "pages"), [(5, True), (60, False)])
def test_a_job_that_backs_off_pages_only_until_another_gets_its_pod(monkeypatch, pod_made, pages):
    other = admitted_job("other"), pod("other", running(), "n1", "other", created=pod_made)
    scene = scene_of(monkeypatch, [*refused(failed_call()), *other])
    assert ("webhook_broken" in lasting(scene, 1100)) == pages


def test_a_scheduler_that_has_stopped_is_one_incident_until_it_places_a_pod(monkeypatch):
    scene = scene_of(monkeypatch, untried(), 130)
    assert ranked(scene) == []
    assert scene.ages(500)["kube_scheduler_down"] >= 400
    assert ranked(scene) == [("kube_scheduler_down", "default-scheduler", 3)]
    scene.put(510, pod("a", waiting(when=510), "n1", "a", created=100))
    assert (ranked(scene), scene.ages()["kube_scheduler_down"] < 300) == ([], True)


@pytest.mark.parametrize(
    "objects",
    [
        untried(["a"]),
        untried(schedulerName="volcano"),
        untried(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        untried(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
        [*untried(), pod("later", running(200), "n1", None, created=200)],
        [*untried(), pod("backlog", waiting(when=990), "n1", None, created=50)],
    ],
    ids=["one job", "another scheduler", "volumes", "devices", "overtaken", "works through a backlog"],
)
def test_pods_that_a_working_scheduler_may_leave_alone_do_not_page(monkeypatch, objects):
    assert "kube_scheduler_down" not in [trouble for trouble, *_ in ranked(scene_of(monkeypatch, objects))]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (refused(failed_call()), "Kueue's own webhook"),
        (untried(), "kube-scheduler"),
        ([LEAVING], "is being deleted"),
    ],
)
def test_check_knows_what_stops_every_job(tmp_path, objects, words):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}
    ready = queue(0) | {"spec": queue(0)["spec"] | {"namespaceSelector": {}}}
    saved, job = tmp_path / "saved.json", tmp_path / "job.json"
    saved.write_text(json.dumps({"kind": "List", "items": [*BASE, ready, namespace, *objects]}))
    container = {"name": "main", "image": "i", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    job.write_text(json.dumps(batch_job("new", suspend=True, containers=[container])))
    result = run("check", str(job), "-f", str(saved), "--at", at(1000), "-o", "json")
    assert words in result.stdout and "fits_now" not in result.stdout, result.stdout + result.stderr


def test_a_short_wait_for_room_is_no_incident_and_a_long_one_follows_what_pages(monkeypatch):
    full = [pod("old", running(), "n1", "old", 4), admitted_job(when=100), pod("p", unschedulable(when=100))]
    behind = [workload(name, pending(SHORT)) for name in JOBS]
    paging = [BROKEN, local_queue("bad", cluster_queue="bad"), workload("held", queue="bad")]
    scene = scene_of(monkeypatch, [*full, *behind, *paging], 130)
    assert ranked(scene) == [("broken", "bad", 1)]
    scene.go_to(400)
    assert ranked(scene) == [("broken", "bad", 1), ("pods_not_ready", "job-train", 3)]


def test_a_namespace_sees_a_broken_queue_only_if_it_uses_it(monkeypatch):
    scene = Scene(monkeypatch, [BROKEN, cluster_queue(), local_queue()])
    assert ranked(scene, "ml") == []
    scene.put(1, local_queue("bad", cluster_queue="bad"))
    assert ranked(scene, "ml") == [("broken", "bad", 0)]


@pytest.mark.parametrize(("gpus", "blockers"), [(1, 0), (8, 1), (9, 1)])
def test_a_blocked_queue_says_if_the_next_head_will_block_it_too(monkeypatch, gpus, blockers):
    behind = workload("next", created=1, gpus=gpus), workload("small", created=2)
    scene = Scene(monkeypatch, [STRICT, local_queue(), HEAD, *behind], 900)
    assert ("ml/next will block the queue too" in incidents_of(scene.exporter).worst[0].summary) == blockers
    assert scene.scrape().total("cluster_queue_later_blockers") == blockers
