"""Manifests are refused, and queues get their status, as by the real API server and Kueue."""

import json

import pytest

from kueue_exporter.cli.from_files import at_files
from kueue_exporter.model.settings import Settings
from tests.support.cluster import path_of
from tests.support.programs import eventually
from tests.support.queue_manifests import MISTAKES, checks, group, written

pytestmark = pytest.mark.usefixtures("new_kueue")


def is_accepted(cluster, manifest):
    placed = manifest | {"metadata": {"name": "dry-run", "namespace": "default"}}
    path = path_of(placed if manifest["kind"] == "LocalQueue" else manifest).rpartition("/")[0]
    response = cluster.session.post(f"{cluster.url}{path}?dryRun=All&fieldValidation=Strict", json=placed)
    assert response.status_code in (201, 400, 403, 422), response.text
    return response.ok


def test_the_real_server_refuses_each_mistake_and_takes_its_neighbour(plane):
    # v1beta1 would need Kueue's conversion webhook.
    current = [each for each in MISTAKES if all(m["apiVersion"].endswith("v1beta2") for m in each[1:])]
    verdicts = {words: [is_accepted(plane.cluster, each) for each in pair] for words, *pair in current}
    assert {words: verdict for words, verdict in verdicts.items() if verdict != [False, True]} == {}


def test_queues_get_the_status_that_kueue_writes(plane, tmp_path):
    def queue(name, *groups, **spec):
        return written("ClusterQueue", f"git-{name}", resourceGroups=list(groups), **spec)

    queues = [
        queue("ready", group("git-plain")),
        queue("flavors", group("git-z"), group("git-a", "memory")),
        queue("stopped", group("git-z"), stopPolicy="Hold"),
        queue("checks", group("git-plain"), **checks("git-z", "git-a")),
        queue("topology", group("git-tas")),
    ]
    manifests = [
        written("ResourceFlavor", "git-plain"),
        written("ResourceFlavor", "git-tas", topologyName="git-z", nodeLabels={"a": "b"}),
        written("Topology", "git-other", levels=[{"nodeLabel": "rack"}]),
        written("AdmissionCheck", "git-other", controllerName="example.com/other"),
        *queues,
    ]
    (tmp_path / "git.json").write_text(json.dumps(manifests))
    expected = at_files([str(tmp_path / "git.json")], Settings()).result.kueue.queues.cluster
    for each in manifests:
        plane.cluster.create(each)

    def agrees(queue):
        conditions = plane.cluster.request("GET", path_of(queue)).get("status", {}).get("conditions", ())
        due = expected.get(queue["metadata"]["name"]).activity
        assert [(each["reason"], each["message"]) for each in conditions] == [(due.reason, due.message)]
        return True

    try:
        for each in queues:
            eventually(lambda each=each: agrees(each))
    finally:
        for each in reversed(manifests):
            plane.cluster.request("DELETE", path_of(each))
