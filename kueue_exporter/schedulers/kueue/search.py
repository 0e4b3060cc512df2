"""Finding Workloads: by name or owner, or a page of them, worst and oldest first."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from kueue_exporter.base.codes import ATTENTION_RANK, Attention
from kueue_exporter.base.text import check_target
from kueue_exporter.schedulers.kueue.groups import Group, GroupKey
from kueue_exporter.schedulers.kueue.record import Record
from kueue_exporter.schedulers.kueue.state import State
from kueue_exporter.schedulers.kueue.verdict import Phase
from kueue_exporter.schedulers.kueue.view import View

FILTERS = ("namespace", "cluster_queue", "code", "cause", "attention")
NEEDS_A_LOOK = tuple(attention for attention in Attention if attention is not Attention.NONE)
# Attention rank, since, name and namespace. A page goes on after one, so changes cause no gaps or repeats.
Cursor = tuple[int, int, str, str]
_START: Cursor = (-1, 0, "", "")


class Found(NamedTuple):
    records: list[Record]
    total: int
    next_page: Cursor | None


def find_page(
    view: View, filters: Mapping[str, Collection[str]], limit: int | None = None, after: Cursor | None = None
) -> Found:
    """`filters` has, for any of FILTERS, the values to allow. The empty string stands for absent."""
    matching = list(view.groups())
    for label, allowed in filters.items():
        matching = [(key, group) for key, group in matching if (getattr(key, label) or "") in allowed]
    merged = heapq.merge(*(_members_after(key, group, after or _START) for key, group in matching))
    page = list(islice(merged, limit))
    more = next(merged, None) is not None
    total = sum(len(group.records) for _, group in matching)
    return Found([record for _, record in page], total, page[-1][0] if more else None)


def _members_after(key: GroupKey, group: Group, after: Cursor) -> Iterator[tuple[Cursor, Record]]:
    rank = ATTENTION_RANK[key.attention]
    if rank < after[0]:
        return
    for since, record in group.starting_at(*(after if rank == after[0] else _START)[1:3]):
        cursor = (rank, since, record.name, key.namespace)
        if cursor > after:
            yield cursor, record


class Target(NamedTuple):
    """A Workload's name, or its owner's kind and name."""

    kind: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Takes what kubectl prints and accepts: `train`, `job/train`, `jobs.batch/train`, `workload/x`."""
        kind, _, name = check_target(text).rpartition("/")
        kind = kind.partition(".")[0].lower()
        return cls(None if kind in ("", "workload", "workloads", "wl", "kwl") else kind, name)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}" if self.kind else self.name

    def matches(self, record: Record) -> bool:
        if self.kind is None:
            return record.name == self.name
        owners = record.owners or ((record.situation.owner_kind, record.owner_name),)
        return any(
            name == self.name and self.kind in (kind.lower(), f"{kind.lower()}s") for kind, name in owners
        )


def find_target(state: State, target: Target, namespace: str | None) -> list[Record]:
    """In each namespace that has one: the Workload of that name, or the owner's newest, unfinished if any."""
    if target.kind is None and namespace:
        record = state.workloads.get(target.name, namespace)
        return [record] if record else []
    candidates = [
        record
        for record in state.workloads.records()
        if namespace in (None, record.namespace) and target.matches(record)
    ]
    candidates.sort(key=_recency)
    return list({record.namespace: record for record in candidates}.values())


def _recency(record: Record) -> tuple[bool, int, str]:
    return record.verdict.phase is not Phase.FINISHED, record.created or 0, record.name
