"""Where each Workload stands: its group, its place in a StrictFIFO line, and its admission checks."""

from bisect import bisect_left, insort
from collections import defaultdict

from sortedcontainers import SortedList

from kueue_exporter.base.codes import Attention, Code
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps
from kueue_exporter.kube.informer.store import Key
from kueue_exporter.schedulers.kueue.causes import attention_with
from kueue_exporter.schedulers.kueue.groups import Group, GroupKey
from kueue_exporter.schedulers.kueue.record import Record
from kueue_exporter.schedulers.kueue.requests import Amounts
from kueue_exporter.schedulers.kueue.route import BLAMES_A_QUEUE, Route, Router
from kueue_exporter.schedulers.kueue.situation import Stance
from kueue_exporter.schedulers.kueue.verdict import FINISHED, PENDING

# Negated priority, age, tie-break, uid, namespace, name, and the record, which is never compared:
# its id tells it from its successor while both stand in line.
Standing = tuple[int, int, int, str, str, str, int, Record]
_UNEVALUATED = frozenset({Code.NO_DECISION, Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT})
_SHORTCUTS_PER_GROUP = 4
# An admission check's name and state, and a namespace.
CheckKey = tuple[str, str, str]


class _Lane:
    """The groups of the Workloads that name one LocalQueue."""

    __slots__ = ("groups", "route", "shortcuts")

    def __init__(self, route: Route) -> None:
        self.route = route
        self.groups: set[Group] = set()
        # Where a look-alike went on this route. A group that has emptied since is of no use.
        self.shortcuts: dict[tuple[Stance, tuple[Amounts, ...]], Group] = {}


def standing(record: Record, key: GroupKey) -> Standing:
    # Timestamps have whole seconds. In a tie the head is the one that Kueue has looked at, or else one
    # that can never fit: any other would have been looked at by now.
    tie_break = 0 if not key.unevaluated else 1 if key.attention is Attention.ACTION_NEEDED else 2
    priority = record.priority or 0
    return (
        -priority,
        record.queued_since,
        tie_break,
        record.uid,
        record.namespace,
        record.name,
        id(record),
        record,
    )


class Ledger:
    def __init__(self, router: Router) -> None:
        self.groups: dict[GroupKey, Group] = {}
        # Only StrictFIFO lines are kept in order, since only their heads matter to a scrape.
        self.strict_lines: defaultdict[str, SortedList[Standing]] = defaultdict(SortedList)
        self.checks: defaultdict[CheckKey, list[int]] = defaultdict(list)
        self._router = router
        self._lanes: dict[Key, _Lane] = {}
        self._queues_changed = False
        self._lanes_to_review: set[Key] = set()
        self._misplaced: set[Record] = set()

    def add(self, record: Record) -> None:
        stance = record.situation.stance
        key = (record.namespace, stance.local_queue)
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = _Lane(self._router.route(*key))
        elif self._queues_changed or self._lanes_to_review:
            self._review(key, lane)
        group = lane.shortcuts.get((stance, record.minimums))
        if group is None or not group.records:
            group = self._find_group(record, lane)
        group.enter(record)
        if group.strict:
            self.strict_lines[group.key.cluster_queue].add(standing(record, group.key))
        for name, state, since in record.checks:
            insort(self.checks[name, state, record.namespace], since)
        record.group = group

    def remove(self, record: Record) -> None:
        group = record.group
        if group is None:
            return  # Adding it failed, and the store is trying again.
        record.group = None
        if self._misplaced:
            self._misplaced.discard(record)
        group.leave(record)
        key = group.key
        if group.strict:
            line = self.strict_lines[key.cluster_queue]
            line.remove(standing(record, key))
            if not line:
                del self.strict_lines[key.cluster_queue]
        if not group.records:
            del self.groups[key]
            lane = self._lanes[key.namespace, key.local_queue]
            lane.groups.remove(group)
            if not lane.groups:
                del self._lanes[key.namespace, key.local_queue]
        for name, state, since in record.checks:
            times = self.checks[name, state, record.namespace]
            del times[bisect_left(times, since)]
            if not times:
                del self.checks[name, state, record.namespace]

    def route_of(self, record: Record) -> Route:
        return self._lanes[record.namespace, record.situation.stance.local_queue].route

    def note_queues_changed(self) -> None:
        """Costs nothing now. `catch_up` does the work, once for any number of changes."""
        self._router.forget()
        self._queues_changed = True

    def catch_up(self) -> Steps:
        """Place again the Workloads whose route has changed. Events may arrive between the steps."""
        done = 0
        while self._queues_changed or self._lanes_to_review or self._misplaced:
            if self._queues_changed:
                self._queues_changed, self._lanes_to_review = False, set(self._lanes)
            elif self._lanes_to_review:
                key = self._lanes_to_review.pop()
                if key in self._lanes:
                    done += self._review(key, self._lanes[key])
            else:
                record = self._misplaced.pop()
                self.remove(record)
                self.add(record)
            done += 1
            if done >= OBJECTS_PER_STEP:
                done = 0
                yield

    def _review(self, key: Key, lane: _Lane) -> int:
        """Returns how many Workloads it found misplaced."""
        route = self._router.route(*key)
        if route == lane.route:
            return 0
        lane.route = route
        lane.shortcuts.clear()
        self._misplaced.update(record for group in lane.groups for record in group.records)
        return sum(len(group.records) for group in lane.groups)

    def _find_group(self, record: Record, lane: _Lane) -> Group:
        key = _group_key(record.namespace, record.situation.stance, record.minimums, lane.route)
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(key)
            lane.groups.add(group)
        if len(lane.shortcuts) >= _SHORTCUTS_PER_GROUP * len(lane.groups):
            lane.shortcuts.clear()
        lane.shortcuts[record.situation.stance, record.minimums] = group
        return group


def _group_key(namespace: str, stance: Stance, minimums: tuple[Amounts, ...], route: Route) -> GroupKey:
    phase, code, cause, strategy, unevaluated = stance.phase, stance.code, stance.own_cause, "", False
    if phase is PENDING or phase is FINISHED:
        cluster_queue = route.cluster_queue or stance.reserved_in
        if stance.awaiting_admission:
            cause = route.cause_of(code, minimums)
        if stance.in_line and route.strategy:
            strategy = route.strategy
            unevaluated = code in _UNEVALUATED or (route.both_active and code in BLAMES_A_QUEUE)
    else:
        cluster_queue = stance.reserved_in or route.cluster_queue
    attention, queue = attention_with(cause, stance.attention), stance.local_queue
    return GroupKey(
        namespace, queue, cluster_queue, phase, code, cause, attention, strategy, unevaluated, stance.variant
    )
