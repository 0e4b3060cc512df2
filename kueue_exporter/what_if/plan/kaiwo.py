"""What Kaiwo would make and delete for a KaiwoQueueConfig."""

from collections.abc import Iterator
from dataclasses import replace

from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.kube.strict import Invalid
from kueue_exporter.model.findings import Subject
from kueue_exporter.schedulers.kaiwo.config import Config, Kind, Status
from kueue_exporter.schedulers.kaiwo.problems import RECONCILED_NAME
from kueue_exporter.schedulers.kueue.api import GROUP
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.state.snapshot import Snapshot
from kueue_exporter.what_if.plan.change import (
    CLUSTER_QUEUE,
    FLAVOR,
    KAIWO_CONFIG,
    LOCAL_QUEUE,
    TOPOLOGY,
    Change,
    key_of,
    named,
    objects_of,
    record_of,
    records_in,
)
from kueue_exporter.what_if.plan.model import Mistake
from kueue_exporter.what_if.queue_manifests import QueueManifests, valid_queue_object

CONFIG = named(KAIWO_CONFIG, RECONCILED_NAME)
_PRUNED = (CLUSTER_QUEUE, FLAVOR, TOPOLOGY)
_WORKER = "kaiwo/worker"
# Some releases give it to every flavor that names none.
_DEFAULT_TOPOLOGY = "default-topology"


def reconcile(change: Change, spec: JsonObject, today: Snapshot) -> None:
    """Adds to a change that applies the config with this spec."""
    assert today.kaiwo
    config: Config = change.applied[CONFIG]
    served = today.kaiwo.of_kind[Kind.TOPOLOGY].served
    valid: list[JsonObject] = []
    failed = False
    for item in _objects(spec, with_topologies=not served or "v1alpha1" in served):
        try:
            valid += filter(None, [valid_queue_object(item)])
        except Invalid as problem:
            failed = True
            summary = f"Kueue would refuse its {item['kind']} {item['metadata']['name']}: {problem}."
            change.mistakes.append(Mistake(CONFIG, summary, "Correct it: Kaiwo would only say FAILED."))
    for subject, record in records_in(QueueManifests(valid)).items():
        failed |= not _make(change, subject, record, today)
    _prune(change, config, today)
    classes = today.kaiwo.of_kind[Kind.WORKLOAD_PRIORITY_CLASS]
    for _, name in sorted(set(classes.names()) - config.expected[Kind.WORKLOAD_PRIORITY_CLASS]):
        summary = f"Kaiwo would delete it, since {CONFIG} does not list it. New jobs that name it would wait."
        change.mistakes.append(Mistake(named(classes.resource.kind, name), summary, "List it there."))
    change.whole.update(_PRUNED)
    change.applied[CONFIG] = replace(config, status=Status.FAILED if failed else Status.READY)


def delete_children(change: Change, config: Config, today: Snapshot) -> None:
    """For a change that deletes the config."""
    for kind in (*_PRUNED, LOCAL_QUEUE):
        for namespace, name in config.expected[Kind(kind)]:
            if record_of(today, subject := Subject(kind, namespace or None, name)) is not None:
                _delete(change, subject, f"{CONFIG} owns it")
    summary = "Kaiwo would make a new one from the nodes, with queues that this plan does not show."
    change.mistakes.append(Mistake(CONFIG, summary, "Edit it instead."))


def unlisted(change: Change, config: Config) -> Iterator[Mistake]:
    """Kueue's own objects among the manifests, in a cluster where Kaiwo rules."""
    for subject in change.applied:
        if subject.kind in _PRUNED and key_of(subject) not in config.expected[Kind(subject.kind)]:
            yield Mistake(
                subject, f"Kaiwo would delete it, since {CONFIG} does not list it.", "List it there."
            )


def _make(change: Change, subject: Subject, record: object, today: Snapshot) -> bool:
    """False if Kaiwo would fail to."""
    assert today.kaiwo
    old = record_of(today, subject)
    if subject.kind == LOCAL_QUEUE:
        namespaces, name = today.kaiwo.namespaces, subject.namespace or ""
        found = namespaces.get(name)
        if (found and found.terminating) or (namespaces.lacks(name) and name not in change.namespaces):
            return False
        if old:
            return True  # Its ClusterQueue is never corrected.
    elif subject.kind == TOPOLOGY and old not in (None, record):
        return False
    elif isinstance(record, Flavor) and old:
        if _is_made_of(old, record):
            return True
        if old.topology:
            change.deleted.add(subject)
    change.applied[subject], change.reasons[subject] = record, f"{CONFIG} lists it"
    return True


def _is_made_of(old: Flavor, new: Flavor) -> bool:
    """By this release of Kaiwo or by an older one."""
    labels = [{**dict(each.placement.selector), _WORKER: "true"} for each in (old, new)]
    topology = old.topology in (new.topology, new.topology or _DEFAULT_TOPOLOGY)
    return labels[0] == labels[1] and topology and not (old.taints or old.placement.tolerations)


def _prune(change: Change, config: Config, today: Snapshot) -> None:
    for kind in _PRUNED:
        for key in dict(objects_of(today, kind).items()).keys() - config.expected[Kind(kind)]:
            _delete(change, named(kind, key[1]), f"{CONFIG} does not list it")
    wanted, old = config.expected[Kind.LOCAL_QUEUE], record_of(today, CONFIG)
    with_namespaces = {name for _, name in wanted}
    for key, local in today.kueue.local_queues.items():
        subject, owner = Subject(LOCAL_QUEUE, *key), named(CLUSTER_QUEUE, local.name)
        if local.name in with_namespaces and key not in wanted:
            _delete(change, subject, f"{CONFIG} does not list its namespace")
        elif owner in change.deleted and old and key in old.expected[Kind.LOCAL_QUEUE]:
            _delete(change, subject, f"{owner} owns it")


def _delete(change: Change, subject: Subject, reason: str) -> None:
    change.applied.pop(subject, None)
    change.deleted.add(subject)
    change.reasons[subject] = reason


def _objects(spec: JsonObject, with_topologies: bool) -> Iterator[JsonObject]:
    def made(kind: str, name: object, spec: JsonObject, **metadata: str) -> JsonObject:
        metadata_of = {"name": name, **metadata}
        return {"apiVersion": f"{GROUP}/v1beta1", "kind": kind, "metadata": metadata_of, "spec": spec}

    for entry in spec.get("topologies") or () if with_topologies else ():
        yield made(TOPOLOGY, (entry.get("metadata") or {}).get("name", ""), entry["spec"])
    for entry in spec.get("resourceFlavors") or ():
        labels, topology = entry.get("nodeLabels") or {}, entry.get("topologyName")
        # Its taints and tolerations are dropped.
        flavor = {"nodeLabels": labels if topology else labels | {_WORKER: "true"}}
        yield made(
            FLAVOR,
            entry["name"],
            flavor | ({"topologyName": topology} if topology and with_topologies else {}),
        )
    for entry in spec.get("clusterQueues") or ():
        name, queue = entry["name"], entry.get("spec") or {}
        groups = list(map(_in_order, queue.get("resourceGroups") or ()))
        yield made(CLUSTER_QUEUE, name, queue | {"resourceGroups": groups})
        for namespace in filter(None, entry.get("namespaces") or ()):
            yield made(LOCAL_QUEUE, name, {"clusterQueue": name}, namespace=namespace)


def _in_order(group: JsonObject) -> JsonObject:
    """Kaiwo sorts each flavor's quotas as coveredResources has them, and drops the others."""

    def quotas(flavor: JsonObject) -> list[JsonObject]:
        by_name = {quota["name"]: quota for quota in flavor["resources"]}
        return [by_name[name] for name in group["coveredResources"] if name in by_name]

    return group | {"flavors": [flavor | {"resources": quotas(flavor)} for flavor in group["flavors"]]}
