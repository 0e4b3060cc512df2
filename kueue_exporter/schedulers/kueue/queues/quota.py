"""Quota as Kueue counts it: nominal quota, borrowing and lending limits, and trees of cohorts."""

from collections import defaultdict
from collections.abc import Iterable

from kueue_exporter.model.job import FlavorResource, Usage
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, Cohort, Quota


class QuotaNode:
    """A ClusterQueue or a cohort."""

    def __init__(self, name: str, quotas: Iterable[Quota] = ()) -> None:
        self.name = name
        # The nearest cohort above that has limits, or else the root. Those between change no answer.
        self.parent: QuotaNode | None = None
        self.quotas = {FlavorResource(quota.flavor, quota.resource): quota for quota in quotas}
        # A cohort's usage is what its members use beyond the part that they never lend.
        self.usage: defaultdict[FlavorResource, int] = defaultdict(int)
        # Its nominal quota, and all that its members lend.
        self._total: defaultdict[FlavorResource, int] = defaultdict(int)
        self._never_lent: defaultdict[FlavorResource, int] = defaultdict(int)
        self._most: dict[FlavorResource, int] = {}

    @property
    def root(self) -> "QuotaNode":
        node = self
        while node.parent:
            node = node.parent
        return node

    def nominal(self, where: FlavorResource) -> int:
        quota = self.quotas.get(where)
        return quota.nominal if quota else 0

    def available(self, where: FlavorResource) -> int:
        """Below zero where quota was taken away from running Workloads."""
        below, node = [], self
        while node.parent:
            below.append(node)
            node = node.parent
        amount = node._total[where] - node.usage[where]
        for node in reversed(below):
            amount = node._share_of(where, amount, node.usage[where])
        return amount

    def most(self, where: FlavorResource) -> int:
        """Its ceiling: what would be available if nothing ran."""
        return self._most.get(where, 0)

    def borrowed(self, where: FlavorResource) -> int:
        """Outside a cohort, use above the nominal quota means that the quota has been lowered."""
        return max(self.usage[where] - self.nominal(where), 0) if self.parent else 0

    def lent(self, where: FlavorResource) -> int:
        """How much of its unused nominal quota it cannot have, because others are using it."""
        return max(self.nominal(where) - self.usage[where] - max(self.available(where), 0), 0)

    def take(self, usage: Usage) -> None:
        for where, amount in usage:
            self._use(where, amount)

    def release(self, usage: Usage) -> None:
        for where, amount in usage:
            self._use(where, -amount)

    def _use(self, where: FlavorResource, amount: int) -> None:
        node: QuotaNode | None = self
        while node and amount:
            before, kept = node.usage[where], node._never_lent[where]
            node.usage[where] = before + amount
            node, amount = node.parent, max(before + amount - kept, 0) - max(before - kept, 0)

    def _share_of(self, where: FlavorResource, in_parent: int, used: int) -> int:
        """What it can have while its parent has that much available."""
        amount = max(self._never_lent[where] - used, 0) + in_parent
        quota = self.quotas.get(where)
        if quota is None or quota.borrowing_limit is None:
            return amount
        return min(amount, self._total[where] - used + quota.borrowing_limit)

    def _add_up_quota(self) -> None:
        """After its members."""
        for where, quota in self.quotas.items():
            self._total[where] += quota.nominal
            if quota.lending_limit is not None:
                self._never_lent[where] = max(self._total[where] - quota.lending_limit, 0)
        if self.parent:
            for where, total in self._total.items():
                self.parent._total[where] += total - self._never_lent[where]

    def _find_ceilings(self) -> None:
        """After its parent."""
        parent = self.parent
        for where, total in self._total.items():
            self._most[where] = self._share_of(where, parent.most(where), 0) if parent else total
        if parent and parent.parent and not any(map(_has_limit, parent.quotas.values())):
            self.parent = parent.parent


def _has_limit(quota: Quota) -> bool:
    return quota.borrowing_limit is not None or quota.lending_limit is not None


def quota_nodes(queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> dict[str, QuotaNode]:
    """By ClusterQueue, with nothing in use. `cohorts` are all of their tree, and must not form a cycle."""
    by_name = {cohort.name: cohort for cohort in cohorts}
    nodes = {queue.name: (QuotaNode(queue.name, queue.quotas), queue.cohort) for queue in queues}
    cohort_nodes: dict[str, QuotaNode] = {}
    parents_first: list[QuotaNode] = []
    # A Cohort lends its own quota even with no ClusterQueue under it.
    for member, above in (*nodes.values(), *((None, name) for name in by_name)):
        path, name = [member] if member else [], above
        while name and name not in cohort_nodes:
            # A cohort need not have a Cohort object.
            cohort = by_name.get(name)
            cohort_nodes[name] = QuotaNode(name, cohort.quotas if cohort else ())
            path.append(cohort_nodes[name])
            name = cohort.parent if cohort else ""
        parent = cohort_nodes.get(name)
        for node in reversed(path):
            node.parent, parent = parent, node
            parents_first.append(node)
    for node in reversed(parents_first):
        node._add_up_quota()
    for node in parents_first:
        node._find_ceilings()
    return {name: node for name, (node, _) in nodes.items()}
