"""Finding Kueue's ConfigMap. Its Helm chart names that after the release."""

from collections.abc import Iterator

from kueue_exporter.kube.informer.objects import Need
from kueue_exporter.kube.informer.store import AnyStore, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.nodes.api import CONFIG_MAPS
from kueue_exporter.schedulers.kueue.config import (
    CONFIG_MAP,
    Config,
    ConfigMap,
    read_config,
    read_if_of_kueue,
)


class ConfigMaps:
    """By its usual name, which needs the least permission, and else by what it holds."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        named, every = Scope((namespace,), CONFIG_MAP), Scope((namespace,))
        self._named = Store(CONFIG_MAPS, ConfigMap, read_config, named, need=Need.IF_PERMITTED)
        self._all: Store[ConfigMap, Config] = Store(
            CONFIG_MAPS, ConfigMap, read_if_of_kueue, every, need=Need.IF_PERMITTED
        )

    def wanted(self) -> Iterator[AnyStore]:
        yield self._named
        if self.holder is self._all:
            yield self._all

    @property
    def holder(self) -> Store[ConfigMap, Config]:
        """The store in which it is looked for."""
        return self._all if self._named.listed and not self._named.names() else self._named

    @property
    def config(self) -> Config | None:
        """None too where several differ: nothing here says which one Kueue has mounted."""
        found = list(self.holder.records())
        return found[0] if found and all(each == found[0] for each in found) else None

    def why_not_found(self) -> str | None:
        if self.holder is self._named or not self._all.attempted or self.config:
            return None
        if not self._all.listed:
            others = "the others there may not be listed (the chart's kueue.configMapRenamed allows it)"
        elif any(self._all.records()):
            others = "several others there hold different ones"
        else:
            others = "no other there holds it"
        return (
            f"Kueue's configuration is not read, so deadlines for Pods may be missing: "
            f"{self.namespace} has no ConfigMap {CONFIG_MAP}, and {others}."
        )
