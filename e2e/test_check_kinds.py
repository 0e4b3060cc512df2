"""For each kind, the pod sets that `check` derives are those of the Workload that the real Kueue makes."""

import json

import pytest
import yaml

from e2e.control_plane import GROUP, KUEUE_NAMESPACE, MAPPED_DEVICE_CLASS, MAPPED_DEVICES, ControlPlane
from kueue_exporter.cli.from_cluster import at_cluster
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.quantity import parse_quantity
from kueue_exporter.model.job import WORKLOAD
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.model.settings import Settings
from kueue_exporter.schedulers.kueue.check.kinds import read_manifest
from kueue_exporter.schedulers.kueue.check.submissions import Submission, Submissions
from kueue_exporter.what_if.check import completed
from tests.support.crds import small_crd
from tests.support.job_kinds import JOBS, MPI, TORCH, claim_template, claiming
from tests.support.kueue import GPU, resource_group
from tests.support.manifests import QUEUE, job
from tests.support.programs import eventually

KINDS = [kind for kind in JOB_KINDS.values() if kind.framework and kind.name != "MXJob"]
SLICE, MEMORY, CREDITS = "example.com/slice", "example.com/slice-memory", "example.com/credits"
TRANSFORMATIONS = [
    {"input": MEMORY, "strategy": "Replace", "multiplyBy": SLICE, "outputs": {CREDITS: "100m"}},
    {"input": GPU, "outputs": {CREDITS: 10}},
]
CASES = {name: each[0] for name, each in JOBS.items()} | {
    "transformed": job(
        parallelism=2, resources={"limits": {SLICE: 3, MEMORY: 5, GPU: 1}}, restartPolicy="Never"
    ),
    "claims": claiming("two"),
}


class EveryKind(ControlPlane):
    """No operator runs. Kueue makes a Workload as soon as it sees the job."""

    hooked = ControlPlane.hooked | {kind.name.lower() for kind in KINDS}
    gates = ControlPlane.gates + ",SparkApplicationIntegration=true"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        custom = [
            (each.group, each.kind, each.versions) for kind in KINDS if "." in (each := kind.resource).group
        ]
        custom += [("trainer.kubeflow.org", each["kind"], ["v1alpha1"]) for each in (TORCH, MPI)]
        for group, kind, versions in custom:
            crd = small_crd(group, kind, versions)
            crd["spec"]["scope"] = "Cluster" if kind == TORCH["kind"] else "Namespaced"
            self._definitions.append(crd)

    def _configuration(self, pods_ready):
        configuration = super()._configuration(pods_ready)
        configuration["resources"]["transformations"] = TRANSFORMATIONS
        return configuration | {"integrations": {"frameworks": [kind.framework for kind in KINDS]}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, kueue_build):
    plane = EveryKind(tmp_path_factory.mktemp("kinds"), *kueue_build)
    if not (kueue_build[1].parents[1] / "pkg/controller/jobs/sparkapplication").is_dir():
        pytest.skip("this Kueue does not have every integration")
    with plane.running():
        quota = dict.fromkeys(["cpu", "memory", GPU, SLICE, CREDITS, MAPPED_DEVICES], "1T")
        queue = {"namespaceSelector": {}, "resourceGroups": [resource_group(plain=quota)]}
        for kind, name, spec in (("ResourceFlavor", "plain", {}), ("ClusterQueue", "all", queue)):
            plane.cluster.create(
                {"apiVersion": f"{GROUP}/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}
            )
        plane.cluster.create(TORCH)
        yield plane.cluster


def within(namespace, item):
    return json.loads(json.dumps(item).replace('"namespace": "a"', f'"namespace": "{namespace}"'))


def derived(cluster, item):
    namespace = item["metadata"]["namespace"]
    settings = Settings(kueue_namespace=KUEUE_NAMESPACE, checking=(namespace,))
    stores, result, _ = at_cluster(Credentials(str(cluster.kubeconfig), None), settings, namespace, WORKLOAD)
    kueue = stores.check.beside(result.kueue)
    manifest = completed(kueue, read_manifest(item, {}), namespace, [])
    made = Submissions(kueue, "v1beta1" not in kueue.queues.local.served, 10).of(manifest, namespace, 0, [])
    assert isinstance(made, Submission), vars(made)
    assert not made.refusal, made.refusal.summary
    pod_sets = [
        (each.name, each.size, {name: n * each.size for name, n in each.each}, dict(each.placement.selector))
        for each in made.pod_sets
    ]
    return [pod_sets] * len(made.workloads)


def charged(workload):
    given = {each["name"]: each for each in workload["status"]["admission"]["podSetAssignments"]}
    return [
        (
            each["name"],
            each["count"],
            {name: parse_quantity(n) for name, n in given[each["name"]].get("resourceUsage", {}).items()},
            each["template"]["spec"].get("nodeSelector", {}),
        )
        for each in workload["spec"]["podSets"]
        if each["count"]
    ]


def compare(cluster, namespace, item):
    queue = {"metadata": {"name": "main", "namespace": namespace}, "spec": {"clusterQueue": "all"}}
    queue = cluster.create({"apiVersion": f"{GROUP}/v1beta2", "kind": "LocalQueue", **queue})
    cluster.request(
        "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}}
    )
    for each in (MPI, claim_template("two", MAPPED_DEVICE_CLASS, count=2)):
        cluster.create(within(namespace, each))
    eventually(
        lambda: any(
            c["status"] == "True" for c in cluster.get(queue).get("status", {}).get("conditions", ())
        ),
        60,
    )
    expected = derived(cluster, item)
    cluster.create(item)
    if item["kind"] == "CronJob":
        cluster.kubectl(
            "create", "job", "now", f"--from=cronjob/{item['metadata']['name']}", f"--namespace={namespace}"
        )

    def admitted():
        found = cluster.request("GET", f"/apis/{GROUP}/v1beta2/namespaces/{namespace}/workloads")["items"]
        return (
            len(found) >= len(expected)
            and all("admission" in each.get("status", {}) for each in found)
            and found
        )

    assert expected == list(map(charged, eventually(admitted, 20)))


@pytest.mark.parametrize("name", CASES)
def test_check_derives_the_pod_sets_that_kueue_does(cluster, name):
    compare(cluster, name, within(name, CASES[name]))


@pytest.mark.parametrize("folder", ["appwrapper", "jobs"])
def test_so_it_does_for_the_examples_in_kueues_documentation(cluster, kueue_build, folder):
    paths = sorted((kueue_build[1].parents[1] / "site/static/examples" / folder).glob("*.yaml"))
    items = [each for path in paths for each in yaml.safe_load_all(path.read_text()) if each]
    # The first two lean on the defaults of their real CRDs, and a CronJob names its queue further in.
    items = [each for each in items if each["kind"] in JOB_KINDS.keys() - {"JobSet", "RayJob", "CronJob"}]
    assert items
    for number, item in enumerate(items):
        item["metadata"] |= {"name": "example", "namespace": f"{folder}-{number}", "labels": QUEUE}
        compare(cluster, f"{folder}-{number}", item)
