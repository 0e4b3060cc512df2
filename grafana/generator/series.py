"""The exporter's metrics that the dashboards read, each with the sources on which its numbers rest."""

from grafana.generator.promql import Series
from kueue_exporter.engine import outcomes
from kueue_exporter.kube.informer import metrics as health
from kueue_exporter.nodes.api import JOBS, NODES, PODS
from kueue_exporter.present.metrics import kai as kai
from kueue_exporter.present.metrics import kaiwo as kaiwo
from kueue_exporter.present.metrics import nodes, queue_use, queues, workloads
from kueue_exporter.schedulers.kai.api import POD_GROUPS as POD_GROUP_SOURCE
from kueue_exporter.schedulers.kai.config import CONFIGS
from kueue_exporter.schedulers.kai.deployments import DEPLOYMENTS
from kueue_exporter.schedulers.kai.queues import QUEUES
from kueue_exporter.schedulers.kai.webhooks import WEBHOOK_CONFIGURATIONS
from kueue_exporter.schedulers.kaiwo import sources
from kueue_exporter.schedulers.kaiwo.status_changes import QUEUE_CONFIGS
from kueue_exporter.schedulers.kueue import api

_WORKLOADS = (api.WORKLOADS,)
WORKLOADS = Series(workloads.WORKLOADS, _WORKLOADS, by_state=True)
OLDEST = Series(workloads.OLDEST, _WORKLOADS)
NAMED = Series(workloads.NAMED, _WORKLOADS)
REQUESTS = Series(workloads.REQUESTS, _WORKLOADS, by_state=True)
AWAITING = Series(workloads.AWAITING, _WORKLOADS)
MAX_EVICTIONS = Series(workloads.MAX_EVICTIONS, _WORKLOADS)
TRANSITIONS = Series(workloads.TRANSITIONS, _WORKLOADS)
DISRUPTIONS = Series(workloads.DISRUPTED, _WORKLOADS)
SERIES_DROPPED = Series(workloads.DROPPED, _WORKLOADS)
CHECK_WORKLOADS = Series(queues.CHECK_WORKLOADS, _WORKLOADS, by_state=True)
CHECK_OLDEST = Series(queues.CHECK_OLDEST, _WORKLOADS)
DETAILS = Series(workloads.BY_DETAIL, (api.WORKLOADS, PODS), by_state=True)
UNQUEUED = Series(nodes.UNQUEUED, (api.WORKLOADS, PODS, JOBS), by_state=True)
NODE_FAULTS = Series(nodes.FAULTS, (NODES,))
FINISHED = Series(outcomes.FINISHED, _WORKLOADS)
FAILED = Series(outcomes.FAILED, _WORKLOADS)

_CLUSTER_QUEUES = (api.CLUSTER_QUEUES,)
QUEUE_INFO = Series(queues.INFO, _CLUSTER_QUEUES)
QUEUE_ACTIVE = Series(queues.ACTIVE, _CLUSTER_QUEUES)
QUEUE_HEAD = Series(queues.HEAD, _WORKLOADS + _CLUSTER_QUEUES)
NOMINAL = Series(queues.NOMINAL, _CLUSTER_QUEUES)
RESERVED = Series(queues.RESERVED, _CLUSTER_QUEUES)
BORROWED = Series(queues.BORROWED, _CLUSTER_QUEUES)
RUNNING, BUSY, IDLE = (Series(metric, (api.WORKLOADS, PODS)) for metric in queue_use.METRICS)
ALLOCATABLE = Series(nodes.ALLOCATABLE, (api.CLUSTER_QUEUES, api.RESOURCE_FLAVORS, NODES))
LOCAL_QUEUE_ACTIVE = Series(queues.LOCAL_ACTIVE, (api.LOCAL_QUEUES,))
CHECK_ACTIVE = Series(queues.CHECK_ACTIVE, (api.ADMISSION_CHECKS,))
LEASE = Series(queues.LEASE, (api.LEASES,))

KAIWO_STATUS = Series(kaiwo.STATUS, (QUEUE_CONFIGS,))
KAIWO_SINCE = Series(kaiwo.STATUS_SINCE, (QUEUE_CONFIGS,))
KAIWO_FAILURES = Series(kaiwo.FAILURES, (QUEUE_CONFIGS,))
KAIWO_PROBLEMS = Series(kaiwo.PROBLEMS, (QUEUE_CONFIGS,))
# One for each kind, so that a list that is out of sight hides only its own.
KAIWO_MISSING = [
    Series(kaiwo.MISSING, (QUEUE_CONFIGS, source)).where(f'kind="{source.kind}"')
    for source in (
        api.CLUSTER_QUEUES,
        api.LOCAL_QUEUES,
        sources.FLAVORS,
        sources.TOPOLOGIES,
        sources.PRIORITY_CLASSES,
    )
]

POD_GROUPS = Series(kai.POD_GROUPS, (POD_GROUP_SOURCE,), by_state=True)
POD_GROUPS_OLDEST = Series(kai.OLDEST, (POD_GROUP_SOURCE,))
KAI_QUEUE_PROBLEMS = Series(kai.QUEUE_PROBLEMS, (QUEUES,))
KAI_CONDITIONS = Series(kai.CONDITION, (CONFIGS,))
KAI_CONTROLLER = Series(kai.CONTROLLER, (CONFIGS, DEPLOYMENTS))
KAI_WEBHOOK_PROBLEMS = Series(kai.WEBHOOK_PROBLEMS, (CONFIGS, WEBHOOK_CONFIGURATIONS))
KAI_CA_EXPIRY = Series(kai.CA_EXPIRY, (CONFIGS, WEBHOOK_CONFIGURATIONS))

# These tell of the exporter itself, and matter most when it is stale.
SOURCE_CONTACT = Series(health.LAST_CONTACT)
SOURCE_EVENTS = Series(health.EVENTS)
SOURCE_ERRORS = Series(health.ERRORS)
SOURCE_SKIPPED = Series(health.SKIPPED)
