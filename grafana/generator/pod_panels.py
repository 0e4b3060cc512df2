"""Panels on what the exporter learns from Pods, Nodes and Jobs."""

from dataclasses import replace

from grafana.generator import series
from grafana.generator.frame import Panel
from grafana.generator.promql import by
from grafana.generator.tables import Value, table

_IF_READ = "Empty where the exporter does not read Pods, Nodes and Jobs."


def details_table() -> Panel:
    return table(
        "Workloads by detail",
        "The exporter's closest reason why a Workload does not run, such as an image that cannot be pulled "
        "or nodes that are full. Details of Pods need the permission to read them.",
        "namespace cluster_queue attention detail",
        Value("Workloads", series.DETAILS.now()),
    )


def unqueued_table() -> Panel:
    return table(
        "Jobs without a Workload",
        "Jobs, Pods and pod groups that name a queue and have had no Workload for a minute. They are in no "
        f"ClusterQueue, and no other panel counts them. {_IF_READ}",
        "namespace detail",
        Value("Jobs", series.UNQUEUED.now()),
    )


def flavors_table() -> Panel:
    def offered(state: str) -> str:
        return series.ALLOCATABLE.where(f'state="{state}"').now()

    # Every ClusterQueue draws on the same nodes, whichever is chosen.
    reserved = replace(series.RESERVED, variables=()).now()
    pool = by("flavor", "resource")
    return table(
        "Flavors and their nodes",
        "What all ClusterQueues have reserved of each flavor, and what its nodes offer, in base units. Where "
        f"more is reserved than is usable, admitted jobs have nowhere to run. {_IF_READ}",
        "flavor resource",
        Value("Reserved", f"sum by {pool} ({reserved}) and on {pool} ({offered('usable')})", "short"),
        Value("Usable", offered("usable"), "short"),
        Value("Cordoned", offered("cordoned"), "short"),
        Value("Not ready", offered("not_ready"), "short"),
    )
