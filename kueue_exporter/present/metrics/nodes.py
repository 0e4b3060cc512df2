"""The series about nodes, and about jobs that have no Workload."""

from collections import Counter
from collections.abc import Iterable

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.findings import Unqueued
from kueue_exporter.nodes.bad_nodes import BadNode, NodeFault
from kueue_exporter.schedulers.kueue.hardware import Hardware

UNQUEUED = Metric(
    "unqueued_jobs",
    ("namespace", "detail"),
    "Jobs, Pods and pod groups that name a queue and have had no Workload for a minute.",
)
ALLOCATABLE = Metric(
    "flavor_allocatable",
    ("flavor", "resource", "state"),
    "What the flavor's nodes offer of each resource that has quota, in base units. "
    "The state is usable, cordoned or not_ready.",
)
FAULTS = Metric(
    "node_faults",
    ("node", "fault"),
    f"1 for each fault of a node that has one: {', '.join(NodeFault)}.",
)
METRICS = (UNQUEUED, ALLOCATABLE, FAULTS)


def collect_faults(nodes: Iterable[BadNode]) -> Family:
    return FAULTS.of(((node.name, fault), 1) for node in nodes for fault in node.faults)


def collect_flavors(hardware: Hardware) -> Family:
    return ALLOCATABLE.of((labels, amount / MILLI) for labels, amount in sorted(hardware.offered.items()))


def collect_unqueued(jobs: Iterable[Unqueued]) -> Family:
    return UNQUEUED.of(Counter((job.subject.namespace or "", job.detail) for job in jobs).items())
