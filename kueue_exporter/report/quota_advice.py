"""The change that would have let a queue's jobs use the quota that stood free."""

from kueue_exporter.report.free_quota import Kind, Obstacle, Owner

_MOST_CHANGES = 4


def advise_queue(queue: str, obstacles: tuple[Obstacle, ...]) -> str:
    changes = [_change(queue, obstacle) for obstacle in obstacles[:_MOST_CHANGES]]
    more = len(obstacles) - len(changes)
    return " ".join([*changes, f"Do likewise for {more} more."] if more else changes)


def _change(queue: str, obstacle: Obstacle) -> str:
    own, other, flavor = f"ClusterQueue {queue}", _named(obstacle.other), f"flavor {obstacle.flavor}"
    return {
        Kind.INACTIVE: f"Repair {own}, which was inactive; kueue-exporter check says why.",
        Kind.STRICT_FIFO: f"Set the queueingStrategy of {own} to BestEffortFIFO, so that jobs can pass a "
        "head that does not fit. Large jobs may then wait longer.",
        Kind.OTHER: f"This quota was within reach of {own}, so look at what else its jobs ask for: other "
        "resources, one flavor, or more at once. kueue-exporter explain says which while they wait.",
        Kind.NO_QUOTA: f"Add {flavor} to {own}, if its jobs can run there.",
        Kind.SEPARATE: _joining(obstacle.own, obstacle.other),
        Kind.BORROWING_LIMIT: f"Raise the borrowingLimit of {own} for {flavor}.",
        Kind.LENDING_LIMIT: f"Raise the lendingLimit of {other} for {flavor}, so that {own} can borrow it.",
    }[obstacle.kind]


def _joining(own: Owner, other: Owner) -> str:
    lender = f"{_named(other)}, which had the free quota"
    if own.cohort and other.cohort:
        return f"Give {_named(own)} the same parent as {lender}."
    if own.cohort:
        return f"Put {lender}, in {_named(own)}."
    return (
        f"Put {_named(own)} in {lender}."
        if other.cohort
        else f"Put {_named(own)} in one cohort with {lender}."
    )


def _named(owner: Owner) -> str:
    return f"ClusterQueue {owner.queue}" if owner.queue else f"cohort {owner.cohort}"
