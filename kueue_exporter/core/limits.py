"""Cardinality limits, under which one tenant's flood of series never hides another's trouble."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from kueue_exporter.base.metrics import OTHER
from kueue_exporter.base.steps import OBJECTS_PER_STEP
from kueue_exporter.core.codes import ATTENTION_RANK, Attention
from kueue_exporter.core.index import NAMES_PER_GROUP, NO_TIME, Tally
from kueue_exporter.core.job import GroupKey, Job

RESOURCES_PER_NAMESPACE = 16
T = TypeVar("T")


class Labels(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    phase: str
    code: str
    cause: str
    attention: Attention


Labelled = dict[Labels, list[T]]


def label_groups(groups: Iterable[tuple[GroupKey, T]]) -> Labelled[T]:
    labelled: Labelled[T] = {}
    for key, group in groups:
        labels = Labels(
            key.namespace,
            key.local_queue,
            key.cluster_queue,
            key.phase,
            key.code,
            key.cause or "",
            key.attention,
        )
        labelled.setdefault(labels, []).append(group)
    return labelled


def fold_groups(
    labelled: Labelled[T],
    limit: int,
    local_queue_exists: Callable[[str, str], object] = lambda name, namespace: False,
    cluster_queue_exists: Callable[[str], object] = lambda name: False,
) -> tuple[Labelled[T], int]:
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
    namespaces: defaultdict[str, Labelled[T]] = defaultdict(dict)
    for labels, groups in labelled.items():
        namespaces[labels.namespace][labels] = groups
    size = len(labelled)
    largest_first = sorted((-len(within), namespace, 0) for namespace, within in namespaces.items())
    while size > limit and largest_first:
        _, namespace, step = heapq.heappop(largest_first)
        folded: Labelled[T] = {}
        for labels, groups in namespaces[namespace].items():
            folded.setdefault(folds[step](labels), []).extend(groups)
        if len(folded) < len(namespaces[namespace]):
            size -= len(namespaces[namespace]) - len(folded)
            namespaces[namespace] = folded
        if step + 1 < len(folds):
            heapq.heappush(largest_first, (-len(namespaces[namespace]), namespace, step + 1))
    result = {labels: groups for within in namespaces.values() for labels, groups in within.items()}
    return result, sum(labels not in result for labels in labelled)


def oldest(groups: Sequence[Tally]) -> list[Job]:
    if len(groups) == 1:
        return groups[0].oldest
    jobs = (job for group in groups for job in group.oldest)
    return heapq.nsmallest(NAMES_PER_GROUP, jobs, key=lambda job: (job.diagnosis.since or NO_TIME, job.name))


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
    return list(itertools.islice(itertools.chain.from_iterable(turns), limit))


def share_names(
    labelled: Labelled[Tally], limit: int
) -> Generator[None, None, tuple[list[tuple[Labels, Job]], int]]:
    """Choose the jobs to name, and count those left out. Each group's oldest goes before any group's next."""
    wishes = []
    for done, (labels, groups) in enumerate(labelled.items(), 1):
        if labels.attention is not Attention.NONE:
            rank = ATTENTION_RANK[labels.attention]
            for place, job in enumerate(oldest(groups)):
                if since := job.diagnosis.since:
                    wishes.append((labels.namespace, (rank, place, since, labels), (labels, job)))
        if done % OBJECTS_PER_STEP == 0:
            yield
    named = take_turns(wishes, limit)
    return named, len(wishes) - len(named)


def resources_to_drop(labelled: Labelled[Tally], covered: set[str]) -> dict[str, set[str]]:
    """By namespace, the resource names to leave out."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for labels, groups in labelled.items():
        for group in groups:
            names[labels.namespace].update(group.requests)
    return {
        namespace: used - covered for namespace, used in names.items() if len(used) > RESOURCES_PER_NAMESPACE
    }
