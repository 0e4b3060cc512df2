"""The series about queues, admission checks and Kueue itself."""

from collections import defaultdict
from collections.abc import Iterator

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.schedulers.kueue.queues.order import never_fits
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.result import KueueResult

_QUOTA = ("cluster_queue", "flavor", "resource")
_CHECK = ("admission_check", "controller", "state", "namespace")
_ACTIVE = "1 if its Active condition is True, else 0. The reason is empty until Kueue has written one."
INFO = Metric(
    "cluster_queue_info", ("cluster_queue", "cohort", "strategy", "stop_policy"), "Always 1.", combine=None
)
ACTIVE = Metric("cluster_queue_active", ("cluster_queue", "reason"), _ACTIVE, combine=min)
HEAD = Metric(
    "cluster_queue_head_info",
    ("cluster_queue", "namespace", "workload", "owner_kind", "owner_name", "code", "cause"),
    "1 for the first Workload in a StrictFIFO queue, where the order is known.",
    combine=None,
)
LATER_BLOCKERS = Metric(
    "cluster_queue_later_blockers",
    ("cluster_queue",),
    "Workloads behind the head that blocks a StrictFIFO queue, which will block it in their turn.",
)
NOMINAL = Metric("cluster_queue_nominal_quota", _QUOTA, "Nominal quota, in base units.")
COHORT_NOMINAL = Metric(
    "cohort_nominal_quota", ("cohort", "flavor", "resource"), "The quota that a Cohort itself holds."
)
BORROWING_LIMIT = Metric("cluster_queue_borrowing_limit", _QUOTA, "The borrowingLimit, where one is set.")
LENDING_LIMIT = Metric("cluster_queue_lending_limit", _QUOTA, "The lendingLimit, where one is set.")
COHORT_INFO = Metric("cohort_info", ("cohort", "parent"), "1 for each Cohort object.", combine=None)
RESERVED = Metric("cluster_queue_reserved", _QUOTA, "Quota that Workloads have reserved, in base units.")
BORROWED = Metric("cluster_queue_borrowed", _QUOTA, "The part of the reserved quota that is borrowed.")
LOCAL_ACTIVE = Metric(
    "local_queue_active", ("namespace", "local_queue", "cluster_queue", "reason"), _ACTIVE, combine=min
)
CHECK_ACTIVE = Metric("admission_check_active", ("admission_check", "reason"), _ACTIVE, combine=min)
CHECK_WORKLOADS = Metric(
    "admission_check_workloads",
    _CHECK,
    "Active Workloads by the state of a check. Pending and Ready count only while quota is held.",
)
CHECK_OLDEST = Metric(
    "admission_check_oldest_since_timestamp_seconds",
    _CHECK,
    "When the oldest of them entered the state. Pending counts from the quota reservation at the earliest.",
    combine=min,
)
LEASE = Metric("controller_lease_renew_timestamp_seconds", (), "When Kueue's leader last renewed its Lease.")
METRICS = (
    *(INFO, ACTIVE, HEAD, LATER_BLOCKERS, NOMINAL, COHORT_NOMINAL, RESERVED, BORROWED, LOCAL_ACTIVE),
    *(BORROWING_LIMIT, LENDING_LIMIT, COHORT_INFO),
    *(CHECK_ACTIVE, CHECK_WORKLOADS, CHECK_OLDEST, LEASE),
)


def collect_queues(every: Queues) -> Iterator[Family]:
    queues = list(every.cluster.records())
    yield INFO.of(((queue.name, queue.cohort, queue.strategy, queue.stop_policy), 1) for queue in queues)
    yield ACTIVE.of(((queue.name, queue.activity.reason), bool(queue.activity.active)) for queue in queues)
    yield NOMINAL.of(
        ((queue.name, quota.flavor, quota.resource), quota.nominal / MILLI)
        for queue in queues
        for quota in queue.quotas
    )
    yield COHORT_NOMINAL.of(
        ((cohort.name, quota.flavor, quota.resource), quota.nominal / MILLI)
        for cohort in every.cohorts.records()
        for quota in cohort.quotas
    )
    quotas = [((queue.name, each.flavor, each.resource), each) for queue in queues for each in queue.quotas]
    yield BORROWING_LIMIT.of(
        (labels, each.borrowing_limit / MILLI) for labels, each in quotas if each.borrowing_limit is not None
    )
    yield LENDING_LIMIT.of(
        (labels, each.lending_limit / MILLI) for labels, each in quotas if each.lending_limit is not None
    )
    yield COHORT_INFO.of(((cohort.name, cohort.parent), 1) for cohort in every.cohorts.records())
    usage = [
        ((queue.name, held.flavor, held.resource), held) for queue in queues for held in queue.reservations
    ]
    yield RESERVED.of((labels, held.total / MILLI) for labels, held in usage)
    yield BORROWED.of((labels, held.borrowed / MILLI) for labels, held in usage)
    yield LOCAL_ACTIVE.of(
        (
            (queue.namespace, queue.name, queue.cluster_queue, queue.activity.reason),
            bool(queue.activity.active),
        )
        for queue in every.local.records()
    )
    yield CHECK_ACTIVE.of(
        ((check.name, check.activity.reason), bool(check.activity.active)) for check in every.checks.records()
    )


def collect_heads_and_checks(kueue: KueueResult) -> Iterator[Family]:
    yield HEAD.of(
        (
            (
                queue,
                job.namespace,
                job.name,
                job.owner_kind,
                job.owner_name,
                verdict.code,
                verdict.cause or "",
            ),
            1,
        )
        for queue, (job, verdict, certain) in kueue.order.heads.items()
        if certain
    )
    blocked = (
        queue for queue, head in kueue.order.heads.items() if head.certain and never_fits(head.verdict)
    )
    yield LATER_BLOCKERS.of(((queue,), len(kueue.order.later_blockers(queue))) for queue in blocked)
    controllers = {check.name: check.controller for check in kueue.queues.checks.records()}
    checks: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for job in kueue.in_namespace(None):
        for check in job.diagnosis.checks:
            checks[check.name, controllers.get(check.name, ""), check.state, job.namespace].append(
                check.since
            )
    yield CHECK_WORKLOADS.of((labels, len(times)) for labels, times in checks.items())
    yield CHECK_OLDEST.of((labels, min(times)) for labels, times in checks.items() if min(times))
