"""Trouble with queues, admission checks and Kueue itself, in words."""

from collections.abc import Iterator

from kueue_exporter.base.codes import Attention
from kueue_exporter.scheduler import Finding
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.phrases import CAUSE_ADVICE
from kueue_exporter.schedulers.kueue.state import State

# The leader renews every few seconds, and a failover takes well under this.
_LEASE_PATIENCE_SECONDS = 300


def find_trouble(state: State) -> Iterator[Finding]:
    # Measured against our last sight of the Lease, so that our own outage is not blamed on Kueue.
    renewed, seen = state.lease_renewed, state.leases.last_contact
    if renewed and seen and seen - renewed > _LEASE_PATIENCE_SECONDS:
        yield Finding(
            "Kueue's controller",
            Attention.ACTION_NEEDED,
            "It has stopped renewing its leader Lease, so nothing is being admitted.",
            f"Look at its pods: kubectl -n {state.settings.kueue_namespace} get pods.",
            renewed,
        )
    for queue in sorted(state.cluster_queues.records(), key=lambda queue: queue.name):
        subject, since = f"ClusterQueue {queue.name}", queue.activity.since
        if fault := queue.fault:
            advice = CAUSE_ADVICE[fault].format(cluster_queue=queue.name)
            yield Finding(subject, Attention.ACTION_NEEDED, queue.activity.message, advice, since)
        elif queue.stopped:
            summary = f"It is stopped ({queue.stop_policy})."
            yield Finding(subject, Attention.PAUSED, summary, CAUSE_ADVICE[Cause.QUEUE_STOPPED], since)
    for local in sorted(state.local_queues.records(), key=lambda local: (local.namespace, local.name)):
        subject, since = f"LocalQueue {local.namespace}/{local.name}", local.activity.since
        if state.cluster_queues.lacks(local.cluster_queue):
            summary = f"It points at ClusterQueue {local.cluster_queue}, which does not exist."
            advice = CAUSE_ADVICE[Cause.CLUSTER_QUEUE_DELETED].format(cluster_queue=local.cluster_queue)
            yield Finding(subject, Attention.ACTION_NEEDED, summary, advice, since)
        elif local.stopped:
            yield Finding(
                subject, Attention.PAUSED, "It is stopped.", CAUSE_ADVICE[Cause.QUEUE_STOPPED], since
            )
    for check in sorted(state.admission_checks.records(), key=lambda check: check.name):
        if not check.activity.active:
            yield Finding(
                f"AdmissionCheck {check.name}",
                Attention.ACTION_NEEDED,
                f"It is inactive: {check.activity.message or 'no controller has reported on it'}",
                f"Check its parameters, and that its controller {check.controller} is running.",
                check.activity.since,
            )
