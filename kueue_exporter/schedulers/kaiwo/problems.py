"""Faults that can be proved, and the ones among them that the spec shows by itself."""

import re
from collections.abc import Iterator
from enum import StrEnum, auto

from kueue_exporter.schedulers.kaiwo.api import QueueConfig, QueueEntry, Quota

RECONCILED_NAME = "kaiwo"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"(?=.{{1,253}}\Z){_DNS_LABEL}(?:\.{_DNS_LABEL})*")


class Problem(StrEnum):
    IGNORED_NAME = auto()
    EMPTY_TOPOLOGY_NAME = auto()
    INVALID_NAME = auto()
    NAMESPACE_MISSING = auto()
    NAMESPACE_TERMINATING = auto()
    BORROWING_LIMIT_WITHOUT_COHORT = auto()
    LENDING_LIMIT_WITHOUT_COHORT = auto()
    COVERED_RESOURCE_WITHOUT_QUOTA = auto()
    TOPOLOGY_LEVELS_CHANGED = auto()
    TOPOLOGY_FLAVOR_WITHOUT_LABELS = auto()
    FLAVOR_UNDEFINED = auto()


# What has each problem, as a reader would look for it in the spec. Empty where nothing has it.
Culprits = dict[Problem, frozenset[str]]


def spec_problems(config: QueueConfig) -> Culprits:
    spec = config.spec
    queues = spec.cluster_queues
    defined = {flavor.name for flavor in spec.resource_flavors}
    used = {flavor.name for q in queues for group in q.spec.resource_groups for flavor in group.flavors}
    names = {
        "clusterQueues": [queue.name for queue in queues],
        "resourceFlavors": [flavor.name for flavor in spec.resource_flavors],
        "topologies": [topology.metadata.name for topology in spec.topologies],
        "workloadPriorityClasses": [entry.metadata.name for entry in spec.workload_priority_classes],
    }
    nameless = frozenset(f"topologies[{i}]" for i, listed in enumerate(names["topologies"]) if not listed)
    invalid = frozenset(
        f"{field}[{index}]"
        for field, entries in names.items()
        for index, listed in enumerate(entries)
        if not _OBJECT_NAME.fullmatch(listed)
    )
    lone_quotas = [(q.name, quota) for q in queues if not q.spec.cohort for quota in _covered_quotas(q)]
    return {
        Problem.IGNORED_NAME: frozenset({config.metadata.name} - {RECONCILED_NAME}),
        Problem.EMPTY_TOPOLOGY_NAME: nameless,
        Problem.INVALID_NAME: invalid - nameless,
        Problem.BORROWING_LIMIT_WITHOUT_COHORT: frozenset(
            name for name, quota in lone_quotas if quota.borrowing_limit is not None
        ),
        Problem.LENDING_LIMIT_WITHOUT_COHORT: frozenset(
            name for name, quota in lone_quotas if quota.lending_limit is not None
        ),
        Problem.COVERED_RESOURCE_WITHOUT_QUOTA: frozenset(q.name for q in queues if _lacks_a_quota(q)),
        # Kaiwo deletes the flavors that it does not list, so one that exists now is no defence.
        Problem.FLAVOR_UNDEFINED: frozenset(used - defined),
    }


def _covered_quotas(queue: QueueEntry) -> Iterator[Quota]:
    return (
        quota
        for group in queue.spec.resource_groups
        for flavor in group.flavors
        for quota in flavor.resources
        if quota.name in group.covered_resources
    )


def _lacks_a_quota(queue: QueueEntry) -> bool:
    # Kaiwo puts quotas in order and drops the uncovered ones, so only an absent one upsets Kueue.
    return any(
        set(group.covered_resources) - {quota.name for quota in flavor.resources}
        for group in queue.spec.resource_groups
        for flavor in group.flavors
    )
