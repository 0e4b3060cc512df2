"""Setting a config beside the objects that it lists."""

from collections.abc import Callable
from dataclasses import dataclass

from kueue_exporter.kube.informer.objects import AnyObjects, Key
from kueue_exporter.kube.resource import ALL_NAMESPACES
from kueue_exporter.schedulers.kaiwo.config import Config, Kind
from kueue_exporter.schedulers.kaiwo.problems import RECONCILED_NAME, Culprits, Problem
from kueue_exporter.schedulers.kaiwo.sources import KaiwoObjects

# The objects at fault in each check. A check that could never be made has no entry.
ConfigFaults = dict[Kind | Problem, frozenset[Key]]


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


def find_faults(config: Config, objects: KaiwoObjects, before: ConfigFaults) -> ConfigFaults:
    if config.name != RECONCILED_NAME:
        return {}  # Nothing is ever made from it, so nothing can be missed.
    namespaces, topologies = objects.namespaces, objects.of_kind[Kind.TOPOLOGY]
    faults = ConfigFaults()

    def check(
        name: Kind | Problem, source: AnyObjects, keys: frozenset[Key], test: Callable[[str, str], bool]
    ) -> None:
        # An old cache beside a new one would invent faults, so an outage keeps the last answer.
        current = {where for where, health in source.health.items() if health.up and objects.configs.up}
        known = any(health.listed for health in source.health.values())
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

    for kind, source in objects.of_kind.items():
        check(kind, source, config.expected[kind], source.lacks)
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


def inspect(config: Config, faults: ConfigFaults, objects: KaiwoObjects) -> Inspection:
    served = objects.of_kind[Kind.TOPOLOGY].served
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
    return Inspection(config, missing, problems, bool(served) and "v1alpha1" not in served)
