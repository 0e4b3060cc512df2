"""The objects and the quota that the change would alter."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from msgspec.structs import asdict, astuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import FlavorResource
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.schedulers.kueue.api import LabelSelector
from kueue_exporter.schedulers.kueue.queues.records import Quota
from kueue_exporter.state.snapshot import Snapshot
from kueue_exporter.what_if.plan import change as kinds
from kueue_exporter.what_if.plan.change import KINDS, Change, named, record_of
from kueue_exporter.what_if.plan.kai import ceilings_in
from kueue_exporter.what_if.plan.model import (
    Action,
    ChangedField,
    ChangedObject,
    ChangedQueue,
    ChangedQuota,
    Limits,
)

_UNLIMITED = "unlimited"


def _selector(selector: LabelSelector | None) -> str:
    if selector is None:
        return ""
    labels = (f"{key}={value}" for key, value in sorted(selector.match_labels.items()))
    return ",".join((*labels, *map(str, selector.match_expressions))) or "{}"


def _by_group(quotas: tuple[Quota, ...], field: str) -> str:
    groups = groupby(quotas, lambda quota: quota.group)
    return "; ".join(", ".join(dict.fromkeys(getattr(q, field) for q in group)) for _, group in groups)


def _number(number: float | None) -> str:
    return "" if number is None else f"{number:.10g}"


def _limits(quotas: tuple[Quota, ...], field: str) -> str:
    limits = ((quota, getattr(quota, field)) for quota in quotas)
    return ", ".join(f"{amount_of(q.resource, most)} of {q.flavor}" for q, most in limits if most is not None)


_OF_QUOTAS: dict[str, Callable[[Any], str]] = {
    "flavors": lambda each: _by_group(each.quotas, "flavor"),
    "coveredResources": lambda each: _by_group(each.quotas, "resource"),
    "borrowingLimit": lambda each: _limits(each.quotas, "borrowing_limit"),
    "lendingLimit": lambda each: _limits(each.quotas, "lending_limit"),
}
# By kind, each field in words. Empty is unset.
_FIELDS: dict[str, dict[str, Callable[[Any], str]]] = {
    kinds.CLUSTER_QUEUE: {
        "cohortName": lambda queue: queue.cohort,
        "namespaceSelector": lambda queue: _selector(queue.namespace_selector),
        "queueingStrategy": lambda queue: queue.strategy,
        "stopPolicy": lambda queue: queue.stop_policy,
        "withinClusterQueue": lambda queue: queue.preempts_within,
        "reclaimWithinCohort": lambda queue: queue.reclaims,
        "borrowWithinCohort": lambda queue: queue.borrow_within_cohort.policy,
        "maxPriorityThreshold": lambda queue: _number(queue.borrow_within_cohort.max_priority_threshold),
        "whenCanBorrow": lambda queue: "TryNextFlavor" * queue.borrows_last,
        "admissionMode": lambda queue: "UsageBasedAdmissionFairSharing" * queue.usage_based,
        "admissionChecks": lambda queue: ", ".join(
            " on ".join(filter(None, (rule.name, "+".join(rule.on_flavors))))
            for rule in queue.admission_checks
        ),
        **_OF_QUOTAS,
    },
    kinds.COHORT: {"parentName": lambda cohort: cohort.parent, **_OF_QUOTAS},
    kinds.LOCAL_QUEUE: {
        "clusterQueue": lambda queue: queue.cluster_queue,
        "stopPolicy": lambda queue: "HoldAndDrain" if queue.drains else "Hold" if queue.stopped else "None",
    },
    kinds.FLAVOR: {
        "nodeLabels": lambda flavor: ",".join(map("=".join, sorted(flavor.placement.selector))),
        "nodeTaints": lambda flavor: ", ".join(map(str, flavor.taints)),
        "tolerations": lambda flavor: ", ".join(
            f"{each.key}{'=' * bool(each.value)}{each.value}:{each.effect}"
            for each in flavor.placement.tolerations
        ),
        "topologyName": lambda flavor: flavor.topology,
    },
    kinds.TOPOLOGY: {"levels": ", ".join},
    kinds.CHECK: {"controllerName": lambda check: check.controller},
    kinds.KAI_QUEUE: {"parentQueue": lambda queue: queue.parent},
    kinds.KAIWO_CONFIG: {},
}
_WEIGHT = {"fairSharing.weight": lambda each: _number(each.weight / MILLI)}
# The same, for the fields whose effect on jobs is not worked out.
UNCHECKED_FIELDS: dict[str, dict[str, Callable[[Any], str]]] = {
    kinds.CLUSTER_QUEUE: {
        **_WEIGHT,
        # v1beta1 has another word for it.
        "whenCanPreempt": lambda queue: (
            "MayStopSearch"
            if queue.fungibility.when_can_preempt in ("MayStopSearch", "Preempt")
            else "TryNextFlavor"
        ),
        "flavorFungibility.preference": lambda queue: queue.fungibility.preference,
        "migration.mode": lambda queue: queue.migration.mode,
        "lastAcceptableFlavorName": lambda queue: queue.migration.constraints.last_acceptable_flavor_name,
    },
    kinds.COHORT: {**_WEIGHT},
    kinds.LOCAL_QUEUE: {**_WEIGHT},
    kinds.CHECK: {"parameters": lambda check: "/".join(filter(None, astuple(check.parameters)))},
    kinds.KAI_QUEUE: {
        "priority": lambda queue: _number(queue.spec.priority),
        "preemptMinRuntime": lambda queue: queue.spec.preempt_min_runtime,
        "reclaimMinRuntime": lambda queue: queue.spec.reclaim_min_runtime,
        "overQuotaWeight": lambda queue: ", ".join(
            f"{name}={_number(share.over_quota_weight)}"
            for name, share in asdict(queue.spec.resources).items()
            if share.over_quota_weight
        ),
    },
}


def changed_objects(before: Snapshot, change: Change) -> list[ChangedObject]:
    """Raises ExporterError for an update that the API server would refuse."""
    found = []
    for subject in sorted({*change.applied, *change.deleted}, key=lambda s: (KINDS.index(s.kind), str(s))):
        old, new, reason = (
            record_of(before, subject),
            change.applied.get(subject),
            change.reasons.get(subject),
        )
        if old is None or new is None:
            found.append(ChangedObject(Action.DELETE if new is None else Action.CREATE, subject, (), reason))
            continue
        every = _FIELDS[subject.kind] | UNCHECKED_FIELDS.get(subject.kind, {})
        pairs = [(name, words(old), words(new)) for name, words in every.items()]
        had, has = _amounts(old), _amounts(new)
        pairs += ((name, had[name], has[name]) for name in has if name in had)
        fields = tuple(
            ChangedField(name, was or None, will or None) for name, was, will in pairs if was != will
        )
        if subject in change.deleted:
            found.append(ChangedObject(Action.REPLACE, subject, fields, reason))
        elif fields or had != has:
            _check_mutable(subject, old, fields)
            found.append(ChangedObject(Action.UPDATE, subject, fields, reason))
    return found


def relabelled_namespaces(before: Snapshot, change: Change) -> Iterator[ChangedObject]:
    for name, labels in sorted(change.namespaces.items()):
        old = before.kueue.namespace_labels.get(name)
        if old is not None and old != labels:
            changed = [key for key in sorted(labels) if old.get(key) != labels[key]]
            fields = tuple(ChangedField(f"label {key}", old.get(key), labels[key]) for key in changed)
            yield ChangedObject(Action.UPDATE, named("Namespace", name), fields)


def _amounts(record: Any) -> dict[str, str]:
    found = {}
    for each in getattr(record, "quotas", ()):
        if isinstance(each, Quota):
            found[f"nominalQuota of {each.resource} in {each.flavor}"] = _quantity(
                each.resource, each.nominal
            )
        else:
            found[f"quota of {each.resource}"] = _quantity(each.resource, each.nominal)
            found[f"limit of {each.resource}"] = _quantity(each.resource, each.limit)
    return found


def _quantity(resource: str, amount: int | None) -> str:
    return _UNLIMITED if amount is None else format_quantity(resource, amount)


def _check_mutable(subject: Subject, old: Any, fields: tuple[ChangedField, ...]) -> None:
    immutable = {"clusterQueue", "levels", "controllerName"}
    if subject.kind == kinds.FLAVOR and old.topology:
        immutable = {"topologyName", "nodeLabels", "tolerations"}
    for field in fields:
        if field.name in immutable:
            name = "/".join(filter(None, (subject.kind, subject.namespace, subject.name)))
            raise ExporterError(
                f"{subject}: spec.{field.name} is immutable, so the API server would refuse this change. "
                f"To plan deleting it and creating it again, add --delete {name}"
            )


def changed_queues(before: Result, after: Result) -> Iterator[ChangedQueue]:
    """Also those whose ceiling moves with another's quota."""
    was, will = _limits_in(before), _limits_in(after)
    for subject in sorted({*was, *will}, key=lambda each: (KINDS.index(each.kind), each.name)):
        old, new = was.get(subject, {}), will.get(subject, {})
        quotas = tuple(
            ChangedQuota(
                where.flavor or None,
                where.resource,
                old.get(where),
                new.get(where),
                *_use(subject, where, before, after if where in new else before),
            )
            for where in {**new, **old}
            if old.get(where) != new.get(where)
        )
        if quotas:
            yield ChangedQueue(subject.kind, subject.name, quotas)


def _limits_in(result: Result) -> dict[Subject, dict[FlavorResource, Limits]]:
    found: dict[Subject, dict[FlavorResource, Limits]] = {}
    kueue = result.kueue
    owners = [(named(kinds.COHORT, each.name), each.quotas, None) for each in kueue.queues.cohorts.records()]
    for subject, quotas, node in (
        *owners,
        *(
            (named(kinds.CLUSTER_QUEUE, queue.name), queue.quotas, kueue.usage.node(queue.name))
            for queue in kueue.queues.cluster.records()
            if not queue.terminating
        ),
    ):
        limits = found[subject] = {}
        for quota in quotas:
            where = FlavorResource(quota.flavor, quota.resource)
            ceiling = _quantity(quota.resource, node.most(where)) if node else None
            limits[where] = Limits(_quantity(quota.resource, quota.nominal), ceiling)
    assert result.kai
    ceilings = ceilings_in(result.kai.tree)
    for link in result.kai.tree.queues.records():
        limits = found[named(kinds.KAI_QUEUE, link.name)] = {}
        for share in link.quotas:
            most = ceilings.get(link.name, {}).get(share.resource)
            ceiling = _quantity(share.resource, most.amount if most else None)
            limits[FlavorResource("", share.resource)] = Limits(
                _quantity(share.resource, share.nominal), ceiling if link.name in ceilings else None
            )
    return found


def _use(subject: Subject, where: FlavorResource, today: Result, side: Result) -> list[str | None]:
    """What is in use today, and what the nodes offer on that side of the change."""
    if subject.kind == kinds.KAI_QUEUE:
        assert today.kai
        assert side.kai
        used = next((q.used for q in today.kai.quotas(subject.name) if q.resource == where.resource), None)
        by_state = next(q.offered for q in side.kai.quotas(subject.name) if q.resource == where.resource)
        offered = by_state[NodeState.USABLE] if by_state else None
    else:
        node = today.kueue.usage.node(subject.name) if subject.kind == kinds.CLUSTER_QUEUE else None
        used = node.usage.get(where, 0) if node else None
        offered = side.kueue.hardware.offered.get((*where, NodeState.USABLE))
    return [
        None if each is None else amount_of(where.resource, each).partition(" ")[0]
        for each in (used, offered)
    ]
