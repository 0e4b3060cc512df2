"""A change to the queues, and the Snapshot as it would be afterwards."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kueue_exporter.kube.informer.objects import AnyObjects, Health, Key, Objects
from kueue_exporter.kube.namespaces import Namespace
from kueue_exporter.model.codes import HOLDING_QUOTA
from kueue_exporter.model.findings import Subject
from kueue_exporter.schedulers.kaiwo.config import Kind
from kueue_exporter.schedulers.kueue.queues.records import Activity, ClusterQueue
from kueue_exporter.schedulers.kueue.sources import KueueObjects
from kueue_exporter.state.snapshot import Snapshot
from kueue_exporter.what_if.plan.model import Mistake
from kueue_exporter.what_if.queue_manifests import QueueManifests
from kueue_exporter.what_if.queue_status import with_queue_status

CLUSTER_QUEUE, LOCAL_QUEUE, COHORT = "ClusterQueue", "LocalQueue", "Cohort"
FLAVOR, TOPOLOGY, CHECK = "ResourceFlavor", "Topology", "AdmissionCheck"
KAI_QUEUE, KAIWO_CONFIG = "Queue", "KaiwoQueueConfig"
# With their fields of KueueObjects.
KUEUE_KINDS = {
    COHORT: "cohorts",
    CLUSTER_QUEUE: "cluster_queues",
    LOCAL_QUEUE: "local_queues",
    FLAVOR: "flavors",
    TOPOLOGY: "topologies",
    CHECK: "checks",
}
KINDS = (KAIWO_CONFIG, *KUEUE_KINDS, KAI_QUEUE)
_TERMINATING = Activity(False, "Terminating", "Can't admit new workloads; clusterQueue is terminating")


@dataclass
class Change:
    # The record of each. One that is also deleted is made anew.
    applied: dict[Subject, Any] = field(default_factory=dict)
    deleted: set[Subject] = field(default_factory=set)
    # For the objects that no manifest names.
    reasons: dict[Subject, str] = field(default_factory=dict)
    # The kinds of which nothing would exist but what it applies.
    whole: set[str] = field(default_factory=set)
    # The labels of the Namespaces among the manifests.
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)
    # By namespace, the resources to which a LimitRange gives a default request.
    defaulted: dict[str, set[str]] = field(default_factory=dict)
    # Those that show only in the manifests, and not in the objects that come of them.
    mistakes: list[Mistake] = field(default_factory=list)
    # The other kinds among the manifests.
    passed_over: set[str] = field(default_factory=set)


def records_in(manifests: QueueManifests) -> dict[Subject, Any]:
    fields = KUEUE_KINDS | {KAI_QUEUE: "kai_queues", KAIWO_CONFIG: "kaiwo_configs"}
    return {
        Subject(kind, namespace or None, name): record
        for kind in KINDS
        for (namespace, name), record in getattr(manifests, fields[kind]).items()
    }


def named(kind: str, name: str) -> Subject:
    return Subject(kind, None, name)


def key_of(subject: Subject) -> Key:
    return subject.namespace or "", subject.name


def objects_of(snapshot: Snapshot, kind: str) -> AnyObjects:
    assert snapshot.kai
    assert snapshot.kaiwo
    others: dict[str, AnyObjects] = {KAI_QUEUE: snapshot.kai.queues, KAIWO_CONFIG: snapshot.kaiwo.configs}
    return others[kind] if kind in others else getattr(snapshot.kueue, KUEUE_KINDS[kind])


def record_of(snapshot: Snapshot, subject: Subject) -> Any:
    return objects_of(snapshot, subject.kind).get(subject.name, subject.namespace or "")


class ChangedSnapshot:
    """Its Workloads are still those of today."""

    def __init__(self, before: Snapshot, change: Change, now: float) -> None:
        self._before, self._change, self._now = before, change, int(now)
        self._records: dict[str, dict[Key, Any]] = {k: dict(objects_of(before, k).items()) for k in KINDS}
        # What others refer to, where no object of its kind can be seen. It is taken to exist.
        self.assumed: set[Subject] = set()
        # What is deleted, and stays for as long as these others use it.
        self.kept: dict[Subject, list[Subject]] = {}
        self._terminating: dict[Key, ClusterQueue] = {}
        # What is referred to today.
        self.in_use = set(self._users())
        for subject, record in change.applied.items():
            self._records[subject.kind][key_of(subject)] = self._as_stored(subject, record)
        # A flavor that stays keeps its Topology.
        for subject in sorted(change.deleted - change.applied.keys(), key=lambda s: KINDS.index(s.kind)):
            self._delete(subject)
        self._assume()
        self.snapshot = self._snapshot()

    def _as_stored(self, subject: Subject, record: Any) -> Any:
        old = record_of(self._before, subject)
        if subject.kind == COHORT:
            return replace(record, edited=self._now)
        if subject.kind == CLUSTER_QUEUE and old:
            status = ("activity", "reservations", "reserving", "pending", "fair_sharing")
            return replace(record, edited=self._now, **{name: getattr(old, name) for name in status})
        return record

    def _delete(self, subject: Subject) -> None:
        records, key = self._records[subject.kind], key_of(subject)
        if subject.kind == CLUSTER_QUEUE and (holders := records[key].reserving or self._holders[key[1]]):
            records[key] = replace(records[key], activity=_TERMINATING, reserving=holders)
            self._terminating[key] = records[key]
        elif subject.kind in (FLAVOR, CHECK, TOPOLOGY) and (users := self._users().get(subject)):
            self.kept[subject] = users
        else:
            del records[key]

    @cached_property
    def _holders(self) -> Counter[str]:
        jobs = self._before.kueue.workloads.records()
        return Counter(job.cluster_queue for job in jobs if job.diagnosis.phase in HOLDING_QUOTA)

    def _users(self) -> dict[Subject, list[Subject]]:
        users = defaultdict(list)
        for user, used in dict.fromkeys(_references(self._records)):
            users[used].append(user)
        return users

    def _assume(self) -> None:
        queues = self._before.kueue.cluster_queues.records()
        refusals = " ".join(queue.activity.message for queue in queues if queue.fault)
        said_to_lack = set(re.findall(r"[a-z0-9][-.a-z0-9]*(?<!\.)", refusals))
        for used in self._users():
            known = objects_of(self._before, used.kind).listed or used.kind in self._change.whole
            known = known or used.name in said_to_lack
            if not known and key_of(used) not in self._records[used.kind]:
                self.assumed.add(used)

    def _objects(self, kind: str) -> AnyObjects:
        objects = Objects(objects_of(self._before, kind), self._records[kind])
        if not objects.listed and (self._records[kind] or kind in self._change.whole):
            objects.health = {"": Health(installed=True, listed=True, up=True)}
        objects.unreadable = {
            key: why for key, why in objects.unreadable.items() if key not in self._records[kind]
        } | {key_of(each): "it cannot be seen" for each in self.assumed if each.kind == kind}
        return objects

    def _snapshot(self) -> Snapshot:
        before = self._before
        assert before.kai
        assert before.kaiwo
        changed: dict[str, Any] = {name: self._objects(kind) for kind, name in KUEUE_KINDS.items()}
        labels = before.kueue.namespace_labels.with_records(
            {("", name): labels for name, labels in self._change.namespaces.items()}
        )
        # What is not assumed of an unseen kind was missing, as far as a queue's status goes.
        seen: dict[str, Any] = {
            KUEUE_KINDS[kind]: Objects(changed[KUEUE_KINDS[kind]], {})
            for kind in (FLAVOR, CHECK, TOPOLOGY)
            if not objects_of(before, kind).listed
        }
        kueue = replace(before.kueue, namespace_labels=labels, **changed)
        was = replace(
            before.kueue, cluster_queues=before.kueue.cluster_queues.with_records(self._terminating)
        )
        kueue = with_queue_status(kueue, replace(was, **seen), self._now)
        made = {("", name): Namespace(name, each, False) for name, each in self._change.namespaces.items()}
        kaiwo = replace(before.kaiwo, namespaces=before.kaiwo.namespaces.with_records(made))
        return replace(
            before,
            kueue=kueue,
            kai=replace(before.kai, queues=self._objects(KAI_QUEUE)),
            kaiwo=replace(kaiwo, configs=self._objects(KAIWO_CONFIG), of_kind=self._of_kaiwo(kueue)),
        )

    def _of_kaiwo(self, kueue: KueueObjects) -> Mapping[Kind, AnyObjects]:
        """What Kaiwo lists is there once it has reconciled. Levels cannot change, so Topologies stay."""
        assert self._before.kaiwo
        of_kind = dict(self._before.kaiwo.of_kind)
        for kind in (Kind.CLUSTER_QUEUE, Kind.LOCAL_QUEUE, Kind.RESOURCE_FLAVOR):
            if of_kind[kind].listed:
                of_kind[kind] = getattr(kueue, KUEUE_KINDS[kind])
        for config in (each for s, each in self._change.applied.items() if s.kind == KAIWO_CONFIG):
            classes, topologies = of_kind[Kind.WORKLOAD_PRIORITY_CLASS], of_kind[Kind.TOPOLOGY]
            of_kind[Kind.WORKLOAD_PRIORITY_CLASS] = classes.with_records(
                dict.fromkeys(config.expected[Kind.WORKLOAD_PRIORITY_CLASS], True)
            )
            of_kind[Kind.TOPOLOGY] = topologies.with_records(
                {
                    ("", name): spec
                    for name, spec in config.topologies.items()
                    if kueue.topologies.get(name) and not topologies.get(name)
                }
            )
        return of_kind


def _references(records: Mapping[str, Mapping[Key, Any]]) -> Iterator[tuple[Subject, Subject]]:
    """Each object with one that it needs."""
    for queue in records[CLUSTER_QUEUE].values():
        user = named(CLUSTER_QUEUE, queue.name)
        yield from ((user, named(FLAVOR, quota.flavor)) for quota in queue.quotas)
        yield from ((user, named(CHECK, rule.name)) for rule in queue.admission_checks)
    for local in records[LOCAL_QUEUE].values():
        yield Subject(LOCAL_QUEUE, local.namespace, local.name), named(CLUSTER_QUEUE, local.cluster_queue)
    for flavor in records[FLAVOR].values():
        if flavor.topology:
            yield named(FLAVOR, flavor.name), named(TOPOLOGY, flavor.topology)
    for child in records[KAI_QUEUE].values():
        if child.parent:
            yield named(KAI_QUEUE, child.name), named(KAI_QUEUE, child.parent)
