"""The namespaces to ask about, and those that permission to list PodGroups opens."""

from collections.abc import Collection
from dataclasses import dataclass

from kueue_exporter.kube.resource import ALL_NAMESPACES
from kueue_exporter.state.stores import Stores


@dataclass(frozen=True)
class Namespaces:
    known: Collection[str] = ()
    has_kai: bool = False
    # Those with Workloads and no PodGroup. Where Kueue is installed, so is the cluster as a whole.
    only_for_kueue: Collection[str] = ()

    @classmethod
    def of(cls, stores: Stores) -> "Namespaces":
        known, workloads = stores.namespace_names(), stores.kueue.workloads
        if not (stores.kai and stores.kai.pod_groups.installed):
            return cls(known)
        if workloads.installed is False:
            return cls(known, has_kai=True)
        with_workloads = {namespace for namespace, _ in workloads.names()} if workloads.listed else known
        with_pod_groups = {namespace for namespace, _ in stores.kai.pod_groups.names()}
        return cls(known, True, {ALL_NAMESPACES, *(with_workloads - with_pod_groups)})

    def is_for_kai(self, namespace: str) -> bool:
        return self.has_kai and namespace not in self.only_for_kueue
