"""One moment's free quota, how much of it the waiting jobs could have used, and what kept them from it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from kueue_exporter.model.codes import Cause, Code, Detail

_INACTIVE = (
    *(Code.CLUSTER_QUEUE_INACTIVE, Cause.QUEUE_FLAVOR_MISSING),
    *(Cause.QUEUE_CHECK_UNAVAILABLE, Cause.QUEUE_MISCONFIGURED),
)
_SHORT_OF_QUOTA = (
    *(Code.INSUFFICIENT_QUOTA, Code.EXCEEDS_QUOTA, Cause.REQUEST_EXCEEDS_CAPACITY, Cause.BEHIND_WAITING_HEAD),
    *(Detail.QUOTA_IN_USE, Detail.QUOTA_LENT, Detail.QUOTA_HELD_BY_OWNER, Detail.OVERTAKEN),
)
# A job that waits for any other reason would not have started, whatever was free.
REASONS: tuple[str, ...] = (*_INACTIVE, *_SHORT_OF_QUOTA, Cause.BEHIND_BLOCKED_HEAD)
_ROUNDING = 1e-6


class Owner(NamedTuple):
    """Of quota: a ClusterQueue, or else a cohort."""

    queue: str = ""
    cohort: str = ""


class Kind(Enum):
    INACTIVE = auto()
    STRICT_FIFO = auto()
    # The quota was within the queue's reach, and the series do not say what else the jobs lacked.
    OTHER = auto()
    NO_QUOTA = auto()
    SEPARATE = auto()
    BORROWING_LIMIT = auto()
    LENDING_LIMIT = auto()


class Obstacle(NamedTuple):
    kind: Kind
    flavor: str = ""
    # Who had the quota, and for SEPARATE the top of the waiting queue's own tree.
    other: Owner = Owner()
    own: Owner = Owner()


_BY_REASON: dict[str, Kind] = dict.fromkeys(_INACTIVE, Kind.INACTIVE) | dict.fromkeys(
    (Cause.BEHIND_WAITING_HEAD, Cause.BEHIND_BLOCKED_HEAD), Kind.STRICT_FIFO
)


class Missed(NamedTuple):
    queue: str
    amount: float
    # All of them would have had to go.
    obstacles: tuple[Obstacle, ...]


@dataclass
class Quota:
    nominal: float = 0
    reserved: float = 0
    borrowing_limit: float = math.inf
    lending_limit: float = math.inf


@dataclass
class Queues:
    """As they were at one moment, for one resource."""

    # By flavor.
    quotas: dict[str, dict[Owner, Quota]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Quota))
    )
    parents: dict[Owner, str] = field(default_factory=dict)
    inactive: set[str] = field(default_factory=set)
    # By queue and reason.
    waiting: dict[tuple[str, str], float] = field(default_factory=dict)
    # The mean request of a waiting job, by queue and cause.
    sizes: dict[tuple[str, str], float] = field(default_factory=dict)

    def root(self, owner: Owner) -> Owner:
        """Kueue leaves an inactive queue out of its cohort."""
        seen = set()
        while owner not in seen and owner.queue not in self.inactive and (parent := self.parents.get(owner)):
            seen.add(owner)
            owner = Owner(cohort=parent)
        return owner


class _Flavor:
    """What is free of one flavor. Each part is given out once."""

    def __init__(self, name: str, queues: Queues) -> None:
        self.name, self.quotas, self._root = name, queues.quotas[name], queues.root
        # By the top of a tree: what any member may borrow, and what lending limits keep for each.
        self._shared: dict[Owner, float] = defaultdict(float)
        self._kept: dict[Owner, dict[Owner, float]] = defaultdict(dict)
        self._ceilings = {o: q.nominal + q.borrowing_limit - q.reserved for o, q in self.quotas.items()}
        for owner, quota in self.quotas.items():
            root, kept = self._root(owner), max(quota.nominal - quota.lending_limit - quota.reserved, 0)
            self._shared[root] += quota.nominal - quota.reserved - kept
            if kept:
                self._kept[root][owner] = kept
        self._shared = {root: max(free, 0) for root, free in self._shared.items()}
        lenders = (root for root, free in self._shared.items() if free or self._kept[root])
        # The largest is last.
        self._lenders = sorted(
            (root for root in lenders if root.queue not in queues.inactive),
            key=lambda root: (self._in_tree(root), root),
        )
        self._lends = set(self._lenders)
        self.free = sum(map(self._in_tree, self._lenders))

    def within_reach(self, queue: Owner) -> float:
        root = self._root(queue)
        free = self._kept[root].get(queue, 0) + self._shared.get(root, 0)
        return max(min(free, self._ceilings[queue]), 0) if queue in self.quotas else 0

    def take(self, queue: Owner, amount: float) -> tuple[Obstacle, ...]:
        """The nearest quota first. Returns what stands between the queue and it."""
        root, obstacles = self._root(queue), []
        if queue not in self.quotas:
            obstacles.append(Obstacle(Kind.NO_QUOTA, self.name))
        elif amount > self._ceilings[queue] + _ROUNDING:
            obstacles.append(Obstacle(Kind.BORROWING_LIMIT, self.name))
        self._ceilings[queue] = self._ceilings.get(queue, math.inf) - amount
        tree = root
        while True:
            before, kept = amount, self._kept[tree]
            own = [(kept, queue)] if queue in kept else []
            for free, owner in chain(own, [(self._shared, tree)], ((kept, each) for each in kept)):
                if amount <= _ROUNDING:
                    break
                if part := min(free.get(owner, 0), amount):
                    free[owner] -= part
                    amount -= part
                    if free is kept and owner != queue:
                        obstacles.append(Obstacle(Kind.LENDING_LIMIT, self.name, owner))
            self.free -= (before - amount) * (tree in self._lends)
            if tree != root and amount < before:
                obstacles.append(Obstacle(Kind.SEPARATE, other=tree, own=root))
            if amount > _ROUNDING and self._lenders and tree == self._lenders[-1]:
                self._lenders.pop()
            if amount <= _ROUNDING or not self._lenders:
                return tuple(sorted(obstacles, key=lambda obstacle: obstacle.kind.value))
            tree = self._lenders[-1]

    def _in_tree(self, root: Owner) -> float:
        return self._shared[root] + sum(self._kept[root].values())


def missed(queues: Queues) -> Iterator[Missed]:
    flavors = [_Flavor(name, queues) for name in sorted(queues.quotas)]
    listed = defaultdict(list)
    for flavor in flavors:
        for owner in flavor.quotas:
            listed[owner.queue].append(flavor)
    short = []
    # First those that had the quota within reach: for them, more of it would have changed nothing.
    for (name, reason), amount in sorted(
        queues.waiting.items(), key=lambda w: (w[0][1] not in _BY_REASON, w)
    ):
        queue, kind, left = Owner(name), _BY_REASON.get(reason, Kind.OTHER), amount
        size = queues.sizes.get((name, reason)) or queues.sizes.get((name, ""), 0)
        # A job that is short of quota is larger than what was within reach, unless it is known not to be.
        least = size or (amount if kind is Kind.OTHER else 0)
        for flavor in listed[name]:
            reach = flavor.within_reach(queue)
            if reach >= least - _ROUNDING and (part := min(reach, left)) > _ROUNDING:
                flavor.take(queue, part)
                left -= part
                yield Missed(name, part, (Obstacle(kind),))
        if left == amount and reason in _SHORT_OF_QUOTA and name not in queues.inactive:
            short.append((name, amount, size))
    for name, amount, size in short:
        left = amount
        # A flavor that the queue does not list is other hardware.
        for flavor in listed[name] or flavors:
            if flavor.free >= size - _ROUNDING and (part := min(flavor.free, left)) > _ROUNDING:
                left -= part
                yield Missed(name, part, flavor.take(Owner(name), part) or (Obstacle(Kind.OTHER),))
