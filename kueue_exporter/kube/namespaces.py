"""Namespaces. Whoever needs them shares one store, or its source_* series would be there twice."""

from typing import NamedTuple

import msgspec

from kueue_exporter.kube.informer.store import Store
from kueue_exporter.kube.meta import Meta, Object
from kueue_exporter.kube.resource import Resource

NAMESPACES = Resource("", "namespaces", "Namespace", ("v1",))


class LabelledMeta(Meta, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class NamespaceObject(Object, frozen=True):
    metadata: LabelledMeta = msgspec.field(default_factory=LabelledMeta)


class Namespace(NamedTuple):
    name: str
    labels: dict[str, str]
    terminating: bool


Namespaces = Store[NamespaceObject, Namespace]


def namespace_store() -> Namespaces:
    def read(item: NamespaceObject) -> Namespace:
        return Namespace(item.metadata.name, item.metadata.labels, bool(item.metadata.deletion_timestamp))

    return Store(NAMESPACES, NamespaceObject, read)
