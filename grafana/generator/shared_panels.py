"""Panels that more than one dashboard shows."""

from grafana.generator import series
from grafana.generator.frame import Panel, link_to
from grafana.generator.panels import tile
from grafana.generator.promql import selector
from grafana.generator.styles import ATTENTION_COLOURS, FRESHNESS_WORDS, steps
from grafana.generator.tables import Value, table
from kueue_exporter.kube.informer.metrics import UP
from kueue_exporter.model.codes import Attention
from kueue_exporter.present.metrics.scrape import BUILD_INFO

# The share of replicas that are current, for each source.
SOURCE_FRESHNESS = f"avg by (cluster, resource) ({selector(UP)})"
_LEASE_TOO_OLD = 300

_ATTENTION_TILES = {
    Attention.ACTION_NEEDED: (
        "Action needed",
        "Workloads that will not start, or go on, until someone acts.",
    ),
    Attention.UNKNOWN: (
        "Unknown",
        "Workloads of which the exporter cannot tell whether they will ever start.",
    ),
    Attention.WAITING: (
        "Waiting",
        "Workloads that should go on by themselves, such as those waiting for quota.",
    ),
    Attention.PAUSED: (
        "Paused",
        "Workloads that someone has deactivated or put on hold, or whose queue is stopped.",
    ),
    Attention.NONE: ("Running", "Admitted Workloads with nothing wrong."),
}


def freshness_tile() -> Panel:
    # A cluster whose exporter has gone has no source_up left to be 0.
    gone = f"0 * count by (cluster) (last_over_time({selector(BUILD_INFO)}[1h])) unless on (cluster) "
    return (
        tile(
            "Data",
            "Whether the exporter can see everything that it watches. Stale: no replica sees some source, "
            "or a cluster's exporter has gone within the last hour. Other panels leave out what is "
            "stale, so then an empty panel or a low number is no good news.",
            f"min({SOURCE_FRESHNESS} or ({gone}{selector(UP)}))",
        )
        .mappings(FRESHNESS_WORDS)
        .thresholds(steps("red"))
        .no_value("No exporter")
        .data_links([link_to("configuration", "Show the sources")])
    )


def attention_tile(attention: Attention) -> Panel:
    chosen = series.WORKLOADS.where(f'attention="{attention}"')
    if attention is Attention.NONE:
        chosen = chosen.where('phase="admitted"')
    count = series.WORKLOADS.or_zero(f"sum({chosen.now()})")
    return tile(*_ATTENTION_TILES[attention], count, (1, ATTENTION_COLOURS[attention]))


def lease_tile() -> Panel:
    return tile(
        "Kueue last seen",
        "The age of Kueue's leader Lease, the oldest of the chosen clusters. A dead Kueue makes no "
        "Workloads, so nothing else shows it. No data where Kueue runs without leader election.",
        f"max({series.LEASE.age()})",
        (0, "green"),
        (_LEASE_TOO_OLD, "red"),
    ).unit("s")


def workloads_table(title: str, description: str, ages: str) -> Panel:
    return table(
        title,
        f"{description} Age is the time since Kueue's evidence for the present state. The exporter names "
        "the three oldest of each queue, code and cause; `kueue-exporter explain` lists them all.",
        "namespace workload owner_kind owner_name cluster_queue attention code cause",
        Value("Age", ages, "s"),
    )
