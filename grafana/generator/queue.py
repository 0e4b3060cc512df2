"""One ClusterQueue or namespace: who waits, why, and for what."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import series
from grafana.generator.frame import Panel, dashboard
from grafana.generator.panels import PER_MINUTE, graph, stacked_counts, tile
from grafana.generator.promql import CLUSTER, by
from grafana.generator.shared_panels import attention_tile, freshness_tile, workloads_table
from grafana.generator.styles import good_or_bad
from grafana.generator.tables import Value, table
from kueue_exporter.model.codes import Attention
from kueue_exporter.report.promql import Queries

_NOT_STARTED = 'phase=~"pending|quota_reserved"'
_WAITS = series.OLDEST.where(_NOT_STARTED, 'attention!="paused"')
_WHOLE_QUEUE = "For the whole ClusterQueue, whichever namespace is chosen."


def queue() -> Dashboard:
    return dashboard(
        "queue",
        "One ClusterQueue or namespace: waits, causes, quota against reservation, and evictions.",
        [
            (4, _tiles()),
            (6, _queues()),
            "Waits",
            (8, _waits()),
            (10, [_waiting_workloads()]),
            (7, _demand()),
            "Quota",
            (9, _quota()),
            (8, _use()),
            "Evictions",
            (8, _evictions()),
        ],
    )


def _tiles() -> list[Panel]:
    return [
        freshness_tile(),
        tile(
            "Awaiting admission",
            "Workloads that are in a queue, switched on, and not admitted yet.",
            series.WORKLOADS.or_zero(f"sum({series.AWAITING.now()})"),
        ),
        tile(
            "Longest wait",
            "The longest time in one state, of the Workloads that are neither admitted nor paused.",
            series.WORKLOADS.or_zero(f"max({_WAITS.age()})"),
        ).unit("s"),
        *map(attention_tile, Attention),
    ]


def _queues() -> list[Panel]:
    settings = f"on (cluster, cluster_queue) group_left (reason) {_one_reason()}"
    return [
        table(
            "ClusterQueues",
            "An inactive ClusterQueue admits nothing. The reason is Kueue's own.",
            "cluster_queue cohort strategy stop_policy reason",
            Value(
                "State", f"{series.QUEUE_INFO.now()} * {settings}", meanings=good_or_bad("Active", "Inactive")
            ),
            ascending=True,
        ),
        table(
            "Heads of StrictFIFO queues",
            f"Nothing behind the head is admitted before it is. {_WHOLE_QUEUE}",
            "cluster_queue namespace workload code cause",
            Value("Held up", _behind_head()),
        ),
    ]


def _one_reason() -> str:
    # For a moment two replicas can give two reasons, and a join on both would fail the panel.
    return f"bottomk by (cluster, cluster_queue) (1, {series.QUEUE_ACTIVE.now()})"


def _behind_head() -> str:
    # A head holds up every namespace, so choosing another than its own must not hide it.
    behind = series.WORKLOADS.in_every_namespace().where('cause=~"behind_blocked_head|behind_waiting_head"')
    head = series.QUEUE_HEAD.in_every_namespace().now()
    counts = f"sum by (cluster, cluster_queue) ({behind.now()})"
    return f"{head} * on (cluster, cluster_queue) group_left () {counts} or 0 * {head}"


def _waits() -> list[Panel]:
    return [
        stacked_counts(
            "Not admitted, by code",
            "What Kueue says of each Workload that has not been admitted.",
            series.WORKLOADS.where(_NOT_STARTED).now(),
            "code",
        ),
        stacked_counts(
            "By cause",
            "What the exporter finds when it sets a Workload beside its queues. Many have no cause: "
            "their code says it all.",
            series.WORKLOADS.where('cause!=""').now(),
            "cause",
        ),
        graph(
            "Longest wait, by code",
            "The age of the oldest Workload in each state, of those neither admitted nor paused.",
            f"max by (code) ({_WAITS.age()})",
            "{{code}}",
            "s",
        ),
    ]


def _waiting_workloads() -> Panel:
    return workloads_table("Oldest Workloads", "Workloads that are not simply running.", series.NAMED.age())


def _demand() -> list[Panel]:
    pending = series.REQUESTS.where('phase="pending"', 'attention!="paused"')
    unready = 'state!="Ready"'
    return [
        table(
            "Requests of pending Workloads",
            "What pending Workloads that are not paused ask for, in base units: cores, bytes and devices.",
            "cluster_queue resource",
            Value("Requested", f"sum by (cluster, cluster_queue, resource) ({pending.now()})", "sishort"),
        ),
        table(
            "Waiting for admission checks",
            "Workloads with a check that is not Ready. The choice of ClusterQueue does not narrow this.",
            "admission_check namespace state",
            Value("Workloads", series.CHECK_WORKLOADS.where(unready).now()),
            Value("Oldest", series.CHECK_OLDEST.where(unready).age(), "s"),
        ),
    ]


def _quota() -> list[Panel]:
    nominal = series.NOMINAL.now()
    return [
        graph(
            "Reserved, as a share of nominal quota",
            f"Above 100%, the queue borrows from its cohort. A quota of zero is left out. {_WHOLE_QUEUE}",
            f"{series.RESERVED.now()} / ({nominal} > 0)",
            "{{cluster}} {{cluster_queue}} {{flavor}} {{resource}}",
            "percentunit",
        ).axis_soft_max(1),
        table(
            "Quota against reservation",
            f"In base units: cores, bytes and devices. {_WHOLE_QUEUE}",
            series.NOMINAL.labels,
            Value("Reserved", series.RESERVED.now(), "sishort"),
            Value("Nominal", nominal, "sishort"),
            Value("Borrowed", series.BORROWED.now(), "sishort"),
        ),
    ]


def _use() -> list[Panel]:
    labels = series.RUNNING.labels
    accelerators = Queries(CLUSTER).seconds().selector
    reserved = f"(sum by {by(*labels)} ({series.RESERVED.now()}) and on (resource) {accelerators})"
    measured = f"It takes the exporter's --prometheus, and is empty where use is not known. {_WHOLE_QUEUE}"
    return [
        table(
            "Accelerators reserved, running and busy",
            f"Busy ones did some work lately, and idle ones are proved to have done none. {measured}",
            labels,
            Value("Reserved", reserved),
            Value("Running", series.RUNNING.now()),
            Value("Busy", series.BUSY.now()),
            Value("Idle", series.IDLE.now()),
        ),
        graph(
            "Busy, as a share of reserved",
            f"Accelerators that are not measured do not count as busy. {measured}",
            f"{series.BUSY.now()} / ({reserved} > 0)",
            "{{cluster}} {{cluster_queue}} {{resource}}",
            "percentunit",
        ).axis_soft_max(1),
    ]


def _evictions() -> list[Panel]:
    return [
        graph(
            "Evictions and preemptions",
            f"Workloads that lost their quota, per minute. {_WHOLE_QUEUE}",
            f"sum by (disruption) ({series.DISRUPTIONS.per_minute()})",
            "{{disruption}}",
            PER_MINUTE,
        ),
        table(
            "Most evictions of one Workload",
            "The most that one unfinished Workload has had. A number that keeps growing is an eviction loop.",
            series.MAX_EVICTIONS.labels,
            Value("Evictions", series.MAX_EVICTIONS.now()),
        ),
        graph(
            "Workloads entering each code",
            f"Per minute. `admitted` is the queue's throughput. {_WHOLE_QUEUE}",
            f"sum by (code) ({series.TRANSITIONS.per_minute()}) > 0",
            "{{code}}",
            PER_MINUTE,
        ),
    ]
