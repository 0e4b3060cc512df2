"""Reading each kind of job into pod sets, from files as people save them."""

import json

import pytest
import yaml

from tests.support.kueue import GPU, GROUP, resource_group
from tests.support.manifests import QUEUE, check, invoke, job, manifest, template
from tests.support.waiting import team

STATE = team("a", 0, resourceGroups=[resource_group(a100={GPU: 100, "cpu": 100, "memory": "1Ti"})])
RAY = {
    "headGroupSpec": {"template": template(1)},
    "workerGroupSpecs": [{"groupName": "w", "replicas": 3, "numOfHosts": 2, "template": template(2)}],
}
RAY_JOB = {"rayClusterSpec": RAY, "shutdownAfterJobFinishes": True}
WORKERS = {"replicas": 3, "template": template(2)}
REPLICATED = {"name": "w", "replicas": 3, "template": {"spec": {"parallelism": 2, "template": template(4)}}}
CLEAN = yaml.safe_dump(job(2, 3))


def group_member(name):
    labels, annotations = QUEUE | {f"{GROUP}/pod-group-name": "team"}, {f"{GROUP}/pod-group-total-count": "2"}
    return manifest("v1", "Pod", template(4)["spec"], name, labels, annotations=annotations)


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "gpus"),
    [
        ("batch/v1", "Job", {"parallelism": 5, "completions": 3, "template": template(2)}, 6),
        ("v1", "Pod", template(2, initContainers=template(3)["spec"]["containers"])["spec"], 3),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": [REPLICATED]}, 24),
        ("ray.io/v1", "RayCluster", RAY, 13),
        ("ray.io/v1", "RayJob", RAY_JOB, 13),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            {"pytorchReplicaSpecs": {"Master": {"template": template()}, "Worker": WORKERS}},
            7,
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            {"mpiReplicaSpecs": {"Launcher": {"template": template(0)}, "Worker": WORKERS}},
            6,
        ),
        (
            f"{GROUP}/v1beta2",
            "Workload",
            {"queueName": "main", "podSets": [{"count": 5, "template": template()}]},
            5,
        ),
    ],
)
def test_each_kind_asks_for_what_kueue_would_count(tmp_path, api_version, kind, spec, gpus):
    status, [verdict], _ = check(tmp_path, STATE, manifest(api_version, kind, spec))
    assert (status, verdict["kind"], verdict["namespace"], verdict["name"]) == (0, kind, "a", "train")
    assert f"with {gpus} {GPU} " in verdict["summary"]


@pytest.mark.parametrize(("mode", "outcome"), [("K8sJobMode", "never"), ("HTTPMode", "fits_now")])
def test_a_ray_jobs_submitter_needs_quota_too(tmp_path, mode, outcome):
    ray_job = manifest("ray.io/v1", "RayJob", RAY_JOB | {"submissionMode": mode})
    assert check(tmp_path, team("a", 100), ray_job)[1][0]["outcome"] == outcome


def test_the_pods_of_a_group_are_one_job_and_must_all_be_there(tmp_path):
    _, [verdict], _ = check(tmp_path, STATE, group_member("one"), group_member("two"))
    assert (verdict["name"], f"with 8 {GPU}" in verdict["summary"]) == ("team", True)
    assert "pod-group-total-count is 2, and the file has 1" in check(tmp_path, STATE, group_member("one"))[2]


def test_jobs_with_a_generated_name_are_all_read_and_other_objects_are_left_alone(tmp_path):
    generated = job()
    generated["metadata"] |= {"name": None, "generateName": "train-"}
    settings = manifest("v1", "ConfigMap", None, labels={})
    _, verdicts, _ = check(tmp_path, STATE, generated, settings, generated)
    assert [each["name"] for each in verdicts] == ["train-", "train-"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"```yaml\n{CLEAN}```\n".encode(),
        f"---\n# Source: chart/job.yaml\n{CLEAN}---\n".encode(),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [job(2, 3)]}).encode(),
    ],
    ids=["windows", "powershell", "chat", "helm", "list"],
)
def test_a_manifest_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    (tmp_path / "job.yaml").write_bytes(saved)
    expected = invoke(tmp_path, STATE, "check", "-", stdin=CLEAN).stdout
    assert f"with 6 {GPU}" in expected
    assert invoke(tmp_path, STATE, "check", tmp_path / "job.yaml").stdout == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no Kubernetes object"),
        (CLEAN.replace("kind: Job", "kind: job"), "(Job?)"),
        (CLEAN.replace("apiVersion: batch/v1\n", ""), "no apiVersion"),
        (CLEAN.replace("limits", "limit"), "unknown field `limit`"),
        (CLEAN.replace("resources", "resource"), "unknown field `resource`"),
        (CLEAN.replace("gpu: 2", "gpu: 2 GPUs"), "'2 GPUs' is not a Kubernetes quantity"),
        (CLEAN.replace("parallelism: 3", "parallelism: -3"), "Job train: spec.parallelism"),
        (CLEAN.replace("containers", "container"), "`containers`"),
        (CLEAN.replace("  parallelism", "\tparallelism"), "line "),
        (yaml.safe_dump(job(tolerations=[{"key": ["a"]}])), "tolerations[0].key"),
        (yaml.safe_dump(manifest("v1", "Service", {}, labels={})), "no job, only Service"),
        (yaml.safe_dump(job(name="")), "neither a name nor a generateName"),
        (yaml.safe_dump(job(name="My_Job")), "Kubernetes would refuse its name"),
        ("kind: Job\nmetadata:\n\tname: train\n", "indented with a tab"),
    ],
)
def test_a_broken_manifest_gets_one_line_with_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "job.yaml").write_text(text)
    result = invoke(tmp_path, STATE, "check", tmp_path / "job.yaml")
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (1, "")
    assert "job.yaml" in line
    assert cause in line
