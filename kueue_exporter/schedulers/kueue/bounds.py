"""Limits on the series that tenants can cause, such that one tenant's flood never hides another's trouble."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kueue_exporter.base.codes import ATTENTION_RANK, Attention
from kueue_exporter.base.metrics import OTHER
from kueue_exporter.schedulers.kueue.ages import NO_TIME
from kueue_exporter.schedulers.kueue.groups import NAMES_PER_GROUP, GroupKey, Tally
from kueue_exporter.schedulers.kueue.record import Record

RESOURCES_PER_NAMESPACE = 16


class Labels(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    phase: str
    code: str
    cause: str
    attention: Attention


Labelled = dict[Labels, list[Tally]]
Fold = Callable[[Labels], Labels]


def label_groups(groups: Iterable[tuple[GroupKey, Tally]]) -> Labelled:
    labelled: Labelled = {}
    for key, group in groups:
        labelled.setdefault(Labels(*key[:5], key.cause or "", key.attention), []).append(group)
    return labelled


def fold_groups(
    labelled: Labelled,
    limit: int,
    local_queue_exists: Callable[[str, str], object],
    cluster_queue_exists: Callable[[str], object],
) -> tuple[Labelled, int]:
    """Fold queue names into OTHER until `limit` holds, and count the groups that lost a name.

    The namespace with the most groups always goes next, and loses its invented names before its real ones.
    """
    if len(labelled) <= limit:
        return labelled, 0

    def any_local_queue(labels: Labels) -> Labels:
        return Labels(labels.namespace, OTHER, *labels[2:])

    def invented_local_queue(labels: Labels) -> Labels:
        return labels if local_queue_exists(labels.local_queue, labels.namespace) else any_local_queue(labels)

    def invented_cluster_queue(labels: Labels) -> Labels:
        keep = not labels.cluster_queue or cluster_queue_exists(labels.cluster_queue)
        return labels if keep else Labels(labels.namespace, OTHER, OTHER, *labels[3:])

    folds: tuple[Fold, ...] = (invented_local_queue, any_local_queue, invented_cluster_queue)
    namespaces: defaultdict[str, Labelled] = defaultdict(dict)
    for labels, groups in labelled.items():
        namespaces[labels.namespace][labels] = groups
    size = len(labelled)
    largest_first = sorted((-len(within), namespace, 0) for namespace, within in namespaces.items())
    while size > limit and largest_first:
        _, namespace, step = heapq.heappop(largest_first)
        folded = _fold(namespaces[namespace], folds[step])
        if len(folded) < len(namespaces[namespace]):
            size -= len(namespaces[namespace]) - len(folded)
            namespaces[namespace] = folded
        if step + 1 < len(folds):
            heapq.heappush(largest_first, (-len(namespaces[namespace]), namespace, step + 1))
    result = {labels: groups for within in namespaces.values() for labels, groups in within.items()}
    return result, sum(labels not in result for labels in labelled)


def _fold(labelled: Labelled, fold: Fold) -> Labelled:
    folded: Labelled = {}
    for labels, groups in labelled.items():
        folded.setdefault(fold(labels), []).extend(groups)
    return folded


def oldest(groups: Sequence[Tally]) -> list[Record]:
    if len(groups) == 1:
        return groups[0].oldest
    records = (record for group in groups for record in group.oldest)
    return heapq.nsmallest(NAMES_PER_GROUP, records, key=lambda each: (each.since or NO_TIME, each.name))


def share_names(labelled: Labelled, limit: int) -> tuple[list[tuple[Labels, Record]], int]:
    """Choose the Workloads to name, and count those left out.

    Namespaces take turns, so each has its worst named before any has a second. Within a turn, and
    within a namespace, action_needed goes first, and each group's oldest goes before any group's next.
    """
    wishes: defaultdict[str, list[tuple[int, int, int, Labels, Record]]] = defaultdict(list)
    for labels, groups in labelled.items():
        if labels.attention is not Attention.NONE:
            rank, within = ATTENTION_RANK[labels.attention], wishes[labels.namespace]
            for place, record in enumerate(oldest(groups)):
                if record.since:
                    within.append((rank, place, record.since, labels, record))
    turns = itertools.zip_longest(*map(sorted, wishes.values()))
    in_order = (wish[3:] for turn in turns for wish in sorted(filter(None, turn)))
    named = list(itertools.islice(in_order, limit))
    return named, sum(map(len, wishes.values())) - len(named)


def resources_to_drop(labelled: Labelled, covered: set[str]) -> dict[str, set[str]]:
    """By namespace, the resource names to leave out."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for labels, groups in labelled.items():
        for group in groups:
            names[labels.namespace].update(group.amounts)
    return {
        namespace: used - covered for namespace, used in names.items() if len(used) > RESOURCES_PER_NAMESPACE
    }
