"""Kueue's stores, joined: the ledger follows each change of a Workload or a queue."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kueue_exporter.base.codes import Code
from kueue_exporter.base.steps import OBJECTS_PER_STEP, run_at_once
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.store import Changes, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue import queues, wire
from kueue_exporter.schedulers.kueue.ledger import Ledger
from kueue_exporter.schedulers.kueue.record import PodsReadyTimeouts, Record, read_workload
from kueue_exporter.schedulers.kueue.route import Router
from kueue_exporter.schedulers.kueue.view import View


@dataclass(frozen=True)
class Settings:
    namespaces: tuple[str, ...] = ()
    selector: str = ""
    timeouts: PodsReadyTimeouts = field(default_factory=PodsReadyTimeouts)
    kueue_namespace: str = "kueue-system"
    max_groups: int = 10000
    max_named_workloads: int = 1000


def _for_each(action: Callable[[Record], None], records: list[Record]) -> list[Exception]:
    """A bug that one record meets must not cost the others of its batch."""
    failures = []
    for record in records:
        try:
            action(record)
        except Exception as error:
            failures.append(error)
    return failures


class State:
    _changes_at_once = OBJECTS_PER_STEP

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.workloads = Store(
            wire.WORKLOADS,
            wire.Workload,
            partial(read_workload, settings.timeouts),
            Scope(settings.namespaces, label_selector=settings.selector),
            self._workloads_changed,
            self._workload_health_changed,
            self._changes_at_once,
        )
        changed, health_changed = self._queues_changed, self._queue_health_changed
        self.local_queues = Store(
            wire.LOCAL_QUEUES,
            wire.LocalQueue,
            queues.read_local_queue,
            Scope(settings.namespaces),
            changed,
            health_changed,
        )
        self.cluster_queues = Store(
            wire.CLUSTER_QUEUES,
            wire.ClusterQueue,
            queues.read_cluster_queue,
            Scope(),
            changed,
            health_changed,
        )
        self.cohorts = Store(wire.COHORTS, wire.Cohort, queues.read_cohort, Scope(), changed, health_changed)
        self.admission_checks = Store(wire.ADMISSION_CHECKS, wire.AdmissionCheck, queues.read_admission_check)
        self.leases = Store(
            wire.LEASES,
            wire.Lease,
            lambda lease: parse_time(lease.spec.renew_time) or 0,
            Scope((settings.kueue_namespace,), wire.LEADER_LEASE),
        )
        self.ledger = Ledger(Router(self.local_queues, self.cluster_queues, self.cohorts))
        # By ClusterQueue and code.
        self.transitions: defaultdict[tuple[str, Code], int] = defaultdict(int)
        self.disruptions: defaultdict[tuple[str, Code], int] = defaultdict(int)

    @property
    def lease_renewed(self) -> int | None:
        return self.leases.get(wire.LEADER_LEASE, self.settings.kueue_namespace) or None

    def view(self) -> View:
        run_at_once(self.ledger.catch_up())
        narrowed = self.settings.namespaces or self.settings.selector
        return View(self.ledger, self.cluster_queues, not narrowed)

    def _workloads_changed(self, changes: Changes[Record], first_list: bool) -> None:
        # Adding comes first, since one change's new record may be the next one's old.
        failures = _for_each(self.ledger.add, [new for _, new in changes if new])
        try:
            if not first_list:
                self._count(changes)
        finally:
            failures += _for_each(self.ledger.remove, [old for old, _ in changes if old])
        if failures:
            raise failures[0]

    def _count(self, changes: Changes[Record]) -> None:
        for old, new in changes:
            if new is None or new.group is None or (verdict := new.situation.verdict).variant:
                continue
            before = old if old and old.uid == new.uid else None
            if before is None or before.situation.verdict.code is not verdict.code:
                self.transitions[new.group.key.cluster_queue, verdict.code] += 1
            # Another time means that it ran in between, which a relist does not show.
            if verdict.disruption and not (
                before and before.verdict.disruption and before.disrupted_since == new.disrupted_since
            ):
                self.disruptions[new.group.key.cluster_queue, verdict.disruption.code] += 1

    def _workload_health_changed(self) -> None:
        """For a subclass that must act the moment a list has arrived."""

    def _queues_changed(self, changes: Changes[Any], _first_list: bool) -> None:
        if any(old != new for old, new in changes):
            self.ledger.note_queues_changed()

    def _queue_health_changed(self) -> None:
        self.ledger.note_queues_changed()
