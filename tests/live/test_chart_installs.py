"""The chart on a real API server, and the exporter run with its arguments and its ServiceAccount."""

import itertools

import pytest
import requests
import yaml

from kueue_exporter.kube.failures import Reason
from kueue_exporter.model.job_kinds import PARENT_KINDS
from tests.support import crds
from tests.support.chart import CHART, EVERY_OPTION, arguments_with_mounts, helm, pod_of
from tests.support.cluster import ADMIN_TOKEN
from tests.support.daemon import Daemon
from tests.support.programs import eventually

KUEUE = {f"{plural}.kueue.x-k8s.io" for plural in ["workloads", "localqueues", "clusterqueues", "cohorts"]}
KUEUE |= {"admissionchecks.kueue.x-k8s.io", "leases.coordination.k8s.io", "configmaps", "namespaces"}
FLAVORS = {
    f"{plural}.kueue.x-k8s.io" for plural in ["resourceflavors", "topologies", "workloadpriorityclasses"]
}
PODS = FLAVORS | {"pods", "nodes", "events", "jobs.batch", "priorityclasses.scheduling.k8s.io"}
KAIWO = FLAVORS | {"kaiwoqueueconfigs.kaiwo.silogen.ai"}
KAI = {"podgroups.scheduling.run.ai", "queues.scheduling.run.ai", "configs.kai.scheduler", "deployments.apps"}
KAI |= {"validatingwebhookconfigurations.admissionregistration.k8s.io"}
# Granted with KAI, but a source only where the test cluster has its CRD.
SHARDS = "schedulingshards.kai.scheduler"
# Watched where they are installed, and listed for jobs in trouble.
JOB_KINDS = {kind.resource.name for kind in PARENT_KINDS.values()}
FETCHED = {"persistentvolumeclaims", "resourceclaims.resource.k8s.io", "cronjobs.batch"}
FETCHED |= {f"{plural}.apps" for plural in ["deployments", "replicasets", "statefulsets"]}
FETCHED |= {"nodepools.karpenter.sh", "nodeclaims.karpenter.sh", "provisioningrequests.autoscaling.x-k8s.io"}
FETCHED |= {"leaderworkersets.leaderworkerset.x-k8s.io", "bindrequests.scheduling.run.ai"}
FETCHED_WITH_KAIWO = {"kaiwojobs.kaiwo.silogen.ai", "kaiwoservices.kaiwo.silogen.ai"}
# For checking callers' tokens, and for answering their `check`.
FOR_CALLERS = {("create", "tokenreviews.authentication.k8s.io")}
FOR_CALLERS |= {("create", "subjectaccessreviews.authorization.k8s.io"), ("list", "limitranges")}
FOR_CALLERS |= {("list", "namespaces"), ("list", "resourcequotas")}
FOR_CALLERS |= {("list", f"{each}trainingruntimes.trainer.kubeflow.org") for each in ["", "cluster"]}
FOR_CALLERS |= {("list", f"{each}.resource.k8s.io") for each in ["deviceclasses", "resourceclaimtemplates"]}
FOR_CALLERS |= {
    ("list", "kaiwoconfigs.config.kaiwo.silogen.ai"),
    ("list", "kaiwoqueueconfigs.kaiwo.silogen.ai"),
}
FOR_CALLERS |= {("list", "runtimeclasses.node.k8s.io"), ("list", "priorityclasses.scheduling.k8s.io")}
FOR_CALLERS |= {("list", f"{each}.kueue.x-k8s.io") for each in ["resourceflavors", "workloadpriorityclasses"]}
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
TENANTS = ["team-a", "team-b", "team-c"]
OFF = {"enabled": False}
NUMBERS = itertools.count()


def item(version, kind, name, spec, **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


@pytest.fixture(scope="module", autouse=True)
def products(cluster):
    cluster.install("kueue-v0.19.2", "kaiwo", "kai")
    operator = [
        crds.small_crd("monitoring.coreos.com", kind, ["v1"]) for kind in ["ServiceMonitor", "PrometheusRule"]
    ]
    for crd in operator:
        crd["spec"]["scope"] = "Namespaced"
    cluster.install_definitions(operator)
    cluster.create_namespace("kai-scheduler")
    cluster.create(item("kaiwo.silogen.ai/v1alpha1", "KaiwoQueueConfig", "kaiwo", {}))
    cluster.create(item("kai.scheduler/v1", "Config", "kai-config", {"namespace": "kai-scheduler"}))
    # Namespaces and Topologies are read only where something uses them.
    selecting = {"namespaceSelector": {"matchLabels": {"tier": "gpu"}}}
    cluster.create(item("kueue.x-k8s.io/v1beta2", "ClusterQueue", "choosy", selecting))
    in_racks = {"nodeLabels": {"pool": "gpu"}, "topologyName": "racks"}
    cluster.create(item("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "racked", in_racks))
    template = {"spec": {"containers": [{"name": "main", "image": "train"}], "restartPolicy": "Never"}}
    spec = {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": template}]}
    for tenant in TENANTS:
        cluster.create(item("kueue.x-k8s.io/v1beta2", "Workload", "train", spec, namespace=tenant))


class Release:
    """The chart, installed in a new namespace that enforces the restricted Pod Security level."""

    def __init__(self, cluster, values):
        self.cluster, self.namespace = cluster, f"monitoring-{next(NUMBERS)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ["enforce", "warn"]}
        cluster.request(
            "POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}}
        )
        self.helm("install", "kueue-exporter", CHART, values=values)
        self.objects = [
            one for one in yaml.safe_load_all(self.helm("get", "manifest", "kueue-exporter")) if one
        ]
        self.token = cluster.account_token(pod_of(self.objects)["spec"]["serviceAccountName"], self.namespace)

    def helm(self, *arguments, values=None):
        where = [f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={self.namespace}"]
        result = helm(*arguments, *where, values=values)
        assert result.returncode == 0, result.stderr
        assert "PodSecurity" not in result.stderr
        return result.stdout

    def create_pod(self, name, **changes):
        """There is no controller here to make the Deployment's pod."""
        pod = {"metadata": {"name": name}, "spec": pod_of(self.objects)["spec"] | changes}
        return self.cluster.session.post(
            f"{self.cluster.url}/api/v1/namespaces/{self.namespace}/pods", json=pod
        )

    def run(self, folder):
        kubeconfig = self.cluster.write_kubeconfig(self.namespace, {"token": self.token})
        # Daemon's own listen address comes last, and wins.
        arguments = arguments_with_mounts(self.objects, folder)
        return Daemon(folder, *arguments, ca=folder / "ca.crt", KUBECONFIG=str(kubeconfig))

    def request(self, method, path, body=None):
        return requests.request(
            method,
            self.cluster.url + path,
            json=body,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=self.cluster.authority.path,
            timeout=30,
        )

    def rights(self, namespace):
        """What the API server says the token may do there, beyond what everyone may ask about themselves."""
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        rules = self.request("POST", path, {"spec": {"namespace": namespace}}).json()["status"][
            "resourceRules"
        ]
        return {
            (verb, f"{resource}.{group}".rstrip("."))
            for rule in rules
            for verb, resource, group in itertools.product(
                rule["verbs"], rule["resources"], rule["apiGroups"]
            )
            if not resource.startswith("selfsubject")
        }


def reading(resources):
    return set(itertools.product(["list", "watch"], resources))


def test_every_object_is_accepted_and_the_pod_is_restricted(cluster):
    values = EVERY_OPTION | {
        "replicas": 2,
        "webConfig": {"secret": "web", "extraSecrets": ["tls"], "tls": True},
    }
    release = Release(cluster, values)
    assert release.create_pod("as-rendered").status_code == 201
    refused = release.create_pod("loosened", securityContext={})
    assert "violates PodSecurity" in refused.text
    release.helm("upgrade", "kueue-exporter", CHART, values={"extraLabels": {"team": "platform"}})
    release.helm("uninstall", "kueue-exporter")
    assert release.namespace not in cluster.kubectl("get", "clusterroles,clusterrolebindings").stdout


def test_a_history_of_a_given_size_is_accepted_and_can_be_upgraded(cluster):
    values = {"history": {"size": "2Gi", "storageClass": "fast"}}
    release = Release(cluster, values)
    release.helm("upgrade", "kueue-exporter", CHART, values=values | {"extraLabels": {"team": "platform"}})
    path = f"{cluster.url}/apis/apps/v1/namespaces/{release.namespace}/statefulsets"
    [made] = cluster.session.get(path).json()["items"]
    [claim] = made["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["resources"]["requests"] == {"storage": "2Gi"}
    volume = {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "history-0"}}
    volumes = [*made["spec"]["template"]["spec"].get("volumes", ()), volume]
    assert release.create_pod("as-rendered", volumes=volumes).status_code == 201
    release.helm("uninstall", "kueue-exporter")


@pytest.mark.parametrize(
    ("values", "sources"),
    [
        pytest.param({}, KUEUE | PODS | KAIWO | KAI, id="default"),
        pytest.param({"pods": OFF, "kaiwo": OFF, "kai": OFF}, KUEUE, id="only-kueue"),
        pytest.param(
            {"namespaces": TENANTS[:2], "kai": {"namespace": "kai-scheduler"}},
            KUEUE | PODS | KAIWO | KAI,
            id="namespaced",
        ),
        pytest.param(
            {
                "kaiwo": OFF,
                "kueue": {
                    "namespace": "other",
                    "podsReadyTimeout": "5m",
                    "podsReadyRecoveryTimeout": "1m30s",
                },
                "selector": "tier notin (test, dev)",
                "qps": 20.5,
                "maxGroups": 2_000_000,
                "maxNamedWorkloads": 0,
                "log": {"level": "warning", "format": "text"},
            },
            KUEUE | PODS | KAI,
            id="every-flag",
        ),
    ],
)
def test_the_account_may_read_every_source_and_nothing_else(cluster, tmp_path, values, sources):
    release = Release(cluster, values)
    granted = reading(sources | ({SHARDS} if sources >= KAI else set())) | FOR_CALLERS
    if sources >= PODS:
        fetched = FETCHED | (FETCHED_WITH_KAIWO if sources >= KAIWO else set())
        granted |= reading(JOB_KINDS) | {("list", resource) for resource in fetched}
    eventually(lambda: release.rights("team-a") | release.rights("kai-scheduler") == granted)
    with release.run(tmp_path) as daemon:

        def every_source_is_up():
            up = daemon.scrape(headers=AS_ADMIN).by("source_up", "resource")
            assert (up.pop(SHARDS, 1), up) == (1, dict.fromkeys(sources, 1)), daemon.log
            return True

        eventually(every_source_is_up)
        scrape = daemon.scrape(headers=AS_ADMIN)
    assert scrape.total("source_errors_total", reason=Reason.FORBIDDEN) == 0
    assert scrape.by("workloads", "namespace") == dict.fromkeys(values.get("namespaces", TENANTS), 1)


def test_the_token_is_refused_secrets_writes_and_other_tenants(cluster):
    release = Release(cluster, {"namespaces": ["team-a"]})
    workloads = "/apis/kueue.x-k8s.io/v1beta2/namespaces/{}/workloads"
    eventually(lambda: release.request("GET", workloads.format("team-a")).ok)
    for method, path in [
        ("GET", "/api/v1/secrets"),
        ("GET", f"/api/v1/namespaces/{release.namespace}/secrets"),
        ("GET", "/api/v1/namespaces/kueue-system/configmaps"),
        ("GET", "/api/v1/namespaces/team-b/pods"),
        ("GET", "/apis/apps/v1/deployments"),
        ("GET", "/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases"),
        ("GET", workloads.format("team-b")),
        ("POST", workloads.format("team-a")),
        ("PUT", workloads.format("team-a") + "/train/status"),
        ("DELETE", workloads.format("team-a") + "/train"),
    ]:
        assert release.request(method, path).status_code == 403, (method, path)
