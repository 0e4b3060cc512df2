"""What the dashboards share: variables, links and the grid."""

from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

from grafana.generator.promql import CLUSTER, with_own_namespace
from kueue_exporter.base.metrics import PREFIX

DATASOURCE = DataSourceRef("prometheus", "${datasource}")
_TAG = "kueue-exporter"
_GRID_WIDTH = 24

# The SDK's panel builders have the same methods, and no common base.
Panel = Any
# A height, and the panels that share the width. A string is a heading.
Line = tuple[int, Sequence[Panel]] | str


def link_to(name: str, title: str, **chosen: str) -> builders.DashboardLink:
    """Keeps the time range, and every variable that is not chosen anew."""
    variables = [
        f"var-{variable}={chosen[variable]}" if variable in chosen else f"${{{variable}:queryparam}}"
        for variable in ("datasource", "cluster", "namespace", "queue")
    ]
    return _link(title).url(f"/d/{_uid(name)}?{'&'.join(variables)}&${{__url_time_range}}")


def dashboard(name: str, description: str, lines: Sequence[Line]) -> model.Dashboard:
    siblings = _link("Kueue").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    built = (
        builders.Dashboard(f"Kueue Exporter / {name.title()}")
        .uid(_uid(name))
        .description(description)
        .tags([_TAG])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables(_variables())
        .link(siblings.include_vars(True).keep_time(True))
    )
    for line in lines:
        if isinstance(line, str):
            built.with_row(builders.Row(line))
            continue
        height, panels = line
        for panel in panels:
            built.with_panel(panel.height(height).span(_GRID_WIDTH // len(panels)))
    result = built.build()
    for number, panel in enumerate(result.panels or (), 1):
        panel.id_val = number
    return result


def _uid(name: str) -> str:
    return f"kueue-exporter-{name}"


def _link(title: str) -> builders.DashboardLink:
    link = builders.DashboardLink(title)
    # The builder's default would hide the link in a menu, and it has no method to undo that.
    link.build().placement = None  # type: ignore[assignment]
    return link


def _variables() -> list[Any]:
    return [
        builders.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        _choice("cluster", "Cluster", f"label_values({PREFIX}build_info, cluster)"),
        # label_values cannot take its values from either of two labels.
        _choice("namespace", "Namespace", f"query_result({_namespaces()})").regex('/namespace="([^"]+)"/'),
        # A deleted queue is known only from its Workloads, and an idle one only from itself.
        _choice(
            "queue",
            "ClusterQueue",
            f"label_values({_any_of('workloads', 'cluster_queue_info')}, cluster_queue)",
        ),
    ]


def _namespaces() -> str:
    def series(name: str) -> str:
        return f"{PREFIX}{name}{{{CLUSTER}}}"

    # Workloads have too many series to read over the whole range.
    past = (f"last_over_time({series(name)}[$__range])" for name in ("local_queue_active", "kai_pod_groups"))
    return f"group by (namespace) ({with_own_namespace(' or '.join((series('workloads'), *past)))})"


def _any_of(*names: str) -> str:
    return f'{{__name__=~"{"|".join(PREFIX + name for name in names)}", {CLUSTER}}}'


def _choice(name: str, title: str, query: str) -> builders.QueryVariable:
    return (
        builders.QueryVariable(name)
        .label(title)
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        # Unlike a list of the values, this also matches series that lack the label.
        .all_value(".*")
        .current(model.VariableOption(selected=True, text=["All"], value=["$__all"]))
    )
