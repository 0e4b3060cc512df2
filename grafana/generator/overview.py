"""Is anything wrong?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import series
from grafana.generator.failure_panels import failures_table, finished_graph, node_faults_table
from grafana.generator.frame import Panel, dashboard, link_to
from grafana.generator.panels import bars, stacked_counts, tile
from grafana.generator.pod_panels import details_table, unqueued_table
from grafana.generator.promql import CLUSTER, Series, by, either
from grafana.generator.shared_panels import attention_tile, freshness_tile, lease_tile, workloads_table
from grafana.generator.styles import ATTENTION_COLOURS
from grafana.generator.tables import Value, table
from kueue_exporter.model.accelerators import BUILT_IN, Kind
from kueue_exporter.model.codes import Attention
from kueue_exporter.report.promql import Queries

_TROUBLED = 'attention=~"action_needed|unknown"'
# Past the queue and yet not running: pods, an eviction, a deletion or a check is taking its time.
_IN_PASSING = ('attention="waiting"', 'phase!="pending"')
_PASSING_SECONDS = 900
_STUCK = (
    "Stuck means that the attention is action_needed or unknown, or that pods, an admission check, an "
    "eviction or a deletion have kept the Workload waiting for 15 minutes."
)


def overview() -> Dashboard:
    tiles = [freshness_tile(), *map(attention_tile, Attention), _faults_tile(), lease_tile()]
    return dashboard(
        "overview",
        "Is anything wrong? Workloads by attention and code, the stuck ones, and what they hold.",
        [
            (4, tiles),
            (10, [_stuck_workloads()]),
            (8, [details_table(), unqueued_table()]),
            (8, _history()),
            (8, _accelerators()),
            (9, [_stuck_groups()]),
            (8, [finished_graph(), node_faults_table()]),
            (8, [failures_table()]),
        ],
    )


def _stuck(of_groups: Series) -> str:
    """A group is as old as its oldest Workload."""
    slow = f"{series.OLDEST.where(*_IN_PASSING).age()} > {_PASSING_SECONDS}"
    too_long = f"{of_groups.where(*_IN_PASSING).now()} and on {by(*series.OLDEST.labels)} ({slow})"
    return either(of_groups.where(_TROUBLED).now(), too_long)


def _stuck_ages(since: Series) -> str:
    return either(since.where(_TROUBLED).age(), f"{since.where(*_IN_PASSING).age()} > {_PASSING_SECONDS}")


def _faults_tile() -> Panel:
    faults = [
        series.QUEUE_ACTIVE.where('reason!="Stopped"').now() + " == 0",
        series.KAIWO_STATUS.where('status="FAILED"').now() + " == 1",
        *(kind.now() + " > 0" for kind in series.KAIWO_MISSING),
        series.KAI_CONTROLLER.now() + " == 0",
        series.KAI_WEBHOOK_PROBLEMS.now() + " == 1",
        series.KAI_QUEUE_PROBLEMS.now() + " == 1",
    ]
    # No two of these have the same labels, so `or` keeps them all.
    count = f"count({either(*faults)})"
    return tile(
        "Config faults",
        "Broken ClusterQueues, FAILED Kaiwo configs, kinds of object that Kaiwo has failed to create, and "
        "faults of KAI's queues, queue controller and webhook. Click for the Configuration dashboard.",
        series.QUEUE_ACTIVE.or_zero(count),
        (1, "red"),
    ).data_links([link_to("configuration", "Show the faults")])


def _stuck_workloads() -> Panel:
    return workloads_table("Stuck Workloads", _STUCK, _stuck_ages(series.NAMED))


def _stuck_groups() -> Panel:
    return table(
        "Stuck Workloads by queue and cause",
        f"Every stuck Workload, named above or not, counted by queue, code and cause. {_STUCK}",
        "namespace local_queue cluster_queue attention phase code cause",
        Value("Workloads", _stuck(series.WORKLOADS)),
        Value("Oldest", _stuck_ages(series.OLDEST), "s"),
    )


def _history() -> list[Panel]:
    return [
        stacked_counts(
            "Workloads by attention",
            "Every Workload but those that have finished and need nothing. `none` is running well.",
            either(
                series.WORKLOADS.where('attention!="none"').now(),
                series.WORKLOADS.where('phase!="finished"').now(),
            ),
            "attention",
        ),
        stacked_counts(
            "Workloads by code",
            "What Kueue says of each Workload that is not simply running or finished.",
            series.WORKLOADS.where('attention!="none"').now(),
            "code",
        ),
    ]


def _built_in(*kinds: Kind) -> str:
    patterns = "|".join(pattern for pattern, kind in BUILT_IN if kind in kinds)
    return patterns.replace(".", "[.]").replace("*", ".*")


def _accelerators() -> list[Panel]:
    """A bar for each resource, so that parts are never added to whole devices."""
    well_known = f'resource=~"{_built_in(Kind.DEVICE, Kind.PART)}"', f'resource!~"{_built_in(Kind.NONE)}"'
    # What --accelerator adds shows only in that it has hours.
    accelerators = either(series.REQUESTS.where(*well_known).now(), Queries(CLUSTER).seconds().selector)

    def by_resource(phases: str) -> str:
        stuck = _stuck(series.REQUESTS.where(f'phase=~"{phases}"'))
        amounts = f"sum by (resource) ({stuck}) or 0 * sum by (resource) ({series.REQUESTS.now()})"
        return f"({amounts}) and on (resource) ({accelerators})"

    colour = ATTENTION_COLOURS[Attention.ACTION_NEEDED]
    return [
        bars(
            "Accelerators held by stuck Workloads",
            f"Quota that nobody else can use. {_STUCK} An upper bound: younger Workloads in the same queue "
            "and state as a stuck one count too.",
            by_resource("quota_reserved|admitted"),
            "{{resource}}",
            colour,
        ),
        bars(
            "Accelerators that stuck Workloads ask for",
            "The requests of pending Workloads whose attention is action_needed or unknown.",
            by_resource("pending"),
            "{{resource}}",
            colour,
        ),
    ]
