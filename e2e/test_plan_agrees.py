"""`plan` against the real controller: each generated change is planned, and then applied."""

import copy
import json
import os
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random

import pytest
from click.testing import CliRunner

from e2e.control_plane import KUEUE_NAMESPACE
from e2e.team import GPU, PATIENCE, Team, pod_spec
from kueue_exporter.cli.main import main
from tests.support.cluster import path_of
from tests.support.programs import eventually

SEED, CHANGES = int(os.environ.get("PLAN_SEED", "27")), int(os.environ.get("PLAN_CHANGES", "44"))
SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}
# What Kueue's message holds for a Workload that no free quota would let in.
REFUSED = {
    "never_fits": ("maximum capacity", "unavailable in ClusterQueue", "untolerated taint", "node affinity"),
    "loses_queue": ("doesn't exist", "is inactive", "doesn't match ClusterQueue selector"),
    "stopped": ("is inactive",),
}


def quota(gpus, **limits):
    """`gpus` are by flavor."""
    flavors = [
        {"name": name, "resources": [{"name": GPU, "nominalQuota": amount, **limits}]}
        for name, amount in gpus.items()
    ]
    return [{"coveredResources": [GPU], "flavors": flavors}]


def is_true(item, condition):
    conditions = item.get("status", {}).get("conditions", ())
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def holds_quota(workload):
    return bool(workload.get("status", {}).get("admission"))


def message_of(workload):
    conditions = workload.get("status", {}).get("conditions", ())
    return next((each["message"] for each in conditions if each["type"] == "QuotaReserved"), "")


class Site:
    """Two teams in a cohort and one alone, each with jobs that run and jobs that wait."""

    def __init__(self, scene, random, name):
        self.scene, self.random, self.name = scene, random, name
        self.a, self.b, self.alone = self.teams = [Team(scene.plane, None, f"{name}-{x}") for x in "abc"]
        self.flavor, self.other = f"{name}-main", f"{name}-other"
        self.cohort_field = "cohort" if scene.plane.is_v1beta1 else "cohortName"
        self.specs = {}
        for flavor in (self.flavor, self.other):
            self.make(self.a, "ResourceFlavor", {"nodeLabels": {"pool": flavor}}, flavor)
        self.make(self.a, "Cohort", {"resourceGroups": quota({self.flavor: 2})}, name)
        for team in self.teams:
            spec = {"namespaceSelector": {}, "resourceGroups": quota({self.flavor: random.choice([4, 6, 8])})}
            self.make(team, "ClusterQueue", spec | ({} if team is self.alone else {self.cohort_field: name}))
            self.make(team, "LocalQueue", {"clusterQueue": team.name}, "main")

    def make(self, team, kind, spec, name=None):
        self.specs[team, kind, name] = spec
        team.make(kind, spec, name)

    def submit(self, team, priorities):
        """No two of a site have the same priority, so that no tie is left to chance."""
        for priority in priorities:
            gpus = self.random.choice([1, 2, 2, 3, 4, 4, 7])
            pod = pod_spec(resources={"requests": {GPU: gpus}, "limits": {GPU: gpus}})
            pod |= {"tolerations": [SPOT]} if self.random.random() < 0.3 else {}
            pod_sets = [{"name": "main", "count": 1, "template": {"spec": pod}}]
            spec = {"queueName": "main", "priority": priority, "podSets": pod_sets}
            team.make("Workload", spec, f"{team.name}-{priority}")

    def edit(self, team, kind="ClusterQueue", name=None, **fields):
        spec = copy.deepcopy(self.specs.get((team, kind, name), {})) | fields
        return team.ref(kind, name) | {
            "spec": {key: value for key, value in spec.items() if value is not None}
        }

    def changes(self):
        """By name: the manifests to apply, and the objects to delete."""
        random, a, b, alone = self.random, self.a, self.b, self.alone
        team, flavor = random.choice(self.teams), self.flavor
        parent = "parent" if self.scene.plane.is_v1beta1 else "parentName"
        memory = [{"name": "memory", "nominalQuota": "1Gi"}]
        uncovering = [{"coveredResources": ["memory"], "flavors": [{"name": flavor, "resources": memory}]}]
        elsewhere = {"matchLabels": {"kubernetes.io/metadata.name": "elsewhere"}}

        def gpus(team, amounts, **limits):
            return self.edit(team, resourceGroups=quota(amounts, **limits))

        applied = {
            "raise quota": [gpus(team, {flavor: random.randint(9, 16)})],
            "lower quota": [gpus(alone, {flavor: random.randint(1, 3)})],
            "move quota": [gpus(a, {flavor: 1}, borrowingLimit=2), gpus(b, {flavor: 14})],
            "limit lending": [gpus(a, {flavor: 1}), gpus(b, {flavor: 6}, lendingLimit=0)],
            "add a flavor": [gpus(team, {flavor: 4, self.other: random.randint(3, 8)})],
            "swap the flavor": [gpus(team, {self.other: random.randint(2, 8)})],
            "mistype the flavor": [gpus(team, {f"{flavor}x": 8})],
            "uncover": [self.edit(team, resourceGroups=uncovering)],
            "join the cohort": [self.edit(alone, **{self.cohort_field: self.name})],
            "leave the cohort": [self.edit(a, **{self.cohort_field: None})],
            "grow the cohort": [self.edit(a, "Cohort", self.name, resourceGroups=quota({flavor: 9}))],
            "preempt": [self.edit(team, preemption={"withinClusterQueue": "LowerPriority"})],
            "reclaim": [self.edit(b, preemption={"reclaimWithinCohort": "Any"})],
            "hold": [self.edit(team, stopPolicy="Hold")],
            "drain": [self.edit(a, stopPolicy="HoldAndDrain")],
            "drain a LocalQueue": [self.edit(a, "LocalQueue", "main", stopPolicy="HoldAndDrain")],
            "select others": [self.edit(team, namespaceSelector=elsewhere)],
            "select nobody": [self.edit(team, namespaceSelector=None)],
            "taint": [self.edit(a, "ResourceFlavor", flavor, nodeTaints=[SPOT])],
            "give the cohort a parent": [
                self.edit(a, "Cohort", f"{self.name}-root", resourceGroups=quota({flavor: 6})),
                self.edit(a, "Cohort", self.name, **{parent: f"{self.name}-root"}),
            ],
        }
        deleted = {
            "delete a LocalQueue": team.ref("LocalQueue", "main"),
            "delete a ClusterQueue": team.ref("ClusterQueue"),
            "delete the Cohort": a.ref("Cohort", self.name),
            "delete a flavor in use": a.ref("ResourceFlavor", flavor),
        }
        return {name: (each, []) for name, each in applied.items()} | {
            name: ([], [each]) for name, each in deleted.items()
        }

    def undo(self, manifests):
        """The manifests that put back what these have changed."""
        originals = [team.ref(kind, name) | {"spec": spec} for (team, kind, name), spec in self.specs.items()]
        return [each for each in originals if path_of(each) in map(path_of, manifests)]


class Scene:
    def __init__(self, plane):
        self.plane, self.cluster = plane, plane.cluster
        self._api = f"/apis/{plane.api_version('Workload')}"
        self.workloads, self.evicted = {}, set()
        self.watching = plane.watching(f"{self._api}/workloads", self._note)

    def _note(self, change, item):
        name = item["metadata"]["name"]
        if change == "DELETED":
            self.workloads.pop(name, None)
        elif name.startswith("plan-"):
            self.workloads[name] = item
            if is_true(item, "Evicted"):
                self.evicted.add(name)

    def of(self, site):
        return {
            name: item for name, item in self.workloads.copy().items() if name.startswith(f"{site.name}-")
        }

    def queues(self, site):
        queues = self.cluster.request("GET", f"{self._api}/clusterqueues")["items"]
        return {q["metadata"]["name"]: q for q in queues if q["metadata"]["name"].startswith(f"{site.name}-")}

    def remove(self, item):
        with suppress(AssertionError):
            self.cluster.request("DELETE", path_of(item))

    def settle(self, site):
        """Until the queues' status counts what the Workloads hold, and neither has changed for a moment."""
        looks = []

        def settled():
            workloads = self.of(site)
            # A bare Workload has no controller to give its quota back once it is evicted.
            for name in self.evicted & workloads.keys():
                self.remove(workloads[name])
            statuses = [queue.get("status", {}) for queue in self.queues(site).values()]
            looks.append(({name: each.get("status") for name, each in workloads.items()}, statuses))
            held = sum(map(holds_quota, workloads.values()))
            assert all(statuses), "Kueue has yet to see a ClusterQueue"
            assert sum(status.get("reservingWorkloads", 0) for status in statuses) == held, statuses
            return looks[-4:] == [looks[-1]] * 4

        eventually(settled, PATIENCE, 0.1)

    def plan(self, manifests, deleted):
        flags = [f"--kubeconfig={self.cluster.kubeconfig}", f"--kueue-namespace={KUEUE_NAMESPACE}", "-ojson"]
        for each in deleted:
            names = each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]
            flags.append(f"--delete={'/'.join(filter(None, names))}")
        arguments = ["plan", *["-"] * bool(manifests), *flags]
        result = CliRunner().invoke(main, arguments, json.dumps(manifests), catch_exceptions=False)
        assert result.exit_code in (0, 4), result.stderr
        return json.loads(result.stdout)

    def apply(self, manifests, deleted):
        for each in manifests:
            if self.cluster.session.get(self.cluster.url + path_of(each)).ok:
                patch = [{"op": "add", "path": "/spec", "value": each["spec"]}]
                self.cluster.request("PATCH", path_of(each), patch, "application/json-patch+json")
            else:
                self.cluster.create(each)
        for each in deleted:
            self.cluster.request("DELETE", path_of(each))

    def disagreement(self, site, manifests, deleted, tally):
        """Plans the change and applies it. Empty if what happens is what was said."""
        plan, before, evicted = self.plan(manifests, deleted), self.of(site), self.evicted.copy()
        inactive = {name for name, queue in self.queues(site).items() if not is_true(queue, "Active")}
        said = {effect: set() for effect in ("starts", "evicted", "can_fit", *REFUSED)}
        for job in plan["jobs"]:
            said[job["effect"]].add(job["name"])
        tally.update(job["effect"] for job in plan["jobs"])
        # A queue without a selector or without quota stays Active.
        closed, opened = (
            {
                each["subject"]["name"]
                for each in plan[field]
                if each["subject"]["kind"] == "ClusterQueue" and "namespaceSelector" not in each["summary"]
            }
            for field in ("incidents", "resolved")
        )
        self.apply(manifests, deleted)
        if any("only once another job ends" in each for each in plan["unchecked"]):
            self.settle(site)
            site.b.patch("ClusterQueue", spec={"fairSharing": {"weight": 2 + tally.total()}})

        def agrees():
            self.settle(site)
            after = self.of(site)
            started = {n for n, item in after.items() if holds_quota(item) and not holds_quota(before[n])}
            assert (started, self.evicted - evicted) == (said["starts"], said["evicted"])
            found = {name for name, queue in self.queues(site).items() if not is_true(queue, "Active")}
            assert found == (inactive - opened) | closed
            for name, item in after.items():
                now, then = (
                    any(words in message_of(each) for listed in REFUSED.values() for words in listed)
                    and "insufficient unused" not in message_of(each)
                    for each in (item, before[name])
                )
                effect = next((effect for effect, names in said.items() if name in names), None)
                if effect in REFUSED and not then:
                    # Kueue may leave its old message on a Workload whose queue has stopped or gone.
                    assert now or effect != "never_fits", (name, effect, message_of(item))
                elif effect is None and not then:
                    assert not now, (name, "was not said to be stranded", message_of(item))
                elif effect == "can_fit":
                    assert not now, (name, effect, message_of(item))
            return True

        try:
            eventually(agrees, 8, 0.1)
        except AssertionError as error:
            return [f"{error}\n{json.dumps([manifests, deleted, plan['jobs']])}"]
        return []


@pytest.fixture
def scene(plane):
    scene = Scene(plane)
    with scene.watching:
        yield scene


def test_what_happens_is_what_plan_said(scene):
    random, tally, kinds, disagreements = Random(SEED), Counter(), Counter(), []
    for number in count():
        site = Site(scene, random, f"plan-{number}")
        priorities = random.sample(range(1, 100), 18)
        # The first team comes first, and borrows.
        for teams in ([site.a], [site.b, site.alone]):
            for team in teams:
                site.submit(team, [priorities.pop() for _ in range(6)])
            eventually(lambda: len(scene.of(site)) == 18 - len(priorities), PATIENCE, 0.05)  # noqa: B023
            scene.settle(site)
        changes = site.changes()
        kind = list(changes)[number % len(changes)]
        manifests, deleted = changes[kind]
        steps = {kind: (manifests, deleted)} | (
            {f"undo {kind}": (site.undo(manifests), [])} if manifests else {}
        )
        for name, step in steps.items():
            disagreements += [f"{name}: {each}" for each in scene.disagreement(site, *step, tally)]
            kinds[name] += 1
        for item in scene.of(site).values():
            scene.remove(item)
        if kinds.total() >= CHANGES:
            break

    print(f"{kinds.total()} changes of {len(kinds)} kinds", dict(tally), *disagreements, sep="\n")
    assert not disagreements
    assert kinds.total() >= 30
    assert len(tally) == 6, "every effect must have been put to the test"
