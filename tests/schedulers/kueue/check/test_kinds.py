"""Each kind that `check` takes, and what else decides its fate. Each obstacle has a neighbour that passes."""

import json

import msgspec
import pytest
from click.testing import CliRunner

from kueue_exporter.cli.check_server import question
from kueue_exporter.cli.main import main
from kueue_exporter.model.job_kinds import JOB_KINDS
from kueue_exporter.schedulers.kueue.check.files import read_manifests
from kueue_exporter.schedulers.kueue.check.manifests import Manifest
from tests.schedulers.kueue.check.test_outcomes import config, flavor, plain
from tests.support.job_kinds import JOBS, RUNTIMES, TORCH, apps, claim_template, claiming, pods, train_job
from tests.support.kueue import GPU, GROUP, at, kueue_object, local_queue, resource_group
from tests.support.manifests import QUEUE, check, job, manifest, template
from tests.support.waiting import team

HOST, RACK, KAIWO = "kubernetes.io/hostname", "example.com/rack", "kaiwo.silogen.ai/v1alpha1"


def queue(cpu=100, **more):
    quota = {"cpu": cpu, "memory": "9Ti", GPU: 100} | more
    return team("a", 0, resourceGroups=[resource_group(a100=quota)])


def answer(folder, state, *manifests):
    """Of the last job: its outcome, and all that is said."""
    _, verdicts, errors = check(folder, state, *manifests)
    if "cannot judge" in errors:
        return "unjudged", errors
    return verdicts[-1]["outcome"], f"{verdicts[-1]['summary']} {verdicts[-1]['advice']}"


@pytest.mark.parametrize("name", JOBS)
def test_a_kind_fits_its_exact_quota_and_no_less(tmp_path, name):
    item, workloads, pod_sets = JOBS[name]
    milli = round(1000 * workloads * sum(count * cpu for count, cpu in pod_sets.values()))
    assert answer(tmp_path, [*queue(f"{milli}m"), *RUNTIMES], item)[0] == "fits_now"
    outcome, said = answer(tmp_path, queue(f"{milli - 1}m"), item, *RUNTIMES)
    assert outcome == ("waits" if workloads > 1 else "never")
    assert (f"Only {workloads - 1} of its {workloads} replicas" in said) == (workloads > 1)


def test_the_help_lists_every_kind():
    text = CliRunner().invoke(main, ["check", "--help"]).output
    assert [kind for kind in JOB_KINDS if kind not in text] == []


def node(name, rack="r1", gpus=8, resource=GPU):
    status = {"allocatable": {resource: gpus, "cpu": 96, "memory": "1Ti", "pods": 100}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    return plain("Node", name, metadata={"labels": {HOST: name, RACK: rack}}, status=status)


def busy(name, gpus=8):
    spec = template(resources={"requests": {GPU: gpus}}, nodeName=name)["spec"]
    return manifest("v1", "Pod", spec, f"on-{name}", labels={}) | {"status": {"phase": "Running"}}


def racks(*levels):
    topology = kueue_object("Topology", "racks", {"levels": [{"nodeLabel": each} for each in levels]})
    return [*queue(), flavor(topologyName="racks"), topology, node("n1"), node("n2"), node("n3", "r2")]


def placed(gpus, **annotations):
    annotations = {f"{GROUP}/podset-{key.replace('_', '-')}": value for key, value in annotations.items()}
    return template(gpus) | {"metadata": {"annotations": annotations}}


def in_a_rack(count, gpus=8, **annotations):
    pod = placed(gpus, **(annotations or {"required_topology": RACK}))
    return manifest("batch/v1", "Job", {"parallelism": count, "template": pod})


def groups(replicas, size, gpus=4, leader=None):
    pod = {"required_topology": RACK} | ({"group_name": "g"} if leader else {})
    group = {"size": size, "workerTemplate": placed(gpus, **pod)}
    group |= {"leaderTemplate": placed(leader, **pod)} if leader else {}
    spec = {"replicas": replicas, "leaderWorkerTemplate": group}
    return manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)


def resource_quota(hard, used=None, **spec):
    parts = {"spec": {"hard": hard, **spec}, "status": {"used": used or {}}}
    return [*queue(), plain("ResourceQuota", "cap", metadata={"namespace": "a"}, **parts)]


def resources(**settings):
    return config(json.dumps({"resources": settings}))


def kaiwo(kind="KaiwoJob", **spec):
    return manifest(KAIWO, kind, {"clusterQueue": "a", "gpuVendor": "nvidia", **spec}, labels={})


def kaiwo_state(*namespaces, **quota):
    spec = {"clusterQueues": [{"name": "a", "namespaces": namespaces}]}
    return [*queue(**quota), plain("KaiwoQueueConfig", "kaiwo", KAIWO, spec=spec), node("n1"), node("n2")]


def kai_queue(name, quota, limit, parent="", held=0):
    free = {"quota": -1, "limit": -1}
    shares = {"gpu": {"quota": quota, "limit": limit}, "cpu": free, "memory": free}
    status = {"allocated": {GPU: held}, "allocatedNonPreemptible": {GPU: held}}
    spec = {"parentQueue": parent, "resources": shares}
    return plain("Queue", name, "scheduling.run.ai/v2", spec=spec, status=status)


def for_kai(gpus, name="ml", count=1, **pod):
    return job(gpus, count, labels={"kai.scheduler/queue": name}, **{"schedulerName": "kai-scheduler", **pod})


def kai_gang(count, together):
    item = for_kai(4, count=count)
    item["metadata"]["annotations"] = {"kai.scheduler/batch-min-member": str(together)}
    return item


def workflow(*cpus, labels=QUEUE, **spec):
    steps = [
        {"name": f"step{n}", "container": pods(cpu)["spec"]["containers"][0]} for n, cpu in enumerate(cpus)
    ]
    spec = {"templates": steps, "podMetadata": {"labels": labels}, **spec}
    return manifest("argoproj.io/v1alpha1", "Workflow", spec, labels={})


def task(cpu):
    steps = [{"image": "trainer", "computeResources": {"requests": {"cpu": cpu}}}] * 2
    return manifest("tekton.dev/v1", "Task", {"steps": steps}, "build", labels={})


GPUS = f"requests.{GPU}"
BY_NODE, BY_RACK = racks(RACK, HOST), racks(RACK)
CREDITS = resources(transformations=[{"input": GPU, "strategy": "Replace", "outputs": {"x.io/credits": 10}}])
MAPPING = {"name": "x.io/devices", "deviceClassNames": ["fast"]}
DRA = [*queue(**{"x.io/devices": 6}), resources(deviceClassMappings=[MAPPING])]
SERVES = plain("DeviceClass", "fast", "resource.k8s.io/v1", spec={"extendedResourceName": "x.io/gpu"})
KAI = [kai_queue("org", 16, 12), kai_queue("ml", 4, 16, "org"), node("n1"), node("n2")]
RUN = manifest("tekton.dev/v1", "TaskRun", {"taskRef": {"name": "build"}})
URGENT = {"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}
ONLY_URGENT = resource_quota({GPUS: 0}, scopeSelector={"matchExpressions": [URGENT]})
# State, manifests, outcome, and words.
CASES = {
    "a rack holds it": (BY_NODE, [in_a_rack(2)], "fits_now", "16 nvidia"),
    "no rack holds it": (BY_NODE, [in_a_rack(3)], "no_node_fits", "there is room for 2"),
    "racks are busy": ([*BY_NODE, busy("n1")], [in_a_rack(2)], "waits", "room for 1 now"),
    "the other rack is busy": ([*BY_NODE, busy("n3")], [in_a_rack(2)], "fits_now", ""),
    "racks without hosts are busy": ([*BY_RACK, busy("n1")], [in_a_rack(2)], "waits", RACK),
    "racks without hosts": (BY_RACK, [in_a_rack(2)], "fits_now", ""),
    "slices fit": (BY_NODE, [in_a_rack(6, 4, slice_required_topology=RACK, slice_size="2")], "fits_now", ""),
    "slices do not": (
        BY_NODE,
        [in_a_rack(6, 4, slice_required_topology=RACK, slice_size="3")],
        "no_node_fits",
        "slices",
    ),
    "a rack for each replica": (BY_NODE, [groups(3, 2)], "fits_now", "each of its 3 replicas"),
    "a rack for one replica": (BY_NODE, [groups(2, 3)], "waits", "Only 1 of its 2"),
    "a leader beside its workers": (BY_NODE, [groups(1, 4, leader=4)], "fits_now", ""),
    "no room for the leader": (BY_NODE, [groups(1, 5, leader=4)], "no_node_fits", "5 Pods"),
    "transformed": (
        [*queue(**{"x.io/credits": 20, GPU: 0}), CREDITS],
        [job(2)],
        "fits_now",
        "20 x.io/credits",
    ),
    "too many credits": ([*queue(**{"x.io/credits": 19}), CREDITS], [job(2)], "never", "20 x.io/credits"),
    "claims": (DRA, [claiming("t"), claim_template("t", "fast", count=2)], "fits_now", "6 x.io/devices"),
    "too many claims": (
        [*DRA, claim_template("t", "fast", count=3)],
        [claiming("t")],
        "never",
        "9 x.io/devices",
    ),
    "unmapped": (DRA, [claiming("t"), claim_template("t", "slow")], "never", "DeviceClass slow"),
    "every device": (
        DRA,
        [claiming("t"), claim_template("t", "fast", allocationMode="All")],
        "never",
        "exact",
    ),
    "unseen template": (DRA, [claiming("t")], "unjudged", "ResourceClaimTemplate t"),
    "served by a driver": (
        [*DRA, SERVES],
        [job(resources={"limits": {"x.io/gpu": 2}})],
        "fits_now",
        "2 x.io/devices",
    ),
    "unseen runtime": (queue(), [train_job(TORCH)], "unjudged", "ClusterTrainingRuntime torch"),
    "missing runtime": (
        [*queue(), TORCH | {"metadata": {"name": "torch2"}}],
        [train_job(TORCH)],
        "never",
        "mean torch2?",
    ),
    "no replicas": (queue(), [apps("Deployment", 0)], "fits_now", "no replicas"),
    "countless replicas": (queue(), [apps("Deployment", 2**31 - 1)], "waits", "Only 50 of"),
    "within a ResourceQuota": (resource_quota({GPUS: 4}, {GPUS: 2}), [job(2)], "fits_now", ""),
    "a ResourceQuota in use": (
        resource_quota({GPUS: 4}, {GPUS: 3}),
        [job(2)],
        "waits",
        "ResourceQuota cap has 1",
    ),
    "used by an earlier job": (
        resource_quota({GPUS: 3}),
        [job(2), job(2)],
        "waits",
        "ResourceQuota cap has 1",
    ),
    "above a ResourceQuota": (resource_quota({GPUS: 4}), [job(5)], "never", "ResourceQuota cap allows 4"),
    "a limit is not stated": (resource_quota({"limits.cpu": 9}), [job()], "never", "Set limits.cpu"),
    "a limit is stated": (
        resource_quota({"limits.cpu": 9}),
        [job(resources={"limits": {"cpu": 9}})],
        "fits_now",
        "",
    ),
    "too many Jobs": (
        resource_quota({"count/jobs.batch": 2}, {"count/jobs.batch": 2}),
        [job()],
        "never",
        "count/jobs",
    ),
    "out of its scope": (ONLY_URGENT, [job()], "fits_now", ""),
    "in its scope": (ONLY_URGENT, [job(priorityClassName="urgent")], "never", "allows 0"),
    "a namespace": ([*queue(), plain("Namespace", "a")], [job()], "fits_now", ""),
    "a namespace that goes": (
        [*queue(), plain("Namespace", "a", metadata={"deletionTimestamp": at(0)})],
        [job()],
        "never",
        "being deleted",
    ),
    "Kaiwo makes the LocalQueue": (kaiwo_state(cpu=16), [kaiwo(gpus=4)], "fits_now", "4 nvidia"),
    "Kaiwo adds cpu": (kaiwo_state(cpu=15), [kaiwo(gpus=4)], "never", "16 cpu"),
    "Kaiwo splits for Ray": (kaiwo_state(cpu=50), [kaiwo(gpus=12, ray=True)], "never", "50500m cpu"),
    "Kaiwo splits without Ray": (kaiwo_state(), [kaiwo(gpus=12)], "fits_now", "only 6 GPUs"),
    "Kaiwo counts the GPUs": (kaiwo_state(), [kaiwo(gpus=17)], "never", "nodes have 16"),
    "Kaiwo's other namespace": (kaiwo_state("b"), [kaiwo(gpus=1)], "never", "not let namespace a"),
    "Kaiwo's own namespace": (
        [*kaiwo_state("a"), local_queue("a", "a", "a")],
        [kaiwo(gpus=1)],
        "fits_now",
        "",
    ),
    "Kaiwo's default queue": (kaiwo_state(), [kaiwo(clusterQueue="")], "never", "ClusterQueue kaiwo"),
    "Kaiwo's GPU model": (
        kaiwo_state(),
        [kaiwo(gpus=1, gpuModels=["mi300"])],
        "no_node_fits",
        "kaiwo/gpu-model",
    ),
    "a KaiwoService": (
        kaiwo_state(**{GPU: 5}),
        [kaiwo("KaiwoService", replicas=3, gpusPerReplica=2)],
        "waits",
        "Only 2 of its 3",
    ),
    "a KaiwoService on Ray": (
        kaiwo_state(),
        [kaiwo("KaiwoService", gpus=16, ray=True)],
        "fits_now",
        "16 nvidia",
    ),
    "KAI": (KAI, [for_kai(4)], "fits_now", "now in Queue ml. $"),
    "KAI, over quota": (KAI, [for_kai(5)], "fits_now", "may reclaim"),
    "KAI, not preemptible": (KAI, [for_kai(5, priorityClassName="build")], "never", "quota of 4"),
    "KAI, above a parent's limit": (KAI, [for_kai(13)], "never", "Queue org has a limit of 12"),
    "KAI, at a parent's limit": (KAI, [for_kai(8), for_kai(5)], "waits", "4 of its limit left"),
    "KAI, Pod by Pod": (KAI, [for_kai(4, count=4)], "waits", "Only 3 of its 4"),
    "KAI, a gang": (KAI, [kai_gang(3, 3)], "fits_now", ""),
    "KAI, a gang above the limit": (KAI, [kai_gang(4, 4)], "never", "limit of 12"),
    "KAI, a gang that is never whole": (KAI, [kai_gang(2, 3)], "never", "asks for 3"),
    "KAI, part of a gang": (KAI, [kai_gang(3, 2)], "unjudged", "min-member"),
    "KAI, quota in use": (
        [kai_queue("ml", 4, 8, held=3)],
        [for_kai(2, priorityClassName="build")],
        "waits",
        "1 of its quota",
    ),
    "KAI, too large a Pod": (KAI, [for_kai(9)], "no_node_fits", "No node"),
    "KAI, full nodes": ([*KAI, busy("n1"), busy("n2")], [for_kai(1)], "waits", "until jobs end"),
    "KAI, misspelt": (KAI, [for_kai(1, "mll")], "never", "mean ml?"),
    "KAI, no leaf": (KAI, [for_kai(1, "org")], "never", "Use ml"),
    "KAI, orphan": (KAI[1:], [for_kai(1)], "never", "org"),
    "KAI, no scheduler": (KAI, [for_kai(1, schedulerName="")], "never", "schedulerName"),
    "KAI, unseen": (queue(), [for_kai(1)], "unjudged", "Queue ml"),
    "steps, each alone": (queue(4), [workflow(3, 4)], "fits_now", "2 Pods that can be seen"),
    "one step is too large": (queue(4), [workflow(3, 5)], "never", "Pod step1"),
    "steps without a queue": (queue(4), [workflow(3, labels={})], "never", "on its Pods"),
    "a step's parameter": (queue(4), [workflow("{{inputs.cpu}}")], "unjudged", "cannot be read"),
    "a Task": (queue(4), [task(2), RUN], "fits_now", "4 cpu"),
    "too large a Task": (queue(4), [task(3), RUN], "never", "6 cpu"),
    "an unseen Task": (queue(4), [RUN], "unjudged", "Task build"),
    "any kind": (
        queue(4),
        [manifest("x.io/v1", "Box", {"pod": pods(5, QUEUE)}, labels={})],
        "never",
        "5 cpu",
    ),
}


@pytest.mark.parametrize(("state", "manifests", "outcome", "words"), CASES.values(), ids=CASES)
def test_what_decides_a_job(tmp_path, state, manifests, outcome, words):
    found, said = answer(tmp_path, state, *manifests)
    assert (found, words in f"{said}$") == (outcome, True), said


def test_what_a_server_is_sent_has_no_image_command_or_environment_and_loses_nothing(tmp_path):
    items = [
        *(each[0] for each in JOBS.values()),
        *RUNTIMES,
        *(m for case in CASES.values() for m in case[1]),
    ]
    secrets = '"image": "SECRET", "command": ["SECRET"], "env": [{"name": "SECRET", "value": "SECRET"}]'
    (tmp_path / "jobs.json").write_text(json.dumps(items).replace('"image": "trainer"', secrets))
    jobs = read_manifests([str(tmp_path / "jobs.json")])
    sent = json.dumps(question(jobs, "a"))
    assert "SECRET" not in sent
    assert msgspec.convert(json.loads(sent)["jobs"], list[Manifest]) == jobs
