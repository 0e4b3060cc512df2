"""Watching job kinds and fetching related objects, on a real API server with the chart's role."""

import asyncio
import time

import pytest

from kueue_exporter.cli.from_cluster import Question, at_cluster
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.engine.fetch_loop import FetchLoop
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.informer.watch import keep_current
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.lookup import why_none
from kueue_exporter.present.queries import Target
from tests.live.test_chart_installs import Release
from tests.support import crds
from tests.support.kueue import cluster_queue, local_queue
from tests.support.pods import QUEUE, admitted_job, core_object, pod, running, unschedulable

UNBOUND = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
KINDS = [("jobset.x-k8s.io", "JobSet"), ("example.com", "Flow"), ("example.com", "Step")]
NO_STEPS = "no permission to list steps.example.com in namespace ml"


def thing(version, kind, name, metadata=(), **parts):
    return core_object(kind, name, version, metadata={"namespace": "ml", **dict(metadata)}, **parts)


def owned_by(kind, name):
    owner = {"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    return {"ownerReferences": [owner]}


def job(name, status, on="", **spec):
    workload = admitted_job(name, metadata=owned_by("Flow", name))
    member = pod(f"{name}-0", status, on, name, gpus=0, metadata=owned_by("Flow", name), **spec)
    member["spec"]["containers"][0]["resources"] = {}
    return [workload, member]


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    definitions = [crds.small_crd(group, kind, ["v1"]) for group, kind in KINDS]
    for crd in definitions:
        crd["spec"]["scope"] = "Namespaced"
    cluster.install_definitions(definitions)
    cluster.create_account("default", "ml")
    labels = {"labels": {QUEUE: "main"}}
    forgotten = thing("jobset.x-k8s.io/v1", "JobSet", "forgotten", labels, spec={"suspend": True})
    cluster.load([local_queue(), cluster_queue(), forgotten, *job("fine", running(), "n1")])
    release = Release(cluster, {"jobKinds": [{"kind": "Flow", "resource": "flows", "group": "example.com"}]})
    assert "--job-kind=Flow=flows.example.com" in str(release.objects)
    return str(cluster.write_kubeconfig("related", {"token": release.token}))


def break_a_job(cluster):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.create(thing("v1", "PersistentVolumeClaim", "data", spec=spec))
    cluster.create(
        thing("example.com/v1", "Flow", "stuck", owned_by("Step", "up"), status={"phase": "Stalled"})
    )
    cluster.load(job("stuck", unschedulable(UNBOUND), volumes=volumes))


def seen(result):
    cluster = result.kueue.cluster
    claim, flow = (
        cluster.related("ml", "PersistentVolumeClaim", "data"),
        cluster.related("ml", "Flow", "stuck"),
    )
    return claim and claim.access_modes, flow and flow.phase, cluster.why_unread("ml", "Step")


def test_the_daemon_and_explain_fetch_only_for_a_job_in_trouble(cluster, kubeconfig):
    exporter, expected = Exporter(Settings(pods=True)), (("ReadWriteMany",), "Stalled", NO_STEPS)

    async def watch():
        async with Client(Credentials(kubeconfig, None)) as client:
            watching = asyncio.create_task(keep_current(client, exporter.stores.wanted))
            loop = FetchLoop(client, exporter, 50)

            async def until(holds):
                deadline = time.monotonic() + 60
                while not holds(exporter.evaluate()):
                    assert time.monotonic() < deadline, seen(exporter.result)
                    await loop.step()
                    await asyncio.sleep(0.1)
                await loop.step()

            await until(
                lambda r: r.kueue.cluster.related("ml", "JobSet", "forgotten") and exporter.stores.ready
            )
            # After a minute, the JobSet without a Workload calls for its Namespace.
            assert {want.kind for want in exporter.stores.cluster.unwatched.answers} <= {"Namespace"}
            break_a_job(cluster)
            await until(lambda result: seen(result) == expected)
            watching.cancel()
            await asyncio.wait([watching])

    asyncio.run(watch())
    for question in (None, Question(Target.parse("job-stuck"), True)):
        look = at_cluster(Credentials(kubeconfig, None), Settings(), "ml", None, question)
        assert seen(look.result) == expected
        assert NO_STEPS in " ".join(look.notes)


def test_explain_finds_a_job_set_without_a_workload(kubeconfig):
    target = Target.parse("jobset/forgotten")
    look = at_cluster(
        Credentials(kubeconfig, None), Settings(every_job=True), "ml", None, Question(target, True)
    )
    assert "Kueue has made no Workload" in why_none(look.result, target, "ml")
