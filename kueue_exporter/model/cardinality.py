"""Cardinality limits, under which one tenant's flood of series never hides another's trouble."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from kueue_exporter.base.metrics import OTHER
from kueue_exporter.model.codes import ATTENTION_RANK, Attention
from kueue_exporter.model.job import Job
from kueue_exporter.model.verdicts import Group, age_order

RESOURCES_PER_NAMESPACE = 16
NAMES_PER_GROUP = 3
T = TypeVar("T")


class Labels(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    phase: str
    code: str
    cause: str
    attention: Attention


Labelled = dict[Labels, list[Group]]


def label_groups(groups: Iterable[Group]) -> Labelled:
    labelled: Labelled = {}
    for group in groups:
        verdict = group.verdict
        labels = Labels(
            verdict.namespace,
            verdict.local_queue,
            verdict.cluster_queue,
            verdict.phase,
            verdict.code,
            verdict.cause or "",
            verdict.attention,
        )
        labelled.setdefault(labels, []).append(group)
    return labelled


def fold_groups(
    labelled: Labelled,
    limit: int,
    local_queue_exists: Callable[[str, str], object] = lambda name, namespace: False,
    cluster_queue_exists: Callable[[str], object] = lambda name: False,
) -> tuple[Labelled, int]:
    """Fold queue names into OTHER until `limit` holds, and count the groups that lost a name.

    The namespace with the most groups always goes next, and loses its invented names before its real ones.
    """
    if len(labelled) <= limit:
        return labelled, 0

    def any_local_queue(labels: Labels) -> Labels:
        return labels._replace(local_queue=OTHER)

    def invented_local_queue(labels: Labels) -> Labels:
        return labels if local_queue_exists(labels.local_queue, labels.namespace) else any_local_queue(labels)

    def invented_cluster_queue(labels: Labels) -> Labels:
        keep = not labels.cluster_queue or cluster_queue_exists(labels.cluster_queue)
        return labels if keep else labels._replace(local_queue=OTHER, cluster_queue=OTHER)

    folds = (invented_local_queue, any_local_queue, invented_cluster_queue)
    namespaces: defaultdict[str, Labelled] = defaultdict(dict)
    for labels, groups in labelled.items():
        namespaces[labels.namespace][labels] = groups
    size = len(labelled)
    largest_first = sorted((-len(within), namespace, 0) for namespace, within in namespaces.items())
    while size > limit and largest_first:
        _, namespace, step = heapq.heappop(largest_first)
        folded: Labelled = {}
        for labels, groups in namespaces[namespace].items():
            folded.setdefault(folds[step](labels), []).extend(groups)
        if len(folded) < len(namespaces[namespace]):
            size -= len(namespaces[namespace]) - len(folded)
            namespaces[namespace] = folded
        if step + 1 < len(folds):
            heapq.heappush(largest_first, (-len(namespaces[namespace]), namespace, step + 1))
    result = {labels: groups for within in namespaces.values() for labels, groups in within.items()}
    return result, sum(labels not in result for labels in labelled)


def oldest(groups: Sequence[Group]) -> list[Job]:
    return heapq.nsmallest(NAMES_PER_GROUP, chain.from_iterable(each.jobs for each in groups), key=age_order)


def take_turns(wishes: Iterable[tuple[Hashable, Any, T]], limit: int) -> list[T]:
    """Of (namespace, rank, wish), each namespace gets its lowest rank before any gets a second wish."""
    turns: list[list[T]] = []
    had: dict[Hashable, int] = {}
    for namespace, _, wish in sorted(wishes, key=itemgetter(1)):
        turn = had[namespace] = had.get(namespace, -1) + 1
        if turn < len(turns):
            turns[turn].append(wish)
        elif turn < limit:
            turns.append([wish])
    return list(islice(chain.from_iterable(turns), limit))


def share_names(oldest: Mapping[Labels, Sequence[Job]], limit: int) -> tuple[list[tuple[Labels, Job]], int]:
    """Choose the jobs to name, and count those left out. Each group's oldest goes before any group's next."""
    wishes = [
        (labels.namespace, (ATTENTION_RANK[labels.attention], place, since, labels), (labels, job))
        for labels, jobs in oldest.items()
        for place, job in enumerate(jobs)
        if (since := job.diagnosis.since)
    ]
    named = take_turns(wishes, limit)
    return named, len(wishes) - len(named)


def resources_to_drop(labelled: Labelled, covered: set[str]) -> dict[str, set[str]]:
    """By namespace, the resource names to leave out."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for labels, groups in labelled.items():
        for group in groups:
            names[labels.namespace].update(group.requests)
    return {
        namespace: used - covered for namespace, used in names.items() if len(used) > RESOURCES_PER_NAMESPACE
    }
