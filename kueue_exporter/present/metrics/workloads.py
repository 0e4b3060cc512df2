"""The series about Workloads."""

from collections import Counter
from collections.abc import Iterator

from kueue_exporter.base.metrics import OTHER, Family, Metric, Sample
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model import cardinality
from kueue_exporter.model.cardinality import Labelled, Labels
from kueue_exporter.model.codes import Attention, Code
from kueue_exporter.model.job import Diagnosis
from kueue_exporter.model.settings import Settings
from kueue_exporter.model.verdicts import Group
from kueue_exporter.nodes.requests import COMMON_RESOURCES
from kueue_exporter.schedulers.kueue.result import KueueResult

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


def collect_workloads(kueue: KueueResult, settings: Settings) -> Iterator[Family]:
    queues, seen = kueue.queues.cluster, kueue.objects.transitions
    existing = {queue.name for queue in queues.records()}
    variants: Counter[tuple[str, ...]] = Counter()
    for verdict, group in kueue.groups.items():
        if verdict.variant:
            invented = verdict.cluster_queue and queues.lacks(verdict.cluster_queue)
            variants[OTHER if invented else verdict.cluster_queue, verdict.code] += len(group.jobs)
    yield VARIANTS.of(variants.items())

    labelled = cardinality.label_groups(
        group for verdict, group in kueue.groups.items() if not verdict.variant
    )
    labelled, folded = kueue.fold(labelled, settings.max_groups)
    oldest = {
        labels: cardinality.oldest(groups)
        for labels, groups in labelled.items()
        if labels.attention is not Attention.NONE
    }
    named, unnamed = cardinality.share_names(oldest, settings.max_named_workloads)
    covered = kueue.queues.covered_resources if queues.listed else COMMON_RESOURCES
    dropped = cardinality.resources_to_drop(labelled, covered)
    yield from _counts(labelled)
    yield OLDEST.of((labels, since) for labels, jobs in oldest.items() if (since := jobs[0].diagnosis.since))
    yield DEADLINE.of(_deadlines(labelled))
    yield MAX_EVICTIONS.of(_max_evictions(labelled))
    yield REQUESTS.of(_requests(labelled, dropped))
    yield NAMED.of(
        ((*labels, job.name, job.owner_kind, job.owner_name), job.diagnosis.since or 0)
        for labels, job in named
    )
    unfolded = existing | {labels.cluster_queue for labels in labelled} | {""}
    # increase() misses a counter's first value unless it starts at zero.
    zeros = {(queue, disruption): 0 for queue in existing for disruption in _DISRUPTIONS}
    for metric, counts in ((TRANSITIONS, seen.entries), (DISRUPTED, {**zeros, **seen.disruptions})):
        yield metric.of(
            ((queue, code), count) for (queue, code), count in counts.items() if queue in unfolded
        )
    resources = sum(map(len, dropped.values()))
    yield DROPPED.of(
        [(("max_groups",), folded), (("max_named_workloads",), unnamed), (("resource_names",), resources)]
    )


def _diagnoses(groups: list[Group]) -> list[Diagnosis]:
    return [job.diagnosis for group in groups for job in group.jobs]


def _counts(labelled: Labelled) -> Iterator[Family]:
    counts: list[Sample] = []
    by_code: dict[str, int] = dict.fromkeys(Code, 0)
    by_attention = dict.fromkeys(Attention, 0)
    awaiting: Counter[tuple[str, ...]] = Counter()
    by_detail: Counter[tuple[str, ...]] = Counter()
    stale: Counter[tuple[str, ...]] = Counter()
    for labels, groups in labelled.items():
        for group in groups:
            if detail := group.verdict.detail:
                by_detail[labels.namespace, labels.cluster_queue, detail, labels.attention] += len(group.jobs)
        own = _diagnoses(groups)
        count = len(own)
        awaiting[labels[:3]] += sum([diagnosis.awaiting_admission for diagnosis in own])
        stale[labels[:3]] += sum([diagnosis.stale for diagnosis in own])
        counts.append((labels, count))
        by_code[labels.code] += count
        by_attention[labels.attention] += count
    yield WORKLOADS.of(counts)
    yield BY_CODE.of(((code,), count) for code, count in by_code.items())
    yield BY_ATTENTION.of(((attention,), count) for attention, count in by_attention.items())
    yield BY_DETAIL.of(by_detail.items())
    yield AWAITING.of((+awaiting).items())
    yield STALE.of((+stale).items())


def _deadlines(labelled: Labelled) -> Iterator[Sample]:
    for labels, groups in labelled.items():
        if earliest := [diagnosis.deadline for diagnosis in _diagnoses(groups) if diagnosis.deadline]:
            yield labels, min(earliest)


def _max_evictions(labelled: Labelled) -> Iterator[Sample]:
    most: dict[tuple[str, ...], int] = {}
    for labels, groups in labelled.items():
        for diagnosis in _diagnoses(groups):
            for reason, count in diagnosis.evictions:
                key = (labels.namespace, labels.cluster_queue, reason)
                most[key] = max(most.get(key, 0), count)
    yield from most.items()


def _requests(labelled: Labelled, dropped: dict[str, set[str]]) -> Iterator[Sample]:
    for labels, groups in labelled.items():
        left_out = dropped.get(labels.namespace, ())
        sums: dict[str, int] = {}
        for group in groups:
            for resource, amount in group.requests.items():
                if resource not in left_out:
                    sums[resource] = sums.get(resource, 0) + amount
        for resource, amount in sums.items():
            yield (*labels, resource), amount / MILLI
