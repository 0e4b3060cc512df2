"""Filling stores part by part, for a command that needs only some of their objects.

A store that is filled so takes its parts for the whole. Whoever plans them must ask for all that matters.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kueue_exporter.kube.informer.objects import Health, Key
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.resource import ALL_NAMESPACES, Scope

# Past this, one list of the cluster costs the server less than a list of each.
_MOST_NAMESPACES = 50
# A name may be free text, and a selector has a syntax.
_NAME, _LABEL_VALUE = re.compile(r"[\w.-]+", re.ASCII), re.compile(r"[^\W_]([\w.-]{0,61}[^\W_])?", re.ASCII)


class Part(NamedTuple):
    """Of what the store's own scope covers."""

    store: AnyStore
    namespace: str = ALL_NAMESPACES
    name: str = ""
    label: tuple[str, str] | None = None
    # Only the first few objects, which in a small namespace are all.
    sample: bool = False

    def scope(self) -> Scope:
        """Where the name or the label cannot go into a selector, it is the whole namespace."""
        scope = self.store.scope
        if _NAME.fullmatch(self.name):
            scope = replace(scope, name=self.name)
        if self.label and _LABEL_VALUE.fullmatch(self.label[1]):
            selectors = filter(None, (scope.label_selector, "=".join(self.label)))
            scope = replace(scope, label_selector=",".join(selectors))
        return replace(scope, namespaces=(self.namespace,)) if self.namespace else scope


# Each round is read before the next is asked for, so that it can depend on what has arrived.
Plan = Iterator[list[Part]]
# Of the objects that have been asked for by name.
Uids = defaultdict[AnyStore, dict[Key, str]]


def in_namespaces(store: AnyStore, namespaces: Iterable[str]) -> list[Part]:
    names = sorted(set(namespaces))
    return [Part(store)] if len(names) > _MOST_NAMESPACES else [Part(store, name) for name in names]


def watch_only(store: AnyStore, namespaces: Iterable[Part]) -> None:
    """Before a watch of the store begins. Unlike a narrower scope, it says that the rest does not matter."""
    store.health = {part.namespace: Health() for part in namespaces}
