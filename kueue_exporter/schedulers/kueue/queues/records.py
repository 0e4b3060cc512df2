"""What is kept of queues, cohorts and admission checks."""

from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.base.text import MAX_NAME_LENGTH, plain_punctuation
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import ConditionsStatus, find_condition
from kueue_exporter.kube.quantity import MILLI, parse_quantity
from kueue_exporter.model.codes import Cause
from kueue_exporter.schedulers.kueue import api

_NOT_STOPPED = "None"


class Activity(NamedTuple):
    """An Active condition. `active` is None until Kueue has written one."""

    active: bool | None = None
    reason: str = ""
    message: str = ""
    since: int | None = None


class Quota(NamedTuple):
    group: int
    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None
    lending_limit: int | None = None


class Reservation(NamedTuple):
    flavor: str
    resource: str
    total: int
    borrowed: int


@dataclass(frozen=True, slots=True)
class LocalQueue:
    namespace: str
    name: str
    cluster_queue: str
    stopped: bool
    deleting: bool
    activity: Activity
    # Its stop evicts the admitted Workloads too.
    drains: bool = False
    # In fair sharing, in thousandths.
    weight: int = MILLI


@dataclass(frozen=True, slots=True)
class ClusterQueue:
    name: str
    cohort: str
    strategy: str
    stop_policy: str
    usage_based: bool
    quotas: tuple[Quota, ...]
    activity: Activity
    # Its preemption policies: withinClusterQueue and reclaimWithinCohort.
    preempts_within: str
    reclaims: str
    reservations: tuple[Reservation, ...]
    # How many Workloads hold them.
    reserving: int
    edited: int
    pending: int | None = None
    # None matches no namespace.
    namespace_selector: api.LabelSelector | None = None
    admission_checks: tuple[api.CheckRule, ...] = ()
    fair_sharing: bool = False
    borrow_within_cohort: api.BorrowWithinCohort = api.BorrowWithinCohort()  # noqa: RUF009
    # It tries its other flavors before it borrows.
    borrows_last: bool = False
    # No answer rests on these. `plan` tells when they change.
    weight: int = MILLI
    fungibility: api.FlavorFungibility = api.FlavorFungibility()  # noqa: RUF009
    migration: api.Migration = api.Migration()  # noqa: RUF009

    @property
    def stopped(self) -> bool:
        return self.stop_policy != _NOT_STOPPED

    @property
    def terminating(self) -> bool:
        return self.activity.reason == "Terminating"

    @property
    def fault(self) -> Cause | None:
        """Why it is inactive, other than being stopped. The reason names one fault, the message all."""
        if self.activity.active is not False:
            return None
        reason, message = self.activity.reason, self.activity.message
        words = f"{reason} {message}"
        if "FlavorNotFound" in words or "missing ResourceFlavor" in words:
            return Cause.QUEUE_FLAVOR_MISSING
        if any(sign in words for sign in _CHECK_FAULTS):
            return Cause.QUEUE_CHECK_UNAVAILABLE
        faults = message.removeprefix("Can't admit new workloads: ").rstrip(".").split(", ")
        # Kueue lists this beside a stop even on a MultiKueue manager, which needs no Topology.
        faults = [fault for fault in faults if not fault.startswith("there is no Topology")]
        return None if reason == "Stopped" and len(faults) <= 1 else Cause.QUEUE_MISCONFIGURED


_CHECK_FAULTS = (
    "CheckNotFound",
    "AdmissionCheckInactive",
    "missing AdmissionCheck",
    "inactive AdmissionCheck",
)


@dataclass(frozen=True, slots=True)
class Cohort:
    name: str
    parent: str
    quotas: tuple[Quota, ...]
    edited: int
    weight: int = MILLI


@dataclass(frozen=True, slots=True)
class AdmissionCheck:
    name: str
    controller: str
    activity: Activity
    parameters: api.CheckParameters = api.CheckParameters()  # noqa: RUF009

    @property
    def is_multikueue(self) -> bool:
        return self.controller == "kueue.x-k8s.io/multikueue"

    @property
    def lacks_workers(self) -> bool:
        """It stays Active while one worker cluster is left."""
        return self.activity.reason == "SomeActiveClusters"


def read_local_queue(queue: api.LocalQueue) -> LocalQueue:
    return LocalQueue(
        namespace=queue.metadata.namespace,
        name=queue.metadata.name,
        cluster_queue=queue.spec.cluster_queue[:MAX_NAME_LENGTH],
        stopped=queue.spec.stop_policy not in ("", _NOT_STOPPED),
        drains=queue.spec.stop_policy == "HoldAndDrain",
        weight=parse_quantity(queue.spec.fair_sharing.weight),
        deleting=bool(queue.metadata.deletion_timestamp),
        activity=_activity(queue.status),
    )


def read_cluster_queue(queue: api.ClusterQueue) -> ClusterQueue:
    spec = queue.spec
    reservations = {
        (flavor.name, usage.name): (parse_quantity(usage.total), parse_quantity(usage.borrowed))
        for flavor in queue.status.flavors_reservation
        for usage in flavor.resources
    }
    return ClusterQueue(
        name=queue.metadata.name,
        cohort=spec.cohort_name or spec.cohort,
        strategy=spec.queueing_strategy or "BestEffortFIFO",
        stop_policy=spec.stop_policy or _NOT_STOPPED,
        usage_based=spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing",
        quotas=_quotas((queue.status.effective_quotas or spec).resource_groups),
        activity=_activity(queue.status),
        preempts_within=spec.preemption.within_cluster_queue,
        reclaims=spec.preemption.reclaim_within_cohort,
        reserving=queue.status.reserving_workloads,
        reservations=tuple(Reservation(*key, *amounts) for key, amounts in reservations.items()),
        edited=_edited(queue.metadata),
        pending=queue.status.pending_workloads,
        fair_sharing=queue.status.fair_sharing is not None,
        borrow_within_cohort=spec.preemption.borrow_within_cohort,
        borrows_last=spec.flavor_fungibility.when_can_borrow == "TryNextFlavor",
        weight=parse_quantity(spec.fair_sharing.weight),
        fungibility=spec.flavor_fungibility,
        migration=spec.concurrent_admission_policy.migration,
        namespace_selector=spec.namespace_selector,
        admission_checks=(
            *map(api.CheckRule, spec.admission_checks),
            *spec.admission_checks_strategy.admission_checks,
        ),
    )


def read_cohort(cohort: api.Cohort) -> Cohort:
    spec = cohort.spec
    parent = spec.parent_name or spec.parent
    quotas = _quotas((cohort.status.effective_quotas or spec).resource_groups)
    weight = parse_quantity(spec.fair_sharing.weight)
    return Cohort(cohort.metadata.name, parent, quotas, _edited(cohort.metadata), weight)


def read_admission_check(check: api.AdmissionCheck) -> AdmissionCheck:
    spec = check.spec
    return AdmissionCheck(check.metadata.name, spec.controller_name, _activity(check.status), spec.parameters)


def _edited(metadata: api.QuotaMeta) -> int:
    """When anything but its status was last written."""
    times = [entry.time for entry in metadata.managed_fields if not entry.subresource]
    return max(parse_time(time) or 0 for time in (metadata.creation_timestamp, *times))


def _activity(status: ConditionsStatus) -> Activity:
    condition = find_condition(status.conditions, "Active")
    if condition is None:
        return Activity()
    active = {"True": True, "False": False}.get(condition.status)
    since = parse_time(condition.last_transition_time)
    return Activity(active, condition.reason[:MAX_NAME_LENGTH], plain_punctuation(condition.message), since)


def _quotas(groups: tuple[api.ResourceGroup, ...]) -> tuple[Quota, ...]:
    # Keyed, since a repeated flavor would repeat a series, and Prometheus refuses that.
    quotas = {
        (flavor.name, quota.name): Quota(
            index,
            flavor.name,
            quota.name,
            parse_quantity(quota.nominal_quota),
            None if quota.borrowing_limit is None else parse_quantity(quota.borrowing_limit),
            None if quota.lending_limit is None else parse_quantity(quota.lending_limit),
        )
        for index, group in enumerate(groups)
        for flavor in group.flavors
        for quota in flavor.resources
    }
    return tuple(quotas.values())
