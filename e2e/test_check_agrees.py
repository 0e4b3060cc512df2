"""`check` against the real controller: each manifest is checked, and then submitted."""

import json
import os
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import compress
from random import Random

import pytest
from click.testing import CliRunner

from e2e.control_plane import GROUP, KUEUE_NAMESPACE
from e2e.team import GPU, PATIENCE, Team, pod_spec
from kueue_exporter.cli.main import main
from tests.support.cluster import path_of
from tests.support.programs import eventually

# A round costs much the same for any number of queues, so several sites, which share nothing, play at once.
SITES, ROUNDS = "abc", 7
SEED = int(os.environ.get("CHECK_SEED", "15"))
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}


def quota(flavors, **limits):
    """`limits` are on the GPUs."""

    def resources(cpu, gpus):
        others = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "64Gi"}]
        return [*others, {"name": GPU, "nominalQuota": gpus, **limits}]

    listed = [{"name": name, "resources": resources(*amounts)} for name, amounts in flavors.items()]
    return {"resourceGroups": [{"coveredResources": ["cpu", "memory", GPU], "flavors": listed}]}


def add_pool(admin, name, cpu=4000, gpus=4000, **spec):
    admin.make("ResourceFlavor", {"nodeLabels": {"check": name}, **spec}, name)
    room = {"cpu": cpu, "memory": "10Ti", "pods": 5000, GPU: gpus}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    admin.make("Node", {}, f"check-{name}", {"labels": {"check": name}}, status=status)


def build_site(admin, site):
    """A team for each way of setting up a ClusterQueue."""
    plane, root, branch, limited = admin.plane, f"root-{site}", f"branch-{site}", f"limited-{site}"
    admin.make("Cohort", {"parent" if plane.is_v1beta1 else "parentName": root}, branch)
    admin.make("Cohort", quota({"plain": (8, 4)}), root)
    add_pool(admin, f"cramped-{site}", cpu=6, gpus=3)
    cohort = "cohort" if plane.is_v1beta1 else "cohortName"
    small = quota({"plain": (16, 8)})
    specs = {
        "alone": small,
        "strict": small | {"queueingStrategy": "StrictFIFO"},
        "flavors": quota({"spot": (16, 8), "plain": (8, 4), "fast": (32, 12)}),
        "preempts": small | {"preemption": {"withinClusterQueue": "LowerPriority"}},
        "defaults": small,
        "selects": small | {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}},
        "borrows": quota({"plain": (16, 4)}, borrowingLimit=3) | {cohort: limited},
        "lends": quota({"plain": (16, 8)}, lendingLimit=5) | {cohort: limited},
        "leaf": quota({"plain": (8, 2)}) | {cohort: branch},
        "sibling": quota({"plain": (8, 4)}) | {cohort: root, "queueingStrategy": "StrictFIFO"},
        "cramped": quota({f"cramped-{site}": (64, 32)}),
    }
    teams = [Team(plane, admin.exporter, f"check-{site}-{name}") for name in specs]
    for team, spec in zip(teams, specs.values(), strict=True):
        team.make("ClusterQueue", {"namespaceSelector": {}, **spec})
        team.local_queue()
    limit = {"type": "Container", "defaultRequest": {"cpu": 2}, "default": {"cpu": 6}, "max": {"cpu": 6}}
    teams[4].make("LimitRange", {"limits": [limit]})
    return teams


def generate(random, team, name):
    def template():
        gpus = {GPU: random.choice([1, 2, 2, 2, 3, 3, 4, 7])} if random.random() < 0.85 else {}
        cpu = {"cpu": random.choice(["500m", 1, 2, 8])} if random.random() < 0.8 else {}
        more = {"ephemeral-storage": "1Gi"} if random.random() < 0.04 else {}
        by_limit = random.random() < 0.3
        resources = {"limits": gpus | cpu} if by_limit else {"requests": cpu | more, "limits": gpus}
        spec = pod_spec(resources=resources)
        if random.random() < 0.15:
            spec["initContainers"] = [
                {"name": "init", "image": "init", "resources": {"requests": {"cpu": 4}}}
            ]
        if random.random() < 0.25:
            spec["nodeSelector"] = {"check": random.choice(["plain", "plain", "fast", "spot"])}
        if random.random() < 0.3:
            spec["tolerations"] = [SPOT]
        return {"spec": spec}

    queue = random.choices(["main", "mian"], [24, 1])[0]
    labels = {f"{GROUP}/queue-name": queue}
    labels |= random.choices([{}, *({f"{GROUP}/priority-class": c} for c in ("urgent", "none"))], [20, 4, 1])[
        0
    ]
    kind, count = random.choices(["Job", "Pod", "Workload"], [3, 1, 2])[0], random.choice([1, 1, 1, 1, 2, 3])
    if kind == "Workload":
        sets = [
            {"name": f"set-{n}", "count": count, "template": template()}
            for n in range(random.choice([1, 1, 2]))
        ]
        return team.ref(kind, name) | {"spec": {"queueName": queue, "podSets": sets}}
    if kind == "Pod":
        return team.ref(kind, name, labels=labels) | template()
    fewest = {f"{GROUP}/job-min-parallelism": "1"} if count > 1 and random.random() < 0.4 else {}
    spec = {"suspend": True, "parallelism": count, "template": template()}
    return team.ref(kind, name, labels=labels, annotations=fewest) | {"spec": spec}


def at_once(action, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(action, items))


def manifest_name(item):
    return (item["metadata"].get("ownerReferences") or [item["metadata"]])[0]["name"]


def admitted(workloads):
    return {name for name, item in workloads.items() if item.get("status", {}).get("admission")}


class Scene:
    def __init__(self, plane):
        self.cluster = plane.cluster
        self._api = f"/apis/{plane.api_version('Workload')}"
        self._workloads, self.ever_admitted = {}, set()
        self.watching = plane.watching(f"{self._api}/workloads", self._note)

    def _note(self, change, item):
        if not item["metadata"]["namespace"].startswith("check-"):
            return
        name = manifest_name(item)
        self.ever_admitted |= admitted({name: item})
        if change == "DELETED":
            self._workloads.pop(name, None)
        else:
            self._workloads[name] = item

    def workloads(self):
        """By the name of their manifest."""
        return self._workloads.copy()

    def settle(self):
        """Until the queues' status counts what the Workloads hold, and neither has changed for a moment."""
        looks = []

        def settled():
            workloads = self.workloads()
            self._play_owners(workloads)
            held = admitted(workloads)
            queues = self.cluster.request("GET", f"{self._api}/clusterqueues")["items"]
            statuses = [
                queue.get("status", {}) for queue in queues if queue["metadata"]["name"].startswith("check-")
            ]
            assert all(statuses), "Kueue has yet to see a ClusterQueue"
            looks.append((held, statuses))
            counted = sum(status.get("reservingWorkloads", 0) for status in statuses)
            assert counted == len(held), (held, statuses)
            return looks[-3:] == [looks[-1]] * 3

        eventually(settled, PATIENCE, 0.3)

    def _play_owners(self, workloads):
        """A bare Workload has no controller to give its quota back once it is evicted."""
        for item in workloads.values():
            status = item.get("status", {})
            true = {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}
            if "Evicted" in true and "ownerReferences" not in item["metadata"]:
                self.remove(item)

    def check(self, manifests):
        flags = [
            f"--kubeconfig={self.cluster.kubeconfig}",
            f"--kueue-namespace={KUEUE_NAMESPACE}",
            "-o",
            "json",
        ]
        result = CliRunner().invoke(
            main, ["check", "-", *flags], json.dumps(manifests), catch_exceptions=False
        )
        assert result.exit_code in (0, 4), result.stderr
        return {job["name"]: job for job in json.loads(result.stdout)["jobs"]}

    def submit(self, manifest):
        """False if Kubernetes refuses it."""
        try:
            self.cluster.request("POST", path_of(manifest).rpartition("/")[0], manifest)
        except AssertionError:
            return False
        return True

    def pods(self):
        """By the name of their manifest."""
        found = defaultdict(list)
        for pod in self.cluster.request("GET", "/api/v1/pods")["items"]:
            if pod["metadata"]["namespace"].startswith("check-"):
                found[manifest_name(pod)].append(pod)
        return found

    def expect_admission(self, jobs):
        def are_admitted():
            workloads = self.workloads()
            for job in jobs:
                status = workloads.get(job["name"], {}).get("status", {})
                assert status.get("admission"), (job, status)
            return True

        eventually(are_admitted, PATIENCE, 0.3)

    def expect_scheduling(self, jobs):
        """Of those that are admitted and have Pods: all are bound, unless no node was to fit."""

        def are_tried():
            workloads, pods = self.workloads(), self.pods()
            for job in jobs:
                admission = workloads.get(job["name"], {}).get("status", {}).get("admission")
                if not admission or job["kind"] == "Workload":
                    continue
                mine = pods[job["name"]]
                if job["outcome"] == "fits_now":
                    bound = sum("nodeName" in pod["spec"] for pod in mine)
                    assert bound == admission["podSetAssignments"][0]["count"], job
                elif job["outcome"] == "no_node_fits":
                    conditions = [each for pod in mine for each in pod["status"].get("conditions", ())]
                    assert any(each.get("reason") == "Unschedulable" for each in conditions), job
            return True

        eventually(are_tried, PATIENCE, 0.5)

    def clear(self, present, names):
        at_once(self.remove, [present.pop(name) for name in names])
        eventually(lambda: self.workloads().keys() | self.pods().keys() <= present.keys(), PATIENCE, 0.5)
        self.settle()

    def remove(self, manifest):
        # It may be gone already, with its eviction.
        with suppress(AssertionError):
            self.cluster.request("DELETE", f"{path_of(manifest)}?propagationPolicy=Background")


def comes_second(manifest):
    return manifest["metadata"]["namespace"].endswith(("lends", "sibling"))


def goes(random, name, outcome):
    """What can never start stays, for every chance, unless it would block a StrictFIFO queue for good."""
    if outcome == "never":
        return ("strict" in name or "sibling" in name) and random.random() < 0.7
    # Pods that wait for a node would take the room that the next round was promised.
    return ("cramped" in name and outcome != "fits_now") or random.random() < 0.12


@pytest.fixture
def scene(plane):
    scene = Scene(plane)
    with scene.watching:
        yield scene


def test_what_fits_now_is_admitted_and_what_never_fits_is_not(plane, scene):
    admin, random = Team(plane, None, "check"), Random(SEED)
    for name, spec in (("plain", {}), ("fast", {}), ("spot", {"nodeTaints": [SPOT]})):
        add_pool(admin, name, **spec)
    teams = [team for site in at_once(partial(build_site, admin), SITES) for team in site]
    verdicts, present, started = {}, {}, set()
    scene.settle()
    for number in range(ROUNDS):
        manifests = [generate(random, team, f"{team.name}-{number}") for team in teams]
        checked = scene.check(manifests)
        verdicts |= checked
        # The second of a cohort was judged with the first already in its queue.
        for in_second_wave in (False, True):
            wave = [each for each in manifests if comes_second(each) == in_second_wave]
            present |= {
                each["metadata"]["name"]: each for each in compress(wave, at_once(scene.submit, wave))
            }
            jobs = [checked[each["metadata"]["name"]] for each in wave]
            scene.expect_admission([job for job in jobs if job["outcome"] == "fits_now"])
            scene.settle()
        scene.expect_scheduling(checked.values())
        started |= scene.ever_admitted & checked.keys()
        scene.clear(present, [name for name in present if goes(random, name, verdicts[name]["outcome"])])
    scene.clear(present, [name for name in present if verdicts[name]["outcome"] != "never"])
    scene.clear(present, list(present))

    outcomes = Counter(job["outcome"] for job in verdicts.values())
    early = [job for name, job in verdicts.items() if job["outcome"] == "waits" and name in started]
    print(dict(outcomes), f"{len(early)} that were to wait started at once", *early, sep="\n")
    assert len(verdicts) == len(teams) * ROUNDS >= 200
    assert [
        job for name, job in verdicts.items() if job["outcome"] == "never" and name in scene.ever_admitted
    ] == []
    assert min(outcomes[outcome] for outcome in ("fits_now", "waits", "never")) >= 20
    assert outcomes["no_node_fits"] >= 3
