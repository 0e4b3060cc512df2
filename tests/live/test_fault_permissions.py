"""Missing permissions and narrowed watches, on the real API server."""

import itertools

import pytest

from kueue_exporter.model.settings import Settings
from tests.support.daemon import run
from tests.support.faults import WORKLOADS, Scene, Watcher
from tests.support.kueue import GROUP
from tests.support.programs import eventually, free_port

OTHERS = ["localqueues", "clusterqueues", "cohorts", "admissionchecks", "leases"]
NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def scene(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    return Scene(cluster)


class Account:
    """It may read everything but Workloads."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"reader{next(NUMBERS)}"
        self.token = cluster.create_account(self.name)
        self.kubeconfig = cluster.write_kubeconfig(self.name, {"token": self.token})
        self.allow(OTHERS)

    def allow(self, resources, namespace=None):
        binding = self.cluster.allow_reading(self.name, resources, namespace)
        self.wait_until(True, "watch", resources[0], namespace)
        return binding

    def wait_until(self, allowed, verb, resource, namespace=None):
        question = {"group": GROUP, "resource": resource, "verb": verb, "namespace": namespace}
        spec = {"user": f"system:serviceaccount:default:{self.name}", "resourceAttributes": question}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.cluster.request("POST", path, {"spec": spec})["status"]["allowed"] is allowed)


@pytest.fixture
def account(cluster):
    return Account(cluster)


def test_one_forbidden_resource_is_named_once_and_the_rest_go_on(scene, account):
    with Watcher(account.kubeconfig) as watcher:
        watcher.wait_until_down({}, "forbidden", errors=4)
        assert not watcher.scrape().series("workloads_by_code")
        eventually(lambda: watcher.source("up", f"clusterqueues.{GROUP}") == 1)
        [problem] = watcher.problems()
        assert f"needs list and watch on {WORKLOADS} across the cluster" in problem
        assert account.token not in str(watcher.log)
        account.allow(["workloads"])
        watcher.wait_until_watching(scene.truth())


def test_a_list_without_permission_to_watch_is_not_current(cluster, scene, account):
    role = account.allow(["workloads"]) | {"kind": "ClusterRole"}
    [rule] = cluster.get(role)["rules"]
    cluster.patch(role, {"rules": [rule | {"verbs": ["list"]}]})
    account.wait_until(False, "watch", "workloads")
    before = scene.truth()
    with Watcher(account.kubeconfig) as watcher:
        watcher.wait_until_down(before, "forbidden")
        scene.change()
        watcher.wait_until_down(before, "forbidden", errors=5)
        assert (len(watcher.outages), watcher.source("lists_total")) == (1, 1)
        [problem] = watcher.problems()
        assert "cannot watch resource" in problem
        cluster.patch(role, {"rules": [rule]})
        watcher.wait_until_current(scene.truth(), transitions=1)


def test_permissions_revoked_under_an_open_watch(cluster, scene, account):
    binding, before = account.allow(["workloads"]), scene.truth()
    with Watcher(account.kubeconfig) as watcher:
        watcher.wait_until_watching(before)
        cluster.delete(binding)
        watcher.wait_until_down(before, "forbidden")
        scene.change()
        watcher.wait_until_down(before, "forbidden", errors=3)
        cluster.create(binding)
        watcher.wait_until_current(scene.truth(), transitions=1)


def test_one_forbidden_namespace_does_not_cost_another(scene, account):
    account.allow(["workloads"], "ml")
    visible = scene.truth()
    scene.add("hidden", namespace="closed")
    with Watcher(account.kubeconfig, Settings(namespaces=("closed", "ml"))) as watcher:
        eventually(lambda: watcher.lines("watching"))
        watcher.wait_until_down(visible, "forbidden", errors=3)
        [problem] = watcher.problems()
        assert "in namespace closed" in problem
        scene.change()
        eventually(lambda: watcher.scrape().total("workloads", namespace="ml") == 2)
        assert watcher.source("up") == 0
        account.allow(["workloads"], "closed")
        watcher.wait_until_current(scene.truth(), transitions=1)


def test_a_selector_follows_labels_both_ways(cluster, scene):
    def label(item, team):
        cluster.patch(item, {"metadata": {"labels": {"team": team}}})

    label(scene.kept, "a")
    with Watcher(cluster.kubeconfig, Settings(selector="team in (a, b)")) as watcher:
        watcher.wait_until_watching({("ml", "kept", True): 1})
        label(scene.kept, "c")
        label(scene.changed, "b")
        # To the exporter, a Workload that comes into view is a new one.
        watcher.wait_until_current({("ml", "changed", True): 1}, transitions=1)


@pytest.mark.parametrize("selector", ["team in (a", "a=b c"])
def test_an_invalid_selector_ends_the_command(cluster, selector):
    address = f"--web.listen-address=127.0.0.1:{free_port()}"
    result = run("serve", address, f"--kubeconfig={cluster.kubeconfig}", f"--selector={selector}")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        f"Error: the selector {selector!r} is not valid: HTTP 400"
    )
    assert "Traceback" not in result.stderr
