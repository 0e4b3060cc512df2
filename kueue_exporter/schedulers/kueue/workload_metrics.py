"""The series about Workloads."""

from collections import Counter
from collections.abc import Iterator

from kueue_exporter.base.metrics import OTHER, PAUSE, Collected, Family, Metric, Sample
from kueue_exporter.cluster.requests import COMMON_RESOURCES
from kueue_exporter.core import limits
from kueue_exporter.core.codes import Attention, Code
from kueue_exporter.core.index import Group, Tally
from kueue_exporter.core.limits import Labelled, Labels
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.view import WorkloadView

_GROUP = Labels._fields
_QUEUE = _GROUP[:3]
WORKLOADS = Metric("workloads", _GROUP, "Workloads.")
BY_CODE = Metric("workloads_by_code", ("code",), "Workloads with each of the 32 codes, zeros too.")
BY_ATTENTION = Metric(
    "workloads_by_attention", ("attention",), "Workloads in each attention class, zeros too."
)
BY_DETAIL = Metric(
    "workloads_by_detail",
    ("namespace", "cluster_queue", "detail", "attention"),
    "Workloads that have a detail.",
)
OLDEST = Metric(
    "workloads_oldest_since_timestamp_seconds",
    _GROUP,
    "When the oldest entered its state, where attention is not none.",
    combine=min,
)
DEADLINE = Metric(
    "workloads_earliest_deadline_timestamp_seconds",
    _GROUP,
    "The earliest end of a backoff, a check's retry delay or a PodsReady countdown.",
    combine=min,
)
MAX_EVICTIONS = Metric(
    "workloads_max_evictions",
    ("namespace", "cluster_queue", "reason"),
    "The most evictions that one unfinished Workload has had, by Kueue's reason.",
    combine=max,
)
REQUESTS = Metric(
    "workloads_requests",
    (*_GROUP, "resource"),
    "What unfinished Workloads ask for or hold, in base units: cores, bytes, devices.",
)
AWAITING = Metric(
    "workloads_awaiting_admission", _QUEUE, "Active Workloads that are queued and not admitted."
)
STALE = Metric("workloads_stale", _QUEUE, "Workloads whose deciding evidence is older than their spec.")
NAMED = Metric(
    "workload_since_timestamp_seconds",
    (*_GROUP, "workload", "owner_kind", "owner_name"),
    "When each of a group's three oldest entered its state, where attention is not none.",
    combine=None,
)
VARIANTS = Metric(
    "workload_variants",
    ("cluster_queue", "code"),
    "Concurrent-admission variants, which no other series counts.",
)
TRANSITIONS = Metric(
    "workload_transitions_total",
    ("cluster_queue", "code"),
    "Entries into a code seen while watching. A first list adds none.",
    "counter",
)
DISRUPTED = Metric(
    "workload_disruptions_total",
    ("cluster_queue", "disruption"),
    "Preemptions, PodsReady timeouts and other evictions seen while watching. A first list adds none.",
    "counter",
)
DROPPED = Metric(
    "series_dropped",
    ("limit",),
    "Groups folded (max_groups), names left out (max_named_workloads), resources left out (resource_names).",
)
METRICS = (
    *(
        WORKLOADS,
        BY_CODE,
        BY_ATTENTION,
        BY_DETAIL,
        OLDEST,
        DEADLINE,
        MAX_EVICTIONS,
        REQUESTS,
        AWAITING,
        STALE,
    ),
    *(NAMED, VARIANTS, TRANSITIONS, DISRUPTED, DROPPED),
)
_DISRUPTIONS = (Code.PREEMPTED, Code.PODS_READY_TIMEOUT, Code.EVICTED)


def collect_workloads(view: WorkloadView, backlog: Backlog, settings: Settings) -> Collected:
    queues = view.queues.cluster
    existing = {queue.name for queue in queues.records()}
    covered = {quota.resource for queue in queues.records() for quota in queue.quotas}
    covered = covered if queues.listed else COMMON_RESOURCES
    transitions, disruptions = dict(backlog.transitions), dict(backlog.disruptions)
    variants: Counter[tuple[str, ...]] = Counter()
    tallies = []
    for key, tally in (yield from view.copy_groups(Group.tally)):
        if key.variant:
            invented = key.cluster_queue and queues.lacks(key.cluster_queue)
            variants[OTHER if invented else key.cluster_queue, key.code] += tally.count
        else:
            tally.detail = key.detail
            tallies.append((key, tally))
    yield VARIANTS.of(variants.items())
    yield PAUSE
    labelled = limits.label_groups(tallies)
    yield PAUSE
    # Which queues exist may be newer than the copy. That only decides which names are folded first.
    labelled, folded = view.fold(labelled, settings.max_groups)
    yield PAUSE
    named, unnamed = yield from limits.share_names(labelled, settings.max_named_workloads)
    yield PAUSE
    dropped = limits.resources_to_drop(labelled, covered)
    for family in _per_group(labelled, dropped):
        yield from (family, PAUSE)
    yield NAMED.of(
        ((*labels, job.name, job.owner_kind, job.owner_name), job.diagnosis.since or 0)
        for labels, job in named
    )
    unfolded = existing | {labels.cluster_queue for labels in labelled} | {""}
    # increase() misses a counter's first value unless it starts at zero.
    zeros = {(queue, disruption): 0 for queue in existing for disruption in _DISRUPTIONS}
    for metric, counts in ((TRANSITIONS, transitions), (DISRUPTED, zeros | disruptions)):
        yield metric.of(
            ((queue, code), count) for (queue, code), count in counts.items() if queue in unfolded
        )
    resources = sum(map(len, dropped.values()))
    yield DROPPED.of(
        [(("max_groups",), folded), (("max_named_workloads",), unnamed), (("resource_names",), resources)]
    )


def _per_group(labelled: Labelled[Tally], dropped: dict[str, set[str]]) -> Iterator[Family]:
    yield from _counts(labelled)
    yield OLDEST.of(
        (labels, since)
        for labels, groups in labelled.items()
        if labels.attention is not Attention.NONE and (since := limits.oldest(groups)[0].diagnosis.since)
    )
    yield DEADLINE.of(_deadlines(labelled))
    yield MAX_EVICTIONS.of(_max_evictions(labelled))
    yield REQUESTS.of(_requests(labelled, dropped))


def _counts(labelled: Labelled[Tally]) -> Iterator[Family]:
    counts: list[Sample] = []
    by_code: dict[str, int] = dict.fromkeys(Code, 0)
    by_attention = dict.fromkeys(Attention, 0)
    awaiting: Counter[tuple[str, ...]] = Counter()
    by_detail: Counter[tuple[str, ...]] = Counter()
    stale: Counter[tuple[str, ...]] = Counter()
    for labels, groups in labelled.items():
        count = 0
        for group in groups:
            count += group.count
            if group.awaiting:
                awaiting[labels[:3]] += group.awaiting
            if group.detail:
                by_detail[labels.namespace, labels.cluster_queue, group.detail, labels.attention] += (
                    group.count
                )
            if group.stale:
                stale[labels[:3]] += group.stale
        counts.append((labels, count))
        by_code[labels.code] += count
        by_attention[labels.attention] += count
    yield WORKLOADS.of(counts)
    yield BY_CODE.of(((code,), count) for code, count in by_code.items())
    yield BY_ATTENTION.of(((attention,), count) for attention, count in by_attention.items())
    yield BY_DETAIL.of(by_detail.items())
    yield AWAITING.of(awaiting.items())
    yield STALE.of(stale.items())


def _deadlines(labelled: Labelled[Tally]) -> Iterator[Sample]:
    for labels, groups in labelled.items():
        if earliest := [group.deadline for group in groups if group.deadline]:
            yield labels, min(earliest)


def _max_evictions(labelled: Labelled[Tally]) -> Iterator[Sample]:
    most: dict[tuple[str, ...], int] = {}
    for labels, groups in labelled.items():
        for group in groups:
            for reason, count in group.evictions:
                key = (labels.namespace, labels.cluster_queue, reason)
                most[key] = max(most.get(key, 0), count)
    yield from most.items()


def _requests(labelled: Labelled[Tally], dropped: dict[str, set[str]]) -> Iterator[Sample]:
    for labels, groups in labelled.items():
        left_out = dropped.get(labels.namespace, ())
        sums: dict[str, int] = {}
        for group in groups:
            for resource, amount in group.requests.items():
                if resource not in left_out:
                    sums[resource] = sums.get(resource, 0) + amount
        for resource, amount in sums.items():
            yield (*labels, resource), amount / MILLI
