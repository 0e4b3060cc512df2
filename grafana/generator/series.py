"""The exporter's metrics that the dashboards read, each with the sources on which its numbers rest."""

from grafana.generator.promql import Series
from kueue_exporter.cluster.api import JOBS, NODES, PODS
from kueue_exporter.kube.informer import metrics as health
from kueue_exporter.schedulers.kai import scheduler as kai
from kueue_exporter.schedulers.kai.api import POD_GROUPS as POD_GROUP_SOURCE
from kueue_exporter.schedulers.kai.config import CONFIGS
from kueue_exporter.schedulers.kai.controller import DEPLOYMENTS
from kueue_exporter.schedulers.kai.queues import QUEUES
from kueue_exporter.schedulers.kai.webhooks import WEBHOOK_CONFIGURATIONS
from kueue_exporter.schedulers.kaiwo import drift
from kueue_exporter.schedulers.kaiwo import scheduler as kaiwo
from kueue_exporter.schedulers.kaiwo.history import QUEUE_CONFIGS
from kueue_exporter.schedulers.kueue import api, pod_metrics, queue_metrics, workload_metrics

_WORKLOADS = (api.WORKLOADS,)
WORKLOADS = Series(workload_metrics.WORKLOADS, _WORKLOADS)
OLDEST = Series(workload_metrics.OLDEST, _WORKLOADS)
NAMED = Series(workload_metrics.NAMED, _WORKLOADS)
REQUESTS = Series(workload_metrics.REQUESTS, _WORKLOADS)
AWAITING = Series(workload_metrics.AWAITING, _WORKLOADS)
MAX_EVICTIONS = Series(workload_metrics.MAX_EVICTIONS, _WORKLOADS)
TRANSITIONS = Series(workload_metrics.TRANSITIONS, _WORKLOADS)
DISRUPTIONS = Series(workload_metrics.DISRUPTED, _WORKLOADS)
SERIES_DROPPED = Series(workload_metrics.DROPPED, _WORKLOADS)
CHECK_WORKLOADS = Series(queue_metrics.CHECK_WORKLOADS, _WORKLOADS)
CHECK_OLDEST = Series(queue_metrics.CHECK_OLDEST, _WORKLOADS)
DETAILS = Series(workload_metrics.BY_DETAIL, (api.WORKLOADS, PODS))
UNQUEUED = Series(pod_metrics.UNQUEUED, (api.WORKLOADS, PODS, JOBS))

_CLUSTER_QUEUES = (api.CLUSTER_QUEUES,)
QUEUE_INFO = Series(queue_metrics.INFO, _CLUSTER_QUEUES)
QUEUE_ACTIVE = Series(queue_metrics.ACTIVE, _CLUSTER_QUEUES)
QUEUE_HEAD = Series(queue_metrics.HEAD, _WORKLOADS + _CLUSTER_QUEUES)
NOMINAL = Series(queue_metrics.NOMINAL, _CLUSTER_QUEUES)
RESERVED = Series(queue_metrics.RESERVED, _CLUSTER_QUEUES)
BORROWED = Series(queue_metrics.BORROWED, _CLUSTER_QUEUES)
ALLOCATABLE = Series(pod_metrics.ALLOCATABLE, (api.CLUSTER_QUEUES, api.RESOURCE_FLAVORS, NODES))
LOCAL_QUEUE_ACTIVE = Series(queue_metrics.LOCAL_ACTIVE, (api.LOCAL_QUEUES,))
CHECK_ACTIVE = Series(queue_metrics.CHECK_ACTIVE, (api.ADMISSION_CHECKS,))
LEASE = Series(queue_metrics.LEASE, (api.LEASES,))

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
        drift.FLAVORS,
        drift.TOPOLOGIES,
        drift.PRIORITY_CLASSES,
    )
]

POD_GROUPS = Series(kai.POD_GROUPS, (POD_GROUP_SOURCE,))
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
