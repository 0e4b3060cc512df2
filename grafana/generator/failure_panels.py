"""Panels on jobs that have ended, and on the nodes that fail them."""

from grafana.generator import series
from grafana.generator.frame import Panel
from grafana.generator.panels import PER_MINUTE, graph
from grafana.generator.tables import Value, table


def finished_graph() -> Panel:
    rate = f"sum by (outcome) ({series.FINISHED.per_minute()})"
    return graph("Finished jobs", "How many jobs finish, and how.", rate, "{{outcome}}", PER_MINUTE)


def failures_table() -> Panel:
    return table(
        "Failed jobs in the last hour",
        "By their first failure, and whose fault that was. The Usage dashboard has the hours that they lost.",
        "namespace cluster_queue reason blame",
        Value("Jobs", series.FAILED.rise("1h")),
    )


def node_faults_table() -> Panel:
    return table(
        "Nodes at fault",
        "The exporter's page /nodes has the evidence, and the jobs that were lost.",
        "node fault",
        Value("Present", series.NODE_FAULTS.now()),
    )
