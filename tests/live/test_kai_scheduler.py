"""A dead scheduler beside a real API server, under the released permissions and under the chart's."""

from tests.schedulers.kai import builders as kai
from tests.support.crds import small_crd
from tests.support.daemon import Daemon
from tests.support.programs import eventually

RELEASED = ["podgroups", "queues", "configs", "validatingwebhookconfigurations"]


def serve(cluster, folder, account, resources, deployments):
    kubeconfig = cluster.write_kubeconfig(account, {"token": cluster.create_account(account)})
    cluster.allow_reading(account, resources)
    binding = cluster.allow_reading(account, ["deployments"])
    rule = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]}
    role = {
        "apiVersion": binding["apiVersion"],
        "kind": "ClusterRole",
        "metadata": {"name": binding["roleRef"]["name"]},
    }
    cluster.patch(role, {"rules": [rule | {"resourceNames": deployments}]})
    (folder / account).mkdir()
    return Daemon(folder / account, "serve", f"--kubeconfig={kubeconfig}")


def troubles(daemon):
    return {name for name, age in daemon.scrape().by("trouble_seconds", "trouble").items() if age}


def test_it_is_reported_where_permitted_and_the_lack_of_permission_is_no_fault(cluster, tmp_path):
    cluster.install("kai")
    shards = small_crd("kai.scheduler", "SchedulingShard", ["v1"])
    served = cluster.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
    if all(each["metadata"]["name"] != shards["metadata"]["name"] for each in served):
        cluster.create(shards)
        eventually(lambda: cluster.request("GET", "/apis/kai.scheduler/v1/schedulingshards"))
    cluster.load([kai.config(), kai.deployment(), kai.webhook(), kai.shard(), kai.scheduler()])
    names = ["queue-controller", "kai-scheduler-default"]
    with (
        serve(cluster, tmp_path, "old", RELEASED, names[:1]) as old,
        serve(cluster, tmp_path, "new", [*RELEASED, "schedulingshards"], names) as new,
    ):
        eventually(lambda: new.scrape().by("source_up", "resource").get("schedulingshards.kai.scheduler"))
        eventually(lambda: old.scrape().by("kai_webhook_problems", "problem"))
        assert troubles(new) == set()
        status = kai.deployment_status(available=0) | {"conditions": []}
        cluster.set_status(kai.scheduler(), status)
        eventually(lambda: troubles(new) == {"kai_scheduler_down"}, 90)
        assert troubles(old) == set()
        assert set(old.scrape().by("source_up", "resource").values()) == {1}
        cluster.set_status(kai.scheduler(), kai.deployment_status())
        eventually(lambda: troubles(new) == set())
