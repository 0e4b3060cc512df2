"""`check` against the real controller: each manifest is checked, and then submitted."""

import json
from collections import Counter
from contextlib import suppress
from random import Random

from click.testing import CliRunner

from e2e.control_plane import GROUP, KUEUE_NAMESPACE
from e2e.team import PATIENCE, Team, pod_spec
from kueue_exporter.cli.main import main
from tests.support.cluster import path_of
from tests.support.programs import eventually

ROUNDS = 24
GPU = "example.com/gpu"
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}


def quota(flavors, **limits):
    """`limits` are on the GPUs."""

    def resources(cpu, gpus):
        others = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "64Gi"}]
        return [*others, {"name": GPU, "nominalQuota": gpus, **limits}]

    listed = [{"name": name, "resources": resources(*amounts)} for name, amounts in flavors.items()]
    return {"resourceGroups": [{"coveredResources": ["cpu", "memory", GPU], "flavors": listed}]}


def build(plane, exporter):
    """A team for each way of setting up a ClusterQueue."""
    admin = Team(plane, exporter, "check")
    for name, spec in (("plain", {}), ("fast", {}), ("spot", {"nodeTaints": [SPOT]})):
        admin.make("ResourceFlavor", {"nodeLabels": {"check": name}, **spec}, name)
        room = {"cpu": 4000, "memory": "10Ti", "pods": 5000, GPU: 4000}
        status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
        admin.make("Node", {}, f"check-{name}", {"labels": {"check": name}}, status=status)
    admin.make("Cohort", {"parent" if plane.is_v1beta1 else "parentName": "root"}, "branch")
    admin.make("Cohort", quota({"plain": (8, 4)}), "root")
    cohort = "cohort" if plane.is_v1beta1 else "cohortName"
    small = quota({"plain": (16, 8)})
    specs = {
        "alone": small,
        "strict": small | {"queueingStrategy": "StrictFIFO"},
        "flavors": quota({"spot": (16, 8), "plain": (8, 4), "fast": (32, 12)}),
        "preempts": small | {"preemption": {"withinClusterQueue": "LowerPriority"}},
        "defaults": small,
        "selects": small | {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}},
        "borrows": quota({"plain": (16, 4)}, borrowingLimit=3) | {cohort: "limited"},
        "lends": quota({"plain": (16, 8)}, lendingLimit=5) | {cohort: "limited"},
        "leaf": quota({"plain": (8, 2)}) | {cohort: "branch"},
        "sibling": quota({"plain": (8, 4)}) | {cohort: "root", "queueingStrategy": "StrictFIFO"},
    }
    teams = [Team(plane, exporter, f"check-{name}") for name in specs]
    for team, spec in zip(teams, specs.values(), strict=True):
        team.make("ClusterQueue", {"namespaceSelector": {}, **spec})
        team.local_queue()
    limit = {"type": "Container", "defaultRequest": {"cpu": 2}, "default": {"cpu": 6}, "max": {"cpu": 6}}
    teams[4].make("LimitRange", {"limits": [limit]})
    return teams


def generate(random, team, name):
    def template():
        gpus = {GPU: random.choice([1, 1, 1, 2, 2, 4, 7])} if random.random() < 0.85 else {}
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
    kind, count = random.choices(["Job", "Pod", "Workload"], [3, 1, 2])[0], random.choice([1, 1, 1, 2, 3])
    if kind == "Workload":
        sets = [
            {"name": f"set-{n}", "count": count, "template": template()}
            for n in range(random.choice([1, 1, 2]))
        ]
        return team.ref(kind, name) | {"spec": {"queueName": queue, "podSets": sets}}
    if kind == "Pod":
        return team.ref(kind, name, labels=labels) | template()
    partial = {f"{GROUP}/job-min-parallelism": "1"} if count > 1 and random.random() < 0.4 else {}
    spec = {"suspend": True, "parallelism": count, "template": template()}
    return team.ref(kind, name, labels=labels, annotations=partial) | {"spec": spec}


class Scene:
    def __init__(self, plane, teams):
        self.cluster, self.teams = plane.cluster, teams
        self._api = f"/apis/{plane.api_version('Workload')}"

    def workloads(self):
        """By the name of their manifest."""
        items = self.cluster.request("GET", f"{self._api}/workloads")["items"]
        ours = (item for item in items if item["metadata"]["namespace"].startswith("check-"))
        return {
            (item["metadata"].get("ownerReferences") or [item["metadata"]])[0]["name"]: item for item in ours
        }

    def admitted(self):
        return {name for name, item in self.workloads().items() if item.get("status", {}).get("admission")}

    def settle(self):
        """Until the queues' status counts what the Workloads hold, and neither has changed for a moment."""
        looks = []

        def settled():
            self._play_owners()
            held = self.admitted()
            queues = self.cluster.request("GET", f"{self._api}/clusterqueues")["items"]
            statuses = [queue["status"] for queue in queues if queue["metadata"]["name"].startswith("check-")]
            looks.append((held, statuses))
            counted = sum(status.get("reservingWorkloads", 0) for status in statuses)
            assert counted == len(held), (held, statuses)
            return looks[-3:] == [looks[-1]] * 3

        eventually(settled, PATIENCE, 0.4)

    def _play_owners(self):
        """A bare Workload has no controller to give its quota back once it is evicted."""
        for item in self.workloads().values():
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

    def expect_admission(self, job):
        def is_admitted():
            workload = self.workloads().get(job["name"], {})
            assert workload.get("status", {}).get("admission"), (job, workload.get("status"))
            return True

        eventually(is_admitted, PATIENCE, 0.2)

    def remove(self, manifest):
        # It may be gone already, with its eviction.
        with suppress(AssertionError):
            self.cluster.request("DELETE", f"{path_of(manifest)}?propagationPolicy=Background")


def test_what_fits_now_is_admitted_and_what_never_fits_is_not(plane, exporter):
    scene, random = Scene(plane, build(plane, exporter)), Random(15)
    verdicts, present, ever_admitted, at_once = {}, {}, set(), set()
    for number in range(ROUNDS):
        scene.settle()
        manifests = [generate(random, team, f"{team.name}-{number}") for team in scene.teams]
        checked = scene.check(manifests)
        verdicts |= checked
        for manifest in manifests:
            name = manifest["metadata"]["name"]
            if scene.submit(manifest):
                present[name] = manifest
            if checked[name]["outcome"] == "fits_now":
                scene.expect_admission(checked[name])
        scene.settle()
        print(f"round {number}", flush=True)
        ever_admitted |= (admitted := scene.admitted())
        at_once |= admitted & checked.keys()
        # What can never start would block a StrictFIFO queue for good. Elsewhere it stays, for every chance.
        for name in list(present):
            blocks = verdicts[name]["outcome"] == "never" and ("strict" in name or "sibling" in name)
            stays = verdicts[name]["outcome"] == "never" and not blocks
            if not stays and random.random() < (0.7 if blocks else 0.45):
                scene.remove(present.pop(name))
        eventually(lambda: scene.workloads().keys() <= present.keys(), PATIENCE, 0.4)
    for name in [name for name in present if verdicts[name]["outcome"] != "never"]:
        scene.remove(present.pop(name))
    eventually(lambda: scene.workloads().keys() <= present.keys(), PATIENCE, 0.4)
    scene.settle()
    ever_admitted |= scene.admitted()

    outcomes = Counter(job["outcome"] for job in verdicts.values())
    early = [job for name, job in verdicts.items() if job["outcome"] == "waits" and name in at_once]
    print(dict(outcomes), f"{len(early)} that were to wait started at once", *early, sep="\n")
    assert len(verdicts) >= 200
    assert min(outcomes[outcome] for outcome in ("fits_now", "waits", "never")) >= 25
    assert [
        job for name, job in verdicts.items() if job["outcome"] == "never" and name in ever_admitted
    ] == []
