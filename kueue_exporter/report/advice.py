"""What the platform's owner can do about each waste. `explain` advises on one job, this on many."""

UNUSED_QUOTA, GPUS_IDLE = "unused_quota", "gpus_idle"

_TIMEOUT = "With waitForPodsReady on, Kueue takes the quota back after its timeout."
_NODES_OF_FLAVOR = "Give each ResourceFlavor the nodeLabels and nodeTaints of its nodes"

# A summary and advice, by the `reason` label.
ADVICE = {
    UNUSED_QUOTA: (
        "Quota stood unused while jobs waited",
        "Run kueue-exporter report, which names the ClusterQueues and the change to make to each.",
    ),
    GPUS_IDLE: (
        "Jobs ran and left their GPUs unused",
        "Have teams stop idle notebooks and ask only for the GPUs that they use. "
        "kueue.x-k8s.io/max-exec-time-seconds ends a job that is forgotten.",
    ),
    # Held and idle.
    "node_lost": (
        "Pods were on nodes that were not Ready",
        "Replace failed nodes automatically, and shorten the Pods' toleration of unreachable nodes.",
    ),
    "container_config_error": (
        "A Secret, ConfigMap or key was missing",
        f"Have teams create these before they submit. {_TIMEOUT}",
    ),
    "image_pull_failed": (
        "Images could not be pulled",
        f"Have teams check image names and pull secrets before they submit. {_TIMEOUT}",
    ),
    "container_crashing": (
        "Containers kept crashing",
        "Give Jobs a low backoffLimit or a podFailurePolicy, so that a broken one fails and frees its quota.",
    ),
    "main_container_exited": (
        "Sidecars kept Pods running after their work had ended",
        "Make sidecars native, as init containers with restartPolicy: Always, or turn off their injection.",
    ),
    "pods_refused": (
        "The API server refused the Pods",
        "Bring ResourceQuotas, LimitRanges, Pod Security and webhooks in line with what the queues admit.",
    ),
    "volume_unavailable": (
        "Volumes were missing or could not be mounted",
        "Have teams create claims before they submit, and check the storage's zones and its CSI driver.",
    ),
    "no_matching_node": (
        "No node matched the Pods' selector",
        f"{_NODES_OF_FLAVOR}, so that such jobs are not admitted, and correct the selectors.",
    ),
    "pod_too_large": (
        "Pods were larger than any node",
        "Cap a Pod's size with a LimitRange, or use topology-aware scheduling, which admits only what fits.",
    ),
    "nodes_unavailable": (
        "The suitable nodes were cordoned or not Ready",
        "Lower the nominal quota while nodes are out of service, or bring them back sooner.",
    ),
    "node_taint": (
        "The Pods did not tolerate the nodes' taints",
        f"{_NODES_OF_FLAVOR}, or put the tolerations in the flavor, so that Kueue adds them.",
    ),
    "nodes_fragmented": (
        "Free accelerators were scattered over the nodes",
        "Use topology-aware scheduling, or pack nodes with the scheduler's MostAllocated scoring.",
    ),
    "nodes_full": (
        "The quota was free and the nodes were not",
        "Keep the nominal quota within the hardware, and send every Pod with accelerators through a queue.",
    ),
    "unschedulable": (
        "The scheduler found no place for the Pods",
        f"Run kueue-exporter explain while it happens, for the scheduler's own words. {_TIMEOUT}",
    ),
    "pods_gated": (
        "A scheduling gate stayed on the Pods",
        "Check the controller that owns the gate; kueue-exporter explain names it.",
    ),
    "pods_missing": (
        "Jobs were admitted and had no Pods",
        "Check that the jobs' own controllers run and keep up.",
    ),
    "pods_starting": (
        "Pods were starting",
        "Use smaller images, pull them to the nodes ahead of time, and shorten init containers and probes.",
    ),
    "pods_not_ready": (
        "Jobs were admitted and their Pods were not ready",
        f"Run kueue-exporter explain while it happens, for the cause. {_TIMEOUT}",
    ),
    "pods_terminating": (
        "The Pods of evicted jobs were slow to stop",
        "Shorten terminationGracePeriodSeconds, have jobs exit on SIGTERM, and look for lost nodes.",
    ),
    "eviction_not_finished": (
        "Evicted jobs were slow to release their quota",
        "Shorten terminationGracePeriodSeconds, and check that the jobs' own controllers run.",
    ),
    "deletion_blocked": (
        "Deleted jobs kept their quota",
        "Look for Pods that do not stop, and for finalizers whose controller is gone.",
    ),
    "checks_pending": (
        "Jobs held quota while an AdmissionCheck was pending",
        "See how long the check's controller takes. Nodes that are still being provisioned cost nothing yet.",
    ),
    "topology_assignment_pending": (
        "Jobs held quota while they waited to be placed on nodes",
        "See how long provisioned nodes take to join and become Ready.",
    ),
    "quota_reserved": (
        "Jobs held quota before they were admitted",
        "This normally takes seconds. Check the load on Kueue's controller.",
    ),
    # Evicted, by Kueue's reason.
    "Preempted": (
        "Running jobs were preempted",
        "Have preemptible jobs save checkpoints.",
    ),
    "PodsReadyTimeout": (
        "Jobs were evicted because their Pods stopped being ready",
        "Look for failing nodes and crashes, or raise waitForPodsReady.recoveryTimeout.",
    ),
    "AdmissionCheck": (
        "An AdmissionCheck took back its approval",
        "Read the log of the check's controller, and have jobs save checkpoints.",
    ),
    "ClusterQueueStopped": (
        "A ClusterQueue was drained",
        "Use the stopPolicy Hold, which lets running jobs finish, rather than HoldAndDrain.",
    ),
    "LocalQueueStopped": (
        "A LocalQueue was drained",
        "Use the stopPolicy Hold, which lets running jobs finish, rather than HoldAndDrain.",
    ),
    "Deactivated": (
        "Running jobs were deactivated",
        "Have jobs save a checkpoint on SIGTERM, so that they go on from there when they are reactivated.",
    ),
    "DeactivatedDueToMaximumExecutionTimeExceeded": (
        "Jobs ran past their maximum execution time",
        "Have teams raise kueue.x-k8s.io/max-exec-time-seconds, or save checkpoints before it runs out.",
    ),
    "NodeFailures": (
        "Jobs were evicted from failed nodes",
        "Keep spare nodes in each topology domain, and have jobs save checkpoints.",
    ),
}
OTHER_ADVICE = {
    "idle": (
        "Jobs held quota and did not run",
        "Run kueue-exporter explain while it happens, for the cause.",
    ),
    "evicted": ("Running jobs were evicted", "Have jobs save checkpoints, so that an eviction costs less."),
    "failed": ("Jobs failed", "Run kueue-exporter history --outcome failed, for each job's reason and fix."),
}
_SAVE = "and have jobs save checkpoints."
FAILURE_ADVICE = {
    "out_of_memory": ("Jobs ran out of memory", "Have teams raise the memory limits of these jobs."),
    "exit_code": ("Programs exited with an error", f"Have teams try a short run first, {_SAVE}"),
    "deadline_exceeded": ("Jobs ran past their deadline", f"Raise activeDeadlineSeconds, {_SAVE}"),
    "node_lost": ("Jobs failed with their nodes", f"Replace the nodes that /nodes shows, {_SAVE}"),
    "device_unhealthy": (
        "Jobs failed on unhealthy devices",
        "Cordon and repair the nodes that /nodes shows.",
    ),
    "drained": ("Drains failed jobs", f"Ignore DisruptionTarget in a podFailurePolicy, {_SAVE}"),
    "node_shutdown": ("Nodes shut down under jobs", f"Keep long jobs off spot nodes, {_SAVE}"),
}


def explain_waste(account: str, reason: str, *, reads_pods: bool, has_cohorts: bool) -> tuple[str, str]:
    summary, advice = (FAILURE_ADVICE if account == "failed" else ADVICE).get(reason) or OTHER_ADVICE[account]
    if reason == "pods_not_ready" and not reads_pods:
        advice = "Let the exporter read Pods and Nodes (--pods), which splits this by cause."
    elif reason == "Preempted" and has_cohorts:
        advice += " Where owners take back their quota, a lending limit makes that rarer."
    return summary, advice
