"""Setting a config beside the objects that it lists."""

from collections.abc import Callable
from dataclasses import dataclass

from kueue_exporter.kube.informer.store import AnyStore, Key, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.namespaces import Namespaces
from kueue_exporter.kube.resource import ALL_NAMESPACES, Resource
from kueue_exporter.schedulers.kaiwo.api import Topology
from kueue_exporter.schedulers.kaiwo.config import Config, Kind
from kueue_exporter.schedulers.kaiwo.problems import RECONCILED_NAME, Culprits, Problem

_KUEUE = "kueue.x-k8s.io"
FLAVORS = Resource(_KUEUE, "resourceflavors", Kind.RESOURCE_FLAVOR.value, ("v1beta2", "v1beta1"))
TOPOLOGIES = Resource(_KUEUE, "topologies", Kind.TOPOLOGY.value, ("v1beta2", "v1beta1", "v1alpha1"))
PRIORITY_CLASSES = Resource(
    _KUEUE, "workloadpriorityclasses", Kind.WORKLOAD_PRIORITY_CLASS.value, ("v1beta2", "v1beta1")
)

# The objects at fault in each check. A check that could never be made has no entry.
_Faults = dict[Kind | Problem, frozenset[Key]]


@dataclass(frozen=True)
class Inspection:
    """A kind or a problem about which nothing is known has no entry."""

    config: Config
    missing: dict[Kind, frozenset[Key]]
    problems: Culprits
    # Kueue serves no Topology in the one version that Kaiwo writes, so Kaiwo skips them.
    skips_topologies: bool = False

    @property
    def drift(self) -> dict[Kind, frozenset[Key]]:
        """What is missing, and could be made."""
        skipped = Kind.TOPOLOGY if self.skips_topologies else None
        return {kind: keys for kind, keys in self.missing.items() if keys and kind is not skipped}


def _is_terminating(item: Object) -> bool:
    return bool(item.metadata.deletion_timestamp)


class Inspector:
    """Lives for as long as Kaiwo is installed, with the stores that nothing else needs."""

    def __init__(self, cluster_queues: AnyStore, local_queues: AnyStore, namespaces: Namespaces) -> None:
        flavors = Store(FLAVORS, Object, _is_terminating)
        priority_classes = Store(PRIORITY_CLASSES, Object, _is_terminating)
        self._topologies = Store(TOPOLOGIES, Topology, lambda topology: topology.spec)
        self._namespaces = namespaces
        self.stores: tuple[AnyStore, ...] = (flavors, self._topologies, priority_classes, self._namespaces)
        self._store_of: dict[Kind, AnyStore] = {
            Kind.CLUSTER_QUEUE: cluster_queues,
            Kind.LOCAL_QUEUE: local_queues,
            Kind.RESOURCE_FLAVOR: flavors,
            Kind.TOPOLOGY: self._topologies,
            Kind.WORKLOAD_PRIORITY_CLASS: priority_classes,
        }
        self._last_known: dict[str, _Faults] = {}

    def inspect(self, configs: list[Config], configs_are_current: bool) -> list[Inspection]:
        served = self._topologies.served
        skips = bool(served) and "v1alpha1" not in served
        return [_inspection(config, self._faults(config, configs_are_current), skips) for config in configs]

    def remember(self, configs: list[Config], configs_are_current: bool) -> None:
        self._last_known = {config.name: self._faults(config, configs_are_current) for config in configs}

    def sources(self, inspection: Inspection) -> list[AnyStore]:
        """What shows that objects are missing. One kind that can be seen now is enough."""
        stores = [self._store_of[kind] for kind in inspection.drift]
        return [store for store in stores if store.up] or stores

    def _faults(self, config: Config, config_is_current: bool) -> _Faults:
        if config.name != RECONCILED_NAME:
            return {}  # Nothing is ever made from it, so nothing can be missed.
        namespaces, topologies = self._namespaces, self._topologies
        before, faults = self._last_known.get(config.name, {}), _Faults()

        def check(
            name: Kind | Problem, store: AnyStore, keys: frozenset[Key], test: Callable[[str, str], bool]
        ) -> None:
            # An old cache beside a new one would invent faults, so an outage keeps the last answer.
            current = {where for where, health in store.health.items() if health.up and config_is_current}
            known = any(health.listed for health in store.health.values())
            if known and (current or name in before):
                faults[name] = frozenset(
                    (namespace, listed)
                    for namespace, listed in keys
                    if (
                        test(listed, namespace)
                        if ALL_NAMESPACES in current or namespace in current
                        else (namespace, listed) in before.get(name, ())
                    )
                )

        for kind, store in self._store_of.items():
            check(kind, store, config.expected[kind], store.lacks)
        check(Problem.NAMESPACE_MISSING, namespaces, config.namespaces, namespaces.lacks)
        check(
            Problem.NAMESPACE_TERMINATING,
            namespaces,
            config.namespaces,
            lambda name, _: (found := namespaces.get(name)) is not None and found.terminating,
        )
        check(
            Problem.TOPOLOGY_LEVELS_CHANGED,
            topologies,
            config.expected[Kind.TOPOLOGY],
            lambda name, _: topologies.get(name) not in (None, config.topologies[name]),
        )
        return faults


def _inspection(config: Config, faults: _Faults, skips_topologies: bool) -> Inspection:
    missing = {kind: keys for kind, keys in faults.items() if isinstance(kind, Kind)}
    problems = config.problems | {
        problem: frozenset(name for _, name in keys)
        for problem, keys in faults.items()
        if isinstance(problem, Problem)
    }
    if Kind.RESOURCE_FLAVOR in missing:
        # Older releases add a label of their own, so only a flavor that was not made proves anything.
        problems[Problem.TOPOLOGY_FLAVOR_WITHOUT_LABELS] = config.unlabelled_topology_flavors & {
            name for _, name in missing[Kind.RESOURCE_FLAVOR]
        }
    return Inspection(config, missing, problems, skips_topologies)
