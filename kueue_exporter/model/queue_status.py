"""A scheduler's queues as people see them: their tree, and their quota. Amounts are in thousandths."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kueue_exporter.model.codes import Attention

COHORT = "Cohort"
# Kind and name.
QueueKey = tuple[str, str]


@dataclass(frozen=True)
class QueueStatus:
    """A ClusterQueue, a Cohort or a KAI Queue."""

    kind: str
    name: str
    # It need not exist.
    parent: QueueKey | None = None
    strategy: str = ""
    # A word or two on why it admits nothing. Empty while it does.
    fault: str = ""
    attention: Attention = Attention.NONE
    # What a Cohort has beside its members' quota.
    own_quotas: tuple["QuotaStatus", ...] = ()


@dataclass(frozen=True)
class QuotaStatus:
    """One resource of one flavor. KAI has no flavors."""

    flavor: str
    resource: str
    # None where it is unlimited.
    nominal: int | None
    used: int
    # The part of its unused nominal quota that other queues have. None where that is not known.
    lent: int | None = None
    # The most that it may use, where a limit is set.
    limit: int | None = None
    # What the flavor's nodes offer, by their state. None where Nodes cannot be seen.
    offered: dict[str, int] | None = None
    # The part of its use above the nominal quota that nobody lends, as after a quota is cut.
    over: int = 0


def queues_of(queues: Iterable[QueueStatus], names: Collection[str] | None) -> dict[QueueKey, QueueStatus]:
    """Those of these names, and all above them. None stands for every name."""
    known = {(queue.kind, queue.name): queue for queue in queues}
    if names is None:
        return known
    found = {}
    for start in known:
        key = start if start[0] != COHORT and start[1] in names else None
        while key and key in known and key not in found:
            found[key] = known[key]
            key = known[key].parent
    return found
