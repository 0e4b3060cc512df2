"""Pending Workloads whose reading takes Nodes, Namespaces, Kueue's ConfigMap or its Lease."""

import pytest

from kueue_exporter.schedulers.kueue.api import LEADER_LEASE
from tests.engine.scene import Scene
from tests.engine.test_troubles import lease
from tests.support.kueue import (
    FLAVORS,
    GPU,
    T0,
    cluster_queue,
    kueue_object,
    local_queue,
    owned_by,
    pending,
    pod_set,
    rows_of,
    workload,
)
from tests.support.pods import config_map, core_object, node, pod, running, taint
from tests.support.replay import events, incidents_of, load_json, snapshot, truth

TRAPS = "traps-v0.19.2"
RACK, HOST = "example.com/rack", "kubernetes.io/hostname"
NO_ROOM = FLAVORS + 'topology "racks" allows to fit only 1 out of 2 pod(s)'
BUSY, TOO_SMALL = ("topology_busy", "waiting"), ("topology_too_small", "action_needed")


@pytest.mark.parametrize("played", [False, True], ids=["snapshot", "events"])
def test_the_traps_recording_matches_its_truth(monkeypatch, played):
    scene = Scene(monkeypatch, [] if played else snapshot(TRAPS), now=1798222466 - T0)
    for event in events(f"{TRAPS}/events.jsonl.gz") if played else ():
        scene.cluster.apply(event["type"], event["object"])
        scene.exporter.evaluate()
    scene.go_to(scene.now + 1)
    rows = rows_of(scene.exporter)
    for expected in truth(TRAPS):
        row = rows[expected["namespace"], expected["name"]]
        fields = {key: expected[key] for key in ("cause", "detail", "attention") if key in expected}
        assert {key: row[key] for key in fields} == fields, expected["setup"]
        assert expected.get("mentions", "") in row["summary"]
    troubled = {namespace for (namespace, _), row in rows.items() if row["trouble"]}
    assert troubled == {"revived", "revived-check", "cycle", "overtaken", "no-racks", "regroup"}


def in_racks(*racks, **options):
    return [node(f"n{i}", labels={RACK: rack} if rack else {}, **options) for i, rack in enumerate(racks)]


def racked(monkeypatch, others, message=NO_ROOM, pod_sets=(), **request):
    """Two Pods of 4 GPUs that need one rack: one Workload that Kueue evaluated, and one that it skipped."""
    spec = {
        "podSets": list(pod_sets)
        or [pod_set({GPU: "4"}, count=2, topologyRequest=request or {"required": RACK})]
    }
    objects = [
        kueue_object("Topology", "racks", {"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOST}]}),
        kueue_object("ResourceFlavor", "a100", {"nodeLabels": {"pool": "gpu"}, "topologyName": "racks"}),
        workload("first", pending(message), spec=spec),
        workload("skipped", spec=spec, created=5),
    ]
    return Scene(monkeypatch, [cluster_queue(gpus=100), local_queue(), *objects, *others], now=100)


def test_a_skipped_workload_that_waits_for_a_rack_gets_no_estimate_from_quota(monkeypatch):
    kueue = racked(monkeypatch, in_racks("a", "a")).exporter.result.kueue
    assert kueue.outlook(kueue.get("skipped", "ml")) is None


def daemon(on):
    return pod("agent", running(), on, job=None, metadata=owned_by("agent", "DaemonSet", "apps/v1"))


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (in_racks("a", "a"), BUSY),
        (in_racks("a", "b"), TOO_SMALL),
        (in_racks("a", "a", "a", "a", gpus=3), TOO_SMALL),
        (in_racks("a", "a", taints=[taint("reserved")]), TOO_SMALL),
        ([*in_racks("a", "a"), daemon("n0")], TOO_SMALL),
        ([*in_racks("a", "a"), pod("job", running(), "n0", gpus=4)], BUSY),
        (in_racks("a", "a", unschedulable=True), ("topology_too_small", "unknown")),
        (
            [*in_racks("a", "b"), config_map("cluster-autoscaler-status", "kube-system")],
            ("topology_too_small", "unknown"),
        ),
        (in_racks("a", ""), ("topology_labels_missing", "action_needed")),
        (in_racks("a", "a", ""), BUSY),
        ([], (None, "unknown")),
    ],
)
def test_the_nodes_tell_a_busy_rack_from_a_small_one(monkeypatch, others, expected):
    rows = racked(monkeypatch, others).rows()
    for row in rows.values():
        assert (row["detail"], row["attention"]) == expected
        assert (row["trouble"] is None) == (expected == BUSY)
    assert rows["skipped"]["summary"].startswith(rows["first"]["summary"])


def test_a_small_rack_is_put_down_to_daemon_sets_or_a_lost_device_where_they_are_why(monkeypatch):
    scene = racked(monkeypatch, [*in_racks("a", "a"), daemon("n0")])
    assert f"DaemonSets leave at most 3 {GPU} on 1 node" in scene.rows()["first"]["summary"]
    [degraded] = in_racks("a", gpus=3)
    degraded["status"]["capacity"] = {GPU: "4"}
    scene = racked(monkeypatch, [degraded, in_racks("a", "a")[1]])
    scene.go_to(4000)
    [incident], row = scene.exporter.result.incidents.found, scene.rows()["first"]
    assert (incident.subject.name, incident.victims.total()) == ("n0", 2)
    assert ("node n0 offers 3 of its 4" in row["summary"], row["attention"]) == (True, "unknown")


@pytest.mark.parametrize(
    ("nodes", "kind"),
    [
        ([node("n0", labels={RACK: "a", "pool": "gpus"})], "ResourceFlavor"),
        (in_racks("a", "b"), "Workload"),
    ],
)
def test_a_flavor_that_matches_no_node_is_the_incident_of_those_who_wait_for_it(monkeypatch, nodes, kind):
    scene = racked(monkeypatch, nodes)
    scene.go_to(4000)
    assert {each.subject.kind for each in scene.exporter.result.incidents.found} == {kind}


@pytest.mark.parametrize(
    ("wish", "expected"),
    [
        ({"preferred": RACK}, BUSY),
        ({"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 1}, BUSY),
        ({"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2}, TOO_SMALL),
    ],
)
def test_only_what_is_required_must_fit_one_rack(monkeypatch, wish, expected):
    row = racked(monkeypatch, in_racks("a", "b"), **wish).rows()["first"]
    assert (row["detail"], row["attention"]) == expected


@pytest.mark.parametrize(
    ("racks", "sizes", "group", "expected"),
    [
        ("aa", [(4, 2), (4, 2)], "", TOO_SMALL),
        ("aabb", [(4, 2), (4, 2)], "", BUSY),
        ("aabb", [(4, 1), (4, 2)], "g", TOO_SMALL),
        ("baaa", [(4, 1), (4, 2)], "g", BUSY),
        ("aa", [(1, 2), (3, 2)], "", BUSY),
        ("aa", [(1, 3), (3, 2)], "", TOO_SMALL),
        ("aab", [(4, 1), (4, 2)], "", BUSY),
        ("aabc", [(4, 2), (4, 2)], "", (None, "unknown")),
    ],
)
def test_pod_sets_wait_for_a_rack_only_if_they_fit_together(monkeypatch, racks, sizes, group, expected):
    request = {"required": RACK, "podSetGroupName": group}
    pod_sets = [
        pod_set({GPU: str(gpus)}, count, f"set-{index}", topologyRequest=request)
        for index, (gpus, count) in enumerate(sizes)
    ]
    row = racked(monkeypatch, in_racks(*racks), pod_sets=pod_sets).rows()["first"]
    assert (row["detail"], row["attention"]) == expected


def test_a_job_is_not_hopeless_while_another_flavor_is_only_short_of_quota(monkeypatch):
    message = f"{NO_ROOM}, insufficient unused quota for {GPU} in flavor spot, 1 more needed"
    assert racked(monkeypatch, in_racks("a", "b"), message).rows()["first"]["attention"] == "unknown"


def test_the_reading_follows_the_nodes_and_is_withheld_without_them(monkeypatch):
    scene = racked(monkeypatch, in_racks("a", "b"))
    assert scene.rows()["skipped"]["detail"] == "topology_too_small"
    scene.put(110, *in_racks("a", "a"))
    assert scene.rows()["skipped"]["detail"] == "topology_busy"
    scene.lose(120, "Node")
    assert scene.rows()["first"]["detail"] is None


@pytest.mark.parametrize(
    "selector",
    [{"matchLabels": {"tier": "gpu"}}, {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}],
)
def test_a_refused_namespace_is_judged_by_its_present_labels(monkeypatch, selector):
    refused = workload("w", pending("workload namespace doesn't match ClusterQueue selector"))
    objects = [cluster_queue(namespaceSelector=selector), local_queue(), core_object("Namespace", "ml")]
    scene = Scene(monkeypatch, [refused, *objects])
    assert (scene.rows()["w"]["attention"], scene.rows()["w"]["position"]) == ("action_needed", None)
    scene.put(10, core_object("Namespace", "ml", metadata={"labels": {"tier": "gpu"}}))
    row = scene.rows()["w"]
    assert (row["attention"], row["position"], row["trouble"]) == ("waiting", 1, None)
    assert "its namespace now matches" in row["summary"]


def configuration(namespace, text):
    file = f"apiVersion: config.kueue.x-k8s.io/v1beta2\n{text}"
    return config_map("kueue-manager-config", namespace, **{"controller_manager_config.yaml": file})


@pytest.mark.parametrize(("timestamp", "head"), [("Creation", "timed-out"), ("Eviction", "younger")])
def test_the_head_is_the_one_that_kueues_configuration_gives(monkeypatch, timestamp, head):
    items = load_json("cases/source/timestamp-creation.json")["items"]
    config = configuration(
        "kueue-system", f"waitForPodsReady: {{requeuingStrategy: {{timestamp: {timestamp}}}}}"
    )
    assert Scene(monkeypatch, [*items, config], now=100 - T0).rows()[head]["position"] == 1


@pytest.mark.parametrize(("now", "down"), [(10, False), (600, True)])
def test_a_lease_in_another_namespace_is_found(monkeypatch, now, down):
    scene = Scene(monkeypatch, load_json("cases/source/lease-openshift.json")["items"], now=-T0 + 6)
    ages = scene.ages(now - T0)
    assert set(ages) == ({"controller_down"} if down else set())
    commands = [incident.commands for incident in incidents_of(scene.exporter).worst]
    assert commands == [("kubectl -n openshift-kueue-operator get pods",)] * down


def test_the_configuration_is_read_where_the_lease_was_found(monkeypatch):
    items = load_json("cases/source/timestamp-creation.json")["items"]
    found = lease(0) | {"metadata": {"name": LEADER_LEASE, "namespace": "elsewhere"}}
    config = configuration("elsewhere", "waitForPodsReady: {requeuingStrategy: {timestamp: Creation}}")
    assert Scene(monkeypatch, [*items, found, config]).rows()["timed-out"]["position"] == 1


def test_no_lease_anywhere_is_an_incident_after_a_quarter_of_an_hour(monkeypatch):
    other = lease(0) | {"metadata": {"name": "kube-scheduler", "namespace": "kube-system"}}
    scene = Scene(monkeypatch, [other])
    assert (scene.ages(899), incidents_of(scene.exporter).worst) == ({"lease_not_found": 899}, [])
    scene.go_to(900)
    assert [incident.trouble for incident in incidents_of(scene.exporter).worst] == ["lease_not_found"]
    scene.put(910, lease(910))
    assert scene.ages() == {"lease_not_found": 0}


def test_being_refused_the_search_for_the_lease_takes_no_source_down(monkeypatch):
    scene = Scene(monkeypatch, [lease(0) | {"metadata": {"name": "other", "namespace": "kube-system"}}])
    [search] = [
        s for s in scene.exporter.stores.wanted() if s.resource.kind == "Lease" and not s.scope.namespaces
    ]
    search.mark_down("", "no permission", forbidden=True)
    assert scene.ages(900) == {"lease_not_found": 900}
    assert scene.scrape().value("source_up", resource="leases.coordination.k8s.io") == 1
