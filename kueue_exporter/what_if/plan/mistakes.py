"""Lesser mistakes in Kueue's queues: each is accepted on apply, and leaves its queue admitting something."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from kueue_exporter.base.text import some_of
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import HOLDING_QUOTA, PENDING
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.job import FlavorResource
from kueue_exporter.nodes.fit_advice import amount_of
from kueue_exporter.nodes.nodes import NodeState
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor, repelling_taints
from kueue_exporter.schedulers.kueue.queues.quota import QuotaNode
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, Quota
from kueue_exporter.schedulers.kueue.queues.routes import EVERY_NAMESPACE
from kueue_exporter.schedulers.kueue.result import KueueResult
from kueue_exporter.what_if.plan.change import CLUSTER_QUEUE, FLAVOR, named
from kueue_exporter.what_if.plan.model import Mistake
from kueue_exporter.what_if.plan.obstacles import Obstacles, selects


class Mistakes:
    """`defaulted` are, by namespace, the resources for which a LimitRange makes every Pod ask."""

    def __init__(self, result: KueueResult, obstacles: Obstacles, defaulted: dict[str, set[str]]) -> None:
        self._result, self._queues, self._flavors = result, result.queues, result.objects.flavors
        self._needs_quota = obstacles.needs_quota
        self._defaulted: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for local in self._queues.local.records():
            self._defaulted[local.cluster_queue] |= dict.fromkeys(
                defaulted.get(local.namespace, ()), local.namespace
            )
        # By ClusterQueue: where its pending pod sets may run, and what its admitted Workloads hold.
        self._placements: defaultdict[str, set[Placement]] = defaultdict(set)
        self._held: defaultdict[str, set[str]] = defaultdict(set)
        for verdict, group in result.groups.items():
            if verdict.phase is PENDING:
                asks = {job.ask for job in group.jobs}
                self._placements[verdict.cluster_queue].update(
                    placement for ask in asks for placement in ask.placements or (Placement(),)
                )
            elif verdict.phase in HOLDING_QUOTA:
                self._held[verdict.cluster_queue].update(group.requests)
        self._lenders: dict[QuotaNode, dict[FlavorResource, set[str]]] = {}

    def __iter__(self) -> Iterator[Mistake]:
        for queue in self._queues.cluster.records():
            if queue.terminating:
                continue
            found = [*self._uncovered(queue), *self._clashing_labels(queue), *self._unusable(queue)]
            if node := self._result.usage.node(queue.name):
                found += [*self._unlisted(queue, node), *_gpus_alone(queue, node), *_overcommitted(node)]
            yield from (Mistake(named(CLUSTER_QUEUE, queue.name), *words) for words in found)
        yield from self._above_the_hardware()
        for flavor in self._flavors.records():
            yield from _cancelled_taints(flavor)
        yield from self._without_local_queue()

    def _uncovered(self, queue: ClusterQueue) -> Iterator[tuple[str, str]]:
        covered = {quota.resource for quota in queue.quotas}
        advice = "Add it to coveredResources, or to excludeResourcePrefixes in Kueue's configuration."
        for resource, namespace in sorted(self._defaulted[queue.name].items()):
            if resource not in covered and self._needs_quota(resource):
                summary = (
                    f"It does not cover {resource}, for which a LimitRange makes every Pod in namespace "
                    f"{namespace} ask. No job from there is admitted."
                )
                yield summary, advice
        if held := list(filter(self._needs_quota, self._held[queue.name] - covered)):
            yield f"It does not cover {some_of(held)}, so no more jobs like those that it runs fit.", advice

    def _clashing_labels(self, queue: ClusterQueue) -> Iterator[tuple[str, str]]:
        groups: defaultdict[int, dict[str, Flavor]] = defaultdict(dict)
        for quota in queue.quotas:
            if flavor := self._flavors.get(quota.flavor):
                groups[quota.group][flavor.name] = flavor
        clashes: dict[str, str] = {}
        for first, second in combinations(groups.values(), 2):
            for one, other in ((a, b) for a in first.values() for b in second.values()):
                labels = dict(other.placement.selector)
                for key, value in one.placement.selector:
                    if labels.get(key, value) != value:
                        clashes.setdefault(key, f"{one.name} ({value}) and {other.name} ({labels[key]})")
        for key, flavors in clashes.items():
            yield (
                f"Flavors of two resource groups give the node label {key} different values: {flavors}. "
                "A Pod that gets both is given either value.",
                "Put those resources into one resource group.",
            )

    def _unusable(self, queue: ClusterQueue) -> Iterator[tuple[str, str]]:
        placements = self._placements[queue.name]
        for name in dict.fromkeys(quota.flavor for quota in queue.quotas) if placements else ():
            if (flavor := self._flavors.get(name)) and all(repelling_taints(flavor, p) for p in placements):
                yield (
                    f"No job that waits in it tolerates the nodeTaints of flavor {name}.",
                    "Have the jobs that should use the flavor tolerate them, or remove them.",
                )

    def _unlisted(self, queue: ClusterQueue, node: QuotaNode) -> Iterator[tuple[str, str]]:
        """It shares no flavor of a resource with its cohort, which lends that resource in other flavors."""
        if not queue.cohort:
            return
        if node.root not in self._lenders:
            self._lenders[node.root] = self._listed_in_tree(queue)
        listed = self._lenders[node.root]
        own: defaultdict[str, list[Quota]] = defaultdict(list)
        for quota in queue.quotas:
            own[quota.resource].append(quota)
        unlisted: dict[str, None] = {}
        accelerators = [resource for resource in own if is_accelerator(resource)]
        for resource in accelerators or own:
            pools = [FlavorResource(quota.flavor, resource) for quota in own[resource]]
            shares = any(node.most(where) and len(listed[where]) > 1 for where in pools)
            may_borrow = any(quota.borrowing_limit != 0 for quota in own[resource])
            for where, listers in listed.items():
                lent = where.resource == resource and where not in pools and node.root.most(where)
                # Nobody at all can use what only a Cohort lists.
                if lent and (listers == {""} or (may_borrow and not shares)):
                    unlisted[where.flavor] = None
        if unlisted:
            yield (
                f"It cannot borrow flavor {some_of(unlisted)} from cohort {queue.cohort}: "
                "a ClusterQueue borrows only the flavors that it lists.",
                "To borrow one, list it with a nominalQuota of 0.",
            )

    def _listed_in_tree(self, queue: ClusterQueue) -> dict[FlavorResource, set[str]]:
        """The ClusterQueues that list each flavor and resource. An empty name stands for the Cohorts."""
        listed: defaultdict[FlavorResource, set[str]] = defaultdict(set)
        owners = [(each.name, each.quotas) for each in self._queues.tree(queue.name)]
        owners += [("", each.quotas) for each in self._queues.cohorts_in_tree(queue)]
        for name, quotas in owners:
            for quota in quotas:
                listed[FlavorResource(quota.flavor, quota.resource)].add(name)
        return listed

    def _above_the_hardware(self) -> Iterator[Mistake]:
        hardware, checks = self._result.hardware, self._queues.checks
        promised: Counter[FlavorResource] = Counter()
        # A MultiKueue manager's jobs run in other clusters.
        here = [
            queue
            for queue in self._queues.cluster.records()
            if not any(c.is_multikueue for rule in queue.admission_checks if (c := checks.get(rule.name)))
        ]
        for quotas in (*(q.quotas for q in here), *(c.quotas for c in self._queues.cohorts.records())):
            for quota in quotas:
                promised[FlavorResource(quota.flavor, quota.resource)] += quota.nominal
        for flavor in self._flavors.records() if self._result.cluster.nodes.records() else ():
            pools = {
                where: total for where, total in promised.items() if where.flavor == flavor.name and total
            }
            subject = named(FLAVOR, flavor.name)
            if pools and hardware.known and not self._result.cluster.room.labels.matching(flavor.placement):
                yield Mistake(
                    subject,
                    f"No node matches its nodeLabels, {flavor.placement.label_selector}. "
                    "Jobs that are admitted with it cannot be scheduled.",
                    "Correct its nodeLabels, unless its nodes are yet to come or scale from zero.",
                )
                continue
            for where, total in pools.items():
                offered = [hardware.offered.get((*where, state)) for state in NodeState]
                if None not in offered and total > (most := sum(filter(None, offered))):
                    yield Mistake(
                        subject,
                        f"Its quota promises more than the nodes have: {amount_of(where.resource, total)} "
                        f"in all, and its nodes offer {amount_of(where.resource, most).partition(' ')[0]}.",
                        "Lower the quota, unless more nodes are coming. "
                        "Jobs admitted beyond the nodes cannot be scheduled, and preempt nobody.",
                    )

    def _without_local_queue(self) -> Iterator[Mistake]:
        """Namespaces that are singled out for Kueue, by a ClusterQueue or by Kueue's configuration."""
        if not self._queues.local.listed:
            return
        served = {local.namespace for local in self._queues.local.records()}
        selectors = {f"ClusterQueue {q.name}": q.namespace_selector for q in self._queues.cluster.records()}
        selectors["Kueue's configuration"] = self._result.objects.config.managed_namespaces
        singling = {
            who: selector
            for who, selector in selectors.items()
            if selector and not selects(selector, "", {}) and selector != EVERY_NAMESPACE
        }
        for (_, name), labels in self._queues.namespace_labels.items():
            if name not in served and (by := [w for w, s in singling.items() if selects(s, name, labels)]):
                yield no_local_queue(name, f"{by[0]} selects it, but it has no LocalQueue")


def no_local_queue(namespace: str, what: str) -> Mistake:
    return Mistake(
        Subject("Namespace", None, namespace),
        f"{what}, so jobs submitted there wait for ever.",
        "Create a LocalQueue in it. With Kaiwo, add it to a ClusterQueue's namespaces.",
    )


def _gpus_alone(queue: ClusterQueue, node: QuotaNode) -> Iterator[tuple[str, str]]:
    for flavor in dict.fromkeys(q.flavor for q in queue.quotas if q.nominal and is_accelerator(q.resource)):
        lacking = []
        for resource in ("cpu", "memory"):
            quotas = [quota for quota in queue.quotas if quota.resource == resource]
            beside = [quota for quota in quotas if quota.flavor == flavor] or quotas
            if beside and not any(quota.nominal for quota in beside):
                lacking.append(resource)
        if lacking:
            result = (
                "Every job must borrow, so none can reclaim those accelerators from a borrower."
                if node.parent
                else "No job that asks for any can use them."
            )
            yield (
                f"It has accelerators of flavor {flavor}, and a nominalQuota of 0 for "
                f"{' and '.join(lacking)}. {result}",
                f"Give it the {' and '.join(lacking)} that goes with them.",
            )


def _overcommitted(node: QuotaNode) -> Iterator[tuple[str, str]]:
    for where, used in sorted(node.usage.items()):
        over = min(used - node.nominal(where), -node.available(where))
        if used and over > 0:
            most = node.most(where)
            too_large = (
                f" A running job that needs more than {format_quantity(where.resource, most)} "
                "could not start in this flavor again."
            )
            yield (
                f"Its jobs hold {amount_of(where.resource, used)} of flavor {where.flavor}, "
                f"{format_quantity(where.resource, over)} more than its quota and what it can borrow.",
                "Kueue evicts nobody for that. No more of it is admitted until enough jobs have ended."
                + (too_large if used > most else ""),
            )


def _cancelled_taints(flavor: Flavor) -> Iterator[Mistake]:
    repelling = repelling_taints(flavor, Placement())
    if cancelled := [t for t in flavor.taints if t.effect != "PreferNoSchedule" and t not in repelling]:
        yield Mistake(
            named(FLAVOR, flavor.name),
            f"Its own tolerations cancel its nodeTaint {some_of(map(str, cancelled))}, "
            "so it keeps no job out.",
            "Remove the toleration to keep the flavor for jobs that tolerate the taint, or remove the taint.",
        )
