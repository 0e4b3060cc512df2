"""`explain NAME` reads a part of the cluster, and answers as if it had read all of it."""

import json
import os
import time
from collections import Counter, defaultdict
from random import Random
from types import SimpleNamespace

import pytest

from kueue_exporter.base.times import parse_time
from kueue_exporter.cli import from_cluster
from kueue_exporter.kube.failures import RequestFailed
from kueue_exporter.kube.informer import part_reader
from kueue_exporter.kube.informer.list_once import list_once
from kueue_exporter.kube.informer.memory import key_of
from kueue_exporter.model.settings import Settings
from kueue_exporter.one_job.cohort_watch import CohortWatch
from kueue_exporter.present.incidents import incidents_about, worst_incidents
from kueue_exporter.present.lookup import look_up, why_none
from kueue_exporter.present.queries import AmbiguousName, Target
from kueue_exporter.present.rows import full_row
from tests.cli.test_names import STATE
from tests.engine import test_idle_gpus as idle
from tests.schedulers.kueue.test_blocked_admission import NEXT
from tests.support import crds
from tests.support.kueue import SHORT, T0, condition, owned_by, pending, workload
from tests.support.pods import batch_job
from tests.support.programs import DATA
from tests.support.replay import events, load_json, snapshot
from tests.support.waiting import finished, running, team, waiting


class Lists:
    """Stands in for the client: a real server could not be given the recorded UIDs and times."""

    def __init__(self, objects, refuse=lambda plural, namespace: None):
        self.sent, self._refuse = Counter(), refuse
        self._objects, self._groups = defaultdict(list), defaultdict(lambda: defaultdict(set))
        self._groups[crds.KUEUE]["v1beta2"].add("workloads")
        self._described = {}
        for item in sorted(objects, key=key_of):
            group, _, version = item["apiVersion"].rpartition("/")
            self._groups[group][version].add(plural := crds.plural(item["kind"]))
            self._described[plural] = {"kind": item["kind"], "namespaced": bool(key_of(item)[0])}
            self._objects[group, plural].append((item, json.dumps(item)))

    async def get(self, path, query, *_):
        match path.split("/")[1:]:
            case ["apis", group]:
                return json.dumps({"versions": [{"version": each} for each in self._groups[group]]}).encode()
            case ["apis", group, version] | ["api" as group, version]:
                served = self._groups["" if group == "api" else group][version]
                return json.dumps(
                    {"resources": [{"name": n, **self._described.get(n, {})} for n in served]}
                ).encode()
            case ["apis", group, _, *within, plural] | ["api" as group, _, *within, plural]:
                return self._list("" if group == "api" else group, plural, "".join(within[1:]), query)

    def _list(self, group, plural, namespace, query):
        if status := self._refuse(plural, namespace):
            raise RequestFailed.from_status(status, "refused")
        found = [
            text
            for item, text in self._objects[group, plural]
            if namespace in ("", key_of(item)[0]) and selected(item, query)
        ]
        first = int(query.get("continue", 0))
        page = found[first : (last := first + int(query["limit"]))]
        self.sent[plural] += len(page)
        metadata = json.dumps({"continue": str(last) if last < len(found) else ""})
        return f'{{"metadata":{metadata},"items":[{",".join(page)}]}}'.encode()


def selected(item, query):
    field, _, name = query.get("fieldSelector", "").partition("=")
    if field == "metadata.name" and name != item["metadata"]["name"]:
        return False
    labels = item["metadata"].get("labels", {})
    wanted = (each.partition("=") for each in query.get("labelSelector", "").split(",") if each)
    return all(key in labels and value in ("", labels[key]) for key, _, value in wanted)


def answer(evaluator, target, namespace, with_incidents):
    result = evaluator.result()
    jobs, unqueued = look_up(result, target, namespace)
    rows = [full_row(result, job, with_holders=True) for job in jobs]
    incidents = worst_incidents(incidents_about(result, jobs), None).worst if with_incidents else None
    return rows, unqueued, incidents, None if jobs or unqueued else why_none(result, target, namespace)


def settings_for(target):
    return Settings(every_job=not target.job_kind and target.owner_kind != "pod")


async def compare(server, names):
    """Each name is asked for with and without incidents, in turn."""
    wholes = {}
    for index, (namespace, name) in enumerate(names):
        target, with_incidents = Target.parse(name), index % 2 == 0
        settings, kind = settings_for(target), target.job_kind
        if (settings, kind) not in wholes:
            wholes[settings, kind] = await from_cluster.read_cluster(server, settings, namespace, kind, None)
        question = from_cluster.Question(target, with_incidents)
        part = await from_cluster.read_cluster(server, settings, namespace, kind, question)
        asked = target, namespace, with_incidents
        assert answer(part, *asked) == answer(wholes[settings, kind], *asked), asked


def names_in(objects):
    for item in objects:
        namespace, name = key_of(item)
        if item["kind"] in ("Workload", "PodGroup", "Job", "Pod"):
            yield from ((namespace, name), (namespace, f"{item['kind'].lower()}/{name}"))
            for owner in item["metadata"].get("ownerReferences", ())[:1]:
                yield namespace, f"{owner['kind'].lower()}/{owner['name']}"


def some_names_in(objects, count):
    """EVERY_NAME=1 asks for each of them both ways, which takes minutes."""
    names = list(dict.fromkeys(names_in(objects)))
    if os.environ.get("EVERY_NAME"):
        return [name for name in names[:: len(names) // 400 + 1] for _ in range(2)]
    return Random(0).sample(names, min(count, len(names)))


def at_moment(recording, seconds):
    state = {}
    for event in events(f"{recording}/events.jsonl.gz"):
        if event["t"] <= seconds:
            state[key := (event["object"]["kind"], *key_of(event["object"]))] = event["object"]
            if event["type"] == "DELETED":
                del state[key]
    return list(state.values())


def recorded(name):
    if name == "busy-v0.19.2":
        return at_moment(name, 120)
    if name.startswith("kai/"):
        return at_moment("kai", load_json("recordings/kai/truth.json")["moments"][name[4:]]["t"])
    return snapshot(name)


@pytest.fixture(autouse=True)
def every_namespace_is_large(monkeypatch):
    """Or the sample of a namespace would bring in what a plan forgot."""
    monkeypatch.setattr(part_reader, "_SAMPLE", 1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stopped, so that two answers can be compared."""
    clock = SimpleNamespace(now=T0)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


def soon_after(objects):
    times = (parse_time(item["metadata"].get("creationTimestamp", "")) or 0 for item in objects)
    return max(times) + 1200


RECORDINGS = ["kueue-v0.12.3", "kueue-v0.19.2", "ground-v0.12.3", "ground-v0.19.2", "traps-v0.19.2"]


@pytest.mark.parametrize("recording", [*RECORDINGS, "busy-v0.19.2", "kai/faults"])
async def test_the_answer_is_that_of_the_whole_recording(recording, clock):
    objects = recorded(recording)
    clock.now = soon_after(objects)
    await compare(Lists(objects), some_names_in(objects, 20))


async def test_the_answer_is_that_of_the_whole_case(clock):
    # Those for `check` hold manifests.
    others = {*DATA.glob("cases/*check/*"), *DATA.glob("cases/*/index.json")}
    for path in sorted({*DATA.glob("cases/*/*.json")} - others):
        objects = json.loads(path.read_text())["items"]
        clock.now = soon_after(objects)
        await compare(Lists(objects), some_names_in(objects, 2))


async def test_higher_owners_missing_names_and_all_namespaces(monkeypatch):
    monkeypatch.setattr(part_reader, "_SAMPLE", 100)
    names = ["train", "pod/train-x7k2p", "cronjob/nightly", "serve", "unlabelled", "no", "job/a,b=c"]
    await compare(Lists(STATE), [(namespace, name) for name in names for namespace in ("ml", None)])


@pytest.mark.parametrize("in_use", [[], [running("holder", "b", 4)]])
async def test_admission_that_is_blocked_from_another_cohort_is_seen(in_use):
    slow = running("slow", "a", 1, -90, condition("PodsReady", False, "WaitForStart"))
    objects = [*team("a", 4), *team("b", 4), slow, NEXT, *in_use, waiting("job", "b", 1)]
    await compare(Lists(objects), [("b", "job")] * 2)


async def test_the_watch_of_a_cohort_promises_no_start_that_another_cohort_may_block():
    slow = running("slow", "a", 1, -90, condition("PodsReady", False, "WaitForStart"))
    objects = [*team("a", 4), *team("b", 4), *finished("b", 600), slow, NEXT, waiting("job", "b", 1)]
    watch = CohortWatch(Settings(), "b", "b")
    await list_once(Lists(objects), watch.stores)
    assert watch.row("job").start is None


async def test_a_job_does_not_hide_another_owner_of_its_name(monkeypatch):
    monkeypatch.setattr(part_reader, "_SAMPLE", 100)
    labelled = {"labels": {"kueue.x-k8s.io/job-uid": "uid-twice"}, **owned_by("twice")}
    server = Lists([*STATE, batch_job("twice"), workload("job-twice-2", metadata=labelled)])
    with pytest.raises(AmbiguousName, match="job/twice, jobset/twice"):
        await from_cluster.read_cluster(
            server, Settings(), "ml", None, from_cluster.Question(Target.parse("twice"), False)
        )


def two_cohorts():
    return [
        *team("a", 4, cohortName="ours"),
        *team("b", 4, cohortName="ours"),
        *team("far", 4, cohortName="theirs"),
        *finished("a", 600, count=4),
        *finished("far", 600),
        running("borrower", "b", 8),
        waiting("w", "a", 4, -10, pending(SHORT), metadata=owned_by("train")),
    ]


async def rows_for(server, name="w"):
    target = Target.parse(name)
    evaluator = await from_cluster.read_cluster(
        server, Settings(), "a", None, from_cluster.Question(target, False)
    )
    return answer(evaluator, target, "a", False)[0]


async def test_a_pending_job_costs_the_workloads_of_its_cohort_and_no_others():
    [row] = await rows_for(server := Lists(two_cohorts()))
    assert (row.position, [each.name for each in row.holders], bool(row.start)) == (1, ["borrower"], True)
    assert server.sent["workloads"] == 1 + 6


async def test_a_holder_whose_local_queue_was_deleted_is_found():
    objects = [item for item in two_cohorts() if (item["kind"], key_of(item)[0]) != ("LocalQueue", "b")]
    next(item for item in objects if key_of(item) == ("", "b"))["status"]["reservingWorkloads"] = 1
    [row] = await rows_for(Lists(objects))
    assert [each.name for each in row.holders] == ["borrower"]


@pytest.mark.parametrize("status", [403, 400])
@pytest.mark.parametrize("refused", ["localqueues", "clusterqueues"])
async def test_a_part_that_cannot_be_read_is_not_taken_for_empty(refused, status):
    server = Lists(two_cohorts(), lambda plural, namespace: plural == refused and namespace != "a" and status)
    await compare(server, [("a", "w"), ("a", "train")])


async def test_a_cohort_that_may_not_be_read_gives_no_queue_position():
    server = Lists(
        two_cohorts(), lambda plural, namespace: plural == "workloads" and namespace != "a" and 403
    )
    [row] = await rows_for(server)
    assert (row.position, row.start) == (None, None)


@pytest.mark.parametrize(
    ("namespace", "name", "words"),
    [("ml", "job-train", "1 job waits for what it holds: vision/next"), ("vision", "next", idle.STARTS)],
)
async def test_idle_gpus_are_joined_across_namespaces(namespace, name, words, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: idle.NOW)
    server, target = Lists([*idle.holder(), *idle.two_queues(), idle.waiter()]), Target.parse(name)
    question = from_cluster.Question(target, with_incidents=False)
    part = await from_cluster.read_cluster(
        server, settings_for(target), namespace, None, question, idle.readings(idle.IDLE)
    )
    [row] = answer(part, target, namespace, False)[0]
    assert words in row.summary
