"""CRDs come, change and go under the running exporter."""

import copy

import pytest

from kueue_exporter.model.settings import Settings
from tests.support import crds
from tests.support.cluster import path_of
from tests.support.faults import WORKLOADS, Scene, Watcher, shown
from tests.support.kueue import GROUP
from tests.support.programs import eventually, free_port

OLD = crds.small_crd(GROUP, "Workload", ["v1beta1"])
NEW = crds.small_crd(GROUP, "Workload", ["v1beta2", "v1beta1"])


def uninstall(cluster):
    url = cluster.url + path_of(NEW)
    cluster.session.delete(url, timeout=60)
    eventually(lambda: cluster.session.get(url, timeout=60).status_code == 404, 90)
    eventually(lambda: cluster.session.get(f"{cluster.url}/apis/{GROUP}", timeout=60).status_code == 404)


@pytest.fixture(autouse=True)
def no_kueue(cluster):
    uninstall(cluster)


def install(cluster, definition):
    cluster.install_definitions([definition])
    served = {version["name"] for version in definition["spec"]["versions"] if version["served"]}
    eventually(lambda: {v["version"] for v in cluster.request("GET", f"/apis/{GROUP}")["versions"]} == served)


def test_kueue_is_absent_then_installed_then_deleted_then_installed_again(cluster):
    def assert_absent():
        scrape = watcher.scrape()
        assert scrape.value("source_installed", resource=WORKLOADS) == 0
        return not (
            scrape.series("source_up") or scrape.series("workloads") or scrape.series("workloads_by_code")
        )

    with Watcher(cluster.kubeconfig) as watcher:
        eventually(assert_absent)
        eventually(lambda: watcher.get("/readyz").ok)
        assert {line["event"] for line in watcher.log} == {"not installed"}
        for _ in range(2):
            install(cluster, NEW)
            eventually(lambda: watcher.source("up") == 1)
            scene = Scene(cluster)
            eventually(lambda scene=scene: shown(watcher.scrape()) == scene.truth())
            uninstall(cluster)
            eventually(assert_absent)
        eventually(lambda: len(watcher.lines("not installed")) == 3)


def test_an_upgrade_from_v1beta1_to_v1beta2(cluster):
    install(cluster, OLD)
    scene = Scene(cluster, "v1beta1")
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        assert watcher.lines("watching")[0]["version"] == "v1beta1"
        install(cluster, NEW)
        eventually(lambda: cluster.patch(scene.changed, {"spec": {"active": False}}))
        watcher.wait_until_current(eventually(scene.truth), transitions=1)

        only_new = copy.deepcopy(NEW)
        only_new["spec"]["versions"][1]["served"] = False
        install(cluster, only_new)
        scene.version = "v1beta2"
        cluster.delete(scene.gone | {"apiVersion": f"{GROUP}/v1beta2"})
        watcher.wait_until_current(eventually(scene.truth), transitions=1)
        eventually(lambda: watcher.lines("watching")[-1]["version"] == "v1beta2")
        assert not watcher.lines("not installed")


def break_conversion(cluster):
    closed_port = {"url": f"https://127.0.0.1:{free_port()}/convert"}
    webhook = {"clientConfig": closed_port, "conversionReviewVersions": ["v1"]}
    cluster.patch(NEW, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})


def mend_conversion(cluster):
    cluster.patch(NEW, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


def test_a_conversion_webhook_that_is_down_leaves_the_stored_version(cluster):
    install(cluster, crds.small_crd(GROUP, "Workload", ["v1beta1", "v1beta2"]))
    scene = Scene(cluster, "v1beta1")
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        assert watcher.lines("watching")[0]["version"] == "v1beta2"
        break_conversion(cluster)
        eventually(lambda: watcher.lines("watching")[-1]["version"] == "v1beta1", 60)
        cluster.delete(scene.gone)
        watcher.wait_until_current(scene.truth(), transitions=0)
        assert watcher.errors("conversion") >= 1

    # An empty list needs no conversion, so here only the watch is refused.
    with Watcher(cluster.kubeconfig, Settings(namespaces=("empty",))) as watcher:
        watcher.wait_until_watching({})
        assert watcher.lines("watching")[-1]["version"] == "v1beta1"


def test_a_conversion_webhook_that_is_down_in_mid_migration_is_an_outage(cluster):
    install(cluster, OLD)
    scene = Scene(cluster, "v1beta1")
    install(cluster, NEW)
    scene.version = "v1beta2"
    eventually(lambda: scene.add("stored-as-v1beta2"))
    before = eventually(scene.truth)
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(before)
        break_conversion(cluster)
        try:
            watcher.wait_until_down(before, "conversion", errors=4)
            assert "conversion webhook" in watcher.problems()[-1]
        finally:
            mend_conversion(cluster)
        eventually(lambda: cluster.patch(scene.changed, {"spec": {"active": False}}))
        watcher.wait_until_current(eventually(scene.truth), transitions=1)


def test_a_malformed_object_is_counted_and_logged_once_and_costs_nothing_else(cluster):
    install(cluster, NEW)
    scene = Scene(cluster)
    good = scene.truth()
    listed = scene.add("listed", spec={"podSets": "none"})
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(good)
        assert watcher.source("objects_skipped_total") == 1
        watched = scene.add("watched", spec={"priority": ["high"]})
        cluster.patch(listed, {"spec": {"podSets": "still none"}})
        eventually(lambda: watcher.source("objects_skipped_total") == 3)
        skipped = watcher.lines("skipped an object that cannot be read")
        assert [line["name"] for line in skipped] == ["listed", "watched"]

        cluster.delete(listed)
        cluster.patch(watched, {"spec": {"priority": 1}})
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert (watcher.outages, watcher.source("lists_total")) == ([], 1)
