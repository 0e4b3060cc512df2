"""The queue objects in files, folders or standard input, as the API server would store them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import MAX_NAME_LENGTH, check_namespace, printable, shorten, some_of
from kueue_exporter.kube.files.manifests import name_of_file, read_exactly
from kueue_exporter.kube.informer.memory import JsonObject, Kind, key_of, kind_of
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.strict import Invalid, as_applied
from kueue_exporter.schedulers.kai.queues import KaiQueue, Queue, read_queue
from kueue_exporter.schedulers.kaiwo.api import QueueConfig
from kueue_exporter.schedulers.kaiwo.config import Config, read_config
from kueue_exporter.schedulers.kueue import api
from kueue_exporter.schedulers.kueue.queues import records
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, ResourceFlavor, read_flavor
from kueue_exporter.what_if.queue_schemas import SCHEMAS

W = TypeVar("W", bound=Object)
R = TypeVar("R")
# More would bury the first.
_MOST_ERRORS = 5
_QUANTITIES = ("nominalQuota", "borrowingLimit", "lendingLimit", "weight")


@dataclass(frozen=True)
class QueueManifests:
    """The records are named as in KueueObjects. They have no status: see `with_queue_status`."""

    # Valid, with their defaults, and each once.
    objects: list[JsonObject]
    # Of other kinds, such as Namespaces, as they were written.
    others: list[JsonObject] = field(default_factory=list)
    # One line each, for standard error.
    notes: list[str] = field(default_factory=list)
    # Where each of `objects` is, by its kind's name and its key.
    files: dict[tuple[str, Key], str] = field(default_factory=dict)

    @property
    def cluster_queues(self) -> dict[Key, records.ClusterQueue]:
        return self._records("ClusterQueue", api.ClusterQueue, records.read_cluster_queue)

    @property
    def local_queues(self) -> dict[Key, records.LocalQueue]:
        return self._records("LocalQueue", api.LocalQueue, records.read_local_queue)

    @property
    def cohorts(self) -> dict[Key, records.Cohort]:
        return self._records("Cohort", api.Cohort, records.read_cohort)

    @property
    def checks(self) -> dict[Key, records.AdmissionCheck]:
        return self._records("AdmissionCheck", api.AdmissionCheck, records.read_admission_check)

    @property
    def flavors(self) -> dict[Key, Flavor]:
        return self._records("ResourceFlavor", ResourceFlavor, read_flavor)

    @property
    def topologies(self) -> dict[Key, tuple[str, ...]]:
        return self._records("Topology", api.Topology, lambda t: tuple(x.node_label for x in t.spec.levels))

    @property
    def priority_classes(self) -> dict[Key, bool]:
        return self._records("WorkloadPriorityClass", Object, lambda _: True)

    @property
    def kaiwo_configs(self) -> dict[Key, Config]:
        return self._records("KaiwoQueueConfig", QueueConfig, read_config)

    @property
    def kai_queues(self) -> dict[Key, KaiQueue]:
        return self._records("Queue", Queue, read_queue)

    def _records(self, kind: str, wire: type[W], read: Callable[[W], R]) -> dict[Key, R]:
        return {
            key_of(each): read(msgspec.convert(each, wire)) for each in self.objects if each["kind"] == kind
        }


def read_queue_manifests(paths: Sequence[str], namespace: str = "default") -> QueueManifests:
    """`namespace` is for a LocalQueue that names none. As with kubectl, the last of two namesakes counts."""
    objects: dict[tuple[str, Key], JsonObject] = {}
    files: dict[tuple[str, Key], str] = {}
    others, notes, errors = [], [], []
    for file, item in read_exactly(paths, SCHEMAS):
        what = f"{file}: {shorten(item['kind'], 80)} {shorten(key_of(item)[1], MAX_NAME_LENGTH)}".rstrip()
        try:
            applied = valid_queue_object(item, namespace)
        except Invalid as problem:
            errors.append(printable(f"{what}: {problem}"))
            continue
        if applied is None:
            others.append(item)
            continue
        identity = applied["kind"], key_of(applied)
        if objects.get(identity, applied) != applied:
            notes.append(printable(f"{what} replaces an earlier one in {files[identity]}"))
        objects[identity], files[identity] = applied, file
    if errors:
        untold = [f"{len(errors) - _MOST_ERRORS} more"] * (len(errors) > _MOST_ERRORS)
        raise ExporterError(" | ".join(errors[:_MOST_ERRORS] + untold))
    if paths and not objects:
        raise ExporterError(_nothing_in(paths, others))
    return QueueManifests(list(objects.values()), others, notes, files)


def valid_queue_object(item: JsonObject, namespace: str = "default") -> JsonObject | None:
    """As the API server would store it, or None for another kind. Raises Invalid."""
    kind = kind_of(item)
    if kind not in SCHEMAS:
        _refuse_near_miss(kind)
        return None
    schema = SCHEMAS[kind].get(item["apiVersion"].rpartition("/")[2])
    if schema is None:
        raise Invalid(f"apiVersion: the version must be one of {', '.join(SCHEMAS[kind])}")
    applied = as_applied(_after_the_webhook(item) if item["kind"] == "ClusterQueue" else item, schema)
    # Kustomize and Helm charts put a namespace on cluster-scoped objects too, and the API server drops it.
    named = applied["metadata"].pop("namespace", "")
    if item["kind"] == "LocalQueue":
        try:
            applied["metadata"]["namespace"] = check_namespace(named or namespace)
        except ValueError as error:
            raise Invalid(f"metadata.namespace: {shorten(str(error), 200)}") from None
    return applied


def _after_the_webhook(value: Any, key: str = "") -> Any:
    """Kueue rewrites a ClusterQueue's quantities before the CRD's rules see them."""
    if isinstance(value, list):
        return [_after_the_webhook(each, key) for each in value]
    if isinstance(value, dict):
        if key == "resources" and value.get("nominalQuota") is None:
            value = value | {"nominalQuota": 0}
        return {name: _after_the_webhook(each, name) for name, each in value.items()}
    return str(value) if isinstance(value, float) and key in _QUANTITIES else value


def _refuse_near_miss(kind: Kind) -> None:
    """Passing over a misspelt queue would report that nothing changes."""
    group, name = (part[:MAX_NAME_LENGTH] for part in kind)
    if close := get_close_matches(name, [n for g, n in SCHEMAS if g == group], n=1, cutoff=0.8):
        raise Invalid(f"kind: unknown kind; did you mean {close[0]}?")
    groups = [g for g, n in SCHEMAS if n == name]
    if close := groups if "." not in group else get_close_matches(group, groups, n=1, cutoff=0.8):
        raise Invalid(f"apiVersion: unknown API group; did you mean {close[0]}?")


def _nothing_in(paths: Sequence[str], others: Iterable[JsonObject]) -> str:
    kinds = some_of({shorten(item["kind"], 80) for item in others})
    holds = f"holds no queue object, only {kinds}" if kinds else "holds no queue object"
    return printable(f"{', '.join(map(name_of_file, paths))}: {holds}")
