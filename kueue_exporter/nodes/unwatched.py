"""The related objects that no watch holds: those in files, and those fetched for jobs in trouble."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from kueue_exporter.kube.decoding import Decoder, Unreadable
from kueue_exporter.kube.informer.memory import JsonObject, key_of, kind_of
from kueue_exporter.kube.namespaces import NamespaceObject
from kueue_exporter.nodes.related import AnyObject, Related, read_related

# Namespace, kind and name.
Address = tuple[str, str, str]
_ANY, _NAMESPACE = Decoder(AnyObject), Decoder(NamespaceObject)
# The first two are never read. The others have records of their own, and are many.
NEVER_RELATED = frozenset({"Secret", "ConfigMap", "Pod", "Node", "Event", "Workload"})


class Want(NamedTuple):
    """One request: the object of this name, those with this label, or else all in the namespace."""

    # With a version if one is known, as in an owner reference: "ray.io/v1", or else "ray.io/".
    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""
    label: str = ""


class Unwatched(NamedTuple):
    records: Mapping[Address, Related]
    # By namespace and kind, a clause on why it could not be read.
    problems: Mapping[tuple[str, str], str]


class Answer(NamedTuple):
    records: tuple[Related, ...] = ()
    problem: str = ""


def decode_related(kind: str, raw: bytes | msgspec.Raw) -> Related | None:
    """None for one that cannot be read."""
    if isinstance(item := _ANY.object(raw), Unreadable):
        return None
    record = read_related(kind, item)
    if kind != "Namespace":
        return record
    if isinstance(namespace := _NAMESPACE.object(raw), Unreadable):
        return None
    return msgspec.structs.replace(record, labels=tuple(namespace.metadata.labels.items()))


class UnwatchedStore:
    def __init__(self) -> None:
        self.version = 0
        self.answers: dict[Want, Answer] = {}
        self._saved: dict[Address, Related] = {}
        self._copy: Unwatched | None = None

    def take(self, item: JsonObject, deleted: bool) -> None:
        """An object from a file or the demo."""
        (_, kind), (namespace, name) = kind_of(item), key_of(item)
        if kind in NEVER_RELATED:
            return
        if record := None if deleted else decode_related(kind, msgspec.json.encode(item)):
            self._saved[namespace, kind, name] = record
        else:
            self._saved.pop((namespace, kind, name), None)
        self._changed()

    def put(self, want: Want, answer: Answer) -> None:
        known, self.answers[want] = self.answers.get(want, Answer()), answer
        if known != answer:
            self._changed()

    def forget(self, wants: Iterable[Want]) -> None:
        for want in wants:
            del self.answers[want]
            self._changed()

    def snapshot(self) -> Unwatched:
        if self._copy is None:
            answers = self.answers.items()
            fetched = {(r.namespace, r.kind, r.name): r for _, each in answers for r in each.records}
            problems = {(want.namespace, want.kind): each.problem for want, each in answers if each.problem}
            self._copy = Unwatched(self._saved | fetched, problems)
        return self._copy

    def _changed(self) -> None:
        self.version, self._copy = self.version + 1, None
