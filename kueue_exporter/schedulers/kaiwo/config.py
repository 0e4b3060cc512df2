"""What is kept of a KaiwoQueueConfig."""

from dataclasses import dataclass
from enum import StrEnum

from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.schedulers.kaiwo.api import ConfigSpec, QueueConfig, TopologySpec
from kueue_exporter.schedulers.kaiwo.problems import Culprits, spec_problems


class Status(StrEnum):
    READY = "READY"
    FAILED = "FAILED"
    UNKNOWN = "UNKNOWN"


class Kind(StrEnum):
    CLUSTER_QUEUE = "ClusterQueue"
    LOCAL_QUEUE = "LocalQueue"
    RESOURCE_FLAVOR = "ResourceFlavor"
    TOPOLOGY = "Topology"
    WORKLOAD_PRIORITY_CLASS = "WorkloadPriorityClass"


@dataclass(frozen=True)
class Config:
    name: str
    uid: str
    status: Status
    # None where the object does not tell.
    since: int | None
    expected: dict[Kind, frozenset[Key]]
    namespaces: frozenset[Key]
    topologies: dict[str, TopologySpec]
    unlabelled_topology_flavors: frozenset[str]
    problems: Culprits


def read_config(config: QueueConfig) -> Config:
    spec = config.spec
    status = Status.__members__.get(config.status.status, Status.UNKNOWN)
    return Config(
        name=config.metadata.name,
        uid=config.metadata.uid,
        status=status,
        since=_status_since(config),
        expected=_expected_objects(spec),
        namespaces=frozenset(("", name) for queue in spec.cluster_queues for name in queue.namespaces),
        topologies={topology.metadata.name: topology.spec for topology in spec.topologies},
        unlabelled_topology_flavors=frozenset(
            flavor.name for flavor in spec.resource_flavors if flavor.topology_name and not flavor.node_labels
        ),
        problems=spec_problems(config),
    )


def _status_since(config: QueueConfig) -> int | None:
    """Kaiwo writes no time, but the API server notes when the owner of `status.status` last changed it."""
    if not config.status.status:
        return parse_time(config.metadata.creation_timestamp)
    times = (
        parse_time(entry.time)
        for entry in config.metadata.managed_fields
        if entry.subresource == "status" and entry.fields_v1.status.status is not None
    )
    # Owners share a field only while they agree on its value, so the first of them set it.
    return min(filter(None, times), default=None)


def _expected_objects(spec: ConfigSpec) -> dict[Kind, frozenset[Key]]:
    queues = spec.cluster_queues
    keys = {
        Kind.CLUSTER_QUEUE: [("", queue.name) for queue in queues],
        Kind.LOCAL_QUEUE: [(where, queue.name) for queue in queues for where in queue.namespaces if where],
        Kind.RESOURCE_FLAVOR: [("", flavor.name) for flavor in spec.resource_flavors],
        Kind.TOPOLOGY: [("", topology.metadata.name) for topology in spec.topologies],
        Kind.WORKLOAD_PRIORITY_CLASS: [("", entry.metadata.name) for entry in spec.workload_priority_classes],
    }
    # An entry without a name is a problem of the spec, and names no object to miss.
    return {kind: frozenset(key for key in listed if key[1]) for kind, listed in keys.items()}
