"""The ledger at one moment, with the causes that a StrictFIFO queue's head gives to those behind it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.schedulers.kueue import wire
from kueue_exporter.schedulers.kueue.causes import ATTENTION_OF_CAUSE, Cause
from kueue_exporter.schedulers.kueue.groups import Group, GroupKey
from kueue_exporter.schedulers.kueue.ledger import Ledger, Standing, standing
from kueue_exporter.schedulers.kueue.queues import ClusterQueue
from kueue_exporter.schedulers.kueue.record import Record

# A topology failure is not here: it may be only busy nodes.
_BLOCKING = frozenset({Code.EXCEEDS_QUOTA, Code.NO_MATCHING_FLAVOR})
_YIELD_TO_A_HEAD = (None, Cause.QUEUE_RECOVERED)


class Head(NamedTuple):
    record: Record
    key: GroupKey
    # Whether it is surely first. Otherwise it is only the first that we can see.
    certain: bool

    @property
    def cause_behind(self) -> Cause | None:
        if self.key.attention is Attention.ACTION_NEEDED or self.key.code in _BLOCKING:
            return Cause.BEHIND_BLOCKED_HEAD if self.certain else Cause.BEHIND_WAITING_HEAD
        return None if self.key.unevaluated else Cause.BEHIND_WAITING_HEAD


def group_of(record: Record) -> Group:
    assert record.group is not None
    return record.group


class View:
    """Good until the event loop next runs."""

    def __init__(
        self, ledger: Ledger, cluster_queues: Store[wire.ClusterQueue, ClusterQueue], sees_every_line: bool
    ) -> None:
        self._ledger = ledger
        self._cluster_queues = cluster_queues
        self._sees_every_line = sees_every_line
        self._lines: dict[str, list[Standing]] = {}
        self.heads = {
            name: Head(line[0][-1], group_of(line[0][-1]).key, self._order_is_known(name))
            for name, line in ledger.strict_lines.items()
        }

    def key_of(self, group: Group) -> GroupKey:
        key = group.key
        if key.unevaluated and key.cause in _YIELD_TO_A_HEAD and (head := self.heads.get(key.cluster_queue)):
            cause = head.cause_behind
            return key._replace(cause=cause, attention=ATTENTION_OF_CAUSE[cause]) if cause else key
        return key

    def groups(self) -> Iterator[tuple[GroupKey, Group]]:
        """Several groups can have the same labels."""
        return ((self.key_of(group), group) for group in self._ledger.groups.values())

    def position(self, record: Record) -> int | None:
        """From 1, in its ClusterQueue's line. None outside a line, and where the order is not known."""
        key = group_of(record).key
        name = key.cluster_queue
        if not key.strategy or not self._order_is_known(name):
            return None
        if name in self._ledger.strict_lines:
            return self._ledger.strict_lines[name].bisect_left(standing(record, key)) + 1
        if name not in self._lines:
            groups = self._groups_in_line[name]
            self._lines[name] = sorted(
                standing(each, group.key) for group in groups for each in group.records
            )
        return bisect_left(self._lines[name], standing(record, key)) + 1

    @cached_property
    def _groups_in_line(self) -> dict[str, list[Group]]:
        groups = defaultdict(list)
        for key, group in self._ledger.groups.items():
            if key.strategy:
                groups[key.cluster_queue].append(group)
        return groups

    def _order_is_known(self, name: str) -> bool:
        queue = self._cluster_queues.get(name)
        return self._sees_every_line and queue is not None and not queue.usage_based
