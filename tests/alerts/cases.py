"""One fault for each alert. To add an alert, add a case: test_each_alert.py does the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from tests.alerts import pod_faults, states
from tests.alerts.scrapes import Firing
from tests.alerts.story import DAY, Story, lease
from tests.schedulers.kai import builders as kai
from tests.schedulers.kaiwo import builders as kaiwo
from tests.support import failures
from tests.support.kueue import T0, at

# The minute at which each fault begins, and for how many minutes its alert then fires.
BEGINS, LASTS = 3, 6
IN_ML = {"namespace": "ml", "cluster_queue": "gpu"}
EXPLAIN = "Run `kueue-exporter explain -n ml` to see what to do."


@dataclass
class Case:
    alert: str
    severity: str
    # Minutes from the start of the fault to the alert.
    after: int
    # Puts the fault into a story, during a range of minutes.
    fault: Callable[[Story, range], Story]
    labels: dict
    summary: str
    description: str
    # The end of the description, which needs a series that a limit can drop. {summary} is the exporter's.
    named: str = ""
    # The path of its link.
    page: str = "/"

    @property
    def fires(self):
        return BEGINS + self.after

    @property
    def fixed(self):
        return self.fires + LASTS

    @cached_property
    def story(self):
        return self.fault(Story(self.fixed + 4), range(BEGINS, self.fixed))

    @cached_property
    def scrapes(self):
        return self.story.replica()

    def firing(self, minutes=None, description=None, **extra):
        labels = {"alertname": self.alert, "severity": self.severity, **self.labels, **extra}
        text = description and (self.summary, description)
        return Firing(labels, minutes or range(self.fires, self.fixed), text)

    def whole_description(self):
        named = self.scrapes.labels_at(self.fires, "kueue_exporter_trouble_oldest_info")
        said = [labels["summary"] for labels in named if labels["workload"] in self.page]
        return f"{self.description} {self.named.format(summary=said[0] if said else '')}".strip()


def one_workload(state):
    return lambda story, during: story.workload(state, during)


def blocked(story, during):
    story.put(states.STRICT).workload(states.too_big, during, during[0] - 1, "giant", "speech")
    for name, namespace in (("sweep", "ml"), ("train", "ml"), ("detect", "vision")):
        story.workload(states.no_decision, during, name=name, namespace=namespace)
    return story


def holding_quota(story, during):
    story.workload(states.being_deleted, during[4:], name="recent", namespace="audio")
    return story.workload(states.being_preempted, during)


def broken(story, during):
    return story.workload(states.queue_inactive, during).put(states.NO_FLAVOR, during)


def slow_check(story, during):
    return story.put(states.admission_check()).workload(states.check("Pending"), during)


def waiting_long(story, during):
    return story.workload(states.short_of_quota, range(during.stop), since=during[0] + 5 - DAY)


def with_kaiwo(story):
    return story.put_all(kaiwo.healthy()).put(kaiwo.config(since=T0 - 60 * DAY))


def kaiwo_failed(story, during, **spec):
    with_kaiwo(story).put(kaiwo.config(since=T0 + 60 * during.stop), range(during.stop, story.length))
    return story.put(kaiwo.config("FAILED", T0 + 60 * during[0], **spec), during)


def kaiwo_failing(story, *minutes):
    """FAILED in each of these minutes, and READY in between."""
    with_kaiwo(story)
    for minute in minutes:
        story.put(kaiwo.config(since=T0 + 60 * (minute + 1)), range(minute + 1, story.length))
        story.put(kaiwo.config("FAILED", T0 + 60 * minute), [minute])
    return story


def kaiwo_flapping(story, during):
    # The first of the three failures is over 30 minutes old when the alert is to end.
    return kaiwo_failing(story, during[0], during[0] + 10, during.stop - LASTS)


def kaiwo_drift(story, during):
    return with_kaiwo(story).remove(kaiwo.child("LocalQueue", "fizz", "team-a"), during)


def with_kai(story):
    story.installed.update(kai.INSTALLED)
    return story.put_all([kai.config(), kai.deployment(), kai.webhook(), kai.queue("team")])


def kai_object(item):
    return lambda story, during: with_kai(story).put(item, during)


def kai_controller_down(story, during):
    deployment = kai.deployment(available=0, condition=False)
    deployment["status"]["conditions"][0]["lastTransitionTime"] = at(60 * during[0])
    return with_kai(story).put(deployment, during)


def kai_scheduler_down(story, during):
    down = kai.scheduler(available=0, condition=False)
    down["status"]["conditions"][0]["lastTransitionTime"] = at(60 * during[0])
    return with_kai(story).put_all([kai.shard(), kai.scheduler()]).put(down, during)


def kai_waiting_long(story, during):
    return with_kai(story).put(kai.pod_group(created=T0 + 60 * (during[0] + 5 - DAY)), range(during.stop))


def stuck_pod_group(since, **options):
    return kai.pod_group(kai.refusal(kai.NO_QUEUE, at=T0 + 60 * since), created=T0 + 60 * since, **options)


CASES = [
    Case(
        "KueueControllerDown",
        "critical",
        5,
        Story.kueue_down,
        {},
        "Kueue's controller is down.",
        "Kueue has not renewed its leader Lease for at least 5m 0s. "
        "No job is admitted, evicted or given a Workload until it is back.",
    ),
    Case(
        "KueueWebhookBroken",
        "critical",
        5,
        pod_faults.webhook_broken,
        {},
        "The API server cannot call Kueue's webhook.",
        "Calls to Kueue's own webhook have failed for 5m 0s. "
        "Jobs or Pods cannot be created until it is repaired.",
    ),
    Case(
        "KueuePodsNotScheduled",
        "critical",
        5,
        pod_faults.scheduler_down,
        {},
        "kube-scheduler has stopped placing Pods.",
        "For 5m 0s kube-scheduler has placed or refused no Pod, while those of admitted jobs wait. "
        "No job starts until it is back.",
    ),
    Case(
        "KueueLeaseNotFound",
        "warning",
        15,
        lambda story, during: story.remove(lease(0), during),
        {},
        "Kueue's leader Lease cannot be found.",
        "Kueue is installed, and for at least 15m 0s the exporter has found no leader Lease. "
        "KueueControllerDown cannot fire until it does.",
    ),
    Case(
        "KueueQueueBlocked",
        "critical",
        10,
        blocked,
        {"cluster_queue": "gpu"},
        "ClusterQueue gpu is blocked by the Workload at its head.",
        "3 Workload(s) in StrictFIFO ClusterQueue gpu have stood for 10m 0s behind a head that cannot be "
        "admitted. Deactivate, fix or delete the head. "
        "The head is speech/job-giant (Job giant): request_exceeds_capacity. "
        "To deactivate it: `kubectl -n speech patch workloads.kueue.x-k8s.io job-giant --type=merge "
        """-p '{"spec":{"active":false}}'`""",
        page="/workloads/speech/job-giant",
    ),
    Case(
        "KueueQuotaHeldByStuckWorkload",
        "critical",
        15,
        holding_quota,
        {"cluster_queue": "gpu"},
        "Workloads that should be gone still hold quota in ClusterQueue gpu.",
        "2 evicted or deleted Workload(s) still hold quota in ClusterQueue gpu, the longest for 15m 0s. "
        "Find out why its pods do not stop, or which finalizer keeps it.",
        "The oldest is ml/job-train (Job train), eviction_not_finished: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueuePodsStuckTerminating",
        "critical",
        15,
        pod_faults.stuck_terminating,
        {"cluster_queue": "team"},
        "Pods that do not terminate hold accelerators that admitted Workloads need.",
        "1 admitted Workload(s) in ClusterQueue team cannot be scheduled: their accelerators are held by "
        "Pods that should have stopped 15m 0s ago. Check those Pods' nodes.",
        "The oldest is ml/job-train (Job train), nodes_full: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueClusterQueueBroken",
        "critical",
        5,
        broken,
        {"cluster_queue": "gpu"},
        "ClusterQueue gpu is broken or deleted.",
        "1 Workload(s) are held up by ClusterQueue gpu, which has been broken or deleted for 5m 0s. "
        "It admits nothing.",
        "One of them is ml/job-train (Job train), queue_flavor_missing: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsNeedAction",
        "warning",
        5,
        one_workload(states.too_big),
        IN_ML,
        "Workloads in ml will not start until someone acts.",
        f"1 Workload(s) in ml will not start until someone acts. This has lasted 5m 0s. {EXPLAIN}",
        "The oldest is ml/job-train (Job train), request_exceeds_capacity: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsStuck",
        "warning",
        30,
        one_workload(states.no_matching_flavor),
        IN_ML,
        "Workloads in ml look stuck.",
        "1 Workload(s) in ml are not admitted, for a reason that may never clear. "
        f"This has lasted 30m 0s. {EXPLAIN}",
        "The oldest is ml/job-train (Job train), no_matching_flavor: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsStalled",
        "warning",
        15,
        one_workload(states.preempting),
        IN_ML,
        "Workloads in ml have stalled in a state that should pass in seconds.",
        f"1 Workload(s) in ml are in a state that should pass in seconds, the longest for 15m 0s. {EXPLAIN}",
        "The oldest is ml/job-train (Job train), waiting_for_preemption: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueAdmissionCheckSlow",
        "warning",
        60,
        slow_check,
        {"namespace": "ml", "admission_check": "capacity"},
        "AdmissionCheck capacity keeps Workloads in ml waiting.",
        "1 Workload(s) in ml wait for AdmissionCheck capacity, the longest for 1h 0m 0s. "
        "Look at the check's message on the Workload, and at its controller.",
        "The oldest is ml/job-train (Job train), checks_pending: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueuePodsNotReady",
        "warning",
        15,
        one_workload(states.pods_not_ready),
        IN_ML,
        "Admitted Workloads in ml hold quota, but their pods are not ready.",
        "1 Workload(s) in ml have pods that do not become ready, the longest for 15m 0s. "
        "Look at the pods' events.",
        "The oldest is ml/job-train (Job train), pods_not_ready: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueQuotaExceedsHardware",
        "warning",
        15,
        pod_faults.quota_exceeds_hardware,
        {"cluster_queue": "team"},
        "ClusterQueue team admits more than the nodes can run.",
        "1 admitted Workload(s) in ClusterQueue team cannot be scheduled, the longest for 15m 0s: "
        "their flavor's usable nodes offer too little. That is not for their teams to fix.",
        "The oldest is ml/job-train (Job train), nodes_full: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueJobsWithoutWorkload",
        "warning",
        # The trouble begins once Kueue has had a minute.
        11,
        pod_faults.no_workload,
        {"namespace": "ml"},
        "Jobs in ml name a queue, but have no Workload.",
        f"1 job(s) in ml have no Workload, so Kueue will not start them. This has lasted 10m 0s. {EXPLAIN}",
        "The oldest is Job ml/train, priority_class_missing: {summary}",
        "/?namespace=ml",
    ),
    Case(
        "KueueWorkloadsEvictionLoop",
        "warning",
        0,
        one_workload(partial(states.backing_off, evictions=3, minutes=10)),
        IN_ML,
        "A Workload in ml is evicted again and again because its pods do not become ready.",
        "1 Workload(s) in ml are evicted again and again because their pods do not become ready in time. "
        "One has been evicted 3 times. Look at the pods' events.",
        "The oldest is ml/job-train (Job train), requeue_backoff: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsPreemptionLoop",
        "warning",
        0,
        one_workload(states.preempted_often),
        IN_ML,
        "A Workload in ml is preempted again and again.",
        "1 Workload(s) in ml are preempted again and again, and may never finish. "
        "One has been preempted 5 times. "
        "A higher priority helps only if it does not run on borrowed quota.",
        "The oldest is ml/job-train (Job train), preemption_loop: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsDeactivated",
        "info",
        0,
        one_workload(states.deactivated_by_kueue),
        IN_ML,
        "Kueue has deactivated Workloads in ml.",
        "Kueue has deactivated 1 Workload(s) in ml. "
        "Fix the cause and submit the job again. Setting spec.active to true does not requeue it.",
        "The oldest is ml/job-train (Job train), deactivated_by_kueue: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsWaitingLong",
        "info",
        5,
        waiting_long,
        IN_ML,
        "Workloads in ml have waited a long time.",
        f"A Workload in ml has waited for 1d 0h 0m 0s. {EXPLAIN}",
        "The oldest is ml/job-train (Job train), quota_in_use: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueInfrastructureFailingJobs",
        "critical",
        0,
        pod_faults.failing(failures.node_lost, "ml", "ml", "vision"),
        {},
        "The infrastructure is failing jobs.",
        "Within an hour, lost nodes, unhealthy devices or kubelets have failed at least 3 jobs, "
        "in more than one namespace, and over 5% of all that ended.",
    ),
    Case(
        "KueueNodeFailingJobs",
        "warning",
        0,
        pod_faults.rejecting,
        {"node": "n0"},
        "Node n0 is failing jobs.",
        "Node n0 rejects Pods, keeps going NotReady, or fails far more jobs than its peers. "
        "Fault: rejects_pods.",
        page="/nodes",
    ),
    Case(
        "KueueNodeAcceleratorsUnhealthy",
        "warning",
        15,
        pod_faults.gpu_fault,
        {"node": "n0"},
        "Node n0 has unhealthy accelerators.",
        "For 15m 0s node n0 has offered fewer devices than it has, or reported a GPU fault.",
        page="/nodes",
    ),
    Case(
        "KueueGpusIdle",
        "warning",
        10,
        pod_faults.idle_gpus,
        {"namespace": "ml", "cluster_queue": "team"},
        "Jobs in ml hold idle GPUs while others wait.",
        "GPUs that ml holds in team have been idle while other jobs waited for them, for 10m 0s.",
        "The oldest is ml/job-train (Job train), gpus_idle: {summary}",
        "/workloads/ml/job-train",
    ),
    Case(
        "KueueWorkloadsFailing",
        "warning",
        0,
        pod_faults.failing(failures.out_of_memory, *["ml"] * 5),
        {"namespace": "ml", "reason": "out_of_memory"},
        "Jobs in ml keep failing.",
        "At least 5 jobs in ml have failed within an hour for one reason: out_of_memory. "
        "Run `kueue-exporter history -n ml --outcome failed` for each one's fix.",
        page="/history?namespace=ml&outcome=failed",
    ),
    Case(
        "KaiwoQueueConfigFailed",
        "critical",
        2,
        partial(kaiwo_failed, clusterQueues=[kaiwo.queue(namespaces=["team-a", "gone"])]),
        {"name": "kaiwo"},
        "KaiwoQueueConfig kaiwo is FAILED.",
        "KaiwoQueueConfig kaiwo has been FAILED for 2m 0s, so Kueue's queues may not match it. "
        "Problem: namespace_missing (1). Missing: 1 LocalQueue. The error is in the Kaiwo operator's log.",
    ),
    Case(
        "KaiwoQueueConfigFlapping",
        "warning",
        31 - LASTS,
        kaiwo_flapping,
        {"name": "kaiwo"},
        "KaiwoQueueConfig kaiwo keeps failing and recovering.",
        "KaiwoQueueConfig kaiwo became FAILED at least 3 times in 30 minutes. "
        "Look for something else that edits or deletes the queues that Kaiwo manages.",
    ),
    Case(
        "KaiwoQueueConfigDrift",
        "warning",
        5,
        kaiwo_drift,
        {"name": "kaiwo"},
        "KaiwoQueueConfig kaiwo is READY, but objects that it lists are missing.",
        "KaiwoQueueConfig kaiwo says READY, but objects that it lists have been missing for 5m 0s. "
        "Missing: 1 LocalQueue. Check that the Kaiwo operator runs, and make it reconcile.",
    ),
    Case(
        "KaiSchedulerDown",
        "critical",
        5,
        kai_scheduler_down,
        {"name": "default"},
        "KAI's scheduler is down.",
        "The scheduler of KAI's SchedulingShard default has no available replica, "
        "or hangs on a cycle of Queues. "
        "No PodGroup starts on its nodes until it is back.",
    ),
    Case(
        "KaiPodGroupsWaitingLong",
        "info",
        5,
        kai_waiting_long,
        {"namespace": "team", "queue": "team"},
        "KAI PodGroups in team have waited a long time.",
        "A PodGroup of Queue team in team has waited for 1d 0h 0m 0s.",
        "The oldest is team/pg, no_decision: {summary}",
        "/podgroups/team/pg",
    ),
    Case(
        "KaiQueueControllerDown",
        "critical",
        5,
        kai_controller_down,
        {},
        "KAI's queue controller is down.",
        "KAI's queue-controller Deployment is not available. "
        "Queues cannot be created or edited, and their status is going stale.",
    ),
    Case(
        "KaiWebhookBroken",
        "critical",
        5,
        kai_object(kai.webhook(ca=b"")),
        {},
        "KAI's queue validation webhook is broken.",
        "KAI's queue validation webhook is broken, so edits to Queues are refused or go unchecked. "
        "Problem: ca_bundle_missing.",
    ),
    Case(
        "KaiQueueOrphaned",
        "warning",
        5,
        kai_object(kai.queue("team", "gone")),
        {"queue": "team"},
        "KAI Queue team is cut off from the queue tree.",
        "Nothing in KAI Queue team is scheduled, because its chain of parents is broken. "
        "Problem: parent_missing.",
    ),
    Case(
        "KaiPodGroupsStuck",
        "warning",
        30,
        kai_object(stuck_pod_group(BEGINS, queue="typo")),
        {"namespace": "team", "queue": "typo"},
        "KAI PodGroups in team look stuck.",
        "1 PodGroup(s) of Queue typo in team are not scheduled, for a reason that may never clear. "
        "This has lasted 30m 0s.",
        "The oldest is team/pg, cluster_queue_missing: {summary}",
        "/podgroups/team/pg",
    ),
    Case(
        "KaiWebhookCertificateExpiring",
        "warning",
        2,
        # The evaluation comes half a minute after the scrape.
        kai_object(kai.webhook(ca=kai.certificate(T0 + 60 * (BEGINS + 2 + 14 * DAY) + 30))),
        {"webhook": "kai-queue-validation-v2"},
        "The certificate of KAI's queue validation webhook is about to expire, or has.",
        "The CA certificate of webhook kai-queue-validation-v2 expires in 14d 0h 0m 0s. "
        "KAI does not renew it, and without it every edit to a Queue is refused.",
    ),
]
CASE = {case.alert: case for case in CASES}
